/* General products: blocking for the caches around the micro-kernel, and the choice between that
 * and OpenBLAS. Only the cut along k affects the bits, and it depends on shapes and strides alone.
 */
#ifndef SN_KERNELS_GEMM_H
#define SN_KERNELS_GEMM_H

#include "tensor/cpu/kernels/product.h"

/* A packed block of b, DEPTH x BREADTH, stays in the second-level cache. */
#define DEPTH 384
#define BREADTH ((int64_t)16 * LANES)
#define STRIP 48               /* rows of a and c that are handled together */
#define FAR_ELEMENTS (1 << 18) /* operands this large are not expected in cache */
#define GEMM_SCRATCH (DEPTH * (BREADTH + STRIP))

/* One tile, at most BREADTH wide, on this thread. */
static void multiply_tile(const sn_tile *t, const sn_tile *next, float *scratch)
{
    int64_t blocks = sn_imax(sn_ceil_div(t->k, DEPTH), 1), depth = sn_ceil_div(t->k, blocks);
    bool far = t->k * (t->m + t->n) >= FAR_ELEMENTS;
    float *packed_a = scratch, *packed_b = scratch + depth * STRIP;
    for (int64_t block = 0, done = 0; block < blocks; block++, done += depth) {
        int64_t k = sn_imin(depth, t->k - done);
        for (int64_t j = 0; j < t->n; j += PANEL)
            pack(packed_b + j * k, PANEL, sn_from(t->b, done, j), k, sn_imin(PANEL, t->n - j));

        const float *base = block ? t->c : t->base;
        int64_t across = sn_ceil_div(t->n, PANEL), rest = sn_imin(depth, t->k - done - k);
        lookahead ahead[2] = {{0}, {0}};
        if (far && rest > 0)
            ahead[1] = look_at(sn_from(t->b, done + k, 0), rest, t->n,
                               across * sn_ceil_div(t->m, PANEL_ROWS));
        else if (far && next)
            ahead[1] = look_at(next->b, depth, next->n, across * sn_ceil_div(t->m, PANEL_ROWS));
        for (int64_t i = 0; i < t->m; i += STRIP) {
            product p = {
                .m = sn_imin(STRIP, t->m - i),
                .n = t->n,
                .k = k,
                .a = sn_from(t->a, i, done),
                .b = packed_b,
                .b_row = PANEL,
                .b_panel = PANEL * k,
                .c = t->c + i * t->stride,
                .c_row = t->stride,
                .ahead = far ? ahead : NULL,
                .bias = block ? NULL : t->bias,
                .base = base ? base + i * t->stride : NULL,
            };
            if (far && i + STRIP < t->m)
                ahead[0] = look_at(sn_from(t->a, i + STRIP, done), sn_imin(STRIP, t->m - i - STRIP),
                                   k, across * STRIP / PANEL_ROWS);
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
                        .n = sn_imin(BREADTH, n - j),
                        .k = k,
                        .a = a,
                        .b = sn_from(b, 0, j),
                        .c = c.data + j,
                        .base = c.data + j,
                        .stride = c.row};
        multiply_tile(&tile, NULL, scratch);
    }
}

static void gemm_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    for (int64_t i = begin; i < end; i++) {
        bool last = i + 1 == sn_tile_count(job);
        sn_tile tile = sn_tile_at(job, i), next = last ? tile : sn_tile_at(job, i + 1);
        multiply_tile(&tile, last ? NULL : &next, scratch);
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
        bool even =
            tiles % threads == 0 && (down > 1 || g->batch.rank > 0 || g->m < g->n || g->m < 512);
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

static void run_tiles(sn_ctx *cx, const sn_gemm_args *g)
{
    sn_tiling tiling = cut_for_threads(g, cx->threads);
    sn_parallel(cx, gemm_tiles, &tiling, sn_tile_count(&tiling),
                sn_grain(tiling.rows * tiling.columns * g->k / 16),
                sn_imin(g->k, DEPTH) * (tiling.columns + STRIP) + 1);
}

/* A small weight's gradient is a sum over many rows. Cut along those, it has work for every thread,
 * and each finds its rows in its own cache. */
static int64_t pieces_of_k(const sn_gemm_args *g)
{
    int64_t pieces = 1;
    if (g->a.row == 1 && g->batch.rank == 0 && !g->bias && !g->activation)
        while (pieces < 16 && g->k % (2 * pieces) == 0 && g->k / pieces >= 256 &&
               2 * pieces * g->m * g->n <= g->k * (g->m + g->n) / 4)
            pieces *= 2;
    return pieces;
}

typedef struct pieces_job {
    const sn_gemm_args *whole;
    const float *partial;
    int64_t pieces;
} pieces_job;

static void add_pieces(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const pieces_job j = *(const pieces_job *)job;
    const sn_gemm_args g = *j.whole;
    for (int64_t i = begin; i < end; i += LANES) {
        vec total = vload_n(j.partial + i, end - i);
        for (int64_t piece = 1; piece < j.pieces; piece++)
            total += vload_n(j.partial + piece * g.m * g.n + i, end - i);
        vstore_n(g.c + i, g.base ? total + vload_n(g.base + i, end - i) : total, end - i);
    }
}

static void run_pieces(sn_ctx *cx, const sn_gemm_args *g, int64_t pieces)
{
    sn_gemm_args each = {
        .m = g->m, .n = g->n, .k = g->k / pieces, .a = g->a, .b = g->b, .batch = SN_DIMS(pieces)};
    each.a_batch[0] = each.k * g->a.column;
    each.b_batch[0] = each.k * g->b.row;
    each.c = sn_object_new(cx, (size_t)(pieces * g->m * g->n) * sizeof(float), NULL);
    run_tiles(cx, &each);
    sn_parallel(cx, add_pieces, &(pieces_job){g, each.c, pieces}, g->m * g->n, sn_grain(1), 0);
    sn_release(each.c);
}

static void gemm(sn_ctx *cx, const sn_gemm_args *g)
{
    if (!sn_ok(cx) || g->m == 0 || g->n == 0)
        return;
    sn_profile_flops(cx, 2 * (double)(sn_product(g->batch, 0, g->batch.rank) * g->m * g->n) *
                             (double)g->k);
    int64_t pieces = pieces_of_k(g);
    if ((PREFERS_BLAS || g->m == 1) && sn_blas_accepts(g))
        sn_blas_gemm(cx, g);
    else if (pieces > 1)
        run_pieces(cx, g, pieces);
    else
        run_tiles(cx, g);
}

#endif
