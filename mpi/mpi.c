/* The communicator over MPI. Its counts are ints, so large messages go in pieces.
 *
 * The state of a communicator is an MPI_Comm on the heap. Each function returns MPI's code. */
#include <sennit/mpi.h>

#include <limits.h>
#include <stdlib.h>

/* In elements. It is fixed, because MPI's order of addition may depend on a message's size. */
#define PIECE ((int64_t)1 << 18)

/* After MPI_Finalize(), nearly any call to MPI ends the host. */
static bool is_finalised(void)
{
    int finalised = 0;
    MPI_Finalized(&finalised);
    return finalised;
}

static int piece_size(int64_t done, int64_t count)
{
    int64_t left = count - done;
    return (int)(left < PIECE ? left : PIECE);
}

static MPI_Datatype mpi_type_of(sn_dtype dtype)
{
    switch (dtype) {
    case SN_F32: return MPI_FLOAT;
    case SN_F64: return MPI_DOUBLE;
    default: return MPI_INT32_T;
    }
}

static int all_reduce(void *state, void *data, int64_t count, sn_dtype dtype, sn_combine how)
{
    if (is_finalised())
        return MPI_ERR_COMM;
    const MPI_Comm *comm = state;
    MPI_Datatype type = mpi_type_of(dtype);
    MPI_Op op = how == SN_COMBINE_SUM ? MPI_SUM : MPI_MAX;
    for (int64_t done = 0; done < count; done += PIECE) {
        char *piece = (char *)data + (size_t)done * sn_dtype_size(dtype);
        int code = MPI_Allreduce(MPI_IN_PLACE, piece, piece_size(done, count), type, op, *comm);
        if (code != MPI_SUCCESS)
            return code;
    }
    return MPI_SUCCESS;
}

static int all_gather(void *state, const void *own, void *all, int64_t bytes)
{
    if (is_finalised())
        return MPI_ERR_COMM;
    const MPI_Comm *comm = state;
    if (bytes > INT_MAX)
        return MPI_ERR_COUNT;
    return MPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *comm);
}

static int broadcast(void *state, void *data, int64_t bytes, int64_t root)
{
    if (is_finalised())
        return MPI_ERR_COMM;
    const MPI_Comm *comm = state;
    for (int64_t done = 0; done < bytes; done += PIECE) {
        char *piece = (char *)data + done;
        int code = MPI_Bcast(piece, piece_size(done, bytes), MPI_BYTE, (int)root, *comm);
        if (code != MPI_SUCCESS)
            return code;
    }
    return MPI_SUCCESS;
}

/* The new communicator returns its errors, where MPI's default would end the host. */
static int split(void *state, int64_t colour, void **new_state)
{
    *new_state = NULL;
    if (is_finalised())
        return MPI_ERR_COMM;
    const MPI_Comm *comm = state;
    MPI_Comm group;
    int code = MPI_Comm_split(*comm, (int)colour, 0, &group);
    if (code != MPI_SUCCESS)
        return code;
    MPI_Comm *kept = malloc(sizeof(MPI_Comm));
    if (!kept)
        return MPI_ERR_NO_MEM;
    *kept = group;
    *new_state = kept;
    return MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN);
}

static void destroy(void *state)
{
    if (!is_finalised())
        MPI_Comm_free(state);
    free(state);
}

/* Only the context's thread calls MPI, but its workers run beside it. */
static const char *thread_obstacle(const sn_ctx *cx)
{
    int level = MPI_THREAD_SINGLE;
    int on_main_thread = 0;
    MPI_Query_thread(&level);
    MPI_Is_thread_main(&on_main_thread);
    if (level < MPI_THREAD_SERIALIZED && !on_main_thread)
        return "this is not the thread that initialised MPI; ask MPI_Init_thread() for "
               "MPI_THREAD_SERIALIZED";
    if (level < MPI_THREAD_FUNNELED && sn_ctx_stat(cx, SN_STAT_THREADS) > 1)
        return "the context has several threads; ask MPI_Init_thread() for MPI_THREAD_FUNNELED, or "
               "make the context with one thread";
    return NULL;
}

/* Why `comm` cannot be used, or NULL. MPI itself would answer most of these by ending the host. */
static const char *obstacle_to(const sn_ctx *cx, MPI_Comm comm)
{
    int initialised = 0;
    MPI_Initialized(&initialised);
    if (!initialised)
        return "MPI is not initialised; call MPI_Init_thread() first";
    if (is_finalised())
        return "MPI_Finalize() has been called";
    if (comm == MPI_COMM_NULL)
        return "it is MPI_COMM_NULL";
    const char *obstacle = thread_obstacle(cx);
    if (obstacle)
        return obstacle;
    int joins_two_groups = 0;
    MPI_Comm_test_inter(comm, &joins_two_groups);
    return joins_two_groups ? "it is an intercommunicator" : NULL;
}

sn_comm *sn_mpi_comm_new(sn_ctx *cx, MPI_Comm comm)
{
    static const sn_comm_class type = {
        .all_reduce = all_reduce,
        .all_gather = all_gather,
        .broadcast = broadcast,
        .split = split,
        .destroy = destroy,
    };
    const char *obstacle = obstacle_to(cx, comm);
    if (obstacle) {
        sn_fail(cx, SN_ERR_STATE, "MPI communicator: %s", obstacle);
        return NULL;
    }
    int rank = 0;
    int ranks = 0;
    void *copy = NULL; /* our own, so that our messages never meet the host's */
    if (MPI_Comm_rank(comm, &rank) != MPI_SUCCESS || MPI_Comm_size(comm, &ranks) != MPI_SUCCESS ||
        split(&comm, 0, &copy) != MPI_SUCCESS) {
        free(copy);
        sn_fail(cx, SN_ERR_STATE, "MPI communicator: MPI cannot duplicate it");
        return NULL;
    }
    return sn_comm_new(cx, &type, copy, rank, ranks);
}
