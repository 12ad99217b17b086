/* The interface that every data source stands behind. */
#include <sennit/data.h>

#include "base/mapping.h"
#include "base/os.h"
#include "data/watch.h"
#include "tensor/tensor.h"

#include <math.h>
#include <sys/stat.h>

#define MAX_SAMPLES (INT64_MAX / 4) /* so that sums of positions cannot overflow */

/* The clock of files is coarse, so a write this soon after another may leave their time alone. */
#define FILE_CLOCK_SECONDS 0.05

struct sn_data {
    sn_data_class type;
    void *state;
    int64_t length;
    uint64_t fingerprint;
    bool fingerprinted;

    /* The files that it reads in place, and their latest change before the fingerprint. */
    sn_file **files; /* [file_count] */
    int64_t file_count;
    int64_t file_capacity;
    double changed_at; /* NaN if a later change might not show */
};

static void destroy_data(void *object)
{
    sn_data *data = object;
    for (int64_t i = 0; i < data->file_count; i++)
        sn_release(data->files[i]);
    sn_release(data->files);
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

/* Fingerprints */

sn_data *sn_data_watch(sn_ctx *cx, sn_data *data, const sn_tensor *source)
{
    if (!data || !sn_ok(cx))
        return NULL;
    if (!source->storage->mapped)
        return data;
    if (!sn_reserve(cx, &data->files, &data->file_capacity, data->file_count + 1,
                    sizeof(sn_file *)))
        return NULL;
    const sn_mapping *mapping = source->storage->owner;
    data->files[data->file_count++] = sn_retain(mapping->file);
    return data;
}

typedef struct file_change {
    double time; /* 0 if there is no file */
    const char *path;
} file_change;

/* It goes by the time of the inode's change, which no program can set back. */
static file_change latest_change(const sn_data *data)
{
    file_change latest = {.path = "the data"};
    for (int64_t i = 0; i < data->file_count; i++) {
        const sn_file *file = data->files[i];
        struct stat info;
        if (fstat(file->descriptor, &info) != 0)
            return (file_change){.time = NAN, .path = file->path};
        double time = (double)info.st_ctim.tv_sec + (double)info.st_ctim.tv_nsec / 1e9;
        if (time > latest.time)
            latest = (file_change){.time = time, .path = file->path};
    }
    return latest;
}

/* A file's time tells only that it may have changed, and then the content is hashed again. */
uint64_t sn_data_fingerprint(sn_ctx *cx, sn_data *data)
{
    if (!SN_GIVEN(cx, "fingerprint", data) || !data->type.fingerprint)
        return 0;
    file_change change = latest_change(data);
    if (data->fingerprinted && change.time == data->changed_at)
        return data->fingerprint;
    bool too_recent = fabs(sn_wall_seconds() - change.time) < FILE_CLOCK_SECONDS;

    sn_scope scope = sn_scope_open(cx);
    uint64_t fingerprint = data->type.fingerprint(cx, data->state);
    sn_scope_close(cx, scope);
    if (data->fingerprinted && fingerprint != data->fingerprint)
        sn_fail(cx, SN_ERR_FILE,
                "%s: it was overwritten while in use; put its content back to resume the run, or "
                "start a new one",
                change.path);
    if (!sn_ok(cx))
        return 0;
    data->fingerprint = fingerprint;
    data->fingerprinted = true;
    data->changed_at = too_recent ? NAN : change.time;
    return fingerprint;
}
