/* What is left to resume from, when a checkpoint is damaged or cannot run. */
#include <sennit/checkpoint.h>

#include "base/checkpoint_names.h"
#include "train/trainer.h"

#include <string.h>

/* The step of a checkpoint, as far as `read` can tell. It must be of this run, unless `t` is NULL.
 */
static int64_t step_in(sn_ctx *cx, const sn_trainer *t, const char *path,
                       sn_dict *(*read)(sn_ctx *, const char *))
{
    if (!sn_ok(cx))
        return SN_NO_STEP;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *checkpoint = read(cx, path);
    int64_t step = sn_dict_int(cx, checkpoint, "trainer.step");
    if (t && checkpoint)
        sn_check_same_run(cx, t, checkpoint);
    sn_scope_close(cx, scope);
    if (sn_ok(cx))
        return step;
    if (sn_error(cx) != SN_ERR_MEMORY)
        sn_error_clear(cx);
    return SN_NO_STEP;
}

int64_t sn_peek_step(sn_ctx *cx, const char *path)
{
    return step_in(cx, NULL, path, sn_checkpoint_peek);
}

bool sn_is_checkpoint_name(const char *name)
{
    return sn_has_extension(name, ".ckpt") && strcmp(name, SN_DIVERGED_CHECKPOINT) != 0;
}

/* Only a file that might be the newest is verified. */
sn_found sn_newest_checkpoint(sn_ctx *cx, const char *folder, const sn_trainer *t, int64_t before)
{
    sn_found newest = {.step = SN_NO_STEP};
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++) {
        if (!sn_is_checkpoint_name(*name))
            continue;
        const char *path = sn_path(cx, folder, *name);
        int64_t step = sn_peek_step(cx, path);
        bool is_candidate = step > newest.step && step < before;
        if (is_candidate && step_in(cx, t, path, sn_checkpoint_read) == step)
            newest = (sn_found){.path = path, .step = step};
    }
    return newest;
}

static const char *advice(sn_ctx *cx, const char *folder)
{
    sn_found newest = sn_newest_checkpoint(cx, folder, NULL, INT64_MAX);
    if (!newest.path)
        return "no sound checkpoint lies beside it";
    return sn_format(cx,
                     "the newest sound checkpoint, to resume from instead, is %s, of step %" PRId64,
                     newest.path, newest.step);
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
