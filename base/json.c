/* Reading, building and writing JSON with jansson. */
#include "base/json.h"

#include "base/model_files.h"
#include "base/temp_file.h"
#include "base/utf8.h"

#include <errno.h>
#include <float.h>
#include <math.h>
#include <string.h>
#include <utf8proc.h>

#define LARGEST_EXACT_INTEGER 0x1p53
#define NUMBER_CHARACTERS "+-.0123456789Ee"
#define LARGEST_REAL "1.7976931348623157e308"

/* The JSON text of a string that keeps the digits of a number starts like this. */
#define KEPT_NUMBER "\"\\u0000number "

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

/* Numbers that jansson cannot hold. It refuses the whole text for one, so they are replaced. */

typedef enum huge_numbers {
    AS_NEAREST_REAL,
    AS_KEPT_DIGITS,
} huge_numbers;

static bool is_number_character(char character)
{
    return character != '\0' && strchr(NUMBER_CHARACTERS, character);
}

/* The length of the string or number that the text starts with, or else 1. */
static int64_t token_length(const char *text, int64_t count)
{
    int64_t length = 1;
    if (*text == '"') {
        while (length < count && text[length] != '"')
            length += text[length] == '\\' ? 2 : 1;
        return sn_imin(length + 1, count);
    }
    while (is_number_character(*text) && length < count && is_number_character(text[length]))
        length++;
    return length;
}

static bool overflows(const char *token, int64_t length, size_t flags)
{
    if (!is_number_character(*token))
        return false;
    json_error_t error;
    json_t *number = json_loadb(token, (size_t)length, flags | JSON_DECODE_ANY, &error);
    bool refused = number == NULL;
    json_decref(number);
    return refused && json_error_code(&error) == json_error_numeric_overflow &&
           error.position == length;
}

static void append_token(sn_ctx *cx, sn_buffer *out, const char *token, int length,
                         huge_numbers how)
{
    if (!overflows(token, length, 0))
        sn_append_bytes(cx, out, token, length);
    else if (how == AS_KEPT_DIGITS)
        sn_append(cx, out, KEPT_NUMBER "%.*s\"", length, token);
    else if (overflows(token, length, JSON_DECODE_INT_AS_REAL))
        sn_append(cx, out, "%s" LARGEST_REAL, *token == '-' ? "-" : "");
    else
        sn_append(cx, out, "%.*s.0", length, token);
}

static const sn_buffer *without_huge_numbers(sn_ctx *cx, const char *bytes, int64_t count,
                                             huge_numbers how)
{
    sn_buffer *out = sn_buffer_new(cx);
    int64_t at = 0;
    while (at < count && sn_ok(cx)) {
        int64_t length = token_length(bytes + at, count - at);
        append_token(cx, out, bytes + at, (int)length, how);
        at += length;
    }
    return sn_ok(cx) ? out : NULL;
}

/* Turns the strings that keep digits back into numbers, and ends the text with a newline. */
static const char *with_huge_numbers(sn_ctx *cx, const char *text)
{
    sn_buffer *out = sn_buffer_new(cx);
    int64_t count = (int64_t)strlen(text);
    int64_t mark = (int64_t)strlen(KEPT_NUMBER);
    int64_t at = 0;
    while (at < count && sn_ok(cx)) {
        const char *token = text + at;
        int64_t length = token_length(token, count - at);
        int64_t digits = length - mark - 1;
        if (sn_starts_with(token, KEPT_NUMBER) && overflows(token + mark, digits, 0))
            sn_append_bytes(cx, out, token + mark, digits);
        else
            sn_append_bytes(cx, out, token, length);
        at += length;
    }
    sn_append(cx, out, "\n");
    return sn_ok(cx) ? out->text : "";
}

/* Reading */

static json_t *load(sn_ctx *cx, const char *bytes, int64_t count, huge_numbers how,
                    json_error_t *error)
{
    size_t flags = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    errno = 0;
    json_t *tree = json_loadb(bytes, (size_t)count, flags, error);
    if (!tree && errno != ENOMEM && json_error_code(error) == json_error_numeric_overflow) {
        sn_scope scope = sn_scope_open(cx);
        const sn_buffer *text = without_huge_numbers(cx, bytes, count, how);
        if (text)
            tree = json_loadb(text->text, (size_t)text->length, flags, error);
        sn_scope_close(cx, scope);
    }
    if (!tree && errno == ENOMEM) /* which jansson reports as a fault of the text */
        sn_fail(cx, SN_ERR_MEMORY, "out of memory while reading JSON");
    return tree;
}

json_t *sn_json_load(sn_ctx *cx, const char *bytes, int64_t count, json_error_t *error)
{
    return load(cx, bytes, count, AS_NEAREST_REAL, error);
}

static json_t *parse(sn_ctx *cx, const char *bytes, int64_t count, huge_numbers how)
{
    if (count > SN_MAX_TEXT_BYTES)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "the JSON has %" PRId64 " bytes, and the limit is %d",
                         count, SN_MAX_TEXT_BYTES);
    if (!sn_ok(cx) || !sn_check_utf8(cx, bytes, count))
        return NULL;
    int64_t mark = sn_bom_length(bytes, count);
    json_error_t error;
    json_t *tree = load(cx, bytes + mark, count - mark, how, &error);
    if (!tree)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "line %d, column %d: not valid JSON: %s", error.line,
                         error.column, error.text);
    return sn_json_root(cx, tree);
}

json_t *sn_json_parse(sn_ctx *cx, const char *bytes, int64_t count)
{
    return parse(cx, bytes, count, AS_NEAREST_REAL);
}

json_t *sn_json_parse_to_rewrite(sn_ctx *cx, const char *bytes, int64_t count)
{
    return parse(cx, bytes, count, AS_KEPT_DIGITS);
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

/* Building */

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

/* Writing */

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

const char *sn_json_printable(sn_ctx *cx, const json_t *value)
{
    const char *line = sn_json_line(cx, value);
    sn_buffer *out = sn_buffer_new(cx);
    int64_t count = (int64_t)strlen(line);
    int64_t at = 0;
    while (at < count && sn_ok(cx)) {
        int32_t code_point;
        int64_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)line + at, count - at, &code_point);
        if (utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC)
            sn_append(cx, out, "\\u%04" PRIX32, (uint32_t)code_point);
        else
            sn_append_bytes(cx, out, line + at, length);
        at += length;
    }
    return sn_ok(cx) ? out->text : "";
}

const char *sn_json_file_text(sn_ctx *cx, const json_t *value)
{
    size_t flags = JSON_INDENT(2) | JSON_SORT_KEYS | precision_for(value);
    return with_huge_numbers(cx, dump(cx, value, flags));
}

void sn_json_write(sn_ctx *cx, const char *path, const json_t *value)
{
    const char *text = sn_json_file_text(cx, value);
    sn_write_whole(cx, path, text, (int64_t)strlen(text));
}
