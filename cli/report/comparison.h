/* The page that `sennit report` writes about several runs. */
#ifndef SENNIT_CLI_COMPARISON_H
#define SENNIT_CLI_COMPARISON_H

#include "cli/report/saved_run.h"

/* runs: [count], named. Each is drawn with the pen of its index. */
void append_comparison(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count);

#endif
