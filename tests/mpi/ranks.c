/* Real mpirun processes, over shared memory and loopback. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <signal.h>
#include <unistd.h>

#define SENNIT BUILD_DIR "/sennit "
#define WORKER BUILD_DIR "/tests/mpi/worker "
#define GPT2 "tests/fixtures/hub/gpt2"
#define RUN                                                                                      \
    "train @text --layers 2 --width 24 --heads 12 --seq 16 --vocab 127 --batch 6 --dropout 0.1 " \
    "--steps 6 --val-every 3 --log-every 1 --json "

#define SHARED_MEMORY "self,vader"
#define TCP "self,tcp"

static int start_ranks(const char *transport, const char *line)
{
    setenv("OMPI_ALLOW_RUN_AS_ROOT", "1", 1);
    setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1", 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("OMPI_MCA_btl", transport, 1);
    setenv("OMPI_MCA_btl_tcp_if_include", "lo", 1);
    setenv("OMPI_MCA_oob_tcp_if_include", "lo", 1);
    setenv("OMPI_MCA_plm", "isolated", 1);
    setenv("OMPI_MCA_btl_vader_single_copy_mechanism", "none", 1);
    setenv("OMPI_MCA_odls_base_sigkill_timeout", "0", 1);
    setenv("OMPI_MCA_mpi_yield_when_idle", "1", 1);
    setenv("ASAN_OPTIONS", "detect_leaks=0", 1); /* Open MPI leaks */
    const char *command =
        sn_format(cx, "mpirun --oversubscribe --bind-to none --timeout 120 %s", line);
    return start_program("/usr/bin/env", command);
}

static outcome mpirun(const char *line)
{
    return await_program(start_ranks(SHARED_MEMORY, line));
}

static void expect_success(outcome result)
{
    if (result.status != 0)
        FAIL("status %d: %s", result.status, result.err);
}

static void expect_same_number(outcome a, outcome b, const char *key)
{
    expect_near(strtod(field(a, key), NULL), strtod(field(b, key), NULL), 1e-5);
}

/* The library, through worker.c */

static const struct {
    const char *name;
    int tensor_ranks;
    int data_ranks;
    const char *transport;
} layouts[] = {
    {.name = "2 shards", .tensor_ranks = 2, .data_ranks = 1, .transport = SHARED_MEMORY},
    {.name = "3 shards", .tensor_ranks = 3, .data_ranks = 1, .transport = SHARED_MEMORY},
    {.name = "2 copies", .tensor_ranks = 1, .data_ranks = 2, .transport = SHARED_MEMORY},
    {.name = "3 copies", .tensor_ranks = 1, .data_ranks = 3, .transport = SHARED_MEMORY},
    {.name = "4 copies", .tensor_ranks = 1, .data_ranks = 4, .transport = SHARED_MEMORY},
    {.name = "2 by 2", .tensor_ranks = 2, .data_ranks = 2, .transport = SHARED_MEMORY},
    {.name = "2 by 2 over TCP", .tensor_ranks = 2, .data_ranks = 2, .transport = TCP},
};

TEST_ROWS(a_layout_matches_one_process_for_every_family, layouts)
{
    int ranks = row->tensor_ranks * row->data_ranks;
    const char *line = sn_format(cx, "-np %d " WORKER "%d @.", ranks, row->tensor_ranks);
    expect_success(await_program(start_ranks(row->transport, line)));
}

/* Training */

TEST(a_run_starts_as_one_process_would_and_resumes_on_any_layout)
{
    write_corpus("text", 3000);
    outcome whole = sennit(RUN "--out @whole");
    expect_success(mpirun("-np 2 " SENNIT RUN "--out @run --tensor-parallel 2 --stop-after 2"));
    expect_success(sennit(RUN "--out @run --resume --stop-after 4"));
    outcome resumed = mpirun("-np 4 " SENNIT RUN "--out @run --resume --tensor-parallel 4");

    expect_same_number(resumed, whole, "train_loss");
    expect_same_number(resumed, whole, "val_loss");
    expect(count_of(timeless_log(scratch("run")), "\n") == 6);
    expect(count_of(resumed.err, "parameters") == 1); /* one rank prints */
    expect_text_is(listing(scratch("run"), ".ckpt"), listing(scratch("whole"), ".ckpt"));
    outcome probed = mpirun("-np 2 " SENNIT "causality @run --tensor-parallel 2");
    expect_text(probed.out, "causal: no output");
}

