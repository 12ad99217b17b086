#include <sennit/generate.h>

#include "nn/cache.h"

void sn_cache_forget(sn_cache *cache, int64_t row)
{
    cache->lengths[row] = 0;
    for (int64_t i = row; i < cache->capacity; i += cache->rows) {
        sn_release(cache->memories[i].sides[0]);
        sn_release(cache->memories[i].sides[1]);
        cache->memories[i] = (sn_memory){0};
    }
}

static void destroy_cache(void *object)
{
    sn_cache *cache = object;
    for (int64_t row = 0; row < cache->rows; row++)
        sn_cache_forget(cache, row);
    sn_release(cache->memories);
}

sn_cache *sn_cache_new(sn_ctx *cx, int64_t rows)
{
    if (!sn_check_range(cx, "cache", "rows", rows, 1, INT32_MAX))
        return NULL;
    sn_cache *cache =
        sn_alloc(cx, sizeof *cache + 2 * (size_t)rows * sizeof(int64_t), destroy_cache);
    if (cache)
        *cache = (sn_cache){.rows = rows,
                            .lengths = (int64_t *)(cache + 1),
                            .taking = (int64_t *)(cache + 1) + rows};
    return cache;
}

bool sn_cache_begin(sn_ctx *cx, sn_cache *cache, const void *model, const sn_tensor *x,
                    sn_tensor *mask, int64_t seq)
{
    int64_t length = x->shape.at[1];
    if (!SN_CHECK(cx, !cx->recording && !cx->mode.training, SN_ERR_STATE,
                  "cache: it needs recording and training off") ||
        !SN_CHECK(cx, !cache->busy && (!cache->model || cache->model == model), SN_ERR_STATE,
                  "cache: it belongs to another model, or its last use failed") ||
        !SN_CHECK(cx, x->shape.at[0] == cache->rows, SN_ERR_SHAPE,
                  "cache: it has %" PRId64 " rows, but the input has %" PRId64, cache->rows,
                  x->shape.at[0]) ||
        (mask && (!SN_SHAPED(cx, "cache", mask, SN_I32, SN_DIMS(cache->rows, length)) ||
                  !sn_check_right_padded(cx, "cache", mask))))
        return false;
    for (int64_t row = 0; row < cache->rows; row++) {
        int64_t taking = length;
        while (
            mask && taking > 0 &&
            !((const int32_t *)mask->data)[row * mask->stride[0] + (taking - 1) * mask->stride[1]])
            taking--;
        cache->taking[row] = taking;
        if (seq && cache->lengths[row] + taking > seq)
            sn_fail(cx, SN_ERR_SHAPE,
                    "cache: a row would have %" PRId64
                    " positions, but the model takes at most %" PRId64,
                    cache->lengths[row] + taking, seq);
    }
    cache->model = model;
    cache->next_layer = 0;
    return cache->busy = sn_ok(cx);
}

void sn_cache_end(sn_ctx *cx, sn_cache *cache)
{
    for (int64_t row = 0; row < cache->rows; row++)
        cache->lengths[row] += cache->taking[row];
    cache->busy = !sn_ok(cx);
}

sn_tensor *sn_cache_positions(sn_ctx *cx, const sn_cache *cache, int64_t length)
{
    sn_tensor *positions = sn_tensor_new(cx, SN_I32, SN_DIMS(cache->rows, length), NULL);
    for (int64_t row = 0; positions && row < cache->rows; row++)
        for (int64_t i = 0; i < cache->taking[row]; i++)
            ((int32_t *)positions->data)[row * length + i] = (int32_t)(cache->lengths[row] + i);
    return positions;
}

static sn_tensor *span(sn_ctx *cx, const sn_tensor *x, int64_t first, int64_t count)
{
    return sn_view_slice(cx, x, 2, first, count, 1);
}

static int64_t rank_of(const sn_cached_layer *layer)
{
    return sn_tensor_dim(layer->projections[0], 0);
}

