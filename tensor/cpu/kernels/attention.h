/* Softmax attention over all keys. */
#ifndef SN_KERNELS_ATTENTION_H
#define SN_KERNELS_ATTENTION_H

#include "tensor/cpu/kernels/softmax_tile.h"

/* The keys of a tile's head, from position `first` on. */
static keys keys_from(const queries *t, int64_t first)
{
    const sn_attention_args *a = t->args;
    int64_t head = t->head / (a->heads / a->key_heads);
    return (keys){
        .k = head_matrix(a->k, t->batch, head, first),
        .v = head_matrix(a->v, t->batch, head, first),
        .dk = head_matrix(a->dk, t->batch, head, first),
        .dv = head_matrix(a->dv, t->batch, head, first),
        .count = a->keys - first,
        .id = first,
        .seen_from = a->causal ? first - t->first - (a->keys - a->queries) : SEEN_BY_ALL,
        .mask = a->mask ? a->mask + t->batch * a->keys + first : NULL,
    };
}

/* An item is one tile of one head of one sample. */
static void attention_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const sn_attention_args *a = job;
    int64_t tiles = sn_ceil_div(a->queries, TILE);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item % tiles * TILE, head = item / tiles;
        queries t = open_tile(a, head / a->heads, head % a->heads, first,
                              sn_imin(TILE, a->queries - first), scratch);
        keys all = keys_from(&t, 0);
        run_tile(&t, &all, 1);
    }
}

static void attention(sn_ctx *cx, const sn_attention_args *a)
{
    sn_parallel(cx, attention_tiles, a, a->batch * a->heads * sn_ceil_div(a->queries, TILE), 1,
                tile_scratch(a));
}

/* Going backwards a task is one key head of one sample, so that it owns their gradients. */
static void clear_key_gradients(const sn_attention_args *a, int64_t task)
{
    int64_t batch = task / a->key_heads, head = task % a->key_heads, width = a->width;
    for (int64_t j = 0; j < a->keys; j++) {
        float *dk = head_row(a->dk, batch, head, j), *dv = head_row(a->dv, batch, head, j);
        for (int64_t i = 0; i < width; i += LANES) {
            vstore_n(dk + i, splat(0), width - i);
            vstore_n(dv + i, splat(0), width - i);
        }
    }
}

static void attention_backward_head(const void *job, int64_t task, int64_t end, float *scratch)
{
    const sn_attention_args *a = job;
    int64_t tiles = a->heads / a->key_heads * sn_ceil_div(a->queries, TILE);
    clear_key_gradients(a, task);
    attention_tiles(a, task * tiles, end * tiles, scratch);
}

static void attention_backward(sn_ctx *cx, const sn_attention_args *a)
{
    sn_parallel(cx, attention_backward_head, a, a->batch * a->key_heads, 1, tile_scratch(a));
}

#endif
