/* Products by OpenBLAS, which runs single-threaded inside our pool. Its bits depend on the size of
 * each call, so the tiles depend on the shape alone. */
#include "tensor/cpu/cpu.h"

#include <cblas.h>
#include <limits.h>
#include <pthread.h>

#define TILE 256

/* openblas_get_parallel() */
enum {
    SERIAL_BUILD,
    PTHREAD_BUILD,
    OPENMP_BUILD
};

/* Guards the thread count, and every call into the serial build, which has no locks of its own. */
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

static void blas_tile(const void *job, int64_t index, int64_t end, float *scratch)
{
    (void)end;
    (void)scratch;
    const blas_job *blas = job;
    sn_tile tile = sn_tile_at(&blas->tiling, index);
    if (tile.bias || (tile.base && tile.base != tile.c))
        start_with_addends(&tile);

    if (blas->build == OPENMP_BUILD && !blas->keep_threads)
        openblas_set_num_threads(1); /* this build keeps a count for each thread */
    if (blas->build == SERIAL_BUILD)
        lock_blas();
    float beta = tile.bias || tile.base ? 1 : 0;
    multiply(&tile, beta);
    if (blas->build == SERIAL_BUILD)
        unlock_blas();
    sn_tile_activate(&tile, 0, tile.m);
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
    if (job.build == PTHREAD_BUILD && !job.keep_threads) {
        lock_blas();
        if (openblas_get_num_threads() != 1)
            openblas_set_num_threads(1);
        unlock_blas();
    }
    sn_parallel(cx, blas_tile, &job, sn_tile_count(&job.tiling), 1, 0);
}
