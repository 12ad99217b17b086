/* Softmax, its logarithm, and the cross-entropy. */
#ifndef SN_KERNELS_SOFTMAX_H
#define SN_KERNELS_SOFTMAX_H

#include "tensor/cpu/kernels/sum.h"

#define FLOAT_TERMS 1024 /* of a row that are summed as floats, before they join a double */
#define ROW_OVERHEAD 64  /* of the cross-entropy, in elements, for sn_grain() */

INLINE float row_max(const float *x, int64_t width)
{
    vec max = splat(-INFINITY);
    for (int64_t j = 0; j < width; j += LANES)
        max = vmax(vpad(vload_n(x + j, width - j), width - j, -INFINITY), max);
    return vlargest(max);
}

/* The sum of e^(x - max). The terms go to `terms` unless it is NULL. */
INLINE float row_exp(float *terms, const float *x, int64_t width, float max)
{
    double total = 0;
    for (int64_t start = 0; start < width; start += FLOAT_TERMS) {
        vec part = splat(0);
        for (int64_t j = start; j < sn_imin(width, start + FLOAT_TERMS); j += LANES) {
            vec term = vpad(vexp(vload_n(x + j, width - j) - max), width - j, 0);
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
    const sn_softmax_args *args = job;
    int64_t width = args->width;
    for (int64_t i = begin; i < end; i++) {
        const float *x = args->x + i * width;
        float *y = args->y + i * width;
        float max = row_max(x, width);
        float total = row_exp(y, x, width, max);
        if (args->log) {
            row_affine(y, x, width, 1, -max);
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
    const sn_softmax_args *args = job;
    int64_t width = args->width;
    for (int64_t i = begin; i < end; i++) {
        const float *y = args->y + i * width;
        const float *dy = args->dy + i * width;
        vec part = splat(0);
        for (int64_t j = 0; j < width; j += LANES)
            part += vload_n(dy + j, width - j) * (args->log ? splat(1) : vload_n(y + j, width - j));
        float total = vtotal(part);
        for (int64_t j = 0; j < width; j += LANES) {
            vec value = vload_n(y + j, width - j);
            vec grad = vload_n(dy + j, width - j);
            vec dx = args->log ? grad - vexp(value) * total : value * (grad - total);
            vstore_n(args->dx + i * width + j, dx, width - j);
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

/* Is x[index] the first element that equals the row's maximum? */
INLINE bool is_argmax(const float *x, int64_t index, float max)
{
    return x[index] == max && row_max(x, index) < max;
}

/* x, dlogits: [width]; dlogits may be NULL */
static void loss_of_row(const sn_loss_args *args, int64_t row, const float *x, float *dlogits)
{
    int64_t width = args->width;
    int64_t target = args->targets[row];
    float max = row_max(x, width);
    float confidence = 1 - args->smoothing;
    if (args->hits)
        args->hits[row] = is_argmax(x, target, max) ? 1 : 0;

    /* The expected logit under the target distribution, relative to the largest. */
    double expected = confidence * (x[target] - max);
    if (args->smoothing > 0)
        expected += args->smoothing * (sum_along(x, width, false) / (double)width - max);

    float total = row_exp(dlogits, x, width, max);
    args->losses[row] = (float)(logf(total) - expected);
    if (dlogits) {
        row_affine(dlogits, dlogits, width, args->scale / total,
                   -args->scale * args->smoothing / (float)width);
        dlogits[target] -= args->scale * confidence;
    }
}

/* The same for one shard of the classes, which cannot know the loss by itself. */
static void summarise_row(const sn_loss_args *args, int64_t row, const float *x, float *dlogits)
{
    int64_t width = args->width;
    int64_t target = args->targets[row] - args->first;
    bool here = target >= 0 && target < width;
    sn_logit_summary *summary = &args->summaries[row];
    summary->top = row_max(x, width);
    summary->sum = args->smoothing > 0 ? (float)sum_along(x, width, false) : 0;
    summary->target = here ? x[target] : 0;
    summary->hit = here && is_argmax(x, target, summary->top) ? 1 : 0;
    summary->total = row_exp(dlogits, x, width, summary->top);
}

static void ignore_row(const sn_loss_args *args, int64_t row, float *dlogits)
{
    args->losses[row] = 0;
    if (args->hits)
        args->hits[row] = 0;
    if (dlogits)
        memset(dlogits, 0, (size_t)args->width * sizeof *dlogits);
}

static void cross_entropy_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_loss_args *args = job;
    for (int64_t i = begin; i < end; i++) {
        const float *logits = args->logits + i * args->width;
        float *dlogits = args->dlogits ? args->dlogits + i * args->width : NULL;
        if (args->targets[i] == args->ignore)
            ignore_row(args, i, dlogits);
        else if (args->summaries)
            summarise_row(args, i, logits, dlogits);
        else
            loss_of_row(args, i, logits, dlogits);
    }
}

static void cross_entropy(sn_ctx *cx, const sn_loss_args *args)
{
    sn_parallel(cx, cross_entropy_rows, args, args->rows, sn_grain(args->width + ROW_OVERHEAD), 0);
}

#endif
