/* Stops a run when a metric has not improved for some validations in a row. */
#include "callbacks/shared.h"

#include <math.h>

#define NAME "early_stopping"
#define DEFAULT_MONITOR "val/loss"
#define DEFAULT_PATIENCE 3

typedef struct early_stopping {
    sn_early_stopping_opts opts; /* it holds the monitor's name */
    double best;                 /* with its sign turned, if need be, so that less is better */
    int64_t waited;              /* validations since the last gain */
    bool monitor_unknown;
} early_stopping;

static void destroy_early_stopping(void *object)
{
    early_stopping *self = object;
    sn_release((char *)self->opts.monitor);
}

static void judge(sn_ctx *cx, early_stopping *self, const sn_trainer *trainer)
{
    const char *monitor = self->opts.monitor;
    const sn_dict *metrics = sn_trainer_metrics(trainer);
    self->monitor_unknown = !sn_dict_kind(sn_trainer_latest(trainer), monitor);
    if (!sn_dict_kind(metrics, monitor))
        return;
    double value = sn_dict_real(cx, metrics, monitor);
    double score = self->opts.maximize ? -value : value;
    if (score < self->best - self->opts.min_gain) {
        self->best = score;
        self->waited = 0;
    } else {
        self->waited++;
    }
}

static void stop_if_due(const early_stopping *self, sn_trainer *trainer)
{
    if (!self->monitor_unknown && self->waited < self->opts.patience)
        return;
    sn_trainer_request(trainer, SN_REQUEST_STOP);
    if (self->opts.stopped)
        *self->opts.stopped = true;
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    early_stopping *self = state;
    switch (event->type) {
    case SN_EVENT_FIT_BEGIN:
        sn_require_validation(cx, trainer, NAME);
        stop_if_due(self, trainer);
        break;
    case SN_EVENT_LOG:
        if (sn_trainer_progress(trainer, SN_PROGRESS_VALIDATED)) {
            judge(cx, self, trainer);
            stop_if_due(self, trainer);
        }
        break;
    case SN_EVENT_FIT_END:
        /* The error waits until now, when the run has been saved. */
        if (self->monitor_unknown)
            sn_unknown_monitor(cx, trainer, NAME, self->opts.monitor);
        break;
    default: break;
    }
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const early_stopping *self = state;
    sn_dict_set_real(cx, saved, "best", self->best);
    sn_dict_set_int(cx, saved, "waited", self->waited);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    early_stopping *self = state;
    self->best = sn_dict_real(cx, saved, "best");
    self->waited = sn_dict_int(cx, saved, "waited");
}

sn_callback *sn_early_stopping_new_sized(sn_ctx *cx, const sn_early_stopping_opts *opts,
                                         size_t size)
{
    static const sn_callback_class type = {
        .name = NAME, .event = on_event, .save = save, .load = load, .destroy = sn_release};
    sn_early_stopping_opts o;
    if (!SN_READ_OPTS(cx, NAME, o, opts, size) ||
        !sn_check_range(cx, NAME, "patience", o.patience, 0, INT64_MAX) ||
        !sn_check_magnitude(cx, NAME, "min_gain", o.min_gain))
        return NULL;
    early_stopping *self = sn_alloc(cx, sizeof *self, destroy_early_stopping);
    if (!self)
        return NULL;
    o.monitor = sn_keep_text(cx, o.monitor ? o.monitor : DEFAULT_MONITOR);
    o.patience = sn_int_or(o.patience, DEFAULT_PATIENCE);
    *self = (early_stopping){.opts = o, .best = INFINITY};
    return sn_callback_new(cx, &type, sn_retain(self));
}
