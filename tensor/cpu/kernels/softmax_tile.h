/* The heart of both attentions: a tile of queries takes in keys, block by block, under a running
 * softmax. Scores are held as [key, query], so that a vector spans queries: the softmax then needs
 * no sums across lanes, and the micro-kernel reads keys and values where they lie. */
#ifndef SN_KERNELS_SOFTMAX_TILE_H
#define SN_KERNELS_SOFTMAX_TILE_H

#include "tensor/cpu/kernels/dropout.h"
#include "tensor/cpu/kernels/product.h"
#include "tensor/cpu/kernels/rotary.h"

#define TILE ((int64_t)64) /* queries in a tile, and the most keys in a block */

typedef struct queries {
    const sn_attention_args *args;
    int64_t batch, head, first, count; /* which queries */
    uint64_t drop_key;
    int64_t padded; /* the head's width, in whole vectors */

    float *top, *total;      /* [TILE]: the softmax so far; backwards, its log sum and sum(y dy) */
    float *q, *result, *dy;  /* [width, TILE]; the result is y, or backwards dq */
    float *scores, *slopes;  /* [TILE keys, TILE] */
    float *q_rows, *dy_rows; /* [TILE, padded] */
} queries;

/* Keys and values, with their gradients when going backwards. Columns are contiguous. */
typedef struct keys {
    sn_matrix k, v, dk, dv;
    int64_t count;
    int64_t id;          /* of the first, for dropout */
    int64_t seen_from;   /* key j is seen by the queries of the tile from seen_from + j on */
    const int32_t *mask; /* or NULL */
} keys;

#define SEEN_BY_ALL (-SN_MAX_ELEMENTS)

static int64_t tile_scratch(const sn_attention_args *a)
{
    return TILE * (2 + 2 * TILE + 5 * sn_round_up(a->width, LANES));
}

static sn_matrix head_matrix(sn_heads x, int64_t batch, int64_t head, int64_t first_row)
{
    return (sn_matrix){x.data ? head_row(x, batch, head, first_row) : NULL, x.row, 1};
}

static sn_matrix tile_rows(const queries *t, sn_heads x)
{
    return head_matrix(x, t->batch, t->head, t->first);
}

static float *tile_log_sums(const queries *t)
{
    return t->args->log_sums + (t->batch * t->args->heads + t->head) * t->args->queries + t->first;
}

static queries open_tile(const sn_attention_args *a, int64_t batch, int64_t head, int64_t first,
                         int64_t count, float *scratch)
{
    queries t = {.args = a,
                 .batch = batch,
                 .head = head,
                 .first = first,
                 .count = count,
                 .padded = sn_round_up(a->width, LANES)};
    t.drop_key = sn_hash(sample_key(a->drop, batch), (uint64_t)(a->drop.shard_offset + head));
    t.top = scratch;
    t.total = t.top + TILE;
    t.scores = t.total + TILE;
    t.q = t.scores + TILE * TILE;
    t.result = t.q + TILE * t.padded;
    t.slopes = t.result + TILE * t.padded;
    t.dy = t.slopes + TILE * TILE;
    t.q_rows = t.dy + TILE * t.padded;
    t.dy_rows = t.q_rows + TILE * t.padded;

    pack(t.q, TILE, sn_transposed(tile_rows(&t, a->q)), a->width, count);
    memset(t.result, 0, (size_t)(TILE * a->width) * sizeof(float));
    return t;
}

/* c (+)= a b over the queries from `from` on, where b and c are [..., TILE]. */
static void multiply_queries(const queries *t, int64_t from, int64_t m, int64_t k, sn_matrix a,
                             const float *b, float *c, bool add)
{
    multiply(&(product){.m = m,
                        .n = sn_round_up(t->count, LANES) - from,
                        .k = k,
                        .a = a,
                        .b = b + from,
                        .b_row = TILE,
                        .b_panel = PANEL,
                        .c = c + from,
                        .c_row = TILE,
                        .base = add ? c + from : NULL});
}

