/* One HTML page about a run, with no scripts and nothing to fetch. */
#include "cli/report/page.h"

#include "base/temp_file.h"
#include "cli/report/history.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

static const char style[] =
    ":root{color-scheme:light "
    "dark;--ink:#1d2228;--soft:#667;--page:#f5f6f8;--card:#fff;--rule:#e1e4e9}"
    "@media(prefers-color-scheme:dark){:root{--ink:#e4e7eb;--soft:#9aa3ad;--page:#15181c;--card:#"
    "1e2328;--rule:#333a42}}"
    "body{margin:0 auto;padding:24px "
    "16px;max-width:1160px;background:var(--page);color:var(--ink);font:15px/1.5 "
    "system-ui,sans-serif}"
    "h1{margin:0 0 16px;font-size:26px;overflow-wrap:anywhere}h2{margin:0 0 "
    "8px;font-size:15px}p{margin:0}"
    ".tiles,.cards{display:grid;gap:14px;margin-bottom:14px}.tiles{grid-template-columns:repeat("
    "auto-fit,minmax(150px,1fr))}"
    ".cards{grid-template-columns:repeat(auto-fit,minmax(min(100%,440px),1fr))}"
    ".tiles>*,.cards>*{background:var(--card);border:1px solid "
    "var(--rule);border-radius:8px;padding:12px 14px;overflow-x:auto}"
    ".tiles "
    "b{display:block;font-size:22px}small,th,.note{color:var(--soft)}svg{display:block;width:100%;"
    "fill:var(--soft)}"
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}"
    "td,th{padding:4px 12px 4px 0;border-top:1px solid "
    "var(--rule);text-align:left;font-weight:400;white-space:nowrap}"
    "td.text{white-space:normal;overflow-wrap:anywhere}.good{color:#2a9d6f}.bad{color:#d6453d}";

static double last_of(curve s)
{
    return s.count ? s.points[s.count - 1].y : NAN;
}

static void append_tile(sn_ctx *cx, sn_buffer *out, const char *label, const char *value)
{
    sn_append(cx, out, "<div><small>%s</small><b>%s</b></div>\n", label, value);
}

static void append_tiles(sn_ctx *cx, sn_buffer *out, const history *h)
{
    curve steps = curve_of(cx, h, "step", ""), val = curve_of(cx, h, "val/loss", ""),
          speed = curve_of(cx, h, "train/tokens_per_second", "");
    point best = {0, INFINITY};
    for (int64_t i = 0; i < val.count; i++)
        best = val.points[i].y < best.y ? val.points[i] : best;
    double total = 0;
    for (int64_t i = 0; i < speed.count; i++)
        total += speed.points[i].y;

    sn_append(cx, out, "<div class=tiles>\n");
    append_tile(cx, out, "Step",
                sn_count_text(cx, steps.count ? (int64_t)fmin(last_of(steps), 1e18) : 0));
    if (steps.count)
        append_tile(cx, out, "Training loss",
                    sn_brief_digits(last_of(curve_of(cx, h, "train/loss", ""))).text);
    if (val.count)
        append_tile(cx, out, sn_format(cx, "Best validation loss, step %.0f", best.x),
                    sn_brief_digits(best.y).text);
    if (speed.count && total < 1e18)
        append_tile(cx, out, "Tokens per second",
                    sn_count_text(cx, llround(total / (double)speed.count)));
    sn_append(cx, out, "</div>\n");
}

/* Draws the metrics whose names start and end so, each labelled with what lies between. */
static void append_metrics(sn_ctx *cx, sn_buffer *out, const history *h, const char *prefix,
                           const char *suffix, chart c)
{
    curve *all = sn_array(cx, sn_dict_count(h->index), sizeof *all);
    for (int64_t i = 0; all && i < sn_dict_count(h->index); i++) {
        const char *name = sn_dict_name(h->index, i);
        int length = (int)(strlen(name) - strlen(prefix) - strlen(suffix));
        if (length >= 0 && sn_starts_with(name, prefix) && sn_ends_with(name, suffix))
            all[c.count++] =
                curve_of(cx, h, name, sn_format(cx, "%.*s", length, name + strlen(prefix)));
    }
    if (c.count == 0)
        return;
    c.curves = all;
    c.x_label = "step";
    sn_append(cx, out, "<div>");
    append_chart(cx, out, &c);
    sn_append(cx, out, "</div>\n");
}

static void append_causality(sn_ctx *cx, sn_buffer *out, const history *h)
{
    curve leaks = curve_of(cx, h, "stats/causality_max", "");
    int64_t first = 0;
    while (first < leaks.count && leaks.points[first].y == 0)
        first++;
    sn_append(cx, out, "<div><h2>Causality</h2><p>");
    if (leaks.count == 0)
        sn_append(cx, out,
                  "<span class=note>Not probed. Train with --causality-every N, or run sennit "
                  "causality.</span>");
    else if (first == leaks.count)
        sn_append(cx, out,
                  "<b class=good>Causal.</b> No output depended on a later input in %" PRId64
                  " probe%s, the last at step %.0f.",
                  leaks.count, leaks.count == 1 ? "" : "s", leaks.points[first - 1].x);
    else if (isnan(leaks.points[first].y))
        sn_append(cx, out, "<b class=bad>Not proved.</b> The gradient was not finite at step %.0f.",
                  leaks.points[first].x);
    else
        sn_append(cx, out,
                  "<b class=bad>It leaks,</b> by %.3g at step %.0f. In the last such probe, output "
                  "%.0f depended on input %.0f.",
                  leaks.points[first].y, leaks.points[first].x,
                  last_of(curve_of(cx, h, "stats/causality_leak_output", "")),
                  last_of(curve_of(cx, h, "stats/causality_leak_input", "")));
    sn_append(cx, out, "</p>");
    if (curve_of(cx, h, "grad_norm.total", "").count == 0)
        sn_append(cx, out,
                  "<p class=note>For gradient norms by layer, train with --track-norms.</p>");
    sn_append(cx, out, "</div>\n");
}

