/* Encoding float32 as 16-bit reals and as quantised blocks. The blocks are byte for byte those that
 * the gguf package makes. tensor/cpu/kernels/decode.h is the way back. */
#include "tensor/blocks.h"

#include <math.h>
#include <string.h>

#define F32_SIGN 0x80000000u
#define F32_INFINITY 0x7f800000u
#define SHORT_NAN 0x7fffu
#define F16_INFINITY 0x7c00u
#define F16_OVERFLOW 65520.0f /* halfway from the largest f16 to 2^16 */
#define F16_SMALLEST_NORMAL 0x1p-14f
#define F16_REBIAS ((127u - 15u) << 23)

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Drops the lowest bits, rounding to nearest with ties to even. */
static uint32_t round_off(uint32_t bits, int dropped)
{
    uint32_t is_odd = (bits >> dropped) & 1;
    return (bits + (1u << (dropped - 1)) - 1 + is_odd) >> dropped;
}

static uint16_t to_bf16(float value)
{
    uint32_t bits = bits_of(value);
    if ((bits & ~F32_SIGN) > F32_INFINITY)
        return (uint16_t)(bits >> 16 | SHORT_NAN);
    return (uint16_t)round_off(bits, 16);
}

static uint16_t to_f16(float value)
{
    float size = fabsf(value);
    uint32_t magnitude;
    if (size < F16_SMALLEST_NORMAL) /* the floats from 0.5 to 1 are spaced as f16's denormals */
        magnitude = bits_of(size + 0.5f) - bits_of(0.5f);
    else if (size < F16_OVERFLOW)
        magnitude = round_off(bits_of(size) - F16_REBIAS, 13);
    else
        magnitude = isnan(size) ? SHORT_NAN : F16_INFINITY;
    return (uint16_t)((bits_of(value) & F32_SIGN) >> 16 | magnitude);
}

void sn_encode_bf16(const float *from, int64_t count, void *to)
{
    uint16_t *shorts = to;
    for (int64_t i = 0; i < count; i++)
        shorts[i] = to_bf16(from[i]);
}

void sn_encode_f16(const float *from, int64_t count, void *to)
{
    uint16_t *shorts = to;
    for (int64_t i = 0; i < count; i++)
        shorts[i] = to_f16(from[i]);
}

/* The first value of the largest magnitude in a unit; a NaN, if there is one. */
static float extreme_of(const float *unit)
{
    int place = 0;
    uint32_t largest = 0;
    for (int i = 0; i < SN_UNIT; i++) {
        uint32_t magnitude = bits_of(unit[i]) & ~F32_SIGN;
        place = magnitude > largest ? i : place;
        largest = magnitude > largest ? magnitude : largest;
    }
    return unit[place];
}

/* Stores the scale of a block, and returns its inverse, which is taken before the scale is
 * rounded. If either is not finite it returns 0, which makes every weight 0 times the scale. */
static float store_scale(sn_half stored, float scale)
{
    uint16_t bits = to_f16(scale);
    memcpy(stored, &bits, sizeof bits);
    float inverse = 1 / scale;
    return isfinite(scale) && isfinite(inverse) ? inverse : 0;
}

void sn_encode_q8_0(const float *from, int64_t count, void *to)
{
    sn_q8_0 *block = to;
    for (const float *unit = from; unit < from + count; unit += SN_UNIT, block++) {
        float inverse = store_scale(block->scale, fabsf(extreme_of(unit)) / INT8_MAX);
        memset(block->q, 0, sizeof block->q);
        for (int i = 0; i < SN_UNIT && inverse != 0; i++) {
            double level = unit[i] * inverse;
            block->q[i] = (int8_t)(level + copysign(0.5, level));
        }
    }
}

static int nibble_of(float value, float inverse)
{
    if (inverse == 0)
        return 8;
    int level = (int)(float)((double)value * inverse + 8.5); /* as a fused multiply-add rounds */
    return level < 15 ? level : 15;
}

void sn_encode_q4_0(const float *from, int64_t count, void *to)
{
    const int half = SN_UNIT / 2;
    sn_q4_0 *block = to;
    for (const float *unit = from; unit < from + count; unit += SN_UNIT, block++) {
        float inverse = store_scale(block->scale, extreme_of(unit) / -8);
        for (int i = 0; i < half; i++) {
            int low = nibble_of(unit[i], inverse);
            int high = nibble_of(unit[i + half], inverse);
            block->q[i] = (uint8_t)(low | high << 4);
        }
    }
}
