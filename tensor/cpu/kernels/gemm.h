/* General products: blocking for the caches around the micro-kernel, and the choice between that
 * and OpenBLAS. Only the cut along k affects the bits, and it depends on shapes and strides alone.
 */
#ifndef SN_KERNELS_GEMM_H
#define SN_KERNELS_GEMM_H

#include "tensor/cpu/kernels/bf16.h"
#include "tensor/cpu/kernels/few_rows.h"
#include "tensor/cpu/kernels/product.h"

/* A packed block of b, DEPTH x BREADTH, stays in the second-level cache. */
#define DEPTH 384
#define BREADTH ((int64_t)16 * LANES)
#define FAR_ELEMENTS (1 << 18) /* operands this large are not expected in cache */
#define GEMM_SCRATCH (DEPTH * (BREADTH + STRIP))

/* Cutting a product for threads */
#define MAX_TILE_ROWS 1024
#define TALL_ROWS 512           /* from here on, one that is no wider than tall is cut into rows */
#define MIN_TILE_WORK (1 << 18) /* multiply-adds; a smaller tile is not cut further */
#define PLENTY_PER_THREAD 8     /* so many tiles even out by themselves */
#define WORK_PER_ELEMENT 16     /* multiply-adds that count as one element for sn_grain() */

/* Cutting it along k */
#define MAX_PIECES 16
#define MIN_K_TO_HALVE 256

/* Weights that are not f32 are decoded a few rows at a time, on their way into the panels. */
#define WINDOW_ROW (DEPTH + 2 * SN_UNIT)
#define WINDOW_FLOATS (PANEL * WINDOW_ROW)
_Static_assert(BREADTH <= DEPTH, "a window holds a block of b in either direction");

/* Decodes up to PANEL rows and DEPTH columns, and prefetches as many of the next rows. */
static sn_matrix decode_window(sn_weight_matrix weights, int64_t first_row, int64_t rows,
                               int64_t first_column, int64_t columns, float *window)
{
    int64_t skipped = first_column % SN_UNIT;
    int64_t start = first_column - skipped;
    int64_t count = skipped + columns;
    if (sn_is_quantised(weights.dtype))
        count = sn_round_up(count, SN_UNIT);
    int64_t first_byte = sn_dtype_bytes(weights.dtype, start);
    int64_t end_byte = sn_dtype_bytes(weights.dtype, start + count) + SN_ALIGNMENT;
    for (int64_t r = 0; r < rows; r++) {
        const char *row = weights.data + (first_row + r) * weights.row_bytes;
        for (int64_t line = first_byte; line < end_byte; line += SN_ALIGNMENT)
            __builtin_prefetch(row + PANEL * weights.row_bytes + line, FOR_READING,
                               INTO_SECOND_LEVEL);
        decode(weights.dtype, row, start, count, window + r * WINDOW_ROW);
    }
    return (sn_matrix){.data = window + skipped, .row = WINDOW_ROW, .column = 1};
}

/* Packs k rows of a tile's b, from row `done` on, into panels. window: [WINDOW_FLOATS] */
static void pack_b(const sn_tile *tile, int64_t done, int64_t k, float *panels, float *window)
{
    sn_weight_matrix weights = tile->weights;
    if (weights.dtype != SN_F32 && !weights.transposed) {
        for (int64_t i = 0; i < k; i += PANEL) {
            int64_t rows = sn_imin(PANEL, k - i);
            sn_matrix b =
                decode_window(weights, done + i, rows, tile->first_column, tile->n, window);
            for (int64_t j = 0; j < tile->n; j += PANEL)
                pack(panels + j * k + i * PANEL, PANEL, sn_submatrix(b, 0, j), rows,
                     sn_imin(PANEL, tile->n - j));
        }
        return;
    }
    for (int64_t j = 0; j < tile->n; j += PANEL) {
        int64_t columns = sn_imin(PANEL, tile->n - j);
        sn_matrix b;
        if (weights.dtype == SN_F32)
            b = sn_submatrix(tile->b, done, j);
        else
            b = sn_transposed(
                decode_window(weights, tile->first_column + j, columns, done, k, window));
        pack(panels + j * k, PANEL, b, k, columns);
    }
}

static void multiply_strip(product p, bool in_bf16, float *packed_a)
{
    if (in_bf16) {
        multiply_in_bf16(p, packed_a);
        return;
    }
    if (p.a.column > 1) /* a long stride would crowd the cache's sets */
        p.a = pack_strip(&p, packed_a);
    multiply(&p);
}

