/* Asks for a validation every so many steps. */
#include "callbacks/validate_every.h"

#include "callbacks/shared.h"

#define NAME "validate_every"

/* The first of 1, 2, 5, 10, 20, 50... that is not below `min`. */
static int64_t round_interval(int64_t min)
{
    int64_t power = 1;
    while (5 * power < min)
        power *= 10;
    if (min <= power)
        return power;
    return min <= 2 * power ? 2 * power : 5 * power;
}

static int64_t default_interval(const sn_trainer *trainer)
{
    int64_t scored = sn_trainer_progress(trainer, SN_PROGRESS_VAL_SAMPLES);
    int64_t batch = sn_trainer_progress(trainer, SN_PROGRESS_BATCH);
    int64_t steps = sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
    int64_t affordable = sn_ceil_div(SN_TRAINED_PER_SCORED * scored, batch);
    return round_interval(sn_imax(affordable, steps / SN_MAX_DEFAULT_VALIDATIONS));
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    const int64_t *every = state;
    if (event->type == SN_EVENT_FIT_BEGIN)
        sn_require_validation(cx, trainer, NAME);

    /* It asks early, so that other callbacks know that the step will be logged. */
    if (event->type != SN_EVENT_STEP_BEGIN)
        return;
    int64_t interval = sn_int_or(*every, default_interval(trainer));
    if (sn_step_of(trainer) % interval == 0)
        sn_trainer_request(trainer, SN_REQUEST_VALIDATION);
}

sn_callback *sn_validate_every_new(sn_ctx *cx, int64_t steps)
{
    static const sn_callback_class type = {.name = NAME, .event = on_event, .destroy = sn_release};
    if (!sn_check_range(cx, NAME, "steps", steps, 0, INT64_MAX))
        return NULL;
    int64_t *every = sn_alloc(cx, sizeof *every, NULL);
    if (!every)
        return NULL;
    *every = steps;
    return sn_callback_new(cx, &type, sn_retain(every));
}
