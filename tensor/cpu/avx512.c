/* The kernels for AVX-512 F and DQ. */
#include <immintrin.h>

#define LANES 16
#define PANEL_VECTORS 4
#define PREFERS_BLAS false

#include "tensor/cpu/kernels/vec.h"

INLINE vec vfma(vec a, vec b, vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vec vmax(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE vec vmin(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec vsqrt(vec a)
{
    return _mm512_sqrt_ps(a);
}

INLINE vec vldexp(vec a, vec n)
{
    return _mm512_scalef_ps(a, n);
}

INLINE vec vload_some(const float *from, int64_t count)
{
    return _mm512_maskz_loadu_ps((__mmask16)((1u << count) - 1), from);
}

INLINE void vstore_some(float *to, vec a, int64_t count)
{
    _mm512_mask_storeu_ps(to, (__mmask16)((1u << count) - 1), a);
}

INLINE void vzip(vec a, vec b, vec *low, vec *high)
{
    const ivec alternate = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    *low = _mm512_permutex2var_ps(a, (__m512i)alternate, b);
    *high = _mm512_permutex2var_ps(a, (__m512i)(alternate + 8), b);
}

INLINE ivec vload_i8(const void *from)
{
    return (ivec)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE ivec vload_u8(const void *from)
{
    return (ivec)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

INLINE ivec vload_u16(const void *from)
{
    return (ivec)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

INLINE vec vload_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE vec splat_f16(const void *from)
{
    int16_t bits;
    memcpy(&bits, from, sizeof bits);
    return _mm512_cvtph_ps(_mm256_set1_epi16(bits));
}

/* The two instructions of AVX512-BF16 are written out, so that the compiler uses that extension
 * nowhere else in this table. They run only where sn_cpu_bf16_unit() allows. */
#define HAS_BF16_PAIRS

/* The lanes of low and then of high, each rounded to bf16, and so two to a lane. */
INLINE vec vnarrow(vec low, vec high)
{
    vec pairs;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
    return pairs;
}

/* Adds the dot product of a's pair and b's pair to each lane of the sum. */
INLINE vec vdot_pairs(vec a, vec b, vec sum)
{
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

#include "tensor/cpu/kernels/table.h"

const sn_kernels sn_kernels_avx512 = KERNEL_TABLE("avx512");
