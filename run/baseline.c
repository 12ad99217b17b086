/* A callback that scores the model that a run tunes, logs that as step 0, and says so if the run
 * never beats it. */
#include "run/run.h"

#include "base/os.h"
#include "train/trainer.h"

#include <math.h>

#define PROGRESS_SECONDS 10

typedef struct baseline {
    sn_run *run;
    double base_loss, best_loss; /* on the validation data; NaN until they are known */
} baseline;

typedef struct scoring {
    const sn_run *run;
    sn_trainer *trainer;
    double began_at, shown_at;
} scoring;

static void on_progress(sn_ctx *cx, void *state, double done)
{
    scoring *job = state;
    if (sn_seconds() - job->shown_at >= PROGRESS_SECONDS) {
        job->shown_at = sn_seconds();
        sn_run_say(cx, job->run, sn_format(cx, "scoring the base model: %.0f%%", 100 * done));
    }

    /* As in a step, only a streamed pass is given up for the time. */
    const sn_run_opts *opts = &job->run->opts;
    bool is_late = opts->max_time > 0 && sn_seconds() - job->began_at > opts->max_time;
    if (is_late && opts->activations == SN_MEMORY_STREAM)
        sn_trainer_request(job->trainer, SN_REQUEST_INTERRUPT);
    sn_heed_interrupt(cx, job->trainer);
}

static void score_base_model(sn_ctx *cx, baseline *state, sn_trainer *trainer)
{
    const sn_run *run = state->run;
    scoring job = {
        .run = run, .trainer = trainer, .began_at = sn_seconds(), .shown_at = sn_seconds()};
    sn_evaluate_opts as_validation = {.batch = sn_ceil_div(run->opts.batch, run->opts.accumulate),
                                      .samples = run->val_samples,
                                      .on_progress = on_progress,
                                      .progress_state = &job};
    const sn_dict *results = sn_evaluate(cx, sn_trainer_model(trainer), run->val, &as_validation);
    if (sn_take_interrupt(cx, trainer))
        return;
    state->base_loss = sn_dict_real(cx, results, "loss");
    sn_log_step_zero(cx, trainer, "val", results);
    sn_run_say(cx, run,
               sn_format(cx, "the base model's validation loss is %.4f", state->base_loss));
}

static void on_event(sn_ctx *cx, void *object, sn_trainer *trainer, const sn_event *event)
{
    baseline *state = object;
    if (event->type == SN_EVENT_FIT_BEGIN && sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 0)
        score_base_model(cx, state, trainer);
    if (event->type == SN_EVENT_EVALUATION)
        state->best_loss = fmin(state->best_loss, sn_dict_real(cx, event->results, "loss"));
    if (event->type == SN_EVENT_FIT_END && state->best_loss >= state->base_loss)
        sn_notice(
            cx, "nothing beat the base model: its validation loss is %.4f, and the run's best %.4f",
            state->base_loss, state->best_loss);
}

static void save(sn_ctx *cx, void *object, sn_dict *saved)
{
    const baseline *state = object;
    sn_dict_set_real(cx, saved, "base", state->base_loss);
    sn_dict_set_real(cx, saved, "best", state->best_loss);
}

static void load(sn_ctx *cx, void *object, const sn_dict *saved)
{
    baseline *state = object;
    state->base_loss = sn_dict_real(cx, saved, "base");
    state->best_loss = sn_dict_real(cx, saved, "best");
}

static void destroy_baseline(void *object)
{
    baseline *state = object;
    sn_release(state->run);
}

sn_callback *sn_baseline_new(sn_ctx *cx, sn_run *run)
{
    static const sn_callback_class type = {
        .name = "baseline", .event = on_event, .save = save, .load = load, .destroy = sn_release};
    baseline *state = sn_alloc(cx, sizeof *state, destroy_baseline);
    if (!state)
        return NULL;
    *state = (baseline){.run = sn_retain(run), .base_loss = NAN, .best_loss = NAN};
    return sn_callback_new(cx, &type, sn_retain(state));
}
