/* Phi-3: Llama, stored with q, k and v in one matrix, and the MLP's gate and up in another. It may
 * turn only a part of each head, and may have a sliding window. */
#include "models/families/llama.h"

static const sn_hub_rope_keys rope_keys = {
    .base_key = "rope_theta", .share_key = "partial_rotary_factor", .share = 1};

static void fill_defaults(sn_settings *settings)
{
    settings->eps = sn_real_or(settings->eps, 1e-5);
    sn_llama_fill_defaults(settings);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 32,
        .width = 3072,
        .heads = 32,
        .seq = 4096,
        .vocab = 32064,
        .hidden = 8192,
        .head = SN_HEAD_UNTIED,
    };
    sn_refuse_fields(config, SN_NAMES("attention_bias", "mlp_bias", "lm_head_bias"));
    settings->dropout = sn_field_real(config, "resid_pdrop", 0);
    if (settings->dropout != 0) /* transformers never applies "embd_pdrop" */
        settings->embedding_dropout = SN_ZERO;
    sn_llama_read_sizes(config, &absent, settings);
    settings->activation = sn_hub_activation(config, "hidden_act");
    settings->sliding_window = sn_hub_size_or_none(config, "sliding_window", 0);
    sn_hub_read_rope(config, rope_keys, settings);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_sizes(config, settings);
    sn_hub_put_real(config, "resid_pdrop", settings->dropout);
    sn_hub_put_activation(config, "hidden_act", settings->activation);
    sn_hub_put_size_or_none(config, "sliding_window", settings->sliding_window);
    sn_hub_write_rope(config, rope_keys, settings);
}

static const sn_hub_module block_modules[] = {
    {.ours = "attn.norm", .theirs = "input_layernorm"},
    {.ours = "attn.q", .theirs = "self_attn.qkv_proj"},
    {.ours = "attn.k", .theirs = "self_attn.qkv_proj"},
    {.ours = "attn.v", .theirs = "self_attn.qkv_proj"},
    {.ours = "attn.out", .theirs = "self_attn.o_proj"},
    {.ours = "mlp.norm", .theirs = "post_attention_layernorm"},
    {.ours = "mlp.gate", .theirs = "mlp.gate_up_proj"},
    {.ours = "mlp.up", .theirs = "mlp.gate_up_proj"},
    {.ours = "mlp.down", .theirs = "mlp.down_proj"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "phi3",
    .architecture = "Phi3ForCausalLM",
    .classifier = "Phi3ForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("embd_pdrop", "original_max_position_embeddings"),
    SN_LLAMA_LAYOUT,
    .block_modules = block_modules,
};

static const sn_hub_module gguf_block_modules[] = {
    {.ours = "attn.norm", .theirs = "attn_norm"},  {.ours = "attn.q", .theirs = "attn_qkv"},
    {.ours = "attn.k", .theirs = "attn_qkv"},      {.ours = "attn.v", .theirs = "attn_qkv"},
    {.ours = "attn.out", .theirs = "attn_output"}, {.ours = "mlp.norm", .theirs = "ffn_norm"},
    {.ours = "mlp.gate", .theirs = "ffn_up"},      {.ours = "mlp.up", .theirs = "ffn_up"},
    {.ours = "mlp.down", .theirs = "ffn_down"},    {0},
};

static const sn_gguf_family gguf = {
    .architecture = "phi3",
    .block_modules = gguf_block_modules,
    .has_partial_rope = true,
};

const sn_family sn_phi3_family = {
    .name = "phi3",
    .fill_defaults = fill_defaults,
    .describe = sn_llama_describe,
    .hub = &hub,
    .gguf = &gguf,
};
