/* The best k checkpoints, best.ckpt and last.ckpt.
 *
 * last.ckpt is written first, and its state says what else this step was to write and remove. So a
 * run that dies at any point finishes that work when it resumes. */
#include "base/checkpoint_names.h"
#include "base/mapping.h"
#include "base/os.h"
#include "base/utf8.h"
#include "callbacks/file_names.h"
#include "callbacks/top_k.h"

#include <math.h>
#include <string.h>

#define NAME "model_checkpoint"
#define DEFAULT_TEMPLATE "{epoch}-{step}"
#define DEFAULT_REFRESH_SECONDS 600

typedef struct model_checkpoint {
    sn_model_checkpoint_opts opts; /* it holds the strings */
    sn_top_k top;
    double best;
    int64_t best_step; /* 0 while there is no best */

    bool due; /* this step is to be ranked */
    double triggered_at;
    double refreshed_at; /* when last.ckpt was asked for */

    int monitor_misses; /* triggers at which the run had no such metric */
    bool monitor_unknown;
    bool just_loaded; /* and yet to be compared with the folder */
} model_checkpoint;

static void destroy_model_checkpoint(void *object)
{
    model_checkpoint *self = object;
    sn_top_k_clear(&self->top);
    sn_release((char *)self->opts.dir);
    sn_release((char *)self->opts.monitor);
    sn_release((char *)self->opts.name);
}

static const char *path_of(sn_ctx *cx, const model_checkpoint *self, const char *name)
{
    return sn_path(cx, self->opts.dir, name);
}

static void request_save(sn_ctx *cx, const model_checkpoint *self, sn_trainer *trainer,
                         const char *name)
{
    sn_trainer_request_save(cx, trainer, path_of(cx, self, name));
}

/* Did the run resume from a file in our folder? Only then does the saved state speak of its
 * files. */
static bool resumed_here(sn_ctx *cx, const model_checkpoint *self, const sn_trainer *trainer)
{
    const char *origin = sn_trainer_resumed_from(trainer);
    return origin && sn_same_file(sn_folder_of(cx, origin), self->opts.dir);
}

/* Removes a file, unless the folder is no longer the one that the run locked. */
static bool remove_file(sn_ctx *cx, const model_checkpoint *self, sn_trainer *trainer,
                        const char *name)
{
    sn_trainer_claim(cx, trainer, self->opts.dir);
    return sn_remove(cx, path_of(cx, self, name));
}

/* ": val/loss 1.2346, best 1.2001 at step 40", or nothing without a monitor. */
static const char *scores_text(sn_ctx *cx, const model_checkpoint *self, double score)
{
    if (!self->opts.monitor)
        return "";
    const char *own = sn_format(cx, ": %s %.5g", self->opts.monitor, score);
    if (self->best_step == 0)
        return own;
    return sn_format(cx, "%s, best %.5g at step %" PRId64, own, self->best, self->best_step);
}

/* A progress bar leaves the cursor at its own start, so on a terminal the line is cleared first. */
static void tell(sn_ctx *cx, FILE *stream, const char *verb, const char *path, const char *scores)
{
    const char *line = sn_printable(cx, sn_format(cx, "%s %s%s", verb, path, scores));
    if (!sn_ok(cx))
        return;
    fprintf(stream, "%s%s\n", sn_terminal_width(stream) > 0 ? SN_CLEAR_TO_END : "", line);
    fflush(stream);
}

/* Removes the evicted files, but never the one that the run resumed from. If there is a `verbose`
 * stream, it hears of those and of this step's new file. */
static void remove_evicted(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer, FILE *verbose)
{
    const char *origin = "";
    if (resumed_here(cx, self, trainer))
        origin = sn_base_name(sn_trainer_resumed_from(trainer));
    for (int64_t i = self->top.count - 1; i >= 0 && sn_ok(cx); i--) {
        const sn_kept_file *file = &self->top.files[i];
        const char *path = path_of(cx, self, file->name);
        bool removed = false;
        if (file->evicted && strcmp(file->name, origin) != 0)
            removed = remove_file(cx, self, trainer, file->name);
        if (verbose && removed)
            tell(cx, verbose, "removed", path, "");
        else if (verbose && file->step == sn_step_of(trainer))
            tell(cx, verbose, "saved", path, scores_text(cx, self, file->score));
        if (file->evicted && sn_ok(cx))
            sn_top_k_forget(&self->top, i);
    }
}

/* After a resume */

/* Clears an error that comes of a file's content. */
static void forgive_damage(sn_ctx *cx)
{
    if (sn_error(cx) != SN_ERR_MEMORY && sn_error(cx) != SN_ERR_FILE)
        sn_error_clear(cx);
}

