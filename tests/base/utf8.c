/* Checking UTF-8, mending it, and making it safe for a terminal. */
#include "tests/support/test.h"

#include "base/utf8.h"

/* A literal that may hold NULs, and its length. */
#define BYTES(literal) literal, (int64_t)sizeof(literal) - 1

TEST(only_the_shortest_form_of_a_scalar_value_is_a_character)
{
    const struct {
        const char *name;
        const char *bytes;
        int64_t count;
        int length;
    } cases[] = {
        {"ASCII", BYTES("ab"), 1},
        {"the first of two bytes", BYTES("\xc2\x80"), 2},
        {"the first of three bytes", BYTES("\xe0\xa0\x80"), 3},
        {"the first of four bytes", BYTES("\xf0\x90\x80\x80"), 4},
        {"U+10FFFF", BYTES("\xf4\x8f\xbf\xbf"), 4},
        {"beyond U+10FFFF", BYTES("\xf4\x90\x80\x80"), 0},
        {"an overlong NUL", BYTES("\xc0\x80"), 0},
        {"overlong in two bytes", BYTES("\xc1\xbf"), 0},
        {"overlong in three bytes", BYTES("\xe0\x9f\xbf"), 0},
        {"overlong in four bytes", BYTES("\xf0\x8f\xbf\xbf"), 0},
        {"just before the surrogates", BYTES("\xed\x9f\xbf"), 3},
        {"the first surrogate", BYTES("\xed\xa0\x80"), 0},
        {"the last surrogate", BYTES("\xed\xbf\xbf"), 0},
        {"just after the surrogates", BYTES("\xee\x80\x80"), 3},
        {"a continuation alone", BYTES("\x80"), 0},
        {"cut by another character", BYTES("\xe2\x82!"), 0},
        {"cut by the count", "€", 2, 0},
        {"no bytes", "a", 0, 0},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        int length = sn_utf8_length(cases[i].bytes, cases[i].count);
        if (length != cases[i].length)
            FAIL("%s: got %d", cases[i].name, length);
    }
}

TEST(the_span_of_text_ends_at_a_bad_byte_or_a_nul)
{
    expect(sn_utf8_span(BYTES("aé€😀")) == 10);
    expect(sn_utf8_span(BYTES("aé\xff!")) == 3);
    expect(sn_utf8_span(BYTES("aé\0!")) == 3);
}

TEST(a_string_is_utf8_only_if_all_of_it_is)
{
    expect(sn_is_utf8(""));
    expect(sn_is_utf8("café"));
    expect(!sn_is_utf8("caf\xe9"));
}

TEST(utf8_passes_the_check_with_or_without_a_mark)
{
    expect(sn_check_utf8(cx, BYTES("é\r\n😀\n")));
    expect(sn_check_utf8(cx, BYTES("\ufeffé\n")));
}

TEST(other_encodings_are_refused_at_their_first_bad_line)
{
    const struct {
        const char *name;
        const char *bytes;
        int64_t count;
        int line;
    } cases[] = {
        {"UTF-16LE with a mark", BYTES("\xff\xfeh\0i\0\n\0"), 1},
        {"UTF-16BE with a mark", BYTES("\xfe\xff\0h\0i\0\n"), 1},
        {"UTF-16LE without a mark", BYTES("h\0i\0\n\0"), 1},
        {"UTF-16BE without a mark", BYTES("\0h\0i\0\n"), 1},
        {"Latin-1", BYTES("tea\r\n\r\ncaf\xe9\nna\xefve\n"), 3},
        {"a pair of surrogates", BYTES("é\n\xed\xa0\xbd\xed\xb8\x80\n"), 2},
        {"a cut last character", BYTES("é\n€\n\xe2\x82"), 3},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        const char *message = sn_format(cx, "line %d is not UTF-8 text", cases[i].line);
        if (sn_check_utf8(cx, cases[i].bytes, cases[i].count))
            FAIL("%s: it passed", cases[i].name);
        if (!strstr(sn_error_message(cx), message))
            FAIL("%s: %s", cases[i].name, sn_error_message(cx));
        expect_error(SN_ERR_FORMAT, "save the file as UTF-8");
    }
}

TEST(only_a_whole_byte_order_mark_counts)
{
    expect(sn_bom_length(BYTES("\ufeffa")) == 3);
    expect(sn_bom_length("\ufeff", 2) == 0);
    expect(sn_bom_length(BYTES("abc")) == 0);
}

TEST(mending_puts_one_replacement_for_each_longest_start_of_a_character)
{
    const struct {
        const char *name;
        const char *bytes;
        const char *mended;
    } cases[] = {
        {"sound text", "aé€😀", "aé€😀"},
        {"a byte that starts nothing", "(\xff)", "(\ufffd)"},
        {"a cut character", "(\xf0\x9f\x98)", "(\ufffd)"},
        {"a cut last character", "(\xe2\x82", "(\ufffd"},
        {"an overlong form", "(\xe0\x80\xaf)", "(\ufffd\ufffd\ufffd)"},
        {"a surrogate", "(\xed\xa0\x80)", "(\ufffd\ufffd\ufffd)"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        sn_buffer *out = sn_buffer_new(cx);
        int64_t count = (int64_t)strlen(cases[i].bytes);
        int64_t taken = sn_append_as_utf8(cx, out, cases[i].bytes, count, false);
        if (taken != count)
            FAIL("%s: it took %" PRId64 " bytes", cases[i].name, taken);
        if (strcmp(out->text, cases[i].mended) != 0)
            FAIL("%s: got %s", cases[i].name, out->text);
    }
}

TEST(a_cut_character_waits_if_more_is_to_come)
{
    sn_buffer *out = sn_buffer_new(cx);
    expect(sn_append_as_utf8(cx, out, BYTES("a\xf0\x9f\x98"), true) == 1);
    assert_string_equal(out->text, "a");
}

TEST(bytes_that_nothing_could_complete_do_not_wait)
{
    sn_buffer *out = sn_buffer_new(cx);
    expect(sn_append_as_utf8(cx, out, BYTES("a\xed\xa0"), true) == 3);
    assert_string_equal(out->text, "a\ufffd\ufffd");
}

TEST(text_for_a_terminal_has_no_control_codes)
{
    const struct {
        const char *name;
        const char *text;
        const char *shown;
    } cases[] = {
        {"an escape sequence", "a\033[2Jé", "a?[2Jé"},
        {"U+009B, which starts one by itself", "é\xc2\x9bJ", "é??J"},
        {"the byte 9B alone", "é\x9bJ", "é?J"},
        {"the byte 9B within a letter", "\xc3\x9b", "Û"},
        {"layout", "a\n\t\r", "a???"},
        {"delete", "a\x7f", "a?"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        if (strcmp(sn_printable(cx, cases[i].text), cases[i].shown) != 0)
            FAIL("%s: shown wrongly", cases[i].name);
    }
}

TEST(prose_for_a_terminal_keeps_only_its_newlines_and_tabs)
{
    assert_string_equal(sn_printable_prose(cx, BYTES("a\n\tb\r\0\033\xc2\x9b")), "a\n\tb?????");
}
