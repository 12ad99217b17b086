#include "base/os.h"
#include "callbacks/shared.h"

#include <math.h>

/* Until a save has been timed: weights and two moments, to a slow disk. */
#define SECONDS_PER_PARAMETER (12 / 100e6)

typedef struct time_limit {
    double deadline;
    double mark;                   /* when the part of the step that is being timed began */
    double step, validation, save; /* the longest so far */
} time_limit;

static void lap(time_limit *t, double *longest)
{
    double now = sn_seconds();
    *longest = fmax(*longest, now - t->mark);
    t->mark = now;
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    time_limit *t = state;
    switch (event->type) {
    case SN_EVENT_FIT_BEGIN:
        t->save =
            0.05 + SECONDS_PER_PARAMETER * (double)sn_module_size(cx, sn_trainer_model(trainer));
        t->mark = sn_seconds();
        break;
    case SN_EVENT_STEP_BEGIN: t->mark = sn_seconds(); break;
    case SN_EVENT_STEP_END: lap(t, &t->step); break;
    case SN_EVENT_CHECKPOINT: lap(t, &t->validation); break;
    case SN_EVENT_SAVED: lap(t, &t->save); break;
    default: break;
    }
    /* Going on costs this step's save, and then a step with a validation and a save of its own. */
    bool deciding = event->type == SN_EVENT_STEP_END || event->type == SN_EVENT_LOG;
    if (deciding && sn_seconds() + t->step + t->validation + 2 * t->save > t->deadline)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

sn_callback *sn_time_limit_new(sn_ctx *cx, double seconds)
{
    static const sn_callback_class type = {
        .name = "time_limit", .event = on_event, .destroy = sn_release};
    time_limit *t = sn_check_magnitude(cx, type.name, "seconds", seconds)
                        ? sn_alloc(cx, sizeof *t, NULL)
                        : NULL;
    if (!t)
        return NULL;
    t->deadline = sn_seconds() + seconds;
    return sn_callback_new(cx, &type, sn_retain(t));
}
