/* Stops a run while there is still time to save it, going by its slowest step and save so far. */
#include "base/os.h"
#include "callbacks/shared.h"

#include <math.h>

/* Until a save has been timed: weights and two moments, to a slow disk. */
#define SAVE_SECONDS_PER_PARAMETER (12 / 100e6)
#define MIN_SAVE_SECONDS 0.05

typedef struct time_limit {
    double deadline;
    double lap_began; /* the part of the step that is being timed */

    double longest_step;
    double longest_validation;
    double longest_save;
} time_limit;

static void end_lap(time_limit *self, double *longest)
{
    double now = sn_seconds();
    *longest = fmax(*longest, now - self->lap_began);
    self->lap_began = now;
}

static double estimate_save(sn_ctx *cx, sn_module *model)
{
    return MIN_SAVE_SECONDS + SAVE_SECONDS_PER_PARAMETER * (double)sn_module_size(cx, model);
}

/* Going on costs this step's save, and then a step with a validation and a save of its own. */
static void stop_if_late(const time_limit *self, sn_trainer *trainer)
{
    double needed = self->longest_step + self->longest_validation + 2 * self->longest_save;
    if (sn_seconds() + needed > self->deadline)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

/* A streamed step may be longer than all that is left, and than any step so far. */
static void interrupt_if_late(const time_limit *self, sn_trainer *trainer)
{
    if (sn_seconds() + 2 * self->longest_save > self->deadline)
        sn_trainer_request(trainer, SN_REQUEST_INTERRUPT);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    time_limit *self = state;
    switch (event->type) {
    case SN_EVENT_FIT_BEGIN:
        self->longest_save = estimate_save(cx, sn_trainer_model(trainer));
        self->lap_began = sn_seconds();
        break;
    case SN_EVENT_STEP_BEGIN: self->lap_began = sn_seconds(); break;
    case SN_EVENT_STEP_END:
        end_lap(self, &self->longest_step);
        stop_if_late(self, trainer);
        break;
    case SN_EVENT_WORKING: interrupt_if_late(self, trainer); break;
    case SN_EVENT_LOG:
        if (sn_step_of(trainer) > 0) /* before that, a stop would save nothing */
            stop_if_late(self, trainer);
        break;
    case SN_EVENT_CHECKPOINT: end_lap(self, &self->longest_validation); break;
    case SN_EVENT_SAVED: end_lap(self, &self->longest_save); break;
    default: break;
    }
}

sn_callback *sn_time_limit_new(sn_ctx *cx, double seconds)
{
    static const sn_callback_class type = {
        .name = "time_limit", .event = on_event, .destroy = sn_release};
    if (!sn_check_magnitude(cx, type.name, "seconds", seconds))
        return NULL;
    time_limit *self = sn_alloc(cx, sizeof *self, NULL);
    if (!self)
        return NULL;
    self->deadline = sn_seconds() + seconds;
    return sn_callback_new(cx, &type, sn_retain(self));
}
