/* Reading safetensors. Nothing in the header is believed until it has been checked. */
#include "base/json.h"
#include "base/model_files.h"
#include "ckpt/safetensors.h"

#include <stdlib.h>
#include <string.h>

/* What the header says of one tensor. */
typedef struct tensor_entry {
    const char *name;
    sn_dtype dtype;
    sn_dims shape;
    int64_t begin; /* in bytes, from the end of the header */
    int64_t end;
} tensor_entry;

/* Is false unless it is a list of up to SN_MAX_RANK integers, of which none is negative. */
static bool parse_sizes(const json_t *list, sn_dims *sizes)
{
    if (!json_is_array(list) || json_array_size(list) > SN_MAX_RANK)
        return false;
    sizes->rank = (int64_t)json_array_size(list);
    for (int64_t i = 0; i < sizes->rank; i++) {
        const json_t *size = json_array_get(list, (size_t)i);
        if (!json_is_integer(size) || json_integer_value(size) < 0)
            return false;
        sizes->at[i] = json_integer_value(size);
    }
    return true;
}

static bool parse_dtype(const char *name, sn_dtype *dtype)
{
    for (sn_dtype known = 0; !sn_is_quantised(known); known++) {
        if (strcmp(sn_safetensors_dtype(known), name) == 0) {
            *dtype = known;
            return true;
        }
    }
    return false;
}

static void parse_entry(sn_ctx *cx, const json_t *fields, tensor_entry *entry)
{
    const char *dtype = json_string_value(json_object_get(fields, "dtype"));
    if (!dtype) {
        sn_fail(cx, SN_ERR_FORMAT, "it has no dtype");
        return;
    }
    if (!parse_sizes(json_object_get(fields, "shape"), &entry->shape)) {
        sn_fail(cx, SN_ERR_FORMAT, "its shape is not a list of up to %d sizes", SN_MAX_RANK);
        return;
    }
    sn_dims offsets = {0};
    if (!parse_sizes(json_object_get(fields, "data_offsets"), &offsets) || offsets.rank != 2) {
        sn_fail(cx, SN_ERR_FORMAT, "its data_offsets are not two offsets");
        return;
    }
    if (!sn_check_shape(cx, "shape", entry->shape))
        return;
    if (!parse_dtype(dtype, &entry->dtype)) {
        sn_fail(cx, SN_ERR_UNSUPPORTED, "the dtype %s is not supported", dtype);
        return;
    }

    entry->begin = offsets.at[0];
    entry->end = offsets.at[1];
    int64_t elements = sn_product(entry->shape, 0, entry->shape.rank);
    int64_t bytes = elements * (int64_t)sn_dtype_size(entry->dtype);
    int64_t span = entry->end - entry->begin;
    if (span != bytes)
        sn_fail(cx, SN_ERR_FORMAT, "%s %s takes %" PRId64 " bytes, but its offsets span %" PRId64,
                dtype, SN_SHOW(entry->shape), bytes, span);
}

