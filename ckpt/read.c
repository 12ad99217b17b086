/* Reading safetensors. Nothing in the header is believed until it has been checked. */
#include "base/json.h"
#include "ckpt/safetensors.h"

#include <stdlib.h>
#include <string.h>

typedef struct entry {
    const char *name;
    sn_dtype dtype;
    sn_dims shape;
    int64_t begin, end;
} entry;

static bool parse_sizes(const json_t *list, sn_dims *sizes)
{
    sizes->rank = (int64_t)json_array_size(list);
    bool sound = json_is_array(list) && sizes->rank <= SN_MAX_RANK;
    for (int64_t i = 0; sound && i < sizes->rank; i++) {
        const json_t *size = json_array_get(list, (size_t)i);
        sizes->at[i] = json_integer_value(size);
        sound = json_is_integer(size) && sizes->at[i] >= 0;
    }
    return sound;
}

static void parse_entry(sn_ctx *cx, const json_t *fields, entry *e)
{
    const char *dtype = json_string_value(json_object_get(fields, "dtype"));
    sn_dims offsets;
    if (!SN_CHECK(cx, dtype, SN_ERR_FORMAT, "it has no dtype") ||
        !SN_CHECK(cx, parse_sizes(json_object_get(fields, "shape"), &e->shape), SN_ERR_FORMAT,
                  "its shape is not a list of up to %d sizes", SN_MAX_RANK) ||
        !SN_CHECK(
            cx, parse_sizes(json_object_get(fields, "data_offsets"), &offsets) && offsets.rank == 2,
            SN_ERR_FORMAT, "its data_offsets are not two offsets") ||
        !sn_check_shape(cx, "shape", e->shape))
        return;
    while (sn_dtype_name(e->dtype) && strcmp(sn_safetensors_dtype(e->dtype), dtype) != 0)
        e->dtype++;
    e->begin = offsets.at[0];
    e->end = offsets.at[1];
    int64_t bytes = sn_product(e->shape, 0, e->shape.rank) * (int64_t)sn_dtype_size(e->dtype);
    if (!sn_dtype_name(e->dtype))
        sn_fail(cx, SN_ERR_UNSUPPORTED, "the dtype %s is not supported", dtype);
    else if (e->end - e->begin != bytes)
        sn_fail(cx, SN_ERR_FORMAT, "%s %s takes %" PRId64 " bytes, but its offsets span %" PRId64,
                dtype, SN_SHOW(e->shape), bytes, e->end - e->begin);
}

static void parse_metadata(sn_ctx *cx, json_t *object, sn_dict *metadata)
{
    if (!json_is_object(object) && !json_is_null(object))
        sn_fail(cx, SN_ERR_FORMAT, "it is %s, not an object", sn_json_kind(object));
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at),
                   *text = json_string_value(json_object_iter_value(at));
        if (SN_CHECK(cx, text, SN_ERR_FORMAT, "\"%s\" is not a string", key))
            sn_dict_set_text(cx, metadata, key, text);
    }
}

static int compare_places(const void *a, const void *b)
{
    const entry *x = a, *y = b;
    if (x->begin != y->begin)
        return x->begin < y->begin ? -1 : 1;
    return (x->end > y->end) - (x->end < y->end);
}

static void check_coverage(sn_ctx *cx, entry *entries, int64_t count, int64_t available)
{
    qsort(entries, (size_t)count, sizeof *entries, compare_places);
    int64_t covered = 0;
    for (int64_t i = 0; i < count; covered = entries[i++].end)
        if (entries[i].begin != covered)
            sn_fail(cx, SN_ERR_FORMAT, "%s: its data %s", entries[i].name,
                    entries[i].begin < covered ? "overlaps another tensor's" : "follows a gap");
    if (covered != available)
        sn_fail(cx, SN_ERR_FORMAT,
                "the file %s: its header describes %" PRId64 " bytes of data, and it has %" PRId64,
                covered > available ? "is cut short" : "is too long", covered, available);
}

static json_t *parse_header(sn_ctx *cx, const sn_mapping *file, int64_t *start)
{
    uint64_t length = 0;
    if (file->size >= SN_LENGTH_BYTES)
        memcpy(&length, file->bytes, SN_LENGTH_BYTES);
    if (length == 0 || length > SN_MAX_TEXT_BYTES)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "not a safetensors file: %s",
                         file->size == 0 ? "it is empty"
                                         : "it does not start with the length of a header");
    *start = SN_LENGTH_BYTES + (int64_t)length;
    if (*start > file->size)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "the file is cut short, within its header");
    json_t *header = sn_json_parse(cx, file->bytes + SN_LENGTH_BYTES, (int64_t)length);
    if (header && !json_is_object(header))
        sn_fail(cx, SN_ERR_FORMAT, "it is %s, not an object", sn_json_kind(header));
    sn_error_within(cx, "the header");
    return header;
}

int64_t sn_safetensors_parse(sn_ctx *cx, sn_mapping *file, sn_dict *tensors, sn_dict *metadata)
{
    sn_scope scope = sn_scope_open(cx);
    int64_t start = 0, count = 0;
    json_t *header = sn_ok(cx) ? parse_header(cx, file, &start) : NULL;
    entry *entries = sn_array(cx, (int64_t)json_object_size(header), sizeof *entries);
    for (void *at = json_object_iter(header); at && sn_ok(cx);
         at = json_object_iter_next(header, at)) {
        const char *name = json_object_iter_key(at);
        if (strcmp(name, "__metadata__") == 0) {
            parse_metadata(cx, json_object_iter_value(at), metadata);
        } else {
            entries[count].name = name;
            parse_entry(cx, json_object_iter_value(at), &entries[count++]);
        }
        sn_error_within(cx, name);
    }
    if (sn_ok(cx))
        check_coverage(cx, entries, count, file->size - start);
    for (int64_t i = 0; i < count; i++)
        sn_dict_set_tensor(cx, tensors, entries[i].name,
                           sn_ok(cx) ? sn_mapped(cx, file, start + entries[i].begin,
                                                 entries[i].dtype, entries[i].shape)
                                     : NULL);
    sn_scope_close(cx, scope);
    return start;
}

void sn_merge_aligned(sn_ctx *cx, sn_dict *content, const sn_dict *tensors)
{
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        sn_dict_set_tensor(cx, content, sn_dict_name(tensors, i),
                           sn_aligned(cx, sn_dict_tensor_at(tensors, i)));
}

sn_dict *sn_safetensors_read(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = SN_GIVEN(cx, "safetensors", path) ? sn_map_path(cx, path) : NULL;
    if (!file)
        return NULL;
    sn_dict *tensors = sn_dict_new(cx), *content = sn_dict_new(cx);
    sn_safetensors_parse(cx, file, tensors, content);
    sn_merge_aligned(cx, content, tensors); /* a tensor wins over metadata of the same name */
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, content);
}
