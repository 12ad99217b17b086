/* The reader of lines. */
#include "tests/support/test.h"

#include "base/lines.h"

static sn_lines lines_of(const char *text)
{
    return sn_lines_of(text, (int64_t)strlen(text));
}

TEST(lines_come_without_their_endings)
{
    const struct {
        const char *name;
        const char *text;
        const char *lines; /* each in brackets */
    } cases[] = {
        {"no bytes", "", ""},
        {"a newline alone", "\n", "[]"},
        {"LF", "a\nbc\n", "[a][bc]"},
        {"CRLF", "a\r\n\r\nbc\r\n", "[a][][bc]"},
        {"no last newline", "a\nbc", "[a][bc]"},
        {"a CR within a line", "a\rb\n", "[a\rb]"},
        {"a byte-order mark", "\ufeffa\n", "[a]"},
        {"a byte-order mark alone", "\ufeff", ""},
        {"a byte-order mark on a later line", "a\n\ufeffb", "[a][\ufeffb]"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        sn_buffer *found = sn_buffer_new(cx);
        sn_lines lines = lines_of(cases[i].text);
        while (sn_next_line(&lines))
            sn_append(cx, found, "[%s]", sn_line_text(cx, &lines));
        if (strcmp(found->text, cases[i].lines) != 0)
            FAIL("%s: got %s", cases[i].name, found->text);
    }
}

TEST(lines_are_numbered_from_one_and_empty_ones_count)
{
    sn_lines lines = lines_of("a\n\nb\n");
    for (int64_t number = 1; number <= 3; number++) {
        expect(sn_next_line(&lines));
        expect(lines.number == number);
    }
    expect(!sn_next_line(&lines));
}

TEST(a_last_line_without_a_newline_is_not_terminated)
{
    sn_lines lines = lines_of("whole\nhal");
    expect(sn_next_line(&lines));
    expect(lines.terminated);
    expect(sn_next_line(&lines));
    expect(!lines.terminated);
}

TEST(the_count_ends_the_text_and_a_nul_does_not)
{
    sn_lines lines = sn_lines_of("a\0bcd\n", 3);
    expect(sn_next_line(&lines));
    expect(lines.length == 3);
    expect(!sn_next_line(&lines));
}

TEST(a_blank_line_has_only_spaces_and_tabs)
{
    const struct {
        const char *name;
        const char *text;
        bool blank;
    } cases[] = {
        {"empty", "\nnext", true},
        {"spaces and tabs", " \t \r\n", true},
        {"a letter at the end", "  a\n", false},
        {"a no-break space", "\u00a0\n", false},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        sn_lines lines = lines_of(cases[i].text);
        expect(sn_next_line(&lines));
        if (sn_line_is_blank(&lines) != cases[i].blank)
            FAIL("%s: judged wrongly", cases[i].name);
    }
}

TEST(a_newline_belongs_to_the_line_that_it_ends)
{
    const char *text = "ab\nc";
    expect(sn_line_number(text, 0) == 1);
    expect(sn_line_number(text, 2) == 1);
    expect(sn_line_number(text, 3) == 2);
}
