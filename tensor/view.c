/* Views: new shapes and strides over the same storage. */
#include "tensor/tensor.h"

/* Finds strides under which `shape` reads t's elements in order. Working from the last axis, each
 * run of t's axes that is contiguous within itself must be covered by whole new axes. */
static bool restride(const sn_tensor *t, sn_dims shape, int64_t *strides)
{
    int64_t old_axis = t->shape.rank - 1;
    int64_t left = 1;   /* elements of the current run that no new axis covers yet */
    int64_t stride = 1; /* between them */
    for (int64_t axis = shape.rank - 1; axis >= 0; axis--) {
        while (left % shape.at[axis] != 0) {
            if (left == 1)
                stride = t->stride[old_axis];
            else if (t->shape.at[old_axis] != 1 && t->stride[old_axis] != stride * left)
                return false;
            left *= t->shape.at[old_axis];
            old_axis--;
        }
        strides[axis] = stride;
        stride *= shape.at[axis];
        left /= shape.at[axis];
    }
    return true;
}

sn_tensor *sn_view_reshape(sn_ctx *cx, const sn_tensor *t, sn_dims shape)
{
    if (!t)
        return NULL;
    if (sn_tensor_count(t) == 0)
        return sn_empty(cx, t->dtype, shape);
    sn_tensor layout = *t;
    layout.shape = shape;
    if (restride(t, shape, layout.stride))
        return sn_alias(cx, &layout);

    sn_tensor *copy = sn_copy_as(cx, t, t->dtype);
    if (copy) {
        layout = *copy;
        copy->shape = shape;
        restride(&layout, shape, copy->stride);
    }
    return copy;
}

sn_tensor *sn_view_rows(sn_ctx *cx, const sn_tensor *t)
{
    sn_dims shape = sn_tensor_shape(t);
    int64_t width = shape.rank ? shape.at[shape.rank - 1] : 1;
    return sn_view_reshape(cx, t, SN_DIMS(sn_product(shape, 0, shape.rank - 1), width));
}

sn_tensor *sn_view_permute(sn_ctx *cx, const sn_tensor *t, sn_dims order)
{
    sn_tensor *view = sn_alias(cx, t);
    for (int64_t i = 0; view && i < order.rank; i++) {
        view->shape.at[i] = t->shape.at[order.at[i]];
        view->stride[i] = t->stride[order.at[i]];
    }
    return view;
}

sn_tensor *sn_view_transpose(sn_ctx *cx, const sn_tensor *t)
{
    if (!t)
        return NULL;
    int64_t ndim = t->shape.rank;
    return sn_view_permute(cx, t, sn_swapped_order(ndim, ndim - 2, ndim - 1));
}

int64_t sn_broadcast_stride(const sn_tensor *t, int64_t ndim, int64_t axis)
{
    int64_t own_axis = axis - (ndim - t->shape.rank);
    bool repeated = own_axis < 0 || t->shape.at[own_axis] == 1;
    return repeated ? 0 : t->stride[own_axis];
}

sn_tensor *sn_view_expand(sn_ctx *cx, const sn_tensor *t, sn_dims shape)
{
    sn_tensor *view = sn_alias(cx, t);
    if (!view)
        return NULL;
    view->shape = shape;
    for (int64_t i = 0; i < shape.rank; i++)
        view->stride[i] = sn_broadcast_stride(t, shape.rank, i);
    return view;
}

sn_tensor *sn_view_slice(sn_ctx *cx, const sn_tensor *t, int64_t axis, int64_t start, int64_t count,
                         int64_t step)
{
    sn_tensor *view = sn_alias(cx, t);
    if (!view)
        return NULL;
    view->shape.at[axis] = count;
    if (sn_tensor_count(view) > 0)
        view->data = (char *)t->data + sn_dtype_bytes(t->dtype, start * t->stride[axis]);
    if (count > 1)
        view->stride[axis] *= step;
    return view;
}
