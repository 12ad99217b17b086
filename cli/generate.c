/* `sennit generate`: continuing a prompt and printing the text as it comes, or answering a file. */
#include "base/split.h"
#include "cli/sampling.h"

#include <string.h>

#define DEFAULT_TOKENS 200
#define DEFAULT_BATCH 16

typedef struct generate_options {
    const char *prompt, *ids, *prompts, *base, *chat_template;
    int64_t seq, segment, batch;
    sn_lm_data_opts data;
    sampling_options sampling;
    sn_weights weights;
    bool slide, ignore_end, model_settings, profile;
} generate_options;

#define OPTIONS generate_options
static const flag flags[] = {
    GROUP("prompt"),
    FLAG("prompt", prompt, TEXT, "TEXT", "the text to continue"),
    FLAG("ids", ids, TEXT, "1,2,3", "or its ids"),
    FLAG("prompts", prompts, PATH, "FILE",
         "or a prompt on each line, or in each record; prints a line for each"),
    FLAG("batch", batch, POSITIVE, "N", "prompts of that file to answer at a time; default 16"),
    FLAG("tokens", sampling.tokens, POSITIVE, "N", "the most new tokens; default 200"),
    FLAG("seq", seq, POSITIVE, "N", "a longer length for a model without learned positions"),
    FLAG("slide", slide, SWITCH, NULL, "go on past the model's length, by sliding its window"),
    FLAG("ignore-end", ignore_end, SWITCH, NULL, "go on past the model's end token"),
    SEGMENT_FLAG,
    PROFILE_FLAG,
    DATA_FLAGS(data),
    GROUP("model"),
    BASE_FLAG(base),
    READ_WEIGHTS_FLAG,
    TEMPLATE_FLAG(chat_template),
    GROUP("sampling"),
    SAMPLING_FLAGS,
    FLAG("model-settings", model_settings, SWITCH, NULL,
         "take the defaults from the model's generation_config.json"),
    {0},
};

/* The prompt */

static void check_flags(sn_ctx *cx, args *call)
{
    const generate_options *options = call->options;
    const char *const *for_files = SN_NAMES("prompts", "batch", "format", "text-field",
                                            "prompt-field", "completion-field", "messages-field");
    exclude(cx, call, "prompt", SN_NAMES("ids"));
    exclude(cx, call, "prompt", for_files);
    exclude(cx, call, "ids", for_files);
    exclude(cx, call, "chat", SN_NAMES("ids"));
    check_sampling_flags(cx, call, &options->sampling);
    if (options->prompts)
        return;
    if (options->data.system && !options->data.chat)
        misuse(cx, call, "--system needs --chat");
    if (options->chat_template && !options->data.chat)
        misuse(cx, call, "--chat-template needs --chat");
    const char *text = options->ids ? options->ids : options->prompt;
    if (!text || *text == '\0')
        misuse(
            cx, call,
            "give a prompt that is not empty, with --prompt TEXT or --ids 1,2,3, or a file of them "
            "with --prompts");
}

/* A comma may follow the last. */
static sn_tensor *parse_ids(sn_ctx *cx, args *call, const char *list)
{
    const char *const *words = sn_split_names(cx, list, ',');
    int32_t *ids = sn_array(cx, (int64_t)strlen(list), sizeof *ids);
    int64_t count = 0;
    for (const char *const *word = words; *word && sn_ok(cx); word++) {
        if (**word == '\0' && !word[1])
            break;
        int64_t id;
        if (sn_parse_int(*word, &id) && id >= 0 && id <= INT32_MAX)
            ids[count++] = (int32_t)id;
        else
            misuse(cx, call, "--ids takes whole numbers from 0 with commas between, not \"%s\"",
                   list);
    }
    return sn_tensor_new(cx, SN_I32, SN_DIMS(count), ids);
}

