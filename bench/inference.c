/* inference MODEL TEXT: one line of JSON with the memory that loading takes, the speed of decoding
 * on all cores, and that of encoding TEXT on one. */
#include "base/mapping.h"
#include "base/os.h"
#include "base/quota.h"

#include <sennit/sennit.h>

#include <stdlib.h>

#define TOKENS 64

int main(int argc, char **argv)
{
    if (argc != 3)
        return fputs("usage: inference MODEL TEXT\n", stderr), 2;
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = sn_lm_open(cx, argv[1], NULL);
    double peak = (double)sn_peak_resident_bytes();

    const sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, model);
    const sn_mapping *text = sn_map_path(cx, argv[2]);
    double began = sn_seconds();
    sn_tensor *ids = text ? sn_encode(cx, tokenizer, text->bytes, text->size, NULL) : NULL;
    double encoding = sn_seconds() - began;

    sn_generate_opts how = {.tokens = TOKENS, .end_ids = sn_arange(cx, SN_I32, 0), .greedy = true};
    for (int round = 0; round < 2; round++) {
        began = sn_seconds();
        sn_generate(cx, model, SN_TENSORS(sn_slice(cx, ids, 0, 0, 8, 1)), NULL, &how);
    }
    if (!text || sn_error(cx) != SN_OK)
        return fprintf(stderr, "%s\n", sn_error_message(cx)), 1;
    printf(
        "{\"load_over_weights\":%.3f,\"tokens_per_second\":%.1f,\"megabytes_per_second\":%.1f}\n",
        peak / (4.0 * (double)sn_module_size(cx, model)), TOKENS / (sn_seconds() - began),
        1e-6 * (double)text->size / encoding);
    sn_ctx_free(cx);
    return 0;
}
