/* Qwen2 and Qwen2.5: Llama, with biases on q, k and v. Its upper layers may have a sliding window.
 */
#include "models/families/llama.h"

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    sn_llama_describe(cx, settings, spec);
    for (int64_t i = 0; i < spec->layer_count; i++)
        spec->layers[i].attention.bias = true;
}

void sn_qwen_read_windows(sn_fields config, sn_settings *settings)
{
    int64_t window = sn_hub_size_or_none(config, "sliding_window", 4096);
    int64_t full_layers = sn_field_int(config, "max_window_layers", 0, INT64_MAX, 28);
    if (!sn_field_flag(config, "use_sliding_window", false))
        window = 0;
    char *upper_layers = sn_hub_new_pattern(config.cx, settings);
    if (!upper_layers)
        return;
    for (int64_t i = full_layers; i < settings->layers && window != 0; i++)
        upper_layers[i] = '1';
    sn_hub_read_layer_types(config, window, upper_layers, settings);
}

void sn_qwen_write_windows(sn_fields config, const sn_settings *settings)
{
    int64_t full_layers = 0;
    while (full_layers < settings->layers && !sn_layer_slides(settings, full_layers))
        full_layers++;
    sn_hub_put_size(config, "max_window_layers", full_layers);
    sn_hub_put_flag(config, "use_sliding_window", settings->sliding_window != 0);
    sn_hub_write_layer_types(config, settings);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 32,
        .width = 4096,
        .heads = 32,
        .key_heads = 32,
        .seq = 32768,
        .vocab = 151936,
        .hidden = 22016,
        .head = SN_HEAD_UNTIED,
    };
    sn_refuse_fields(config, SN_NAMES("use_mrope", "dual_chunk_attention_config"));
    sn_llama_read_config(config, &absent, settings);
    sn_qwen_read_windows(config, settings);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_config(config, settings);
    sn_qwen_write_windows(config, settings);
}

static const sn_hub_family hub = {
    .model_type = "qwen2",
    .architecture = "Qwen2ForCausalLM",
    .classifier = "Qwen2ForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("pretraining_tp"),
    SN_LLAMA_LAYOUT,
    .block_modules = sn_llama_block_modules,
};

static const sn_gguf_family gguf = {.architecture = "qwen2"};

const sn_family sn_qwen2_family = {
    .name = "qwen2",
    .fill_defaults = sn_llama_fill_defaults,
    .describe = describe,
    .hub = &hub,
    .gguf = &gguf,
};
