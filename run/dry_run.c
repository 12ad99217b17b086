/* A dry run: what would be trained, on what, and at what cost. */
#include "run/run.h"

#include <sennit/classify.h>

#include "base/os.h"
#include "base/utf8.h"
#include "callbacks/validate_every.h"
#include "data/records.h"
#include "models/records.h"

#include <math.h>
#include <string.h>

#define TIMED_TOKENS 2048 /* in a pass, at most */
#define TIMED_SECONDS 0.5
#define TIMED_STEPS 50
#define SHOWN_TOKENS 400

/* Time */

/* The seconds of the steps so far, but for the first. Steps on windows are alike, so the least that
 * one has taken counts. Steps on records differ, so their mean does. */
typedef struct part_times {
    double least, total;
} part_times;

typedef struct stopwatch {
    double began, last_event;
    part_times passes, update;
    int64_t steps;
} stopwatch;

static void add_time(part_times *times, double seconds, bool is_warm)
{
    times->least = fmin(times->least, seconds);
    if (is_warm)
        times->total += seconds;
}

static void time_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)cx;
    if (event->type == SN_EVENT_WORKING) /* within the passes */
        return;
    stopwatch *watch = state;
    double now = sn_seconds();
    watch->steps = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    bool is_warm = watch->steps > 1;
    if (event->type == SN_EVENT_GRADIENTS)
        add_time(&watch->passes, now - watch->last_event, is_warm);
    if (event->type == SN_EVENT_STEP_END)
        add_time(&watch->update, now - watch->last_event, is_warm);
    watch->last_event = now;
    if (is_warm && now - watch->began > TIMED_SECONDS)
        sn_trainer_request(trainer, SN_REQUEST_STOP);
}

static bool times_own_data(const sn_run *run)
{
    return run->labelled || (run->records && run->lengths.longest <= TIMED_TOKENS);
}

/* Windows of random ids, for a batch. */
static sn_data *random_windows(sn_ctx *cx, const sn_run *run, int64_t batch, int64_t seq)
{
    int64_t vocab = run->blueprint->spec->body.embedding.vocab;
    sn_tensor *ids = sn_randint(cx, SN_DIMS(batch * seq + 1), vocab);
    return sn_data_windows(cx, ids, &(sn_data_opts){.seq = seq});
}

/* Trains a model of the run's for a moment, on `rows` samples for each data rank. Records are the
 * run's own, since what they cost depends on what they share and on what is scored. */
static stopwatch time_steps(sn_ctx *cx, const sn_run *run, int64_t rows, int64_t seq)
{
    sn_scope scope = sn_scope_open(cx);
    int64_t batch = sn_ranks(cx, SN_GROUP_DATA) * rows;
    sn_module *model = sn_build_run_model(cx, run);
    sn_trainer_opts opts = {.model = model,
                            .optim = sn_run_optimizer_new(cx, &run->opts, model),
                            .data = times_own_data(run) ? run->train
                                                        : random_windows(cx, run, batch, seq),
                            .steps = TIMED_STEPS,
                            .batch = batch,
                            .clip = 1};
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_trainer_set_precision(cx, trainer, run->opts.precision);

    stopwatch watch = {.began = sn_seconds(), .passes.least = INFINITY, .update.least = INFINITY};
    sn_callback_class timer = {.name = "stopwatch", .event = time_event};
    sn_trainer_add(cx, trainer, sn_callback_new(cx, &timer, &watch));
    sn_trainer_fit(cx, trainer);
    sn_scope_close(cx, scope);
    return watch;
}

static double flops_of(sn_ctx *cx, const sn_run *run, int64_t batch, int64_t seq)
{
    sn_forecast_opts pass = {.batch = batch, .seq = seq};
    return sn_dict_real(cx, sn_lm_forecast(cx, run->outline, &pass), "flops");
}

/* `passes` are the seconds of one step's passes, and `training` those of all the steps. */
static double validation_seconds(const sn_run *run, double passes, double training)
{
    const sn_run_opts *opts = &run->opts;
    double samples = (double)sn_imin(sn_data_length(run->val), run->val_samples);
    double once = passes / SN_TRAINING_OVER_SCORING_COST * samples / (double)opts->batch;
    double affordable = training / (SN_TRAINED_PER_SCORED * SN_TRAINING_OVER_SCORING_COST);
    double all = fmin(SN_MAX_DEFAULT_VALIDATIONS * once, affordable);
    if (opts->val_every > 0)
        all = (double)opts->steps / (double)opts->val_every * once;
    double base_model = opts->init ? once : 0;
    return fmax(all, once) + base_model;
}

