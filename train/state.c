/* A run on disk: its checkpoints, and the way back from one. */
#include <sennit/checkpoint.h>

#include "base/temp_file.h"
#include "ckpt/restore.h"
#include "tensor/mapped.h"
#include "train/resume.h"
#include "train/trainer.h"

#include <string.h>

/* What decides the samples and random numbers of each step, and so must not change in a resume. */
static sn_dict *course_of(sn_ctx *cx, const sn_trainer *t)
{
    sn_dict *course = sn_dict_new(cx);
    sn_dict_set_text(cx, course, "seed", sn_format(cx, "%" PRIu64, cx->seed));
    sn_dict_set_int(cx, course, "batch", t->opts.batch);
    sn_dict_set_int(cx, course, "accumulate", t->opts.accumulate);
    sn_dict_set_real(cx, course, "clip", t->opts.clip);
    sn_dict_set_int(cx, course, "ordered", t->opts.ordered);
    for (int64_t i = -1; i < t->evaluators.count; i++) {
        sn_data *data = i < 0 ? t->opts.data : t->evaluators.at[i].object;
        const char *content = sn_format(cx, "%" PRId64 " samples with fingerprint %016" PRIx64,
                                        sn_data_length(data), sn_data_fingerprint(cx, data));
        sn_dict_set_text(cx, course,
                         sn_format(cx, "%s_data", i < 0 ? "train" : t->evaluators.at[i].name),
                         content);
    }
    sn_dict_set_int(cx, course, "val_samples", sn_trainer_progress(t, SN_PROGRESS_VAL_SAMPLES));
    return course;
}

bool sn_is_same_run(sn_ctx *cx, const sn_trainer *t, const sn_dict *saved)
{
    return sn_check_saved(cx, sn_module_config(cx, t->opts.model),
                          sn_dict_under(cx, saved, SN_CONFIG_PREFIX), NULL) &&
           sn_check_saved(cx, course_of(cx, t), sn_dict_under(cx, saved, "course."), NULL);
}

static void agree_on_entries(sn_ctx *cx, const sn_dict *dict)
{
    sn_agree_on(cx, "the kind of their run", sn_format(cx, "%" PRId64, sn_dict_count(dict)));
    for (int64_t i = 0; i < sn_dict_count(dict); i++)
        sn_agree_on(cx, sn_dict_name(dict, i), sn_describe_entry(cx, dict, sn_dict_name(dict, i)));
}

void sn_agree_on_run(sn_ctx *cx, const sn_trainer *t)
{
    if (sn_ranks(cx, SN_GROUP_WORLD) == 1)
        return;
    const sn_trainer_opts *o = &t->opts;
    agree_on_entries(cx, sn_module_config(cx, o->model));
    agree_on_entries(cx, course_of(cx, t));
    sn_agree_on(cx, "their schedules",
                sn_format(cx, "%" PRId64 " %" PRId64 " %" PRId64 " %a", o->steps, o->stop_after,
                          o->log_every, o->optim->rate));
    uint32_t crc = 0; /* of the weights that every rank has whole, which tells checkpoints apart */
    for (int64_t i = 0; i < sn_dict_count(t->params); i++)
        crc = sn_is_shard(sn_dict_tensor_at(t->params, i))
                  ? crc
                  : sn_checksum(cx, crc, sn_dict_tensor_at(t->params, i));
    sn_agree_on(cx, "the checkpoint or weights that they start from",
                sn_format(cx, "%" PRId64 " %" PRIu32, t->step, crc));
}

static const char *callback_prefix(sn_ctx *cx, const sn_trainer *t, int64_t i)
{
    return sn_format(cx, "callback.%s.", t->callbacks.at[i].name);
}

static sn_dict *state_of(sn_ctx *cx, const sn_trainer *t)
{
    sn_dict *state = sn_module_state(cx, t->opts.model);
    sn_dict_set_int(cx, state, "trainer.step", t->step);
    sn_dict_set_int(cx, state, "trainer.steps", t->opts.steps);
    sn_dict_set_int(cx, state, "trainer.epoch", sn_trainer_progress(t, SN_PROGRESS_EPOCH));
    sn_dict_merge(cx, state, "course.", course_of(cx, t));
    sn_dict_merge(cx, state, "optim.", t->opts.optim->state);
    sn_dict_merge(cx, state, "notes.", t->opts.notes);
    for (int64_t i = 0; i < sn_dict_count(t->latest); i++) {
        const char *name = sn_dict_name(t->latest, i);
        if (strcmp(name, SN_TIMING_METRIC) != 0) /* so that equal runs write equal files */
            sn_dict_set_real(cx, state, sn_format(cx, "metric.%s", name),
                             sn_dict_real(cx, t->latest, name));
    }
    for (int64_t i = 0; i < t->callbacks.count; i++) {
        const sn_callback *callback = t->callbacks.at[i].object;
        sn_dict *saved = sn_dict_new(cx);
        if (saved && callback->type.save && sn_runs_here(cx, callback))
            callback->type.save(cx, callback->state, saved);
        sn_dict_merge(cx, state, callback_prefix(cx, t, i), saved);
    }
    return state;
}

