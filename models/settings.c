/* A language model's settings: their defaults, their spec, and their way to and from a config. */
#include "models/settings.h"

#include "ckpt/members.h"
#include "models/codec.h"
#include "models/families/family.h"
#include "models/stacks.h"
#include "nn/lora.h"

#include <math.h>
#include <string.h>

#define BYTE_VOCAB 256
#define INITIAL_DEVIATION 0.02

sn_settings sn_settings_of_opts(const sn_lm_opts *opts)
{
    return (sn_settings){
        .arch = opts->arch,
        .layers = opts->layers,
        .width = opts->width,
        .heads = opts->heads,
        .key_heads = opts->key_heads,
        .head_size = opts->head_size,
        .seq = opts->seq,
        .vocab = opts->vocab,
        .hidden = opts->hidden,
        .attention = opts->attention,
        .window = opts->window,
        .rank = opts->rank,
        .sliding_window = opts->sliding_window,
        .share_projections = opts->share_projections,
        .residual = opts->residual,
        .activation = opts->activation,
        .head = opts->head,
        .rotary = opts->rotary,
        .rotary_base = opts->rotary_base,
        .eps = opts->eps,
        .dropout = opts->dropout,
        .embedding_dropout = opts->embedding_dropout,
        .attention_dropout = opts->attention_dropout,
    };
}

/* From settings to a spec */

bool sn_pattern_has_layer(const char *pattern, int64_t layer)
{
    return !pattern || pattern[(size_t)layer % strlen(pattern)] == '1';
}

bool sn_layer_slides(const sn_settings *settings, int64_t layer)
{
    return settings->sliding_window != 0 && sn_pattern_has_layer(settings->sliding_layers, layer);
}

static void check_pattern(sn_ctx *cx, const char *name, const char *pattern)
{
    if (pattern && (*pattern == '\0' || pattern[strspn(pattern, "01")] != '\0'))
        sn_fail(cx, SN_ERR_ARGUMENT, "model: %s must be a string of 0 and 1", name);
}

static void check_scaling(sn_ctx *cx, sn_rope_scaling scaling)
{
    sn_check_magnitude(cx, "model", "the factor of RoPE's scaling", scaling.factor);
    if (scaling.original_seq != 0 && !(scaling.slow_turns < scaling.fast_turns))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "model: the low frequency of RoPE's scaling must be below its high one");
}

static bool check_settings(sn_ctx *cx, const sn_settings *settings)
{
    const char *what = "model";
    sn_check_range(cx, what, "arch", settings->arch, 0, sn_family_count() - 1);
    sn_check_range(cx, what, "attention", settings->attention, 0, SN_ATTENTION_GATED);
    sn_check_range(cx, what, "residual", settings->residual, 0, SN_RESIDUAL_REVERSIBLE);
    sn_check_range(cx, what, "activation", settings->activation, 0, SN_ACTIVATION_SILU);
    sn_check_range(cx, what, "head", settings->head, 0, SN_HEAD_UNTIED);
    sn_check_range(cx, what, "layers", settings->layers, 1, SN_MAX_LAYERS);
    sn_check_range(cx, what, "width", settings->width, 1, SN_MAX_WIDTH);
    sn_check_range(cx, what, "heads", settings->heads, 1, SN_MAX_WIDTH);
    sn_check_range(cx, what, "seq", settings->seq, 1, SN_MAX_WIDTH);
    sn_check_fraction(cx, what, "dropout", settings->dropout);
    sn_check_range(cx, what, "key_heads", settings->key_heads, INT64_MIN, SN_MAX_WIDTH);
    sn_check_range(cx, what, "head_size", settings->head_size, 0, SN_MAX_WIDTH);
    sn_check_range(cx, what, "segments", settings->segments, 0, SN_MAX_WIDTH);
    sn_check_magnitude(cx, what, "score_divisor", settings->score_divisor);
    check_pattern(cx, "sliding_layers", settings->sliding_layers);
    check_pattern(cx, "rotary_layers", settings->rotary_layers);
    check_scaling(cx, settings->rotary_scaling);
    return sn_ok(cx);
}

