/* Timing training steps. Each measurement has a process of its own, so that its peak memory is its
 * own too, and goes through the public API just as `sennit train` does. */
#ifndef SENNIT_BENCH_MEASURE_H
#define SENNIT_BENCH_MEASURE_H

#include <sennit/sennit.h>

#define BYTES_IN_MIB (1 << 20)

typedef struct trial {
    const char *name;
    sn_lm_opts model;
    int64_t batch;
    sn_memory_mode activations;
    sn_precision precision;
    int64_t threads;
    bool profiles; /* print a profile of the timed steps */
    uint64_t seed;

    double seconds; /* to time steps on random tokens for, after `warmup` steps; at least one */
    int64_t warmup;

    /* Or: train for `steps` on this text, and validate on its last tenth. */
    const char *text;
    int64_t steps;

    void (*add_callbacks)(sn_ctx *cx, sn_trainer *trainer);
} trial;

typedef struct figures {
    double step_seconds; /* the median */
    double tokens_per_second;
    double activation_mib;
    double resident_mib;
    double val_loss;
    int64_t parameters;  /* but for those in E and F */
    int64_t projections; /* those in E and F */
} figures;

/* Those of torch_step.py, and two variants of "long"; the last has no name. */
extern const trial workloads[];
trial workload(const char *name); /* ends the program if there is none of that name */

/* Ends the program if the trial fails. */
figures measure(trial plan);

/* For a trial of one very long step and no warm-up. Every few seconds it is paused for a trial of
 * `other`, so that both meet the same changes in the machine's speed. Gives the mean of those. */
figures measure_in_turns(trial plan, trial other, double *other_step_seconds);

double median(double *values, int64_t count); /* sorts them */
double useful_flops(const trial *plan);       /* of a step, without masked or repeated work */

#endif
