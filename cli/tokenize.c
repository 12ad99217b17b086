/* `sennit tokenize`: a text as a model's ids. */
#include "base/utf8.h"
#include "cli/cli.h"

#define PIECE_IDS 65536

typedef struct tokenize_options {
    const char *out, *base;
    sn_data_format format;
    bool force;
} tokenize_options;

#define OPTIONS tokenize_options
static const flag flags[] = {
    GROUP("input"),
    FLAG("format", format, CHOICE, "text",
         "take FILE as text of any bytes, whatever its extension"),
    BASE_FLAG(base),
    GROUP("output"),
    FLAG("out", out, PATH, "F.npy", "write the ids to this file, and not to stdout"),
    FLAG("force", force, SWITCH, NULL, "replace it if it exists"),
    {0},
};

/* A tokenizer's own files need no weights beside them. */
static sn_tokenizer *open_tokenizer(sn_ctx *cx, const char *path, const char *base, bool for_text)
{
    bool has_own_files = sn_ends_with(path, ".json") ||
                         sn_exists(sn_path(cx, path, "tokenizer.json")) ||
                         sn_exists(sn_path(cx, path, "vocab.json"));
    if (has_own_files && !base)
        return sn_tokenizer_open(cx, path);
    sn_module *model =
        sn_lm_open(cx, path, &(sn_lm_open_opts){.base = base, .weights = SN_WEIGHTS_STORED});
    if (!model)
        return NULL;
    sn_tokenizer *tokenizer = model_tokenizer(cx, model, for_text);
    sn_error_within(cx, path);
    return tokenizer;
}

/* A piece at a time, for there may be more ids than memory. */
static void print_ids(sn_ctx *cx, sn_tensor *ids, const char *separator)
{
    int32_t *values = sn_array(cx, PIECE_IDS, sizeof *values);
    const char *before = "";
    for (int64_t first = 0; first < sn_tensor_count(ids); first += PIECE_IDS) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *piece = sn_slice(cx, ids, 0, first, first + PIECE_IDS, 1);
        int64_t count = sn_tensor_count(piece);
        sn_tensor_read(cx, piece, SN_I32, values, count);
        sn_scope_close(cx, scope);
        if (!sn_ok(cx))
            return;
        for (int64_t i = 0; i < count; i++) {
            printf("%s%" PRId32, before, values[i]);
            before = separator;
        }
    }
}

static void print_to_stdout(sn_ctx *cx, const args *call, sn_tensor *ids)
{
    if (call->json) { /* streamed, and so not through a tree */
        printf("{\"tokens\":%" PRId64 ",\"ids\":[", sn_tensor_count(ids));
        print_ids(cx, ids, ",");
        puts("]}");
    } else {
        print_ids(cx, ids, " ");
        putchar('\n');
    }
}

static void print_count(sn_ctx *cx, const args *call, int64_t count, const char *out)
{
    if (call->json) {
        json_t *result = new_result(cx);
        put_number(cx, result, "tokens", (double)count);
        sn_json_set(cx, result, "ids", json_null());
        print_json(cx, result);
    } else {
        printf("%s in %s\n", sn_counted(cx, count, "id"), sn_printable(cx, out));
    }
}

static int run(sn_ctx *cx, args *call)
{
    const tokenize_options *options = call->options;
    const char *out = options->out;
    if (out && !sn_has_extension(out, ".npy"))
        misuse(cx, call, "--out must end in .npy, by which a file of ids is known");
    if (!out && options->force)
        misuse(cx, call, "--force needs --out");
    for (int i = 0; out && i < call->operand_count; i++)
        if (sn_same_file(out, call->operands[i]))
            misuse(cx, call, "--out %s would overwrite the input %s; choose another --out", out,
                   call->operands[i]);
    if (out)
        check_destination(cx, out, options->force);

    const char *file = call->operands[1];
    bool as_text = options->format == SN_FORMAT_TEXT;
    bool named_as_ids = sn_has_extension(file, ".npy") || sn_has_extension(file, ".bin");
    const sn_tokenizer *tokenizer =
        open_tokenizer(cx, call->operands[0], options->base, as_text || !named_as_ids);
    sn_tensor *ids =
        as_text ? sn_ids_open_text(cx, file, tokenizer) : sn_ids_open(cx, file, tokenizer);
    if (out)
        sn_ids_write(cx, out, ids, tokenizer);
    if (!sn_ok(cx))
        return EXIT_FAILED;
    if (out)
        print_count(cx, call, sn_tensor_count(ids), out);
    else
        print_to_stdout(cx, call, ids);
    return 0;
}

const command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL FILE",
    .summary = "Turn a text into a model's ids.",
    .example = "sennit tokenize gpt2 corpus.txt --out corpus.npy",
    .min_operands = 2,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(tokenize_options),
    .run = run,
};
