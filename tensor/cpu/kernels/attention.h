/* Softmax attention over all keys. */
#ifndef SN_KERNELS_ATTENTION_H
#define SN_KERNELS_ATTENTION_H

#include "tensor/cpu/kernels/softmax_tile.h"

/* The keys of a tile's head, from position `first` on. */
static keys keys_from(const query_tile *tile, int64_t first)
{
    const sn_attention_args *args = tile->args;
    int64_t head = tile->head / (args->heads / args->key_heads);
    return (keys){
        .k = head_matrix(args->k, tile->batch, head, first),
        .v = head_matrix(args->v, tile->batch, head, first),
        .dk = head_matrix(args->dk, tile->batch, head, first),
        .dv = head_matrix(args->dv, tile->batch, head, first),
        .count = args->keys - first,
        .id = args->first_key + first,
        .seen_from =
            args->causal ? first - tile->first - (args->keys - args->queries) : SEEN_BY_ALL,
        .mask = args->mask ? args->mask + tile->batch * args->keys + first : NULL,
    };
}

static int64_t first_key_seen(const query_tile *tile)
{
    const sn_attention_args *args = tile->args;
    if (args->sliding_window == 0)
        return 0;
    int64_t own_key = tile->first + args->keys - args->queries; /* of the tile's first query */
    return sn_imax(own_key - args->sliding_window + 1, 0);
}

/* An item is one tile of one head of one sample. */
static void attention_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const sn_attention_args *args = job;
    int64_t tiles = sn_ceil_div(args->queries, TILE);
    for (int64_t item = begin; item < end; item++) {
        int64_t first = item % tiles * TILE;
        int64_t count = sn_imin(TILE, args->queries - first);
        int64_t head = item / tiles; /* counted over all samples */
        query_tile tile =
            open_tile(args, head / args->heads, head % args->heads, first, count, scratch);
        keys seen = keys_from(&tile, first_key_seen(&tile));
        run_tile(&tile, &seen, 1);
    }
}

static void attention(sn_ctx *cx, const sn_attention_args *args)
{
    sn_parallel(cx, attention_tiles, args,
                args->batch * args->heads * sn_ceil_div(args->queries, TILE), 1,
                tile_scratch(args));
}

/* Going backwards a task is one key head of one sample, so that it owns their gradients. */
static void clear_key_gradients(const sn_attention_args *args, int64_t task)
{
    int64_t batch = task / args->key_heads;
    int64_t head = task % args->key_heads;
    int64_t width = args->width;
    for (int64_t j = 0; j < args->keys; j++) {
        float *dk = head_row(args->dk, batch, head, j);
        float *dv = head_row(args->dv, batch, head, j);
        for (int64_t i = 0; i < width; i += LANES) {
            vstore_n(dk + i, splat(0), width - i);
            vstore_n(dv + i, splat(0), width - i);
        }
    }
}

static void attention_backward_head(const void *job, int64_t task, int64_t end, float *scratch)
{
    const sn_attention_args *args = job;
    int64_t tiles = args->heads / args->key_heads * sn_ceil_div(args->queries, TILE);
    clear_key_gradients(args, task);
    attention_tiles(args, task * tiles, end * tiles, scratch);
}

static void attention_backward(sn_ctx *cx, const sn_attention_args *args)
{
    sn_parallel(cx, attention_backward_head, args, args->batch * args->key_heads, 1,
                tile_scratch(args));
}

#endif
