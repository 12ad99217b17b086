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
    int64_t max_points; /* that are drawn of a curve; default 500 */
    double max_y; /* unless it is 0, the axis need not reach further; the rest is at its top */
    bool log_x;
    bool log_y;
    bool whole_x;    /* the horizontal axis counts, and has no ticks at fractions */
    bool no_legend;  /* the page around it has one */
    bool from_zero;  /* the vertical axis includes zero */
    bool graded;     /* the curves have an order, which their colours show */
    bool standalone; /* a file of its own, and no part of a page */
} chart;

/* Unless a chart is graded, curve i is drawn with pen i. Its style is that of a CSS border. */
const char *pen_colour(int64_t pen);
const char *pen_style(int64_t pen);

/* Appends one <svg> element. */
void append_chart(sn_ctx *cx, sn_buffer *out, const chart *plot);

/* Appends text with what HTML and XML would read as markup escaped. */
void append_escaped(sn_ctx *cx, sn_buffer *out, const char *text);

#endif
