/* The heart of both attentions: a tile of queries takes in keys, block by block, under a running
 * softmax. Scores are held as [key, query], so that a vector spans queries: the softmax then needs
 * no sums across lanes, and the micro-kernel reads keys and values where they lie.
 *
 * The queries are scaled as they are packed, so that a score is the binary logarithm of its weight.
 */
#ifndef SN_KERNELS_SOFTMAX_TILE_H
#define SN_KERNELS_SOFTMAX_TILE_H

#include "tensor/cpu/kernels/dropout.h"
#include "tensor/cpu/kernels/product.h"
#include "tensor/cpu/kernels/rotary.h"

#define TILE ((int64_t)64) /* queries in a tile, and the most keys in a block */

typedef struct query_tile {
    const sn_attention_args *args;
    int64_t batch, head, first, count; /* which queries */
    uint64_t drop_key;
    int64_t padded; /* the head's width, in whole vectors */

    float *max;    /* [TILE]: the largest score so far; backwards, the softmax's log sum */
    float *total;  /* [TILE]: the sum of 2^(score - max) so far; backwards, sum(y dy) */
    float *q, *dy; /* [width, TILE] */
    float *result; /* [width, TILE]: y, or backwards dq */
    float *scores, *dscores; /* [TILE keys, TILE] */
    float *q_rows, *dy_rows; /* [TILE, padded] */
} query_tile;

/* Keys and values, with their gradients when going backwards. Columns are contiguous. */
typedef struct keys {
    sn_matrix k, v, dk, dv;
    int64_t count;
    int64_t id;          /* of the first, for dropout */
    int64_t seen_from;   /* key j is seen by the queries of the tile from seen_from + j on */
    const int32_t *mask; /* or NULL */
} keys;

#define SEEN_BY_ALL (-SN_MAX_ELEMENTS)

/* The floats of a tile's arrays: two vectors, two of scores, and five as wide as a head. */
static int64_t tile_scratch(const sn_attention_args *args)
{
    return TILE * (2 + 2 * TILE + 5 * sn_round_up(args->width, LANES));
}

static sn_matrix head_matrix(sn_heads x, int64_t batch, int64_t head, int64_t first_row)
{
    float *data = x.data ? head_row(x, batch, head, first_row) : NULL;
    return (sn_matrix){.data = data, .row = x.row, .column = 1};
}

static sn_matrix tile_rows(const query_tile *tile, sn_heads x)
{
    return head_matrix(x, tile->batch, tile->head, tile->first);
}

static float *tile_log_sums(const query_tile *tile)
{
    const sn_attention_args *args = tile->args;
    int64_t head = tile->batch * args->heads + tile->head; /* counted over all samples */
    return args->log_sums + head * args->queries + tile->first;
}

static void pack_queries(const query_tile *tile, sn_heads q)
{
    pack(tile->q, TILE, sn_transposed(tile_rows(tile, q)), tile->args->width, tile->count);
    float factor = (float)(tile->args->scale * M_LOG2E);
    for (int64_t j = 0; j < tile->args->width; j++)
        for (int64_t i = 0; i < tile->count; i += LANES)
            vstore(tile->q + j * TILE + i, vload(tile->q + j * TILE + i) * factor);
}

static void clear_result(const query_tile *tile)
{
    memset(tile->result, 0, (size_t)(TILE * tile->args->width) * sizeof(float));
}

static query_tile open_tile(const sn_attention_args *args, int64_t batch, int64_t head,
                            int64_t first, int64_t count, float *scratch)
{
    query_tile tile = {.args = args,
                       .batch = batch,
                       .head = head,
                       .first = first,
                       .count = count,
                       .padded = sn_round_up(args->width, LANES)};
    tile.drop_key =
        sn_hash(sample_key(args->drop, batch), (uint64_t)(args->drop.shard_offset + head));
    tile.max = scratch;
    tile.total = tile.max + TILE;
    tile.scores = tile.total + TILE;
    tile.q = tile.scores + TILE * TILE;
    tile.result = tile.q + TILE * tile.padded;
    tile.dscores = tile.result + TILE * tile.padded;
    tile.dy = tile.dscores + TILE * TILE;
    tile.q_rows = tile.dy + TILE * tile.padded;
    tile.dy_rows = tile.q_rows + TILE * tile.padded;

    pack_queries(&tile, args->q);
    clear_result(&tile);
    return tile;
}

/* c (+)= a b over the queries from `from` on, where b and c are [..., TILE]. */
static void multiply_queries(const query_tile *tile, int64_t from, int64_t m, int64_t k,
                             sn_matrix a, const float *b, float *c, bool add)
{
    multiply(&(product){.m = m,
                        .n = sn_round_up(tile->count, LANES) - from,
                        .k = k,
                        .a = a,
                        .b = b + from,
                        .b_row = TILE,
                        .b_panel = PANEL,
                        .c = c + from,
                        .c_row = TILE,
                        .base = add ? c + from : NULL});
}

