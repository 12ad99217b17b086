/* GPT-NeoX, and so Pythia: attention beside the MLP, each with its own layer norm; RoPE over the
 * halves of a quarter of each head; the exact GELU; and an untied head. */
#include "models/families/family.h"
#include "models/gguf/gguf.h"

static const sn_hub_rope_keys rope_keys = {
    .base_key = "rotary_emb_base", .share_key = "rotary_pct", .share = 0.25};

static void fill_defaults(sn_settings *settings)
{
    settings->rotary = sn_int_or(settings->rotary, sn_rotary_channels(settings, 4));
    if (settings->activation == SN_ACTIVATION_NONE)
        settings->activation = SN_ACTIVATION_GELU;
    if (settings->head == SN_HEAD_DEFAULT)
        settings->head = SN_HEAD_UNTIED;
}

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    sn_rotate_in_halves(spec);
    if (settings->sequential)
        return;
    for (int64_t i = 0; i < spec->layer_count; i++)
        sn_make_parallel(cx, "model", &spec->layers[i]);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    sn_hub_need_true(config, "attention_bias");

    settings->layers = sn_hub_size(config, "num_hidden_layers", 44);
    settings->width = sn_hub_size(config, "hidden_size", 6144);
    settings->heads = sn_hub_size(config, "num_attention_heads", 64);
    settings->seq = sn_hub_size(config, "max_position_embeddings", 2048);
    settings->vocab = sn_hub_size(config, "vocab_size", 50432);
    settings->hidden = sn_hub_size(config, "intermediate_size", 24576);
    settings->eps = sn_field_real(config, "layer_norm_eps", 1e-5);
    settings->dropout = sn_field_real(config, "hidden_dropout", 0);
    settings->attention_dropout = sn_hub_own_dropout(config, "attention_dropout", 0, settings);
    settings->activation = sn_hub_activation(config, "hidden_act");
    settings->head = sn_hub_head(config, SN_HEAD_UNTIED);
    settings->sequential = !sn_field_flag(config, "use_parallel_residual", true);
    sn_hub_read_rope(config, rope_keys, settings);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size(config, "num_hidden_layers", settings->layers);
    sn_hub_put_size(config, "hidden_size", settings->width);
    sn_hub_put_size(config, "num_attention_heads", settings->heads);
    sn_hub_put_size(config, "max_position_embeddings", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_size(config, "intermediate_size", settings->hidden);
    sn_hub_put_real(config, "layer_norm_eps", settings->eps);
    sn_hub_put_real(config, "hidden_dropout", settings->dropout);
    sn_hub_put_own_dropout(config, "attention_dropout", settings->attention_dropout, settings);
    sn_hub_put_activation(config, "hidden_act", settings->activation);
    sn_hub_put_head(config, settings->head);
    sn_hub_put_flag(config, "use_parallel_residual", !settings->sequential);
    sn_hub_write_rope(config, rope_keys, settings);
}

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "gpt_neox.embed_in"},
    {.ours = "norm", .theirs = "gpt_neox.final_layer_norm"},
    {.ours = "head", .theirs = "embed_out"},
    {0},
};

static const sn_hub_module block_modules[] = {
    {.ours = "attn.norm", .theirs = "input_layernorm"},
    {.ours = "attn.q", .theirs = "attention.query_key_value", .by_head = true},
    {.ours = "attn.k", .theirs = "attention.query_key_value", .by_head = true},
    {.ours = "attn.v", .theirs = "attention.query_key_value", .by_head = true},
    {.ours = "attn.out", .theirs = "attention.dense"},
    {.ours = "mlp.norm", .theirs = "post_attention_layernorm"},
    {.ours = "mlp.up", .theirs = "mlp.dense_h_to_4h"},
    {.ours = "mlp.down", .theirs = "mlp.dense_4h_to_h"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "gpt_neox",
    .architecture = "GPTNeoXForCausalLM",
    .classifier = "GPTNeoXForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    /* transformers writes the first two beside the keys that it reads. */
    .harmless = SN_NAMES("rope_theta", "partial_rotary_factor", "classifier_dropout",
                         "attention_probs_dropout_prob", "hidden_dropout_prob"),
    .prefix = "gpt_neox.",
    .blocks = "gpt_neox.layers",
    .outer_modules = outer_modules,
    .block_modules = block_modules,
    .buffers = SN_NAMES("attention.bias", "attention.masked_bias", "attention.rotary_emb.inv_freq"),
};

static void read_gguf_keys(sn_fields keys, sn_settings *settings)
{
    settings->sequential = !sn_field_flag(keys, "use_parallel_residual", true);
}

static void write_gguf_keys(sn_fields keys, const sn_settings *settings)
{
    sn_hub_put_flag(keys, "use_parallel_residual", !settings->sequential);
}

/* llama.cpp takes the tanh GELU for this family's exact one. */
static const sn_gguf_family gguf = {
    .architecture = "gptneox",
    .block_modules = sn_gguf_fused_qkv_modules,
    .has_partial_rope = true,
    .has_layer_norms = true,
    .needs_own_head = true,
    .read_keys = read_gguf_keys,
    .write_keys = write_gguf_keys,
};

const sn_family sn_gpt_neox_family = {
    .name = "gpt_neox",
    .fill_defaults = fill_defaults,
    .describe = describe,
    .hub = &hub,
    .gguf = &gguf,
};
