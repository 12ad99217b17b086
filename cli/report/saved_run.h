/* What the report reads from a run's folder. */
#ifndef SENNIT_CLI_SAVED_RUN_H
#define SENNIT_CLI_SAVED_RUN_H

#include "cli/report/history.h"

typedef struct checkpoint_row {
    const char *name;
    double step, bytes;
    bool readable;
} checkpoint_row;

typedef struct checkpoints {
    checkpoint_row *rows; /* [count] */
    int64_t count;
    const char *newest; /* the path of the readable one with the highest step, or NULL */
} checkpoints;

/* Its parts are in the scope in which it was read. */
typedef struct saved_run {
    const char *folder; /* as it was given */
    const char *name;   /* among several runs; see name_runs() */
    const history *logged;
    checkpoints saved;
    const sn_dict *header; /* of the newest checkpoint, or NULL */
} saved_run;

saved_run read_run(sn_ctx *cx, const char *folder);

/* Names each run by the shortest end of its path that tells it from the others. runs: [count] */
void name_runs(sn_ctx *cx, saved_run *runs, int64_t count);

bool was_logged(sn_ctx *cx, const history *logged, const char *metric);

/* A run in a few numbers, as text. All but the step are NULL if they were not logged. */
typedef struct run_figures {
    const char *step, *train_loss;
    const char *base_loss;             /* on the validation data, at step 0 */
    const char *best_loss, *best_step; /* of the later validations */
    const char *speed;                 /* the mean, in tokens per second */
} run_figures;

run_figures figures_of(sn_ctx *cx, const history *logged);

#endif
