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

sn_comm *sn_comm_new_sized(sn_ctx *cx, const sn_comm_class *type, size_t size, void *state,
                           int64_t rank, int64_t ranks)
{
    const char *what = "communicator";
    sn_comm draft = {.state = state, .rank = rank, .ranks = ranks}, *comm = NULL;
    if (SN_READ_OPTS(cx, what, draft.type, type, size) &&
        sn_check_range(cx, what, "ranks", ranks, 1, INT32_MAX) &&
        sn_check_range(cx, what, "rank", rank, 0, ranks - 1) &&
        SN_CHECK(cx,
                 draft.type.all_reduce && draft.type.all_gather && draft.type.broadcast &&
                     draft.type.split,
                 SN_ERR_ARGUMENT, "%s: it needs all four collectives", what))
        comm = sn_alloc(cx, sizeof *comm, destroy_comm);
    if (comm)
        *comm = draft;
    else
        destroy_comm(&draft);
    return comm;
}

static sn_comm *comm_of(const sn_ctx *cx, sn_group group)
{
    sn_comm *comm = cx && group <= SN_GROUP_DATA ? cx->groups[group] : NULL;
    return comm && comm->ranks > 1 ? comm : NULL;
}

int64_t sn_rank(const sn_ctx *cx, sn_group group)
{
    return comm_of(cx, group) ? comm_of(cx, group)->rank : 0;
}

int64_t sn_ranks(const sn_ctx *cx, sn_group group)
{
    return comm_of(cx, group) ? comm_of(cx, group)->ranks : 1;
}

/* A communicator that has failed is past agreeing on anything. */
static bool went_well(sn_ctx *cx, int code)
{
    if (code != 0) {
        sn_fail(cx, SN_ERR_COMM, "the communicator failed, with its code %d", code);
        cx->known_to[SN_GROUP_WORLD] = cx->known_to[SN_GROUP_TENSOR] = true;
    }
    return code == 0;
}

static void shake_hands(sn_ctx *cx, sn_group group)
{
    const sn_comm *comm = comm_of(cx, group);
    if (!comm || cx->known_to[group])
        return;
    int32_t failed = sn_ok(cx) ? 0 : (int32_t)(comm->ranks - comm->rank); /* most for the first */
    if (!went_well(cx, comm->type.all_reduce(comm->state, &failed, 1, SN_I32, SN_COMBINE_MAX)) ||
        !failed)
        return;

    struct {
        sn_status status;
        char message[sizeof cx->message];
    } error = {cx->status, ""};
    bool named = cx->known_to[SN_GROUP_TENSOR] || sn_rank(cx, SN_GROUP_WORLD) == 0;
    int start = named ? 0
                      : sn_print(error.message, sizeof error.message, "rank %" PRId64 ": ",
                                 sn_rank(cx, SN_GROUP_WORLD));
    sn_print(error.message + start, sizeof error.message - (size_t)start, "%s", cx->message);
    if (!went_well(cx,
                   comm->type.broadcast(comm->state, &error, sizeof error, comm->ranks - failed)))
        return;
    cx->status = error.status;
    memcpy(cx->message, error.message, sizeof cx->message);
    cx->known_to[group] = cx->known_to[SN_GROUP_TENSOR] = cx->located = true;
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
    return comm ? sn_handshake(cx, group) &&
                      went_well(cx, comm->type.all_reduce(comm->state, data, count, dtype, how))
                : sn_ok(cx);
}

bool sn_broadcast(sn_ctx *cx, sn_group group, void *data, int64_t bytes, int64_t root)
{
    const sn_comm *comm = comm_of(cx, group);
    return comm ? sn_handshake(cx, group) &&
                      went_well(cx, comm->type.broadcast(comm->state, data, bytes, root))
                : sn_ok(cx);
}

void *sn_all_gather(sn_ctx *cx, sn_group group, const void *own, int64_t bytes)
{
    const sn_comm *comm = comm_of(cx, group);
    void *all = sn_array(cx, sn_ranks(cx, group), (size_t)bytes);
    if (!comm)
        return all ? memcpy(all, own, (size_t)bytes) : NULL;
    return sn_handshake(cx, group) &&
                   went_well(cx, comm->type.all_gather(comm->state, own, all, bytes))
               ? all
               : NULL;
}

bool sn_any_rank(sn_ctx *cx, bool flag)
{
    int32_t any = flag;
    sn_all_reduce(cx, SN_GROUP_WORLD, &any, 1, SN_I32, SN_COMBINE_MAX);
    return any;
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

static sn_comm *split(sn_ctx *cx, const sn_comm *world, int64_t colour, int64_t rank, int64_t ranks)
{
    void *state = NULL;
    if (!sn_handshake(cx, SN_GROUP_WORLD) ||
        !went_well(cx, world->type.split(world->state, colour, &state)))
        return NULL;
    return sn_comm_new(cx, &world->type, state, rank, ranks);
}

static void share_cores(sn_ctx *cx)
{
    uint64_t own = sn_cores_identity();
    const uint64_t *all = sn_all_gather(cx, SN_GROUP_WORLD, &own, sizeof own);
    int64_t sharers = 0;
    for (int64_t i = 0; all && i < sn_ranks(cx, SN_GROUP_WORLD); i++)
        sharers += all[i] == own;
    if (sharers > 1 && !cx->threads_given) {
        SN_HOLD(cx->workers, NULL);
        cx->threads = sn_imax(1, cx->threads / sharers);
    }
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
    if (sn_agree_on(cx, "the number of tensor ranks", sn_format(cx, "%" PRId64, tensor_ranks)) ==
        SN_OK) {
        int64_t copy = world->rank / tensor_ranks, slice = world->rank % tensor_ranks;
        sn_comm *tensor = split(cx, world, copy, slice, tensor_ranks),
                *data = split(cx, world, slice, copy, world->ranks / tensor_ranks);
        share_cores(cx);
        if (sn_agree(cx) == SN_OK) {
            cx->groups[SN_GROUP_TENSOR] = sn_retain(tensor);
            cx->groups[SN_GROUP_DATA] = sn_retain(data);
        }
    }
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
