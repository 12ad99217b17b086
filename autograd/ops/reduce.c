/* Reductions and running sums. A reduction is recorded with its axes kept at size 1, and a reshape
 * then drops them. */
#include "autograd/ops/ops.h"

#include <math.h>

/* What the rules save. */
enum {
    SAVED_X,
    SAVED_Y
};

/* Checks x and a list of its axes, or SN_ALL_AXES, and turns the list into a set. */
static bool parse_axes(sn_ctx *cx, const char *op, const sn_tensor *x, sn_dims list, sn_axes *axes)
{
    if (!SN_FLOAT(cx, op, x) ||
        !sn_check_range(cx, op, "the number of axes", list.rank, -1, SN_MAX_RANK))
        return false;
    if (list.rank == SN_ALL_AXES.rank) {
        *axes = sn_first_axes(x->shape.rank);
        return true;
    }

    *axes = 0;
    for (int64_t i = 0; i < list.rank; i++) {
        int64_t axis = list.at[i];
        if (!sn_check_axis(cx, op, x->shape, &axis))
            return false;
        bool repeated = *axes & sn_one_axis(axis);
        if (!SN_CHECK(cx, !repeated, SN_ERR_SHAPE, "%s: %s names an axis twice", op, SN_SHOW(list)))
            return false;
        *axes |= sn_one_axis(axis);
    }
    return true;
}

static sn_tensor *drop_axes(sn_ctx *cx, sn_tensor *y, sn_axes axes)
{
    sn_dims shape = sn_tensor_shape(y);
    for (int64_t axis = shape.rank - 1; axis >= 0; axis--)
        if (axes & sn_one_axis(axis))
            shape = sn_without_axis(shape, axis);
    return sn_reshape(cx, y, shape);
}

/* How many elements go into each result. */
static int64_t reduced_length(sn_dims shape, sn_axes axes)
{
    return sn_product(sn_reduced_shape(shape, ~axes), 0, shape.rank);
}

/* y = scale sum(x):  dx = scale dy, for every element */

static void sum_backward(sn_ctx *cx, sn_node *node)
{
    const double *scale = sn_node_attrs(node);
    sn_tensor *scaled = sn_scale(cx, sn_node_grad(node, 0), *scale);
    sn_node_give(cx, node, 0, sn_view_expand(cx, scaled, sn_node_shape(node, 0)));
}

static sn_tensor *sum_forward(sn_ctx *cx, const char *name, sn_tensor *x, sn_dims axes, bool keep,
                              bool mean)
{
    sn_axes chosen;
    if (!parse_axes(cx, name, x, axes, &chosen))
        return NULL;
    double scale = mean ? 1 / (double)reduced_length(x->shape, chosen) : 1;
    sn_tensor *y = sn_sum_over(cx, x, chosen, scale);
    sn_op op = {.name = name, .backward = sum_backward, .attrs_size = sizeof scale};
    y = sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &scale);
    return keep ? y : drop_axes(cx, y, chosen);
}

sn_tensor *sn_sum(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return sum_forward(cx, "sum", x, axes, keep, false);
}

sn_tensor *sn_mean(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return sum_forward(cx, "mean", x, axes, keep, true);
}

/* y = sqrt(sum(x^2)):  dx = dy x / y, and 0 at the origin */

static void share_backward(sn_ctx *cx, sn_node *node)
{
    sn_tensor *dy = sn_node_grad(node, 0);
    sn_tensor *x = sn_node_saved(node, SAVED_X);
    sn_tensor *y = sn_node_saved(node, SAVED_Y);
    sn_give_map(cx, node, 0, cx->kernels->norm_grad, SN_TENSORS(dy, x, y));
}

sn_tensor *sn_l2_norm(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    static const sn_op op = {.name = "l2_norm", .backward = share_backward};
    sn_axes chosen;
    if (!parse_axes(cx, op.name, x, axes, &chosen))
        return NULL;
    sn_tensor *y = sn_norm_over(cx, x, chosen);
    y = sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(x, y), NULL);
    return keep ? y : drop_axes(cx, y, chosen);
}

/* y = max(x) or min(x):  dx = dy / ties where x = y, and 0 elsewhere */

typedef enum extreme {
    LARGEST,
    SMALLEST
} extreme;

typedef struct extremes {
    sn_tensor *values;
    sn_tensor *positions; /* i32: of the first, if there are ties */
} extremes;

static extremes find_extremes(sn_ctx *cx, const char *op, extreme which, sn_tensor *x, sn_axes axes)
{
    int64_t length = reduced_length(x->shape, axes);
    if (length == 0 || length > INT32_MAX)
        sn_fail(cx, SN_ERR_SHAPE, "%s: these axes of %s have %s elements", op, SN_SHOW(x->shape),
                length == 0 ? "no" : "2^31 or more");
    sn_dims shape = sn_reduced_shape(x->shape, axes);
    sn_tensor *values = sn_empty(cx, SN_F32, shape);
    sn_tensor *positions = sn_empty(cx, SN_I32, shape);

    sn_scope scope = sn_scope_open(cx);
    sn_axis layout;
    sn_tensor *arranged = sn_arrange(cx, x, axes, &layout);
    if (sn_ok(cx) && which == LARGEST)
        cx->kernels->max(cx, layout, arranged->data, values->data, positions->data);
    if (sn_ok(cx) && which == SMALLEST)
        cx->kernels->min(cx, layout, arranged->data, values->data, positions->data);
    sn_scope_close(cx, scope);
    return (extremes){.values = values, .positions = positions};
}

