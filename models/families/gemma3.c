/* Gemma 3, for text. Its embedding is multiplied by the root of the width, and its RMS norms by one
 * plus their weights. It has norms before and after each branch, and on q and k, and a gated GELU
 * MLP. Most layers have a sliding window, and a RoPE of their own. */
#include "models/families/llama.h"

#include <math.h>

#define GLOBAL_BASE 1e6
#define LOCAL_BASE 1e4

static void fill_defaults(sn_settings *settings)
{
    if (settings->activation == SN_ACTIVATION_NONE)
        settings->activation = SN_ACTIVATION_GELU_TANH;
    sn_llama_fill_defaults(settings);
    settings->rotary_base = sn_real_or(settings->rotary_base, GLOBAL_BASE);
    settings->local_rotary_base = sn_real_or(settings->local_rotary_base, LOCAL_BASE);
    bool is_softmax =
        settings->attention == SN_ATTENTION_DEFAULT || settings->attention == SN_ATTENTION_SOFTMAX;
    if (is_softmax && !settings->sliding_layers) {
        settings->sliding_layers = "111110";
        settings->sliding_window = sn_int_or(settings->sliding_window, 512);
    }
}

/* Its output matrices do not start at zero, since a norm follows them. */
static void describe(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    (void)cx;
    sn_norm_spec norm = {.eps = settings->eps, .rms = true, .adds_one = true};
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.bias = settings->attention_bias;
        layer->attention.out_bias = settings->attention_bias;
        layer->attention.branch.norm = norm;
        layer->attention.branch.norms_output = true;
        layer->mlp.gated = true;
        layer->mlp.bias = false;
        layer->mlp.branch.norm = norm;
        layer->mlp.branch.norms_output = true;
    }
    sn_rotate_in_halves(spec);
    sn_norm_queries_and_keys(spec);
    spec->body.embedding.scale = sqrt((double)settings->width);
    spec->head.norm = norm;
}

/* "rope_parameters" has an object for each kind of layer. The older keys fill in what it lacks, and
 * of them "rope_scaling" is for the global layers alone. */
static void read_rope(sn_fields config, sn_settings *settings)
{
    sn_fields by_kind = sn_field_object(config, "rope_parameters");
    sn_only_fields(by_kind, SN_NAMES("full_attention", "sliding_attention"));
    sn_fields global = sn_field_object(by_kind, "full_attention");
    sn_fields local = sn_field_object(by_kind, "sliding_attention");
    double older_global = sn_field_real(config, "rope_theta", GLOBAL_BASE);
    double older_local = sn_field_real(config, "rope_local_base_freq", LOCAL_BASE);
    settings->rotary_base = sn_field_real(global, "rope_theta", older_global);
    settings->local_rotary_base = sn_field_real(local, "rope_theta", older_local);

    if (sn_field_is_set(config, "rope_scaling")) {
        global = sn_field_object(config, "rope_scaling");
        settings->rotary_base = sn_field_real(global, "rope_theta", settings->rotary_base);
    }
    settings->rotary_scaling = sn_hub_rope_scaling(global);
    if (sn_hub_rope_scaling(local).factor != 0)
        sn_field_error(local, NULL, "a scaling of the sliding layers is not supported");
}

/* All layers slide but the last of each period. */
static const char *sliding_pattern(sn_ctx *cx, const sn_settings *settings, int64_t period)
{
    char *pattern = sn_hub_new_pattern(cx, settings);
    for (int64_t i = 0; pattern && i < settings->layers; i++)
        if ((i + 1) % period != 0)
            pattern[i] = '1';
    return pattern;
}

static void read_windows(sn_fields config, sn_settings *settings)
{
    int64_t period = sn_hub_size(config, "sliding_window_pattern", 6);
    const char *sliding_layers = sliding_pattern(config.cx, settings, period);
    if (!sliding_layers)
        return;
    settings->sliding_layers = "0"; /* if none slides; left unset, it would get the default */
    int64_t window = sn_hub_size_or_none(config, "sliding_window", 4096);
    sn_hub_read_layer_types(config, window, sliding_layers, settings);
}

