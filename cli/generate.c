/* `sennit generate`: continuing a prompt, and printing the text as it comes. */
#include "base/split.h"
#include "base/utf8.h"
#include "cli/cli.h"

#include <string.h>
#include <unistd.h>

#define DEFAULT_TOKENS 200

typedef struct generate_options {
    const char *prompt, *ids, *system, *base, *chat_template;
    int64_t tokens, seq, segment, top_k, seed;
    double temperature, top_p;
    bool chat, slide, ignore_end, greedy, profile;
} generate_options;

#define OPTIONS generate_options
static const flag flags[] = {
    GROUP("prompt"),
    FLAG("prompt", prompt, TEXT, "TEXT", "the text to continue"),
    FLAG("ids", ids, TEXT, "1,2,3", "or its ids"),
    FLAG("chat", chat, SWITCH, NULL, "the prompt is a user's message; print the answer alone"),
    FLAG("system", system, TEXT, "TEXT", "the chat's system message; default: the model's"),
    FLAG("tokens", tokens, POSITIVE, "N", "the most new tokens; default 200"),
    FLAG("seq", seq, POSITIVE, "N", "a longer length for a model without learned positions"),
    FLAG("slide", slide, SWITCH, NULL, "go on past the model's length, by sliding its window"),
    FLAG("ignore-end", ignore_end, SWITCH, NULL, "go on past the model's end token"),
    SEGMENT_FLAG,
    PROFILE_FLAG,
    GROUP("model"),
    BASE_FLAG(base),
    TEMPLATE_FLAG(chat_template),
    GROUP("sampling"),
    FLAG("greedy", greedy, SWITCH, NULL, "always take the likeliest token"),
    FLAG("temperature", temperature, REAL, "T", "default 1; 0 is greedy"),
    FLAG("top-k", top_k, POSITIVE, "K", "sample among the K likeliest"),
    FLAG("top-p", top_p, REAL, "P", "and among the fewest that hold probability P"),
    FLAG("seed", seed, NATURAL, "N", "default 0"),
    {0},
};

/* The prompt */

static void check_flags(sn_ctx *cx, args *call)
{
    const generate_options *options = call->options;
    exclude(cx, call, "prompt", SN_NAMES("ids"));
    exclude(cx, call, "chat", SN_NAMES("ids"));
    if (options->system && !options->chat)
        misuse(cx, call, "--system needs --chat");
    if (options->chat_template && !options->chat)
        misuse(cx, call, "--chat-template needs --chat");
    exclude(cx, call, "greedy", SN_NAMES("temperature", "top-k", "top-p"));
    if (options->temperature == SN_ZERO && (options->top_k != 0 || options->top_p != 0))
        misuse(cx, call, "--temperature 0 is greedy, and does not go with --top-k or --top-p");
    if (options->top_p == SN_ZERO || options->top_p > 1)
        misuse(cx, call, "--top-p must be above 0, and at most 1");
    const char *text = options->ids ? options->ids : options->prompt;
    if (!text || *text == '\0')
        misuse(cx, call, "give a prompt that is not empty, with --prompt TEXT or --ids 1,2,3");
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
    const char *const *messages = SN_NAMES("system", options->system, "user", options->prompt);
    const char *const *from_user = SN_NAMES("user", options->prompt);
    sn_tensor *ids = sn_chat_prompt_ids(cx, model, options->system ? messages : from_user);
    sn_error_within(cx, where);
    if (sn_error(cx) == SN_ERR_UNSUPPORTED)
        sn_error_advise(cx, "without --chat, the prompt is continued as it is");
    return ids;
}

static sn_tensor *encode_prompt(sn_ctx *cx, const args *call, sn_module *model,
                                const sn_tokenizer *tokenizer)
{
    const generate_options *options = call->options;
    if (options->chat)
        return chat_ids(cx, call, model);
    sn_encode_opts opts = {.start = true};
    return sn_encode(cx, tokenizer, options->prompt, (int64_t)strlen(options->prompt), &opts);
}

