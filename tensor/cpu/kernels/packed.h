/* Products with a matrix that is packed once and then multiplied many times, as the weights of a
 * convolution or a recurrence are. The sum over k is never cut, so an element's bits do not depend
 * on how rows are shared out. */
#ifndef SN_KERNELS_PACKED_H
#define SN_KERNELS_PACKED_H

#include "tensor/cpu/kernels/product.h"

/* So much of b stays in the second-level cache while the rows of a pass by. */
#define SWEEP_ELEMENTS (1 << 16)

/* The stride of a panel's rows. A narrow matrix has one narrow panel. */
static int64_t panel_width(int64_t n)
{
    return sn_imin(sn_round_up(n, LANES), PANEL);
}

static int64_t packed_size(int64_t k, int64_t n)
{
    return k * sn_round_up(n, panel_width(n));
}

/* from: [k, n].  to: [panels, k, panel_width(n)] */
static void pack_panels(float *to, sn_matrix from, int64_t k, int64_t n)
{
    for (int64_t j = 0; j < n; j += PANEL)
        pack(to + j * k, panel_width(n), sn_submatrix(from, 0, j), k, sn_imin(PANEL, n - j));
}

/* multiply_walking(), where b comes from pack_panels() and so needs no strides. */
static void multiply_packed(product whole)
{
    int64_t columns = sn_imax(SWEEP_ELEMENTS / (whole.k * PANEL), 1) * PANEL;
    for (int64_t j = 0; j < whole.n; j += columns) {
        product part = whole;
        part.n = sn_imin(columns, whole.n - j);
        part.b = whole.b + j * whole.k;
        part.b_row = panel_width(whole.n);
        part.b_panel = PANEL * whole.k;
        part.c = whole.c + j;
        part.bias = whole.bias ? whole.bias + j : NULL;
        part.base = whole.base ? whole.base + j : NULL;
        multiply_walking(&part);
    }
}

/* look_at(), with rows that follow each other as one run. */
static lookahead look_at_rows(sn_matrix m, int64_t rows, int64_t columns, int64_t blocks)
{
    if (m.row == columns && rows > 0)
        return look_at(m, 1, rows * columns, blocks);
    return look_at(m, rows, columns, blocks);
}

/* How many blocks of c a product has, which is the time that a lookahead can be spread over. */
static int64_t blocks_of(int64_t m, int64_t n)
{
    return sn_ceil_div(m, PANEL_ROWS) * sn_ceil_div(n, PANEL);
}

#endif
