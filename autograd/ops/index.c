/* Picking elements or rows by index. The gradient adds them back where they came from. */
#include "autograd/ops/ops.h"

sn_tensor *sn_checked_index(sn_ctx *cx, const char *op, const char *noun, sn_tensor *index,
                            int64_t limit, const int32_t *ignore)
{
    index = sn_packed(cx, index);
    const int32_t *values = index ? index->data : NULL;
    for (int64_t i = 0, count = sn_tensor_count(index); values && i < count; i++)
        if ((values[i] < 0 || values[i] >= limit) && !(ignore && values[i] == *ignore))
            return SN_REFUSE(cx, SN_ERR_RANGE,
                             "%s: %" PRId32 ", at position %" PRId64
                             " of %s, is outside %s of %" PRId64,
                             op, values[i], i, SN_SHOW(index->shape), noun, limit);
    return index;
}

static void pick_backward(sn_ctx *cx, sn_node *node)
{
    sn_index_args args = *(const sn_index_args *)sn_node_attrs(node);
    args.index = sn_node_saved(node, 0)->data;
    args.picked = sn_floats(sn_packed(cx, sn_node_grad(node, 0)));
    args.x = sn_floats(sn_node_sum(cx, node, 0));
    cx->kernels->scatter_add(cx, &args);
}

static sn_tensor *pick(sn_ctx *cx, const char *op, sn_tensor *x, int64_t axis, sn_tensor *index,
                       sn_dims shape, bool whole_rows)
{
    sn_scope scope = sn_scope_open(cx);
    index = sn_checked_index(cx, op, whole_rows ? "the vocabulary" : "an axis", index,
                             x->shape.at[axis], NULL);
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    sn_index_args args = {
        .axis = {sn_product(x->shape, 0, axis), x->shape.at[axis],
                 sn_product(x->shape, axis + 1, x->shape.rank)},
        .x = sn_floats(sn_packed(cx, x)),
        .picked = sn_floats(y),
        .index = index ? index->data : NULL,
        .count = whole_rows ? sn_tensor_count(index) : shape.at[axis],
        .whole_rows = whole_rows,
    };
    cx->kernels->gather(cx, &args);
    y = sn_record(cx, &(sn_op){op, pick_backward, sizeof args}, y, SN_TENSORS(x), SN_TENSORS(index),
                  &args);
    return sn_scope_keep(cx, scope, y);
}

sn_tensor *sn_gather(sn_ctx *cx, sn_tensor *x, int64_t axis, sn_tensor *index)
{
    if (!SN_FLOAT(cx, "gather", x) || !sn_check_axis(cx, "gather", x->shape, &axis) ||
        !SN_SHAPED(cx, "gather", index, SN_I32,
                   sn_with_axis(x->shape, axis, sn_tensor_dim(index, axis))))
        return NULL;
    return pick(cx, "gather", x, axis, index, index->shape, false);
}

sn_tensor *sn_embedding(sn_ctx *cx, sn_tensor *table, sn_tensor *ids)
{
    if (!SN_FLOAT(cx, "embedding", table) || !SN_TYPED(cx, "embedding", ids, SN_I32) ||
        !SN_CHECK(cx, table->shape.rank == 2, SN_ERR_SHAPE,
                  "embedding: table is %s, but must be [V,D]", SN_SHOW(table->shape)) ||
        !sn_check_range(cx, "embedding", "the rank of ids", ids->shape.rank, 0, SN_MAX_RANK - 1))
        return NULL;
    sn_dims shape = ids->shape;
    shape.at[shape.rank++] = table->shape.at[1];
    return pick(cx, "embedding", table, 0, ids, shape, true);
}
