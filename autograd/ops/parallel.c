/* Tensor parallelism: the borders of a region in which each rank works on its own shard of the
 * weights. Each op is the other's backward rule. */
#include "autograd/ops/ops.h"
#include "tensor/ranks.h"

static sn_tensor *sum_over_ranks(sn_ctx *cx, const sn_tensor *x)
{
    sn_tensor *sum = sn_copy_as(cx, x, SN_F32);
    int64_t count = sn_tensor_count(sum);
    if (!sn_all_reduce(cx, SN_GROUP_TENSOR, sn_floats(sum), count, SN_F32, SN_COMBINE_SUM))
        return NULL;
    return sum;
}

/* y = x:  dx = the sum of every rank's dy */

static void enter_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sum_over_ranks(cx, sn_node_grad(node, 0)));
}

sn_tensor *sn_enter_split(sn_ctx *cx, sn_tensor *x)
{
    static const sn_op op = {.name = "enter_split", .backward = enter_backward};
    if (!SN_FLOAT(cx, op.name, x))
        return NULL;
    if (sn_ranks(cx, SN_GROUP_TENSOR) == 1)
        return x;
    return sn_record(cx, &op, sn_alias(cx, x), SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

/* y = the sum of every rank's x:  dx = dy */

sn_tensor *sn_leave_split(sn_ctx *cx, sn_tensor *x)
{
    static const sn_op op = {.name = "leave_split", .backward = sn_pass_back};
    if (!SN_FLOAT(cx, op.name, x))
        return NULL;
    if (sn_ranks(cx, SN_GROUP_TENSOR) == 1)
        return x;
    return sn_record(cx, &op, sum_over_ranks(cx, x), SN_TENSORS(x), SN_NO_TENSORS, NULL);
}
