/* The command with closed streams, on a terminal, and under ulimit. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <fcntl.h>
#include <unistd.h>

#define SENNIT BUILD_DIR "/sennit "
#define GPT2 "tests/fixtures/hub/gpt2"
#define TINY "--layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 3 --log-every 1 "
#define CSI "\xc2\x9b" /* U+009B, which starts a command to a terminal */

static outcome shell(const char *script)
{
    write_text("script", script);
    return await_program(start_program("/bin/sh", "@script"));
}

TEST(with_its_streams_closed_a_run_writes_the_same_log)
{
    const char *text = write_corpus("text", 3000);
    expect_exit(sennit("train @text " TINY "--out @open"), 0);
    const char *script =
        sn_format(cx, SENNIT "train '%s' " TINY "--out '%s' <&- >&- 2>&-", text, scratch("closed"));
    expect_exit(shell(script), 0);
    expect_text_is(timeless_log(scratch("closed")), timeless_log(scratch("open")));
}

/* A terminal */

/* What a command line, which may print little, sends to a pseudo-terminal. */
static const char *shown_on_terminal(const char *line)
{
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    expect(terminal >= 0);
    expect(grantpt(terminal) == 0);
    expect(unlockpt(terminal) == 0);
    expect_exit(shell(sn_format(cx, "%s >%s", line, ptsname(terminal))), 0);

    sn_buffer *shown = sn_buffer_new(cx);
    char byte;
    while (read(terminal, &byte, 1) == 1)
        sn_append_bytes(cx, shown, &byte, 1);
    close(terminal);
    return shown->text;
}

/* A model of bytes that answers "a" with CSI. */
static const char *steering_model(void)
{
    const char *run = shared_scratch("steering");
    if (sn_exists(run))
        return run;
    sn_buffer *text = sn_buffer_new(cx);
    while (text->length < 3000)
        sn_append(cx, text, "a" CSI);
    write_text("text", text->text);
    const char *script =
        sn_format(cx, SENNIT "train '%s' " TINY "--steps 400 --out '%s'", scratch("text"), run);
    expect_exit(shell(script), 0);
    return run;
}

static const struct {
    const char *name;
    const char *type;
    const char *flags;
    const char *shown;
} terminals[] = {
    {.name = "the model's text", .type = "xterm", .flags = "--prompt a", .shown = "a??a"},
    {.name = "the prompt", .type = "xterm", .flags = "--prompt b" CSI "a", .shown = "b??a"},
    {.name = "a dumb terminal", .type = "dumb", .flags = "--prompt a", .shown = "a??a"},
    {.name = "JSON", .type = "xterm", .flags = "--prompt a --json", .shown = "\\u009Ba"},
};

TEST_ROWS(generated_text_cannot_steer_a_terminal, terminals)
{
    const char *shown =
        shown_on_terminal(sn_format(cx, "TERM=%s " SENNIT "generate '%s' --greedy --tokens 6 %s",
                                    row->type, steering_model(), row->flags));
    expect_text(shown, row->shown);
    expect_text_lacks(shown, "\x9b");
}

/* ulimit, under which no sanitizer can start */

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT: the name is the compiler's */
#endif
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__) && \
    !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)

/* The portable kernels send every product to OpenBLAS, and these have several tiles. */
#define EVAL "eval " GPT2 " '%s' --kernels portable --threads 4 --json"

static outcome eval_under(const char *limit)
{
    const char *text = write_corpus("text", 3000);
    return shell(sn_format(cx, "%s && exec timeout -s KILL 30 " SENNIT EVAL, limit, text));
}

static const struct {
    const char *name;
} tight_limits[] = {{.name = "ulimit -v 150000"}, {.name = "ulimit -d 100000"}};

TEST_ROWS(with_no_room_for_openblas_the_command_says_so, tight_limits)
{
    outcome result = eval_under(row->name);
    expect_exit(result, 1);
    expect_text(result.err, "out of memory: OpenBLAS");
    expect_text(result.err, "ulimit");
}

static const struct {
    const char *name;
    const char *limit;
} loose_limits[] = {
    {.name = "room for one call at a time", .limit = "ulimit -v 400000"},
    {.name = "room for all", .limit = "ulimit -v 4000000"},
    {.name = "no room for a worker's stack", .limit = "ulimit -v 400000 && ulimit -s 500000"},
};

TEST_ROWS(under_a_limit_that_leaves_room_the_result_has_the_same_bits, loose_limits)
{
    outcome limited = eval_under(row->limit);
    expect_exit(limited, 0);
    expect_text_is(field(limited, "loss"), field(eval_under("true"), "loss"));
}
#endif
