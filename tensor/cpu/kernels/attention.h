/* Softmax attention over all keys. */
#ifndef SN_KERNELS_ATTENTION_H
#define SN_KERNELS_ATTENTION_H

#include "tensor/cpu/kernels/softmax_tile.h"

#define ENOUGH_TASKS 64    /* for the backward pass, which cuts a key head's work to get so many */
#define BLOCKS_PER_VISIT 4 /* the fewest blocks of keys that make it worth opening a tile again */

static int64_t queries_in(const sn_attention_args *args, int64_t batch)
{
    return args->counts ? args->counts[2 * batch] : args->queries;
}

static int64_t keys_in(const sn_attention_args *args, int64_t batch)
{
    return args->counts ? args->counts[2 * batch + 1] : args->keys;
}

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
        .count = keys_in(args, tile->batch) - first,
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

static void clear_head_rows(sn_heads x, int64_t batch, int64_t head, int64_t first, int64_t end,
                            int64_t width)
{
    for (int64_t row = first; row < end; row++)
        for (int64_t i = 0; i < width; i += LANES)
            vstore_n(head_row(x, batch, head, row) + i, splat(0), width - i);
}

/* Which queries a tile has, without its arrays. Tiles are numbered by sample, head and position. */
static query_tile locate_tile(const sn_attention_args *args, int64_t number)
{
    int64_t tiles = sn_ceil_div(args->queries, TILE);
    int64_t head = number / tiles; /* counted over all samples */
    query_tile tile = {.args = args,
                       .batch = head / args->heads,
                       .head = head % args->heads,
                       .first = number % tiles * TILE};
    tile.count = sn_imax(sn_imin(TILE, queries_in(args, tile.batch) - tile.first), 0);
    return tile;
}

static void clear_absent_queries(const query_tile *tile, sn_heads x)
{
    int64_t end = sn_imin(tile->first + TILE, tile->args->queries);
    clear_head_rows(x, tile->batch, tile->head, tile->first + tile->count, end, tile->args->width);
}

static void attention_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const sn_attention_args *args = job;
    for (int64_t number = begin; number < end; number++) {
        query_tile tile = locate_tile(args, number);
        clear_absent_queries(&tile, args->y);
        if (tile.count == 0)
            continue;
        tile = open_tile(args, tile.batch, tile.head, tile.first, tile.count, scratch);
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

/* Backwards, a tile adds to the gradients of its queries and of every key that it sees. So a key
 * head's tiles are dealt into P pieces, and its blocks of keys into P groups, and in round r piece
 * p visits group p + r. No two tasks of a round then touch the same gradient, and since P depends
 * on the shapes alone, the bits do not depend on the threads. */
typedef struct backward_round {
    const sn_attention_args *args;
    int64_t pieces, number;
} backward_round;

static int64_t pieces_of_key_head(const sn_attention_args *args)
{
    int64_t seen =
        args->sliding_window > 0 ? sn_imin(args->sliding_window, args->keys) : args->keys;
    int64_t wanted = sn_ceil_div(ENOUGH_TASKS, sn_imax(args->batch * args->key_heads, 1));
    return sn_imax(sn_imin(wanted, seen / (BLOCKS_PER_VISIT * TILE)), 1);
}

/* One past the last key that a tile sees. */
static int64_t end_of_keys_seen(const query_tile *tile)
{
    const sn_attention_args *args = tile->args;
    int64_t end = keys_in(args, tile->batch);
    if (!args->causal)
        return end;
    return sn_imin(end, tile->first + tile->count + args->keys - args->queries);
}

static void visit_group(const backward_round *round, query_tile tile, int64_t group, float *scratch)
{
    const sn_attention_args *args = round->args;
    int64_t first = first_key_seen(&tile);
    int64_t end = end_of_keys_seen(&tile);
    int64_t skipped = first / TILE / round->pieces * round->pieces; /* blocks before the window */
    int64_t block = skipped + group;
    if (tile.count == 0 || (round->number > 0 && block * TILE >= end))
        return;
    tile = open_tile(args, tile.batch, tile.head, tile.first, tile.count, scratch);
    begin_backward(&tile);
    if (round->number > 0)
        pack(tile.result, TILE, sn_transposed(tile_rows(&tile, args->dq)), args->width, tile.count);
    for (; block * TILE < end; block += round->pieces) {
        int64_t start = sn_imax(block * TILE, first);
        keys seen = keys_from(&tile, start);
        seen.count = sn_imin((block + 1) * TILE, end) - start;
        for_blocks(&tile, seen, attend_backward);
    }
    write_result(&tile, args->dq);
}

static void clear_group(const backward_round *round, int64_t key_head, int64_t group)
{
    const sn_attention_args *args = round->args;
    int64_t batch = key_head / args->key_heads;
    int64_t head = key_head % args->key_heads;
    for (int64_t first = group * TILE; first < args->keys; first += round->pieces * TILE) {
        int64_t end = sn_imin(first + TILE, args->keys);
        clear_head_rows(args->dk, batch, head, first, end, args->width);
        clear_head_rows(args->dv, batch, head, first, end, args->width);
    }
}

/* An item is one piece of one key head of one sample. */
static void backward_pieces(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const backward_round *round = job;
    const sn_attention_args *args = round->args;
    int64_t tiles = args->heads / args->key_heads * sn_ceil_div(args->queries, TILE);
    for (int64_t item = begin; item < end; item++) {
        int64_t key_head = item / round->pieces; /* counted over all samples */
        int64_t piece = item % round->pieces;
        int64_t group = (piece + round->number) % round->pieces;
        if (round->number == 0)
            clear_group(round, key_head, group);
        for (int64_t i = piece; i < tiles; i += round->pieces) {
            query_tile tile = locate_tile(args, key_head * tiles + i);
            if (round->number == 0)
                clear_absent_queries(&tile, args->dq);
            visit_group(round, tile, group, scratch);
        }
    }
}

static void attention_backward(sn_ctx *cx, const sn_attention_args *args)
{
    backward_round round = {.args = args, .pieces = pieces_of_key_head(args)};
    for (; round.number < round.pieces; round.number++)
        sn_parallel(cx, backward_pieces, &round, args->batch * args->key_heads * round.pieces, 1,
                    tile_scratch(args));
}

#endif
