/* `sennit eval`: a model's loss on a file. */
#include "base/os.h"
#include "cli/confusion.h"
#include "cli/mistakes.h"
#include "cli/texts.h"

#include <math.h>

#define TOKENS_PER_BATCH 2048
#define USUAL_TEXT_TOKENS 64 /* of a classifier's records */

/* Seconds before the progress is first shown, and between its updates. */
#define TERMINAL_INTERVAL 0.5
#define FILE_INTERVAL 10

typedef struct eval_options {
    sn_lm_data_opts data;
    const char *base, *chat_template, *mistakes;
    int64_t batch, segment;
    sn_weights weights;
    bool profile, quiet;
} eval_options;

#define OPTIONS eval_options
static const flag flags[] = {
    GROUP("scoring"),
    FLAG("seq", data.seq, POSITIVE, "N",
         "tokens in a window, to which records are cut; default: the model's, and at most 8192 "
         "for a Hugging Face model"),
    FLAG("batch", batch, POSITIVE, "N", "windows to score at a time; default: 2,048 tokens' worth"),
    FLAG("mistakes", mistakes, PATH, "FILE",
         "write each wrong record there as JSON, with the model's answer"),
    SEGMENT_FLAG,
    PROFILE_FLAG,
    FLAG("quiet", quiet, SWITCH, NULL, "show no progress"),
    GROUP("model"),
    BASE_FLAG(base),
    READ_WEIGHTS_FLAG,
    TEMPLATE_FLAG(chat_template),
    DATA_FLAGS(data),
    LABEL_FLAGS(data),
    {0},
};

typedef struct progress {
    bool on_terminal, shown;
    double began_at, shown_at;
} progress;

static void show_progress(sn_ctx *cx, void *state, double done)
{
    (void)cx;
    progress *line = state;
    double now = sn_seconds();
    if (now - line->shown_at < (line->on_terminal ? TERMINAL_INTERVAL : FILE_INTERVAL))
        return;
    line->shown_at = now;
    line->shown = true;
    double seconds_left = (now - line->began_at) * (1 - done) / done;
    fprintf(stderr, "scored %2.0f%%, %.0f s left%s", 100 * done, seconds_left,
            line->on_terminal ? SN_CLEAR_TO_END "\r" : "\n");
}

static const sn_dict *score(sn_ctx *cx, const eval_options *options, sn_module *model,
                            sn_data *data)
{
    int64_t seq = sn_int_or(options->data.seq, sn_dict_int(cx, sn_module_config(cx, model), "seq"));
    if (sn_lm_labels(cx, model))
        seq = sn_imin(seq, USUAL_TEXT_TOKENS);
    progress line = {.on_terminal = sn_terminal_width(stderr) > 0,
                     .began_at = sn_seconds(),
                     .shown_at = sn_seconds()};
    sn_evaluate_opts scoring = {
        .batch = sn_int_or(options->batch, sn_ceil_div(TOKENS_PER_BATCH, sn_imax(seq, 1))),
        .on_progress = options->quiet ? NULL : show_progress,
        .progress_state = &line,
    };
    const sn_dict *results = sn_evaluate(cx, model, data, &scoring);
    if (line.shown && line.on_terminal)
        fputs(SN_CLEAR_TO_END, stderr);
    return results;
}

static void check_results(sn_ctx *cx, const args *call, const sn_dict *results)
{
    if (!results)
        return;
    const char *model = call->operands[0];
    const char *data = call->operands[1];
    if (sn_dict_real(cx, results, "weight") == 0)
        sn_fail(cx, SN_ERR_STATE, "%s: nothing in it was scored, so there is no loss", data);
    else if (!isfinite(sn_dict_real(cx, results, "loss")))
        sn_fail(cx, SN_ERR_RANGE,
                "%s: its loss on %s is not finite, so its weights are too large or no numbers; if "
                "its training diverged, take an earlier checkpoint",
                model, data);
}

static bool has_records(const sn_dict *results)
{
    return sn_dict_kind(results, "exact_match") != SN_KIND_ABSENT;
}

