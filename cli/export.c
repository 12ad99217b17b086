/* `sennit export`: a model as a Hugging Face folder or a GGUF file, or its weights alone. */
#include "base/model_files.h"
#include "base/temp_file.h"
#include "cli/cli.h"

#include <math.h>

typedef struct export_options {
    int dtype; /* its place in `dtypes` */
    bool adapter, force;
    const char *base;
} export_options;

static const sn_dtype dtypes[] = {
    SN_F32 /* by default */, SN_F32, SN_F16, SN_BF16, SN_Q8_0, SN_Q4_0};

#define OPTIONS export_options
static const flag flags[] = {
    GROUP("output"),
    FLAG("dtype", dtype, CHOICE, "f32|f16|bf16|q8_0|q4_0",
         "default f32; the last two are for GGUF"),
    FLAG("adapter", adapter, SWITCH, NULL, "write the LoRA adapter alone, for PEFT or llama.cpp"),
    FLAG("base", base, PATH, "MODEL",
         "the base model of a PEFT adapter; default: the one that is recorded with it"),
    FLAG("force", force, SWITCH, NULL, "replace the model in a destination that is not empty"),
    {0},
};

/* An export never harms its input, or a run */

/* Do two paths lead to one name in one folder? Hard links elsewhere are files of their own. */
static bool have_same_real_path(sn_ctx *cx, const char *a, const char *b)
{
    if (!sn_same_file(a, b))
        return false;
    const char *a_folder = sn_folder_of(cx, sn_real_path(cx, a));
    return sn_same_file(a_folder, sn_folder_of(cx, sn_real_path(cx, b)));
}

/* Is this file the checkpoint `source`, or one of the files of the model in that folder? */
static bool is_part_of(sn_ctx *cx, const char *path, const char *source)
{
    if (!sn_is_folder(source))
        return have_same_real_path(cx, path, source);
    for (const char *const *name = sn_list_folder(cx, source); *name; name++)
        if (!sn_has_extension(*name, ".ckpt") &&
            have_same_real_path(cx, path, sn_path(cx, source, *name)))
            return true;
    return false;
}

static void refuse_input(sn_ctx *cx, const char *path, const char *source)
{
    if (is_part_of(cx, path, source))
        sn_fail(cx, SN_ERR_STATE,
                "the export would replace %s, which is its own input; choose another destination",
                path);
}

static void refuse_training_state(sn_ctx *cx, const char *path)
{
    if (!sn_ok(cx) || !sn_exists(path) || sn_is_folder(path))
        return;
    const sn_dict *content = sn_checkpoint_peek(cx, path);
    if (sn_error(cx) == SN_ERR_FORMAT) /* no run could resume from it */
        sn_error_clear(cx);
    if (sn_dict_kind(content, "trainer.step"))
        sn_fail(cx, SN_ERR_STATE,
                "%s holds a run's training state, which bare weights would replace; choose "
                "another name",
                path);
}

/* The lock of a run's folder lasts as long as the scope, so no run starts there meanwhile. */
static void check_folder(sn_ctx *cx, const args *call, const char *source)
{
    const export_options *options = call->options;
    const char *folder = call->operands[1];
    if (sn_same_file(folder, call->operands[0]))
        sn_fail(
            cx, SN_ERR_STATE,
            "the export would write into %s, which is its own input; choose another destination",
            folder);
    if (sn_exists(folder) && !sn_is_folder(folder))
        sn_fail(cx, SN_ERR_FILE,
                "%s is a file, and the export needs a folder; choose another destination", folder);
    if (!sn_is_folder(folder))
        return;
    for (const char *const *name = sn_list_folder(cx, folder); *name; name++)
        if (sn_matches_any(sn_exported_names(options->adapter), *name))
            refuse_input(cx, sn_path(cx, folder, *name), source);
    if (sn_rank(cx, SN_GROUP_WORLD) == 0 && sn_exists(sn_path(cx, folder, ".lock")))
        sn_lock_folder(cx, folder);
}

