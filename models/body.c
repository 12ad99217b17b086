/* Building a body from its spec, and running it. */
#include "models/body.h"

#include "nn/kv_cache.h"
#include "nn/packing.h"
#include "tensor/mapped.h"

#include <math.h>

#define SINE_BASE 10000

/* Adds one layer to the stack, and returns its attention. `previous` is that of the layer before.
 */
static sn_module *add_block(sn_ctx *cx, sn_source source, sn_module *blocks, int64_t width,
                            const sn_layer_spec *layer, sn_module *previous)
{
    sn_scope scope = sn_scope_open(cx);
    const char *name = sn_format(cx, "%" PRId64, blocks->child_count);
    const sn_norm_spec *input_norm = layer->shares_norm ? &layer->input_norm : NULL;
    sn_module *block = layer->parallel
                           ? sn_parallel_block_build(cx, source, blocks, name, width, input_norm)
                           : sn_sequential_new(cx, blocks, name);
    sn_module *projections = layer->shares_projections ? previous : NULL;
    sn_module *attention =
        sn_attention_build(cx, source, block, "attn", &layer->attention, projections);
    if (layer->has_cross)
        sn_attention_build(cx, source, block, "cross", &layer->cross, NULL);
    sn_mlp_build(cx, source, block, "mlp", &layer->mlp);
    if (block)
        block->complete = true;
    sn_scope_close(cx, scope);
    return attention;
}

sn_body sn_body_build(sn_ctx *cx, sn_source source, sn_module *owner, const sn_body_spec *spec)
{
    sn_body body = {
        .width = spec->width, .layer_count = spec->layer_count, .embedding = spec->embedding};
    if (!sn_has_bounded_state(spec) || sn_has_positional_weights(spec))
        body.max_length = spec->embedding.seq;
    if (spec->embedding.vocab > 0) {
        sn_embedding_layer_opts table = {.vocab = spec->embedding.vocab, .width = spec->width};
        body.tokens = sn_embedding_build(cx, source, owner, "tokens", table, SN_BY_ROWS);
    }
    if (spec->embedding.positions == SN_POSITIONS_LEARNED) {
        sn_embedding_layer_opts table = {.vocab = spec->embedding.seq, .width = spec->width};
        body.positions = sn_embedding_build(cx, source, owner, "positions", table, SN_UNSHARDED);
    }
    if (spec->embedding.segments > 0) {
        sn_embedding_layer_opts table = {.vocab = spec->embedding.segments, .width = spec->width};
        body.segments = sn_embedding_build(cx, source, owner, "segments", table, SN_UNSHARDED);
    }
    if (spec->embedding.has_norm)
        body.norm =
            sn_norm_build(cx, source, owner, "embedding_norm", spec->width, spec->embedding.norm);
    body.blocks = spec->reversible ? sn_reversible_new(cx, owner, "blocks")
                                   : sn_sequential_new(cx, owner, "blocks");
    sn_module *attention = NULL;
    for (int64_t i = 0; i < spec->layer_count && sn_ok(cx); i++) {
        sn_layer_spec layer = spec->layers[i];
        layer.attention.narrows =
            i == spec->layer_count - 1 && !spec->reversible && !layer.parallel;
        attention = add_block(cx, source, body.blocks, spec->width, &layer, attention);
    }
    if (body.blocks)
        body.blocks->complete = true;
    return body;
}

/* Channels 2i and 2i + 1 are the sine and cosine of t / 10000^(2i / width). That is the pair (0, 1)
 * as rotary positions turn it, with the sign of the sine put right. Returns [length, width], for
 * the positions from `first` on. */
