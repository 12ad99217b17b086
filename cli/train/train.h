/* The parts of `sennit train`. The run itself is the library's: see sennit/run.h. */
#ifndef SENNIT_CLI_TRAIN_H
#define SENNIT_CLI_TRAIN_H

#include "cli/cli.h"

typedef struct train_options {
    sn_run_opts run;
    bool dry_run, quiet, profile;
} train_options;

extern const flag train_flags[];

/* dry_run.c: prints the result of sn_run_forecast(). */
void print_dry_run(sn_ctx *cx, const args *call, const sn_dict *forecast);

/* signals.c: from here on, a signal that asks the process to end does so with EXIT_INTERRUPTED. */
void catch_signals(void);

/* From here on, such a signal asks this trainer to save and stop; with NULL, it does nothing. */
void stop_on_signals(sn_trainer *trainer);

#endif
