/* From an xFormers-style config to stacks. */
#include "models/formats/xformers.h"

#include "base/fields.h"

#define SELF "multi_head_config"
#define MASKED "multi_head_config_masked"
#define CROSS "multi_head_config_cross"
#define STACK_KEYS                                                                \
    "block_type", "reversible", "num_layers", "dim_model", "residual_norm_style", \
        "position_encoding_config", "feedforward_config"

static int64_t read_size(sn_fields fields, const char *key, int64_t fallback)
{
    return sn_field_int(fields, key, 1, SN_MAX_WIDTH, fallback);
}

/* For a key with two values, of which `usual` also stands for its absence: is it the `other`? */
static bool chooses(sn_fields fields, const char *key, const char *usual, const char *other)
{
    return sn_field_choice(fields, key, SN_NAMES(usual, other), 0) == 1;
}

/* Inner objects may repeat the stack's width. */
static void check_width(sn_fields fields, int64_t width)
{
    int64_t own = read_size(fields, "dim_model", width);
    if (own != width)
        sn_field_error(fields, "dim_model", "%" PRId64 " differs from the stack's, %" PRId64, own,
                       width);
}

static void read_positions(sn_fields fields, sn_blocks_opts *opts)
{
    if (!fields.object)
        return;
    sn_only_fields(fields, SN_NAMES("name", "seq_len", "vocab_size", "dim_model", "dropout"));
    sn_need_fields(fields, SN_NAMES("name"));
    check_width(fields, opts->width);
    bool sine = chooses(fields, "name", "vocab", "sine");
    if (!sine)
        sn_need_fields(fields, SN_NAMES("seq_len", "vocab_size"));
    opts->positions = sine ? SN_POSITIONS_SINE : SN_POSITIONS_LEARNED;
    opts->seq = read_size(fields, "seq_len", 0);
    opts->vocab = read_size(fields, "vocab_size", 0);
    opts->embedding_dropout = sn_field_fraction(fields, "dropout");
}

static void read_mechanism(sn_fields fields, sn_attention_layer_opts *opts)
{
    sn_only_fields(fields, SN_NAMES("name", "dropout", "causal", "seq_len", "k", "window"));
    sn_need_fields(fields, SN_NAMES("name"));
    static const sn_attention_kind kinds[] = {SN_ATTENTION_SOFTMAX, SN_ATTENTION_LINFORMER,
                                              SN_ATTENTION_GATED};
    opts->kind = kinds[sn_field_choice(fields, "name",
                                       SN_NAMES("scaled_dot_product", "linformer", "gated"), 0)];
    bool linformer = opts->kind != SN_ATTENTION_SOFTMAX;
    opts->dropout = sn_field_fraction(fields, "dropout");
    opts->causal = sn_field_flag(fields, "causal", false);
    opts->seq = read_size(fields, "seq_len", 0);
    opts->rank = read_size(fields, "k", 0);
    opts->window = read_size(fields, "window", 0);
    if (opts->kind == SN_ATTENTION_LINFORMER)
        sn_need_fields(fields, SN_NAMES("seq_len"));
    if (opts->kind == SN_ATTENTION_GATED && !opts->causal)
        sn_field_error(fields, "causal", "it must be true for gated attention");
    if (opts->rank != 0 && !linformer)
        sn_field_error(fields, "k", "only the Linformer has a rank");
    if (opts->window != 0 && !(linformer && opts->causal))
        sn_field_error(fields, "window", "only the causal Linformer has a window");
}

static sn_attention_layer_opts read_attention(sn_fields fields, int64_t width)
{
    sn_only_fields(fields,
                   SN_NAMES("num_heads", "attention", "residual_dropout", "dim_model", "bias"));
    sn_need_fields(fields, SN_NAMES("num_heads", "attention"));
    check_width(fields, width);
    sn_attention_layer_opts opts = {.heads = read_size(fields, "num_heads", 1)};
    if (width % opts.heads != 0)
        sn_field_error(fields, "num_heads", "%" PRId64 " does not divide dim_model %" PRId64,
                       opts.heads, width);
    opts.out_dropout = sn_field_fraction(fields, "residual_dropout");
    opts.no_bias = !sn_field_flag(fields, "bias", true);
    read_mechanism(sn_field_object(fields, "attention"), &opts);
    return opts;
}

