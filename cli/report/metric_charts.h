/* Which metrics the report draws, and how. */
#ifndef SENNIT_CLI_METRIC_CHARTS_H
#define SENNIT_CLI_METRIC_CHARTS_H

#include "cli/report/chart.h"

/* A chart of the metrics whose names start and end so. Each is labelled with what lies between. */
typedef struct metric_chart {
    const char *prefix;
    const char *suffix;
    chart look;
} metric_chart;

extern const metric_chart metric_charts[]; /* they end with {0} */

/* What lies between the chart's prefix and suffix; NULL if the metric is not one of its own. */
const char *label_in(sn_ctx *cx, const metric_chart *wanted, const char *metric);

#endif
