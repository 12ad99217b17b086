/* `sennit vocab`: learning a tokenizer from text. */
#include "base/utf8.h"
#include "cli/cli.h"

typedef struct vocab_options {
    int64_t size;
    const char *out;
    sn_data_format format;
    bool force;
} vocab_options;

#define OPTIONS vocab_options
static const flag flags[] = {
    GROUP("vocabulary"),
    FLAG("size", size, POSITIVE, "N", "its size, with the 256 bytes and an end token; required"),
    FLAG("format", format, CHOICE, "text",
         "take DATA as text of any bytes, whatever its extension"),
    FLAG("out", out, PATH, "FOLDER", "where to write tokenizer.json"),
    FLAG("force", force, SWITCH, NULL, "replace the tokenizer there"),
    {0},
};

static int run(sn_ctx *cx, args *call)
{
    const vocab_options *options = call->options;
    if (options->size == 0 || !options->out)
        return misuse(cx, call, "give the number of ids with --size N, and a folder with --out");
    check_destination(cx, options->out, options->force);
    sn_vocab_opts opts = {
        .size = options->size, .format = options->format, .force = options->force};
    int64_t size = sn_vocab_learn(cx, call->operands, options->out, &opts);
    blame_flags(cx, call);
    if (!sn_ok(cx))
        return EXIT_FAILED;
    if (call->json) {
        json_t *result = new_result(cx);
        put_number(cx, result, "size", (double)size);
        print_json(cx, result);
    } else {
        printf("%s in %s\n", sn_counted(cx, size, "token"), sn_printable(cx, options->out));
    }
    return 0;
}

const command vocab_command = {
    .name = "vocab",
    .operands = "DATA... --size N --out FOLDER",
    .summary = "Learn a byte-level BPE tokenizer from text.",
    .example = "sennit vocab books --size 4096 --out tokenizer",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .flags = flags,
    .options_size = sizeof(vocab_options),
    .run = run,
};