static void extreme_backward(sn_ctx *cx, sn_node *node)
{
    const sn_axes *axes = sn_node_attrs(node);
    sn_tensor *is_tied = sn_equal(cx, sn_node_saved(node, SAVED_X), sn_node_saved(node, SAVED_Y));
    sn_tensor *ties = sn_sum_over(cx, is_tied, *axes, 1);
    sn_tensor *grad_of_each = sn_div(cx, sn_node_grad(node, 0), ties);
    sn_node_give(cx, node, 0, sn_mul(cx, is_tied, grad_of_each));
}

static sn_tensor *extreme_values(sn_ctx *cx, const char *name, extreme which, sn_tensor *x,
                                 sn_dims axes, bool keep)
{
    sn_axes chosen;
    if (!parse_axes(cx, name, x, axes, &chosen))
        return NULL;
    sn_tensor *y = find_extremes(cx, name, which, x, chosen).values;
    sn_op op = {.name = name, .backward = extreme_backward, .attrs_size = sizeof chosen};
    y = sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(x, y), &chosen);
    return keep ? y : drop_axes(cx, y, chosen);
}

static sn_tensor *extreme_positions(sn_ctx *cx, const char *name, extreme which, sn_tensor *x,
                                    sn_dims axes, bool keep)
{
    sn_axes chosen;
    if (!parse_axes(cx, name, x, axes, &chosen))
        return NULL;
    sn_tensor *positions = find_extremes(cx, name, which, x, chosen).positions;
    if (!sn_ok(cx))
        return NULL;
    return keep ? positions : drop_axes(cx, positions, chosen);
}

sn_tensor *sn_max(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return extreme_values(cx, "max", LARGEST, x, axes, keep);
}

sn_tensor *sn_min(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return extreme_values(cx, "min", SMALLEST, x, axes, keep);
}

sn_tensor *sn_argmax(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return extreme_positions(cx, "argmax", LARGEST, x, axes, keep);
}

sn_tensor *sn_argmin(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    return extreme_positions(cx, "argmin", SMALLEST, x, axes, keep);
}

/* y = max + log(total), where terms = e^(x - max) and total = sum(terms):  dx = dy terms / total
 *
 * That is the norm's rule, on the terms and their total. The usual dy e^(x - y) would lose the
 * total when y is rounded at a large magnitude. */

sn_tensor *sn_logsumexp(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep)
{
    static const sn_op op = {.name = "logsumexp", .backward = share_backward};
    sn_axes chosen;
    if (!parse_axes(cx, op.name, x, axes, &chosen))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    bool is_empty = reduced_length(x->shape, chosen) == 0;
    sn_tensor *max =
        is_empty ? sn_scalar(cx, -INFINITY) : find_extremes(cx, op.name, LARGEST, x, chosen).values;
    sn_tensor *terms =
        sn_map(cx, op.name, cx->kernels->exp_below_max, SN_TENSORS(x, max), SN_CONSTANTS(0));
    sn_tensor *total = sn_sum_over(cx, terms, chosen, 1);
    sn_tensor *y = sn_add(cx, max, sn_log(cx, total));
    y = sn_record(cx, &op, y, SN_TENSORS(x), SN_TENSORS(terms, total), NULL);
    return sn_scope_keep(cx, scope, keep ? y : drop_axes(cx, y, chosen));
}

/* y[i] = x[0] + ... + x[i]:  dx[i] = dy[i] + ... + dy[last] */

static sn_tensor *running_sums(sn_ctx *cx, sn_tensor *x, int64_t axis, bool backwards)
{
    sn_tensor *y = sn_empty(cx, SN_F32, x->shape);
    sn_scope scope = sn_scope_open(cx);
    sn_axis layout;
    sn_tensor *arranged = sn_arrange(cx, x, sn_one_axis(axis), &layout);
    cx->kernels->cumsum(cx, layout, sn_floats(arranged), sn_floats(y), backwards);
    sn_scope_close(cx, scope);
    return y;
}

static void cumsum_backward(sn_ctx *cx, sn_node *node)
{
    const int64_t *axis = sn_node_attrs(node);
    sn_node_give(cx, node, 0, running_sums(cx, sn_node_grad(node, 0), *axis, true));
}

sn_tensor *sn_cumsum(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    static const sn_op op = {
        .name = "cumsum", .backward = cumsum_backward, .attrs_size = sizeof axis};
    if (!SN_FLOAT(cx, op.name, x) || !sn_check_axis(cx, op.name, x->shape, &axis))
        return NULL;
    sn_tensor *y = running_sums(cx, x, axis, false);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &axis);
}
