/* `sennit embed`: a vector for each text, in a .npy file. */
#include "base/npy.h"
#include "base/utf8.h"
#include "cli/texts.h"

typedef struct embed_options {
    text_options texts;
    const char *out;
    bool force;
} embed_options;

#define OPTIONS embed_options
static const flag flags[] = {
    GROUP("embedding"),
    FLAG("out", out, PATH, "F.npy", "float32 [texts, width]; required"),
    FLAG("force", force, SWITCH, NULL, "replace that file"),
    TEXT_FLAGS,
    {0},
};

typedef struct embedder {
    text_job job;
    int64_t width;
    sn_temp_file *file;
} embedder;

static void embed(sn_ctx *cx, void *state, sn_texts texts)
{
    embedder *out = state;
    const float *vectors = run_on_texts(cx, &out->job, sn_embed_sized, texts);
    if (vectors)
        sn_temp_file_write(cx, out->file, vectors,
                           texts.count * out->width * (int64_t)sizeof(float));
}

static void write_header(sn_ctx *cx, const embedder *out)
{
    const char *shape = sn_format(cx, "%" PRId64 ", %" PRId64, out->job.count, out->width);
    sn_write_npy_header(cx, out->file, "<f4", shape, "");
}

static int run(sn_ctx *cx, args *call)
{
    const embed_options *options = call->options;
    if (!options->out || !sn_has_extension(options->out, ".npy") || sn_is_gzip_name(options->out))
        return misuse(cx, call, "give a file for the vectors, with --out F.npy");
    if (sn_same_file(options->out, call->operands[1]))
        return misuse(cx, call, "--out %s would overwrite the texts", options->out);
    check_destination(cx, options->out, options->force);
    embedder out = {.job = open_text_job(cx, call, &options->texts)};
    run_on_texts(cx, &out.job, sn_embed_sized, (sn_texts){0}); /* which may refuse the model */
    if (!sn_ok(cx))
        return EXIT_FAILED;
    out.width = sn_dict_int(cx, sn_module_config(cx, out.job.model), "width");
    out.file = sn_temp_file_new(cx, options->out);
    write_header(cx, &out);
    sn_texts_read(cx, call->operands[1], embed, &out, &options->texts.data);
    blame_flags(cx, call);
    sn_temp_file_rewind(cx, out.file); /* now that the number of rows is known */
    write_header(cx, &out);
    if (!sn_temp_file_commit(cx, out.file))
        return EXIT_FAILED;

    announce_cut_texts(cx, &out.job);
    json_t *result = new_result(cx);
    put_number(cx, result, "texts", (double)out.job.count);
    put_number(cx, result, "width", (double)out.width);
    put_number(cx, result, "cut", (double)out.job.cut);
    if (call->json)
        print_json(cx, result);
    else
        printf("%s: %s of width %" PRId64 "\n", sn_printable(cx, options->out),
               sn_counted(cx, out.job.count, "vector"), out.width);
    return 0;
}

const command embed_command = {
    .name = "embed",
    .operands = "MODEL FILE --out F.npy",
    .summary = "Give each line or record a vector.",
    .example = "sennit embed all-MiniLM-L6-v2 questions.txt --out vectors.npy",
    .min_operands = 2,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(embed_options),
    .run = run,
};
