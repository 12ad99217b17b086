/* The causal mask, for an attention that is written from other ops.
 *
 *     where the key is later than the query:  y = -infinity,  dx = 0
 *     elsewhere:                              y = x,          dx = dy
 *
 * Masked elements are overwritten and never read, so no NaN or infinity in them gets through. */
#include "autograd/ops/ops.h"

#include <math.h>

/* x: [..., T, S] */
static sn_tensor *masked(sn_ctx *cx, sn_tensor *x, float fill)
{
    sn_axis layout = {
        .outer = sn_product(x->shape, 0, x->shape.rank - 2),
        .length = sn_tensor_dim(x, -2),
        .inner = sn_tensor_dim(x, -1),
    };
    sn_tensor *y = sn_empty(cx, SN_F32, x->shape);
    sn_scope scope = sn_scope_open(cx);
    cx->kernels->causal_mask(cx, layout, fill, sn_floats(sn_packed(cx, x)), sn_floats(y));
    sn_scope_close(cx, scope);
    return y;
}

static void causal_mask_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, masked(cx, sn_node_grad(node, 0), 0));
}

sn_tensor *sn_causal_mask(sn_ctx *cx, sn_tensor *scores)
{
    static const sn_op op = {.name = "causal_mask", .backward = causal_mask_backward};
    if (!SN_FLOAT(cx, op.name, scores))
        return NULL;
    if (scores->shape.rank < 2 || sn_tensor_dim(scores, -2) > sn_tensor_dim(scores, -1))
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "causal_mask: scores is %s, but must be [...,T,S], with no more queries T "
                         "than keys S",
                         SN_SHOW(scores->shape));
    sn_tensor *y = masked(cx, scores, -INFINITY);
    return sn_record(cx, &op, y, SN_TENSORS(scores), SN_NO_TENSORS, NULL);
}
