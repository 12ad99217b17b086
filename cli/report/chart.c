#include "cli/report/chart.h"
#include "base/utf8.h"

#include <math.h>
#include <string.h>

/* The frame of the plot, within a picture WIDTH wide. The legend goes below it. */
enum {
    WIDTH = 560,
    LEFT = 56,
    RIGHT = 544,
    TOP = 40,
    BOTTOM = 260,
    LEGEND = 308,
    MOST_POINTS = 500,
    MOST_NAMED = 12
};

typedef struct axis {
    double low, high; /* after the logarithm, if there is one */
    double step;      /* between ticks */
    bool log;
} axis;

void append_escaped(sn_ctx *cx, sn_buffer *out, const char *text)
{
    for (text = sn_printable(cx, text); *text; text++)
        if (strchr("<>&\"'", *text))
            sn_append(cx, out, "&#%d;", *text);
        else
            sn_append_bytes(cx, out, text, 1);
}

static bool is_drawn(const chart *c, point p)
{
    return isfinite(p.x) && isfinite(p.y) && (!c->log_x || p.x > 0) && (!c->log_y || p.y > 0);
}

/* Logarithms are to base 2 across, where sizes double, and to base 10 upwards. */
static axis fit_axis(const chart *c, bool vertical)
{
    axis a = {.low = INFINITY, .high = -INFINITY, .log = vertical ? c->log_y : c->log_x};
    for (const curve *s = c->curves; s < c->curves + c->count; s++)
        for (int64_t i = 0; i < s->count; i++) {
            double value = vertical ? s->points[i].y : s->points[i].x;
            if (is_drawn(c, s->points[i])) {
                a.low = fmin(a.low, a.log ? log10(value) : value);
                a.high = fmax(a.high, a.log ? log10(value) : value);
            }
        }
    if (a.low > a.high || (vertical && c->from_zero))
        a.low = fmin(a.low, 0);
    if (a.high - a.low <= 1e-9 * fabs(a.high))
        a.high = a.low + fmax(fabs(a.low), 1);

    double rough = (a.high - a.low) / 6, power = pow(10, floor(log10(rough)));
    a.step = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    if (a.log)
        a.step = vertical ? ceil(rough) : log10(2) * ceil(rough / log10(2) - 0.01);
    if (vertical) {
        a.low = floor(a.low / a.step) * a.step;
        a.high = ceil(a.high / a.step) * a.step;
    }
    return a;
}

static double place(axis a, double value, double from, double to)
{
    return from + ((a.log ? log10(value) : value) - a.low) / (a.high - a.low) * (to - from);
}

static const char *tick_text(sn_ctx *cx, double value)
{
    return fabs(value) >= 1e6   ? sn_format(cx, "%.4gM", value / 1e6)
           : fabs(value) >= 1e4 ? sn_format(cx, "%.4gk", value / 1e3)
                                : sn_format(cx, "%.5g", value + 0.0);
}

static void append_ticks(sn_ctx *cx, sn_buffer *out, axis a, bool vertical)
{
    double first = ceil(a.low / a.step - 1e-6);
    for (int i = 0; i < 20 && (first + i) * a.step <= a.high + 1e-6 * a.step; i++) {
        double value = a.log ? pow(10, (first + i) * a.step) : (first + i) * a.step;
        double at = vertical ? place(a, value, BOTTOM, TOP) : place(a, value, LEFT, RIGHT);
        if (vertical)
            sn_append(cx, out,
                      "<path d='M%d %.1fH%d' stroke='#888' stroke-opacity='.25'/><text x='%d' "
                      "y='%.1f' text-anchor='end'>%s</text>\n",
                      LEFT, at, RIGHT, LEFT - 6, at + 4, tick_text(cx, value));
        else
            sn_append(cx, out,
                      "<path d='M%.1f %dv4' stroke='#888'/><text x='%.1f' y='%d' "
                      "text-anchor='middle'>%s</text>\n",
                      at, BOTTOM, at, BOTTOM + 17, tick_text(cx, value));
    }
}