/* The weights of an adapter, or of a model in the cache, come from another folder than MODEL. */
static void refuse_imported_folder(sn_ctx *cx, sn_module *model, const char *destination)
{
    const sn_dict *config = sn_module_config(cx, model);
    const char *key = "origin.path";
    if (sn_dict_kind(config, key) && sn_same_file(destination, sn_dict_text(cx, config, key)))
        sn_fail(
            cx, SN_ERR_STATE,
            "the export would write into %s, which is its own input; choose another destination",
            destination);
}

/* The weights alone */

static bool is_finite(sn_ctx *cx, sn_tensor *weight)
{
    sn_scope scope = sn_scope_open(cx);
    int64_t count = sn_tensor_count(weight);
    float *values = sn_array(cx, count, sizeof *values);
    bool finite = sn_tensor_read(cx, weight, SN_F32, values, count) == SN_OK;
    for (int64_t i = 0; finite && i < count; i++)
        finite = isfinite(values[i]);
    sn_scope_close(cx, scope);
    return finite;
}

static void save_weights(sn_ctx *cx, sn_module *model, const char *path)
{
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (!is_finite(cx, sn_dict_tensor_at(params, i)))
            sn_fail(cx, SN_ERR_NUMERIC,
                    "the weight %s is not finite, as after training that diverged; export an "
                    "earlier checkpoint",
                    sn_dict_name(params, i));
    sn_module_save(cx, model, path);
}

static int run(sn_ctx *cx, args *call)
{
    const export_options *options = call->options;
    const char *destination = call->operands[1];
    sn_export_opts how = {.dtype = dtypes[options->dtype],
                          .force = options->force,
                          .adapter = options->adapter,
                          .base = options->adapter ? options->base : NULL};
    bool reads_adapter = sn_exists(sn_path(cx, call->operands[0], SN_PEFT_CONFIG));
    bool weights_alone = sn_has_extension(destination, ".ckpt");
    if (weights_alone && how.dtype != SN_F32)
        misuse(cx, call, "--dtype is for a folder; a checkpoint is in f32");
    if (weights_alone && how.adapter)
        misuse(cx, call, "--adapter is for a folder; a checkpoint holds the whole model");
    bool is_gguf = sn_is_gguf_name(destination);
    if (!is_gguf && (how.dtype == SN_Q8_0 || how.dtype == SN_Q4_0))
        misuse(cx, call, "--dtype %s is for a file that ends in .gguf", sn_dtype_name(how.dtype));
    if (is_gguf && reads_adapter)
        how.base = NULL; /* it is for reading alone */
    if (options->base && !how.adapter && !reads_adapter)
        misuse(cx, call, "--base needs --adapter, or a PEFT adapter's folder as MODEL");

    const char *checkpoint = sn_checkpoint_find(cx, call->operands[0]);
    const char *source = checkpoint ? checkpoint : call->operands[0];
    if (weights_alone) {
        refuse_input(cx, destination, source);
        refuse_training_state(cx, destination);
    } else if (is_gguf) {
        refuse_input(cx, destination, source);
    } else {
        check_folder(cx, call, source);
    }
    if (sn_is_taken(cx, destination))
        check_destination(cx, destination, how.force);
    sn_agree(cx); /* before rank 0 writes there */

    sn_lm_open_opts opening = {.base = reads_adapter ? options->base : NULL,
                               .weights = weights_alone ? SN_WEIGHTS_DEFAULT : SN_WEIGHTS_STORED};
    sn_module *model = sn_lm_open(cx, source, &opening);
    if (model && (!checkpoint || is_gguf))
        refuse_imported_folder(cx, model, destination);
    if (weights_alone)
        save_weights(cx, model, destination);
    else
        sn_lm_export(cx, model, destination, &how);
    print_path(cx, call, "path", destination);
    return 0;
}

const command export_command = {
    .name = "export",
    .operands = "MODEL (FOLDER | FILE.gguf | FILE.ckpt)",
    .summary = "Write a Hugging Face folder, a GGUF file, or the weights alone as a checkpoint.",
    .example = "sennit export run tuned --dtype bf16",
    .min_operands = 2,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(export_options),
    .ranked = true,
    .run = run,
};