static sn_tensor *chat_ids(sn_ctx *cx, const args *call, sn_module *model)
{
    const generate_options *options = call->options;
    const char *where = sn_format(cx, "--chat on %s", call->operands[0]);
    if (!sn_ok(cx))
        return NULL;
    const char *const *messages = SN_NAMES("system", options->data.system, "user", options->prompt);
    const char *const *from_user = SN_NAMES("user", options->prompt);
    sn_tensor *ids = sn_chat_prompt_ids(cx, model, options->data.system ? messages : from_user);
    sn_error_within(cx, where);
    if (sn_error(cx) == SN_ERR_UNSUPPORTED)
        sn_error_advise(cx, "without --chat, the prompt is continued as it is");
    return ids;
}

static sn_tensor *encode_prompt(sn_ctx *cx, const args *call, sn_module *model,
                                const sn_tokenizer *tokenizer)
{
    const generate_options *options = call->options;
    announce_other_style(cx, model, options->data.chat);
    if (options->data.chat)
        return chat_ids(cx, call, model);
    sn_encode_opts opts = {.start = true};
    return sn_encode(cx, tokenizer, options->prompt, (int64_t)strlen(options->prompt), &opts);
}

static void check_prompt(sn_ctx *cx, const generate_options *options, sn_module *model,
                         sn_tensor *prompt, const char *flag_name)
{
    const sn_dict *config = sn_module_config(cx, model);
    int64_t longest = sn_lm_max_length(cx, model);
    int64_t vocab = sn_dict_int(cx, config, "vocab");
    int64_t count = sn_tensor_count(prompt);
    if (count == 0)
        sn_fail(cx, SN_ERR_SHAPE, "%s gives no tokens", flag_name);
    if (count > longest && !options->slide)
        sn_fail(cx, SN_ERR_SHAPE,
                "%s has %s, but the model takes at most %" PRId64 "; shorten it, or add --slide",
                flag_name, sn_counted(cx, count, "token"), longest);

    int32_t *ids = sn_array(cx, count, sizeof *ids);
    sn_tensor_read(cx, prompt, SN_I32, ids, count);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        if (ids[i] < vocab)
            continue;
        sn_fail(cx, SN_ERR_RANGE,
                "%s has the id %" PRId32 ", which is outside the vocabulary of %" PRId64, flag_name,
                ids[i], vocab);
        bool is_byte = ids[i] <= UINT8_MAX;
        if (!options->ids && !is_byte)
            sn_error_advise(cx, "give the model the tokenizer.json that belongs to its weights");
    }
}

/* The new text */

typedef struct printer {
    bool has_text;        /* if not, the ids are shown themselves */
    sn_tensor *end_ids;   /* which are not shown */
    sn_buffer **gathered; /* [rows]: their texts so far; NULL if the text is printed at once */
    int64_t shown_ids;
} printer;

static bool on_text(sn_ctx *cx, void *state, int64_t row, const char *text, int64_t count)
{
    const printer *out = state;
    if (!out->gathered)
        return print_words(cx, text, count);
    sn_append_bytes(cx, out->gathered[row], text, count);
    return true;
}

static bool is_end_token(sn_ctx *cx, const printer *out, int32_t id)
{
    for (int64_t i = 0; i < sn_tensor_count(out->end_ids); i++)
        if (sn_item(cx, sn_select(cx, out->end_ids, 0, i)) == id)
            return true;
    return false;
}

static bool show_id(sn_ctx *cx, void *state, int64_t row, int32_t id)
{
    printer *out = state;
    if (is_end_token(cx, out, id))
        return true;
    const char *number = sn_format(cx, "%s%" PRId32, out->shown_ids > 0 ? " " : "", id);
    out->shown_ids++;
    return on_text(cx, out, row, number, (int64_t)strlen(number));
}

static void gather_rows(sn_ctx *cx, printer *out, int64_t rows)
{
    out->gathered = sn_array(cx, rows, sizeof(sn_buffer *));
    for (int64_t row = 0; out->gathered && row < rows; row++)
        out->gathered[row] = sn_buffer_new(cx);
}

