#include "cli/launch.h"

#include <sennit/mpi.h>

sn_comm *start_ranks(sn_ctx *cx)
{
    int granted;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &granted);
    return sn_mpi_comm_new(cx, MPI_COMM_WORLD);
}

void end_ranks(void)
{
    MPI_Finalize();
}
