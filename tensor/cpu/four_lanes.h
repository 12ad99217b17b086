/* The primitives of vec.h, but for vfma(), on four lanes in plain GNU C. */
#ifndef SN_TENSOR_CPU_FOUR_LANES_H
#define SN_TENSOR_CPU_FOUR_LANES_H

#include "tensor/cpu/kernels/vec.h"

#include <math.h>

INLINE vec vmax(vec a, vec b)
{
    return vselect(a > b, a, b);
}

INLINE vec vmin(vec a, vec b)
{
    return vselect(a < b, a, b);
}

INLINE vec vsqrt(vec a)
{
    return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

INLINE vec vldexp(vec a, vec n)
{
    return vldexp_by_halves(a, n);
}

/* With no masked instructions, a copy of these in every tail would be a third of the table. */
static __attribute__((noinline, cold)) vec vload_some(const float *from, int64_t count)
{
    float second = count > 1 ? from[1] : 0;
    float third = count > 2 ? from[2] : 0;
    return (vec){from[0], second, third, 0};
}

static __attribute__((noinline, cold)) void vstore_some(float *to, vec a, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = a[i];
}

INLINE void vzip(vec a, vec b, vec *low, vec *high)
{
    *low = (vec){a[0], b[0], a[1], b[1]};
    *high = (vec){a[2], b[2], a[3], b[3]};
}

INLINE ivec vload_i8(const void *from)
{
    int8_t narrow __attribute__((vector_size(LANES)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, ivec);
}

INLINE ivec vload_u8(const void *from)
{
    uint8_t narrow __attribute__((vector_size(LANES)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, ivec);
}

INLINE ivec vload_u16(const void *from)
{
    uint16_t narrow __attribute__((vector_size(2 * LANES)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, ivec);
}

/* An f16 has a sign, 5 bits of exponent with a bias of 15, and 10 bits of fraction. */
INLINE vec from_f16(ivec bits)
{
    ivec magnitude = bits & 0x7fff;
    ivec normal = (magnitude << (FLOAT_DIGITS - 10)) + ((FLOAT_BIAS - 15) << FLOAT_DIGITS);
    normal |= (magnitude >= 0x7c00) & (0xff << FLOAT_DIGITS); /* infinity or NaN */
    vec denormal = __builtin_convertvector(magnitude, vec) * 0x1p-24f;
    vec size = vselect(magnitude < 0x400, denormal, (vec)normal);
    return vsigned(size, (vec)((uvec)bits << 16));
}

INLINE vec vload_f16(const void *from)
{
    return from_f16(vload_u16(from));
}

INLINE vec splat_f16(const void *from)
{
    uint16_t bits;
    memcpy(&bits, from, sizeof bits);
    return from_f16((ivec){0} + bits);
}

#endif