static void print_as_json(sn_ctx *cx, sn_tensor *ids, const printer *out, int64_t row)
{
    int64_t count = sn_tensor_count(ids);
    int32_t *values = sn_array(cx, count, sizeof *values);
    if (sn_tensor_read(cx, ids, SN_I32, values, count) != SN_OK)
        return;
    json_t *result = new_result(cx);
    json_t *list = sn_json_set(cx, result, "ids", json_array());
    for (int64_t i = 0; i < count; i++)
        sn_json_append(cx, list, json_integer(values[i]));
    const sn_buffer *text = out->gathered[row];
    sn_json_set(cx, result, "text",
                out->has_text ? sn_json_bytes(cx, text->text, text->length) : json_null());
    print_json(cx, result);
}

static void print_on_one_line(sn_ctx *cx, const sn_buffer *text)
{
    sn_buffer *line = sn_buffer_new(cx);
    for (int64_t i = 0; i < text->length; i++) {
        if (text->text[i] == '\n' || text->text[i] == '\r')
            sn_append(cx, line, "%s", text->text[i] == '\n' ? "\\n" : "\\r");
        else
            sn_append_bytes(cx, line, &text->text[i], 1);
    }
    sn_append(cx, line, "\n");
    if (sn_ok(cx))
        print_words(cx, line->text, line->length);
}

static sn_generate_opts generate_opts(sn_ctx *cx, const generate_options *options, sn_module *model,
                                      printer *out)
{
    const sn_dict *config = sn_module_config(cx, model);
    bool ends = sn_dict_kind(config, SN_END_IDS) && !options->ignore_end;
    out->end_ids = ends ? sn_dict_tensor(cx, config, SN_END_IDS) : sn_arange(cx, SN_I32, 0);
    sn_generate_opts opts =
        sampling_opts(cx, &options->sampling, model, options->model_settings, DEFAULT_TOKENS);
    opts.end_ids = out->end_ids;
    opts.slide = options->slide;
    opts.state = out;
    if (out->has_text)
        opts.on_text = on_text;
    else
        opts.on_token = show_id;
    return opts;
}

/* Did the row end only because the model's length was full? */
static bool ran_out(sn_ctx *cx, sn_module *model, const sn_generate_opts *opts, sn_tensor *prompt,
                    sn_tensor *new_ids)
{
    int64_t count = sn_tensor_count(new_ids);
    if (count == 0 || count == opts->tokens || opts->slide)
        return false;
    int32_t last_id = (int32_t)sn_item(cx, sn_select(cx, new_ids, 0, -1));
    bool is_full = sn_tensor_count(prompt) + count > sn_lm_max_length(cx, model);
    return is_full && !is_end_token(cx, opts->state, last_id);
}

/* One prompt, or a file */

static void continue_prompt(sn_ctx *cx, const args *call, sn_module *model, sn_tensor *prompt)
{
    const generate_options *options = call->options;
    sn_tokenizer *tokenizer = model_tokenizer(cx, model, options->prompt != NULL);
    sn_error_within(cx, call->operands[0]);
    if (options->prompt)
        prompt = encode_prompt(cx, call, model, tokenizer);
    check_prompt(cx, options, model, prompt, options->ids ? "--ids" : "--prompt");
    printer out = {.has_text = tokenizer != NULL};
    sn_generate_opts opts = generate_opts(cx, options, model, &out);
    if (call->json)
        gather_rows(cx, &out, 1);
    if (sn_lm_labels(cx, model))
        sn_fail(cx, SN_ERR_STATE,
                "the model is a classifier, and predicts no tokens; use `sennit classify`");
    if (!sn_ok(cx))
        return;
    if (options->prompt && !options->data.chat && !call->json)
        print_words(cx, options->prompt, (int64_t)strlen(options->prompt));

    sn_tensor *new_ids;
    sn_generate(cx, model, SN_TENSORS(prompt), &new_ids, &opts);
    if (call->json)
        print_as_json(cx, new_ids, &out, 0);
    else
        putchar('\n');
    fflush(stdout); /* so that a notice starts on a line of its own */
    if (ran_out(cx, model, &opts, prompt, new_ids))
        sn_notice(cx, "stopped after %s, at the model's length of %s; --slide goes on",
                  sn_counted(cx, sn_tensor_count(new_ids), "token"),
                  value_text(cx, sn_module_config(cx, model), "seq"));
}

