/* Exporting a model: the checks that hold for a folder and for a GGUF file, and the choice between
 * the two. */
#include "base/temp_file.h"
#include "models/gguf/gguf.h"
#include "models/lm.h"
#include "nn/lora.h"

static void check_gguf_destination(sn_ctx *cx, const char *path, sn_export_opts opts)
{
    if (opts.base)
        sn_fail(cx, SN_ERR_ARGUMENT, "export: a GGUF adapter names no base");
    if (opts.adapter && sn_is_quantised(opts.dtype))
        sn_fail(cx, SN_ERR_ARGUMENT, "export: an adapter is not quantised; use f32 or f16");
    if (sn_rank(cx, SN_GROUP_WORLD) != 0)
        return;
    if (sn_is_folder(path))
        sn_fail(cx, SN_ERR_FILE, "%s is a folder, and the export is a file; choose another name",
                path);
    const char *modelfile = opts.adapter ? NULL : sn_modelfile_path(cx, path);
    for (const char *const *name = SN_NAMES(path, modelfile); *name && !opts.force; name++)
        if (sn_is_taken(cx, *name))
            sn_fail(cx, SN_ERR_STATE, "%s exists already; --force replaces it", *name);
}

static bool check_options(sn_ctx *cx, const sn_module *model, const char *path, sn_export_opts opts)
{
    sn_dtype dtype = opts.dtype;
    bool is_float = dtype == SN_F32 || dtype == SN_F16 || dtype == SN_BF16;
    bool is_for_gguf = dtype == SN_Q8_0 || dtype == SN_Q4_0;
    if (!is_float && !(is_for_gguf && sn_is_gguf_name(path)))
        sn_fail(
            cx, SN_ERR_ARGUMENT,
            "export: the dtype must be f32, f16 or bf16; a .gguf file also takes q8_0 and q4_0");
    if (opts.adapter && sn_lora_of_config(cx, model->config).rank == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "export: the model has no adapter");
    if (!sn_predicts_tokens(model) && (opts.adapter || sn_is_gguf_name(path)))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "a classifier or an encoder is exported whole, to a folder or a .ckpt file");
    if (sn_has_extension(path, ".gguf") && !sn_is_gguf_name(path))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "a GGUF file is mapped, and cannot be gzipped; end its name in .gguf");
    if (opts.base && !opts.adapter)
        sn_fail(cx, SN_ERR_ARGUMENT, "export: only an adapter has a base");
    if (opts.base && *opts.base == '\0')
        sn_fail(cx, SN_ERR_ARGUMENT, "export: the name of the base is empty");
    if (sn_is_gguf_name(path))
        check_gguf_destination(cx, path, opts);
    return sn_ok(cx);
}

/* Why no other program has such a model, or NULL. */
static const char *obstacle_of(sn_ctx *cx, sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    if (!lm || !sn_dict_kind(model->config, "arch"))
        return "it was not made from one of Sennit's architectures";
    if (sn_module_has_added_layer(model))
        return sn_format(cx, "it has the added layer \"%s\"", sn_added_layer(cx, model));
    return lm->spec->body.reversible ? "its blocks are reversible" : NULL;
}

static void export_to(sn_ctx *cx, sn_module *model, const char *path, sn_export_opts opts)
{
    bool is_gguf = sn_is_gguf_name(path);
    const char *obstacle = obstacle_of(cx, model);
    if (!obstacle && is_gguf)
        sn_gguf_export(cx, model, path, opts);
    else if (!obstacle)
        obstacle = sn_hub_export(cx, model, path, opts);
    if (obstacle)
        sn_fail(
            cx, SN_ERR_UNSUPPORTED,
            "the model has no %s equivalent: %s; its weights can be saved alone, in a file that "
            "ends in .ckpt",
            is_gguf ? "GGUF" : "Hugging Face", obstacle);
}

sn_status sn_lm_export_sized(sn_ctx *cx, sn_module *model, const char *path,
                             const sn_export_opts *opts, size_t size)
{
    const char *what = "export";
    sn_export_opts given;
    sn_scope scope = sn_scope_open(cx);
    if (SN_READ_OPTS(cx, what, given, opts, size) && SN_GIVEN(cx, what, model) &&
        SN_GIVEN(cx, what, path) && check_options(cx, model, path, given))
        export_to(cx, model, path, given);
    sn_scope_close(cx, scope);
    return sn_agree(cx);
}
