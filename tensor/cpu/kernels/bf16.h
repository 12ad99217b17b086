/* Products that multiply in bfloat16 and sum in float32. Every table can round the operands as it
 * packs them, and then use its float32 micro-kernel. AVX512-BF16 instead keeps two neighbours along
 * k in the place of one float, and multiplies both in one instruction, which halves the loop.
 * AMX multiplies whole tiles of such pairs. */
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

/* Columns 2j and 2j + 1 of a, which are adjacent, become the pairs of column j. Past k they are 0.
 * pairs: [m, width] */
static sn_matrix pair_columns(sn_matrix a, int64_t m, int64_t k, float *pairs, int64_t width)
{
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
        p.a = pair_columns(p.a, p.m, p.k, packed_a, sn_ceil_div(p.k, 2));
    } else {
        p.a = pack_strip(&p, packed_a);
        pair_rows(packed_a, p.k, STRIP);
    }
    p.k = sn_ceil_div(p.k, 2);
    for (int64_t i = tall_bands(&p, ON_PAIRS); i < p.m; i++)
        band(&p, i, 1, ON_PAIRS);
}

_Static_assert(STRIP == SN_AMX_ROWS && LANES == SN_AMX_SIDE, "tiles cover a strip by vectors");

/* Tiles take k with zeros after it, up to a whole number of their sides. */
static int64_t padded_pairs(int64_t k)
{
    return sn_round_up(sn_ceil_div(k, 2), SN_AMX_SIDE);
}

/* A k of less than one tile would outgrow its scratch. */
static sn_bf16_unit unit_for(int64_t k)
{
    sn_bf16_unit unit = sn_cpu_bf16_unit();
    return unit == SN_BF16_ON_TILES && k < 2 * SN_AMX_SIDE ? SN_BF16_AS_FLOAT32 : unit;
}

/* Tiles read a by rows, however it is stored. pairs: [STRIP, padded_pairs(k)] */
static sn_matrix pair_for_tiles(const product *p, float *pairs)
{
    int64_t width = padded_pairs(p->k);
    memset(pairs + p->m * width, 0, (size_t)((STRIP - p->m) * width) * sizeof(float));
    if (p->a.column == 1)
        return pair_columns(p->a, p->m, p->k, pairs, width);
    for (int64_t j = 0; j < width; j += LANES) {
        vec block[2 * LANES][STRIP / LANES];
        int64_t columns = sn_imin(2 * SN_AMX_SIDE, p->k - 2 * j);
        pack((float *)block, STRIP, sn_transposed(sn_submatrix(p->a, 0, 2 * j)), columns, p->m);
        pair_rows((float *)block, columns, STRIP);
        transpose(pairs + j, width, LANES, (float *)block, STRIP, sn_ceil_div(columns, 2), p->m);
    }
    return (sn_matrix){.data = pairs, .row = width, .column = 1};
}

static __attribute__((noinline)) void multiply_tiles(product p, float *packed_a)
{
    sn_matrix a = pair_for_tiles(&p, packed_a);
    sn_amx_begin();
    for (int64_t j = 0; j < p.n; j += PANEL) {
        vec sums[STRIP][PANEL_VECTORS];
        sn_matrix b = {.data = (float *)p.b + j / PANEL * p.b_panel, .row = p.b_row, .column = 1};
        sn_matrix c = {.data = (float *)sums, .row = PANEL, .column = 1};
        int64_t vectors = sn_imin(sn_ceil_div(p.n - j, LANES), PANEL_VECTORS);
        for (int64_t v = 0; v < vectors; v++) {
            sn_amx_multiply(a, sn_submatrix(b, 0, v * LANES), a.row, sn_submatrix(c, 0, v * LANES));
            for (int64_t i = 0; p.ahead && i < 2; i++) {
                fetch_some(&p.ahead[AHEAD_A]);
                fetch_some(&p.ahead[AHEAD_B]);
            }
        }
        for (int64_t i = 0; i < p.m; i++)
            finish(&p, sums + i, i, j, 1, vectors, p.n - j - (vectors - 1) * LANES);
    }
    sn_amx_end();
}
#endif

/* Makes a packed b ready for multiply_in_bf16(). panels: [count, k, PANEL] */
static void narrow_panels(float *panels, int64_t count, int64_t k)
{
#ifdef HAS_BF16_PAIRS
    if (unit_for(k) != SN_BF16_AS_FLOAT32) {
        int64_t pairs = sn_ceil_div(k, 2);
        int64_t padding = unit_for(k) == SN_BF16_ON_TILES ? padded_pairs(k) - pairs : 0;
        for (float *panel = panels; panel < panels + count * k * PANEL; panel += k * PANEL) {
            pair_rows(panel, k, PANEL);
            memset(panel + pairs * PANEL, 0, (size_t)(padding * PANEL) * sizeof(float));
        }
        return;
    }
#endif
    round_to_bf16(panels, count * k * PANEL);
}

/* multiply(), for at most STRIP rows. packed_a: [k, STRIP], as scratch */
static void multiply_in_bf16(product p, float *packed_a)
{
#ifdef HAS_BF16_PAIRS
    if (unit_for(p.k) == SN_BF16_ON_TILES) {
        multiply_tiles(p, packed_a);
        return;
    }
    if (unit_for(p.k) == SN_BF16_ON_VECTORS) {
        multiply_pairs(p, packed_a);
        return;
    }
#endif
    p.a = pack_strip(&p, packed_a);
    round_to_bf16(packed_a, p.k * STRIP);
    multiply(&p);
}

#endif
