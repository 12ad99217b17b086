/* Writing safetensors. */
#include "base/json.h"
#include "base/temp_file.h"
#include "base/utf8.h"
#include "ckpt/safetensors.h"

#include <string.h>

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
    return names[dtype];
}

const char **sn_tensor_names(sn_ctx *cx, const sn_dict *dict)
{
    static const char *none[] = {NULL};
    const char **names = sn_array(cx, sn_dict_count(dict) + 1, sizeof *names);
    if (!names)
        return none;
    int64_t count = 0;
    for (int64_t i = 0; i < sn_dict_count(dict); i++)
        if (sn_dict_kind(dict, sn_dict_name(dict, i)) == SN_KIND_TENSOR)
            names[count++] = sn_dict_name(dict, i);
    sn_sort_names(names, count);
    return names;
}

/* Wider types go first, so that every tensor is aligned. */
static const char **file_order(sn_ctx *cx, const sn_dict *tensors)
{
    const char **names = sn_tensor_names(cx, tensors);
    const char **ordered = sn_array(cx, sn_dict_count(tensors) + 1, sizeof *ordered),
               **next = ordered;
    for (size_t size = 8; ordered && size > 0; size /= 2)
        for (const char **name = names; *name; name++)
            if (sn_dtype_size(sn_tensor_dtype(sn_dict_tensor(cx, tensors, *name))) == size)
                *next++ = *name;
    return ordered ? ordered : names;
}

static void append_key(sn_ctx *cx, sn_buffer *header, const char *name)
{
    if (!sn_is_utf8(name) || strcmp(name, "__metadata__") == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "\"%s\" cannot be a name in a safetensors file", name);
    sn_append_json_key(cx, header, name);
}

sn_buffer *sn_safetensors_header(sn_ctx *cx, const sn_dict *tensors, const sn_dict *metadata)
{
    sn_buffer *header = sn_buffer_new(cx);
    sn_append(cx, header, "%*s{\"__metadata__\":{", SN_LENGTH_BYTES, "");
    for (int64_t i = 0; i < sn_dict_count(metadata); i++) {
        append_key(cx, header, sn_dict_name(metadata, i));
        sn_append_json_text(cx, header, sn_dict_text(cx, metadata, sn_dict_name(metadata, i)));
    }
    sn_append(cx, header, "}");

    int64_t offset = 0;
    for (const char **name = file_order(cx, tensors); *name; name++) {
        const sn_tensor *t = sn_dict_tensor(cx, tensors, *name);
        int64_t bytes = t ? sn_whole_count(t) * (int64_t)sn_dtype_size(t->dtype) : 0;
        append_key(cx, header, *name);
        sn_append(cx, header,
                  "{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":[%" PRId64 ",%" PRId64 "]}",
                  sn_safetensors_dtype(sn_tensor_dtype(t)), SN_SHOW(sn_tensor_whole_shape(t)),
                  offset, offset + bytes);
        offset += bytes;
    }
    if (!sn_ok(cx))
        return NULL;
    sn_append(cx, header, "}%*s", (int)(7 - header->length % 8), "");
    int64_t length = header->length - SN_LENGTH_BYTES;
    if (length > SN_MAX_TEXT_BYTES)
        sn_fail(cx, SN_ERR_ARGUMENT, "names and text take %" PRId64 " bytes, and the limit is %d",
                length, SN_MAX_TEXT_BYTES);
    memcpy(header->text, &length, SN_LENGTH_BYTES);
    return sn_ok(cx) ? header : NULL;
}

void sn_safetensors_commit(sn_ctx *cx, const char *path, const sn_buffer *header,
                           const sn_dict *tensors, sn_producer *produce, void *state)
{
    sn_temp_file *draft = path && header ? sn_temp_file_new(cx, path) : NULL;
    if (draft)
        sn_temp_file_write(cx, draft, header->text, header->length);
    for (const char **name = file_order(cx, tensors); *name; name++) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *t = sn_dict_tensor(cx, tensors, *name);
        t = sn_packed(cx, produce && t ? produce(cx, state, *name, t) : sn_unshard(cx, t));
        if (draft)
            sn_temp_file_write(cx, draft, sn_floats(t), sn_bytes_of(t));
        sn_scope_close(cx, scope);
    }
    if (draft)
        sn_temp_file_commit(cx, draft);
}

const char *sn_own_path(const sn_ctx *cx, const char *path, const sn_dict *tensors)
{
    for (int64_t i = 0; i < sn_dict_count(tensors) && sn_rank(cx, SN_GROUP_WORLD) != 0; i++)
        if (sn_is_shard(sn_dict_tensor_at(tensors, i)))
            return NULL;
    return path;
}

sn_status sn_safetensors_write(sn_ctx *cx, const char *path, const sn_dict *content)
{
    if (!SN_GIVEN(cx, "safetensors", path) || !SN_GIVEN(cx, "safetensors", content))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_dict *metadata = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(content); i++) {
        const char *name = sn_dict_name(content, i);
        if (sn_dict_kind(content, name) == SN_KIND_TENSOR)
            continue;
        const char *text = sn_dict_text(cx, content, name);
        if (SN_CHECK(cx, sn_is_utf8(text), SN_ERR_ARGUMENT, "the text of \"%s\" is not UTF-8",
                     name))
            sn_dict_set_text(cx, metadata, name, text);
    }
    sn_buffer *header = sn_safetensors_header(cx, content, metadata);
    sn_error_within(cx, path);
    sn_safetensors_commit(cx, sn_own_path(cx, path, content), header, content, NULL, NULL);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