static void read_config(sn_fields config, sn_settings *settings)
{
    static const sn_settings absent = {
        .layers = 26,
        .width = 2304,
        .heads = 8,
        .key_heads = 4,
        .head_size = 256,
        .seq = 131072,
        .vocab = 262208,
        .hidden = 9216,
        .head = SN_HEAD_TIED,
    };
    sn_refuse_fields(config, SN_NAMES("final_logit_softcapping", "attn_logit_softcapping",
                                      "use_bidirectional_attention"));
    sn_llama_read_sizes(config, &absent, settings);
    settings->activation = sn_hub_activation(config, "hidden_activation");
    settings->attention_bias = sn_field_flag(config, "attention_bias", false);
    int64_t divisor = sn_hub_size(config, "query_pre_attn_scalar", 256);
    if (divisor != sn_head_channels(settings))
        settings->score_divisor = (double)divisor;
    read_rope(config, settings);
    read_windows(config, settings);
}

static void write_config(sn_fields config, const sn_settings *settings)
{
    sn_llama_write_sizes(config, settings);
    sn_hub_put_activation(config, "hidden_activation", settings->activation);
    sn_hub_put_flag(config, "attention_bias", settings->attention_bias);
    sn_hub_put_size(config, "query_pre_attn_scalar",
                    sn_int_or((int64_t)settings->score_divisor, sn_head_channels(settings)));
    sn_hub_write_rope(config, (sn_hub_rope_keys){.base_key = "rope_theta"}, settings);
    sn_hub_put_real(config, "rope_local_base_freq", settings->local_rotary_base);
    sn_hub_write_layer_types(config, settings);
    if (settings->sliding_window == 0) /* transformers makes a sliding mask in any case */
        sn_hub_put_size(config, "sliding_window", settings->seq);
}

static const sn_hub_module block_modules[] = {
    {.ours = "attn.norm", .theirs = "input_layernorm"},
    {.ours = "attn.q", .theirs = "self_attn.q_proj"},
    {.ours = "attn.k", .theirs = "self_attn.k_proj"},
    {.ours = "attn.v", .theirs = "self_attn.v_proj"},
    {.ours = "attn.q_norm", .theirs = "self_attn.q_norm"},
    {.ours = "attn.k_norm", .theirs = "self_attn.k_norm"},
    {.ours = "attn.out", .theirs = "self_attn.o_proj"},
    {.ours = "attn.out_norm", .theirs = "post_attention_layernorm"},
    {.ours = "mlp.norm", .theirs = "pre_feedforward_layernorm"},
    {.ours = "mlp.gate", .theirs = "mlp.gate_proj"},
    {.ours = "mlp.up", .theirs = "mlp.up_proj"},
    {.ours = "mlp.down", .theirs = "mlp.down_proj"},
    {.ours = "mlp.out_norm", .theirs = "post_feedforward_layernorm"},
    {0},
};

static const sn_hub_family hub = {
    .model_type = "gemma3_text",
    .architecture = "Gemma3ForCausalLM",
    .classifier = "Gemma3TextForSequenceClassification",
    .read_config = read_config,
    .write_config = write_config,
    .harmless = SN_NAMES("hidden_act"),
    SN_LLAMA_LAYOUT,
    .block_modules = block_modules,
};

#define LAYERS_OF_27B \
    62 /* by which llama.cpp knows the one size that scales its scores otherwise */

static void read_gguf_keys(sn_fields keys, sn_settings *settings)
{
    if (settings->layers == LAYERS_OF_27B)
        settings->score_divisor = (double)settings->width / (double)settings->heads;
    settings->local_rotary_base = sn_field_real(keys, "rope.freq_base_swa", LOCAL_BASE);
    settings->sliding_window = sn_field_int(keys, "attention.sliding_window", 0, SN_MAX_WIDTH, 0);
    int64_t period = sn_hub_size(keys, "attention.sliding_window_pattern", 6);
    settings->sliding_layers =
        settings->sliding_window == 0 ? "0" : sliding_pattern(keys.cx, settings, period);
}

static void write_gguf_keys(sn_fields keys, const sn_settings *settings)
{
    if (settings->sliding_window == 0)
        return;
    int64_t period = 1;
    while (period <= settings->layers && sn_layer_slides(settings, period - 1))
        period++;
    sn_hub_put_size(keys, "attention.sliding_window", settings->sliding_window);
    sn_hub_put_size(keys, "attention.sliding_window_pattern", period);
    sn_json_set(keys.cx, keys.object, "rope.freq_base_swa", json_real(settings->local_rotary_base));
}

static const sn_gguf_family gguf = {
    .architecture = "gemma3",
    .has_head_size = true,
    .has_sliding_window = true,
    .read_keys = read_gguf_keys,
    .write_keys = write_gguf_keys,
};

const sn_family sn_gemma3_family = {
    .name = "gemma3",
    .fill_defaults = fill_defaults,
    .describe = describe,
    .hub = &hub,
    .gguf = &gguf,
};