/* Hides each key from the queries whose sliding window has passed it. */
static void hide_behind_window(const query_tile *tile, const keys *block)
{
    int64_t first_blind = block->seen_from + tile->args->sliding_window; /* to the first key */
    for (int64_t j = 0; j < block->count && first_blind + j < tile->count; j++) {
        int64_t seeing = sn_imax(first_blind + j, 0);
        for (int64_t i = seeing / LANES * LANES; i < tile->count; i += LANES) {
            float *s = tile->scores + j * TILE + i;
            vstore(s, vselect(vfirst(sn_imax(seeing - i, 0)), vload(s), splat(-INFINITY)));
        }
    }
}

/* Scores a block, and returns the first vector of queries that sees any of it. */
static int64_t score(const query_tile *tile, const keys *block)
{
    int64_t from = sn_imax(block->seen_from, 0) / LANES * LANES;
    multiply_queries(tile, from, block->count, tile->args->width, block->k, tile->q, tile->scores,
                     false);
    for (int64_t j = 0; j < block->count; j++) {
        bool is_padding = block->mask && !block->mask[j];
        int64_t hidden = is_padding ? TILE : block->seen_from + j; /* from so many queries */
        for (int64_t i = from; i < hidden && i < tile->count; i += LANES) {
            float *s = tile->scores + j * TILE + i;
            vstore(s, vselect(vfirst(hidden - i), splat(-INFINITY), vload(s)));
        }
    }
    if (tile->args->sliding_window > 0)
        hide_behind_window(tile, block);
    return from;
}

INLINE vec tile_drop_factors(const query_tile *tile, const keys *block, int64_t key, int64_t query)
{
    uint64_t row_key = sn_hash(tile->drop_key, (uint64_t)(block->id + key));
    return drop_factors(tile->args->drop.rate, row_key,
                        tile->args->first_query + tile->first + query);
}

/* Hands the keys to `step` in blocks. Those on the causal diagonal are half as long, so that less
 * of the hidden triangle is computed. */
static void for_blocks(const query_tile *tile, keys rest,
                       void (*step)(const query_tile *, const keys *))
{
    while (rest.count > 0 && rest.seen_from < tile->count) {
        keys block = rest;
        bool on_diagonal = rest.seen_from + TILE > 1;
        block.count = sn_imin(on_diagonal ? TILE / 2 : TILE, rest.count);
        block.count = sn_imin(block.count, tile->count - rest.seen_from);
        step(tile, &block);
        if (block.count == rest.count)
            return;

        sn_matrix *arrays[] = {&rest.k, &rest.v, &rest.dk, &rest.dv};
        for (int i = 0; i < SN_LENGTH(arrays) && arrays[i]->data; i++)
            *arrays[i] = sn_submatrix(*arrays[i], block.count, 0);
        rest.count -= block.count;
        rest.id += block.count;
        rest.seen_from += block.count;
        if (rest.mask)
            rest.mask += block.count;
    }
}

/* Forwards */

static void begin_forward(const query_tile *tile)
{
    for (int64_t i = 0; i < TILE; i += LANES) {
        vstore(tile->max + i,
               splat(-FLT_MAX)); /* finite, so a query that sees no key gets no NaN */
        vstore(tile->total + i, splat(0));
    }
}

/* Of one vector of queries. Two maxima run side by side, since each waits for its last result. */
INLINE vec largest_score(const float *scores, int64_t count, vec so_far)
{
    vec odd = vload(scores + (count - 1) * TILE);
    for (int64_t j = 0; j + 1 < count; j += 2) {
        so_far = vmax(vload(scores + j * TILE), so_far);
        odd = vmax(vload(scores + (j + 1) * TILE), odd);
    }
    return vmax(odd, so_far);
}

static void drop_weights(const query_tile *tile, const keys *block, int64_t from, float *weights)
{
    for (int64_t j = 0; j < block->count; j++)
        for (int64_t i = from; i < tile->count; i += LANES)
            vstore(weights + j * TILE + i,
                   vload(weights + j * TILE + i) * tile_drop_factors(tile, block, j, i));
}

/* One step of the online softmax: what was summed under the old maximum is rescaled to the new. */
static void attend(const query_tile *tile, const keys *block)
{
    int64_t from = score(tile, block);
    int64_t width = tile->args->width;
    int64_t count = block->count;
    for (int64_t i = from; i < tile->count; i += LANES) {
        float *scores = tile->scores + i;
        float *result = tile->result + i;
        vec max = largest_score(scores, count, vload(tile->max + i));
        vec rescale = vexp2(vload(tile->max + i) - max);
        vec total = splat(0);
        for (int64_t j = 0; j < count; j++) {
            vec weight = vexp2(vload(scores + j * TILE) - max);
            total += weight;
            vstore(scores + j * TILE, weight);
        }
        vstore(tile->max + i, max);
        vstore(tile->total + i, vfma(vload(tile->total + i), rescale, total));
        for (int64_t j = 0; j < width; j++)
            vstore(result + j * TILE, vload(result + j * TILE) * rescale);
    }
    if (tile->args->drop.rate > 0)
        drop_weights(tile, block, from, tile->scores);
    multiply_queries(tile, from, width, count, sn_transposed(block->v), tile->scores, tile->result,
                     true);
}

