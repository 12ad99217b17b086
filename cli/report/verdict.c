/* The causality monitor's findings, in words. */
#include "cli/report/verdict.h"

#include <math.h>
#include <string.h>

#define METRIC "stats/causality_"
#define MODULE_PREFIX METRIC "module."

/* The step of a metric's first value that is not zero, as NaN is not; infinity if there is none. */
static double first_failure(curve values)
{
    for (int64_t i = 0; i < values.count; i++)
        if (values.points[i].y != 0)
            return values.points[i].x;
    return INFINITY;
}

/* 0 if the metric was not logged at that step. */
static double value_at(sn_ctx *cx, const history *logged, const char *metric, double step)
{
    curve values = curve_of(cx, logged, metric);
    for (int64_t i = 0; i < values.count; i++)
        if (values.points[i].x == step)
            return values.points[i].y;
    return 0;
}

static void append_module(sn_ctx *cx, sn_buffer *out, const history *logged, double step)
{
    for (int64_t i = 0; i < count_metrics(logged); i++) {
        const char *metric = metric_name(logged, i);
        if (!sn_starts_with(metric, MODULE_PREFIX) || value_at(cx, logged, metric, step) == 0)
            continue;
        sn_append(cx, out, ", in <code>");
        append_escaped(cx, out, metric + strlen(MODULE_PREFIX));
        sn_append(cx, out, "</code>");
        return;
    }
}

static void append_leak(sn_ctx *cx, sn_buffer *out, const history *logged, double step)
{
    sn_append(cx, out,
              "<b class=bad>It leaks.</b> At step %.0f, output %.0f depended on input %.0f", step,
              value_at(cx, logged, METRIC "leak_output", step),
              value_at(cx, logged, METRIC "leak_input", step));
    if (value_at(cx, logged, METRIC "leak_between_rows", step) != 0)
        sn_append(cx, out, " of another row of the batch");
    if (value_at(cx, logged, METRIC "leak_in_training", step) != 0)
        sn_append(cx, out, " while training");
    append_module(cx, out, logged, step);
    double gradient = value_at(cx, logged, METRIC "max", step);
    if (gradient != 0)
        sn_append(cx, out, ", with a gradient of up to %.3g.", gradient);
    else
        sn_append(cx, out, ". It showed when that input was changed.");
}

void append_verdict(sn_ctx *cx, sn_buffer *out, const history *logged)
{
    curve gradients = curve_of(cx, logged, METRIC "max");
    curve changes = curve_of(cx, logged, METRIC "change");
    if (gradients.count == 0) {
        sn_append(cx, out,
                  "<span class=note>Not probed. "
                  "Train with --causality-every N, or run sennit causality.</span>");
        return;
    }
    double step = fmin(first_failure(gradients), first_failure(changes));
    if (isinf(step)) {
        sn_append(cx, out, "<b class=good>Causal.</b> No output depended on a later input ");
        sn_append(cx, out, "in %s, the last at step %.0f.",
                  sn_counted(cx, gradients.count, "probe"),
                  gradients.points[gradients.count - 1].x);
        if (changes.count == 0)
            sn_append(cx, out, " They looked only at gradients.");
    } else if (isnan(value_at(cx, logged, METRIC "max", step))) {
        sn_append(cx, out, "<b class=bad>Not proved.</b> The probe met NaN at step %.0f.", step);
    } else {
        append_leak(cx, out, logged, step);
    }
}
