/* decode MODEL: one line of JSON with the speed of decoding on all cores, with the weights as their
 * file has them, and the speed at which those cores read memory. */
#include "base/json.h"
#include "base/os.h"
#include "base/workers.h"
#include "bench/program.h"
#include "tensor/tensor.h"

#include <sennit/sennit.h>

#include <string.h>

#define NEW_TOKENS 128
#define PROBE_BYTES ((int64_t)1 << 30)
#define CHUNK_BYTES (1 << 20)
#define PROBE_ROUNDS 4

/* The first of two rounds maps the pages, and the second counts. */
static double tokens_per_second(sn_ctx *cx, sn_module *model)
{
    sn_tensor *prompt = sn_arange(cx, SN_I32, 1);
    sn_generate_opts opts = {.tokens = 4, .end_ids = sn_arange(cx, SN_I32, 0), .greedy = true};
    sn_generate(cx, model, SN_TENSORS(prompt), NULL, &opts);
    opts.tokens = NEW_TOKENS;
    double began = sn_seconds();
    sn_generate(cx, model, SN_TENSORS(prompt), NULL, &opts);
    return NEW_TOKENS / (sn_seconds() - began);
}

/* The C library's search is as fast a reader as there is. It finds nothing. */
static void read_chunks(const void *bytes, int64_t begin, int64_t end, float *scratch)
{
    const char *first = (const char *)bytes + begin * CHUNK_BYTES;
    scratch[0] = memchr(first, 0, (size_t)(end - begin) * CHUNK_BYTES) ? 1 : 0;
}

static double bytes_per_second(sn_ctx *cx)
{
    const sn_tensor *probe = sn_empty(cx, SN_U8, SN_DIMS(PROBE_BYTES));
    if (!probe)
        return 0;
    memset(probe->data, 1, PROBE_BYTES);
    double best = 0;
    for (int round = 0; round < PROBE_ROUNDS; round++) {
        double began = sn_seconds();
        sn_parallel(cx, read_chunks, probe->data, PROBE_BYTES / CHUNK_BYTES, 1, 1);
        double rate = (double)PROBE_BYTES / (sn_seconds() - began);
        best = rate > best ? rate : best;
    }
    return best;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        exit_with_usage("decode MODEL");
    sn_ctx *cx = sn_ctx_new(NULL);
    sn_module *model = sn_lm_open(cx, argv[1], &(sn_lm_open_opts){.weights = SN_WEIGHTS_STORED});
    const sn_dict *forecast = sn_lm_forecast(cx, model, &(sn_forecast_opts){.batch = 1, .seq = 1});
    double rate = tokens_per_second(cx, model);
    double read = rate * sn_dict_real(cx, forecast, "weight_bytes");

    json_t *line = sn_json_root(cx, json_object());
    sn_json_set(cx, line, "tokens_per_second", rounded_json(rate, 1));
    sn_json_set(cx, line, "share_of_bandwidth", rounded_json(read / bytes_per_second(cx), 3));
    if (sn_ok(cx))
        puts(sn_json_line(cx, line));
    return finish(cx);
}
