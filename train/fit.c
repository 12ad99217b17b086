/* The training loop, and the order of its events. */
#include "train/trainer.h"

#include "base/hash.h"
#include "ckpt/restore.h"
#include "data/records.h"
#include "nn/lora.h"

#include <math.h>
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

static const sn_dict *without_counts(sn_ctx *cx, const sn_dict *scores)
{
    sn_dict *results = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(scores); i++) {
        const char *name = sn_dict_name(scores, i);
        if (strcmp(name, "weight") != 0 && strcmp(name, SN_SCORED_RECORDS) != 0)
            sn_dict_copy_entry(cx, results, scores, name);
    }
    return results;
}

static void validate(sn_ctx *cx, sn_trainer *t)
{
    const sn_evaluate_opts how = sn_evaluation_of(t);
    for (int64_t i = 0; i < t->evaluators.count && sn_ok(cx); i++) {
        const char *name = t->evaluators.at[i].name;
        sn_data *data = t->evaluators.at[i].object;
        cx->mode = (sn_mode){.random = sn_hash_text(cx->seed, name)};
        sn_watch watch;
        sn_begin_watch(cx, &watch, t, name);
        const sn_dict *scores = sn_evaluate(cx, t->opts.model, data, &how);
        sn_end_watch(cx, &watch);
        if (sn_take_interrupt(cx, t)) {
            if (sn_is_lead_rank(cx))
                sn_notice(cx, "the validation at step %" PRId64 " was given up", t->step);
            return;
        }
        double loss = sn_checked_loss(cx, scores, sn_format(cx, "%s/loss", name));
        t->val_loss = fmin(t->val_loss, loss);
        const sn_dict *results = without_counts(cx, scores);
        t->validated = true;
        sn_log_results(cx, t, name, results);
        sn_emit(cx, t, SN_EVENT_EVALUATION, name, results);
    }
}

void sn_log_step_zero(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *scores)
{
    sn_dict *metrics = sn_dict_new(cx);
    sn_dict_merge(cx, metrics, sn_format(cx, "%s/", name), without_counts(cx, scores));
    SN_HOLD(t->step_zero, metrics);
}

static void emit_step_zero(sn_ctx *cx, sn_trainer *t)
{
    if (!t->step_zero)
        return;
    SN_HOLD(t->metrics, t->step_zero);
    SN_HOLD(t->step_zero, NULL);
    sn_emit(cx, t, SN_EVENT_LOG, NULL, NULL);
}

static bool should_stop(sn_ctx *cx, const sn_trainer *t)
{
    if (t->step >= t->opts.steps)
        return true;
    if (t->opts.stop_after > 0 && t->step >= t->opts.stop_after)
        return true;
    return sn_any_rank(cx, sn_is_requested(t, SN_REQUEST_STOP | SN_REQUEST_INTERRUPT));
}

static void begin_step(sn_ctx *cx, sn_trainer *t)
{
    bool new_epoch = is_between_epochs(t);
    t->step++;
    t->stepping = true;
    t->validated = false;
    t->val_loss = NAN;
    SN_HOLD(t->metrics, sn_dict_new(cx));
    if (new_epoch)
        sn_emit(cx, t, SN_EVENT_EPOCH_BEGIN, NULL, NULL);
    sn_emit(cx, t, SN_EVENT_STEP_BEGIN, NULL, NULL);

    /* A callback may have frozen or thawed something. */
    if (sn_count_tracked(t->params) != t->tracked_count)
        sn_check_optimizer(cx, t);

    /* All ranks must expect the same logging. */
    spread_request(cx, t, SN_REQUEST_VALIDATION);
    spread_request(cx, t, SN_REQUEST_LOG);
}

/* A step that failed before its update does not count. */
static void abandon_step(sn_ctx *cx, sn_trainer *t)
{
    char where[32];
    sn_print(where, sizeof where, "step %" PRId64, t->step);
    if (sn_error(cx) != SN_ERR_NUMERIC) /* a divergence gets words of its own */
        sn_error_within(cx, where);
    sn_module_clear_grads(t->opts.model);
    t->step--;
    t->stepping = false;
}

/* The weights are those of the step before, which is now the last. */
static void stop_at_step_before(sn_ctx *cx, sn_trainer *t)
{
    take_request(t, SN_REQUEST_VALIDATION | SN_REQUEST_LOG);
    t->stopping = true;
    if (t->step == t->first_step)
        return;
    sn_emit(cx, t, SN_EVENT_CHECKPOINT, NULL, NULL);
    sn_write_saves(cx, t);
}

static void end_step(sn_ctx *cx, sn_trainer *t, const sn_dict *results)
{
    sn_prove_by_step(cx, t);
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
    int64_t step = t->step;
    bool failed = t->stepping;
    if (failed) {
        abandon_step(cx, t);
        if (sn_take_interrupt(cx, t))
            stop_at_step_before(cx, t);
    } else {
        end_step(cx, t, results);
    }
    sn_handle_divergence(cx, t, step, failed);
    sn_scope_close(cx, scope);
}

/* A fit that has saved its last state has proved it. One that took no step has yet to, and one that
 * saves nothing must still not end its schedule with weights that are not finite. */
static void judge_final_state(sn_ctx *cx, sn_trainer *t)
{
    if (!t->final.taken && t->step == t->opts.steps)
        sn_check_state_is_finite(cx, t);
    if (sn_any_rank(cx, sn_holds_present_state(t)))
        sn_prove_final_state(cx, t);
}

static void end_fit(sn_ctx *cx, sn_trainer *t)
{
    judge_final_state(cx, t);
    bool state_fails = sn_agree(cx) != SN_OK;
    sn_emit(cx, t, SN_EVENT_FIT_END, NULL, NULL);
    sn_write_saves(cx, t);
    sn_handle_divergence(cx, t, t->step, state_fails);
    sn_record_proof(cx, t, t->step, t->final.proof);
    sn_notice_divergence(cx, t);
}

sn_status sn_trainer_fit(sn_ctx *cx, sn_trainer *trainer)
{
    if (!sn_check_trainer(cx, "fit", trainer) ||
        !SN_CHECK(cx, !trainer->fitting, SN_ERR_STATE, "fit: the trainer is running already"))
        return sn_agree(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_mode callers_mode = cx->mode;
    bool was_recording = sn_set_recording(cx, true);
    trainer->fitting = true;
    trainer->stopping = false;
    trainer->val_loss = NAN;
    trainer->final = (sn_final_proof){0};

    sn_check_optimizer(cx, trainer);
    sn_resume(cx, trainer);
    sn_agree_on_run(cx, trainer);
    trainer->first_step = trainer->step;
    sn_emit(cx, trainer, SN_EVENT_FIT_BEGIN, NULL, NULL);
    emit_step_zero(cx, trainer);
    sn_write_saves(cx, trainer);

    sn_note_training(cx, trainer->opts.model);
    trainer->stopping = should_stop(cx, trainer);
    while (!trainer->stopping && sn_ok(cx))
        run_step(cx, trainer);
    if (sn_agree(cx) == SN_OK)
        end_fit(cx, trainer);
    sn_list_clear(&trainer->saves); /* what an error left unwritten */

    take_request(trainer, SN_REQUEST_STOP | SN_REQUEST_INTERRUPT);
    sn_unlock_folders(trainer);
    trainer->fitting = false;
    cx->mode = callers_mode;
    sn_set_recording(cx, was_recording);
    sn_scope_close(cx, scope);
    return sn_agree(cx);
}
