/* Making a trainer and its callbacks, and what callbacks may ask of it. */
#include "train/trainer.h"
#include "base/utf8.h"

#include <string.h>

#define KEPT_OBJECTS(o)                                         \
    {                                                           \
        (o).model, (o).optim, (o).data, (o).schedule, (o).notes \
    }

static void destroy_trainer(void *object)
{
    sn_trainer *t = object;
    void *kept[] = KEPT_OBJECTS(t->opts);
    for (int i = 0; i < SN_LENGTH(kept); i++)
        sn_release(kept[i]);
    sn_release((char *)t->opts.resume);
    sn_release(t->resumed_from);
    sn_release(t->preloaded);
    sn_release(t->params);
    sn_release(t->metrics);
    sn_release(t->latest);
    sn_release(t->grad_norms);
    sn_list_clear(&t->callbacks);
    sn_list_clear(&t->evaluators);
    sn_list_clear(&t->folders);
}

static bool settle_options(sn_ctx *cx, sn_trainer_opts *o)
{
    const char *what = "trainer";
    const sn_optim *optim = o->optim;
    const sn_data *data = o->data;
    o->batch = sn_int_or(o->batch, 8);
    o->accumulate = sn_int_or(o->accumulate, 1);
    o->log_every = sn_int_or(o->log_every, 1);
    return sn_check_loss(cx, what, o->model, o->loss) && SN_GIVEN(cx, what, optim) &&
           SN_GIVEN(cx, what, data) &&
           SN_CHECK(cx, sn_data_length(data) > 0, SN_ERR_ARGUMENT, "%s: the data has no samples",
                    what) &&
           sn_check_range(cx, what, "steps", o->steps, 1, SN_MAX_ELEMENTS) &&
           sn_check_range(cx, what, "batch", o->batch, 1, INT32_MAX) &&
           sn_check_range(cx, what, "accumulate", o->accumulate, 1, INT32_MAX) &&
           SN_CHECK(cx, o->accumulate <= o->batch, SN_ERR_ARGUMENT,
                    "%s: a batch of %" PRId64 " cannot be cut into %" PRId64 " micro-batches", what,
                    o->batch, o->accumulate) &&
           SN_CHECK(cx, o->batch >= sn_ranks(cx, SN_GROUP_DATA), SN_ERR_ARGUMENT,
                    "%s: a batch of %" PRId64 " is too small for %" PRId64 " data ranks", what,
                    o->batch, sn_ranks(cx, SN_GROUP_DATA)) &&
           sn_check_magnitude(cx, what, "loss_scale", o->loss_scale) &&
           sn_check_magnitude(cx, what, "clip", o->clip) &&
           sn_check_range(cx, what, "val_samples", o->val_samples, 0, INT64_MAX) &&
           sn_check_range(cx, what, "log_every", o->log_every, 1, INT64_MAX) &&
           sn_check_range(cx, what, "stop_after", o->stop_after, 0, INT64_MAX);
}

sn_trainer *sn_trainer_new_sized(sn_ctx *cx, const sn_trainer_opts *opts, size_t size)
{
    sn_trainer_opts o;
    if (!SN_READ_OPTS(cx, "trainer", o, opts, size) || !settle_options(cx, &o))
        return NULL;
    sn_trainer *t = sn_alloc(cx, sizeof *t, destroy_trainer);
    if (!t)
        return NULL;
    void *kept[] = KEPT_OBJECTS(o);
    for (int i = 0; i < SN_LENGTH(kept); i++)
        sn_retain(kept[i]);
    t->opts = o;
    t->opts.resume = sn_keep_text(cx, o.resume);
    t->params = sn_retain(sn_module_params(cx, o.model));
    t->metrics = sn_retain(sn_dict_new(cx));
    t->latest = sn_retain(sn_dict_new(cx));
    if (o.val)
        sn_trainer_add_evaluator(cx, t, "val", o.val);
    return sn_ok(cx) ? t : NULL;
}

static bool check_idle(sn_ctx *cx, const sn_trainer *trainer)
{
    return SN_GIVEN(cx, "trainer", trainer) &&
           SN_CHECK(cx, !trainer->fitting, SN_ERR_STATE,
                    "trainer: nothing can be added while it runs");
}

sn_status sn_trainer_add_evaluator(sn_ctx *cx, sn_trainer *trainer, const char *name, sn_data *data)
{
    if (check_idle(cx, trainer) && SN_GIVEN(cx, "evaluator", name) &&
        SN_GIVEN(cx, "evaluator", data) &&
        SN_CHECK(cx,
                 *name && strcmp(name, "train") != 0 && !sn_list_has(&trainer->evaluators, name),
                 SN_ERR_ARGUMENT, "evaluator: the name \"%s\" is empty or taken", name))
        sn_list_add(cx, &trainer->evaluators, name, data);
    return sn_error(cx);
}

