/* Making sure that a checkpoint's name replaces no file, and stays in its folder. */
#include "callbacks/file_names.h"

#include "base/checkpoint_names.h"

#include <string.h>

static bool is_taken(sn_ctx *cx, const sn_trainer *trainer, const char *folder, const char *name)
{
    const char *const *reserved = SN_NAMES(SN_BEST_CHECKPOINT, SN_LAST_CHECKPOINT,
                                           SN_SOUND_CHECKPOINT, SN_DIVERGED_CHECKPOINT);
    if (sn_name_index(reserved, name) >= 0)
        return true;
    const char *path = sn_path(cx, folder, name);
    return sn_exists(path) || sn_trainer_will_save(trainer, path);
}

const char *sn_free_name(sn_ctx *cx, const sn_trainer *trainer, const char *folder,
                         const char *name)
{
    const char *ending = sn_ends_with(name, ".gz") ? ".ckpt.gz" : ".ckpt";
    int stem_length = (int)strlen(name) - (int)strlen(ending);
    const char *candidate = name;
    for (int version = 1; sn_ok(cx) && is_taken(cx, trainer, folder, candidate); version++)
        candidate = sn_format(cx, "%.*s-v%d%s", stem_length, name, version, ending);
    return candidate;
}

const char *sn_saved_name(sn_ctx *cx, const sn_dict *saved, const char *key)
{
    const char *name = sn_dict_text(cx, saved, key);
    if (!SN_CHECK(cx, !strchr(name, '/') && strstr(name, ".ckpt"), SN_ERR_FORMAT,
                  "\"%s\" is no name of a checkpoint", name))
        return "";
    return name;
}