/* One tile, at most BREADTH wide, on this thread. `next`, if set, is the tile to prefetch.
 * scratch: [DEPTH, STRIP] for a, then [DEPTH, BREADTH] for b, then a window if it needs one */
static void multiply_tile(const sn_tile *tile, const sn_tile *next, float *scratch)
{
    int64_t blocks = sn_imax(sn_ceil_div(tile->k, DEPTH), 1);
    int64_t depth = sn_ceil_div(tile->k, blocks);
    bool far = tile->k * (tile->m + tile->n) >= FAR_ELEMENTS;
    float *packed_a = scratch;
    float *packed_b = scratch + depth * STRIP;
    for (int64_t block = 0; block < blocks; block++) {
        int64_t done = block * depth;
        int64_t k = sn_imin(depth, tile->k - done);
        pack_b(tile, done, k, packed_b, packed_b + depth * sn_round_up(tile->n, PANEL));
        if (tile->in_bf16)
            narrow_panels(packed_b, sn_ceil_div(tile->n, PANEL), k);

        const float *base = block > 0 ? tile->c : tile->base;
        int64_t across = sn_ceil_div(tile->n, PANEL);
        int64_t down = sn_ceil_div(tile->m, PANEL_ROWS);
        int64_t next_k = sn_imin(depth, tile->k - done - k);
        lookahead ahead[2] = {{0}, {0}};
        bool b_is_far = far && tile->weights.dtype == SN_F32;
        if (b_is_far && next_k > 0)
            ahead[AHEAD_B] =
                look_at(sn_submatrix(tile->b, done + k, 0), next_k, tile->n, across * down);
        else if (b_is_far && next)
            ahead[AHEAD_B] = look_at(next->b, depth, next->n, across * down);
        for (int64_t i = 0; i < tile->m; i += STRIP) {
            product p = {
                .m = sn_imin(STRIP, tile->m - i),
                .n = tile->n,
                .k = k,
                .a = sn_submatrix(tile->a, i, done),
                .b = packed_b,
                .b_row = PANEL,
                .b_panel = PANEL * k,
                .c = tile->c + i * tile->stride,
                .c_row = tile->stride,
                .ahead = far ? ahead : NULL,
                .bias = block > 0 ? NULL : tile->bias,
                .base = base ? base + i * tile->stride : NULL,
            };
            int64_t next_m = sn_imin(STRIP, tile->m - i - STRIP);
            if (far && next_m > 0)
                ahead[AHEAD_A] = look_at(sn_submatrix(tile->a, i + STRIP, done), next_m, k,
                                         across * STRIP / PANEL_ROWS);
            multiply_strip(p, tile->in_bf16, packed_a);
            if (block == blocks - 1)
                sn_tile_activate(tile, i, p.m);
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
                        .b = sn_submatrix(b, 0, j),
                        .c = c.data + j,
                        .base = c.data + j,
                        .stride = c.row};
        multiply_tile(&tile, NULL, scratch);
    }
}

static void gemm_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const sn_tiling *tiling = job;
    for (int64_t i = begin; i < end; i++) {
        sn_tile tile = sn_tile_at(tiling, i);
        if (i + 1 < sn_tile_count(tiling)) {
            sn_tile next = sn_tile_at(tiling, i + 1);
            multiply_tile(&tile, &next, scratch);
        } else {
            multiply_tile(&tile, NULL, scratch);
        }
    }
}

static int64_t even_cut(int64_t size, int64_t pieces, int64_t multiple)
{
    return sn_round_up(sn_ceil_div(size, pieces), multiple);
}

/* Each tile packs its own part of b, so tiles are tall, and only as many as share out evenly. */
static sn_tiling cut_for_threads(const sn_gemm_args *args, int64_t threads)
{
    int64_t down = sn_ceil_div(args->m, MAX_TILE_ROWS);
    int64_t across = sn_ceil_div(args->n, BREADTH);
    bool tall = args->batch.rank == 0 && args->m >= args->n && args->m >= TALL_ROWS;
    while (true) {
        sn_tiling tiling = {
            .gemm = args,
            .rows = even_cut(args->m, down, PANEL_ROWS),
            .columns = even_cut(args->n, across, PANEL),
        };
        int64_t tiles = sn_tile_count(&tiling);
        bool even = tiles % threads == 0 && (down > 1 || !tall);
        bool plenty = tiles >= PLENTY_PER_THREAD * threads;
        bool small = tiling.rows * tiling.columns * args->k < MIN_TILE_WORK;
        if (threads == 1 || even || plenty || small)
            return tiling;
        if (tiling.columns > PANEL && tiling.rows <= 2 * tiling.columns)
            across++;
        else if (tiling.rows > STRIP)
            down++;
        else
            return tiling;
    }
}

