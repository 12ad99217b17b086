/* Muon's step: Nesterov momentum, whose singular values Newton and Schulz's iteration brings
 * near 1. */
#include "tensor/ranks.h"
#include "train/optim.h"

#include <math.h>

#define GROUP_ELEMENTS                                                        \
    (1 << 19) /* small matrices of one shape go through the products together \
               */

/* x is [N, r, c], with r <= c. Each turn makes x into (a + b A + c A^2) x, where A = x x'. */
static sn_tensor *orthogonalise(sn_ctx *cx, sn_tensor *x)
{
    const double a = 3.4445, b = -4.775, c = 2.0315;
    sn_scope outer = sn_scope_open(cx);
    sn_tensor *counting = sn_arange(cx, SN_F32, sn_tensor_dim(x, 1));
    sn_tensor *identity =
        sn_equal(cx, counting, sn_view_reshape(cx, counting, SN_DIMS(sn_tensor_dim(x, 1), 1)));
    x = sn_mul(cx, x,
               sn_div(cx, sn_scalar(cx, 1),
                      sn_clamp(cx, sn_l2_norm(cx, x, SN_DIMS(1, 2), true), 1e-30, INFINITY)));
    sn_scope scope = sn_scope_open(cx);
    for (int turn = 0; turn < 5; turn++) {
        /* The same polynomial, as c (A + b / 2c)^2 + a - b^2 / 4c, needs fewer passes. */
        sn_tensor *shifted = sn_matmul(cx, x, sn_view_transpose(cx, x));
        sn_accumulate(cx, shifted, identity, b / (2 * c));
        sn_tensor *factor = sn_scale(cx, sn_matmul(cx, shifted, shifted), c);
        sn_accumulate(cx, factor, identity, a - b * b / (4 * c));
        x = sn_scope_keep(cx, scope, sn_matmul(cx, factor, x));
    }
    return sn_scope_keep(cx, outer, x);
}

/* With m' = momentum m + g, this is g + momentum m', up to a factor. It is gathered whole. */
static sn_tensor *look_ahead(sn_ctx *cx, const sn_optim *optim, int64_t index, double grad_scale)
{
    sn_tensor *param = sn_dict_tensor_at(optim->params, index);
    sn_tensor *ahead = sn_scale(cx, sn_tensor_grad(param), (1 + optim->momentum) * grad_scale);
    sn_accumulate(cx, ahead, optim->moments[2 * index], optim->momentum * optim->momentum);
    if (ahead)
        ahead->shard = param->shard;
    return sn_unshard(cx, ahead);
}

static bool is_waiting(const sn_optim *optim, sn_tensor **directions, int64_t index)
{
    return !directions[index] && sn_tensor_grad(sn_dict_tensor_at(optim->params, index)) &&
           sn_dict_kind(optim->matrices, sn_dict_name(optim->params, index));
}

/* Finds the direction of matrix `first`, and of some later ones that have its shape. */
static void direct_group(sn_ctx *cx, const sn_optim *optim, int64_t first, sn_tensor **directions,
                         double grad_scale)
{
    sn_dims shape = sn_tensor_whole_shape(sn_dict_tensor_at(optim->params, first));
    int64_t most = sn_ceil_div(GROUP_ELEMENTS, shape.at[0] * shape.at[1]), members[16], count = 0;
    for (int64_t i = first;
         i < sn_dict_count(optim->params) && count < sn_imin(most, SN_LENGTH(members)); i++)
        if (is_waiting(optim, directions, i) &&
            sn_same_dims(shape, sn_tensor_whole_shape(sn_dict_tensor_at(optim->params, i))))
            members[count++] = i;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *aheads[SN_LENGTH(members)];
    for (int64_t i = 0; i < count; i++)
        aheads[i] = look_ahead(cx, optim, members[i], grad_scale);
    sn_tensor *x = sn_stack(cx, (sn_tensors){count, aheads}, 0);
    bool tall = shape.at[0] > shape.at[1];
    x = orthogonalise(cx, tall ? sn_view_transpose(cx, x) : x);
    x = sn_scope_keep(cx, scope, tall ? sn_view_transpose(cx, x) : x);
    for (int64_t i = 0; i < count; i++)
        directions[members[i]] = sn_matching_shard(cx, sn_select(cx, x, 0, i),
                                                   sn_dict_tensor_at(optim->params, members[i]));
}

sn_tensor **sn_muon_directions(sn_ctx *cx, const sn_optim *optim, double grad_scale)
{
    sn_tensor **directions = sn_array(cx, sn_dict_count(optim->params), sizeof(sn_tensor *));
    for (int64_t i = 0; i < sn_dict_count(optim->params) && sn_ok(cx); i++)
        if (is_waiting(optim, directions, i))
            direct_group(cx, optim, i, directions, grad_scale);
    return directions;
}

/* y = keep y + factor x */
static void blend(sn_ctx *cx, sn_tensor *y, double keep, sn_tensor *x, double factor)
{
    if (keep != 1)
        sn_map_into(cx, cx->kernels->scale, y, SN_TENSORS(y), SN_CONSTANTS((float)keep));
    sn_map_into(cx, cx->kernels->add_scaled, y, SN_TENSORS(y, x), SN_CONSTANTS((float)factor));
}

void sn_muon_move(sn_ctx *cx, const sn_optim *optim, int64_t index, sn_tensor *direction,
                  double rate, double grad_scale)
{
    sn_tensor *param = sn_dict_tensor_at(optim->params, index);
    sn_dims shape = sn_tensor_whole_shape(param);
    blend(cx, optim->moments[2 * index], optim->momentum, sn_tensor_grad(param), grad_scale);
    blend(cx, param, 1 - rate * optim->decay, direction,
          -rate * sqrt(fmax(1, (double)shape.at[0] / (double)shape.at[1])));
}
