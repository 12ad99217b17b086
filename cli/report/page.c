/* The page about one run: its figures, charts, checkpoints and settings. */
#include "cli/report/page.h"

#include "cli/cli.h"
#include "cli/report/classes.h"
#include "cli/report/html.h"
#include "cli/report/metric_charts.h"
#include "cli/report/verdict.h"

#include <string.h>

static void append_tile(sn_ctx *cx, sn_buffer *out, const char *label, const char *value)
{
    sn_append(cx, out, "<div><small>%s</small><b>%s</b></div>\n", label, value);
}

/* The figures at the top of the page. */
static void append_tiles(sn_ctx *cx, sn_buffer *out, const history *logged)
{
    run_figures figures = figures_of(cx, logged);
    sn_append(cx, out, "<div class=tiles>\n");
    append_tile(cx, out, "Step", figures.step);
    if (figures.train_loss)
        append_tile(cx, out, "Training loss", figures.train_loss);
    if (figures.base_loss)
        append_tile(cx, out, "Base model's validation loss", figures.base_loss);
    if (figures.best_loss) {
        const char *label = sn_format(cx, "Best validation loss, step %s", figures.best_step);
        append_tile(cx, out, label, figures.best_loss);
    }
    if (figures.speed)
        append_tile(cx, out, "Tokens per second", figures.speed);
    sn_append(cx, out, "</div>\n");
}

/* Appends nothing if the run logged none of the chart's metrics. */
static void append_metric_chart(sn_ctx *cx, sn_buffer *out, const history *logged,
                                const metric_chart *wanted)
{
    curve *curves = sn_array(cx, count_metrics(logged), sizeof *curves);
    if (!curves)
        return;
    int64_t count = 0;
    for (int64_t i = 0; i < count_metrics(logged); i++) {
        const char *metric = metric_name(logged, i);
        const char *label = label_in(cx, wanted, metric);
        if (!label)
            continue;
        /* Training has the first colour, even if step 0 logged a validation before it. */
        int64_t place = strcmp(label, "train") == 0 && !wanted->look.graded ? 0 : count;
        memmove(&curves[place + 1], &curves[place], (size_t)(count - place) * sizeof *curves);
        curves[place] = curve_of(cx, logged, metric);
        curves[place].name = label;
        count++;
    }
    if (count == 0)
        return;

    chart plot = over_steps(wanted->look, curves, count);
    sn_append(cx, out, "<div>");
    append_chart(cx, out, &plot);
    sn_append(cx, out, "</div>\n");
}

static void append_causality(sn_ctx *cx, sn_buffer *out, const history *logged)
{
    sn_append(cx, out, "<div><h2>Causality</h2><p>");
    append_verdict(cx, out, logged);
    sn_append(cx, out, "</p>");
    if (!was_logged(cx, logged, "grad_norm.total"))
        sn_append(cx, out,
                  "<p class=note>For gradient norms by layer, train with --track-norms.</p>");
    sn_append(cx, out, "</div>\n");
}

/* "" if the run did not validate at that step. */
static const char *val_loss_text(sn_ctx *cx, const history *logged, double step)
{
    curve losses = curve_of(cx, logged, "val/loss");
    for (int64_t i = losses.count - 1; i >= 0; i--)
        if (losses.points[i].x == step)
            return sn_format(cx, "%.4f", losses.points[i].y);
    return "";
}

static void append_checkpoints(sn_ctx *cx, sn_buffer *out, const history *logged, checkpoints saved)
{
    sn_append(cx, out, "<div><h2>Checkpoints</h2><table>\n");
    sn_append(cx, out, "<tr><th>File<th>Step<th>Validation loss<th>Size\n");
    for (int64_t i = 0; i < saved.count; i++) {
        const checkpoint_row *row = &saved.rows[i];
        sn_append(cx, out, "<tr><td class=text>");
        append_escaped(cx, out, row->name);
        if (row->readable)
            sn_append(cx, out, "<td>%.0f<td>%s<td>%s\n", row->step,
                      val_loss_text(cx, logged, row->step), sn_size_text(cx, row->bytes));
        else
            sn_append(cx, out, "<td colspan=3 class=bad>damaged or unreadable\n");
    }
    sn_append(cx, out,
              "</table><p class=note>Only their headers were read; "
              "sennit inspect verifies a whole file.</p></div>\n");
}

/* A table of the entries that are no tensors. */
static void append_settings(sn_ctx *cx, sn_buffer *out, const char *title, const sn_dict *settings)
{
    if (sn_dict_count(settings) == 0)
        return;
    sn_append(cx, out, "<div><h2>%s</h2><table>\n", title);
    for (int64_t i = 0; i < sn_dict_count(settings); i++) {
        if (sn_dict_tensor_at(settings, i))
            continue;
        const char *name = sn_dict_name(settings, i);
        sn_append(cx, out, "<tr><th>");
        append_escaped(cx, out, name);
        sn_append(cx, out, "<td class=text>");
        append_escaped(cx, out, value_text(cx, settings, name));
    }
    sn_append(cx, out, "</table></div>\n");
}

void append_run_page(sn_ctx *cx, sn_buffer *out, const saved_run *run)
{
    append_head(cx, out, run->folder, "");
    append_tiles(cx, out, run->logged);

    sn_append(cx, out, "<div class=cards>\n");
    for (const metric_chart *wanted = metric_charts; wanted->prefix; wanted++)
        append_metric_chart(cx, out, run->logged, wanted);
    sn_append(cx, out, "</div>\n");

    sn_append(cx, out, "<div class=cards>\n");
    if (!append_classes(cx, out, run))
        append_causality(cx, out, run->logged);
    append_checkpoints(cx, out, run->logged, run->saved);
    append_settings(cx, out, "Model", sn_dict_under(cx, run->header, "config."));
    append_settings(cx, out, "Run", sn_dict_under(cx, run->header, "notes."));
    sn_append(cx, out, "</div>\n</html>\n");
}
