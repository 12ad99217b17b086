/* The table of the report's charts. */
#include "cli/report/metric_charts.h"

#include "cli/report/history.h"

#include <string.h>

const metric_chart metric_charts[] = {
    {.prefix = "", .suffix = "/loss", .look = {.title = "Loss"}},
    {.prefix = "", .suffix = "/accuracy", .look = {.title = "Accuracy"}},
    {.prefix = "", .suffix = "/macro_f1", .look = {.title = "Macro F1"}},
    {.prefix = "train/lr", .suffix = "", .look = {.title = "Learning rate", .from_zero = true}},
    {.prefix = "train/tokens_per_second",
     .suffix = "",
     .look = {.title = "Throughput, in tokens per second", .from_zero = true}},
    {.prefix = "train/grad_norm",
     .suffix = "",
     .look = {.title = "Gradient norm before clipping, log scale", .log_y = true}},
    {.prefix = LAYER_PREFIX,
     .suffix = "",
     .look = {.title = "Gradient norms by layer", .log_y = true, .graded = true}},
    {.prefix = MEAN_SQUARE_PREFIX,
     .suffix = "",
     .look = {.title = "Mean square of the gradient by layer", .log_y = true, .graded = true}},
    {0},
};

const char *label_in(sn_ctx *cx, const metric_chart *wanted, const char *metric)
{
    if (!sn_starts_with(metric, wanted->prefix))
        return NULL;
    const char *rest = metric + strlen(wanted->prefix);
    if (!sn_ends_with(rest, wanted->suffix))
        return NULL;
    return sn_format(cx, "%.*s", (int)(strlen(rest) - strlen(wanted->suffix)), rest);
}
