/* The metrics of a run, read back from its metrics.jsonl. */
#ifndef SENNIT_CLI_HISTORY_H
#define SENNIT_CLI_HISTORY_H

#include <sennit/dict.h>

#include "cli/report/chart.h"

/* The gradient norms of a layer's parameters are joined into one metric, LAYER_PREFIX + layer.
 * Where a run logged mean squares in their place, it is MEAN_SQUARE_PREFIX + layer. */
#define LAYER_PREFIX "layer "
#define MEAN_SQUARE_PREFIX "mean square "

typedef struct history history;

/* An unfinished last line is left out, because the run may be writing it. An error gives the number
 * of its line. Mean squares are weighted by the sizes of `params`, the model's tensors by path. If
 * that is NULL, they give one curve for the whole model. */
history *read_history(sn_ctx *cx, const char *path, const sn_dict *params);

/* The metrics, in the order in which they first appear. */
int64_t count_metrics(const history *logged);
const char *metric_name(const history *logged, int64_t index);

/* A metric by step. It has no points if the metric was never logged, and borrows them otherwise. */
curve curve_of(sn_ctx *cx, const history *logged, const char *metric);

double last_value(sn_ctx *cx, const history *logged, const char *metric); /* NaN if there is none */

#endif
