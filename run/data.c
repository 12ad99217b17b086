/* A run's data: what trains, what validates, and the options that follow from them. */
#include "data/records.h"
#include "models/records.h"
#include "run/corpus.h"
#include "run/run.h"

#define TEXT_STEPS 2000
#define RECORD_EPOCHS 2
#define CLASSIFIER_EPOCHS 4
#define NEW_CLASSIFIER_EPOCHS 10
#define TUNING_TOKENS 1024 /* in a micro-batch; more would take memory and gain no speed */
#define TUNING_SEQ 256     /* windows of a pretrained model's full length would outgrow memory */

static bool is_named_as_sheet(const char *path)
{
    return sn_sheet_format(path) != SN_FORMAT_DEFAULT;
}

/* --format is for --val too, unless that is named as records or ids and DATA is named otherwise. */
sn_data_format sn_format_of_val(const sn_run_opts *opts)
{
    sn_data_kind named = sn_kind_by_name(opts->val);
    bool has_own_kind = named != SN_DATA_TEXT && named != sn_kind_by_name(opts->data);
    bool is_lone_sheet = is_named_as_sheet(opts->val) && !is_named_as_sheet(opts->data);
    return has_own_kind || is_lone_sheet ? SN_FORMAT_DEFAULT : opts->format;
}

sn_lm_data_opts sn_data_opts_of(const sn_run_opts *opts, sn_data_format format)
{
    return (sn_lm_data_opts){.seq = opts->seq,
                             .text_field = opts->text_field,
                             .prompt_field = opts->prompt_field,
                             .completion_field = opts->completion_field,
                             .messages_field = opts->messages_field,
                             .label_field = opts->label_field,
                             .pair_field = opts->pair_field,
                             .format = format,
                             .chat = opts->chat,
                             .system = opts->system};
}

/* A run that began on a sheet as text goes on so, whatever its header. */
static sn_data_kind kind_for_run(sn_ctx *cx, const sn_run *run, const char *path,
                                 sn_data_format format)
{
    if (run->resuming && is_named_as_sheet(path) &&
        sn_was_trained_on(cx, run->blueprint->config, SN_DATA_TEXT))
        return SN_DATA_TEXT;
    sn_lm_data_opts how = sn_data_opts_of(&run->opts, format);
    return sn_kind_of_data(cx, path, &how);
}

static sn_corpus open_for_run(sn_ctx *cx, const sn_run *run, const char *path, sn_data_kind kind,
                              sn_data_format format)
{
    sn_lm_data_opts how = sn_data_opts_of(&run->opts, format);
    return sn_open_corpus(cx, run->outline, path, kind, &how, run->resuming);
}

/* The model that trains is built from the blueprint, and the data is read for the outline. */
static void stop_at_turn_end(sn_ctx *cx, const sn_run *run)
{
    sn_stop_at_turn_end(cx, run->blueprint->config, run->blueprint->codec);
    sn_stop_at_turn_end(cx, sn_module_config(cx, run->outline), run->blueprint->codec);
}

static void note_trained_on(sn_ctx *cx, const sn_run *run, sn_dict *config, const sn_corpus *file)
{
    sn_set_trained_on(cx, config, file->kind);
    sn_set_prompt_style(cx, config, file->records);
    if (!run->resuming)
        sn_forget_run_of_1_0(config);
}

/* Ids are checked as their batches come. Nearly any sample shows a vocabulary that is far too
 * small, so one is tried before anything is written. */
static void check_vocabulary(sn_ctx *cx, const sn_run *run)
{
    if (!sn_ok(cx) || run->resuming)
        return;
    sn_data_fetch(cx, run->train, (int64_t[]){0}, 1);
    if (sn_error(cx) != SN_ERR_RANGE)
        return;
    if (run->opts.init)
        sn_error_advise(cx, "make the ids with the tokenizer of the --init model");
    else if (run->opts.config)
        sn_error_advise(cx, "give the --config file a larger vocab_size");
    else
        sn_error_advise(cx, "give a --vocab that is above the largest id");
}

static int64_t default_seq(sn_ctx *cx, const sn_run *run, sn_data_kind kind)
{
    int64_t longest = sn_default_seq(cx, run->blueprint->config);
    bool tunes_on_text = run->opts.init && kind != SN_DATA_RECORDS;
    return tunes_on_text ? sn_imin(longest, TUNING_SEQ) : longest;
}

/* A query reads the slots only from the third chunk on. */
static void announce_idle_slots(sn_ctx *cx, const sn_run *run)
{
    const sn_attention_spec *attention = &run->blueprint->spec->body.layers[0].attention;
    if (attention->kind == SN_ATTENTION_GATED && run->lengths.longest <= 2 * attention->window)
        sn_notice(cx,
                  "the gated slots will learn nothing, for no sample is longer than twice the "
                  "--window of %" PRId64,
                  attention->window);
}

