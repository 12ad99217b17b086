/* Dropout:  y = x mask / (1 - rate),  dx = dy mask / (1 - rate)
 *
 * It saves no mask: the backward rule draws it again from the same key. */
#include "autograd/ops/ops.h"

sn_drop sn_draw_drop(sn_ctx *cx, double rate)
{
    if (!cx->mode.training || rate == 0)
        return (sn_drop){0};
    return (sn_drop){
        .key = sn_draw_key(cx),
        .first_sample = cx->mode.first_sample,
        .first_position = cx->mode.first_position,
        .shard_offset = cx->mode.shard_offset,
        .rate = (float)rate,
    };
}

/* A shape as [samples, rows of a sample, width]. With fewer than two axes it is one sample. */
static sn_axis sample_layout(sn_dims shape)
{
    int64_t ndim = shape.rank;
    return (sn_axis){
        .outer = ndim > 1 ? shape.at[0] : 1,
        .length = sn_product(shape, 1, ndim - 1),
        .inner = ndim > 0 ? shape.at[ndim - 1] : 1,
    };
}

static sn_tensor *apply_mask(sn_ctx *cx, sn_tensor *x, sn_drop drop)
{
    sn_tensor *y = sn_empty(cx, SN_F32, x->shape);
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *packed = sn_packed(cx, x);
    cx->kernels->dropout(cx, sample_layout(x->shape), drop, sn_floats(packed), sn_floats(y));
    sn_scope_close(cx, scope);
    return y;
}

static void dropout_backward(sn_ctx *cx, sn_node *node)
{
    const sn_drop *drop = sn_node_attrs(node);
    sn_node_give(cx, node, 0, apply_mask(cx, sn_node_grad(node, 0), *drop));
}

sn_tensor *sn_scattered_dropout(sn_ctx *cx, sn_tensor *x, double rate, sn_tensor *places,
                                int64_t length)
{
    static const sn_op op = {
        .name = "dropout", .backward = dropout_backward, .attrs_size = sizeof(sn_drop)};
    if (!SN_FLOAT(cx, op.name, x) || !sn_check_fraction(cx, op.name, "rate", rate))
        return NULL;
    sn_drop drop = sn_draw_drop(cx, rate);
    if (drop.rate == 0)
        return x;
    drop.places = places ? places->data : NULL; /* which the node keeps, by saving them */
    drop.length = length;
    sn_tensor *y = apply_mask(cx, x, drop);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(places), &drop);
}

sn_tensor *sn_dropout(sn_ctx *cx, sn_tensor *x, double rate)
{
    return sn_scattered_dropout(cx, x, rate, NULL, 0);
}