static sn_tensor *sine_positions(sn_ctx *cx, int64_t first, int64_t length, int64_t width)
{
    int64_t even = sn_round_up(width, 2);
    sn_tensor *pair = sn_tensor_new(cx, SN_F32, SN_DIMS(2), (float[]){-1, 1});
    sn_tensor *pairs = sn_view_expand(cx, pair, SN_DIMS(even / 2, 2));
    sn_tensor *signs = sn_view_reshape(cx, pairs, SN_DIMS(even)); /* -1, 1, -1, 1, ... */
    sn_tensor *upright = sn_view_expand(cx, sn_relu(cx, signs), SN_DIMS(length, even));
    sn_rotary_opts rotary = {.offset = first, .base = pow(SINE_BASE, (double)even / (double)width)};
    sn_tensor *turned = sn_mul(cx, sn_rotary(cx, upright, &rotary), signs);
    return sn_view_slice(cx, turned, 1, 0, width, 1);
}

/* Each row of a cache goes on from its own position. Returns [B, length, width]. */
static sn_tensor *positions_by_row(sn_ctx *cx, const sn_body *body, int64_t length,
                                   const sn_cache *cache)
{
    if (body->positions)
        return sn_forward(cx, body->positions, sn_cache_positions(cx, cache, length), NULL);
    sn_tensor **rows = sn_array(cx, cache->rows, sizeof(sn_tensor *));
    for (int64_t row = 0; rows && row < cache->rows; row++)
        rows[row] = sine_positions(cx, cache->lengths[row], length, body->width);
    return sn_stack(cx, (sn_tensors){.count = cache->rows, .at = rows}, 0);
}

/* What is added for each position: [length, width], or [B, length, width]. */
static sn_tensor *position_vectors(sn_ctx *cx, const sn_body *body, int64_t length,
                                   const sn_cache *cache)
{
    if (cache && !cache->segment)
        return positions_by_row(cx, body, length, cache);
    int64_t first = cache ? cache->segment->first : 0;
    if (!body->positions)
        return sine_positions(cx, first, length, body->width);
    return sn_slice(cx, sn_module_param(cx, body->positions, "weight"), 0, first, first + length,
                    1);
}

/* Without SN_TOKEN_TYPES, every token is of the first. */
static sn_tensor *segment_vectors(sn_ctx *cx, const sn_body *body, const sn_tensor *ids,
                                  const sn_forward_opts *opts)
{
    if (!opts || !sn_dict_kind(opts->extras, SN_TOKEN_TYPES))
        return sn_select(cx, sn_module_param(cx, body->segments, "weight"), 0, 0);
    sn_tensor *segments = sn_dict_tensor(cx, opts->extras, SN_TOKEN_TYPES);
    if (!SN_SHAPED(cx, "embedding", segments, SN_I32, ids->shape))
        return NULL;
    return sn_forward(cx, body->segments, segments, NULL);
}

/* `at_positions` is what the positions add, or NULL. */
static sn_tensor *embed_with(sn_ctx *cx, const sn_body *body, sn_tensor *ids,
                             sn_tensor *at_positions, const sn_forward_opts *opts)
{
    sn_tensor *x = body->tokens ? sn_forward(cx, body->tokens, ids, NULL) : ids;
    if (body->embedding.scale != 0)
        x = sn_scale(cx, x, body->embedding.scale);
    if (body->segments)
        x = sn_add(cx, x, segment_vectors(cx, body, ids, opts));
    if (at_positions)
        x = sn_add(cx, x, at_positions);
    if (body->norm)
        x = sn_forward(cx, body->norm, x, NULL);
    return sn_drop_tokens(cx, x, body->embedding.dropout, opts);
}

static sn_tensor *embed(sn_ctx *cx, const sn_body *body, sn_tensor *x, const sn_forward_opts *opts)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *at_positions = NULL;
    if (body->embedding.positions != SN_POSITIONS_NONE)
        at_positions = position_vectors(cx, body, x->shape.at[1], opts ? opts->cache : NULL);
    return sn_scope_keep(cx, scope, embed_with(cx, body, x, at_positions, opts));
}

sn_tensor *sn_embed_at(sn_ctx *cx, const sn_body *body, sn_tensor *ids, sn_tensor *positions,
                       int64_t length, const sn_forward_opts *opts)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *at_positions = NULL;
    if (body->embedding.positions != SN_POSITIONS_NONE)
        at_positions = sn_embedding(cx, position_vectors(cx, body, length, NULL), positions);
    return sn_scope_keep(cx, scope, embed_with(cx, body, ids, at_positions, opts));
}

