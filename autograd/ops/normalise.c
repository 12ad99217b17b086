/* Softmax, layer norm and RMS norm. */
#include "autograd/ops/ops.h"

static sn_softmax_args softmax_rows(const sn_tensor *y, bool log)
{
    sn_dims shape = sn_tensor_shape(y);
    return (sn_softmax_args){.rows = sn_product(shape, 0, shape.rank - 1),
                             .width = sn_tensor_dim(y, -1),
                             .log = log,
                             .y = sn_floats(y)};
}

static void softmax_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *y = sn_node_saved(node, 0), *dx = sn_empty(cx, SN_F32, y->shape);
    sn_softmax_args args = softmax_rows(y, *(const bool *)sn_node_attrs(node));
    args.dy = sn_floats(sn_packed(cx, sn_node_grad(node, 0)));
    args.dx = sn_floats(dx);
    cx->kernels->softmax_backward(cx, &args);
    sn_node_give(cx, node, 0, dx);
}

static sn_tensor *softmax(sn_ctx *cx, const char *name, sn_tensor *x, int64_t axis, bool log)
{
    if (!SN_FLOAT(cx, name, x) || !sn_check_axis(cx, name, x->shape, &axis))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    x = sn_transpose(cx, x, axis, -1);
    sn_tensor *y = sn_empty(cx, SN_F32, sn_tensor_shape(x));
    sn_softmax_args args = softmax_rows(y, log);
    args.x = sn_floats(sn_packed(cx, x));
    cx->kernels->softmax(cx, &args);
    y = sn_record(cx, &(sn_op){name, softmax_backward, sizeof log}, y, SN_TENSORS(x), SN_TENSORS(y),
                  &log);
    return sn_scope_keep(cx, scope, sn_transpose(cx, y, axis, -1));
}

sn_tensor *sn_softmax(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    return softmax(cx, "softmax", x, axis, false);
}

sn_tensor *sn_log_softmax(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    return softmax(cx, "log_softmax", x, axis, true);
}

enum {
    X,
    GAIN,
    BIAS
};
enum {
    MOMENTS = 2
}; /* saved after x and the gain */

static void norm_backward(sn_ctx *cx, sn_node *node)
{
    sn_norm_args args = *(const sn_norm_args *)sn_node_attrs(node); /* points into what is saved */
    int64_t blocks = sn_ceil_div(args.rows, SN_NORM_BLOCK);
    sn_tensor *parts = NULL;
    if (sn_node_wants(node, GAIN) || sn_node_wants(node, BIAS))
        parts = sn_empty(cx, SN_F32, SN_DIMS(2, blocks, args.width));
    args.parts = sn_floats(parts);
    args.dy = sn_floats(sn_packed(cx, sn_node_grad(node, 0)));
    args.dx = sn_floats(sn_node_buffer(cx, node, X, &args.add_dx));
    cx->kernels->norm_backward(cx, &args);
    sn_node_give(cx, node, GAIN, sn_view_slice(cx, parts, 0, 0, 1, 1));
    sn_node_give(cx, node, BIAS, sn_view_slice(cx, parts, 0, 1, 1, 1));
}

static sn_tensor *norm(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, sn_tensor *bias, bool rms,
                       const sn_norm_opts *opts, size_t size)
{
    const sn_op op = {rms ? "rms_norm" : "layer_norm", norm_backward, sizeof(sn_norm_args)};
    sn_norm_opts o;
    int64_t last = -1, width = sn_tensor_dim(x, -1);
    if (!SN_READ_OPTS(cx, op.name, o, opts, size) ||
        !sn_check_magnitude(cx, op.name, "eps", o.eps) || !SN_FLOAT(cx, op.name, x) ||
        !sn_check_axis(cx, op.name, x->shape, &last) ||
        !SN_SHAPED(cx, op.name, gain, SN_F32, SN_DIMS(width)) ||
        (bias && !SN_SHAPED(cx, op.name, bias, SN_F32, SN_DIMS(width))))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    int64_t rows = sn_product(x->shape, 0, last);
    sn_tensor *y = sn_empty(cx, SN_F32, x->shape);
    sn_tensors saved =
        SN_TENSORS(sn_packed(cx, x), sn_packed(cx, gain), sn_empty(cx, SN_F32, SN_DIMS(rows, 2)));
    sn_norm_args args = {
        .rows = rows,
        .width = width,
        .eps = (float)sn_real_or(o.eps, 1e-5),
        .x = sn_floats(saved.at[X]),
        .gain = sn_floats(saved.at[GAIN]),
        .bias = sn_floats(sn_packed(cx, bias)),
        .moments = sn_floats(saved.at[MOMENTS]),
        .y = sn_floats(y),
        .rms = rms,
    };
    cx->kernels->norm(cx, &args);
    return sn_scope_keep(cx, scope, sn_record(cx, &op, y, SN_TENSORS(x, gain, bias), saved, &args));
}

sn_tensor *sn_layer_norm_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, sn_tensor *bias,
                               const sn_norm_opts *opts, size_t size)
{
    return norm(cx, x, gain, bias, false, opts, size);
}

sn_tensor *sn_rms_norm_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, const sn_norm_opts *opts,
                             size_t size)
{
    return norm(cx, x, gain, NULL, true, opts, size);
}
