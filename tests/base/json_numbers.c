/* Numbers in JSON that fit neither 64 bits nor a double. */
#include "tests/support/rows.h"

#include "base/json.h"

#include <float.h>

static json_t *parse(const char *text)
{
    return sn_json_parse(cx, text, (int64_t)strlen(text));
}

static const struct {
    const char *name;
    const char *digits;
    double nearest;
} numbers[] = {
    {.name = "1e30 written out", .digits = "1000000000000000019884624838656", .nearest = 1e30},
    {.name = "the largest of 64 bits", .digits = "18446744073709551615", .nearest = 0x1p64},
    {.name = "a negative integer", .digits = "-9223372036854775809", .nearest = -0x1p63},
    {.name = "a real", .digits = "-1.5E+999", .nearest = -DBL_MAX},
};

TEST_ROWS(a_huge_number_reads_as_the_nearest_real_and_changes_nothing_else, numbers)
{
    const char *digits = row->digits;
    const json_t *list =
        parse(sn_format(cx, "[\"\\\"%s\\\\\",%s,9007199254740993]", digits, digits));
    expect_ok();
    expect_text_is(json_string_value(json_array_get(list, 0)), sn_format(cx, "\"%s\\", digits));
    expect(json_real_value(json_array_get(list, 1)) == row->nearest);
    expect(json_integer_value(json_array_get(list, 2)) == 9007199254740993);
}

TEST_ROWS(a_huge_number_keeps_its_digits_in_a_file_that_is_rewritten, numbers)
{
    const char *text = sn_format(cx, "{\n  \"a\": %s,\n  \"b\": 1\n}\n", row->digits);
    const json_t *tree = sn_json_parse_to_rewrite(cx, text, (int64_t)strlen(text));
    expect_text_is(sn_json_file_text(cx, tree), text);
}

static const struct {
    const char *name;
    const char *text;
} faults_after[] = {
    {.name = "a missing value", .text = "[1e999,\n]"},
    {.name = "a broken number", .text = "[1e999,\n1e999-3]"},
    {.name = "an open string", .text = "[1e999,\n\"a\\"},
};

TEST_ROWS(a_fault_after_a_huge_number_is_reported_with_its_line, faults_after)
{
    parse(row->text);
    expect_error(SN_ERR_FORMAT, "line 2");
}
