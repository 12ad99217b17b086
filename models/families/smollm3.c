/* SmolLM3: Llama, with no RoPE in some layers. Those may have a sliding window. */
#include "models/families/llama.h"

static void fill_defaults(sn_settings *settings)
{
    sn_llama_fill_defaults(settings);
    if (!settings->rotary_layers)
        settings->rotary_layers = "1110";
}

/* In spite of its name, "no_rope_layers" has a 1 for each layer that does turn. */
static bool has_rope(sn_fields config, int64_t layer)
{
    const json_t *listed = sn_field_list(config, "no_rope_layers");
    int64_t interval = sn_hub_size(config, "no_rope_layer_interval", 4);
    if (!listed)
        return (layer + 1) % interval != 0;
    const json_t *entry = json_array_get(listed, (size_t)layer);
    if (!json_is_integer(entry))
        sn_field_error(config, "no_rope_layers", "it needs a 0 or a 1 for layer %" PRId64, layer);
    return json_integer_value(entry) != 0;
}

static void read_layers(sn_fields config, sn_settings *settings)
{
    int64_t window = sn_hub_size_or_none(config, "sliding_window", 0);
    bool uses_window = sn_field_flag(config, "use_sliding_window", false) && window != 0;
    char *rotary_layers = sn_hub_new_pattern(config.cx, settings);
    char *sliding_layers = sn_hub_new_pattern(config.cx, settings);
    if (!sliding_layers)
        return;
    for (int64_t i = 0; i < settings->layers; i++) {
        if (has_rope(config, i))
            rotary_layers[i] = '1';
        else if (uses_window)
            sliding_layers[i] = '1';
    }
    settings->rotary_layers = rotary_layers;
    sn_hub_read_layer_types(config, window, sliding_layers, settings);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 36,
        .width = 2048,
        .heads = 16,
        .key_heads = 4,
        .seq = 32768,
        .vocab = 128256,
        .hidden = 11008,
        .rotary_base = 2e6,
        .head = SN_HEAD_TIED,
    };
    sn_llama_read_config(config, &absent, settings);
    read_layers(config, settings);
    settings->attention_bias = sn_field_flag(config, "attention_bias", false);
    settings->mlp_bias = sn_field_flag(config, "mlp_bias", false);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_config(config, settings);
    json_t *listed = sn_json_set(config.cx, config.object, "no_rope_layers", json_array());
    for (int64_t i = 0; i < settings->layers; i++) {
        bool turns = sn_pattern_has_layer(settings->rotary_layers, i);
        sn_json_append(config.cx, listed, json_integer(turns ? 1 : 0));
    }
    sn_hub_put_flag(config, "use_sliding_window", settings->sliding_window != 0);
    sn_hub_write_layer_types(config, settings);
    sn_hub_put_flag(config, "attention_bias", settings->attention_bias);
    sn_hub_put_flag(config, "mlp_bias", settings->mlp_bias);
}

static const sn_hub_family hub = {
    .model_type = "smollm3",
    .architecture = "SmolLM3ForCausalLM",
    .classifier = "SmolLM3ForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("pretraining_tp", "max_window_layers"),
    SN_LLAMA_LAYOUT,
    .block_modules = sn_llama_block_modules,
};

static const sn_gguf_family gguf = {
    .architecture = "smollm3",
    .interleaves_rope = true,
    .has_head_size = true,
};

const sn_family sn_smollm3_family = {
    .name = "smollm3",
    .fill_defaults = fill_defaults,
    .describe = sn_llama_describe,
    .hub = &hub,
    .gguf = &gguf,
};
