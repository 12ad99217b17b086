/* Line charts as SVG: fitting the axes, and drawing ticks, curves and the legend. */
#include "cli/report/chart.h"

#include "base/options.h"
#include "base/utf8.h"

#include <math.h>
#include <string.h>

/* The layout, in pixels from the top left. LEFT to BOTTOM frame the plot, with the legend below. */
enum {
    WIDTH = 560,
    LEFT = 56,
    RIGHT = 544,
    TOP = 40,
    BOTTOM = 260,
    X_TICK_BASELINE = BOTTOM + 17,
    X_LABEL_BASELINE = BOTTOM + 33,
    Y_TICK_END = LEFT - 6,
    HALF_TEXT_HEIGHT = 4,
    LEGEND_BASELINE = 308,
    LEGEND_LINE_HEIGHT = 17,
    LEGEND_NAME_INDENT = 18, /* from the start of an entry's stroke */
    LEGEND_ENTRY_PADDING = 30,
    BOTTOM_MARGIN = 10,
};

#define LETTER_WIDTH 6.5 /* on average, in pixels */

enum {
    WANTED_INTERVALS = 6, /* between the ticks of an axis */
    MAX_TICKS = 20,
    MAX_DRAWN_POINTS = 500,
    MAX_DOTTED_POINTS = 24,
    MAX_LEGEND_ENTRIES = 12,
};

typedef struct axis {
    double min; /* on the axis's scale, as are `max` and `step` */
    double max;
    double step; /* between ticks */
    bool log;    /* the scale is the logarithm to base 10 */
    bool vertical;
} axis;

void append_escaped(sn_ctx *cx, sn_buffer *out, const char *text)
{
    for (const char *letter = sn_printable(cx, text); *letter; letter++) {
        if (strchr("<>&\"'", *letter))
            sn_append(cx, out, "&#%d;", *letter);
        else
            sn_append_bytes(cx, out, letter, 1);
    }
}

static bool is_drawn(const chart *plot, point p)
{
    if (!isfinite(p.x) || !isfinite(p.y))
        return false;
    if (plot->log_x && p.x <= 0)
        return false;
    return !plot->log_y || p.y > 0;
}

static double on_scale(const axis *along, double value)
{
    return along->log ? log10(value) : value;
}

/* Sets the range to that of the points that are drawn. It is never empty. */
static void fit_range(axis *along, const chart *plot)
{
    along->min = INFINITY;
    along->max = -INFINITY;
    for (int64_t index = 0; index < plot->count; index++) {
        const curve *line = &plot->curves[index];
        for (int64_t i = 0; i < line->count; i++) {
            point p = line->points[i];
            if (!is_drawn(plot, p))
                continue;
            double value = on_scale(along, along->vertical ? p.y : p.x);
            along->min = fmin(along->min, value);
            along->max = fmax(along->max, value);
        }
    }
    if (along->vertical && plot->max_y != 0)
        along->max = fmin(along->max, on_scale(along, plot->max_y));
    bool has_no_points = along->min > along->max;
    if (has_no_points || (along->vertical && plot->from_zero))
        along->min = fmin(along->min, 0);
    bool is_flat = along->max - along->min <= 1e-9 * fabs(along->max);
    if (is_flat)
        along->max = along->min + fmax(fabs(along->min), 1);
}

/* Rounds up to 1, 2 or 5 times a power of ten. */
static double round_step(double rough)
{
    double power = pow(10, floor(log10(rough)));
    if (rough > 5 * power)
        return 10 * power;
    if (rough > 2 * power)
        return 5 * power;
    if (rough > power)
        return 2 * power;
    return power;
}

/* Logarithmic ticks are powers of 10 upwards, and powers of 2 across, where sizes double. */
static double tick_step(const axis *along)
{
    double rough = (along->max - along->min) / WANTED_INTERVALS;
    if (!along->log)
        return round_step(rough);
    if (along->vertical)
        return ceil(rough);
    double doublings = ceil(rough / log10(2) - 0.01); /* a rounding error adds none */
    return log10(2) * doublings;
}

static axis horizontal_axis(const chart *plot)
{
    axis x = {.log = plot->log_x};
    fit_range(&x, plot);
    x.step = tick_step(&x);
    if (plot->whole_x)
        x.step = fmax(x.step, 1);
    return x;
}

/* It starts and ends at a tick. */
static axis vertical_axis(const chart *plot)
{
    axis y = {.log = plot->log_y, .vertical = true};
    fit_range(&y, plot);
    y.step = tick_step(&y);
    y.min = floor(y.min / y.step) * y.step;
    y.max = ceil(y.max / y.step) * y.step;
    return y;
}

