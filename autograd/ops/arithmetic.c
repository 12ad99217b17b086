/* Ops of two or three operands, with broadcasting. */
#include "autograd/ops/ops.h"

void sn_give_map(sn_ctx *cx, sn_node *node, int64_t input, sn_map_fn *fn, sn_tensors operands)
{
    if (sn_node_wants(node, input))
        sn_node_give(cx, node, input, sn_map(cx, node->op.name, fn, operands, SN_CONSTANTS(0)));
}

static sn_tensor *binary(sn_ctx *cx, const sn_op *op, sn_map_fn *fn, sn_tensor *a, sn_tensor *b,
                         sn_tensors saved)
{
    sn_tensor *y = sn_map(cx, op->name, fn, SN_TENSORS(a, b), SN_CONSTANTS(0));
    return sn_record(cx, op, y, SN_TENSORS(a, b), saved, NULL);
}

static void add_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_node_grad(node, 0));
    sn_node_give(cx, node, 1, sn_node_grad(node, 0));
}

sn_tensor *sn_add(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {"add", add_backward, 0};
    return binary(cx, &op, sn_kernels_of(cx)->add, a, b, SN_NO_TENSORS);
}

static void sub_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0, sn_node_grad(node, 0));
    if (sn_node_wants(node, 1))
        sn_node_give(cx, node, 1, sn_neg(cx, sn_node_grad(node, 0)));
}

sn_tensor *sn_sub(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {"sub", sub_backward, 0};
    return binary(cx, &op, sn_kernels_of(cx)->sub, a, b, SN_NO_TENSORS);
}

static void mul_backward(sn_ctx *cx, sn_node *node)
{
    for (int64_t i = 0; i < 2; i++)
        sn_give_map(cx, node, i, cx->kernels->mul,
                    SN_TENSORS(sn_node_grad(node, 0), sn_node_saved(node, 1 - i)));
}

sn_tensor *sn_mul(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {"mul", mul_backward, 0};
    return binary(cx, &op, sn_kernels_of(cx)->mul, a, b,
                  SN_TENSORS(sn_is_tracked(b) ? a : NULL, sn_is_tracked(a) ? b : NULL));
}

/* da = dy / b, db = -dy a / b^2 */
static void div_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0), *a = sn_node_saved(node, 0), *b = sn_node_saved(node, 1);
    sn_give_map(cx, node, 0, cx->kernels->div, SN_TENSORS(dy, b));
    sn_give_map(cx, node, 1, cx->kernels->divisor_slope, SN_TENSORS(dy, a, b));
}

sn_tensor *sn_div(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {"div", div_backward, 0};
    return binary(cx, &op, sn_kernels_of(cx)->div, a, b,
                  SN_TENSORS(sn_is_tracked(b) ? a : NULL, b));
}

/* da = dy b a^(b - 1), db = dy a^b ln a */
static void pow_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensors all =
        SN_TENSORS(sn_node_grad(node, 0), sn_node_saved(node, 0), sn_node_saved(node, 1));
    sn_give_map(cx, node, 0, cx->kernels->base_slope, all);
    sn_give_map(cx, node, 1, cx->kernels->exponent_slope, all);
}

sn_tensor *sn_pow(sn_ctx *cx, sn_tensor *base, sn_tensor *exponent)
{
    static const sn_op op = {"pow", pow_backward, 0};
    return binary(cx, &op, sn_kernels_of(cx)->pow, base, exponent, SN_TENSORS(base, exponent));
}

static void scale_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, 0,
                 sn_scale(cx, sn_node_grad(node, 0), *(const double *)sn_node_attrs(node)));
}

sn_tensor *sn_scale(sn_ctx *cx, sn_tensor *x, double factor)
{
    static const sn_op op = {"scale", scale_backward, sizeof factor};
    sn_tensor *y =
        sn_map(cx, op.name, sn_kernels_of(cx)->scale, SN_TENSORS(x), SN_CONSTANTS((float)factor));
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &factor);
}

sn_tensor *sn_neg(sn_ctx *cx, sn_tensor *x)
{
    return sn_scale(cx, x, -1);
}

sn_tensor *sn_greater(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    return sn_map(cx, "greater", sn_kernels_of(cx)->greater, SN_TENSORS(a, b), SN_CONSTANTS(0));
}

sn_tensor *sn_equal(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    return sn_map(cx, "equal", sn_kernels_of(cx)->equal, SN_TENSORS(a, b), SN_CONSTANTS(0));
}

static void where_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *condition = sn_node_saved(node, 0), *dy = sn_node_grad(node, 0),
              *zero = sn_scalar(cx, 0);
    sn_give_map(cx, node, 0, cx->kernels->where, SN_TENSORS(condition, dy, zero));
    sn_give_map(cx, node, 1, cx->kernels->where, SN_TENSORS(condition, zero, dy));
}

sn_tensor *sn_where(sn_ctx *cx, sn_tensor *condition, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {"where", where_backward, 0};
    if (!SN_GIVEN(cx, op.name, condition))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    if (condition->dtype != SN_F32)
        condition = sn_copy_as(cx, condition, SN_F32);
    sn_tensor *y =
        sn_map(cx, op.name, cx->kernels->where, SN_TENSORS(condition, a, b), SN_CONSTANTS(0));
    return sn_scope_keep(cx, scope,
                         sn_record(cx, &op, y, SN_TENSORS(a, b), SN_TENSORS(condition), NULL));
}
