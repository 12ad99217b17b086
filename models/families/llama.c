/* Llama: RoPE over the halves of each head, RMS norms, a gated SiLU MLP, and no biases. */
#include "models/families/llama.h"

void sn_llama_fill_defaults(sn_settings *settings)
{
    /* Three matrices of this width have the weights of two of 4 * width. */
    int64_t gated_hidden = sn_round_up(8 * settings->width / 3, 16);
    settings->hidden = sn_int_or(settings->hidden, gated_hidden);
    settings->rotary = sn_int_or(settings->rotary, sn_rotary_channels(settings, 1));
    settings->eps = sn_real_or(settings->eps, 1e-6);
    if (settings->activation == SN_ACTIVATION_NONE)
        settings->activation = SN_ACTIVATION_SILU;
}

void sn_llama_describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    (void)cx;
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.bias = settings->attention_bias;
        layer->attention.out_bias = settings->attention_bias;
        layer->mlp.gated = true;
        layer->mlp.bias = settings->mlp_bias;
    }
    sn_rotate_in_halves(spec);
    sn_use_rms_norms(spec);
    sn_start_outputs_at_zero(spec);
}

/* config.json */

void sn_llama_read_sizes(sn_fields config, const sn_settings *absent, sn_settings *settings)
{
    settings->layers = sn_hub_size(config, "num_hidden_layers", absent->layers);
    settings->width = sn_hub_size(config, "hidden_size", absent->width);
    settings->heads = sn_hub_size(config, "num_attention_heads", absent->heads);
    settings->key_heads = sn_hub_size_or_none(config, "num_key_value_heads", absent->key_heads);
    settings->head_size = sn_hub_size_or_none(config, "head_dim", absent->head_size);
    settings->seq = sn_hub_size(config, "max_position_embeddings", absent->seq);
    settings->vocab = sn_hub_size(config, "vocab_size", absent->vocab);
    settings->hidden = sn_hub_size(config, "intermediate_size", absent->hidden);
    settings->eps = sn_field_real(config, "rms_norm_eps", absent->eps);
    settings->attention_dropout = sn_hub_own_dropout(config, "attention_dropout", 0, settings);
    settings->head = sn_hub_head(config, absent->head);
    if (settings->head_size * settings->heads == settings->width)
        settings->head_size = 0;
}

void sn_llama_write_sizes(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size(config, "num_hidden_layers", settings->layers);
    sn_hub_put_size(config, "hidden_size", settings->width);
    sn_hub_put_size(config, "num_attention_heads", settings->heads);
    sn_hub_put_size(config, "num_key_value_heads", settings->key_heads);
    sn_hub_put_size(config, "head_dim", sn_head_channels(settings));
    sn_hub_put_size(config, "max_position_embeddings", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_size(config, "intermediate_size", settings->hidden);
    sn_hub_put_real(config, "rms_norm_eps", settings->eps);
    sn_hub_put_own_dropout(config, "attention_dropout", settings->attention_dropout, settings);
    sn_hub_put_head(config, settings->head);
}

void sn_llama_read_config(sn_fields config, const sn_settings *absent, sn_settings *settings)
{
    sn_llama_read_sizes(config, absent, settings);
    settings->activation = sn_hub_activation(config, "hidden_act");
    sn_hub_rope_keys keys = {.base_key = "rope_theta", .base = absent->rotary_base};
    sn_hub_read_rope(config, keys, settings);
}

void sn_llama_write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_sizes(config, settings);
    sn_hub_put_activation(config, "hidden_act", settings->activation);
    sn_hub_write_rope(config, (sn_hub_rope_keys){.base_key = "rope_theta"}, settings);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 32,
        .width = 4096,
        .heads = 32,
        .seq = 2048,
        .vocab = 32000,
        .hidden = 11008,
        .head = SN_HEAD_UNTIED,
    };
    sn_refuse_fields(config, SN_NAMES("rope_interleaved"));
    sn_llama_read_config(config, &absent, settings);
    settings->attention_bias = sn_field_flag(config, "attention_bias", false);
    settings->mlp_bias = sn_field_flag(config, "mlp_bias", false);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_config(config, settings);
    sn_hub_put_flag(config, "attention_bias", settings->attention_bias);
    sn_hub_put_flag(config, "mlp_bias", settings->mlp_bias);
}

/* Tensors */

const sn_hub_module sn_llama_outer_modules[] = {
    {.ours = "tokens", .theirs = "model.embed_tokens"},
    {.ours = "norm", .theirs = "model.norm"},
    {.ours = "head", .theirs = "lm_head"},
    {0},
};

const sn_hub_module sn_llama_block_modules[] = {
    {.ours = "attn.norm", .theirs = "input_layernorm"},
    {.ours = "attn.q", .theirs = "self_attn.q_proj"},
    {.ours = "attn.k", .theirs = "self_attn.k_proj"},
    {.ours = "attn.v", .theirs = "self_attn.v_proj"},
    {.ours = "attn.q_norm", .theirs = "self_attn.q_norm"}, /* these two in Qwen3 */
    {.ours = "attn.k_norm", .theirs = "self_attn.k_norm"},
    {.ours = "attn.out", .theirs = "self_attn.o_proj"},
    {.ours = "mlp.norm", .theirs = "post_attention_layernorm"},
    {.ours = "mlp.gate", .theirs = "mlp.gate_proj"},
    {.ours = "mlp.up", .theirs = "mlp.up_proj"},
    {.ours = "mlp.down", .theirs = "mlp.down_proj"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "llama",
    .architecture = "LlamaForCausalLM",
    .classifier = "LlamaForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("pretraining_tp", "is_llama_config", "max_sequence_length"),
    SN_LLAMA_LAYOUT,
    .block_modules = sn_llama_block_modules,
};

const sn_gguf_family sn_llama_gguf = {
    .architecture = "llama",
    .interleaves_rope = true,
    .has_head_size = true,
    .has_optional_biases = true,
    .has_rope_divisors = true,
};

const sn_family sn_llama_family = {
    .name = "llama",
    .fill_defaults = sn_llama_fill_defaults,
    .describe = sn_llama_describe,
    .hub = &hub,
    .gguf = &sn_llama_gguf,
};
