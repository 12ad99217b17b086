/* The launch over MPI. */
#include "cli/launch.h"

#include <sennit/mpi.h>

#include <string.h>

const char *mpi_version(void)
{
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(text, &length);
    text[strcspn(text, ",\n")] = '\0';
    return text;
}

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
