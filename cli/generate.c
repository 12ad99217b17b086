#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

static const flag flags[] = {
    {"prompt", HEADING, ONCE, NULL, NULL, NULL},
    {"prompt", TEXT, ONCE, "TEXT", NULL, "the text to continue"},
    {"ids", TEXT, ONCE, "1,2,3", NULL, "or its ids"},
    {"tokens", POSITIVE, ONCE, "N", "200", "the most new tokens"},
    {"slide", SWITCH, ONCE, NULL, NULL, "go on past the model's length, by sliding its window"},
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

static bool print_token(void *state, int32_t id)
{
    (void)state;
    if (id < 256)
        putchar(id);
    else
        printf("<%" PRId32 ">", id);
    return fflush(stdout) == 0;
}

static void print_result(sn_ctx *cx, sn_tensor *result)
{
    int64_t count = sn_tensor_count(result);
    int32_t *ids = sn_array(cx, count, sizeof *ids);
    sn_buffer *out = begin_json(cx), *text = sn_buffer_new(cx);
    if (sn_tensor_read(cx, result, SN_I32, ids, count) != SN_OK)
        return;
    put_raw(cx, out, "ids", "[");
    for (int64_t i = 0; i < count; i++) {
        sn_append(cx, out, "%s%" PRId32, i ? "," : "", ids[i]);
        sn_append_bytes(cx, text, &(char){(char)ids[i]}, ids[i] < 256);
    }
    sn_append(cx, out, "]");
    sn_append_json_key(cx, out, "text");
    sn_append_json_bytes(cx, out, text->text, text->length);
    print_json(cx, out);
}

static int run(sn_ctx *cx, args *a)
{
    exclude(cx, a, "prompt", SN_NAMES("ids"));
    exclude(cx, a, "greedy", SN_NAMES("temperature", "top-k", "top-p"));
    const char *text = text_of(cx, a, is_given(a, "ids") ? "ids" : "prompt");
    if (!text || !*text)
        return misuse(cx, a, "give a prompt that is not empty, with --prompt TEXT or --ids 1,2,3");
    sn_tensor *prompt =
        is_given(a, "ids")
            ? parse_ids(cx, a, text)
            : sn_cast(cx, sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(text)), text), SN_I32);
    bool json = is_given(a, "json");
    sn_generate_opts opts = {
        .tokens = int_of(cx, a, "tokens"),
        .temperature = real_of(cx, a, "temperature"),
        .top_k = int_of(cx, a, "top-k"),
        .top_p = real_of(cx, a, "top-p"),
        .on_token = json ? NULL : print_token,
        .slide = is_given(a, "slide"),
        .greedy = is_given(a, "greedy") ||
                  (is_given(a, "temperature") && real_of(cx, a, "temperature") == 0),
    };
    sn_module *model = open_model(cx, a->operands[0]);
    sn_set_seed(cx, (uint64_t)int_of(cx, a, "seed"));
    if (model && !json && is_given(a, "prompt"))
        fputs(text, stdout);
    sn_tensor *result = sn_generate(cx, model, prompt, &opts);
    if (json)
        print_result(cx, result);
    else if (model)
        putchar('\n');
    if (sn_tensor_count(result) < opts.tokens)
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
    .run = run,
};
