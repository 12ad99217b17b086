/* Softmax and its logarithm, along one axis.
 *
 *     y = e^x / sum(e^x):       dx = y (dy - sum(dy y))
 *     y = x - log(sum(e^x)):    dx = dy - e^y sum(dy) */
#include "autograd/ops/ops.h"

/* What both kernels take. y: [..., width], contiguous */
static sn_softmax_args softmax_args(const sn_tensor *y, bool log)
{
    sn_dims shape = sn_tensor_shape(y);
    return (sn_softmax_args){
        .rows = sn_product(shape, 0, shape.rank - 1),
        .width = sn_tensor_dim(y, -1),
        .log = log,
        .y = sn_floats(y),
    };
}

static void softmax_backward(sn_ctx *cx, sn_node *node)
{
    const bool *log = sn_node_attrs(node);
    sn_tensor *y = sn_node_saved(node, 0);
    sn_tensor *dx = sn_empty(cx, SN_F32, y->shape);
    sn_softmax_args args = softmax_args(y, *log);
    args.dy = sn_floats(sn_packed(cx, sn_node_grad(node, 0)));
    args.dx = sn_floats(dx);
    cx->kernels->softmax_backward(cx, &args);
    sn_node_give(cx, node, 0, dx);
}

/* The kernel works along rows, so the axis is swapped with the last and back. */
static sn_tensor *softmax_forward(sn_ctx *cx, const char *name, sn_tensor *x, int64_t axis,
                                  bool log)
{
    if (!SN_FLOAT(cx, name, x) || !sn_check_axis(cx, name, x->shape, &axis))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    x = sn_transpose(cx, x, axis, -1);
    sn_tensor *y = sn_empty(cx, SN_F32, sn_tensor_shape(x));
    sn_softmax_args args = softmax_args(y, log);
    args.x = sn_floats(sn_packed(cx, x));
    cx->kernels->softmax(cx, &args);

    sn_op op = {.name = name, .backward = softmax_backward, .attrs_size = sizeof log};
    y = sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(y), &log);
    y = sn_transpose(cx, y, axis, -1);
    return sn_scope_keep(cx, scope, y);
}

sn_tensor *sn_softmax(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    return softmax_forward(cx, "softmax", x, axis, false);
}

sn_tensor *sn_log_softmax(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    return softmax_forward(cx, "log_softmax", x, axis, true);
}
