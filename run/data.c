/* Opening a file by its kind, in a model's ids, and cutting it into what trains and what validates.
 */
#include "run/run.h"

#include <sennit/records.h>

#include "data/ids.h"
#include "models/records.h"

#define TEXT_STEPS 2000
#define RECORD_EPOCHS 2
#define TUNING_TOKENS 1024 /* in a micro-batch; more would take memory and gain no speed */
#define TUNING_SEQ 256     /* windows of a pretrained model's full length would outgrow memory */

/* A file's content: records, or else one long run of ids. */
typedef struct corpus {
    const char *path;
    int64_t seq, vocab;
    sn_records *records;
    sn_tensor *ids;
} corpus;

static sn_data_kind kind_of(const char *path, sn_data_format format)
{
    if (format == SN_FORMAT_DEFAULT)
        return sn_kind_by_name(path);
    return format == SN_FORMAT_TEXT ? SN_DATA_TEXT : SN_DATA_RECORDS;
}

static void refuse_field(sn_ctx *cx, const char *path, const char *flag, const char *name)
{
    if (name)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--%s is for records, and %s is not read as such; name it .jsonl, or give --format "
                "jsonl",
                flag, path);
}

static void check_options(sn_ctx *cx, const char *path, const sn_lm_data_opts *opts,
                          int64_t longest)
{
    sn_check_range(cx, "data", "seq", opts->seq, 0, INT64_MAX);
    sn_check_range(cx, "data", "format", opts->format, 0, SN_FORMAT_JSON);
    if (opts->seq > longest)
        sn_fail(cx, SN_ERR_ARGUMENT, "--seq is %" PRId64 ", but the model takes at most %s",
                opts->seq, sn_counted(cx, longest, "position"));
    if (kind_of(path, opts->format) == SN_DATA_RECORDS)
        return;
    refuse_field(cx, path, "text-field", opts->text_field);
    refuse_field(cx, path, "prompt-field", opts->prompt_field);
    refuse_field(cx, path, "completion-field", opts->completion_field);
    refuse_field(cx, path, "messages-field", opts->messages_field);
}

/* A file of ids needs a tokenizer only to be compared with the one that made it. */
static const sn_tokenizer *tokenizer_for(sn_ctx *cx, sn_module *model, const char *path,
                                         sn_data_kind kind, bool resuming)
{
    if (kind != SN_DATA_IDS && resuming && !sn_lm_has_text(cx, model))
        sn_notice(cx,
                  "note: the model has no tokenizer, and the run goes on taking the bytes of %s as "
                  "its ids",
                  path);
    if (kind == SN_DATA_IDS || resuming)
        return sn_lm_tokenizer_or_bytes(cx, model);
    const sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    sn_check_tokenizer_fits(cx, model, tokenizer);
    sn_error_within(cx, path);
    return tokenizer;
}

/* A run that is `resuming` goes on with whatever it began on, which its fingerprint vouches for. */
static corpus open_corpus(sn_ctx *cx, sn_module *model, const char *path,
                          const sn_lm_data_opts *opts, bool resuming)
{
    const sn_dict *config = sn_module_config(cx, model);
    corpus file = {.path = path,
                   .seq = sn_int_or(opts->seq, sn_default_seq(cx, config)),
                   .vocab = sn_dict_int(cx, config, "vocab")};
    check_options(cx, path, opts, sn_imin(sn_lm_max_length(cx, model), SN_MAX_WIDTH));
    if (sn_is_folder(path))
        sn_fail(cx, SN_ERR_FILE, "%s is a folder; give one file of text, records or ids", path);
    if (!sn_ok(cx))
        return file;

    sn_data_kind kind = kind_of(path, opts->format);
    const sn_tokenizer *tokenizer = tokenizer_for(cx, model, path, kind, resuming);
    if (kind == SN_DATA_RECORDS) {
        sn_records_opts fields = {.seq = file.seq,
                                  .text = opts->text_field,
                                  .prompt = opts->prompt_field,
                                  .completion = opts->completion_field,
                                  .messages = opts->messages_field};
        file.records = sn_records_read(cx, model, tokenizer, path, fields);
    } else {
        bool as_text = opts->format == SN_FORMAT_TEXT;
        sn_ids_opts how = {.as_text = as_text, .any_bytes = as_text || resuming};
        file.ids = sn_ids_read(cx, path, tokenizer, how);
        if (file.ids && sn_tensor_count(file.ids) == 0)
            sn_fail(cx, SN_ERR_SHAPE, "%s is empty", path);
    }
    sn_blame_file(cx);
    return file;
}

/* Says what to do if the error that is held is that a part of the file is too small. */
static void advise_on_part(sn_ctx *cx, const corpus *file, double from, double to, bool to_train_on)
{
    if (sn_error(cx) != SN_ERR_SHAPE)
        return;
    if (file->records) {
        sn_error_clear(cx);
        int64_t count = sn_records_count(file->records, SN_RECORDS_ALL);
        sn_fail(
            cx, SN_ERR_SHAPE,
            "%s has %s, too few to hold a part out; give a file with --val, or --val-fraction 0",
            file->path, sn_counted(cx, count, "record"));
    } else if (to_train_on && to < 1) {
        sn_error_advise(cx, "give more data, or a smaller --seq or --val-fraction");
    } else if (to_train_on) {
        sn_error_advise(cx, "give more data, or a smaller --seq");
    } else if (from > 0) {
        sn_error_advise(cx, "give a larger --val-fraction, or 0 for no validation");
    }
}

