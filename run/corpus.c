/* Opening a file by its kind, in a model's ids, and taking parts of it. */
#include "run/corpus.h"

#include "data/ids.h"
#include "data/records.h"
#include "data/text_files.h"
#include "models/lm.h"
#include "models/records.h"
#include "models/task.h"
#include "run/run.h"

static sn_reading reading_of(const sn_lm_data_opts *opts, int64_t seq)
{
    return (sn_reading){.seq = seq,
                        .text = opts->text_field,
                        .prompt = opts->prompt_field,
                        .completion = opts->completion_field,
                        .messages = opts->messages_field,
                        .label = opts->label_field,
                        .pair = opts->pair_field,
                        .system = opts->system,
                        .format = opts->format,
                        .chat = opts->chat};
}

static bool names_fields(const sn_lm_data_opts *opts)
{
    return opts->text_field || opts->prompt_field || opts->completion_field || opts->messages_field;
}

static bool is_named_as_records(const char *path)
{
    return sn_kind_by_name(path) == SN_DATA_RECORDS || sn_sheet_format(path) != SN_FORMAT_DEFAULT;
}

sn_data_kind sn_kind_of_data(sn_ctx *cx, const char *path, const sn_lm_data_opts *opts)
{
    if (opts->format != SN_FORMAT_DEFAULT)
        return opts->format == SN_FORMAT_TEXT ? SN_DATA_TEXT : SN_DATA_RECORDS;
    if (sn_is_several_files(path))
        return SN_DATA_TEXT;
    sn_reading sheet = {.format = sn_sheet_format(path)};
    if (sheet.format == SN_FORMAT_DEFAULT)
        return sn_kind_by_name(path);
    bool is_pipe = sn_exists(path) && !sn_is_regular_file(path); /* which can be read only once */
    if (names_fields(opts) || opts->chat || is_pipe || sn_sheet_has_records(cx, path, sheet))
        return SN_DATA_RECORDS;
    if (sn_ok(cx))
        sn_notice(cx,
                  "note: %s has no columns that Sennit knows, so it is read as plain text; for "
                  "records, name them with --prompt-field and --completion-field",
                  path);
    return SN_DATA_TEXT;
}

static void refuse_field(sn_ctx *cx, const char *path, const char *flag, bool is_given)
{
    if (is_given)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--%s is for records, and %s is not read as such; name it .jsonl, or give --format "
                "jsonl",
                flag, path);
}

static void refuse_fields(sn_ctx *cx, const char *path, const sn_lm_data_opts *opts)
{
    refuse_field(cx, path, "text-field", opts->text_field != NULL);
    refuse_field(cx, path, "prompt-field", opts->prompt_field != NULL);
    refuse_field(cx, path, "completion-field", opts->completion_field != NULL);
    refuse_field(cx, path, "messages-field", opts->messages_field != NULL);
    refuse_field(cx, path, "pair-field", opts->pair_field != NULL);
}

static void check_options(sn_ctx *cx, const sn_corpus *file, const sn_lm_data_opts *opts,
                          int64_t longest)
{
    sn_check_range(cx, "data", "seq", opts->seq, 0, INT64_MAX);
    sn_check_range(cx, "data", "format", opts->format, 0, SN_FORMAT_TSV);
    if (opts->seq > longest)
        sn_fail(cx, SN_ERR_ARGUMENT, "--seq is %" PRId64 ", but the model takes at most %s",
                opts->seq, sn_counted(cx, longest, "position"));
    if (file->kind == SN_DATA_RECORDS)
        return;
    refuse_fields(cx, file->path, opts);
    refuse_field(cx, file->path, "chat", opts->chat);
    refuse_field(cx, file->path, "system", opts->system != NULL);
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

sn_corpus sn_open_corpus(sn_ctx *cx, sn_module *model, const char *path, sn_data_kind kind,
                         const sn_lm_data_opts *opts, bool resuming)
{
    const sn_dict *config = sn_module_config(cx, model);
    sn_corpus file = {.path = sn_name_of_files(cx, path),
                      .kind = kind,
                      .seq = sn_int_or(opts->seq, sn_default_seq(cx, config)),
                      .vocab = sn_dict_int(cx, config, "vocab")};
    check_options(cx, &file, opts, sn_imin(sn_lm_max_length(cx, model), SN_MAX_WIDTH));
    if (opts->label_field || opts->pair_field)
        sn_fail(cx, SN_ERR_ARGUMENT, "--%s-field is for a classifier; train with --task classify",
                opts->label_field ? "label" : "pair");
    if (kind == SN_DATA_RECORDS && sn_is_several_files(path))
        sn_fail(cx, SN_ERR_ARGUMENT, "records come from one file, not from several or a folder");
    if (!sn_ok(cx))
        return file;

    const sn_tokenizer *tokenizer = tokenizer_for(cx, model, file.path, kind, resuming);
    if (kind == SN_DATA_RECORDS) {
        sn_records_codec codec = sn_records_codec_of(cx, model, tokenizer);
        codec.as_in_1_0 = resuming && sn_is_run_of_1_0(config);
        file.records = sn_encode_records(cx, path, codec, reading_of(opts, file.seq));
    } else {
        bool as_text = opts->format == SN_FORMAT_TEXT;
        sn_ids_opts how = {.as_text = as_text, .any_bytes = as_text || resuming};
        file.ids = sn_is_several_files(path)
                       ? sn_encode_files(cx, path, tokenizer, sn_end_ids(cx, config), how)
                       : sn_ids_read(cx, path, tokenizer, how);
        if (file.ids && sn_tensor_count(file.ids) == 0)
            sn_fail(cx, SN_ERR_SHAPE, "%s is empty", file.path);
    }
    sn_blame_file(cx);
    return file;
}

sn_labelled *sn_open_labelled(sn_ctx *cx, sn_module *model, const char *path,
                              const sn_lm_data_opts *opts, const char *const *labels)
{
    sn_corpus file = {.path = path, .kind = SN_DATA_RECORDS};
    check_options(cx, &file, opts, sn_imin(sn_lm_max_length(cx, model), SN_MAX_WIDTH));
    if (opts->prompt_field || opts->completion_field || opts->messages_field || opts->chat ||
        opts->system)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "a classifier's records have no prompts or chats; --text-field, --pair-field and "
                "--label-field name their fields");
    bool is_records = opts->format == SN_FORMAT_DEFAULT ? is_named_as_records(path)
                                                        : opts->format != SN_FORMAT_TEXT;
    if (!is_records || sn_is_several_files(path))
        sn_fail(
            cx, SN_ERR_ARGUMENT,
            "%s: a classifier needs one file of records with labels; name it .csv, .tsv, .jsonl "
            "or .json, or give --format",
            sn_name_of_files(cx, path));
    if (!sn_ok(cx))
        return NULL;
    const sn_tokenizer *tokenizer = tokenizer_for(cx, model, path, SN_DATA_RECORDS, false);
    int64_t seq = sn_int_or(opts->seq, sn_text_length(cx, sn_module_config(cx, model)));
    return sn_read_labelled(cx, path, tokenizer, reading_of(opts, seq), labels);
}

