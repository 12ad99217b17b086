/* Reductions. Each is recorded with its axes kept, and a reshape then drops them. */
#include "autograd/ops/ops.h"

static bool parse_axes(sn_ctx *cx, const char *op, const sn_tensor *x, sn_dims list, sn_axes *axes)
{
    if (!SN_FLOAT(cx, op, x) ||
        !sn_check_range(cx, op, "the number of axes", list.rank, -1, SN_MAX_RANK))
        return false;
    *axes = list.rank >= 0 ? 0 : (1u << x->shape.rank) - 1;
    for (int64_t i = 0; i < list.rank; i++) {
        int64_t axis = list.at[i];
        if (!sn_check_axis(cx, op, x->shape, &axis) ||
            !SN_CHECK(cx, !(*axes >> axis & 1), SN_ERR_SHAPE, "%s: %s names an axis twice", op,
                      SN_SHOW(list)))
            return false;
        *axes |= 1u << axis;
    }
    return true;
}

static sn_tensor *finish(sn_ctx *cx, sn_tensor *y, sn_axes axes, bool keep)
{
    sn_dims shape = sn_tensor_shape(y);
    for (int64_t i = shape.rank - 1; i >= 0; i--)
        if (axes >> i & 1)
            shape = sn_without_axis(shape, i);
    return keep ? y : sn_reshape(cx, y, shape);
}

static int64_t reduced_length(sn_dims shape, sn_axes axes)
{
    return sn_product(sn_reduced_shape(shape, ~axes), 0, shape.rank);
}

static void sum_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *each = sn_scale(cx, sn_node_grad(node, 0), *(const double *)sn_node_attrs(node));
    sn_node_give(cx, node, 0, sn_view_expand(cx, each, sn_node_shape(node, 0)));
}

static sn_tensor *sum(sn_ctx *cx, const char *name, sn_tensor *x, sn_dims list, bool keep,
                      bool mean)
{
    sn_axes axes;
    if (!parse_axes(cx, name, x, list, &axes))
        return NULL;
    double scale = mean ? 1 / (double)reduced_length(x->shape, axes) : 1;
    sn_tensor *y = sn_record(cx, &(sn_op){name, sum_backward, sizeof scale},
                             sn_sum_over(cx, x, axes, scale), SN_TENSORS(x), SN_NO_TENSORS, &scale);
    return finish(cx, y, axes, keep);
}

sn_tensor *sn_sum(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return sum(cx, "sum", x, axes, keep, false);
}

sn_tensor *sn_mean(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return sum(cx, "mean", x, axes, keep, true);
}

/* dx = dy x / y, and 0 at the origin */
static void norm_backward(sn_ctx *cx, sn_node *node)
{
    sn_give_map(cx, node, 0, cx->kernels->norm_slope,
                SN_TENSORS(sn_node_grad(node, 0), sn_node_saved(node, 0), sn_node_saved(node, 1)));
}

sn_tensor *sn_l2_norm(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    static const sn_op op = {"l2_norm", norm_backward, 0};
    sn_axes chosen;
    if (!parse_axes(cx, op.name, x, axes, &chosen))
        return NULL;
    sn_tensor *y = sn_norm_over(cx, x, chosen);
    return finish(cx, sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(x, y), NULL), chosen, keep);
}

/* Returns the maxima, and their positions in `where`. */
static sn_tensor *find_max(sn_ctx *cx, const char *op, sn_tensor *x, sn_axes axes,
                           sn_tensor **where)
{
    int64_t length = reduced_length(x->shape, axes);
    if (length == 0 || length > INT32_MAX)
        sn_fail(cx, SN_ERR_SHAPE, "%s: these axes of %s have %s elements", op, SN_SHOW(x->shape),
                length ? "2^31 or more" : "no");
    sn_tensor *y = sn_empty(cx, SN_F32, sn_reduced_shape(x->shape, axes));
    *where = sn_empty(cx, SN_I32, sn_tensor_shape(y));
    sn_scope scope = sn_scope_open(cx);
    sn_axis layout;
    sn_tensor *arranged = sn_arrange(cx, x, axes, &layout);
    if (sn_ok(cx))
        cx->kernels->max(cx, layout, arranged->data, y->data, (*where)->data);
    sn_scope_close(cx, scope);
    return y;
}

static void max_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *is_max = sn_equal(cx, sn_node_saved(node, 0), sn_node_saved(node, 1));
    sn_tensor *ties = sn_sum_over(cx, is_max, *(const sn_axes *)sn_node_attrs(node), 1);
    sn_node_give(cx, node, 0, sn_mul(cx, is_max, sn_div(cx, sn_node_grad(node, 0), ties)));
}

sn_tensor *sn_max(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    static const sn_op op = {"max", max_backward, sizeof(sn_axes)};
    sn_axes chosen;
    if (!parse_axes(cx, op.name, x, axes, &chosen))
        return NULL;
    sn_tensor *where, *y = find_max(cx, op.name, x, chosen, &where);
    return finish(cx, sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(x, y), &chosen), chosen,
                  keep);
}

sn_tensor *sn_argmax(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    sn_axes chosen;
    if (!parse_axes(cx, "argmax", x, axes, &chosen))
        return NULL;
    sn_tensor *where;
    find_max(cx, "argmax", x, chosen, &where);
    return sn_ok(cx) ? finish(cx, where, chosen, keep) : NULL;
}

static sn_tensor *running_sums(sn_ctx *cx, sn_tensor *x, int64_t axis, bool backwards)
{
    sn_tensor *y = sn_empty(cx, SN_F32, x->shape);
    sn_scope scope = sn_scope_open(cx);
    sn_axis layout;
    sn_tensor *arranged = sn_arrange(cx, x, 1u << axis, &layout);
    cx->kernels->cumsum(cx, layout, sn_floats(arranged), sn_floats(y), backwards);
    sn_scope_close(cx, scope);
    return y;
}

static void cumsum_backward(sn_ctx *cx, sn_node *node)
{
    int64_t axis = *(const int64_t *)sn_node_attrs(node);
    sn_node_give(cx, node, 0, running_sums(cx, sn_node_grad(node, 0), axis, true));
}

sn_tensor *sn_cumsum(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    static const sn_op op = {"cumsum", cumsum_backward, sizeof axis};
    if (!SN_FLOAT(cx, op.name, x) || !sn_check_axis(cx, op.name, x->shape, &axis))
        return NULL;
    return sn_record(cx, &op, running_sums(cx, x, axis, false), SN_TENSORS(x), SN_NO_TENSORS,
                     &axis);
}
