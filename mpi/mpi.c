/* The communicator over MPI. Its counts are ints, so large messages go in pieces.
 *
 * The state of a communicator is an MPI_Comm on the heap. Each function returns MPI's code. */
#include <sennit/mpi.h>

#include <limits.h>
#include <stdlib.h>

/* In elements. It is fixed, because MPI's order of addition may depend on a message's size. */
#define PIECE ((int64_t)1 << 18)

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
    const MPI_Comm *comm = state;
    if (bytes > INT_MAX)
        return MPI_ERR_COUNT;
    return MPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE, *comm);
}

static int broadcast(void *state, void *data, int64_t bytes, int64_t root)
{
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
    const MPI_Comm *comm = state;
    *new_state = NULL;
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
    MPI_Comm_free(state);
    free(state);
}

static bool is_mpi_running(void)
{
    int initialised = 0;
    return MPI_Initialized(&initialised) == MPI_SUCCESS && initialised;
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
    int rank = 0;
    int ranks = 0;
    void *copy = NULL; /* our own, so that our messages never meet the host's */
    if (!is_mpi_running() || MPI_Comm_rank(comm, &rank) != MPI_SUCCESS ||
        MPI_Comm_size(comm, &ranks) != MPI_SUCCESS || split(&comm, 0, &copy) != MPI_SUCCESS) {
        free(copy);
        sn_fail(cx, SN_ERR_STATE, "MPI is not initialised, or the communicator is unusable");
        return NULL;
    }
    return sn_comm_new(cx, &type, copy, rank, ranks);
}
