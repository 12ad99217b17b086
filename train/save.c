/* Writing a run's checkpoints. */
#include "train/trainer.h"

#include "base/profile.h"
#include "base/temp_file.h"

#include <math.h>
#include <string.h>

/* The timing is left out, so that equal runs write equal files. */
static void save_metrics(sn_ctx *cx, const sn_dict *latest, sn_dict *checkpoint)
{
    for (int64_t i = 0; i < sn_dict_count(latest); i++) {
        const char *name = sn_dict_name(latest, i);
        if (strcmp(name, SN_TIMING_METRIC) == 0)
            continue;
        const char *key = sn_format(cx, SN_METRIC_PREFIX "%s", name);
        sn_dict_set_real(cx, checkpoint, key, sn_dict_real(cx, latest, name));
    }
}

static sn_dict *checkpoint_of(sn_ctx *cx, const sn_trainer *t)
{
    sn_dict *checkpoint = sn_module_state(cx, t->opts.model);
    sn_dict_set_int(cx, checkpoint, "trainer.step", t->step);
    sn_dict_set_int(cx, checkpoint, "trainer.steps", t->opts.steps);
    sn_dict_set_int(cx, checkpoint, "trainer.epoch", sn_trainer_progress(t, SN_PROGRESS_EPOCH));
    if (!isnan(t->first_loss))
        sn_dict_set_real(cx, checkpoint, SN_FIRST_LOSS_KEY, t->first_loss);
    sn_dict_merge(cx, checkpoint, SN_FINGERPRINT_PREFIX, sn_run_fingerprint(cx, t));
    sn_dict_merge(cx, checkpoint, SN_OPTIM_PREFIX, t->opts.optim->state);
    sn_dict_merge(cx, checkpoint, "notes.", t->opts.notes);
    save_metrics(cx, t->latest, checkpoint);
    sn_save_callbacks(cx, t, checkpoint);
    return checkpoint;
}

/* Every rank takes part in the save, but only the lead's paths count. The first is written, and
 * the others are hard links to it. No file is touched until every check has passed. */
static void write_to_paths(sn_ctx *cx, sn_trainer *t, const sn_list *paths)
{
    double between_kernels = sn_profile_between(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_dict *checkpoint = checkpoint_of(cx, t);
    sn_check_state_is_finite(cx, t);
    for (int64_t i = 0; i < paths->count; i++)
        sn_check_locks_around(cx, t, paths->at[i].name);
    checkpoint = sn_store_base_apart(cx, t, checkpoint, paths);
    for (int64_t i = 0; i < paths->count; i++)
        sn_before_replacing(cx, t, paths->at[i].name);

    const char *first = paths->count > 0 ? paths->at[0].name : "";
    sn_save_once(cx, first, checkpoint);
    sn_after_replacing(cx, t, first);
    for (int64_t i = 1; i < paths->count && sn_is_lead_rank(cx); i++) {
        sn_link_or_copy(cx, paths->at[i].name, first);
        sn_after_replacing(cx, t, paths->at[i].name);
    }
    sn_scope_close(cx, scope);
    sn_profile_callbacks(cx, between_kernels);
}

sn_status sn_trainer_save(sn_ctx *cx, sn_trainer *trainer, const char *path)
{
    if (!sn_check_trainer(cx, "save", trainer) ||
        !SN_CHECK(cx, !trainer->stepping, SN_ERR_STATE,
                  "save: a step is under way; use sn_trainer_request_save()"))
        return sn_agree(cx);
    sn_list paths = {0};
    if (sn_is_lead_rank(cx) && SN_GIVEN(cx, "save", path))
        sn_list_add(cx, &paths, path, NULL);
    write_to_paths(cx, trainer, &paths);
    sn_list_clear(&paths);
    return sn_error(cx);
}

sn_status sn_trainer_request_save(sn_ctx *cx, sn_trainer *trainer, const char *path)
{
    if (!sn_check_trainer(cx, "save", trainer) || !SN_GIVEN(cx, "save", path))
        return sn_error(cx);
    if (!trainer->fitting)
        return sn_fail(cx, SN_ERR_STATE, "save: the trainer is not running; use sn_trainer_save()");
    if (!sn_list_has(&trainer->saves, path))
        sn_list_add(cx, &trainer->saves, path, NULL);
    return sn_error(cx);
}

bool sn_trainer_will_save(const sn_trainer *trainer, const char *path)
{
    return trainer && path && sn_list_has(&trainer->saves, path);
}

void sn_write_saves(sn_ctx *cx, sn_trainer *t)
{
    /* What a callback asks for from here on waits for the next call. */
    sn_list paths = t->saves;
    t->saves = (sn_list){0};
    if (sn_any_rank(cx, sn_is_lead_rank(cx) && paths.count > 0)) {
        if (t->stopping)
            sn_prove_final_state(cx, t);
        write_to_paths(cx, t, &paths);
        sn_emit(cx, t, SN_EVENT_SAVED, NULL, NULL);
    }
    sn_list_clear(&paths);
}
