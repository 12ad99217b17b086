/* The KV cache, and attention through it. */
#include <sennit/generate.h>

#include "nn/kv_cache.h"

#include <math.h>

void sn_cache_forget(sn_cache *cache, int64_t row)
{
    cache->lengths[row] = 0;
    for (int64_t i = row; i < cache->capacity; i += cache->rows) {
        sn_release(cache->kv[i].keys);
        sn_release(cache->kv[i].values);
        sn_hold_state(&cache->kv[i].state, NULL);
        cache->kv[i] = (sn_kv){0};
    }
}

void sn_cache_rewind(sn_cache *cache, int64_t row, int64_t length)
{
    if (length == cache->lengths[row])
        return;
    cache->lengths[row] = length;
    for (int64_t layer = 0; layer < cache->next_layer; layer++) {
        sn_kv *kv = &cache->kv[layer * cache->rows + row];
        if (!kv->keys || kv->dropped > 0) {
            sn_cache_forget(cache, row);
            return;
        }
        kv->count = length;
    }
}

static void destroy_cache(void *object)
{
    sn_cache *cache = object;
    for (int64_t row = 0; row < cache->rows; row++) {
        sn_cache_forget(cache, row);
        sn_release(cache->turns[row].table);
    }
    sn_release(cache->kv);
}

sn_cache *sn_cache_new(sn_ctx *cx, int64_t rows)
{
    if (!sn_check_range(cx, "cache", "rows", rows, 1, INT32_MAX))
        return NULL;
    size_t row_bytes = 2 * sizeof(int64_t) + sizeof(sn_turns);
    sn_cache *cache = sn_alloc(cx, sizeof *cache + (size_t)rows * row_bytes, destroy_cache);
    if (!cache)
        return NULL;
    int64_t *counters = (int64_t *)(cache + 1);
    *cache = (sn_cache){.rows = rows, .lengths = counters, .adding = counters + rows};
    cache->turns = (sn_turns *)(cache->adding + rows);
    return cache;
}

sn_cache *sn_segment_cache(sn_ctx *cx, const sn_segment *segment, const sn_module *blocks)
{
    sn_cache *cache = sn_alloc(cx, sizeof *cache, NULL);
    if (cache)
        *cache = (sn_cache){.segment = segment, .blocks = blocks, .busy = true};
    return cache;
}

/* The positions of a row before its padding. mask: i32 [rows, T] */
static int64_t unpadded_length(const sn_tensor *mask, int64_t row)
{
    const int32_t *flags = (const int32_t *)mask->data + row * mask->stride[0];
    int64_t length = mask->shape.at[1];
    while (length > 0 && flags[(length - 1) * mask->stride[1]] == 0)
        length--;
    return length;
}

static bool check_call(sn_ctx *cx, const sn_cache *cache, const void *model, const sn_tensor *x,
                       const sn_tensor *mask)
{
    if (cx->recording || cx->mode.training)
        sn_fail(cx, SN_ERR_STATE, "cache: it needs recording and training off");
    if (cache->busy || (cache->model && cache->model != model))
        sn_fail(cx, SN_ERR_STATE, "cache: it belongs to another model, or its last use failed");
    if (x->shape.at[0] != cache->rows)
        sn_fail(cx, SN_ERR_SHAPE, "cache: it has %" PRId64 " rows, but the input has %" PRId64,
                cache->rows, x->shape.at[0]);
    if (mask && SN_SHAPED(cx, "cache", mask, SN_I32, SN_DIMS(cache->rows, x->shape.at[1])))
        sn_check_right_padded(cx, "cache", mask);
    return sn_ok(cx);
}

bool sn_cache_begin(sn_ctx *cx, sn_cache *cache, const void *model, const sn_tensor *x,
                    sn_tensor *mask, int64_t seq)
{
    if (!check_call(cx, cache, model, x, mask))
        return false;
    for (int64_t row = 0; row < cache->rows; row++) {
        cache->adding[row] = mask ? unpadded_length(mask, row) : x->shape.at[1];
        int64_t length = cache->lengths[row] + cache->adding[row];
        if (seq > 0 && length > seq)
            sn_fail(cx, SN_ERR_SHAPE,
                    "cache: a row would have %" PRId64
                    " positions, but the model takes at most %" PRId64,
                    length, seq);
    }
    cache->model = model;
    cache->next_layer = 0;
    cache->busy = sn_ok(cx);
    return sn_ok(cx);
}

