/* AdamW: Adam with decoupled weight decay. At a parameter's step t, with gradient g:
 *
 *     m = beta1 m + (1 - beta1) g                  the first moment
 *     v = beta2 v + (1 - beta2) g^2                the second moment
 *     m' = m / (1 - beta1^t)                       bias correction
 *     v' = v / (1 - beta2^t)
 *     w = (1 - rate decay) w - rate m' / (sqrt(v') + eps) */
#include "train/optim/adamw.h"

#include <math.h>

#define DEFAULT_BETA1 0.9
#define DEFAULT_BETA2 0.99
#define DEFAULT_EPS 1e-8

typedef struct adamw {
    sn_adam_settings settings;
    sn_adam_moments moments[]; /* [params] */
} adamw;

sn_adam_moments sn_adam_moments_new(sn_ctx *cx, sn_optim *optim, int64_t index)
{
    sn_adam_moments moments;
    moments.first_moment = sn_optim_buffer_new(cx, optim, "first", index);
    moments.second_moment = sn_optim_buffer_new(cx, optim, "second", index);
    return moments;
}

void sn_adam_settle(sn_ctx *cx, sn_optim *optim, sn_adam_settings *settings)
{
    settings->beta1 = sn_real_or(settings->beta1, DEFAULT_BETA1);
    settings->beta2 = sn_real_or(settings->beta2, DEFAULT_BETA2);
    settings->eps = sn_real_or(settings->eps, DEFAULT_EPS);
    sn_dict_set_real(cx, optim->state, "beta1", settings->beta1);
    sn_dict_set_real(cx, optim->state, "beta2", settings->beta2);
    sn_dict_set_real(cx, optim->state, "eps", settings->eps);
}

/* A moment starts at zero, and so is too small at first. This factor makes up for that. */
static double bias_correction(double beta, int64_t step)
{
    return 1 / (1 - pow(beta, (double)step));
}

void sn_adamw_update(sn_ctx *cx, const sn_optim *optim, int64_t index, sn_adam_settings settings,
                     sn_adam_moments moments, double rate, double grad_scale)
{
    sn_tensor *param = sn_optim_param(optim, index);
    int64_t step = optim->steps[index];
    const sn_update_args args = {
        .count = sn_tensor_count(param),
        .weight = sn_floats(param),
        .grad = sn_floats(sn_tensor_grad(param)),
        .moment1 = sn_floats(moments.first_moment),
        .moment2 = sn_floats(moments.second_moment),
        .grad_scale = (float)grad_scale,
        .rate = (float)rate,
        .decay = (float)sn_optim_decay_of(optim, index),
        .beta1 = (float)settings.beta1,
        .beta2 = (float)settings.beta2,
        .eps = (float)settings.eps,
        .one_minus_beta1 = (float)(1 - settings.beta1),
        .one_minus_beta2 = (float)(1 - settings.beta2),
        .bias_correction1 = (float)bias_correction(settings.beta1, step),
        .bias_correction2 = (float)bias_correction(settings.beta2, step),
    };
    cx->kernels->adamw(cx, &args);
}

static void update(sn_ctx *cx, const sn_optim *optim, int64_t index, const sn_optim_step_args *step)
{
    const adamw *self = optim->self;
    double rate = optim->rate * step->rate_factor;
    sn_adamw_update(cx, optim, index, self->settings, self->moments[index], rate, step->grad_scale);
}

sn_optim *sn_adamw_new_sized(sn_ctx *cx, sn_module *model, const sn_adamw_opts *opts, size_t size)
{
    static const sn_optim_class type = {.name = "adamw", .update = update};
    sn_adamw_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !sn_check_fraction(cx, type.name, "beta1", o.beta1) ||
        !sn_check_fraction(cx, type.name, "beta2", o.beta2) ||
        !sn_check_magnitude(cx, type.name, "eps", o.eps))
        return NULL;
    sn_optim *optim = sn_optim_new(cx, &type, model, o.rate, o.weight_decay, sizeof(adamw),
                                   sizeof(sn_adam_moments));
    if (!optim)
        return NULL;

    adamw *self = optim->self;
    for (int64_t i = 0; i < sn_dict_count(optim->params); i++)
        self->moments[i] = sn_adam_moments_new(cx, optim, i);
    self->settings = (sn_adam_settings){.beta1 = o.beta1, .beta2 = o.beta2, .eps = o.eps};
    sn_adam_settle(cx, optim, &self->settings);
    return sn_ok(cx) ? optim : NULL;
}
