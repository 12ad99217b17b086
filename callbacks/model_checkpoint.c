/* The best k checkpoints, best.ckpt and last.ckpt.
 *
 * last.ckpt is written first, and its state says what else this step was to write and remove. So a
 * run that dies at any point finishes that work when it resumes. */
#include "base/mapping.h"
#include "base/os.h"
#include "base/utf8.h"
#include "callbacks/shared.h"

#include <math.h>
#include <string.h>

typedef struct entry {
    char *name;
    double score;
    int64_t step;
    bool doomed; /* to be removed once this step's files are durable */
} entry;

typedef struct keeper {
    sn_model_checkpoint_opts opts; /* it holds the strings */
    entry *entries;                /* oldest first */
    int64_t count, capacity;
    double best;
    int64_t best_step; /* 0 while there is no best */
    double triggered_at, refreshed_at;
    bool due, misspelt;
    int misses;     /* triggers at which the monitor was unknown; a difference first exists at the
                       second */
    bool unchecked; /* the state was loaded, and is yet to be compared with the folder */
} keeper;

static void drop_entry(keeper *k, int64_t i)
{
    sn_release(k->entries[i].name);
    memmove(&k->entries[i], &k->entries[i + 1], (size_t)(--k->count - i) * sizeof(entry));
}

static void destroy_keeper(void *object)
{
    keeper *k = object;
    while (k->count > 0)
        drop_entry(k, k->count - 1);
    sn_release(k->entries);
    sn_release((char *)k->opts.dir);
    sn_release((char *)k->opts.monitor);
    sn_release((char *)k->opts.name);
}

static void add_entry(sn_ctx *cx, keeper *k, const char *name, entry e)
{
    if (sn_reserve(cx, &k->entries, &k->capacity, k->count + 1, sizeof e) &&
        (e.name = sn_keep_text(cx, name)))
        k->entries[k->count++] = e;
}

static bool beats(const keeper *k, double score, double other)
{
    return !isnan(score) && (isnan(other) || (k->opts.maximize ? score > other : score < other));
}

/* The oldest of the worst that are held, and how many are held. */
static entry *worst_held(const keeper *k, int64_t *held)
{
    entry *worst = NULL;
    *held = 0;
    for (int64_t i = 0; i < k->count; i++) {
        entry *e = &k->entries[i];
        *held += !e->doomed;
        if (!e->doomed && (!worst || beats(k, worst->score, e->score)))
            worst = e;
    }
    return worst;
}

static void request(sn_ctx *cx, const keeper *k, sn_trainer *trainer, const char *name)
{
    sn_trainer_request_save(cx, trainer, sn_path(cx, k->opts.dir, name));
}

static void rank(sn_ctx *cx, keeper *k, sn_trainer *trainer, double score)
{
    int64_t step = sn_step_of(trainer), held;
    if (k->opts.monitor && beats(k, score, k->best_step ? k->best : NAN)) {
        k->best = score;
        k->best_step = step;
        request(cx, k, trainer, SN_BEST_CHECKPOINT);
    }
    entry *worst = worst_held(k, &held);
    if (k->opts.keep > 0 && (held < k->opts.keep || (worst && beats(k, score, worst->score)))) {
        const char *name =
            sn_free_name(cx, trainer, k->opts.dir,
                         sn_fill_template(cx, k->opts.name, trainer, k->opts.bare_values));
        add_entry(cx, k, name, (entry){.score = score, .step = step});
        request(cx, k, trainer, name);
    }
}

static void trim(keeper *k)
{
    int64_t held;
    for (entry *worst; (worst = worst_held(k, &held)) && held > k->opts.keep;)
        worst->doomed = true;
}

static void tidy(sn_ctx *cx, keeper *k, const sn_trainer *trainer, FILE *verbose)
{
    const char *origin = sn_resumed_in(cx, trainer, k->opts.dir)
                             ? sn_base_name(sn_trainer_resumed_from(trainer))
                             : "";
    for (int64_t i = k->count - 1; i >= 0 && sn_ok(cx); i--) {
        const entry *e = &k->entries[i];
        const char *path = sn_path(cx, k->opts.dir, e->name);
        bool removed = e->doomed && strcmp(e->name, origin) != 0 && sn_remove(cx, path);
        if (verbose && (removed || e->step == sn_step_of(trainer)))
            fprintf(verbose, "%s %s\n", removed ? "removed" : "saved", sn_printable(cx, path));
        if (e->doomed && sn_ok(cx))
            drop_entry(k, i);
    }
}

/* A run that went back to an older file must not replace a best.ckpt that it has not caught up
 * with. */