static void check_prompt(sn_ctx *cx, const generate_options *options, sn_module *model,
                         sn_tensor *prompt)
{
    const char *flag_name = options->ids ? "--ids" : "--prompt";
    const sn_dict *config = sn_module_config(cx, model);
    int64_t longest = sn_lm_max_length(cx, model);
    int64_t vocab = sn_dict_int(cx, config, "vocab");
    int64_t count = sn_tensor_count(prompt);
    if (longest == INT64_MAX && options->slide)
        sn_notice(cx,
                  "--slide shows the model only its last %s tokens; without it, this one goes on "
                  "and forgets less",
                  value_text(cx, config, "seq"));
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
        if (options->prompt && !is_byte)
            sn_error_advise(cx, "give the model the tokenizer.json that belongs to its weights");
    }
}

/* The new text */

typedef struct printer {
    sn_tokenizer *tokenizer; /* NULL if the ids have no text, and are shown themselves */
    sn_decoder *decoder;
    sn_tensor *end_ids;  /* which are not shown */
    sn_buffer *gathered; /* the text so far, for --json; NULL if it is printed at once */
    int64_t shown_ids;
    bool met_end;
} printer;

/* A model's words must not steer a terminal. Is false if nobody reads any more. */
static bool emit(sn_ctx *cx, const printer *out, const char *text, int64_t count)
{
    if (out->gathered)
        sn_append_bytes(cx, out->gathered, text, count);
    else if (isatty(STDOUT_FILENO))
        fputs(sn_printable_prose(cx, text, count), stdout);
    else
        fwrite(text, 1, (size_t)count, stdout);
    return fflush(stdout) == 0;
}

static bool emit_decoded(sn_ctx *cx, const printer *out, int32_t id)
{
    if (!out->tokenizer)
        return true;
    int64_t count;
    const char *text = sn_decoder_push(cx, out->decoder, id, &count);
    return emit(cx, out, text, count);
}

static bool is_end_token(sn_ctx *cx, const printer *out, int32_t id)
{
    for (int64_t i = 0; i < sn_tensor_count(out->end_ids); i++)
        if (sn_item(cx, sn_select(cx, out->end_ids, 0, i)) == id)
            return true;
    return false;
}

static bool on_token(sn_ctx *cx, void *state, int64_t row, int32_t id)
{
    (void)row;
    printer *out = state;
    if (is_end_token(cx, out, id)) {
        out->met_end = true;
        return false;
    }
    if (id < sn_tokenizer_size(out->tokenizer))
        return emit_decoded(cx, out, id);
    const char *number = sn_format(cx, "<%" PRId32 ">", id); /* it has no text */
    if (!out->tokenizer)
        number = sn_format(cx, "%s%" PRId32, out->shown_ids > 0 ? " " : "", id);
    out->shown_ids++;
    return emit(cx, out, number, (int64_t)strlen(number));
}

static printer new_printer(sn_ctx *cx, const args *call, sn_module *model, sn_tokenizer *tokenizer)
{
    const generate_options *options = call->options;
    const sn_dict *config = sn_module_config(cx, model);
    printer out = {.tokenizer = tokenizer, .end_ids = sn_arange(cx, SN_I32, 0)};
    if (tokenizer)
        out.decoder = sn_decoder_new(cx, out.tokenizer);
    if (sn_dict_kind(config, SN_END_IDS) && !options->ignore_end)
        out.end_ids = sn_dict_tensor(cx, config, SN_END_IDS);
    if (call->json)
        out.gathered = sn_buffer_new(cx);
    return out;
}

/* The decoder sees the prompt too, so that it keeps a space that the new text starts with. */
static void follow_prompt(sn_ctx *cx, const printer *out, const char *text, sn_tensor *ids)
{
    sn_decoder_push(cx, out->decoder, (int32_t)sn_item(cx, sn_select(cx, ids, 0, -1)), NULL);
    sn_decoder_push(cx, out->decoder, SN_DECODER_FLUSH, NULL);
    if (!out->gathered)
        emit(cx, out, text, (int64_t)strlen(text));
}

