/* Making a trainer, and what callbacks may ask of it. */
#include "train/trainer.h"

#include "base/utf8.h"

#include <math.h>
#include <string.h>

static void destroy_trainer(void *object)
{
    sn_trainer *t = object;
    sn_release(t->opts.model);
    sn_release(t->opts.optim);
    sn_release(t->opts.data);
    sn_release(t->opts.schedule);
    sn_release(t->opts.notes);
    sn_release((char *)t->opts.resume);
    sn_release(t->resumed_from);
    sn_release(t->base_name);
    sn_release(t->preloaded);
    sn_release(t->params);
    sn_release(t->metrics);
    sn_release(t->latest);
    sn_release(t->warnings);
    sn_release(t->step_zero);
    sn_release(t->grad_norms);
    sn_list_clear(&t->callbacks);
    sn_list_clear(&t->evaluators);
    sn_list_clear(&t->folders);
}

static bool check_batch(sn_ctx *cx, const char *what, int64_t batch, int64_t accumulate)
{
    if (!sn_check_range(cx, what, "batch", batch, 1, INT32_MAX) ||
        !sn_check_range(cx, what, "accumulate", accumulate, 1, INT32_MAX))
        return false;
    int64_t data_ranks = sn_ranks(cx, SN_GROUP_DATA);
    if (accumulate > batch)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "%s: a batch of %" PRId64 " cannot be cut into %" PRId64 " micro-batches", what,
                batch, accumulate);
    if (batch < data_ranks)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "%s: a batch of %" PRId64 " is too small for %" PRId64 " data ranks", what, batch,
                data_ranks);
    return sn_ok(cx);
}

static bool check_owners(sn_ctx *cx, const char *what, const sn_trainer_opts *o)
{
    return sn_check_owner(cx, what, "model", o->model) &&
           sn_check_owner(cx, what, "optimizer", o->optim) &&
           sn_check_owner(cx, what, "data", o->data) &&
           sn_check_owner(cx, what, "schedule", o->schedule) &&
           sn_check_owner(cx, what, "dictionary of notes", o->notes);
}

/* Fills in the defaults, and checks the options. */
static bool settle_options(sn_ctx *cx, sn_trainer_opts *o)
{
    const char *what = "trainer";
    const sn_optim *optim = o->optim;
    const sn_data *data = o->data;
    if (!sn_check_loss(cx, what, o->model, o->loss) || !SN_GIVEN(cx, what, optim) ||
        !SN_GIVEN(cx, what, data) || !check_owners(cx, what, o))
        return false;
    if (sn_data_length(data) <= 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: the data has no samples", what);

    o->batch = sn_int_or(o->batch, SN_DEFAULT_BATCH);
    o->accumulate = sn_int_or(o->accumulate, 1);
    o->log_every = sn_int_or(o->log_every, 1);
    return sn_check_range(cx, what, "steps", o->steps, 1, SN_MAX_ELEMENTS) &&
           check_batch(cx, what, o->batch, o->accumulate) &&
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
    t->opts = o;
    t->first_loss = NAN;
    sn_retain(o.model);
    sn_retain(o.optim);
    sn_retain(o.data);
    sn_retain(o.schedule);
    sn_retain(o.notes);
    t->opts.resume = sn_keep_text(cx, o.resume);
    t->params = sn_retain(sn_module_params(cx, o.model));
    t->metrics = sn_retain(sn_dict_new(cx));
    t->latest = sn_retain(sn_dict_new(cx));
    t->warnings = sn_retain(sn_dict_new(cx));
    if (o.val)
        sn_trainer_add_evaluator(cx, t, "val", o.val);
    return sn_ok(cx) ? t : NULL;
}

bool sn_check_trainer(sn_ctx *cx, const char *what, const sn_trainer *trainer)
{
    return SN_GIVEN(cx, what, trainer) && sn_check_owner(cx, what, "trainer", trainer);
}

sn_status sn_trainer_set_precision(sn_ctx *cx, sn_trainer *trainer, sn_precision precision)
{
    if (sn_check_trainer(cx, "precision", trainer) &&
        sn_check_range(cx, "trainer", "precision", precision, 0, SN_PRECISION_BF16))
        trainer->precision = precision;
    return sn_error(cx);
}

void sn_check_optimizer(sn_ctx *cx, sn_trainer *t)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, t->opts.model);
    sn_check_optim_of_model(cx, t->opts.optim, params);
    if (sn_ok(cx) && sn_dict_count(params) != sn_dict_count(t->params)) {
        sn_dict_remove_under(t->params, ""); /* in place, for callers have borrowed it */
        sn_dict_merge(cx, t->params, "", params);
    }
    t->tracked_count = sn_count_tracked(t->params);
    sn_scope_close(cx, scope);
}