/* For what is still open after the family has filled in its own. */
static void fill_plain_defaults(sn_settings *settings)
{
    if (settings->attention == SN_ATTENTION_DEFAULT)
        settings->attention = SN_ATTENTION_SOFTMAX;
    if (settings->residual == SN_RESIDUAL_DEFAULT)
        settings->residual = SN_RESIDUAL_PLAIN;
    if (settings->activation == SN_ACTIVATION_NONE)
        settings->activation = SN_ACTIVATION_GELU_TANH;
    if (settings->head == SN_HEAD_DEFAULT)
        settings->head = SN_HEAD_TIED;
    settings->eps = sn_real_or(settings->eps, 1e-5);
    settings->vocab = sn_int_or(settings->vocab, BYTE_VOCAB);
    settings->key_heads = sn_int_or(settings->key_heads, settings->heads);
    settings->hidden = sn_int_or(settings->hidden, 4 * settings->width);
    if (settings->rotary != 0)
        settings->rotary_base = sn_real_or(settings->rotary_base, 10000);
    if (settings->attention == SN_ATTENTION_GATED) {
        settings->window = sn_int_or(settings->window, SN_GATED_DEFAULT);
        settings->rank = sn_int_or(settings->rank, SN_GATED_DEFAULT);
    }
    if (settings->attention != SN_ATTENTION_SOFTMAX)
        settings->window = sn_int_or(settings->window, sn_default_window(settings->seq));
    if (settings->attention == SN_ATTENTION_LINFORMER)
        settings->rank = sn_int_or(settings->rank, sn_default_window(settings->seq));
}

double sn_dropout_or(double own, double general)
{
    return own == SN_ZERO ? 0 : sn_real_or(own, general);
}

/* What the options of a stack cannot say, or cannot say for each layer. */
static void refine_attention(const sn_settings *settings, int64_t layer, sn_attention_spec *spec)
{
    bool slides = sn_layer_slides(settings, layer);
    spec->head_size = settings->head_size;
    spec->sliding_window = slides ? settings->sliding_window : 0;
    if (settings->score_divisor != 0)
        spec->scale = 1 / sqrt(settings->score_divisor);
    if (slides && settings->local_rotary_base != 0)
        spec->rotary.base = settings->local_rotary_base;
    else
        spec->rotary.scaling = settings->rotary_scaling;
    if (!sn_pattern_has_layer(settings->rotary_layers, layer))
        spec->rotary = (sn_rope){0};
}

/* The plain decoder that family.h describes. */
static sn_spec *plain_decoder(sn_ctx *cx, const sn_settings *settings)
{
    double out_deviation = INITIAL_DEVIATION / sqrt(2 * (double)settings->layers);
    sn_stack_plan stack = {
        .opts = {.layers = settings->layers,
                 .width = settings->width,
                 .vocab = settings->vocab,
                 .seq = settings->seq,
                 .embedding_dropout = sn_dropout_or(settings->embedding_dropout, settings->dropout),
                 .pre_norm = true,
                 .reversible = settings->residual == SN_RESIDUAL_REVERSIBLE,
                 .share_projections = settings->share_projections},
        .attention = {.kind = settings->attention,
                      .heads = settings->heads,
                      .key_heads = settings->key_heads,
                      .rotary = settings->rotary,
                      .rotary_base = settings->rotary_base,
                      .seq = settings->seq,
                      .window = settings->window,
                      .rank = settings->rank,
                      .dropout = sn_dropout_or(settings->attention_dropout, settings->dropout),
                      .out_dropout = settings->dropout,
                      .deviation = INITIAL_DEVIATION,
                      .out_deviation = out_deviation,
                      .eps = settings->eps,
                      .causal = true},
        .mlp = {.hidden = settings->hidden,
                .activation = settings->activation,
                .out_dropout = settings->dropout,
                .deviation = INITIAL_DEVIATION,
                .out_deviation = out_deviation,
                .eps = settings->eps},
    };
    sn_spec *spec = sn_spec_of_stacks(cx, (sn_stacks){.at = &stack, .count = 1});
    if (!spec)
        return NULL;
    for (int64_t i = 0; i < spec->layer_count; i++)
        refine_attention(settings, i, &spec->layers[i].attention);
    spec->head =
        (sn_head_spec){.norm.eps = settings->eps, .untied = settings->head == SN_HEAD_UNTIED};
    return spec;
}

sn_spec *sn_spec_of_settings(sn_ctx *cx, sn_settings *settings)
{
    if (!check_settings(cx, settings))
        return NULL;
    const sn_family *family = sn_family_of(settings->arch);
    if (family->fill_defaults)
        family->fill_defaults(settings);
    fill_plain_defaults(settings);
    sn_spec *spec = plain_decoder(cx, settings);
    if (spec && family->describe)
        family->describe(cx, settings, spec);
    return sn_ok(cx) ? spec : NULL;
}

void sn_apply_open_opts(sn_settings *settings, sn_lm_open_opts opts)
{
    if (opts.dropout == 0)
        return;
    settings->dropout = sn_dropout_or(opts.dropout, 0);
    settings->embedding_dropout = 0;
    settings->attention_dropout = 0;
    settings->class_dropout = 0;
}

