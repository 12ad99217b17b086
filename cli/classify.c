/* `sennit classify`: a label for each text. */
#include "base/utf8.h"
#include "cli/texts.h"

typedef struct classify_options {
    text_options texts;
    const char *text, *pair;
    bool all;
} classify_options;

#define OPTIONS classify_options
static const flag flags[] = {
    GROUP("classifying"),
    FLAG("text", text, TEXT, "TEXT", "one text, in place of FILE"),
    FLAG("pair", pair, TEXT, "TEXT", "its second text, for a model of pairs"),
    FLAG("all", all, SWITCH, NULL, "give the probability of every label too"),
    TEXT_FLAGS,
    {0},
};

/* probabilities: [as many as the labels] */
static void print_label(sn_ctx *cx, const args *call, const char *const *labels,
                        const float *probabilities)
{
    const classify_options *options = call->options;
    int best = 0;
    for (int i = 1; labels[i]; i++)
        if (probabilities[i] > probabilities[best])
            best = i;
    if (!call->json) {
        printf("%s\t%.4f", sn_printable(cx, labels[best]), (double)probabilities[best]);
        for (int i = 0; options->all && labels[i]; i++)
            printf("\t%s=%.4f", sn_printable(cx, labels[i]), (double)probabilities[i]);
        putchar('\n');
        return;
    }
    json_t *result = new_result(cx);
    put_text(cx, result, "label", labels[best]);
    put_number(cx, result, "probability", probabilities[best]);
    json_t *all = options->all ? sn_json_set(cx, result, "probabilities", json_object()) : NULL;
    for (int i = 0; all && labels[i]; i++)
        put_number(cx, all, labels[i], probabilities[i]);
    print_json(cx, result);
}

static void classify(sn_ctx *cx, void *state, sn_texts texts)
{
    text_job *job = state;
    const float *probabilities = run_on_texts(cx, job, sn_classify_sized, texts);
    const char *const *labels = sn_lm_labels(cx, job->model);
    if (!probabilities || !labels)
        return;
    int64_t classes = 0;
    while (labels[classes])
        classes++;
    for (int64_t i = 0; i < texts.count; i++)
        print_label(cx, job->call, labels, probabilities + i * classes);
    if (fflush(stdout) != 0)
        sn_file_error(cx, "stdout", "write");
}

static int run(sn_ctx *cx, args *call)
{
    const classify_options *options = call->options;
    const char *file = call->operands[1];
    if (!file == !options->text)
        return misuse(cx, call, "give either a FILE or --text TEXT");
    if (options->pair && file)
        return misuse(cx, call, "--pair goes with --text; for a file, give --pair-field");
    exclude(cx, call, "text", SN_NAMES("format", "text-field", "pair-field"));
    text_job job = open_text_job(cx, call, &options->texts);
    run_on_texts(cx, &job, sn_classify_sized, (sn_texts){0}); /* which refuses another model */
    if (!sn_ok(cx))
        return EXIT_FAILED;
    if (file) {
        announce_trained_field(cx, job.model, options->texts.data.text_field);
        sn_texts_read(cx, file, classify, &job, &options->texts.data);
    } else {
        classify(cx, &job, (sn_texts){.count = 1, .at = &options->text, .pairs = &options->pair});
    }
    blame_flags(cx, call);
    announce_cut_texts(cx, &job);
    return 0;
}

const command classify_command = {
    .name = "classify",
    .operands = "MODEL [FILE]",
    .summary = "Give each line or record a label, and its probability.",
    .example = "sennit classify run --text 'My parcel never came'",
    .min_operands = 1,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(classify_options),
    .run = run,
};
