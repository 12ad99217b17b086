/* Runs the causality probe during training, logs what it finds, and warns of a leak. */
#include "base/strings.h"
#include "callbacks/shared.h"

#define NAME "causality"
#define METRIC "stats/causality_"
#define MAX_LOGGED_POSITIONS 64

/* Of the training data, where the probe follows that. */
#define EXAMPLE_ROWS 3
#define MAX_EXAMPLE_LENGTH 512

typedef struct monitor {
    sn_causality_opts opts;
    char *first_leak; /* of the run, in words; or NULL */
    bool told_caveat;
} monitor;

static void destroy_monitor(void *object)
{
    monitor *self = object;
    sn_release(self->opts.input);
    sn_release(self->first_leak);
}

static bool is_due(const sn_causality_opts *opts, const sn_trainer *trainer)
{
    if (opts->every > 0)
        return sn_step_of(trainer) % opts->every == 0;
    return sn_ends_epoch(trainer) || sn_is_final_step(trainer);
}

/* Probing */

/* NULL if the batches have none. */
static sn_tensor *training_inputs(sn_ctx *cx, const sn_trainer *trainer)
{
    sn_data *data = sn_trainer_data(trainer);
    int64_t indices[EXAMPLE_ROWS];
    for (int row = 0; row < EXAMPLE_ROWS; row++)
        indices[row] = sn_data_length(data) / EXAMPLE_ROWS * row;
    const sn_dict *batch = sn_data_fetch(cx, data, indices, EXAMPLE_ROWS);
    bool has_inputs = sn_dict_kind(batch, "inputs") == SN_KIND_TENSOR;
    return has_inputs ? sn_dict_tensor(cx, batch, "inputs") : NULL;
}

/* Sennit's own layers do nothing new past the default length. Those of a user may. */
static bool is_stock_model(sn_ctx *cx, sn_module *model)
{
    return sn_dict_kind(sn_module_config(cx, model), "arch") && !sn_module_has_added_layer(model);
}

/* The length that the model trains at; 0 if its loss seems to reshape the inputs first. */
static int64_t trained_length(const sn_tensor *inputs, int64_t width)
{
    if (!inputs)
        return 0;
    int64_t rank = sn_tensor_shape(inputs).rank;
    bool are_ids = sn_tensor_dtype(inputs) == SN_I32 && rank == 2 && width == 0;
    bool are_vectors = rank == 3 && sn_tensor_dim(inputs, 2) == width;
    return are_ids || are_vectors ? sn_imin(sn_tensor_dim(inputs, 1), MAX_EXAMPLE_LENGTH) : 0;
}

static void probe_with_training_inputs(sn_ctx *cx, const sn_trainer *trainer,
                                       sn_causality_opts *opts)
{
    opts->input = training_inputs(cx, trainer);
    if (!opts->input)
        sn_fail(cx, SN_ERR_ARGUMENT,
                NAME ": set width, vocab or input, for the module's config gives none, "
                     "and the batches have no \"inputs\"");
    int64_t length = sn_imin(sn_tensor_dim(opts->input, 1), MAX_EXAMPLE_LENGTH);
    opts->length = sn_int_or(opts->length, length);
}

static const sn_dict *probe(sn_ctx *cx, const monitor *self, const sn_trainer *trainer)
{
    sn_module *model = sn_trainer_model(trainer);
    sn_causality_opts opts = self->opts;
    opts.every = 0;
    opts.stop = false;
    opts.stopped = NULL;
    const sn_dict *config = sn_module_config(cx, model);
    bool config_tells = sn_dict_kind(config, "width") || sn_dict_kind(config, "vocab");
    if (!opts.width && !opts.vocab && !opts.input && !config_tells) {
        probe_with_training_inputs(cx, trainer, &opts);
    } else if (!opts.length && !opts.input && !is_stock_model(cx, model)) {
        int64_t trained = trained_length(training_inputs(cx, trainer), opts.width);
        opts.length = sn_imax(trained, sn_causality_default_length(cx, model));
    }
    return sn_causality_probe(cx, model, &opts);
}

/* Logging */

static void log_positions(sn_ctx *cx, sn_trainer *trainer, sn_tensor *leaks)
{
    int64_t count = sn_imin(sn_tensor_count(leaks), MAX_LOGGED_POSITIONS);
    for (int64_t i = 0; i < count; i++) {
        double leak = sn_item(cx, sn_select(cx, leaks, 0, i));
        sn_trainer_log(cx, trainer, sn_format(cx, METRIC "%" PRId64, i), leak);
    }
}

