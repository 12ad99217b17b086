/* What attention layers remember between the calls of a generation. */
#ifndef SN_NN_CACHE_H
#define SN_NN_CACHE_H

#include "nn/module.h"

/* Of one row in one layer. The keys and the values are [1, G, rank + room, d]: the Linformer's
 * slots, and then the exact ones of the positions from `first` on. */
typedef struct sn_memory {
    sn_tensor *sides[2];
    int64_t first, held;
} sn_memory;

struct sn_cache {
    int64_t rows;
    int64_t *lengths; /* of each row before this call */
    int64_t *taking;  /* how many positions of each row this call adds */
    const void *model;
    sn_memory *memories; /* [layers, rows] */
    int64_t capacity, next_layer;
    bool busy; /* a call has begun and not ended, or it failed */
};

/* Around the forward pass of a model, whose length is `seq`, or 0 if it has no limit. */
bool sn_cache_begin(sn_ctx *cx, sn_cache *cache, const void *model, const sn_tensor *x,
                    sn_tensor *mask, int64_t seq);
void sn_cache_end(sn_ctx *cx, sn_cache *cache);

/* The position of each of the call's inputs, as i32 [B, length]; 0 for padding. */
sn_tensor *sn_cache_positions(sn_ctx *cx, const sn_cache *cache, int64_t length);

void sn_cache_forget(sn_cache *cache, int64_t row);

typedef struct sn_cached_layer {
    int64_t window; /* 0 for softmax attention */
    sn_tensor *projections[2];
    const sn_rotary_opts *rotary; /* or NULL */
} sn_cached_layer;

/* The next layer's causal attention, over what it remembers and the new keys and values. */
sn_tensor *sn_cached_attention(sn_ctx *cx, sn_cache *cache, const sn_cached_layer *layer,
                               sn_tensor *q, sn_tensor *k, sn_tensor *v);

#endif