void sn_cache_end(sn_ctx *cx, sn_cache *cache)
{
    for (int64_t row = 0; row < cache->rows; row++)
        cache->lengths[row] += cache->adding[row];
    cache->busy = !sn_ok(cx);
}

sn_tensor *sn_cache_positions(sn_ctx *cx, const sn_cache *cache, int64_t length)
{
    sn_tensor *positions = sn_tensor_new(cx, SN_I32, SN_DIMS(cache->rows, length), NULL);
    if (!positions)
        return NULL;
    for (int64_t row = 0; row < cache->rows; row++) {
        int32_t *position = (int32_t *)positions->data + row * length;
        for (int64_t t = 0; t < cache->adding[row]; t++)
            position[t] = (int32_t)(cache->lengths[row] + t);
    }
    return positions;
}

/* Attention */

static sn_tensor *span(sn_ctx *cx, const sn_tensor *x, int64_t first, int64_t count)
{
    return sn_view_slice(cx, x, SN_TIME_AXIS, first, count, 1);
}

/* One row of x [rows, heads, T, ...], without its padding; NULL for NULL. */
static sn_tensor *row_of(sn_ctx *cx, const sn_cache *cache, const sn_tensor *x, int64_t row)
{
    return x ? span(cx, sn_view_slice(cx, x, 0, row, 1, 1), 0, cache->adding[row]) : NULL;
}

/* The next layer's entries, [rows]; and zeros for its result, which is shaped like `q`. */
static sn_kv *begin_layer(sn_ctx *cx, sn_cache *cache, const sn_tensor *q, sn_tensor **y)
{
    int64_t first_entry = cache->next_layer * cache->rows;
    cache->next_layer++;
    sn_reserve(cx, &cache->kv, &cache->capacity, first_entry + cache->rows, sizeof(sn_kv));
    *y = sn_empty_heads(cx, sn_tensor_shape(q));
    sn_fill(cx, *y, 0);
    return sn_ok(cx) ? cache->kv + first_entry : NULL;
}

/* Replaces keys or values by a tensor with this much room, which starts with those that are kept.
 */
static void move_to_room(sn_ctx *cx, sn_tensor **held, sn_dims room, int64_t first, int64_t kept)
{
    sn_tensor *moved = sn_zeros(cx, room);
    if (kept > 0)
        sn_copy(cx, span(cx, moved, 0, kept), span(cx, *held, first, kept));
    SN_HOLD(*held, moved);
}

/* When an entry is full, it drops what no later query can see, and gets twice the room of the rest.
 * So under a sliding window it holds at most two windows, or one and the new keys. */
static void make_room(sn_ctx *cx, sn_kv *kv, sn_dims new_keys, int64_t sliding_window)
{
    int64_t more = new_keys.at[SN_TIME_AXIS];
    if (kv->count + more <= sn_tensor_dim(kv->keys, SN_TIME_AXIS))
        return;
    int64_t kept = sliding_window > 0 ? sn_imin(kv->count, sliding_window - 1) : kv->count;
    int64_t first = kv->count - kept;
    sn_dims room = sn_with_axis(new_keys, SN_TIME_AXIS, sn_imax(kept + more, 2 * kept));
    move_to_room(cx, &kv->keys, room, first, kept);
    move_to_room(cx, &kv->values, room, first, kept);
    kv->dropped += first;
    kv->count = kept;
}

static sn_tensor *softmax_row(sn_ctx *cx, sn_kv *kv, sn_qkv x, sn_rope rope,
                              const sn_attention_opts *opts)
{
    if (!x.k || !sn_ok(cx))
        return NULL;
    int64_t position = kv->dropped + kv->count;
    int64_t more = sn_tensor_dim(x.k, SN_TIME_AXIS);
    make_room(cx, kv, x.k->shape, opts->sliding_window);
    sn_copy(cx, span(cx, kv->keys, kv->count, more), sn_apply_rope(cx, x.k, rope, position));
    sn_copy(cx, span(cx, kv->values, kv->count, more), x.v);
    kv->count += more;

    sn_tensor *queries = sn_apply_rope(cx, x.q, rope, position);
    sn_tensor *keys = span(cx, kv->keys, 0, kv->count);
    sn_tensor *values = span(cx, kv->values, 0, kv->count);
    return sn_attention(cx, queries, keys, values, opts);
}

