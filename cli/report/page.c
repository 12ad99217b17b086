/* One HTML page about a run, with no scripts and nothing to fetch. */
#include "cli/report/page.h"

#include <sennit/checkpoint.h>

#include "base/file.h"
#include "base/temp_file.h"
#include "cli/cli.h"
#include "cli/report/history.h"
#include "cli/report/verdict.h"

#include <math.h>
#include <string.h>

#define MAX_COUNT 1e18 /* a real up to this converts to int64_t, and a log may hold any real */

static const char style[] =
    /* Colours */
    ":root{color-scheme:light dark;"
    "--ink:#1d2228;--soft:#667;--page:#f5f6f8;--card:#fff;--rule:#e1e4e9}"
    "@media(prefers-color-scheme:dark){"
    ":root{--ink:#e4e7eb;--soft:#9aa3ad;--page:#15181c;--card:#1e2328;--rule:#333a42}}"
    /* Text */
    "body{margin:0 auto;padding:24px 16px;max-width:1160px;"
    "background:var(--page);color:var(--ink);font:15px/1.5 system-ui,sans-serif}"
    "h1{margin:0 0 16px;font-size:26px;overflow-wrap:anywhere}"
    "h2{margin:0 0 8px;font-size:15px}"
    "p{margin:0}"
    /* Tiles and cards */
    ".tiles,.cards{display:grid;gap:14px;margin-bottom:14px}"
    ".tiles{grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}"
    ".cards{grid-template-columns:repeat(auto-fit,minmax(min(100%,440px),1fr))}"
    ".tiles>*,.cards>*{background:var(--card);border:1px solid var(--rule);"
    "border-radius:8px;padding:12px 14px;overflow-x:auto}"
    ".tiles b{display:block;font-size:22px}"
    "small,th,.note{color:var(--soft)}"
    "svg{display:block;width:100%;fill:var(--soft)}"
    /* Tables and verdicts */
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}"
    "td,th{padding:4px 12px 4px 0;border-top:1px solid var(--rule);"
    "text-align:left;font-weight:400;white-space:nowrap}"
    "td.text{white-space:normal;overflow-wrap:anywhere}"
    ".good{color:#2a9d6f}"
    ".bad{color:#d6453d}";

/* A chart of the metrics whose names start and end so. Each is labelled with what lies between. */
typedef struct metric_chart {
    const char *prefix;
    const char *suffix;
    chart look;
} metric_chart;

static const metric_chart charts[] = {
    {.prefix = "", .suffix = "/loss", .look = {.title = "Loss"}},
    {.prefix = "", .suffix = "/accuracy", .look = {.title = "Accuracy"}},
    {.prefix = "train/lr", .suffix = "", .look = {.title = "Learning rate", .from_zero = true}},
    {.prefix = "train/tokens_per_second",
     .suffix = "",
     .look = {.title = "Throughput, in tokens per second", .from_zero = true}},
    {.prefix = "train/grad_norm",
     .suffix = "",
     .look = {.title = "Gradient norm, before clipping", .log_y = true}},
    {.prefix = LAYER_PREFIX,
     .suffix = "",
     .look = {.title = "Gradient norms by layer", .log_y = true, .graded = true}},
    {.prefix = MEAN_SQUARE_PREFIX,
     .suffix = "",
     .look = {.title = "Mean square of the gradient by layer", .log_y = true, .graded = true}},
};

static bool was_logged(sn_ctx *cx, const history *logged, const char *metric)
{
    return curve_of(cx, logged, metric).count > 0;
}

static point lowest_point(curve values)
{
    point lowest = {.y = INFINITY};
    for (int64_t i = 0; i < values.count; i++)
        if (values.points[i].y < lowest.y)
            lowest = values.points[i];
    return lowest;
}

static double sum_of_values(curve values)
{
    double sum = 0;
    for (int64_t i = 0; i < values.count; i++)
        sum += values.points[i].y;
    return sum;
}

static void append_head(sn_ctx *cx, sn_buffer *out, const char *folder)
{
    sn_append(cx, out, "<!doctype html>\n<html lang=en><meta charset=utf-8>");
    sn_append(cx, out, "<meta name=viewport content='width=device-width,initial-scale=1'>\n");
    sn_append(cx, out, "<title>Sennit: ");
    append_escaped(cx, out, folder);
    sn_append(cx, out, "</title>\n<style>%s</style>\n<h1>", style);
    append_escaped(cx, out, folder);
    sn_append(cx, out, "</h1>\n");
}

static void append_tile(sn_ctx *cx, sn_buffer *out, const char *label, const char *value)
{
    sn_append(cx, out, "<div><small>%s</small><b>%s</b></div>\n", label, value);
}