/* Scores a block, and returns the first vector of queries that sees any of it. */
static int64_t score(const queries *t, const keys *block)
{
    int64_t from = sn_imax(block->seen_from, 0) / LANES * LANES;
    multiply_queries(t, from, block->count, t->args->width, block->k, t->q, t->scores, false);
    for (int64_t j = 0; j < block->count; j++) {
        int64_t hidden = block->mask && !block->mask[j] ? TILE : block->seen_from + j;
        for (int64_t i = from; i < hidden && i < t->count; i += LANES) {
            float *s = t->scores + j * TILE + i;
            vstore(s, vselect(vfirst(hidden - i), splat(-INFINITY), vload(s)));
        }
    }
    return from;
}

INLINE vec tile_drop_factors(const queries *t, const keys *block, int64_t key, int64_t query)
{
    uint64_t row_key = sn_hash(t->drop_key, (uint64_t)(block->id + key));
    return drop_factors(t->args->drop.rate, row_key, t->first + query);
}

/* Hands the keys to `step` in blocks. Those on the causal diagonal are half as long, so that less
 * of the hidden triangle is computed. */
static void for_blocks(const queries *t, keys rest, void (*step)(const queries *, const keys *))
{
    while (rest.count > 0 && rest.seen_from < t->count) {
        keys block = rest;
        block.count = sn_imin(rest.seen_from + TILE > 1 ? TILE / 2 : TILE, rest.count);
        block.count = sn_imin(block.count, t->count - rest.seen_from);
        step(t, &block);
        if (block.count == rest.count)
            return;

        sn_matrix *arrays[] = {&rest.k, &rest.v, &rest.dk, &rest.dv};
        for (int i = 0; i < SN_LENGTH(arrays) && arrays[i]->data; i++)
            *arrays[i] = sn_from(*arrays[i], block.count, 0);
        rest.count -= block.count;
        rest.id += block.count;
        rest.seen_from += block.count;
        rest.mask = rest.mask ? rest.mask + block.count : NULL;
    }
}

/* Forwards */

static void begin_forward(const queries *t)
{
    for (int64_t i = 0; i < TILE; i += LANES) {
        vstore(t->top + i, splat(-FLT_MAX)); /* finite, so a query that sees no key gets no NaN */
        vstore(t->total + i, splat(0));
    }
}

static void attend(const queries *t, const keys *block)
{
    int64_t from = score(t, block), width = t->args->width, count = block->count;
    float scale = t->args->scale;
    bool drops = t->args->drop.rate > 0;
    for (int64_t i = from; i < t->count; i += LANES) {
        float *scores = t->scores + i, *result = t->result + i;
        vec largest = splat(-INFINITY), total = splat(0);
        for (int64_t j = 0; j < count; j++)
            largest = vmax(vload(scores + j * TILE), largest);
        vec top = vmax(largest * scale, vload(t->top + i)), fade = vexp(vload(t->top + i) - top);

        for (int64_t j = 0; j < count; j++) {
            vec weight = vexp(vload(scores + j * TILE) * scale - top);
            total += weight;
            vstore(scores + j * TILE, drops ? weight * tile_drop_factors(t, block, j, i) : weight);
        }
        vstore(t->top + i, top);
        vstore(t->total + i, vfma(vload(t->total + i), fade, total));
        for (int64_t j = 0; j < width; j++)
            vstore(result + j * TILE, vload(result + j * TILE) * fade);
    }
    multiply_queries(t, from, width, count, sn_transposed(block->v), t->scores, t->result, true);
}

static void write_result(const queries *t, sn_heads to)
{
    int64_t width = t->args->width;
    transpose(tile_rows(t, to).data, to.row, width, t->result, TILE, width, t->count);
}

