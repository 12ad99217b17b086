/* The linear layer's op, fused with its bias, a residual addend and an activation f.
 *
 *     z = x w' + bias + addend,  y = f(z)       x: [..., in]  w: [out, in]  y, z: [..., out]
 *     dz = dy f'(z),  dx = dz w,  dw = dz' x,  dbias = the sum of dz's rows,  daddend = dz */
#include "autograd/ops/ops.h"

enum {
    X,
    WEIGHT,
    BIAS,
    ADDEND
};

enum {
    SAVED_X,
    SAVED_WEIGHT,
    SAVED_Z /* or y, for an activation whose gradient can be found from that */
};

sn_unary sn_activation_kernel(const sn_kernels *kernels, sn_activation activation)
{
    switch (activation) {
    case SN_ACTIVATION_NONE: break;
    case SN_ACTIVATION_RELU: return kernels->relu;
    case SN_ACTIVATION_GELU: return kernels->gelu;
    case SN_ACTIVATION_GELU_TANH: return kernels->gelu_tanh;
    case SN_ACTIVATION_SILU: return kernels->silu;
    }
    return (sn_unary){0};
}

/* Returns dz, which overwrites dy if nothing else can see that: no tensor, and no sn_grad(). */
static sn_tensor *activation_backward(sn_ctx *cx, sn_node *node)
{
    const sn_unary *activation = sn_node_attrs(node);
    sn_tensor *dy = sn_node_grad(node, 0);
    if (!activation->grad)
        return dy;
    bool in_place = dy == node->ports[0].grad && sn_is_exclusive(dy);
    sn_tensor *dz = in_place ? dy : sn_empty(cx, SN_F32, dy->shape);
    sn_tensor *z = sn_node_saved(node, SAVED_Z);
    sn_map_into(cx, activation->grad, dz, SN_TENSORS(dy, z), SN_CONSTANTS(0));
    return dz;
}

static void linear_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dz = activation_backward(cx, node);
    sn_tensor *dz_rows = sn_view_rows(cx, dz); /* [rows, out] */
    sn_node_give(cx, node, BIAS, dz_rows);
    sn_node_give(cx, node, ADDEND, dz);

    bool add;
    sn_tensor *dw = sn_node_buffer(cx, node, WEIGHT, &add);
    if (dw) {
        sn_tensor *x_rows = sn_view_rows(cx, sn_node_saved(node, SAVED_X)); /* [rows, in] */
        sn_multiply_into(cx, dw, add, sn_view_transpose(cx, dz_rows), x_rows);
    }
    sn_tensor *dx = sn_node_buffer(cx, node, X, &add);
    if (dx)
        sn_multiply_into(cx, dx, add, dz_rows, sn_node_saved(node, SAVED_WEIGHT));
}

bool sn_check_weight(sn_ctx *cx, const char *op, const sn_tensor *weight)
{
    if (!SN_GIVEN(cx, op, weight))
        return false;
    if (weight->dtype == SN_F32 || !sn_is_weight_dtype(weight->dtype))
        return SN_FLOAT(cx, op, weight);
    return SN_CHECK(cx, sn_is_contiguous(weight), SN_ERR_SHAPE,
                    "%s: a weight in %s must be contiguous; clone it", op,
                    sn_dtype_name(weight->dtype));
}

bool sn_check_linear(sn_ctx *cx, const char *op, const sn_tensor *x, const sn_tensor *weight,
                     const sn_tensor *bias)
{
    if (!SN_FLOAT(cx, op, x) || !sn_check_weight(cx, op, weight))
        return false;
    if (!SN_CHECK(cx, x->shape.rank > 0 && weight->shape.rank == 2, SN_ERR_SHAPE,
                  "%s: x is %s and weight is %s, but they must be [...,in] and [out,in]", op,
                  SN_SHOW(x->shape), SN_SHOW(weight->shape)))
        return false;
    int64_t width = sn_tensor_dim(x, -1);
    int64_t out = weight->shape.at[0];
    int64_t in = weight->shape.at[1];
    if (!SN_CHECK(cx, width == in, SN_ERR_SHAPE,
                  "%s: %s x %s': inner sizes %" PRId64 " and %" PRId64 " differ", op,
                  SN_SHOW(x->shape), SN_SHOW(weight->shape), width, in))
        return false;
    return !bias || SN_SHAPED(cx, op, bias, SN_F32, SN_DIMS(out));
}

sn_tensor *sn_linear_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                           const sn_linear_opts *opts, size_t size)
{
    static const sn_op op = {
        .name = "linear", .backward = linear_backward, .attrs_size = sizeof(sn_unary)};
    sn_linear_opts o;
    if (!SN_READ_OPTS(cx, op.name, o, opts, size) ||
        !sn_check_linear(cx, op.name, x, weight, bias) ||
        !sn_check_range(cx, op.name, "activation", o.activation, 0, SN_ACTIVATION_SILU))
        return NULL;
    sn_dims shape = sn_with_axis(x->shape, -1, weight->shape.at[0]);
    sn_tensor *addend = o.addend;
    if (addend && !SN_SHAPED(cx, op.name, addend, SN_F32, shape))
        return NULL;

    /* y overwrites z unless the backward rule is going to read z. */
    sn_scope scope = sn_scope_open(cx);
    sn_tensors inputs = SN_TENSORS(x, weight, bias, addend);
    sn_unary activation = sn_activation_kernel(cx->kernels, o.activation);
    bool grad_takes_z = activation.grad && !activation.grad_takes_result;
    sn_tensor *y = sn_empty(cx, SN_F32, shape);
    sn_tensor *z = y;
    if (grad_takes_z && sn_any_needs_grad(cx, inputs))
        z = sn_empty(cx, SN_F32, shape);

    sn_gemm_args args = sn_gemm_of(sn_view_rows(cx, x), sn_view_transpose(cx, weight));
    args.c = sn_floats(z);
    args.bias = sn_floats(sn_packed(cx, bias));
    args.base = sn_floats(sn_packed(cx, addend));
    args.activation = activation.value;
    args.activated = sn_floats(y);
    cx->kernels->gemm(cx, &args);

    sn_tensor *saved_z = activation.grad ? z : NULL;
    sn_tensors saved = SN_TENSORS(sn_save_for(x, weight), sn_save_for(weight, x), saved_z);
    y = sn_record(cx, &op, y, inputs, saved, &activation);
    return sn_scope_keep(cx, scope, y);
}
