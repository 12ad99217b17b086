/* From stacks to a spec. */
#include "models/stacks.h"

static bool same_embedding(const sn_blocks_opts *a, const sn_blocks_opts *b)
{
    return a->vocab == b->vocab && a->seq == b->seq && a->positions == b->positions &&
           a->embedding_dropout == b->embedding_dropout;
}

/* Does it leave alone the options that its stack sets? */
static bool attention_defers(const sn_attention_layer_opts *attention, int64_t width)
{
    bool same_width = attention->width == 0 || attention->width == width;
    return same_width && !attention->norm && !attention->residual && !attention->cross &&
           !attention->projections;
}

static bool branches_defer(const sn_stack_plan *stack)
{
    int64_t width = stack->opts.width;
    bool mlp_defers = (stack->mlp.width == 0 || stack->mlp.width == width) && !stack->mlp.norm &&
                      !stack->mlp.residual;
    return mlp_defers && attention_defers(&stack->attention, width) &&
           attention_defers(&stack->cross, width);
}

/* Why a stack cannot follow the others, or NULL. `leader` is the first stack of its body, and
 * `first` the first of all. */
static const char *conflict_of(sn_ctx *cx, const sn_stack_plan *stack, const sn_blocks_opts *leader,
                               const sn_blocks_opts *first)
{
    const sn_blocks_opts *opts = &stack->opts;
    const char *kind = opts->decoder ? "decoder" : "encoder";
    bool follows_encoder = opts->decoder && !first->decoder;
    bool has_embedding = !same_embedding(opts, &(sn_blocks_opts){0});
    if (!opts->decoder && leader->decoder)
        return "encoder stacks must come before decoder stacks";
    if (opts->reversible != leader->reversible)
        return sn_format(cx, "reversible and plain %s stacks cannot be mixed", kind);
    if (opts->width != first->width)
        return sn_format(cx, "its width is %" PRId64 ", but that of the first stack is %" PRId64,
                         opts->width, first->width);
    if (has_embedding && !same_embedding(opts, leader))
        return sn_format(
            cx, "its embedding differs from that of the first %s stack, which they share", kind);
    if (follows_encoder && !stack->has_cross)
        return "a decoder that follows an encoder needs cross attention";
    if (!follows_encoder && stack->has_cross)
        return "only a decoder that follows an encoder has cross attention";
    if (opts->reversible && stack->has_cross)
        return "a decoder with cross attention cannot be reversible";
    if (opts->share_projections && stack->attention.kind != SN_ATTENTION_LINFORMER)
        return "only the Linformer has projections to share";
    if (!branches_defer(stack))
        return "the stack sets the width, norm, residual, cross and projections of its branches";
    return NULL;
}

static const char *name_of(sn_ctx *cx, sn_stacks stacks, int64_t index)
{
    return stacks.count > 1 ? sn_format(cx, "[%" PRId64 "]", index) : "model";
}

static void check_ranges(sn_ctx *cx, const char *what, const sn_blocks_opts *opts)
{
    int64_t shortest = opts->positions == SN_POSITIONS_LEARNED ? 1 : 0;
    sn_check_range(cx, what, "layers", opts->layers, 1, SN_MAX_LAYERS);
    sn_check_range(cx, what, "vocab", opts->vocab, 0, SN_MAX_WIDTH);
    sn_check_range(cx, what, "positions", opts->positions, 0, SN_POSITIONS_SINE);
    sn_check_range(cx, what, "seq", opts->seq, shortest, SN_MAX_WIDTH);
    sn_check_fraction(cx, what, "embedding_dropout", opts->embedding_dropout);
}

/* Returns how many of the stacks belong to the first body. The rest are its decoder. */
static int64_t check_stacks(sn_ctx *cx, sn_stacks stacks)
{
    int64_t leader = 0;
    for (int64_t i = 0; i < stacks.count && sn_ok(cx); i++) {
        const sn_stack_plan *stack = &stacks.at[i];
        if (stack->opts.decoder && !stacks.at[leader].opts.decoder)
            leader = i;
        const char *what = name_of(cx, stacks, i);
        check_ranges(cx, what, &stack->opts);
        const char *conflict = conflict_of(cx, stack, &stacks.at[leader].opts, &stacks.at[0].opts);
        if (conflict)
            sn_fail(cx, SN_ERR_ARGUMENT, "%s: %s", what, conflict);
    }
    return leader > 0 ? leader : stacks.count;
}

