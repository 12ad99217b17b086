/* The borders of a region whose work is split over the tensor ranks. */
#include "autograd/ops/ops.h"
#include "tensor/ranks.h"

static sn_tensor *summed_over_ranks(sn_ctx *cx, const sn_tensor *x)
{
    sn_tensor *sum = sn_copy_as(cx, x, SN_F32);
    return sn_all_reduce(cx, SN_GROUP_TENSOR, sn_floats(sum), sn_tensor_count(sum), SN_F32,
                         SN_COMBINE_SUM)
               ? sum
               : NULL;
}

static void enter_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, summed_over_ranks(cx, sn_node_grad(node, 0)));
}

sn_tensor *sn_enter_split(sn_ctx *cx, sn_tensor *x)
{
    static const sn_op op = {"enter_split", enter_backward, 0};
    if (!SN_FLOAT(cx, op.name, x))
        return NULL;
    return sn_ranks(cx, SN_GROUP_TENSOR) == 1
               ? x
               : sn_record(cx, &op, sn_alias(cx, x), SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

sn_tensor *sn_leave_split(sn_ctx *cx, sn_tensor *x)
{
    static const sn_op op = {"leave_split", sn_pass_back, 0};
    if (!SN_FLOAT(cx, op.name, x))
        return NULL;
    return sn_ranks(cx, SN_GROUP_TENSOR) == 1
               ? x
               : sn_record(cx, &op, summed_over_ranks(cx, x), SN_TENSORS(x), SN_NO_TENSORS, NULL);
}
