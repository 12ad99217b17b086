/* A table of numbers from a sheet that was saved as text.
 *
 * The header is found in a sample of the file. A survey of the rows below it then checks their
 * shape, and learns which columns hold numbers and what their decimal mark is. A last pass reads
 * the values. Wherever the file could mean two things, it is an error or a notice. */
#include "data/csv.h"
#include "data/numeral.h"
#include "data/table.h"

#include <math.h>
#include <string.h>

#define BLANKS " \t"
#define LEFT_OUT_SHOWN 8

/* The decimal marks that some cells leave no doubt of. */
typedef struct marks {
    bool point, comma;
} marks;

typedef struct column_survey {
    bool has_numbers;
    marks marks;
    const char *first_ambiguous; /* a number such as 1.234, quoted; or NULL */
    const char *first_text;      /* the first cell that is not empty, quoted; or NULL */
} column_survey;

typedef struct sheet {
    sn_csv *csv;
    const char *const *wanted; /* or NULL */

    int64_t header_line;
    int64_t lines_above; /* records over the header that are not empty */
    int64_t width;       /* of the header */
    const char **header; /* [width], and then NULL */

    int64_t rows;
    int64_t empty_rows; /* between those */
    int64_t first_empty_line;
    marks marks;            /* of the whole file */
    column_survey *columns; /* [width] */
} sheet;

/* Records */

