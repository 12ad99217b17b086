/* Writing safetensors. */
#include "base/json.h"
#include "base/temp_file.h"
#include "base/utf8.h"
#include "ckpt/safetensors.h"

#include <string.h>

#define WIDEST_DTYPE 8 /* in bytes. The header is padded to a multiple of it. */

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "tensors are stored as they lie in memory");

const char *sn_safetensors_dtype(sn_dtype dtype)
{
    static const char *const names[] = {
        [SN_F32] = "F32",   [SN_I32] = "I32", [SN_F64] = "F64", [SN_F16] = "F16",
        [SN_BF16] = "BF16", [SN_I64] = "I64", [SN_I16] = "I16", [SN_I8] = "I8",
        [SN_U64] = "U64",   [SN_U32] = "U32", [SN_U16] = "U16", [SN_U8] = "U8",
        [SN_BOOL] = "BOOL",
    };
    return sn_is_quantised(dtype) ? names[SN_U8] : names[dtype];
}

const char **sn_tensor_names(sn_ctx *cx, const sn_dict *dict)
{
    static const char *none[] = {NULL};
    const char **names = sn_array(cx, sn_dict_count(dict) + 1, sizeof *names);
    if (!names)
        return none;
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(dict); i++)
        if (sn_dict_tensor_at(dict, i))
            names[count++] = sn_dict_name(dict, i);
    sn_sort_names(names, count);
    return names;
}

/* The tensors' names, ending with NULL. Wider dtypes go first, so that every tensor is aligned. */
static const char **file_order(sn_ctx *cx, const sn_dict *tensors)
{
    const char **sorted = sn_tensor_names(cx, tensors);
    const char **ordered = sn_array(cx, sn_dict_count(tensors) + 1, sizeof *ordered);
    if (!ordered)
        return sorted;
    int64_t count = 0;
    for (size_t width = WIDEST_DTYPE; width > 0; width /= 2) {
        for (const char **name = sorted; *name; name++) {
            sn_dtype dtype = sn_tensor_dtype(sn_dict_tensor(cx, tensors, *name));
            if (sn_dtype_size(sn_is_quantised(dtype) ? SN_U8 : dtype) == width)
                ordered[count++] = *name;
        }
    }
    return ordered;
}

static bool check_name(sn_ctx *cx, const char *name)
{
    return SN_CHECK(cx, sn_is_utf8(name) && strcmp(name, SN_METADATA_KEY) != 0, SN_ERR_ARGUMENT,
                    "\"%s\" cannot be a name in a safetensors file", name);
}

static void describe_metadata(sn_ctx *cx, json_t *header, const sn_dict *metadata)
{
    json_t *object = sn_json_set(cx, header, SN_METADATA_KEY, json_object());
    for (int64_t i = 0; i < sn_dict_count(metadata); i++) {
        const char *name = sn_dict_name(metadata, i);
        const char *text = sn_dict_text(cx, metadata, name);
        if (check_name(cx, name))
            sn_json_set(cx, object, name, sn_json_string(cx, text));
    }
}

static void set_sizes(sn_ctx *cx, json_t *entry, const char *key, sn_dims sizes)
{
    json_t *list = sn_json_set(cx, entry, key, json_array());
    for (int64_t i = 0; i < sizes.rank; i++)
        sn_json_append(cx, list, json_integer(sizes.at[i]));
}

static void describe_tensors(sn_ctx *cx, json_t *header, const sn_dict *tensors)
{
    int64_t begin = 0;
    for (const char **name = file_order(cx, tensors); *name && check_name(cx, *name); name++) {
        const sn_tensor *tensor = sn_dict_tensor(cx, tensors, *name);
        int64_t end = begin + sn_dtype_bytes(tensor->dtype, sn_whole_count(tensor));
        sn_dims shape = sn_tensor_whole_shape(tensor);
        if (sn_is_quantised(tensor->dtype))
            shape =
                sn_with_axis(shape, -1, sn_dtype_bytes(tensor->dtype, shape.at[shape.rank - 1]));
        json_t *entry = sn_json_set(cx, header, *name, json_object());
        sn_json_set(cx, entry, "dtype", json_string(sn_safetensors_dtype(tensor->dtype)));
        set_sizes(cx, entry, "shape", shape);
        set_sizes(cx, entry, "data_offsets", SN_DIMS(begin, end));
        begin = end;
    }
}