static void adopt_later_best(sn_ctx *cx, keeper *k, const char *best, int64_t step)
{
    if (!sn_ok(cx) || !k->opts.monitor || !sn_exists(best))
        return;
    const sn_dict *saved = sn_checkpoint_read(cx, best);
    int64_t its_step = sn_dict_int(cx, saved, "trainer.step");
    double score = sn_dict_real(cx, saved, sn_format(cx, "metric.%s", k->opts.monitor));
    if (sn_ok(cx) && its_step > step) {
        k->best = score;
        k->best_step = its_step;
    }
    if (sn_error(cx) != SN_ERR_MEMORY && sn_error(cx) != SN_ERR_FILE)
        sn_error_clear(cx); /* a damaged one is worth nothing */
}

static void reconcile(sn_ctx *cx, keeper *k, sn_trainer *trainer)
{
    bool here = sn_resumed_in(cx, trainer, k->opts.dir);
    const char *best = sn_path(cx, k->opts.dir, SN_BEST_CHECKPOINT);
    for (int64_t i = k->count - 1; i >= 0; i--) {
        bool missing = !sn_exists(sn_path(cx, k->opts.dir, k->entries[i].name));
        if (here && missing && k->entries[i].step == sn_step_of(trainer))
            request(cx, k, trainer, k->entries[i].name);
        else if (!here || missing)
            drop_entry(k, i);
    }
    if (!here && !k->opts.no_last)
        request(cx, k, trainer, SN_LAST_CHECKPOINT);
    if (here && !sn_same_file(sn_trainer_resumed_from(trainer),
                              sn_path(cx, k->opts.dir, SN_LAST_CHECKPOINT)))
        adopt_later_best(cx, k, best, sn_step_of(trainer));
    if (k->best_step != sn_step_of(trainer))
        k->best_step = here && sn_exists(best) ? k->best_step : 0;
    else if (k->best_step && !sn_same_content(cx, best, sn_trainer_resumed_from(trainer)))
        request(cx, k, trainer, SN_BEST_CHECKPOINT);

    /* Removals wait for SN_EVENT_SAVED if a file must be written first. */
    if (k->count == 0 || sn_exists(sn_path(cx, k->opts.dir, k->entries[k->count - 1].name)))
        tidy(cx, k, trainer, NULL);
}

static bool is_triggered(const keeper *k, const sn_trainer *trainer)
{
    int64_t step = sn_step_of(trainer),
            per_epoch = sn_trainer_progress(trainer, SN_PROGRESS_STEPS_PER_EPOCH);
    return k->opts.every_steps ? step % k->opts.every_steps == 0
           : k->opts.every_epochs
               ? step % per_epoch == 0 && step / per_epoch % k->opts.every_epochs == 0
               : k->opts.every_seconds > 0 &&
                     sn_seconds() - k->triggered_at >= k->opts.every_seconds;
}

static void decide(sn_ctx *cx, keeper *k, sn_trainer *trainer)
{
    const sn_model_checkpoint_opts *o = &k->opts;
    if (!o->every_steps && !o->every_epochs && o->every_seconds == 0)
        k->due = sn_trainer_progress(trainer, SN_PROGRESS_VALIDATED);
    if (!o->no_last && (k->due || sn_trainer_progress(trainer, SN_PROGRESS_STOPPING) ||
                        sn_seconds() - k->refreshed_at >= o->refresh_seconds)) {
        request(cx, k, trainer, SN_LAST_CHECKPOINT);
        k->refreshed_at = sn_seconds();
    }
    if (sn_trainer_progress(trainer, SN_PROGRESS_STOPPING))
        trim(k); /* k may have shrunk in a resume */
    if (!k->due)
        return;
    k->triggered_at = sn_seconds();
    if (!o->monitor)
        rank(cx, k, trainer, (double)sn_step_of(trainer));
    else if (sn_dict_kind(sn_trainer_metrics(trainer), o->monitor))
        rank(cx, k, trainer, sn_dict_real(cx, sn_trainer_metrics(trainer), o->monitor));
    else if (!sn_dict_kind(sn_trainer_latest(trainer), o->monitor))
        k->misspelt = ++k->misses > 1 ||
                      sn_step_of(trainer) == sn_trainer_progress(trainer, SN_PROGRESS_STEPS);
    trim(k);
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    keeper *k = state;
    if (k->misspelt &&
        (event->type == SN_EVENT_SAVED || k->opts.no_last)) /* last.ckpt comes first */
        sn_unknown_monitor(cx, trainer, "model_checkpoint", k->opts.monitor);
    switch (event->type) {
    case SN_EVENT_FIT_BEGIN:
        k->triggered_at = k->refreshed_at = sn_seconds();
        if (sn_trainer_claim(cx, trainer, k->opts.dir) == SN_OK && k->unchecked)
            reconcile(cx, k, trainer);
        k->unchecked = k->misspelt = false;
        break;
    case SN_EVENT_STEP_END: /* a file is ranked only by a score of its own weights */
        k->due = is_triggered(k, trainer);
        if (k->due && k->opts.monitor &&
            !sn_dict_kind(sn_trainer_metrics(trainer), k->opts.monitor))
            sn_trainer_request(trainer, SN_REQUEST_VALIDATION);
        break;
    case SN_EVENT_CHECKPOINT: decide(cx, k, trainer); break;
    case SN_EVENT_SAVED: tidy(cx, k, trainer, k->opts.verbose); break;
    default: break;
    }
}

