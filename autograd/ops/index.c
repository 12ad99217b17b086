/* Picking elements or rows by index:  y = x[index],  dx[index] += dy */
#include "autograd/hooks.h"
#include "autograd/ops/ops.h"

sn_tensor *sn_checked_index(sn_ctx *cx, const char *op, const char *noun, sn_tensor *index,
                            int64_t limit, const int32_t *ignore)
{
    index = sn_packed(cx, index);
    if (!index)
        return NULL;
    const int32_t *values = index->data;
    int64_t count = sn_tensor_count(index);
    for (int64_t i = 0; i < count; i++) {
        bool in_range = values[i] >= 0 && values[i] < limit;
        bool ignored = ignore && values[i] == *ignore;
        if (!in_range && !ignored)
            return SN_REFUSE(cx, SN_ERR_RANGE,
                             "%s: %" PRId32 ", at position %" PRId64
                             " of %s, is outside %s of %" PRId64,
                             op, values[i], i, SN_SHOW(index->shape), noun, limit);
    }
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

/* `shape` is the result's. With `whole_rows`, an index picks all that follows the axis in x. */
static sn_tensor *pick(sn_ctx *cx, const char *name, sn_tensor *x, int64_t axis, sn_tensor *index,
                       sn_dims shape, bool whole_rows)
{
    sn_scope scope = sn_scope_open(cx);
    sn_axis layout = {
        .outer = sn_product(x->shape, 0, axis),
        .length = x->shape.at[axis],
        .inner = sn_product(x->shape, axis + 1, x->shape.rank),
    };
    const char *noun = whole_rows ? "the vocabulary" : "an axis";
    index = sn_checked_index(cx, name, noun, index, layout.length, NULL);
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    sn_index_args args = {
        .axis = layout,
        .x = sn_floats(sn_packed(cx, x)),
        .picked = sn_floats(y),
        .index = index ? index->data : NULL,
        .count = whole_rows ? sn_tensor_count(index) : shape.at[axis],
        .whole_rows = whole_rows,
    };
    cx->kernels->gather(cx, &args);

    sn_op op = {.name = name, .backward = pick_backward, .attrs_size = sizeof args};
    y = sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(index), &args);
    return sn_scope_keep(cx, scope, y);
}

sn_tensor *sn_gather(sn_ctx *cx, sn_tensor *x, int64_t axis, sn_tensor *index)
{
    if (!SN_FLOAT(cx, "gather", x) || !sn_check_axis(cx, "gather", x->shape, &axis))
        return NULL;
    sn_dims shape = sn_with_axis(x->shape, axis, sn_tensor_dim(index, axis));
    if (!SN_SHAPED(cx, "gather", index, SN_I32, shape))
        return NULL;
    return pick(cx, "gather", x, axis, index, shape, false);
}

/* The rows of a table that is not f32, and so has no gradient. */
static sn_tensor *decode_rows(sn_ctx *cx, const sn_tensor *table, sn_tensor *ids, sn_dims shape)
{
    sn_scope scope = sn_scope_open(cx);
    ids = sn_checked_index(cx, "embedding", "the vocabulary", ids, table->shape.at[0], NULL);
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    int64_t width = table->shape.at[1];
    int64_t row_bytes = sn_dtype_bytes(table->dtype, width);
    for (int64_t i = 0; y && i < sn_tensor_count(ids); i++) {
        const char *row = (const char *)table->data + ((const int32_t *)ids->data)[i] * row_bytes;
        cx->kernels->decode(table->dtype, row, 0, width, sn_floats(y) + i * width);
    }
    return sn_scope_keep(cx, scope, y);
}

sn_tensor *sn_embedding(sn_ctx *cx, sn_tensor *table, sn_tensor *ids)
{
    if (!SN_GIVEN(cx, "embedding", table) || !sn_check_weight(cx, "embedding", table) ||
        !SN_TYPED(cx, "embedding", ids, SN_I32))
        return NULL;
    if (table->shape.rank != 2)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "embedding: table is %s, but must be [V,D]",
                         SN_SHOW(table->shape));
    if (!sn_check_range(cx, "embedding", "the rank of ids", ids->shape.rank, 0, SN_MAX_RANK - 1))
        return NULL;
    sn_dims shape = sn_append_axis(ids->shape, table->shape.at[1]);
    sn_tensor *y = table->dtype == SN_F32 ? pick(cx, "embedding", table, 0, ids, shape, true)
                                          : decode_rows(cx, table, ids, shape);
    if (y && cx->hooks && cx->hooks->after_embedding)
        return cx->hooks->after_embedding(cx, cx->hooks->state, ids, y);
    return y;
}