static sn_layer_spec layer_of(sn_ctx *cx, const char *what, const sn_stack_plan *stack)
{
    sn_norm_place norm = stack->opts.pre_norm ? SN_NORM_BEFORE : SN_NORM_AFTER;
    bool residual = !stack->opts.reversible; /* a reversible stack does its own sums */

    sn_attention_layer_opts attention = stack->attention;
    attention.width = stack->opts.width;
    attention.norm = norm;
    attention.residual = residual;
    sn_mlp_layer_opts mlp = stack->mlp;
    mlp.width = stack->opts.width;
    mlp.norm = norm;
    mlp.residual = residual;
    sn_layer_spec layer = {.attention = sn_attention_spec_of(&attention),
                           .mlp = sn_mlp_spec_of(&mlp),
                           .has_cross = stack->has_cross};

    if (stack->has_cross) {
        sn_attention_layer_opts cross = stack->cross;
        cross.width = stack->opts.width;
        cross.norm = norm;
        cross.residual = residual;
        cross.cross = true;
        layer.cross = sn_attention_spec_of(&cross);
    }
    if (stack->opts.parallel) {
        sn_make_parallel(cx, what, &layer);
        sn_share_norm(&layer);
    }
    return layer;
}

static int64_t count_layers(sn_stacks stacks, int64_t first, int64_t end)
{
    int64_t count = 0;
    for (int64_t i = first; i < end; i++)
        count += stacks.at[i].opts.layers;
    return count;
}

/* Fills a body from the stacks `first` to `end` - 1. The first describes the embedding. */
static void fill_body(sn_ctx *cx, sn_body_spec *body, sn_stacks stacks, int64_t first, int64_t end)
{
    const sn_blocks_opts *leader = &stacks.at[first].opts;
    body->width = leader->width;
    body->reversible = leader->reversible;
    body->is_decoder = leader->decoder;
    body->embedding = (sn_embedding_spec){.vocab = leader->vocab,
                                          .seq = leader->seq,
                                          .positions = leader->positions,
                                          .dropout = leader->embedding_dropout};
    int64_t filled = 0;
    for (int64_t i = first; i < end; i++) {
        const sn_stack_plan *stack = &stacks.at[i];
        sn_layer_spec layer = layer_of(cx, name_of(cx, stacks, i), stack);
        for (int64_t within = 0; within < stack->opts.layers; within++) {
            layer.shares_projections = stack->opts.share_projections && within > 0;
            body->layers[filled++] = layer;
        }
    }
}

sn_spec *sn_spec_of_stacks(sn_ctx *cx, sn_stacks stacks)
{
    int64_t border = check_stacks(cx, stacks);
    if (!sn_ok(cx))
        return NULL;
    sn_spec *spec = sn_spec_new(cx, count_layers(stacks, 0, border),
                                count_layers(stacks, border, stacks.count));
    if (!spec)
        return NULL;
    fill_body(cx, &spec->body, stacks, 0, border);
    if (border < stacks.count)
        fill_body(cx, &spec->decoder, stacks, border, stacks.count);
    return sn_ok(cx) ? spec : NULL;
}

/* The tighter of two limits, where 0 is none. */
static int64_t tighter(int64_t a, int64_t b)
{
    if (a == 0 || b == 0)
        return sn_imax(a, b);
    return sn_imin(a, b);
}

static void set_unless_zero(sn_ctx *cx, sn_dict *config, const char *name, int64_t value)
{
    if (value != 0)
        sn_dict_set_int(cx, config, name, value);
}

void sn_summarise_stacks(sn_ctx *cx, sn_dict *config, const sn_spec *spec, const char *notice)
{
    if (!sn_ok(cx))
        return;
    int64_t seq = tighter(spec->body.embedding.seq, spec->decoder.embedding.seq);
    int64_t window = 0;
    for (int64_t i = 0; i < spec->layer_count; i++) {
        const sn_layer_spec *layer = &spec->layers[i];
        seq = tighter(seq, tighter(layer->attention.seq, layer->cross.seq));
        window = sn_imax(window, sn_imax(layer->attention.window, layer->cross.window));
    }
    set_unless_zero(cx, config, "width", spec->body.width);
    set_unless_zero(cx, config, "vocab", spec->body.embedding.vocab);
    set_unless_zero(cx, config, "seq", seq);
    set_unless_zero(cx, config, "window", window);
    if (notice)
        sn_dict_set_text(cx, config, "notice", notice);
}
