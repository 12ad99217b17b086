/* Which signals make `sennit train` save and stop. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#define RUN \
    "train @text --out @run --layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 900000"
#define EXIT_UNFINISHED 75

static int64_t log_size(void)
{
    return sn_stamp_of(scratch("run/metrics.jsonl")).size;
}

/* Waits, for about a minute at most, until the log has more bytes than that. */
static void await_log_beyond(int64_t size)
{
    for (int tries = 0; tries < 60000; tries++) {
        if (log_size() > size)
            return;
        usleep(1000);
    }
    FAIL("the log stays at %" PRId64 " bytes", log_size());
}

static int64_t saved_step(void)
{
    return sn_dict_int(cx, sn_checkpoint_read(cx, scratch("run/last.ckpt")), "trainer.step");
}

static const struct {
    const char *name;
    int number;
} requests[] = {
    {.name = "SIGHUP", .number = SIGHUP},
    {.name = "SIGUSR2", .number = SIGUSR2},
    {.name = "SIGXCPU", .number = SIGXCPU},
};

TEST_ROWS(a_request_to_end_saves_the_run, requests)
{
    write_corpus("text", 2000);
    int process = start_program("sennit", RUN " --json");
    await_log_beyond(0);
    kill(process, row->number);
    outcome stopped = await_program(process);
    expect_exit(stopped, EXIT_UNFINISHED);
    expect(saved_step() == (int64_t)numeric_field(stopped, "step"));
}

/* Starts the run through a shell script, in which "$@" is the command. */
static int start_through(const char *script)
{
    write_corpus("text", 2000);
    write_text("script", script);
    const char *emulator = getenv("EMULATOR");
    return start_program(
        "/bin/sh", sn_format(cx, "@script %s " BUILD_DIR "/sennit " RUN, emulator ? emulator : ""));
}

TEST(a_signal_that_was_ignored_at_the_start_stays_so)
{
    const int64_t many_lines = 5000;
    int process = start_through("trap '' INT; exec \"$@\"");
    await_log_beyond(0);
    kill(process, SIGINT);
    await_log_beyond(log_size() + many_lines);
    kill(process, SIGTERM);
    expect_exit(await_program(process), EXIT_UNFINISHED);
}

TEST(a_run_whose_terminal_is_gone_is_saved_and_exits_with_75)
{
    int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    expect(unlockpt(screen) == 0);
    int process = start_through(sn_format(cx, "exec \"$@\" >%s 2>&1", ptsname(screen)));
    await_log_beyond(0);
    close(screen);
    kill(process, SIGHUP);
    expect_exit(await_program(process), EXIT_UNFINISHED);
    expect(saved_step() > 0);
}
