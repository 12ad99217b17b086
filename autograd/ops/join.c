/* Joining tensors. */
#include "autograd/ops/ops.h"

/* Saves where each part starts, because the graph knows the shapes of tracked inputs only. */
static void concat_backward(sn_ctx *cx, sn_node *node)
{
    int64_t axis = *(const int64_t *)sn_node_attrs(node);
    const int64_t *starts = sn_node_saved(node, 0)->data;
    for (int64_t i = 0; i < node->edge_count; i++)
        sn_node_give(cx, node, i,
                     sn_view_slice(cx, sn_node_grad(node, 0), axis, starts[i],
                                   starts[i + 1] - starts[i], 1));
}

static const sn_op concat_op = {"concat", concat_backward, sizeof(int64_t)};

/* Checks that the parts agree with the first, on all axes but `free`, which may be -1. */
static bool check_parts(sn_ctx *cx, const char *op, sn_tensors parts, int64_t free)
{
    for (int64_t i = 0; i < parts.count; i++) {
        const sn_tensor *first = parts.at[0], *part = parts.at[i];
        if (!SN_TYPED(cx, op, part, first->dtype))
            return false;
        sn_dims shape =
            free < 0 ? part->shape : sn_with_axis(part->shape, free, first->shape.at[free]);
        if (!sn_same_dims(shape, first->shape))
            sn_fail(cx, SN_ERR_SHAPE, "%s: part %" PRId64 " is %s, but part 0 is %s", op, i,
                    SN_SHOW(part->shape), SN_SHOW(first->shape));
    }
    return sn_ok(cx);
}

static bool has_first(sn_ctx *cx, const char *op, sn_tensors parts)
{
    return SN_CHECK(cx, parts.count > 0 && parts.at && parts.at[0], SN_ERR_ARGUMENT,
                    "%s: there is no first part", op);
}

sn_tensor *sn_concat(sn_ctx *cx, sn_tensors parts, int64_t axis)
{
    if (!has_first(cx, "concat", parts) ||
        !sn_check_axis(cx, "concat", parts.at[0]->shape, &axis) ||
        !check_parts(cx, "concat", parts, axis))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *offsets = sn_tensor_new(cx, SN_I64, SN_DIMS(parts.count + 1), NULL);
    if (!offsets)
        return NULL;
    int64_t *starts = offsets->data;
    for (int64_t i = 0; i < parts.count; i++)
        starts[i + 1] = sn_imin(starts[i] + parts.at[i]->shape.at[axis], SN_MAX_ELEMENTS + 1);

    sn_tensor *y = sn_empty(cx, parts.at[0]->dtype,
                            sn_with_axis(parts.at[0]->shape, axis, starts[parts.count]));
    for (int64_t i = 0; i < parts.count; i++)
        sn_copy(cx, sn_view_slice(cx, y, axis, starts[i], starts[i + 1] - starts[i], 1),
                parts.at[i]);
    return sn_scope_keep(cx, scope,
                         sn_record(cx, &concat_op, y, parts, SN_TENSORS(offsets), &axis));
}

sn_tensor *sn_stack(sn_ctx *cx, sn_tensors parts, int64_t axis)
{
    if (!has_first(cx, "stack", parts) || !check_parts(cx, "stack", parts, -1))
        return NULL;
    sn_dims shape = parts.at[0]->shape;
    if (!sn_check_range(cx, "stack", "the rank of a part", shape.rank, 0, SN_MAX_RANK - 1) ||
        !sn_check_range(cx, "stack", "axis", axis, -shape.rank - 1, shape.rank))
        return NULL;
    axis += axis < 0 ? shape.rank + 1 : 0;
    for (int64_t i = shape.rank++; i > axis; i--)
        shape.at[i] = shape.at[i - 1];
    shape.at[axis] = 1;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor **raised = sn_array(cx, parts.count, sizeof(sn_tensor *));
    for (int64_t i = 0; raised && i < parts.count; i++)
        raised[i] = sn_reshape(cx, parts.at[i], shape);
    return sn_scope_keep(cx, scope, sn_concat(cx, (sn_tensors){parts.count, raised}, axis));
}
