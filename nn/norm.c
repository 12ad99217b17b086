/* The layer norm and the RMS norm, as a layer. */
#include "nn/layers.h"

typedef struct norm_layer {
    sn_tensor *gain; /* [width] */
    sn_tensor *bias; /* [width]; NULL in an RMS norm */
    sn_norm_opts opts;
    bool adds_one;
    bool on_shards; /* so each rank finds only a part of the gradients */
} norm_layer;

static sn_tensor *usable(sn_ctx *cx, const norm_layer *norm, sn_tensor *param)
{
    return norm->on_shards ? sn_enter_split(cx, param) : param;
}

static sn_tensor *norm_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                               const sn_forward_opts *opts)
{
    (void)self, (void)opts;
    const norm_layer *norm = state;
    sn_tensor *gain = usable(cx, norm, norm->gain);
    if (norm->adds_one)
        gain = sn_add(cx, gain, sn_scalar(cx, 1));
    if (norm->bias)
        return sn_layer_norm(cx, x, gain, usable(cx, norm, norm->bias), &norm->opts);
    return sn_rms_norm(cx, x, gain, &norm->opts);
}

sn_module *sn_norm_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                         int64_t width, sn_norm_spec spec)
{
    static const sn_module_class type = {.forward = norm_forward};
    if (!sn_check_range(cx, "norm layer", "width", width, 1, SN_MAX_WIDTH) ||
        !sn_check_magnitude(cx, "norm layer", "eps", spec.eps))
        return NULL;
    norm_layer initial = {.opts.eps = spec.eps, .adds_one = spec.adds_one};
    sn_module *layer = sn_layer_new(cx, parent, name, &type, &initial, sizeof initial);
    if (!layer)
        return NULL;

    norm_layer *norm = layer->state;
    sn_param_opts unit_gain = {.constant = spec.adds_one ? 0 : 1};
    sn_param_opts zeros = {0};
    norm->gain = sn_param_from(cx, source, layer, "weight", SN_DIMS(width), unit_gain);
    if (!spec.rms)
        norm->bias = sn_param_from(cx, source, layer, "bias", SN_DIMS(width), zeros);
    return sn_ok(cx) ? layer : NULL;
}

sn_module *sn_head_norm_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                              int64_t head_size, sn_norm_spec spec)
{
    sn_module *layer = sn_norm_build(cx, source, parent, name, head_size, spec);
    if (layer) {
        norm_layer *norm = layer->state;
        norm->on_shards = layer->sharded;
    }
    return layer;
}

sn_module *sn_norm_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                   const sn_norm_layer_opts *opts, size_t size)
{
    sn_norm_layer_opts given;
    if (!SN_READ_OPTS(cx, "norm layer", given, opts, size))
        return NULL;
    sn_norm_spec spec = {.eps = given.eps, .rms = given.rms};
    return sn_norm_build(cx, sn_fresh_source(), parent, name, given.width, spec);
}
