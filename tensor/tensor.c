/* Making tensors, and looking at them. */
#include "tensor/tensor.h"

#include "tensor/kernels.h"

#include <string.h>

static void destroy_storage(void *object)
{
    sn_storage *storage = object;
    if (storage->release)
        storage->release(storage->owner);
}

static void destroy_tensor(void *object)
{
    sn_tensor *t = object;
    sn_release(t->storage);
    sn_release(t->node);
}

sn_tensor *sn_alias(sn_ctx *cx, const sn_tensor *t)
{
    sn_tensor *alias = t ? sn_object_new(cx, sizeof *alias, destroy_tensor) : NULL;
    if (!alias)
        return NULL;
    *alias = *t;
    alias->node = NULL;
    alias->port = 0;
    alias->shard = (sn_shard){0};
    sn_retain(alias->storage);
    return sn_scope_adopt(cx, alias);
}

/* A contiguous tensor that takes over the caller's reference to `storage`. */
static sn_tensor *tensor_over(sn_ctx *cx, sn_storage *storage, void *data, sn_dtype dtype,
                              sn_dims shape)
{
    sn_tensor layout = {.storage = storage, .data = data, .dtype = dtype, .shape = shape};
    int64_t stride = 1;
    for (int64_t i = shape.rank - 1; i >= 0; i--) {
        layout.stride[i] = stride;
        stride *= sn_imax(shape.at[i], 1);
    }
    sn_tensor *t = sn_alias(cx, &layout);
    sn_release(storage);
    return t;
}

bool sn_check_layout(sn_ctx *cx, const char *op, sn_dtype dtype, sn_dims shape)
{
    if (!SN_CHECK(cx, sn_dtype_name(dtype), SN_ERR_ARGUMENT, "%s: %d is no dtype", op, dtype) ||
        !sn_check_shape(cx, op, shape))
        return false;
    if (!sn_is_quantised(dtype))
        return true;
    int64_t block = sn_block_length(dtype);
    return SN_CHECK(cx, shape.rank > 0 && shape.at[shape.rank - 1] % block == 0, SN_ERR_SHAPE,
                    "%s: the rows of %s are not whole blocks of %s, which have %" PRId64
                    " elements",
                    op, SN_SHOW(shape), sn_dtype_name(dtype), block);
}

sn_tensor *sn_empty(sn_ctx *cx, sn_dtype dtype, sn_dims shape)
{
    if (!sn_check_layout(cx, "new tensor", dtype, shape))
        return NULL;
    size_t bytes = (size_t)sn_dtype_bytes(dtype, sn_product(shape, 0, shape.rank));
    sn_storage *storage = sn_object_new(cx, sizeof *storage + bytes, NULL);
    if (!storage)
        return NULL;
    *storage = (sn_storage){0};
    return tensor_over(cx, storage, storage + 1, dtype, shape);
}

sn_tensor *sn_copy_as(sn_ctx *cx, const sn_tensor *t, sn_dtype dtype)
{
    sn_tensor *copy = t ? sn_empty(cx, dtype, t->shape) : NULL;
    sn_copy(cx, copy, t);
    return sn_ok(cx) ? copy : NULL;
}

sn_tensor *sn_packed(sn_ctx *cx, sn_tensor *t)
{
    return !t || sn_is_contiguous(t) ? t : sn_copy_as(cx, t, t->dtype);
}

sn_tensor *sn_tensor_new(sn_ctx *cx, sn_dtype dtype, sn_dims shape, const void *data)
{
    sn_tensor *t = sn_empty(cx, dtype, shape);
    if (t && data)
        memcpy(t->data, data, (size_t)sn_bytes_of(t));
    else if (t && sn_is_quantised(dtype))
        memset(t->data, 0, (size_t)sn_bytes_of(t));
    else
        sn_fill(cx, t, 0);
    return sn_ok(cx) ? t : NULL;
}

sn_tensor *sn_full(sn_ctx *cx, sn_dims shape, double value)
{
    sn_tensor *t = sn_empty(cx, SN_F32, shape);
    sn_fill(cx, t, value);
    return sn_ok(cx) ? t : NULL;
}

