/* Decoding 16-bit and quantised weights into vectors, a unit of 32 at a time. tensor/blocks.h has
 * the layouts. Every value is exact, but for the one rounding of a K type's sum. */
#ifndef SN_KERNELS_DECODE_H
#define SN_KERNELS_DECODE_H

#include "tensor/cpu/kernels/vec.h"

#define UNIT_VECTORS (SN_UNIT / LANES)
#define UNITS_PER_SUPERBLOCK (SN_SUPERBLOCK / SN_UNIT)

/* Its weights are scale * levels. A dot product applies the scale once, to the sum. */
typedef struct unit {
    vec levels[UNIT_VECTORS];
    vec scale;
} unit;

/* Reads the unit with this number from a row. */
typedef unit unit_reader(const void *row, uint64_t index);

#define EACH_VECTOR \
    UNROLL          \
    for (int64_t v = 0; v < UNIT_VECTORS; v++)

INLINE vec vreal(ivec whole)
{
    return __builtin_convertvector(whole, vec);
}

INLINE unit read_f32(const void *row, uint64_t index)
{
    unit u = {.scale = splat(1)};
    EACH_VECTOR u.levels[v] = vload((const float *)row + index * SN_UNIT + v * LANES);
    return u;
}

INLINE unit read_f16(const void *row, uint64_t index)
{
    unit u = {.scale = splat(1)};
    EACH_VECTOR u.levels[v] = vload_f16((const uint16_t *)row + index * SN_UNIT + v * LANES);
    return u;
}

INLINE unit read_bf16(const void *row, uint64_t index)
{
    const uint16_t *shorts = (const uint16_t *)row + index * SN_UNIT;
    unit u = {.scale = splat(1)};
    EACH_VECTOR u.levels[v] = (vec)((uvec)vload_u16(shorts + v * LANES) << 16);
    return u;
}

INLINE unit read_q8_0(const void *row, uint64_t index)
{
    const sn_q8_0 *block = (const sn_q8_0 *)row + index;
    unit u = {.scale = splat_f16(block->scale)};
    EACH_VECTOR u.levels[v] = vreal(vload_i8(block->q + v * LANES));
    return u;
}

/* Vector v of a unit whose 16 bytes hold its first half in their low bits. */
INLINE ivec nibbles(const uint8_t *q, int64_t v)
{
    ivec bytes = vload_u8(q + v * LANES % (SN_UNIT / 2));
    return v < UNIT_VECTORS / 2 ? bytes & 15 : bytes >> 4;
}

INLINE unit read_q4_0(const void *row, uint64_t index)
{
    const sn_q4_0 *block = (const sn_q4_0 *)row + index;
    unit u = {.scale = splat_f16(block->scale)};
    EACH_VECTOR u.levels[v] = vreal(nibbles(block->q, v) - 8);
    return u;
}

INLINE unit read_q5_0(const void *row, uint64_t index)
{
    const sn_q5_0 *block = (const sn_q5_0 *)row + index;
    uint32_t high;
    memcpy(&high, block->high, sizeof high);
    unit u = {.scale = splat_f16(block->scale)};
    EACH_VECTOR
    {
        uvec own_bit = ((uvec){0} + 1) << (uvec)(vlanes() + (int32_t)(v * LANES));
        ivec lacks_fifth_bit = (high & own_bit) == 0;
        u.levels[v] = vreal(nibbles(block->q, v) | (lacks_fifth_bit & -16));
    }
    return u;
}

/* Unit `place` of a Q4_K block or, with `high`, of a Q5_K block. The first four units have the low
 * six bits of a byte for their factor, and of another for their offset. The last four each have the
 * halves of a third byte, and the top two bits of those two. */
INLINE unit read_k_unit(const sn_k_scales *scales, const uint8_t *q, const uint8_t *high, int place)
{
    const uint8_t *packed = scales->packed + place % 4;
    int factor = packed[0] & 63;
    int offset = packed[4] & 63;
    if (place >= 4) {
        factor = (packed[8] & 15) | (packed[0] >> 6) << 4;
        offset = (packed[8] >> 4) | (packed[4] >> 6) << 4;
    }
    vec step = splat_f16(scales->scale) * (float)factor;
    vec lowest = splat_f16(scales->offset_scale) * (float)-offset;
    unit u = {.scale = splat(1)};
    EACH_VECTOR
    {
        ivec bytes = vload_u8(q + (int64_t)place / 2 * SN_UNIT + v * LANES);
        ivec level = (bytes >> (place % 2 * 4)) & 15;
        if (high)
            level |= ((vload_u8(high + v * LANES) >> place) & 1) << 4;
        u.levels[v] = vfma(vreal(level), step, lowest);
    }
    return u;
}

INLINE unit read_q4_k(const void *row, uint64_t index)
{
    const sn_q4_k *block = (const sn_q4_k *)row + index / UNITS_PER_SUPERBLOCK;
    return read_k_unit(&block->scales, block->q, NULL, (int)(index % UNITS_PER_SUPERBLOCK));
}

INLINE unit read_q5_k(const void *row, uint64_t index)
{
    const sn_q5_k *block = (const sn_q5_k *)row + index / UNITS_PER_SUPERBLOCK;
    return read_k_unit(&block->scales, block->q, block->high, (int)(index % UNITS_PER_SUPERBLOCK));
}