static const char *colour_of(sn_ctx *cx, const chart *c, int64_t i)
{
    static const char *const palette[] = {"#2b7bba", "#e07b1a", "#2a9d6f",
                                          "#c2458f", "#8668c9", "#8a7a55"};
    return c->graded ? sn_format(cx, "hsl(%.0f,62%%,48%%)",
                                 260 - 250 * (double)i / (double)sn_imax(c->count - 1, 1))
                     : palette[i % SN_LENGTH(palette)];
}

/* A long series is drawn as the means of equal runs of its points. A short one also gets dots. */
static void append_line(sn_ctx *cx, sn_buffer *out, const chart *c, int64_t index, axis x, axis y)
{
    const curve *s = &c->curves[index];
    const char *colour = colour_of(cx, c, index);
    sn_buffer *dots = sn_buffer_new(cx);
    sn_append(
        cx, out,
        "<polyline fill='none' stroke='%s' stroke-width='1.6' stroke-linejoin='round' points='",
        colour);
    for (int64_t first = 0, run = sn_ceil_div(s->count, MOST_POINTS); first < s->count;
         first += run) {
        point mean = {0, 0};
        double count = 0;
        for (int64_t i = first; i < sn_imin(first + run, s->count); i++)
            if (is_drawn(c, s->points[i])) {
                count++;
                mean = (point){mean.x + (s->points[i].x - mean.x) / count,
                               mean.y + (s->points[i].y - mean.y) / count};
            }
        if (count == 0)
            continue;
        point at = {place(x, mean.x, LEFT, RIGHT), place(y, mean.y, BOTTOM, TOP)};
        sn_append(cx, out, "%.1f,%.1f ", at.x, at.y);
        if (s->count <= 24)
            sn_append(
                cx, dots,
                "<circle cx='%.1f' cy='%.1f' r='2.6' fill='%s'><title>%g at %g</title></circle>",
                at.x, at.y, colour, mean.y, mean.x);
    }
    sn_append(cx, out, "'><title>");
    append_escaped(cx, out, s->name);
    sn_append(cx, out, "</title></polyline>%s\n", dots ? dots->text : "");
}

/* Returns the height of the picture. Of very many series it names an even sample. */
static int64_t append_legend(sn_ctx *cx, sn_buffer *out, const chart *c)
{
    int64_t x = LEFT, y = LEGEND, every = sn_ceil_div(c->count, MOST_NAMED);
    for (int64_t i = 0; i < c->count && c->count > 1; i++) {
        if (i % every != 0 && i != c->count - 1)
            continue;
        int64_t width = 30 + (int64_t)strlen(c->curves[i].name) * 13 / 2;
        if (x > LEFT && x + width > WIDTH) {
            x = LEFT;
            y += 17;
        }
        sn_append(cx, out,
                  "<path d='M%" PRId64 " %" PRId64
                  "h14' stroke='%s' stroke-width='3'/><text x='%" PRId64 "' y='%" PRId64 "'>",
                  x, y - 4, colour_of(cx, c, i), x + 18, y);
        append_escaped(cx, out, c->curves[i].name);
        sn_append(cx, out, "</text>\n");
        x += width;
    }
    return y + 10;
}

void append_chart(sn_ctx *cx, sn_buffer *out, const chart *c)
{
    sn_scope scope = sn_scope_open(cx);
    sn_buffer *body = sn_buffer_new(cx);
    axis x = fit_axis(c, false), y = fit_axis(c, true);
    sn_append(cx, body, "<text x='8' y='20' font-size='14' font-weight='600'>");
    append_escaped(cx, body, c->title);
    sn_append(cx, body, "</text><text x='%d' y='%d' text-anchor='end'>", RIGHT, BOTTOM + 33);
    append_escaped(cx, body, c->x_label);
    sn_append(cx, body, "</text>\n");
    append_ticks(cx, body, x, false);
    append_ticks(cx, body, y, true);
    for (int64_t i = 0; i < c->count; i++)
        append_line(cx, body, c, i, x, y);
    int64_t height = append_legend(cx, body, c);
    sn_append(
        cx, out,
        "<svg %sviewBox='0 0 %d %" PRId64
        "' font-family='system-ui,sans-serif' font-size='12' fill='#777' role='img'>\n%s</svg>\n",
        c->standalone ? "xmlns='http://www.w3.org/2000/svg' width='560' " : "", WIDTH, height,
        body ? body->text : "");
    sn_scope_close(cx, scope);
}
