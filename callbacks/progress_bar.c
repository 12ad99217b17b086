/* One line that is redrawn on a terminal, and plain lines at a bounded rate anywhere else. */
#include "base/os.h"
#include "base/utf8.h"
#include "callbacks/shared.h"

#include <math.h>
#include <string.h>

#define NARROWEST_BAR 10
#define WIDEST_BAR 40

typedef struct progress_bar {
    FILE *stream;
    double interval;
    sn_dict *chosen; /* a set of names, or NULL for the losses */
    double began, shown_at;
    int64_t first_step, shown_step;
    double speed; /* smoothed, in tokens per second */
} progress_bar;

static void destroy_bar(void *object)
{
    sn_release(((progress_bar *)object)->chosen);
}

static const char *clock_text(sn_ctx *cx, double seconds)
{
    long whole = lround(fmin(seconds, 1e9));
    return whole < 3600
               ? sn_format(cx, "%ld:%02ld", whole / 60, whole % 60)
               : sn_format(cx, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
}

/* Appends a piece if there is room for it. Bytes are never fewer than the columns that they take.
 */
static void add(sn_ctx *cx, sn_buffer *text, int64_t room, const char *piece)
{
    if (text && text->length + 2 + (int64_t)strlen(piece) <= room)
        sn_append(cx, text, "%s%s", text->length ? "  " : "", piece);
}

/* The pieces come in their order of importance. */
static const char *status(sn_ctx *cx, const progress_bar *bar, const sn_trainer *trainer,
                          int64_t room, bool final)
{
    int64_t step = sn_step_of(trainer), steps = sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
    double spent = sn_seconds() - bar->began,
           left = spent / (double)(step - bar->first_step) * (double)(steps - step);
    sn_buffer *text = sn_buffer_new(cx);
    add(cx, text, room + 2,
        sn_format(cx, "%*" PRId64 "/%" PRId64, sn_print(NULL, 0, "%" PRId64, steps), step, steps));
    add(cx, text, room,
        sn_format(cx, final ? "in %s" : "%s left", clock_text(cx, final ? spent : left)));

    const sn_dict *latest = sn_trainer_latest(trainer), *names = bar->chosen ? bar->chosen : latest;
    for (int64_t i = 0; i < sn_dict_count(names); i++) {
        const char *name = sn_dict_name(names, i);
        if (sn_dict_kind(latest, name) && (bar->chosen || sn_ends_with(name, "/loss")))
            add(cx, text, room,
                sn_format(cx, "%s: %-5s",
                          sn_printable(cx, strcmp(name, "train/loss") == 0 ? "loss" : name),
                          sn_brief_digits(sn_dict_real(cx, latest, name)).text));
    }
    add(cx, text, room,
        bar->speed < 1e4 ? sn_format(cx, "%.0f tok/s", bar->speed)
                         : sn_format(cx, "%.1fk tok/s", bar->speed / 1e3));
    return text ? text->text : "";
}

static const char *bar_text(sn_ctx *cx, FILE *stream, int64_t width, double done)
{
    bool colour = sn_terminal_has_colour(stream), unicode = sn_terminal_has_unicode();
    const char *full = unicode ? "━" : "=", *empty = !unicode ? "." : colour ? "━" : "─";
    int64_t filled = (int64_t)(done * (double)width);
    sn_buffer *text = sn_buffer_new(cx);
    for (int64_t i = 0; i < width; i++)
        sn_append(cx, text, "%s%s",
                  !colour       ? ""
                  : i == filled ? "\033[90m"
                  : i == 0      ? "\033[36m"
                                : "",
                  i < filled ? full : empty);
    sn_append(cx, text, "%s ", colour ? "\033[0m" : "");
    return text && width > 0 ? text->text : "";
}

static void show(sn_ctx *cx, progress_bar *bar, const sn_trainer *trainer, bool final)
{
    int64_t columns = sn_terminal_width(bar->stream) - 1; /* the last one would wrap the line */
    bar->shown_at = sn_seconds();
    bar->shown_step = sn_step_of(trainer);
    if (columns < 0) {
        fprintf(bar->stream, "step %s\n", status(cx, bar, trainer, INT32_MAX, final));
    } else {
        /* The bar's width depends on the terminal's alone, so that it does not jitter. */
        int64_t width =
            columns < 50 ? 0 : sn_imax(NARROWEST_BAR, sn_imin(WIDEST_BAR, columns - 72));
        double done =
            (double)bar->shown_step / (double)sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
        fprintf(bar->stream, "\r%s%s\033[K%s", bar_text(cx, bar->stream, width, done),
                status(cx, bar, trainer, columns - width - (width > 0), final),
                final ? "\n" : "\r");
    }
    fflush(bar->stream);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    progress_bar *bar = state;
    if (event->type == SN_EVENT_FIT_BEGIN) {
        bar->began = sn_seconds();
        bar->shown_at = -INFINITY;
        bar->first_step = sn_step_of(trainer);
    } else if (event->type == SN_EVENT_STEP_END) {
        double speed = sn_dict_real(cx, sn_trainer_metrics(trainer), "train/tokens_per_second");
        bar->speed +=
            (speed - bar->speed) / (double)sn_imin(sn_step_of(trainer) - bar->first_step, 20);
    } else if (event->type == SN_EVENT_CHECKPOINT) {
        bool final = sn_trainer_progress(trainer, SN_PROGRESS_STOPPING);
        if (final || sn_seconds() - bar->shown_at >= bar->interval)
            show(cx, bar, trainer, final);
    }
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
    bar->interval = sn_real_or(o.interval, sn_terminal_width(bar->stream) ? 0.1 : 10);
    bar->chosen = o.metrics ? sn_retain(sn_dict_new(cx)) : NULL;
    for (const char *const *name = o.metrics; name && *name; name++)
        sn_dict_set_int(cx, bar->chosen, *name, 1);
    return sn_callback_new(cx, &type, sn_retain(bar));
}
