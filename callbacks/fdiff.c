/* Finite differences of metrics, under Composer's names. */
#include "callbacks/shared.h"

#include <string.h>

typedef struct fdiff {
    sn_fdiff_opts opts;
    sn_dict *previous; /* by the name of the difference */
} fdiff;

static void destroy_fdiff(void *object)
{
    fdiff *self = object;
    sn_release(self->previous);
}

static bool is_wanted(const sn_fdiff_opts *opts, const sn_event *event)
{
    switch (event->type) {
    case SN_EVENT_STEP_END: return opts->train;
    case SN_EVENT_EVALUATION: return !opts->no_eval;
    default: return false;
    }
}

static const char *difference_name(sn_ctx *cx, const sn_event *event, const char *result)
{
    if (event->type == SN_EVENT_STEP_END && strcmp(result, "loss") == 0)
        return "loss/train/total_fdiff";
    return sn_format(cx, "metrics/%s/%s_fdiff", event->name, result);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    fdiff *self = state;
    if (!is_wanted(&self->opts, event))
        return;
    for (int64_t i = 0; i < sn_dict_count(event->results); i++) {
        const char *result = sn_dict_name(event->results, i);
        const char *name = difference_name(cx, event, result);
        double value = sn_dict_real(cx, event->results, result);
        if (sn_dict_kind(self->previous, name))
            sn_trainer_log(cx, trainer, name, value - sn_dict_real(cx, self->previous, name));
        sn_dict_set_real(cx, self->previous, name, value);
    }
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const fdiff *self = state;
    sn_dict_merge(cx, saved, "", self->previous);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    fdiff *self = state;
    sn_dict_merge(cx, self->previous, "", saved);
}

sn_callback *sn_fdiff_new_sized(sn_ctx *cx, const sn_fdiff_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "fdiff", .event = on_event, .save = save, .load = load, .destroy = sn_release};
    fdiff *self = sn_alloc(cx, sizeof *self, destroy_fdiff);
    if (!self || !SN_READ_OPTS(cx, type.name, self->opts, opts, size))
        return NULL;
    self->previous = sn_retain(sn_dict_new(cx));
    return sn_callback_new(cx, &type, sn_retain(self));
}
