/* The public ways to a language model, and what a path to one stands for. */
#include <sennit/checkpoint.h>

#include "base/file.h"
#include "ckpt/restore.h"
#include "models/gguf/gguf.h"
#include "models/held.h"

#include <errno.h>
#include <string.h>

/* The checkpoint that stands for a run's folder. */
static const char *choose_in_run(sn_ctx *cx, const char *folder)
{
    const char *file = sn_path(cx, folder, SN_BEST_CHECKPOINT);
    if (!sn_exists(file))
        file = sn_path(cx, folder, SN_LAST_CHECKPOINT);
    for (const char *const *name = sn_list_folder(cx, folder); *name && !sn_exists(file); name++)
        if (sn_is_gguf_name(*name))
            return SN_REFUSE(cx, SN_ERR_FILE,
                             "%s: the folder has GGUF files; name one of them, such as %s", folder,
                             sn_path(cx, folder, *name));
    if (!sn_exists(file))
        return SN_REFUSE(cx, SN_ERR_FILE,
                         "%s: the folder has neither " SN_BEST_CHECKPOINT " nor " SN_LAST_CHECKPOINT
                         " nor the config.json of a model",
                         folder);
    if (sn_ok(cx) && cx->notices)
        sn_notice(cx, "using %s, from step %s", file,
                  sn_describe_entry(cx, sn_checkpoint_peek(cx, file), "trainer.step"));
    return file;
}

/* A model's folder in the Hugging Face cache stands for the snapshot of its main branch. */
static const char *through_cache(sn_ctx *cx, const char *path)
{
    const char *snapshot = sn_snapshot_in(cx, path, "main");
    return snapshot ? snapshot : path;
}

static bool is_gguf_file(const char *path)
{
    return sn_is_gguf_name(path) && !sn_is_folder(path);
}

const char *sn_checkpoint_find(sn_ctx *cx, const char *path)
{
    if (!SN_GIVEN(cx, "checkpoint", path))
        return NULL;
    if (!sn_exists(path))
        return SN_REFUSE(cx, SN_ERR_FILE,
                         "%s: %s; a model must be on disk, for Sennit downloads nothing", path,
                         strerror(errno));
    if (is_gguf_file(path))
        return NULL;
    path = through_cache(cx, path);
    bool is_run = sn_exists(sn_path(cx, path, SN_LAST_CHECKPOINT));
    if (sn_is_adapter_folder(cx, path) || (!is_run && sn_exists(sn_path(cx, path, SN_HUB_CONFIG))))
        return NULL;
    const char *file = sn_is_folder(path) ? choose_in_run(cx, path) : sn_format(cx, "%s", path);
    return sn_ok(cx) ? file : NULL;
}

static sn_blueprint *open_as_stored(sn_ctx *cx, const char *path, sn_lm_open_opts opts)
{
    const char *file = sn_checkpoint_find(cx, path);
    if (!sn_ok(cx))
        return NULL;
    const char *folder = through_cache(cx, path);
    if (sn_is_adapter_folder(cx, folder))
        return sn_peft_import(cx, folder, opts);
    if (opts.base)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT,
                         "--base is for a PEFT adapter's folder, and %s is none", path);
    if (is_gguf_file(path))
        return sn_gguf_import(cx, path, opts);
    if (!file)
        return sn_hub_import(cx, folder, opts);
    const sn_dict *content = sn_checkpoint_read(cx, file);
    if (!content)
        return NULL;
    sn_blueprint *blueprint = sn_blueprint_of_checkpoint(cx, content, opts);
    if (blueprint)
        sn_note_init_of_run(cx, blueprint->config, content);
    sn_error_within(cx, file);
    return blueprint;
}

void sn_lengthen_with_notice(sn_ctx *cx, sn_blueprint *blueprint, int64_t seq)
{
    if (!blueprint)
        return;
    int64_t own = sn_dict_int(cx, blueprint->config, "seq");
    sn_lengthen(cx, blueprint, seq);
    if (seq > own && sn_rank(cx, SN_GROUP_WORLD) == 0)
        sn_notice(cx, "note: the model was made for %s, and is given up to %" PRId64 "%s",
                  sn_counted(cx, own, "position"), seq,
                  sn_has_bounded_state(&blueprint->spec->body)
                      ? ""
                      : "; softmax attention often does worse at distances that it has not seen");
}

sn_blueprint *sn_blueprint_open(sn_ctx *cx, const char *path, sn_lm_open_opts opts)
{
    sn_blueprint *blueprint = open_as_stored(cx, path, opts);
    sn_lengthen_with_notice(cx, blueprint, opts.seq);
    sn_give_chat_template(cx, blueprint, opts.chat_template);
    return sn_ok(cx) ? blueprint : NULL;
}

sn_module *sn_lm_new_sized(sn_ctx *cx, const sn_lm_opts *opts, size_t size)
{
    sn_lm_opts given;
    if (!SN_READ_OPTS(cx, "model", given, opts, size))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_blueprint *blueprint = sn_blueprint_of_settings(cx, sn_settings_of_opts(&given), NULL);
    return sn_scope_keep(cx, scope, sn_lm_build(cx, blueprint));
}

sn_module *sn_lm_from_config(sn_ctx *cx, const sn_dict *config)
{
    if (!SN_GIVEN(cx, "model", config))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_blueprint *blueprint = sn_blueprint_of_config(cx, config);
    return sn_scope_keep(cx, scope, sn_lm_build(cx, blueprint));
}

sn_module *sn_lm_open_xformers(sn_ctx *cx, const char *path)
{
    if (!SN_GIVEN(cx, "model", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_blueprint *blueprint = sn_blueprint_of_xformers(cx, path, false);
    sn_module *model = sn_lm_build(cx, blueprint);
    if (blueprint)
        sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, model);
}

sn_module *sn_lm_open_sized(sn_ctx *cx, const char *path, const sn_lm_open_opts *opts, size_t size)
{
    sn_lm_open_opts given;
    if (!SN_READ_OPTS(cx, "load", given, opts, size) || !SN_GIVEN(cx, "load", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_blueprint *blueprint = sn_blueprint_open(cx, path, given);
    sn_hold_base(cx, blueprint, given.weights);
    return sn_scope_keep(cx, scope, sn_lm_build(cx, blueprint));
}
