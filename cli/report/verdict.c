/* The causality monitor's findings, in words. */
#include "cli/report/verdict.h"

#include <math.h>

/* The first probe whose leak is not zero, which it may be by being NaN; NULL if there is none. */
static const point *first_failed_probe(curve leaks)
{
    for (int64_t i = 0; i < leaks.count; i++)
        if (leaks.points[i].y != 0)
            return &leaks.points[i];
    return NULL;
}

void append_verdict(sn_ctx *cx, sn_buffer *out, const history *logged)
{
    curve leaks = curve_of(cx, logged, "stats/causality_max");
    if (leaks.count == 0) {
        sn_append(cx, out,
                  "<span class=note>Not probed. "
                  "Train with --causality-every N, or run sennit causality.</span>");
        return;
    }
    const point *failed = first_failed_probe(leaks);
    if (!failed) {
        double last_step = leaks.points[leaks.count - 1].x;
        sn_append(cx, out, "<b class=good>Causal.</b> No output depended on a later input ");
        sn_append(cx, out, "in %" PRId64 " %s, the last at step %.0f.", leaks.count,
                  leaks.count == 1 ? "probe" : "probes", last_step);
        return;
    }
    if (isnan(failed->y)) {
        sn_append(cx, out, "<b class=bad>Not proved.</b> The gradient was not finite at step %.0f.",
                  failed->x);
        return;
    }
    double output = last_value(cx, logged, "stats/causality_leak_output");
    double input = last_value(cx, logged, "stats/causality_leak_input");
    sn_append(cx, out, "<b class=bad>It leaks,</b> by %.3g at step %.0f. ", failed->y, failed->x);
    sn_append(cx, out, "In the last such probe, output %.0f depended on input %.0f.", output,
              input);
}
