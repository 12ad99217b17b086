#include "base/os.h"
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

static const flag flags[] = {
    {"prompt", HEADING, ONCE, NULL, NULL, NULL},
    {"prompt", TEXT, ONCE, "TEXT", NULL, "the text to continue"},
    {"ids", TEXT, ONCE, "1,2,3", NULL, "or its ids"},
    {"chat", SWITCH, ONCE, NULL, NULL, "the prompt is a user's message; print the answer alone"},
    {"system", TEXT, ONCE, "TEXT", NULL, "the chat's system message; default: the model's"},
    {"tokens", POSITIVE, ONCE, "N", "200", "the most new tokens"},
    {"slide", SWITCH, ONCE, NULL, NULL, "go on past the model's length, by sliding its window"},
    {"ignore-end", SWITCH, ONCE, NULL, NULL, "go on past the model's end token"},
    PROFILE_FLAG,
    {"sampling", HEADING, ONCE, NULL, NULL, NULL},
    {"greedy", SWITCH, ONCE, NULL, NULL, "always take the likeliest token"},
    {"temperature", REAL, ONCE, "T", NULL, "default 1; 0 is greedy"},
    {"top-k", POSITIVE, ONCE, "K", NULL, "sample among the K likeliest"},
    {"top-p", REAL, ONCE, "P", NULL, "and among the fewest that hold probability P"},
    {"seed", NATURAL, ONCE, "N", "0", ""},
    {0},
};

static sn_tensor *parse_ids(sn_ctx *cx, args *a, const char *list)
{
    int32_t *ids = sn_array(cx, (int64_t)strlen(list), sizeof *ids);
    int64_t count = 0;
    for (const char *at = list; ids && *at && sn_ok(cx);) {
        char *end;
        long id = strtol(at, &end, 10);
        if (end == at || id < 0 || id > INT32_MAX || (*end && *end != ','))
            misuse(cx, a, "--ids takes whole numbers from 0 with commas between, not \"%s\"", list);
        ids[count++] = (int32_t)id;
        at = end + (*end == ',');
    }
    return sn_tensor_new(cx, SN_I32, SN_DIMS(count), ids);
}

typedef struct printer {
    sn_decoder *decoder;
    int64_t known;      /* ids from here on have no text */
    sn_tensor *end_ids; /* which are not shown */
    sn_buffer *text;    /* gathers the text, which is otherwise printed at once */
    bool ended;
} printer;

/* A model's words must not steer a terminal. */
static bool emit(sn_ctx *cx, const printer *p, const char *text, int64_t count)
{
    bool terminal = sn_terminal_width(stdout);
    for (int64_t i = 0; i < count && !p->text; i++) {
        unsigned char c = (unsigned char)text[i];
        bool control = (c < ' ' && c != '\n' && c != '\t') || c == 0x7f ||
                       (c == 0xc2 && (unsigned char)text[i + 1] < 0xa0);
        putchar(terminal && control ? '?' : c);
    }
    sn_append_bytes(cx, p->text, text, count);
    return fflush(stdout) == 0;
}

static bool emit_token(sn_ctx *cx, void *state, int64_t row, int32_t id)
{
    (void)row;
    printer *p = state;
    for (int64_t i = 0; i < sn_tensor_count(p->end_ids); i++)
        p->ended |= sn_item(cx, sn_select(cx, p->end_ids, 0, i)) == id;
    if (p->ended && id != SN_DECODER_FLUSH)
        return false;
    int64_t count;
    const char *text = id < p->known ? sn_decoder_push(cx, p->decoder, id, &count)
                                     : sn_format(cx, "<%" PRId32 ">", id);
    return emit(cx, p, text, id < p->known ? count : (int64_t)strlen(text));
}

static void print_result(sn_ctx *cx, sn_tensor *ids, const sn_buffer *text)
{
    sn_buffer *out = begin_json(cx);
    put_raw(cx, out, "ids", "[");
    for (int64_t i = 0; i < sn_tensor_count(ids); i++)
        sn_append(cx, out, "%s%.0f", i ? "," : "", sn_item(cx, sn_select(cx, ids, 0, i)));
    sn_append(cx, out, "]");
    sn_append_json_key(cx, out, "text");
    sn_append_json_bytes(cx, out, text->text, text->length);
    print_json(cx, out);
}

