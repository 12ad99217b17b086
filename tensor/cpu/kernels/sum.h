/* Sums along an axis, in double. Pieces of fixed size are summed apart, then added in order. */
#ifndef SN_KERNELS_SUM_H
#define SN_KERNELS_SUM_H

#include "tensor/cpu/kernels/math.h"

typedef struct sum_job {
    const sn_sum_args *args;
    int64_t piece_length, pieces; /* along the axis */
    int64_t bands;                /* of SUM_BAND columns, across `inner` */
    double *partial;              /* [outer, pieces, inner] */
} sum_job;

#define SUM_BAND 1024
#define PIECE_ALONG 16384 /* the length of a piece if the axis is contiguous */
#define PIECE_DOWN 128    /* and if it is not */

INLINE void add_widened(widened *total, vec x, bool square)
{
    widened w = vwiden(x);
    total->half[0] += square ? w.half[0] * w.half[0] : w.half[0];
    total->half[1] += square ? w.half[1] * w.half[1] : w.half[1];
}

INLINE double sum_along(const float *x, int64_t count, bool square)
{
    widened even = {{0}};
    widened odd = {{0}};
    for (int64_t i = 0; i < count; i += (int64_t)2 * LANES) {
        add_widened(&even, vload_n(x + i, count - i), square);
        if (i + LANES < count)
            add_widened(&odd, vload_n(x + i + LANES, count - i - LANES), square);
    }
    double total = 0;
    for (int i = 0; i < LANES; i++)
        total += even.lane[i] + odd.lane[i];
    return total;
}

/* totals: [columns]; x: [rows, columns], with rows `stride` apart */
INLINE void sum_down(double *totals, const float *x, int64_t rows, int64_t stride, int64_t columns,
                     bool square)
{
    widened band[SUM_BAND / LANES];
    memset(band, 0, (size_t)sn_round_up(columns, LANES) * sizeof(double));
    for (int64_t i = 0; i < rows; i++) {
        for (int64_t j = 0; j < columns; j += LANES)
            add_widened(&band[j / LANES], vload_n(x + j, columns - j), square);
        x += stride;
    }
    memcpy(totals, band, (size_t)columns * sizeof(double));
}

/* Items are [outer, pieces, bands]. */
static void sum_pieces(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sum_job *sums = job;
    sn_axis axis = sums->args->axis;
    for (int64_t item = begin; item < end; item++) {
        int64_t piece = item / sums->bands;
        int64_t column = item % sums->bands * SUM_BAND;
        int64_t first = piece % sums->pieces * sums->piece_length;
        int64_t count = sn_imin(sums->piece_length, axis.length - first);
        int64_t columns = sn_imin(SUM_BAND, axis.inner - column);
        int64_t outer = piece / sums->pieces;
        const float *x = sums->args->x + (outer * axis.length + first) * axis.inner + column;
        double *totals = sums->partial + piece * axis.inner + column;
        if (axis.inner == 1)
            *totals = sums->args->norm ? sum_along(x, count, true) : sum_along(x, count, false);
        else
            sum_down(totals, x, count, axis.inner, columns, sums->args->norm);
    }
}

static void finish_sums(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sum_job *sums = job;
    int64_t inner = sums->args->axis.inner;
    int64_t outer = begin / inner;
    int64_t column = begin % inner;
    for (int64_t i = begin; i < end; i++) {
        const double *partial = sums->partial + outer * sums->pieces * inner + column;
        double total = 0;
        for (int64_t piece = 0; piece < sums->pieces; piece++)
            total += partial[piece * inner];
        sums->args->y[i] = (float)(sums->args->norm ? sqrt(total) : total * sums->args->scale);
        column++;
        if (column == inner) {
            column = 0;
            outer++;
        }
    }
}

static void sum(sn_ctx *cx, const sn_sum_args *args)
{
    sn_axis axis = args->axis;
    sum_job job = {.args = args, .piece_length = axis.inner == 1 ? PIECE_ALONG : PIECE_DOWN};
    job.pieces = sn_ceil_div(axis.length, job.piece_length);
    job.bands = sn_ceil_div(axis.inner, SUM_BAND);
    int64_t partials = axis.outer * job.pieces * axis.inner;
    job.partial = sn_object_new(cx, (size_t)partials * sizeof(double), NULL);

    int64_t items = axis.outer * job.pieces * job.bands;
    int64_t item_size = sn_imin(job.piece_length, axis.length) * sn_imin(SUM_BAND, axis.inner);
    sn_parallel(cx, sum_pieces, &job, items, sn_grain(item_size), 0);
    sn_parallel(cx, finish_sums, &job, axis.outer * axis.inner, sn_grain(job.pieces), 0);
    sn_release(job.partial);
}

#endif
