/* y = f(z), with z = x w' + bias + addend. */
#include "autograd/ops/ops.h"

/* Inputs, and in the same places what is saved: x, the weight, and what the slope of f takes. */
enum {
    X,
    WEIGHT,
    BIAS,
    ADDEND
};
enum {
    SLOPE_OPERAND = 2
};

static sn_unary activation_kernel(const sn_kernels *k, sn_activation activation)
{
    switch (activation) {
    case SN_ACTIVATION_NONE: break;
    case SN_ACTIVATION_RELU: return k->relu;
    case SN_ACTIVATION_GELU: return k->gelu;
    case SN_ACTIVATION_GELU_TANH: return k->gelu_tanh;
    case SN_ACTIVATION_SILU: return k->silu;
    }
    return (sn_unary){0};
}

/* dx = dz w, dw = dz' x */
static void linear_backward(sn_ctx *cx, sn_node *node)
{
    const sn_unary *f = sn_node_attrs(node);
    sn_tensor *dz = sn_node_grad(node, 0);
    if (f->slope) { /* in place if nothing else can see the gradient */
        sn_tensor *dy = dz;
        if (dy != node->ports[0].grad || !sn_is_exclusive(dy))
            dz = sn_empty(cx, SN_F32, dy->shape);
        sn_map_into(cx, f->slope, dz, SN_TENSORS(dy, sn_node_saved(node, SLOPE_OPERAND)),
                    SN_CONSTANTS(0));
    }
    sn_tensor *rows = sn_view_rows(cx, dz);
    sn_node_give(cx, node, BIAS, rows);
    sn_node_give(cx, node, ADDEND, dz);

    bool add;
    sn_tensor *dw = sn_node_buffer(cx, node, WEIGHT, &add);
    if (dw)
        sn_multiply_into(cx, dw, add, sn_view_transpose(cx, rows),
                         sn_view_rows(cx, sn_node_saved(node, X)));
    sn_tensor *dx = sn_node_buffer(cx, node, X, &add);
    sn_multiply_into(cx, dx, add, rows, sn_node_saved(node, WEIGHT));
}

bool sn_check_linear(sn_ctx *cx, const char *op, const sn_tensor *x, const sn_tensor *weight,
                     const sn_tensor *bias)
{
    return SN_FLOAT(cx, op, x) && SN_FLOAT(cx, op, weight) &&
           SN_CHECK(cx, x->shape.rank > 0 && weight->shape.rank == 2, SN_ERR_SHAPE,
                    "%s: x is %s and weight is %s, but they must be [...,in] and [out,in]", op,
                    SN_SHOW(x->shape), SN_SHOW(weight->shape)) &&
           SN_CHECK(cx, sn_tensor_dim(x, -1) == weight->shape.at[1], SN_ERR_SHAPE,
                    "%s: %s x %s': inner sizes %" PRId64 " and %" PRId64 " differ", op,
                    SN_SHOW(x->shape), SN_SHOW(weight->shape), sn_tensor_dim(x, -1),
                    weight->shape.at[1]) &&
           (!bias || SN_SHAPED(cx, op, bias, SN_F32, SN_DIMS(weight->shape.at[0])));
}

sn_tensor *sn_linear_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                           const sn_linear_opts *opts, size_t size)
{
    static const sn_op op = {"linear", linear_backward, sizeof(sn_unary)};
    sn_linear_opts o;
    if (!SN_READ_OPTS(cx, op.name, o, opts, size) ||
        !sn_check_linear(cx, op.name, x, weight, bias) ||
        !sn_check_range(cx, op.name, "activation", o.activation, 0, SN_ACTIVATION_SILU))
        return NULL;
    sn_dims shape = sn_with_axis(x->shape, -1, weight->shape.at[0]);
    sn_tensor *addend = o.addend;
    if (addend && !SN_SHAPED(cx, op.name, addend, SN_F32, shape))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    sn_unary f = activation_kernel(cx->kernels, o.activation);
    bool recorded = sn_needs_grad(cx, x) || sn_needs_grad(cx, weight) || sn_needs_grad(cx, bias) ||
                    sn_needs_grad(cx, addend);
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    sn_tensor *z = recorded && f.slope && !f.slope_takes_result ? sn_empty(cx, SN_F32, shape) : y;

    sn_gemm_args args = sn_gemm_of(sn_view_rows(cx, x), sn_view_transpose(cx, weight));
    args.c = sn_floats(z);
    args.bias = sn_floats(sn_packed(cx, bias));
    args.base = sn_floats(sn_packed(cx, addend));
    args.activation = f.value;
    args.activated = sn_floats(y);
    cx->kernels->gemm(cx, &args);

    sn_tensors saved = SN_TENSORS(sn_is_tracked(weight) ? x : NULL,
                                  sn_is_tracked(x) ? weight : NULL, f.slope ? z : NULL);
    return sn_scope_keep(cx, scope,
                         sn_record(cx, &op, y, SN_TENSORS(x, weight, bias, addend), saved, &f));
}
