/* Watching a streamed pass, which may take minutes: its progress, and giving it up on request. */
#include "train/trainer.h"

void sn_heed_interrupt(sn_ctx *cx, const sn_trainer *t)
{
    if (sn_is_requested(t, SN_REQUEST_INTERRUPT))
        sn_fail(cx, SN_ERR_INTERRUPTED, "it was interrupted");
}

bool sn_take_interrupt(sn_ctx *cx, sn_trainer *t)
{
    if (sn_agree(cx) != SN_ERR_INTERRUPTED)
        return false;
    sn_error_clear(cx);
    sn_trainer_request(t, SN_REQUEST_INTERRUPT);
    return true;
}

/* The pass goes on afterwards as if no callback had run, and a callback's own passes are not
 * watched. */
static void tell_callbacks(sn_ctx *cx, const sn_watch *watch, double done)
{
    sn_mode mode = cx->mode;
    sn_pulse_listener listener = cx->pulse;
    bool was_recording = sn_set_recording(cx, true);
    cx->pulse = (sn_pulse_listener){0};

    sn_scope scope = sn_scope_open(cx);
    sn_dict *results = sn_dict_new(cx);
    sn_dict_set_real(cx, results, "done", done);
    sn_emit(cx, watch->trainer, SN_EVENT_WORKING, watch->name, results);
    sn_scope_close(cx, scope);

    sn_set_recording(cx, was_recording);
    cx->pulse = listener;
    cx->mode = mode;
}

static void hear(sn_ctx *cx, void *state, double done)
{
    const sn_watch *watch = state;
    if (watch->name)
        tell_callbacks(cx, watch, done);
    sn_heed_interrupt(cx, watch->trainer);
}

void sn_begin_watch(sn_ctx *cx, sn_watch *watch, sn_trainer *t, const char *name)
{
    *watch = (sn_watch){.trainer = t, .name = name, .outer = cx->pulse};
    cx->pulse = (sn_pulse_listener){.hear = hear, .state = watch};
}

void sn_end_watch(sn_ctx *cx, const sn_watch *watch)
{
    cx->pulse = watch->outer;
}
