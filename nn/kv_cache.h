/* The KV cache: what attention layers remember between the calls of a generation. */
#ifndef SN_NN_KV_CACHE_H
#define SN_NN_KV_CACHE_H

#include "nn/module.h"

/* The keys and values of one row in one layer, each [1, key heads, slots + room, d]. The
 * Linformer's slots come first, and then the exact ones of `count` positions, from `first` on. */
typedef struct sn_kv {
    sn_tensor *keys, *values;
    int64_t first, count;
} sn_kv;

struct sn_cache {
    int64_t rows;
    int64_t *lengths; /* [rows]: the positions seen before this call */
    int64_t *adding;  /* [rows]: those that this call adds */
    const void *model;
    sn_kv *kv; /* [layers, rows] */
    int64_t capacity;
    int64_t next_layer; /* layers take their entries in the order in which they run */
    bool busy;          /* a call has begun and not ended, or it failed */
};

/* Around the forward pass of a model on x [rows, T, ...]. `seq` is the model's length, or 0 if it
 * has no limit. */
bool sn_cache_begin(sn_ctx *cx, sn_cache *cache, const void *model, const sn_tensor *x,
                    sn_tensor *mask, int64_t seq);
void sn_cache_end(sn_ctx *cx, sn_cache *cache);

/* The position of each of the call's inputs, as i32 [rows, length]; 0 for padding. */
sn_tensor *sn_cache_positions(sn_ctx *cx, const sn_cache *cache, int64_t length);

/* Empties one row. */
void sn_cache_forget(sn_cache *cache, int64_t row);

typedef struct sn_qkv {
    sn_tensor *q;     /* [B, heads, T, d] */
    sn_tensor *k, *v; /* [B, key heads, S, d] */
} sn_qkv;

typedef struct sn_cached_layer {
    int64_t window;        /* 0 for softmax attention */
    sn_tensor *e, *f;      /* [slots, seq], or NULL */
    sn_rotary_opts rotary; /* none if it has no channels */
} sn_cached_layer;

/* The next layer's causal attention, over what it remembers and the new keys and values, which are
 * not yet rotated. Returns [rows, heads, T, d], with zeros for padding. */
sn_tensor *sn_cached_attention(sn_ctx *cx, sn_cache *cache, const sn_cached_layer *layer, sn_qkv x);

#endif
