/* The KV cache, and attention through it. */
#include <sennit/generate.h>

#include "nn/kv_cache.h"

#define TIME_AXIS 2 /* of queries, keys and values */

void sn_cache_forget(sn_cache *cache, int64_t row)
{
    cache->lengths[row] = 0;
    for (int64_t i = row; i < cache->capacity; i += cache->rows) {
        sn_release(cache->kv[i].keys);
        sn_release(cache->kv[i].values);
        cache->kv[i] = (sn_kv){0};
    }
}

static void destroy_cache(void *object)
{
    sn_cache *cache = object;
    for (int64_t row = 0; row < cache->rows; row++)
        sn_cache_forget(cache, row);
    sn_release(cache->kv);
}

sn_cache *sn_cache_new(sn_ctx *cx, int64_t rows)
{
    if (!sn_check_range(cx, "cache", "rows", rows, 1, INT32_MAX))
        return NULL;
    size_t counter_bytes = 2 * (size_t)rows * sizeof(int64_t);
    sn_cache *cache = sn_alloc(cx, sizeof *cache + counter_bytes, destroy_cache);
    if (!cache)
        return NULL;
    int64_t *counters = (int64_t *)(cache + 1);
    *cache = (sn_cache){.rows = rows, .lengths = counters, .adding = counters + rows};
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
    return sn_view_slice(cx, x, TIME_AXIS, first, count, 1);
}

static int64_t slots_of(const sn_cached_layer *layer)
{
    return sn_tensor_dim(layer->e, 0);
}

/* Replaces keys or values, of which `used` positions are filled, by a tensor of that shape. */
static void enlarge(sn_ctx *cx, sn_tensor **held, int64_t used, sn_dims shape)
{
    sn_tensor *larger = sn_zeros(cx, shape);
    if (*held)
        sn_copy(cx, span(cx, larger, 0, used), span(cx, *held, 0, used));
    SN_HOLD(*held, larger);
}

/* Appends new keys and values. The Linformer has room for two chunks from the start, and softmax
 * attention doubles its room. */
static void append(sn_ctx *cx, sn_kv *kv, const sn_cached_layer *layer, sn_tensor *keys,
                   sn_tensor *values)
{
    int64_t used = slots_of(layer) + kv->count;
    int64_t more = sn_tensor_dim(keys, TIME_AXIS);
    if (!sn_ok(cx))
        return;
    if (used + more > sn_tensor_dim(kv->keys, TIME_AXIS)) {
        int64_t room =
            layer->window ? slots_of(layer) + 2 * layer->window : sn_imax(used + more, 2 * used);
        sn_dims shape = sn_with_axis(keys->shape, TIME_AXIS, room);
        enlarge(cx, &kv->keys, used, shape);
        enlarge(cx, &kv->values, used, shape);
    }
    sn_copy(cx, span(cx, kv->keys, used, more), keys);
    sn_copy(cx, span(cx, kv->values, used, more), values);
    kv->count += more;
}

/* Projects the older of two full chunks, which starts at position `first`, into the slots, and
 * moves the newer into its place. `held` is the keys with E, or the values with F. */
static void fold_chunk(sn_ctx *cx, sn_tensor *held, sn_tensor *projection, int64_t first,
                       int64_t window)
{
    int64_t slots = sn_tensor_dim(projection, 0);
    sn_tensor *older = span(cx, held, slots, window);
    if (slots > 0) {
        sn_tensor *columns = sn_view_slice(cx, projection, 1, first, window, 1);
        sn_accumulate(cx, span(cx, held, 0, slots), sn_matmul(cx, columns, older), 1);
    }
    sn_copy(cx, older, span(cx, held, slots + window, window));
}

/* How many of the `wanted` positions the cache can take now. The Linformer holds two chunks. */
static int64_t make_room(sn_ctx *cx, sn_kv *kv, const sn_cached_layer *layer, int64_t wanted)
{
    if (layer->window == 0)
        return wanted;
    if (kv->count == 2 * layer->window) {
        fold_chunk(cx, kv->keys, layer->e, kv->first, layer->window);
        fold_chunk(cx, kv->values, layer->f, kv->first, layer->window);
        kv->first += layer->window;
        kv->count -= layer->window;
    }
    return sn_imin(wanted, 2 * layer->window - kv->count);
}

/* The attention of the newest queries over all that is held. */
static sn_tensor *attend_held(sn_ctx *cx, const sn_kv *kv, int64_t slots, sn_tensor *queries)
{
    bool slots_are_empty = kv->first == 0;
    int64_t start = slots_are_empty ? slots : 0;
    int64_t count = slots + kv->count - start;
    sn_tensor *keys = span(cx, kv->keys, start, count);
    sn_tensor *values = span(cx, kv->values, start, count);
    return sn_attention(cx, queries, keys, values, &(sn_attention_opts){.causal = true});
}

/* One row's new positions, into y [1, heads, T, d]. */
static void attend_row(sn_ctx *cx, sn_kv *kv, const sn_cached_layer *layer, sn_qkv x, sn_tensor *y)
{
    int64_t total = sn_tensor_dim(y, TIME_AXIS);
    int64_t done = 0;
    while (done < total && sn_ok(cx)) {
        sn_scope scope = sn_scope_open(cx);
        int64_t count = make_room(cx, kv, layer, total - done);
        append(cx, kv, layer, span(cx, x.k, done, count), span(cx, x.v, done, count));
        sn_tensor *result = attend_held(cx, kv, slots_of(layer), span(cx, x.q, done, count));
        sn_copy(cx, span(cx, y, done, count), result);
        sn_scope_close(cx, scope);
        done += count;
    }
}

/* One row of x [rows, heads, T, d], without its padding. */
static sn_tensor *row_of(sn_ctx *cx, const sn_cache *cache, const sn_tensor *x, int64_t row)
{
    return span(cx, sn_view_slice(cx, x, 0, row, 1, 1), 0, cache->adding[row]);
}

sn_tensor *sn_cached_attention(sn_ctx *cx, sn_cache *cache, const sn_cached_layer *layer, sn_qkv x)
{
    int64_t first_entry = cache->next_layer * cache->rows;
    cache->next_layer++;
    sn_reserve(cx, &cache->kv, &cache->capacity, first_entry + cache->rows, sizeof(sn_kv));
    sn_tensor *y = sn_empty_heads(cx, sn_tensor_shape(x.q));
    sn_fill(cx, y, 0);

    for (int64_t row = 0; row < cache->rows && sn_ok(cx); row++) {
        sn_scope scope = sn_scope_open(cx);
        sn_qkv own = {.q = row_of(cx, cache, x.q, row),
                      .k = row_of(cx, cache, x.k, row),
                      .v = row_of(cx, cache, x.v, row)};
        if (layer->rotary.channels > 0) {
            sn_rotary_opts rotary = layer->rotary;
            rotary.offset = cache->lengths[row];
            own.q = sn_rotary(cx, own.q, &rotary);
            own.k = sn_rotary(cx, own.k, &rotary);
        }
        attend_row(cx, &cache->kv[first_entry + row], layer, own, row_of(cx, cache, y, row));
        sn_scope_close(cx, scope);
    }
    return y;
}