static int run(sn_ctx *cx, args *a)
{
    exclude(cx, a, "prompt", SN_NAMES("ids"));
    exclude(cx, a, "chat", SN_NAMES("ids"));
    if (is_given(a, "system") && !is_given(a, "chat"))
        misuse(cx, a, "--system needs --chat");
    exclude(cx, a, "greedy", SN_NAMES("temperature", "top-k", "top-p"));
    if (is_given(a, "top-p") && (real_of(cx, a, "top-p") == 0 || real_of(cx, a, "top-p") > 1))
        misuse(cx, a, "--top-p must be above 0, and at most 1");
    const char *text = text_of(cx, a, is_given(a, "ids") ? "ids" : "prompt");
    if (!text || !*text)
        return misuse(cx, a, "give a prompt that is not empty, with --prompt TEXT or --ids 1,2,3");
    sn_tensor *prompt = is_given(a, "ids") ? parse_ids(cx, a, text) : NULL, *result;
    sn_module *model = open_model(cx, a->operands[0], NULL);
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    const sn_dict *config = sn_module_config(cx, model);
    bool ends = sn_dict_kind(config, "extra.end_ids") && !is_given(a, "ignore-end");
    printer p = {sn_decoder_new(cx, tokenizer), sn_tokenizer_size(tokenizer),
                 ends ? sn_dict_tensor(cx, config, "extra.end_ids") : sn_arange(cx, SN_I32, 0),
                 is_given(a, "json") ? sn_buffer_new(cx) : NULL, false};
    sn_generate_opts opts = {
        .tokens = int_of(cx, a, "tokens"),
        .temperature = real_of(cx, a, "temperature"),
        .top_k = int_of(cx, a, "top-k"),
        .top_p = real_of(cx, a, "top-p"),
        .end_ids = p.end_ids,
        .on_token = emit_token,
        .state = &p,
        .slide = is_given(a, "slide"),
        .greedy = is_given(a, "greedy") ||
                  (is_given(a, "temperature") && real_of(cx, a, "temperature") == 0),
    };
    if (is_given(a, "chat"))
        text = sn_chat_prompt(cx, model,
                              is_given(a, "system")
                                  ? SN_NAMES("system", text_of(cx, a, "system"), "user", text)
                                  : SN_NAMES("user", text));
    prompt = prompt ? prompt : sn_encode(cx, tokenizer, text, (int64_t)strlen(text), NULL);
    if (!prompt || !sn_ok(cx))
        return EXIT_FAILED;
    if (!p.text && is_given(a, "prompt") && !is_given(a, "chat"))
        emit(cx, &p, text, (int64_t)strlen(text));
    sn_set_seed(cx, (uint64_t)int_of(cx, a, "seed"));
    if (is_given(a, "profile"))
        sn_profile_begin(cx);
    sn_generate(cx, model, SN_TENSORS(prompt), &result, &opts);
    emit_token(cx, &p, 0, SN_DECODER_FLUSH);
    if (p.text)
        print_result(cx, result, p.text);
    else
        putchar('\n');
    if (sn_tensor_count(result) < opts.tokens && !p.ended)
        tell(cx,
             "stopped after %" PRId64 " tokens, at the model's length of %" PRId64
             "; --slide goes on",
             sn_tensor_count(result), setting_of(cx, model, "seq"));
    return 0;
}

const command generate_command = {
    .name = "generate",
    .operands = "MODEL (--prompt TEXT | --ids 1,2,3)",
    .summary = "Continue a prompt.",
    .example = "sennit generate run --prompt 'ROMEO:' --tokens 400 --slide --temperature 0.8",
    .least_operands = 1,
    .most_operands = 1,
    .flags = flags,
    .ranked = true,
    .run = run,
};
