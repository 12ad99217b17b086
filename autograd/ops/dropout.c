/* Dropout saves no mask: the backward rule draws it again from the same key. */
#include "autograd/ops/ops.h"

sn_drop sn_draw_drop(sn_ctx *cx, double rate)
{
    if (!cx->mode.training || rate == 0)
        return (sn_drop){0};
    return (sn_drop){sn_draw_key(cx), cx->mode.first_sample, cx->mode.shard_offset, (float)rate};
}

/* Of two or more axes, the first counts the samples. */
static sn_tensor *apply(sn_ctx *cx, sn_tensor *x, sn_drop drop)
{
    sn_dims shape = x->shape;
    sn_axis layout = {shape.rank > 1 ? shape.at[0] : 1, sn_product(shape, 1, shape.rank - 1),
                      shape.rank > 0 ? shape.at[shape.rank - 1] : 1};
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    sn_scope scope = sn_scope_open(cx);
    cx->kernels->dropout(cx, layout, drop, sn_floats(sn_packed(cx, x)), sn_floats(y));
    sn_scope_close(cx, scope);
    return y;
}

static void dropout_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0,
                 apply(cx, sn_node_grad(node, 0), *(const sn_drop *)sn_node_attrs(node)));
}

sn_tensor *sn_dropout(sn_ctx *cx, sn_tensor *x, double rate)
{
    static const sn_op op = {"dropout", dropout_backward, sizeof(sn_drop)};
    if (!SN_FLOAT(cx, op.name, x) || !sn_check_fraction(cx, op.name, "rate", rate))
        return NULL;
    sn_drop drop = sn_draw_drop(cx, rate);
    if (drop.rate == 0)
        return x;
    return sn_record(cx, &op, apply(cx, x, drop), SN_TENSORS(x), SN_NO_TENSORS, &drop);
}
