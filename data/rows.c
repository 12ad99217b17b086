/* Samples that are rows of tensors in memory. */
#include <sennit/checkpoint.h>
#include <sennit/data.h>

#include "tensor/kernels.h"

typedef struct rows {
    sn_dict *tensors;
    int64_t length;
} rows;

static void destroy_rows(void *object)
{
    sn_release(((rows *)object)->tensors);
}

static int64_t rows_length(void *state)
{
    return ((rows *)state)->length;
}

static void fetch_rows(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                       sn_dict *batch)
{
    const sn_dict *tensors = ((rows *)state)->tensors;
    for (int64_t i = 0; i < sn_dict_count(tensors) && sn_ok(cx); i++) {
        const sn_tensor *all = sn_dict_tensor(cx, tensors, sn_dict_name(tensors, i));
        sn_tensor *some = sn_empty(cx, all->dtype, sn_with_axis(all->shape, 0, count));
        sn_scope scope = sn_scope_open(cx);
        for (int64_t j = 0; j < count; j++) {
            sn_copy(cx, sn_view_slice(cx, some, 0, j, 1, 1),
                    sn_view_slice(cx, all, 0, indices[j], 1, 1));
            sn_scope_close(cx, scope);
        }
        sn_dict_set_tensor(cx, batch, sn_dict_name(tensors, i), some);
    }
}

static uint64_t fingerprint_rows(sn_ctx *cx, void *state)
{
    return sn_dict_crc32(cx, ((rows *)state)->tensors);
}

sn_data *sn_data_rows(sn_ctx *cx, const sn_dict *tensors)
{
    static const sn_data_class type = {rows_length, fetch_rows, fingerprint_rows, sn_release, NULL};
    if (!SN_CHECK(cx, sn_dict_count(tensors) > 0, SN_ERR_ARGUMENT, "rows: there are no tensors"))
        return NULL;
    int64_t length = sn_tensor_dim(sn_dict_tensor(cx, tensors, sn_dict_name(tensors, 0)), 0);
    for (int64_t i = 0; i < sn_dict_count(tensors); i++) {
        sn_dims shape = sn_tensor_shape(sn_dict_tensor(cx, tensors, sn_dict_name(tensors, i)));
        if (shape.rank == 0 || shape.at[0] != length)
            sn_fail(cx, SN_ERR_SHAPE,
                    "rows: \"%s\" is %s, but the first tensor has %" PRId64 " rows",
                    sn_dict_name(tensors, i), SN_SHOW(shape), length);
    }
    rows *r = sn_alloc(cx, sizeof *r, destroy_rows);
    if (r)
        *r = (rows){sn_retain(sn_dict_under(cx, tensors, "")), length};
    return sn_data_new(cx, &type, sn_retain(r));
}
