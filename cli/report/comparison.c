/* The page about several runs: their figures, a chart for each metric, and their verdicts. */
#include "cli/report/comparison.h"

#include "cli/report/html.h"
#include "cli/report/metric_charts.h"
#include "cli/report/settings.h"
#include "cli/report/verdict.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define MAX_POINTS 120 /* of a curve; more would bury the runs in each other's noise */
#define WIDE_RANGE 30  /* a ratio of the peaks of two curves at which one would look flat */

/* A loss of this many times the highest first loss has diverged, and the axis then ends lower. */
#define DIVERGED_FACTOR 3
#define CEILING_FACTOR 1.25

static const char style[] =
    ".wide{grid-template-columns:minmax(0,1fr)}"
    ".run{color:var(--ink)}"
    ".run i{display:inline-block;width:18px;margin-right:6px;vertical-align:middle}"
    ".legend{display:flex;flex-wrap:wrap;gap:0 16px;margin:4px 8px 0;font-size:13px;"
    "overflow-wrap:anywhere}"
    /* A table that is too wide scrolls, past its first column. */
    ".scroll{overflow-x:auto}"
    ".scroll tr>:first-child{position:sticky;left:0;background:var(--card)}"
    ".scroll th{white-space:normal}"
    ".scroll td,.scroll th{vertical-align:top}"
    ".cell{min-width:6em;max-width:24em;white-space:normal;overflow-wrap:anywhere}"
    "td .cell{max-height:9em;overflow-y:auto}"
    "tr>:first-child .cell{width:max-content;max-width:min(24em,36vw)}"
    ".cell small{display:inline-block;margin-left:6px}"
    ".rest{width:100%;white-space:normal;overflow-wrap:anywhere}"
    "table+.note,div+.note,details{margin-top:8px}"
    "summary{color:var(--soft);cursor:pointer}";

/* With the pointer on a run's name, the curves of the others fade. */
static const char *style_for(sn_ctx *cx, int64_t count)
{
    sn_buffer *text = sn_buffer_new(cx);
    sn_append(cx, text, "%s", style);
    for (int64_t pen = 0; pen < count; pen++)
        sn_append(cx, text,
                  "\nbody:has(.run.pen%" PRId64 ":hover) g:not(.pen%" PRId64 "){opacity:.15}", pen,
                  pen);
    return text ? text->text : "";
}

/* The figures */

static void append_figure(sn_ctx *cx, sn_buffer *out, const char *figure)
{
    sn_append(cx, out, "<td>%s", figure ? figure : "&ndash;");
}

static void append_name_and_folder(sn_ctx *cx, sn_buffer *out, const saved_run *run, int64_t pen)
{
    sn_append(cx, out, "<tr><th><div class=cell>");
    append_run_name(cx, out, run->name, pen);
    if (strcmp(run->folder, run->name) != 0) {
        sn_append(cx, out, " <small>");
        append_escaped(cx, out, run->folder);
        sn_append(cx, out, "</small>");
    }
    if (has_leaked(cx, run->logged))
        sn_append(cx, out, " <b class=bad>leaks</b>");
    sn_append(cx, out, "</div>");
}

static void append_figures(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count)
{
    run_figures *figures = sn_array(cx, count, sizeof *figures);
    if (!figures)
        return;
    bool has_base = false;
    for (int64_t i = 0; i < count; i++) {
        figures[i] = figures_of(cx, runs[i].logged);
        has_base = has_base || figures[i].base_loss;
    }
    sn_append(cx, out, "<div><div class=scroll><table>\n");
    sn_append(cx, out, "<tr><th>Run<th>Best validation loss<th>At step");
    if (has_base)
        sn_append(cx, out, "<th>Base model's loss");
    sn_append(cx, out, "<th>Last step<th>Training loss<th>Tokens per second\n");
    for (int64_t i = 0; i < count; i++) {
        append_name_and_folder(cx, out, &runs[i], i);
        append_figure(cx, out, figures[i].best_loss);
        append_figure(cx, out, figures[i].best_step);
        if (has_base)
            append_figure(cx, out, figures[i].base_loss);
        append_figure(cx, out, figures[i].step);
        append_figure(cx, out, figures[i].train_loss);
        append_figure(cx, out, figures[i].speed);
        sn_append(cx, out, "\n");
    }
    sn_append(cx, out,
              "</table></div><p class=note>Point at a run's name to pick out its curves. ");
    sn_append(cx, out,
              "Those of more than %d points are drawn as the means of neighbours.</p></div>\n",
              MAX_POINTS);
}

/* The charts */

typedef struct extremes {
    double least;                    /* of all values */
    double highest_first;            /* of the first value of each curve */
    double least_peak, highest_peak; /* of the largest value of each curve */
} extremes;

static extremes extremes_of(const chart *plot)
{
    extremes found = {.least = NAN, .highest_first = NAN, .least_peak = NAN, .highest_peak = NAN};
    for (int64_t index = 0; index < plot->count; index++) {
        const curve *line = &plot->curves[index];
        double peak = NAN; /* which fmin() and fmax() pass over */
        for (int64_t i = 0; i < line->count; i++) {
            found.least = fmin(found.least, line->points[i].y);
            peak = fmax(peak, line->points[i].y);
        }
        if (line->count > 0)
            found.highest_first = fmax(found.highest_first, line->points[0].y);
        found.least_peak = fmin(found.least_peak, peak);
        found.highest_peak = fmax(found.highest_peak, peak);
    }
    return found;
}

