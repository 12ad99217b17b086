/* Tensors of which each rank of the tensor group holds a shard. */
#include "tensor/kernels.h"
#include "tensor/ranks.h"

/* Where the shard of an MPI rank starts, along an axis of size `whole`. */
static int64_t shard_start(const sn_ctx *cx, int64_t whole, int64_t rank)
{
    return sn_shard_start(cx, SN_GROUP_TENSOR, whole, rank);
}

static int64_t shard_size(const sn_ctx *cx, int64_t whole, int64_t rank)
{
    return shard_start(cx, whole, rank + 1) - shard_start(cx, whole, rank);
}

sn_tensor *sn_empty_shard(sn_ctx *cx, sn_dtype dtype, sn_dims whole, int64_t axis)
{
    if (!sn_check_shape(cx, "slice", whole) || !sn_check_axis(cx, "slice", whole, &axis))
        return NULL;
    int64_t length = whole.at[axis];
    int64_t ranks = sn_ranks(cx, SN_GROUP_TENSOR);
    if (ranks > 1 && length < ranks)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "axis %" PRId64 " of %s is too short for %" PRId64 " tensor ranks", axis,
                         SN_SHOW(whole), ranks);

    int64_t rank = sn_rank(cx, SN_GROUP_TENSOR);
    sn_tensor *t = sn_empty(cx, dtype, sn_with_axis(whole, axis, shard_size(cx, length, rank)));
    if (t && ranks > 1)
        t->shard =
            (sn_shard){.axis = axis, .first = shard_start(cx, length, rank), .whole = length};
    return t;
}

sn_dims sn_tensor_whole_shape(const sn_tensor *t)
{
    if (!sn_is_shard(t))
        return sn_tensor_shape(t);
    return sn_with_axis(t->shape, t->shard.axis, t->shard.whole);
}

sn_tensor *sn_matching_shard(sn_ctx *cx, const sn_tensor *whole, const sn_tensor *t)
{
    if (!sn_is_shard(t) || sn_is_shard(whole))
        return sn_alias(cx, whole);
    sn_shard shard = t->shard;
    return sn_view_slice(cx, whole, shard.axis, shard.first, t->shape.at[shard.axis], 1);
}

sn_tensor *sn_unshard(sn_ctx *cx, sn_tensor *t)
{
    if (!sn_is_shard(t))
        return t;
    int64_t axis = t->shard.axis;
    sn_tensor *whole = sn_empty(cx, t->dtype, sn_tensor_whole_shape(t));
    sn_scope scope = sn_scope_open(cx);
    for (int64_t rank = 0; rank < sn_ranks(cx, SN_GROUP_TENSOR); rank++) {
        int64_t first = shard_start(cx, t->shard.whole, rank);
        int64_t size = shard_size(cx, t->shard.whole, rank);
        sn_tensor *shard = t;
        if (rank != sn_rank(cx, SN_GROUP_TENSOR))
            shard = sn_empty(cx, t->dtype, sn_with_axis(t->shape, axis, size));
        sn_broadcast(cx, SN_GROUP_TENSOR, sn_floats(shard), sn_bytes_of(shard), rank);
        sn_copy(cx, sn_view_slice(cx, whole, axis, first, size, 1), shard);
        sn_scope_close(cx, scope);
    }
    return sn_ok(cx) ? whole : NULL;
}
