/* What the causality monitor found in a run, for the report. */
#ifndef SENNIT_CLI_VERDICT_H
#define SENNIT_CLI_VERDICT_H

#include "cli/report/history.h"

bool has_leaked(sn_ctx *cx, const history *logged);

/* Appends a sentence or two of HTML. */
void append_verdict(sn_ctx *cx, sn_buffer *out, const history *logged);

#endif
