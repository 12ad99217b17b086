/* Line charts as SVG, for the report and the benchmarks. */
#ifndef SENNIT_CLI_CHART_H
#define SENNIT_CLI_CHART_H

#include "base/strings.h"

typedef struct point {
    double x;
    double y;
} point;

typedef struct curve {
    const char *name;
    point *points; /* by rising x; those that are not finite are left out */
    int64_t count;
} curve;

typedef struct chart {
    const char *title;
    const char *x_label;
    const curve *curves;
    int64_t count;
    bool log_x;
    bool log_y;
    bool from_zero;  /* the vertical axis includes zero */
    bool graded;     /* the curves have an order, which their colours show */
    bool standalone; /* a file of its own, and no part of a page */
} chart;

/* Appends one <svg> element. */
void append_chart(sn_ctx *cx, sn_buffer *out, const chart *plot);

/* Appends text with what HTML and XML would read as markup escaped. */
void append_escaped(sn_ctx *cx, sn_buffer *out, const char *text);

#endif
