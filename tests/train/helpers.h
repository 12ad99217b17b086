/* What the tests of the trainer and of its callbacks share, beyond tests/support/runs.h. */
#ifndef SN_TESTS_TRAIN_HELPERS_H
#define SN_TESTS_TRAIN_HELPERS_H

#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define SCORES(...) ((const double[]){__VA_ARGS__})

typedef void event_fn(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event);

/* Adds a callback that is one function. */
static inline void on_events(sn_trainer *trainer, event_fn *event, void *state)
{
    const sn_callback_class type = {.name = "test", .event = event};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &type, state));
}

static inline int64_t step_of(const sn_trainer *trainer)
{
    return sn_trainer_progress(trainer, SN_PROGRESS_STEP);
}

/* The step of a checkpoint in the test's folder. */
static inline int64_t step_in(const char *name)
{
    return sn_dict_int(cx, sn_checkpoint_read(cx, scratch(name)), "trainer.step");
}

/* The checkpoints in a folder within the test's. */
static inline const char *checkpoints_in(const char *folder)
{
    return listing(scratch(folder), ".ckpt");
}

#endif
