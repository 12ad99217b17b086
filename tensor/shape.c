/* Shapes: showing, comparing, changing and checking them. */
#include "tensor/tensor.h"

sn_dims_text sn_print_dims(sn_dims dims)
{
    sn_dims_text shown = {"["};
    size_t length = 1;
    for (int64_t i = 0; i < sn_imin(dims.rank, SN_MAX_RANK); i++) {
        const char *separator = i > 0 ? "," : "";
        size_t room = sizeof shown.text - length;
        length += (size_t)snprintf(shown.text + length, room, "%s%" PRId64, separator, dims.at[i]);
    }
    shown.text[length] = ']';
    return shown;
}

bool sn_same_dims(sn_dims a, sn_dims b)
{
    if (a.rank != b.rank)
        return false;
    for (int64_t i = 0; i < a.rank; i++) {
        if (a.at[i] != b.at[i])
            return false;
    }
    return true;
}

sn_dims sn_without_axis(sn_dims shape, int64_t axis)
{
    shape.rank--;
    for (int64_t i = axis; i < shape.rank; i++)
        shape.at[i] = shape.at[i + 1];
    return shape;
}

sn_dims sn_with_axis(sn_dims shape, int64_t axis, int64_t size)
{
    if (axis < 0)
        axis += shape.rank;
    shape.at[axis] = size;
    return shape;
}

sn_dims sn_swapped_order(int64_t ndim, int64_t axis_a, int64_t axis_b)
{
    sn_dims order = {.rank = ndim};
    for (int64_t i = 0; i < ndim; i++) {
        if (i == axis_a)
            order.at[i] = axis_b;
        else if (i == axis_b)
            order.at[i] = axis_a;
        else
            order.at[i] = i;
    }
    return order;
}

bool sn_broadcasts_to(sn_dims from, sn_dims to)
{
    int64_t added = to.rank - from.rank;
    if (added < 0)
        return false;
    for (int64_t i = 0; i < from.rank; i++) {
        if (from.at[i] != 1 && from.at[i] != to.at[added + i])
            return false;
    }
    return true;
}

bool sn_check_shape(sn_ctx *cx, const char *op, sn_dims shape)
{
    if (!sn_check_range(cx, op, "the rank", shape.rank, 0, SN_MAX_RANK))
        return false;
    int64_t extent = 1; /* an empty tensor has strides too, so a size of 0 counts as 1 */
    for (int64_t i = 0; i < shape.rank; i++) {
        if (shape.at[i] < 0)
            sn_fail(cx, SN_ERR_SHAPE, "%s: %s has a negative size", op, SN_SHOW(shape));
        bool overflows = __builtin_mul_overflow(extent, sn_imax(shape.at[i], 1), &extent);
        if (overflows || extent > SN_MAX_ELEMENTS)
            sn_fail(cx, SN_ERR_SHAPE, "%s: %s has more than 2^48 elements", op, SN_SHOW(shape));
    }
    return sn_ok(cx);
}

bool sn_check_axis(sn_ctx *cx, const char *op, sn_dims shape, int64_t *axis)
{
    if (!SN_CHECK(cx, *axis >= -shape.rank && *axis < shape.rank, SN_ERR_SHAPE,
                  "%s: %s has no axis %" PRId64, op, SN_SHOW(shape), *axis))
        return false;
    if (*axis < 0)
        *axis += shape.rank;
    return true;
}

bool sn_broadcast_with(sn_ctx *cx, const char *op, sn_dims *shape, sn_dims other)
{
    sn_dims joint = {.rank = sn_imax(shape->rank, other.rank)};
    for (int64_t back = 1; back <= joint.rank; back++) {
        int64_t a = back <= shape->rank ? shape->at[shape->rank - back] : 1;
        int64_t b = back <= other.rank ? other.at[other.rank - back] : 1;
        if (!SN_CHECK(cx, a == b || a == 1 || b == 1, SN_ERR_SHAPE,
                      "%s: %s and %s do not broadcast: sizes %" PRId64 " and %" PRId64 " differ",
                      op, SN_SHOW(*shape), SN_SHOW(other), a, b))
            return false;
        joint.at[joint.rank - back] = a == 1 ? b : a;
    }
    *shape = joint;
    return sn_check_shape(cx, op, joint);
}
