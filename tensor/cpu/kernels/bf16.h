/* Products that multiply in bfloat16 and sum in float32. Every table can round the operands as it
 * packs them, and then use its float32 micro-kernel. AVX512-BF16 instead keeps two neighbours along
 * k in the place of one float, and multiplies both in one instruction, which halves the loop. */
#ifndef SN_KERNELS_BF16_H
#define SN_KERNELS_BF16_H

#include "tensor/cpu/kernels/product.h"

/* To nearest, and on a tie to even. The product of two such numbers is exact in float32. */
static void round_to_bf16(float *x, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES) {
        vec value = vload(x + i);
        uvec bits = (uvec)value;
        uvec rounded = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
        vstore(x + i, vselect(vabs(value) <= INFINITY, (vec)rounded, value)); /* NaN stays */
    }
}

#ifdef HAS_BF16_PAIRS
/* In place, rows 2i and 2i + 1 of x become the pairs of row i. x: [k, width] */
static void pair_rows(float *x, int64_t k, int64_t width)
{
    for (int64_t row = 0; row < k; row += 2)
        for (int64_t j = 0; j < width; j += LANES) {
            vec even = vload(x + row * width + j);
            vec odd = row + 1 < k ? vload(x + (row + 1) * width + j) : splat(0);
            vec low, high;
            vzip(even, odd, &low, &high);
            vstore(x + row / 2 * width + j, vnarrow(low, high));
        }
}

/* Columns 2j and 2j + 1 of a, which are adjacent, become the pairs of column j. */
static sn_matrix pair_columns(sn_matrix a, int64_t m, int64_t k, float *pairs)
{
    int64_t width = sn_ceil_div(k, 2);
    for (int64_t i = 0; i < m; i++)
        for (int64_t j = 0; j < width; j += LANES) {
            const float *from = a.data + i * a.row + 2 * j;
            int64_t left = k - 2 * j;
            vec low = vload_n(from, left);
            vec high = left > LANES ? vload_n(from + LANES, left - LANES) : splat(0);
            vstore_n(pairs + i * width + j, vnarrow(low, high), width - j);
        }
    return (sn_matrix){.data = pairs, .row = width, .column = 1};
}

static __attribute__((noinline)) void multiply_pairs(product p, float *packed_a)
{
    if (p.a.column == 1) {
        p.a = pair_columns(p.a, p.m, p.k, packed_a);
    } else {
        p.a = pack_strip(&p, packed_a);
        pair_rows(packed_a, p.k, STRIP);
    }
    p.k = sn_ceil_div(p.k, 2);
    for (int64_t i = tall_bands(&p, ON_PAIRS); i < p.m; i++)
        band(&p, i, 1, ON_PAIRS);
}
#endif

/* Makes a packed b ready for multiply_in_bf16(). panels: [count, k, PANEL] */
static void narrow_panels(float *panels, int64_t count, int64_t k)
{
#ifdef HAS_BF16_PAIRS
    if (sn_cpu_gains_from_bf16()) {
        for (int64_t i = 0; i < count; i++)
            pair_rows(panels + i * k * PANEL, k, PANEL);
        return;
    }
#endif
    round_to_bf16(panels, count * k * PANEL);
}

/* multiply(), for at most STRIP rows. packed_a: [k, STRIP], as scratch */
static void multiply_in_bf16(product p, float *packed_a)
{
#ifdef HAS_BF16_PAIRS
    if (sn_cpu_gains_from_bf16()) {
        multiply_pairs(p, packed_a);
        return;
    }
#endif
    p.a = pack_strip(&p, packed_a);
    round_to_bf16(packed_a, p.k * STRIP);
    multiply(&p);
}

#endif
