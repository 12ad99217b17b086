/* Optimizer steps. Each makes one pass, with the clipping factor folded in. */
#ifndef SN_KERNELS_UPDATE_H
#define SN_KERNELS_UPDATE_H

#include "tensor/cpu/kernels/vec.h"

/* m = beta1 m + (1 - beta1) g and v = beta2 v + (1 - beta2) g^2 are the moments. After their bias
 * correction, weight = weight (1 - rate decay) - rate m / (sqrt(v) + eps). */
static void adamw_elements(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_update_args args = *(const sn_update_args *)job;
    for (int64_t i = begin; i < end; i += LANES) {
        vec g = vload_n(args.grad + i, end - i) * args.grad_scale;
        vec m =
            vfma(vload_n(args.moment1 + i, end - i), splat(args.beta1), g * args.one_minus_beta1);
        vec v = vfma(vload_n(args.moment2 + i, end - i), splat(args.beta2),
                     g * g * args.one_minus_beta2);
        vec change =
            m * (args.rate * args.bias_correction1) / (vsqrt(v * args.bias_correction2) + args.eps);
        vec weight = vload_n(args.weight + i, end - i) * (1 - args.rate * args.decay) - change;
        vstore_n(args.moment1 + i, m, end - i);
        vstore_n(args.moment2 + i, v, end - i);
        vstore_n(args.weight + i, weight, end - i);
    }
}

static void sgd_elements(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const sn_update_args args = *(const sn_update_args *)job;
    for (int64_t i = begin; i < end; i += LANES) {
        vec weight = vload_n(args.weight + i, end - i);
        vec g = vload_n(args.grad + i, end - i) * args.grad_scale + weight * args.decay;
        if (args.moment1) {
            vec velocity = vfma(vload_n(args.moment1 + i, end - i), splat(args.beta1), g);
            vstore_n(args.moment1 + i, velocity, end - i);
            g = args.nesterov ? vfma(velocity, splat(args.beta1), g) : velocity;
        }
        vstore_n(args.weight + i, weight - g * args.rate, end - i);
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
