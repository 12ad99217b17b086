/* Views and copies. They only move values, so each gradient is dy moved back. */
#include "autograd/ops/ops.h"

#define INFERRED (-1) /* in the shape of a reshape: the size that makes the counts agree */

/* dx = dy in the shape of x */

static void reshape_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dx = sn_view_reshape(cx, sn_node_grad(node, 0), sn_node_shape(node, 0));
    sn_node_give(cx, node, 0, dx);
}

/* The first axis whose size is INFERRED, or -1. The shape has not been checked yet. */
static int64_t find_inferred_axis(sn_dims shape)
{
    int64_t ndim = sn_imin(shape.rank, SN_MAX_RANK);
    for (int64_t axis = 0; axis < ndim; axis++)
        if (shape.at[axis] == INFERRED)
            return axis;
    return -1;
}

sn_tensor *sn_reshape(sn_ctx *cx, sn_tensor *x, sn_dims shape)
{
    static const sn_op op = {.name = "reshape", .backward = reshape_backward};
    int64_t inferred_axis = find_inferred_axis(shape);
    bool infers = inferred_axis >= 0;
    sn_dims resolved = shape;
    if (infers)
        resolved.at[inferred_axis] = 1;
    if (!SN_VIEWABLE(cx, op.name, x) || !sn_check_shape(cx, op.name, resolved))
        return NULL;

    int64_t count = sn_tensor_count(x);
    int64_t known = sn_product(resolved, 0, resolved.rank);
    bool fits = count == known;
    if (infers)
        fits = known > 0 && count % known == 0;
    if (!fits)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "reshape: the %" PRId64 " elements of %s do not make %s",
                         count, SN_SHOW(x->shape), SN_SHOW(shape));
    if (infers)
        resolved.at[inferred_axis] = count / known;

    sn_tensor *y = sn_view_reshape(cx, x, resolved);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

/* dx = dy with its axes in the inverse order */

static void permute_backward(sn_ctx *cx, sn_node *node)
{
    const sn_dims *inverse = sn_node_attrs(node);
    sn_node_give(cx, node, 0, sn_view_permute(cx, sn_node_grad(node, 0), *inverse));
}

/* Does `order` name each axis of the shape once? Makes its axes >= 0, and raises an error for one
 * that is out of range. */
static bool is_permutation(sn_ctx *cx, sn_dims shape, sn_dims *order)
{
    if (order->rank != shape.rank)
        return false;
    sn_axes seen = 0;
    for (int64_t i = 0; i < order->rank; i++) {
        if (!sn_check_axis(cx, "permute", shape, &order->at[i]))
            return false;
        seen |= sn_one_axis(order->at[i]);
    }
    return seen == sn_first_axes(shape.rank);
}

sn_tensor *sn_permute(sn_ctx *cx, sn_tensor *x, sn_dims order)
{
    static const sn_op op = {
        .name = "permute", .backward = permute_backward, .attrs_size = sizeof(sn_dims)};
    if (!SN_VIEWABLE(cx, op.name, x))
        return NULL;
    sn_dims axes = order;
    if (!is_permutation(cx, x->shape, &axes))
        return SN_REFUSE(cx, SN_ERR_SHAPE, "permute: %s does not name each axis of %s once",
                         SN_SHOW(order), SN_SHOW(x->shape));

    sn_dims inverse = axes;
    for (int64_t i = 0; i < axes.rank; i++)
        inverse.at[axes.at[i]] = i;
    sn_tensor *y = sn_view_permute(cx, x, axes);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &inverse);
}

sn_tensor *sn_transpose(sn_ctx *cx, sn_tensor *x, int64_t axis_a, int64_t axis_b)
{
    if (!SN_GIVEN(cx, "transpose", x) || !sn_check_axis(cx, "transpose", x->shape, &axis_a) ||
        !sn_check_axis(cx, "transpose", x->shape, &axis_b))
        return NULL;
    return sn_permute(cx, x, sn_swapped_order(x->shape.rank, axis_a, axis_b));
}

/* y = x[start:stop:step]:  dx[start:stop:step] += dy */

typedef struct slice_range {
    int64_t axis;
    int64_t start;
    int64_t count;
    int64_t step;
} slice_range;

