#include "train/optim.h"
#include "base/profile.h"
#include "nn/layers.h"

#include "base/workers.h"
#include "ckpt/restore.h"

#include <math.h>

static void destroy_optim(void *object)
{
    sn_optim *optim = object;
    sn_release(optim->params);
    sn_release(optim->state);
    sn_release(optim->moments);
    sn_release(optim->matrices);
}

static sn_dict *tracked_params(sn_ctx *cx, const char *what, sn_module *model)
{
    const sn_dict *all = SN_GIVEN(cx, what, model) ? sn_module_params(cx, model) : NULL;
    sn_dict *tracked = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(all); i++)
        if (sn_is_tracked(sn_dict_tensor_at(all, i)))
            sn_dict_set_tensor(cx, tracked, sn_dict_name(all, i), sn_dict_tensor_at(all, i));
    return SN_CHECK(cx, sn_dict_count(tracked) > 0, SN_ERR_ARGUMENT,
                    "%s: the model has no parameter to train", what)
               ? tracked
               : NULL;
}

/* `moments` names those that each parameter gets, but for Muon's `matrices`. */
static sn_optim *new_optim(sn_ctx *cx, const char *name, sn_module *model, double rate,
                           double decay, const char *const *moments, sn_dict *matrices)
{
    if (!sn_check_magnitude(cx, name, "rate", rate) ||
        !sn_check_magnitude(cx, name, "weight_decay", decay))
        return NULL;
    sn_optim *optim = sn_alloc(cx, sizeof *optim, destroy_optim);
    if (!optim)
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    optim->rate = sn_real_or(rate, 1e-3);
    optim->decay = decay;
    optim->matrices = sn_retain(matrices);
    optim->params = sn_retain(tracked_params(cx, name, model));
    optim->state = sn_retain(sn_dict_new(cx));
    int64_t count = sn_dict_count(optim->params);
    optim->moments = sn_retain(sn_array(cx, 2 * count, sizeof(sn_tensor *)));
    sn_tensor *steps = sn_tensor_new(cx, SN_I64, SN_DIMS(count), NULL);
    optim->steps = steps ? steps->data : NULL;

    sn_dict_set_text(cx, optim->state, "name", name);
    sn_dict_set_real(cx, optim->state, "rate", optim->rate);
    sn_dict_set_real(cx, optim->state, "weight_decay", decay);
    sn_dict_set_tensor(cx, optim->state, "steps", steps);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        const char *const *own =
            sn_dict_kind(matrices, sn_dict_name(optim->params, i)) ? SN_NAMES("velocity") : moments;
        for (int64_t j = 0; own[j]; j++) {
            sn_tensor *moment = optim->moments[2 * i + j] =
                sn_zeros(cx, sn_dict_tensor_at(optim->params, i)->shape);
            if (moment)
                moment->shard = sn_dict_tensor_at(optim->params, i)->shard;
            sn_dict_set_tensor(cx, optim->state,
                               sn_format(cx, "%s.%s", own[j], sn_dict_name(optim->params, i)),
                               moment);
        }
    }
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? optim : NULL;
}

static sn_optim *new_adamw(sn_ctx *cx, const char *name, sn_module *model, sn_adamw_opts o,
                           sn_dict *matrices)
{
    if (!sn_check_fraction(cx, name, "beta1", o.beta1) ||
        !sn_check_fraction(cx, name, "beta2", o.beta2) ||
        !sn_check_magnitude(cx, name, "eps", o.eps))
        return NULL;
    sn_optim *optim =
        new_optim(cx, name, model, o.rate, o.weight_decay, SN_NAMES("first", "second"), matrices);
    if (!optim)
        return NULL;
    optim->kernel = cx->kernels->adamw;
    optim->beta1 = sn_real_or(o.beta1, 0.9);
    optim->beta2 = sn_real_or(o.beta2, 0.99);
    optim->eps = sn_real_or(o.eps, 1e-8);
    sn_dict_set_real(cx, optim->state, "beta1", optim->beta1);
    sn_dict_set_real(cx, optim->state, "beta2", optim->beta2);
    sn_dict_set_real(cx, optim->state, "eps", optim->eps);
    return sn_ok(cx) ? optim : NULL;
}

sn_optim *sn_adamw_new_sized(sn_ctx *cx, sn_module *model, const sn_adamw_opts *opts, size_t size)
{
    sn_adamw_opts o;
    return SN_READ_OPTS(cx, "adamw", o, opts, size) ? new_adamw(cx, "adamw", model, o, NULL) : NULL;
}

sn_optim *sn_muon_new_sized(sn_ctx *cx, sn_module *model, const sn_muon_opts *opts, size_t size)
{
    const char *name = "muon";
    sn_muon_opts o;
    if (!SN_READ_OPTS(cx, name, o, opts, size) ||
        !sn_check_fraction(cx, name, "momentum", o.momentum) ||
        !sn_check_magnitude(cx, name, "adamw_rate", o.adamw_rate) || !SN_GIVEN(cx, name, model))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_dict *layers = sn_linear_layers(cx, model), *matrices = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(layers); i++)
        if (sn_is_tracked(sn_dict_tensor_at(layers, i)))
            sn_dict_set_int(cx, matrices, sn_format(cx, "%s.weight", sn_dict_name(layers, i)), 1);
    if (sn_dict_count(matrices) == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: no matrix of a linear layer trains; use AdamW", name);

    sn_optim *optim =
        new_adamw(cx, name, model,
                  (sn_adamw_opts){.rate = sn_real_or(o.rate, 0.02), .weight_decay = o.weight_decay},
                  matrices);
    if (optim) {
        optim->momentum = sn_real_or(o.momentum, 0.9);
        optim->other_rate = sn_real_or(o.adamw_rate, 0.01);
        sn_dict_set_real(cx, optim->state, "momentum", optim->momentum);
        sn_dict_set_real(cx, optim->state, "adamw_rate", optim->other_rate);
    }
    return sn_scope_keep(cx, scope, optim);
}

