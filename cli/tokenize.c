#include "base/utf8.h"
#include "cli/cli.h"

#define PIECE 65536

static const flag flags[] = {
    {"output", HEADING, ONCE, NULL, NULL, NULL},
    {"out", TEXT, ONCE, "F.npy", NULL, "write the ids to this file, and not to stdout"},
    {"force", SWITCH, ONCE, NULL, NULL, "replace it if it exists"},
    {0},
};

static void print_ids(sn_ctx *cx, sn_tensor *ids, const char *separator)
{
    int32_t *piece = sn_array(cx, PIECE, sizeof *piece);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t first = 0; first < sn_tensor_count(ids);
         first += PIECE, sn_scope_close(cx, scope)) {
        sn_tensor *part = sn_slice(cx, ids, 0, first, first + PIECE, 1);
        sn_tensor_read(cx, part, SN_I32, piece, sn_tensor_count(part));
        for (int64_t i = 0; i < sn_tensor_count(part) && sn_ok(cx); i++)
            printf("%s%" PRId32, first + i ? separator : "", piece[i]);
    }
}

static int run(sn_ctx *cx, args *a)
{
    const char *source = a->operands[0], *out = text_of(cx, a, "out");
    if (out && !sn_has_extension(out, ".npy"))
        misuse(cx, a, "--out must end in .npy, by which a file of ids is known");
    if (!out && is_given(a, "force"))
        misuse(cx, a, "--force needs --out");
    check_destination(cx, a, out);
    bool alone = sn_ends_with(source, ".json") ||
                 sn_exists(sn_path(cx, source, "tokenizer.json")) ||
                 sn_exists(sn_path(cx, source, "vocab.json"));
    const sn_tokenizer *tokenizer =
        alone ? sn_tokenizer_open(cx, source) : sn_lm_tokenizer(cx, open_model(cx, source, NULL));
    tell_oddities(cx, a->operands[1]);
    sn_tensor *ids = sn_ids_open(cx, a->operands[1], tokenizer);
    if (out)
        sn_ids_write(cx, out, ids, tokenizer);
    if (!sn_ok(cx))
        return EXIT_FAILED;

    if (is_given(a, "json")) {
        printf("{\"tokens\":%" PRId64 ",\"ids\":%s", sn_tensor_count(ids), out ? "null" : "[");
        print_ids(cx, out ? NULL : ids, ",");
        puts(out ? "}" : "]}");
    } else if (out) {
        printf("%s ids in %s\n", sn_count_text(cx, sn_tensor_count(ids)), sn_printable(cx, out));
    } else {
        print_ids(cx, ids, " ");
        putchar('\n');
    }
    return 0;
}

const command tokenize_command = {
    .name = "tokenize",
    .operands = "MODEL FILE",
    .summary = "Turn a text into a model's ids.",
    .example = "sennit tokenize gpt2 corpus.txt --out corpus.npy",
    .least_operands = 2,
    .most_operands = 2,
    .flags = flags,
    .run = run,
};