/* A field of the current record, without the blanks around it. */
static char *cell(sn_csv *csv, int64_t index)
{
    char *text = sn_csv_field(csv, index);
    text += strspn(text, BLANKS);
    size_t length = strlen(text);
    while (length > 0 && strchr(BLANKS, text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

/* The current record's fields up to the last that is not empty. */
static int64_t record_width(sn_csv *csv)
{
    int64_t width = csv->count;
    while (width > 0 && *cell(csv, width - 1) == '\0')
        width--;
    return width;
}

/* Its first cell that is a number, or NULL. */
static const char *first_number(sn_csv *csv)
{
    for (int64_t i = 0; i < csv->count; i++)
        if (sn_numeral_of(cell(csv, i)).kind != SN_NO_NUMERAL)
            return cell(csv, i);
    return NULL;
}

static bool has_cell(sn_csv *csv, const char *name)
{
    for (int64_t i = 0; i < csv->count; i++)
        if (sn_same_name(cell(csv, i), name))
            return true;
    return false;
}

/* The header */

/* The commonest width among the records of the sample that have a number, and at least 1. */
static int64_t usual_width(sn_ctx *cx, sn_csv *csv)
{
    sn_csv_place start = csv->next;
    int64_t widths[SN_CSV_SAMPLE];
    int64_t count = 0;
    for (int i = 0; i < SN_CSV_SAMPLE && sn_csv_next(cx, csv); i++) {
        if (first_number(csv)) {
            widths[count] = record_width(csv);
            count++;
        }
    }
    csv->next = start;
    int64_t times;
    return sn_imax(sn_commonest(widths, count, &times), 1);
}

/* Moves to the first record that is as wide as the rows, which a title is not. If `name` is given,
 * it passes those without that name too, such as a row of groups, but never a row of data. */
static bool move_to_header(sn_ctx *cx, sheet *s, int64_t min_width, const char *name)
{
    s->lines_above = 0;
    while (sn_csv_next(cx, s->csv)) {
        int64_t width = record_width(s->csv);
        if (width >= min_width && (!name || has_cell(s->csv, name)))
            return true;
        if (width >= min_width && first_number(s->csv))
            return false;
        if (width > 0)
            s->lines_above++;
    }
    return false;
}

/* A record with a number is a header only on the word of a caller, who has named one of its cells.
 */
static bool find_header(sn_ctx *cx, sheet *s)
{
    sn_csv_place start = s->csv->next;
    int64_t min_width = usual_width(cx, s->csv);
    if (s->wanted && move_to_header(cx, s, min_width, s->wanted[0]))
        return true;

    s->csv->next = start;
    if (!move_to_header(cx, s, min_width, NULL))
        return SN_CHECK(cx, false, SN_ERR_FORMAT, "it is empty");
    const char *number = first_number(s->csv);
    if (!number)
        return true;
    const char *advice = "add one, or if this is the header, name the columns to read";
    if (s->wanted)
        advice = sn_format(cx, "no column is named %s", sn_quoted_cell(cx, s->wanted[0]));
    if (s->lines_above > 0)
        advice = "no line above it names as many columns, which a decimal comma can cause too";
    return SN_CHECK(cx, false, SN_ERR_FORMAT,
                    "line %" PRId64 " has the number %s where a header should be; %s", s->csv->line,
                    sn_quoted_cell(cx, number), advice);
}

static bool read_header(sn_ctx *cx, sheet *s)
{
    if (!find_header(cx, s))
        return false;
    s->header_line = s->csv->line;
    s->width = record_width(s->csv);
    s->header = sn_array(cx, s->width + 1, sizeof *s->header);
    for (int64_t i = 0; s->header && i < s->width; i++)
        s->header[i] = sn_format(cx, "%s", cell(s->csv, i));
    return sn_ok(cx);
}

/* For a message: a column by its name, or by its number from 1 if it has none. */
static const char *column_label(sn_ctx *cx, const sheet *s, int64_t place)
{
    if (*s->header[place] == '\0')
        return sn_format(cx, "%" PRId64, place + 1);
    return sn_quoted_cell(cx, s->header[place]);
}

/* The survey */

static bool check_row_width(sn_ctx *cx, const sheet *s, int64_t width)
{
    if (width <= s->width && s->csv->count >= s->width)
        return true;
    int64_t fields = width > s->width ? width : s->csv->count;
    return SN_CHECK(cx, false, SN_ERR_FORMAT,
                    "line %" PRId64 " has %s, but the header on line %" PRId64 " has %" PRId64,
                    s->csv->line, sn_counted(cx, fields, "field"), s->header_line, s->width);
}

static void note_mark(marks *seen, sn_numeral numeral)
{
    if (numeral.kind == SN_PLAIN && numeral.mark == '.')
        seen->point = true;
    if (numeral.kind == SN_PLAIN && numeral.mark == ',')
        seen->comma = true;
}

static void survey_cells(sn_ctx *cx, sheet *s)
{
    for (int64_t i = 0; i < s->width; i++) {
        column_survey *column = &s->columns[i];
        const char *text = cell(s->csv, i);
        sn_numeral numeral = sn_numeral_of(text);
        note_mark(&column->marks, numeral);
        note_mark(&s->marks, numeral);
        if (numeral.kind == SN_AMBIGUOUS && !column->first_ambiguous)
            column->first_ambiguous = sn_quoted_cell(cx, text);
        if (numeral.kind != SN_NO_NUMERAL)
            column->has_numbers = true;
        else if (*text && !column->first_text)
            column->first_text = sn_quoted_cell(cx, text);
    }
}

static bool is_labelled_as_totals(sn_csv *csv)
{
    static const char *const labels[] = {"total", "total:",  "totals", "grand total",
                                         "sum",   "average", "mean"};
    for (int i = 0; i < SN_LENGTH(labels); i++)
        if (has_cell(csv, labels[i]))
            return true;
    return false;
}

/* Empty rows are passed over, but in a single column one cannot be told from a missing value. */
static void note_gap(sn_ctx *cx, sheet *s, int64_t first_line, int64_t count)
{
    if (s->width == 1)
        sn_fail(cx, SN_ERR_FORMAT, "line %" PRId64 ", column %s: the value is missing", first_line,
                column_label(cx, s, 0));
    if (s->empty_rows == 0)
        s->first_empty_line = first_line;
    s->empty_rows += count;
}

static bool survey_rows(sn_ctx *cx, sheet *s)
{
    s->columns = sn_array(cx, s->width, sizeof *s->columns);
    int64_t gap = 0; /* empty rows since the last row */
    int64_t gap_line = s->csv->next.line;
    int64_t rows_of_totals = 0;
    int64_t totals_line = 0; /* of the latest row, if it is labelled so */
    while (sn_csv_next(cx, s->csv)) {
        int64_t width = record_width(s->csv);
        if (width == 0) {
            gap++;
            continue;
        }
        if (gap > 0)
            note_gap(cx, s, gap_line, gap);
        if (!check_row_width(cx, s, width))
            return false;
        survey_cells(cx, s);
        totals_line = is_labelled_as_totals(s->csv) ? s->csv->line : 0;
        if (totals_line > 0)
            rows_of_totals++;
        s->rows++;
        gap = 0;
        gap_line = s->csv->next.line;
    }

    /* A label that several rows have is a category of the data. */
    if (totals_line > 0 && rows_of_totals == 1)
        sn_fail(cx, SN_ERR_FORMAT, "line %" PRId64 " is a row of totals, and no data; remove it",
                totals_line);
    return SN_CHECK(cx, s->rows > 0, SN_ERR_FORMAT,
                    "it has no rows below the header on line %" PRId64, s->header_line);
}

/* Choosing columns */

/* A column without a name is the index that pandas and R write, and no data. */
static bool is_read_by_default(const sheet *s, int64_t place)
{
    return s->columns[place].has_numbers && *s->header[place] != '\0';
}

static sn_columns default_columns(sn_ctx *cx, const sheet *s)
{
    sn_columns chosen = {.places = sn_array(cx, s->width, sizeof(int64_t))};
    for (int64_t place = 0; chosen.places && place < s->width; place++) {
        if (is_read_by_default(s, place)) {
            chosen.places[chosen.count] = place;
            chosen.count++;
        }
    }
    if (chosen.count == 0) {
        const char *last = s->columns[s->width - 1].first_text;
        sn_fail(cx, SN_ERR_FORMAT, "no named column below line %" PRId64 " has numbers; %s has %s",
                s->header_line, column_label(cx, s, s->width - 1), last ? last : "nothing");
        if (s->width == 1)
            sn_error_advise(cx, "separate columns with commas, semicolons or tabs");
    }
    return chosen;
}

static const char *why_left_out(sn_ctx *cx, const column_survey *column)
{
    if (column->has_numbers)
        return "it has no name";
    if (column->first_text)
        return sn_format(cx, "it has text such as %s, and no number", column->first_text);
    return "it is empty";
}

static void announce_omissions(sn_ctx *cx, const sheet *s, const char *path)
{
    if (s->lines_above > 0)
        sn_notice(cx, "%s: skipped %s above the header on line %" PRId64, path,
                  sn_counted(cx, s->lines_above, "row"), s->header_line);
    if (s->empty_rows > 0)
        sn_notice(cx, "%s: skipped %s, from line %" PRId64, path,
                  sn_counted(cx, s->empty_rows, "empty row"), s->first_empty_line);
    if (s->wanted)
        return;

    int64_t left_out = 0;
    for (int64_t place = 0; place < s->width; place++) {
        if (is_read_by_default(s, place))
            continue;
        left_out++;
        if (left_out <= LEFT_OUT_SHOWN)
            sn_notice(cx, "%s: column %s is left out: %s", path, column_label(cx, s, place),
                      why_left_out(cx, &s->columns[place]));
    }
    if (left_out > LEFT_OUT_SHOWN)
        sn_notice(cx, "%s: in all, %s are left out", path, sn_counted(cx, left_out, "column"));
}

/* Values */

/* What the column's other cells show, or else the file's, or else what goes with the separator. It
 * is 0 for a column that has both marks. */
static char decimal_mark(const sheet *s, int64_t place)
{
    marks own = s->columns[place].marks;
    if (own.point && own.comma)
        return 0;
    if (own.point || own.comma)
        return own.point ? '.' : ',';
    if (s->marks.point != s->marks.comma)
        return s->marks.point ? '.' : ',';
    return s->csv->separator == ';' ? ',' : '.';
}

static void announce_guessed_marks(sn_ctx *cx, const sheet *s, sn_columns chosen, const char *path)
{
    if (s->marks.point || s->marks.comma)
        return;
    for (int64_t i = 0; i < chosen.count; i++) {
        const char *numeral = s->columns[chosen.places[i]].first_ambiguous;
        if (numeral) {
            sn_notice(cx, "%s: %s and its like are read as decimals, and not as thousands", path,
                      numeral);
            return;
        }
    }
}

/* Reads a cell of the current record. Returns what is wrong with it, or NULL. */
static const char *parse_cell(sn_ctx *cx, const sheet *s, int64_t place, float *value)
{
    char *text = cell(s->csv, place);
    sn_numeral numeral = sn_numeral_of(text);
    if (*text == '\0')
        return "the value is missing";
    if (numeral.kind == SN_NO_NUMERAL)
        return sn_format(cx, "%s is not a finite number", sn_quoted_cell(cx, text));
    if (numeral.kind == SN_GROUPED)
        return sn_format(cx, "%s has separators of thousands; save it without them",
                         sn_quoted_cell(cx, text));
    if (numeral.kind == SN_AMBIGUOUS && numeral.mark != decimal_mark(s, place))
        return sn_format(cx,
                         "%s may have decimals or thousands; save the file without separators of "
                         "thousands, and with commas between fields and points before decimals",
                         sn_quoted_cell(cx, text));

    if (numeral.mark == ',')
        text[strcspn(text, ",")] = '.';
    double real;
    sn_parse_real(text, &real);
    *value = (float)real;
    if (!isfinite(*value))
        return sn_format(cx, "%s is too large for f32", sn_quoted_cell(cx, text));
    return NULL;
}

/* values: [chosen.count] */
static void read_row(sn_ctx *cx, const sheet *s, sn_columns chosen, float *values)
{
    for (int64_t i = 0; i < chosen.count; i++) {
        const char *problem = parse_cell(cx, s, chosen.places[i], &values[i]);
        if (problem) {
            sn_fail(cx, SN_ERR_FORMAT, "line %" PRId64 ", column %s: %s", s->csv->line,
                    column_label(cx, s, chosen.places[i]), problem);
            if (!s->wanted && chosen.count > 1)
                sn_error_advise(cx, "to leave this column out, name the others");
            return;
        }
    }
}

/* The file is mapped, so another program may have changed it since the survey. */
static sn_tensor *read_values(sn_ctx *cx, const sheet *s, sn_columns chosen)
{
    sn_tensor *values = sn_empty(cx, SN_F32, SN_DIMS(s->rows, chosen.count));
    int64_t row = 0;
    while (row < s->rows && sn_csv_next(cx, s->csv)) {
        int64_t width = record_width(s->csv);
        if (width > 0 && check_row_width(cx, s, width)) {
            read_row(cx, s, chosen, sn_floats(values) + row * chosen.count);
            row++;
        }
    }
    if (row < s->rows)
        sn_fail(cx, SN_ERR_FILE, "it changed while it was read");
    return values;
}

sn_table sn_read_sheet(sn_ctx *cx, const sn_mapping *file, const char *path,
                       const char *const *wanted)
{
    sheet s = {.csv = sn_csv_new(cx, file->bytes, file->size), .wanted = wanted};
    if (!s.csv || !read_header(cx, &s))
        return (sn_table){0};
    sn_columns chosen = wanted ? sn_find_columns(cx, s.header, wanted) : (sn_columns){0};

    sn_csv_place first_row = s.csv->next;
    if (!survey_rows(cx, &s))
        return (sn_table){0};
    if (!wanted)
        chosen = default_columns(cx, &s);

    s.csv->next = first_row;
    sn_table table = {.values = read_values(cx, &s, chosen)};
    table.names = sn_column_names(cx, s.header, chosen);
    announce_omissions(cx, &s, path);
    announce_guessed_marks(cx, &s, chosen, path);
    return table;
}
