/* Joining tensors along an axis. Each part's gradient is its own range of dy. */
#include "autograd/ops/ops.h"

#define NO_AXIS (-1)

static bool check_first_part(sn_ctx *cx, const char *op, sn_tensors parts)
{
    return SN_CHECK(cx, parts.count > 0 && parts.at && parts.at[0], SN_ERR_ARGUMENT,
                    "%s: there is no first part", op);
}

/* Checks that the parts agree with the first on all axes but `free_axis`, which may be NO_AXIS. */
static bool check_parts(sn_ctx *cx, const char *op, sn_tensors parts, int64_t free_axis)
{
    const sn_tensor *first = parts.at[0];
    for (int64_t i = 0; i < parts.count; i++) {
        const sn_tensor *part = parts.at[i];
        if (!SN_TYPED(cx, op, part, first->dtype) || !SN_VIEWABLE(cx, op, part))
            return false;
        sn_dims shape = part->shape;
        if (free_axis != NO_AXIS)
            shape = sn_with_axis(shape, free_axis, first->shape.at[free_axis]);
        if (!SN_CHECK(cx, sn_same_dims(shape, first->shape), SN_ERR_SHAPE,
                      "%s: part %" PRId64 " is %s, but part 0 is %s", op, i, SN_SHOW(part->shape),
                      SN_SHOW(first->shape)))
            return false;
    }
    return true;
}

/* Where part i lies in the joined tensor. starts: [parts + 1] */
static sn_tensor *view_part(sn_ctx *cx, const sn_tensor *joined, int64_t axis,
                            const int64_t *starts, int64_t i)
{
    return sn_view_slice(cx, joined, axis, starts[i], starts[i + 1] - starts[i], 1);
}

/* The node saves where each part starts, because it knows the shapes of tracked inputs only. */
static void concat_backward(sn_ctx *cx, sn_node *node)
{
    const int64_t *axis = sn_node_attrs(node);
    const int64_t *starts = sn_node_saved(node, 0)->data;
    sn_tensor *dy = sn_node_grad(node, 0);
    for (int64_t i = 0; i < node->edge_count; i++)
        sn_node_give(cx, node, i, view_part(cx, dy, *axis, starts, i));
}

sn_tensor *sn_concat(sn_ctx *cx, sn_tensors parts, int64_t axis)
{
    static const sn_op op = {
        .name = "concat", .backward = concat_backward, .attrs_size = sizeof axis};
    if (!check_first_part(cx, op.name, parts) ||
        !sn_check_axis(cx, op.name, parts.at[0]->shape, &axis) ||
        !check_parts(cx, op.name, parts, axis))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *offsets = sn_tensor_new(cx, SN_I64, SN_DIMS(parts.count + 1), NULL);
    if (!offsets)
        return NULL;

    /* The cap prevents an overflow, and is a size that sn_empty() refuses. */
    int64_t *starts = offsets->data;
    for (int64_t i = 0; i < parts.count; i++)
        starts[i + 1] = sn_imin(starts[i] + parts.at[i]->shape.at[axis], SN_MAX_ELEMENTS + 1);

    const sn_tensor *first = parts.at[0];
    sn_dims shape = sn_with_axis(first->shape, axis, starts[parts.count]);
    sn_tensor *y = sn_empty(cx, first->dtype, shape);
    for (int64_t i = 0; i < parts.count; i++)
        sn_copy(cx, view_part(cx, y, axis, starts, i), parts.at[i]);
    y = sn_record(cx, &op, y, parts, SN_TENSORS(offsets), &axis);
    return sn_scope_keep(cx, scope, y);
}

/* `shape` with a new axis of size 1 at `axis`. */
static sn_dims unsqueezed(sn_dims shape, int64_t axis)
{
    for (int64_t i = shape.rank; i > axis; i--)
        shape.at[i] = shape.at[i - 1];
    shape.at[axis] = 1;
    shape.rank++;
    return shape;
}

/* Gives each part a new axis, and concatenates along that. */
sn_tensor *sn_stack(sn_ctx *cx, sn_tensors parts, int64_t axis)
{
    if (!check_first_part(cx, "stack", parts) || !check_parts(cx, "stack", parts, NO_AXIS))
        return NULL;
    int64_t ndim = parts.at[0]->shape.rank;
    if (!sn_check_range(cx, "stack", "the rank of a part", ndim, 0, SN_MAX_RANK - 1) ||
        !sn_check_range(cx, "stack", "axis", axis, -ndim - 1, ndim))
        return NULL;
    if (axis < 0)
        axis += ndim + 1;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor **reshaped = sn_array(cx, parts.count, sizeof(sn_tensor *));
    if (!reshaped)
        return NULL;
    sn_dims shape = unsqueezed(parts.at[0]->shape, axis);
    for (int64_t i = 0; i < parts.count; i++)
        reshaped[i] = sn_reshape(cx, parts.at[i], shape);
    sn_tensor *y = sn_concat(cx, (sn_tensors){.count = parts.count, .at = reshaped}, axis);
    return sn_scope_keep(cx, scope, y);
}
