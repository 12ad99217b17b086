/* The base of a run: the weights that its model holds frozen. They lie once in each folder, and its
 * checkpoints name their file. */
#include "train/trainer.h"

#include "base/temp_file.h"
#include "ckpt/base.h"
#include "ckpt/restore.h"

/* The entries of a checkpoint that are held weights, or the others. */
static sn_dict *part_of(sn_ctx *cx, const sn_dict *checkpoint, bool held)
{
    sn_dict *part = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(checkpoint); i++) {
        const char *name = sn_dict_name(checkpoint, i);
        bool is_weight = sn_starts_with(name, SN_WEIGHTS_PREFIX);
        if ((is_weight && sn_is_held(sn_dict_tensor_at(checkpoint, i))) == held)
            sn_dict_copy_entry(cx, part, checkpoint, name);
    }
    return part;
}

/* A file is read once, and then trusted for as long as it stays the same. */
static bool is_in_place(sn_ctx *cx, sn_trainer *t, const char *path)
{
    if (!sn_exists(path))
        return false;
    if (!sn_same_stamp(sn_stamp_of(path), t->base_stamp) && !sn_is_sound_base(cx, path))
        return false;
    t->base_stamp = sn_stamp_of(path);
    return true;
}

static const char *beside(sn_ctx *cx, const sn_trainer *t, const char *checkpoint_path)
{
    return sn_path(cx, sn_folder_of(cx, checkpoint_path), t->base_name);
}

sn_dict *sn_store_base_apart(sn_ctx *cx, sn_trainer *t, sn_dict *checkpoint, const sn_list *paths)
{
    const sn_dict *base = part_of(cx, checkpoint, true);
    if (sn_dict_count(base) == 0)
        return checkpoint;
    if (!t->base_name || t->base_count != sn_dict_count(base)) {
        sn_release(t->base_name);
        t->base_name = sn_keep_text(cx, sn_base_file_name(cx, base));
        t->base_count = sn_dict_count(base);
    }
    if (sn_agree(cx) != SN_OK)
        return NULL;

    const char *first = paths->count > 0 ? beside(cx, t, paths->at[0].name) : "";
    if (sn_any_rank(cx, sn_is_lead_rank(cx) && !is_in_place(cx, t, first))) {
        sn_save_once(cx, first, base);
        t->base_stamp = sn_stamp_of(first);
    }
    for (int64_t i = 1; i < paths->count && sn_ok(cx); i++) {
        const char *other = beside(cx, t, paths->at[i].name);
        if (!sn_same_file(other, first) && !is_in_place(cx, t, other))
            sn_link_or_copy(cx, other, first);
    }
    sn_dict *rest = part_of(cx, checkpoint, false);
    sn_dict_set_text(cx, rest, SN_BASE_KEY, t->base_name);
    return rest;
}
