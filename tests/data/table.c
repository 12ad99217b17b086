/* Tables of numbers, from sheets as people save them and from NumPy's arrays. */
#include "base/context.h"
#include "tests/support/rows.h"

#include <zlib.h>

#define CLEAN "temp,load\n1.5,1200\n-2.25,990\n3.125,0\n"

static const char *const *names_read;

/* The notices go to a file. */
static sn_tensor *open_table(const char *path, const char *const *columns)
{
    cx->notices = fopen(scratch("notices"), "w");
    sn_tensor *table =
        sn_table_open(cx, path, &(sn_table_opts){.columns = columns, .names = &names_read});
    fclose(cx->notices);
    cx->notices = NULL;
    return table;
}

static sn_tensor *open_text(const char *text, const char *const *columns)
{
    return open_table(write_text("a.csv", text), columns);
}

static const char *notices(void)
{
    return read_file(scratch("notices"))->text;
}

static void expect_clean_values(sn_tensor *table)
{
    expect_ok();
    expect_same(table, SHAPED(VECTOR(1.5f, 1200, -2.25f, 990, 3.125f, 0), 3, 2));
}

/* Sheets */

static const struct {
    const char *name, *text;
    const char *notice; /* NULL if there is none */
} sheets[] = {
    {"clean", CLEAN, NULL},
    {"from Windows", "\xef\xbb\xbftemp,load\r\n1.5,1200\r\n-2.25,990\r\n3.125,0", NULL},
    {"tabs", "temp\tload\n1.5\t1200\n-2.25\t990\n3.125\t0\n", NULL},
    {"semicolons and points", "temp;load\n1.5;1200\n-2.25;990\n3.125;0\n", NULL},
    {"semicolons and decimal commas", "temp;load\n1,5;1200\n-2,25;990\n3,125;0\n", NULL},
    {"quoted decimal commas", "temp,load\n\"1,5\",1200\n\"-2,25\",990\n\"3,125\",0\n", NULL},
    {"spaces and quotes", "\"temp\" , load \n 1.5, \"1200\"\n-2.25 ,990\n3.125,\t0\n", NULL},
    {"exponents and signs", "temp,load\n+.15e1,1.2E+03\n-225e-2,990.\n3.125,0e0\n", NULL},
    {"trailing separators", "temp,load,\n1.5,1200,\n-2.25,990,,\n3.125,0\n,,\n,,\n\n", NULL},
    {"a title", "Readings,\nof 2024\n,\n" CLEAN,
     "a.csv: skipped 2 rows above the header on line 4"},
    {"empty rows", "temp,load\n1.5,1200\n \n-2.25,990\n,\n3.125,0\n",
     "skipped 2 empty rows, from line 3"},
    {"dates", "day,temp,load\n2024-01-31,1.5,1200\n01.02.2024,-2.25,990\n2/2/24,3.125,0\n",
     "column \"day\" is left out: it has text such as \"2024-01-31\""},
    {"labels, of which Total is one", "temp,of,load\n1.5,Total,1200\n-2.25,,990\n3.125,Total,0\n",
     "column \"of\" is left out"},
    {"the index of pandas", ",temp,load\n0,1.5,1200\n1,-2.25,990\n2,3.125,0\n",
     "column 1 is left out: it has no name"},
    {"an empty column", "temp,load,notes\n1.5,1200,\n-2.25,990,\n3.125,0,\n",
     "column \"notes\" is left out: it is empty"},
};

TEST_ROWS(a_sheet_gives_what_the_clean_one_does, sheets)
{
    expect_clean_values(open_text(row->text, NULL));
    expect_text_is(sn_join_names(cx, names_read), "temp or load");
    if (row->notice)
        expect_text(notices(), row->notice);
    else
        expect_text_is(notices(), "");
    expect_clean_values(open_text(row->text, SN_NAMES("TEMP", "Load")));
}

