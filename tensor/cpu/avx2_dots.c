/* Dot products of quantised weights with one row of activations, in 16-bit integers. Turning each
 * weight into a float would take longer than reading it from memory. The AVX-512 table uses these
 * too.
 *
 * A unit's weights are step * level - lowest, and its activations about scale * x, so
 *
 *     dot = the sum over the units of  step scale (level . x) - lowest scale sum(x) */
#include "tensor/cpu/cpu.h"

#include <immintrin.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")
#define GROUP 8             /* units whose scales fill a vector */
#define PREFETCH_BYTES 2048 /* ahead of the weights that are being read */

/* Activations. The units past the end of a row are zeros. */
struct sn_rounded_group {
    __m256 scales;
    __m256 sums; /* of each unit's rounded values */
    __m256i x[GROUP][2];
};

INLINE float total(__m256 lanes)
{
    __m128 four = _mm256_castps256_ps128(lanes) + _mm256_extractf128_ps(lanes, 1);
    __m128 two = four + _mm_movehl_ps(four, four);
    return two[0] + two[1];
}

INLINE float largest(__m256 lanes)
{
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(lanes), _mm256_extractf128_ps(lanes, 1));
    __m128 two = _mm_max_ps(four, _mm_movehl_ps(four, four));
    return two[0] > two[1] ? two[0] : two[1];
}

/* A value that is not finite makes the unit's sum NaN, and so the whole product. */
static void round_unit(const float *from, sn_rounded_group *group, int place)
{
    __m256 values[4];
    __m256 size = _mm256_set1_ps(0x1p-100f); /* so that its inverse is finite */
    for (int64_t v = 0; v < 4; v++) {
        values[v] = _mm256_loadu_ps(from + 8 * v);
        size = _mm256_max_ps(_mm256_max_ps(values[v], -values[v]), size);
    }
    float scale = largest(size) / INT16_MAX;
    __m256i whole[4];
    __m256 sum = _mm256_setzero_ps();
    for (int v = 0; v < 4; v++) {
        __m256 rounded = _mm256_round_ps(values[v] * (1 / scale), _MM_FROUND_TO_NEAREST_INT);
        whole[v] = _mm256_cvtps_epi32(rounded);
        sum += rounded;
    }
    for (int64_t half = 0; half < 2; half++) {
        __m256i by_lanes = _mm256_packs_epi32(whole[2 * half], whole[2 * half + 1]);
        group->x[place][half] = _mm256_permute4x64_epi64(by_lanes, _MM_SHUFFLE(3, 1, 2, 0));
    }
    group->scales[place] = scale;
    group->sums[place] = scale * total(sum);
}

sn_rounded_group *sn_avx2_round(sn_ctx *cx, const float *x, int64_t count)
{
    int64_t units = count / SN_UNIT;
    int64_t groups = sn_ceil_div(units, GROUP);
    sn_rounded_group *rounded = sn_object_new(cx, (size_t)groups * sizeof *rounded, NULL);
    if (!rounded)
        return NULL;
    memset(&rounded[groups - 1], 0, sizeof *rounded);
    for (int64_t i = 0; i < units; i++)
        round_unit(x + i * SN_UNIT, &rounded[i / GROUP], (int)(i % GROUP));
    return rounded;
}

/* The dtypes. Each reads a group's scales, of which the first `count` exist, and the levels of one
 * of its units. tensor/blocks.h has the layouts. */

typedef struct group_scales {
    __m256 step, lowest;
} group_scales;

typedef struct unit_levels {
    __m256i half[2];
} unit_levels;

typedef group_scales scale_reader(const void *group, int count);
typedef unit_levels level_reader(const void *group, int64_t place);

INLINE __m256i widen(const uint8_t *bytes)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)bytes));
}

/* The bits of `mask`, from `shift` up, in each of 16 bytes. */
INLINE __m256i bits_of(const uint8_t *bytes, int64_t shift, int16_t mask)
{
    return _mm256_srli_epi16(widen(bytes), (int)shift) & _mm256_set1_epi16(mask);
}

INLINE int16_t half_bits(const void *half)
{
    int16_t bits;
    memcpy(&bits, half, sizeof bits);
    return bits;
}

INLINE __m256 splat_half(const void *half)
{
    return _mm256_cvtph_ps(_mm_set1_epi16(half_bits(half)));
}

