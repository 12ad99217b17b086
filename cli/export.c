/* `sennit export`: a model as a Hugging Face folder, or its weights alone. */
#include "base/temp_file.h"
#include "cli/cli.h"

typedef struct export_options {
    int dtype; /* its place in `dtypes` */
    bool adapter, force;
} export_options;

static const sn_dtype dtypes[] = {SN_F32 /* by default */, SN_F32, SN_F16, SN_BF16};

#define OPTIONS export_options
static const flag flags[] = {
    GROUP("output"),
    FLAG("dtype", dtype, CHOICE, "f32|f16|bf16", "default f32"),
    FLAG("adapter", adapter, SWITCH, NULL, "write the LoRA adapter alone, for PEFT"),
    FLAG("force", force, SWITCH, NULL, "replace the model in a destination that is not empty"),
    {0},
};

static int run(sn_ctx *cx, args *call)
{
    const export_options *options = call->options;
    const char *destination = call->operands[1];
    sn_export_opts how = {
        .dtype = dtypes[options->dtype], .force = options->force, .adapter = options->adapter};
    bool weights_alone = sn_has_extension(destination, ".ckpt");
    if (weights_alone && how.dtype != SN_F32)
        misuse(cx, call, "--dtype is for a folder; a checkpoint is in f32");
    if (weights_alone && how.adapter)
        misuse(cx, call, "--adapter is for a folder; a checkpoint holds the whole model");
    if (sn_is_folder(destination))
        sn_sweep_temp_files(cx, destination); /* or what a killed export left would count */
    check_destination(cx, destination, how.force);
    sn_agree(cx); /* before rank 0 writes there */

    sn_module *model = sn_lm_open(cx, call->operands[0], NULL);
    if (weights_alone)
        sn_module_save(cx, model, destination);
    else
        sn_lm_export(cx, model, destination, &how);
    print_path(cx, call, "path", destination);
    return 0;
}

const command export_command = {
    .name = "export",
    .operands = "MODEL (FOLDER | FILE.ckpt)",
    .summary = "Write a Hugging Face folder, or the weights alone as a checkpoint.",
    .example = "sennit export run tuned --dtype bf16",
    .min_operands = 2,
    .max_operands = 2,
    .flags = flags,
    .options_size = sizeof(export_options),
    .ranked = true,
    .run = run,
};
