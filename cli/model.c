/* The MODEL argument. */
#include "cli/cli.h"

static bool is_hub_folder(sn_ctx *cx, const char *path)
{
    return sn_exists(sn_path(cx, path, "config.json")) &&
           !sn_exists(sn_path(cx, path, SN_LAST_CHECKPOINT));
}

sn_dict *open_checkpoint(sn_ctx *cx, const char *path)
{
    if (is_hub_folder(cx, path)) {
        sn_module *model = sn_lm_load(cx, path, NULL);
        sn_dict *content = sn_dict_new(cx);
        sn_dict_merge(cx, content, "config.", sn_module_config(cx, model));
        sn_dict_merge(cx, content, "model.", sn_module_params(cx, model));
        return content;
    }
    const char *file = sn_checkpoint_find(cx, path);
    sn_dict *content = sn_checkpoint_read(cx, file);
    if (content && sn_is_folder(path))
        tell(cx, "using %s, from step %s", file, value_text(cx, content, "trainer.step"));
    return content;
}

sn_module *open_model(sn_ctx *cx, const char *path, const sn_load_opts *opts)
{
    sn_scope scope = sn_scope_open(cx);
    if (sn_is_folder(path) && !is_hub_folder(cx, path))
        open_checkpoint(cx, path);
    sn_scope_close(cx, scope);
    return sn_lm_load(cx, path, opts);
}

int64_t setting_of(sn_ctx *cx, sn_module *model, const char *name)
{
    return sn_dict_int(cx, sn_module_config(cx, model), name);
}

void tell_notice(sn_ctx *cx, sn_module *model)
{
    if (sn_dict_kind(sn_module_config(cx, model), "notice"))
        tell(cx, "note: %s", value_text(cx, sn_module_config(cx, model), "notice"));
}

int64_t window_length(sn_ctx *cx, args *a, sn_module *model)
{
    int64_t most = setting_of(cx, model, "seq"), length = sn_int_or(int_of(cx, a, "seq"), most);
    if (length > most)
        misuse(cx, a, "--seq is %" PRId64 ", but the model takes at most %" PRId64 " positions",
               length, most);
    return length;
}