static void write_result(const query_tile *tile, sn_heads to)
{
    int64_t width = tile->args->width;
    transpose(tile_rows(tile, to).data, to.row, width, tile->result, TILE, width, tile->count);
}

static void end_forward(const query_tile *tile)
{
    for (int64_t i = 0; i < tile->count; i += LANES) {
        vec total = vload(tile->total + i);
        vec inverse_total = vkeep(total != 0, 1 / total);
        vec log_sum = vload(tile->max + i) + vlog(total) * (float)M_LOG2E;
        log_sum = vselect(total != 0, log_sum, splat(INFINITY));
        vstore_n(tile_log_sums(tile) + i, log_sum, tile->count - i);
        for (int64_t j = 0; j < tile->args->width; j++)
            vstore(tile->result + j * TILE + i, vload(tile->result + j * TILE + i) * inverse_total);
    }
    write_result(tile, tile->args->y);
}

/* Backwards. With p the probabilities: ds = scale p (dy v' - sum(y dy)), dq = ds k, dk = ds' q and
 * dv = p' dy. */

static void pack_query_rows(const query_tile *tile, sn_heads q)
{
    const sn_attention_args *args = tile->args;
    pack(tile->q_rows, tile->padded, tile_rows(tile, q), tile->count, args->width);
    for (int64_t i = 0; args->mask && i < tile->count; i++)
        if (tile->max[i] == INFINITY) /* it saw no key, so it is padding and may hold anything */
            memset(tile->q_rows + i * tile->padded, 0, (size_t)tile->padded * sizeof(float));
}

static void begin_backward(const query_tile *tile)
{
    const sn_attention_args *args = tile->args;
    float *y = tile->q_rows; /* which is free until below */
    pack(y, TILE, sn_transposed(tile_rows(tile, args->y)), args->width, tile->count);
    pack(tile->dy, TILE, sn_transposed(tile_rows(tile, args->dy)), args->width, tile->count);
    for (int64_t i = 0; i < tile->count; i += LANES) {
        vec total = splat(0);
        for (int64_t j = 0; j < args->width; j++)
            total = vfma(vload(y + j * TILE + i), vload(tile->dy + j * TILE + i), total);
        vstore(tile->total + i, total);
        vstore(tile->max + i, vload_n(tile_log_sums(tile) + i, tile->count - i));
    }
    pack_query_rows(tile, args->q);
    pack(tile->dy_rows, tile->padded, tile_rows(tile, args->dy), tile->count, args->width);
}

/* gradient [key, width] += weights [key, query] rows [query, width] */
static void add_to_keys(const query_tile *tile, int64_t from, int64_t count, float *weights,
                        const float *rows, sn_matrix gradient)
{
    multiply(&(product){.m = count,
                        .n = tile->args->width,
                        .k = tile->count - from,
                        .a = {.data = weights + from, .row = TILE, .column = 1},
                        .b = rows + from * tile->padded,
                        .b_row = tile->padded,
                        .b_panel = PANEL,
                        .c = gradient.data,
                        .c_row = gradient.row,
                        .base = gradient.data});
}

static void attend_backward(const query_tile *tile, const keys *block)
{
    int64_t from = score(tile, block);
    int64_t width = tile->args->width;
    int64_t count = block->count;
    float scale = tile->args->scale;
    bool drops = tile->args->drop.rate > 0;
    multiply_queries(tile, from, count, width, block->v, tile->dy, tile->dscores, false);
    for (int64_t i = from; i < tile->count; i += LANES) {
        float *scores = tile->scores + i;
        float *dscores = tile->dscores + i;
        vec log_sum = vload(tile->max + i);
        vec total = vload(tile->total + i);
        for (int64_t j = 0; j < count; j++) {
            vec p = vexp2(vload(scores + j * TILE) - log_sum);
            vec factor = drops ? tile_drop_factors(tile, block, j, i) : splat(1);
            vstore(dscores + j * TILE, p * scale * vfma(vload(dscores + j * TILE), factor, -total));
            vstore(scores + j * TILE, p * factor);
        }
    }
    multiply_queries(tile, from, width, count, sn_transposed(block->k), tile->dscores, tile->result,
                     true);
    add_to_keys(tile, from, count, tile->dscores, tile->q_rows, block->dk);
    add_to_keys(tile, from, count, tile->scores, tile->dy_rows, block->dv);
}

/* Runs one tile over its lists of keys, in the direction that the arguments ask for. */
static void run_tile(const query_tile *tile, const keys *lists, int count)
{
    bool backwards = tile->args->dy.data != NULL;
    if (backwards) {
        begin_backward(tile);
        for (int i = 0; i < count; i++)
            for_blocks(tile, lists[i], attend_backward);
        write_result(tile, tile->args->dq);
    } else {
        begin_forward(tile);
        for (int i = 0; i < count; i++)
            for_blocks(tile, lists[i], attend);
        end_forward(tile);
    }
}

#endif
