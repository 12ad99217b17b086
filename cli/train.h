/* The parts of `sennit train`. */
#ifndef SENNIT_CLI_TRAIN_H
#define SENNIT_CLI_TRAIN_H

#include "cli/cli.h"

extern const flag train_flags[];

/* Refuses flags that contradict each other. */
void check_train_flags(sn_ctx *cx, args *a);

/* Takes the options that were left out from a checkpoint, reports those that changed, and refuses
 * those that may not. */
void inherit_flags(sn_ctx *cx, args *a, const char *path, const sn_dict *checkpoint);

/* The values of the flags that a resume inherits, for the trainer's notes. */
sn_dict *flags_to_save(sn_ctx *cx, const args *a);

/* The model flags that have a value, as a model's config. */
sn_dict *config_of_flags(sn_ctx *cx, const args *a);

typedef struct baseline {
    const sn_trainer_opts *run; /* which has data to validate on */
    bool quiet;
    double base, best; /* validation losses */
} baseline;

sn_callback *baseline_new(sn_ctx *cx, baseline *b);

#endif
