/* Text as ids: when it must be UTF-8, and what the user is told about its bytes. */
#include "tests/support/test.h"

#include "base/temp_file.h"
#include "data/ids.h"

#include <unistd.h>

#define GPT2 "tests/fixtures/hub/gpt2"
#define BOM "\xef\xbb\xbf"
#define LATIN1 "one\ntwo\ncaf\xe9\n\xff\n"
#define PIECE (2 << 20) /* the bytes that a scan takes at a time */

/* Reads the file in a context that has a stream for notices, and returns what that stream got. An
 * error is raised in the test's own context. */
static const char *notices_for(const char *path, const sn_tokenizer *tokenizer, sn_ids_opts opts)
{
    FILE *stream = fopen(scratch("notices"), "w");
    expect(stream != NULL);
    sn_ctx *reader = sn_ctx_new(&(sn_ctx_opts){.notices = stream});
    sn_ids_read(reader, path, tokenizer, opts);
    expect(fclose(stream) == 0);
    const char *notices = read_file(scratch("notices"))->text;
    sn_fail(cx, sn_error(reader), "%s", sn_error_message(reader));
    sn_ctx_free(reader);
    return notices;
}

static const char *notices_for_bytes(const char *path)
{
    return notices_for(path, NULL, (sn_ids_opts){0});
}

/* The whole line of a notice. `oddity` is what follows the path. */
static const char *notice(const char *path, const char *oddity)
{
    return sn_format(cx, "note: %s%s, and text is taken byte for byte\n", path, oddity);
}

/* Encodings */

TEST(a_tokenizer_refuses_text_that_is_not_utf8_and_says_nothing_more)
{
    const char *path = write_text("text", BOM LATIN1);
    expect_text_is(notices_for(path, sn_tokenizer_open(cx, GPT2), (sn_ids_opts){0}), "");
    expect_error(SN_ERR_FORMAT, "/text: line 3 is not UTF-8 text; save the file as UTF-8");
}

TEST(it_does_so_in_a_context_without_notices_too)
{
    sn_ids_open(cx, write_text("text", LATIN1), sn_tokenizer_open(cx, GPT2));
    expect_error(SN_ERR_FORMAT, "/text: line 3 is not UTF-8 text");
}

TEST(text_that_is_taken_byte_for_byte_gets_one_notice_of_its_first_line_that_is_not_utf8)
{
    const struct {
        const char *name;
        const sn_tokenizer *tokenizer;
        sn_ids_opts opts;
    } cases[] = {
        {.name = "no tokenizer"},
        {.name = "the tokenizer of bytes", .tokenizer = sn_tokenizer_open(cx, NULL)},
        {.name = "any bytes", .tokenizer = sn_tokenizer_open(cx, GPT2), .opts.any_bytes = true},
    };
    const char *path = write_text("text", LATIN1);
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        const char *notices = notices_for(path, cases[i].tokenizer, cases[i].opts);
        expect_ok();
        expect_text_is(notices, notice(path, ": line 3 is not UTF-8"));
    }
}

TEST(utf16_is_not_utf8_even_without_its_mark)
{
    const char *path = write_file("text", "o\0n\0e\0\n\0", 8);
    expect_text_is(notices_for_bytes(path), notice(path, ": line 1 is not UTF-8"));
}

/* An editor's marks */

TEST(an_editors_mark_gets_one_notice_with_or_without_a_tokenizer)
{
    const struct {
        const char *name;
        const char *text;
        const char *oddity; /* NULL for no notice */
    } cases[] = {
        {.name = "clean text", .text = "één\ntwo\n"},
        {.name = "no text", .text = ""},
        {.name = "an empty first line", .text = "\none"},
        {.name = "CRLF on a later line", .text = "one\ntwo\r\n"},
        {.name = "a mark", .text = BOM "one\n", .oddity = " starts with a byte-order mark"},
        {.name = "CRLF", .text = "one\r\ntwo\r\n", .oddity = " has CRLF line ends"},
        {.name = "both", .text = BOM "one\r\n", .oddity = " starts with a byte-order mark"},
    };
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, GPT2);
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        const char *path = write_text("text", cases[i].text);
        const char *expected = cases[i].oddity ? notice(path, cases[i].oddity) : "";
        expect_text_is(notices_for_bytes(path), expected);
        expect_text_is(notices_for(path, tokenizer, (sn_ids_opts){0}), expected);
    }
}

TEST(a_file_of_ids_gets_no_notice)
{
    expect_text_is(notices_for_bytes(write_text("ids.bin", "\r\n\xff\xff")), "");
}

/* Where the text comes from */

#define TWO_ODDITIES "one\r\n\xff"

static void expect_both_notices(const char *path)
{
    const char *notices = notices_for_bytes(path);
    expect(count_of(notices, "\n") == 2);
    expect_text(notices, notice(path, ": line 2 is not UTF-8"));
    expect_text(notices, notice(path, " has CRLF line ends"));
}

TEST(gzipped_text_gets_the_notices)
{
    sn_write_whole(cx, scratch("text.gz"), TWO_ODDITIES, (int64_t)strlen(TWO_ODDITIES));
    expect_both_notices(scratch("text.gz"));
}

TEST(piped_text_gets_the_notices)
{
    int ends[2];
    expect(pipe(ends) == 0);
    expect(write(ends[1], TWO_ODDITIES, strlen(TWO_ODDITIES)) == (ssize_t)strlen(TWO_ODDITIES));
    close(ends[1]);
    expect_both_notices(sn_format(cx, "/dev/fd/%d", ends[0]));
    close(ends[0]);
}

/* Long text */

/* `start`, then as many letters as bring it to `offset` bytes, and then `end`. */
static const char *write_long_text(const char *start, int offset, const char *end)
{
    char *text = sn_alloc(cx, (size_t)offset + strlen(end) + 1, NULL);
    memset(stpcpy(text, start), 'a', (size_t)offset - strlen(start));
    stpcpy(text + offset, end);
    return write_text("text", text);
}

TEST(a_character_may_straddle_two_pieces_of_the_scan)
{
    for (int before = 0; before <= 4; before++) {
        set_case_name("%d of its bytes in the first piece", before);
        expect_text_is(notices_for_bytes(write_long_text("", PIECE - before, "😀\n")), "");
    }
}

TEST(lines_are_counted_over_all_pieces)
{
    const char *path = write_long_text("one\ntwo\n", 2 * PIECE + 10, "\n\xff");
    expect_text_is(notices_for_bytes(path), notice(path, ": line 4 is not UTF-8"));
}

TEST(the_crlf_of_a_long_first_line_may_straddle_two_pieces)
{
    const char *path = write_long_text("", PIECE - 1, "\r\n");
    expect_text_is(notices_for_bytes(path), notice(path, " has CRLF line ends"));
}
