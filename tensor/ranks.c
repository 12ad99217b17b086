/* Communicators, the groups of MPI ranks, and collectives that carry errors. */
#include "tensor/ranks.h"

#include "base/hash.h"
#include "base/os.h"
#include "base/strings.h"

#include <string.h>

struct sn_comm {
    sn_comm_class type;
    void *state;
    int64_t rank, ranks;
};

static void destroy_comm(void *object)
{
    sn_comm *comm = object;
    if (comm->type.destroy)
        comm->type.destroy(comm->state);
}

static bool check_comm(sn_ctx *cx, const char *what, const sn_comm *comm)
{
    const sn_comm_class *type = &comm->type;
    bool complete = type->all_reduce && type->all_gather && type->broadcast && type->split;
    return sn_check_range(cx, what, "ranks", comm->ranks, 1, INT32_MAX) &&
           sn_check_range(cx, what, "rank", comm->rank, 0, comm->ranks - 1) &&
           SN_CHECK(cx, complete, SN_ERR_ARGUMENT, "%s: it needs all four collectives", what);
}

sn_comm *sn_comm_new_sized(sn_ctx *cx, const sn_comm_class *type, size_t size, void *state,
                           int64_t rank, int64_t ranks)
{
    const char *what = "communicator";
    sn_comm given = {.state = state, .rank = rank, .ranks = ranks};
    sn_comm *comm = NULL;
    if (SN_READ_OPTS(cx, what, given.type, type, size) && check_comm(cx, what, &given))
        comm = sn_alloc(cx, sizeof *comm, destroy_comm);
    if (!comm) {
        destroy_comm(&given);
        return NULL;
    }
    *comm = given;
    return comm;
}

/* NULL unless the group has other ranks to talk to. */
static sn_comm *comm_of(const sn_ctx *cx, sn_group group)
{
    if (!cx || group > SN_GROUP_DATA)
        return NULL;
    sn_comm *comm = cx->groups[group];
    return comm && comm->ranks > 1 ? comm : NULL;
}

int64_t sn_rank(const sn_ctx *cx, sn_group group)
{
    const sn_comm *comm = comm_of(cx, group);
    return comm ? comm->rank : 0;
}

int64_t sn_ranks(const sn_ctx *cx, sn_group group)
{
    const sn_comm *comm = comm_of(cx, group);
    return comm ? comm->ranks : 1;
}

/* A communicator that has failed is past agreeing on anything. */
static bool went_well(sn_ctx *cx, int code)
{
    if (code == 0)
        return true;
    sn_fail(cx, SN_ERR_COMM, "the communicator failed, with its code %d", code);
    cx->known_to[SN_GROUP_WORLD] = true;
    cx->known_to[SN_GROUP_TENSOR] = true;
    return false;
}

/* Gives every rank of the group the error of rank `root`, which is named unless it is rank 0 of the
 * world, or its tensor group has named it already. */
static void spread_error(sn_ctx *cx, sn_group group, const sn_comm *comm, int64_t root)
{
    struct {
        sn_status status;
        char message[sizeof cx->message];
    } error = {.status = cx->status};
    int64_t own_rank = sn_rank(cx, SN_GROUP_WORLD);
    if (own_rank == 0 || cx->known_to[SN_GROUP_TENSOR])
        sn_print(error.message, sizeof error.message, "%s", cx->message);
    else
        sn_print(error.message, sizeof error.message, "rank %" PRId64 ": %s", own_rank,
                 cx->message);
    if (!went_well(cx, comm->type.broadcast(comm->state, &error, sizeof error, root)))
        return;
    cx->status = error.status;
    memcpy(cx->message, error.message, sizeof cx->message);
    cx->located = true;
    cx->known_to[group] = true;
    cx->known_to[SN_GROUP_TENSOR] = true;
}

static void shake_hands(sn_ctx *cx, sn_group group)
{
    const sn_comm *comm = comm_of(cx, group);
    if (!comm || cx->known_to[group])
        return;
    /* Failed ranks count from the end, so the maximum finds the first of them, or is 0. */
    int32_t from_end = sn_ok(cx) ? 0 : (int32_t)(comm->ranks - comm->rank);
    int code = comm->type.all_reduce(comm->state, &from_end, 1, SN_I32, SN_COMBINE_MAX);
    if (went_well(cx, code) && from_end != 0)
        spread_error(cx, group, comm, comm->ranks - from_end);
}

bool sn_handshake(sn_ctx *cx, sn_group group)
{
    shake_hands(cx, SN_GROUP_TENSOR);
    if (group != SN_GROUP_TENSOR)
        shake_hands(cx, SN_GROUP_WORLD);
    return sn_ok(cx);
}

sn_status sn_agree(sn_ctx *cx)
{
    sn_handshake(cx, SN_GROUP_WORLD);
    return sn_error(cx);
}