static void parse_metadata(sn_ctx *cx, json_t *object, sn_dict *metadata)
{
    if (!json_is_object(object) && !json_is_null(object))
        sn_fail(cx, SN_ERR_FORMAT, "it is %s, not an object", sn_json_kind(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        const char *text = json_string_value(json_object_iter_value(at));
        if (SN_CHECK(cx, text, SN_ERR_FORMAT, "\"%s\" is not a string", key))
            sn_dict_set_text(cx, metadata, key, text);
    }
}

/* Fills `metadata` and `entries`, which has room for every key. Returns the number of tensors. */
static int64_t parse_entries(sn_ctx *cx, json_t *header, tensor_entry *entries, sn_dict *metadata)
{
    int64_t count = 0;
    for (void *at = json_object_iter(header); at; at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        if (strcmp(name, SN_METADATA_KEY) == 0) {
            parse_metadata(cx, value, metadata);
        } else {
            entries[count].name = name;
            parse_entry(cx, value, &entries[count]);
            count++;
        }
        if (!sn_ok(cx)) {
            sn_error_within(cx, name);
            return 0;
        }
    }
    return count;
}

static int compare_offsets(const void *a, const void *b)
{
    const tensor_entry *x = a;
    const tensor_entry *y = b;
    if (x->begin != y->begin)
        return x->begin < y->begin ? -1 : 1;
    if (x->end != y->end)
        return x->end < y->end ? -1 : 1;
    return 0;
}

/* Sorts the entries by offset, and checks that each byte of the data belongs to exactly one. */
static void check_coverage(sn_ctx *cx, tensor_entry *entries, int64_t count, int64_t data_bytes)
{
    qsort(entries, (size_t)count, sizeof *entries, compare_offsets);
    int64_t covered = 0;
    for (int64_t i = 0; i < count; i++) {
        if (entries[i].begin < covered)
            sn_fail(cx, SN_ERR_FORMAT, "%s: its data overlaps another tensor's", entries[i].name);
        if (entries[i].begin > covered)
            sn_fail(cx, SN_ERR_FORMAT, "%s: its data follows a gap", entries[i].name);
        covered = entries[i].end;
    }
    if (covered != data_bytes)
        sn_fail(cx, SN_ERR_FORMAT,
                "the file %s: its header describes %" PRId64 " bytes of data, and it has %" PRId64,
                covered > data_bytes ? "is cut short" : "is too long", covered, data_bytes);
}

/* The length of the JSON header, which is known to lie within the file; or 0 under an error. */
static int64_t header_length(sn_ctx *cx, const sn_mapping *file)
{
    uint64_t length = 0;
    if (file->size >= SN_LENGTH_BYTES)
        memcpy(&length, file->bytes, SN_LENGTH_BYTES);

    if (length == 0 || length > SN_MAX_TEXT_BYTES)
        sn_fail(cx, SN_ERR_FORMAT,
                "not a safetensors file: it does not start with the length of a header");
    else if (SN_LENGTH_BYTES + (int64_t)length > file->size)
        sn_fail(cx, SN_ERR_FORMAT, "the file is cut short, within its header");
    return sn_ok(cx) ? (int64_t)length : 0;
}

static json_t *parse_header(sn_ctx *cx, const sn_mapping *file, int64_t length)
{
    json_t *header = sn_json_parse(cx, file->bytes + SN_LENGTH_BYTES, length);
    if (header && !json_is_object(header))
        sn_fail(cx, SN_ERR_FORMAT, "it is %s, not an object", sn_json_kind(header));
    sn_error_within(cx, "the header");
    return header;
}

int64_t sn_safetensors_parse(sn_ctx *cx, sn_mapping *file, sn_dict *tensors, sn_dict *metadata)
{
    int64_t length = sn_ok(cx) ? header_length(cx, file) : 0;
    if (length == 0)
        return 0;
    int64_t data_start = SN_LENGTH_BYTES + length;

    sn_scope scope = sn_scope_open(cx);
    json_t *header = parse_header(cx, file, length);
    tensor_entry *entries = sn_array(cx, (int64_t)json_object_size(header), sizeof *entries);
    int64_t count = entries ? parse_entries(cx, header, entries, metadata) : 0;
    if (entries && sn_ok(cx))
        check_coverage(cx, entries, count, file->size - data_start);
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        const tensor_entry *entry = &entries[i];
        int64_t offset = data_start + entry->begin;
        sn_tensor *tensor = sn_mapped(cx, file, offset, entry->dtype, entry->shape);
        sn_dict_set_tensor(cx, tensors, entry->name, tensor);
    }
    sn_scope_close(cx, scope);
    return data_start;
}

void sn_merge_aligned(sn_ctx *cx, sn_dict *content, const sn_dict *tensors)
{
    for (int64_t i = 0; i < sn_dict_count(tensors); i++) {
        sn_tensor *aligned = sn_aligned(cx, sn_dict_tensor_at(tensors, i));
        sn_dict_set_tensor(cx, content, sn_dict_name(tensors, i), aligned);
    }
}

sn_dict *sn_safetensors_read(sn_ctx *cx, const char *path)
{
    if (!SN_GIVEN(cx, "safetensors", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = sn_map_model_file(cx, path);
    if (!file)
        return NULL;
    sn_dict *tensors = sn_dict_new(cx);
    sn_dict *content = sn_dict_new(cx);
    sn_safetensors_parse(cx, file, tensors, content);
    sn_merge_aligned(cx, content, tensors); /* a tensor wins over metadata of the same name */
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, content);
}
