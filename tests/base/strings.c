#include "tests/support/test.h"

#include "base/json.h"
#include "base/quota.h"
#include "base/utf8.h"

TEST(nothing_is_near_to_nan_and_only_infinity_to_infinity)
{
    expect(is_near(1, 1.05, 0.1) && !is_near(1, 1.2, 0.1) && is_near(INFINITY, INFINITY, 0));
    expect(!is_near(NAN, 1, 1e9) && !is_near(1, NAN, 1e9) && !is_near(NAN, NAN, INFINITY));
    expect(!is_near(INFINITY, 1, INFINITY) && !is_near(INFINITY, -INFINITY, INFINITY));
}

TEST(brief_numbers_are_whole_or_tiny_or_three_decimals)
{
    const struct {
        double value;
        const char *text;
    } cases[] = {{100, "100"},   {0, "0"},         {-0.0, "0"},        {0.00099, "9.90e-04"},
                 {-0.5, "-0.5"}, {0.001, "0.001"}, {1.23456, "1.235"}, {2.0004, "2"},
                 {NAN, "nan"},   {INFINITY, "inf"}};
    for (int i = 0; i < SN_LENGTH(cases); i++)
        assert_string_equal(sn_format(cx, "%s", sn_brief_digits(cases[i].value).text),
                            cases[i].text);
}

TEST(exact_numbers_are_short_and_read_back)
{
    double back;
    expect(strcmp(sn_real_digits(0.1).text, "0.1") == 0);
    expect(sn_parse_real(sn_real_digits(0.1 + 0.2).text, &back) && back == 0.1 + 0.2);
}

TEST(json_strings_are_escaped_and_always_utf8)
{
    sn_buffer *out = sn_buffer_new(cx);
    sn_append_json_bytes(cx, out, "a\"\\\n\0é\xff\xe2\x82", 10);
    assert_string_equal(out->text, "\"a\\\"\\\\\\n\\u0000é\\ufffd\\ufffd\\ufffd\"");
}

TEST(text_for_a_terminal_has_no_control_codes)
{
    assert_string_equal(sn_printable(cx, "a\033[2Jé\xc2\x9b\n"), "a?[2Jé???");
}

TEST(a_quota_of_two_and_a_half_cores_gives_two)
{
    sn_make_folder(cx, scratch("a/b"));
    write_text("a/b/cpu.max", "max 100000\n");
    expect(sn_cgroup_limit(SN_CORES, scratch("."), "/a/b") == INT64_MAX);
    write_text("a/cpu.max", "250000 100000\n");
    expect(sn_cgroup_limit(SN_CORES, scratch("."), "/a/b") == 2);
    write_text("cpu.cfs_quota_us", "50000\n");
    write_text("cpu.cfs_period_us", "100000\n");
    expect(sn_cgroup_limit(SN_CORES, scratch("."), "/a/b") == 1);
}

TEST(the_tightest_memory_limit_of_the_cgroups_above_counts)
{
    sn_make_folder(cx, scratch("a/b"));
    write_text("a/b/memory.max", "max\n");
    expect(sn_cgroup_limit(SN_BYTES, scratch("."), "/a/b") == INT64_MAX);
    write_text("a/memory.max", "3000\n");
    write_text("memory.limit_in_bytes", "4000\n");
    expect(sn_cgroup_limit(SN_BYTES, scratch("."), "/a/b") == 3000);
    expect(sn_cgroup_limit(SN_BYTES, scratch("."), "/") == 4000);
}