bool sn_all_reduce(sn_ctx *cx, sn_group group, void *data, int64_t count, sn_dtype dtype,
                   sn_combine how)
{
    const sn_comm *comm = comm_of(cx, group);
    if (!comm)
        return sn_ok(cx);
    if (!sn_handshake(cx, group))
        return false;
    return went_well(cx, comm->type.all_reduce(comm->state, data, count, dtype, how));
}

bool sn_broadcast(sn_ctx *cx, sn_group group, void *data, int64_t bytes, int64_t root)
{
    const sn_comm *comm = comm_of(cx, group);
    if (!comm)
        return sn_ok(cx);
    if (!sn_handshake(cx, group))
        return false;
    return went_well(cx, comm->type.broadcast(comm->state, data, bytes, root));
}

void *sn_all_gather(sn_ctx *cx, sn_group group, const void *own, int64_t bytes)
{
    const sn_comm *comm = comm_of(cx, group);
    void *all = sn_array(cx, sn_ranks(cx, group), (size_t)bytes);
    if (!comm)
        return all ? memcpy(all, own, (size_t)bytes) : NULL;
    if (!sn_handshake(cx, group))
        return NULL;
    int code = comm->type.all_gather(comm->state, own, all, bytes);
    return went_well(cx, code) ? all : NULL;
}

bool sn_any_rank(sn_ctx *cx, bool flag)
{
    int32_t any = flag ? 1 : 0;
    sn_all_reduce(cx, SN_GROUP_WORLD, &any, 1, SN_I32, SN_COMBINE_MAX);
    return any != 0;
}

sn_status sn_agree_on(sn_ctx *cx, const char *what, const char *text)
{
    sn_scope scope = sn_scope_open(cx);
    uint64_t own = sn_hash_text(0, text ? text : "");
    const uint64_t *all = sn_all_gather(cx, SN_GROUP_WORLD, &own, sizeof own);
    for (int64_t i = 1; all && i < sn_ranks(cx, SN_GROUP_WORLD); i++)
        if (all[i] != all[0])
            sn_fail(cx, SN_ERR_STATE, "ranks 0 and %" PRId64 " differ in %s", i, what);
    sn_scope_close(cx, scope);
    return sn_agree(cx);
}

/* The communicator of the `ranks` that give the same colour, among which this one is `rank`. */
static sn_comm *split(sn_ctx *cx, const sn_comm *world, int64_t colour, int64_t rank, int64_t ranks)
{
    void *state = NULL;
    if (!sn_handshake(cx, SN_GROUP_WORLD) ||
        !went_well(cx, world->type.split(world->state, colour, &state)))
        return NULL;
    return sn_comm_new(cx, &world->type, state, rank, ranks);
}

/* Ranks that may use the same cores divide the default number of threads between them. */
static void share_cores(sn_ctx *cx)
{
    uint64_t own = sn_cores_identity();
    const uint64_t *all = sn_all_gather(cx, SN_GROUP_WORLD, &own, sizeof own);
    int64_t sharers = 0;
    for (int64_t i = 0; all && i < sn_ranks(cx, SN_GROUP_WORLD); i++)
        if (all[i] == own)
            sharers++;
    if (sharers > 1 && !cx->threads_given) {
        SN_HOLD(cx->workers, NULL);
        cx->threads = sn_imax(1, cx->threads / sharers);
    }
}

/* Consecutive ranks hold the shards of one replica of the model, and are its tensor group. Those
 * that hold the same shard of different replicas are a data group. */
static void form_groups(sn_ctx *cx, const sn_comm *world, int64_t tensor_ranks)
{
    int64_t replicas = world->ranks / tensor_ranks;
    int64_t replica = world->rank / tensor_ranks;
    int64_t shard = world->rank % tensor_ranks;
    sn_comm *tensor = split(cx, world, replica, shard, tensor_ranks);
    sn_comm *data = split(cx, world, shard, replica, replicas);
    share_cores(cx);
    if (sn_agree(cx) != SN_OK)
        return;
    cx->groups[SN_GROUP_TENSOR] = sn_retain(tensor);
    cx->groups[SN_GROUP_DATA] = sn_retain(data);
}

sn_status sn_join_ranks(sn_ctx *cx, sn_comm *world, int64_t tensor_ranks)
{
    if (!cx || !world || cx->groups[SN_GROUP_WORLD])
        return sn_fail(cx, SN_ERR_ARGUMENT,
                       "join: it needs a communicator, and a context that has none yet");
    sn_scope scope = sn_scope_open(cx);
    cx->groups[SN_GROUP_WORLD] = sn_retain(world);
    if (tensor_ranks < 1 || world->ranks % tensor_ranks != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "a model cannot be split over %" PRId64 " of %" PRId64
                " ranks: the one must divide the other",
                tensor_ranks, world->ranks);
    const char *number = sn_format(cx, "%" PRId64, tensor_ranks);
    if (sn_agree_on(cx, "the number of tensor ranks", number) == SN_OK)
        form_groups(cx, world, tensor_ranks);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
