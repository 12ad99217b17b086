/* Telling the user that training diverged, and how to go on. */
#include <sennit/checkpoint.h>

#include "base/checkpoint_names.h"
#include "train/trainer.h"

#include <string.h>

#define RATE_DIVISOR 10

void sn_trainer_set_advice(sn_trainer *trainer, sn_advice_fn *advice, const void *state)
{
    if (!trainer)
        return;
    trainer->advice = advice;
    trainer->advice_state = state;
}

static const char *advice_for(sn_ctx *cx, const sn_trainer *t, sn_way_on way)
{
    if (t->advice)
        return t->advice(cx, t->advice_state, way);
    return sn_format(cx, "%s with a smaller rate, such as %g",
                     way.checkpoint ? "resume from it" : "start afresh", way.rate);
}

/* last.ckpt or sound.ckpt, in the first claimed folder that has one. */
static sn_found find_named(sn_ctx *cx, const sn_trainer *t, const char *name)
{
    for (int64_t i = 0; i < t->folders.count; i++) {
        const sn_run_folder *folder = t->folders.at[i].object;
        const char *path = sn_path(cx, folder->path, name);
        if (!sn_is_claimed(folder) || !sn_exists(path))
            continue;
        bool is_last = strcmp(name, SN_LAST_CHECKPOINT) == 0;
        return (sn_found){
            .path = path,
            .step = sn_peek_step(cx, path),
            .is_poor = is_last ? folder->last_proof == SN_RUNS : folder->sound_is_poor,
        };
    }
    return (sn_found){0};
}

static sn_found find_earlier(sn_ctx *cx, const sn_trainer *t)
{
    sn_found found = {0};
    for (int64_t i = 0; i < t->folders.count && !found.path; i++) {
        const sn_run_folder *folder = t->folders.at[i].object;
        if (sn_is_claimed(folder))
            found = sn_newest_checkpoint(cx, folder->path, t, t->step);
    }
    return found;
}

/* Names the checkpoint to go on from, if there is one, and says how. */
static const char *way_on_from(sn_ctx *cx, const sn_trainer *t, sn_found sound, bool is_last)
{
    const sn_way_on way = {
        .checkpoint = sound.path,
        .is_last = is_last,
        .rate = t->opts.optim->rate / RATE_DIVISOR,
    };
    const char *advice = advice_for(cx, t, way);
    if (!sound.path)
        return sn_format(cx, "there is no sound checkpoint; %s", advice);
    const char *warning = sound.is_poor ? ", though its loss was high already" : "";
    return sn_format(cx, "the last sound checkpoint is %s, of step %" PRId64 "%s; %s", sound.path,
                     sound.step, warning, advice);
}

static const char *go_back(sn_ctx *cx, const sn_trainer *t, bool state_fails)
{
    for (int64_t i = 0; i < t->folders.count; i++) {
        sn_run_folder *folder = t->folders.at[i].object;
        if (sn_is_claimed(folder))
            sn_go_back(cx, t, folder, state_fails);
    }
    sn_found last = find_named(cx, t, SN_LAST_CHECKPOINT);
    if (last.path)
        return way_on_from(cx, t, last, true);
    return way_on_from(cx, t, find_earlier(cx, t), false);
}

typedef struct error_text {
    char text[sizeof((sn_ctx *)NULL)->message];
} error_text;

static error_text take_error(sn_ctx *cx)
{
    error_text error;
    sn_print(error.text, sizeof error.text, "%s", sn_error_message(cx));
    sn_error_clear(cx);
    return error;
}

static void fail_before_any_update(sn_ctx *cx, const sn_trainer *t, const char *cause, int64_t step)
{
    sn_scope scope = sn_scope_open(cx);
    const char *advice = NULL;
    if (t->advice)
        advice = t->advice(cx, t->advice_state, (sn_way_on){.before_any_update = true});
    sn_fail(cx, SN_ERR_NUMERIC,
            "step %" PRId64 ": %s; no update has been made, so the cause is not the rate, but "
            "the data, the first weights or the loss scale",
            step, cause);
    if (advice)
        sn_error_advise(cx, advice);
    sn_scope_close(cx, scope);
}

static void fail_as_diverged(sn_ctx *cx, const sn_trainer *t, const char *cause, int64_t step,
                             bool state_fails)
{
    if (t->step == 0) {
        fail_before_any_update(cx, t, cause, step);
        return;
    }
    sn_scope scope = sn_scope_open(cx);
    const char *outcome = go_back(cx, t, state_fails);
    error_text hindrance = take_error(cx);
    if (hindrance.text[0] != '\0')
        outcome = hindrance.text;
    sn_fail(cx, SN_ERR_NUMERIC, "training diverged at step %" PRId64 ": %s; %s", step, cause,
            outcome);
    sn_scope_close(cx, scope);
}

void sn_handle_divergence(sn_ctx *cx, sn_trainer *t, int64_t step, bool state_fails)
{
    if (sn_agree(cx) != SN_ERR_NUMERIC)
        return;
    error_text cause = take_error(cx);
    if (sn_is_lead_rank(cx))
        fail_as_diverged(cx, t, cause.text, step, state_fails);
    sn_agree(cx);
}

void sn_notice_divergence(sn_ctx *cx, const sn_trainer *t)
{
    if (t->final.proof != SN_RUNS || !sn_is_lead_rank(cx))
        return;
    sn_found sound = find_named(cx, t, SN_SOUND_CHECKPOINT);
    if (!sound.path)
        sound = find_earlier(cx, t);
    sn_notice(cx, "training diverged: the loss began at %.4g, and is %.4g at step %" PRId64 "; %s",
              t->first_loss, t->final.loss, t->step, way_on_from(cx, t, sound, false));
}
