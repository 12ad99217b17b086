/* GPT-2: the plain decoder, with learned positions. */
#include "models/families/family.h"
#include "models/gguf/gguf.h"

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    if (settings->rotary != 0 || settings->rotary_base != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "model: this architecture has learned positions, not rotary ones");
    spec->body.embedding.positions = SN_POSITIONS_LEARNED;
}

static void read_config(sn_fields config, sn_settings *settings)
{
    sn_refuse_fields(config, SN_NAMES("scale_attn_by_inverse_layer_idx"));
    sn_hub_need_true(config, "scale_attn_weights");

    settings->layers = sn_hub_size(config, "n_layer", 12);
    settings->width = sn_hub_size(config, "n_embd", 768);
    settings->heads = sn_hub_size(config, "n_head", 12);
    settings->seq = sn_hub_size(config, "n_positions", 1024);
    settings->vocab = sn_hub_size(config, "vocab_size", 50257);
    settings->hidden = sn_hub_size(config, "n_inner", 0);
    settings->eps = sn_field_real(config, "layer_norm_epsilon", 1e-5);
    settings->dropout = sn_field_real(config, "resid_pdrop", 0.1);
    settings->attention_dropout = sn_hub_own_dropout(config, "attn_pdrop", 0.1, settings);
    settings->embedding_dropout = sn_hub_own_dropout(config, "embd_pdrop", 0.1, settings);
    settings->activation = sn_hub_activation(config, "activation_function");
    settings->head = sn_hub_head(config, SN_HEAD_TIED);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size(config, "n_layer", settings->layers);
    sn_hub_put_size(config, "n_embd", settings->width);
    sn_hub_put_size(config, "n_head", settings->heads);
    sn_hub_put_size(config, "n_positions", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_size(config, "n_inner", settings->hidden);
    sn_hub_put_real(config, "layer_norm_epsilon", settings->eps);
    sn_hub_put_real(config, "resid_pdrop", settings->dropout);
    sn_hub_put_own_dropout(config, "attn_pdrop", settings->attention_dropout, settings);
    sn_hub_put_own_dropout(config, "embd_pdrop", settings->embedding_dropout, settings);
    sn_hub_put_activation(config, "activation_function", settings->activation);
    sn_hub_put_head(config, settings->head);
}

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "transformer.wte"},
    {.ours = "positions", .theirs = "transformer.wpe"},
    {.ours = "norm", .theirs = "transformer.ln_f"},
    {.ours = "head", .theirs = "lm_head"},
    {0},
};

/* Its linear layers are Conv1D modules, whose matrices are [in, out]. */
static const sn_hub_module block_modules[] = {
    {.ours = "attn.norm", .theirs = "ln_1"},
    {.ours = "attn.q", .theirs = "attn.c_attn", .transposed = true},
    {.ours = "attn.k", .theirs = "attn.c_attn", .transposed = true},
    {.ours = "attn.v", .theirs = "attn.c_attn", .transposed = true},
    {.ours = "attn.out", .theirs = "attn.c_proj", .transposed = true},
    {.ours = "mlp.norm", .theirs = "ln_2"},
    {.ours = "mlp.up", .theirs = "mlp.c_fc", .transposed = true},
    {.ours = "mlp.down", .theirs = "mlp.c_proj", .transposed = true},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "gpt2",
    .architecture = "GPT2LMHeadModel",
    .classifier = "GPT2ForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .aliases = sn_gpt_aliases,
    .harmless = SN_NAMES("n_ctx", "n_special", "predict_special_tokens", "reorder_and_upcast_attn"),
    .prefix = "transformer.",
    .blocks = "transformer.h",
    .outer_modules = outer_modules,
    .block_modules = block_modules,
    .buffers = SN_NAMES("attn.bias", "attn.masked_bias"),
};

static const sn_gguf_family gguf = {
    .architecture = "gpt2",
    .block_modules = sn_gguf_fused_qkv_modules,
    .has_layer_norms = true,
    .has_learned_positions = true,
};

const sn_family sn_gpt2_family = {
    .name = "gpt2",
    .describe = describe,
    .hub = &hub,
    .gguf = &gguf,
};
