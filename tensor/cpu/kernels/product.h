/* The micro-kernel under every product of our own, and the packing that feeds it. It keeps a block
 * of c in registers, broadcasts a from wherever it lies, and reads b in whole vectors. An element
 * of c is summed in the order of k, so its bits depend on no other row or column. */
#ifndef SN_KERNELS_PRODUCT_H
#define SN_KERNELS_PRODUCT_H

#include "tensor/cpu/kernels/vec.h"

#define PANEL_ROWS 6
#define PANEL ((int64_t)PANEL_VECTORS * LANES)

#define CACHE_LINE 16 /* floats */

/* Memory that is needed next, and is fetched a little at a time while the multiplier is busy. */
typedef struct lookahead {
    const float *run;
    int64_t runs, stride, length;
    int64_t done; /* of the current run */
    int64_t pace; /* cache lines for each block of c */
} lookahead;

static lookahead look_at(sn_matrix m, int64_t rows, int64_t columns, int64_t blocks)
{
    lookahead l = m.column == 1
                      ? (lookahead){m.data, rows, m.row, columns, 0, 0}
                      : (lookahead){m.data, m.row == 1 ? columns : 0, m.column, rows, 0, 0};
    l.pace = sn_ceil_div(l.runs * sn_ceil_div(l.length, CACHE_LINE), blocks);
    return l;
}

INLINE void fetch_some(lookahead *ahead)
{
    lookahead l = *ahead;
    for (int64_t i = 0; i < l.pace && l.runs > 0; i++) {
        __builtin_prefetch(l.run + l.done, 0, 2);
        if ((l.done += CACHE_LINE) >= l.length && --l.runs > 0) {
            l.run += l.stride;
            l.done = 0;
        }
    }
    *ahead = l;
}

/* c = a b + bias + base. Each row of b can be read up to a multiple of LANES. */
typedef struct product {
    int64_t m, n, k;
    sn_matrix a;
    const float *b;
    int64_t b_row, b_panel; /* strides from row to row, and from column j to column j + PANEL */
    float *c;
    const float *bias, *base;
    int64_t c_row;
    lookahead *ahead; /* two of them, or NULL if all is in cache, c and base included */
} product;

#define EACH_SUM                       \
    UNROLL                             \
    for (int64_t r = 0; r < rows; r++) \
        UNROLL                         \
    for (int64_t v = 0; v < vectors; v++)
#define LEFT (v < vectors - 1 ? LANES : last)

/* Adds the bias and the base to a block, and stores it. Its last vector has `last` elements. */
INLINE void finish(const product *p, vec sum[][PANEL_VECTORS], int64_t i, int64_t j, int64_t rows,
                   int64_t vectors, int64_t last)
{
    int64_t c_row = p->c_row, corner = i * c_row + j;
    const float *bias = p->bias, *base = p->base;
    float *c = p->c;
    if (bias)
        EACH_SUM sum[r][v] += vload_n(bias + j + v * LANES, LEFT);
    if (base)
        EACH_SUM sum[r][v] += vload_n(base + corner + r * c_row + v * LANES, LEFT);
    EACH_SUM vstore_n(c + corner + r * c_row + v * LANES, sum[r][v], LEFT);
}

