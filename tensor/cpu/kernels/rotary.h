/* Rotary positions: y = x cos + partner(x) sin, with the sign of the turn folded into sin. */
#ifndef SN_KERNELS_ROTARY_H
#define SN_KERNELS_ROTARY_H

#include "tensor/cpu/kernels/math.h"

/* A task takes the positions of one block. Blocks start at multiples of this, counted from
 * position 0, so a position gets the same bits whatever the offset of the call. */
#define ROTARY_BLOCK 32

/* Fills [ROTARY_BLOCK, 2, channels] with cosines and sines, turning on from the block's start. */
static void rotary_table(const sn_rotary_args *a, int64_t start, int64_t count, float *table)
{
    int64_t pairs = a->channels / 2;
    for (int64_t pair = 0; pair < pairs; pair++) {
        double step = pow(a->base, -(double)pair / (double)pairs) * (a->inverse ? -1 : 1);
        double c = cos(step * (double)start), s = sin(step * (double)start);
        double step_c = cos(step), step_s = sin(step);
        int64_t first = a->halves ? pair : 2 * pair, second = first + (a->halves ? pairs : 1);
        for (int64_t t = 0; t < count; t++) {
            float *cosines = table + 2 * t * a->channels, *sines = cosines + a->channels;
            cosines[first] = cosines[second] = (float)c;
            sines[first] = (float)-s;
            sines[second] = (float)s;
            double next = c * step_c - s * step_s;
            s = s * step_c + c * step_s;
            c = next;
        }
    }
}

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

INLINE float *head_row(sn_heads x, int64_t batch, int64_t head, int64_t row)
{
    return x.data + batch * x.batch + head * x.head + row * x.row;
}

static void rotary_sample(const sn_rotary_args a, int64_t batch, int64_t start, const float *table)
{
    int64_t half = a.channels / 2, end = sn_imin(start + ROTARY_BLOCK, a.offset + a.length);
    for (int64_t t = sn_imax(start, a.offset); t < end; t++)
        for (int64_t head = 0; head < a.heads; head++) {
            const float *cosines = table + 2 * (t - start) * a.channels,
                        *sines = cosines + a.channels;
            const float *x = head_row(a.x, batch, head, t - a.offset);
            float *y = head_row(a.y, batch, head, t - a.offset);
            if (a.halves) {
                turn(y, x, cosines, sines, 0, half, half);
                turn(y, x, cosines, sines, half, a.channels, -half);
            } else {
                turn(y, x, cosines, sines, 0, a.channels, 0);
            }
            for (int64_t j = a.channels; j < a.width; j += LANES)
                vstore_n(y + j, vload_n(x + j, a.width - j), a.width - j);
        }
}

static int64_t rotary_blocks(const sn_rotary_args *a)
{
    return sn_ceil_div(a->offset + a->length, ROTARY_BLOCK) - a->offset / ROTARY_BLOCK;
}

/* An item is one block of one sample, and the samples of a block share its table. */
static void rotary_items(const void *job, int64_t begin, int64_t end, float *table)
{
    const sn_rotary_args *a = job;
    for (int64_t item = begin; item < end; item++) {
        int64_t start = (a->offset / ROTARY_BLOCK + item / a->batch) * ROTARY_BLOCK;
        if (item == begin || item % a->batch == 0)
            rotary_table(a, start, sn_imin(ROTARY_BLOCK, a->offset + a->length - start), table);
        rotary_sample(*a, item % a->batch, start, table);
    }
}

static void rotary(sn_ctx *cx, const sn_rotary_args *args)
{
    sn_parallel(cx, rotary_items, args, rotary_blocks(args) * args->batch,
                sn_grain(ROTARY_BLOCK * args->heads * args->width / 8),
                args->channels * 2 * ROTARY_BLOCK);
}

#endif
