/* One line that is redrawn on a terminal, and plain lines at a bounded rate anywhere else. */
#include "base/os.h"
#include "base/utf8.h"
#include "callbacks/shared.h"

#include <math.h>
#include <string.h>

/* Seconds between updates. */
#define TERMINAL_INTERVAL 0.1
#define FILE_INTERVAL 10

#define SMOOTHING_STEPS 20 /* over which the speed is averaged */
#define MAX_SHOWN_SECONDS 1e9

/* In columns. */
#define MIN_COLUMNS_FOR_BAR 50
#define STATUS_COLUMNS 72 /* that the bar leaves to the text, if it can */
#define MIN_BAR_WIDTH 10
#define MAX_BAR_WIDTH 40

#define GAP "  "
#define CYAN "\033[36m"
#define GREY "\033[90m"
#define RESET_COLOUR "\033[0m"

typedef struct progress_bar {
    FILE *stream;
    double interval;
    sn_dict *chosen; /* a set of names, or NULL for the losses */

    double began_at; /* this fit */
    int64_t first_step;
    double shown_at;
    int64_t told_warnings;
    double speed; /* smoothed, in tokens per second */

    /* While a streamed step or validation is at work: its name, and the share that is done. */
    const char *working;
    double done;
} progress_bar;

static void destroy_bar(void *object)
{
    progress_bar *bar = object;
    sn_release(bar->chosen);
}

/* "4:05", or from an hour on "1:04:05". */
static const char *clock_text(sn_ctx *cx, double time)
{
    long whole = lround(fmin(time, MAX_SHOWN_SECONDS));
    long hours = whole / 3600;
    long minutes = whole / 60 % 60;
    long seconds = whole % 60;
    if (hours == 0)
        return sn_format(cx, "%ld:%02ld", minutes, seconds);
    return sn_format(cx, "%ld:%02ld:%02ld", hours, minutes, seconds);
}

static const char *steps_text(sn_ctx *cx, const sn_trainer *trainer)
{
    int64_t steps = sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
    int digits = sn_print(NULL, 0, "%" PRId64, steps);
    return sn_format(cx, "%*" PRId64 "/%" PRId64, digits, sn_step_of(trainer), steps);
}

/* With the share of a step that is under way. */
static double steps_made(const progress_bar *bar, const sn_trainer *trainer)
{
    double step = (double)sn_step_of(trainer);
    bool is_stepping = bar->working && strcmp(bar->working, "train") == 0;
    return is_stepping ? step - 1 + bar->done : step;
}

static const char *time_text(sn_ctx *cx, const progress_bar *bar, const sn_trainer *trainer,
                             bool final)
{
    double spent = sn_seconds() - bar->began_at;
    if (final)
        return sn_format(cx, "in %s", clock_text(cx, spent));
    double made = steps_made(bar, trainer);
    double steps_left = (double)sn_trainer_progress(trainer, SN_PROGRESS_STEPS) - made;
    double per_step = spent / (made - (double)bar->first_step);
    return sn_format(cx, "%s left", clock_text(cx, per_step * steps_left));
}

static const char *metric_text(sn_ctx *cx, const char *name, double value)
{
    const char *label = strcmp(name, "train/loss") == 0 ? "loss" : name;
    return sn_format(cx, "%s: %-5s", sn_printable(cx, label), sn_brief_digits(value).text);
}

static const char *speed_text(sn_ctx *cx, double speed)
{
    if (speed < 1e4)
        return sn_format(cx, "%.0f tok/s", speed);
    return sn_format(cx, "%.1fk tok/s", speed / 1e3);
}

/* Appends a piece if there is room for it. Its bytes are never fewer than its columns. */
static void add_piece(sn_ctx *cx, sn_buffer *status, int64_t room, const char *piece)
{
    const char *gap = status->length > 0 ? GAP : "";
    if (status->length + (int64_t)(strlen(gap) + strlen(piece)) <= room)
        sn_append(cx, status, "%s%s", gap, piece);
}

/* The text beside the bar, in at most `room` columns. The pieces come in order of importance. */
static const char *status_text(sn_ctx *cx, const progress_bar *bar, const sn_trainer *trainer,
                               int64_t room, bool final)
{
    sn_buffer *status = sn_buffer_new(cx);
    if (!status)
        return "";
    add_piece(cx, status, room, steps_text(cx, trainer));
    const sn_dict *warnings = sn_trainer_warnings(trainer);
    for (int64_t i = 0; i < sn_dict_count(warnings); i++)
        add_piece(cx, status, room,
                  sn_format(cx, "%s!", sn_printable(cx, sn_dict_name(warnings, i))));
    if (bar->working)
        add_piece(cx, status, room,
                  sn_format(cx, "%s %2.0f%%", sn_printable(cx, bar->working), 100 * bar->done));
    add_piece(cx, status, room, time_text(cx, bar, trainer, final));

    const sn_dict *latest = sn_trainer_latest(trainer);
    const sn_dict *names = bar->chosen ? bar->chosen : latest;
    for (int64_t i = 0; i < sn_dict_count(names); i++) {
        const char *name = sn_dict_name(names, i);
        bool wanted = bar->chosen || sn_ends_with(name, "/loss");
        if (wanted && sn_dict_kind(latest, name))
            add_piece(cx, status, room, metric_text(cx, name, sn_dict_real(cx, latest, name)));
    }
    if (bar->speed > 0 || !bar->working)
        add_piece(cx, status, room, speed_text(cx, bar->speed));
    return status->text;
}

static void append_cells(sn_ctx *cx, sn_buffer *text, const char *colour, const char *cell,
                         int64_t count)
{
    if (count > 0)
        sn_append(cx, text, "%s", colour);
    for (int64_t i = 0; i < count; i++)
        sn_append(cx, text, "%s", cell);
}

