/* The exact sums of a reversible stream. */
#ifndef SN_KERNELS_GRID_H
#define SN_KERNELS_GRID_H

#include "tensor/cpu/kernels/vec.h"

typedef struct grid_job {
    const double *old;  /* [count] or NULL */
    const float *delta; /* [count] */
    float sign;
    double *stream;       /* [count] */
    float *y;             /* [count] */
    atomic_bool *strayed; /* set if a value leaves the range */
} grid_job;

/* From 2^-9 up a float is a multiple of 2^-32 already. Below, adding 2^-9 rounds it to one. */
INLINE vec round_to_grid(vec x)
{
    vec size = vabs(x);
    return vselect(size < 0x1p-9f, vsigned(size + 0x1p-9f - 0x1p-9f, x), x);
}

/* Returns a mask of the lanes that stayed in range. */
INLINE ivec grid_step(const grid_job *grid, int64_t i, int64_t count)
{
    widened old = {{0}};
    widened sum = vwiden(round_to_grid(vload_n(grid->delta + i, count)) * grid->sign);
    if (grid->old)
        memcpy(&old, grid->old + i, (size_t)count * sizeof(double));
    sum.half[0] += old.half[0];
    sum.half[1] += old.half[1];
    memcpy(grid->stream + i, &sum, (size_t)count * sizeof(double));
    vec y = __builtin_convertvector(sum.whole, vec);
    vstore_n(grid->y + i, y, count);
    return vabs(y) < SN_GRID_RANGE;
}

static void grid_elements(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const grid_job grid = *(const grid_job *)job;
    ivec inside = vfirst(LANES);
    for (int64_t i = begin; i < end; i += LANES) {
        if (end - i >= LANES) /* a constant count makes each memcpy() one move */
            inside &= grid_step(&grid, i, LANES);
        else
            inside &= grid_step(&grid, i, end - i);
    }
    if (vtotal(vkeep(inside, splat(1))) < LANES)
        atomic_store(grid.strayed, true);
}

static bool grid_add(sn_ctx *cx, int64_t count, const double *old, const float *delta, float sign,
                     double *stream, float *y)
{
    atomic_bool strayed = false;
    grid_job job = {
        .old = old, .delta = delta, .sign = sign, .stream = stream, .y = y, .strayed = &strayed};
    sn_parallel(cx, grid_elements, &job, count, sn_grain(1), 0);
    return !atomic_load(&strayed);
}

#endif
