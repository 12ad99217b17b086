/* The training loop, and the order of its events. */
#include "train/trainer.h"

#include "base/hash.h"
#include "nn/lora.h"

#include <string.h>

/* Clears a request, and tells whether it had been made. */
static bool take_request(sn_trainer *t, sn_request request)
{
    unsigned before = atomic_fetch_and(&t->requests, ~(unsigned)request);
    return (before & request) != 0;
}

/* Makes a request on every rank if any has it. */
static void spread_request(sn_ctx *cx, sn_trainer *t, sn_request request)
{
    if (sn_any_rank(cx, sn_is_requested(t, request)))
        sn_trainer_request(t, request);
}

static bool is_between_epochs(const sn_trainer *t)
{
    return t->step % sn_trainer_progress(t, SN_PROGRESS_STEPS_PER_EPOCH) == 0;
}

static const sn_dict *without_weight(sn_ctx *cx, const sn_dict *scores)
{
    sn_dict *results = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(scores); i++) {
        const char *name = sn_dict_name(scores, i);
        if (strcmp(name, "weight") != 0)
            sn_dict_set_real(cx, results, name, sn_dict_real(cx, scores, name));
    }
    return results;
}

static void validate(sn_ctx *cx, sn_trainer *t)
{
    const sn_evaluate_opts how = {
        .loss = t->opts.loss,
        .loss_state = t->opts.loss_state,
        .batch = sn_ceil_div(t->opts.batch, t->opts.accumulate),
        .samples = t->opts.val_samples,
    };
    for (int64_t i = 0; i < t->evaluators.count && sn_ok(cx); i++) {
        const char *name = t->evaluators.at[i].name;
        sn_data *data = t->evaluators.at[i].object;
        cx->mode = (sn_mode){.random = sn_hash_text(cx->seed, name)};
        const sn_dict *results = without_weight(cx, sn_evaluate(cx, t->opts.model, data, &how));
        t->validated = true;
        sn_log_results(cx, t, name, results);
        sn_emit(cx, t, SN_EVENT_EVALUATION, name, results);
    }
}

static bool should_stop(sn_ctx *cx, const sn_trainer *t)
{
    if (t->step >= t->opts.steps)
        return true;
    if (t->opts.stop_after > 0 && t->step >= t->opts.stop_after)
        return true;
    return sn_any_rank(cx, sn_is_requested(t, SN_REQUEST_STOP));
}

static void begin_step(sn_ctx *cx, sn_trainer *t)
{
    bool new_epoch = is_between_epochs(t);
    t->step++;
    t->stepping = true;
    t->validated = false;
    SN_HOLD(t->metrics, sn_dict_new(cx));
    if (new_epoch)
        sn_emit(cx, t, SN_EVENT_EPOCH_BEGIN, NULL, NULL);
    sn_emit(cx, t, SN_EVENT_STEP_BEGIN, NULL, NULL);

    /* All ranks must expect the same logging. */
    spread_request(cx, t, SN_REQUEST_VALIDATION);
    spread_request(cx, t, SN_REQUEST_LOG);
}

/* A step that failed before its update does not count. */
static void abandon_step(sn_ctx *cx, sn_trainer *t)
{
    char where[32];
    sn_print(where, sizeof where, "step %" PRId64, t->step);
    sn_error_within(cx, where);
    sn_module_clear_grads(t->opts.model);
    t->step--;
    t->stepping = false;
}

static void end_step(sn_ctx *cx, sn_trainer *t, const sn_dict *results)
{
    sn_emit(cx, t, SN_EVENT_STEP_END, "train", results);
    if (is_between_epochs(t))
        sn_emit(cx, t, SN_EVENT_EPOCH_END, NULL, NULL);

    bool validation_requested = sn_any_rank(cx, take_request(t, SN_REQUEST_VALIDATION));
    if (validation_requested || t->step == t->opts.steps)
        validate(cx, t);

    if (sn_any_rank(cx, sn_trainer_progress(t, SN_PROGRESS_LOGGING)))
        sn_emit(cx, t, SN_EVENT_LOG, NULL, NULL);
    take_request(t, SN_REQUEST_LOG);

    t->stopping = should_stop(cx, t);
    sn_emit(cx, t, SN_EVENT_CHECKPOINT, NULL, NULL);
    sn_write_saves(cx, t);
}

static void run_step(sn_ctx *cx, sn_trainer *t)
{
    sn_scope scope = sn_scope_open(cx);
    begin_step(cx, t);
    const sn_dict *results = sn_ok(cx) ? sn_take_step(cx, t) : NULL;
    if (t->stepping)
        abandon_step(cx, t);
    end_step(cx, t, results);
    sn_scope_close(cx, scope);
}

sn_status sn_trainer_fit(sn_ctx *cx, sn_trainer *trainer)
{
    if (!SN_GIVEN(cx, "fit", trainer) ||
        !SN_CHECK(cx, !trainer->fitting, SN_ERR_STATE, "fit: the trainer is running already"))
        return sn_agree(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_mode callers_mode = cx->mode;
    bool was_recording = sn_set_recording(cx, true);
    trainer->fitting = true;
    trainer->stopping = false;

    sn_resume(cx, trainer);
    sn_agree_on_run(cx, trainer);
    sn_emit(cx, trainer, SN_EVENT_FIT_BEGIN, NULL, NULL);
    sn_write_saves(cx, trainer);

    sn_note_training(cx, trainer->opts.model);
    trainer->stopping = should_stop(cx, trainer);
    while (!trainer->stopping && sn_ok(cx))
        run_step(cx, trainer);

    sn_emit(cx, trainer, SN_EVENT_FIT_END, NULL, NULL);
    sn_write_saves(cx, trainer);

    take_request(trainer, SN_REQUEST_STOP);
    sn_list_clear(&trainer->locks);
    trainer->fitting = false;
    cx->mode = callers_mode;
    sn_set_recording(cx, was_recording);
    sn_scope_close(cx, scope);
    return sn_agree(cx);
}
