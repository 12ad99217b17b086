/* The layers that are one op and its parameters. */
#include "nn/layers.h"

#include <math.h>

sn_tensor *sn_weight_new(sn_ctx *cx, sn_module *layer, int64_t rows, int64_t columns,
                         double deviation)
{
    sn_param_opts init = {.normal = deviation,
                          .uniform = deviation != 0 ? 0 : sqrt(6 / (double)(rows + columns))};
    return sn_param_new(cx, layer, "weight", SN_DIMS(rows, columns), &init);
}

typedef struct linear {
    sn_tensor *weight, *bias;
    sn_activation activation;
} linear;

sn_tensor *sn_linear_layer_add(sn_ctx *cx, const sn_module *layer, sn_tensor *x, sn_tensor *addend)
{
    const linear *l = layer->state;
    return sn_linear(cx, x, l->weight, l->bias,
                     &(sn_linear_opts){.addend = addend, .activation = l->activation});
}

static sn_tensor *linear_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                 const sn_forward_opts *opts)
{
    (void)state, (void)opts;
    return sn_linear_layer_add(cx, self, x, NULL);
}

sn_module *sn_linear_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                     const sn_linear_layer_opts *opts, size_t size)
{
    static const sn_module_class type = {.forward = linear_forward};
    const char *what = "linear layer";
    sn_linear_layer_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) ||
        !sn_check_range(cx, what, "in", o.in, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "out", o.out, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "activation", o.activation, 0, SN_ACTIVATION_SILU))
        return NULL;
    sn_module *layer = sn_layer_new(cx, parent, name, &type, &(linear){.activation = o.activation},
                                    sizeof(linear));
    if (!layer)
        return NULL;
    linear *l = layer->state;
    l->weight = sn_weight_new(cx, layer, o.out, o.in, o.deviation);
    l->bias = o.no_bias ? NULL : sn_param_new(cx, layer, "bias", SN_DIMS(o.out), NULL);
    return sn_ok(cx) ? layer : NULL;
}

static sn_tensor *embedding_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *ids,
                                    const sn_forward_opts *opts)
{
    (void)state, (void)opts;
    return sn_embedding(cx, sn_module_param(cx, self, "weight"), ids);
}

sn_module *sn_embedding_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                        const sn_embedding_layer_opts *opts, size_t size)
{
    static const sn_module_class type = {.forward = embedding_forward};
    const char *what = "embedding layer";
    sn_embedding_layer_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) ||
        !sn_check_range(cx, what, "vocab", o.vocab, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "width", o.width, 1, SN_MAX_WIDTH))
        return NULL;
    sn_module *layer = sn_module_new(cx, parent, name, &type, NULL);
    return sn_weight_new(cx, layer, o.vocab, o.width, sn_real_or(o.deviation, 0.02)) ? layer : NULL;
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