TEST(two_shards_score_the_folder_of_every_family_as_one_process_does)
{
    write_corpus("text", 600);
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        set_case_name("%s", hub_families[i]);
        const char *line = sn_format(cx, "eval %s @text --json", hub_fixture(hub_families[i], ""));
        outcome sharded = mpirun(sn_format(cx, "-np 2 " SENNIT "%s --tensor-parallel 2", line));
        expect_same_number(sharded, sennit("%s", line), "loss");
    }
}

#define CLASSIFY                                                                              \
    "train @labelled.csv --task classify --init tests/fixtures/encoders/sentences --steps 4 " \
    "--batch 6 --lr 0.01 --val-fraction 0.4 --json "

TEST(copies_and_shards_train_a_classifier_as_one_process_does)
{
    sn_buffer *sheet = sn_buffer_new(cx);
    sn_append(cx, sheet, "text,label\n");
    for (int i = 0; i < 10; i++)
        sn_append(cx, sheet, "the cat,a\nthey run and run,b\nun,c\n");
    write_text("labelled.csv", sheet->text);
    outcome whole = sennit(CLASSIFY "--out @whole");
    outcome ranked = mpirun("-np 4 " SENNIT CLASSIFY "--out @run --tensor-parallel 2");
    expect_success(ranked);
    expect_same_number(ranked, whole, "val_loss");
    expect_same_number(ranked, whole, "val_macro_f1");
}

#define QLORA "train @text --init @model --lora 2 --weights q4_0 --batch 2 --steps 4 --json "

TEST(two_shards_tune_quantised_weights_as_one_process_does)
{
    write_corpus("text", 3000);
    write_blocky_llama("model", SN_F32);
    outcome whole = sennit(QLORA "--out @whole");
    expect_success(mpirun("-np 2 " SENNIT QLORA "--out @run --tensor-parallel 2 --stop-after 2"));
    expect_text_is(listing(scratch("run"), ".safetensors"),
                   listing(scratch("whole"), ".safetensors"));
    expect_same_number(sennit(QLORA "--out @run --resume"), whole, "val_loss");
}

#define TUNE "train @text --init " GPT2 " --seq 16 --batch 4 --steps 3 --log-every 1 --out "

TEST(the_base_score_is_logged_once_on_any_layout)
{
    write_corpus("text", 3000);
    expect_success(mpirun("-np 4 " SENNIT TUNE "@run --tensor-parallel 2 --stop-after 1"));
    expect_success(mpirun("-np 2 " SENNIT TUNE "@run --resume"));
    const char *log = timeless_log(scratch("run"));
    expect(sn_starts_with(log, "{\"step\":0,"));
    expect(count_of(log, "\n") == 4);
}

static void await_file(const char *name)
{
    const int max_milliseconds = 60000;
    for (int waited = 0; waited < max_milliseconds && !sn_exists(scratch(name)); waited++)
        usleep(1000);
}

static pid_t first_child_of(int process)
{
    FILE *children = fopen(sn_format(cx, "/proc/%d/task/%d/children", process, process), "r");
    expect(children != NULL);
    char line[64] = "";
    expect(fgets(line, sizeof line, children) != NULL);
    expect(fclose(children) == 0);
    long child = strtol(line, NULL, 10);
    expect(child > 1);
    return (pid_t)child;
}

#define LONG_RUN        \
    "-np 2 " SENNIT RUN \
    "--tensor-parallel 2 --steps 900000 --schedule constant --warmup 0 --val-every 5 --out "

static const struct {
    const char *name;
    const char *flags;
} diverging_layouts[] = {
    {.name = "2 copies", .flags = ""},
    {.name = "2 shards", .flags = "--tensor-parallel 2"},
};

TEST_ROWS(ranks_that_diverge_go_back_together_and_say_so_once, diverging_layouts)
{
    write_corpus("text", 3000);
    const char *run = sn_format(cx, "-n 2 " SENNIT RUN "--out @run --save-every 1 %s", row->flags);
    expect_success(mpirun(sn_format(cx, "%s --stop-after 2", run)));
    outcome diverged = mpirun(sn_format(cx, "%s --resume --lr 1e8", run));
    expect_exit(diverged, 1);
    expect(count_of(diverged.err, "training diverged at step") == 1);
    expect_text(diverged.err, "run/last.ckpt, of step 2; go on with --resume --lr 1e+07");
    expect_success(mpirun(sn_format(cx, "%s --resume --lr 0.001", run)));
    expect_text_lacks(listing(scratch("run"), ".ckpt"), "sound");
}

