/* The interface that every data source stands behind. */
#include <sennit/data.h>

#include "base/common.h"

#define MAX_SAMPLES (INT64_MAX / 4) /* so that sums of positions cannot overflow */

struct sn_data {
    sn_data_class type;
    void *state;
    int64_t length;
    uint64_t fingerprint;
    bool fingerprinted;
};

static void destroy_data(void *object)
{
    sn_data *data = object;
    if (data->type.destroy)
        data->type.destroy(data->state);
}

/* Reads a caller's class into `data`, and asks it for the length. */
static bool describe(sn_ctx *cx, sn_data *data, const sn_data_class *type, size_t size)
{
    if (!SN_READ_OPTS(cx, "data", data->type, type, size))
        return false;
    if (!SN_CHECK(cx, data->type.length && data->type.fetch, SN_ERR_ARGUMENT,
                  "data: a source needs length and fetch"))
        return false;
    data->length = data->type.length(data->state);
    return sn_check_range(cx, "data", "the length", data->length, 0, MAX_SAMPLES);
}

sn_data *sn_data_new_sized(sn_ctx *cx, const sn_data_class *type, size_t size, void *state)
{
    sn_data described = {.state = state};
    sn_data *data = NULL;
    if (describe(cx, &described, type, size))
        data = sn_alloc(cx, sizeof *data, destroy_data);
    if (!data) {
        destroy_data(&described); /* the state is ours even so */
        return NULL;
    }
    *data = described;
    return data;
}

int64_t sn_data_length(const sn_data *data)
{
    return data ? data->length : 0;
}

int64_t sn_data_sample_length(const sn_data *data, int64_t index)
{
    bool known = data && data->type.sample_length && index >= 0 && index < data->length;
    return known ? sn_imax(data->type.sample_length(data->state, index), 1) : 1;
}

sn_dict *sn_data_fetch(sn_ctx *cx, sn_data *data, const int64_t *indices, int64_t count)
{
    if (!SN_GIVEN(cx, "fetch", data) || !SN_GIVEN(cx, "fetch", indices) ||
        !sn_check_range(cx, "fetch", "count", count, 1, INT64_MAX))
        return NULL;
    for (int64_t i = 0; i < count; i++)
        if (indices[i] < 0 || indices[i] >= data->length)
            return SN_REFUSE(cx, SN_ERR_RANGE,
                             "fetch: there is no sample %" PRId64 " among %" PRId64, indices[i],
                             data->length);
    sn_scope scope = sn_scope_open(cx);
    sn_dict *batch = sn_dict_new(cx);
    if (batch)
        data->type.fetch(cx, data->state, indices, count, batch);
    return sn_scope_keep(cx, scope, batch);
}

uint64_t sn_data_fingerprint(sn_ctx *cx, sn_data *data)
{
    if (!SN_GIVEN(cx, "fingerprint", data))
        return 0;
    if (!data->fingerprinted && data->type.fingerprint) {
        sn_scope scope = sn_scope_open(cx);
        data->fingerprint = data->type.fingerprint(cx, data->state);
        data->fingerprinted = sn_ok(cx);
        sn_scope_close(cx, scope);
    }
    return data->fingerprint;
}