static sn_tensor *view_range(sn_ctx *cx, const sn_tensor *t, const slice_range *range)
{
    return sn_view_slice(cx, t, range->axis, range->start, range->count, range->step);
}

static void slice_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *dx = sn_node_sum(cx, node, 0);
    sn_tensor *dx_range = view_range(cx, dx, sn_node_attrs(node));
    sn_map_into(cx, cx->kernels->add, dx_range, SN_TENSORS(dx_range, dy), SN_CONSTANTS(0));
}

/* As in Python: a negative bound counts from the end, and any bound is kept within the axis. */
static int64_t clamp_bound(int64_t bound, int64_t size)
{
    return bound < 0 ? sn_imax(bound + size, 0) : sn_imin(bound, size);
}

sn_tensor *sn_slice(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t start, int64_t stop,
                    int64_t step)
{
    static const sn_op op = {
        .name = "slice", .backward = slice_backward, .attrs_size = sizeof(slice_range)};
    if (!SN_VIEWABLE(cx, op.name, x) || !sn_check_axis(cx, op.name, x->shape, &axis) ||
        !sn_check_range(cx, op.name, "step", step, 1, INT64_MAX))
        return NULL;
    start = clamp_bound(start, x->shape.at[axis]);
    stop = clamp_bound(stop, x->shape.at[axis]);
    int64_t count = sn_ceil_div(sn_imax(stop - start, 0), step);
    slice_range range = {.axis = axis, .start = start, .count = count, .step = step};
    sn_tensor *y = view_range(cx, x, &range);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &range);
}

sn_tensor *sn_select(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t index)
{
    if (!SN_GIVEN(cx, "select", x) || !sn_check_axis(cx, "select", x->shape, &axis))
        return NULL;
    int64_t size = x->shape.at[axis];
    int64_t position = index < 0 ? index + size : index;
    if (position < 0 || position >= size)
        return SN_REFUSE(cx, SN_ERR_RANGE, "select: axis %" PRId64 " of %s has no index %" PRId64,
                         axis, SN_SHOW(x->shape), index);
    sn_tensor *slice = sn_slice(cx, x, axis, position, position + 1, 1);
    return sn_reshape(cx, slice, sn_without_axis(x->shape, axis));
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

    int64_t length = x->shape.at[axis];
    int64_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t size = sizes ? sizes[i] : length / count;
        int64_t remaining = length - start;
        bool leaves_a_rest = i == count - 1 && size < remaining;
        if (size < 0 || size > remaining || leaves_a_rest)
            return sn_fail(cx, SN_ERR_SHAPE,
                           "split: %" PRId64 " %s do not make up axis %" PRId64 " of %s", count,
                           sizes ? "parts of these sizes" : "equal parts", axis, SN_SHOW(x->shape));
        parts[i] = sn_slice(cx, x, axis, start, start + size, 1);
        start += size;
    }
    return sn_error(cx);
}

/* dx = dy, summed over the axes along which x was expanded */

void sn_pass_back(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_node_grad(node, 0));
}

sn_tensor *sn_expand(sn_ctx *cx, sn_tensor *x, sn_dims shape)
{
    static const sn_op op = {.name = "expand", .backward = sn_pass_back};
    if (!SN_VIEWABLE(cx, op.name, x) || !sn_check_shape(cx, op.name, shape))
        return NULL;
    if (!sn_broadcasts_to(x->shape, shape))
        return SN_REFUSE(cx, SN_ERR_SHAPE, "expand: %s does not broadcast to %s", SN_SHOW(x->shape),
                         SN_SHOW(shape));
    sn_tensor *y = sn_view_expand(cx, x, shape);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

sn_tensor *sn_cast(sn_ctx *cx, sn_tensor *x, sn_dtype dtype)
{
    static const sn_op op = {.name = "clone", .backward = sn_pass_back};
    if (!SN_GIVEN(cx, "cast", x))
        return NULL;
    sn_tensor *y = sn_copy_as(cx, x, dtype);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

sn_tensor *sn_clone(sn_ctx *cx, sn_tensor *x)
{
    return sn_cast(cx, x, sn_tensor_dtype(x));
}
