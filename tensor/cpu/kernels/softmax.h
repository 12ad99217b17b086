/* Softmax, its logarithm, and the cross-entropy. */
#ifndef SN_KERNELS_SOFTMAX_H
#define SN_KERNELS_SOFTMAX_H

#include "tensor/cpu/kernels/sum.h"

INLINE float row_max(const float *x, int64_t width)
{
    vec top = splat(-INFINITY);
    for (int64_t j = 0; j < width; j += LANES)
        top = vmax(vpad(vload_n(x + j, width - j), width - j, -INFINITY), top);
    return vlargest(top);
}

/* The sum of e^(x - top). The terms go to `terms` unless it is NULL. */
INLINE float row_exp(float *terms, const float *x, int64_t width, float top)
{
    double total = 0;
    for (int64_t start = 0; start < width; start += 1024) {
        vec part = splat(0);
        for (int64_t j = start; j < sn_imin(width, start + 1024); j += LANES) {
            vec term = vpad(vexp(vload_n(x + j, width - j) - top), width - j, 0);
            part += term;
            if (terms)
                vstore_n(terms + j, term, width - j);
        }
        total += vtotal(part);
    }
    return (float)total;
}

/* y = x * factor + offset */
INLINE void row_affine(float *y, const float *x, int64_t width, float factor, float offset)
{
    for (int64_t j = 0; j < width; j += LANES)
        vstore_n(y + j, vfma(vload_n(x + j, width - j), splat(factor), splat(offset)), width - j);
}

static void softmax_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_softmax_args *a = job;
    for (int64_t i = begin, width = a->width; i < end; i++) {
        const float *x = a->x + i * width;
        float *y = a->y + i * width, top = row_max(x, width), total = row_exp(y, x, width, top);
        if (a->log) {
            row_affine(y, x, width, 1, -top);
            row_affine(y, y, width, 1, -logf(total));
        } else {
            row_affine(y, y, width, 1 / total, 0);
        }
    }
}

/* dx = y (dy - sum(dy y)), or for the logarithm dy - e^y sum(dy) */
static void softmax_backward_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_softmax_args *a = job;
    for (int64_t i = begin, width = a->width; i < end; i++) {
        const float *y = a->y + i * width, *dy = a->dy + i * width;
        vec part = splat(0);
        for (int64_t j = 0; j < width; j += LANES)
            part += vload_n(dy + j, width - j) * (a->log ? splat(1) : vload_n(y + j, width - j));
        float total = vtotal(part);
        for (int64_t j = 0; j < width; j += LANES) {
            vec value = vload_n(y + j, width - j), grad = vload_n(dy + j, width - j);
            vstore_n(a->dx + i * width + j,
                     a->log ? grad - vexp(value) * total : value * (grad - total), width - j);
        }
    }
}

static void softmax(sn_ctx *cx, const sn_softmax_args *args)
{
    sn_parallel(cx, softmax_rows, args, args->rows, sn_grain(args->width), 0);
}

static void softmax_backward(sn_ctx *cx, const sn_softmax_args *args)
{
    sn_parallel(cx, softmax_backward_rows, args, args->rows, sn_grain(args->width), 0);
}

static void score_row(const sn_loss_args *a, int64_t row, const float *x, float *slopes)
{
    int64_t width = a->width, target = a->targets[row];
    float top = row_max(x, width), sure = 1 - a->smoothing;
    if (a->hits)
        a->hits[row] = x[target] == top && row_max(x, target) < top ? 1 : 0;

    /* The expected logit under the target distribution, relative to the largest. */
    double expected = sure * (x[target] - top);
    if (a->smoothing > 0)
        expected += a->smoothing * (sum_along(x, width, false) / (double)width - top);

    float total = row_exp(slopes, x, width, top);
    a->losses[row] = (float)(logf(total) - expected);
    if (slopes) {
        row_affine(slopes, slopes, width, a->scale / total,
                   -a->scale * a->smoothing / (float)width);
        slopes[target] -= a->scale * sure;
    }
}

static void summarise_row(const sn_loss_args *a, int64_t row, const float *x, float *slopes)
{
    int64_t width = a->width, target = a->targets[row] - a->first;
    bool here = target >= 0 && target < width;
    sn_logit_summary *s = &a->summaries[row];
    s->top = row_max(x, width);
    s->sum = a->smoothing > 0 ? (float)sum_along(x, width, false) : 0;
    s->target = here ? x[target] : 0;
    s->hit = here && x[target] == s->top && row_max(x, target) < s->top ? 1 : 0;
    s->total = row_exp(slopes, x, width, s->top);
}

static void cross_entropy_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_loss_args *a = job;
    for (int64_t i = begin; i < end; i++) {
        float *slopes = a->slopes ? a->slopes + i * a->width : NULL;
        if (a->targets[i] != a->ignore) {
            (a->summaries ? summarise_row : score_row)(a, i, a->logits + i * a->width, slopes);
            continue;
        }
        a->losses[i] = 0;
        if (a->hits)
            a->hits[i] = 0;
        if (slopes)
            memset(slopes, 0, (size_t)a->width * sizeof *slopes);
    }
}

static void cross_entropy(sn_ctx *cx, const sn_loss_args *args)
{
    sn_parallel(cx, cross_entropy_rows, args, args->rows, sn_grain(args->width + 64), 0);
}

#endif
