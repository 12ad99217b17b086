#include "models/body.h"

#include "nn/cache.h"
#include "nn/layers.h"

#include <math.h>

static void add_block(sn_ctx *cx, sn_module *blocks, const sn_plan *stack, sn_module **sharing)
{
    sn_scope scope = sn_scope_open(cx);
    const char *name = sn_format(cx, "%" PRId64, blocks->child_count);
    sn_attention_layer_opts self = stack->attention, cross = stack->cross;
    sn_mlp_layer_opts mlp = stack->mlp;
    self.width = cross.width = mlp.width = stack->opts.width;
    self.projections = *sharing;
    cross.cross = true;
    sn_module *block;
    if (stack->opts.parallel) { /* the block takes over the attention's norm */
        block = sn_parallel_block_new(cx, blocks, name,
                                      &(sn_norm_layer_opts){self.width, self.eps, self.rms});
        self.eps = mlp.eps = 0;
        self.rms = mlp.rms = false;
    } else {
        block = sn_sequential_new(cx, blocks, name);
        self.norm = cross.norm = mlp.norm = stack->opts.pre_norm ? SN_NORM_BEFORE : SN_NORM_AFTER;
        self.residual = cross.residual = mlp.residual = !stack->opts.reversible;
    }

    sn_module *attention = sn_attention_layer_new(cx, block, "attn", &self);
    if (stack->opts.share_projections)
        *sharing = attention;
    if (stack->has_cross)
        sn_attention_layer_new(cx, block, "cross", &cross);
    sn_mlp_layer_new(cx, block, "mlp", &mlp);
    sn_scope_close(cx, scope);
}

void sn_body_build(sn_ctx *cx, sn_body *body, sn_module *owner, const sn_plan *stacks,
                   int64_t count)
{
    const sn_blocks_opts *first = &stacks[0].opts;
    *body = (sn_body){.positions = first->positions,
                      .width = first->width,
                      .seq = first->seq,
                      .dropout = first->embedding_dropout};
    if (first->vocab)
        body->tokens = sn_cut_embedding_new(
            cx, owner, "tokens",
            (sn_embedding_layer_opts){.vocab = first->vocab, .width = first->width}, SN_BY_ROWS);
    if (first->positions == SN_POSITIONS_LEARNED)
        body->table = sn_embedding_layer_new(
            cx, owner, "positions",
            &(sn_embedding_layer_opts){.vocab = first->seq, .width = first->width});
    body->blocks = (first->reversible ? sn_reversible_new : sn_sequential_new)(cx, owner, "blocks");
    for (const sn_plan *stack = stacks; stack < stacks + count; stack++) {
        sn_module *sharing = NULL;
        for (int64_t i = 0; i < stack->opts.layers && sn_ok(cx); i++)
            add_block(cx, body->blocks, stack, &sharing);
    }
}

/* Channels 2i and 2i + 1 are the sine and cosine of t / 10000^(2i / width): the pair (0, 1) as
 * rotary positions turn it, with the sign of the sine put right. */
static sn_tensor *sine_positions(sn_ctx *cx, int64_t length, int64_t width)
{
    int64_t even = sn_round_up(width, 2);
    sn_tensor *pairs = sn_view_expand(cx, sn_tensor_new(cx, SN_F32, SN_DIMS(2), (float[]){-1, 1}),
                                      SN_DIMS(even / 2, 2));
    sn_tensor *signs = sn_view_reshape(cx, pairs, SN_DIMS(even));
    sn_tensor *upright = sn_view_expand(cx, sn_relu(cx, signs), SN_DIMS(length, even));
    sn_tensor *turned =
        sn_rotary(cx, upright, &(sn_rotary_opts){.base = pow(10000, (double)even / (double)width)});
    return sn_view_slice(cx, sn_mul(cx, turned, signs), 1, 0, width, 1);
}

/* The positions of each input. With a cache, every row has its own. */
static sn_tensor *positions_of(sn_ctx *cx, const sn_body *body, int64_t length,
                               const sn_cache *cache)
{
    int64_t needed = length;
    for (int64_t row = 0; cache && row < cache->rows; row++)
        needed = sn_imax(needed, cache->lengths[row] + cache->taking[row]);
    sn_tensor *table = body->table ? sn_module_param(cx, body->table, "weight")
                                   : sine_positions(cx, needed, body->width);
    return cache ? sn_embedding(cx, table, sn_cache_positions(cx, cache, length))
                 : sn_slice(cx, table, 0, 0, length, 1);
}

static sn_tensor *embed(sn_ctx *cx, const sn_body *body, sn_tensor *x, const sn_cache *cache)
{
    int64_t length = x->shape.at[1];
    if (body->tokens)
        x = sn_forward(cx, body->tokens, x, NULL);
    if (body->positions)
        x = sn_add(cx, x, positions_of(cx, body, length, cache));
    return sn_dropout(cx, x, body->dropout);
}

sn_tensor *sn_body_forward(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                           const sn_forward_opts *opts)
{
    bool ids = body->tokens && x->dtype == SN_I32 && x->shape.rank == 2;
    if (!ids && (x->dtype != SN_F32 || x->shape.rank != 3 || x->shape.at[2] != body->width))
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "the input is %s %s, but must be %sf32 [B,T,%" PRId64 "]",
                         sn_dtype_name(x->dtype), SN_SHOW(x->shape),
                         body->tokens ? "i32 [B,T] or " : "", body->width);
    if (body->seq && x->shape.at[1] > body->seq)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "the input has %" PRId64
                         " positions, but the model takes at most %" PRId64,
                         x->shape.at[1], body->seq);
    sn_cache *cache = opts ? opts->cache : NULL;
    if (cache && !sn_cache_begin(cx, cache, body, x, opts->mask, body->seq))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    if (ids || !body->tokens)
        x = sn_scope_keep(cx, scope, embed(cx, body, x, cache));
    x = sn_forward(cx, body->blocks, x, opts);
    if (cache)
        sn_cache_end(cx, cache);
    return sn_scope_keep(cx, scope, x);
}

static int64_t least_given(int64_t a, int64_t b)
{
    return a && b ? sn_imin(a, b) : a + b;
}

static int64_t window_of(const sn_attention_layer_opts *a)
{
    return a->causal && a->kind >= SN_ATTENTION_LINFORMER
               ? sn_int_or(a->window, sn_default_window(a->seq))
               : 0;
}

void sn_describe_stacks(sn_ctx *cx, sn_dict *config, sn_plans stacks)
{
    int64_t seq = 0, window = 0;
    for (const sn_plan *s = stacks.at; s < stacks.at + stacks.count; s++) {
        seq =
            least_given(least_given(seq, s->opts.seq), least_given(s->attention.seq, s->cross.seq));
        window = sn_imax(window, sn_imax(window_of(&s->attention), window_of(&s->cross)));
    }
    const char *names[] = {"width", "vocab", "seq", "window"};
    int64_t values[] = {stacks.at->opts.width, stacks.at->opts.vocab, seq, window};
    for (int i = 0; i < SN_LENGTH(names); i++)
        if (values[i])
            sn_dict_set_int(cx, config, names[i], values[i]);
    if (stacks.notice)
        sn_dict_set_text(cx, config, "notice", stacks.notice);
}
