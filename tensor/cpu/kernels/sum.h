/* Sums along an axis, in double. Pieces of fixed size are summed apart, then added in order. */
#ifndef SN_KERNELS_SUM_H
#define SN_KERNELS_SUM_H

#include "tensor/cpu/kernels/math.h"

typedef struct sum_job {
    const sn_sum_args *args;
    int64_t piece, pieces; /* along the axis */
    int64_t bands;         /* of SUM_BAND columns, across `inner` */
    double *partial;       /* [outer, pieces, inner] */
} sum_job;

#define SUM_BAND 1024

INLINE void add_widened(widened *total, vec x, bool square)
{
    widened w = vwiden(x);
    total->half[0] += square ? w.half[0] * w.half[0] : w.half[0];
    total->half[1] += square ? w.half[1] * w.half[1] : w.half[1];
}

INLINE double sum_along(const float *x, int64_t count, bool square)
{
    widened even = {{0}}, odd = {{0}};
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

INLINE void sum_down(double *totals, const float *x, int64_t rows, int64_t stride, int64_t columns,
                     bool square)
{
    widened band[SUM_BAND / LANES];
    memset(band, 0, (size_t)sn_round_up(columns, LANES) * sizeof(double));
    for (int64_t i = 0; i < rows; i++, x += stride)
        for (int64_t j = 0; j < columns; j += LANES)
            add_widened(&band[j / LANES], vload_n(x + j, columns - j), square);
    memcpy(totals, band, (size_t)columns * sizeof(double));
}

static void sum_pieces(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sum_job *s = job;
    sn_axis axis = s->args->axis;
    for (int64_t item = begin; item < end; item++) {
        int64_t piece = item / s->bands, column = item % s->bands * SUM_BAND;
        int64_t first = piece % s->pieces * s->piece,
                count = sn_imin(s->piece, axis.length - first);
        int64_t columns = sn_imin(SUM_BAND, axis.inner - column);
        const float *x =
            s->args->x + (piece / s->pieces * axis.length + first) * axis.inner + column;
        double *totals = s->partial + piece * axis.inner + column;
        if (axis.inner == 1)
            *totals = s->args->norm ? sum_along(x, count, true) : sum_along(x, count, false);
        else
            sum_down(totals, x, count, axis.inner, columns, s->args->norm);
    }
}

static void finish_sums(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sum_job *s = job;
    int64_t inner = s->args->axis.inner;
    for (int64_t i = begin, outer = begin / inner, column = begin % inner; i < end; i++) {
        const double *partial = s->partial + outer * s->pieces * inner + column;
        double total = 0;
        for (int64_t piece = 0; piece < s->pieces; piece++)
            total += partial[piece * inner];
        s->args->y[i] = (float)(s->args->norm ? sqrt(total) : total * s->args->scale);
        if (++column == inner) {
            column = 0;
            outer++;
        }
    }
}

static void sum(sn_ctx *cx, const sn_sum_args *args)
{
    sn_axis axis = args->axis;
    sum_job s = {.args = args, .piece = axis.inner == 1 ? 16384 : 128};
    s.pieces = sn_ceil_div(axis.length, s.piece);
    s.bands = sn_ceil_div(axis.inner, SUM_BAND);
    s.partial =
        sn_object_new(cx, (size_t)(axis.outer * s.pieces * axis.inner) * sizeof(double), NULL);
    sn_parallel(cx, sum_pieces, &s, axis.outer * s.pieces * s.bands,
                sn_grain(sn_imin(s.piece, axis.length) * sn_imin(SUM_BAND, axis.inner)), 0);
    sn_parallel(cx, finish_sums, &s, axis.outer * axis.inner, sn_grain(s.pieces), 0);
    sn_release(s.partial);
}

#endif