/* Times small steps, and scales their passes up to the run's by their arithmetic. */
static double forecast_seconds(sn_ctx *cx, const sn_run *run)
{
    const sn_run_opts *opts = &run->opts;
    int64_t own_rows = sn_ceil_div(opts->batch, sn_ranks(cx, SN_GROUP_DATA));
    int64_t timed_seq =
        times_own_data(run) ? run->lengths.mean : sn_imin(run->lengths.mean, TIMED_TOKENS);
    int64_t timed_rows =
        sn_imin(sn_ceil_div(own_rows, opts->accumulate), sn_imax(TIMED_TOKENS / timed_seq, 1));
    stopwatch watch = time_steps(cx, run, timed_rows, timed_seq);

    double scale =
        flops_of(cx, run, own_rows, run->lengths.mean) / flops_of(cx, run, timed_rows, timed_seq);
    double mean = watch.passes.total / (double)sn_imax(watch.steps - 1, 1);
    double passes = (times_own_data(run) ? mean : watch.passes.least) * scale;
    double training = (double)opts->steps * (passes + watch.update.least);
    return training + validation_seconds(run, passes, training);
}

/* Samples */

typedef struct sample {
    int32_t *ids; /* [count] */
    bool *scored; /* [count] */
    int64_t count;
} sample;

/* Its inputs, and after them its last target if that is scored. */
static sample first_sample(sn_ctx *cx, const sn_dict *batch)
{
    sn_tensor *inputs = sn_dict_tensor(cx, batch, "inputs");
    int64_t length = sn_tensor_count(inputs);
    int32_t *targets = sn_array(cx, length, sizeof *targets);
    sample first = {.ids = sn_array(cx, length + 1, sizeof(int32_t)),
                    .scored = sn_array(cx, length + 1, sizeof(bool))};
    sn_tensor_read(cx, inputs, SN_I32, first.ids, length);
    sn_tensor_read(cx, sn_dict_tensor(cx, batch, "targets"), SN_I32, targets, length);
    if (!sn_ok(cx) || length == 0)
        return first;

    for (int64_t t = 0; t < length; t++)
        first.scored[t + 1] = targets[t] != SN_IGNORE;
    first.ids[length] = targets[length - 1];
    first.count = first.scored[length] ? length + 1 : length;
    return first;
}

/* With what is scored between [[ and ]], and the middle of a long one left out. */
static const char *sample_text(sn_ctx *cx, const sn_run *run, const sn_dict *batch)
{
    sample first = first_sample(cx, batch);
    sn_tokenizer *tokenizer = sn_lm_tokenizer_or_bytes(cx, run->outline);
    int64_t ids_with_text = sn_lm_has_text(cx, run->outline) ? sn_tokenizer_size(tokenizer) : 0;
    sn_decoder *decoder = sn_decoder_new(cx, tokenizer);
    sn_buffer *text = sn_buffer_new(cx);
    int64_t gap_start = SHOWN_TOKENS / 2;
    int64_t gap_end = first.count - SHOWN_TOKENS / 2;
    bool in_marks = false;
    for (int64_t t = 0; t < first.count; t++) {
        if (first.scored[t] != in_marks) {
            in_marks = first.scored[t];
            sn_append(cx, text, "%s", in_marks ? "[[" : "]]");
        }
        bool left_out = t >= gap_start && t < gap_end;
        if (left_out && t == gap_start)
            sn_append(cx, text, " ... ");
        if (left_out)
            continue;
        int32_t id = first.ids[t];
        if (id < ids_with_text)
            sn_append(cx, text, "%s", sn_decoder_push(cx, decoder, id, NULL));
        else
            sn_append(cx, text, "<%" PRId32 ">", id);
    }
    if (in_marks)
        sn_append(cx, text, "]]");
    return text ? text->text : "";
}

