/* Scores the model that a run starts from, and says so if the run never beats it. */
#include "cli/train/train.h"

#include <math.h>

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    baseline *b = state;
    const sn_trainer_opts *o = b->run;
    if (event->type == SN_EVENT_FIT_BEGIN && sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 0) {
        sn_evaluate_opts how = {.batch = sn_ceil_div(o->batch, o->accumulate),
                                .samples = o->val_samples};
        b->base = sn_dict_real(cx, sn_evaluate(cx, o->model, o->val, &how), "loss");
        if (!b->quiet)
            tell(cx, "the base model's validation loss is %.4f", b->base);
    }
    if (event->type == SN_EVENT_EVALUATION)
        b->best = fmin(b->best, sn_dict_real(cx, event->results, "loss"));
    if (event->type == SN_EVENT_FIT_END && b->best >= b->base)
        tell(cx,
             "nothing beat the base model: its validation loss is %.4f, and the run's best %.4f",
             b->base, b->best);
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    sn_dict_set_real(cx, saved, "base", ((baseline *)state)->base);
    sn_dict_set_real(cx, saved, "best", ((baseline *)state)->best);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    if (!sn_dict_kind(saved, "base")) /* the run has only now been given data to validate on */
        return;
    ((baseline *)state)->base = sn_dict_real(cx, saved, "base");
    ((baseline *)state)->best = sn_dict_real(cx, saved, "best");
}

sn_callback *baseline_new(sn_ctx *cx, baseline *b)
{
    b->base = b->best = NAN;
    return sn_callback_new(
        cx, &(sn_callback_class){.name = "baseline", .event = on_event, .save = save, .load = load},
        b);
}