/* To and from a config */

const char *const sn_attention_names[] = {"default", "softmax", "linformer",
                                          "chunked", "gated",   NULL};
const char *const sn_residual_names[] = {"default", "plain", "reversible", NULL};
static const char *const activation_names[] = {"default",   "relu", "gelu",
                                               "gelu_tanh", "silu", NULL};
static const char *const head_names[] = {"default", "tied", "untied", NULL};

/* clang-format off */
#define SETTING(name, kind) {.key = #name, .offset = offsetof(sn_settings, name), .type = SN_MEMBER_##kind}
#define CHOICE(name, names) \
    {.key = #name, .offset = offsetof(sn_settings, name), .type = SN_MEMBER_CHOICE, .choices = (names)}
/* clang-format on */

/* Every config has these, after "arch". */
static const sn_member stored_settings[] = {
    SETTING(layers, INT),
    SETTING(width, INT),
    SETTING(heads, INT),
    SETTING(key_heads, INT),
    SETTING(seq, INT),
    SETTING(vocab, INT),
    SETTING(hidden, INT),
    CHOICE(attention, sn_attention_names),
    SETTING(window, INT),
    SETTING(rank, INT),
    SETTING(share_projections, FLAG),
    CHOICE(residual, sn_residual_names),
    CHOICE(activation, activation_names),
    CHOICE(head, head_names),
    SETTING(rotary, INT),
    SETTING(rotary_base, REAL),
    SETTING(eps, REAL),
    SETTING(dropout, REAL),
    SETTING(embedding_dropout, REAL),
    SETTING(attention_dropout, REAL),
};

/* A config has these only if they are set. A resume compares the whole set of keys, so a new
 * setting belongs here, or no stored run would resume. */
static const sn_member optional_settings[] = {
    SETTING(head_size, INT),
    SETTING(sliding_window, INT),
    SETTING(sliding_layers, TEXT),
    SETTING(rotary_layers, TEXT),
    SETTING(rotary_scaling.factor, REAL),
    SETTING(rotary_scaling.original_seq, INT),
    SETTING(rotary_scaling.slow_turns, REAL),
    SETTING(rotary_scaling.fast_turns, REAL),
    SETTING(local_rotary_base, REAL),
    SETTING(score_divisor, REAL),
    SETTING(attention_bias, FLAG),
    SETTING(mlp_bias, FLAG),
    SETTING(sequential, FLAG),
    SETTING(segments, INT),
    SETTING(class_dropout, REAL),
    SETTING(pooler, FLAG),
};

sn_dict *sn_config_of_settings(sn_ctx *cx, const sn_settings *settings)
{
    sn_dict *config = sn_dict_new(cx);
    sn_dict_set_text(cx, config, "arch", sn_arch_name(settings->arch));
    for (int64_t i = 0; i < SN_LENGTH(stored_settings); i++)
        sn_member_write(cx, config, settings, &stored_settings[i]);
    for (int64_t i = 0; i < SN_LENGTH(optional_settings); i++)
        if (sn_member_is_set(settings, &optional_settings[i]))
            sn_member_write(cx, config, settings, &optional_settings[i]);
    return config;
}

static bool is_known_key(const char *key)
{
    for (int64_t i = 0; i < SN_LENGTH(stored_settings); i++)
        if (strcmp(stored_settings[i].key, key) == 0)
            return true;
    for (int64_t i = 0; i < SN_LENGTH(optional_settings); i++)
        if (strcmp(optional_settings[i].key, key) == 0)
            return true;
    return strcmp(key, "arch") == 0 || sn_starts_with(key, SN_EXTRAS) ||
           sn_starts_with(key, SN_LORA_PREFIX) || sn_starts_with(key, SN_ORIGIN_PREFIX);
}

sn_settings sn_settings_of_config(sn_ctx *cx, const sn_dict *config)
{
    sn_settings settings = {0};
    if (sn_dict_kind(config, "arch"))
        settings.arch = sn_arch_named(cx, sn_dict_text(cx, config, "arch"));
    for (int64_t i = 0; i < SN_LENGTH(stored_settings); i++)
        sn_member_read(cx, config, &settings, &stored_settings[i]);
    for (int64_t i = 0; i < SN_LENGTH(optional_settings); i++)
        sn_member_read(cx, config, &settings, &optional_settings[i]);
    for (int64_t i = 0; i < sn_dict_count(config); i++) {
        const char *key = sn_dict_name(config, i);
        if (!is_known_key(key))
            sn_fail(cx, SN_ERR_UNSUPPORTED, "\"%s\" is no setting of a language model", key);
    }
    return settings;
}
