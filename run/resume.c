/* Which checkpoint a run resumes from, if any, and whether its data is still the same. */
#include "run/run.h"

#include <sennit/checkpoint.h>

#include "base/checkpoint_names.h"
#include "train/resume.h"

#include <string.h>

/* A new run would replace or rotate out the checkpoints that are there. */
static void refuse_occupied_folder(sn_ctx *cx, const char *out, const char *last)
{
    if (!sn_is_folder(out))
        return;
    const char *advice = sn_exists(last) ? "add --resume to continue that run"
                                         : "continue from it with --resume-from";
    for (const char *const *name = sn_list_folder(cx, out); *name; name++)
        if (sn_ends_with(*name, ".ckpt") && strcmp(*name, SN_DIVERGED_CHECKPOINT) != 0)
            sn_fail(cx, SN_ERR_STATE,
                    "%s holds a checkpoint already, %s; %s, or choose another --out", out, *name,
                    advice);
}

static const char *find_checkpoint(sn_ctx *cx, const sn_run_opts *opts)
{
    if (opts->resume_from && sn_is_folder(opts->resume_from))
        return sn_path(cx, opts->resume_from, SN_LAST_CHECKPOINT);
    if (opts->resume_from)
        return opts->resume_from;
    const char *last = sn_path(cx, opts->out, SN_LAST_CHECKPOINT);
    if (opts->resume && sn_exists(last))
        return last;
    refuse_occupied_folder(cx, opts->out, last);
    return NULL;
}

void sn_read_run_checkpoint(sn_ctx *cx, sn_run *run)
{
    const char *path = find_checkpoint(cx, &run->opts);
    if (!path)
        return;
    run->checkpoint_path = sn_keep_text(cx, path);
    run->checkpoint_stamp = sn_stamp_of(path);
    run->checkpoint = sn_retain(sn_trainer_read_checkpoint(cx, path));
    run->resuming = run->checkpoint != NULL;
}

static void refuse_changed_file(sn_ctx *cx, const sn_run *run, const char *flag, const char *path)
{
    sn_fail(cx, SN_ERR_STATE,
            "cannot resume from %s: %s %s differs from what the run began on; give that content "
            "again, or start a new run from these weights with --init %s and another --out",
            run->checkpoint_path, flag, path, run->checkpoint_path);
}

void sn_check_resumed_data(sn_ctx *cx, const sn_run *run)
{
    if (!sn_ok(cx) || !run->resuming)
        return;
    const sn_run_opts *opts = &run->opts;
    if (sn_data_has_changed(cx, run->checkpoint, "train", run->train))
        refuse_changed_file(cx, run, "DATA", opts->data);
    if (!sn_data_has_changed(cx, run->checkpoint, "val", run->val))
        return;
    if (opts->val)
        refuse_changed_file(cx, run, "--val", opts->val);
    else
        refuse_changed_file(cx, run, "DATA", opts->data);
}
