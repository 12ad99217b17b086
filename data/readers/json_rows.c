/* The rows of a JSON file: values one after another, as in JSON Lines, or in a list, which an
 * object may wrap. This file only finds where each row ends. jansson then parses one at a time, so
 * that memory does not grow with the file. */
#include "base/lines.h"
#include "base/utf8.h"
#include "data/readers/record.h"

#include <string.h>

#define LONGEST_RECORD ((int64_t)SN_LONGEST_RECORD_MIB << 20)

typedef struct span {
    const char *at, *end;
} span;

typedef struct json_reader {
    const sn_mapping *file;
    const sn_reading *opts;
    sn_row_function *take;
    void *state;
} json_reader;

/* Finding the end of a value */

static bool is_among(char c, const char *set)
{
    return c != '\0' && strchr(set, c) != NULL;
}

/* A byte-order mark counts as space, for files get joined. */
static void skip_space(span *text)
{
    while (text->at < text->end) {
        int64_t length = sn_bom_length(text->at, text->end - text->at);
        if (is_among(*text->at, " \t\r\n"))
            length = 1;
        if (length == 0)
            return;
        text->at += length;
    }
}

static bool comes_next(span *text, char c)
{
    skip_space(text);
    return text->at < text->end && *text->at == c;
}

static bool take_char(span *text, char c)
{
    if (!comes_next(text, c))
        return false;
    text->at++;
    return true;
}

static const char *end_of_string(const char *quote, const char *end)
{
    const char *at = quote + 1;
    while (at < end && *at != '"')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at < end ? at + 1 : end;
}

static const char *end_of_brackets(const char *at, const char *end)
{
    int64_t depth = 0;
    do {
        if (*at == '{' || *at == '[')
            depth++;
        if (*at == '}' || *at == ']')
            depth--;
        at = *at == '"' ? end_of_string(at, end) : at + 1;
    } while (at < end && depth > 0);
    return at;
}

/* Takes the next value off a text. It need not be valid, and is empty if there is none. */
static span take_value(span *text)
{
    skip_space(text);
    span value = {.at = text->at, .end = text->at};
    if (comes_next(text, '"'))
        value.end = end_of_string(text->at, text->end);
    else if (comes_next(text, '{') || comes_next(text, '['))
        value.end = end_of_brackets(text->at, text->end);
    else
        while (value.end < text->end && !is_among(*value.end, ",]} \t\r\n"))
            value.end++;
    text->at = value.end;
    return value;
}

/* Parsing a row */

static json_t *load(sn_ctx *cx, span value, json_error_t *error)
{
    json_t *tree = sn_json_load(cx, value.at, value.end - value.at, error);
    return tree ? sn_json_root(cx, tree) : NULL;
}

typedef struct member {
    const char *key; /* as it is spelled, with any escapes; NULL if the object is broken */
    span value;
} member;

static member take_member(sn_ctx *cx, span *object)
{
    if (!comes_next(object, '"'))
        return (member){0};
    span key = take_value(object);
    if (!take_char(object, ':') || key.end - key.at > LONGEST_RECORD)
        return (member){0};
    span value = take_value(object);
    if (value.at == value.end)
        return (member){0};
    return (member){.key = sn_format(cx, "%.*s", (int)(key.end - key.at - 2), key.at + 1),
                    .value = value};
}

static bool is_spelled(span value, const char *word)
{
    size_t length = strlen(word);
    return (size_t)(value.end - value.at) == length && memcmp(value.at, word, length) == 0;
}

static void add_member(sn_ctx *cx, sn_row *row, member found)
{
    if (is_spelled(found.value, "NaN")) /* which is how Python writes an empty cell */
        return;
    json_error_t error;
    json_t *value = load(cx, found.value, &error);
    if (json_object_get(row->fields, found.key))
        sn_json_set(cx, row->problems, found.key, json_string("it is there twice"));
    else if (!value)
        sn_json_set(cx, row->problems, found.key,
                    sn_json_string(cx, sn_format(cx, "not valid JSON: %s", error.text)));
    sn_json_set(cx, row->fields, found.key, value ? json_incref(value) : json_string(""));
}

/* jansson refuses some valid JSON, such as half a surrogate pair or a repeated key. Parsed member
 * by member, that matters only in a field that is read. It has no fields if it is broken. */
static sn_row row_by_members(sn_ctx *cx, span object)
{
    sn_row row = {.fields = sn_json_root(cx, json_object()),
                  .problems = sn_json_root(cx, json_object())};
    if (!take_char(&object, '{'))
        return (sn_row){0};
    do {
        member found = take_member(cx, &object);
        if (!found.key)
            return (sn_row){0};
        add_member(cx, &row, found);
    } while (take_char(&object, ','));
    return take_char(&object, '}') ? row : (sn_row){0};
}

static void locate(sn_ctx *cx, const json_reader *reader, const char *at, int64_t lines_on)
{
    if (sn_ok(cx))
        return;
    const char *first = reader->file->bytes;
    sn_error_at(cx, "line", sn_line_number(first, at - first) + lines_on);
}

/* A line that stops short runs into the next, so the fault is sought in the line alone, unless
 * that plainly goes on. */
static span part_to_blame(span value)
{
    const char *newline = memchr(value.at, '\n', (size_t)(value.end - value.at));
    if (!newline)
        return value;
    const char *last = newline;
    while (last > value.at && is_among(*last, " \t\r\n"))
        last--;
    bool next_starts_a_row = newline + 1 < value.end && newline[1] == '{';
    if (is_among(*last, "{[,:") && !next_starts_a_row)
        return value;
    return (span){.at = value.at, .end = newline};
}

