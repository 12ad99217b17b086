/* Cutting a batch of products into tiles. */
#include "tensor/cpu/cpu.h"

int64_t sn_tile_count(const sn_tiling *tiling)
{
    const sn_gemm_args *gemm = tiling->gemm;
    return sn_product(gemm->batch, 0, gemm->batch.rank) * sn_ceil_div(gemm->m, tiling->rows) *
           sn_ceil_div(gemm->n, tiling->columns);
}

sn_tile sn_tile_at(const sn_tiling *tiling, int64_t index)
{
    const sn_gemm_args *gemm = tiling->gemm;
    int64_t down = sn_ceil_div(gemm->m, tiling->rows);
    int64_t across = sn_ceil_div(gemm->n, tiling->columns);
    int64_t batch = index / across / down;
    int64_t row = index / across % down * tiling->rows;
    int64_t column = index % across * tiling->columns;
    int64_t offset = (batch * gemm->m + row) * gemm->n + column;
    sn_tile tile = {
        .m = sn_imin(tiling->rows, gemm->m - row),
        .n = sn_imin(tiling->columns, gemm->n - column),
        .k = gemm->k,
        .a = sn_submatrix(gemm->a, row, 0),
        .weights = gemm->weights,
        .first_column = column,
        .c = gemm->c + offset,
        .activated = gemm->activation ? gemm->activated + offset : NULL,
        .bias = gemm->bias ? gemm->bias + column : NULL,
        .base = gemm->base ? gemm->base + offset : NULL,
        .stride = gemm->n,
        .activation = gemm->activation,
        .in_bf16 = tiling->in_bf16,
    };
    if (gemm->weights.dtype == SN_F32)
        tile.b = sn_submatrix(gemm->b, 0, column);
    for (int64_t axis = gemm->batch.rank - 1; axis >= 0; axis--) {
        int64_t position = batch % gemm->batch.at[axis];
        tile.a.data += position * gemm->a_batch[axis];
        tile.b.data += position * gemm->b_batch[axis];
        batch /= gemm->batch.at[axis];
    }
    return tile;
}

void sn_tile_activate(const sn_tile *tile, int64_t first_row, int64_t rows)
{
    if (!tile->activation)
        return;
    for (int64_t i = first_row; i < first_row + rows; i++) {
        const float *row = tile->c + i * tile->stride;
        tile->activation(tile->n, tile->activated + i * tile->stride, &row, SN_CONSTANTS(0));
    }
}
