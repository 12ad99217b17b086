/* A file of records, from its bytes through its rows to each record. */
#include "base/lines.h"
#include "base/utf8.h"
#include "data/kinds.h"
#include "data/readers/record.h"

#define MAX_UNREAD_NAMES 64

typedef struct file_reader {
    sn_shaping how;
    bool as_in_1_0;
    sn_record_function *take;
    void *state;
    sn_findings found;
} file_reader;

void sn_error_at(sn_ctx *cx, const char *unit, int64_t number)
{
    if (sn_ok(cx))
        return;
    char place[48];
    sn_print(place, sizeof place, "%s %" PRId64, unit, number);
    sn_error_within(cx, place);
}

json_t *sn_take_field(sn_ctx *cx, sn_row *row, const char *key)
{
    const char *problem = json_string_value(json_object_get(row->problems, key));
    if (problem)
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\": %s", key, problem);
    json_t *value = json_object_get(row->fields, key);
    value = value && !json_is_null(value) ? sn_json_root(cx, json_incref(value)) : NULL;
    json_object_del(row->fields, key);
    return value;
}

static void note_unread(sn_ctx *cx, json_t *unread, json_t *fields)
{
    for (void *at = json_object_iter(fields); at; at = json_object_iter_next(fields, at)) {
        const json_t *value = json_object_iter_value(at);
        if (!json_is_null(value) && json_object_size(unread) < MAX_UNREAD_NAMES)
            sn_json_set(cx, unread, json_object_iter_key(at), json_true());
    }
}

static void take_row(sn_ctx *cx, void *state, sn_row *row)
{
    file_reader *reader = state;
    if (reader->as_in_1_0)
        sn_narrow_to_1_0(cx, row, &reader->how.opts);
    sn_parsed_record record = sn_record_of_row(cx, row, &reader->how);
    if (!sn_ok(cx))
        return;
    sn_findings *found = &reader->found;
    found->rows++;
    if (record.had_rejected)
        found->preferences++;
    if (record.kind == SN_RECORD_REJECTED)
        found->rejected++;
    if (record.kind == SN_RECORD_INCOMPLETE) {
        found->incomplete++;
    } else {
        sn_json_set(cx, found->shapes, record.shape, json_true());
        note_unread(cx, found->unread, row->fields);
    }
    reader->take(cx, reader->state, &record);
}

static void read_text_rows(sn_ctx *cx, const sn_mapping *file, file_reader *reader)
{
    sn_scope scope = sn_scope_open(cx);
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    while (sn_ok(cx) && sn_next_line(&lines)) {
        if (sn_line_is_blank(&lines) && !reader->how.opts.labelled) /* results keep their lines */
            continue;
        sn_row row = {.fields = sn_json_root(cx, json_object())};
        sn_json_set(cx, row.fields, "text", sn_json_bytes(cx, lines.text, lines.length));
        take_row(cx, reader, &row);
        sn_error_at(cx, "line", lines.number);
        sn_scope_close(cx, scope);
    }
}

sn_findings sn_read_records(sn_ctx *cx, const char *path, sn_records_codec codec, sn_reading opts,
                            sn_record_function *take, void *state)
{
    if (opts.format == SN_FORMAT_DEFAULT)
        opts.format = sn_sheet_format(path);
    file_reader reader = {.how = {.opts = opts, .has_template = codec.chat != NULL},
                          .as_in_1_0 = codec.as_in_1_0,
                          .take = take,
                          .state = state,
                          .found = {.shapes = sn_json_root(cx, json_object()),
                                    .unread = sn_json_root(cx, json_object())}};
    const sn_mapping *file = sn_map_path(cx, path);
    if (!file)
        return reader.found;
    if (sn_check_data_present(cx, file) && sn_check_utf8(cx, file->bytes, file->size)) {
        if (opts.format == SN_FORMAT_CSV || opts.format == SN_FORMAT_TSV)
            sn_read_sheet_rows(cx, file, &opts, take_row, &reader);
        else if (opts.format == SN_FORMAT_TEXT)
            read_text_rows(cx, file, &reader);
        else
            sn_read_json_rows(cx, file, &opts, take_row, &reader);
    }
    if (reader.found.rows == 0)
        sn_fail(cx, SN_ERR_FORMAT, "it is empty: it has no record");
    sn_error_within(cx, path);
    return reader.found;
}

const char *sn_unread_remark(sn_ctx *cx, const sn_findings *found)
{
    if (json_object_size(found->unread) == 0)
        return "";
    return sn_format(cx, "; fields not read: %s", sn_list_keys(cx, found->unread));
}

sn_chat sn_chat_of_record(sn_ctx *cx, const sn_parsed_record *record, sn_records_codec codec)
{
    size_t count = json_array_size(record->messages);
    bool *is_given = NULL;
    for (size_t i = 0; i < count; i++) {
        json_t *message = json_array_get(record->messages, i);
        bool was_marked = json_object_del(message, SN_IS_GIVEN) == 0;
        if (!was_marked || !sn_has_role(message, "assistant"))
            continue;
        if (!is_given)
            is_given = sn_array(cx, (int64_t)count, sizeof *is_given);
        if (is_given)
            is_given[i] = true;
    }
    sn_check_chat_template(cx, codec.chat);
    return (sn_chat){.template = codec.chat,
                     .messages = record->messages,
                     .tools = record->tools,
                     .date = codec.date,
                     .is_given = is_given};
}