sn_evaluate_opts sn_evaluation_of(const sn_trainer *t)
{
    return (sn_evaluate_opts){
        .loss = t->opts.loss,
        .loss_state = t->opts.loss_state,
        .batch = sn_ceil_div(t->opts.batch, t->opts.accumulate),
        .samples = t->opts.val_samples,
    };
}

static bool check_idle(sn_ctx *cx, const sn_trainer *trainer)
{
    return sn_check_trainer(cx, "trainer", trainer) &&
           SN_CHECK(cx, !trainer->fitting, SN_ERR_STATE,
                    "trainer: nothing can be added while it runs");
}

sn_status sn_trainer_add_evaluator(sn_ctx *cx, sn_trainer *trainer, const char *name, sn_data *data)
{
    if (!check_idle(cx, trainer) || !SN_GIVEN(cx, "evaluator", name) ||
        !SN_GIVEN(cx, "evaluator", data) || !sn_check_owner(cx, "evaluator", "data", data))
        return sn_error(cx);
    bool taken = strcmp(name, "train") == 0 || sn_list_has(&trainer->evaluators, name);
    if (*name == '\0' || taken)
        return sn_fail(cx, SN_ERR_ARGUMENT, "evaluator: the name \"%s\" is empty or taken", name);
    sn_list_add(cx, &trainer->evaluators, name, data);
    return sn_error(cx);
}

/* Callbacks of one class are told apart as "name", "name#2", "name#3"... */
sn_status sn_trainer_add(sn_ctx *cx, sn_trainer *trainer, sn_callback *callback)
{
    if (!check_idle(cx, trainer) || !SN_GIVEN(cx, "trainer", callback) ||
        !sn_check_owner(cx, "trainer", "callback", callback))
        return sn_error(cx);
    const char *name = callback->type.name;
    for (int number = 2; sn_list_has(&trainer->callbacks, name); number++)
        name = sn_format(cx, "%s#%d", callback->type.name, number);
    sn_list_add(cx, &trainer->callbacks, name, callback);
    return sn_error(cx);
}

static int64_t validation_samples(const sn_trainer *t)
{
    int64_t max_each = sn_int_or(t->opts.val_samples, INT64_MAX);
    int64_t samples = 0;
    for (int64_t i = 0; i < t->evaluators.count; i++)
        samples += sn_imin(sn_data_length(t->evaluators.at[i].object), max_each);
    return samples;
}

static bool is_logging(const sn_trainer *t)
{
    bool scheduled = t->step % t->opts.log_every == 0 || t->step == t->opts.steps;
    bool requested =
        sn_is_requested(t, SN_REQUEST_LOG) || sn_is_requested(t, SN_REQUEST_VALIDATION);
    return scheduled || requested || t->validated;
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
    case SN_PROGRESS_LOGGING: return is_logging(t);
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

sn_data *sn_trainer_data(const sn_trainer *trainer)
{
    return trainer ? trainer->opts.data : NULL;
}

const sn_dict *sn_trainer_warnings(const sn_trainer *trainer)
{
    return trainer ? trainer->warnings : NULL;
}

const char *sn_trainer_resumed_from(const sn_trainer *trainer)
{
    return trainer ? trainer->resumed_from : NULL;
}

sn_status sn_trainer_log(sn_ctx *cx, sn_trainer *trainer, const char *name, double value)
{
    if (!sn_check_trainer(cx, "log", trainer) || !SN_GIVEN(cx, "log", name))
        return sn_error(cx);
    if (*name == '\0' || strcmp(name, "step") == 0 || !sn_is_utf8(name))
        return sn_fail(cx, SN_ERR_ARGUMENT, "log: \"%s\" cannot be the name of a metric", name);
    sn_dict_set_real(cx, trainer->metrics, name, value);
    sn_dict_set_real(cx, trainer->latest, name, value);
    return sn_error(cx);
}

void sn_log_results(sn_ctx *cx, sn_trainer *t, const char *name, const sn_dict *results)
{
    for (int64_t i = 0; i < sn_dict_count(results); i++) {
        if (sn_dict_tensor_at(results, i)) /* such as a confusion matrix */
            continue;
        const char *result = sn_dict_name(results, i);
        const char *metric = sn_format(cx, "%s/%s", name, result);
        sn_trainer_log(cx, t, metric, sn_dict_real(cx, results, result));
    }
}

sn_status sn_trainer_warn(sn_ctx *cx, sn_trainer *trainer, const char *name, const char *text)
{
    if (!sn_check_trainer(cx, "warn", trainer))
        return sn_error(cx);
    return sn_dict_set_text(cx, trainer->warnings, name, text);
}

void sn_trainer_request(sn_trainer *trainer, sn_request request)
{
    if (trainer)
        atomic_fetch_or(&trainer->requests, request);
}
