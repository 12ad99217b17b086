/* Labels the texts that it is given: classify MODEL TEXT... */
#include <sennit/sennit.h>

int main(int argc, char **argv)
{
    if (argc < 3)
        return fputs("usage: classify MODEL TEXT...\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = sn_lm_open(cx, argv[1], NULL);
    sn_texts texts = {.count = argc - 2, .at = (const char *const *)argv + 2};
    sn_tensor *probabilities = sn_classify(cx, model, texts, NULL); /* [texts, classes] */
    sn_tensor *best = sn_argmax(cx, probabilities, SN_DIMS(1), false);
    const char *const *labels = sn_lm_labels(cx, model);
    for (int64_t i = 0; i < texts.count && sn_error(cx) == SN_OK; i++)
        puts(labels[(int)sn_item(cx, sn_select(cx, best, 0, i))]);

    bool failed = sn_error(cx) != SN_OK;
    if (failed)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return failed;
}
