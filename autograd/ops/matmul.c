#include "autograd/ops/ops.h"

static sn_dims batch_of(sn_dims shape)
{
    shape.rank = sn_imax(shape.rank - 2, 0);
    return shape;
}

/* Both have two axes or more. */
static sn_tensor *multiply(sn_ctx *cx, const sn_tensor *a, const sn_tensor *b)
{
    sn_gemm_args args = sn_gemm_of(a, b);
    args.batch = batch_of(sn_tensor_shape(a));
    if (!sn_broadcast_with(cx, "matmul", &args.batch, batch_of(sn_tensor_shape(b))))
        return NULL;
    sn_dims shape = args.batch;
    shape.at[shape.rank++] = args.m;
    shape.at[shape.rank++] = args.n;
    for (int64_t i = 0; i < args.batch.rank; i++) {
        args.a_batch[i] = sn_broadcast_stride(a, shape.rank, i);
        args.b_batch[i] = sn_broadcast_stride(b, shape.rank, i);
    }
    sn_tensor *c = sn_empty(cx, SN_F32, shape);
    args.c = sn_floats(c);
    cx->kernels->gemm(cx, &args);
    return c;
}

/* da = dy b', db = a' dy */
static void matmul_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0), *a = sn_node_saved(node, 0), *b = sn_node_saved(node, 1);
    if (sn_node_wants(node, 0))
        sn_node_give(cx, node, 0, multiply(cx, dy, sn_view_transpose(cx, b)));
    if (!sn_node_wants(node, 1))
        return;
    if (sn_node_shape(node, 1).rank == 2) { /* one product sums over the whole batch */
        a = sn_view_rows(cx, a);
        dy = sn_view_rows(cx, dy);
    }
    sn_node_give(cx, node, 1, multiply(cx, sn_view_transpose(cx, a), dy));
}

sn_tensor *sn_matmul(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {"matmul", matmul_backward, 0};
    if (!SN_FLOAT(cx, op.name, a) || !SN_FLOAT(cx, op.name, b))
        return NULL;
    bool a_vector = a->shape.rank == 1, b_vector = b->shape.rank == 1;
    int64_t k = sn_tensor_dim(a, -1), other = sn_tensor_dim(b, b_vector ? 0 : -2);
    if (a->shape.rank == 0 || b->shape.rank == 0)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "matmul: %s x %s: a scalar is no matrix",
                         SN_SHOW(a->shape), SN_SHOW(b->shape));
    if (k != other)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "matmul: %s x %s: inner sizes %" PRId64 " and %" PRId64 " differ",
                         SN_SHOW(a->shape), SN_SHOW(b->shape), k, other);

    a = a_vector ? sn_reshape(cx, a, SN_DIMS(1, k)) : a;
    b = b_vector ? sn_reshape(cx, b, SN_DIMS(k, 1)) : b;
    sn_tensor *y =
        sn_record(cx, &op, multiply(cx, a, b), SN_TENSORS(a, b),
                  SN_TENSORS(sn_is_tracked(b) ? a : NULL, sn_is_tracked(a) ? b : NULL), NULL);
    if (y && a_vector)
        y = sn_reshape(cx, y, sn_without_axis(y->shape, y->shape.rank - 2));
    if (y && b_vector)
        y = sn_reshape(cx, y, sn_without_axis(y->shape, y->shape.rank - 1));
    return y;
}
