/* Products by OpenBLAS, which runs single-threaded inside our pool. Its bits depend on the size of
 * each call, so the tiles depend on the shape alone. */
#include "tensor/cpu/cpu.h"

#include "base/blas.h"
#include "base/quota.h"

#include <cblas.h>
#include <limits.h>
#include <pthread.h>

#define TILE 256

#define THREAD_HEAP_BYTES ((int64_t)64 << 20) /* that malloc() maps for a thread that calls it */
#define TOO_LONG_FOR_THE_STACK 4096           /* a vector for which OpenBLAS takes a buffer */

/* Guards the thread count, and the calls that take turns: those into the serial build, which has no
 * locks of its own, and those that have one buffer among them. */
static pthread_mutex_t blas_mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock_blas(void)
{
    pthread_mutex_lock(&blas_mutex);
}

static void unlock_blas(void)
{
    pthread_mutex_unlock(&blas_mutex);
}

/* A child must not inherit the lock from a thread that it does not have. */
static void prepare_for_forks(void)
{
    pthread_atfork(lock_blas, unlock_blas, unlock_blas);
}

typedef struct blas_job {
    sn_tiling tiling;
    int build;
    bool keep_threads;
    bool take_turns;
} blas_job;

const char *sn_blas_version(void)
{
    return openblas_get_config();
}

typedef struct operand {
    enum CBLAS_TRANSPOSE transpose;
    int leading; /* the stride between stored rows; 0 if BLAS cannot read the matrix */
} operand;

/* BLAS's "lda" for a row-major matrix, or 0 if the matrix is not one. */
static int leading_stride(sn_matrix matrix, int64_t rows, int64_t columns)
{
    if (matrix.column != 1 && columns != 1)
        return 0;
    int64_t leading = rows > 1 ? matrix.row : columns;
    if (leading < columns || leading > INT_MAX)
        return 0;
    return (int)leading;
}

static operand describe(sn_matrix matrix, int64_t rows, int64_t columns)
{
    int leading = leading_stride(matrix, rows, columns);
    if (leading != 0)
        return (operand){.transpose = CblasNoTrans, .leading = leading};
    leading = leading_stride(sn_transposed(matrix), columns, rows);
    return (operand){.transpose = CblasTrans, .leading = leading};
}

bool sn_blas_accepts(const sn_gemm_args *gemm)
{
    if (gemm->k <= 0 || gemm->k > INT_MAX || gemm->n > INT_MAX)
        return false;
    operand a = describe(gemm->a, gemm->m, gemm->k);
    operand b = describe(gemm->b, gemm->k, gemm->n);
    return a.leading != 0 && b.leading != 0;
}

/* c = a b + beta c */
static void multiply(const sn_tile *tile, float beta)
{
    int m = (int)tile->m;
    int n = (int)tile->n;
    int k = (int)tile->k;
    operand a = describe(tile->a, m, k);
    operand b = describe(tile->b, k, n);
    int a_step = a.transpose == CblasTrans ? a.leading : 1;
    if (m > 1)
        cblas_sgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, 1, tile->a.data, a.leading,
                    tile->b.data, b.leading, beta, tile->c, (int)tile->stride);
    else if (b.transpose == CblasTrans)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, n, k, 1, tile->b.data, b.leading, tile->a.data,
                    a_step, beta, tile->c, 1);
    else
        cblas_sgemv(CblasRowMajor, CblasTrans, k, n, 1, tile->b.data, b.leading, tile->a.data,
                    a_step, beta, tile->c, 1);
}

/* c = base + bias */
static void start_with_addends(const sn_tile *tile)
{
    for (int64_t i = 0; i < tile->m; i++) {
        for (int64_t j = 0; j < tile->n; j++) {
            int64_t at = i * tile->stride + j;
            float base = tile->base ? tile->base[at] : 0;
            float bias = tile->bias ? tile->bias[j] : 0;
            tile->c[at] = base + bias;
        }
    }
}

static void compute_tile(const blas_job *blas, int64_t index)
{
    sn_tile tile = sn_tile_at(&blas->tiling, index);
    if (tile.bias || (tile.base && tile.base != tile.c))
        start_with_addends(&tile);

    if (blas->build == SN_BLAS_OPENMP_BUILD && !blas->keep_threads)
        openblas_set_num_threads(1); /* this build keeps a count for each thread */
    if (blas->take_turns)
        lock_blas();
    float beta = tile.bias || tile.base ? 1 : 0;
    multiply(&tile, beta);
    if (blas->take_turns)
        unlock_blas();
    sn_tile_activate(&tile, 0, tile.m);
}

static void blas_tiles(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    for (int64_t index = begin; index < end; index++)
        compute_tile(job, index);
}

/* Under a limit on mappings */

/* Has OpenBLAS map its first buffer, after which one call at a time always finds one. */
static bool secure_first_buffer(sn_ctx *cx)
{
    static bool mapped;
    lock_blas();
    if (!mapped && sn_can_map(SN_BLAS_BUFFER_BYTES)) {
        static float zeros[TOO_LONG_FOR_THE_STACK];
        float product = 0;
        cblas_sgemv(CblasRowMajor, CblasNoTrans, 1, TOO_LONG_FOR_THE_STACK, 1, zeros,
                    TOO_LONG_FOR_THE_STACK, zeros, 1, 0, &product, 1);
        mapped = true;
    }
    bool secured = mapped;
    unlock_blas();
    return SN_CHECK(cx, secured, SN_ERR_MEMORY,
                    "out of memory: OpenBLAS needs a buffer of %d MiB; raise the limit of "
                    "`ulimit -v` or `ulimit -d`",
                    SN_BLAS_BUFFER_MIB);
}

static bool has_room_side_by_side(sn_ctx *cx, int64_t tiles)
{
    int64_t threads = sn_imin(cx->threads, tiles);
    if (threads > 1)
        sn_start_workers(cx); /* their stacks take room too */
    return sn_can_map(threads * (SN_BLAS_BUFFER_BYTES + THREAD_HEAP_BYTES));
}

void sn_blas_gemm(sn_ctx *cx, const sn_gemm_args *gemm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    blas_job job = {
        .tiling = {.gemm = gemm, .rows = TILE, .columns = TILE},
        .build = openblas_get_parallel(),
        .keep_threads = cx->keep_blas_threads,
    };
    job.take_turns = job.build == SN_BLAS_SERIAL_BUILD;
    if (job.build == SN_BLAS_PTHREAD_BUILD && !job.keep_threads) {
        lock_blas();
        if (openblas_get_num_threads() != 1)
            openblas_set_num_threads(1);
        unlock_blas();
    }

    int64_t tiles = sn_tile_count(&job.tiling);
    int64_t tiles_per_task = 1;
    bool limited = cx->mapping_limited && tiles > 0;
    if (limited && secure_first_buffer(cx) && !has_room_side_by_side(cx, tiles)) {
        job.take_turns = true;
        tiles_per_task = tiles;
    }
    sn_parallel(cx, blas_tiles, &job, tiles, tiles_per_task, 0);
}