/* Of small blocks, which begin with their scale, and whose level `zero` stands for 0. */
INLINE group_scales block_scales(const char *blocks, int64_t block_bytes, int count, float zero)
{
    __v8hi halves = {0};
    UNROLL
    for (int i = 0; i < GROUP; i++) {
        if (i < count)
            halves[i] = half_bits(blocks + i * block_bytes);
    }
    __m256 step = _mm256_cvtph_ps((__m128i)halves);
    return (group_scales){.step = step, .lowest = step * zero};
}

INLINE unit_levels nibbles(const uint8_t *q)
{
    return (unit_levels){.half = {bits_of(q, 0, 15), _mm256_srli_epi16(widen(q), 4)}};
}

INLINE group_scales q8_0_scales(const void *group, int count)
{
    return block_scales(group, sizeof(sn_q8_0), count, 0);
}

INLINE unit_levels q8_0_levels(const void *group, int64_t place)
{
    const int8_t *q = ((const sn_q8_0 *)group)[place].q;
    return (unit_levels){.half = {_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)q)),
                                  _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)(q + 16)))}};
}

INLINE group_scales q4_0_scales(const void *group, int count)
{
    return block_scales(group, sizeof(sn_q4_0), count, 8);
}

INLINE unit_levels q4_0_levels(const void *group, int64_t place)
{
    return nibbles(((const sn_q4_0 *)group)[place].q);
}

INLINE group_scales q5_0_scales(const void *group, int count)
{
    return block_scales(group, sizeof(sn_q5_0), count, 16);
}

/* 16 in each lane whose bit is set in two bytes. */
INLINE __m256i fifth_bits(const uint8_t *high)
{
    const __m256i own_bit = _mm256_setr_epi16(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048,
                                              4096, 8192, 16384, INT16_MIN);
    __m256i is_set = _mm256_cmpeq_epi16(_mm256_set1_epi16(half_bits(high)) & own_bit, own_bit);
    return is_set & _mm256_set1_epi16(16);
}

INLINE unit_levels q5_0_levels(const void *group, int64_t place)
{
    const sn_q5_0 *block = (const sn_q5_0 *)group + place;
    unit_levels levels = nibbles(block->q);
    levels.half[0] |= fifth_bits(block->high);
    levels.half[1] |= fifth_bits(block->high + 2);
    return levels;
}

/* The low bytes of `first` and of `last` are the six-bit numbers of four units each. */
INLINE __m256 eight_numbers(uint32_t first, uint32_t last)
{
    __m128i bytes = _mm_setr_epi32((int)first, (int)last, 0, 0);
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bytes));
}

/* Of Q4_K and Q5_K, whose block is a group. */
INLINE group_scales k_scales(const void *group, int count)
{
    (void)count;
    const uint32_t low_six = 0x3f3f3f3f;
    const uint32_t low_four = 0x0f0f0f0f;
    const uint32_t next_two = 0x30303030;
    const sn_k_scales *scales = group;
    uint32_t packed[3];
    memcpy(packed, scales->packed, sizeof packed);
    __m256 factors =
        eight_numbers(packed[0] & low_six, (packed[2] & low_four) | (packed[0] >> 2 & next_two));
    __m256 offsets = eight_numbers(packed[1] & low_six,
                                   (packed[2] >> 4 & low_four) | (packed[1] >> 2 & next_two));
    return (group_scales){.step = splat_half(scales->scale) * factors,
                          .lowest = splat_half(scales->offset_scale) * offsets};
}

INLINE unit_levels k_nibbles(const uint8_t *q, int64_t place)
{
    q += place / 2 * SN_UNIT;
    int64_t shift = place % 2 * 4;
    return (unit_levels){.half = {bits_of(q, shift, 15), bits_of(q + 16, shift, 15)}};
}

INLINE unit_levels q4_k_levels(const void *group, int64_t place)
{
    return k_nibbles(((const sn_q4_k *)group)->q, place);
}

INLINE unit_levels q5_k_levels(const void *group, int64_t place)
{
    const sn_q5_k *block = group;
    unit_levels levels = k_nibbles(block->q, place);
    levels.half[0] |= _mm256_slli_epi16(bits_of(block->high, place, 1), 4);
    levels.half[1] |= _mm256_slli_epi16(bits_of(block->high + 16, place, 1), 4);
    return levels;
}