static void end_forward(const queries *t)
{
    for (int64_t i = 0; i < t->count; i += LANES) {
        vec total = vload(t->total + i), share = vkeep(total != 0, 1 / total);
        vec log_sum = vselect(total != 0, vload(t->top + i) + vlog(total), splat(INFINITY));
        vstore_n(tile_log_sums(t) + i, log_sum, t->count - i);
        for (int64_t j = 0; j < t->args->width; j++)
            vstore(t->result + j * TILE + i, vload(t->result + j * TILE + i) * share);
    }
    write_result(t, t->args->y);
}

/* Backwards. With p the probabilities: ds = scale p (dy v' - sum(y dy)), dq = ds k, dk = ds' q and
 * dv = p' dy. */

static void begin_backward(const queries *t)
{
    const sn_attention_args *a = t->args;
    float *y = t->q_rows; /* which is free until below */
    pack(y, TILE, sn_transposed(tile_rows(t, a->y)), a->width, t->count);
    pack(t->dy, TILE, sn_transposed(tile_rows(t, a->dy)), a->width, t->count);
    for (int64_t i = 0; i < t->count; i += LANES) {
        vec total = splat(0);
        for (int64_t j = 0; j < a->width; j++)
            total = vfma(vload(y + j * TILE + i), vload(t->dy + j * TILE + i), total);
        vstore(t->total + i, total);
        vstore(t->top + i, vload_n(tile_log_sums(t) + i, t->count - i));
    }
    pack(t->q_rows, t->padded, tile_rows(t, a->q), t->count, a->width);
    pack(t->dy_rows, t->padded, tile_rows(t, a->dy), t->count, a->width);
    for (int64_t i = 0; a->mask && i < t->count; i++)
        if (t->top[i] == INFINITY) /* it saw no key, so it is padding and may hold anything */
            memset(t->q_rows + i * t->padded, 0, (size_t)t->padded * sizeof(float));
}

/* gradient [key, width] += weights [key, query] rows [query, width] */
static void add_to_keys(const queries *t, int64_t from, int64_t count, float *weights,
                        const float *rows, sn_matrix gradient)
{
    multiply(&(product){.m = count,
                        .n = t->args->width,
                        .k = t->count - from,
                        .a = {weights + from, TILE, 1},
                        .b = rows + from * t->padded,
                        .b_row = t->padded,
                        .b_panel = PANEL,
                        .c = gradient.data,
                        .c_row = gradient.row,
                        .base = gradient.data});
}

static void attend_backward(const queries *t, const keys *block)
{
    int64_t from = score(t, block), width = t->args->width, count = block->count;
    float scale = t->args->scale;
    bool drops = t->args->drop.rate > 0;
    multiply_queries(t, from, count, width, block->v, t->dy, t->slopes, false);
    for (int64_t i = from; i < t->count; i += LANES) {
        float *scores = t->scores + i, *slopes = t->slopes + i;
        vec log_sum = vload(t->top + i), total = vload(t->total + i);
        for (int64_t j = 0; j < count; j++) {
            vec p = vexp(vload(scores + j * TILE) * scale - log_sum);
            vec factor = drops ? tile_drop_factors(t, block, j, i) : splat(1);
            vstore(slopes + j * TILE, p * scale * vfma(vload(slopes + j * TILE), factor, -total));
            vstore(scores + j * TILE, p * factor);
        }
    }
    multiply_queries(t, from, width, count, sn_transposed(block->k), t->slopes, t->result, true);
    add_to_keys(t, from, count, t->slopes, t->q_rows, block->dk);
    add_to_keys(t, from, count, t->scores, t->dy_rows, block->dv);
}

/* Runs one tile over its lists of keys, in the direction that the arguments ask for. */
static void run_tile(const queries *t, const keys *lists, int count)
{
    bool backwards = t->args->dy.data != NULL;
    (backwards ? begin_backward : begin_forward)(t);
    for (int i = 0; i < count; i++)
        for_blocks(t, lists[i], backwards ? attend_backward : attend);
    if (backwards)
        write_result(t, t->args->dq);
    else
        end_forward(t);
}

#endif
