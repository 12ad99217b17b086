/* A run's input files: keeping them from its output, and following an --init that has moved. */
#include "run/run.h"

#include <sennit/checkpoint.h>

#include "base/checkpoint_names.h"
#include "base/split.h"
#include "models/held.h"
#include "models/new_tokens.h"
#include "nn/lora.h"
#include "tensor/mapped.h"

#include <string.h>

/* What the run would harm */

/* Does a run write, replace or remove the files of this name in its folder? */
static bool is_written_by_runs(const char *name)
{
    const char *const *fixed =
        SN_NAMES("metrics.jsonl", "metrics.csv", SN_LAST_CHECKPOINT, SN_BEST_CHECKPOINT,
                 SN_SOUND_CHECKPOINT, SN_DIVERGED_CHECKPOINT);
    bool is_kept_checkpoint = sn_starts_with(name, "epoch=") && sn_ends_with(name, ".ckpt");
    return sn_name_index(fixed, name) >= 0 || is_kept_checkpoint ||
           sn_starts_with(name, "events.out.tfevents.");
}

/* Files are compared, not paths, so that a link is seen through. `path` may be NULL. */
static void protect_file(sn_ctx *cx, const char *out, const char *flag, const char *path)
{
    if (!path || !sn_is_folder(out))
        return;
    for (const char *const *name = sn_list_folder(cx, out); *name; name++)
        if (is_written_by_runs(*name) && sn_same_file(sn_path(cx, out, *name), path))
            sn_fail(cx, SN_ERR_ARGUMENT,
                    "--out %s would overwrite %s %s, for a run writes %s in its folder; choose "
                    "another --out",
                    out, flag, path, *name);
}

/* What a model's folder stands for is decided by which checkpoints and JSON files it holds. */
static bool changes_meaning_of(sn_ctx *cx, const char *out, const char *model)
{
    if (sn_same_file(out, model))
        return true;
    size_t length = strlen(out);
    while (length > 1 && out[length - 1] == '/')
        length--;
    const char *entry = sn_format(cx, "%.*s", (int)length, out);
    bool looks_like_its_file = sn_ends_with(entry, ".ckpt") || sn_ends_with(entry, ".json");
    return looks_like_its_file && sn_same_file(sn_folder_of(cx, entry), model);
}

/* The run's own files would become part of its text. */
static void protect_data_folder(sn_ctx *cx, const char *out, const char *folder)
{
    if (!sn_is_folder(folder))
        return;
    const char *existing = out;
    while (!sn_exists(existing) && sn_ok(cx))
        existing = sn_folder_of(cx, existing);
    const char *inner = sn_format(cx, "%s/", sn_real_path(cx, existing));
    if (sn_starts_with(inner, sn_format(cx, "%s/", sn_real_path(cx, folder))))
        sn_fail(cx, SN_ERR_ARGUMENT, "--out %s lies within the data, %s; choose another --out", out,
                folder);
}

void sn_protect_run_inputs(sn_ctx *cx, const sn_run *run)
{
    if (!sn_ok(cx))
        return;
    const sn_run_opts *opts = &run->opts;
    if (sn_exists(opts->out) && !sn_is_folder(opts->out))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--out %s is a file, and a run needs a folder; choose another --out", opts->out);
    const char *const *data = sn_split_names(cx, opts->data ? opts->data : "", '\n');
    for (; *data; data++) {
        protect_file(cx, opts->out, "DATA", *data);
        protect_data_folder(cx, opts->out, *data);
    }
    protect_file(cx, opts->out, "--val", opts->val);
    protect_file(cx, opts->out, "--config", opts->config);

    /* A run that goes on where it was changes nothing that it has not changed already. */
    bool carries_on = run->resuming && opts->resume && !sn_init_has_moved(cx, run);
    if (!opts->init || carries_on)
        return;
    protect_file(cx, opts->out, "--init", opts->init);
    if (changes_meaning_of(cx, opts->out, opts->init))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "--out %s would change which model --init %s stands for; choose another --out",
                opts->out, opts->init);
}

/* An --init that has moved */

bool sn_init_has_moved(sn_ctx *cx, const sn_run *run)
{
    if (!sn_ok(cx) || !run->resuming || !run->opts.init)
        return false;
    const char *noted = sn_dict_text(cx, run->checkpoint, SN_NOTES_PREFIX "init");
    return noted && strcmp(noted, run->opts.init) != 0;
}

/* What the run has left frozen is still the base model's, unless that had adapters to merge. */
static const char *frozen_difference(sn_ctx *cx, const sn_run *run, const sn_blueprint *base)
{
    if (sn_lora_of_config(cx, base->config).rank != 0)
        return NULL;
    const sn_dict *params = sn_base_params(cx, run->outline);
    for (int64_t i = 0; i < sn_dict_count(params) && sn_ok(cx); i++) {
        const char *path = sn_dict_name(params, i);
        if (sn_is_tracked(sn_dict_tensor_at(params, i)))
            continue;
        sn_tensor *own = sn_dict_tensor(cx, run->blueprint->weights, path);
        if (!sn_equals_original(cx, run->blueprint->config, own,
                                sn_dict_tensor(cx, base->weights, path)))
            return sn_format(cx, "the values of %s", path);
    }
    return NULL;
}

void sn_follow_moved_init(sn_ctx *cx, const sn_run *run)
{
    if (!sn_init_has_moved(cx, run))
        return;
    sn_scope scope = sn_scope_open(cx);
    const char *init = run->opts.init;
    const char *noted = sn_dict_text(cx, run->checkpoint, SN_NOTES_PREFIX "init");
    sn_blueprint *base = sn_blueprint_open(cx, init, (sn_lm_open_opts){.base = run->opts.base});
    sn_blame_file(cx);
    if (base && !sn_has_positional_weights(&base->spec->body))
        sn_lengthen(cx, base, run->opts.seq); /* as the run did */
    if (run->opts.train_tokens)
        sn_grow_vocab(cx, base, run->blueprint->spec->body.embedding.vocab);
    const char *difference = base ? sn_spec_difference(base->spec, run->blueprint->spec) : NULL;
    if (base && !difference)
        difference = frozen_difference(cx, run, base);
    if (difference)
        sn_fail(cx, SN_ERR_STATE,
                "cannot resume from %s: --init was %s, and %s is another model, which differs in "
                "%s; leave it out, or start a new run with another --out",
                run->checkpoint_path, noted, init, difference);
    if (base) /* so that an exported adapter names it where it is now */
        sn_dict_merge(cx, run->blueprint->config, SN_ORIGIN_PREFIX,
                      sn_dict_under(cx, base->config, SN_ORIGIN_PREFIX));
    sn_notice(cx, "--init changes from %s to %s; the weights are still the checkpoint's", noted,
              init);
    sn_scope_close(cx, scope);
}
