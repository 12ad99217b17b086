/* Keeping a sound checkpoint in each folder that has a last.ckpt.
 *
 * sound.ckpt exists only while last.ckpt is not known to be healthy. It is the newest checkpoint
 * that was, or else the earliest that ran. All of this is the lead rank's work. */
#include <sennit/checkpoint.h>

#include "base/checkpoint_names.h"
#include "base/temp_file.h"
#include "train/trainer.h"

#include <string.h>

static const char *path_in(sn_ctx *cx, const sn_run_folder *folder, const char *name)
{
    return sn_path(cx, folder->path, name);
}

static void set_proof(sn_ctx *cx, sn_run_folder *folder, sn_proof proof)
{
    folder->last_proof = proof;
    const char *sound = path_in(cx, folder, SN_SOUND_CHECKPOINT);
    if (proof == SN_HEALTHY && sn_exists(sound) && sn_check_lock(cx, folder))
        sn_remove(cx, sound);
}

void sn_record_proof(sn_ctx *cx, sn_trainer *t, int64_t step, sn_proof proof)
{
    for (int64_t i = 0; i < t->folders.count && sn_ok(cx); i++) {
        sn_run_folder *folder = t->folders.at[i].object;
        if (sn_is_claimed(folder) && folder->last_step == step)
            set_proof(cx, folder, proof);
    }
}

bool sn_holds_present_state(const sn_trainer *t)
{
    for (int64_t i = 0; i < t->folders.count; i++) {
        const sn_run_folder *folder = t->folders.at[i].object;
        if (sn_is_claimed(folder) && folder->last_step == t->step)
            return true;
    }
    return false;
}

/* Saving */

/* The claimed folder whose last.ckpt this path is, or NULL. */
static sn_run_folder *folder_of_last(sn_ctx *cx, const sn_trainer *t, const char *path)
{
    if (strcmp(sn_base_name(path), SN_LAST_CHECKPOINT) != 0)
        return NULL;
    sn_run_folder *folder = sn_find_folder(t, sn_folder_of(cx, path));
    return folder && sn_is_claimed(folder) ? folder : NULL;
}

void sn_before_replacing(sn_ctx *cx, const sn_trainer *t, const char *path)
{
    sn_run_folder *folder = folder_of_last(cx, t, path);
    if (!folder || folder->last_proof == SN_UNPROVED || t->final.proof == SN_HEALTHY)
        return;
    const char *sound = path_in(cx, folder, SN_SOUND_CHECKPOINT);
    if (!sn_exists(path) || sn_exists(sound))
        return;
    sn_link_or_copy(cx, sound, path);
    folder->sound_is_poor = folder->last_proof == SN_RUNS;
}

void sn_after_replacing(sn_ctx *cx, const sn_trainer *t, const char *path)
{
    sn_run_folder *folder = folder_of_last(cx, t, path);
    if (!folder || !sn_ok(cx))
        return;
    folder->last_step = t->step;
    folder->last_proof = SN_UNPROVED;
}

/* Going back. In each order of calls here, a kill leaves a folder that a resume can go on from. */

static void make_last(sn_ctx *cx, sn_run_folder *folder, const char *earlier, bool is_poor)
{
    const char *last = path_in(cx, folder, SN_LAST_CHECKPOINT);
    if (sn_exists(last) && !sn_same_file(last, earlier))
        sn_link_or_copy(cx, path_in(cx, folder, SN_DIVERGED_CHECKPOINT), last);
    sn_link_or_copy(cx, last, earlier);
    sn_remove(cx, path_in(cx, folder, SN_SOUND_CHECKPOINT));
    folder->last_step = SN_NO_STEP;
    folder->last_proof = is_poor ? SN_RUNS : SN_HEALTHY;
}

/* Leaves the state of last.ckpt under no name but diverged.ckpt, so that a new run can start. */
static void set_last_aside(sn_ctx *cx, sn_run_folder *folder)
{
    const char *last = path_in(cx, folder, SN_LAST_CHECKPOINT);
    sn_link_or_copy(cx, path_in(cx, folder, SN_DIVERGED_CHECKPOINT), last);
    for (const char *const *name = sn_list_folder(cx, folder->path); *name; name++) {
        const char *path = path_in(cx, folder, *name);
        bool is_other_name = sn_is_checkpoint_name(*name) && strcmp(*name, SN_LAST_CHECKPOINT) != 0;
        if (is_other_name && sn_peek_step(cx, path) == folder->last_step)
            sn_remove(cx, path);
    }
    sn_remove(cx, last);
    folder->last_step = SN_NO_STEP;
    folder->last_proof = SN_UNPROVED;
}

void sn_go_back(sn_ctx *cx, const sn_trainer *t, sn_run_folder *folder, bool state_fails)
{
    if (!sn_check_lock(cx, folder))
        return;
    const char *sound = path_in(cx, folder, SN_SOUND_CHECKPOINT);
    if (sn_exists(sound)) {
        make_last(cx, folder, sound, folder->sound_is_poor);
        return;
    }
    if (!state_fails || folder->last_step != t->step)
        return;
    const char *earlier = sn_newest_checkpoint(cx, folder->path, t, t->step).path;
    if (earlier)
        make_last(cx, folder, earlier, false);
    else
        set_last_aside(cx, folder);
}