/* Says what to do if the error that is held is that a part of the file is too small. */
static void advise_on_part(sn_ctx *cx, const sn_corpus *file, double from, double to,
                           bool to_train_on)
{
    if (sn_error(cx) != SN_ERR_SHAPE)
        return;
    if (file->records) {
        sn_error_clear(cx);
        int64_t count = sn_records_used(file->records);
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

sn_data *sn_corpus_part(sn_ctx *cx, const sn_corpus *file, double from, double to, bool to_train_on)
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

static void announce_shorter_windows(sn_ctx *cx, sn_module *model, const sn_corpus *file)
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
    const char *const *labels = model ? sn_labels_in(cx, model->config) : NULL;
    if (labels) {
        sn_labelled *records = sn_open_labelled(cx, model, path, &given, labels);
        return sn_scope_keep(cx, scope, sn_labelled_data(cx, records, 0, false));
    }
    sn_check_predicts_tokens(cx, model);
    sn_corpus file =
        sn_open_corpus(cx, model, path, sn_kind_of_data(cx, path, &given), &given, false);
    if (file.records)
        sn_announce_other_style(cx, sn_module_config(cx, model), sn_records_chats(file.records),
                                sn_records_used(file.records));
    if (given.seq == 0 && file.ids)
        announce_shorter_windows(cx, model, &file);
    return sn_scope_keep(cx, scope, sn_corpus_part(cx, &file, 0, 1, false));
}

sn_reading sn_reading_of_lines(sn_ctx *cx, const char *path, sn_lm_data_opts opts)
{
    sn_check_range(cx, "data", "format", opts.format, 0, SN_FORMAT_TSV);
    if (opts.format == SN_FORMAT_DEFAULT && !is_named_as_records(path))
        opts.format = SN_FORMAT_TEXT;
    if (opts.format == SN_FORMAT_TEXT)
        refuse_fields(cx, path, &opts);
    return reading_of(&opts, 0);
}

sn_tensors sn_lm_prompts_read_sized(sn_ctx *cx, sn_module *model, const char *path,
                                    const sn_lm_data_opts *opts, size_t size)
{
    const char *what = "prompts";
    sn_lm_data_opts given;
    if (!SN_READ_OPTS(cx, what, given, opts, size) || !SN_GIVEN(cx, what, path))
        return (sn_tensors){0};
    if (!SN_CHECK(cx, !given.seq && !given.label_field && !given.pair_field, SN_ERR_ARGUMENT,
                  "%s: seq, label_field and pair_field do not apply", what))
        return (sn_tensors){0};
    sn_reading reading = sn_reading_of_lines(cx, path, given);
    sn_records_codec codec = sn_records_codec_of(cx, model, sn_lm_tokenizer(cx, model));
    sn_prompts prompts = sn_encode_prompts(cx, path, codec, reading);
    if (sn_ok(cx))
        sn_announce_other_style(cx, sn_module_config(cx, model), prompts.chats, prompts.ids.count);
    return prompts.ids;
}