TEST(when_a_rank_is_killed_the_job_ends_and_a_resume_continues_it)
{
    write_corpus("text", 3000);
    int launcher = start_ranks(SHARED_MEMORY, LONG_RUN "@run");
    await_file("run/best.ckpt");
    kill(first_child_of(launcher), SIGKILL);
    expect(await_program(launcher).status != 0);

    long saved_step = strtol(field(sennit("inspect @run/last.ckpt --json"), "step"), NULL, 10);
    long end = saved_step + 7;
    expect_success(mpirun(sn_format(cx, LONG_RUN "@run --resume --stop-after %ld", end)));
    expect_success(mpirun(sn_format(cx, LONG_RUN "@unbroken --stop-after %ld", end)));
    expect_text_is(timeless_log(scratch("run")), timeless_log(scratch("unbroken")));
}

/* A model folder, in shards */

TEST(a_sharded_model_scores_as_a_whole_one)
{
    write_corpus("text", 500);
    outcome sharded =
        mpirun("-np 4 " SENNIT "eval " GPT2 " @text --batch 3 --tensor-parallel 2 --json");
    expect_same_number(sharded, sennit("eval " GPT2 " @text --json"), "loss");
}

static const struct {
    const char *name;
    const char *flags;
} samplers[] = {
    {.name = "greedy", .flags = "--greedy"},
    {.name = "top-k", .flags = "--top-k 5"},
};

TEST_ROWS(a_sharded_model_generates_as_a_whole_one, samplers)
{
    const char *command = sn_format(cx, "generate " GPT2 " --prompt the %s --json", row->flags);
    outcome sharded = mpirun(sn_format(cx, "-np 2 " SENNIT "%s --tensor-parallel 2", command));
    expect_success(sharded);
    expect_text_is(sharded.out, sennit("%s", command).out);
}

static uint32_t weights_crc_in(const char *folder)
{
    return sn_dict_crc32(cx, sn_safetensors_read(cx, sn_path(cx, folder, "model.safetensors")));
}

TEST(a_sharded_model_is_exported_whole)
{
    expect_success(mpirun("-np 4 " SENNIT "export " GPT2 " @out --tensor-parallel 2"));
    expect(weights_crc_in(scratch("out")) == weights_crc_in(GPT2));
}

/* Refusals */

#define TRAIN "train @text --out @r "
#define GOOD_RANK_AND "-np 1 " SENNIT TRAIN ": -np 1 " SENNIT

static const struct {
    const char *name;
    const char *line;
    const char *reason;
} refusals[] = {
    {.name = "one rank lacks the data",
     .line = GOOD_RANK_AND "train @none --out @r",
     .reason = "rank 1: "},
    {.name = "one rank has other data",
     .line = GOOD_RANK_AND "train @other --out @r",
     .reason = "ranks 0 and 1 differ in train_data"},
    {.name = "one rank has another flag",
     .line = GOOD_RANK_AND TRAIN "--lr 1",
     .reason = "ranks 0 and 1 differ in their flags"},
    {.name = "one rank has an unknown flag",
     .line = GOOD_RANK_AND TRAIN "--typo",
     .reason = "rank 1: there is no flag --typo"},
    {.name = "the heads cannot be sharded",
     .line = "-np 3 " SENNIT TRAIN "--tensor-parallel 3",
     .reason = "--tensor-parallel 3 does not divide the model's 4 heads"},
    {.name = "the key heads cannot be sharded",
     .line = "-np 2 " SENNIT TRAIN "--tensor-parallel 2 --arch llama --key-heads 1",
     .reason = "--tensor-parallel 2 does not divide the model's 1 key head;"},
    {.name = "a rank is left over",
     .line = "-np 3 " SENNIT TRAIN "--tensor-parallel 2",
     .reason = "cannot be split over 2 of 3 ranks"},
    {.name = "the batch is too small",
     .line = "-np 3 " SENNIT TRAIN "--batch 2",
     .reason = "a batch of 2 is too small for 3 data ranks"},
    {.name = "a build without MPI",
     .line = "-np 2 " BUILD_DIR "/tests/sennit_alone " TRAIN,
     .reason = "this build has no MPI"},
};

TEST_ROWS(what_is_wrong_on_any_rank_is_refused_on_all_with_one_message, refusals)
{
    write_corpus("text", 3000);
    write_corpus("other", 4000);
    outcome result = mpirun(row->line);
    expect_text(result.err, row->reason);
    expect(result.status != 0);
    expect(count_of(result.err, "sennit train: ") == 1);
    expect(!sn_exists(scratch("r")));
}

TEST(tensor_parallelism_in_one_process_points_to_mpirun)
{
    write_corpus("text", 3000);
    expect_text(sennit(TRAIN "--tensor-parallel 2").err, "mpirun");
}