static void destroy_callback(void *object)
{
    sn_callback *callback = object;
    if (callback->type.destroy)
        callback->type.destroy(callback->state);
}

sn_callback *sn_callback_new_sized(sn_ctx *cx, const sn_callback_class *type, size_t size,
                                   void *state)
{
    sn_callback draft = {.state = state}, *callback = NULL;
    if (SN_READ_OPTS(cx, "callback", draft.type, type, size) &&
        SN_CHECK(cx, draft.type.name && *draft.type.name, SN_ERR_ARGUMENT,
                 "callback: it needs a name"))
        callback = sn_alloc(cx, sizeof *callback, destroy_callback);
    if (callback)
        *callback = draft;
    else
        destroy_callback(&draft);
    return callback;
}

sn_status sn_trainer_add(sn_ctx *cx, sn_trainer *trainer, sn_callback *callback)
{
    if (!check_idle(cx, trainer) || !SN_GIVEN(cx, "trainer", callback))
        return sn_error(cx);
    const char *name = callback->type.name;
    for (int twin = 2; sn_list_has(&trainer->callbacks, name); twin++)
        name = sn_format(cx, "%s#%d", callback->type.name, twin);
    sn_list_add(cx, &trainer->callbacks, name, callback);
    return sn_error(cx);
}

static int64_t validation_samples(const sn_trainer *t)
{
    int64_t samples = 0;
    for (int64_t i = 0; i < t->evaluators.count; i++)
        samples += sn_imin(sn_data_length(t->evaluators.at[i].object),
                           sn_int_or(t->opts.val_samples, INT64_MAX));
    return samples;
}

int64_t sn_trainer_progress(const sn_trainer *t, sn_progress what)
{
    if (!t)
        return 0;
    int64_t per_epoch = sn_ceil_div(sn_data_length(t->opts.data), t->opts.batch);
    switch (what) {
    case SN_PROGRESS_STEP: return t->step;
    case SN_PROGRESS_STEPS: return t->opts.steps;
    case SN_PROGRESS_EPOCH: return sn_imax(t->step - 1, 0) / per_epoch;
    case SN_PROGRESS_STEPS_PER_EPOCH: return per_epoch;
    case SN_PROGRESS_BATCH: return t->opts.batch;
    case SN_PROGRESS_VAL_SAMPLES: return validation_samples(t);
    case SN_PROGRESS_LOGGING:
        return t->step % t->opts.log_every == 0 || t->step == t->opts.steps || t->validated ||
               (atomic_load(&t->requests) & (SN_REQUEST_LOG | SN_REQUEST_VALIDATION));
    case SN_PROGRESS_VALIDATED: return t->validated;
    case SN_PROGRESS_STOPPING: return t->stopping;
    case SN_PROGRESS_PEAK_ACTIVATION_BYTES: return t->peak_activation_bytes;
    }
    return 0;
}

sn_module *sn_trainer_model(const sn_trainer *trainer)
{
    return trainer ? trainer->opts.model : NULL;
}

const sn_dict *sn_trainer_params(const sn_trainer *trainer)
{
    return trainer ? trainer->params : NULL;
}

const sn_dict *sn_trainer_metrics(const sn_trainer *trainer)
{
    return trainer ? trainer->metrics : NULL;
}

const sn_dict *sn_trainer_grad_norms(const sn_trainer *trainer)
{
    return trainer ? trainer->grad_norms : NULL;
}

const sn_dict *sn_trainer_latest(const sn_trainer *trainer)
{
    return trainer ? trainer->latest : NULL;
}

const char *sn_trainer_resumed_from(const sn_trainer *trainer)
{
    return trainer ? trainer->resumed_from : NULL;
}

sn_status sn_trainer_log(sn_ctx *cx, sn_trainer *trainer, const char *name, double value)
{
    if (SN_GIVEN(cx, "log", trainer) && SN_GIVEN(cx, "log", name) &&
        SN_CHECK(cx, *name && strcmp(name, "step") != 0 && sn_is_utf8(name), SN_ERR_ARGUMENT,
                 "log: \"%s\" cannot be the name of a metric", name)) {
        sn_dict_set_real(cx, trainer->metrics, name, value);
        sn_dict_set_real(cx, trainer->latest, name, value);
    }
    return sn_error(cx);
}

void sn_trainer_request(sn_trainer *trainer, sn_request request)
{
    if (trainer)
        atomic_fetch_or(&trainer->requests, request);
}
