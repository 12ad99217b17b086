/* Notices: lines for the user that are no errors. */
#include "tests/support/test.h"

#include <unistd.h>

static FILE *listen_to_notices(void)
{
    FILE *stream = fopen(scratch("notices"), "w");
    expect(stream != NULL);
    restart((sn_ctx_opts){.notices = stream});
    return stream;
}

/* Closes the stream, and returns all that was printed to it. */
static const char *heard(FILE *stream)
{
    restart((sn_ctx_opts){0});
    fclose(stream);
    return read_file(scratch("notices"))->text;
}

TEST(each_notice_is_a_formatted_line)
{
    FILE *stream = listen_to_notices();
    sn_notice(cx, "%d records were cut", 3);
    sn_notice(cx, "the rate is %g", 0.5);
    assert_string_equal(heard(stream), "3 records were cut\nthe rate is 0.5\n");
}

TEST(a_notice_can_neither_break_its_line_nor_steer_a_terminal)
{
    FILE *stream = listen_to_notices();
    sn_notice(cx, "%s", "é\n\033[2J\xc2\x9b");
    assert_string_equal(heard(stream), "é??[2J??\n");
}

TEST(a_notice_that_is_too_long_is_cut_and_ends_its_line)
{
    FILE *stream = listen_to_notices();
    sn_notice(cx, "start%100000s", "end");
    const char *text = heard(stream);
    expect(sn_starts_with(text, "start"));
    expect(sn_ends_with(text, " \n"));
}

TEST(notices_are_silent_under_an_error)
{
    FILE *stream = listen_to_notices();
    sn_fail(cx, SN_ERR_STATE, "the cause");
    sn_notice(cx, "during");
    expect_error(SN_ERR_STATE, "the cause");
    sn_notice(cx, "after");
    assert_string_equal(heard(stream), "after\n");
}

TEST(a_context_without_a_stream_prints_no_notice)
{
    FILE *stream = listen_to_notices();
    restart((sn_ctx_opts){0});
    fflush(NULL);
    int saved_out = dup(STDOUT_FILENO);
    int saved_err = dup(STDERR_FILENO);
    dup2(fileno(stream), STDOUT_FILENO);
    dup2(fileno(stream), STDERR_FILENO);
    sn_notice(cx, "unasked");
    sn_notice(NULL, "unasked");
    fflush(NULL);
    dup2(saved_out, STDOUT_FILENO);
    dup2(saved_err, STDERR_FILENO);
    close(saved_out);
    close(saved_err);
    assert_string_equal(heard(stream), "");
}
