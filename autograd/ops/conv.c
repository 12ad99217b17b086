/* The 1-D convolution. With u = t stride + k dilation - left, within each group:
 *
 *     y[t] = bias + sum over k of x[u] w[k]'        x: [B, T, in]  w[k]: [out, in]  y: [B, S, out]
 *     dx[u] += dy[t] w[k],  dw[k] = sum over t of dy[t]' x[u],  dbias = the sum of dy's rows */
#include "autograd/ops/sequence.h"

#define MAX_SPACING ((int64_t)1 << 24) /* the largest kernel, stride, dilation or padding */

enum {
    X,
    WEIGHT,
    BIAS
};

enum {
    SAVED_X,
    SAVED_WEIGHT
};

sn_tensor *sn_conv_weight_grad(sn_ctx *cx, sn_conv_args args)
{
    sn_dims shape = SN_DIMS(args.groups * args.out, args.in, args.taps);
    if (args.batch == 0 || args.length == 0)
        return sn_zeros(cx, shape);
    sn_tensor *dw = sn_empty(cx, SN_F32, shape);
    args.weight = sn_floats(dw);
    cx->kernels->conv_weight_grad(cx, &args);
    return dw;
}

static void conv_backward(sn_ctx *cx, sn_node *node)
{
    sn_conv_args args = *(const sn_conv_args *)sn_node_attrs(node);
    sn_tensor *dy = sn_packed(cx, sn_node_grad(node, 0));
    args.y = sn_floats(dy);
    sn_node_give(cx, node, BIAS, dy);
    if (sn_node_wants(node, WEIGHT)) {
        args.x = sn_floats(sn_packed(cx, sn_node_saved(node, SAVED_X)));
        sn_node_give(cx, node, WEIGHT, sn_conv_weight_grad(cx, args));
    }
    sn_tensor *dx = sn_node_buffer(cx, node, X, &args.add);
    if (dx) {
        args.x = sn_floats(dx);
        args.weight = sn_floats(sn_packed(cx, sn_node_saved(node, SAVED_WEIGHT)));
        cx->kernels->conv_input_grad(cx, &args);
    }
}

bool sn_settle_conv_opts(sn_ctx *cx, const char *what, sn_conv_opts *opts, int64_t kernel)
{
    opts->stride = sn_int_or(opts->stride, 1);
    opts->dilation = sn_int_or(opts->dilation, 1);
    opts->groups = sn_int_or(opts->groups, 1);
    return sn_check_range(cx, what, "kernel", kernel, 1, MAX_SPACING) &&
           sn_check_range(cx, what, "stride", opts->stride, 1, MAX_SPACING) &&
           sn_check_range(cx, what, "dilation", opts->dilation, 1, MAX_SPACING) &&
           sn_check_range(cx, what, "groups", opts->groups, 1, MAX_SPACING) &&
           sn_check_range(cx, what, "padding", opts->padding, 0, MAX_SPACING) &&
           SN_CHECK(cx, !opts->causal || opts->padding == 0, SN_ERR_ARGUMENT,
                    "%s: set only one of causal and padding; a causal one pads itself", what);
}

static bool check_operands(sn_ctx *cx, const char *op, const sn_tensor *x, const sn_tensor *weight,
                           const sn_tensor *bias)
{
    if (!SN_FLOAT(cx, op, x) || !SN_FLOAT(cx, op, weight))
        return false;
    bool fit = x->shape.rank == 3 && weight->shape.rank == 3 && sn_tensor_count(weight) > 0;
    if (!SN_CHECK(cx, fit, SN_ERR_SHAPE,
                  "%s: x is %s and weight is %s, but they must be [B,T,in] and a non-empty "
                  "[out,in/groups,kernel]",
                  op, SN_SHOW(x->shape), SN_SHOW(weight->shape)))
        return false;
    return !bias || SN_SHAPED(cx, op, bias, SN_F32, SN_DIMS(weight->shape.at[0]));
}

/* Fills in the sizes, and checks that they fit each other. */
static bool measure(sn_ctx *cx, const char *op, sn_conv_args *args, sn_dims x, sn_dims weight,
                    sn_conv_opts opts)
{
    int64_t channels = x.at[2];
    int64_t outputs = weight.at[0];
    int64_t reach = (weight.at[2] - 1) * opts.dilation;
    int64_t left = opts.causal ? reach : opts.padding;
    int64_t padded = left + x.at[1] + opts.padding;
    *args = (sn_conv_args){
        .batch = x.at[0],
        .length = x.at[1],
        .out_length = sn_ceil_div(padded - reach, opts.stride),
        .groups = opts.groups,
        .in = weight.at[1],
        .out = outputs / opts.groups,
        .taps = weight.at[2],
        .stride = opts.stride,
        .dilation = opts.dilation,
        .left = left,
        .x_row = channels,
        .y_row = outputs,
    };
    if (channels % opts.groups != 0 || channels / opts.groups != args->in)
        sn_fail(cx, SN_ERR_SHAPE,
                "%s: x is %s, but weight %s takes %" PRId64 " channels for each of %" PRId64
                " groups; channels come last, as in [B,T,in]",
                op, SN_SHOW(x), SN_SHOW(weight), args->in, opts.groups);
    else if (outputs % opts.groups != 0)
        sn_fail(cx, SN_ERR_SHAPE, "%s: %" PRId64 " groups do not divide %" PRId64 " outputs", op,
                opts.groups, outputs);
    else if (padded <= reach)
        sn_fail(cx, SN_ERR_SHAPE,
                "%s: the kernel spans %" PRId64 " positions, but x has %" PRId64
                " with its padding",
                op, reach + 1, padded);
    return sn_ok(cx);
}

sn_tensor *sn_conv1d_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                           const sn_conv_opts *opts, size_t size)
{
    static const sn_op op = {
        .name = "conv1d", .backward = conv_backward, .attrs_size = sizeof(sn_conv_args)};
    sn_conv_opts o;
    sn_conv_args sizes;
    if (!SN_READ_OPTS(cx, op.name, o, opts, size) ||
        !check_operands(cx, op.name, x, weight, bias) ||
        !sn_settle_conv_opts(cx, op.name, &o, weight->shape.at[2]) ||
        !measure(cx, op.name, &sizes, x->shape, weight->shape, o))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *y = sn_empty(cx, SN_F32, SN_DIMS(sizes.batch, sizes.out_length, sizes.y_row));
    sn_conv_args args = sizes;
    args.x = sn_floats(sn_packed(cx, x));
    args.y = sn_floats(y);
    args.weight = sn_floats(sn_packed(cx, weight));
    args.bias = sn_floats(bias ? sn_packed(cx, bias) : sn_zeros(cx, SN_DIMS(sizes.y_row)));
    cx->kernels->conv(cx, &args);

    sn_tensors saved = SN_TENSORS(sn_save_for(x, weight), sn_save_for(weight, x));
    y = sn_record(cx, &op, y, SN_TENSORS(x, weight, bias), saved, &sizes);
    return sn_scope_keep(cx, scope, y);
}
