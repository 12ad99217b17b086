/* The 1-D convolution, as a layer. */
#include "nn/sequence.h"

#include <math.h>

#define WHAT "conv layer"

typedef struct conv_layer {
    sn_tensor *weight; /* [out, in / groups, kernel] */
    sn_tensor *bias;   /* [out], or NULL */
    int64_t in;
    sn_conv_opts opts;
} conv_layer;

bool sn_check_whole_sequence(sn_ctx *cx, const char *what, const sn_tensor *x, int64_t in,
                             const sn_forward_opts *opts)
{
    if (!SN_FLOAT(cx, what, x))
        return false;
    const sn_tensor *mask = opts->mask;
    if (opts->cache)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "%s: it keeps nothing in a KV cache; run it on the whole sequence, without one",
                what);
    else if (cx->mode.first_position > 0)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "%s: it carries nothing between streamed segments; choose another memory mode",
                what);
    else if (x->shape.rank != 3 || x->shape.at[2] != in)
        sn_fail(cx, SN_ERR_SHAPE, "%s: x is %s, but must be [B,T,%" PRId64 "]", what,
                SN_SHOW(x->shape), in);
    else if (mask)
        return SN_SHAPED(cx, what, mask, SN_I32, SN_DIMS(x->shape.at[0], x->shape.at[1]));
    return sn_ok(cx);
}

static sn_tensor *conv_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                               const sn_forward_opts *opts)
{
    (void)self;
    const conv_layer *conv = state;
    if (!sn_check_whole_sequence(cx, WHAT, x, conv->in, opts))
        return NULL;
    if (opts->mask) {
        sn_tensor *is_real = sn_view_reshape(cx, opts->mask, sn_with_axis(x->shape, -1, 1));
        x = sn_where(cx, is_real, x, sn_scalar(cx, 0));
    }
    return sn_conv1d(cx, x, conv->weight, conv->bias, &conv->opts);
}

sn_module *sn_conv_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                   const sn_conv_layer_opts *opts, size_t size)
{
    static const sn_module_class type = {.forward = conv_forward};
    sn_conv_layer_opts o;
    if (!SN_READ_OPTS(cx, WHAT, o, opts, size))
        return NULL;
    conv_layer initial = {.in = o.in,
                          .opts = {.stride = o.stride,
                                   .dilation = o.dilation,
                                   .groups = o.groups,
                                   .padding = o.padding,
                                   .causal = o.causal}};
    if (!sn_check_range(cx, WHAT, "in", o.in, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, WHAT, "out", o.out, 1, SN_MAX_WIDTH) ||
        !sn_settle_conv_opts(cx, WHAT, &initial.opts, o.kernel))
        return NULL;
    int64_t groups = initial.opts.groups;
    if (o.in % groups != 0 || o.out % groups != 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT,
                         "%s: groups is %" PRId64 ", but must divide in, %" PRId64
                         ", and out, %" PRId64,
                         WHAT, groups, o.in, o.out);
    sn_module *layer = sn_layer_new(cx, parent, name, &type, &initial, sizeof initial);
    if (!layer)
        return NULL;

    conv_layer *conv = layer->state;
    int64_t group_in = o.in / groups;
    sn_param_opts init = {.uniform = 1 / sqrt((double)(group_in * o.kernel))};
    conv->weight = sn_param_new(cx, layer, "weight", SN_DIMS(o.out, group_in, o.kernel), &init);
    if (!o.no_bias)
        conv->bias = sn_param_new(cx, layer, "bias", SN_DIMS(o.out), &init);
    return sn_ok(cx) ? layer : NULL;
}