static sn_lengths lengths_of(const sn_data *samples)
{
    int64_t count = sn_data_length(samples);
    int64_t total = 0;
    int64_t longest = 1;
    for (int64_t i = 0; i < count; i++) {
        int64_t length = sn_data_sample_length(samples, i);
        total += length;
        longest = sn_imax(longest, length);
    }
    return (sn_lengths){.mean = sn_ceil_div(total, sn_imax(count, 1)), .longest = longest};
}

/* How many of a file's samples have about this many tokens. */
static int64_t samples_worth(const sn_corpus *file, int64_t tokens)
{
    int64_t length = file->seq;
    if (file->records)
        length =
            sn_records_count(file->records, SN_RECORDS_TOKENS) / sn_records_used(file->records);
    return sn_imax(tokens / sn_imax(length, 1), 1);
}

static int64_t default_epochs(const sn_run *run)
{
    if (!sn_run_classifies(run))
        return RECORD_EPOCHS;
    return run->opts.init ? CLASSIFIER_EPOCHS : NEW_CLASSIFIER_EPOCHS;
}

static void fill_sizes(sn_ctx *cx, sn_run *run)
{
    sn_run_opts *opts = &run->opts;
    int64_t steps_per_epoch = sn_ceil_div(sn_data_length(run->train), opts->batch);
    bool has_records = run->records || run->labelled;
    opts->steps =
        sn_int_or(opts->steps, has_records ? default_epochs(run) * steps_per_epoch : TEXT_STEPS);

    int64_t micro_batches = 1;
    if (opts->init)
        micro_batches = sn_ceil_div(opts->batch * run->lengths.mean, TUNING_TOKENS);
    opts->accumulate = sn_int_or(opts->accumulate, sn_imin(micro_batches, opts->batch));
    if (opts->accumulate > opts->batch)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--accumulate %" PRId64 " is more than --batch %" PRId64 " can be cut into",
                opts->accumulate, opts->batch);
}

static void need_validation(sn_ctx *cx, const char *flag, int64_t value)
{
    if (value != 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "--%s needs data to validate on, but --val-fraction is 0",
                flag);
}

static void check_validation_options(sn_ctx *cx, const sn_run *run, const sn_run_opts *given)
{
    if (run->opts.val && given->val_fraction != 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "--val-fraction does not go with the run's --val");
    if (run->val)
        return;
    need_validation(cx, "val-every", given->val_every);
    need_validation(cx, "val-tokens", given->val_tokens);
    need_validation(cx, "patience", given->patience);
}

static void open_labelled(sn_ctx *cx, sn_run *run)
{
    sn_open_labelled_parts(cx, run);
    run->lengths = lengths_of(run->train);
    run->val_samples = sn_imax(run->opts.val_tokens / sn_imax(lengths_of(run->val).mean, 1), 1);
}

static void open_corpora(sn_ctx *cx, sn_run *run)
{
    sn_run_opts *opts = &run->opts;
    sn_data_kind kind = kind_for_run(cx, run, opts->data, opts->format);
    opts->seq = sn_int_or(opts->seq, default_seq(cx, run, kind));
    double held_out = opts->val ? 0 : sn_real_value(opts->val_fraction);

    if (kind == SN_DATA_RECORDS && !run->resuming)
        stop_at_turn_end(cx, run);
    sn_corpus file = open_for_run(cx, run, opts->data, kind, opts->format);
    note_trained_on(cx, run, run->blueprint->config, &file);
    note_trained_on(cx, run, sn_module_config(cx, run->outline), &file);
    run->records = file.records;
    run->train = sn_retain(sn_corpus_part(cx, &file, 0, 1 - held_out, true));
    check_vocabulary(cx, run);
    sn_corpus val_file = file;
    if (opts->val) {
        sn_data_format format = sn_format_of_val(opts);
        val_file =
            open_for_run(cx, run, opts->val, kind_for_run(cx, run, opts->val, format), format);
        run->val = sn_retain(sn_corpus_part(cx, &val_file, 0, 1, false));
    } else if (held_out > 0) {
        run->val = sn_retain(sn_corpus_part(cx, &file, 1 - held_out, 1, false));
    }
    if (!sn_ok(cx))
        return;

    run->lengths = (sn_lengths){.mean = file.seq, .longest = file.seq};
    if (file.records)
        run->lengths = lengths_of(run->train);
    run->val_samples = samples_worth(&val_file, opts->val_tokens);
}

void sn_open_run_data(sn_ctx *cx, sn_run *run, const sn_run_opts *given)
{
    if (!sn_ok(cx))
        return;
    if (sn_run_classifies(run))
        open_labelled(cx, run);
    else
        open_corpora(cx, run);
    if (!sn_ok(cx))
        return;
    announce_idle_slots(cx, run);
    check_validation_options(cx, run, given);
    fill_sizes(cx, run);
}