static double pixel_of(const axis *along, double value)
{
    double share = (on_scale(along, value) - along->min) / (along->max - along->min);
    if (along->vertical)
        return BOTTOM + share * (TOP - BOTTOM);
    return LEFT + share * (RIGHT - LEFT);
}

static const char *tick_text(sn_ctx *cx, double value)
{
    if (fabs(value) >= 1e6)
        return sn_format(cx, "%.4gM", value / 1e6);
    if (fabs(value) >= 1e4)
        return sn_format(cx, "%.4gk", value / 1e3);
    return sn_format(cx, "%.5g", value + 0.0); /* the sum turns -0 into 0 */
}

/* A tick of the vertical axis is a line across the plot. */
static void append_tick(sn_ctx *cx, sn_buffer *out, const axis *along, double value)
{
    double at = pixel_of(along, value);
    if (along->vertical) {
        sn_append(cx, out, "<path d='M%d %.1fH%d' stroke='#888' stroke-opacity='.25'/>", LEFT, at,
                  RIGHT);
        sn_append(cx, out, "<text x='%d' y='%.1f' text-anchor='end'>", Y_TICK_END,
                  at + HALF_TEXT_HEIGHT);
    } else {
        sn_append(cx, out, "<path d='M%.1f %dv4' stroke='#888'/>", at, BOTTOM);
        sn_append(cx, out, "<text x='%.1f' y='%d' text-anchor='middle'>", at, X_TICK_BASELINE);
    }
    sn_append(cx, out, "%s</text>\n", tick_text(cx, value));
}

static void append_ticks(sn_ctx *cx, sn_buffer *out, const axis *along)
{
    const double slack = 1e-6; /* in steps: a tick at either end survives rounding */
    double first = ceil(along->min / along->step - slack);
    for (int i = 0; i < MAX_TICKS; i++) {
        double position = (first + i) * along->step;
        bool is_on_axis = position <= along->max + slack * along->step;
        if (!is_on_axis)
            return;
        append_tick(cx, out, along, along->log ? pow(10, position) : position);
    }
}

/* Each shows on white and on near black. When they are used up, the style of the line changes. */
static const char *const palette[] = {"#2b7bba", "#e07b1a", "#2a9d6f", "#c2458f", "#8668c9",
                                      "#8a7a55", "#1fbccf", "#dd3b32", "#adb31c", "#949ba4"};

typedef struct line_style {
    const char *name;
    const char *dashes; /* SVG's stroke-dasharray */
} line_style;

static const line_style *line_style_of(int64_t pen)
{
    static const line_style styles[] = {
        {.name = "solid", .dashes = "none"},
        {.name = "dashed", .dashes = "6 3"},
        {.name = "dotted", .dashes = "2 2"},
    };
    return &styles[pen / SN_LENGTH(palette) % SN_LENGTH(styles)];
}

const char *pen_colour(int64_t pen)
{
    return palette[pen % SN_LENGTH(palette)];
}

const char *pen_style(int64_t pen)
{
    return line_style_of(pen)->name;
}

static const char *colour_of(sn_ctx *cx, const chart *plot, int64_t index)
{
    if (!plot->graded)
        return pen_colour(index);

    const double violet = 260;
    const double red = 10;
    double last = (double)sn_imax(plot->count - 1, 1);
    double hue = violet - (violet - red) * (double)index / last;
    return sn_format(cx, "hsl(%.0f,62%%,48%%)", hue);
}

/* Finds the mean of those of the points that are drawn. Is false if there are none. */
static bool mean_of_drawn(const chart *plot, const point *points, int64_t count, point *mean)
{
    *mean = (point){0};
    double drawn = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!is_drawn(plot, points[i]))
            continue;
        drawn++;
        mean->x += (points[i].x - mean->x) / drawn;
        mean->y += (points[i].y - mean->y) / drawn;
    }
    return drawn > 0;
}

/* A long curve is drawn as the means of equal groups of its points, but for one at 0, which is the
 * score before training. A short curve also gets dots. */
