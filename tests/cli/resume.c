/* Stopping, killing and resuming `sennit train`. */
#include "tests/support/runs.h"

#include "base/hash.h"

#include <signal.h>
#include <unistd.h>

#define RUN                                                                                        \
    "train @text --layers 2 --width 16 --heads 2 --seq 16 --batch 4 --accumulate 2 --dropout 0.1 " \
    "--val-tokens 64 --val-every 7 --save-every 3 --keep 2 --log-every 1 --fdiff --json"
#define TEXT_BYTES 1400
#define EXIT_UNFINISHED 75

static outcome inspect_last(const char *run)
{
    return sennit("inspect @%s/last.ckpt --json", run);
}

static void expect_same_runs(const char *a, const char *b)
{
    expect_text_is(field(inspect_last(a), "weights_crc32"),
                   field(inspect_last(b), "weights_crc32"));
    expect_text_is(timeless_log(scratch(a)), timeless_log(scratch(b)));
    expect_text_is(listing(scratch(a), ".ckpt"), listing(scratch(b), ".ckpt"));
}

/* 0 if there is no such file. It is read and not mapped, because a resume may shorten it. */
static int64_t count_lines(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    int64_t lines = 0;
    char piece[4096];
    while (fgets(piece, sizeof piece, file))
        if (strchr(piece, '\n'))
            lines++;
    fclose(file);
    return lines;
}

/* Waits, for about a minute at most, until the run has logged past a step. */
static void await_step(const char *run, int64_t step)
{
    const char *log = sn_path(cx, scratch(run), "metrics.jsonl");
    for (int tries = 0; tries < 120000; tries++) {
        if (count_lines(log) > step)
            return;
        usleep(500);
    }
    FAIL("%s never passed step %" PRId64, run, step);
}

TEST(a_run_killed_fifty_times_at_random_ends_as_an_unbroken_one)
{
    const int64_t steps_between_kills = 6;
    const uint64_t max_delay_microseconds = 6000;
    const char *resumed = RUN " --steps 1500 --out @killed --resume";
    write_corpus("text", TEXT_BYTES);
    expect_exit(sennit(RUN " --steps 1500 --out @unbroken"), 0);

    for (int round = 0; round < 50; round++) {
        set_case_name("kill %d", round);
        bool dies_while_starting = round % 5 == 0;
        int process = start_program("sennit", resumed);
        if (!dies_while_starting)
            await_step("killed", steps_between_kills * round);
        usleep((useconds_t)(sn_hash(0, (uint64_t)round) % max_delay_microseconds));
        kill(process, SIGKILL);
        expect_exit(await_program(process), -SIGKILL);
    }
    set_case_name("after the kills");
    expect_exit(sennit("%s", resumed), 0);
    expect_same_runs("unbroken", "killed");
}

#define ENDLESS RUN " --steps 900000"

/* The run "stopped" must have saved the step that it reported, and must equal a run that was asked
 * to stop at that step. */
static void expect_saved_stop(outcome stopped)
{
    expect_exit(stopped, EXIT_UNFINISHED);
    expect_text_is(field(stopped, "finished"), "false");
    const char *step = field(stopped, "step");
    expect_text_is(field(inspect_last("stopped"), "step"), step);

    remove_tree(scratch("asked"));
    expect_exit(sennit(ENDLESS " --out @asked --stop-after %s", step), 0);
    expect_same_runs("asked", "stopped");
}

TEST(a_signal_saves_the_run_and_exits_with_75)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = {
        {.name = "SIGINT", .number = SIGINT},
        {.name = "SIGTERM", .number = SIGTERM},
        {.name = "SIGUSR1", .number = SIGUSR1},
    };
    write_corpus("text", TEXT_BYTES);
    int64_t step = 0;
    for (int i = 0; i < SN_LENGTH(signals); i++) {
        set_case_name("%s", signals[i].name);
        int process = start_program("sennit", ENDLESS " --out @stopped --resume");
        await_step("stopped", step);
        kill(process, signals[i].number);
        outcome stopped = await_program(process);
        expect_saved_stop(stopped);
        step = (int64_t)numeric_field(stopped, "step");
    }
}

TEST(the_time_limit_saves_the_run_and_exits_with_75)
{
    write_corpus("text", TEXT_BYTES);
    expect_exit(sennit(ENDLESS " --out @stopped --stop-after 1"), 0);
    expect_saved_stop(sennit(RUN " --out @stopped --resume --max-time 0.2s"));
}

/* Makes the folder "run", of 20 steps, and stops it after some of them. */
static void run_until(int step)
{
    write_corpus("text", TEXT_BYTES);
    expect_exit(sennit(RUN " --steps 20 --lr 0.02 --out @run --stop-after %d", step), 0);
}

TEST(a_run_is_neither_overwritten_nor_resumed_as_another)
{
    static const struct {
        const char *line;
        const char *cause;
    } cases[] = {
        {.line = "@text", .cause = "holds a checkpoint already"},
        {.line = "@text --resume --width 32", .cause = "--width was 16, and cannot change to 32"},
        {.line = "@text --resume --batch 8", .cause = "--batch was 4, and cannot change to 8"},
        {.line = "@text --resume --steps 5", .cause = "--steps 5 leaves no step"},
        {.line = "@other --resume", .cause = "other differs from what the run began on"},
    };
    run_until(8);
    write_corpus("other", TEXT_BYTES + 1);
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].line);
        outcome result = sennit("train %s --out @run", cases[i].line);
        expect_exit(result, 1);
        expect_text(result.err, cases[i].cause);
    }

    set_case_name("after the refusals");
    expect_exit(sennit("train --out @run --resume"), 0);
    expect_exit(sennit(RUN " --steps 20 --lr 0.02 --out @whole"), 0);
    expect_same_runs("whole", "run");
}

TEST(a_resume_inherits_its_flags_and_may_change_the_path_the_threads_and_the_activation_mode)
{
    run_until(8);
    write_corpus("moved", TEXT_BYTES);
    expect_exit(sennit("train @moved --out @run --resume --threads 1 --activations store"), 0);
    expect_exit(sennit(RUN " --steps 20 --lr 0.02 --out @whole"), 0);
    expect_same_runs("whole", "run");
}

TEST(resuming_a_finished_run_writes_no_checkpoint)
{
    run_until(20);
    const char *before = listing(scratch("run"), "");
    expect(link(scratch("run/last.ckpt"), scratch("finished")) == 0);
    expect_exit(sennit("train --out @run --resume"), 0);
    expect(sn_same_file(scratch("run/last.ckpt"), scratch("finished")));
    expect_text_is(listing(scratch("run"), ""), before);
}

TEST(a_checkpoint_goes_on_in_another_folder_and_what_changes_is_reported)
{
    run_until(20);
    expect(link(scratch("run/last.ckpt"), scratch("finished")) == 0);
    outcome longer =
        sennit("train --out @fork --resume-from @finished --steps 30 --lr 0.01 --json");
    expect_text(longer.err, "--steps changes from 20 to 30\n--lr changes from 0.02 to 0.01");
    expect_text_is(field(longer, "step"), "30");
}
