/* Cutting text into CSV records and their fields. */
#include "data/csv.h"

#include "base/utf8.h"

#include <string.h>

#define SEPARATORS "\t;,"
#define END_OF_TEXT '\0' /* which checked text does not hold */

typedef enum fault {
    NO_FAULT,
    OPEN_QUOTE,
    TEXT_AFTER_QUOTE,
    TOO_MANY_FIELDS,
    TOO_MANY_BYTES,
} fault;

/* Scanning */

static char peek(const sn_csv *csv, int64_t ahead)
{
    int64_t offset = csv->next.offset + ahead;
    if (offset >= csv->size)
        return END_OF_TEXT;
    return csv->bytes[offset];
}

static void advance(sn_csv *csv)
{
    char c = peek(csv, 0);
    if (c == END_OF_TEXT)
        return;
    if (c == '\n' || (c == '\r' && peek(csv, 1) != '\n'))
        csv->next.line++;
    csv->next.offset++;
}

static bool at_end_of_field(const sn_csv *csv)
{
    char c = peek(csv, 0);
    return c == csv->separator || c == '\n' || c == '\r' || c == END_OF_TEXT;
}

static int64_t spaces_ahead(const sn_csv *csv)
{
    int64_t count = 0;
    while (peek(csv, count) == ' ')
        count++;
    return count;
}

/* Past the limit it keeps nothing, and the record is refused once its end is known. */
static void keep(sn_ctx *cx, sn_csv *csv, char c)
{
    if (csv->text_length == SN_CSV_MAX_RECORD_BYTES)
        return;
    bool has_room = csv->text_length < csv->text_capacity;
    if (!has_room && !sn_reserve(cx, &csv->text, &csv->text_capacity, csv->text_length + 1, 1))
        return;
    csv->text[csv->text_length] = c;
    csv->text_length++;
}

/* From an opening quote to just after its closing one. Is false if there is none. */
static bool scan_quoted(sn_ctx *cx, sn_csv *csv)
{
    advance(csv);
    while (peek(csv, 0) != END_OF_TEXT) {
        if (peek(csv, 0) == '"') {
            advance(csv);
            if (peek(csv, 0) != '"')
                return true;
        }
        keep(cx, csv, peek(csv, 0));
        advance(csv);
    }
    return false;
}

/* Stops at the end of the field, even after a fault. */
static fault scan_field(sn_ctx *cx, sn_csv *csv)
{
    fault found = NO_FAULT;
    int64_t spaces = spaces_ahead(csv);
    if (peek(csv, spaces) == '"') {
        csv->next.offset += spaces;
        if (!scan_quoted(cx, csv))
            return OPEN_QUOTE;
        csv->next.offset += spaces_ahead(csv);
        if (!at_end_of_field(csv))
            found = TEXT_AFTER_QUOTE;
    } else if (csv->is_spaced && csv->count > 1 && spaces > 0) {
        csv->next.offset++;
    }
    while (!at_end_of_field(csv)) {
        keep(cx, csv, peek(csv, 0));
        csv->next.offset++;
    }
    keep(cx, csv, '\0');
    return found;
}

/* Returns the record's first fault. Any but one of a limit leaves the reader at the next record. */
static fault scan_record(sn_ctx *cx, sn_csv *csv)
{
    int64_t start = csv->next.offset;
    csv->line = csv->next.line;
    csv->count = 0;
    csv->text_length = 0;
    fault first = NO_FAULT;
    while (sn_reserve(cx, &csv->starts, &csv->starts_capacity, csv->count + 1, sizeof(int64_t))) {
        csv->starts[csv->count] = csv->text_length;
        csv->count++;
        fault found = scan_field(cx, csv);
        if (first == NO_FAULT)
            first = found;
        if (peek(csv, 0) != csv->separator)
            break;
        if (csv->count == SN_CSV_MAX_FIELDS)
            return TOO_MANY_FIELDS;
        advance(csv);
    }
    if (first == NO_FAULT && csv->next.offset - start >= SN_CSV_MAX_RECORD_BYTES)
        return TOO_MANY_BYTES;
    if (peek(csv, 0) == '\r' && peek(csv, 1) == '\n')
        advance(csv);
    advance(csv);
    return first;
}

