/* The folders that a run writes in, and whether it may. */
#include <sennit/checkpoint.h>

#include "base/checkpoint_names.h"
#include "base/temp_file.h"
#include "train/trainer.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static void destroy_folder(void *object)
{
    sn_run_folder *folder = object;
    sn_release(folder->path);
    sn_release(folder->lock);
}

/* A folder that has been removed is still known by its name. */
sn_run_folder *sn_find_folder(const sn_trainer *t, const char *path)
{
    for (int64_t i = 0; i < t->folders.count; i++) {
        sn_run_folder *folder = t->folders.at[i].object;
        if (strcmp(folder->path, path) == 0 || sn_same_file(folder->path, path))
            return folder;
    }
    return NULL;
}

static sn_run_folder *add_folder(sn_ctx *cx, sn_trainer *t, const char *path)
{
    sn_run_folder *folder = sn_alloc(cx, sizeof *folder, destroy_folder);
    if (!folder)
        return NULL;
    folder->path = sn_keep_text(cx, path);
    folder->last_step = SN_NO_STEP;
    sn_list_add(cx, &t->folders, path, folder);
    return sn_ok(cx) ? folder : NULL;
}

/* Locks */

void sn_lock_run(sn_ctx *cx, sn_trainer *t, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    sn_make_folder(cx, path);
    sn_run_folder *folder = sn_find_folder(t, path);
    if (!folder)
        folder = add_folder(cx, t, path);
    if (folder)
        SN_HOLD(folder->lock, sn_lock_folder(cx, path));
    sn_sweep_temp_files(cx, path);
    sn_scope_close(cx, scope);
}

/* While the file is open, no other can have its inode. */
static bool is_in_place(const sn_file *lock)
{
    struct stat held;
    sn_file_stamp there = sn_stamp_of(lock->path);
    return fstat(lock->descriptor, &held) == 0 && held.st_dev == there.device &&
           held.st_ino == there.inode;
}

bool sn_check_lock(sn_ctx *cx, const sn_run_folder *folder)
{
    return SN_CHECK(cx, is_in_place(folder->lock), SN_ERR_STATE,
                    "%s: the folder, or its .lock, was removed, moved or replaced during the run, "
                    "which therefore writes nothing more there",
                    folder->path);
}

void sn_check_locks_around(sn_ctx *cx, const sn_trainer *t, const char *path)
{
    for (int64_t i = 0; i < t->folders.count; i++) {
        const sn_run_folder *folder = t->folders.at[i].object;
        bool lies_in = sn_starts_with(path, sn_path(cx, folder->path, "")) ||
                       sn_same_file(sn_folder_of(cx, path), folder->path);
        if (folder->lock && lies_in)
            sn_check_lock(cx, folder);
    }
}

/* It acts under an error too, and so builds the path without allocating. */
static sn_file_stamp stamp_of_last(const sn_run_folder *folder)
{
    char last[PATH_MAX];
    sn_print(last, sizeof last, "%s/" SN_LAST_CHECKPOINT, folder->path);
    return sn_stamp_of(last);
}

void sn_unlock_folders(sn_trainer *t)
{
    for (int64_t i = 0; i < t->folders.count; i++) {
        sn_run_folder *folder = t->folders.at[i].object;
        if (!folder->lock)
            continue;
        if (!is_in_place(folder->lock))
            folder->owned = false;
        folder->last_stamp = stamp_of_last(folder);
        SN_HOLD(folder->lock, NULL);
    }
}

/* Ownership */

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

/* May this run replace a folder's last.ckpt? It is verified only if its header says that it should
 * stay. */
static bool may_replace(sn_ctx *cx, const sn_trainer *t, const char *last)
{
    if (!sn_exists(last))
        return true;
    return is_expendable(cx, t, last, sn_checkpoint_peek) ||
           is_expendable(cx, t, last, sn_checkpoint_read);
}

static bool check_may_replace(sn_ctx *cx, const sn_trainer *t, const char *last)
{
    return SN_CHECK(cx, may_replace(cx, t, last), SN_ERR_STATE,
                    "%s is a later state or another run's, and would be lost; continue in another "
                    "folder, or remove it",
                    last);
}

/* Is it the file that the run resumed from? That need not be opened again. */
static bool is_origin(const sn_trainer *t, const char *path)
{
    return t->resumed_from && sn_same_stamp(sn_stamp_of(path), t->resumed_stamp);
}

/* Checks that writing in a folder loses no checkpoint of another run, nor a later one of this. */
static void check_ownership(sn_ctx *cx, const sn_trainer *t, const char *folder)
{
    const char *last = sn_path(cx, folder, SN_LAST_CHECKPOINT);
    const char *best = sn_path(cx, folder, SN_BEST_CHECKPOINT);
    const char *sound = sn_path(cx, folder, SN_SOUND_CHECKPOINT);
    bool resumed_here = t->resumed_from && sn_same_file(sn_folder_of(cx, t->resumed_from), folder);
    if (!resumed_here && (sn_exists(last) || sn_exists(best) || sn_exists(sound)))
        sn_fail(cx, SN_ERR_STATE,
                "%s: it holds the checkpoints of another run; resume that one, or choose "
                "another folder",
                folder);
    if (resumed_here && !is_origin(t, last))
        check_may_replace(cx, t, last);
}

static void take_ownership(sn_ctx *cx, const sn_trainer *t, sn_run_folder *folder)
{
    check_ownership(cx, t, folder->path);
    bool resumed_last = is_origin(t, sn_path(cx, folder->path, SN_LAST_CHECKPOINT));
    folder->last_step = resumed_last ? t->resumed_step : SN_NO_STEP;
    folder->last_proof = SN_UNPROVED;
    folder->owned = sn_ok(cx);
}

/* Between two fits the folder is not locked, and another run may have taken it. */
static void confirm_ownership(sn_ctx *cx, const sn_trainer *t, sn_run_folder *folder)
{
    if (sn_same_stamp(stamp_of_last(folder), folder->last_stamp))
        return;
    folder->last_step = SN_NO_STEP;
    folder->last_proof = SN_UNPROVED;
    folder->owned = check_may_replace(cx, t, sn_path(cx, folder->path, SN_LAST_CHECKPOINT));
}

/* Takes the fingerprints now, and not in a save that has little time or after the data changed. */
static void fingerprint_data(sn_ctx *cx, const sn_trainer *t)
{
    sn_scope scope = sn_scope_open(cx);
    sn_run_fingerprint(cx, t);
    sn_scope_close(cx, scope);
}

sn_status sn_trainer_claim(sn_ctx *cx, sn_trainer *trainer, const char *folder)
{
    if (!sn_check_trainer(cx, "claim", trainer) || !SN_GIVEN(cx, "claim", folder))
        return sn_error(cx);
    if (!trainer->fitting)
        return sn_fail(cx, SN_ERR_STATE, "claim: the trainer is not running");
    if (!sn_is_lead_rank(cx))
        return SN_OK;

    sn_run_folder *known = sn_find_folder(trainer, folder);
    if (known && sn_is_claimed(known)) {
        sn_check_lock(cx, known);
        return sn_error(cx);
    }
    if (!known || !known->lock)
        sn_lock_run(cx, trainer, folder);
    fingerprint_data(cx, trainer);
    known = sn_find_folder(trainer, folder);
    if (!known || !sn_ok(cx) || !sn_check_lock(cx, known))
        return sn_error(cx);
    if (known->owned)
        confirm_ownership(cx, trainer, known);
    else
        take_ownership(cx, trainer, known);
    return sn_error(cx);
}
