/* What the instruction sets share. The rest is in kernels/, which each of them compiles. */
#ifndef SN_TENSOR_CPU_CPU_H
#define SN_TENSOR_CPU_CPU_H

#include "base/profile.h"
#include "base/workers.h"
#include "tensor/kernels.h"

extern const sn_kernels sn_kernels_portable, sn_kernels_avx2, sn_kernels_avx512, sn_kernels_neon;

/* The fastest way in which this processor multiplies bf16. */
typedef enum sn_bf16_unit {
    SN_BF16_AS_FLOAT32,
    SN_BF16_ON_VECTORS, /* AVX512-BF16 */
    SN_BF16_ON_TILES,   /* AMX */
} sn_bf16_unit;
sn_bf16_unit sn_cpu_bf16_unit(void);

/* amx.c. A process requests the tiles once. A thread multiplies between a begin and an end, and so
 * leaves nothing in them. Each float of a and b is a pair, and `pairs` is a multiple of the side.
 * a: [SN_AMX_ROWS, pairs], b: [pairs, SN_AMX_SIDE], c: [SN_AMX_ROWS, SN_AMX_SIDE] */
#define SN_AMX_SIDE ((int64_t)16)
#define SN_AMX_ROWS (3 * SN_AMX_SIDE)
bool sn_amx_request(void);
void sn_amx_begin(void);
void sn_amx_multiply(sn_matrix a, sn_matrix b, int64_t pairs, sn_matrix c);
void sn_amx_end(void);

/* Kernels that gain nothing from vectors */
void sn_cpu_max(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where);
void sn_cpu_min(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where);
void sn_cpu_causal_mask(sn_ctx *cx, sn_axis axis, float fill, const float *x, float *y);
void sn_cpu_cumsum(sn_ctx *cx, sn_axis axis, const float *x, float *y, bool backwards);
void sn_cpu_gather(sn_ctx *cx, const sn_index_args *args);
void sn_cpu_scatter_add(sn_ctx *cx, const sn_index_args *args);

/* avx2_dots.c. The first rounds `count` activations to 16 bits, with a scale for each unit, into an
 * object that the caller releases. The other gives their dot products with some quantised rows. */
typedef struct sn_rounded_group sn_rounded_group;
sn_rounded_group *sn_avx2_round(sn_ctx *cx, const float *x, int64_t count);
void sn_avx2_dots(sn_weight_matrix w, int64_t rows, const sn_rounded_group *x, int64_t count,
                  float *dots);

/* A product, cut into tiles of c. Tasks are numbered by batch, then row, then column. */
typedef struct sn_tiling {
    const sn_gemm_args *gemm;
    int64_t rows, columns; /* of a tile */
    bool in_bf16;
} sn_tiling;

/* One tile, as a product of its own. c, base and activated have rows `stride` apart. */
typedef struct sn_tile {
    int64_t m, n, k;
    sn_matrix a, b;
    sn_weight_matrix weights; /* the whole of them, in place of b unless they are f32 */
    int64_t first_column;
    float *c, *activated;
    const float *bias, *base;
    int64_t stride;
    sn_map_fn *activation;
    bool in_bf16;
} sn_tile;

int64_t sn_tile_count(const sn_tiling *tiling);
sn_tile sn_tile_at(const sn_tiling *tiling, int64_t index);
void sn_tile_activate(const sn_tile *tile, int64_t first_row, int64_t rows);

/* Can OpenBLAS read the operands where they lie, with its 32-bit sizes? */
bool sn_blas_accepts(const sn_gemm_args *gemm);
void sn_blas_gemm(sn_ctx *cx, const sn_gemm_args *gemm);

static inline sn_matrix sn_transposed(sn_matrix m)
{
    return (sn_matrix){.data = m.data, .row = m.column, .column = m.row};
}

/* The part of a matrix from (row, column) on. */
static inline sn_matrix sn_submatrix(sn_matrix m, int64_t row, int64_t column)
{
    m.data += row * m.row + column * m.column;
    return m;
}

#endif
