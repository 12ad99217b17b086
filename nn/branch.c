#include "nn/layers.h"

void sn_branch_build(sn_ctx *cx, const char *what, sn_branch *branch, sn_module *layer,
                     sn_norm_layer_opts norm)
{
    if (sn_check_range(cx, what, "norm", branch->place, 0, SN_NORM_AFTER) &&
        sn_check_fraction(cx, what, "out_dropout", branch->dropout) &&
        SN_CHECK(cx, branch->place || (norm.eps == 0 && !norm.rms), SN_ERR_ARGUMENT,
                 "%s: eps or rms is set, but there is no norm", what) &&
        branch->place)
        branch->norm = sn_norm_layer_new(cx, layer, "norm", &norm);
}

sn_tensor *sn_branch_enter(sn_ctx *cx, const sn_branch *branch, sn_tensor *x)
{
    x = branch->place == SN_NORM_BEFORE ? sn_forward(cx, branch->norm, x, NULL) : x;
    return branch->last->split ? sn_enter_split(cx, x) : x;
}

sn_tensor *sn_branch_leave(sn_ctx *cx, const sn_branch *branch, sn_tensor *x, sn_tensor *hidden)
{
    bool drops = branch->dropout > 0 && cx->mode.training;
    sn_tensor *y =
        sn_linear_layer_add(cx, branch->last, hidden, branch->residual && !drops ? x : NULL);
    if (drops)
        y = sn_dropout(cx, y, branch->dropout);
    if (drops && branch->residual)
        y = sn_add(cx, x, y);
    return branch->place == SN_NORM_AFTER ? sn_forward(cx, branch->norm, y, NULL) : y;
}
