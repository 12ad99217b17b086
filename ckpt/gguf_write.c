/* Writing GGUF. */
#include "ckpt/gguf.h"

#include "base/temp_file.h"

#include <string.h>

#define MAX_NAME_BYTES 63 /* of a tensor */

static const char padding[SN_GGUF_ALIGNMENT];

static int64_t padding_after(int64_t bytes)
{
    return sn_round_up(bytes, SN_GGUF_ALIGNMENT) - bytes;
}

static void put_u32(sn_ctx *cx, sn_buffer *out, int64_t value)
{
    sn_append_bytes(cx, out, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

static void put_u64(sn_ctx *cx, sn_buffer *out, int64_t value)
{
    sn_append_bytes(cx, out, &value, sizeof value);
}

static void put_string(sn_ctx *cx, sn_buffer *out, const char *text, size_t length)
{
    put_u64(cx, out, (int64_t)length);
    sn_append_bytes(cx, out, text, (int64_t)length);
}

static int type_of(const json_t *value, bool is_in_list)
{
    if (json_is_array(value))
        return SN_GGUF_ARRAY;
    if (json_is_boolean(value))
        return SN_GGUF_BOOL;
    if (json_is_real(value))
        return SN_GGUF_F32;
    if (json_is_integer(value))
        return is_in_list ? SN_GGUF_I32 : SN_GGUF_U32;
    return SN_GGUF_STRING; /* also for the elements of an empty list */
}

static void put_value(sn_ctx *cx, sn_buffer *out, const json_t *value)
{
    if (json_is_string(value)) {
        put_string(cx, out, json_string_value(value), json_string_length(value));
    } else if (json_is_boolean(value)) {
        sn_append_bytes(cx, out, &(bool){json_is_true(value)}, 1);
    } else if (json_is_real(value)) {
        sn_append_bytes(cx, out, &(float){(float)json_real_value(value)}, sizeof(float));
    } else if (json_is_integer(value)) {
        put_u32(cx, out, json_integer_value(value));
    } else {
        put_u32(cx, out, type_of(json_array_get(value, 0), true));
        put_u64(cx, out, (int64_t)json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            put_value(cx, out, json_array_get(value, i));
    }
}

static void put_records(sn_ctx *cx, sn_buffer *out, const sn_dict *tensors)
{
    int64_t offset = 0;
    for (int64_t i = 0; i < sn_dict_count(tensors); i++) {
        const char *name = sn_dict_name(tensors, i);
        const sn_tensor *tensor = sn_dict_tensor_at(tensors, i);
        if (strlen(name) > MAX_NAME_BYTES || sn_gguf_type_of(tensor->dtype) < 0)
            sn_fail(cx, SN_ERR_UNSUPPORTED, "GGUF cannot hold the tensor %s", name);
        put_string(cx, out, name, strlen(name));
        put_u32(cx, out, tensor->shape.rank);
        for (int64_t axis = tensor->shape.rank - 1; axis >= 0; axis--)
            put_u64(cx, out, tensor->shape.at[axis]);
        put_u32(cx, out, sn_gguf_type_of(tensor->dtype));
        put_u64(cx, out, offset);
        offset += sn_round_up(sn_bytes_of(tensor), SN_GGUF_ALIGNMENT);
    }
}

static const sn_buffer *header_of(sn_ctx *cx, sn_gguf content)
{
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, SN_GGUF_MAGIC);
    put_u32(cx, out, SN_GGUF_VERSION);
    put_u64(cx, out, sn_dict_count(content.tensors));
    json_t *keys = content.keys;
    put_u64(cx, out, (int64_t)json_object_size(keys));
    for (void *at = json_object_iter(keys); at; at = json_object_iter_next(keys, at)) {
        const char *key = json_object_iter_key(at);
        put_string(cx, out, key, strlen(key));
        put_u32(cx, out, type_of(json_object_iter_value(at), false));
        put_value(cx, out, json_object_iter_value(at));
    }
    put_records(cx, out, content.tensors);
    if (out)
        sn_append_bytes(cx, out, padding, padding_after(out->length));
    return sn_ok(cx) ? out : NULL;
}

void sn_gguf_write(sn_ctx *cx, const char *path, sn_gguf content, sn_producer *produce, void *state)
{
    sn_scope outer = sn_scope_open(cx);
    const sn_buffer *header = header_of(cx, content);
    sn_temp_file *file = path && header ? sn_temp_file_new(cx, path) : NULL;
    if (file)
        sn_temp_file_write(cx, file, header->text, header->length);
    for (int64_t i = 0; i < sn_dict_count(content.tensors) && sn_ok(cx); i++) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *tensor = sn_dict_tensor_at(content.tensors, i);
        if (produce)
            tensor = produce(cx, state, sn_dict_name(content.tensors, i), tensor);
        tensor = sn_packed(cx, tensor);
        if (file && tensor) {
            sn_temp_file_write(cx, file, tensor->data, sn_bytes_of(tensor));
            sn_temp_file_write(cx, file, padding, padding_after(sn_bytes_of(tensor)));
        }
        sn_scope_close(cx, scope);
    }
    if (file)
        sn_temp_file_commit(cx, file);
    sn_scope_close(cx, outer);
}
