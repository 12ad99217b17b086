/* metrics.csv, laid out as Lightning's: sorted columns with `step` among them, empty cells for what
 * a step lacks, and CRLF. A new metric means writing the file again with a wider header. */
#include "base/lines.h"
#include "base/mapping.h"
#include "base/temp_file.h"
#include "base/utf8.h"
#include "callbacks/log_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#define FILE_NAME "metrics.csv"

/* A cell as it stands in the file, with its quotes; or the cells that are left of a line. */
typedef struct span {
    const char *text;
    int64_t length;
} span;

static span span_of(const char *text)
{
    return (span){.text = text, .length = (int64_t)strlen(text)};
}

/* Moves to the next line, unless that was cut short. */
static bool next_row(sn_lines *lines, span *row)
{
    if (!sn_next_line(lines) || !lines->terminated)
        return false;
    *row = (span){.text = lines->text, .length = lines->length};
    return true;
}

/* Takes the next cell, and its comma, off the front of a row. */
static span take_cell(span *row)
{
    span cell = {.text = row->text};
    bool quoted = false;
    while (cell.length < row->length && (quoted || cell.text[cell.length] != ',')) {
        if (cell.text[cell.length] == '"')
            quoted = !quoted;
        cell.length++;
    }
    int64_t taken = sn_imin(cell.length + 1, row->length);
    row->text += taken;
    row->length -= taken;
    return cell;
}

/* cells: [count] */
static void append_row(sn_ctx *cx, sn_buffer *out, const span *cells, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (i > 0)
            sn_append_bytes(cx, out, ",", 1);
        if (cells[i].length > 0)
            sn_append_bytes(cx, out, cells[i].text, cells[i].length);
    }
    sn_append_bytes(cx, out, "\r\n", 2);
}

/* A name as a cell. One that starts like a formula gets an apostrophe, or a spreadsheet would run
 * it. */
static const char *heading_of(sn_ctx *cx, const char *name)
{
    name = sn_printable(cx, name);
    bool like_formula = strchr("=+-@", *name) != NULL;
    if (!like_formula && !strpbrk(name, ",\""))
        return name;
    sn_buffer *cell = sn_buffer_new(cx);
    sn_append(cx, cell, "\"%s", like_formula ? "'" : "");
    for (const char *at = name; *at; at++) {
        if (*at == '"')
            sn_append(cx, cell, "\"");
        sn_append_bytes(cx, cell, at, 1);
    }
    sn_append(cx, cell, "\"");
    return cell ? cell->text : "";
}

/* Opening */

static void read_header(sn_ctx *cx, sn_log_file *log, span header)
{
    for (int64_t column = 0; header.length > 0; column++) {
        span cell = take_cell(&header);
        const char *heading = sn_format(cx, "%.*s", (int)cell.length, cell.text);
        sn_dict_set_int(cx, log->columns, heading, column);
    }
    if (!sn_dict_kind(log->columns, "step"))
        sn_fail(cx, SN_ERR_FORMAT, "%s: it has no column \"step\"; move it away to go on",
                log->file->path);
}

static bool is_later(span row, int64_t step_column, int64_t step)
{
    for (int64_t i = 0; i < step_column; i++)
        take_cell(&row);
    return row.length > 0 && strtoll(row.text, NULL, 10) > step;
}

/* Reads the columns, and returns the size of the header and the whole rows up to that step. */
static int64_t read_through(sn_ctx *cx, sn_log_file *log, const sn_mapping *file, int64_t step)
{
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    span row;
    if (!next_row(&lines, &row))
        return 0;
    read_header(cx, log, row);
    int64_t step_column = sn_dict_int(cx, log->columns, "step");
    int64_t size = lines.next - file->bytes;
    while (next_row(&lines, &row) && !is_later(row, step_column, step))
        size = lines.next - file->bytes;
    return size;
}

static void open_log(sn_ctx *cx, void *state, sn_trainer *trainer, int64_t step)
{
    sn_log_file *log = state;
    sn_open_log_file(cx, log, trainer, FILE_NAME);
    SN_HOLD(log->columns, sn_dict_new(cx));
    const sn_mapping *old = sn_map_file(cx, log->file);
    if (!old)
        return;
    int64_t size = step > 0 ? read_through(cx, log, old, step) : 0;
    if (sn_ok(cx) && size < old->size)
        sn_file_truncate(cx, log->file, size);
}

/* Widening */

