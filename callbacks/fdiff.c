/* Finite differences of metrics, under Composer's names. */
#include "callbacks/shared.h"

#include <string.h>

typedef struct fdiff {
    sn_fdiff_opts opts;
    sn_dict *previous; /* by the name of the difference */
} fdiff;

static void destroy_fdiff(void *object)
{
    sn_release(((fdiff *)object)->previous);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    fdiff *f = state;
    bool train = event->type == SN_EVENT_STEP_END;
    if (train ? !f->opts.train : event->type != SN_EVENT_EVALUATION || f->opts.no_eval)
        return;
    for (int64_t i = 0; i < sn_dict_count(event->results); i++) {
        const char *name = sn_dict_name(event->results, i);
        const char *key = train && strcmp(name, "loss") == 0
                              ? "loss/train/total_fdiff"
                              : sn_format(cx, "metrics/%s/%s_fdiff", event->name, name);
        double value = sn_dict_real(cx, event->results, name);
        if (sn_dict_kind(f->previous, key))
            sn_trainer_log(cx, trainer, key, value - sn_dict_real(cx, f->previous, key));
        sn_dict_set_real(cx, f->previous, key, value);
    }
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    sn_dict_merge(cx, saved, "", ((fdiff *)state)->previous);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    sn_dict_merge(cx, ((fdiff *)state)->previous, "", saved);
}

sn_callback *sn_fdiff_new_sized(sn_ctx *cx, const sn_fdiff_opts *opts, size_t size)
{
    static const sn_callback_class type = {"fdiff", on_event,   save,
                                           load,    sn_release, .lead_only = false};
    fdiff *f = sn_alloc(cx, sizeof *f, destroy_fdiff);
    if (!f || !SN_READ_OPTS(cx, type.name, f->opts, opts, size))
        return NULL;
    f->previous = sn_retain(sn_dict_new(cx));
    return sn_callback_new(cx, &type, sn_retain(f));
}
