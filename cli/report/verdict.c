/* The causality monitor's findings, in words. */
#include "cli/report/verdict.h"

#include <math.h>
#include <string.h>

#define METRIC "stats/causality_"
#define MODULE_PREFIX METRIC "module."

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
    if (gradient > 0)
        sn_append(cx, out, ", with a gradient of up to %.3g.", gradient);
    else if (gradient == 0)
        sn_append(cx, out, ". It showed when that input was changed.");
    else
        sn_append(cx, out, ". Some gradients were NaN.");
}

/* NaN if the metric was never logged. */
static double first_step(sn_ctx *cx, const history *logged, const char *metric)
{
    curve values = curve_of(cx, logged, metric);
    return values.count > 0 ? values.points[0].x : NAN;
}

/* The same, for a probe that could not look at everything. In logs of 1.0 only a NaN shows that. */
static double first_caveat(sn_ctx *cx, const history *logged)
{
    double step = first_step(cx, logged, METRIC "caveat");
    curve gradients = curve_of(cx, logged, METRIC "max");
    for (int64_t i = 0; i < gradients.count; i++)
        if (isnan(gradients.points[i].y))
            step = fmin(step, gradients.points[i].x);
    return step;
}

bool has_leaked(sn_ctx *cx, const history *logged)
{
    return !isnan(first_step(cx, logged, METRIC "leak_output"));
}

static void append_causal(sn_ctx *cx, sn_buffer *out, const history *logged, curve probes)
{
    double last_step = probes.points[probes.count - 1].x;
    int64_t length = (int64_t)value_at(cx, logged, METRIC "length", last_step);
    sn_append(cx, out, "<b class=good>Causal.</b> No output depended on a later input ");
    sn_append(cx, out, "in %s, the last at step %.0f.", sn_counted(cx, probes.count, "probe"),
              last_step);
    if (length > 0)
        sn_append(cx, out, " It looked at %s.", sn_counted(cx, length, "position"));
    if (isnan(first_step(cx, logged, METRIC "change")))
        sn_append(cx, out, " They looked only at gradients.");
}

void append_verdict(sn_ctx *cx, sn_buffer *out, const history *logged)
{
    curve probes = curve_of(cx, logged, METRIC "max");
    double caveat_step = first_caveat(cx, logged);
    if (probes.count == 0)
        sn_append(cx, out,
                  "<span class=note>Not probed. "
                  "Train with --causality-every N, or run sennit causality.</span>");
    else if (has_leaked(cx, logged))
        append_leak(cx, out, logged, first_step(cx, logged, METRIC "leak_output"));
    else if (!isnan(caveat_step))
        sn_append(
            cx, out,
            "<b class=bad>Not proved.</b> No leak was found, but the probe at step %.0f could "
            "not look at everything. It met NaN, randomness of the model's own, an output "
            "that no input moves or a refused batch; the run's notices say which.",
            caveat_step);
    else
        append_causal(cx, out, logged, probes);
}
