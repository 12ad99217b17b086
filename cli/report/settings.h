/* The table of the settings in which runs differ. */
#ifndef SENNIT_CLI_SETTINGS_H
#define SENNIT_CLI_SETTINGS_H

#include "cli/report/saved_run.h"

/* Appends a card. runs: [count] */
void append_differing_settings(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count);

#endif