/* The bar, of `width` cells, and a space. `done` is between 0 and 1. */
static const char *bar_text(sn_ctx *cx, FILE *stream, int64_t width, double done)
{
    bool colour = sn_terminal_has_colour(stream);
    const char *full = "=";
    const char *empty = ".";
    if (sn_terminal_has_unicode()) {
        full = "━";
        empty = colour ? "━" : "─";
    }
    int64_t filled = (int64_t)(done * (double)width);
    sn_buffer *text = sn_buffer_new(cx);
    append_cells(cx, text, colour ? CYAN : "", full, filled);
    append_cells(cx, text, colour ? GREY : "", empty, width - filled);
    sn_append(cx, text, "%s ", colour ? RESET_COLOUR : "");
    return text ? text->text : "";
}

static void redraw(sn_ctx *cx, const progress_bar *bar, const sn_trainer *trainer, int64_t columns,
                   bool final)
{
    const char *drawn = "";
    int64_t room = columns;
    if (columns >= MIN_COLUMNS_FOR_BAR) {
        /* The bar's width depends on the terminal's alone, so that it does not jitter. */
        int64_t width = sn_imax(MIN_BAR_WIDTH, sn_imin(MAX_BAR_WIDTH, columns - STATUS_COLUMNS));
        int64_t steps = sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
        drawn = bar_text(cx, bar->stream, width, steps_made(bar, trainer) / (double)steps);
        room -= width + 1;
    }
    const char *status = status_text(cx, bar, trainer, room, final);
    fprintf(bar->stream, "\r%s%s" SN_CLEAR_TO_END "%s", drawn, status, final ? "\n" : "\r");
}

/* Each gets a line of its own, once in a fit. */
static void tell_new_warnings(sn_ctx *cx, progress_bar *bar, const sn_trainer *trainer)
{
    const sn_dict *warnings = sn_trainer_warnings(trainer);
    const char *clear = sn_terminal_width(bar->stream) > 0 ? SN_CLEAR_TO_END : "";
    for (int64_t i = bar->told_warnings; i < sn_dict_count(warnings); i++) {
        const char *name = sn_dict_name(warnings, i);
        const char *line = sn_format(cx, "%s: %s", name, sn_dict_text(cx, warnings, name));
        fprintf(bar->stream, "%s%s\n", sn_printable(cx, line), clear);
        fflush(bar->stream);
    }
    bar->told_warnings = sn_dict_count(warnings);
}

static void show_if_due(sn_ctx *cx, progress_bar *bar, const sn_trainer *trainer)
{
    tell_new_warnings(cx, bar, trainer);
    bool final = sn_trainer_progress(trainer, SN_PROGRESS_STOPPING);
    if (!final && sn_seconds() - bar->shown_at < bar->interval)
        return;
    bar->shown_at = sn_seconds();
    int columns = sn_terminal_width(bar->stream);
    if (columns > 0)
        redraw(cx, bar, trainer, columns - 1, final); /* the last column would wrap the line */
    else
        fprintf(bar->stream, "step %s\n", status_text(cx, bar, trainer, INT32_MAX, final));
    fflush(bar->stream);
}

/* The plain mean of the first steps, and an exponential one from then on. */
static void update_speed(sn_ctx *cx, progress_bar *bar, const sn_trainer *trainer)
{
    double speed = sn_dict_real(cx, sn_trainer_metrics(trainer), "train/tokens_per_second");
    int64_t steps = sn_imin(sn_step_of(trainer) - bar->first_step, SMOOTHING_STEPS);
    bar->speed += (speed - bar->speed) / (double)steps;
}

static void show_work(sn_ctx *cx, progress_bar *bar, const sn_trainer *trainer,
                      const sn_event *event)
{
    bar->working = event->name;
    bar->done = sn_dict_real(cx, event->results, "done");
    show_if_due(cx, bar, trainer);
    bar->working = NULL;
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    progress_bar *bar = state;
    switch (event->type) {
    case SN_EVENT_FIT_BEGIN:
        bar->began_at = sn_seconds();
        bar->shown_at = -INFINITY;
        bar->told_warnings = 0;
        bar->first_step = sn_step_of(trainer);
        break;
    case SN_EVENT_STEP_END: update_speed(cx, bar, trainer); break;
    case SN_EVENT_WORKING: show_work(cx, bar, trainer, event); break;
    case SN_EVENT_CHECKPOINT: show_if_due(cx, bar, trainer); break;
    default: break;
    }
}

static sn_dict *set_of(sn_ctx *cx, const char *const *names)
{
    sn_dict *set = sn_dict_new(cx);
    for (int64_t i = 0; names[i]; i++)
        sn_dict_set_int(cx, set, names[i], 1);
    return set;
}

sn_callback *sn_progress_bar_new_sized(sn_ctx *cx, const sn_progress_bar_opts *opts, size_t size)
{
    static const sn_callback_class type = {
        .name = "progress_bar", .event = on_event, .destroy = sn_release, .lead_only = true};
    sn_progress_bar_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !sn_check_magnitude(cx, type.name, "interval", o.interval))
        return NULL;
    progress_bar *bar = sn_alloc(cx, sizeof *bar, destroy_bar);
    if (!bar)
        return NULL;
    bar->stream = o.stream ? o.stream : stderr;
    bool on_terminal = sn_terminal_width(bar->stream) > 0;
    bar->interval = sn_real_or(o.interval, on_terminal ? TERMINAL_INTERVAL : FILE_INTERVAL);
    if (o.metrics)
        bar->chosen = sn_retain(set_of(cx, o.metrics));
    return sn_callback_new(cx, &type, sn_retain(bar));
}