sn_optim *sn_sgd_new_sized(sn_ctx *cx, sn_module *model, const sn_sgd_opts *opts, size_t size)
{
    const char *name = "sgd";
    sn_sgd_opts o;
    if (!SN_READ_OPTS(cx, name, o, opts, size) ||
        !sn_check_fraction(cx, name, "momentum", o.momentum) ||
        !SN_CHECK(cx, o.momentum > 0 || !o.nesterov, SN_ERR_ARGUMENT, "%s: nesterov needs momentum",
                  name))
        return NULL;
    sn_optim *optim = new_optim(cx, name, model, o.rate, o.weight_decay,
                                SN_NAMES(o.momentum > 0 ? "velocity" : NULL), NULL);
    if (!optim)
        return NULL;
    optim->kernel = cx->kernels->sgd;
    optim->beta1 = o.momentum;
    optim->nesterov = o.nesterov;
    sn_dict_set_real(cx, optim->state, "momentum", o.momentum);
    sn_dict_set_int(cx, optim->state, "nesterov", o.nesterov);
    return sn_ok(cx) ? optim : NULL;
}

static void run_kernel(sn_ctx *cx, const sn_optim *optim, int64_t i, double rate, double grad_scale)
{
    sn_tensor *param = sn_dict_tensor_at(optim->params, i);
    double step = (double)optim->steps[i];
    optim->kernel(cx, &(sn_update_args){
                          .count = sn_tensor_count(param),
                          .weight = param->data,
                          .grad = sn_floats(sn_tensor_grad(param)),
                          .first = sn_floats(optim->moments[2 * i]),
                          .second = sn_floats(optim->moments[2 * i + 1]),
                          .grad_scale = (float)grad_scale,
                          .rate = (float)rate,
                          .decay = param->shape.rank >= 2 ? (float)optim->decay : 0,
                          .beta1 = (float)optim->beta1,
                          .beta2 = (float)optim->beta2,
                          .eps = (float)optim->eps,
                          .rest1 = (float)(1 - optim->beta1),
                          .rest2 = (float)(1 - optim->beta2),
                          .unbias1 = (float)(1 / (1 - pow(optim->beta1, step))),
                          .unbias2 = (float)(1 / (1 - pow(optim->beta2, step))),
                          .nesterov = optim->nesterov,
                      });
}

void sn_optim_update(sn_ctx *cx, sn_optim *optim, double factor, double grad_scale, sn_group group)
{
    /* All that can fail comes first, so that the weights change together or not at all. */
    int64_t count = sn_dict_count(optim->params);
    for (int64_t i = 0; i < count; i++)
        if (sn_tensor_grad(sn_dict_tensor_at(optim->params, i)))
            sn_begin_write(cx, sn_dict_name(optim->params, i), sn_dict_tensor_at(optim->params, i));
    sn_start_workers(cx);
    sn_scope scope = sn_scope_open(cx);
    bool recording = sn_set_recording(cx, false), nested = sn_profile_rule(cx, true);
    sn_tensor **directions = optim->matrices ? sn_muon_directions(cx, optim, grad_scale) : NULL;
    sn_handshake(cx, group);

    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        if (!sn_tensor_grad(sn_dict_tensor_at(optim->params, i)))
            continue;
        optim->steps[i]++;
        if (directions && directions[i])
            sn_muon_move(cx, optim, i, directions[i], optim->rate * factor, grad_scale);
        else
            run_kernel(cx, optim, i, sn_real_or(optim->other_rate, optim->rate) * factor,
                       grad_scale);
        sn_clear_grad(sn_dict_tensor_at(optim->params, i));
    }
    sn_profile_rule(cx, nested);
    sn_profile_claim(cx, "optimizer", "");
    sn_set_recording(cx, recording);
    sn_scope_close(cx, scope);
}

sn_status sn_optim_step(sn_ctx *cx, sn_optim *optim, double factor)
{
    if (SN_GIVEN(cx, "step", optim) && sn_check_magnitude(cx, "step", "factor", factor))
        sn_optim_update(cx, optim, factor, 1, SN_GROUP_TENSOR);
    return sn_error(cx);
}

sn_dict *sn_optim_state(sn_ctx *cx, sn_optim *optim)
{
    return SN_GIVEN(cx, "optimizer", optim) ? sn_dict_under(cx, optim->state, "") : NULL;
}

sn_status sn_optim_restore(sn_ctx *cx, sn_optim *optim, const sn_dict *state)
{
    if (SN_GIVEN(cx, "optimizer", optim) && SN_GIVEN(cx, "optimizer", state) &&
        sn_check_saved(cx, optim->state, state, "rate"))
        sn_restore_tensors(cx, optim->state, state);
    return sn_error(cx);
}