/* Asks again for this step's file if it is missing, and forgets the older ones that are gone. */
static void reconcile_files(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer)
{
    for (int64_t i = self->top.count - 1; i >= 0; i--) {
        const sn_kept_file *file = &self->top.files[i];
        if (sn_exists(path_of(cx, self, file->name)))
            continue;
        if (file->step == sn_step_of(trainer))
            request_save(cx, self, trainer, file->name);
        else
            sn_top_k_forget(&self->top, i);
    }
}

/* The header of diverged.ckpt, if last.ckpt has gone back from it to this step; or NULL. */
static const sn_dict *abandoned_state(sn_ctx *cx, const model_checkpoint *self,
                                      const sn_trainer *trainer)
{
    const char *diverged = path_of(cx, self, SN_DIVERGED_CHECKPOINT);
    const char *last = path_of(cx, self, SN_LAST_CHECKPOINT);
    if (!sn_ok(cx) || !sn_exists(diverged) || !sn_same_file(sn_trainer_resumed_from(trainer), last))
        return NULL;
    const sn_dict *state = sn_checkpoint_peek(cx, diverged);
    int64_t its_step = sn_dict_int(cx, state, "trainer.step");
    forgive_damage(cx);
    return its_step > sn_step_of(trainer) ? state : NULL;
}

/* A name may have gone to the file of another step since. */
static bool holds_step(sn_ctx *cx, const char *path, int64_t step)
{
    if (!sn_ok(cx) || !sn_exists(path))
        return false;
    int64_t its_step = sn_dict_int(cx, sn_checkpoint_peek(cx, path), "trainer.step");
    forgive_damage(cx);
    return its_step == step;
}

/* Removes the files that were kept of the steps that will now be taken again. No state of the run
 * will know of them, so nothing else would. */
static void remove_abandoned(sn_ctx *cx, const model_checkpoint *self, sn_trainer *trainer,
                             const sn_dict *abandoned)
{
    for (int64_t i = 0; i < sn_dict_count(abandoned); i++) {
        const char *key = sn_dict_name(abandoned, i);
        if (!sn_starts_with(key, "callback." NAME) || !sn_ends_with(key, ".name"))
            continue;
        int stem_length = (int)(strlen(key) - strlen("name"));
        int64_t step = sn_dict_int(cx, abandoned, sn_format(cx, "%.*sstep", stem_length, key));
        const char *name = sn_saved_name(cx, abandoned, key);
        if (step > sn_step_of(trainer) && holds_step(cx, path_of(cx, self, name), step))
            remove_file(cx, self, trainer, name);
    }
}

/* A run that went back to an older file must not replace a best.ckpt that it has not caught up
 * with. A damaged one is worth nothing. */
static void adopt_later_best(sn_ctx *cx, model_checkpoint *self, const sn_trainer *trainer)
{
    const char *best = path_of(cx, self, SN_BEST_CHECKPOINT);
    bool caught_up = sn_same_file(sn_trainer_resumed_from(trainer), best);
    if (!sn_ok(cx) || !self->opts.monitor || caught_up || !sn_exists(best))
        return;
    const sn_dict *saved = sn_checkpoint_read(cx, best);
    int64_t its_step = sn_dict_int(cx, saved, "trainer.step");
    double score = sn_dict_real(cx, saved, sn_format(cx, "metric.%s", self->opts.monitor));
    if (sn_ok(cx) && its_step > sn_step_of(trainer)) {
        self->best = score;
        self->best_step = its_step;
    }
    forgive_damage(cx);
}

/* If this step is the best, best.ckpt must hold it. Another step's counts only if we have it. */
static void reconcile_best(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer, bool here)
{
    if (self->best_step == 0)
        return;
    const char *best = path_of(cx, self, SN_BEST_CHECKPOINT);
    if (self->best_step == sn_step_of(trainer)) {
        if (!sn_same_content(cx, best, sn_trainer_resumed_from(trainer)))
            request_save(cx, self, trainer, SN_BEST_CHECKPOINT);
    } else if (!here || !sn_exists(best)) {
        self->best_step = 0;
    }
}

static bool awaits_newest_file(sn_ctx *cx, const model_checkpoint *self)
{
    if (self->top.count == 0)
        return false;
    const sn_kept_file *newest = &self->top.files[self->top.count - 1];
    return !sn_exists(path_of(cx, self, newest->name));
}

/* Brings the loaded state and the folder into line. */
static void reconcile(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer)
{
    bool here = resumed_here(cx, self, trainer);
    if (here) {
        const char *last = path_of(cx, self, SN_LAST_CHECKPOINT);
        const sn_dict *abandoned = abandoned_state(cx, self, trainer);
        remove_abandoned(cx, self, trainer, abandoned);
        reconcile_files(cx, self, trainer);
        if (abandoned || !sn_same_file(sn_trainer_resumed_from(trainer), last))
            adopt_later_best(cx, self, trainer);
    } else {
        sn_top_k_clear(&self->top);
        if (!self->opts.no_last)
            request_save(cx, self, trainer, SN_LAST_CHECKPOINT);
    }
    reconcile_best(cx, self, trainer, here);

    /* Removals wait for SN_EVENT_SAVED if a file must be written first. */
    if (!awaits_newest_file(cx, self))
        remove_evicted(cx, self, trainer, NULL);
}

