/* Ops of two or three operands, with broadcasting. sn_node_give() sums a gradient back over the
 * axes along which its input was broadcast. */
#include "autograd/ops/ops.h"

/* The inputs, and in the same places what is saved of them. */
enum {
    A,
    B
};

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

/* y = a + b:  da = dy,  db = dy */

static void add_backward(sn_ctx *cx, sn_node *node)
{
    sn_node_give(cx, node, A, sn_node_grad(node, 0));
    sn_node_give(cx, node, B, sn_node_grad(node, 0));
}

sn_tensor *sn_add(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {.name = "add", .backward = add_backward};
    return binary(cx, &op, sn_kernels_of(cx)->add, a, b, SN_NO_TENSORS);
}

/* y = a - b:  da = dy,  db = -dy */

static void sub_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_node_give(cx, node, A, dy);
    if (sn_node_wants(node, B))
        sn_node_give(cx, node, B, sn_neg(cx, dy));
}

sn_tensor *sn_sub(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {.name = "sub", .backward = sub_backward};
    return binary(cx, &op, sn_kernels_of(cx)->sub, a, b, SN_NO_TENSORS);
}

/* y = a b:  da = dy b,  db = dy a */

static void mul_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_give_map(cx, node, A, cx->kernels->mul, SN_TENSORS(dy, sn_node_saved(node, B)));
    sn_give_map(cx, node, B, cx->kernels->mul, SN_TENSORS(dy, sn_node_saved(node, A)));
}

sn_tensor *sn_mul(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {.name = "mul", .backward = mul_backward};
    sn_tensors saved = SN_TENSORS(sn_save_for(a, b), sn_save_for(b, a));
    return binary(cx, &op, sn_kernels_of(cx)->mul, a, b, saved);
}

/* y = a / b:  da = dy / b,  db = -dy a / b^2 */

static void div_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *a = sn_node_saved(node, A);
    sn_tensor *b = sn_node_saved(node, B);
    sn_give_map(cx, node, A, cx->kernels->div, SN_TENSORS(dy, b));
    sn_give_map(cx, node, B, cx->kernels->divisor_grad, SN_TENSORS(dy, a, b));
}

sn_tensor *sn_div(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {.name = "div", .backward = div_backward};
    return binary(cx, &op, sn_kernels_of(cx)->div, a, b, SN_TENSORS(sn_save_for(a, b), b));
}

/* y = a^b:  da = dy b a^(b - 1),  db = dy a^b ln a */

static void pow_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *a = sn_node_saved(node, A);
    sn_tensor *b = sn_node_saved(node, B);
    sn_give_map(cx, node, A, cx->kernels->base_grad, SN_TENSORS(dy, a, b));
    sn_give_map(cx, node, B, cx->kernels->exponent_grad, SN_TENSORS(dy, a, b));
}

sn_tensor *sn_pow(sn_ctx *cx, sn_tensor *base, sn_tensor *exponent)
{
    static const sn_op op = {.name = "pow", .backward = pow_backward};
    return binary(cx, &op, sn_kernels_of(cx)->pow, base, exponent, SN_TENSORS(base, exponent));
}

/* y = factor x:  dx = factor dy */

static void scale_backward(sn_ctx *cx, sn_node *node)
{
    const double *factor = sn_node_attrs(node);
    sn_node_give(cx, node, 0, sn_scale(cx, sn_node_grad(node, 0), *factor));
}

sn_tensor *sn_scale(sn_ctx *cx, sn_tensor *x, double factor)
{
    static const sn_op op = {
        .name = "scale", .backward = scale_backward, .attrs_size = sizeof factor};
    sn_tensor *y =
        sn_map(cx, op.name, sn_kernels_of(cx)->scale, SN_TENSORS(x), SN_CONSTANTS((float)factor));
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &factor);
}

sn_tensor *sn_neg(sn_ctx *cx, sn_tensor *x)
{
    return sn_scale(cx, x, -1);
}

/* Comparisons give 1 or 0, and have no gradient. */

sn_tensor *sn_greater(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    return sn_map(cx, "greater", sn_kernels_of(cx)->greater, SN_TENSORS(a, b), SN_CONSTANTS(0));
}

sn_tensor *sn_equal(sn_ctx *cx, sn_tensor *a, sn_tensor *b)
{
    return sn_map(cx, "equal", sn_kernels_of(cx)->equal, SN_TENSORS(a, b), SN_CONSTANTS(0));
}

/* y is a where the condition holds, and b elsewhere. dy goes to whichever was chosen. */

static void where_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *condition = sn_node_saved(node, 0);
    sn_tensor *zero = sn_scalar(cx, 0);
    sn_give_map(cx, node, A, cx->kernels->where, SN_TENSORS(condition, dy, zero));
    sn_give_map(cx, node, B, cx->kernels->where, SN_TENSORS(condition, zero, dy));
}

sn_tensor *sn_where(sn_ctx *cx, sn_tensor *condition, sn_tensor *a, sn_tensor *b)
{
    static const sn_op op = {.name = "where", .backward = where_backward};
    if (!SN_GIVEN(cx, op.name, condition))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    if (condition->dtype != SN_F32)
        condition = sn_copy_as(cx, condition, SN_F32);
    sn_tensor *y =
        sn_map(cx, op.name, cx->kernels->where, SN_TENSORS(condition, a, b), SN_CONSTANTS(0));
    y = sn_record(cx, &op, y, SN_TENSORS(a, b), SN_TENSORS(condition), NULL);
    return sn_scope_keep(cx, scope, y);
}