sn_tensor *sn_zeros(sn_ctx *cx, sn_dims shape)
{
    return sn_full(cx, shape, 0);
}

sn_tensor *sn_scalar(sn_ctx *cx, double value)
{
    return sn_tensor_new(cx, SN_F32, SN_SCALAR, &(float){(float)value});
}

sn_tensor *sn_arange(sn_ctx *cx, sn_dtype dtype, int64_t count)
{
    sn_tensor *t = sn_empty(cx, dtype, SN_DIMS(count));
    if (t && sn_is_quantised(dtype))
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "arange: %s is quantised", sn_dtype_name(dtype));
    for (int64_t i = 0; t && i < count; i++)
        sn_store(dtype, t->data, i, (double)i);
    return t;
}

static bool check_wrapped(sn_ctx *cx, sn_dtype dtype, sn_dims shape, const void *data,
                          const int64_t *strides)
{
    if (!sn_check_layout(cx, "wrap", dtype, shape))
        return false;
    for (int64_t i = 0; strides && i < shape.rank; i++)
        sn_check_range(cx, "wrap", "a stride", strides[i], 0,
                       SN_MAX_ELEMENTS / sn_imax(shape.at[i], 1));
    bool empty = sn_product(shape, 0, shape.rank) == 0;
    if (!empty && !SN_GIVEN(cx, "wrap", data))
        return false;
    if (sn_is_quantised(dtype))
        return SN_CHECK(cx, !strides, SN_ERR_ARGUMENT, "wrap: %s has no strides",
                        sn_dtype_name(dtype));
    return SN_CHECK(cx, (uintptr_t)data % sn_dtype_size(dtype) == 0, SN_ERR_ARGUMENT,
                    "wrap: data is not aligned for %s", sn_dtype_name(dtype));
}

sn_tensor *sn_tensor_wrap_sized(sn_ctx *cx, sn_dtype dtype, sn_dims shape, void *data,
                                const sn_wrap_opts *opts, size_t size)
{
    sn_wrap_opts given;
    sn_storage *storage = NULL;
    if (SN_READ_OPTS(cx, "wrap", given, opts, size) &&
        check_wrapped(cx, dtype, shape, data, given.strides))
        storage = sn_object_new(cx, sizeof *storage, destroy_storage);
    sn_storage wrapped = {.foreign = true,
                          .read_only = given.read_only,
                          .release = given.release,
                          .owner = given.owner};
    if (!storage) {
        destroy_storage(&wrapped);
        return NULL;
    }
    *storage = wrapped;
    sn_tensor *t = tensor_over(cx, storage, data ? data : storage + 1, dtype, shape);
    if (t && given.strides)
        memcpy(t->stride, given.strides, (size_t)shape.rank * sizeof *given.strides);
    return t;
}

sn_dtype sn_tensor_dtype(const sn_tensor *t)
{
    return t ? t->dtype : SN_F32;
}

sn_dims sn_tensor_shape(const sn_tensor *t)
{
    return t ? t->shape : SN_SCALAR;
}

sn_dims sn_tensor_strides(const sn_tensor *t)
{
    sn_dims strides = sn_tensor_shape(t);
    if (t)
        memcpy(strides.at, t->stride, sizeof strides.at);
    return strides;
}

int64_t sn_tensor_count(const sn_tensor *t)
{
    return t ? sn_product(t->shape, 0, t->shape.rank) : 0;
}

int64_t sn_tensor_dim(const sn_tensor *t, int64_t axis)
{
    if (!t || axis < -t->shape.rank || axis >= t->shape.rank)
        return 0;
    if (axis < 0)
        axis += t->shape.rank;
    return t->shape.at[axis];
}

bool sn_is_contiguous(const sn_tensor *t)
{
    int64_t stride = 1;
    for (int64_t i = t->shape.rank - 1; i >= 0; i--) {
        if (t->shape.at[i] != 1 && t->stride[i] != stride)
            return sn_tensor_count(t) == 0;
        stride *= t->shape.at[i];
    }
    return true;
}

bool sn_is_exclusive(const sn_tensor *t)
{
    return !sn_is_shared(t) && !sn_is_shared(t->storage) && !t->storage->foreign && !t->node &&
           sn_is_contiguous(t);
}
