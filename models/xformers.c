/* From an xFormers-style config to the options of stacks. */
#include "base/fields.h"
#include "models/body.h"

/* Inner objects may repeat the stack's width. */
static void check_width(sn_fields f, int64_t width)
{
    int64_t own = sn_field_int(f, "dim_model", 1, SN_MAX_WIDTH, width);
    if (own != width)
        sn_field_error(f, "dim_model", "%" PRId64 " differs from the stack's, %" PRId64, own,
                       width);
}

static void read_positions(sn_fields f, sn_blocks_opts *o)
{
    if (!f.object)
        return;
    sn_only_fields(f, SN_NAMES("name", "seq_len", "vocab_size", "dim_model", "dropout"));
    sn_need_fields(f, SN_NAMES("name"));
    check_width(f, o->width);
    bool sine = sn_field_choice(f, "name", SN_NAMES("vocab", "sine"), 0) == 1;
    if (!sine)
        sn_need_fields(f, SN_NAMES("seq_len", "vocab_size"));
    o->positions = sine ? SN_POSITIONS_SINE : SN_POSITIONS_LEARNED;
    o->seq = sn_field_int(f, "seq_len", 1, SN_MAX_WIDTH, 0);
    o->vocab = sn_field_int(f, "vocab_size", 1, SN_MAX_WIDTH, 0);
    o->embedding_dropout = sn_field_fraction(f, "dropout");
}

static void read_mechanism(sn_fields f, sn_attention_layer_opts *o)
{
    sn_only_fields(f, SN_NAMES("name", "dropout", "causal", "seq_len", "k", "window"));
    sn_need_fields(f, SN_NAMES("name"));
    bool linformer =
        sn_field_choice(f, "name", SN_NAMES("scaled_dot_product", "linformer"), 0) == 1;
    o->kind = linformer ? SN_ATTENTION_LINFORMER : SN_ATTENTION_SOFTMAX;
    o->dropout = sn_field_fraction(f, "dropout");
    o->causal = sn_field_flag(f, "causal", false);
    o->seq = sn_field_int(f, "seq_len", 1, SN_MAX_WIDTH, 0);
    o->rank = sn_field_int(f, "k", 1, SN_MAX_WIDTH, 0);
    o->window = sn_field_int(f, "window", 1, SN_MAX_WIDTH, 0);
    if (linformer)
        sn_need_fields(f, SN_NAMES("seq_len"));
    if (o->rank && !linformer)
        sn_field_error(f, "k", "only the Linformer has a rank");
    if (o->window && !(linformer && o->causal))
        sn_field_error(f, "window", "only the causal Linformer has a window");
}

static sn_attention_layer_opts read_attention(sn_fields f, int64_t width)
{
    sn_only_fields(f, SN_NAMES("num_heads", "attention", "residual_dropout", "dim_model", "bias"));
    sn_need_fields(f, SN_NAMES("num_heads", "attention"));
    check_width(f, width);
    sn_attention_layer_opts o = {.heads = sn_field_int(f, "num_heads", 1, SN_MAX_WIDTH, 1)};
    if (width % o.heads != 0)
        sn_field_error(f, "num_heads", "%" PRId64 " does not divide dim_model %" PRId64, o.heads,
                       width);
    o.out_dropout = sn_field_fraction(f, "residual_dropout");
    o.no_bias = !sn_field_flag(f, "bias", true);
    read_mechanism(sn_field_object(f, "attention"), &o);
    return o;
}

static sn_mlp_layer_opts read_mlp(sn_fields f, int64_t width)
{
    sn_only_fields(f, SN_NAMES("name", "activation", "hidden_layer_multiplier", "dropout",
                               "dim_model", "bias"));
    sn_need_fields(f, SN_NAMES("name", "activation", "hidden_layer_multiplier"));
    sn_field_choice(f, "name", SN_NAMES("MLP"), 0);
    check_width(f, width);
    sn_mlp_layer_opts o = {
        .hidden = width * sn_field_int(f, "hidden_layer_multiplier", 1, SN_MAX_WIDTH / width, 1)};
    o.activation = sn_field_choice(f, "activation", SN_NAMES("relu", "gelu"), 0)
                       ? SN_ACTIVATION_GELU
                       : SN_ACTIVATION_RELU;
    o.dropout = o.out_dropout = sn_field_fraction(f, "dropout");
    o.no_bias = !sn_field_flag(f, "bias", true);
    return o;
}

#define STACK_KEYS                                                                \
    "block_type", "reversible", "num_layers", "dim_model", "residual_norm_style", \
        "position_encoding_config", "feedforward_config"
#define CROSS "multi_head_config_cross"

static void read_stack(sn_fields f, sn_plans *all, sn_plan *s)
{
    sn_blocks_opts *o = &s->opts;
    o->decoder = sn_field_choice(f, "block_type", SN_NAMES("encoder", "decoder"), 0) == 1;
    const char *self = o->decoder ? "multi_head_config_masked" : "multi_head_config";
    if (!sn_field(f, "block_type")) /* a misspelling of it says more than its absence */
        sn_only_fields(f, SN_NAMES(STACK_KEYS, self, "multi_head_config_masked", CROSS));
    else
        sn_only_fields(f, SN_NAMES(STACK_KEYS, self, o->decoder ? CROSS : NULL));
    s->has_cross = o->decoder && !all->at[0].opts.decoder;
    sn_need_fields(f, SN_NAMES("block_type", "dim_model", self, "feedforward_config",
                               s->has_cross ? CROSS : NULL));

    o->reversible = sn_field_flag(f, "reversible", false);
    o->layers = sn_field_int(f, "num_layers", 1, SN_MAX_LAYERS, 1);
    o->width = sn_field_int(f, "dim_model", 1, SN_MAX_WIDTH, 1);
    o->pre_norm = sn_field_choice(f, "residual_norm_style", SN_NAMES("post", "pre"), 0) == 1;
    read_positions(sn_field_object(f, "position_encoding_config"), o);
    s->attention = read_attention(sn_field_object(f, self), o->width);
    s->mlp = read_mlp(sn_field_object(f, "feedforward_config"), o->width);
    if (!sn_field(f, CROSS))
        return;
    sn_attention_layer_opts cross = read_attention(sn_field_object(f, CROSS), o->width);
    if (s->has_cross)
        s->cross = cross;
    else /* xFormers requires the key, so it cannot be an error */
        all->notice = sn_format(
            f.cx, "%s." CROSS " is not used: with no encoder there is no memory to attend to",
            f.path);
}

sn_plans sn_parse_stacks(sn_ctx *cx, const char *json, int64_t length)
{
    json_t *list = sn_json_parse(cx, json, length);
    int64_t count = (int64_t)json_array_size(list);
    if (count < 1 || count > SN_MAX_LAYERS)
        sn_fail(cx, SN_ERR_FORMAT, "a config is a list of 1 to %d stacks, but this is %s",
                SN_MAX_LAYERS,
                json_is_array(list) ? sn_format(cx, "a list of %" PRId64, count)
                                    : sn_json_kind(list));
    sn_plans all = {.at = sn_array(cx, count, sizeof(sn_plan)), .count = count};
    for (int64_t i = 0; i < count && sn_ok(cx); i++)
        read_stack(
            sn_fields_of(cx, json_array_get(list, (size_t)i), sn_format(cx, "[%" PRId64 "]", i)),
            &all, &all.at[i]);
    return sn_ok(cx) ? all : (sn_plans){0};
}