/* The figures at the top of the page. */
static void append_tiles(sn_ctx *cx, sn_buffer *out, const history *logged)
{
    sn_append(cx, out, "<div class=tiles>\n");
    if (was_logged(cx, logged, "step")) {
        int64_t step = (int64_t)fmin(last_value(cx, logged, "step"), MAX_COUNT);
        append_tile(cx, out, "Step", sn_count_text(cx, step));
        sn_digits loss = sn_brief_digits(last_value(cx, logged, "train/loss"));
        append_tile(cx, out, "Training loss", loss.text);
    } else {
        append_tile(cx, out, "Step", "0");
    }

    if (was_logged(cx, logged, "val/loss")) {
        point best = lowest_point(curve_of(cx, logged, "val/loss"));
        const char *label = sn_format(cx, "Best validation loss, step %.0f", best.x);
        append_tile(cx, out, label, sn_brief_digits(best.y).text);
    }

    curve speeds = curve_of(cx, logged, "train/tokens_per_second");
    double total = sum_of_values(speeds);
    if (speeds.count > 0 && total < MAX_COUNT) {
        int64_t mean = llround(total / (double)speeds.count);
        append_tile(cx, out, "Tokens per second", sn_count_text(cx, mean));
    }
    sn_append(cx, out, "</div>\n");
}

/* What lies between the chart's prefix and suffix; NULL if the metric is not one of its own. */
static const char *label_in(sn_ctx *cx, const metric_chart *wanted, const char *metric)
{
    if (!sn_starts_with(metric, wanted->prefix))
        return NULL;
    const char *rest = metric + strlen(wanted->prefix);
    if (!sn_ends_with(rest, wanted->suffix))
        return NULL;
    return sn_format(cx, "%.*s", (int)(strlen(rest) - strlen(wanted->suffix)), rest);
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
        curves[count] = curve_of(cx, logged, metric);
        curves[count].name = label;
        count++;
    }
    if (count == 0)
        return;

    chart plot = wanted->look;
    plot.x_label = "step";
    plot.curves = curves;
    plot.count = count;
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

typedef struct checkpoint_row {
    const char *name;
    double step, bytes;
    bool readable;
} checkpoint_row;

typedef struct checkpoints {
    checkpoint_row *rows; /* [count] */
    int64_t count;
    const char *newest; /* the path of the readable one with the highest step, or NULL */
} checkpoints;

/* A damaged file gives NULL and no error: it is part of the report, and no reason to have none. */
static const sn_dict *peek_if_readable(sn_ctx *cx, const char *path)
{
    if (!sn_ok(cx))
        return NULL;
    const sn_dict *header = sn_checkpoint_peek(cx, path);
    sn_error_clear(cx);
    return header;
}

/* It reads the header alone and lets it go, for a run may keep very many. */
static checkpoint_row read_row(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *header = peek_if_readable(cx, path);
    checkpoint_row row = {.name = sn_base_name(path),
                          .bytes = (double)sn_stamp_of(path).size,
                          .readable = header != NULL};
    if (sn_dict_kind(header, "trainer.step") == SN_KIND_INT)
        row.step = sn_dict_real(cx, header, "trainer.step");
    sn_scope_close(cx, scope);
    return row;
}

static checkpoints read_checkpoints(sn_ctx *cx, const char *folder)
{
    const char *const *names = sn_list_folder(cx, folder);
    int64_t files = 0;
    while (names[files])
        files++;
    checkpoints saved = {.rows = sn_array(cx, files, sizeof *saved.rows)};
    double newest_step = 0;
    for (int64_t i = 0; i < files && sn_ok(cx); i++) {
        if (!sn_has_extension(names[i], ".ckpt"))
            continue;
        const char *path = sn_path(cx, folder, names[i]);
        checkpoint_row row = read_row(cx, path);
        saved.rows[saved.count++] = row;
        if (row.readable && row.step >= newest_step) {
            newest_step = row.step;
            saved.newest = path;
        }
    }
    return saved;
}

/* A checkpoint's weights, mapped for their sizes and never read. NULL if there is no such file, as
 * when a live run has just removed it. */
static const sn_dict *params_in(sn_ctx *cx, const char *path)
{
    if (!path || !sn_ok(cx))
        return NULL;
    const sn_dict *params = sn_dict_under(cx, sn_safetensors_read(cx, path), "model.");
    sn_error_clear(cx);
    return params;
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

void write_report(sn_ctx *cx, const char *folder, const char *path)
{
    const char *log = sn_path(cx, folder, "metrics.jsonl");
    if (!sn_exists(log)) {
        sn_file_error(cx, log, "open");
        sn_error_advise(cx, "give the folder that a run had as its --out");
    }
    checkpoints saved = read_checkpoints(cx, folder);
    const history *logged = read_history(cx, log, params_in(cx, saved.newest));
    sn_buffer *out = sn_buffer_new(cx);
    if (!sn_ok(cx))
        return;
    append_head(cx, out, folder);
    append_tiles(cx, out, logged);

    sn_append(cx, out, "<div class=cards>\n");
    for (int64_t i = 0; i < SN_LENGTH(charts); i++)
        append_metric_chart(cx, out, logged, &charts[i]);
    sn_append(cx, out, "</div>\n");

    sn_append(cx, out, "<div class=cards>\n");
    append_causality(cx, out, logged);
    append_checkpoints(cx, out, logged, saved);
    const sn_dict *checkpoint = saved.newest ? peek_if_readable(cx, saved.newest) : NULL;
    append_settings(cx, out, "Model", sn_dict_under(cx, checkpoint, "config."));
    append_settings(cx, out, "Run", sn_dict_under(cx, checkpoint, "notes."));
    sn_append(cx, out, "</div>\n</html>\n");
    sn_write_whole(cx, path, out->text, out->length);
}
