/* Matrix products, broadcast over the leading axes.
 *
 *     y = a b                  a: [..., m, k]  b: [..., k, n]  y: [..., m, n]
 *     da = dy b',  db = a' dy */
#include "autograd/ops/ops.h"

/* The inputs, and in the same places what is saved of them. */
enum {
    A,
    B
};

/* The shape without its last two axes. */
static sn_dims batch_of(const sn_tensor *t)
{
    sn_dims shape = sn_tensor_shape(t);
    shape.rank = sn_imax(shape.rank - 2, 0);
    return shape;
}

/* Both have two axes or more. Records nothing. */
static sn_tensor *multiply(sn_ctx *cx, const sn_tensor *a, const sn_tensor *b)
{
    sn_gemm_args args = sn_gemm_of(a, b);
    args.batch = batch_of(a);
    if (!sn_broadcast_with(cx, "matmul", &args.batch, batch_of(b)))
        return NULL;
    sn_dims shape = sn_append_axis(sn_append_axis(args.batch, args.m), args.n);
    for (int64_t axis = 0; axis < args.batch.rank; axis++) {
        args.a_batch[axis] = sn_broadcast_stride(a, shape.rank, axis);
        args.b_batch[axis] = sn_broadcast_stride(b, shape.rank, axis);
    }
    sn_tensor *c = sn_empty(cx, SN_F32, shape);
    args.c = sn_floats(c);
    cx->kernels->gemm(cx, &args);
    return c;
}

static void matmul_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *a = sn_node_saved(node, A);
    sn_tensor *b = sn_node_saved(node, B);
    if (sn_node_wants(node, A))
        sn_node_give(cx, node, A, multiply(cx, dy, sn_view_transpose(cx, b)));
    if (!sn_node_wants(node, B))
        return;
    if (sn_node_shape(node, B).rank == 2) { /* one product sums over the whole batch */
        a = sn_view_rows(cx, a);
        dy = sn_view_rows(cx, dy);
    }
    sn_node_give(cx, node, B, multiply(cx, sn_view_transpose(cx, a), dy));
}

sn_tensor *sn_matmul(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {.name = "matmul", .backward = matmul_backward};
    if (!SN_FLOAT(cx, op.name, a) || !SN_FLOAT(cx, op.name, b))
        return NULL;
    if (a->shape.rank == 0 || b->shape.rank == 0)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "matmul: %s x %s: a scalar is no matrix",
                         SN_SHOW(a->shape), SN_SHOW(b->shape));
    bool a_is_vector = a->shape.rank == 1;
    bool b_is_vector = b->shape.rank == 1;
    int64_t a_inner = sn_tensor_dim(a, -1);
    int64_t b_inner = sn_tensor_dim(b, b_is_vector ? 0 : -2);
    if (a_inner != b_inner)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "matmul: %s x %s: inner sizes %" PRId64 " and %" PRId64 " differ",
                         SN_SHOW(a->shape), SN_SHOW(b->shape), a_inner, b_inner);

    /* A vector is a row on the left and a column on the right, and the result drops that axis. */
    if (a_is_vector)
        a = sn_reshape(cx, a, SN_DIMS(1, a_inner));
    if (b_is_vector)
        b = sn_reshape(cx, b, SN_DIMS(b_inner, 1));
    sn_tensor *y = multiply(cx, a, b);
    sn_tensors saved = SN_TENSORS(sn_save_for(a, b), sn_save_for(b, a));
    y = sn_record(cx, &op, y, SN_TENSORS(a, b), saved, NULL);
    if (y && a_is_vector)
        y = sn_reshape(cx, y, sn_without_axis(y->shape, y->shape.rank - 2));
    if (y && b_is_vector)
        y = sn_reshape(cx, y, sn_without_axis(y->shape, y->shape.rank - 1));
    return y;
}