static void on_fit_begin(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer)
{
    self->triggered_at = sn_seconds();
    self->refreshed_at = self->triggered_at;
    sn_trainer_claim(cx, trainer, self->opts.dir);
    if (sn_ok(cx) && self->just_loaded)
        reconcile(cx, self, trainer);
    self->just_loaded = false;
    self->monitor_unknown = false;
}

/* In each step */

static int count_intervals(const sn_model_checkpoint_opts *opts)
{
    int count = 0;
    if (opts->every_steps > 0)
        count++;
    if (opts->every_epochs > 0)
        count++;
    if (opts->every_seconds > 0)
        count++;
    return count;
}

static bool interval_has_passed(const model_checkpoint *self, const sn_trainer *trainer)
{
    const sn_model_checkpoint_opts *opts = &self->opts;
    if (opts->every_steps > 0)
        return sn_step_of(trainer) % opts->every_steps == 0;
    if (opts->every_epochs > 0) {
        int64_t epochs = sn_trainer_progress(trainer, SN_PROGRESS_EPOCH) + 1;
        return sn_ends_epoch(trainer) && epochs % opts->every_epochs == 0;
    }
    if (opts->every_seconds > 0)
        return sn_seconds() - self->triggered_at >= opts->every_seconds;
    return false;
}

/* A file is ranked only by a score of its own weights, so it may need a validation. */
static void on_step_end(model_checkpoint *self, sn_trainer *trainer)
{
    const char *monitor = self->opts.monitor;
    self->due = interval_has_passed(self, trainer);
    if (self->due && monitor && !sn_dict_kind(sn_trainer_metrics(trainer), monitor))
        sn_trainer_request(trainer, SN_REQUEST_VALIDATION);
}

/* Asks for the files that this step's score earns. */
static void offer_score(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer, double score)
{
    const sn_model_checkpoint_opts *opts = &self->opts;
    int64_t step = sn_step_of(trainer);
    double best = self->best_step != 0 ? self->best : NAN;
    if (opts->monitor && sn_top_k_beats(&self->top, score, best)) {
        self->best = score;
        self->best_step = step;
        request_save(cx, self, trainer, SN_BEST_CHECKPOINT);
    }
    if (sn_top_k_admits(&self->top, score)) {
        const char *wanted = sn_fill_template(cx, opts->name, trainer, opts->bare_values);
        const char *name = sn_free_name(cx, trainer, opts->dir, wanted);
        sn_top_k_add(cx, &self->top, name, (sn_kept_file){.score = score, .step = step});
        request_save(cx, self, trainer, name);
    }
}

static void score_step(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer)
{
    const char *monitor = self->opts.monitor;
    const sn_dict *metrics = sn_trainer_metrics(trainer);
    if (!monitor) {
        offer_score(cx, self, trainer, (double)sn_step_of(trainer));
    } else if (sn_dict_kind(metrics, monitor)) {
        offer_score(cx, self, trainer, sn_dict_real(cx, metrics, monitor));
    } else if (!sn_dict_kind(sn_trainer_latest(trainer), monitor)) {
        /* One miss is forgiven, since a finite difference first exists at the second trigger. */
        self->monitor_misses++;
        self->monitor_unknown = self->monitor_misses > 1 || sn_is_final_step(trainer);
    }
}

static void on_checkpoint(sn_ctx *cx, model_checkpoint *self, sn_trainer *trainer)
{
    if (count_intervals(&self->opts) == 0)
        self->due = sn_trainer_progress(trainer, SN_PROGRESS_VALIDATED);
    bool stopping = sn_trainer_progress(trainer, SN_PROGRESS_STOPPING);
    bool stale = sn_seconds() - self->refreshed_at >= self->opts.refresh_seconds;
    if (!self->opts.no_last && (self->due || stopping || stale)) {
        request_save(cx, self, trainer, SN_LAST_CHECKPOINT);
        self->refreshed_at = sn_seconds();
    }
    if (stopping)
        sn_top_k_evict(&self->top); /* k may have shrunk in a resume */
    if (self->due) {
        self->triggered_at = sn_seconds();
        score_step(cx, self, trainer);
        sn_top_k_evict(&self->top);
    }
}