/* `rows` and `vectors` are constants, so the loops over them vanish. */
INLINE void micro_kernel(const product *p, int64_t i, int64_t j, int64_t rows, int64_t vectors)
{
    vec sum[PANEL_ROWS][PANEL_VECTORS];
    const float *a[PANEL_ROWS], *b = p->b + j / PANEL * p->b_panel;
    UNROLL
    for (int64_t r = 0; r < rows; r++) {
        a[r] = p->a.data + (i + r) * p->a.row;
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            sum[r][v] = splat(0);
    }

    if (p->ahead) {
        fetch_some(&p->ahead[0]);
        fetch_some(&p->ahead[1]);
        EACH_SUM __builtin_prefetch(p->c + (i + r) * p->c_row + j + v * LANES, 1);
        if (p->base && p->base != p->c)
            EACH_SUM __builtin_prefetch(p->base + (i + r) * p->c_row + j + v * LANES, 0);
    }
    int64_t a_step = p->a.column, b_step = p->b_row;
    for (int64_t left = p->k, at = 0; left > 0; left--, at += a_step, b += b_step) {
        vec row[PANEL_VECTORS];
        UNROLL
        for (int64_t v = 0; v < vectors; v++)
            row[v] = vload(b + v * LANES);
        UNROLL
        for (int64_t r = 0; r < rows; r++) {
            vec factor = splat(a[r][at]);
            UNROLL
            for (int64_t v = 0; v < vectors; v++)
                sum[r][v] = vfma(factor, row[v], sum[r][v]);
        }
    }

    int64_t last = p->n - j - (vectors - 1) * LANES;
    if (last >= LANES) /* the usual case gets a copy without masks */
        finish(p, sum, i, j, rows, vectors, LANES);
    else
        finish(p, sum, i, j, rows, vectors, last);
}

/* One band of `rows` rows, across all panels of b. */
INLINE void band(const product *p, int64_t i, int64_t rows)
{
    for (int64_t j = 0; j < p->n; j += PANEL) {
        int64_t vectors = sn_imin(sn_ceil_div(p->n - j, LANES), PANEL_VECTORS);
        UNROLL
        for (int64_t constant = PANEL_VECTORS; constant > 0; constant--)
            if (vectors == constant)
                micro_kernel(p, i, j, rows, constant);
    }
}

static __attribute__((noinline)) void multiply(const product *p)
{
    int64_t i = 0;
    for (; p->m - i >= PANEL_ROWS && p->m - i != 8; i += PANEL_ROWS) /* 4 + 4 beats 6 + 2 */
        band(p, i, PANEL_ROWS);
    for (; p->m - i >= 4; i += 4)
        band(p, i, 4);
    for (; p->m - i >= 2; i += 2)
        band(p, i, 2);
    if (i < p->m)
        band(p, i, 1);
}

/* to = from', for a block of up to LANES x LANES. Rows of `to` are written `width` wide. */
INLINE void transpose_block(float *to, int64_t to_row, int64_t width, const float *from,
                            int64_t from_row, int64_t rows, int64_t columns)
{
    vec block[LANES];
    UNROLL
    for (int64_t r = 0; r < LANES; r++)
        block[r] = r < rows ? vload_n(from + r * from_row, columns) : splat(0);
    vtranspose(block);
    UNROLL
    for (int64_t r = 0; r < LANES; r++)
        if (r < columns)
            vstore_n(to + r * to_row, block[r], width);
}

/* to = from', where `from` is [rows, columns]. Rows of `to` are filled with zeros up to `width`. */
static void transpose(float *to, int64_t to_row, int64_t width, const float *from, int64_t from_row,
                      int64_t rows, int64_t columns)
{
    for (int64_t i = 0; i < rows; i += LANES)
        for (int64_t j = 0; j < columns; j += LANES) {
            float *target = to + j * to_row + i;
            const float *source = from + i * from_row + j;
            if (rows - i >= LANES && columns - j >= LANES)
                transpose_block(target, to_row, LANES, source, from_row, LANES, LANES);
            else
                transpose_block(target, to_row, width - i, source, from_row, rows - i, columns - j);
        }
}

/* Copies a matrix of any strides into rows `to_row` apart, padded with zeros to whole vectors. */
static void pack(float *to, int64_t to_row, sn_matrix from, int64_t rows, int64_t columns)
{
    int64_t width = sn_round_up(columns, LANES);
    if (from.column == 1)
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < columns; j += LANES)
                vstore(to + i * to_row + j, vload_n(from.data + i * from.row + j, columns - j));
    else if (from.row == 1)
        transpose(to, to_row, width, from.data, from.column, columns, rows);
    else
        for (int64_t i = 0; i < rows; i++)
            for (int64_t j = 0; j < width; j++)
                to[i * to_row + j] = j < columns ? *sn_from(from, i, j).data : 0;
}

#endif