/* A damaged file is part of the report, and no reason to have none. */
static const sn_dict *append_checkpoint(sn_ctx *cx, sn_buffer *out, const history *h,
                                        const char *path)
{
    sn_append(cx, out, "<tr><td class=text>");
    append_escaped(cx, out, sn_base_name(path));
    if (!sn_ok(cx))
        return NULL;
    const sn_dict *content = sn_checkpoint_read(cx, path);
    struct stat info;
    if (!content || stat(path, &info) != 0) {
        sn_error_clear(cx);
        sn_append(cx, out, "<td colspan=3 class=bad>damaged or unreadable\n");
        return NULL;
    }
    double step = sn_dict_kind(content, "trainer.step") == SN_KIND_INT
                      ? sn_dict_real(cx, content, "trainer.step")
                      : 0;
    curve val = curve_of(cx, h, "val/loss", "");
    while (val.count > 0 && val.points[val.count - 1].x != step)
        val.count--;
    sn_append(cx, out, "<td>%.0f<td>%s<td>%s\n", step,
              val.count ? sn_format(cx, "%.4f", last_of(val)) : "",
              sn_size_text(cx, (double)info.st_size));
    return content;
}

static void append_settings(sn_ctx *cx, sn_buffer *out, const char *title, const sn_dict *settings)
{
    if (sn_dict_count(settings) == 0)
        return;
    sn_append(cx, out, "<div><h2>%s</h2><table>\n", title);
    for (int64_t i = 0; i < sn_dict_count(settings); i++) {
        if (sn_dict_tensor_at(settings, i))
            continue;
        sn_append(cx, out, "<tr><th>");
        append_escaped(cx, out, sn_dict_name(settings, i));
        sn_append(cx, out, "<td class=text>");
        append_escaped(cx, out, value_text(cx, settings, sn_dict_name(settings, i)));
    }
    sn_append(cx, out, "</table></div>\n");
}

static void append_files(sn_ctx *cx, sn_buffer *out, const history *h, const char *folder)
{
    const sn_dict *described = NULL;
    sn_append(
        cx, out,
        "<div><h2>Checkpoints</h2><table>\n<tr><th>File<th>Step<th>Validation loss<th>Size\n");
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++)
        if (sn_ends_with(*name, ".ckpt") || sn_ends_with(*name, ".ckpt.gz")) {
            const sn_dict *content = append_checkpoint(cx, out, h, sn_path(cx, folder, *name));
            described = content ? content : described;
        }
    sn_append(cx, out, "</table></div>\n");
    append_settings(cx, out, "Model", sn_dict_under(cx, described, "config."));
    append_settings(cx, out, "Run", sn_dict_under(cx, described, "notes."));
}

void write_report(sn_ctx *cx, const char *folder, const char *path)
{
    const history *h = read_history(cx, sn_path(cx, folder, "metrics.jsonl"));
    sn_buffer *out = sn_buffer_new(cx);
    if (!sn_ok(cx))
        return;
    sn_append(cx, out,
              "<!doctype html>\n<html lang=en><meta charset=utf-8><meta name=viewport "
              "content='width=device-width,initial-scale=1'>\n<title>Sennit: ");
    append_escaped(cx, out, folder);
    sn_append(cx, out, "</title>\n<style>%s</style>\n<h1>", style);
    append_escaped(cx, out, folder);
    sn_append(cx, out, "</h1>\n");
    append_tiles(cx, out, h);

    sn_append(cx, out, "<div class=cards>\n");
    append_metrics(cx, out, h, "", "/loss", (chart){.title = "Loss"});
    append_metrics(cx, out, h, "", "/accuracy", (chart){.title = "Accuracy"});
    append_metrics(cx, out, h, "train/lr", "",
                   (chart){.title = "Learning rate", .from_zero = true});
    append_metrics(cx, out, h, "train/tokens_per_second", "",
                   (chart){.title = "Throughput, in tokens per second", .from_zero = true});
    append_metrics(cx, out, h, "train/grad_norm", "",
                   (chart){.title = "Gradient norm, before clipping", .log_y = true});
    append_metrics(cx, out, h, LAYER_PREFIX, "",
                   (chart){.title = "Gradient norms by layer", .log_y = true, .graded = true});
    sn_append(cx, out, "</div>\n<div class=cards>\n");
    append_causality(cx, out, h);
    append_files(cx, out, h, folder);
    sn_append(cx, out, "</div>\n</html>\n");
    sn_write_whole(cx, path, out->text, out->length);
}