static void print_as_json(sn_ctx *cx, const sn_dict *results)
{
    json_t *result = new_result(cx);
    put_number(cx, result, "loss", sn_dict_real(cx, results, "loss"));
    put_number(cx, result, "tokens", sn_dict_real(cx, results, "weight"));
    put_number(cx, result, "perplexity", sn_dict_real(cx, results, "perplexity"));
    put_number(cx, result, "accuracy", sn_dict_real(cx, results, "accuracy"));
    if (has_records(results)) {
        put_number(cx, result, "records", sn_dict_real(cx, results, "scored_records"));
        put_number(cx, result, "exact_match", sn_dict_real(cx, results, "exact_match"));
    }
    print_json(cx, result);
}

static void print_exact_match(sn_ctx *cx, const sn_dict *results)
{
    int64_t records = (int64_t)sn_dict_real(cx, results, "scored_records");
    double share = sn_dict_real(cx, results, "exact_match");
    if (records == 0)
        puts("no exact match, for every record was cut; give a longer --seq");
    else
        printf("exact match %.1f%%: %s of %s\n", 100 * share,
               sn_count_text(cx, llround(share * (double)records)),
               sn_counted(cx, records, "record"));
}

static void print_summary(sn_ctx *cx, const sn_dict *results)
{
    if (has_records(results))
        print_exact_match(cx, results);
    int64_t tokens = (int64_t)sn_dict_real(cx, results, "weight");
    printf("loss %.4f nats per token, perplexity %.2f, %saccuracy %.1f%%, over %s\n",
           sn_dict_real(cx, results, "loss"), sn_dict_real(cx, results, "perplexity"),
           has_records(results) ? "token " : "", 100 * sn_dict_real(cx, results, "accuracy"),
           sn_counted(cx, tokens, "token"));
}

static void check_mistakes_flag(sn_ctx *cx, args *call, sn_data *data, const char *path)
{
    if (!sn_dict_kind(sn_data_fetch(cx, data, (int64_t[]){0}, 1), "record"))
        misuse(cx, call, "--mistakes is for records, and %s is not read as such",
               call->operands[1]);
    for (int i = 0; i < call->operand_count; i++)
        if (sn_same_file(path, call->operands[i]))
            misuse(cx, call, "--mistakes %s would overwrite an input; choose another name", path);
    if (sn_is_folder(path) || !sn_is_folder(sn_folder_of(cx, path)))
        misuse(cx, call, "--mistakes %s must be a file in a folder that exists", path);
    if (sn_exists(path) && !sn_is_regular_file(path))
        misuse(cx, call, "--mistakes %s is no regular file; give the name of one", path);
    if (sn_ok(cx) && holds_other_content(cx, path, MISTAKES_START))
        misuse(cx, call, "--mistakes %s exists and is no list of mistakes; choose another name",
               path);
}

static int run(sn_ctx *cx, args *call)
{
    const eval_options *options = call->options;
    sn_lm_open_opts how = {.seq = options->data.seq,
                           .base = options->base,
                           .weights = options->weights,
                           .chat_template = options->chat_template};
    sn_module *model = open_model(cx, call, how, options->segment);
    if (!model)
        return EXIT_FAILED;
    announce_trained_field(cx, model, options->data.text_field);
    sn_data *data = sn_lm_data_open(cx, model, call->operands[1], &options->data);
    blame_flags(cx, call);
    if (data && options->mistakes)
        check_mistakes_flag(cx, call, data, options->mistakes);
    if (!sn_ok(cx))
        return EXIT_FAILED;

    if (options->profile)
        sn_profile_begin(cx);
    const sn_dict *results = score(cx, options, model, data);
    check_results(cx, call, results);
    if (!sn_ok(cx))
        return EXIT_FAILED;
    bool classifies = sn_dict_kind(results, SN_CONFUSION) != SN_KIND_ABSENT;
    if (classifies)
        print_classes(cx, call, model, results);
    else if (call->json)
        print_as_json(cx, results);
    else
        print_summary(cx, results);
    if (options->profile)
        sn_profile_end(cx, stderr);
    if (!options->mistakes)
        return 0;
    fflush(stdout);
    int64_t count = classifies ? write_wrong_labels(cx, model, data, options->mistakes)
                               : write_mistakes(cx, model, data, options->mistakes);
    if (sn_ok(cx))
        sn_notice(cx, "%s in %s", sn_counted(cx, count, "mistake"), options->mistakes);
    return 0;
}

const command eval_command = {
    .name = "eval",
    .operands = "MODEL DATA",
    .summary = "Score a model on a file: its loss, and how many records it gets right.",
    .example = "sennit eval run held-out.txt",
    .min_operands = 2,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(eval_options),
    .ranked = true,
    .run = run,
};
