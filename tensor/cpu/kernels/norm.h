/* Layer norm. With h = (x - mean) / deviation and g = dy gain,
 * dx = (g - mean(g) - h mean(g h)) / deviation. The RMS norm leaves out both plain means. */
#ifndef SN_KERNELS_NORM_H
#define SN_KERNELS_NORM_H

#include "tensor/cpu/kernels/math.h"

/* Each pass takes all the rows of a block in turn, so that their long chains of sums overlap. */
static void norm_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_norm_args args = *(const sn_norm_args *)job;
    int64_t width = args.width;
    for (int64_t i = begin; i < end; i++) {
        vec total = splat(0);
        for (int64_t j = 0; j < width; j += LANES)
            total += vload_n(args.x + i * width + j, width - j);
        args.moments[2 * i] = args.rms ? 0 : vtotal(total) / (float)width;
    }
    for (int64_t i = begin; i < end; i++) {
        vec squares = splat(0);
        for (int64_t j = 0; j < width; j += LANES) {
            vec centred = vpad(vload_n(args.x + i * width + j, width - j) - args.moments[2 * i],
                               width - j, 0);
            squares = vfma(centred, centred, squares);
        }
        args.moments[2 * i + 1] = 1 / sqrtf(vtotal(squares) / (float)width + args.eps);
    }
    for (int64_t i = begin; i < end; i++) {
        float mean = args.moments[2 * i];
        float rstd = args.moments[2 * i + 1];
        for (int64_t j = 0; j < width; j += LANES) {
            vec h = (vload_n(args.x + i * width + j, width - j) - mean) * rstd;
            vec bias = args.bias ? vload_n(args.bias + j, width - j) : splat(0);
            vstore_n(args.y + i * width + j, vfma(h, vload_n(args.gain + j, width - j), bias),
                     width - j);
        }
    }
}

/* One block's terms of dgain = sum(dy h) and dbias = sum(dy). */
static void norm_gain_and_bias_grads(const sn_norm_args *args, int64_t begin, int64_t end)
{
    int64_t width = args->width;
    float *dgain = args->parts + begin / SN_NORM_BLOCK * width;
    float *dbias = dgain + sn_ceil_div(args->rows, SN_NORM_BLOCK) * width;
    for (int64_t j = 0; j < width; j += LANES) {
        vec gain = splat(0);
        vec bias = splat(0);
        for (int64_t i = begin; i < end; i++) {
            vec h = (vload_n(args->x + i * width + j, width - j) - args->moments[2 * i]) *
                    args->moments[2 * i + 1];
            vec dy = vload_n(args->dy + i * width + j, width - j);
            gain += dy * h;
            bias += dy;
        }
        vstore_n(dgain + j, gain, width - j);
        vstore_n(dbias + j, bias, width - j);
    }
}

static void norm_input_grad(const sn_norm_args args, int64_t begin, int64_t end)
{
    int64_t width = args.width;
    float mean_g[SN_NORM_BLOCK];
    float mean_gh[SN_NORM_BLOCK];
    for (int64_t i = begin; i < end; i++) {
        vec sum_g = splat(0);
        vec sum_gx = splat(0);
        for (int64_t j = 0; j < width; j += LANES) {
            vec g = vload_n(args.dy + i * width + j, width - j) * vload_n(args.gain + j, width - j);
            sum_g += g;
            sum_gx =
                vfma(g, vload_n(args.x + i * width + j, width - j) - args.moments[2 * i], sum_gx);
        }
        mean_g[i - begin] = args.rms ? 0 : vtotal(sum_g) / (float)width;
        mean_gh[i - begin] = vtotal(sum_gx) * args.moments[2 * i + 1] / (float)width;
    }
    for (int64_t i = begin; i < end; i++) {
        float mean = args.moments[2 * i];
        float rstd = args.moments[2 * i + 1];
        float *dx = args.dx + i * width;
        for (int64_t j = 0; j < width; j += LANES) {
            vec h = (vload_n(args.x + i * width + j, width - j) - mean) * rstd;
            vec g = vload_n(args.dy + i * width + j, width - j) * vload_n(args.gain + j, width - j);
            vec grad = (g - mean_g[i - begin] - h * mean_gh[i - begin]) * rstd;
            vstore_n(dx + j, args.add_dx ? vload_n(dx + j, width - j) + grad : grad, width - j);
        }
    }
}

static void norm_backward_rows(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_norm_args *args = job;
    if (args->dx)
        norm_input_grad(*args, begin, end);
    if (args->parts)
        norm_gain_and_bias_grads(args, begin, end);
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
