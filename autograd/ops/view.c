/* Views and copies. */
#include "autograd/ops/ops.h"

static void reshape_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_view_reshape(cx, sn_node_grad(node, 0), sn_node_shape(node, 0)));
}

static const sn_op reshape_op = {"reshape", reshape_backward, 0};

sn_tensor *sn_reshape(sn_ctx *cx, sn_tensor *x, sn_dims shape)
{
    sn_dims full = shape;
    int64_t open = -1;
    for (int64_t i = 0; i < sn_imin(shape.rank, SN_MAX_RANK) && open < 0; i++)
        if (shape.at[i] == -1)
            full.at[open = i] = 1;
    if (!SN_GIVEN(cx, "reshape", x) || !sn_check_shape(cx, "reshape", full))
        return NULL;
    int64_t count = sn_tensor_count(x), known = sn_product(full, 0, full.rank);
    if (open >= 0 ? known == 0 || count % known != 0 : known != count)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "reshape: the %" PRId64 " elements of %s do not make %s",
                         count, SN_SHOW(x->shape), SN_SHOW(shape));
    if (open >= 0)
        full.at[open] = count / known;
    return sn_record(cx, &reshape_op, sn_view_reshape(cx, x, full), SN_TENSORS(x), SN_NO_TENSORS,
                     NULL);
}

static void permute_backward(sn_ctx *cx, sn_node *node)
{
    const sn_dims *inverse = sn_node_attrs(node);
    sn_node_give(cx, node, 0, sn_view_permute(cx, sn_node_grad(node, 0), *inverse));
}

static const sn_op permute_op = {"permute", permute_backward, sizeof(sn_dims)};

sn_tensor *sn_permute(sn_ctx *cx, sn_tensor *x, sn_dims order)
{
    if (!SN_GIVEN(cx, "permute", x))
        return NULL;
    sn_dims axes = order, inverse = order;
    sn_axes seen = 0;
    for (int64_t i = 0; order.rank == x->shape.rank && i < order.rank; i++) {
        if (!sn_check_axis(cx, "permute", x->shape, &axes.at[i]))
            return NULL;
        inverse.at[axes.at[i]] = i;
        seen |= 1u << axes.at[i];
    }
    if (order.rank != x->shape.rank || seen + 1 != 1u << order.rank)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "permute: %s does not name each axis of %s once",
                         SN_SHOW(order), SN_SHOW(x->shape));
    return sn_record(cx, &permute_op, sn_view_permute(cx, x, axes), SN_TENSORS(x), SN_NO_TENSORS,
                     &inverse);
}

sn_tensor *sn_transpose(sn_ctx *cx, sn_tensor *x, int64_t axis_a, int64_t axis_b)
{
    if (!SN_GIVEN(cx, "transpose", x) || !sn_check_axis(cx, "transpose", x->shape, &axis_a) ||
        !sn_check_axis(cx, "transpose", x->shape, &axis_b))
        return NULL;
    return sn_permute(cx, x, sn_swapped_order(x->shape.rank, axis_a, axis_b));
}

typedef struct range {
    int64_t axis, start, count, step;
} range;

static void slice_backward(sn_ctx *cx, sn_node *node)
{
    const range *r = sn_node_attrs(node);
    sn_tensor *part =
        sn_view_slice(cx, sn_node_sum(cx, node, 0), r->axis, r->start, r->count, r->step);
    sn_map_into(cx, cx->kernels->add, part, SN_TENSORS(part, sn_node_grad(node, 0)),
                SN_CONSTANTS(0));
}

static const sn_op slice_op = {"slice", slice_backward, sizeof(range)};

static int64_t clamp_bound(int64_t bound, int64_t size)
{
    return bound < 0 ? sn_imax(bound + size, 0) : sn_imin(bound, size);
}

sn_tensor *sn_slice(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t start, int64_t stop,
                    int64_t step)
{
    if (!SN_GIVEN(cx, "slice", x) || !sn_check_axis(cx, "slice", x->shape, &axis) ||
        !sn_check_range(cx, "slice", "step", step, 1, INT64_MAX))
        return NULL;
    start = clamp_bound(start, x->shape.at[axis]);
    stop = clamp_bound(stop, x->shape.at[axis]);
    range r = {axis, start, sn_ceil_div(sn_imax(stop - start, 0), step), step};
    return sn_record(cx, &slice_op, sn_view_slice(cx, x, axis, start, r.count, step), SN_TENSORS(x),
                     SN_NO_TENSORS, &r);
}

sn_tensor *sn_select(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t index)
{
    if (!SN_GIVEN(cx, "select", x) || !sn_check_axis(cx, "select", x->shape, &axis))
        return NULL;
    int64_t size = x->shape.at[axis], at = index < 0 ? index + size : index;
    if (at < 0 || at >= size)
        return SN_REFUSE(cx, SN_ERR_RANGE, "select: axis %" PRId64 " of %s has no index %" PRId64,
                         axis, SN_SHOW(x->shape), index);
    return sn_reshape(cx, sn_slice(cx, x, axis, at, at + 1, 1), sn_without_axis(x->shape, axis));
}

sn_status sn_split(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t count, const int64_t *sizes,
                   sn_tensor **parts)
{
    for (int64_t i = 0; parts && i < count; i++)
        parts[i] = NULL;
    if (!SN_GIVEN(cx, "split", x) || !SN_GIVEN(cx, "split", parts) ||
        !sn_check_axis(cx, "split", x->shape, &axis) ||
        !sn_check_range(cx, "split", "count", count, 1, INT64_MAX))
        return sn_error(cx);
    int64_t whole = x->shape.at[axis], start = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t size = sizes ? sizes[i] : whole / count;
        if (size < 0 || size > whole - start || (i == count - 1 && size != whole - start))
            return sn_fail(cx, SN_ERR_SHAPE,
                           "split: %" PRId64 " %s do not make up axis %" PRId64 " of %s", count,
                           sizes ? "parts of these sizes" : "equal parts", axis, SN_SHOW(x->shape));
        parts[i] = sn_slice(cx, x, axis, start, start + size, 1);
        start += size;
    }
    return sn_error(cx);
}

void sn_pass_back(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_node_grad(node, 0));
}

static const sn_op expand_op = {"expand", sn_pass_back, 0}, clone_op = {"clone", sn_pass_back, 0};

sn_tensor *sn_expand(sn_ctx *cx, sn_tensor *x, sn_dims shape)
{
    if (!SN_GIVEN(cx, "expand", x) || !sn_check_shape(cx, "expand", shape) ||
        !SN_CHECK(cx, sn_broadcasts_to(x->shape, shape), SN_ERR_SHAPE,
                  "expand: %s does not broadcast to %s", SN_SHOW(x->shape), SN_SHOW(shape)))
        return NULL;
    return sn_record(cx, &expand_op, sn_view_expand(cx, x, shape), SN_TENSORS(x), SN_NO_TENSORS,
                     NULL);
}

sn_tensor *sn_cast(sn_ctx *cx, sn_tensor *x, sn_dtype dtype)
{
    if (!SN_GIVEN(cx, "cast", x))
        return NULL;
    return sn_record(cx, &clone_op, sn_copy_as(cx, x, dtype), SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

sn_tensor *sn_clone(sn_ctx *cx, sn_tensor *x)
{
    return sn_cast(cx, x, sn_tensor_dtype(x));
}
