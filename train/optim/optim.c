/* The part of an optimizer that does not depend on its kind: its state, and the order of a step. */
#include "train/optim/optim.h"

#include "base/profile.h"
#include "base/strings.h"
#include "base/workers.h"
#include "ckpt/restore.h"
#include "train/owner.h"

#define DEFAULT_RATE 1e-3

static void destroy_optim(void *object)
{
    sn_optim *optim = object;
    sn_release(optim->self);
    sn_release(optim->module);
    sn_release(optim->params);
    sn_release(optim->state);
}

static sn_dict *tracked_params(sn_ctx *cx, const char *what, sn_module *model)
{
    if (!SN_GIVEN(cx, what, model) || !sn_check_owner(cx, what, "model", model))
        return NULL;
    const sn_dict *all = sn_module_params(cx, model);
    sn_dict *tracked = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(all); i++) {
        sn_tensor *param = sn_dict_tensor_at(all, i);
        if (sn_is_tracked(param))
            sn_dict_set_tensor(cx, tracked, sn_dict_name(all, i), param);
    }
    if (sn_dict_count(tracked) == 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "%s: the model has no parameter to train", what);
    return tracked;
}

sn_optim *sn_optim_new(sn_ctx *cx, const sn_optim_class *type, sn_module *model, double rate,
                       double weight_decay, size_t self_size, size_t size_per_param)
{
    if (!sn_check_magnitude(cx, type->name, "rate", rate) ||
        !sn_check_magnitude(cx, type->name, "weight_decay", weight_decay))
        return NULL;
    sn_optim *optim = sn_alloc(cx, sizeof *optim, destroy_optim);
    if (!optim)
        return NULL;
    optim->type = type;
    optim->rate = sn_real_or(rate, DEFAULT_RATE);
    optim->weight_decay = weight_decay;

    sn_scope scope = sn_scope_open(cx);
    optim->params = sn_retain(tracked_params(cx, type->name, model));
    optim->module = optim->params ? sn_retain(model) : NULL;
    int64_t count = sn_dict_count(optim->params);
    optim->self = sn_retain(sn_alloc(cx, self_size + (size_t)count * size_per_param, NULL));
    sn_tensor *steps = sn_tensor_new(cx, SN_I64, SN_DIMS(count), NULL);
    optim->steps = steps ? steps->data : NULL;

    optim->state = sn_retain(sn_dict_new(cx));
    sn_dict_set_text(cx, optim->state, "name", type->name);
    sn_dict_set_real(cx, optim->state, "rate", optim->rate);
    sn_dict_set_real(cx, optim->state, "weight_decay", weight_decay);
    sn_dict_set_tensor(cx, optim->state, "steps", steps);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? optim : NULL;
}

sn_tensor *sn_optim_buffer_new(sn_ctx *cx, sn_optim *optim, const char *key, int64_t index)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *param = sn_optim_param(optim, index);
    sn_tensor *buffer = sn_zeros(cx, param->shape);
    if (buffer)
        buffer->shard = param->shard;
    const char *name = sn_format(cx, "%s.%s", key, sn_dict_name(optim->params, index));
    sn_dict_set_tensor(cx, optim->state, name, buffer);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? buffer : NULL;
}

double sn_optim_decay_of(const sn_optim *optim, int64_t index)
{
    int64_t ndim = sn_optim_param(optim, index)->shape.rank;
    return ndim >= 2 ? optim->weight_decay : 0;
}

static void begin_writes(sn_ctx *cx, const sn_optim *optim)
{
    for (int64_t i = 0; i < sn_dict_count(optim->params); i++) {
        sn_tensor *param = sn_optim_param(optim, i);
        if (sn_tensor_grad(param))
            sn_begin_write(cx, sn_dict_name(optim->params, i), param);
    }
}

static void update_params(sn_ctx *cx, sn_optim *optim, const sn_optim_step_args *step)
{
    for (int64_t i = 0; i < sn_dict_count(optim->params) && sn_ok(cx); i++) {
        sn_tensor *param = sn_optim_param(optim, i);
        if (!sn_tensor_grad(param))
            continue;
        optim->steps[i]++;
        optim->type->update(cx, optim, i, step);
        sn_clear_grad(param);
    }
}

void sn_optim_update(sn_ctx *cx, sn_optim *optim, double rate_factor, double grad_scale,
                     sn_group group)
{
    /* All that can fail comes first, so that the weights change together or not at all. */
    begin_writes(cx, optim);
    sn_start_workers(cx);
    sn_scope scope = sn_scope_open(cx);
    bool was_recording = sn_set_recording(cx, false);
    bool was_in_rule = sn_profile_rule(cx, true);
    sn_optim_step_args step = {.rate_factor = rate_factor, .grad_scale = grad_scale};
    if (optim->type->prepare)
        step.prepared = optim->type->prepare(cx, optim, grad_scale);
    sn_handshake(cx, group);

    update_params(cx, optim, &step);

    sn_profile_rule(cx, was_in_rule);
    sn_profile_claim(cx, "optimizer", "");
    sn_set_recording(cx, was_recording);
    sn_scope_close(cx, scope);
}

sn_status sn_optim_step(sn_ctx *cx, sn_optim *optim, double factor)
{
    if (!SN_GIVEN(cx, "step", optim) || !sn_check_owner(cx, "step", "optimizer", optim) ||
        !sn_check_magnitude(cx, "step", "factor", factor))
        return sn_error(cx);
    sn_check_optim_alone(cx, optim);
    sn_optim_update(cx, optim, factor, 1, SN_GROUP_TENSOR);
    return sn_error(cx);
}

sn_dict *sn_optim_state(sn_ctx *cx, sn_optim *optim)
{
    return SN_GIVEN(cx, "optimizer", optim) ? sn_dict_under(cx, optim->state, "") : NULL;
}

sn_status sn_optim_restore(sn_ctx *cx, sn_optim *optim, const sn_dict *state)
{
    if (!SN_GIVEN(cx, "optimizer", optim) || !SN_GIVEN(cx, "optimizer", state) ||
        !sn_check_owner(cx, "restore", "optimizer", optim))
        return sn_error(cx);
    if (sn_check_saved(cx, optim->state, state, "rate"))
        sn_restore_tensors(cx, optim->state, state);
    return sn_error(cx);
}
