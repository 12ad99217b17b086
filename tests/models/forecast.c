/* What sn_lm_forecast() predicts, against what a training step takes. */
#include "tests/support/runs.h"

#define BATCH 32
#define SEQ 128

typedef struct setting {
    const char *name;
    sn_arch arch;
    sn_memory_mode mode;
    int64_t key_heads;
    sn_attention_kind attention;
} setting;

static const setting settings[] = {
    {.name = "Linformer, stored", .arch = SN_ARCH_LINFORMER, .mode = SN_MEMORY_STORE},
    {.name = "Linformer, recomputed", .arch = SN_ARCH_LINFORMER, .mode = SN_MEMORY_RECOMPUTE},
    {.name = "Linformer, rebuilt", .arch = SN_ARCH_LINFORMER, .mode = SN_MEMORY_REBUILD},
    {.name = "Linformer, streamed", .mode = SN_MEMORY_STREAM},
    {.name = "gated, stored", .attention = SN_ATTENTION_GATED, .mode = SN_MEMORY_STORE},
    {.name = "gated, rebuilt", .attention = SN_ATTENTION_GATED, .mode = SN_MEMORY_REBUILD},
    {.name = "gated, streamed", .attention = SN_ATTENTION_GATED, .mode = SN_MEMORY_STREAM},
    {.name = "GPT-2, stored", .arch = SN_ARCH_GPT2, .mode = SN_MEMORY_STORE},
    {.name = "GPT-2, recomputed", .arch = SN_ARCH_GPT2, .mode = SN_MEMORY_RECOMPUTE},
    {.name = "GPT-J, stored", .arch = SN_ARCH_GPTJ, .mode = SN_MEMORY_STORE},
    {.name = "GPT-J, recomputed", .arch = SN_ARCH_GPTJ, .mode = SN_MEMORY_RECOMPUTE},
    {.name = "Llama, stored", .arch = SN_ARCH_LLAMA, .mode = SN_MEMORY_STORE, .key_heads = 2},
    {.name = "Llama, recomputed",
     .arch = SN_ARCH_LLAMA,
     .mode = SN_MEMORY_RECOMPUTE,
     .key_heads = 2},
    {.name = "Qwen3, stored", .arch = SN_ARCH_QWEN3, .mode = SN_MEMORY_STORE, .key_heads = 2},
    {.name = "Qwen3, recomputed", .arch = SN_ARCH_QWEN3, .mode = SN_MEMORY_RECOMPUTE},
    {.name = "Gemma 3, stored", .arch = SN_ARCH_GEMMA3, .mode = SN_MEMORY_STORE, .key_heads = 1},
    {.name = "Gemma 3, recomputed", .arch = SN_ARCH_GEMMA3, .mode = SN_MEMORY_RECOMPUTE},
    {.name = "GPT-NeoX, stored", .arch = SN_ARCH_GPT_NEOX, .mode = SN_MEMORY_STORE},
    {.name = "GPT-NeoX, recomputed", .arch = SN_ARCH_GPT_NEOX, .mode = SN_MEMORY_RECOMPUTE},
};

static sn_module *model_of(const setting *row)
{
    set_case_name("%s", row->name);
    sn_lm_opts opts = {.layers = 4,
                       .width = 64,
                       .heads = 4,
                       .key_heads = row->key_heads,
                       .seq = SEQ,
                       .arch = row->arch,
                       .attention = row->attention};
    sn_module *model = sn_lm_new(cx, &opts);
    sn_module_set_memory_mode(cx, model, row->mode);
    sn_lm_set_segment(cx, model, SEQ / 2);
    return model;
}

static void expect_forecast_within_a_tenth(sn_module *model)
{
    sn_trainer_opts one_step = {.model = model, .steps = 1, .batch = BATCH};
    sn_trainer *trainer = lm_trainer(one_step, BATCH);
    sn_trainer_fit(cx, trainer);
    double measured = (double)sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
    const sn_dict *forecast =
        sn_lm_forecast(cx, model, &(sn_forecast_opts){.batch = BATCH, .seq = SEQ});
    expect_near(sn_dict_real(cx, forecast, "activation_bytes"), measured, 0.1 * measured);
}

TEST(forecast_activations_are_within_a_tenth_for_every_family_and_mode)
{
    for (int i = 0; i < SN_LENGTH(settings); i++)
        expect_forecast_within_a_tenth(model_of(&settings[i]));
}

TEST(forecast_activations_are_within_a_tenth_with_lora_too)
{
    for (int i = 0; i < SN_LENGTH(settings); i++) {
        sn_module *model = model_of(&settings[i]);
        sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2});
        expect_forecast_within_a_tenth(model);
    }
}
