/* Running under a launcher such as mpirun. The build links launch_mpi.c or launch_alone.c. */
#ifndef SENNIT_CLI_LAUNCH_H
#define SENNIT_CLI_LAUNCH_H

#include <sennit/sennit.h>

#include "base/strings.h"

#include <stdlib.h>

/* The environment variables in which a launcher describes the job. */
typedef struct launcher {
    const char *ranks_variable;
    const char *rank_variable;
} launcher;

/* The first launcher that has set the number of ranks, or NULL. */
static inline const launcher *find_launcher(void)
{
    static const launcher known[] = {
        {.ranks_variable = "OMPI_COMM_WORLD_SIZE", .rank_variable = "OMPI_COMM_WORLD_RANK"},
        {.ranks_variable = "PMI_SIZE", .rank_variable = "PMI_RANK"},
        {.ranks_variable = "SLURM_STEP_NUM_TASKS", .rank_variable = "SLURM_PROCID"},
    };
    for (int i = 0; i < SN_LENGTH(known); i++) {
        if (getenv(known[i].ranks_variable))
            return &known[i];
    }
    return NULL;
}

static inline long number_in_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? strtol(value, NULL, 10) : 0;
}

/* How many processes were started together, and which of them this is. */
static inline long launched_ranks(void)
{
    const launcher *found = find_launcher();
    return found ? number_in_variable(found->ranks_variable) : 1;
}

static inline long launched_rank(void)
{
    const launcher *found = find_launcher();
    return found && launched_ranks() > 1 ? number_in_variable(found->rank_variable) : 0;
}

/* MPI's word once it has started, and until then the launcher's. */
long own_rank(void);

const char *mpi_version(void);

/* Called only when several ranks were launched. The world may come with an error, of which joining
 * it tells the other ranks. */
sn_comm *start_ranks(sn_ctx *cx);
void end_ranks(void);

#endif