/* A metric is a number, so the module's path goes into a name. */
static void log_leak(sn_ctx *cx, sn_trainer *trainer, const sn_dict *result)
{
    const char *const *keys =
        SN_NAMES("leak_output", "leak_input", "leak_between_rows", "leak_in_training");
    for (const char *const *key = keys; *key; key++)
        sn_trainer_log(cx, trainer, sn_format(cx, METRIC "%s", *key),
                       sn_dict_real(cx, result, *key));
    const char *path = sn_dict_text(cx, result, "module");
    if (path && *path)
        sn_trainer_log(cx, trainer, sn_format(cx, METRIC "module.%s", path), 1);
}

static void log_result(sn_ctx *cx, sn_trainer *trainer, const sn_dict *result)
{
    int64_t length = sn_dict_int(cx, result, "length");
    int64_t probed = sn_dict_int(cx, result, "probed");
    sn_trainer_log(cx, trainer, METRIC "max", sn_dict_real(cx, result, "max_leak"));
    sn_trainer_log(cx, trainer, METRIC "change", sn_dict_real(cx, result, "change"));
    sn_trainer_log(cx, trainer, METRIC "coverage", (double)probed / (double)length);
    sn_trainer_log(cx, trainer, METRIC "length", (double)length);
    if (sn_dict_kind(result, "caveat"))
        sn_trainer_log(cx, trainer, METRIC "caveat", 1);
    if (probed == length)
        log_positions(cx, trainer, sn_dict_tensor(cx, result, "leaks"));
    if (sn_dict_kind(result, "leak_output"))
        log_leak(cx, trainer, result);
    sn_trainer_request(trainer, SN_REQUEST_LOG);
}

/* Warning */

static void act_on_leak(sn_ctx *cx, monitor *self, sn_trainer *trainer, const sn_dict *result)
{
    if (!self->first_leak) {
        const char *message = sn_dict_text(cx, result, "message");
        const char *text = sn_format(cx, "at step %" PRId64 ", %s", sn_step_of(trainer), message);
        self->first_leak = sn_keep_text(cx, text);
        sn_trainer_warn(cx, trainer, SN_LEAK_WARNING, self->first_leak);
    }
    if (!self->opts.stop)
        return;
    sn_trainer_request(trainer, SN_REQUEST_STOP);
    if (self->opts.stopped)
        *self->opts.stopped = true;
}

static void on_step_end(sn_ctx *cx, monitor *self, sn_trainer *trainer)
{
    const sn_dict *result = probe(cx, self, trainer);
    if (!result)
        return;
    log_result(cx, trainer, result);
    if (sn_dict_kind(result, "leak_output"))
        act_on_leak(cx, self, trainer, result);
    if (sn_dict_kind(result, "caveat") && !self->told_caveat) {
        sn_notice(cx, NAME ": %s", sn_dict_text(cx, result, "caveat"));
        self->told_caveat = true;
    }
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    monitor *self = state;
    if (event->type == SN_EVENT_FIT_BEGIN && self->opts.stopped)
        *self->opts.stopped = false;
    if (event->type == SN_EVENT_FIT_BEGIN && self->first_leak)
        sn_trainer_warn(cx, trainer, SN_LEAK_WARNING, self->first_leak);
    if (event->type == SN_EVENT_STEP_END && is_due(&self->opts, trainer))
        on_step_end(cx, self, trainer);
    if (event->type == SN_EVENT_FIT_END && self->first_leak)
        sn_notice(cx, "the run's losses cannot be trusted, for there is a leak: %s",
                  self->first_leak);
}

/* A run that has leaked stays one, through a resume too. */
static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const monitor *self = state;
    if (self->first_leak)
        sn_dict_set_text(cx, saved, "first_leak", self->first_leak);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    monitor *self = state;
    sn_release(self->first_leak);
    self->first_leak = sn_keep_text(cx, sn_dict_text(cx, saved, "first_leak"));
}

sn_callback *sn_causality_monitor_new_sized(sn_ctx *cx, const sn_causality_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = NAME, .event = on_event, .save = save, .load = load, .destroy = sn_release};
    sn_causality_opts given;
    if (!SN_READ_OPTS(cx, NAME, given, opts, size) ||
        !sn_check_range(cx, NAME, "every", given.every, 0, INT64_MAX))
        return NULL;
    if (given.matrix)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, NAME ": matrix is an option of the probe");
    if (given.stopped && !given.stop)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, NAME ": stopped needs stop");
    monitor *self = sn_alloc(cx, sizeof *self, destroy_monitor);
    if (!self)
        return NULL;
    self->opts = given;
    sn_retain(given.input);
    return sn_callback_new(cx, &type, sn_retain(self));
}
