/* What the benchmark programs share in how they print and end. */
#include "bench/program.h"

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
