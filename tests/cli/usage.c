/* The command's help and version, and what it says when it cannot do as it is asked. */
#include "tests/support/runs.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

typedef struct failure {
    const char *line;
    const char *cause;
} failure;

static void expect_one_line_each(const failure *cases, int64_t count, int status)
{
    write_corpus("text", 2000);
    write_corpus("short", 20);
    for (int64_t i = 0; i < count; i++) {
        set_case_name("%s", cases[i].line);
        outcome result = sennit("%s", cases[i].line);
        expect_exit(result, status);
        expect_text(result.err, cases[i].cause);
        expect(count_of(result.err, "\n") == 1);
        expect_text_is(result.out, "");
        expect(!sn_exists(scratch("r")));
    }
}

TEST(wrong_usage_is_one_line_that_names_its_cause_and_leaves_no_run)
{
    static const failure cases[] = {
        {.line = "trian", .cause = "did you mean \"train\"?"},
        {.line = "train @text --out @r --layer 2",
         .cause = "there is no flag --layer; did you mean --layers?"},
        {.line = "train @text --out @r --arch gtp2", .cause = "did you mean \"gpt2\"?"},
        {.line = "train @text --out @r --steps 1e3",
         .cause = "--steps takes a whole number from 1, not \"1e3\""},
        {.line = "train @text --out @r --dropout 1",
         .cause = "--dropout takes a number from 0 and below 1"},
        {.line = "train @text --out @r --max-time 5x", .cause = "--max-time takes a duration"},
        {.line = "train @text --out", .cause = "--out needs a value"},
        {.line = "train @text", .cause = "--out RUN"},
        {.line = "train --out @r", .cause = "give a file to train on"},
        {.line = "train @text --out @r --heads 5",
         .cause = "--heads 5 does not divide --width 128"},
        {.line = "train @text --out @r --arch gpt2 --window 4",
         .cause = "--window needs --attention linformer"},
        {.line = "train @text --out @r --arch gpt2 --activations rebuild",
         .cause = "needs a reversible model"},
        {.line = "train @text --out @r --config a --layers 2",
         .cause = "--config and --layers do not go together"},
        {.line = "train @text --out @r --val-fraction 0 --val-every 5",
         .cause = "--val-every needs data to validate on"},
        {.line = "train @text --out @r --batch 2 --accumulate 3", .cause = "--accumulate 3"},
        {.line = "eval @text", .cause = "an argument is missing"},
        {.line = "generate @text --ids 1,x", .cause = "--ids takes whole numbers"},
        {.line = "generate @text --prompt a --greedy --top-k 2", .cause = "do not go together"},
        {.line = "causality", .cause = "either a MODEL or --config"},
    };
    expect_one_line_each(cases, SN_LENGTH(cases), EXIT_USAGE);
}

TEST(a_bad_file_is_one_line_that_names_its_cause)
{
    static const failure cases[] = {
        {.line = "train @none --out @r", .cause = "none: cannot open: No such file"},
        {.line = "train @short --out @r", .cause = "short is too short"},
        {.line = "train @text --out @r --config examples/configs/encoder_classic.json",
         .cause = "attention.causal: it must be true"},
        {.line = "train @text --out @v --vocab 64 --quiet",
         .cause = "is outside the vocabulary of 64"},
        {.line = "eval @text @text", .cause = "not a safetensors file"},
        {.line = "eval @. @text", .cause = "neither best.ckpt nor last.ckpt"},
        {.line = "report @.", .cause = "metrics.jsonl: cannot open"},
    };
    expect_one_line_each(cases, SN_LENGTH(cases), EXIT_FAILED);
}

TEST(the_version_names_the_kernels_blas_and_mpi)
{
    const char *out = sennit("--version").out;
    const char *version =
        sn_format(cx, "%d.%d.%d", SN_VERSION_MAJOR, SN_VERSION_MINOR, SN_VERSION_PATCH);
    expect_text(
        out, sn_format(cx, "sennit %s\nkernels: %s\nBLAS: OpenBLAS ", version, sn_ctx_kernels(cx)));
    expect(strstr(out, "\nMPI: Open MPI") || strstr(out, "\nMPI: none"));
}

static const char *const commands[] = {"train",  "eval",      "generate", "tokenize",
                                       "export", "causality", "inspect",  "report"};

TEST(the_help_lists_every_command)
{
    const char *help = sennit("--help").out;
    for (int i = 0; i < SN_LENGTH(commands); i++)
        expect_text(help, commands[i]);
}

TEST(every_command_has_help_with_the_common_flags_and_an_example)
{
    for (int i = 0; i < SN_LENGTH(commands); i++) {
        set_case_name("%s", commands[i]);
        outcome help = sennit("%s --help", commands[i]);
        expect_exit(help, 0);
        expect_text(help.out, "--threads");
        expect_text(help.out, sn_format(cx, "example:\n  sennit %s", commands[i]));
    }
}
