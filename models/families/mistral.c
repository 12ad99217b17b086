/* Mistral: Llama, with a sliding window in every layer or in none. */
#include "models/families/llama.h"

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 32,
        .width = 4096,
        .heads = 32,
        .key_heads = 8,
        .seq = 131072,
        .vocab = 32000,
        .hidden = 14336,
        .head = SN_HEAD_UNTIED,
    };
    sn_refuse_fields(config, SN_NAMES("layer_types")); /* transformers then makes a Ministral */
    sn_llama_read_config(config, &absent, settings);
    settings->sliding_window = sn_hub_size_or_none(config, "sliding_window", 4096);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_config(config, settings);
    sn_hub_put_size_or_none(config, "sliding_window", settings->sliding_window);
}

static const sn_hub_family hub = {
    .model_type = "mistral",
    .architecture = "MistralForCausalLM",
    .classifier = "MistralForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("pretraining_tp"),
    SN_LLAMA_LAYOUT,
    .block_modules = sn_llama_block_modules,
};

const sn_family sn_mistral_family = {
    .name = "mistral",
    .fill_defaults = sn_llama_fill_defaults,
    .describe = sn_llama_describe,
    .hub = &hub,
    .gguf = &sn_llama_gguf,
};
