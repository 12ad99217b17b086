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

/* What a run will need, in bytes. */
typedef struct needs {
    double memory, memory_room, disk, disk_room;
} needs;

/* The options have all but the optimizer, which is yet to take its memory. */
needs forecast_needs(sn_ctx *cx, const args *a, const sn_trainer_opts *o);
/* Refuses a run that cannot fit, and names flags with which it would. */
void check_needs(sn_ctx *cx, const args *a, const sn_trainer_opts *o, needs n);

/* Prints what --dry-run shows. It times a few steps, and so changes the model. */
void rehearse(sn_ctx *cx, args *a, const sn_trainer_opts *o, needs n);

/* The positions of a run's samples. */
typedef struct lengths {
    int64_t mean, longest;
} lengths;

lengths lengths_of(sn_ctx *cx, const args *a, const sn_data *data);

/* Sets the values of the optimizer's flags that were left out. */
void choose_rates(sn_ctx *cx, args *a, sn_module *model);
sn_optim *make_optimizer(sn_ctx *cx, const args *a, sn_module *model);
sn_schedule *make_schedule(sn_ctx *cx, const args *a);

typedef struct baseline {
    const sn_trainer_opts *run; /* which has data to validate on */
    bool quiet;
    double base, best; /* validation losses */
} baseline;

sn_callback *baseline_new(sn_ctx *cx, baseline *b);

#endif
