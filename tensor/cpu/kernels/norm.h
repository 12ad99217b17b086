/* Layer norm. With h = (x - mean) / deviation and g = dy gain,
 * dx = (g - mean(g) - h mean(g h)) / deviation. The RMS norm leaves out both plain means. */
#ifndef SN_KERNELS_NORM_H
#define SN_KERNELS_NORM_H

#include "tensor/cpu/kernels/math.h"

/* Each pass takes all the rows of a block in turn, so that their long chains of sums overlap. */
static void norm_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_norm_args a = *(const sn_norm_args *)job;
    int64_t width = a.width;
    for (int64_t i = begin; i < end; i++) {
        vec total = splat(0);
        for (int64_t j = 0; j < width; j += LANES)
            total += vload_n(a.x + i * width + j, width - j);
        a.moments[2 * i] = a.rms ? 0 : vtotal(total) / (float)width;
    }
    for (int64_t i = begin; i < end; i++) {
        vec squares = splat(0);
        for (int64_t j = 0; j < width; j += LANES) {
            vec centred =
                vpad(vload_n(a.x + i * width + j, width - j) - a.moments[2 * i], width - j, 0);
            squares = vfma(centred, centred, squares);
        }
        a.moments[2 * i + 1] = 1 / sqrtf(vtotal(squares) / (float)width + a.eps);
    }
    for (int64_t i = begin; i < end; i++) {
        float mean = a.moments[2 * i], inverse = a.moments[2 * i + 1];
        for (int64_t j = 0; j < width; j += LANES) {
            vec h = (vload_n(a.x + i * width + j, width - j) - mean) * inverse;
            vec bias = a.bias ? vload_n(a.bias + j, width - j) : splat(0);
            vstore_n(a.y + i * width + j, vfma(h, vload_n(a.gain + j, width - j), bias), width - j);
        }
    }
}

static void norm_gain_and_bias(const sn_norm_args *a, int64_t begin, int64_t end)
{
    int64_t width = a->width;
    float *dgain = a->parts + begin / SN_NORM_BLOCK * width;
    float *dbias = dgain + sn_ceil_div(a->rows, SN_NORM_BLOCK) * width;
    for (int64_t j = 0; j < width; j += LANES) {
        vec gain = splat(0), bias = splat(0);
        for (int64_t i = begin; i < end; i++) {
            vec h = (vload_n(a->x + i * width + j, width - j) - a->moments[2 * i]) *
                    a->moments[2 * i + 1];
            vec dy = vload_n(a->dy + i * width + j, width - j);
            gain += dy * h;
            bias += dy;
        }
        vstore_n(dgain + j, gain, width - j);
        vstore_n(dbias + j, bias, width - j);
    }
}

static void norm_input(const sn_norm_args a, int64_t begin, int64_t end)
{
    int64_t width = a.width;
    float mean_g[SN_NORM_BLOCK], mean_gh[SN_NORM_BLOCK];
    for (int64_t i = begin; i < end; i++) {
        vec sum_g = splat(0), sum_gx = splat(0);
        for (int64_t j = 0; j < width; j += LANES) {
            vec g = vload_n(a.dy + i * width + j, width - j) * vload_n(a.gain + j, width - j);
            sum_g += g;
            sum_gx = vfma(g, vload_n(a.x + i * width + j, width - j) - a.moments[2 * i], sum_gx);
        }
        mean_g[i - begin] = a.rms ? 0 : vtotal(sum_g) / (float)width;
        mean_gh[i - begin] = vtotal(sum_gx) * a.moments[2 * i + 1] / (float)width;
    }
    for (int64_t i = begin; i < end; i++) {
        float mean = a.moments[2 * i], inverse = a.moments[2 * i + 1], *dx = a.dx + i * width;
        for (int64_t j = 0; j < width; j += LANES) {
            vec h = (vload_n(a.x + i * width + j, width - j) - mean) * inverse;
            vec g = vload_n(a.dy + i * width + j, width - j) * vload_n(a.gain + j, width - j);
            vec slope = (g - mean_g[i - begin] - h * mean_gh[i - begin]) * inverse;
            vstore_n(dx + j, a.add_dx ? vload_n(dx + j, width - j) + slope : slope, width - j);
        }
    }
}

static void norm_backward_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_norm_args *a = job;
    if (a->dx)
        norm_input(*a, begin, end);
    if (a->parts)
        norm_gain_and_bias(a, begin, end);
}

static void norm(sn_ctx *cx, const sn_norm_args *args)
{
    sn_parallel(cx, norm_rows, args, args->rows, SN_NORM_BLOCK, 0);
}

static void norm_backward(sn_ctx *cx, const sn_norm_args *args)
{
    sn_parallel(cx, norm_backward_rows, args, args->rows, SN_NORM_BLOCK, 0);
}

#endif
