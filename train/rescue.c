/* What is left to resume from, when a checkpoint is damaged. */
#include "base/file.h"
#include "base/strings.h"
#include "train/trainer.h"

#include <sennit/checkpoint.h>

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

static const char *advice(sn_ctx *cx, const char *folder)
{
    const char *newest = NULL;
    int64_t newest_step = -1;
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        const char *path = sn_path(cx, folder, *name);
        int64_t step = sn_has_extension(path, ".ckpt") ? step_in(cx, path, sn_checkpoint_peek) : -1;
        if (step > newest_step && step_in(cx, path, sn_checkpoint_read) == step) {
            newest = path;
            newest_step = step;
        }
    }
    return newest
               ? sn_format(
                     cx,
                     "the newest sound checkpoint, to resume from instead, is %s, of step %" PRId64,
                     newest, newest_step)
               : "no sound checkpoint lies beside it";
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
    return sn_scope_keep(cx, scope, NULL);
}