static void print_result(sn_ctx *cx, sn_tensor *ids, const printer *out)
{
    int64_t count = sn_tensor_count(ids);
    int32_t *values = sn_array(cx, count, sizeof *values);
    if (sn_tensor_read(cx, ids, SN_I32, values, count) != SN_OK)
        return;
    json_t *result = new_result(cx);
    json_t *list = sn_json_set(cx, result, "ids", json_array());
    for (int64_t i = 0; i < count; i++)
        sn_json_append(cx, list, json_integer(values[i]));
    const sn_buffer *text = out->gathered;
    sn_json_set(cx, result, "text",
                out->tokenizer ? sn_json_bytes(cx, text->text, text->length) : json_null());
    print_json(cx, result);
}

static sn_generate_opts generate_opts(const generate_options *options, printer *out)
{
    return (sn_generate_opts){
        .tokens = sn_int_or(options->tokens, DEFAULT_TOKENS),
        .temperature = sn_real_value(options->temperature),
        .top_k = options->top_k,
        .top_p = options->top_p,
        .end_ids = out->end_ids,
        .on_token = on_token,
        .state = out,
        .slide = options->slide,
        .greedy = options->greedy || options->temperature == SN_ZERO,
    };
}

static int run(sn_ctx *cx, args *call)
{
    const generate_options *options = call->options;
    check_flags(cx, call);
    if (!sn_ok(cx))
        return EXIT_USAGE;
    sn_tensor *prompt = options->ids ? parse_ids(cx, call, options->ids) : NULL;
    sn_lm_open_opts how = {
        .seq = options->seq, .base = options->base, .chat_template = options->chat_template};
    sn_module *model = open_model(cx, call, how, options->segment);
    if (!model)
        return EXIT_FAILED;
    int64_t own_seq = sn_dict_int(cx, sn_module_config(cx, model), "seq");
    if (options->seq != 0 && options->seq < own_seq)
        return misuse(cx, call,
                      "--seq can only raise the model's length, which is %" PRId64
                      "; --tokens limits the text",
                      own_seq);
    sn_tokenizer *tokenizer = model_tokenizer(cx, model, options->prompt != NULL);
    sn_error_within(cx, call->operands[0]);
    if (options->prompt)
        prompt = encode_prompt(cx, call, model, tokenizer);
    check_prompt(cx, options, model, prompt);
    printer out = new_printer(cx, call, model, tokenizer);
    if (!sn_ok(cx))
        return EXIT_FAILED;
    if (options->prompt && !options->chat)
        follow_prompt(cx, &out, options->prompt, prompt);

    sn_set_seed(cx, (uint64_t)sn_int_value(options->seed));
    if (options->profile)
        sn_profile_begin(cx);
    sn_generate_opts opts = generate_opts(options, &out);
    sn_tensor *new_ids;
    sn_generate(cx, model, SN_TENSORS(prompt), &new_ids, &opts);
    emit_decoded(cx, &out, SN_DECODER_FLUSH);
    if (call->json)
        print_result(cx, new_ids, &out);
    else
        putchar('\n');
    fflush(stdout); /* so that a notice starts on a line of its own */

    bool is_full = sn_tensor_count(prompt) + sn_tensor_count(new_ids) > sn_lm_max_length(cx, model);
    if (sn_tensor_count(new_ids) < opts.tokens && !out.met_end && is_full)
        sn_notice(cx, "stopped after %s, at the model's length of %s; --slide goes on",
                  sn_counted(cx, sn_tensor_count(new_ids), "token"),
                  value_text(cx, sn_module_config(cx, model), "seq"));
    if (options->profile)
        sn_profile_end(cx, stderr);
    return 0;
}

const command generate_command = {
    .name = "generate",
    .operands = "MODEL (--prompt TEXT | --ids 1,2,3)",
    .summary = "Continue a prompt.",
    .example = "sennit generate run --prompt 'ROMEO:' --tokens 400 --slide --temperature 0.8",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(generate_options),
    .ranked = true,
    .run = run,
};
