/* The kernels for AVX2 with FMA. Every processor that has those has F16C too. */
#include <immintrin.h>

#define LANES 8
#define PANEL_VECTORS 2
#define PREFERS_BLAS false

#include "tensor/cpu/kernels/vec.h"

INLINE vec vfma(vec a, vec b, vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vec vmax(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec vmin(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec vsqrt(vec a)
{
    return _mm256_sqrt_ps(a);
}

INLINE vec vldexp(vec a, vec n)
{
    return vldexp_by_halves(a, n);
}

INLINE vec vload_some(const float *from, int64_t count)
{
    return _mm256_maskload_ps(from, (__m256i)vfirst(count));
}

INLINE void vstore_some(float *to, vec a, int64_t count)
{
    _mm256_maskstore_ps(to, (__m256i)vfirst(count), a);
}

INLINE void vzip(vec a, vec b, vec *low, vec *high)
{
    vec front = _mm256_unpacklo_ps(a, b); /* of each half */
    vec back = _mm256_unpackhi_ps(a, b);
    *low = _mm256_permute2f128_ps(front, back, 0x20);
    *high = _mm256_permute2f128_ps(front, back, 0x31);
}

INLINE ivec vload_i8(const void *from)
{
    return (ivec)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

INLINE ivec vload_u8(const void *from)
{
    return (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

INLINE ivec vload_u16(const void *from)
{
    return (ivec)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

INLINE vec vload_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE vec splat_f16(const void *from)
{
    int16_t bits;
    memcpy(&bits, from, sizeof bits);
    return _mm256_cvtph_ps(_mm_set1_epi16(bits));
}

#include "tensor/cpu/kernels/table.h"

const sn_kernels sn_kernels_avx2 = KERNEL_TABLE("avx2");