static const struct {
    const char *name, *text, *message;
} refused[] = {
    {"no text", "\n,\n", "a.csv: it is empty"},
    {"no rows", "a,b\n", "no rows below the header on line 1"},
    {"no header", "2024-01-31,1.5\n2024-02-01,2\n", "line 1 has the number \"1.5\" where a header"},
    {"no numbers", "a|b\n1|2\n", "no named column below line 1 has numbers; \"a|b\" has \"1|2\""},
    {"an empty cell", "a,b\n1,2\n,4\n", "line 3, column \"a\": the value is missing"},
    {"an empty first cell", "a,b\n1,\n3,4\n5,6\n", "line 2, column \"b\": the value is missing"},
    {"a gap in one column", "a\n1\n\n3\n", "line 3, column \"a\": the value is missing"},
    {"NaN", "a,b\n1,NaN\n3,4\n", "line 2, column \"b\": \"NaN\" is not a finite number"},
    {"infinity", "a\n1\n-inf\n", "line 3, column \"a\": \"-inf\" is not a finite number"},
    {"hexadecimal", "a\n1\n0x10\n", "\"0x10\" is not a finite number"},
    {"a dash", "a\n1\n-\n", "\"-\" is not a finite number"},
    {"a unit", "a\n1\n2e\n", "\"2e\" is not a finite number"},
    {"an overflow", "a\n1e39\n", "line 2, column \"a\": \"1e39\" is too large for f32"},
    {"a row of units", "a,b\nkg,m\n1,2\n", "line 2, column \"a\": \"kg\" is not a finite number"},
    {"labels with a number", "a,b\nx,1\n7,2\n", "to leave this column out, name the others"},
    {"spaces between columns", "a b\n1 2\n", "separate columns with commas, semicolons or tabs"},
    {"a row of means", "day,a\nMon,1\nAverage,1\n", "line 3 is a row of totals"},
    {"a row of totals", "day,a\nMon,1\nTue,2\nTotal,3\n", "line 4 is a row of totals"},
    {"a short row", "a,b,c\n1,2,x\n3,4\n", "line 3 has 2 fields, but the header on line 1 has 3"},
    {"a long row", "a,b\n1,2\n3,4\n1,5,6\n", "line 4 has 3 fields, but the header on line 1 has 2"},
    {"bare decimal commas", "a\n1,5\n2,5\n", "which a decimal comma can cause too"},
    {"commas for thousands", "a,b\n\"1,200\",1\n", "\"1,200\" may have decimals or thousands"},
    {"points for thousands", "a;b\n1.200;1\n990;2\n", "\"1.200\" may have decimals or thousands"},
    {"the same beside decimal commas", "a\tb\n1.200\t0,5\n", "\"1.200\" may have decimals"},
    {"both marks in a column", "a;b\n1.5;1\n1,5;1\n1,200;1\n", "line 4, column \"a\": \"1,200\""},
    {"thousands and decimals", "a;b\n1.234,5;1\n", "\"1.234,5\" has separators of thousands"},
    {"spaces for thousands", "a;b\n1\u00a0234;1\n", "has separators of thousands"},
    {"control characters", "a\n1\n\x1b[2J\n", "\"?[2J\" is not"},
    {"a pointer of Git LFS", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
};

TEST_ROWS(a_sheet_that_is_wrong_or_unclear_is_refused_with_the_place, refused)
{
    expect(open_text(row->text, NULL) == NULL);
    expect(names_read == NULL);
    expect_error(SN_ERR_FORMAT, row->message);
}

TEST(three_decimals_follow_the_separator_if_nothing_else_tells)
{
    expect_values(open_text("a,b\n1.125,2\n", NULL), 1.125f, 2);
    expect_values(open_text("a;b\n1,125;2\n", NULL), 1.125f, 2);
}

TEST(three_decimals_follow_the_other_columns)
{
    expect_values(open_text("a;b\n1.125;0.5\n", NULL), 1.125f, 0.5f);
}

TEST(printed_floats_of_every_magnitude_come_back_to_the_bit)
{
    sn_tensor *sizes = sn_exp(cx, sn_uniform(cx, SN_DIMS(3000, 2), -60, 60));
    sn_tensor *x = sn_mul(cx, NORMAL(3000, 2), sizes);
    const double *values = values_of(x);
    sn_buffer *text = sn_buffer_new(cx);
    sn_append(cx, text, "a,b\n");
    for (int64_t i = 0; i < sn_tensor_count(x); i += 2)
        sn_append(cx, text, "%.9g,%.9g\n", values[i], values[i + 1]);
    expect_same(open_text(text->text, NULL), x);
}

TEST(a_gzipped_sheet_is_read)
{
    gzFile file = gzopen(scratch("a.csv.gz"), "w");
    gzputs(file, CLEAN);
    gzclose(file);
    expect_clean_values(sn_table_open(cx, scratch("a.csv.gz"), NULL));
}

TEST(a_workbook_is_refused_by_its_name)
{
    sn_table_open(cx, "a.xlsx", NULL);
    expect_error(SN_ERR_UNSUPPORTED, "binary format; save the table as .csv");
}

TEST(a_table_is_ready_for_windows)
{
    sn_data *data = sn_data_windows(cx, open_text(CLEAN, NULL), &(sn_data_opts){.seq = 2});
    sn_dict *batch = sn_data_fetch(cx, data, &(int64_t){0}, 1);
    expect_values(sn_dict_tensor(cx, batch, "targets"), -2.25f, 990, 3.125f, 0);
}

/* Naming columns */

TEST(named_columns_come_in_the_order_asked_with_the_files_spelling)
{
    sn_tensor *table = open_text("a,B,c\n1,n/a,3\n", SN_NAMES("C", "a"));
    expect_values(table, 3, 1);
    expect_text_is(sn_join_names(cx, names_read), "c or a");
    expect_text_is(notices(), "");
}

TEST(a_decimal_mark_that_only_the_separator_suggests_is_announced)
{
    expect_values(open_text("a\tb\n998\t1\n1.125\t2\n", NULL), 998, 1, 1.125, 2);
    expect_text(notices(), "\"1.125\" and its like are read as decimals");
}

TEST(an_exact_name_goes_before_one_in_another_case)
{
    expect_values(open_text("T,t\n1,2\n", SN_NAMES("t", "T")), 2, 1);
}

TEST(a_name_that_fits_several_columns_is_refused)
{
    open_text("a,a\n1,2\n", SN_NAMES("a"));
    expect_error(SN_ERR_FORMAT, "several columns are named \"a\"");
}

TEST(a_name_that_fits_no_column_gets_the_header)
{
    open_text(CLEAN, SN_NAMES("lode"));
    expect_error(SN_ERR_ARGUMENT, "no column is named \"lode\"; it has \"temp\", \"load\"");
}

TEST(an_empty_list_of_names_is_refused)
{
    open_text(CLEAN, (const char *[]){NULL});
    expect_error(SN_ERR_ARGUMENT, "the list of columns is empty");
}

TEST(a_named_column_of_text_is_refused)
{
    open_text("day,a\nMon,1\n", SN_NAMES("day"));
    expect_error(SN_ERR_FORMAT, "line 2, column \"day\": \"Mon\" is not a finite number");
}

TEST(names_find_their_header_under_a_row_of_groups)
{
    expect_clean_values(open_text("weather,grid\n" CLEAN, SN_NAMES("temp", "load")));
}

TEST(a_header_of_numbers_is_taken_if_one_is_named)
{
    expect_values(open_text("land,2023,2024\nA,1,2\nB,3,4\n", SN_NAMES("2024")), 2, 4);
}

TEST(a_name_is_not_looked_for_among_the_data)
{
    open_text("a,b\n1,2\n3,4\n5,6\n", SN_NAMES("3"));
    expect_error(SN_ERR_ARGUMENT, "no column is named \"3\"");
}

/* Arrays */

/* The header's length is odd, so the elements are not aligned. */
static const char *write_npy(const char *descr, const char *fortran, const char *shape,
                             const void *data, int64_t bytes)
{
    const char *header =
        sn_format(cx, "{'descr': %s, 'fortran_order': %s, 'shape': %s, }", descr, fortran, shape);
    const uint16_t header_length = 101;
    sn_buffer *file = sn_buffer_new(cx);
    sn_append_bytes(cx, file, "\x93NUMPY\1\0", 8);
    sn_append_bytes(cx, file, &header_length, sizeof header_length);
    sn_append(cx, file, "%-*s\n", header_length - 1, header);
    sn_append_bytes(cx, file, data, bytes);
    return write_file("a.npy", file->text, file->length);
}

TEST(a_matrix_of_doubles_is_read_and_its_columns_are_numbered)
{
    const double rows[] = {1.5, 1200, -2.25, 990, 3.125, 0};
    const char *path = write_npy("'<f8'", "False", "(3, 2)", rows, sizeof rows);
    expect_clean_values(open_table(path, NULL));
    expect_text_is(sn_join_names(cx, names_read), "0 or 1");
    expect_values(open_table(path, SN_NAMES("1")), 1200, 990, 0);
}

TEST(a_matrix_in_fortran_order_is_the_same_table)
{
    const float columns[] = {1.5f, -2.25f, 3.125f, 1200, 990, 0};
    const char *path = write_npy("'<f4'", "True", "(3, 2)", columns, sizeof columns);
    expect_clean_values(open_table(path, NULL));
}

TEST(a_vector_of_integers_is_one_column_of_reals)
{
    const int16_t counts[] = {7, -3};
    sn_tensor *table = open_table(write_npy("'<i2'", "False", "(2,)", counts, sizeof counts), NULL);
    expect_same(table, SHAPED(VECTOR(7, -3), 2, 1));
}

TEST(an_element_that_is_not_finite_is_refused_only_in_a_column_that_is_read)
{
    const double rows[] = {1, 2, 1e300, 4, 5, NAN};
    const char *path = write_npy("'<f8'", "False", "(2, 3)", rows, sizeof rows);
    expect_values(open_table(path, SN_NAMES("0")), 1, 4);
    open_table(path, NULL);
    expect_error(SN_ERR_NUMERIC,
                 "a.npy: row 0, column 2, both from 0: 1e+300 is not finite as f32");
}

static const struct {
    const char *name, *descr, *shape;
    int64_t bytes;
    sn_status status;
    const char *message;
} bad_arrays[] = {
    {"three axes", "'<f4'", "(1, 1, 2)", 8, SN_ERR_SHAPE, "a table is [rows] or [rows,columns]"},
    {"no rows", "'<f4'", "(0, 2)", 0, SN_ERR_SHAPE, "it has no values"},
    {"cut short", "'<f4'", "(3,)", 8, SN_ERR_FORMAT, "8 bytes of data are not [3] of f32"},
    {"big-endian", "'>f8'", "(1,)", 8, SN_ERR_UNSUPPORTED, "its dtype is '>f8'"},
    {"objects", "'|O'", "(1,)", 8, SN_ERR_UNSUPPORTED, "its dtype is '|O'"},
    {"fields", "[('a', '<f8')]", "(1,)", 8, SN_ERR_UNSUPPORTED, "its dtype is a list of fields"},
};

TEST_ROWS(an_array_that_is_no_table_is_refused, bad_arrays)
{
    open_table(write_npy(row->descr, "False", row->shape, "12345678", row->bytes), NULL);
    expect_error(row->status, row->message);
}

TEST(reals_are_not_written_as_ids)
{
    sn_ids_write(cx, scratch("a.npy"), VECTOR(1), NULL);
    expect_error(SN_ERR_SHAPE, "they must be integers");
}
