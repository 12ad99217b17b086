/* General products: blocking for the caches around the micro-kernel, and the choice between that
 * and OpenBLAS. Only the cut along k affects the bits, and it depends on k alone. */
#ifndef SN_KERNELS_GEMM_H
#define SN_KERNELS_GEMM_H

#include "tensor/cpu/kernels/product.h"

/* A packed block of b, DEPTH x BREADTH, stays in the second-level cache. */
#define DEPTH 384
#define BREADTH ((int64_t)16 * LANES)
#define STRIP 48 /* rows of a and c that are handled together */
#define GEMM_SCRATCH (DEPTH * (BREADTH + STRIP))

/* One tile, at most BREADTH wide, on this thread. */
static void multiply_tile(const sn_tile *t, float *scratch)
{
    int64_t blocks = sn_most(sn_ceil_div(t->k, DEPTH), 1), depth = sn_ceil_div(t->k, blocks);
    float *packed_a = scratch, *packed_b = scratch + depth * STRIP;
    for (int64_t block = 0, done = 0; block < blocks; block++, done += depth) {
        int64_t k = sn_least(depth, t->k - done);
        for (int64_t j = 0; j < t->n; j += PANEL)
            pack(packed_b + j * k, PANEL, sn_from(t->b, done, j), k, sn_least(PANEL, t->n - j));

        const float *base = block ? t->c : t->base;
        for (int64_t i = 0; i < t->m; i += STRIP) {
            product p = {
                .m = sn_least(STRIP, t->m - i),
                .n = t->n,
                .k = k,
                .a = sn_from(t->a, i, done),
                .b = packed_b,
                .b_row = PANEL,
                .b_panel = PANEL * k,
                .c = t->c + i * t->stride,
                .c_row = t->stride,
                .bias = block ? NULL : t->bias,
                .base = base ? base + i * t->stride : NULL,
            };
            if (p.a.column > 1) { /* a long stride would crowd a few sets of the cache */
                pack(packed_a, STRIP, sn_transposed(p.a), k, p.m);
                p.a = (sn_matrix){packed_a, 1, STRIP};
            }
            multiply(&p);
            if (block == blocks - 1)
                sn_tile_activate(t, i, p.m);
        }
    }
}

/* c += a b for any sizes and strides, on this thread. */
static void add_product(int64_t m, int64_t n, int64_t k, sn_matrix a, sn_matrix b, sn_matrix c,
                        float *scratch)
{
    for (int64_t j = 0; j < n; j += BREADTH) {
        sn_tile tile = {.m = m,
                        .n = sn_least(BREADTH, n - j),
                        .k = k,
                        .a = a,
                        .b = sn_from(b, 0, j),
                        .c = c.data + j,
                        .base = c.data + j,
                        .stride = c.row};
        multiply_tile(&tile, scratch);
    }
}

static void gemm_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    for (int64_t i = begin; i < end; i++) {
        sn_tile tile = sn_tile_at(job, i);
        multiply_tile(&tile, scratch);
    }
}

static int64_t even_cut(int64_t size, int64_t pieces, int64_t multiple)
{
    return sn_round_up(sn_ceil_div(size, pieces), multiple);
}

/* Each tile packs its own part of b, so tiles are tall, and only as many as share out evenly. */
static sn_tiling cut_for_threads(const sn_gemm_args *g, int64_t threads)
{
    int64_t down = sn_ceil_div(g->m, 1024), across = sn_ceil_div(g->n, BREADTH);
    for (;;) {
        sn_tiling tiling = {g, even_cut(g->m, down, PANEL_ROWS), even_cut(g->n, across, PANEL)};
        int64_t tiles = sn_tile_count(&tiling);
        bool even = tiles % threads == 0 && (down > 1 || g->m < g->n || g->m < 512);
        if (threads == 1 || even || tiles >= 8 * threads ||
            tiling.rows * tiling.columns * g->k < 1 << 18)
            return tiling;
        if (tiling.columns > PANEL && tiling.rows <= 2 * tiling.columns)
            across++;
        else if (tiling.rows > STRIP)
            down++;
        else
            return tiling;
    }
}

static void gemm(sn_ctx *cx, const sn_gemm_args *g)
{
    if (!sn_ok(cx) || g->m == 0 || g->n == 0)
        return;
    sn_profile_flops(cx, 2 * (double)(sn_product(g->batch, 0, g->batch.rank) * g->m * g->n) * (double)g->k);
if ((PREFERS_BLAS || g->m == 1) && sn_blas_accepts(g)) {
        sn_blas_gemm(cx, g);
        return;
    }
    sn_tiling tiling = cut_for_threads(g, cx->threads);
    sn_parallel(cx, gemm_tiles, &tiling, sn_tile_count(&tiling),
                sn_grain(tiling.rows * tiling.columns * g->k / 16),
                sn_least(g->k, DEPTH) * (tiling.columns + STRIP) + 1);
}

#endif
