/* Rotary positions: y = x cos + partner(x) sin, with the sign of the turn folded into sin. */
#ifndef SN_KERNELS_ROTARY_H
#define SN_KERNELS_ROTARY_H

#include "tensor/cpu/kernels/math.h"

/* A task takes the positions of one block. Blocks start at multiples of this, counted from
 * position 0, so a position gets the same bits whatever the offset of the call. */
#define ROTARY_BLOCK 32

INLINE vec swap_neighbours(vec x)
{
    typedef uint64_t pairs __attribute__((vector_size(sizeof(vec))));
    return (vec)((pairs)x << 32 | (pairs)x >> 32);
}

/* Channels begin to end - 1, whose partners are `distance` away, or their neighbours if that is 0.
 */
INLINE void turn(float *y, const float *x, const float *cosines, const float *sines, int64_t begin,
                 int64_t end, int64_t distance)
{
    for (int64_t j = begin; j < end; j += LANES) {
        vec own = vload_n(x + j, end - j);
        vec partner = distance ? vload_n(x + j + distance, end - j) : swap_neighbours(own);
        vec turned =
            vfma(partner, vload_n(sines + j, end - j), own * vload_n(cosines + j, end - j));
        vstore_n(y + j, turned, end - j);
    }
}

/* turns: [2, channels], one position of a table. The other channels are copied. */
INLINE void turn_head(float *y, const float *x, const float *turns, int64_t width, int64_t channels,
                      bool halves)
{
    int64_t half = channels / 2;
    if (halves) {
        turn(y, x, turns, turns + channels, 0, half, half);
        turn(y, x, turns, turns + channels, half, channels, -half);
    } else if (channels > 0) {
        turn(y, x, turns, turns + channels, 0, channels, 0);
    }
    for (int64_t j = channels; j < width; j += LANES)
        vstore_n(y + j, vload_n(x + j, width - j), width - j);
}

INLINE float *head_row(sn_heads x, int64_t batch, int64_t head, int64_t row)
{
    return x.data + batch * x.batch + head * x.head + row * x.row;
}

static void rotary_sample(const sn_rotary_args args, int64_t batch, int64_t start,
                          const float *table)
{
    int64_t end = sn_imin(start + ROTARY_BLOCK, args.offset + args.length);
    for (int64_t t = sn_imax(start, args.offset); t < end; t++)
        for (int64_t head = 0; head < args.heads; head++) {
            const float *x = head_row(args.x, batch, head, t - args.offset);
            float *y = head_row(args.y, batch, head, t - args.offset);
            const float *turns = table + 2 * (t - start) * args.channels;
            turn_head(y, x, turns, args.width, args.channels, args.halves);
        }
}

static int64_t rotary_blocks(const sn_rotary_args *args)
{
    return sn_ceil_div(args->offset + args->length, ROTARY_BLOCK) - args->offset / ROTARY_BLOCK;
}

/* An item is one block of one sample, and the samples of a block share its table. */
static void rotary_items(const void *job, int64_t begin, int64_t end, float *table)
{
    const sn_rotary_args *args = job;
    for (int64_t item = begin; item < end; item++) {
        int64_t start = (args->offset / ROTARY_BLOCK + item / args->batch) * ROTARY_BLOCK;
        if (item == begin || item % args->batch == 0)
            sn_rotary_table(args, start, sn_imin(ROTARY_BLOCK, args->offset + args->length - start),
                            table);
        rotary_sample(*args, item % args->batch, start, table);
    }
}

static void rotary(sn_ctx *cx, const sn_rotary_args *args)
{
    int64_t items = rotary_blocks(args) * args->batch;
    int64_t item_cost = ROTARY_BLOCK * args->heads * args->width / 8; /* few tasks, few tables */
    int64_t table_size = args->channels * 2 * ROTARY_BLOCK;
    sn_parallel(cx, rotary_items, args, items, sn_grain(item_cost), table_size);
}

#endif
