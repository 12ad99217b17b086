/* Maps, sums and products of whole tensors, which are laid out here as the kernels want them. */
#include "tensor/compute.h"

sn_tensor *sn_map(sn_ctx *cx, const char *op, sn_map_fn *fn, sn_tensors x, sn_constants constants)
{
    sn_dims shape = SN_SCALAR;
    for (int64_t i = 0; i < x.count; i++) {
        const sn_tensor *operand = x.at[i];
        if (!SN_FLOAT(cx, op, operand) || !sn_broadcast_with(cx, op, &shape, operand->shape))
            return NULL;
    }
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    sn_map_into(cx, fn, y, x, constants);
    return sn_ok(cx) ? y : NULL;
}

static bool has_axis(sn_axes axes, int64_t axis)
{
    return (axes & (1u << axis)) != 0;
}

sn_dims sn_reduced_shape(sn_dims shape, sn_axes axes)
{
    for (int64_t i = 0; i < shape.rank; i++) {
        if (has_axis(axes, i))
            shape.at[i] = 1;
    }
    return shape;
}

/* The order of axes that keeps the others first, and puts those of the set last. */
static sn_dims order_with_last(int64_t ndim, sn_axes axes)
{
    sn_dims order = {0};
    for (int64_t i = 0; i < ndim; i++) {
        if (!has_axis(axes, i))
            order.at[order.rank++] = i;
    }
    for (int64_t i = 0; i < ndim; i++) {
        if (has_axis(axes, i))
            order.at[order.rank++] = i;
    }
    return order;
}

sn_tensor *sn_arrange(sn_ctx *cx, sn_tensor *x, sn_axes axes, sn_axis *layout)
{
    sn_dims shape = sn_tensor_shape(x);
    bool begun = false;   /* an axis of the set has been met */
    bool adjacent = true; /* no other axis lies between two of the set */
    *layout = (sn_axis){.outer = 1, .length = 1, .inner = 1};
    for (int64_t i = 0; i < shape.rank; i++) {
        int64_t size = shape.at[i];
        if (size == 1)
            continue;
        if (has_axis(axes, i)) {
            if (layout->inner != 1)
                adjacent = false;
            layout->length *= size;
            begun = true;
        } else if (begun) {
            layout->inner *= size;
        } else {
            layout->outer *= size;
        }
    }
    if (adjacent)
        return sn_packed(cx, x);

    layout->outer *= layout->inner;
    layout->inner = 1;
    return sn_packed(cx, sn_view_permute(cx, x, order_with_last(shape.rank, axes)));
}

static sn_tensor *reduce(sn_ctx *cx, sn_tensor *x, sn_axes axes, sn_sum_args args)
{
    sn_tensor *y = sn_empty(cx, SN_F32, sn_reduced_shape(sn_tensor_shape(x), axes));
    sn_scope scope = sn_scope_open(cx);
    args.x = sn_floats(sn_arrange(cx, x, axes, &args.axis));
    args.y = sn_floats(y);
    sn_kernels_of(cx)->sum(cx, &args);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? y : NULL;
}

sn_tensor *sn_sum_over(sn_ctx *cx, sn_tensor *x, sn_axes axes, double scale)
{
    return reduce(cx, x, axes, (sn_sum_args){.scale = scale});
}

sn_tensor *sn_norm_over(sn_ctx *cx, sn_tensor *x, sn_axes axes)
{
    return reduce(cx, x, axes, (sn_sum_args){.norm = true});
}

sn_tensor *sn_sum_to(sn_ctx *cx, sn_tensor *x, sn_dims shape)
{
    if (!x || sn_same_dims(x->shape, shape))
        return x;
    sn_axes axes = 0;
    int64_t added = x->shape.rank - shape.rank; /* leading axes that the broadcast made */
    for (int64_t i = 0; i < x->shape.rank; i++) {
        if (i < added || shape.at[i - added] != x->shape.at[i])
            axes |= 1u << i;
    }
    return sn_view_reshape(cx, sn_sum_over(cx, x, axes, 1), shape);
}

static sn_matrix matrix_of(const sn_tensor *t)
{
    int64_t ndim = t->shape.rank;
    return (sn_matrix){.data = t->data, .row = t->stride[ndim - 2], .column = t->stride[ndim - 1]};
}

/* All zeros unless it is a matrix that is contiguous along one axis. */
static sn_weight_matrix weight_matrix_of(const sn_tensor *b)
{
    bool transposed = b->stride[0] == 1 && (b->stride[1] != 1 || b->shape.at[1] == 1);
    if (b->shape.rank != 2 || (!transposed && b->stride[1] != 1))
        return (sn_weight_matrix){0};
    return (sn_weight_matrix){.data = b->data,
                              .dtype = b->dtype,
                              .row_bytes = sn_dtype_bytes(b->dtype, b->stride[transposed ? 1 : 0]),
                              .transposed = transposed};
}

sn_gemm_args sn_gemm_of(const sn_tensor *a, const sn_tensor *b)
{
    if (!a || !b)
        return (sn_gemm_args){0};
    sn_gemm_args args = {.m = sn_tensor_dim(a, -2),
                         .n = sn_tensor_dim(b, -1),
                         .k = sn_tensor_dim(a, -1),
                         .a = matrix_of(a)};
    if (a->shape.rank == 2)
        args.weights = weight_matrix_of(b);
    if (b->dtype == SN_F32)
        args.b = matrix_of(b);
    return args;
}

void sn_multiply_into(sn_ctx *cx, sn_tensor *c, bool add, const sn_tensor *a, const sn_tensor *b)
{
    if (!c)
        return;
    sn_gemm_args args = sn_gemm_of(a, b);
    args.c = c->data;
    args.base = add ? c->data : NULL;
    cx->kernels->gemm(cx, &args);
}
