/* inference MODEL TEXT: one line of JSON with the memory that loading takes, and the speed of
 * decoding on all cores from the start of TEXT. */
#include "base/json.h"
#include "base/mapping.h"
#include "base/os.h"
#include "base/quota.h"
#include "bench/program.h"

#include <sennit/sennit.h>

#define PROMPT_TOKENS 8
#define NEW_TOKENS 64

/* The first of two rounds warms the pool and the caches, and the second counts. */
static double decoding_seconds(sn_ctx *cx, sn_module *model, sn_tensor *prompt)
{
    sn_tensor *no_ids = sn_arange(cx, SN_I32, 0);
    sn_generate_opts opts = {.tokens = NEW_TOKENS, .end_ids = no_ids, .greedy = true};
    sn_generate(cx, model, SN_TENSORS(prompt), NULL, &opts);
    double began = sn_seconds();
    sn_generate(cx, model, SN_TENSORS(prompt), NULL, &opts);
    return sn_seconds() - began;
}

static void measure_inference(sn_ctx *cx, const char *model_path, const char *text_path)
{
    sn_module *model = sn_lm_open(cx, model_path, NULL);
    double peak_bytes = (double)sn_peak_resident_bytes();
    double weight_bytes = (double)sizeof(float) * (double)sn_module_size(cx, model);

    const sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    const sn_mapping *text = sn_map_path(cx, text_path);
    if (!text)
        return;
    sn_tensor *ids = sn_encode(cx, tokenizer, text->bytes, text->size, NULL);
    double decoding = decoding_seconds(cx, model, sn_slice(cx, ids, 0, 0, PROMPT_TOKENS, 1));

    json_t *line = sn_json_root(cx, json_object());
    sn_json_set(cx, line, "load_over_weights", rounded_json(peak_bytes / weight_bytes, 3));
    sn_json_set(cx, line, "tokens_per_second", rounded_json(NEW_TOKENS / decoding, 1));
    if (sn_ok(cx))
        puts(sn_json_line(cx, line));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        exit_with_usage("inference MODEL TEXT");
    sn_ctx *cx = sn_ctx_new(NULL);
    measure_inference(cx, argv[1], argv[2]);
    return finish(cx);
}
