/* Reading a tensor's values, and writing them in place. */
#include "tensor/kernels.h"

#include <math.h>

/* The caller's array, seen as a tensor shaped like t. */
static sn_tensor *view_array(sn_ctx *cx, const char *op, const sn_tensor *t, sn_dtype dtype,
                             const void *data, int64_t count)
{
    if (!SN_GIVEN(cx, op, t))
        return NULL;
    if (count != sn_tensor_count(t))
        return SN_REFUSE(cx, SN_ERR_SHAPE, "%s: %s has %" PRId64 " elements, not %" PRId64, op,
                         SN_SHOW(t->shape), sn_tensor_count(t), count);
    return sn_tensor_wrap(cx, dtype, t->shape, (void *)data, NULL);
}

sn_status sn_tensor_read(sn_ctx *cx, sn_tensor *t, sn_dtype dtype, void *data, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    sn_assign(cx, view_array(cx, "read", t, dtype, data, count), t);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_status sn_tensor_write(sn_ctx *cx, sn_tensor *t, sn_dtype dtype, const void *data, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    sn_assign(cx, t, view_array(cx, "write", t, dtype, data, count));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

double sn_item(sn_ctx *cx, sn_tensor *t)
{
    if (!SN_GIVEN(cx, "item", t))
        return NAN;
    if (sn_tensor_count(t) != 1) {
        sn_fail(cx, SN_ERR_SHAPE, "item: %s is not one element", SN_SHOW(t->shape));
        return NAN;
    }
    return sn_load(t->dtype, t->data, 0);
}

/* False only if no two elements share a place: each stride clears all the smaller ones' reach. */
static bool may_repeat(const sn_tensor *t)
{
    for (int64_t i = 0; i < t->shape.rank; i++) {
        int64_t reach = 0;
        for (int64_t j = 0; j < t->shape.rank; j++)
            if (j != i && t->stride[j] <= t->stride[i])
                reach += t->stride[j] * (t->shape.at[j] - 1);
        if (t->shape.at[i] > 1 && t->stride[i] <= reach)
            return sn_tensor_count(t) > 0;
    }
    return false;
}

bool sn_begin_write(sn_ctx *cx, const char *op, sn_tensor *t)
{
    if (!SN_CHECK(cx, !t->storage->read_only, SN_ERR_STATE,
                  "%s: the tensor is read-only; change a clone of it", op) ||
        !SN_CHECK(cx, !may_repeat(t), SN_ERR_STATE,
                  "%s: elements of the tensor share memory; change a clone of it", op) ||
        !SN_CHECK(cx, t->port == SN_LEAF_PORT || !t->node, SN_ERR_STATE,
                  "%s: the tensor is a tracked result, whose gradient would be wrong; detach it",
                  op))
        return false;
    t->storage->version++;
    return true;
}

int64_t sn_extent(const sn_tensor *t)
{
    if (sn_tensor_count(t) == 0)
        return 0;
    int64_t last = 0;
    for (int64_t i = 0; i < t->shape.rank; i++)
        last += t->stride[i] * (t->shape.at[i] - 1);
    return sn_dtype_bytes(t->dtype, last + 1);
}

static uintptr_t end_of(const sn_tensor *t)
{
    return (uintptr_t)t->data + (uintptr_t)sn_extent(t);
}

/* Prepares a write of `source` into t, and returns a source that the write cannot disturb. */
static sn_tensor *safe_source(sn_ctx *cx, const char *op, sn_tensor *t, sn_tensor *source)
{
    if (!SN_GIVEN(cx, op, t) || !SN_GIVEN(cx, op, source))
        return NULL;
    if (!sn_broadcasts_to(source->shape, t->shape))
        return SN_REFUSE(cx, SN_ERR_SHAPE, "%s: %s does not broadcast to %s", op,
                         SN_SHOW(source->shape), SN_SHOW(t->shape));
    if (!sn_begin_write(cx, op, t))
        return NULL;
    bool overlap = (uintptr_t)t->data < end_of(source) && (uintptr_t)source->data < end_of(t);
    return overlap ? sn_copy_as(cx, source, source->dtype) : source;
}

sn_status sn_assign(sn_ctx *cx, sn_tensor *t, sn_tensor *source)
{
    sn_scope scope = sn_scope_open(cx);
    sn_copy(cx, t, safe_source(cx, "assign", t, source));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

sn_status sn_accumulate(sn_ctx *cx, sn_tensor *t, sn_tensor *source, double factor)
{
    if (!SN_FLOAT(cx, "accumulate", t) || !SN_FLOAT(cx, "accumulate", source))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    source = safe_source(cx, "accumulate", t, source);
    sn_map_into(cx, cx->kernels->add_scaled, t, SN_TENSORS(t, source), SN_CONSTANTS((float)factor));
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