/* The text as the model gets it, and its label between [[ and ]]. */
static const char *labelled_text(sn_ctx *cx, const sn_run *run, const sn_dict *batch)
{
    sn_tensor *ids = sn_reshape(cx, sn_dict_tensor(cx, batch, "inputs"), SN_DIMS(-1));
    int64_t count;
    const char *text = sn_decode(cx, sn_lm_tokenizer_or_bytes(cx, run->outline), ids, &count);
    const char *const *labels = sn_lm_labels(cx, run->outline);
    int64_t target = (int64_t)sn_item(cx, sn_dict_tensor(cx, batch, "targets"));
    if (!sn_ok(cx))
        return "";
    sn_buffer *shown = sn_buffer_new(cx);
    sn_append_as_utf8(cx, shown, text, count, false);
    sn_append(cx, shown, " [[%s]]", labels[target]);
    return shown ? shown->text : "";
}

static void describe_samples(sn_ctx *cx, const sn_run *run, sn_dict *result)
{
    static const char *const kinds[SN_SAMPLE_KINDS] = {
        [SN_SAMPLE_TEXT] = "a text",
        [SN_SAMPLE_PAIR] = "a prompt and its completion",
        [SN_SAMPLE_CHAT] = "a chat with one answer",
        [SN_SAMPLE_LONG_CHAT] = "a chat with several answers",
        [SN_SAMPLE_TOOL_CALL] = "a chat with a tool call",
        [SN_SAMPLE_CUT] = "a record that was cut",
    };
    const sn_dict *one = sn_data_fetch(cx, run->train, (int64_t[]){0}, 1);
    const char *first = run->labelled ? labelled_text(cx, run, one) : sample_text(cx, run, one);
    sn_dict_set_text(cx, result, "sample", first);
    const sn_dict *examples[SN_SAMPLE_KINDS];
    int present = 0;
    for (int kind = 0; kind < SN_SAMPLE_KINDS; kind++) {
        examples[kind] = sn_records_example(cx, run->records, (sn_sample_kind)kind);
        present += examples[kind] ? 1 : 0;
    }
    if (present < 2)
        return; /* the first is of the only kind */
    for (int kind = 0; kind < SN_SAMPLE_KINDS; kind++) {
        const char *text = examples[kind] ? sample_text(cx, run, examples[kind]) : first;
        if (strcmp(text, first) != 0)
            sn_dict_set_text(cx, result, sn_format(cx, "samples.%s", kinds[kind]), text);
    }
}

/* The result */

static int64_t trained_parameters(sn_ctx *cx, sn_module *model)
{
    const sn_dict *params = sn_module_params(cx, model);
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (sn_is_tracked(sn_dict_tensor_at(params, i)))
            count += sn_whole_count(sn_dict_tensor_at(params, i));
    return count;
}

static void describe_plan(sn_ctx *cx, const sn_run *run, sn_dict *result)
{
    sn_dict_merge(cx, result, "config.", sn_module_config(cx, run->outline));
    sn_dict_merge(cx, result, "settings.", sn_run_notes(cx, &run->opts));
    sn_dict_set_int(cx, result, "parameters", sn_module_size(cx, run->outline));
    sn_dict_set_int(cx, result, "trained_parameters", trained_parameters(cx, run->outline));
    sn_dict_set_int(cx, result, "train_samples", sn_data_length(run->train));
    sn_dict_set_int(cx, result, "val_samples", sn_data_length(run->val));
    sn_dict_set_int(cx, result, "mean_length", run->lengths.mean);
    sn_dict_set_int(cx, result, "longest_length", run->lengths.longest);
    describe_samples(cx, run, result);
}

sn_dict *sn_run_forecast(sn_ctx *cx, sn_run *run)
{
    if (!SN_GIVEN(cx, "run", run) ||
        !SN_CHECK(cx, run->blueprint, SN_ERR_STATE, "run: a forecast comes before its trainer"))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_dict *result = sn_dict_new(cx);
    describe_plan(cx, run, result);

    sn_resources resources = run->resources;
    sn_dict_set_real(cx, result, "memory_bytes", round(resources.memory));
    sn_dict_set_real(cx, result, "memory_room_bytes", resources.memory_room);
    sn_dict_set_real(cx, result, "disk_bytes", round(resources.disk));
    sn_dict_set_real(cx, result, "disk_room_bytes", resources.disk_room);
    bool too_large = sn_any_rank(cx, resources.memory > resources.memory_room);
    sn_dict_set_real(cx, result, "seconds", too_large ? NAN : forecast_seconds(cx, run));

    sn_status status;
    const char *refusal = sn_run_refusal(cx, run, &status);
    if (refusal)
        sn_dict_set_text(cx, result, "refusal", refusal);
    return sn_scope_keep(cx, scope, result);
}