/* The Linformer has room for two chunks from the start. Softmax attention doubles its room. */
static void make_room(sn_ctx *cx, sn_memory *m, const sn_cached_layer *layer, const sn_tensor *k,
                      int64_t more)
{
    int64_t used = rank_of(layer) + m->held;
    if (used + more <= sn_tensor_dim(m->sides[0], 2))
        return;
    int64_t room =
        layer->window ? rank_of(layer) + 2 * layer->window : sn_imax(used + more, 2 * used);
    for (int side = 0; side < 2; side++) {
        sn_tensor *larger = sn_zeros(cx, sn_with_axis(k->shape, 2, room));
        if (m->sides[side])
            sn_copy(cx, span(cx, larger, 0, used), span(cx, m->sides[side], 0, used));
        SN_HOLD(m->sides[side], larger);
    }
}

/* Adds the older of two full chunks to the slots, and moves the newer into its place. */
static void fold(sn_ctx *cx, sn_memory *m, const sn_cached_layer *layer)
{
    int64_t rank = rank_of(layer), chunk = layer->window;
    for (int side = 0; side < 2; side++) {
        sn_tensor *older = span(cx, m->sides[side], rank, chunk);
        if (rank > 0)
            sn_accumulate(
                cx, span(cx, m->sides[side], 0, rank),
                sn_matmul(cx, sn_view_slice(cx, layer->projections[side], 1, m->first, chunk, 1),
                          older),
                1);
        sn_copy(cx, older, span(cx, m->sides[side], rank + chunk, chunk));
    }
    m->first += chunk;
    m->held -= chunk;
}

/* One row's new positions. The Linformer takes them up to the end of a chunk at a time. */
static void attend_row(sn_ctx *cx, sn_memory *m, const sn_cached_layer *layer,
                       sn_tensor *const *qkv, sn_tensor *y)
{
    int64_t rank = rank_of(layer), total = sn_tensor_dim(y, 2);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t done = 0, count; done < total && sn_ok(cx);
         done += count, sn_scope_close(cx, scope)) {
        if (layer->window && m->held == 2 * layer->window)
            fold(cx, m, layer);
        count = layer->window ? sn_imin(total - done, 2 * layer->window - m->held) : total;
        make_room(cx, m, layer, qkv[1], count);
        for (int side = 0; side < 2; side++)
            sn_copy(cx, span(cx, m->sides[side], rank + m->held, count),
                    span(cx, qkv[1 + side], done, count));
        m->held += count;

        int64_t skipped = m->first > 0 ? 0 : rank,
                seen = rank + m->held - skipped; /* empty slots are left out */
        sn_copy(cx, span(cx, y, done, count),
                sn_attention(
                    cx, span(cx, qkv[0], done, count), span(cx, m->sides[0], skipped, seen),
                    span(cx, m->sides[1], skipped, seen), &(sn_attention_opts){.causal = true}));
    }
}

sn_tensor *sn_cached_attention(sn_ctx *cx, sn_cache *cache, const sn_cached_layer *layer,
                               sn_tensor *q, sn_tensor *k, sn_tensor *v)
{
    int64_t first = cache->next_layer++ * cache->rows;
    sn_tensor *y = sn_empty_heads(cx, sn_tensor_shape(q));
    sn_fill(cx, y, 0);
    sn_reserve(cx, &cache->memories, &cache->capacity, first + cache->rows, sizeof(sn_memory));
    sn_scope scope = sn_scope_open(cx);
    for (int64_t row = 0; row < cache->rows && sn_ok(cx); row++, sn_scope_close(cx, scope)) {
        sn_tensor *own[] = {q, k, v, y};
        for (int i = 0; i < 4; i++)
            own[i] = span(cx, sn_view_slice(cx, own[i], 0, row, 1, 1), 0, cache->taking[row]);
        for (int i = 0; i < 2 && layer->rotary; i++) {
            sn_rotary_opts turn = *layer->rotary;
            turn.offset = cache->lengths[row];
            own[i] = sn_rotary(cx, own[i], &turn);
        }
        attend_row(cx, &cache->memories[first + row], layer, own, own[3]);
    }
    return y;
}
