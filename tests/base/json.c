/* Building and writing JSON, and what is refused in reading it. */
#include "tests/support/rows.h"

#include "base/json.h"

#include <float.h>

static const char *line_of(json_t *value)
{
    return sn_json_line(cx, sn_json_root(cx, value));
}

/* An object whose keys are not set in their sorted order. */
static json_t *unsorted_object(void)
{
    json_t *root = sn_json_root(cx, json_object());
    sn_json_set(cx, root, "b", sn_json_number(0.1));
    json_t *list = sn_json_set(cx, root, "a", json_array());
    sn_json_append(cx, list, sn_json_string(cx, "x"));
    return root;
}

TEST(strings_are_escaped_and_always_utf8)
{
    const char bytes[] = "a\"\\\n\0é\xff\xe2\x82";
    const char *line = line_of(sn_json_bytes(cx, bytes, sizeof bytes - 1));
    assert_string_equal(line, "\"a\\\"\\\\\\n\\u0000é\ufffd\ufffd\"");
}

TEST(keys_are_always_utf8)
{
    json_t *root = sn_json_root(cx, json_object());
    sn_json_set(cx, root, "caf\xe9", json_true());
    assert_string_equal(sn_json_line(cx, root), "{\"caf\ufffd\":true}");
}

TEST(numbers_are_as_short_as_reads_back_or_else_null)
{
    const struct {
        const char *name;
        double value;
        const char *text;
    } cases[] = {
        {"whole", -3, "-3"},
        {"the end of the exact integers", 0x1p53, "9007199254740992"},
        {"a short decimal", 0.1, "0.1"},
        {"a long decimal", 0.1 + 0.2, "0.30000000000000004"},
        {"not a number", NAN, "null"},
        {"infinite", -INFINITY, "null"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        const char *line = line_of(sn_json_number(cases[i].value));
        if (strcmp(line, cases[i].text) != 0)
            FAIL("%s: got %s", cases[i].name, line);
    }
}

TEST(reals_deep_in_a_tree_read_back_exactly)
{
    const double values[] = {0.1, 1.0 / 3, (double)0.1f, DBL_MAX, DBL_MIN, 1e300};
    json_t *root = sn_json_root(cx, json_object());
    json_t *list = sn_json_set(cx, root, "values", json_array());
    for (int i = 0; i < SN_LENGTH(values); i++)
        sn_json_append(cx, list, sn_json_number(values[i]));
    const char *line = sn_json_line(cx, root);
    json_t *back = json_object_get(sn_json_parse(cx, line, (int64_t)strlen(line)), "values");
    for (size_t i = 0; i < SN_LENGTH(values); i++) {
        if (json_number_value(json_array_get(back, i)) != values[i])
            FAIL("%.17g did not read back from %s", values[i], line);
    }
}

TEST(a_line_keeps_the_order_of_its_keys)
{
    assert_string_equal(sn_json_line(cx, unsorted_object()), "{\"b\":0.1,\"a\":[\"x\"]}");
}

TEST(canonical_text_has_sorted_keys_and_a_fixed_precision)
{
    const char *text = sn_json_canonical(cx, unsorted_object());
    assert_string_equal(text, "{\"a\":[\"x\"],\"b\":0.10000000000000001}");
}

TEST(a_file_is_indented_and_sorted_and_ends_with_a_newline)
{
    sn_json_write(cx, scratch("out.json"), unsorted_object());
    const char *text = read_file(scratch("out.json"))->text;
    assert_string_equal(text, "{\n  \"a\": [\n    \"x\"\n  ],\n  \"b\": 0.1\n}\n");
}

TEST(a_value_that_jansson_could_not_make_is_an_error)
{
    json_t *root = sn_json_root(cx, json_object());
    expect(sn_json_set(cx, root, "key", NULL) == NULL);
    expect_error(SN_ERR_MEMORY, "while writing JSON");
}

TEST(under_an_error_nothing_is_built_or_written)
{
    const char *path = scratch("out.json");
    sn_fail(cx, SN_ERR_STATE, "the cause");
    json_t *root = unsorted_object();
    expect(root == NULL);
    assert_string_equal(sn_json_line(cx, root), "");
    sn_json_write(cx, path, root);
    expect_error(SN_ERR_STATE, "the cause");
    expect(!sn_exists(path));
}

static const struct {
    const char *name, *text;
} refused[] = {
    {.name = "a repeated key", .text = "{\"a\": 1, \"a\": 2}"},
    {.name = "a lone surrogate", .text = "{\"a\": \"\\ud800\"}"},
    {.name = "NaN", .text = "{\"a\": NaN}"},
    {.name = "Infinity", .text = "{\"a\": Infinity}"},
};

TEST_ROWS(what_python_reads_but_is_not_sound_json_is_refused_with_its_line, refused)
{
    sn_json_parse(cx, row->text, (int64_t)strlen(row->text));
    expect_error(SN_ERR_FORMAT, "line 1");
}