static void on_event(sn_ctx *cx, void *state, sn_trainer *trainer, const sn_event *event)
{
    model_checkpoint *self = state;
    bool awaits_last = !self->opts.no_last && event->type != SN_EVENT_SAVED;
    if (self->monitor_unknown && !awaits_last)
        sn_unknown_monitor(cx, trainer, NAME, self->opts.monitor);
    switch (event->type) {
    case SN_EVENT_FIT_BEGIN: on_fit_begin(cx, self, trainer); break;
    case SN_EVENT_STEP_BEGIN: self->due = false; break;
    case SN_EVENT_STEP_END: on_step_end(self, trainer); break;
    case SN_EVENT_CHECKPOINT: on_checkpoint(cx, self, trainer); break;
    case SN_EVENT_SAVED: remove_evicted(cx, self, trainer, self->opts.verbose); break;
    default: break;
    }
}

/* The saved state */

static const char *criterion_of(sn_ctx *cx, const model_checkpoint *self)
{
    const char *order = self->top.maximize ? "highest" : "lowest";
    return sn_format(cx, "%s %s", order, self->opts.monitor ? self->opts.monitor : "step");
}

static void save(sn_ctx *cx, void *state, sn_dict *saved)
{
    const model_checkpoint *self = state;
    sn_dict_set_text(cx, saved, "criterion", criterion_of(cx, self));
    sn_dict_set_real(cx, saved, "best", self->best);
    sn_dict_set_int(cx, saved, "best_step", self->best_step);
    sn_top_k_save(cx, &self->top, saved);
}

static void load(sn_ctx *cx, void *state, const sn_dict *saved)
{
    model_checkpoint *self = state;
    const char *saved_criterion = sn_dict_text(cx, saved, "criterion");
    self->best = sn_dict_real(cx, saved, "best");
    self->best_step = sn_dict_int(cx, saved, "best_step");
    self->just_loaded = true;
    sn_top_k_load(cx, &self->top, saved);

    const char *criterion = criterion_of(cx, self);
    bool has_ranked = self->top.count > 0 || self->best_step != 0;
    if (sn_ok(cx) && has_ranked && strcmp(saved_criterion, criterion) != 0)
        sn_fail(cx, SN_ERR_STATE, "its files were ranked by the %s, not the %s", saved_criterion,
                criterion);
}

/* The options */

/* Fills in the defaults, and checks the options. */
static bool settle_options(sn_ctx *cx, sn_model_checkpoint_opts *o)
{
    if (!SN_CHECK(cx, o->dir, SN_ERR_ARGUMENT, NAME ": dir is NULL") ||
        !sn_check_range(cx, NAME, "keep", o->keep, SN_KEEP_NONE, INT64_MAX) ||
        !sn_check_range(cx, NAME, "every_steps", o->every_steps, 0, INT64_MAX) ||
        !sn_check_range(cx, NAME, "every_epochs", o->every_epochs, 0, INT64_MAX) ||
        !sn_check_magnitude(cx, NAME, "every_seconds", o->every_seconds) ||
        !sn_check_magnitude(cx, NAME, "refresh_seconds", o->refresh_seconds))
        return false;
    if (count_intervals(o) > 1)
        sn_fail(cx, SN_ERR_ARGUMENT,
                NAME ": set only one of every_steps, every_epochs and every_seconds");
    if (o->maximize && !o->monitor)
        sn_fail(cx, SN_ERR_ARGUMENT, NAME ": maximize needs a monitor");

    if (!o->name)
        o->name = DEFAULT_TEMPLATE;
    o->refresh_seconds = sn_real_or(o->refresh_seconds, DEFAULT_REFRESH_SECONDS);
    sn_fill_template(cx, o->name, NULL, false);
    return sn_ok(cx);
}

static int64_t files_to_keep(int64_t keep)
{
    switch (keep) {
    case SN_KEEP_ALL: return INT64_MAX;
    case SN_KEEP_NONE: return 0;
    default: return sn_int_or(keep, 1);
    }
}

sn_callback *sn_model_checkpoint_new_sized(sn_ctx *cx, const sn_model_checkpoint_opts *opts,
                                           size_t size)
{
    static const sn_callback_class type = {
        .name = NAME,
        .event = on_event,
        .save = save,
        .load = load,
        .destroy = sn_release,
        .lead_only = true,
    };
    sn_model_checkpoint_opts o;
    if (!SN_READ_OPTS(cx, NAME, o, opts, size) || !settle_options(cx, &o))
        return NULL;
    model_checkpoint *self = sn_alloc(cx, sizeof *self, destroy_model_checkpoint);
    if (!self)
        return NULL;
    self->opts = o;
    self->opts.dir = sn_keep_text(cx, o.dir);
    self->opts.monitor = sn_keep_text(cx, o.monitor);
    self->opts.name = sn_keep_text(cx, o.name);
    self->top.k = files_to_keep(o.keep);
    self->top.maximize = o.maximize || !o.monitor; /* without a monitor, the score is the step */
    return sn_callback_new(cx, &type, sn_retain(self));
}
