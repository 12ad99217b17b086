#include "callbacks/shared.h"

#include <math.h>

typedef struct early_stopping {
    sn_early_stopping_opts opts; /* it holds the monitor's name */
    double best;                 /* with its sign turned, if need be, so that less is better */
    int64_t waited;
    bool misspelt;
} early_stopping;

static void destroy_early_stopping(void *object)
{
    sn_release((char *)((early_stopping *)object)->opts.monitor);
}

static void judge(sn_ctx *cx, early_stopping *e, const sn_trainer *trainer)
{
    e->misspelt = !sn_dict_kind(sn_trainer_latest(trainer), e->opts.monitor);
    if (!sn_dict_kind(sn_trainer_metrics(trainer), e->opts.monitor))
        return;
    double score = sn_dict_real(cx, sn_trainer_metrics(trainer), e->opts.monitor) *
                   (e->opts.maximize ? -1 : 1);
    bool gained = score < e->best - e->opts.min_gain;
    e->best = gained ? score : e->best;
    e->waited = gained ? 0 : e->waited + 1;
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    early_stopping *e = state;
    bool judging =
        event->type == SN_EVENT_LOG && sn_trainer_progress(trainer, SN_PROGRESS_VALIDATED);
    if (judging)
        judge(cx, e, trainer);
    if (event->type == SN_EVENT_FIT_BEGIN &&
        sn_trainer_progress(trainer, SN_PROGRESS_VAL_SAMPLES) == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "early_stopping: the trainer has no data to validate on");
    if ((judging || event->type == SN_EVENT_FIT_BEGIN) &&
        (e->misspelt || e->waited >= e->opts.patience)) {
        sn_trainer_request(trainer, SN_REQUEST_STOP);
        if (e->opts.stopped)
            *e->opts.stopped = true;
    }
    if (event->type == SN_EVENT_FIT_END && e->misspelt) /* only now, when the run has been saved */
        sn_unknown_monitor(cx, trainer, "early_stopping", e->opts.monitor);
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const early_stopping *e = state;
    sn_dict_set_real(cx, saved, "best", e->best);
    sn_dict_set_int(cx, saved, "waited", e->waited);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    early_stopping *e = state;
    e->best = sn_dict_real(cx, saved, "best");
    e->waited = sn_dict_int(cx, saved, "waited");
}

sn_callback *sn_early_stopping_new_sized(sn_ctx *cx, const sn_early_stopping_opts *opts,
                                         size_t size)
{
    static const sn_callback_class type = {"early_stopping", on_event,          save, load,
                                           sn_release,       .lead_only = false};
    sn_early_stopping_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !sn_check_range(cx, type.name, "patience", o.patience, 0, INT64_MAX) ||
        !sn_check_magnitude(cx, type.name, "min_gain", o.min_gain))
        return NULL;
    early_stopping *e = sn_alloc(cx, sizeof *e, destroy_early_stopping);
    if (!e)
        return NULL;
    o.monitor = sn_keep_text(cx, o.monitor ? o.monitor : "val/loss");
    o.patience = sn_int_or(o.patience, 3);
    *e = (early_stopping){.opts = o, .best = INFINITY};
    return sn_callback_new(cx, &type, sn_retain(e));
}