static sn_mlp_layer_opts read_mlp(sn_fields fields, int64_t width)
{
    sn_only_fields(fields, SN_NAMES("name", "activation", "hidden_layer_multiplier", "dropout",
                                    "dim_model", "bias"));
    sn_need_fields(fields, SN_NAMES("name", "activation", "hidden_layer_multiplier"));
    sn_field_choice(fields, "name", SN_NAMES("MLP"), 0);
    check_width(fields, width);
    int64_t multiplier =
        sn_field_int(fields, "hidden_layer_multiplier", 1, SN_MAX_WIDTH / width, 1);
    bool gelu = chooses(fields, "activation", "relu", "gelu");
    double dropout = sn_field_fraction(fields, "dropout");
    bool bias = sn_field_flag(fields, "bias", true);
    return (sn_mlp_layer_opts){.hidden = multiplier * width,
                               .activation = gelu ? SN_ACTIVATION_GELU : SN_ACTIVATION_RELU,
                               .dropout = dropout,
                               .out_dropout = dropout,
                               .no_bias = !bias};
}

static void check_stack_keys(sn_fields fields, const sn_stack_plan *stack,
                             const char *self_attention)
{
    if (!sn_field(fields, "block_type")) /* a misspelling of it says more than its absence */
        sn_only_fields(fields, SN_NAMES(STACK_KEYS, SELF, MASKED, CROSS));
    else if (stack->opts.decoder)
        sn_only_fields(fields, SN_NAMES(STACK_KEYS, MASKED, CROSS));
    else
        sn_only_fields(fields, SN_NAMES(STACK_KEYS, SELF));
    sn_need_fields(fields,
                   SN_NAMES("block_type", "dim_model", self_attention, "feedforward_config"));
    if (stack->has_cross)
        sn_need_fields(fields, SN_NAMES(CROSS));
}

static void read_stack(sn_fields fields, sn_stacks *all, sn_stack_plan *stack)
{
    sn_blocks_opts *opts = &stack->opts;
    opts->decoder = chooses(fields, "block_type", "encoder", "decoder");
    stack->has_cross = opts->decoder && !all->at[0].opts.decoder;
    const char *self_attention = opts->decoder ? MASKED : SELF;
    check_stack_keys(fields, stack, self_attention);

    opts->reversible = sn_field_flag(fields, "reversible", false);
    opts->layers = sn_field_int(fields, "num_layers", 1, SN_MAX_LAYERS, 1);
    opts->width = read_size(fields, "dim_model", 1);
    opts->pre_norm = chooses(fields, "residual_norm_style", "post", "pre");
    read_positions(sn_field_object(fields, "position_encoding_config"), opts);
    stack->attention = read_attention(sn_field_object(fields, self_attention), opts->width);
    stack->mlp = read_mlp(sn_field_object(fields, "feedforward_config"), opts->width);
    if (!sn_field(fields, CROSS))
        return;

    sn_attention_layer_opts cross = read_attention(sn_field_object(fields, CROSS), opts->width);
    if (stack->has_cross)
        stack->cross = cross;
    else /* xFormers requires the key, so it cannot be an error */
        all->notice = sn_format(
            fields.cx, "%s." CROSS " is not used: with no encoder there is no memory to attend to",
            fields.path);
}

sn_stacks sn_read_xformers(sn_ctx *cx, json_t *config)
{
    int64_t count = (int64_t)json_array_size(config);
    if (count < 1 || count > SN_MAX_LAYERS) {
        const char *found = json_is_array(config) ? sn_format(cx, "a list of %" PRId64, count)
                                                  : sn_json_kind(config);
        sn_fail(cx, SN_ERR_FORMAT, "a config is a list of 1 to %d stacks, but this is %s",
                SN_MAX_LAYERS, found);
    }
    sn_stacks all = {.at = sn_array(cx, count, sizeof(sn_stack_plan)), .count = count};
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        const char *path = sn_format(cx, "[%" PRId64 "]", i);
        read_stack(sn_fields_of(cx, json_array_get(config, (size_t)i), path), &all, &all.at[i]);
    }
    return sn_ok(cx) ? all : (sn_stacks){0};
}
