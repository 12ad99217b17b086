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

long own_rank(void)
{
    int started = 0;
    MPI_Initialized(&started);
    if (!started)
        return launched_rank();
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

/* Under the launcher of another MPI each process is a world of its own, and would work alone. */
static void check_world(sn_ctx *cx)
{
    int ranks = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks == launched_ranks())
        return;
    const char *variable = find_launcher()->ranks_variable;
    sn_fail(cx, SN_ERR_STATE,
            "%s says that %ld ranks were launched, but MPI's world has %d; start the command with "
            "the launcher of %s, or unset %s to run alone",
            variable, launched_ranks(), ranks, mpi_version(), variable);
}

sn_comm *start_ranks(sn_ctx *cx)
{
    int granted; /* sn_mpi_comm_new() checks it */
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &granted);
    sn_comm *world = sn_mpi_comm_new(cx, MPI_COMM_WORLD);
    check_world(cx);
    return world;
}

void end_ranks(void)
{
    MPI_Finalize();
}