/* The old columns and the new headings, sorted, each once. headings: [count] */
static sn_dict *merge_columns(sn_ctx *cx, const sn_dict *old, const char *const *headings,
                              int64_t count)
{
    int64_t total = count + sn_dict_count(old);
    const char **all = sn_array(cx, total, sizeof *all);
    if (!all)
        return NULL;
    for (int64_t i = 0; i < total; i++)
        all[i] = i < count ? headings[i] : sn_dict_name(old, i - count);
    sn_sort_names(all, total);

    sn_dict *columns = sn_dict_new(cx);
    for (int64_t i = 0; i < total; i++)
        if (!sn_dict_kind(columns, all[i]))
            sn_dict_set_int(cx, columns, all[i], sn_dict_count(columns));
    return columns;
}

static void write_header(sn_ctx *cx, const sn_dict *columns, sn_temp_file *wider)
{
    int64_t count = sn_dict_count(columns);
    span *cells = sn_array(cx, count, sizeof *cells);
    sn_buffer *text = sn_buffer_new(cx);
    if (!cells || !text)
        return;
    for (int64_t i = 0; i < count; i++)
        cells[i] = span_of(sn_dict_name(columns, i));
    append_row(cx, text, cells, count);
    sn_temp_file_write(cx, wider, text->text, text->length);
}

/* Copies the log's rows, with each cell moved to its place among the new columns. */
static void copy_rows(sn_ctx *cx, const sn_log_file *log, const sn_dict *columns,
                      sn_temp_file *wider)
{
    const sn_mapping *old = sn_map_file(cx, log->file);
    span *cells = sn_array(cx, sn_dict_count(columns), sizeof *cells);
    sn_buffer *text = sn_buffer_new(cx);
    if (!old || !cells || !text)
        return;
    sn_lines lines = sn_lines_of(old->bytes, old->size);
    sn_next_line(&lines); /* the old header */
    span row;
    while (next_row(&lines, &row) && sn_ok(cx)) {
        for (int64_t i = 0; i < sn_dict_count(log->columns); i++) {
            int64_t column = sn_dict_int(cx, columns, sn_dict_name(log->columns, i));
            cells[column] = take_cell(&row);
        }
        text->length = 0;
        append_row(cx, text, cells, sn_dict_count(columns));
        sn_temp_file_write(cx, wider, text->text, text->length);
    }
}

/* Replaces the file by one that has a column for each of these headings too. headings: [count] */
static void widen(sn_ctx *cx, sn_log_file *log, const char *const *headings, int64_t count)
{
    sn_trainer_claim(cx, log->trainer, log->folder);
    sn_dict *columns = merge_columns(cx, log->columns, headings, count);
    const char *path = sn_path(cx, log->folder, FILE_NAME);
    sn_temp_file *wider = sn_temp_file_new(cx, path);
    if (!wider)
        return;
    write_header(cx, columns, wider);
    copy_rows(cx, log, columns, wider);
    sn_temp_file_commit(cx, wider);
    SN_HOLD(log->file, sn_file_open(cx, path, O_RDWR | O_APPEND));
    SN_HOLD(log->columns, columns);
}

/* Logging */

static bool has_columns(const sn_log_file *log, const char *const *headings, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (!sn_dict_kind(log->columns, headings[i]))
            return false;
    return true;
}

static void write_row(sn_ctx *cx, void *state, int64_t step, const sn_dict *metrics)
{
    sn_log_file *log = state;
    int64_t count = sn_dict_count(metrics) + 1; /* and the step, which comes last */
    const char **headings = sn_array(cx, count, sizeof *headings);
    sn_digits *values = sn_array(cx, count, sizeof *values);
    if (!headings || !values)
        return;
    for (int64_t i = 0; i < count - 1; i++) {
        const char *name = sn_dict_name(metrics, i);
        headings[i] = heading_of(cx, name);
        values[i] = sn_real_digits(sn_dict_real(cx, metrics, name));
    }
    headings[count - 1] = "step";
    values[count - 1] = sn_real_digits((double)step);
    if (!has_columns(log, headings, count))
        widen(cx, log, headings, count);

    span *cells = sn_array(cx, sn_dict_count(log->columns), sizeof *cells);
    sn_buffer *text = sn_buffer_new(cx);
    if (!cells || !text)
        return;
    for (int64_t i = 0; i < count; i++)
        cells[sn_dict_int(cx, log->columns, headings[i])] = span_of(values[i].text);
    append_row(cx, text, cells, sn_dict_count(log->columns));
    sn_file_write(cx, log->file, text->text, text->length);
}

sn_callback *sn_csv_logger_new(sn_ctx *cx, const char *dir)
{
    return sn_file_logger_new(cx, dir, (sn_logger_class){.open = open_log, .log = write_row});
}
