/* GPT-J: RoPE on a part of each head, attention beside the MLP, and an untied head with a bias. */
#include "models/families/family.h"
#include "models/formats/hub.h"

static void fill_defaults(sn_settings *settings)
{
    settings->rotary = sn_int_or(settings->rotary, sn_rotary_channels(settings, 4));
    if (settings->head == SN_HEAD_DEFAULT)
        settings->head = SN_HEAD_UNTIED;
}

static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    (void)settings;
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.bias = false;
        layer->attention.out_bias = false;
        sn_make_parallel(cx, "model", layer);
        sn_share_norm(layer);
    }
    spec->head.bias = true;
}

static void read_config(sn_fields config, sn_settings *settings)
{
    if (json_is_null(json_object_get(config.object, "rotary_dim")))
        sn_field_error(config, "rotary_dim", "null is not supported; give the channels that turn");

    settings->layers = sn_hub_size(config, "n_layer", 28);
    settings->width = sn_hub_size(config, "n_embd", 4096);
    settings->heads = sn_hub_size(config, "n_head", 16);
    settings->seq = sn_hub_size(config, "n_positions", 2048);
    settings->vocab = sn_hub_size(config, "vocab_size", 50400);
    settings->hidden = sn_hub_size(config, "n_inner", 0);
    settings->rotary = sn_hub_size(config, "rotary_dim", 64);
    settings->eps = sn_field_real(config, "layer_norm_epsilon", 1e-5);
    settings->dropout = sn_field_real(config, "resid_pdrop", 0);
    settings->attention_dropout = sn_hub_own_dropout(config, "attn_pdrop", 0, settings);
    settings->embedding_dropout = sn_hub_own_dropout(config, "embd_pdrop", 0, settings);
    settings->activation = sn_hub_activation(config, "activation_function");
    settings->head = sn_hub_head(config, SN_HEAD_UNTIED);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size(config, "n_layer", settings->layers);
    sn_hub_put_size(config, "n_embd", settings->width);
    sn_hub_put_size(config, "n_head", settings->heads);
    sn_hub_put_size(config, "n_positions", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_size(config, "n_inner", settings->hidden);
    sn_hub_put_size(config, "rotary_dim", settings->rotary);
    sn_hub_put_real(config, "layer_norm_epsilon", settings->eps);
    sn_hub_put_real(config, "resid_pdrop", settings->dropout);
    sn_hub_put_own_dropout(config, "attn_pdrop", settings->attention_dropout, settings);
    sn_hub_put_own_dropout(config, "embd_pdrop", settings->embedding_dropout, settings);
    sn_hub_put_activation(config, "activation_function", settings->activation);
    sn_hub_put_head(config, settings->head);
}

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "transformer.wte"},
    {.ours = "norm", .theirs = "transformer.ln_f"},
    {.ours = "head", .theirs = "lm_head"},
    {0},
};

static const sn_hub_module block_modules[] = {
    {.ours = "input_norm", .theirs = "ln_1"}, /* the one norm of a parallel block */
    {.ours = "attn.q", .theirs = "attn.q_proj"},
    {.ours = "attn.k", .theirs = "attn.k_proj"},
    {.ours = "attn.v", .theirs = "attn.v_proj"},
    {.ours = "attn.out", .theirs = "attn.out_proj"},
    {.ours = "mlp.up", .theirs = "mlp.fc_in"},
    {.ours = "mlp.down", .theirs = "mlp.fc_out"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "gptj",
    .architecture = "GPTJForCausalLM",
    .classifier = "GPTJForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .aliases = sn_gpt_aliases,
    .harmless = SN_NAMES("n_ctx", "rotary", "scale_attn_weights"), /* transformers reads none */
    .prefix = "transformer.",
    .blocks = "transformer.h",
    .outer_modules = outer_modules,
    .block_modules = block_modules,
    .buffers = SN_NAMES("attn.bias", "attn.masked_bias"),
};

const sn_family sn_gptj_family = {
    .name = "gptj",
    .fill_defaults = fill_defaults,
    .describe = describe,
    .hub = &hub,
};
