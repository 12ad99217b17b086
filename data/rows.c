/* Samples that are rows of tensors in memory. */
#include <sennit/checkpoint.h>
#include <sennit/data.h>

#include "data/watch.h"
#include "tensor/kernels.h"

typedef struct row_source {
    sn_dict *tensors; /* each [length, ...] */
    int64_t length;
} row_source;

static void destroy_rows(void *object)
{
    row_source *source = object;
    sn_release(source->tensors);
}

static int64_t rows_length(void *state)
{
    const row_source *source = state;
    return source->length;
}

/* [length, ...] to [count, ...] */
static sn_tensor *gather_rows(sn_ctx *cx, const sn_tensor *all, const int64_t *indices,
                              int64_t count)
{
    sn_tensor *gathered = sn_empty(cx, all->dtype, sn_with_axis(all->shape, 0, count));
    sn_scope scope = sn_scope_open(cx);
    for (int64_t i = 0; i < count; i++) {
        sn_tensor *row = sn_view_slice(cx, all, 0, indices[i], 1, 1);
        sn_copy(cx, sn_view_slice(cx, gathered, 0, i, 1, 1), row);
        sn_scope_close(cx, scope);
    }
    return gathered;
}

static void fetch_rows(sn_ctx *cx, void *state, const int64_t *indices, int64_t count,
                       sn_dict *batch)
{
    const row_source *source = state;
    for (int64_t i = 0; i < sn_dict_count(source->tensors) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(source->tensors, i);
        const sn_tensor *all = sn_dict_tensor_at(source->tensors, i);
        sn_dict_set_tensor(cx, batch, name, gather_rows(cx, all, indices, count));
    }
}

static uint64_t fingerprint_rows(sn_ctx *cx, void *state)
{
    const row_source *source = state;
    return sn_dict_crc32(cx, source->tensors);
}

static const sn_data_class rows_class = {
    .length = rows_length,
    .fetch = fetch_rows,
    .fingerprint = fingerprint_rows,
    .destroy = sn_release,
};

/* The number of rows, which must be the same in every tensor. */
static int64_t common_length(sn_ctx *cx, const sn_dict *tensors)
{
    const sn_tensor *first = sn_dict_tensor(cx, tensors, sn_dict_name(tensors, 0));
    int64_t length = sn_tensor_dim(first, 0);
    for (int64_t i = 0; i < sn_dict_count(tensors); i++) {
        const char *name = sn_dict_name(tensors, i);
        sn_dims shape = sn_tensor_shape(sn_dict_tensor(cx, tensors, name));
        if (shape.rank == 0 || shape.at[0] != length)
            sn_fail(cx, SN_ERR_SHAPE,
                    "rows: \"%s\" is %s, but the first tensor has %" PRId64 " rows", name,
                    SN_SHOW(shape), length);
    }
    return length;
}

sn_data *sn_data_rows(sn_ctx *cx, const sn_dict *tensors)
{
    if (!SN_CHECK(cx, sn_dict_count(tensors) > 0, SN_ERR_ARGUMENT, "rows: there are no tensors"))
        return NULL;
    int64_t length = common_length(cx, tensors);
    row_source *source = sn_alloc(cx, sizeof *source, destroy_rows);
    if (!source)
        return NULL;
    source->tensors = sn_retain(sn_dict_under(cx, tensors, "")); /* a copy of the dictionary */
    source->length = length;
    sn_data *data = sn_data_new(cx, &rows_class, sn_retain(source));
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        data = sn_data_watch(cx, data, sn_dict_tensor_at(tensors, i));
    return data;
}
