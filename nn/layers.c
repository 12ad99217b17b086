/* The layers that are one op and its parameters. */
#include "nn/layers.h"

#include "nn/tuning.h"

#include <math.h>

sn_tensor *sn_weight_new(sn_ctx *cx, sn_module *layer, int64_t rows, int64_t columns,
                         double deviation, sn_cut cut)
{
    sn_param_opts init = {.normal = deviation,
                          .uniform = deviation != 0 ? 0 : sqrt(6 / (double)(rows + columns))};
    init.split = cut && layer && layer->split;
    init.split_axis = init.split && cut == SN_BY_COLUMNS;
    return sn_param_new(cx, layer, "weight", SN_DIMS(rows, columns), &init);
}

int64_t sn_first_output(const sn_module *layer)
{
    return ((const sn_linear_layer *)layer->state)->weight->shard.first;
}

sn_tensor *sn_linear_layer_add(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *addend)
{
    const sn_linear_layer *l = layer->state;
    if (l->weight->shard.axis == 1) { /* the bias and the addend come once, after the sum */
        sn_tensor *y =
            sn_leave_split(cx, sn_linear(cx, x, l->weight, NULL,
                                         &(sn_linear_opts){.addend = sn_adapt(cx, l, x, NULL)}));
        y = l->bias ? sn_add(cx, y, l->bias) : y;
        return addend ? sn_add(cx, addend, y) : y;
    }
    return sn_linear(
        cx, x, l->weight, l->bias,
        &(sn_linear_opts){.addend = sn_adapt(cx, l, x, addend), .activation = l->activation});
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

static sn_dict *find_layers(sn_ctx *cx, sn_module *module, const char *prefix, sn_dict *found)
{
    for (int64_t i = 0; module && i < module->child_count; i++) {
        sn_module *child = module->children[i].module;
        const char *path = sn_format(cx, "%s%s", prefix, module->children[i].name);
        if (sn_as_linear(child))
            sn_dict_set_tensor(cx, found, path, sn_as_linear(child)->weight);
        else
            find_layers(cx, child, sn_format(cx, "%s.", path), found);
    }
    return found;
}

sn_dict *sn_linear_layers(sn_ctx *cx, sn_module *module)
{
    return find_layers(cx, module, "", sn_dict_new(cx));
}

sn_module *sn_cut_linear_new(sn_ctx *cx, sn_module *parent, const char *name,
                             sn_linear_layer_opts o, sn_cut cut)
{
    static const sn_module_class type = {.forward = linear_forward};
    const char *what = "linear layer";
    if (!sn_check_range(cx, what, "in", o.in, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "out", o.out, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "activation", o.activation, 0, SN_ACTIVATION_SILU))
        return NULL;
    sn_module *layer =
        sn_layer_new(cx, parent, name, &type, &(sn_linear_layer){.activation = o.activation},
                     sizeof(sn_linear_layer));
    if (!layer)
        return NULL;
    sn_linear_layer *l = layer->state;
    l->weight = sn_weight_new(cx, layer, o.out, o.in, o.deviation, cut);
    l->bias = o.no_bias
                  ? NULL
                  : sn_param_new(cx, layer, "bias", SN_DIMS(o.out),
                                 &(sn_param_opts){.split = cut == SN_BY_ROWS && layer->split});
    return sn_ok(cx) ? layer : NULL;
}

sn_module *sn_linear_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                     const sn_linear_layer_opts *opts, size_t size)
{
    sn_linear_layer_opts o;
    return SN_READ_OPTS(cx, "linear layer", o, opts, size)
               ? sn_cut_linear_new(cx, parent, name, o, SN_UNCUT)
               : NULL;
}

/* Each rank gives the rows that it has, and zeros for the ids of the others. */
static sn_tensor *split_embedding(sn_ctx *cx, sn_tensor *table, sn_tensor *ids)
{
    sn_tensor *own = sn_clone(
        cx, sn_checked_index(cx, "embedding", "the vocabulary", ids, table->shard.whole, NULL));
    sn_dims column = ids->shape;
    column.at[column.rank++] = 1;
    sn_tensor *here = sn_empty(cx, SN_F32, column);
    for (int64_t i = 0; i < sn_tensor_count(here); i++) {
        int32_t *id = (int32_t *)own->data + i;
        *id -= (int32_t)table->shard.first;
        sn_floats(here)[i] = *id >= 0 && *id < table->shape.at[0] ? 1 : 0;
        *id = sn_floats(here)[i] > 0 ? *id : 0;
    }
    return sn_leave_split(cx, sn_where(cx, here, sn_embedding(cx, table, own), sn_scalar(cx, 0)));
}

static sn_tensor *embedding_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *ids,
                                    const sn_forward_opts *opts)
{
    (void)state, (void)opts;
    sn_tensor *table = sn_module_param(cx, self, "weight");
    bool split = sn_is_shard(table) && ids->dtype == SN_I32 && ids->shape.rank < SN_MAX_RANK;
    return split ? split_embedding(cx, table, ids) : sn_embedding(cx, table, ids);
}

sn_module *sn_cut_embedding_new(sn_ctx *cx, sn_module *parent, const char *name,
                                sn_embedding_layer_opts o, sn_cut cut)
{
    static const sn_module_class type = {.forward = embedding_forward};
    const char *what = "embedding layer";
    if (!sn_check_range(cx, what, "vocab", o.vocab, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "width", o.width, 1, SN_MAX_WIDTH))
        return NULL;
    sn_module *layer = sn_module_new(cx, parent, name, &type, NULL);
    return sn_weight_new(cx, layer, o.vocab, o.width, sn_real_or(o.deviation, 0.02), cut) ? layer
                                                                                          : NULL;
}

sn_module *sn_embedding_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                        const sn_embedding_layer_opts *opts, size_t size)
{
    sn_embedding_layer_opts o;
    return SN_READ_OPTS(cx, "embedding layer", o, opts, size)
               ? sn_cut_embedding_new(cx, parent, name, o, SN_UNCUT)
               : NULL;
}

typedef struct norm {
    sn_tensor *gain, *bias; /* an RMS norm has no bias */
    sn_norm_opts opts;
} norm;

static sn_tensor *norm_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                               const sn_forward_opts *opts)
{
    (void)self, (void)opts;
    const norm *n = state;
    return n->bias ? sn_layer_norm(cx, x, n->gain, n->bias, &n->opts)
                   : sn_rms_norm(cx, x, n->gain, &n->opts);
}

sn_module *sn_norm_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                   const sn_norm_layer_opts *opts, size_t size)
{
    static const sn_module_class type = {.forward = norm_forward};
    const char *what = "norm layer";
    sn_norm_layer_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) ||
        !sn_check_range(cx, what, "width", o.width, 1, SN_MAX_WIDTH) ||
        !sn_check_magnitude(cx, what, "eps", o.eps))
        return NULL;
    sn_module *layer =
        sn_layer_new(cx, parent, name, &type, &(norm){.opts.eps = o.eps}, sizeof(norm));
    if (!layer)
        return NULL;
    norm *n = layer->state;
    n->gain = sn_param_new(cx, layer, "weight", SN_DIMS(o.width), &(sn_param_opts){.constant = 1});
    n->bias = o.rms ? NULL : sn_param_new(cx, layer, "bias", SN_DIMS(o.width), NULL);
    return sn_ok(cx) ? layer : NULL;
}