sn_buffer *sn_safetensors_header(sn_ctx *cx, const sn_dict *tensors, const sn_dict *metadata)
{
    sn_scope scope = sn_scope_open(cx);
    json_t *tree = sn_json_root(cx, json_object());
    describe_metadata(cx, tree, metadata);
    describe_tensors(cx, tree, tensors);
    const char *json = sn_json_line(cx, tree);

    int64_t json_length = (int64_t)strlen(json);
    int64_t length = sn_round_up(json_length, WIDEST_DTYPE);
    if (length > SN_MAX_TEXT_BYTES)
        sn_fail(cx, SN_ERR_ARGUMENT, "names and text take %" PRId64 " bytes, and the limit is %d",
                length, SN_MAX_TEXT_BYTES);

    sn_buffer *header = sn_buffer_new(cx);
    sn_append_bytes(cx, header, &length, SN_LENGTH_BYTES);
    sn_append_bytes(cx, header, json, json_length);
    sn_append(cx, header, "%*s", (int)(length - json_length), "");
    return sn_scope_keep(cx, scope, header);
}

void sn_safetensors_commit(sn_ctx *cx, const char *path, const sn_buffer *header,
                           const sn_dict *tensors, sn_producer *produce, void *state)
{
    sn_temp_file *file = path && header ? sn_temp_file_new(cx, path) : NULL;
    if (file)
        sn_temp_file_write(cx, file, header->text, header->length);

    for (const char **name = file_order(cx, tensors); *name && sn_ok(cx); name++) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *given = sn_dict_tensor(cx, tensors, *name);
        sn_tensor *whole = produce ? produce(cx, state, *name, given) : sn_unshard(cx, given);
        const sn_tensor *packed = sn_packed(cx, whole);
        if (file)
            sn_temp_file_write(cx, file, sn_floats(packed), sn_bytes_of(packed));
        sn_scope_close(cx, scope);
    }
    if (file)
        sn_temp_file_commit(cx, file);
}

const char *sn_own_path(const sn_ctx *cx, const char *path, const sn_dict *tensors)
{
    if (sn_rank(cx, SN_GROUP_WORLD) == 0)
        return path;
    for (int64_t i = 0; i < sn_dict_count(tensors); i++)
        if (sn_is_shard(sn_dict_tensor_at(tensors, i)))
            return NULL;
    return path;
}

/* The entries that are no tensors. Each must be text. */
static sn_dict *metadata_of(sn_ctx *cx, const sn_dict *content)
{
    sn_dict *metadata = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(content); i++) {
        const char *name = sn_dict_name(content, i);
        sn_dtype dtype = sn_tensor_dtype(sn_dict_tensor_at(content, i));
        if (sn_is_quantised(dtype))
            sn_fail(cx, SN_ERR_UNSUPPORTED,
                    "\"%s\" is %s, which safetensors does not have; cast it", name,
                    sn_dtype_name(dtype));
        if (sn_dict_kind(content, name) == SN_KIND_TENSOR)
            continue;
        const char *text = sn_dict_text(cx, content, name);
        if (SN_CHECK(cx, sn_is_utf8(text), SN_ERR_ARGUMENT, "the text of \"%s\" is not UTF-8",
                     name))
            sn_dict_set_text(cx, metadata, name, text);
    }
    return metadata;
}

sn_status sn_safetensors_write(sn_ctx *cx, const char *path, const sn_dict *content)
{
    if (!SN_GIVEN(cx, "safetensors", path) || !SN_GIVEN(cx, "safetensors", content))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_buffer *header = sn_safetensors_header(cx, content, metadata_of(cx, content));
    sn_error_within(cx, path);
    sn_safetensors_commit(cx, sn_own_path(cx, path, content), header, content, NULL, NULL);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
