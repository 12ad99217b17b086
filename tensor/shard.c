/* Tensors of which each tensor rank holds a slice. */
#include "tensor/kernels.h"
#include "tensor/ranks.h"

static sn_shard slicing_of(const sn_ctx *cx, int64_t axis, int64_t whole, int64_t rank,
                           int64_t *size)
{
    int64_t first = sn_shard_start(cx, SN_GROUP_TENSOR, whole, rank);
    *size = sn_shard_start(cx, SN_GROUP_TENSOR, whole, rank + 1) - first;
    return (sn_shard){axis, first, whole};
}

sn_tensor *sn_empty_shard(sn_ctx *cx, sn_dims whole, int64_t axis)
{
    int64_t ranks = sn_ranks(cx, SN_GROUP_TENSOR), size;
    if (!sn_check_shape(cx, "slice", whole) || !sn_check_axis(cx, "slice", whole, &axis) ||
        !SN_CHECK(cx, ranks == 1 || whole.at[axis] >= ranks, SN_ERR_SHAPE,
                  "axis %" PRId64 " of %s is too short for %" PRId64 " tensor ranks", axis,
                  SN_SHOW(whole), ranks))
        return NULL;
    sn_shard slice = slicing_of(cx, axis, whole.at[axis], sn_rank(cx, SN_GROUP_TENSOR), &size);
    sn_tensor *t = sn_empty(cx, SN_F32, sn_with_axis(whole, axis, size));
    if (t && ranks > 1)
        t->shard = slice;
    return t;
}

sn_dims sn_tensor_whole_shape(const sn_tensor *t)
{
    return sn_is_shard(t) ? sn_with_axis(t->shape, t->shard.axis, t->shard.whole)
                          : sn_tensor_shape(t);
}

sn_tensor *sn_matching_shard(sn_ctx *cx, const sn_tensor *whole, const sn_tensor *t)
{
    if (!sn_is_shard(t) || sn_is_shard(whole))
        return sn_alias(cx, whole);
    sn_shard slice = t->shard;
    return sn_view_slice(cx, whole, slice.axis, slice.first, t->shape.at[slice.axis], 1);
}

sn_tensor *sn_unshard(sn_ctx *cx, sn_tensor *t)
{
    if (!sn_is_shard(t))
        return t;
    sn_shard own = t->shard;
    sn_tensor *whole = sn_empty(cx, SN_F32, sn_tensor_whole_shape(t));
    sn_scope scope = sn_scope_open(cx);
    for (int64_t rank = 0, size; rank < sn_ranks(cx, SN_GROUP_TENSOR);
         rank++, sn_scope_close(cx, scope)) {
        sn_shard slice = slicing_of(cx, own.axis, own.whole, rank, &size);
        sn_tensor *part = rank == sn_rank(cx, SN_GROUP_TENSOR)
                              ? t
                              : sn_empty(cx, SN_F32, sn_with_axis(t->shape, own.axis, size));
        sn_broadcast(cx, SN_GROUP_TENSOR, sn_floats(part), sn_bytes_of(part), rank);
        sn_copy(cx, sn_view_slice(cx, whole, own.axis, slice.first, size, 1), part);
    }
    return sn_ok(cx) ? whole : NULL;
}