static int64_t grain_of(const sn_tiling *tiling)
{
    return sn_grain(tiling->rows * tiling->columns * tiling->gemm->k / WORK_PER_ELEMENT);
}

static void run_tiles(sn_ctx *cx, const sn_gemm_args *args)
{
    sn_tiling tiling = cut_for_threads(args, cx->threads);
    tiling.in_bf16 = cx->multiplies_in_bf16;
    int64_t scratch = sn_imin(args->k, DEPTH) * (tiling.columns + STRIP) + 1; /* even if k is 0 */
    if (args->weights.dtype != SN_F32)
        scratch += WINDOW_FLOATS;
    for (int i = 0; cx->profile && i < SN_PREDICTIONS; i++) {
        sn_tiling finer = cut_for_threads(args, sn_predicted_threads[i]);
        cx->profile->finer_counts[i] = sn_ceil_div(sn_tile_count(&finer), grain_of(&finer));
    }
    sn_parallel(cx, gemm_tiles, &tiling, sn_tile_count(&tiling), grain_of(&tiling), scratch);
}

/* A small weight's gradient is a sum over many rows. Cut along those, it has work for every thread,
 * and each finds its rows in its own cache. */
static int64_t pieces_of_k(const sn_gemm_args *args)
{
    bool is_weight_grad =
        args->a.row == 1 && args->batch.rank == 0 && !args->bias && !args->activation;
    if (!is_weight_grad)
        return 1;
    int64_t operand_elements = args->k * (args->m + args->n);
    int64_t pieces = 1;
    while (pieces < MAX_PIECES) {
        bool halves = args->k % (2 * pieces) == 0 && args->k / pieces >= MIN_K_TO_HALVE;
        int64_t partial_elements = 2 * pieces * args->m * args->n;
        if (!halves || partial_elements > operand_elements / 4)
            break;
        pieces *= 2;
    }
    return pieces;
}

typedef struct pieces_job {
    const sn_gemm_args *whole;
    const float *partial; /* [pieces, m, n] */
    int64_t pieces;
} pieces_job;

static void add_pieces(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const pieces_job cut = *(const pieces_job *)job;
    const sn_gemm_args args = *cut.whole;
    for (int64_t i = begin; i < end; i += LANES) {
        vec total = vload_n(cut.partial + i, end - i);
        for (int64_t piece = 1; piece < cut.pieces; piece++)
            total += vload_n(cut.partial + piece * args.m * args.n + i, end - i);
        vstore_n(args.c + i, args.base ? total + vload_n(args.base + i, end - i) : total, end - i);
    }
}

static void run_pieces(sn_ctx *cx, const sn_gemm_args *args, int64_t pieces)
{
    sn_gemm_args each = {.m = args->m,
                         .n = args->n,
                         .k = args->k / pieces,
                         .a = args->a,
                         .b = args->b,
                         .batch = SN_DIMS(pieces)};
    each.a_batch[0] = each.k * args->a.column;
    each.b_batch[0] = each.k * args->b.row;
    each.c = sn_object_new(cx, (size_t)(pieces * args->m * args->n) * sizeof(float), NULL);
    run_tiles(cx, &each);
    pieces_job job = {.whole = args, .partial = each.c, .pieces = pieces};
    sn_parallel(cx, add_pieces, &job, args->m * args->n, sn_grain(1), 0);
    sn_release(each.c);
}

static void gemm(sn_ctx *cx, const sn_gemm_args *args)
{
    if (!sn_ok(cx) || args->m == 0 || args->n == 0)
        return;
    int64_t results = sn_product(args->batch, 0, args->batch.rank) * args->m * args->n;
    sn_profile_flops(cx, 2 * (double)results * (double)args->k);
    int64_t pieces = pieces_of_k(args);
    bool stored_in_f32 = args->weights.dtype == SN_F32;
    bool suits_blas = (PREFERS_BLAS || args->m == 1) && stored_in_f32 && !cx->multiplies_in_bf16;
    if (takes_few_rows(cx, args))
        run_few_rows(cx, args);
    else if (suits_blas && sn_blas_accepts(args))
        sn_blas_gemm(cx, args);
    else if (pieces > 1 && stored_in_f32)
        run_pieces(cx, args, pieces);
    else
        run_tiles(cx, args);
}

#endif