INLINE group_scales q6_k_scales(const void *group, int count)
{
    (void)count;
    return (group_scales){.step = splat_half(((const sn_q6_k *)group)->scale)};
}

/* Its factors go into the levels, which stay within 13 bits. */
INLINE __m256i q6_k_half(const sn_q6_k *block, int64_t place, int64_t half)
{
    const uint8_t *low = block->low + (place / 4 * 2 + place % 2) * SN_UNIT + 16 * half;
    const uint8_t *high = block->high + place / 4 * SN_UNIT + 16 * half;
    __m256i level =
        bits_of(low, place % 4 / 2 * 4, 15) | _mm256_slli_epi16(bits_of(high, place % 4 * 2, 3), 4);
    return _mm256_mullo_epi16(_mm256_sub_epi16(level, _mm256_set1_epi16(32)),
                              _mm256_set1_epi16(block->factors[2 * place + half]));
}

INLINE unit_levels q6_k_levels(const void *group, int64_t place)
{
    return (unit_levels){.half = {q6_k_half(group, place, 0), q6_k_half(group, place, 1)}};
}

/* The product */

typedef struct layout {
    scale_reader *scales;
    level_reader *levels;
    int64_t group_bytes;
} layout;

/* Adds a group's part of the dot product to the lanes of two sums. */
INLINE void add_group(layout type, const char *weights, const sn_rounded_group *x, int count,
                      __m256 sums[2])
{
    for (int64_t line = 0; line < type.group_bytes; line += SN_ALIGNMENT)
        __builtin_prefetch(weights + line + PREFETCH_BYTES);
    group_scales scales = type.scales(weights, count);
    float factors[GROUP];
    _mm256_storeu_ps(factors, scales.step * x->scales);
    __asm__("" : "+m"(factors)); /* a broadcast from memory takes no vector unit */
    sums[1] = _mm256_fnmadd_ps(scales.lowest, x->sums, sums[1]);
    UNROLL
    for (int place = 0; place < GROUP; place++) {
        if (place >= count)
            break;
        unit_levels levels = type.levels(weights, place);
        __m256i products = _mm256_add_epi32(_mm256_madd_epi16(levels.half[0], x->x[place][0]),
                                            _mm256_madd_epi16(levels.half[1], x->x[place][1]));
        sums[place % 2] = _mm256_fmadd_ps(_mm256_cvtepi32_ps(products),
                                          _mm256_set1_ps(factors[place]), sums[place % 2]);
    }
}

INLINE void dot_rows(layout type, sn_weight_matrix w, int64_t rows, const sn_rounded_group *x,
                     int64_t units, float *dots)
{
    int64_t groups = units / GROUP;
    int rest = (int)(units % GROUP);
    for (int64_t r = 0; r < rows; r++) {
        const char *row = w.data + r * w.row_bytes;
        __m256 sums[2] = {_mm256_setzero_ps(), _mm256_setzero_ps()};
        for (int64_t i = 0; i < groups; i++)
            add_group(type, row + i * type.group_bytes, x + i, GROUP, sums);
        if (rest > 0)
            add_group(type, row + groups * type.group_bytes, x + groups, rest, sums);
        dots[r] = total(sums[0] + sums[1]);
    }
}

#define DOT_ROWS(its_scales, its_levels, group)                                                    \
    dot_rows(                                                                                      \
        (layout){.scales = (its_scales), .levels = (its_levels), .group_bytes = sizeof(group)}, w, \
        rows, x, count / SN_UNIT, dots)

void sn_avx2_dots(sn_weight_matrix w, int64_t rows, const sn_rounded_group *x, int64_t count,
                  float *dots)
{
    switch (w.dtype) {
    case SN_Q8_0: DOT_ROWS(q8_0_scales, q8_0_levels, sn_q8_0[GROUP]); break;
    case SN_Q4_0: DOT_ROWS(q4_0_scales, q4_0_levels, sn_q4_0[GROUP]); break;
    case SN_Q5_0: DOT_ROWS(q5_0_scales, q5_0_levels, sn_q5_0[GROUP]); break;
    case SN_Q4_K: DOT_ROWS(k_scales, q4_k_levels, sn_q4_k); break;
    case SN_Q5_K: DOT_ROWS(k_scales, q5_k_levels, sn_q5_k); break;
    default: DOT_ROWS(q6_k_scales, q6_k_levels, sn_q6_k); break;
    }
}
