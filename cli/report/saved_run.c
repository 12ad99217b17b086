/* Reading a run's folder, naming the run among others, and summing it up. */
#include "cli/report/saved_run.h"

#include <sennit/checkpoint.h>

#include "base/file.h"

#include <math.h>
#include <string.h>

#define MAX_COUNT 1e18 /* a real up to this converts to int64_t, and a log may hold any real */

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

saved_run read_run(sn_ctx *cx, const char *folder)
{
    const char *log = sn_path(cx, folder, "metrics.jsonl");
    if (!sn_exists(log)) {
        sn_file_error(cx, log, "open");
        sn_error_advise(cx, "give the folder that a run had as its --out");
    }
    saved_run run = {.folder = folder, .saved = read_checkpoints(cx, folder)};
    sn_scope scope = sn_scope_open(cx);
    history *logged = read_history(cx, log, params_in(cx, run.saved.newest));
    run.logged = sn_scope_keep(cx, scope, logged);
    if (run.saved.newest)
        run.header = peek_if_readable(cx, run.saved.newest);
    return run;
}

/* Names */

/* paths: [count] */
static bool ends_another(const char *const *paths, int64_t count, int64_t own, const char *end)
{
    for (int64_t i = 0; i < count; i++)
        if (i != own && sn_ends_with(paths[i], end))
            return true;
    return false;
}

/* paths: [count], absolute */
static const char *shortest_name(const char *const *paths, int64_t count, int64_t own)
{
    const char *path = paths[own];
    for (int64_t at = (int64_t)strlen(path) - 2; at > 0; at--)
        if (path[at] == '/' && !ends_another(paths, count, own, path + at))
            return path + at + 1;
    return path;
}

void name_runs(sn_ctx *cx, saved_run *runs, int64_t count)
{
    const char **paths = sn_array(cx, count, sizeof *paths);
    for (int64_t i = 0; i < count && sn_ok(cx); i++)
        paths[i] = sn_real_path(cx, runs[i].folder);
    for (int64_t i = 0; i < count && sn_ok(cx); i++)
        runs[i].name = shortest_name(paths, count, i);
}

/* Figures */

bool was_logged(sn_ctx *cx, const history *logged, const char *metric)
{
    return curve_of(cx, logged, metric).count > 0;
}

static const char *loss_text(sn_ctx *cx, double loss)
{
    return sn_format(cx, "%s", sn_brief_digits(loss).text);
}

static void add_validation(sn_ctx *cx, run_figures *figures, curve losses)
{
    point best = {.y = INFINITY};
    for (int64_t i = 0; i < losses.count; i++) {
        point loss = losses.points[i];
        if (loss.x == 0)
            figures->base_loss = loss_text(cx, loss.y);
        else if (loss.y < best.y)
            best = loss;
    }
    if (best.y < INFINITY) {
        figures->best_loss = loss_text(cx, best.y);
        figures->best_step = sn_format(cx, "%.0f", best.x);
    }
}

static const char *mean_speed(sn_ctx *cx, curve speeds)
{
    double total = 0;
    for (int64_t i = 0; i < speeds.count; i++)
        total += speeds.points[i].y;
    if (speeds.count > 0 && fabs(total) < MAX_COUNT)
        return sn_count_text(cx, llround(total / (double)speeds.count));
    return NULL;
}

run_figures figures_of(sn_ctx *cx, const history *logged)
{
    double step = fmax(last_value(cx, logged, "step"), 0); /* which is 0 for NaN */
    run_figures figures = {
        .step = sn_count_text(cx, (int64_t)fmin(step, MAX_COUNT)),
        .speed = mean_speed(cx, curve_of(cx, logged, "train/tokens_per_second")),
    };
    if (was_logged(cx, logged, "train/loss"))
        figures.train_loss = loss_text(cx, last_value(cx, logged, "train/loss"));
    add_validation(cx, &figures, curve_of(cx, logged, "val/loss"));
    return figures;
}
