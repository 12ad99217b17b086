/* Vectors of LANES floats. The files of this folder are written once over these, and compiled once
 * for each instruction set, by a file that defines LANES and the primitives declared below. */
#ifndef SN_KERNELS_VEC_H
#define SN_KERNELS_VEC_H

#include "tensor/cpu/cpu.h"

#include <string.h>

/* With a sanitizer's checks in every copy of a kernel, one table takes ten minutes to compile. */
#ifdef SN_SANITIZED
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES))); /* comparisons give 0 or -1 */
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

/* Half of a vec, widened. */
typedef double dvec __attribute__((vector_size(4 * LANES)));
#define HALF (LANES / 2)

INLINE vec vfma(vec a, vec b, vec c); /* a * b + c */
INLINE vec vmax(vec a, vec b);        /* b if either is NaN */
INLINE vec vmin(vec a, vec b);
INLINE vec vsqrt(vec a);
INLINE vec vldexp(vec a, vec n);                         /* a * 2^n, for whole n within +-200 */
static vec vload_some(const float *from, int64_t count); /* 0 < count < LANES; then zeros */
static void vstore_some(float *to, vec a, int64_t count);
INLINE void vzip(vec a, vec b, vec *low, vec *high); /* a0 b0 a1 b1 ..., over two vectors */

/* LANES narrow values, each widened to a lane. They need not be aligned. */
INLINE ivec vload_i8(const void *from);
INLINE ivec vload_u8(const void *from);
INLINE ivec vload_u16(const void *from);
INLINE vec vload_f16(const void *from);
INLINE vec splat_f16(const void *from); /* one value, in every lane */

INLINE vec splat(float value)
{
    return value - (vec){0};
}

INLINE vec vload(const float *from)
{
    vec a;
    memcpy(&a, from, sizeof a);
    return a;
}

INLINE void vstore(float *to, vec a)
{
    memcpy(to, &a, sizeof a);
}

/* These take the number of elements that are left, so one loop body serves the tail too. */
INLINE vec vload_n(const float *from, int64_t left)
{
    return __builtin_expect(left >= LANES, 1) ? vload(from) : vload_some(from, left);
}

INLINE void vstore_n(float *to, vec a, int64_t left)
{
    if (__builtin_expect(left >= LANES, 1))
        vstore(to, a);
    else
        vstore_some(to, a, left);
}

INLINE ivec vlanes(void)
{
    static const int32_t counting[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    ivec lanes;
    memcpy(&lanes, counting, sizeof lanes);
    return lanes;
}

/* A mask of the first `count` lanes. */
INLINE ivec vfirst(int64_t count)
{
    return vlanes() < (int32_t)count;
}

INLINE vec vselect(ivec mask, vec a, vec b)
{
    return (vec)((mask & (ivec)a) | (~mask & (ivec)b));
}

/* a where the mask is set, and 0 elsewhere. */
INLINE vec vkeep(ivec mask, vec a)
{
    return (vec)(mask & (ivec)a);
}

/* Replaces the lanes past the end of a row. */
INLINE vec vpad(vec a, int64_t left, float padding)
{
    return __builtin_expect(left >= LANES, 1) ? a : vselect(vfirst(left), a, splat(padding));
}

INLINE vec vabs(vec a)
{
    return (vec)((uvec)a & 0x7fffffff);
}

/* `size`, which is not negative, with the sign of a. */
INLINE vec vsigned(vec size, vec a)
{
    return (vec)((uvec)size | ((uvec)a & 0x80000000));
}

#define FLOAT_DIGITS 23 /* bits of fraction */
#define FLOAT_BIAS 127  /* of the exponent */

INLINE vec vpower_of_two(ivec exponent)
{
    return (vec)((uvec)(exponent + FLOAT_BIAS) << FLOAT_DIGITS);
}

/* vldexp() in two steps, so that each power of two is a normal number. */
INLINE vec vldexp_by_halves(vec a, vec n)
{
    ivec whole = __builtin_convertvector(n, ivec);
    ivec half = whole >> 1;
    return a * vpower_of_two(half) * vpower_of_two(whole - half);
}

/* Folding a vector onto itself leaves the total in every lane. */
INLINE float vtotal(vec a)
{
    UNROLL
    for (int width = LANES; width > 1; width /= 2) {
        vec low;
        vec high;
        vzip(a, a, &low, &high);
        a = low + high;
    }
    return a[0];
}

INLINE float vlargest(vec a)
{
    UNROLL
    for (int width = LANES; width > 1; width /= 2) {
        vec low;
        vec high;
        vzip(a, a, &low, &high);
        a = vmax(low, high);
    }
    return a[0];
}

INLINE void vtranspose(vec rows[LANES])
{
    UNROLL
    for (int width = LANES; width > 1; width /= 2) {
        vec zipped[LANES];
        UNROLL
        for (int64_t i = 0; i < HALF; i++)
            vzip(rows[i], rows[i + HALF], &zipped[2 * i], &zipped[2 * i + 1]);
        UNROLL
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}

typedef double wide_vec __attribute__((vector_size(8 * LANES)));

typedef union widened {
    wide_vec whole;
    dvec half[2];
    double lane[LANES];
} widened;

INLINE widened vwiden(vec a)
{
    return (widened){__builtin_convertvector(a, wide_vec)};
}

#endif
