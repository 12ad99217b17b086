/* Copies that move the elements along one axis: padding and flipping. The backward rule of each is
 * the same op on dy. */
#include "autograd/ops/ops.h"

/* y = pad(x, before, after):  dx = pad(dy, -before, -after), with zeros */

typedef struct padding {
    int64_t axis, before, after;
} padding;

static sn_tensor *padded(sn_ctx *cx, const sn_tensor *x, padding pad, double value)
{
    int64_t length = x->shape.at[pad.axis];
    int64_t cut_before = sn_imax(-pad.before, 0);
    int64_t kept = length - cut_before - sn_imax(-pad.after, 0);
    int64_t head = sn_imax(pad.before, 0);
    int64_t tail = sn_imax(pad.after, 0);
    sn_tensor *y = sn_empty(cx, x->dtype, sn_with_axis(x->shape, pad.axis, head + kept + tail));

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *middle = sn_view_slice(cx, y, pad.axis, head, kept, 1);
    sn_copy(cx, middle, sn_view_slice(cx, x, pad.axis, cut_before, kept, 1));
    sn_fill(cx, sn_view_slice(cx, y, pad.axis, 0, head, 1), value);
    sn_fill(cx, sn_view_slice(cx, y, pad.axis, head + kept, tail, 1), value);
    sn_scope_close(cx, scope);
    return y;
}

static void pad_backward(sn_ctx *cx, sn_node *node)
{
    const padding *pad = sn_node_attrs(node);
    padding undo = {.axis = pad->axis, .before = -pad->before, .after = -pad->after};
    sn_node_give(cx, node, 0, padded(cx, sn_node_grad(node, 0), undo, 0));
}

sn_tensor *sn_pad(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t before, int64_t after,
                  double value)
{
    static const sn_op op = {
        .name = "pad", .backward = pad_backward, .attrs_size = sizeof(padding)};
    if (!SN_VIEWABLE(cx, op.name, x) || !sn_check_axis(cx, op.name, x->shape, &axis) ||
        !sn_check_range(cx, op.name, "before", before, -SN_MAX_ELEMENTS, SN_MAX_ELEMENTS) ||
        !sn_check_range(cx, op.name, "after", after, -SN_MAX_ELEMENTS, SN_MAX_ELEMENTS))
        return NULL;
    int64_t removed = sn_imax(-before, 0) + sn_imax(-after, 0);
    if (removed > x->shape.at[axis])
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "pad: cannot remove %" PRId64 " elements from axis %" PRId64 " of %s",
                         removed, axis, SN_SHOW(x->shape));
    padding pad = {.axis = axis, .before = before, .after = after};
    return sn_record(cx, &op, padded(cx, x, pad, value), SN_TENSORS(x), SN_NO_TENSORS, &pad);
}

/* y[i] = x[last - i]:  dx[i] = dy[last - i] */

static sn_tensor *flipped(sn_ctx *cx, const sn_tensor *x, int64_t axis)
{
    sn_tensor *y = sn_empty(cx, x->dtype, x->shape);
    if (sn_tensor_count(y) == 0)
        return y;

    /* No tensor of the library has a negative stride, but a copy can walk one. */
    sn_tensor backwards = *x;
    int64_t last = (x->shape.at[axis] - 1) * x->stride[axis];
    backwards.data = (char *)x->data + last * (int64_t)sn_dtype_size(x->dtype);
    backwards.stride[axis] = -x->stride[axis];
    sn_copy(cx, y, &backwards);
    return y;
}

static void flip_backward(sn_ctx *cx, sn_node *node)
{
    const int64_t *axis = sn_node_attrs(node);
    sn_node_give(cx, node, 0, flipped(cx, sn_node_grad(node, 0), *axis));
}

sn_tensor *sn_flip(sn_ctx *cx, sn_tensor *x, int64_t axis)
{
    static const sn_op op = {.name = "flip", .backward = flip_backward, .attrs_size = sizeof axis};
    if (!SN_VIEWABLE(cx, op.name, x) || !sn_check_axis(cx, op.name, x->shape, &axis))
        return NULL;
    return sn_record(cx, &op, flipped(cx, x, axis), SN_TENSORS(x), SN_NO_TENSORS, &axis);
}
