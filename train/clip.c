/* The norms of gradients, and clipping by their joint norm. */
#include "train/clip.h"

#include "base/profile.h"
#include "tensor/kernels.h"
#include "tensor/ranks.h"

#include <math.h>

#define CLIP_EPS 1e-6 /* added to the norm, as PyTorch does */

/* What this rank adds to the squared norm of a gradient. One that is not sharded counts once. */
static double own_squared_norm(sn_ctx *cx, const sn_tensor *param)
{
    const sn_tensor *grad = sn_tensor_grad(param);
    bool counts_here = sn_is_shard(param) || sn_rank(cx, SN_GROUP_TENSOR) == 0;
    if (!grad || !counts_here)
        return 0;
    float norm = 0;
    const sn_sum_args args = {
        .axis = {.outer = 1, .length = sn_tensor_count(grad), .inner = 1},
        .x = grad->data,
        .y = &norm,
        .norm = true,
    };
    cx->kernels->sum(cx, &args);
    return (double)norm * norm;
}

sn_dict *sn_grad_norms(sn_ctx *cx, const sn_dict *params)
{
    int64_t count = sn_dict_count(params);
    double *squares = sn_array(cx, count, sizeof *squares);
    for (int64_t i = 0; squares && i < count; i++)
        squares[i] = own_squared_norm(cx, sn_dict_tensor_at(params, i));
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

double sn_clip_factor(double norm, double limit)
{
    double padded = norm + CLIP_EPS;
    return padded > limit ? limit / padded : 1;
}

void sn_scale_grads(sn_ctx *cx, const sn_dict *params, double factor)
{
    if (factor == 1)
        return;
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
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
