#include "tensor/cpu/cpu.h"

int64_t sn_tile_count(const sn_tiling *tiling)
{
    const sn_gemm_args *g = tiling->gemm;
    return sn_product(g->batch, 0, g->batch.rank) * sn_ceil_div(g->m, tiling->rows) *
           sn_ceil_div(g->n, tiling->columns);
}

sn_tile sn_tile_at(const sn_tiling *tiling, int64_t index)
{
    const sn_gemm_args *g = tiling->gemm;
    int64_t down = sn_ceil_div(g->m, tiling->rows), across = sn_ceil_div(g->n, tiling->columns);
    int64_t batch = index / across / down;
    int64_t row = index / across % down * tiling->rows, column = index % across * tiling->columns;
    int64_t offset = (batch * g->m + row) * g->n + column;
    sn_tile tile = {
        .m = sn_imin(tiling->rows, g->m - row),
        .n = sn_imin(tiling->columns, g->n - column),
        .k = g->k,
        .a = sn_from(g->a, row, 0),
        .b = sn_from(g->b, 0, column),
        .c = g->c + offset,
        .activated = g->activation ? g->activated + offset : NULL,
        .bias = g->bias ? g->bias + column : NULL,
        .base = g->base ? g->base + offset : NULL,
        .stride = g->n,
        .activation = g->activation,
    };
    for (int64_t axis = g->batch.rank - 1; axis >= 0; batch /= g->batch.at[axis--]) {
        tile.a.data += batch % g->batch.at[axis] * g->a_batch[axis];
        tile.b.data += batch % g->batch.at[axis] * g->b_batch[axis];
    }
    return tile;
}

void sn_tile_activate(const sn_tile *tile, int64_t first_row, int64_t rows)
{
    for (int64_t i = first_row; tile->activation && i < first_row + rows; i++) {
        const float *row = tile->c + i * tile->stride;
        tile->activation(tile->n, tile->activated + i * tile->stride, &row, SN_CONSTANTS(0));
    }
}
