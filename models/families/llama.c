/* Llama: RoPE over the halves of each head, RMS norms, a gated SiLU MLP, and no biases. */
#include "models/families/family.h"
#include "models/formats/hub.h"

#include <string.h>

static void fill_defaults(sn_lm_opts *settings)
{
    /* Three matrices of this width have the weights of two of 4 * width. */
    int64_t gated_hidden = sn_round_up(8 * settings->width / 3, 16);
    settings->hidden = sn_int_or(settings->hidden, gated_hidden);
    settings->rotary = sn_int_or(settings->rotary, sn_rotary_channels(settings, 1));
    settings->eps = sn_real_or(settings->eps, 1e-6);
    if (settings->activation == SN_ACTIVATION_NONE)
        settings->activation = SN_ACTIVATION_SILU;
}

static void describe(sn_ctx *cx, const sn_lm_opts *settings, sn_spec *spec)
{
    (void)cx, (void)settings;
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.rotary.halves = true;
        layer->attention.bias = false;
        layer->mlp.gated = true;
        layer->mlp.bias = false;
    }
    sn_use_rms_norms(spec);
    sn_start_outputs_at_zero(spec);
}

static void refuse_partial_rope(sn_fields fields)
{
    double factor = sn_field_real(fields, "partial_rotary_factor", 1);
    if (factor != 1)
        sn_field_error(fields, "partial_rotary_factor", "%g is not supported", factor);
}

/* transformers 5 has all of RoPE under "rope_parameters". Earlier versions have the base beside the
 * sizes, and the rest under "rope_scaling", which wins if both are set. */
static void read_rope(sn_fields config, sn_lm_opts *settings)
{
    sn_fields rope = sn_field_object(config, "rope_parameters");
    if (sn_field_is_set(config, "rope_scaling"))
        rope = sn_field_object(config, "rope_scaling");

    const char *type_key = sn_field(rope, "rope_type") ? "rope_type" : "type";
    const char *type = sn_field_text(rope, type_key, "default");
    if (strcmp(type, "default") != 0)
        sn_field_error(rope, type_key, "the rotary scaling \"%s\" is not supported", type);
    sn_only_fields(rope,
                   SN_NAMES("rope_type", "type", "rope_theta", "partial_rotary_factor", "factor",
                            "original_max_position_embeddings")); /* the last two are idle */
    refuse_partial_rope(config);
    refuse_partial_rope(rope);

    double older_base = sn_field_real(config, "rope_theta", 0);
    settings->rotary_base = sn_field_real(rope, "rope_theta", older_base);
}

static void write_rope(sn_fields config, const sn_lm_opts *settings)
{
    sn_hub_put_real(config, "rope_theta", settings->rotary_base);
    json_object_del(config.object, "partial_rotary_factor");
    for (const char *const *key = SN_NAMES("rope_parameters", "rope_scaling"); *key; key++) {
        if (!sn_field_is_set(config, *key))
            continue;
        json_t *plain =
            json_pack("{s:s, s:f}", "rope_type", "default", "rope_theta", settings->rotary_base);
        sn_json_set(config.cx, config.object, *key, plain);
    }
}

static void read_config(sn_fields config, sn_lm_opts *settings)
{
    sn_refuse_fields(config, SN_NAMES("rope_interleaved", "attention_bias", "mlp_bias"));

    settings->layers = sn_hub_size(config, "num_hidden_layers", 32);
    settings->width = sn_hub_size(config, "hidden_size", 4096);
    settings->heads = sn_hub_size(config, "num_attention_heads", 32);
    settings->key_heads = sn_hub_size(config, "num_key_value_heads", 0);
    settings->seq = sn_hub_size(config, "max_position_embeddings", 2048);
    settings->vocab = sn_hub_size(config, "vocab_size", 32000);
    settings->hidden = sn_hub_size(config, "intermediate_size", 11008);
    settings->eps = sn_field_real(config, "rms_norm_eps", 1e-6);
    settings->attention_dropout = sn_hub_own_dropout(config, "attention_dropout", 0, settings);
    settings->activation = sn_hub_activation(config, "hidden_act");
    settings->head = sn_hub_head(config, SN_HEAD_UNTIED);
    read_rope(config, settings);

    int64_t head_size = settings->width / settings->heads;
    if (sn_hub_size(config, "head_dim", head_size) != head_size)
        sn_field_error(config, "head_dim",
                       "only the width over the heads, %" PRId64 ", is supported", head_size);
}

static void write_config(sn_fields config, const sn_lm_opts *settings)
{
    sn_hub_put_size(config, "num_hidden_layers", settings->layers);
    sn_hub_put_size(config, "hidden_size", settings->width);
    sn_hub_put_size(config, "num_attention_heads", settings->heads);
    sn_hub_put_size(config, "num_key_value_heads", settings->key_heads);
    sn_hub_put_size(config, "max_position_embeddings", settings->seq);
    sn_hub_put_size(config, "vocab_size", settings->vocab);
    sn_hub_put_size(config, "intermediate_size", settings->hidden);
    sn_hub_put_real(config, "rms_norm_eps", settings->eps);
    write_rope(config, settings);
    sn_hub_put_own_dropout(config, "attention_dropout", settings->attention_dropout, settings);
    sn_hub_put_activation(config, "hidden_act", settings->activation);
    sn_hub_put_head(config, settings->head);
}

static const sn_hub_module outer_modules[] = {
    {.ours = "tokens", .theirs = "model.embed_tokens"},
    {.ours = "norm", .theirs = "model.norm"},
    {.ours = "head", .theirs = "lm_head"},
    {0},
};

static const sn_hub_module block_modules[] = {
    {.ours = "attn.norm", .theirs = "input_layernorm"},
    {.ours = "attn.q", .theirs = "self_attn.q_proj"},
    {.ours = "attn.k", .theirs = "self_attn.k_proj"},
    {.ours = "attn.v", .theirs = "self_attn.v_proj"},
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
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("pretraining_tp", "is_llama_config", "max_sequence_length"),
    .prefix = "model.",
    .blocks = "model.layers",
    .outer_modules = outer_modules,
    .block_modules = block_modules,
    .buffers = SN_NAMES("self_attn.rotary_emb.inv_freq"),
};

const sn_family sn_llama_family = {
    .name = "llama",
    .fill_defaults = fill_defaults,
    .describe = describe,
    .hub = &hub,
};
