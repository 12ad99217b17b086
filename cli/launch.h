/* Running under a launcher such as mpirun. The build links launch_mpi.c or launch_alone.c. */
#ifndef SENNIT_CLI_LAUNCH_H
#define SENNIT_CLI_LAUNCH_H

#include <sennit/sennit.h>

#include <stdlib.h>

/* The number in the first of these variables that is set, or 0. */
static inline long launcher_says(const char *const *names)
{
    while (*names && !getenv(*names))
        names++;
    const char *value = *names ? getenv(*names) : NULL;
    return value ? strtol(value, NULL, 10) : 0;
}

#define LAUNCHED_RANKS \
    launcher_says(SN_NAMES("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"))
#define LAUNCHED_HERE \
    launcher_says(    \
        SN_NAMES("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"))
#define LAUNCHED_RANK launcher_says(SN_NAMES("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"))

const char *mpi_version(void);

/* Called only when several ranks were launched. */
sn_comm *start_ranks(sn_ctx *cx);
void end_ranks(void);

#endif
