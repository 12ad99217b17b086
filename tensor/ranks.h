/* Talking to other ranks. In a single process every call here does the obvious nothing.
 *
 * A rank under an error skips its work, and would leave the others waiting. So every collective
 * starts with the same small handshake, which carries the error if there is one. Whichever
 * collective the others have reached, the failed rank's next handshake meets theirs, and from then
 * on all skip alike. A tensor group shakes hands alone, since copies of a model may do different
 * amounts of work. The other groups' collectives come at points that all ranks pass, and there the
 * whole world does. */
#ifndef SN_TENSOR_RANKS_H
#define SN_TENSOR_RANKS_H

#include <sennit/parallel.h>

#include "tensor/tensor.h"

/* These are false under an error, on every rank of the group. */
bool sn_handshake(sn_ctx *cx, sn_group group);
bool sn_all_reduce(sn_ctx *cx, sn_group group, void *data, int64_t count, sn_dtype dtype,
                   sn_combine how);
bool sn_broadcast(sn_ctx *cx, sn_group group, void *data, int64_t bytes, int64_t root);

/* Each rank's bytes in turn, in the current scope. */
void *sn_all_gather(sn_ctx *cx, sn_group group, const void *own, int64_t bytes);

/* Is the flag set on any rank of the world? */
bool sn_any_rank(sn_ctx *cx, bool flag);

/* Where the shard of rank `index` starts, when the group shards `whole` things. */
static inline int64_t sn_shard_start(const sn_ctx *cx, sn_group group, int64_t whole, int64_t index)
{
    return whole * index / sn_ranks(cx, group);
}

/* Shards, which shard.c has. */

static inline bool sn_is_shard(const sn_tensor *t)
{
    return t && t->shard.whole > 0;
}

static inline int64_t sn_whole_count(const sn_tensor *t)
{
    return sn_product(sn_tensor_whole_shape(t), 0, t->shape.rank);
}

/* Room for this rank's shard of a tensor of that shape; in a single process, for all of it. */
sn_tensor *sn_empty_shard(sn_ctx *cx, sn_dtype dtype, sn_dims whole, int64_t axis);

/* The view of `whole` that corresponds to t. */
sn_tensor *sn_matching_shard(sn_ctx *cx, const sn_tensor *whole, const sn_tensor *t);

/* t, or if it is a shard the whole of it, gathered from the tensor group. */
sn_tensor *sn_unshard(sn_ctx *cx, sn_tensor *t);

#endif
