/* The reader of CSV records. */
#include "data/csv.h"
#include "base/hash.h"
#include "tests/support/rows.h"

static sn_csv *csv_of(const char *text)
{
    return sn_csv_new(cx, text, (int64_t)strlen(text));
}

/* Each record as its line, and then its fields in brackets. */
static const char *records_of(const char *text)
{
    sn_csv *csv = csv_of(text);
    sn_buffer *shown = sn_buffer_new(cx);
    while (sn_csv_next(cx, csv)) {
        sn_append(cx, shown, "%" PRId64, csv->line);
        for (int64_t i = 0; i < csv->count; i++)
            sn_append(cx, shown, "[%s]", sn_csv_field(csv, i));
    }
    return shown ? shown->text : "";
}

static const struct {
    const char *name, *text, *records;
} sound[] = {
    {"nothing", "", ""},
    {"no final newline", "a,b\nc,d", "1[a][b]2[c][d]"},
    {"each kind of line end", "a\r\nb\rc\nd\r\n", "1[a]2[b]3[c]4[d]"},
    {"a byte-order mark before a quote", "\xef\xbb\xbf\"a\",b\n", "1[a][b]"},
    {"empty fields and an empty line", ",a,\n\n\"\",,", "1[][a][]2[]3[][][]"},
    {"a separator and quotes in quotes", "\"a,b\",\"\"\"c\"\"\"\n", "1[a,b][\"c\"]"},
    {"a line end in quotes", "\"a\r\nb\",c\nd,e\n", "1[a\r\nb][c]3[d][e]"},
    {"spaces, which only quotes shed", " a , \"b\" \n", "1[ a ][b]"},
    {"a quote within a bare field", "5\" nail,b\n", "1[5\" nail][b]"},
    {"semicolons and decimal commas", "a;b\n1,5;2,5\n", "1[a][b]2[1,5][2,5]"},
    {"tabs and commas that tie", "a,b\tc\n", "1[a,b][c]"},
    {"commas and a stray semicolon", "a,b\nc;d,e\n", "1[a][b]2[c;d][e]"},
    {"commas and quoted semicolons", "a,\"b;c\"\n", "1[a][b;c]"},
};

TEST_ROWS(text_is_cut_into_records, sound)
{
    expect_text_is(records_of(row->text), row->records);
}

static const struct {
    const char *name, *text, *message;
} broken[] = {
    {"an open quote", "a,b\nc,\"d\ne,f\n", "line 2: a quote is never closed"},
    {"text after a quote", "a,b\n\n\"c\"d,e\n", "line 3: text follows a closing quote"},
    {"Latin-1", "a,b\nc,\xb0\n", "line 2 is not UTF-8"},
};

TEST_ROWS(a_fault_is_named_with_its_line, broken)
{
    records_of(row->text);
    expect_error(SN_ERR_FORMAT, row->message);
}

static const char *random_field(uint64_t key)
{
    const char alphabet[] = "ab ,;\t\"\r\n";
    char *field = sn_alloc(cx, 8, NULL);
    for (uint64_t i = 0; i < sn_hash(key, 9) % 8; i++)
        field[i] = alphabet[sn_hash(key, i) % strlen(alphabet)];
    return field;
}

static void append_quoted(sn_buffer *text, const char *field)
{
    sn_append(cx, text, "\"");
    for (; *field; field++) {
        if (*field == '"')
            sn_append(cx, text, "\"");
        sn_append(cx, text, "%c", *field);
    }
    sn_append(cx, text, "\"");
}

TEST(random_fields_come_back_from_their_quotes)
{
    const uint64_t records = 1500;
    sn_buffer *text = sn_buffer_new(cx);
    for (uint64_t i = 0; i < records; i++) {
        append_quoted(text, random_field(2 * i));
        sn_append(cx, text, ";");
        append_quoted(text, random_field(2 * i + 1));
        sn_append(cx, text, "\r\n");
    }
    sn_csv *csv = csv_of(text->text);
    for (uint64_t i = 0; i < records; i++) {
        expect(sn_csv_next(cx, csv));
        expect(csv->count == 2);
        expect_text_is(sn_csv_field(csv, 0), random_field(2 * i));
        expect_text_is(sn_csv_field(csv, 1), random_field(2 * i + 1));
    }
    expect(!sn_csv_next(cx, csv));
}
