/* metrics.csv, laid out as Lightning's: sorted columns with `step` among them, empty cells for what
 * a step lacks, and CRLF. A new metric means writing the file again with a wider header. */
#include "base/mapping.h"
#include "base/temp_file.h"
#include "base/utf8.h"
#include "callbacks/shared.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define FILE_NAME "metrics.csv"

/* A name as a cell. A spreadsheet would run one that starts like a formula. */
static const char *heading_of(sn_ctx *cx, const char *name)
{
    name = sn_printable(cx, name);
    if (!strchr("=+-@", *name) && !strpbrk(name, ",\""))
        return name;
    sn_buffer *cell = sn_buffer_new(cx);
    sn_append(cx, cell, "\"%s", strchr("=+-@", *name) ? "'" : "");
    for (; *name; name++)
        sn_append(cx, cell, "%c%s", *name, *name == '"' ? "\"" : "");
    sn_append(cx, cell, "\"");
    return cell ? cell->text : "";
}

typedef struct cursor {
    const char *at, *end;
} cursor;

/* Takes the next whole line, without its ending. */
static bool next_line(cursor *file, cursor *line)
{
    const char *newline = memchr(file->at, '\n', (size_t)(file->end - file->at));
    if (!newline)
        return false;
    *line = (cursor){file->at, newline - (newline > file->at && newline[-1] == '\r')};
    file->at = newline + 1;
    return true;
}

static cursor next_cell(cursor *line)
{
    cursor cell = {line->at, line->at};
    for (bool quoted = false; cell.end < line->end && (quoted || *cell.end != ','); cell.end++)
        quoted ^= *cell.end == '"';
    line->at = cell.end + (cell.end < line->end);
    return cell;
}

static int64_t column_of(sn_ctx *cx, const sn_dict *columns, const char *heading)
{
    return sn_dict_kind(columns, heading) ? sn_dict_int(cx, columns, heading) : -1;
}

static void append_row(sn_ctx *cx, sn_buffer *out, const cursor *cells, int64_t count)
{
    for (int64_t i = 0; cells && i < count; i++) {
        sn_append_bytes(cx, out, ",", i > 0);
        sn_append_bytes(cx, out, cells[i].at, cells[i].at ? cells[i].end - cells[i].at : 0);
    }
    sn_append_bytes(cx, out, "\r\n", 2);
}

static void open_log(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step)
{
    sn_log_file *log = state;
    sn_open_log_file(cx, log, trainer, FILE_NAME);
    SN_HOLD(log->columns, sn_dict_new(cx));
    const sn_mapping *old = sn_map_file(cx, log->file);
    if (!old)
        return;
    cursor file = {old->bytes + sn_bom_length(old->bytes, old->size), old->bytes + old->size}, line;
    const char *kept = old->bytes;
    if (step > 0 && next_line(&file, &line)) {
        for (int64_t i = 0; line.at < line.end; i++) {
            cursor cell = next_cell(&line);
            sn_dict_set_int(cx, log->columns,
                            sn_format(cx, "%.*s", (int)(cell.end - cell.at), cell.at), i);
        }
        int64_t step_column = column_of(cx, log->columns, "step");
        if (step_column < 0)
            sn_fail(cx, SN_ERR_FORMAT, "%s: it has no column \"step\"; move it away to go on",
                    log->file->path);
        for (kept = file.at; next_line(&file, &line); kept = file.at) {
            for (int64_t i = 0; i < step_column; i++)
                next_cell(&line);
            if (line.at < line.end && strtoll(line.at, NULL, 10) > step)
                break;
        }
    }
    if (kept < file.end)
        sn_file_truncate(cx, log->file, kept - old->bytes);
}

static void copy_rows(sn_ctx *cx, const sn_log_file *log, const sn_dict *columns,
                      sn_temp_file *draft)
{
    const sn_mapping *old = sn_map_file(cx, log->file);
    cursor *cells = sn_array(cx, sn_dict_count(columns), sizeof *cells), line;
    sn_buffer *row = sn_buffer_new(cx);
    if (!row)
        return;
    cursor file = {old->bytes, old->bytes + old->size};
    for (next_line(&file, &line); next_line(&file, &line) && sn_ok(cx); row->length = 0) {
        for (int64_t i = 0; i < sn_dict_count(log->columns); i++)
            cells[sn_dict_int(cx, columns, sn_dict_name(log->columns, i))] = next_cell(&line);
        append_row(cx, row, cells, sn_dict_count(columns));
        sn_temp_file_write(cx, draft, row->text, row->length);
    }
}

/* `headings` has room for those that the file has already. */
static void widen(sn_ctx *cx, sn_log_file *log, const char **headings, int64_t count)
{
    for (int64_t i = 0; i < sn_dict_count(log->columns); i++)
        headings[count++] = sn_dict_name(log->columns, i);
    sn_sort_names(headings, count);
    sn_dict *columns = sn_dict_new(cx);
    sn_buffer *header = sn_buffer_new(cx);
    for (int64_t i = 0; i < count; i++)
        if (!sn_dict_kind(columns, headings[i])) {
            sn_append(cx, header, "%s%s", i ? "," : "", headings[i]);
            sn_dict_set_int(cx, columns, headings[i], sn_dict_count(columns));
        }
    sn_append(cx, header, "\r\n");

    const char *path = sn_path(cx, log->folder, FILE_NAME);
    sn_temp_file *draft = sn_temp_file_new(cx, path);
    if (!draft)
        return;
    sn_temp_file_write(cx, draft, header->text, header->length);
    copy_rows(cx, log, columns, draft);
    sn_temp_file_commit(cx, draft);
    SN_HOLD(log->file, sn_file_open(cx, path, O_RDWR | O_APPEND));
    SN_HOLD(log->columns, columns);
}

static void write_row(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics)
{
    sn_log_file *log = state;
    int64_t count = sn_dict_count(metrics) + 1;
    const char **headings = sn_array(cx, 2 * count + sn_dict_count(log->columns), sizeof *headings);
    sn_digits *values = sn_array(cx, count, sizeof *values);
    bool known = true;
    for (int64_t i = 0; values && i < count; i++) {
        const char *name = sn_dict_name(metrics, i);
        headings[i] = headings[count + i] = name ? heading_of(cx, name) : "step";
        values[i] = sn_real_digits(name ? sn_dict_real(cx, metrics, name) : (double)step);
        known &= sn_dict_kind(log->columns, headings[i]) != SN_KIND_ABSENT;
    }
    if (!known)
        widen(cx, log, headings + count, count);

    cursor *cells = sn_array(cx, sn_dict_count(log->columns), sizeof *cells);
    sn_buffer *row = sn_buffer_new(cx);
    if (!row || !values)
        return;
    for (int64_t i = 0; i < count; i++)
        cells[sn_dict_int(cx, log->columns, headings[i])] =
            (cursor){values[i].text, strchr(values[i].text, '\0')};
    append_row(cx, row, cells, sn_dict_count(log->columns));
    sn_file_write(cx, log->file, row->text, row->length);
}

sn_callback *sn_csv_logger_new(sn_ctx *cx, const char *dir)
{
    return sn_file_logger_new(cx, dir, (sn_logger_class){.open = open_log, .log = write_row});
}
