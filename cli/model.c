/* The MODEL argument. */
#include "cli/cli.h"

/* sn_checkpoint_find(), which tells its choice in a run's folder. */
static const char *choose_file(sn_ctx *cx, const char *path)
{
    const char *file = sn_checkpoint_find(cx, path);
    if (file && sn_is_folder(path))
        tell(cx, "using %s, from step %s", file,
             value_text(cx, sn_checkpoint_peek(cx, file), "trainer.step"));
    return file;
}

sn_dict *open_checkpoint(sn_ctx *cx, const char *path)
{
    const char *file = choose_file(cx, path);
    if (file)
        return sn_checkpoint_read(cx, file);
    sn_module *model = sn_lm_open(cx, path, NULL);
    sn_dict *content = sn_dict_new(cx);
    sn_dict_merge(cx, content, "config.", sn_module_config(cx, model));
    sn_dict_merge(cx, content, "model.", sn_module_params(cx, model));
    return content;
}

sn_module *open_model(sn_ctx *cx, const char *path, const sn_lm_open_opts *opts)
{
    const char *file = choose_file(cx, path);
    return sn_lm_open(cx, file ? file : path, opts);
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
