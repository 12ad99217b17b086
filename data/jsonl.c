/* From a file of JSON records to a model's ids. */
#include "data/jsonl.h"

#include "base/json.h"
#include "base/mapping.h"
#include "base/utf8.h"
#include "data/records.h"

#include <string.h>

#define LONGEST_LINE (16 << 20)

typedef struct reader {
    sn_records_opts fields;
    const sn_chat_template *chat;
    const sn_tokenizer *tokenizer;
    sn_tensor *end; /* one id, or NULL */
    sn_records *records;
    char *opening; /* the default turn, once a chat has needed it; retained */
} reader;

static const char *text_in(sn_ctx *cx, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_string(value) && strlen(json_string_value(value)) != json_string_length(value))
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" has a NUL character", key);
    if (!json_is_string(value))
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" must be a string, but is %s", key,
                value ? sn_json_kind(value) : "missing");
    return json_is_string(value) ? json_string_value(value) : "";
}

static void add_text(sn_ctx *cx, const reader *r, const char *text, bool scored)
{
    sn_records_add(cx, r->records, sn_encode(cx, r->tokenizer, text, (int64_t)strlen(text), NULL),
                   scored);
}

/* An answer is encoded apart from what leads up to it, as it will be when it is generated. */
static void add_chat(sn_ctx *cx, reader *r, const json_t *messages)
{
    const char *opening = r->opening ? NULL : sn_default_turn(cx, r->chat);
    sn_buffer *lead = sn_buffer_new(cx);
    if (opening)
        r->opening = sn_keep_text(cx, opening);
    if (json_array_size(messages) == 0)
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" must be an array of messages", r->fields.messages);
    for (size_t i = 0; i < json_array_size(messages) && sn_ok(cx); i++) {
        const char *role = text_in(cx, json_array_get(messages, i), "role"),
                   *words = text_in(cx, json_array_get(messages, i), "content");
        sn_check_role(cx, SN_ERR_FORMAT, role);
        if (i == 0 && strcmp(role, "system") != 0)
            sn_append(cx, lead, "%s", r->opening);
        if (strcmp(role, "assistant") != 0) {
            sn_append(cx, lead, SN_TURN, role, words);
            continue;
        }
        add_text(cx, r, sn_format(cx, "%s" SN_TURN_START "assistant\n", lead->text), false);
        add_text(cx, r, sn_format(cx, "%s" SN_TURN_END, words), true);
        lead->length = 0;
        sn_append(cx, lead, "\n");
    }
}

static void add_record(sn_ctx *cx, reader *r, const json_t *record)
{
    const sn_records_opts *f = &r->fields;
    if (json_object_get(record, f->messages)) {
        add_chat(cx, r, json_object_get(record, f->messages));
    } else if (json_object_get(record, f->prompt) || json_object_get(record, f->completion)) {
        add_text(cx, r, text_in(cx, record, f->prompt), false);
        add_text(cx, r, text_in(cx, record, f->completion), true);
        sn_records_add(cx, r->records, r->end, true);
    } else if (json_object_get(record, f->text)) {
        add_text(cx, r, text_in(cx, record, f->text), true);
        sn_records_add(cx, r->records, r->end, true);
    } else {
        const char *names[] = {f->text, f->prompt, f->messages, NULL}, **next = names;
        for (int i = 0; i < 3; i++)
            if (names[i])
                *next++ = names[i];
        *next = NULL;
        sn_fail(cx, SN_ERR_FORMAT, "a record must be an object with the field %s",
                sn_join_names(cx, names));
    }
    sn_records_end(cx, r->records);
}

static void locate(sn_ctx *cx, const char *unit, int64_t number)
{
    char place[32];
    if (!sn_ok(cx) && sn_print(place, sizeof place, "%s %" PRId64, unit, number))
        sn_error_within(cx, place);
}

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && *at && strchr(" \t\r\n", *at))
        at++;
    return at;
}

static void read_lines(sn_ctx *cx, reader *r, const char *line, const char *end)
{
    sn_scope scope = sn_scope_open(cx);
    for (int64_t number = 1; line < end && sn_ok(cx); number++) {
        const char *newline = memchr(line, '\n', (size_t)sn_imin(end - line, LONGEST_LINE)),
                   *next = newline ? newline + 1 : end;
        line += sn_bom_length(line, next - line); /* on any line, for files get joined */
        if (SN_CHECK(cx, next - line <= LONGEST_LINE, SN_ERR_FORMAT,
                     "it is longer than the limit, %d MiB", LONGEST_LINE >> 20) &&
            skip_blanks(line, next) < next) {
            json_error_t error;
            json_t *record = json_loadb(line, (size_t)(next - line),
                                        JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
            if (SN_CHECK(cx, record, SN_ERR_FORMAT, "not valid JSON%s: %s",
                         memchr(line, '\r', (size_t)sn_imax(next - line - 2, 0))
                             ? " (a lone CR does not end a line)"
                             : "",
                         error.text))
                add_record(cx, r, record);
            json_decref(record);
        }
        locate(cx, "line", number);
        sn_scope_close(cx, scope);
        line = next;
    }
}

static void read_array(sn_ctx *cx, reader *r, const json_t *array)
{
    sn_scope scope = sn_scope_open(cx);
    for (size_t i = 0; i < json_array_size(array) && sn_ok(cx); i++) {
        add_record(cx, r, json_array_get(array, i));
        locate(cx, "record", (int64_t)i + 1);
        sn_scope_close(cx, scope);
    }
}

/* Once a field is named, only the kinds of record that were named are read; the rest stay NULL. */
static sn_records_opts name_fields(sn_records_opts o)
{
    if (!o.text && !o.prompt && !o.completion && !o.messages)
        return (sn_records_opts){o.seq, "text", "prompt", "completion", "messages"};
    if (o.prompt || o.completion) {
        o.prompt = o.prompt ? o.prompt : "prompt";
        o.completion = o.completion ? o.completion : "completion";
    }
    return o;
}

sn_records *sn_jsonl_read(sn_ctx *cx, const char *path, sn_records_codec codec, sn_records_opts o)
{
    sn_scope scope = sn_scope_open(cx);
    reader r = {.fields = name_fields(o),
                .chat = codec.chat,
                .tokenizer = codec.tokenizer,
                .end = codec.end_id,
                .records = sn_records_new(cx, o.seq)};
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file || !r.records)
        return sn_scope_keep(cx, scope, NULL);

    const char *end = file->bytes + file->size,
               *first = skip_blanks(file->bytes + sn_bom_length(file->bytes, file->size), end);
    sn_check_utf8(cx, file->bytes, file->size);
    if (first < end && *first == '[')
        read_array(cx, &r, sn_json_parse(cx, file->bytes, file->size));
    else
        read_lines(cx, &r, file->bytes, end);
    sn_release(r.opening);
    if (sn_records_count(r.records, SN_RECORDS_ALL) ==
        sn_records_count(r.records, SN_RECORDS_UNSCORED))
        sn_fail(cx, SN_ERR_FORMAT, "it has no record with a token to score in its first %" PRId64,
                o.seq);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, sn_ok(cx) ? r.records : NULL);
}