INLINE unit read_q6_k(const void *row, uint64_t index)
{
    const sn_q6_k *block = (const sn_q6_k *)row + index / UNITS_PER_SUPERBLOCK;
    uint64_t place = index % UNITS_PER_SUPERBLOCK;
    const uint8_t *low = block->low + (place / 4 * 2 + place % 2) * SN_UNIT;
    const uint8_t *high = block->high + place / 4 * SN_UNIT;
    const int8_t *factors = block->factors + 2 * place;
    int low_shift = (int)(place % 4 / 2 * 4);
    int high_shift = (int)(place % 4 * 2);
    unit u = {.scale = splat_f16(block->scale)};
    EACH_VECTOR
    {
        ivec level = (vload_u8(low + v * LANES) >> low_shift) & 15;
        level |= ((vload_u8(high + v * LANES) >> high_shift) & 3) << 4;
        int8_t factor = factors[v / (UNIT_VECTORS / 2)];
        u.levels[v] = vreal(level - 32) * (float)factor;
    }
    return u;
}

/* What each dtype gets from its reader */

INLINE void decode_units(unit_reader *read, const void *row, int64_t first, int64_t count,
                         float *to)
{
    for (int64_t i = 0; i < count; i++) {
        unit u = read(row, (uint64_t)(first + i));
        EACH_VECTOR vstore(to + i * SN_UNIT + v * LANES, u.levels[v] * u.scale);
    }
}

#define PREFETCH_BYTES 2048 /* ahead of the weights that are being read */

/* The lanes of the result add up to the dot product. Each unit takes about `unit_bytes`. */
INLINE vec dot_units(unit_reader *read, size_t unit_bytes, const char *row, const float *x,
                     int64_t count)
{
    vec sum = splat(0);
    for (uint64_t i = 0; i < (uint64_t)count; i++) {
        for (size_t line = 0; line < unit_bytes; line += SN_ALIGNMENT)
            __builtin_prefetch(row + i * unit_bytes + line + PREFETCH_BYTES);
        unit u = read(row, i);
        const float *own = x + i * SN_UNIT;
        vec part = u.levels[0] * vload(own);
        UNROLL
        for (int64_t v = 1; v < UNIT_VECTORS; v++)
            part = vfma(u.levels[v], vload(own + v * LANES), part);
        sum = vfma(part, u.scale, sum);
    }
    return sum;
}

typedef struct format {
    void (*decode)(const void *row, int64_t first_unit, int64_t units, float *to);

    /* The dot products of x with some rows that are `row_bytes` apart, each still to be totalled.
     */
    void (*dot)(const char *row, int64_t row_bytes, int64_t rows, const float *x, int64_t units,
                vec *sums);
} format;

#define DEFINE_FORMAT(name, unit_bytes)                                                      \
    static void decode_##name(const void *row, int64_t first_unit, int64_t units, float *to) \
    {                                                                                        \
        decode_units(read_##name, row, first_unit, units, to);                               \
    }                                                                                        \
    static void dot_##name(const char *row, int64_t row_bytes, int64_t rows, const float *x, \
                           int64_t units, vec *sums)                                         \
    {                                                                                        \
        for (int64_t r = 0; r < rows; r++)                                                   \
            sums[r] = dot_units(read_##name, unit_bytes, row + r * row_bytes, x, units);     \
    }

DEFINE_FORMAT(f32, sizeof(float[SN_UNIT]))
DEFINE_FORMAT(f16, sizeof(uint16_t[SN_UNIT]))
DEFINE_FORMAT(bf16, sizeof(uint16_t[SN_UNIT]))
DEFINE_FORMAT(q8_0, sizeof(sn_q8_0))
DEFINE_FORMAT(q4_0, sizeof(sn_q4_0))
DEFINE_FORMAT(q5_0, sizeof(sn_q5_0))
DEFINE_FORMAT(q4_k, sizeof(sn_q4_k) / UNITS_PER_SUPERBLOCK)
DEFINE_FORMAT(q5_k, sizeof(sn_q5_k) / UNITS_PER_SUPERBLOCK)
DEFINE_FORMAT(q6_k, sizeof(sn_q6_k) / UNITS_PER_SUPERBLOCK)

static const format formats[] = {
    [SN_F32] = {.decode = decode_f32, .dot = dot_f32},
    [SN_F16] = {.decode = decode_f16, .dot = dot_f16},
    [SN_BF16] = {.decode = decode_bf16, .dot = dot_bf16},
    [SN_Q8_0] = {.decode = decode_q8_0, .dot = dot_q8_0},
    [SN_Q4_0] = {.decode = decode_q4_0, .dot = dot_q4_0},
    [SN_Q5_0] = {.decode = decode_q5_0, .dot = dot_q5_0},
    [SN_Q4_K] = {.decode = decode_q4_k, .dot = dot_q4_k},
    [SN_Q5_K] = {.decode = decode_q5_k, .dot = dot_q5_k},
    [SN_Q6_K] = {.decode = decode_q6_k, .dot = dot_q6_k},
};

/* Only a row that is not quantised can end within a unit. */
static void decode(sn_dtype dtype, const void *row, int64_t first, int64_t count, float *to)
{
    int64_t units = count / SN_UNIT;
    int64_t rest = count % SN_UNIT;
    formats[dtype].decode(row, first / SN_UNIT, units, to);
    if (rest == 0)
        return;
    int64_t done = count - rest;
    float padded[SN_UNIT] = {0};
    float decoded[SN_UNIT];
    memcpy(padded, (const char *)row + sn_dtype_bytes(dtype, first + done),
           (size_t)sn_dtype_bytes(dtype, rest));
    formats[dtype].decode(padded, 0, 1, decoded);
    memcpy(to + done, decoded, (size_t)rest * sizeof(float));
}

#endif
