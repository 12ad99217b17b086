#include "base/profile.h"
#include "train/optim.h"

#include <math.h>

sn_dict *sn_grad_norms(sn_ctx *cx, const sn_dict *params)
{
    int64_t count = sn_dict_count(params);
    double *squares = sn_array(cx, count, sizeof *squares);
    for (int64_t i = 0; squares && i < count; i++) {
        const sn_tensor *param = sn_dict_tensor_at(params, i), *grad = sn_tensor_grad(param);
        float norm = 0;
        if (grad &&
            (sn_is_shard(param) || sn_rank(cx, SN_GROUP_TENSOR) == 0)) /* a copy counts once */
            cx->kernels->sum(cx, &(sn_sum_args){.axis = {1, sn_tensor_count(grad), 1},
                                                .x = grad->data,
                                                .y = &norm,
                                                .norm = true});
        squares[i] = (double)norm * norm;
    }
    sn_profile_claim(cx, "gradient norms", "");
    if (!sn_all_reduce(cx, SN_GROUP_TENSOR, squares, count, SN_F64, SN_COMBINE_SUM) || !squares)
        return NULL;
    sn_dict *norms = sn_dict_new(cx);
    for (int64_t i = 0; i < count; i++)
        if (sn_tensor_grad(sn_dict_tensor_at(params, i)))
            sn_dict_set_real(cx, norms, sn_dict_name(params, i), sqrt(squares[i]));
    return sn_ok(cx) ? norms : NULL;
}

double sn_joint_norm(sn_ctx *cx, const sn_dict *norms)
{
    double squares = 0;
    for (int64_t i = 0; i < sn_dict_count(norms); i++) {
        const char *name = sn_dict_name(norms, i);
        double norm = sn_dict_real(cx, norms, name);
        if (!isfinite(norm))
            sn_fail(cx, SN_ERR_NUMERIC, "the gradient of %s is not finite", name);
        squares += norm * norm;
    }
    return sn_ok(cx) ? sqrt(squares) : NAN;
}

void sn_scale_grads(sn_ctx *cx, const sn_dict *params, double factor)
{
    for (int64_t i = 0; i < sn_dict_count(params) && factor != 1; i++) {
        sn_tensor *grad = sn_tensor_grad(sn_dict_tensor_at(params, i));
        if (grad && sn_begin_write(cx, "clip", grad))
            sn_map_into(cx, cx->kernels->scale, grad, SN_TENSORS(grad),
                        SN_CONSTANTS((float)factor));
    }
}

double sn_clip_grad_norm(sn_ctx *cx, sn_module *model, double limit)
{
    if (!SN_CHECK(cx, limit > 0, SN_ERR_ARGUMENT, "clip: the limit is %g, but must be above 0",
                  limit))
        return NAN;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *params = sn_module_params(cx, model);
    double norm = sn_joint_norm(cx, sn_grad_norms(cx, params));
    sn_scale_grads(cx, params, sn_clip_factor(norm, limit));
    sn_scope_close(cx, scope);
    return norm;
}
