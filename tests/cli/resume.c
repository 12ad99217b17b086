#include "tests/support/runs.h"

#include "base/hash.h"

#include <signal.h>
#include <unistd.h>

#define RUN                                                                                        \
    "train @text --layers 2 --width 16 --heads 2 --seq 16 --batch 4 --accumulate 2 --dropout 0.1 " \
    "--val-tokens 64 --val-every 7 --save-every 3 --keep 2 --log-every 1 --fdiff --json"

static const char *crc_of(const char *run)
{
    return field(sennit("inspect @%s/last.ckpt --json", run), "weights_crc32");
}

static void expect_same_runs(const char *a, const char *b)
{
    assert_string_equal(crc_of(a), crc_of(b));
    assert_string_equal(timeless_log(scratch(a)), timeless_log(scratch(b)));
    assert_string_equal(listing(scratch(a), ".ckpt"), listing(scratch(b), ".ckpt"));
}

/* Waits until the run has logged past a step. */
static void await_step(const char *run, int64_t step)
{
    sn_scope scope = sn_scope_open(cx);
    for (int tries = 0; tries < 120000; tries++, sn_scope_close(cx, scope), usleep(500)) {
        const char *log = sn_path(cx, scratch(run), "metrics.jsonl");
        sn_buffer *text = sn_buffer_new(cx);
        FILE *file = fopen(log, "r"); /* not mapped, for a resume may shorten it */
        char piece[4096];
        for (size_t count; file && (count = fread(piece, 1, sizeof piece, file)) > 0;)
            sn_append_bytes(cx, text, piece, (int64_t)count);
        if (file && fclose(file) == 0 && count_of(text->text, "\n") > step)
            return;
    }
    FAIL("%s never passed step %" PRId64, run, step);
}

TEST(a_run_killed_fifty_times_at_random_ends_as_an_unbroken_one)
{
    write_corpus("text", 1400);
    expect(sennit(RUN " --steps 1500 --out @unbroken").status == 0);
    int killed = 0;
    for (uint64_t i = 0; i < 50; i++) {
        int process = start_program("sennit", RUN " --steps 1500 --out @killed --resume");
        if (i % 5 != 0) /* the others die while starting up */
            await_step("killed", 6 * (int64_t)i);
        usleep((useconds_t)(sn_hash(0, i) % 6000));
        kill(process, SIGKILL);
        killed += await_program(process).status == -SIGKILL;
    }
    expect(killed == 50 && sennit(RUN " --steps 1500 --out @killed --resume").status == 0);
    expect_same_runs("unbroken", "killed");
}

TEST(signals_and_the_time_limit_save_and_exit_with_75)
{
    write_corpus("text", 1400);
    int64_t step = 0;
    for (const int *number = (int[]){SIGINT, SIGTERM, SIGUSR1, 0}; *number; number++) {
        int process = start_program("sennit", RUN " --steps 900000 --out @stopped --resume");
        await_step("stopped", step);
        kill(process, *number);
        outcome result = await_program(process);
        expect(result.status == 75 && strcmp(field(result, "finished"), "false") == 0);
        step = strtol(field(result, "step"), NULL, 10);
        expect(step ==
               strtol(field(sennit("inspect @stopped/last.ckpt --json"), "step"), NULL, 10));
    }
    outcome timed = sennit(RUN " --out @stopped --resume --max-time 0.2s");
    expect(timed.status == 75);
    expect(
        sennit(RUN " --steps 900000 --out @asked --stop-after %s", field(timed, "step")).status ==
        0);
    expect_same_runs("asked", "stopped");
}

TEST(a_resume_inherits_reports_and_refuses)
{
    write_corpus("text", 1400);
    expect(sennit(RUN " --steps 20 --out @whole --lr 0.02").status == 0 &&
           sennit(RUN " --steps 20 --out @run --lr 0.02 --stop-after 8").status == 0);
    const char *refusals[][2] = {
        {"", "holds a checkpoint already"},
        {"--resume --width 32", "--width was 16, and cannot change to 32"},
        {"--resume --batch 8", "--batch was 4, and cannot change to 8"},
        {"--resume --steps 5", "beyond the 5 steps"},
    };
    for (int i = 0; i < SN_LENGTH(refusals); i++) {
        outcome result = sennit("train @text --out @run %s", refusals[i][0]);
        expect(result.status == 1);
        expect_text(result.err, refusals[i][1]);
    }
    expect(rename(write_corpus("copy", 1400), scratch("moved")) == 0 &&
           write_corpus("other", 1401));
    expect_text(sennit("train @other --out @run --resume").err, "_data is");
    expect(sennit("train @moved --out @run --resume --threads 1 --activations store").status == 0);
    expect_same_runs("whole", "run");

    const char *before = listing(scratch("run"), "");
    expect(link(scratch("run/last.ckpt"), scratch("finished")) == 0 &&
           sennit("train --out @run --resume").status == 0);
    expect(sn_same_file(scratch("run/last.ckpt"), scratch("finished")) &&
           strcmp(before, listing(scratch("run"), "")) == 0);

    outcome longer =
        sennit("train --out @fork --resume-from @finished --steps 30 --lr 0.01 --json");
    expect_text(longer.err, "--steps changes from 20 to 30\n--lr changes from 0.02 to 0.01");
    assert_string_equal(field(longer, "step"), "30");
}
