/* Scalar kernels along one axis. A line is the elements that differ only in that axis. */
#include "tensor/cpu/cpu.h"

#include <math.h>
#include <string.h>

#define SCATTER_LINES 64 /* a task takes a multiple, so that two seldom write one cache line */

typedef struct scan_job {
    sn_axis axis;
    const float *x; /* [outer, length, inner] */
    float *y;       /* the same for a running sum, and [outer, inner] for an extreme */
    int32_t *where; /* [outer, inner] */
    bool backwards;
    bool smallest; /* the extreme is the minimum */
} scan_job;

static int64_t line_start(sn_axis axis, int64_t line)
{
    return line / axis.inner * axis.length * axis.inner + line % axis.inner;
}

static void extreme_lines(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const scan_job *scan = job;
    for (int64_t line = begin; line < end; line++) {
        const float *x = scan->x + line_start(scan->axis, line);
        float extreme = x[0];
        int64_t where = 0;
        for (int64_t i = 1; i < scan->axis.length && !isnan(extreme); i++) {
            float value = x[i * scan->axis.inner];
            bool within = scan->smallest ? value >= extreme : value <= extreme; /* NaN is not */
            if (!within) {
                extreme = value;
                where = i;
            }
        }
        scan->y[line] = extreme;
        scan->where[line] = (int32_t)where;
    }
}

void sn_cpu_max(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where)
{
    scan_job scan = {.axis = axis, .x = x, .y = y, .where = where};
    sn_parallel(cx, extreme_lines, &scan, axis.outer * axis.inner, sn_grain(axis.length), 0);
}

void sn_cpu_min(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where)
{
    scan_job scan = {.axis = axis, .x = x, .y = y, .where = where, .smallest = true};
    sn_parallel(cx, extreme_lines, &scan, axis.outer * axis.inner, sn_grain(axis.length), 0);
}

static void cumsum_lines(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const scan_job *scan = job;
    for (int64_t line = begin; line < end; line++) {
        int64_t start = line_start(scan->axis, line);
        double total = 0;
        for (int64_t i = 0; i < scan->axis.length; i++) {
            int64_t position = scan->backwards ? scan->axis.length - 1 - i : i;
            int64_t at = start + position * scan->axis.inner;
            total += scan->x[at];
            scan->y[at] = (float)total;
        }
    }
}

void sn_cpu_cumsum(sn_ctx *cx, sn_axis axis, const float *x, float *y, bool backwards)
{
    scan_job scan = {.axis = axis, .x = x, .y = y, .backwards = backwards};
    sn_parallel(cx, cumsum_lines, &scan, axis.outer * axis.inner, sn_grain(axis.length), 0);
}

/* A row is one (outer, pick) pair, `inner` elements long. */
static void gather_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_index_args *args = job;
    int64_t inner = args->axis.inner;
    for (int64_t row = begin; row < end; row++) {
        const float *x = args->x + row / args->count * args->axis.length * inner;
        float *picked = args->picked + row * inner;
        if (args->whole_rows) {
            memcpy(picked, x + args->index[row] * inner, (size_t)inner * sizeof *x);
        } else {
            for (int64_t j = 0; j < inner; j++)
                picked[j] = x[args->index[row * inner + j] * inner + j];
        }
    }
}

void sn_cpu_gather(sn_ctx *cx, const sn_index_args *args)
{
    sn_parallel(cx, gather_rows, args, args->axis.outer * args->count, sn_grain(args->axis.inner),
                0);
}

/* In runs of a fixed length, which the compiler turns into vectors. */
static void add_to_row(float *restrict row, const float *restrict addend, int64_t count)
{
    const int64_t run = 8;
    int64_t i = 0;
    for (; i + run <= count; i += run)
        for (int64_t j = 0; j < run; j++)
            row[i + j] += addend[i + j];
    for (; i < count; i++)
        row[i] += addend[i];
}

/* Tasks own whole lines, so repeated indices are added in their order. */
static void scatter_lines(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_index_args *args = job;
    int64_t inner = args->axis.inner;
    for (int64_t outer = begin / inner; outer * inner < end; outer++) {
        int64_t first = sn_imax(begin - outer * inner, 0);
        int64_t last = sn_imin(end - outer * inner, inner);
        float *x = args->x + outer * args->axis.length * inner;
        for (int64_t row = outer * args->count; row < (outer + 1) * args->count; row++) {
            const float *picked = args->picked + row * inner;
            if (args->whole_rows) {
                add_to_row(x + args->index[row] * inner + first, picked + first, last - first);
                continue;
            }
            for (int64_t j = first; j < last; j++)
                x[args->index[row * inner + j] * inner + j] += picked[j];
        }
    }
}

void sn_cpu_scatter_add(sn_ctx *cx, const sn_index_args *args)
{
    sn_parallel(cx, scatter_lines, args, args->axis.outer * args->axis.inner,
                sn_round_up(sn_grain(args->count), SCATTER_LINES), 0);
}

typedef struct mask_job {
    int64_t queries, keys;
    const float *x; /* [rows, keys] */
    float *y;       /* the same */
    float fill;
} mask_job;

static void mask_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const mask_job *mask = job;
    for (int64_t row = begin; row < end; row++) {
        int64_t later_queries = mask->queries - 1 - row % mask->queries;
        int64_t seen = mask->keys - later_queries;
        float *y = mask->y + row * mask->keys;
        memcpy(y, mask->x + row * mask->keys, (size_t)seen * sizeof *y);
        for (int64_t key = seen; key < mask->keys; key++)
            y[key] = mask->fill;
    }
}

void sn_cpu_causal_mask(sn_ctx *cx, sn_axis axis, float fill, const float *x, float *y)
{
    mask_job mask = {.queries = axis.length, .keys = axis.inner, .x = x, .y = y, .fill = fill};
    sn_parallel(cx, mask_rows, &mask, axis.outer * axis.length, sn_grain(axis.inner), 0);
}
