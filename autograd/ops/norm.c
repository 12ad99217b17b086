/* Layer norm and RMS norm, over the last axis.
 *
 *     n = (x - mean(x)) / deviation,  y = n gain + bias      deviation = sqrt(variance + eps)
 *     dn = dy gain,  dx = (dn - mean(dn) - n mean(dn n)) / deviation
 *     dgain = the sum over rows of dy n,  dbias = the sum over rows of dy
 *
 * RMS norm takes mean(x) and mean(dn) as 0, and has no bias. */
#include "autograd/ops/ops.h"

#define DEFAULT_EPS 1e-5

enum {
    X,
    GAIN,
    BIAS
};

static void norm_backward(sn_ctx *cx, sn_node *node)
{
    sn_norm_args args = *(const sn_norm_args *)sn_node_attrs(node); /* points into what is saved */

    /* The kernel sums dgain and dbias within blocks of rows, and sn_node_give() over the blocks. */
    int64_t blocks = sn_ceil_div(args.rows, SN_NORM_BLOCK);
    sn_tensor *block_sums = NULL;
    if (sn_node_wants(node, GAIN) || sn_node_wants(node, BIAS))
        block_sums = sn_empty(cx, SN_F32, SN_DIMS(2, blocks, args.width));
    args.parts = sn_floats(block_sums);
    args.dy = sn_floats(sn_packed(cx, sn_node_grad(node, 0)));
    args.dx = sn_floats(sn_node_buffer(cx, node, X, &args.add_dx));
    cx->kernels->norm_backward(cx, &args);

    sn_tensor *dgain = sn_view_slice(cx, block_sums, 0, 0, 1, 1); /* [1, blocks, width] */
    sn_node_give(cx, node, GAIN, dgain);
    sn_tensor *dbias = sn_view_slice(cx, block_sums, 0, 1, 1, 1);
    sn_node_give(cx, node, BIAS, dbias);
}

static bool check_norm(sn_ctx *cx, const char *op, const sn_tensor *x, const sn_tensor *gain,
                       const sn_tensor *bias)
{
    int64_t last = -1;
    if (!SN_FLOAT(cx, op, x) || !sn_check_axis(cx, op, x->shape, &last))
        return false;
    sn_dims row = SN_DIMS(x->shape.at[last]);
    if (!SN_SHAPED(cx, op, gain, SN_F32, row))
        return false;
    return !bias || SN_SHAPED(cx, op, bias, SN_F32, row);
}

static sn_tensor *norm_forward(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, sn_tensor *bias, bool rms,
                               const sn_norm_opts *opts, size_t size)
{
    const char *name = rms ? "rms_norm" : "layer_norm";
    sn_norm_opts o;
    if (!SN_READ_OPTS(cx, name, o, opts, size) || !sn_check_magnitude(cx, name, "eps", o.eps) ||
        !check_norm(cx, name, x, gain, bias))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    int64_t rows = sn_product(x->shape, 0, x->shape.rank - 1);
    sn_tensor *y = sn_empty(cx, SN_F32, x->shape);
    sn_tensor *packed_x = sn_packed(cx, x);
    sn_tensor *packed_gain = sn_packed(cx, gain);
    sn_tensor *moments = sn_empty(cx, SN_F32, SN_DIMS(rows, 2)); /* the mean and 1 / deviation */
    sn_norm_args args = {
        .rows = rows,
        .width = sn_tensor_dim(x, -1),
        .eps = (float)sn_real_or(o.eps, DEFAULT_EPS),
        .x = sn_floats(packed_x),
        .gain = sn_floats(packed_gain),
        .bias = sn_floats(sn_packed(cx, bias)),
        .moments = sn_floats(moments),
        .y = sn_floats(y),
        .rms = rms,
    };
    cx->kernels->norm(cx, &args);

    sn_op op = {.name = name, .backward = norm_backward, .attrs_size = sizeof args};
    sn_tensors saved = SN_TENSORS(packed_x, packed_gain, moments);
    y = sn_record(cx, &op, y, SN_TENSORS(x, gain, bias), saved, &args);
    return sn_scope_keep(cx, scope, y);
}

sn_tensor *sn_layer_norm_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, sn_tensor *bias,
                               const sn_norm_opts *opts, size_t size)
{
    return norm_forward(cx, x, gain, bias, false, opts, size);
}

sn_tensor *sn_rms_norm_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, const sn_norm_opts *opts,
                             size_t size)
{
    return norm_forward(cx, x, gain, NULL, true, opts, size);
}
