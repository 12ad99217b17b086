#include "base/temp_file.h"
#include "cli/cli.h"

static const flag flags[] = {
    {"output", HEADING, ONCE, NULL, NULL, NULL},
    {"dtype", CHOICE, ONCE, "f32|f16|bf16", "f32", ""},
    {"adapter", SWITCH, ONCE, NULL, NULL, "write the LoRA adapter alone, for PEFT"},
    {"force", SWITCH, ONCE, NULL, NULL, "replace the model in a destination that is not empty"},
    {0},
};

static int run(sn_ctx *cx, args *a)
{
    const char *destination = a->operands[1];
    bool weights_alone = sn_has_extension(destination, ".ckpt");
    sn_dtype dtype = text_is(cx, a, "dtype", "f16")    ? SN_F16
                     : text_is(cx, a, "dtype", "bf16") ? SN_BF16
                                                       : SN_F32;
    if (weights_alone && dtype != SN_F32)
        misuse(cx, a, "--dtype is for a folder; a checkpoint is in f32");
    if (weights_alone && is_given(a, "adapter"))
        misuse(cx, a, "--adapter is for a folder; a checkpoint holds the whole model");
    if (sn_is_folder(destination))
        sn_sweep_temp_files(cx,
                            destination); /* or what a killed export left would count as content */
    check_destination(cx, a, destination);
    sn_agree(cx); /* before rank 0 writes there */
    sn_module *model = open_model(cx, a->operands[0], NULL);
    if (weights_alone)
        sn_module_save(cx, model, destination);
    else
        sn_lm_export(cx, model, destination,
                     &(sn_export_opts){.dtype = dtype,
                                       .force = is_given(a, "force"),
                                       .adapter = is_given(a, "adapter")});
    print_path(cx, a, "path", destination);
    return 0;
}

const command export_command = {
    .name = "export",
    .operands = "MODEL (FOLDER | FILE.ckpt)",
    .summary = "Write a Hugging Face folder, or the weights alone as a checkpoint.",
    .example = "sennit export run tuned --dtype bf16",
    .least_operands = 2,
    .most_operands = 2,
    .flags = flags,
    .ranked = true,
    .run = run,
};
