/* The page that `sennit report` writes about one run. */
#ifndef SENNIT_CLI_PAGE_H
#define SENNIT_CLI_PAGE_H

#include "cli/report/saved_run.h"

void append_run_page(sn_ctx *cx, sn_buffer *out, const saved_run *run);

#endif
