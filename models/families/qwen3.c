/* Qwen3: Llama, with an RMS norm of each head of q and k. Its heads need not add up to its width.
 */
#include "models/families/llama.h"

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    sn_llama_describe(cx, settings, spec);
    sn_norm_queries_and_keys(spec);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 32,
        .width = 4096,
        .heads = 32,
        .key_heads = 32,
        .head_size = 128,
        .seq = 32768,
        .vocab = 151936,
        .hidden = 22016,
        .head = SN_HEAD_UNTIED,
    };
    sn_llama_read_config(config, &absent, settings);
    sn_qwen_read_windows(config, settings);
    settings->attention_bias = sn_field_flag(config, "attention_bias", false);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_config(config, settings);
    sn_qwen_write_windows(config, settings);
    sn_hub_put_flag(config, "attention_bias", settings->attention_bias);
}

static const sn_hub_family hub = {
    .model_type = "qwen3",
    .architecture = "Qwen3ForCausalLM",
    .classifier = "Qwen3ForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("pretraining_tp"),
    SN_LLAMA_LAYOUT,
    .block_modules = sn_llama_block_modules,
};

static const sn_gguf_family gguf = {.architecture = "qwen3", .has_head_size = true};

const sn_family sn_qwen3_family = {
    .name = "qwen3",
    .fill_defaults = sn_llama_fill_defaults,
    .describe = describe,
    .hub = &hub,
    .gguf = &gguf,
};
