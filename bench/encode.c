/* encode TOKENIZER TEXT: one line of JSON with the seconds that encoding TEXT takes on one thread,
 * and the memory that it takes beyond the tokenizer and the text. */
#include "base/json.h"
#include "base/mapping.h"
#include "base/os.h"
#include "bench/program.h"

#include <sennit/sennit.h>

static void measure_encoding(sn_ctx *cx, const char *tokenizer_path, const char *text_path)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, tokenizer_path);
    const sn_mapping *text = sn_map_path(cx, text_path);
    if (!text)
        return;
    int64_t bytes_before = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    sn_ctx_reset_peak(cx);
    double began = sn_seconds();
    sn_tensor *ids = sn_encode(cx, tokenizer, text->bytes, text->size, NULL);
    double seconds = sn_seconds() - began;
    double mib = 0x1p-20 * (double)(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) - bytes_before);

    json_t *line = sn_json_root(cx, json_object());
    sn_json_set(cx, line, "seconds", json_real(seconds));
    sn_json_set(cx, line, "mib", rounded_json(mib, 1));
    sn_json_set(cx, line, "ids", json_integer(sn_tensor_count(ids)));
    if (sn_ok(cx))
        puts(sn_json_line(cx, line));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        exit_with_usage("encode TOKENIZER TEXT");
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    measure_encoding(cx, argv[1], argv[2]);
    return finish(cx);
}
