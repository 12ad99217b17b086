/* What attention and the MLP have around them: a norm, a dropout and a residual sum. */
#include "nn/layers.h"
#include "nn/packing.h"

sn_branch sn_branch_build(sn_ctx *cx, sn_source source, const char *what, sn_module *layer,
                          int64_t width, sn_branch_spec spec)
{
    sn_check_range(cx, what, "norm", spec.norm_place, 0, SN_NORM_AFTER);
    sn_check_fraction(cx, what, "out_dropout", spec.dropout);
    sn_branch branch = {.spec = spec};
    if (spec.norm_place != SN_NORM_NONE)
        branch.norm = sn_norm_build(cx, source, layer, "norm", width, spec.norm);
    else if (spec.norm.eps != 0 || spec.norm.rms)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: eps or rms is set, but there is no norm", what);
    if (spec.norms_output)
        branch.out_norm = sn_norm_build(cx, source, layer, "out_norm", width, spec.norm);
    return branch;
}

sn_tensor *sn_branch_enter(sn_ctx *cx, const sn_branch *branch, sn_tensor *x)
{
    if (branch->spec.norm_place == SN_NORM_BEFORE)
        x = sn_forward(cx, branch->norm, x, NULL);
    if (branch->last->sharded)
        x = sn_enter_split(cx, x);
    return x;
}

sn_tensor *sn_branch_leave(sn_ctx *cx, const sn_branch *branch, sn_tensor *x, sn_tensor *hidden,
                           const sn_forward_opts *opts)
{
    sn_tensor *residual = branch->spec.residual ? x : NULL;
    bool drops = branch->spec.dropout > 0 && cx->mode.training;
    sn_tensor *y;
    if (drops || branch->out_norm) {
        y = sn_linear_layer_add(cx, branch->last, hidden, NULL);
        if (branch->out_norm)
            y = sn_forward(cx, branch->out_norm, y, NULL);
        y = sn_drop_tokens(cx, y, branch->spec.dropout, opts);
        if (residual)
            y = sn_add(cx, residual, y);
    } else {
        y = sn_linear_layer_add(cx, branch->last, hidden, residual);
    }
    if (branch->spec.norm_place == SN_NORM_AFTER)
        y = sn_forward(cx, branch->norm, y, NULL);
    return y;
}
