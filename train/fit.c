/* The training loop, and the order of its events. */
#include "base/hash.h"
#include "train/trainer.h"

#include <string.h>

void sn_emit(sn_ctx *cx, sn_trainer *t, sn_event_type type, const char *name,
             const sn_dict *results)
{
    const sn_event event = {type, name, results};
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < t->callbacks.count && sn_ok(cx); i++) {
        const sn_callback *callback = t->callbacks.at[i].object;
        uint64_t key = sn_hash(sn_hash_text(cx->seed, t->callbacks.at[i].name), (uint64_t)t->step);
        cx->mode = (sn_mode){.random = sn_hash(key, type)};
        if (callback->type.event && sn_runs_here(cx, callback))
            callback->type.event(cx, callback->state, t, &event);
        cx->recording = true;
        sn_scope_close(cx, scope);
    }
}

void sn_log_results(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *results)
{
    for (int64_t i = 0; i < sn_dict_count(results); i++) {
        const char *result = sn_dict_name(results, i);
        sn_trainer_log(cx, t, sn_format(cx, "%s/%s", name, result),
                       sn_dict_real(cx, results, result));
    }
}

static bool take_request(sn_trainer *t, sn_request request)
{
    return atomic_fetch_and(&t->requests, ~(unsigned)request) & request;
}

static void validate(sn_ctx *cx, sn_trainer *t)
{
    const sn_trainer_opts *o = &t->opts;
    sn_evaluate_opts how = {o->loss, o->loss_state, sn_ceil_div(o->batch, o->accumulate),
                            o->val_samples};
    for (int64_t i = 0; i < t->evaluators.count && sn_ok(cx); i++) {
        const char *name = t->evaluators.at[i].name;
        cx->mode = (sn_mode){.random = sn_hash_text(cx->seed, name)};
        const sn_dict *scored = sn_evaluate(cx, o->model, t->evaluators.at[i].object, &how);
        sn_dict *results = sn_dict_new(cx);
        for (int64_t j = 0; j < sn_dict_count(scored); j++)
            if (strcmp(sn_dict_name(scored, j), "weight") != 0)
                sn_dict_set_real(cx, results, sn_dict_name(scored, j),
                                 sn_dict_real(cx, scored, sn_dict_name(scored, j)));
        t->validated = true;
        sn_log_results(cx, t, name, results);
        sn_emit(cx, t, SN_EVENT_EVALUATION, name, results);
    }
}

static bool is_over(sn_ctx *cx, const sn_trainer *t)
{
    return t->step >= t->opts.steps || (t->opts.stop_after && t->step >= t->opts.stop_after) ||
           sn_any_rank(cx, atomic_load(&t->requests) & SN_REQUEST_STOP);
}

/* From the beginning of a step to its update. If that fails, the step does not count. */
static sn_dict *train(sn_ctx *cx, sn_trainer *t)
{
    bool new_epoch = t->step++ % sn_trainer_progress(t, SN_PROGRESS_STEPS_PER_EPOCH) == 0;
    t->stepping = true;
    t->validated = false;
    SN_HOLD(t->metrics, sn_dict_new(cx));
    if (new_epoch)
        sn_emit(cx, t, SN_EVENT_EPOCH_BEGIN, NULL, NULL);
    sn_emit(cx, t, SN_EVENT_STEP_BEGIN, NULL, NULL);
    for (sn_request request = SN_REQUEST_VALIDATION; request <= SN_REQUEST_LOG; request *= 2)
        if (sn_any_rank(cx, atomic_load(&t->requests) &
                                request)) /* so that all expect the same logging */
            sn_trainer_request(t, request);
    sn_dict *results = sn_ok(cx) ? sn_take_step(cx, t) : NULL;
    if (t->stepping) {
        char where[32];
        sn_print(where, sizeof where, "step %" PRId64, t->step--);
        sn_error_within(cx, where);
        sn_module_clear_grads(t->opts.model);
        t->stepping = false;
    }
    return results;
}

static void run_step(sn_ctx *cx, sn_trainer *t)
{
    sn_emit(cx, t, SN_EVENT_STEP_END, "train", train(cx, t));
    if (t->step % sn_trainer_progress(t, SN_PROGRESS_STEPS_PER_EPOCH) == 0)
        sn_emit(cx, t, SN_EVENT_EPOCH_END, NULL, NULL);
    if (sn_any_rank(cx, take_request(t, SN_REQUEST_VALIDATION)) || t->step == t->opts.steps)
        validate(cx, t);

    if (sn_any_rank(cx, sn_trainer_progress(t, SN_PROGRESS_LOGGING)))
        sn_emit(cx, t, SN_EVENT_LOG, NULL, NULL);
    take_request(t, SN_REQUEST_LOG);
    t->stopping = is_over(cx, t);
    sn_emit(cx, t, SN_EVENT_CHECKPOINT, NULL, NULL);
    sn_write_saves(cx, t);
}

sn_status sn_trainer_fit(sn_ctx *cx, sn_trainer *trainer)
{
    if (!SN_GIVEN(cx, "fit", trainer) ||
        !SN_CHECK(cx, !trainer->fitting, SN_ERR_STATE, "fit: the trainer is running already"))
        return sn_agree(cx);
    sn_trainer *t = trainer;
    sn_scope scope = sn_scope_open(cx);
    sn_mode mode = cx->mode;
    bool recording = sn_set_recording(cx, true);
    t->fitting = true;
    t->stopping = false;

    sn_resume(cx, t);
    sn_agree_on_run(cx, t);
    sn_emit(cx, t, SN_EVENT_FIT_BEGIN, NULL, NULL);
    sn_write_saves(cx, t);
    for (t->stopping = is_over(cx, t); !t->stopping && sn_ok(cx); sn_scope_close(cx, scope))
        run_step(cx, t);
    sn_emit(cx, t, SN_EVENT_FIT_END, NULL, NULL);
    sn_write_saves(cx, t);

    take_request(t, SN_REQUEST_STOP);
    sn_list_clear(&t->claims);
    t->fitting = false;
    cx->mode = mode;
    sn_set_recording(cx, recording);
    sn_scope_close(cx, scope);
    return sn_agree(cx);
}
