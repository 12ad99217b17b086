/* Products of a few rows, as in decoding: c = a w', where each element is the dot product of a row
 * of a with a row of w. Memory bounds their speed, so w is read once, in order, where it lies. */
#ifndef SN_KERNELS_FEW_ROWS_H
#define SN_KERNELS_FEW_ROWS_H

#include "tensor/cpu/kernels/decode.h"

#define FEW_ROWS 12          /* the most for which this beats packing */
#define FEW_ROWS_DEPTH 512   /* weights of each row that are decoded at a time */
#define BYTES_PER_TASK 32768 /* of w */

/* Lane r of the result is the total of sums[r]. It overwrites them. */
INLINE vec totals(vec sums[LANES])
{
    UNROLL
    for (int width = HALF; width > 0; width /= 2) {
        UNROLL
        for (int r = 0; r < width; r++) {
            vec low;
            vec high;
            vzip(sums[r], sums[r + width], &low, &high);
            sums[r] = low + high;
        }
    }
    return sums[0];
}

/* Lane r is the dot product of x with row r of w. Past `rows`, the lanes repeat the last row. */
static vec dot_rows(const float *x, const float *w, int64_t w_row, int64_t rows, int64_t k)
{
    vec sums[LANES];
    const float *row[LANES];
    UNROLL
    for (int64_t r = 0; r < LANES; r++) {
        sums[r] = splat(0);
        row[r] = w + sn_imin(r, rows - 1) * w_row;
    }
    int64_t i = 0;
    for (; i + LANES <= k; i += LANES) {
        vec factors = vload(x + i);
        UNROLL
        for (int64_t r = 0; r < LANES; r++)
            sums[r] = vfma(vload(row[r] + i), factors, sums[r]);
    }
    if (i < k) {
        vec factors = vload_some(x + i, k - i);
        UNROLL
        for (int64_t r = 0; r < LANES; r++)
            sums[r] = vfma(vload_some(row[r] + i, k - i), factors, sums[r]);
    }
    return totals(sums);
}

typedef struct few_rows_job {
    const sn_gemm_args *args;
    sn_rounded_group *rounded; /* the one row of a, if the product is in integers */
} few_rows_job;

/* For one row of a, the weights go from memory through registers alone. */
static vec dots_of_one(const few_rows_job *job, const char *w, int64_t rows)
{
    const sn_gemm_args *args = job->args;
    sn_weight_matrix weights = args->weights;
#ifdef __AVX2__
    if (job->rounded) {
        float dots[LANES] = {0};
        weights.data = w;
        sn_avx2_dots(weights, rows, job->rounded, args->k, dots);
        return vload(dots);
    }
#endif
    vec sums[LANES];
    for (int64_t r = rows; r < LANES; r++)
        sums[r] = splat(0);
    formats[weights.dtype].dot(w, weights.row_bytes, rows, args->a.data, args->k / SN_UNIT, sums);
    return totals(sums);
}

/* For several, they are decoded once. dots: [m]. decoded: [LANES, FEW_ROWS_DEPTH] */
static void dots_of_several(const sn_gemm_args *args, const char *w, int64_t rows, vec *dots,
                            float *decoded)
{
    sn_weight_matrix weights = args->weights;
    for (int64_t i = 0; i < args->m; i++)
        dots[i] = splat(0);
    for (int64_t done = 0; done < args->k; done += FEW_ROWS_DEPTH) {
        int64_t k = sn_imin(FEW_ROWS_DEPTH, args->k - done);
        int64_t offset = sn_dtype_bytes(weights.dtype, done);
        int64_t bytes = sn_dtype_bytes(weights.dtype, sn_round_up(k, SN_UNIT));
        for (int64_t r = 0; r < rows; r++) {
            const char *next = w + (r + LANES) * weights.row_bytes + offset;
            for (int64_t line = 0; line < bytes; line += SN_ALIGNMENT)
                __builtin_prefetch(next + line);
            decode(weights.dtype, w + r * weights.row_bytes, done, k, decoded + r * FEW_ROWS_DEPTH);
        }
        for (int64_t i = 0; i < args->m; i++)
            dots[i] +=
                dot_rows(args->a.data + i * args->a.row + done, decoded, FEW_ROWS_DEPTH, rows, k);
    }
}

/* An item is LANES rows of w. */
static void few_rows_items(const void *job, int64_t begin, int64_t end, float *scratch)
{
    const sn_gemm_args *args = ((const few_rows_job *)job)->args;
    int64_t first = begin * LANES;
    int64_t last = sn_imin(end * LANES, args->n);
    vec dots[FEW_ROWS];
    for (int64_t j = first; j < last; j += LANES) {
        int64_t rows = sn_imin(LANES, last - j);
        const char *w = args->weights.data + j * args->weights.row_bytes;
        if (args->m == 1 && args->k % SN_UNIT == 0)
            dots[0] = dots_of_one(job, w, rows);
        else
            dots_of_several(args, w, rows, dots, scratch);
        for (int64_t i = 0; i < args->m; i++) {
            if (args->bias)
                dots[i] += vload_n(args->bias + j, rows);
            if (args->base)
                dots[i] += vload_n(args->base + i * args->n + j, rows);
            vstore_n(args->c + i * args->n + j, dots[i], rows);
        }
    }
    for (int64_t i = 0; args->activation && i < args->m; i++) {
        const float *row = args->c + i * args->n + first;
        args->activation(last - first, args->activated + i * args->n + first, &row,
                         SN_CONSTANTS(0));
    }
}

/* These sum in another order than the micro-kernel does. So that a row gets the same bits in a
 * batch of any size, only decoding takes them. */
static bool takes_few_rows(const sn_ctx *cx, const sn_gemm_args *args)
{
    return cx->decoding && args->m <= FEW_ROWS && args->k > 0 && args->a.column == 1 &&
           args->weights.data && args->weights.transposed;
}

static void run_few_rows(sn_ctx *cx, const sn_gemm_args *args)
{
    int64_t item_bytes = LANES * sn_imax(args->weights.row_bytes, 1);
    few_rows_job job = {.args = args};
#ifdef __AVX2__
    if (args->m == 1 && sn_is_quantised(args->weights.dtype))
        job.rounded = sn_avx2_round(cx, args->a.data, args->k);
#endif
    sn_parallel(cx, few_rows_items, &job, sn_ceil_div(args->n, LANES),
                sn_ceil_div(BYTES_PER_TASK, item_bytes), (int64_t)LANES * FEW_ROWS_DEPTH);
    sn_release(job.rounded);
}

#endif
