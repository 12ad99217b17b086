/* What the report's pages share. They have no scripts and nothing to fetch. */
#ifndef SENNIT_CLI_HTML_H
#define SENNIT_CLI_HTML_H

#include "cli/report/chart.h"

/* Every page starts so, by which an earlier report is known. */
#define PAGE_START                                        \
    "<!doctype html>\n<html lang=en><meta charset=utf-8>" \
    "<meta name=viewport content='width=device-width,initial-scale=1'>\n<title>Sennit: "

/* Starts a page, up to its heading. `own_style` is CSS beyond that of every page. */
void append_head(sn_ctx *cx, sn_buffer *out, const char *title, const char *own_style);

/* A chart of that look, whose horizontal axis counts steps. curves: [count] */
chart over_steps(chart look, const curve *curves, int64_t count);

/* A run's name after a stroke of its curves' pen; and that as the heading of a row or column. */
void append_run_name(sn_ctx *cx, sn_buffer *out, const char *name, int64_t pen);
void append_run_heading(sn_ctx *cx, sn_buffer *out, const char *name, int64_t pen);

#endif