static void append_curve(sn_ctx *cx, sn_buffer *out, const chart *plot, int64_t index,
                         const axis *x, const axis *y)
{
    const curve *line = &plot->curves[index];
    const char *colour = colour_of(cx, plot, index);
    sn_buffer *dots = sn_buffer_new(cx);
    if (!dots || line->count == 0)
        return;
    sn_append(cx, out, "<g class='pen%" PRId64 "'>", index);
    sn_append(cx, out, "<polyline fill='none' stroke='%s' stroke-width='1.6' ", colour);
    if (!plot->graded && index >= SN_LENGTH(palette))
        sn_append(cx, out, "stroke-dasharray='%s' ", line_style_of(index)->dashes);
    sn_append(cx, out, "stroke-linejoin='round' points='");

    int64_t group = sn_ceil_div(line->count, sn_int_or(plot->max_points, MAX_DRAWN_POINTS));
    int64_t next = 0;
    while (next < line->count) {
        const point *points = line->points + next;
        int64_t count = next == 0 && points[0].x == 0 ? 1 : sn_imin(group, line->count - next);
        next += count;
        point mean;
        if (!mean_of_drawn(plot, points, count, &mean))
            continue;
        point pixel = {.x = pixel_of(x, mean.x), .y = fmax(pixel_of(y, mean.y), TOP)};
        sn_append(cx, out, "%.1f,%.1f ", pixel.x, pixel.y);
        if (line->count <= MAX_DOTTED_POINTS) {
            sn_append(cx, dots, "<circle cx='%.1f' cy='%.1f' r='2.6' fill='%s'>", pixel.x, pixel.y,
                      colour);
            sn_append(cx, dots, "<title>%g at %g</title></circle>", mean.y, mean.x);
        }
    }
    sn_append(cx, out, "'><title>");
    append_escaped(cx, out, line->name);
    sn_append(cx, out, "</title></polyline>%s</g>\n", dots->text);
}

/* Returns the baseline of its last line. A single curve needs no legend, and of very many it names
 * an even sample and the last. */
static int64_t append_legend(sn_ctx *cx, sn_buffer *out, const chart *plot)
{
    int64_t x = LEFT;
    int64_t y = LEGEND_BASELINE;
    if (plot->no_legend)
        return X_LABEL_BASELINE;
    if (plot->count < 2)
        return y;
    int64_t stride = sn_ceil_div(plot->count, MAX_LEGEND_ENTRIES);
    for (int64_t i = 0; i < plot->count; i++) {
        if (i % stride != 0 && i != plot->count - 1)
            continue;
        const char *name = plot->curves[i].name;
        int64_t width = LEGEND_ENTRY_PADDING + (int64_t)(LETTER_WIDTH * (double)strlen(name));
        if (x > LEFT && x + width > WIDTH) {
            x = LEFT;
            y += LEGEND_LINE_HEIGHT;
        }
        sn_append(cx, out, "<path d='M%" PRId64 " %" PRId64 "h14' stroke='%s' stroke-width='3'/>",
                  x, y - HALF_TEXT_HEIGHT, colour_of(cx, plot, i));
        sn_append(cx, out, "<text x='%" PRId64 "' y='%" PRId64 "' font-size='12'>",
                  x + LEGEND_NAME_INDENT, y);
        append_escaped(cx, out, name);
        sn_append(cx, out, "</text>\n");
        x += width;
    }
    return y;
}

static void append_labels(sn_ctx *cx, sn_buffer *out, const chart *plot)
{
    sn_append(cx, out, "<text x='8' y='20' font-size='14' font-weight='600'>");
    append_escaped(cx, out, plot->title);
    sn_append(cx, out, "</text><text x='%d' y='%d' text-anchor='end'>", RIGHT, X_LABEL_BASELINE);
    append_escaped(cx, out, plot->x_label);
    sn_append(cx, out, "</text>\n");
}

void append_chart(sn_ctx *cx, sn_buffer *out, const chart *plot)
{
    /* The body comes first, because the opening tag needs the height of the legend. */
    sn_scope scope = sn_scope_open(cx);
    sn_buffer *body = sn_buffer_new(cx);
    axis x = horizontal_axis(plot);
    axis y = vertical_axis(plot);
    append_labels(cx, body, plot);
    append_ticks(cx, body, &x);
    append_ticks(cx, body, &y);
    for (int64_t i = 0; i < plot->count; i++)
        append_curve(cx, body, plot, i, &x, &y);
    int64_t height = append_legend(cx, body, plot) + BOTTOM_MARGIN;

    sn_append(cx, out, "<svg ");
    if (plot->standalone)
        sn_append(cx, out, "xmlns='http://www.w3.org/2000/svg' width='%d' ", WIDTH);
    sn_append(cx, out, "viewBox='0 0 %d %" PRId64 "' ", WIDTH, height);
    sn_append(cx, out,
              "font-family='system-ui,sans-serif' font-size='12' fill='#777' role='img'>\n");
    sn_append(cx, out, "%s</svg>\n", body ? body->text : "");
    sn_scope_close(cx, scope);
}
