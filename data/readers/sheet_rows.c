/* The rows of a CSV or TSV file, as fields named by its header. */
#include "base/utf8.h"
#include "data/csv.h"
#include "data/kinds.h"
#include "data/readers/record.h"

#include <string.h>
#include <strings.h>

#define MAX_ROWS_ABOVE_HEADER 20
#define BLANKS " \t\r\n"

/* The header */

static bool is_blank(const char *cell)
{
    return cell[strspn(cell, BLANKS)] == '\0';
}

static int64_t count_filled(const sn_csv *csv)
{
    int64_t count = 0;
    for (int64_t i = 0; i < csv->count; i++)
        if (!is_blank(sn_csv_field(csv, i)))
            count++;
    return count;
}

/* A heading is its field in any letter case, and with any space around it. */
static const char *field_name(sn_ctx *cx, const char *heading, const sn_reading *opts)
{
    heading += strspn(heading, BLANKS);
    size_t length = strlen(heading);
    while (length > 0 && strchr(BLANKS, heading[length - 1]))
        length--;
    char *name = sn_array(cx, (int64_t)length + 1, 1);
    if (!name)
        return "";
    for (size_t i = 0; i < length; i++) {
        char c = heading[i];
        name[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    }
    const char *const named[] = {opts->text,     opts->prompt, opts->completion,
                                 opts->messages, opts->pair,   opts->label};
    for (int i = 0; i < SN_LENGTH(named); i++)
        if (named[i] && strcasecmp(named[i], name) == 0)
            return named[i];
    return name;
}

typedef struct header {
    const char **names; /* [count] */
    int64_t count;
    json_t *keys;     /* an object of those names */
    json_t *problems; /* see sn_row */
    bool fits_a_shape;
} header;

static header header_of_row(sn_ctx *cx, const sn_csv *csv, const sn_reading *opts)
{
    header found = {.names = sn_array(cx, csv->count, sizeof(const char *)),
                    .count = csv->count,
                    .keys = sn_json_root(cx, json_object()),
                    .problems = sn_json_root(cx, json_object())};
    for (int64_t i = 0; i < csv->count && sn_ok(cx); i++) {
        const char *name = field_name(cx, sn_csv_field(csv, i), opts);
        found.names[i] = name;
        if (json_object_get(found.keys, name))
            sn_json_set(cx, found.problems, name, json_string("two columns have that name"));
        if (*name != '\0')
            sn_json_set(cx, found.keys, name, json_true());
    }
    return found;
}

/* The first row that names the columns of a shape, or else the widest. Below a row of several
 * cells, one word such as "text" is more likely a value than a heading. */
static header find_header(sn_ctx *cx, sn_csv *csv, const sn_reading *opts)
{
    header widest = {0};
    int64_t most_filled = 0;
    for (int rows = 0; rows <= MAX_ROWS_ABOVE_HEADER && sn_csv_next(cx, csv); rows++) {
        header found = header_of_row(cx, csv, opts);
        int known = sn_count_shape_keys(found.keys, opts);
        found.fits_a_shape = known > 1 || (known == 1 && most_filled <= 1);
        if (found.fits_a_shape)
            return found;
        if (count_filled(csv) > most_filled) {
            most_filled = count_filled(csv);
            widest = found;
        }
    }
    return widest;
}

/* As in "prompt, completion". Under any other header, a cell's first space is part of its words. */
static bool has_space_after_separators(const sn_csv *csv)
{
    for (int64_t i = 1; i < csv->count; i++)
        if (sn_csv_field(csv, i)[0] != ' ')
            return false;
    return csv->count > 1;
}

static sn_csv *open_sheet(sn_ctx *cx, const sn_mapping *file, const sn_reading *opts)
{
    sn_csv *csv = sn_csv_new(cx, file->bytes, file->size);
    if (csv && opts->format == SN_FORMAT_TSV)
        csv->separator = '\t';
    return csv;
}

bool sn_sheet_has_records(sn_ctx *cx, const char *path, sn_reading opts)
{
    if (!sn_ok(cx))
        return false;
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = sn_map_path(cx, path);
    bool has_records = false;
    if (file && !sn_check_utf8(cx, file->bytes, file->size))
        sn_error_within(cx, path);
    if (file && sn_ok(cx)) {
        sn_csv *csv = open_sheet(cx, file, &opts);
        has_records = csv && find_header(cx, csv, &opts).fits_a_shape;
        if (sn_error(cx) == SN_ERR_FORMAT) /* it is not even CSV */
            sn_error_clear(cx);
    }
    sn_scope_close(cx, scope);
    return has_records;
}

/* The rows below it */

/* Joined files repeat their header. */
static bool repeats_header(sn_ctx *cx, const sn_csv *csv, const header *head,
                           const sn_reading *opts)
{
    for (int64_t i = 0; i < sn_imin(csv->count, head->count); i++) {
        const char *cell = sn_csv_field(csv, i);
        cell += sn_bom_length(cell, (int64_t)strlen(cell));
        if (strcmp(field_name(cx, cell, opts), head->names[i]) != 0)
            return false;
    }
    return true;
}

/* The lines within a cell end as those of its file do. */
static void unify_line_ends(char *cell)
{
    char *to = cell;
    for (const char *from = cell; *from != '\0'; from++) {
        if (from[0] == '\r' && from[1] == '\n')
            continue;
        *to = (char)(*from == '\r' ? '\n' : *from);
        to++;
    }
    *to = '\0';
}

static sn_row row_of(sn_ctx *cx, const sn_csv *csv, const header *head)
{
    sn_row row = {.fields = sn_json_root(cx, json_object()),
                  .problems = head->problems,
                  .columns = head->keys,
                  .is_of_sheet = true};
    for (int64_t i = 0; i < csv->count; i++) {
        char *cell = sn_csv_field(csv, i);
        if (is_blank(cell))
            continue;
        if (i >= head->count) {
            sn_fail(cx, SN_ERR_FORMAT,
                    "it has %" PRId64 " cells, but the header only %" PRId64
                    "; a cell with a separator in it needs quotes",
                    csv->count, head->count);
            break;
        }
        unify_line_ends(cell);
        const char *name = head->names[i];
        if (*name == '\0')
            name = sn_format(cx, "column %" PRId64, i + 1);
        sn_json_set(cx, row.fields, name, sn_json_string(cx, cell));
    }
    return row;
}

void sn_read_sheet_rows(sn_ctx *cx, const sn_mapping *file, const sn_reading *opts,
                        sn_row_function *take, void *state)
{
    sn_csv *csv = open_sheet(cx, file, opts);
    if (!csv)
        return;
    header head = find_header(cx, csv, opts);
    if (!head.fits_a_shape) {
        if (head.keys)
            sn_refuse_shape(cx, head.keys, opts, "column");
        return;
    }
    csv->is_spaced = has_space_after_separators(csv);
    if (csv->is_spaced)
        sn_notice(cx, "note: the header has a space after each separator, so that space is dropped "
                      "from the other rows too; quotes keep one");
    sn_scope scope = sn_scope_open(cx);
    int64_t skipped = 0;
    int64_t skipped_within = 0; /* before the last row that is taken */
    while (sn_csv_next(cx, csv)) {
        if (count_filled(csv) == 0 || repeats_header(cx, csv, &head, opts)) {
            skipped++;
        } else {
            skipped_within = skipped;
            sn_row row = row_of(cx, csv, &head);
            if (sn_ok(cx))
                take(cx, state, &row);
        }
        sn_error_at(cx, "line", csv->line);
        sn_scope_close(cx, scope);
    }
    if (opts->prompts_only && skipped_within > 0)
        sn_notice(cx, "note: the answers skip %s, empty or repeating the header",
                  sn_counted(cx, skipped_within, "row"));
}
