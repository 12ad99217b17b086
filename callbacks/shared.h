/* What several callbacks need. A callback's state is an object, which it keeps by one reference. */
#ifndef SN_CALLBACKS_SHARED_H
#define SN_CALLBACKS_SHARED_H

#include <sennit/sennit.h>

#include "base/file.h"

static inline int64_t sn_step_of(const sn_trainer *trainer)
{
    return sn_trainer_progress(trainer, SN_PROGRESS_STEP);
}

/* Is this step the last of the schedule? */
static inline bool sn_is_final_step(const sn_trainer *trainer)
{
    return sn_step_of(trainer) == sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
}

/* Is this step the last of an epoch? */
static inline bool sn_ends_epoch(const sn_trainer *trainer)
{
    return sn_step_of(trainer) % sn_trainer_progress(trainer, SN_PROGRESS_STEPS_PER_EPOCH) == 0;
}

/* Raises an error if the trainer has no data to validate on. */
void sn_require_validation(sn_ctx *cx, const sn_trainer *trainer, const char *what);

/* Raises the error for a monitored metric that the run does not have, and lists those it has. */
void sn_unknown_monitor(sn_ctx *cx, const sn_trainer *trainer, const char *what,
                        const char *monitor);

#endif
