#include "base/json.h"

#include "base/draft.h"
#include "base/mapping.h"

#include <math.h>
#include <string.h>

static void free_tree(void *object)
{
    json_decref(*(json_t **)object);
}

json_t *sn_json_parse(sn_ctx *cx, const char *bytes, int64_t count)
{
    if (count > SN_MAX_TEXT_BYTES)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "the JSON has %" PRId64 " bytes, and the limit is %d",
                         count, SN_MAX_TEXT_BYTES);
    if (sn_is_utf16(bytes, count))
        return SN_REFUSE(cx, SN_ERR_FORMAT, "the text is UTF-16; save it as UTF-8");
    json_t **tree = sn_alloc(cx, sizeof(json_t *), free_tree);
    if (!tree)
        return NULL;
    int64_t mark = sn_bom_length(bytes, count);
    json_error_t error;
    *tree = json_loadb(bytes + mark, (size_t)(count - mark),
                       JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, &error);
    if (!*tree)
        sn_fail(cx, SN_ERR_FORMAT, "line %d, column %d: not valid JSON: %s", error.line,
                error.column, error.text);
    return *tree;
}

json_t *sn_json_read(sn_ctx *cx, const char *path)
{
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return NULL;
    json_t *tree = sn_json_parse(cx, file->bytes, file->size);
    sn_error_within(cx, path);
    return tree;
}

static const char *dump(sn_ctx *cx, const json_t *value, size_t flags)
{
    flags |= JSON_SORT_KEYS | JSON_ENCODE_ANY;
    size_t size = json_dumpb(value, NULL, 0, flags);
    char *text = sn_alloc(cx, size + 1, NULL);
    if (text && (size == 0 || json_dumpb(value, text, size, flags) != size))
        sn_fail(cx, SN_ERR_MEMORY, "out of memory while writing JSON");
    return sn_ok(cx) ? text : "";
}

const char *sn_json_canonical(sn_ctx *cx, const json_t *value)
{
    return dump(cx, value, JSON_COMPACT);
}

void sn_json_set(sn_ctx *cx, json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        sn_fail(cx, SN_ERR_MEMORY, "out of memory while writing JSON");
}

void sn_json_write(sn_ctx *cx, const char *path, const json_t *value)
{
    const char *text =
        sn_format(cx, "%s\n", dump(cx, value, JSON_INDENT(2) | JSON_REAL_PRECISION(15)));
    sn_write_whole(cx, path, text, (int64_t)strlen(text));
}

const char *sn_json_kind(const json_t *value)
{
    static const char *const kinds[] = {
        [JSON_OBJECT] = "an object",   [JSON_ARRAY] = "a list",       [JSON_STRING] = "a string",
        [JSON_INTEGER] = "an integer", [JSON_REAL] = "a real number", [JSON_TRUE] = "true",
        [JSON_FALSE] = "false",        [JSON_NULL] = "null",
    };
    return value ? kinds[json_typeof(value)] : "missing";
}

void sn_append_json_bytes(sn_ctx *cx, sn_buffer *out, const char *bytes, int64_t count)
{
    int64_t plain = 0; /* where the bytes start that need no escape and are yet to be copied */
    sn_append_bytes(cx, out, "\"", 1);
    for (int64_t i = 0; i < count;) {
        int length = sn_utf8_length(bytes + i, count - i);
        unsigned char c = (unsigned char)bytes[i];
        bool valid = length > 0 && length <= count - i;
        if (valid && c >= ' ' && c != '"' && c != '\\' && c != 0x7f) {
            i += length;
            continue;
        }
        sn_append_bytes(cx, out, bytes + plain, i - plain);
        if (c == '"' || c == '\\' || c == '\n')
            sn_append(cx, out, "\\%c", c == '\n' ? 'n' : c);
        else
            sn_append(cx, out, "\\u%04x", valid ? c : 0xfffd);
        plain = ++i;
    }
    sn_append_bytes(cx, out, bytes + plain, count - plain);
    sn_append_bytes(cx, out, "\"", 1);
}

void sn_append_json_text(sn_ctx *cx, sn_buffer *out, const char *text)
{
    if (sn_ok(cx))
        sn_append_json_bytes(cx, out, text, (int64_t)strlen(text));
}

void sn_append_json_real(sn_ctx *cx, sn_buffer *out, double value)
{
    sn_digits digits = isfinite(value) ? sn_real_digits(value) : (sn_digits){"null"};
    sn_append_bytes(cx, out, digits.text, (int64_t)strlen(digits.text));
}

void sn_append_json_key(sn_ctx *cx, sn_buffer *out, const char *key)
{
    if (out && out->length > 0 && out->text[out->length - 1] != '{')
        sn_append_bytes(cx, out, ",", 1);
    sn_append_json_text(cx, out, key);
    sn_append_bytes(cx, out, ":", 1);
}
