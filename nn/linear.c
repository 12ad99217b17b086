/* The linear layer. */
#include "nn/layers.h"
#include "nn/lora.h"

#include <math.h>

sn_tensor *sn_weight_from(sn_ctx *cx, sn_source source, sn_module *layer, sn_dims shape,
                          double deviation, sn_sharding sharding)
{
    sn_param_opts opts = {.normal = deviation};
    if (deviation == 0)
        opts.uniform = sqrt(6 / (double)(shape.at[0] + shape.at[1])); /* Xavier's bound */
    if (sharding != SN_UNSHARDED && layer && layer->sharded) {
        opts.split = true;
        opts.split_axis = sharding == SN_BY_COLUMNS ? 1 : 0;
    }
    if (!sn_check_magnitude(cx, "parameter", "normal", deviation))
        return NULL;
    return sn_param_from(cx, source, layer, "weight", shape, opts);
}

int64_t sn_first_output(const sn_module *layer)
{
    const sn_linear_layer *linear = layer->state;
    return linear->weight->shard.first;
}

/* Each rank has a part of the sum over the inputs. The bias and the addend come once, after it. */
static sn_tensor *sum_over_ranks(sn_ctx *cx, const sn_linear_layer *linear, sn_tensor *x,
                                 sn_tensor *addend)
{
    sn_linear_opts opts = {.addend = sn_lora_apply(cx, linear, x, NULL)};
    sn_tensor *partial = sn_linear(cx, x, linear->weight, NULL, &opts);
    sn_tensor *y = sn_leave_split(cx, partial);
    if (linear->bias)
        y = sn_add(cx, y, linear->bias);
    if (addend)
        y = sn_add(cx, addend, y);
    return y;
}

sn_tensor *sn_linear_layer_add(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *addend)
{
    const sn_linear_layer *linear = layer->state;
    if (linear->weight->shard.axis == 1)
        return sum_over_ranks(cx, linear, x, addend);
    sn_linear_opts opts = {.addend = sn_lora_apply(cx, linear, x, addend),
                           .activation = linear->activation};
    return sn_linear(cx, x, linear->weight, linear->bias, &opts);
}

sn_tensor *sn_linear_layer_gate(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *up)
{
    const sn_linear_layer *linear = layer->state;
    sn_scope scope = sn_scope_open(cx);
    sn_linear_opts opts = {.addend = sn_lora_apply(cx, linear, x, NULL)};
    sn_tensor *z = sn_linear(cx, x, linear->weight, linear->bias, &opts);
    return sn_scope_keep(cx, scope, sn_gated(cx, linear->activation, z, up));
}

static sn_tensor *linear_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                 const sn_forward_opts *opts)
{
    (void)state, (void)opts;
    return sn_linear_layer_add(cx, self, x, NULL);
}

sn_linear_layer *sn_as_linear(const sn_module *module)
{
    return module && module->type.forward == linear_forward ? module->state : NULL;
}

static void find_linear_layers(sn_ctx *cx, const sn_module *module, const char *prefix,
                               sn_dict *found)
{
    for (int64_t i = 0; i < module->child_count; i++) {
        const sn_child *child = &module->children[i];
        const sn_linear_layer *linear = sn_as_linear(child->module);
        const char *path = sn_format(cx, "%s%s", prefix, child->name);
        if (linear)
            sn_dict_set_tensor(cx, found, path, linear->weight);
        else
            find_linear_layers(cx, child->module, sn_format(cx, "%s.", path), found);
    }
}

sn_dict *sn_linear_layers(sn_ctx *cx, sn_module *module)
{
    sn_dict *found = sn_dict_new(cx);
    if (module)
        find_linear_layers(cx, module, "", found);
    return found;
}

sn_module *sn_linear_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                           sn_linear_layer_opts spec, sn_sharding sharding)
{
    static const sn_module_class type = {.forward = linear_forward};
    const char *what = "linear layer";
    if (!sn_check_range(cx, what, "in", spec.in, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "out", spec.out, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "activation", spec.activation, 0, SN_ACTIVATION_SILU))
        return NULL;
    sn_linear_layer initial = {.activation = spec.activation};
    sn_module *layer = sn_layer_new(cx, parent, name, &type, &initial, sizeof initial);
    if (!layer)
        return NULL;

    sn_linear_layer *linear = layer->state;
    linear->weight =
        sn_weight_from(cx, source, layer, SN_DIMS(spec.out, spec.in), spec.deviation, sharding);
    if (!spec.no_bias) {
        sn_param_opts zeros = {.split = sharding == SN_BY_ROWS && layer->sharded};
        linear->bias = sn_param_from(cx, source, layer, "bias", SN_DIMS(spec.out), zeros);
    }
    return sn_ok(cx) ? layer : NULL;
}

sn_module *sn_linear_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                     const sn_linear_layer_opts *opts, size_t size)
{
    sn_linear_layer_opts spec;
    if (!SN_READ_OPTS(cx, "linear layer", spec, opts, size))
        return NULL;
    return sn_linear_build(cx, sn_fresh_source(), parent, name, spec, SN_UNSHARDED);
}