/* Returns how many of the answers ran into the model's length. */
static int64_t answer_batch(sn_ctx *cx, const args *call, sn_module *model, sn_tensors prompts,
                            const sn_generate_opts *opts)
{
    printer *out = opts->state;
    gather_rows(cx, out, prompts.count);
    sn_tensor **answers = sn_array(cx, prompts.count, sizeof(sn_tensor *));
    sn_generate(cx, model, prompts, answers, opts);
    int64_t cut = 0;
    for (int64_t row = 0; row < prompts.count && sn_ok(cx); row++) {
        if (call->json)
            print_as_json(cx, answers[row], out, row);
        else
            print_on_one_line(cx, out->gathered[row]);
        if (ran_out(cx, model, opts, prompts.at[row], answers[row]))
            cut++;
    }
    fflush(stdout);
    return cut;
}

static void answer_file(sn_ctx *cx, args *call, sn_module *model)
{
    const generate_options *options = call->options;
    sn_tensors prompts = sn_lm_prompts_read(cx, model, options->prompts, &options->data);
    blame_flags(cx, call);
    printer out = {.has_text = true};
    sn_generate_opts opts = generate_opts(cx, options, model, &out);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < prompts.count && sn_ok(cx); i++) {
        const char *name = sn_format(cx, "%s: prompt %" PRId64, options->prompts, i + 1);
        check_prompt(cx, options, model, prompts.at[i], name);
        sn_scope_close(cx, scope);
    }

    int64_t batch = sn_imin(sn_int_or(options->batch, DEFAULT_BATCH), prompts.count);
    int64_t cut = 0;
    for (int64_t first = 0; first < prompts.count && sn_ok(cx) && !ferror(stdout); first += batch) {
        sn_tensors some = {.count = sn_imin(batch, prompts.count - first),
                           .at = prompts.at + first};
        cut += answer_batch(cx, call, model, some, &opts);
        sn_scope_close(cx, scope);
    }
    if (cut > 0)
        sn_notice(cx, "%s stopped at the model's length; --slide goes on",
                  sn_counted(cx, cut, "answer"));
}

static int run(sn_ctx *cx, args *call)
{
    const generate_options *options = call->options;
    check_flags(cx, call);
    if (!sn_ok(cx))
        return EXIT_USAGE;
    sn_tensor *ids = options->ids ? parse_ids(cx, call, options->ids) : NULL;
    sn_lm_open_opts how = {.seq = options->seq,
                           .base = options->base,
                           .weights = options->weights,
                           .chat_template = options->chat_template};
    sn_module *model = open_model(cx, call, how, options->segment);
    if (!model)
        return EXIT_FAILED;
    int64_t own_seq = sn_dict_int(cx, sn_module_config(cx, model), "seq");
    if (options->seq != 0 && options->seq < own_seq)
        return misuse(cx, call,
                      "--seq can only raise the model's length, which is %" PRId64
                      "; --tokens limits the text",
                      own_seq);
    if (options->slide && sn_lm_max_length(cx, model) == INT64_MAX)
        sn_notice(cx,
                  "--slide shows the model only its last %" PRId64
                  " tokens; without it, this one goes on and forgets less",
                  own_seq);

    if (options->profile)
        sn_profile_begin(cx);
    if (options->prompts)
        answer_file(cx, call, model);
    else
        continue_prompt(cx, call, model, ids);
    if (options->profile && sn_ok(cx))
        sn_profile_end(cx, stderr);
    return 0;
}

const command generate_command = {
    .name = "generate",
    .operands = "MODEL (--prompt TEXT | --ids 1,2,3 | --prompts FILE)",
    .summary = "Continue a prompt, or each of a file.",
    .example = "sennit generate run --prompt 'ROMEO:' --tokens 400 --slide --temperature 0.8",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(generate_options),
    .ranked = true,
    .run = run,
};
