#include "callbacks/shared.h"

#include <string.h>

void sn_unknown_monitor(sn_ctx *cx, const sn_trainer *trainer, const char *what,
                        const char *monitor)
{
    const sn_dict *known = sn_trainer_latest(trainer);
    const char **names = sn_array(cx, sn_dict_count(known) + 1, sizeof *names);
    int64_t count = 0;
    for (int64_t i = 0; names && i < sn_dict_count(known); i++) {
        const char *name = sn_dict_name(known, i);
        if (!sn_starts_with(name, "grad_norm.") && !sn_starts_with(name, "stats/causality_"))
            names[count++] = name; /* those two families would crowd the rest out */
    }
    if (names)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: there is no metric \"%s\"; use %s", what, monitor,
                sn_join_names(cx, names));
}

const char *sn_free_name(sn_ctx *cx, const sn_trainer *trainer, const char *folder,
                         const char *name)
{
    const char *ending = sn_ends_with(name, ".gz") ? ".ckpt.gz" : ".ckpt", *tried = name;
    for (int version = 1; sn_ok(cx); version++) {
        const char *path = sn_path(cx, folder, tried);
        if (!sn_exists(path) && !sn_trainer_will_save(trainer, path) &&
            sn_name_index(SN_NAMES(SN_BEST_CHECKPOINT, SN_LAST_CHECKPOINT), tried) < 0)
            break;
        tried = sn_format(cx, "%.*s-v%d%s", (int)(strlen(name) - strlen(ending)), name, version,
                          ending);
    }
    return tried;
}

bool sn_resumed_in(sn_ctx *cx, const sn_trainer *trainer, const char *folder)
{
    const char *from = sn_trainer_resumed_from(trainer);
    return from && sn_same_file(sn_folder_of(cx, from), folder);
}

const char *sn_saved_name(sn_ctx *cx, const sn_dict *saved, const char *key)
{
    const char *name = sn_dict_text(cx, saved, key);
    return SN_CHECK(cx, !strchr(name, '/') && strstr(name, ".ckpt"), SN_ERR_FORMAT,
                    "\"%s\" is no name of a checkpoint", name)
               ? name
               : "";
}
