#include "callbacks/shared.h"

/* The first of 1, 2, 5, 10, 20, 50... that is not below `least`. */
static int64_t round_interval(int64_t least)
{
    int64_t power = 1;
    while (5 * power < least)
        power *= 10;
    return least <= power ? power : least <= 2 * power ? 2 * power : 5 * power;
}

/* Scoring a sample costs a third of training on it. */
static int64_t default_interval(const sn_trainer *trainer)
{
    int64_t affordable = sn_ceil_div(3 * sn_trainer_progress(trainer, SN_PROGRESS_VAL_SAMPLES),
                                     sn_trainer_progress(trainer, SN_PROGRESS_BATCH));
    return round_interval(
        sn_imax(affordable, sn_trainer_progress(trainer, SN_PROGRESS_STEPS) / 20));
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    if (event->type == SN_EVENT_FIT_BEGIN &&
        sn_trainer_progress(trainer, SN_PROGRESS_VAL_SAMPLES) == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "validate_every: the trainer has no data to validate on");
    /* Early, so that other callbacks know that the step will be logged. */
    if (event->type == SN_EVENT_STEP_BEGIN &&
        sn_step_of(trainer) % sn_int_or(*(int64_t *)state, default_interval(trainer)) == 0)
        sn_trainer_request(trainer, SN_REQUEST_VALIDATION);
}

sn_callback *sn_validate_every_new(sn_ctx *cx, int64_t steps)
{
    static const sn_callback_class type = {
        .name = "validate_every", .event = on_event, .destroy = sn_release};
    int64_t *every = sn_check_range(cx, type.name, "steps", steps, 0, INT64_MAX)
                         ? sn_alloc(cx, sizeof *every, NULL)
                         : NULL;
    if (!every)
        return NULL;
    *every = steps;
    return sn_callback_new(cx, &type, sn_retain(every));
}
