/* What the benchmark programs share in how they print and end. */
#ifndef SENNIT_BENCH_PROGRAM_H
#define SENNIT_BENCH_PROGRAM_H

#include "base/json.h"
#include "cli/report/chart.h"

_Noreturn void exit_with_usage(const char *usage);

/* Prints the context's error if it holds one, frees it, and returns the status to exit with. */
int finish(sn_ctx *cx);

/* A figure rounded to so many decimals, for sn_json_set(). */
json_t *rounded_json(double value, int decimals);

void write_chart(sn_ctx *cx, const char *path, chart plot); /* as an SVG file */

#endif
