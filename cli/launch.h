/* Running under a launcher such as mpirun. The build links launch_mpi.c or launch_alone.c. */
#ifndef SENNIT_CLI_LAUNCH_H
#define SENNIT_CLI_LAUNCH_H

#include <sennit/sennit.h>

#include "base/strings.h"

#include <stdlib.h>

/* The number in the first of these environment variables that is set, or 0. */
static inline long launcher_says(const char *const *names)
{
    for (const char *const *name = names; *name; name++) {
        const char *value = getenv(*name);
        if (value)
            return strtol(value, NULL, 10);
    }
    return 0;
}

/* How many processes were started together, and which of them this is. */
static inline long launched_ranks(void)
{
    return launcher_says(SN_NAMES("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"));
}

static inline long launched_rank(void)
{
    return launcher_says(SN_NAMES("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"));
}

const char *mpi_version(void);

/* Called only when several ranks were launched. */
sn_comm *start_ranks(sn_ctx *cx);
void end_ranks(void);

#endif