/* NULL if nothing turns. */
static const float *turns_at(sn_ctx *cx, sn_turns *latest, sn_rope rope, int64_t position)
{
    if (rope.channels == 0)
        return NULL;
    if (!latest->table || latest->position != position || !sn_same_rope(latest->rope, rope)) {
        SN_HOLD(latest->table, sn_rope_table(cx, rope, position));
        latest->rope = rope;
        latest->position = position;
    }
    return sn_floats(latest->table);
}

/* x: [rows, heads, 1, d], contiguous */
static float *heads_of_row(const sn_tensor *x, int64_t row)
{
    return sn_floats(x) + row * x->shape.at[1] * x->shape.at[3];
}

/* The usual case of decoding, in one kernel and with no views. */
static void softmax_of_one_position(sn_ctx *cx, sn_cache *cache, sn_kv *kv, int64_t row, sn_qkv x,
                                    sn_rope rope, const sn_attention_opts *opts, sn_tensor *y)
{
    const float *turns = turns_at(cx, &cache->turns[row], rope, kv->dropped + kv->count);
    make_room(cx, kv, sn_with_axis(x.k->shape, 0, 1), opts->sliding_window);
    if (!sn_ok(cx))
        return;
    kv->count++;
    int64_t width = x.q->shape.at[3];
    int64_t seen = sn_imin(kv->count, sn_int_or(opts->sliding_window, kv->count));
    int64_t unseen_floats = (kv->count - seen) * width;
    sn_single_query_args args = {
        .heads = x.q->shape.at[1],
        .key_heads = x.k->shape.at[1],
        .width = width,
        .count = seen,
        .scale = (float)sn_real_or(opts->scale, 1 / sqrt((double)width)),
        .q = heads_of_row(x.q, row),
        .k = heads_of_row(x.k, row),
        .v = heads_of_row(x.v, row),
        .y = heads_of_row(y, row),
        .keys = sn_floats(kv->keys) + unseen_floats,
        .values = sn_floats(kv->values) + unseen_floats,
        .cache_head = kv->keys->stride[1],
        .turns = turns,
        .channels = rope.channels,
        .halves = rope.halves,
    };
    cx->kernels->single_query(cx, &args);
}

sn_tensor *sn_cached_softmax(sn_ctx *cx, sn_cache *cache, sn_qkv x, sn_rope rope,
                             const sn_attention_opts *opts)
{
    sn_tensor *y;
    sn_kv *entries = begin_layer(cx, cache, x.q, &y);
    for (int64_t row = 0; entries && row < cache->rows; row++) {
        if (cache->adding[row] == 0)
            continue;
        if (x.q->shape.at[SN_TIME_AXIS] == 1) {
            softmax_of_one_position(cx, cache, &entries[row], row, x, rope, opts, y);
            continue;
        }
        sn_scope scope = sn_scope_open(cx);
        sn_qkv own = {.q = row_of(cx, cache, x.q, row),
                      .k = row_of(cx, cache, x.k, row),
                      .v = row_of(cx, cache, x.v, row)};
        sn_tensor *result = softmax_row(cx, &entries[row], own, rope, opts);
        sn_copy(cx, row_of(cx, cache, y, row), result);
        sn_scope_close(cx, scope);
    }
    return y;
}

/* A replay runs a stream's layers out of order, so they are told apart by their blocks. */
static int64_t number_in_stream(const sn_cache *cache, const sn_module *layer)
{
    int64_t number = 0;
    while (cache->blocks->children[number].module != layer->parent)
        number++;
    return number;
}

sn_tensor *sn_cached_linformer(sn_ctx *cx, sn_cache *cache, const sn_module *layer,
                               const sn_linformer_call *call)
{
    if (cache->segment)
        return sn_segment_attention(cx, cache->segment, number_in_stream(cache, layer), call);
    sn_tensor *y;
    sn_kv *entries = begin_layer(cx, cache, call->q, &y);
    for (int64_t row = 0; entries && row < cache->rows; row++) {
        if (cache->adding[row] == 0)
            continue;
        sn_scope scope = sn_scope_open(cx);
        sn_linformer_call own = *call;
        own.q = row_of(cx, cache, call->q, row);
        own.k = row_of(cx, cache, call->k, row);
        own.v = row_of(cx, cache, call->v, row);
        own.gate = row_of(cx, cache, call->gate, row);
        own.mask = NULL;
        sn_linformer_state after = {0};
        sn_tensor *result = sn_linformer(cx, &own, &entries[row].state, &after);
        sn_hold_state(&entries[row].state, &after);
        sn_copy(cx, row_of(cx, cache, y, row), result);
        sn_scope_close(cx, scope);
    }
    return y;
}
