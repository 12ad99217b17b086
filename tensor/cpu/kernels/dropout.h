/* Dropout. Each row has a 64-bit key, and an element's fate is a hash of that and its column. */
#ifndef SN_KERNELS_DROPOUT_H
#define SN_KERNELS_DROPOUT_H

#include "base/hash.h"
#include "tensor/cpu/kernels/vec.h"

static uint64_t sample_key(sn_drop drop, int64_t sample)
{
    return sn_hash(drop.key, (uint64_t)(drop.first_sample + sample));
}

/* MurmurHash3's finaliser, with half of the key before it and half inside. */
INLINE uvec hash_columns(uint64_t key, int64_t first)
{
    uvec x = ((uvec)vlanes() + (uint32_t)first) * 0x9e3779b9 + (uint32_t)key;
    x = (x ^ (x >> 16)) * 0x85ebca6b + (uint32_t)(key >> 32);
    x = (x ^ (x >> 13)) * 0xc2b2ae35;
    return x ^ (x >> 16);
}

/* 0 or 1 / (1 - rate), for each of the columns from `first` on. */
INLINE vec drop_factors(float rate, uint64_t row_key, int64_t first)
{
    ivec draws = (ivec)(hash_columns(row_key, first) >> 8); /* below 2^24 */
    return vkeep(draws >= (int32_t)(rate * 0x1p24f), splat(1 / (1 - rate)));
}

typedef struct dropout_job {
    sn_axis axis;
    sn_drop drop;
    const float *x; /* [samples, rows of a sample, width] */
    float *y;       /* the same */
} dropout_job;

static void dropout_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const dropout_job args = *(const dropout_job *)job;
    int64_t width = args.axis.inner;
    int64_t length = args.drop.places ? args.drop.length : args.axis.length;
    for (int64_t i = begin; i < end; i++) {
        int64_t place = args.drop.places ? args.drop.places[i] : i;
        int64_t sample = place / length;
        int64_t row = args.drop.first_position + place % length;
        uint64_t key = sn_hash(sample_key(args.drop, sample), (uint64_t)row);
        for (int64_t j = 0; j < width; j += LANES) {
            vec kept = vload_n(args.x + i * width + j, width - j) *
                       drop_factors(args.drop.rate, key, args.drop.shard_offset + j);
            vstore_n(args.y + i * width + j, kept, width - j);
        }
    }
}

static void dropout(sn_ctx *cx, sn_axis axis, sn_drop drop, const float *x, float *y)
{
    dropout_job job = {.axis = axis, .drop = drop, .x = x, .y = y};
    sn_parallel(cx, dropout_rows, &job, axis.outer * axis.length, sn_grain(axis.inner), 0);
}

#endif