static const char *describe(sn_ctx *cx, fault found)
{
    switch (found) {
    case OPEN_QUOTE: return "a quote is never closed";
    case TEXT_AFTER_QUOTE: return "text follows a closing quote; within quotes, write one as \"\"";
    case TOO_MANY_FIELDS:
        return sn_format(cx, "a record has more than %s",
                         sn_counted(cx, SN_CSV_MAX_FIELDS, "field"));
    default:
        return sn_format(cx, "a record has %s or more", sn_size_text(cx, SN_CSV_MAX_RECORD_BYTES));
    }
}

bool sn_csv_next(sn_ctx *cx, sn_csv *csv)
{
    if (!sn_ok(cx) || csv->next.offset == csv->size)
        return false;
    fault found = scan_record(cx, csv);
    return SN_CHECK(cx, found == NO_FAULT, SN_ERR_FORMAT, "line %" PRId64 ": %s", csv->line,
                    describe(cx, found));
}

/* Finding the separator */

int64_t sn_commonest(const int64_t *numbers, int64_t count, int64_t *times)
{
    int64_t commonest = 0;
    *times = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t equal = 0;
        for (int64_t j = i; j < count; j++)
            if (numbers[j] == numbers[i])
                equal++;
        if (equal > *times || (equal == *times && numbers[i] > commonest)) {
            commonest = numbers[i];
            *times = equal;
        }
    }
    return commonest;
}

/* A field that holds the start of a quoted one, as `a,"b` does, was cut by the wrong separator. */
static bool is_cut_within_quotes(const sn_csv *csv)
{
    for (int64_t i = 0; i < csv->count - 1; i++) {
        const char *field = sn_csv_field(csv, i);
        const char *quote = strchr(field, '"');
        bool opens_a_field = quote && quote > field && strchr(SEPARATORS, quote[-1]);
        if (opens_a_field && !strchr(quote + 1, '"'))
            return true;
    }
    return false;
}

/* How many records of the sample the separator cuts into the same number of fields. */
static int64_t records_in_step(sn_ctx *cx, sn_csv *csv, char separator)
{
    sn_csv_place start = csv->next;
    csv->separator = separator;
    int64_t field_counts[SN_CSV_SAMPLE];
    int64_t cut = 0;
    for (int i = 0; i < SN_CSV_SAMPLE && csv->next.offset < csv->size && sn_ok(cx); i++) {
        fault found = scan_record(cx, csv);
        if (sn_ok(cx) && found == NO_FAULT && csv->count > 1 && !is_cut_within_quotes(csv)) {
            field_counts[cut] = csv->count;
            cut++;
        }
    }
    csv->next = start;
    int64_t times;
    sn_commonest(field_counts, cut, &times);
    return times;
}

static char find_separator(sn_ctx *cx, sn_csv *csv)
{
    char best = ',';
    int64_t most_records = 0;
    for (const char *candidate = SEPARATORS; *candidate; candidate++) {
        int64_t records = records_in_step(cx, csv, *candidate);
        if (records > most_records) {
            best = *candidate;
            most_records = records;
        }
    }
    return best;
}

static void destroy_csv(void *object)
{
    sn_csv *csv = object;
    sn_release(csv->text);
    sn_release(csv->starts);
}

sn_csv *sn_csv_new(sn_ctx *cx, const char *bytes, int64_t size)
{
    if (!sn_check_utf8(cx, bytes, size))
        return NULL;
    sn_csv *csv = sn_alloc(cx, sizeof *csv, destroy_csv);
    if (!csv)
        return NULL;
    csv->bytes = bytes;
    csv->size = size;
    csv->next = (sn_csv_place){.offset = sn_bom_length(bytes, size), .line = 1};
    csv->separator = find_separator(cx, csv);
    return sn_ok(cx) ? csv : NULL;
}
