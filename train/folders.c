/* The folders that a run writes in, and whether it may. */
#include "base/temp_file.h"
#include "train/trainer.h"

#include <sennit/checkpoint.h>

static bool holds(const sn_trainer *t, const char *folder)
{
    for (int64_t i = 0; i < t->claims.count; i++)
        if (sn_same_file(t->claims.at[i].name, folder))
            return true;
    return false;
}

void sn_lock_run(sn_ctx *cx, sn_trainer *t, const char *folder)
{
    sn_scope scope = sn_scope_open(cx);
    sn_make_folder(cx, folder);
    sn_list_add(cx, &t->claims, folder, sn_lock_folder(cx, folder));
    sn_sweep_temp_files(cx, folder);
    sn_scope_close(cx, scope);
}

/* May this run replace a folder's last.ckpt? Only if that is an earlier state of it, or damaged. */
static bool supersedes(sn_ctx *cx, const sn_trainer *t, const char *last)
{
    if (!sn_ok(cx) || !sn_exists(last) || sn_same_file(last, t->resumed_from))
        return true;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *saved = sn_checkpoint_read(cx, last);
    bool may =
        saved ? sn_dict_int(cx, saved, "trainer.step") <= t->step && sn_is_same_run(cx, t, saved)
              : sn_error(cx) == SN_ERR_FORMAT;
    if (sn_error(cx) != SN_ERR_MEMORY && sn_error(cx) != SN_ERR_FILE)
        sn_error_clear(cx);
    sn_scope_close(cx, scope);
    return may;
}

sn_status sn_trainer_claim(sn_ctx *cx, sn_trainer *trainer, const char *folder)
{
    if (!SN_GIVEN(cx, "claim", trainer) || !SN_GIVEN(cx, "claim", folder) ||
        !SN_CHECK(cx, trainer->fitting, SN_ERR_STATE, "claim: the trainer is not running") ||
        sn_rank(cx, SN_GROUP_WORLD) != 0 || holds(trainer, folder))
        return sn_error(cx);
    sn_trainer *t = trainer;
    sn_lock_run(cx, t, folder);
    sn_data_fingerprint(cx, t->opts.data); /* now, and not in a save that has little time */
    if (sn_list_has(&t->folders, folder))
        return sn_error(cx);
    const char *last = sn_path(cx, folder, SN_LAST_CHECKPOINT);
    if (!t->resumed_from || !sn_same_file(sn_folder_of(cx, t->resumed_from), folder)) {
        if (sn_exists(last) || sn_exists(sn_path(cx, folder, SN_BEST_CHECKPOINT)))
            sn_fail(cx, SN_ERR_STATE,
                    "%s: it holds the checkpoints of another run; resume that one, or choose "
                    "another folder",
                    folder);
    } else if (!supersedes(cx, t, last)) {
        sn_fail(cx, SN_ERR_STATE,
                "%s is a later state or another run's, and would be lost; continue in another "
                "folder, or remove it",
                last);
    }
    sn_list_add(cx, &t->folders, folder, NULL);
    return sn_error(cx);
}