static bool takes_as_ids(const sn_body *body, const sn_tensor *x)
{
    return body->tokens && x->dtype == SN_I32 && x->shape.rank == 2;
}

bool sn_check_body_input(sn_ctx *cx, const sn_body *body, const sn_tensor *x)
{
    bool is_vectors = x->dtype == SN_F32 && x->shape.rank == 3 && x->shape.at[2] == body->width;
    int64_t seq = body->max_length;
    if (!is_vectors && !takes_as_ids(body, x))
        sn_fail(cx, SN_ERR_SHAPE, "the input is %s %s, but must be %sf32 [B,T,%" PRId64 "]",
                sn_dtype_name(x->dtype), SN_SHOW(x->shape), body->tokens ? "i32 [B,T] or " : "",
                body->width);
    else if (seq > 0 && x->shape.at[1] > seq)
        sn_fail(cx, SN_ERR_SHAPE,
                "the input has %" PRId64 " positions, but the model takes at most %" PRId64,
                x->shape.at[1], seq);
    return sn_ok(cx);
}

/* A cache gives each layer only the new positions, and a user's layer may need the earlier ones. */
static bool begin_decoding(sn_ctx *cx, const sn_body *body, const sn_tensor *x,
                           const sn_forward_opts *opts)
{
    const char *added = sn_added_layer(cx, body->blocks);
    return SN_CHECK(cx, !added, SN_ERR_UNSUPPORTED,
                    "cache: a KV cache holds nothing for the added layer \"blocks.%s\"; give the "
                    "model whole sequences, as sn_generate() does",
                    added) &&
           sn_cache_begin(cx, opts->cache, body, x, opts->mask, body->max_length);
}

/* Runs the blocks on the embedding x, and fills `states`. */
static sn_tensor *run_keeping_states(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                                     const sn_forward_opts *opts, sn_tensor **states)
{
    sn_module *blocks = body->blocks;
    sn_tensor **outputs = sn_array(cx, blocks->child_count, sizeof(sn_tensor *));
    if (!outputs)
        return NULL;
    sn_tensor *y = blocks->stack == SN_REVERSIBLE_STACK
                       ? sn_run_reversible_stack(cx, blocks, x, opts, outputs)
                       : sn_run_plain_stack(cx, blocks, x, opts, outputs);
    sn_locate_error(cx, blocks);

    states[0] = x;
    int64_t filled = 1;
    for (int64_t i = 0; filled < body->layer_count; i++)
        if (!blocks->children[i].added)
            states[filled++] = outputs[i];
    return y;
}

sn_tensor *sn_body_states(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                          const sn_forward_opts *opts, sn_tensor **states)
{
    if (!sn_check_body_input(cx, body, x))
        return NULL;
    if (body->tokens && !sn_check_mapped(cx, sn_module_param(cx, body->tokens, "weight")))
        return NULL;
    sn_cache *cache = opts ? opts->cache : NULL;
    bool decodes = cache && !cache->segment;
    if (decodes && !begin_decoding(cx, body, x, opts))
        return NULL;

    bool replaces_embedding = body->tokens && !takes_as_ids(body, x);
    if (!replaces_embedding)
        x = embed(cx, body, x, opts);
    cx->decoding = decodes;
    if (states)
        x = run_keeping_states(cx, body, x, opts, states);
    else
        x = sn_forward(cx, body->blocks, x, opts);
    cx->decoding = false;
    if (decodes)
        sn_cache_end(cx, cache);
    return x;
}

sn_tensor *sn_body_forward(sn_ctx *cx, const sn_body *body, sn_tensor *x,
                           const sn_forward_opts *opts)
{
    sn_scope scope = sn_scope_open(cx);
    return sn_scope_keep(cx, scope, sn_body_states(cx, body, x, opts, NULL));
}
