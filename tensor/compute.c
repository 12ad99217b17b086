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

sn_dims sn_reduced_shape(sn_dims shape, sn_axes axes)
{
    for (int64_t i = 0; i < shape.rank; i++)
        if (axes >> i & 1)
            shape.at[i] = 1;
    return shape;
}

sn_tensor *sn_arrange(sn_ctx *cx, sn_tensor *x, sn_axes axes, sn_axis *layout)
{
    sn_dims shape = sn_tensor_shape(x), order = {0};
    bool adjacent = true, begun = false;
    *layout = (sn_axis){1, 1, 1};
    for (int64_t i = 0; i < shape.rank; i++) {
        bool chosen = axes >> i & 1;
        if (shape.at[i] == 1)
            continue;
        adjacent &= !chosen || layout->inner == 1;
        begun |= chosen;
        *(chosen ? &layout->length : begun ? &layout->inner : &layout->outer) *= shape.at[i];
    }
    if (adjacent)
        return sn_packed(cx, x);

    for (unsigned chosen = 0; chosen <= 1; chosen++)
        for (int64_t i = 0; i < shape.rank; i++)
            if ((axes >> i & 1) == chosen)
                order.at[order.rank++] = i;
    *layout = (sn_axis){layout->outer * layout->inner, layout->length, 1};
    return sn_packed(cx, sn_view_permute(cx, x, order));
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
    for (int64_t i = 0, added = x->shape.rank - shape.rank; i < x->shape.rank; i++)
        if (i < added || shape.at[i - added] != x->shape.at[i])
            axes |= 1u << i;
    return sn_view_reshape(cx, sn_sum_over(cx, x, axes, 1), shape);
}

static sn_matrix matrix_of(const sn_tensor *t)
{
    return (sn_matrix){t->data, t->stride[t->shape.rank - 2], t->stride[t->shape.rank - 1]};
}

sn_gemm_args sn_gemm_of(const sn_tensor *a, const sn_tensor *b)
{
    if (!a || !b)
        return (sn_gemm_args){0};
    return (sn_gemm_args){.m = sn_tensor_dim(a, -2),
                          .n = sn_tensor_dim(b, -1),
                          .k = sn_tensor_dim(a, -1),
                          .a = matrix_of(a),
                          .b = matrix_of(b)};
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
