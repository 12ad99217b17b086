/* Real mpirun processes, over shared memory and loopback. */
#include "tests/support/runs.h"

#include <signal.h>
#include <unistd.h>

#define SENNIT BUILD_DIR "/sennit "
#define RUN                                                                                      \
    "train @text --layers 2 --width 24 --heads 12 --seq 16 --vocab 127 --batch 6 --dropout 0.1 " \
    "--steps 6 --val-every 3 --log-every 1 --json "

static int start_ranks(const char *transport, const char *line)
{
    const char *settings[][2] = {
        {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
        {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
        {"OMPI_MCA_pml", "ob1"},
        {"OMPI_MCA_btl", transport},
        {"OMPI_MCA_btl_tcp_if_include", "lo"},
        {"OMPI_MCA_oob_tcp_if_include", "lo"},
        {"OMPI_MCA_plm", "isolated"},
        {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
        {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
        {"OMPI_MCA_mpi_yield_when_idle", "1"},
        {"ASAN_OPTIONS", "detect_leaks=0"}, /* Open MPI leaks */
    };
    for (int i = 0; i < SN_LENGTH(settings); i++)
        setenv(settings[i][0], settings[i][1], 1);
    return start_program(
        "/usr/bin/env",
        sn_format(cx, "mpirun --oversubscribe --bind-to none --timeout 120 %s", line));
}

static outcome mpirun(const char *line)
{
    return await_program(start_ranks("self,vader", line));
}

static void expect_success(outcome result)
{
    if (result.status != 0)
        FAIL("status %d: %s", result.status, result.err);
}

TEST(every_layout_matches_one_process_for_every_family)
{
    const int layouts[][2] = {{2, 1}, {3, 1}, {1, 2}, {1, 3}, {2, 2}, {1, 4}};
    for (int i = 0; i < SN_LENGTH(layouts); i++)
        expect_success(mpirun(sn_format(cx, "-np %d " BUILD_DIR "/tests/mpi/worker %d @.",
                                        layouts[i][0] * layouts[i][1], layouts[i][0])));
}

TEST(so_does_one_over_tcp)
{
    expect_success(
        await_program(start_ranks("self,tcp", "-np 4 " BUILD_DIR "/tests/mpi/worker 2 @.")));
}

static void expect_same_number(outcome a, outcome b, const char *key)
{
    expect_near(strtod(field(a, key), NULL), strtod(field(b, key), NULL), 1e-5);
}

TEST(a_run_starts_as_one_process_would_and_resumes_on_any_layout)
{
    write_corpus("text", 3000);
    outcome whole = sennit(RUN "--out @whole");
    expect_success(mpirun("-np 2 " SENNIT RUN "--out @run --tensor-parallel 2 --stop-after 2"));
    expect_success(sennit(RUN "--out @run --resume --stop-after 4"));
    outcome resumed = mpirun("-np 4 " SENNIT RUN "--out @run --resume --tensor-parallel 4");
    expect_same_number(resumed, whole, "train_loss");
    expect_same_number(resumed, whole, "val_loss");
    expect(count_of(timeless_log(scratch("run")), "\n") == 6 &&
           count_of(resumed.err, "parameters") == 1);
    assert_string_equal(listing(scratch("run"), ".ckpt"), listing(scratch("whole"), ".ckpt"));
    expect_text(mpirun("-np 2 " SENNIT "causality @run --tensor-parallel 2").out,
                "causal: no output");
}

TEST(a_model_folder_is_scored_continued_and_exported_in_slices)
{
    write_corpus("text", 500);
#define GPT2 "tests/fixtures/hub/gpt2 "
    expect_same_number(
        mpirun("-np 4 " SENNIT "eval " GPT2 "@text --batch 3 --tensor-parallel 2 --json"),
        sennit("eval " GPT2 "@text --json"), "loss");
    for (const char *const *how = SN_NAMES("--greedy --json", "--top-k 5 --json"); *how; how++)
        assert_string_equal(
            mpirun(sn_format(cx,
                             "-np 2 " SENNIT "generate " GPT2 "--prompt the %s --tensor-parallel 2",
                             *how))
                .out,
            sennit("generate " GPT2 "--prompt the %s", *how).out);
    expect_success(mpirun("-np 4 " SENNIT "export " GPT2 "@out --tensor-parallel 2"));
    expect(sn_dict_crc32(cx, sn_safetensors_read(cx, scratch("out/model.safetensors"))) ==
           sn_dict_crc32(cx, sn_safetensors_read(cx, "tests/fixtures/hub/gpt2/model.safetensors")));
}

TEST(what_is_wrong_on_any_rank_is_refused_on_all_with_one_message)
{
    write_corpus("text", 3000);
    write_corpus("other", 4000);
    const char *cases[][2] = {
        {"-np 1 " SENNIT "train @text --out @r : -np 1 " SENNIT "train @none --out @r", "rank 1: "},
        {"-np 1 " SENNIT "train @text --out @r : -np 1 " SENNIT "train @other --out @r",
         "ranks 0 and 1 differ in train_data"},
        {"-np 1 " SENNIT "train @text --out @r : -np 1 " SENNIT "train @text --out @r --lr 1",
         "ranks 0 and 1 differ in their flags"},
        {"-np 1 " SENNIT "train @text --out @r : -np 1 " SENNIT "train @text --out @r --typo",
         "rank 1: there is no flag --typo"},
        {"-np 3 " SENNIT "train @text --out @r --tensor-parallel 3",
         "3 tensor ranks do not divide the 4 heads"},
        {"-np 2 " SENNIT "train @text --out @r --tensor-parallel 2 --arch llama --key-heads 1",
         "2 tensor ranks do not divide the 1 key heads"},
        {"-np 3 " SENNIT "train @text --out @r --tensor-parallel 2",
         "cannot be split over 2 of 3 ranks"},
        {"-np 3 " SENNIT "train @text --out @r --batch 2",
         "a batch of 2 is too small for 3 data ranks"},
        {"-np 2 " BUILD_DIR "/tests/sennit_alone train @text --out @r", "this build has no MPI"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        outcome result = mpirun(cases[i][0]);
        expect_text(result.err, cases[i][1]);
        expect(result.status != 0 && count_of(result.err, "sennit train: ") == 1 &&
               !sn_exists(scratch("r")));
    }
    expect_text(sennit("train @text --out @r --tensor-parallel 2").err, "mpirun");
}

TEST(when_a_rank_is_killed_the_job_ends_and_a_resume_continues_it)
{
    write_corpus("text", 3000);
#define LONG_RUN        \
    "-np 2 " SENNIT RUN \
    "--tensor-parallel 2 --steps 900000 --schedule constant --warmup 0 --val-every 5 --out "
    int launcher = start_ranks("self,vader", LONG_RUN "@run");
    for (int tries = 0; tries < 60000 && !sn_exists(scratch("run/best.ckpt")); tries++)
        usleep(1000);
    FILE *children = fopen(sn_format(cx, "/proc/%d/task/%d/children", launcher, launcher), "r");
    char line[64] = "";
    expect(children && fgets(line, sizeof line, children) && fclose(children) == 0 &&
           strtol(line, NULL, 10) > 1);
    kill((pid_t)strtol(line, NULL, 10), SIGKILL);
    expect(await_program(launcher).status != 0);

    long end = strtol(field(sennit("inspect @run/last.ckpt --json"), "step"), NULL, 10) + 7;
    expect_success(mpirun(sn_format(cx, LONG_RUN "@run --resume --stop-after %ld", end)));
    expect_success(mpirun(sn_format(cx, LONG_RUN "@unbroken --stop-after %ld", end)));
    assert_string_equal(timeless_log(scratch("run")), timeless_log(scratch("unbroken")));
}
