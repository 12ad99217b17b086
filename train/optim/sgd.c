/* Stochastic gradient descent, with optional momentum. With gradient g:
 *
 *     g = g + decay w
 *     v = momentum v + g                 the velocity
 *     w = w - rate v                     or, after Nesterov, w - rate (g + momentum v) */
#include "train/optim/optim.h"

typedef struct sgd {
    double momentum;
    bool nesterov;
    sn_tensor *velocities[]; /* [params]; all NULL without momentum */
} sgd;

static void update(sn_ctx *cx, const sn_optim *optim, int64_t index, const sn_optim_step_args *step)
{
    const sgd *self = optim->self;
    sn_tensor *param = sn_optim_param(optim, index);
    const sn_update_args args = {
        .count = sn_tensor_count(param),
        .weight = sn_floats(param),
        .grad = sn_floats(sn_tensor_grad(param)),
        .moment1 = sn_floats(self->velocities[index]),
        .grad_scale = (float)step->grad_scale,
        .rate = (float)(optim->rate * step->rate_factor),
        .decay = (float)sn_optim_decay_of(optim, index),
        .beta1 = (float)self->momentum,
        .nesterov = self->nesterov,
    };
    cx->kernels->sgd(cx, &args);
}

sn_optim *sn_sgd_new_sized(sn_ctx *cx, sn_module *model, const sn_sgd_opts *opts, size_t size)
{
    static const sn_optim_class type = {.name = "sgd", .update = update};
    sn_sgd_opts o;
    if (!SN_READ_OPTS(cx, type.name, o, opts, size) ||
        !sn_check_fraction(cx, type.name, "momentum", o.momentum))
        return NULL;
    if (o.nesterov && o.momentum == 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "%s: nesterov needs momentum", type.name);
    sn_optim *optim =
        sn_optim_new(cx, &type, model, o.rate, o.weight_decay, sizeof(sgd), sizeof(sn_tensor *));
    if (!optim)
        return NULL;

    sgd *self = optim->self;
    self->momentum = o.momentum;
    self->nesterov = o.nesterov;
    if (o.momentum > 0)
        for (int64_t i = 0; i < sn_dict_count(optim->params); i++)
            self->velocities[i] = sn_optim_buffer_new(cx, optim, "velocity", i);
    sn_dict_set_real(cx, optim->state, "momentum", o.momentum);
    sn_dict_set_int(cx, optim->state, "nesterov", o.nesterov);
    return sn_ok(cx) ? optim : NULL;
}
