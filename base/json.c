/* Reading, building and writing JSON with jansson. */
#include "base/json.h"

#include "base/model_files.h"
#include "base/temp_file.h"
#include "base/utf8.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define LARGEST_EXACT_INTEGER 0x1p53

static void free_tree(void *object)
{
    json_decref(*(json_t **)object);
}

static json_t *out_of_memory(sn_ctx *cx)
{
    return SN_REFUSE(cx, SN_ERR_MEMORY, "out of memory while writing JSON");
}

json_t *sn_json_root(sn_ctx *cx, json_t *value)
{
    json_t **holder = sn_alloc(cx, sizeof(json_t *), free_tree);
    if (!holder) {
        json_decref(value);
        return NULL;
    }
    *holder = value;
    return value ? value : out_of_memory(cx);
}

json_t *sn_json_parse(sn_ctx *cx, const char *bytes, int64_t count)
{
    if (count > SN_MAX_TEXT_BYTES)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "the JSON has %" PRId64 " bytes, and the limit is %d",
                         count, SN_MAX_TEXT_BYTES);
    if (!sn_ok(cx) || !sn_check_utf8(cx, bytes, count))
        return NULL;
    int64_t mark = sn_bom_length(bytes, count);
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_error_t error;
    json_t *tree = json_loadb(bytes + mark, (size_t)(count - mark), flags, &error);
    if (!tree)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "line %d, column %d: not valid JSON: %s", error.line,
                         error.column, error.text);
    return sn_json_root(cx, tree);
}

json_t *sn_json_read(sn_ctx *cx, const char *path)
{
    const sn_mapping *file = sn_map_model_file(cx, path);
    if (!file)
        return NULL;
    json_t *tree = sn_json_parse(cx, file->bytes, file->size);
    sn_error_within(cx, path);
    return tree;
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

json_t *sn_json_number(double value)
{
    if (!isfinite(value))
        return json_null();
    if (value == trunc(value) && fabs(value) <= LARGEST_EXACT_INTEGER)
        return json_integer((json_int_t)value);
    return json_real(value);
}

static const sn_buffer *as_utf8(sn_ctx *cx, const char *bytes, int64_t count)
{
    sn_buffer *text = sn_buffer_new(cx);
    sn_append_as_utf8(cx, text, bytes, count, false);
    return sn_ok(cx) ? text : NULL;
}

json_t *sn_json_bytes(sn_ctx *cx, const char *bytes, int64_t count)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_buffer *text = as_utf8(cx, bytes, count);
    json_t *string = text ? json_stringn_nocheck(text->text, (size_t)text->length) : NULL;
    sn_scope_close(cx, scope);
    return string;
}

json_t *sn_json_string(sn_ctx *cx, const char *text)
{
    return sn_ok(cx) ? sn_json_bytes(cx, text, (int64_t)strlen(text)) : NULL;
}

json_t *sn_json_set(sn_ctx *cx, json_t *object, const char *key, json_t *value)
{
    if (sn_ok(cx) && !sn_is_utf8(key)) {
        const sn_buffer *mended = as_utf8(cx, key, (int64_t)strlen(key));
        key = mended ? mended->text : NULL;
    }
    if (!sn_ok(cx)) {
        json_decref(value);
        return NULL;
    }
    return json_object_set_new_nocheck(object, key, value) == 0 ? value : out_of_memory(cx);
}

json_t *sn_json_append(sn_ctx *cx, json_t *list, json_t *value)
{
    if (json_array_append_new(list, value) != 0)
        return out_of_memory(cx);
    return sn_ok(cx) ? value : NULL;
}

/* Do all the reals of a tree read back exactly from 15 digits? */
static bool has_only_short_reals(const json_t *value)
{
    if (json_is_real(value)) {
        sn_digits digits;
        double back;
        sn_print(digits.text, sizeof digits.text, "%.*g", DBL_DIG, json_real_value(value));
        return sn_parse_real(digits.text, &back) && back == json_real_value(value);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!has_only_short_reals(json_array_get(value, i)))
            return false;
    json_t *object = (json_t *)value;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        if (!has_only_short_reals(json_object_iter_value(at)))
            return false;
    return true;
}

/* jansson has one precision for a whole tree, and at its default 0.1 is 0.10000000000000001. */
static size_t precision_for(const json_t *value)
{
    return has_only_short_reals(value) ? JSON_REAL_PRECISION(DBL_DIG) : 0;
}

typedef struct dump_target {
    sn_ctx *cx;
    sn_buffer *text;
} dump_target;

static int append_piece(const char *bytes, size_t count, void *state)
{
    dump_target *target = state;
    sn_append_bytes(target->cx, target->text, bytes, (int64_t)count);
    return sn_ok(target->cx) ? 0 : -1;
}

static const char *dump(sn_ctx *cx, const json_t *value, size_t flags)
{
    dump_target target = {.cx = cx, .text = sn_buffer_new(cx)};
    if (json_dump_callback(value, append_piece, &target, flags | JSON_ENCODE_ANY) != 0)
        out_of_memory(cx);
    return sn_ok(cx) ? target.text->text : "";
}

const char *sn_json_line(sn_ctx *cx, const json_t *value)
{
    return dump(cx, value, JSON_COMPACT | precision_for(value));
}

const char *sn_json_canonical(sn_ctx *cx, const json_t *value)
{
    return dump(cx, value, JSON_COMPACT | JSON_SORT_KEYS);
}

void sn_json_write(sn_ctx *cx, const char *path, const json_t *value)
{
    size_t flags = JSON_INDENT(2) | JSON_SORT_KEYS | precision_for(value);
    const char *text = sn_format(cx, "%s\n", dump(cx, value, flags));
    sn_write_whole(cx, path, text, (int64_t)strlen(text));
}
