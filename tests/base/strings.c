/* Numbers as text. */
#include "tests/support/test.h"

TEST(brief_numbers_are_whole_or_tiny_or_three_decimals)
{
    const struct {
        const char *name;
        double value;
        const char *text;
    } cases[] = {
        {"whole", 100, "100"},         {"zero", 0, "0"},
        {"negative zero", -0.0, "0"},  {"tiny", 0.00099, "9.90e-04"},
        {"negative", -0.5, "-0.5"},    {"the least that is not tiny", 0.001, "0.001"},
        {"rounded", 1.23456, "1.235"}, {"rounded to a whole", 2.0004, "2"},
        {"not a number", NAN, "nan"},  {"infinite", INFINITY, "inf"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        sn_digits digits = sn_brief_digits(cases[i].value);
        if (strcmp(digits.text, cases[i].text) != 0)
            FAIL("%s: got %s", cases[i].name, digits.text);
    }
}

TEST(the_exact_text_of_a_short_decimal_is_short)
{
    sn_digits digits = sn_real_digits(0.1);
    assert_string_equal(digits.text, "0.1");
}

TEST(the_exact_text_of_a_number_reads_back)
{
    double back;
    expect(sn_parse_real(sn_real_digits(0.1 + 0.2).text, &back));
    expect(back == 0.1 + 0.2);
}