static const char *criterion(sn_ctx *cx, const keeper *k)
{
    return sn_format(cx, "%s %s", k->opts.maximize ? "highest" : "lowest",
                     k->opts.monitor ? k->opts.monitor : "step");
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const keeper *k = state;
    sn_dict_set_text(cx, saved, "criterion", criterion(cx, k));
    sn_dict_set_real(cx, saved, "best", k->best);
    sn_dict_set_int(cx, saved, "best_step", k->best_step);
    for (int64_t i = 0; i < k->count; i++) {
        sn_dict_set_text(cx, saved, sn_format(cx, "%" PRId64 ".name", i), k->entries[i].name);
        sn_dict_set_real(cx, saved, sn_format(cx, "%" PRId64 ".score", i), k->entries[i].score);
        sn_dict_set_int(cx, saved, sn_format(cx, "%" PRId64 ".step", i), k->entries[i].step);
        sn_dict_set_int(cx, saved, sn_format(cx, "%" PRId64 ".doomed", i), k->entries[i].doomed);
    }
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    keeper *k = state;
    const char *was = sn_dict_text(cx, saved, "criterion");
    k->best = sn_dict_real(cx, saved, "best");
    k->best_step = sn_dict_int(cx, saved, "best_step");
    k->unchecked = true;
    while (k->count > 0)
        drop_entry(k, k->count - 1);
    for (int64_t i = 0; sn_ok(cx) && sn_dict_kind(saved, sn_format(cx, "%" PRId64 ".name", i)); i++)
        add_entry(
            cx, k, sn_saved_name(cx, saved, sn_format(cx, "%" PRId64 ".name", i)),
            (entry){.score = sn_dict_real(cx, saved, sn_format(cx, "%" PRId64 ".score", i)),
                    .step = sn_dict_int(cx, saved, sn_format(cx, "%" PRId64 ".step", i)),
                    .doomed = sn_dict_int(cx, saved, sn_format(cx, "%" PRId64 ".doomed", i))});
    if (sn_ok(cx) && (k->count > 0 || k->best_step) && strcmp(was, criterion(cx, k)) != 0)
        sn_fail(cx, SN_ERR_STATE, "its files were ranked by the %s, not the %s", was,
                criterion(cx, k));
}

static bool settle_options(sn_ctx *cx, const char *what, sn_model_checkpoint_opts *o)
{
    if (!SN_CHECK(cx, o->dir, SN_ERR_ARGUMENT, "%s: dir is NULL", what) ||
        !sn_check_range(cx, what, "keep", o->keep, SN_KEEP_NONE, INT64_MAX) ||
        !sn_check_range(cx, what, "every_steps", o->every_steps, 0, INT64_MAX) ||
        !sn_check_range(cx, what, "every_epochs", o->every_epochs, 0, INT64_MAX) ||
        !sn_check_magnitude(cx, what, "every_seconds", o->every_seconds) ||
        !sn_check_magnitude(cx, what, "refresh_seconds", o->refresh_seconds) ||
        !SN_CHECK(cx, (o->every_steps > 0) + (o->every_epochs > 0) + (o->every_seconds > 0) <= 1,
                  SN_ERR_ARGUMENT,
                  "%s: set only one of every_steps, every_epochs and every_seconds", what) ||
        !SN_CHECK(cx, o->monitor || !o->maximize, SN_ERR_ARGUMENT, "%s: maximize needs a monitor",
                  what))
        return false;
    o->name = o->name ? o->name : "{epoch}-{step}";
    o->keep = o->keep == SN_KEEP_ALL    ? INT64_MAX
              : o->keep == SN_KEEP_NONE ? 0
                                        : sn_int_or(o->keep, 1);
    o->refresh_seconds = sn_real_or(o->refresh_seconds, 600);
    o->maximize |= !o->monitor; /* the score is then the step */
    sn_fill_template(cx, o->name, NULL, false);
    return sn_ok(cx);
}

sn_callback *sn_model_checkpoint_new_sized(sn_ctx *cx, const sn_model_checkpoint_opts *opts,
                                           size_t size)
{
    static const sn_callback_class type = {"model_checkpoint", on_event,         save, load,
                                           sn_release,         .lead_only = true};
    sn_model_checkpoint_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) || !settle_options(cx, type.name, &o))
        return NULL;
    keeper *k = sn_alloc(cx, sizeof *k, destroy_keeper);
    if (!k)
        return NULL;
    k->opts = o;
    k->opts.dir = sn_keep_text(cx, o.dir);
    k->opts.monitor = sn_keep_text(cx, o.monitor);
    k->opts.name = sn_keep_text(cx, o.name);
    return sn_callback_new(cx, &type, sn_retain(k));
}
