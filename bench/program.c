/* What the benchmark programs share in how they print and end. */
#include "bench/program.h"

#include "base/temp_file.h"

#include <math.h>
#include <stdlib.h>

#define EXIT_USAGE 2

void exit_with_usage(const char *usage)
{
    fprintf(stderr, "usage: %s\n", usage);
    exit(EXIT_USAGE);
}

int finish(sn_ctx *cx)
{
    bool failed = !sn_ok(cx);
    if (failed)
        fprintf(stderr, "%s\n", sn_error_message(cx));
    sn_ctx_free(cx);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

json_t *rounded_json(double value, int decimals)
{
    double scale = pow(10, decimals);
    return sn_json_number(round(value * scale) / scale);
}

void write_chart(sn_ctx *cx, const char *path, chart plot)
{
    sn_buffer *svg = sn_buffer_new(cx);
    if (!svg)
        return;
    plot.standalone = true;
    append_chart(cx, svg, &plot);
    sn_write_whole(cx, path, svg->text, svg->length);
}
