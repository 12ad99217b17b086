/* From a file of JSON records, one on each line or all in one array, to a model's ids. */
#include "data/jsonl.h"

#include "base/json.h"
#include "base/lines.h"
#include "base/mapping.h"
#include "base/utf8.h"
#include "data/kinds.h"
#include "data/records.h"
#include "text/tokenizer.h"

#include <string.h>

#define LONGEST_LINE_MIB 16
#define LONGEST_LINE ((int64_t)LONGEST_LINE_MIB << 20)

typedef struct record_reader {
    sn_records_opts fields; /* a name is NULL if that kind of record is not read */
    sn_records_codec codec;
    sn_records *records;
} record_reader;

/* One record */

/* A field that must be a string; "" if it is not. */
static const char *text_in(sn_ctx *cx, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (!json_is_string(value)) {
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" must be a string, but is %s", key, sn_json_kind(value));
        return "";
    }
    const char *text = json_string_value(value);
    if (strlen(text) != json_string_length(value))
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" has a NUL character", key);
    return text;
}

/* A text is a completion with no prompt. The completion goes on from the prompt, so a tokenizer
 * that puts a space before a text puts none between them. */
static void add_pair(sn_ctx *cx, const record_reader *reader, const char *prompt,
                     const char *completion)
{
    const sn_tokenizer *tokenizer = reader->codec.tokenizer;
    int64_t prompt_length = (int64_t)strlen(prompt);
    int64_t completion_length = (int64_t)strlen(completion);
    sn_encoder *enc = sn_encoder_new(cx, tokenizer, prompt_length + completion_length);
    sn_tensor *given = sn_encode_part(enc, prompt, prompt_length, NULL);
    sn_tensor *scored = sn_encode_part(enc, completion, completion_length, NULL);
    if (prompt_length > 0)
        given = sn_with_start(cx, tokenizer, given);
    else
        scored = sn_with_start(cx, tokenizer, scored);
    sn_records_add(cx, reader->records, given, false);
    sn_records_add(cx, reader->records, scored, true);
    sn_records_add(cx, reader->records, reader->codec.end_id, true);
}

static void add_chat_part(sn_ctx *cx, void *records, sn_tensor *ids, bool is_answer)
{
    sn_records_add(cx, records, ids, is_answer);
}

static void add_chat(sn_ctx *cx, const record_reader *reader, const json_t *record)
{
    const json_t *tools = json_object_get(record, "tools");
    sn_chat chat = {.template = reader->codec.chat,
                    .messages = json_object_get(record, reader->fields.messages),
                    .tools = json_is_array(tools) ? tools : NULL,
                    .date = reader->codec.date};
    sn_check_chat_template(cx, chat.template);
    if (json_array_size(chat.messages) == 0)
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" must be an array of messages", reader->fields.messages);
    for (size_t i = 0; i < json_array_size(chat.messages); i++) {
        const json_t *message = json_array_get(chat.messages, i);
        const char *role = text_in(cx, message, "role");
        text_in(cx, message, "content");
        sn_check_role(cx, SN_ERR_FORMAT, role);
    }
    sn_encode_chat(cx, reader->codec.tokenizer, chat, add_chat_part, reader->records);
}

static void refuse_record(sn_ctx *cx, const sn_records_opts *fields)
{
    const char *const kinds[] = {fields->text, fields->prompt, fields->messages};
    const char *wanted[SN_LENGTH(kinds) + 1] = {NULL};
    int count = 0;
    for (int i = 0; i < SN_LENGTH(kinds); i++)
        if (kinds[i])
            wanted[count++] = kinds[i];
    sn_fail(cx, SN_ERR_FORMAT,
            "a record must be an object with the field %s; --text-field, --prompt-field, "
            "--completion-field and --messages-field name others",
            sn_join_names(cx, wanted));
}

static bool has_field(const json_t *record, const char *name)
{
    return name && json_object_get(record, name);
}

static void add_record(sn_ctx *cx, const record_reader *reader, const json_t *record)
{
    const sn_records_opts *fields = &reader->fields;
    if (has_field(record, fields->messages)) {
        add_chat(cx, reader, record);
    } else if (has_field(record, fields->prompt) || has_field(record, fields->completion)) {
        const char *prompt = text_in(cx, record, fields->prompt);
        add_pair(cx, reader, prompt, text_in(cx, record, fields->completion));
    } else if (has_field(record, fields->text)) {
        add_pair(cx, reader, "", text_in(cx, record, fields->text));
    } else {
        refuse_record(cx, fields);
    }
    sn_records_end(cx, reader->records);
}

