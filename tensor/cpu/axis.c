/* Scalar kernels along one axis. A line is the elements that differ only in that axis. */
#include "tensor/cpu/cpu.h"

#include <math.h>
#include <string.h>

typedef struct scan {
    sn_axis axis;
    const float *x;
    float *y;
    int32_t *where;
    bool backwards;
} scan;

static int64_t line_start(sn_axis axis, int64_t line)
{
    return line / axis.inner * axis.length * axis.inner + line % axis.inner;
}

static void max_lines(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const scan *s = job;
    for (int64_t line = begin; line < end; line++) {
        const float *x = s->x + line_start(s->axis, line);
        float top = x[0];
        int64_t where = 0;
        for (int64_t i = 1; i < s->axis.length && !isnan(top); i++)
            if (!(x[i * s->axis.inner] <= top)) {
                top = x[i * s->axis.inner];
                where = i;
            }
        s->y[line] = top;
        s->where[line] = (int32_t)where;
    }
}

void sn_cpu_max(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where)
{
    scan s = {.axis = axis, .x = x, .y = y, .where = where};
    sn_parallel(cx, max_lines, &s, axis.outer * axis.inner, sn_grain(axis.length), 0);
}

static void cumsum_lines(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const scan *s = job;
    for (int64_t line = begin; line < end; line++) {
        int64_t start = line_start(s->axis, line);
        double total = 0;
        for (int64_t i = 0; i < s->axis.length; i++) {
            int64_t at = start + (s->backwards ? s->axis.length - 1 - i : i) * s->axis.inner;
            total += s->x[at];
            s->y[at] = (float)total;
        }
    }
}

void sn_cpu_cumsum(sn_ctx *cx, sn_axis axis, const float *x, float *y, bool backwards)
{
    scan s = {.axis = axis, .x = x, .y = y, .backwards = backwards};
    sn_parallel(cx, cumsum_lines, &s, axis.outer * axis.inner, sn_grain(axis.length), 0);
}

/* A row is one (outer, pick) pair, `inner` elements long. */
static void gather_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_index_args *a = job;
    int64_t inner = a->axis.inner;
    for (int64_t row = begin; row < end; row++) {
        const float *x = a->x + row / a->count * a->axis.length * inner;
        float *picked = a->picked + row * inner;
        if (a->whole_rows)
            memcpy(picked, x + a->index[row] * inner, (size_t)inner * sizeof *x);
        else
            for (int64_t j = 0; j < inner; j++)
                picked[j] = x[a->index[row * inner + j] * inner + j];
    }
}

void sn_cpu_gather(sn_ctx *cx, const sn_index_args *args)
{
    sn_parallel(cx, gather_rows, args, args->axis.outer * args->count, sn_grain(args->axis.inner),
                0);
}

/* Tasks own whole lines, so repeated indices are added in their order. */
static void scatter_lines(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_index_args *a = job;
    int64_t inner = a->axis.inner;
    for (int64_t outer = begin / inner; outer * inner < end; outer++) {
        int64_t first = sn_imax(begin - outer * inner, 0),
                last = sn_imin(end - outer * inner, inner);
        float *x = a->x + outer * a->axis.length * inner;
        for (int64_t row = outer * a->count; row < (outer + 1) * a->count; row++)
            for (int64_t j = first; j < last; j++)
                x[a->index[a->whole_rows ? row : row * inner + j] * inner + j] +=
                    a->picked[row * inner + j];
    }
}

void sn_cpu_scatter_add(sn_ctx *cx, const sn_index_args *args)
{
    sn_parallel(cx, scatter_lines, args, args->axis.outer * args->axis.inner,
                sn_round_up(sn_grain(args->count), 64), 0);
}
