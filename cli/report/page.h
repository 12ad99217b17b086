/* The page that `sennit report` writes. */
#ifndef SENNIT_CLI_PAGE_H
#define SENNIT_CLI_PAGE_H

#include <sennit/context.h>

/* Writes to `path` one HTML page about the run in `folder`. */
void write_report(sn_ctx *cx, const char *folder, const char *path);

#endif