/* The samples between two fractions of the file. Training needs whole windows; scoring does not. */
static sn_data *part_of(sn_ctx *cx, const corpus *file, double from, double to, bool to_train_on)
{
    if (!sn_ok(cx))
        return NULL;
    sn_data_opts windows = {.seq = file->seq,
                            .vocab = file->vocab,
                            .from = from,
                            .to = to,
                            .name = file->path,
                            .allow_short = !to_train_on};
    sn_data *part = file->records ? sn_records_data(cx, file->records, from, to)
                                  : sn_data_windows(cx, file->ids, &windows);
    advise_on_part(cx, file, from, to, to_train_on);
    sn_blame_file(cx);
    return part;
}

static void announce_shorter_windows(sn_ctx *cx, sn_module *model, const corpus *file)
{
    int64_t own = sn_dict_int(cx, sn_module_config(cx, model), "seq");
    if (file->seq < own && sn_tensor_count(file->ids) > file->seq + 1)
        sn_notice(
            cx, "note: windows have %s, to save memory; the model takes a --seq of up to %" PRId64,
            sn_counted(cx, file->seq, "token"), own);
}

sn_data *sn_lm_data_open_sized(sn_ctx *cx, sn_module *model, const char *path,
                               const sn_lm_data_opts *opts, size_t size)
{
    sn_lm_data_opts given;
    if (!SN_READ_OPTS(cx, "data", given, opts, size) || !SN_GIVEN(cx, "data", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    corpus file = open_corpus(cx, model, path, &given, false);
    if (given.seq == 0 && file.ids)
        announce_shorter_windows(cx, model, &file);
    return sn_scope_keep(cx, scope, part_of(cx, &file, 0, 1, false));
}

/* A run's data */

/* --format is for --val too, unless that is named as records or ids and DATA is named otherwise. */
static sn_data_format format_of_val(const sn_run_opts *opts)
{
    sn_data_kind named = sn_kind_by_name(opts->val);
    bool has_own_kind = named != SN_DATA_TEXT && named != sn_kind_by_name(opts->data);
    return has_own_kind ? SN_FORMAT_DEFAULT : opts->format;
}

static corpus open_for_run(sn_ctx *cx, const sn_run *run, const char *path, sn_data_format format)
{
    const sn_run_opts *opts = &run->opts;
    sn_lm_data_opts how = {.seq = opts->seq,
                           .text_field = opts->text_field,
                           .prompt_field = opts->prompt_field,
                           .completion_field = opts->completion_field,
                           .messages_field = opts->messages_field,
                           .format = format};
    return open_corpus(cx, run->outline, path, &how, run->resuming);
}

static void note_trained_on(sn_ctx *cx, const sn_run *run)
{
    sn_data_kind kind = kind_of(run->opts.data, run->opts.format);
    sn_set_trained_on(cx, run->blueprint->config, kind);
    sn_set_trained_on(cx, sn_module_config(cx, run->outline), kind);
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

static int64_t default_seq(const sn_run *run, int64_t longest)
{
    bool has_records = kind_of(run->opts.data, run->opts.format) == SN_DATA_RECORDS;
    bool tunes_on_text = run->opts.init && !has_records;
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

static sn_lengths lengths_of(const corpus *file, const sn_data *samples)
{
    if (!file->records)
        return (sn_lengths){.mean = file->seq, .longest = file->seq};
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
static int64_t samples_worth(const corpus *file, int64_t tokens)
{
    int64_t length = file->seq;
    if (file->records)
        length = sn_records_count(file->records, SN_RECORDS_TOKENS) /
                 sn_records_count(file->records, SN_RECORDS_ALL);
    return sn_imax(tokens / sn_imax(length, 1), 1);
}

static void fill_sizes(sn_ctx *cx, sn_run *run, const corpus *file)
{
    sn_run_opts *opts = &run->opts;
    int64_t steps_per_epoch = sn_ceil_div(sn_data_length(run->train), opts->batch);
    opts->steps =
        sn_int_or(opts->steps, file->records ? RECORD_EPOCHS * steps_per_epoch : TEXT_STEPS);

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

void sn_open_run_data(sn_ctx *cx, sn_run *run, const sn_run_opts *given)
{
    if (!sn_ok(cx))
        return;
    sn_run_opts *opts = &run->opts;
    int64_t longest = sn_default_seq(cx, run->blueprint->config);
    opts->seq = sn_int_or(opts->seq, default_seq(run, longest));
    double held_out = opts->val ? 0 : sn_real_value(opts->val_fraction);

    corpus file = open_for_run(cx, run, opts->data, opts->format);
    note_trained_on(cx, run);
    run->train = sn_retain(part_of(cx, &file, 0, 1 - held_out, true));
    check_vocabulary(cx, run);
    corpus val_file = file;
    if (opts->val) {
        val_file = open_for_run(cx, run, opts->val, format_of_val(opts));
        run->val = sn_retain(part_of(cx, &val_file, 0, 1, false));
    } else if (held_out > 0) {
        run->val = sn_retain(part_of(cx, &file, 1 - held_out, 1, false));
    }
    if (!sn_ok(cx))
        return;

    run->lengths = lengths_of(&file, run->train);
    announce_idle_slots(cx, run);
    run->val_samples = samples_worth(&val_file, opts->val_tokens);
    check_validation_options(cx, run, given);
    fill_sizes(cx, run, &file);
}
