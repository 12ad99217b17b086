/* The metrics of a run, read back from its metrics.jsonl. */
#ifndef SENNIT_CLI_HISTORY_H
#define SENNIT_CLI_HISTORY_H

#include "cli/cli.h"
#include "cli/report/chart.h"

/* The gradient norms of a layer's parameters are joined into one series, LAYER_PREFIX + layer. */
#define LAYER_PREFIX "layer "

typedef struct history {
    sn_dict *index; /* from a metric's name to its place in `tracks` */
    struct track {
        point *points;
        int64_t count, capacity;
    } * tracks;
    int64_t capacity;
} history;

history *read_history(sn_ctx *cx, const char *path);

/* It has no points if the metric was never logged. */
curve curve_of(sn_ctx *cx, const history *h, const char *metric, const char *label);

#endif