/* The file */

/* Puts "line 3: " or the like before an error, if one is held. */
static void locate_error(sn_ctx *cx, const char *unit, int64_t number)
{
    if (sn_ok(cx))
        return;
    char place[32];
    sn_print(place, sizeof place, "%s %" PRId64, unit, number);
    sn_error_within(cx, place);
}

/* Any line may start with one, for files get joined. */
static void skip_byte_order_mark(sn_lines *line)
{
    int64_t mark = sn_bom_length(line->text, line->length);
    line->text += mark;
    line->length -= mark;
}

static void read_line(sn_ctx *cx, const record_reader *reader, const sn_lines *line)
{
    if (line->length > LONGEST_LINE) {
        sn_fail(cx, SN_ERR_FORMAT, "it is longer than the limit, %d MiB", LONGEST_LINE_MIB);
        return;
    }
    if (sn_line_is_blank(line))
        return;

    size_t length = (size_t)line->length;
    json_error_t error;
    json_t *record = sn_json_load(cx, line->text, line->length, &error);
    if (!record) {
        bool has_lone_cr = memchr(line->text, '\r', length) != NULL;
        const char *hint = has_lone_cr ? " (a lone CR does not end a line)" : "";
        sn_fail(cx, SN_ERR_FORMAT, "not valid JSON%s: %s", hint, error.text);
        return;
    }
    add_record(cx, reader, record);
    json_decref(record);
}

static void read_lines(sn_ctx *cx, const record_reader *reader, const sn_mapping *file)
{
    sn_scope scope = sn_scope_open(cx);
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    while (sn_ok(cx) && sn_next_line(&lines)) {
        skip_byte_order_mark(&lines);
        read_line(cx, reader, &lines);
        locate_error(cx, "line", lines.number);
        sn_scope_close(cx, scope);
    }
}

static void read_array(sn_ctx *cx, const record_reader *reader, const sn_mapping *file)
{
    const json_t *array = sn_json_parse(cx, file->bytes, file->size);
    sn_scope scope = sn_scope_open(cx);
    for (size_t i = 0; i < json_array_size(array) && sn_ok(cx); i++) {
        add_record(cx, reader, json_array_get(array, i));
        locate_error(cx, "record", (int64_t)i + 1);
        sn_scope_close(cx, scope);
    }
}

static bool starts_an_array(const sn_mapping *file)
{
    for (int64_t i = sn_bom_length(file->bytes, file->size); i < file->size; i++) {
        char c = file->bytes[i];
        if (c != ' ' && c != '\t' && c != '\r' && c != '\n')
            return c == '[';
    }
    return false;
}

/* Once a field is named, only the kinds of record that were named are read; the rest stay NULL. */
static sn_records_opts with_default_fields(sn_records_opts opts)
{
    bool names_a_pair = opts.prompt || opts.completion;
    bool names_any = opts.text || opts.messages || names_a_pair;
    if (!names_any) {
        opts.text = "text";
        opts.messages = "messages";
    }
    if (!names_any || names_a_pair) {
        opts.prompt = opts.prompt ? opts.prompt : "prompt";
        opts.completion = opts.completion ? opts.completion : "completion";
    }
    return opts;
}

sn_records *sn_jsonl_read(sn_ctx *cx, const char *path, sn_records_codec codec,
                          sn_records_opts opts)
{
    sn_scope scope = sn_scope_open(cx);
    sn_records *records = sn_records_new(cx, opts.seq);
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return sn_scope_keep(cx, scope, NULL);

    record_reader reader = {
        .fields = with_default_fields(opts),
        .codec = codec,
        .records = records,
    };
    sn_check_data_present(cx, file);
    if (starts_an_array(file))
        read_array(cx, &reader, file);
    else if (sn_check_utf8(cx, file->bytes, file->size))
        read_lines(cx, &reader, file);

    int64_t all = sn_records_count(records, SN_RECORDS_ALL);
    if (all == 0)
        sn_fail(cx, SN_ERR_FORMAT, "it is empty: it has no record");
    else if (sn_records_count(records, SN_RECORDS_UNSCORED) == all)
        sn_fail(cx, SN_ERR_FORMAT,
                "it has no record with a token to score in its first %" PRId64 "%s", opts.seq,
                sn_records_count(records, SN_RECORDS_CUT) > 0
                    ? "; give a larger --seq, or shorter prompts"
                    : "");
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, records);
}
