/* The folders that a run writes in, and whether it may. */
#include <sennit/checkpoint.h>

#include "base/temp_file.h"
#include "train/trainer.h"

static bool holds_lock(const sn_trainer *t, const char *folder)
{
    for (int64_t i = 0; i < t->locks.count; i++)
        if (sn_same_file(t->locks.at[i].name, folder))
            return true;
    return false;
}

void sn_lock_run(sn_ctx *cx, sn_trainer *t, const char *folder)
{
    sn_scope scope = sn_scope_open(cx);
    sn_make_folder(cx, folder);
    sn_list_add(cx, &t->locks, folder, sn_lock_folder(cx, folder));
    sn_sweep_temp_files(cx, folder);
    sn_scope_close(cx, scope);
}

/* Is the file an earlier state of this run, or damaged, as far as `read` can tell? */
static bool is_expendable(sn_ctx *cx, const sn_trainer *t, const char *path,
                          sn_dict *(*read)(sn_ctx *, const char *))
{
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *checkpoint = read(cx, path);
    bool expendable = sn_error(cx) == SN_ERR_FORMAT;
    if (checkpoint) {
        int64_t its_step = sn_dict_int(cx, checkpoint, "trainer.step");
        expendable = its_step <= t->step && sn_check_same_run(cx, t, checkpoint);
    }
    if (sn_error(cx) != SN_ERR_MEMORY && sn_error(cx) != SN_ERR_FILE)
        sn_error_clear(cx);
    sn_scope_close(cx, scope);
    return expendable;
}

/* May this run replace a folder's last.ckpt? The file that it resumed from is not opened again.
 * Another is verified only if its header says that it should stay. */
static bool may_replace(sn_ctx *cx, const sn_trainer *t, const char *last)
{
    if (!sn_ok(cx) || !sn_exists(last) || sn_same_file(last, t->resumed_from))
        return true;
    return is_expendable(cx, t, last, sn_checkpoint_peek) ||
           is_expendable(cx, t, last, sn_checkpoint_read);
}

/* Checks that writing in a folder loses no checkpoint of another run, nor a later one of this. */
static void check_ownership(sn_ctx *cx, const sn_trainer *t, const char *folder)
{
    const char *last = sn_path(cx, folder, SN_LAST_CHECKPOINT);
    const char *best = sn_path(cx, folder, SN_BEST_CHECKPOINT);
    bool resumed_here = t->resumed_from && sn_same_file(sn_folder_of(cx, t->resumed_from), folder);
    if (!resumed_here && (sn_exists(last) || sn_exists(best)))
        sn_fail(cx, SN_ERR_STATE,
                "%s: it holds the checkpoints of another run; resume that one, or choose "
                "another folder",
                folder);
    if (resumed_here && !may_replace(cx, t, last))
        sn_fail(cx, SN_ERR_STATE,
                "%s is a later state or another run's, and would be lost; continue in another "
                "folder, or remove it",
                last);
}

sn_status sn_trainer_claim(sn_ctx *cx, sn_trainer *trainer, const char *folder)
{
    if (!SN_GIVEN(cx, "claim", trainer) || !SN_GIVEN(cx, "claim", folder))
        return sn_error(cx);
    if (!trainer->fitting)
        return sn_fail(cx, SN_ERR_STATE, "claim: the trainer is not running");
    if (!sn_is_lead_rank(cx) || holds_lock(trainer, folder))
        return SN_OK;

    sn_lock_run(cx, trainer, folder);
    sn_data_fingerprint(cx, trainer->opts.data); /* now, and not in a save that has little time */
    if (!sn_list_has(&trainer->claimed, folder)) {
        check_ownership(cx, trainer, folder);
        sn_list_add(cx, &trainer->claimed, folder, NULL);
    }
    return sn_error(cx);
}
