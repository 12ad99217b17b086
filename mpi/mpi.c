/* The communicator over MPI. Its counts are ints, so large messages go in pieces. */
#include <sennit/mpi.h>

#include <limits.h>
#include <stdlib.h>

/* In elements. It is fixed, because MPI's order of addition may depend on a message's size. */
#define PIECE ((int64_t)1 << 18)

static int piece_at(int64_t done, int64_t count)
{
    return (int)(count - done < PIECE ? count - done : PIECE);
}

static int all_reduce(void *comm, void *data, int64_t count, sn_dtype dtype, sn_combine how)
{
    MPI_Datatype type = dtype == SN_F32 ? MPI_FLOAT : dtype == SN_F64 ? MPI_DOUBLE : MPI_INT32_T;
    int code = MPI_SUCCESS;
    for (int64_t done = 0; done < count && code == MPI_SUCCESS; done += PIECE)
        code = MPI_Allreduce(MPI_IN_PLACE, (char *)data + (size_t)done * sn_dtype_size(dtype),
                             piece_at(done, count), type, how == SN_COMBINE_SUM ? MPI_SUM : MPI_MAX,
                             *(MPI_Comm *)comm);
    return code;
}

static int all_gather(void *comm, const void *own, void *all, int64_t bytes)
{
    return bytes > INT_MAX ? MPI_ERR_COUNT
                           : MPI_Allgather(own, (int)bytes, MPI_BYTE, all, (int)bytes, MPI_BYTE,
                                           *(MPI_Comm *)comm);
}

static int broadcast(void *comm, void *data, int64_t bytes, int64_t root)
{
    int code = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && code == MPI_SUCCESS; done += PIECE)
        code = MPI_Bcast((char *)data + done, piece_at(done, bytes), MPI_BYTE, (int)root,
                         *(MPI_Comm *)comm);
    return code;
}

static int split(void *comm, int64_t colour, void **part)
{
    MPI_Comm made;
    int code = MPI_Comm_split(*(MPI_Comm *)comm, (int)colour, 0, &made);
    *part = code == MPI_SUCCESS ? malloc(sizeof(MPI_Comm)) : NULL;
    if (!*part)
        return code == MPI_SUCCESS ? MPI_ERR_NO_MEM : code;
    *(MPI_Comm *)*part = made;
    return MPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN); /* and not end the host */
}

static void destroy(void *comm)
{
    MPI_Comm_free(comm);
    free(comm);
}

sn_comm *sn_mpi_comm_new(sn_ctx *cx, MPI_Comm comm)
{
    static const sn_comm_class type = {all_reduce, all_gather, broadcast, split, destroy};
    int started = 0, rank = 0, ranks = 0;
    void *own = NULL;
    if (MPI_Initialized(&started) != MPI_SUCCESS || !started ||
        MPI_Comm_rank(comm, &rank) != MPI_SUCCESS || MPI_Comm_size(comm, &ranks) != MPI_SUCCESS ||
        split(&comm, 0, &own) != MPI_SUCCESS) {
        free(own);
        sn_fail(cx, SN_ERR_STATE, "MPI is not initialised, or the communicator is unusable");
        return NULL;
    }
    return sn_comm_new(cx, &type, own, rank, ranks);
}
