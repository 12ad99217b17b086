/* The way back from a checkpoint: finding it, checking it against the run, and taking it in. */
#include "train/resume.h"

#include <sennit/checkpoint.h>

#include "ckpt/restore.h"
#include "train/trainer.h"

#include <string.h>

/* Checks that a checkpoint is a run's, and that this schedule can go on from its step. */
static bool check_step(sn_ctx *cx, const sn_trainer *t, const sn_dict *checkpoint)
{
    if (!SN_CHECK(cx, sn_dict_kind(checkpoint, "trainer.step"), SN_ERR_STATE,
                  "it has weights, but no training state"))
        return false;
    int64_t step = sn_dict_int(cx, checkpoint, "trainer.step");
    int64_t steps = t->opts.steps;
    if (step < 0 || step > steps)
        sn_fail(cx, SN_ERR_STATE, "it is at step %" PRId64 ", beyond the %s of this run", step,
                sn_counted(cx, steps, "step"));
    if (step == steps && step != sn_dict_int(cx, checkpoint, "trainer.steps"))
        sn_fail(cx, SN_ERR_STATE,
                "it is at step %" PRId64
                " of a longer schedule, so one of that length would have no step left to end on",
                step);
    return sn_ok(cx);
}

/* The weights and the optimizer change only after every check has passed. */
static void restore(sn_ctx *cx, sn_trainer *t, const sn_dict *checkpoint)
{
    if (!check_step(cx, t, checkpoint) || !sn_check_same_run(cx, t, checkpoint))
        return;
    const sn_dict *saved_weights = sn_dict_under(cx, checkpoint, SN_WEIGHTS_PREFIX);
    const sn_dict *saved_optim = sn_dict_under(cx, checkpoint, SN_OPTIM_PREFIX);
    if (!sn_check_saved(cx, t->params, saved_weights, NULL))
        return;
    if (!sn_check_saved(cx, t->opts.optim->state, saved_optim, "rate")) {
        sn_error_within(cx, "the optimizer");
        return;
    }
    sn_load_callbacks(cx, t, checkpoint);
    sn_dict_merge(cx, t->latest, "", sn_dict_under(cx, checkpoint, SN_METRIC_PREFIX));

    bool has_weights_already = checkpoint == t->preloaded;
    if (!has_weights_already)
        sn_restore_tensors(cx, t->params, saved_weights);
    sn_restore_tensors(cx, t->opts.optim->state, saved_optim);
    if (sn_dict_kind(checkpoint, SN_FIRST_LOSS_KEY))
        t->first_loss = sn_dict_real(cx, checkpoint, SN_FIRST_LOSS_KEY);
    if (sn_ok(cx))
        t->step = sn_dict_int(cx, checkpoint, "trainer.step");
    t->resumed_step = t->step;
}

void sn_trainer_preload(sn_trainer *trainer, sn_dict *checkpoint, sn_file_stamp stamp)
{
    if (!trainer)
        return;
    SN_HOLD(trainer->preloaded, checkpoint);
    trainer->preloaded_stamp = stamp;
}

static const sn_dict *read_unless_preloaded(sn_ctx *cx, const sn_trainer *t, const char *path)
{
    if (sn_ok(cx) && t->preloaded && sn_same_stamp(sn_stamp_of(path), t->preloaded_stamp))
        return t->preloaded;
    return sn_trainer_read_checkpoint(cx, path);
}

static void resume_from_file(sn_ctx *cx, sn_trainer *t, const char *path)
{
    const sn_dict *checkpoint = read_unless_preloaded(cx, t, path);
    if (!checkpoint)
        return;
    const char *where = sn_format(cx, "cannot resume from %s", path);
    sn_release(t->resumed_from);
    t->resumed_from = sn_keep_text(cx, path);
    t->resumed_stamp = sn_stamp_of(path);
    restore(cx, t, checkpoint);
    sn_error_within(cx, where);
}

/* A folder without a last.ckpt is that of a run that starts afresh. */
static void resume_from_folder(sn_ctx *cx, sn_trainer *t, const char *folder)
{
    const char *last = sn_path(cx, folder, SN_LAST_CHECKPOINT);
    if (!sn_exists(last))
        return;
    /* The lock comes before the reading, so that no live run moves on from the file. */
    if (sn_is_lead_rank(cx))
        sn_lock_run(cx, t, folder);
    resume_from_file(cx, t, last);
}

static bool names_a_folder(const char *path)
{
    if (sn_exists(path))
        return sn_is_folder(path);
    return !strstr(sn_base_name(path), ".ckpt");
}

void sn_resume(sn_ctx *cx, sn_trainer *t)
{
    const char *path = t->opts.resume;
    sn_scope scope = sn_scope_open(cx);
    if (path && names_a_folder(path))
        resume_from_folder(cx, t, path);
    else if (path)
        resume_from_file(cx, t, path);
    sn_scope_close(cx, scope);

    SN_HOLD(t->preloaded, NULL);
    if (sn_ok(cx)) {
        sn_release((char *)path);
        t->opts.resume = NULL;
    }
}
