/* Softmax attention for the one new position of a row that is being decoded. A vector spans keys,
 * and then channels, where the tiles of softmax_tile.h would fill one lane. */
#ifndef SN_KERNELS_SINGLE_QUERY_H
#define SN_KERNELS_SINGLE_QUERY_H

#include "tensor/cpu/kernels/few_rows.h"
#include "tensor/cpu/kernels/rotary.h"

#define VALUE_VECTORS 4 /* channels of the result that are summed at a time */

/* Leaves e^(score - max) in `weights`, and returns their sum. */
static float weigh_keys(const sn_single_query_args *args, const float *q, const float *first_key,
                        float *weights)
{
    int64_t width = args->width;
    int64_t count = args->count;
    vec max = splat(-INFINITY);
    for (int64_t j = 0; j < count; j += LANES) {
        vec scores = dot_rows(q, first_key + j * width, width, count - j, width) * args->scale;
        vstore(weights + j, vpad(scores, count - j, -INFINITY));
        max = vmax(scores, max);
    }
    float largest = vlargest(max);
    vec total = splat(0);
    for (int64_t j = 0; j < count; j += LANES) {
        vec weight = vexp(vload(weights + j) - largest);
        vstore(weights + j, weight);
        total += weight;
    }
    return vtotal(total);
}

/* y = the sum of weights[j] values[j] / total, for `vectors` vectors of channels, of which the last
 * has `last`. */
INLINE void sum_values(const sn_single_query_args *args, const float *weights, float total,
                       const float *values, float *y, int64_t vectors, int64_t last)
{
    vec sums[VALUE_VECTORS] = {0};
    for (int64_t j = 0; j < args->count; j++) {
        const float *value = values + j * args->width;
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sums[v] = vfma(splat(weights[j]), vload_n(value + v * LANES, last), sums[v]);
    }
    UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vstore_n(y + v * LANES, sums[v] / total, last);
}

/* An item is one head. scratch: [width] for its query, then a weight for each key */
static void single_query_heads(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const sn_single_query_args *args = job;
    int64_t width = args->width;
    float *weights = scratch + width;
    for (int64_t head = begin; head < end; head++) {
        int64_t key_head = head / (args->heads / args->key_heads);
        int64_t first = key_head * args->cache_head;
        turn_head(scratch, args->q + head * width, args->turns, width, args->channels,
                  args->halves);
        float total = weigh_keys(args, scratch, args->keys + first, weights);

        const float *values = args->values + first;
        float *y = args->y + head * width;
        const int64_t span = (int64_t)VALUE_VECTORS * LANES;
        int64_t i = 0;
        for (; i + span <= width; i += span)
            sum_values(args, weights, total, values + i, y + i, VALUE_VECTORS, LANES);
        for (; i < width; i += LANES)
            sum_values(args, weights, total, values + i, y + i, 1, width - i);
    }
}

static void single_query(sn_ctx *cx, const sn_single_query_args *args)
{
    if (!sn_ok(cx))
        return;
    int64_t width = args->width;
    for (int64_t head = 0; head < args->key_heads; head++) {
        int64_t newest = head * args->cache_head + (args->count - 1) * width;
        turn_head(args->keys + newest, args->k + head * width, args->turns, width, args->channels,
                  args->halves);
        memcpy(args->values + newest, args->v + head * width, (size_t)width * sizeof(float));
    }
    sn_parallel(cx, single_query_heads, args, args->heads, sn_grain(args->count * width),
                width + sn_round_up(args->count, LANES));
}

#endif