/* Keeps one run from flattening the others, and says how in the title. */
static void choose_scale(sn_ctx *cx, chart *plot, bool is_loss)
{
    extremes found = extremes_of(plot);
    bool is_positive = found.least >= 0 && found.least_peak > 0;
    if (plot->log_y || !is_positive)
        return;
    bool starts_are_alike =
        found.highest_first > 0 && found.highest_first < WIDE_RANGE * found.least_peak;
    if (is_loss && starts_are_alike && found.highest_peak > DIVERGED_FACTOR * found.highest_first) {
        plot->max_y = CEILING_FACTOR * found.highest_first;
        plot->title = sn_format(cx, "%s, cut off at the top", plot->title);
    } else if (found.highest_peak > WIDE_RANGE * found.least_peak) {
        plot->log_y = true;
        plot->from_zero = false;
        plot->title = sn_format(cx, "%s, log scale", plot->title);
    }
}

/* As "Validation loss", for the chart "Loss" and the label "val". */
static const char *title_of(sn_ctx *cx, const char *title, const char *label)
{
    if (*label == '\0')
        return title;
    if (strcmp(label, "train") == 0)
        label = "Training";
    if (strcmp(label, "val") == 0)
        label = "Validation";
    return sn_format(cx, "%s %c%s", label, tolower((unsigned char)title[0]), title + 1);
}

/* The legend is the page's text and not the chart's, so that it wraps and never shrinks. */
static void append_legend(sn_ctx *cx, sn_buffer *out, const chart *plot)
{
    sn_append(cx, out, "<p class=legend>");
    for (int64_t pen = 0; pen < plot->count; pen++)
        if (plot->curves[pen].count > 0)
            append_run_name(cx, out, plot->curves[pen].name, pen);
    sn_append(cx, out, "</p>");
}

/* A run that did not log the metric has an empty curve, so that each keeps its pen. */
static void append_metric(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count,
                          const metric_chart *wanted, const char *metric)
{
    curve *curves = sn_array(cx, count, sizeof *curves);
    const char *label = label_in(cx, wanted, metric);
    if (!sn_ok(cx) || !label)
        return;
    for (int64_t i = 0; i < count; i++) {
        curves[i] = curve_of(cx, runs[i].logged, metric);
        curves[i].name = runs[i].name;
    }
    chart plot = over_steps(wanted->look, curves, count);
    plot.title = title_of(cx, plot.title, label);
    plot.no_legend = true;
    plot.max_points = MAX_POINTS;
    choose_scale(cx, &plot, strcmp(wanted->suffix, "/loss") == 0);
    sn_append(cx, out, "<div>");
    append_chart(cx, out, &plot);
    append_legend(cx, out, &plot);
    sn_append(cx, out, "</div>\n");
}

/* The set of the metrics that any run logged. */
static const sn_dict *all_metrics(sn_ctx *cx, const saved_run *runs, int64_t count)
{
    sn_dict *metrics = sn_dict_new(cx);
    for (int64_t i = 0; i < count; i++)
        for (int64_t index = 0; index < count_metrics(runs[i].logged); index++)
            sn_dict_set_int(cx, metrics, metric_name(runs[i].logged, index), 1);
    return metrics;
}

/* The charts with a curve for each layer are left to a run's own page. */
static void append_charts(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count)
{
    const sn_dict *metrics = all_metrics(cx, runs, count);
    int64_t metric_count = sn_dict_count(metrics);
    const char **names = sn_array(cx, metric_count, sizeof *names);
    if (!names)
        return;
    for (int64_t i = 0; i < metric_count; i++)
        names[i] = sn_dict_name(metrics, i);
    sn_sort_names(names, metric_count);

    sn_scope scope = sn_scope_open(cx);
    for (const metric_chart *wanted = metric_charts; wanted->prefix; wanted++) {
        for (int64_t i = 0; i < metric_count && !wanted->look.graded; i++) {
            append_metric(cx, out, runs, count, wanted, names[i]);
            sn_scope_close(cx, scope);
        }
    }
}

static void append_verdicts(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count)
{
    sn_append(cx, out, "<div><h2>Causality</h2><div class=scroll><table>\n");
    for (int64_t i = 0; i < count; i++) {
        sn_append(cx, out, "<tr>");
        append_run_heading(cx, out, runs[i].name, i);
        sn_append(cx, out, "<td class=rest>");
        append_verdict(cx, out, runs[i].logged);
        sn_append(cx, out, "\n");
    }
    sn_append(cx, out, "</table></div></div>\n");
}

void append_comparison(sn_ctx *cx, sn_buffer *out, const saved_run *runs, int64_t count)
{
    append_head(cx, out, sn_counted(cx, count, "run"), style_for(cx, count));
    sn_append(cx, out, "<div class='cards wide'>\n");
    append_figures(cx, out, runs, count);
    sn_append(cx, out, "</div>\n<div class=cards>\n");
    append_charts(cx, out, runs, count);
    sn_append(cx, out, "</div>\n<div class='cards wide'>\n");
    append_differing_settings(cx, out, runs, count);
    append_verdicts(cx, out, runs, count);
    sn_append(cx, out, "</div>\n</html>\n");
}
