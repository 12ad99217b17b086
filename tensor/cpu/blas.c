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

static int leading_stride(sn_matrix m, int64_t rows, int64_t columns)
{
    int64_t leading = rows > 1 ? m.row : columns;
    return (m.column == 1 || columns == 1) && leading >= columns && leading <= INT_MAX
               ? (int)leading
               : 0;
}

static operand describe(sn_matrix m, int64_t rows, int64_t columns)
{
    int leading = leading_stride(m, rows, columns);
    return leading ? (operand){CblasNoTrans, leading}
                   : (operand){CblasTrans, leading_stride(sn_transposed(m), columns, rows)};
}

bool sn_blas_accepts(const sn_gemm_args *g)
{
    return g->k > 0 && g->k <= INT_MAX && g->n <= INT_MAX && describe(g->a, g->m, g->k).leading &&
           describe(g->b, g->k, g->n).leading;
}

static void multiply(const sn_tile *t, float beta)
{
    int m = (int)t->m, n = (int)t->n, k = (int)t->k;
    operand a = describe(t->a, m, k), b = describe(t->b, k, n);
    int a_step = a.transpose == CblasTrans ? a.leading : 1;
    if (m > 1)
        cblas_sgemm(CblasRowMajor, a.transpose, b.transpose, m, n, k, 1, t->a.data, a.leading,
                    t->b.data, b.leading, beta, t->c, (int)t->stride);
    else if (b.transpose == CblasTrans)
        cblas_sgemv(CblasRowMajor, CblasNoTrans, n, k, 1, t->b.data, b.leading, t->a.data, a_step,
                    beta, t->c, 1);
    else
        cblas_sgemv(CblasRowMajor, CblasTrans, k, n, 1, t->b.data, b.leading, t->a.data, a_step,
                    beta, t->c, 1);
}

static void start_with_addends(const sn_tile *t)
{
    for (int64_t i = 0; i < t->m; i++)
        for (int64_t j = 0, at = i * t->stride; j < t->n; j++, at++)
            t->c[at] = (t->base ? t->base[at] : 0) + (t->bias ? t->bias[j] : 0);
}

static void blas_tile(const void *job, int64_t index, int64_t end, float *scratch)
{
    (void)end, (void)scratch;
    const blas_job *j = job;
    sn_tile tile = sn_tile_at(&j->tiling, index);
    if (tile.bias || (tile.base && tile.base != tile.c))
        start_with_addends(&tile);

    if (j->build == OPENMP_BUILD && !j->keep_threads)
        openblas_set_num_threads(1); /* this build keeps a count for each thread */
    if (j->build == SERIAL_BUILD)
        lock_blas();
    multiply(&tile, tile.bias || tile.base ? 1 : 0);
    if (j->build == SERIAL_BUILD)
        unlock_blas();
    sn_tile_activate(&tile, 0, tile.m);
}

void sn_blas_gemm(sn_ctx *cx, const sn_gemm_args *gemm)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare_for_forks);
    blas_job job = {{gemm, TILE, TILE}, openblas_get_parallel(), cx->keep_blas_threads};
    if (job.build == PTHREAD_BUILD && !job.keep_threads) {
        lock_blas();
        if (openblas_get_num_threads() != 1)
            openblas_set_num_threads(1);
        unlock_blas();
    }
    sn_parallel(cx, blas_tile, &job, sn_tile_count(&job.tiling), 1, 0);
}