sn_status sn_trainer_save(sn_ctx *cx, sn_trainer *trainer, const char *path)
{
    if (!SN_GIVEN(cx, "save", trainer) ||
        !SN_CHECK(cx, !trainer->stepping, SN_ERR_STATE,
                  "save: a step is under way; use sn_trainer_request_save()"))
        return sn_agree(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_save_once(cx, path, state_of(cx, trainer));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_status sn_trainer_request_save(sn_ctx *cx, sn_trainer *trainer, const char *path)
{
    if (SN_GIVEN(cx, "save", trainer) && SN_GIVEN(cx, "save", path) &&
        SN_CHECK(cx, trainer->fitting, SN_ERR_STATE,
                 "save: the trainer is not running; use sn_trainer_save()") &&
        !sn_list_has(&trainer->saves, path))
        sn_list_add(cx, &trainer->saves, path, NULL);
    return sn_error(cx);
}

bool sn_trainer_will_save(const sn_trainer *trainer, const char *path)
{
    return trainer && path && sn_list_has(&trainer->saves, path);
}

void sn_write_saves(sn_ctx *cx, sn_trainer *t)
{
    sn_list saves = t->saves;
    t->saves = (sn_list){0};
    bool lead = sn_rank(cx, SN_GROUP_WORLD) == 0, due = sn_any_rank(cx, lead && saves.count > 0);
    if (due)
        sn_trainer_save(cx, t, saves.count ? saves.at[0].name : "");
    for (int64_t i = 1; lead && i < saves.count; i++)
        sn_link_or_copy(cx, saves.at[i].name, saves.at[0].name);
    if (due)
        sn_emit(cx, t, SN_EVENT_SAVED, NULL, NULL);
    sn_list_clear(&saves);
}

static void restore(sn_ctx *cx, sn_trainer *t, const sn_dict *saved)
{
    if (!SN_CHECK(cx, sn_dict_kind(saved, "trainer.step"), SN_ERR_STATE,
                  "it has weights, but no training state"))
        return;
    int64_t step = sn_dict_int(cx, saved, "trainer.step");
    const sn_dict *weights = sn_dict_under(cx, saved, SN_WEIGHTS_PREFIX),
                  *moments = sn_dict_under(cx, saved, "optim.");
    sn_dict *optimizer = t->opts.optim->state;
    if (!SN_CHECK(cx, step >= 0 && step <= t->opts.steps, SN_ERR_STATE,
                  "it is at step %" PRId64 ", beyond the %" PRId64 " steps of this run", step,
                  t->opts.steps) ||
        !SN_CHECK(cx, step < t->opts.steps || step == sn_dict_int(cx, saved, "trainer.steps"),
                  SN_ERR_STATE,
                  "it is at step %" PRId64
                  " of a longer schedule, so one of that length would have no step left to end on",
                  step) ||
        !sn_is_same_run(cx, t, saved) || !sn_check_saved(cx, t->params, weights, NULL))
        return;
    if (!sn_check_saved(cx, optimizer, moments, "rate")) {
        sn_error_within(cx, "the optimizer");
        return;
    }
    for (int64_t i = 0; i < t->callbacks.count; i++) {
        const sn_callback *callback = t->callbacks.at[i].object;
        const sn_dict *own = sn_dict_under(cx, saved, callback_prefix(cx, t, i));
        if (sn_dict_count(own) > 0 && callback->type.load && sn_runs_here(cx, callback)) {
            callback->type.load(cx, callback->state, own);
            sn_error_within(cx, callback->type.name);
        }
    }
    sn_dict_merge(cx, t->latest, "", sn_dict_under(cx, saved, "metric."));
    if (saved != t->preloaded)
        sn_restore_tensors(cx, t->params, weights);
    sn_restore_tensors(cx, optimizer, moments);
    if (sn_ok(cx))
        t->step = step;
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

void sn_resume(sn_ctx *cx, sn_trainer *t)
{
    const char *path = t->opts.resume;
    if (!path)
        return;
    sn_scope scope = sn_scope_open(cx);
    if (sn_exists(path) ? sn_is_folder(path) : !strstr(sn_base_name(path), ".ckpt")) {
        const char *folder = path;
        path = sn_path(cx, folder, SN_LAST_CHECKPOINT);
        if (!sn_exists(path))
            path = NULL;
        else if (sn_rank(cx, SN_GROUP_WORLD) == 0)
            sn_lock_run(cx, t, folder); /* before reading, so that no live run moves on from it */
    }
    const sn_dict *saved = path ? read_unless_preloaded(cx, t, path) : NULL;
    if (saved) {
        const char *where = sn_format(cx, "cannot resume from %s", path);
        SN_HOLD(t->resumed_from, NULL);
        t->resumed_from = sn_keep_text(cx, path);
        restore(cx, t, saved);
        sn_error_within(cx, where);
    }
    if (sn_ok(cx)) {
        sn_release((char *)t->opts.resume);
        t->opts.resume = NULL;
        SN_HOLD(t->preloaded, NULL);
    }
    sn_scope_close(cx, scope);
}
