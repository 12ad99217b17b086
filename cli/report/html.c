/* The style of the report's pages, and the pieces that both of them have. */
#include "cli/report/html.h"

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
    /* A chart shrinks with a narrow page, so its labels grow. */
    "@media(max-width:500px){svg{font-size:17px;overflow:visible}"
    "svg text:first-of-type{font-size:21px}}"
    /* Tables and verdicts */
    "table{width:100%;border-collapse:collapse;font-size:14px;font-variant-numeric:tabular-nums}"
    "td,th{padding:4px 12px 4px 0;border-top:1px solid var(--rule);"
    "text-align:left;font-weight:400;white-space:nowrap}"
    "td.text{white-space:normal;overflow-wrap:anywhere}"
    ".good{color:#2a9d6f}"
    ".bad{color:#d6453d}";

void append_head(sn_ctx *cx, sn_buffer *out, const char *title, const char *own_style)
{
    sn_append(cx, out, PAGE_START);
    append_escaped(cx, out, title);
    sn_append(cx, out, "</title>\n<style>%s%s</style>\n<h1>", style, own_style);
    append_escaped(cx, out, title);
    sn_append(cx, out, "</h1>\n");
}

chart over_steps(chart look, const curve *curves, int64_t count)
{
    look.x_label = "step";
    look.whole_x = true;
    look.curves = curves;
    look.count = count;
    return look;
}

void append_run_name(sn_ctx *cx, sn_buffer *out, const char *name, int64_t pen)
{
    sn_append(cx, out, "<span class='run pen%" PRId64 "'><i style='border-top:3px %s %s'></i>", pen,
              pen_style(pen), pen_colour(pen));
    append_escaped(cx, out, name);
    sn_append(cx, out, "</span>");
}

void append_run_heading(sn_ctx *cx, sn_buffer *out, const char *name, int64_t pen)
{
    sn_append(cx, out, "<th><div class=cell>");
    append_run_name(cx, out, name, pen);
    sn_append(cx, out, "</div>");
}
