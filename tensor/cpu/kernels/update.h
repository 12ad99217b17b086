/* Optimizer steps. Each makes one pass, with the clipping factor folded in. */
#ifndef SN_KERNELS_UPDATE_H
#define SN_KERNELS_UPDATE_H

#include "tensor/cpu/kernels/vec.h"

static void adamw_elements(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_update_args a = *(const sn_update_args *)job;
    for (int64_t i = begin; i < end; i += LANES) {
        vec g = vload_n(a.grad + i, end - i) * a.grad_scale;
        vec first = vfma(vload_n(a.first + i, end - i), splat(a.beta1), g * a.rest1);
        vec second = vfma(vload_n(a.second + i, end - i), splat(a.beta2), g * g * a.rest2);
        vec change = first * (a.rate * a.unbias1) / (vsqrt(second * a.unbias2) + a.eps);
        vec weight = vload_n(a.weight + i, end - i) * (1 - a.rate * a.decay) - change;
        vstore_n(a.first + i, first, end - i);
        vstore_n(a.second + i, second, end - i);
        vstore_n(a.weight + i, weight, end - i);
    }
}

static void sgd_elements(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_update_args a = *(const sn_update_args *)job;
    for (int64_t i = begin; i < end; i += LANES) {
        vec weight = vload_n(a.weight + i, end - i);
        vec g = vload_n(a.grad + i, end - i) * a.grad_scale + weight * a.decay;
        if (a.first) {
            vec velocity = vfma(vload_n(a.first + i, end - i), splat(a.beta1), g);
            vstore_n(a.first + i, velocity, end - i);
            g = a.nesterov ? vfma(velocity, splat(a.beta1), g) : velocity;
        }
        vstore_n(a.weight + i, weight - g * a.rate, end - i);
    }
}

static void adamw(sn_ctx *cx, const sn_update_args *args)
{
    sn_parallel(cx, adamw_elements, args, args->count, sn_grain(1), 0);
}

static void sgd(sn_ctx *cx, const sn_update_args *args)
{
    sn_parallel(cx, sgd_elements, args, args->count, sn_grain(1), 0);
}

#endif