/* Returns the lines from the value's first to the fault. */
static int64_t refuse_value(sn_ctx *cx, span value)
{
    span part = part_to_blame(value);
    json_error_t error = {.line = 1, .text = "a value is missing"};
    if (part.end - part.at > LONGEST_RECORD || load(cx, part, &error))
        sn_fail(cx, SN_ERR_FORMAT, "it is longer than the limit, %d MiB", SN_LONGEST_RECORD_MIB);
    sn_fail(cx, SN_ERR_FORMAT, "not valid JSON: %s", error.text);
    return sn_imax(error.line - 1, 0);
}

static sn_row parse_row(sn_ctx *cx, const json_reader *reader, span value)
{
    if (value.end - value.at > LONGEST_RECORD)
        return (sn_row){0};
    json_error_t error;
    json_t *tree = load(cx, value, &error);
    if (!tree)
        return row_by_members(cx, value);
    if (json_is_object(tree))
        return (sn_row){.fields = tree};
    if (!json_is_array(tree))
        sn_fail(cx, SN_ERR_FORMAT, "a record must be an object, but is %s", sn_json_kind(tree));
    sn_row row = {.fields = sn_json_root(cx, json_object())};
    const char *name = reader->opts->messages ? reader->opts->messages : "messages";
    sn_json_set(cx, row.fields, name, json_incref(tree));
    return row;
}

/* `number` is its place in a list, or 0. */
static void read_row(sn_ctx *cx, const json_reader *reader, span value, int64_t number)
{
    sn_scope scope = sn_scope_open(cx);
    sn_row row = parse_row(cx, reader, value);
    int64_t lines_on = row.fields ? 0 : refuse_value(cx, value);
    if (sn_ok(cx))
        reader->take(cx, reader->state, &row);
    if (number > 0)
        sn_error_at(cx, "record", number);
    locate(cx, reader, value.at, lines_on);
    sn_scope_close(cx, scope);
}

/* Containers */

/* An object with the keys of this one, and as values the offsets of theirs in the file. */
static json_t *outline_of(sn_ctx *cx, const json_reader *reader, span object)
{
    json_t *outline = sn_json_root(cx, json_object());
    if (!take_char(&object, '{'))
        return outline;
    do {
        member found = take_member(cx, &object);
        if (!found.key)
            return outline;
        sn_json_set(cx, outline, found.key, json_integer(found.value.at - reader->file->bytes));
    } while (sn_ok(cx) && take_char(&object, ','));
    return outline;
}

/* As against a list of messages, which is one record. */
static bool is_list_of_records(sn_ctx *cx, const json_reader *reader, span value)
{
    if (!take_char(&value, '['))
        return false;
    sn_scope scope = sn_scope_open(cx);
    const json_t *first = outline_of(cx, reader, take_value(&value));
    bool is_message = (json_object_get(first, "role") && json_object_get(first, "content")) ||
                      (json_object_get(first, "from") && json_object_get(first, "value"));
    bool result = !is_message || sn_count_shape_keys(first, reader->opts) > 0;
    sn_scope_close(cx, scope);
    return result;
}

static void read_list(sn_ctx *cx, const json_reader *reader, span *text)
{
    take_char(text, '[');
    int64_t count = 0;
    while (sn_ok(cx) && !take_char(text, ']')) {
        if (count > 0 && !take_char(text, ',')) {
            sn_fail(cx, SN_ERR_FORMAT, "not valid JSON: ',' or ']' expected after record %" PRId64,
                    count);
            locate(cx, reader, text->at, 0);
            return;
        }
        count++;
        read_row(cx, reader, take_value(text), count);
    }
}

static bool starts_list_of_objects(span value)
{
    return take_char(&value, '[') && comes_next(&value, '{');
}

/* The one list of objects in an object that is no record itself. It is empty if there is none. */
static span wrapped_list(sn_ctx *cx, const json_reader *reader, span object)
{
    json_t *outline = outline_of(cx, reader, object);
    if (sn_count_shape_keys(outline, reader->opts) > 0)
        return (span){0};
    json_t *lists = sn_json_root(cx, json_object());
    span list = {0};
    for (void *at = json_object_iter(outline); at; at = json_object_iter_next(outline, at)) {
        span value = {.at = reader->file->bytes + json_integer_value(json_object_iter_value(at)),
                      .end = object.end};
        if (!starts_list_of_objects(value) || !is_list_of_records(cx, reader, value))
            continue;
        sn_json_set(cx, lists, json_object_iter_key(at), json_true());
        list = value;
    }
    if (json_object_size(lists) > 1)
        sn_fail(cx, SN_ERR_FORMAT, "it has several lists of records (%s); give each a file",
                sn_list_keys(cx, lists));
    return list;
}

void sn_read_json_rows(sn_ctx *cx, const sn_mapping *file, const sn_reading *opts,
                       sn_row_function *take, void *state)
{
    json_reader reader = {.file = file, .opts = opts, .take = take, .state = state};
    span text = {.at = file->bytes, .end = file->bytes + file->size};
    span rest = text;
    span first = take_value(&rest);
    skip_space(&rest);
    span list = rest.at == rest.end ? wrapped_list(cx, &reader, first) : (span){0};
    if (list.at) {
        read_list(cx, &reader, &list);
        return;
    }
    skip_space(&text);
    while (text.at < text.end && sn_ok(cx)) {
        if (is_list_of_records(cx, &reader, text))
            read_list(cx, &reader, &text);
        else
            read_row(cx, &reader, take_value(&text), 0);
        take_char(&text, ',');
        skip_space(&text);
    }
}
