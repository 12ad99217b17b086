/* The launch in a build without MPI. */
#include "cli/launch.h"

#include <unistd.h>

const char *mpi_version(void)
{
    return "none";
}

long own_rank(void)
{
    return launched_rank();
}

sn_comm *start_ranks(sn_ctx *cx)
{
    sn_fail(cx, SN_ERR_UNSUPPORTED,
            "several ranks were launched, but this build has no MPI; run `make deps all`");
    return NULL;
}

/* A launcher ends all ranks when one fails, so the others give rank 0 the time to speak. */
void end_ranks(void)
{
    if (launched_rank() > 0)
        sleep(2);
}
