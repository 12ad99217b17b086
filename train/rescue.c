/* What is left to resume from, when a checkpoint is damaged. */
#include <sennit/checkpoint.h>

#include "train/trainer.h"

/* The step of a run's checkpoint, as far as `read` can tell, or -1. */
static int64_t step_in(sn_ctx *cx, const char *path, sn_dict *(*read)(sn_ctx *, const char *))
{
    sn_scope scope = sn_scope_open(cx);
    int64_t step = sn_dict_int(cx, read(cx, path), "trainer.step");
    sn_scope_close(cx, scope);
    if (sn_ok(cx))
        return step;
    if (sn_error(cx) != SN_ERR_MEMORY)
        sn_error_clear(cx);
    return -1;
}

/* Names the newest sound checkpoint in a folder. Only one that might be that is verified. */
static const char *advice(sn_ctx *cx, const char *folder)
{
    const char *newest = NULL;
    int64_t newest_step = -1;
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        const char *path = sn_path(cx, folder, *name);
        if (!sn_has_extension(path, ".ckpt"))
            continue;
        int64_t step = step_in(cx, path, sn_checkpoint_peek);
        if (step > newest_step && step_in(cx, path, sn_checkpoint_read) == step) {
            newest = path;
            newest_step = step;
        }
    }
    if (!newest)
        return "no sound checkpoint lies beside it";
    return sn_format(cx,
                     "the newest sound checkpoint, to resume from instead, is %s, of step %" PRId64,
                     newest, newest_step);
}

sn_dict *sn_trainer_read_checkpoint(sn_ctx *cx, const char *path)
{
    if (!sn_ok(cx))
        return NULL;
    sn_dict *saved = sn_checkpoint_read(cx, path);
    if (sn_error(cx) != SN_ERR_FORMAT)
        return saved;
    char damage[sizeof cx->message];
    sn_print(damage, sizeof damage, "%s", sn_error_message(cx));
    sn_error_clear(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_fail(cx, SN_ERR_FORMAT, "%s; %s", damage, advice(cx, sn_folder_of(cx, path)));
    sn_scope_close(cx, scope);
    return NULL;
}
