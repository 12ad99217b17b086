/* Functions of one value:  y = f(x),  dx = dy df/dx
 *
 * The kernels have each one's formula beside that of its gradient. */
#include "autograd/ops/ops.h"

typedef struct unary_attrs {
    sn_map_fn *grad; /* dx from dy and the saved tensor */
    sn_constants constants;
} unary_attrs;

static void unary_backward(sn_ctx *cx, sn_node *node)
{
    const unary_attrs *attrs = sn_node_attrs(node);
    sn_tensors operands = SN_TENSORS(sn_node_grad(node, 0), sn_node_saved(node, 0));
    sn_tensor *dx = sn_map(cx, node->op.name, attrs->grad, operands, attrs->constants);
    sn_node_give(cx, node, 0, dx);
}

static sn_tensor *unary(sn_ctx *cx, const char *name, sn_unary f, sn_tensor *x,
                        sn_constants constants)
{
    sn_tensor *y = sn_map(cx, name, f.value, SN_TENSORS(x), constants);
    sn_tensor *saved = f.grad_takes_result ? y : x;
    unary_attrs attrs = {.grad = f.grad, .constants = constants};
    sn_op op = {.name = name, .backward = unary_backward, .attrs_size = sizeof attrs};
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(saved), &attrs);
}

#define UNARY(cx, name, x) unary(cx, #name, sn_kernels_of(cx)->name, x, SN_CONSTANTS(0))

sn_tensor *sn_exp(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, exp, x);
}

sn_tensor *sn_log(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, log, x);
}

sn_tensor *sn_sqrt(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, sqrt, x);
}

sn_tensor *sn_abs(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, abs, x);
}

sn_tensor *sn_sin(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, sin, x);
}

sn_tensor *sn_cos(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, cos, x);
}

sn_tensor *sn_tanh(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, tanh, x);
}

sn_tensor *sn_sigmoid(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, sigmoid, x);
}

sn_tensor *sn_log_sigmoid(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, log_sigmoid, x);
}

sn_tensor *sn_softplus(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, softplus, x);
}

sn_tensor *sn_relu(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, relu, x);
}

sn_tensor *sn_gelu(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, gelu, x);
}

sn_tensor *sn_gelu_tanh(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, gelu_tanh, x);
}

sn_tensor *sn_silu(sn_ctx *cx, sn_tensor *x)
{
    return UNARY(cx, silu, x);
}

sn_tensor *sn_clamp(sn_ctx *cx, sn_tensor *x, double low, double high)
{
    if (!SN_CHECK(cx, low <= high, SN_ERR_ARGUMENT, "clamp: low, %g, must not be above high, %g",
                  low, high))
        return NULL;
    return unary(cx, "clamp", cx->kernels->clamp, x, SN_CONSTANTS((float)low, (float)high));
}
