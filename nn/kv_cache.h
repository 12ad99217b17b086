/* The KV cache: what attention layers remember between the calls of a generation. */
#ifndef SN_NN_KV_CACHE_H
#define SN_NN_KV_CACHE_H

#include "autograd/stream.h"
#include "nn/module.h"

/* What one layer remembers of one row. */
typedef struct sn_kv {
    /* Softmax attention: [1, key heads, room, d], of which `count` positions are filled. */
    sn_tensor *keys, *values;
    int64_t count;
    int64_t dropped; /* the positions before those, which a sliding window has passed */

    sn_linformer_state state; /* the causal Linformer, whose state does not grow */
} sn_kv;

/* RoPE's table for one position, which most layers of a model share. */
typedef struct sn_turns {
    sn_rope rope;
    int64_t position;
    sn_tensor *table; /* [2, channels], or NULL */
} sn_turns;

struct sn_cache {
    int64_t rows;
    int64_t *lengths; /* [rows]: the positions seen before this call */
    int64_t *adding;  /* [rows]: those that this call adds */
    const void *model;
    sn_kv *kv; /* [layers, rows] */
    int64_t capacity;
    sn_turns *turns;    /* [rows]: the latest of each */
    int64_t next_layer; /* layers take their entries in the order in which they run */
    bool busy;          /* a call has begun and not ended, or it failed */

    /* If this is set, the cache has no rows, and leads the layers to the states of a stream. */
    const sn_segment *segment;
    const sn_module *blocks; /* the stack whose children are the stream's layers */
};

/* A cache for one run of a segment of a stream, in the current scope. */
sn_cache *sn_segment_cache(sn_ctx *cx, const sn_segment *segment, const sn_module *blocks);

/* Around the forward pass of a model on x [rows, T, ...]. `seq` is the model's length, or 0 if it
 * has no limit. */
bool sn_cache_begin(sn_ctx *cx, sn_cache *cache, const void *model, const sn_tensor *x,
                    sn_tensor *mask, int64_t seq);
void sn_cache_end(sn_ctx *cx, sn_cache *cache);

/* The position of each of the call's inputs, as i32 [rows, length]; 0 for padding. */
sn_tensor *sn_cache_positions(sn_ctx *cx, const sn_cache *cache, int64_t length);

/* Empties one row. */
void sn_cache_forget(sn_cache *cache, int64_t row);

/* Takes a row back to its first `length` positions, or empties it if a layer cannot go back. */
void sn_cache_rewind(sn_cache *cache, int64_t row, int64_t length);

typedef struct sn_qkv {
    sn_tensor *q;     /* [B, heads, T, d] */
    sn_tensor *k, *v; /* [B, key heads, S, d] */
} sn_qkv;

/* The next layer's causal attention, over what it remembers and the new keys and values, which are
 * not yet rotated. These return [rows, heads, T, d], with zeros for padding. */
sn_tensor *sn_cached_softmax(sn_ctx *cx, sn_cache *cache, sn_qkv x, sn_rope rope,
                             const sn_attention_opts *opts);
sn_tensor *sn_cached_linformer(sn_ctx *cx, sn_cache *cache, const sn_module *layer,
                               const sn_linformer_call *call);

#endif
