#include "tests/support/runs.h"

#include <sys/stat.h>

#define TINY "--layers 2 --width 32 --heads 2 --seq 32 --batch 8"

static double number(outcome result, const char *key)
{
    return strtod(field(result, key), NULL);
}

TEST(train_learns_and_eval_generate_and_inspect_agree_with_it)
{
    write_corpus("text", 40000);
    write_corpus("held out", 1001);
    expect(rename(scratch("held out"), scratch("val")) == 0);
    outcome trained =
        sennit("train @text --out @run " TINY " --steps=150 --lr 0.01 --val @val --json");
    expect(trained.status == 0 && number(trained, "step") == 150 &&
           number(trained, "val_loss") < 0.6 && number(trained, "peak_activation_bytes") > 0);
    assert_string_equal(field(trained, "finished"), "true");

    outcome scored = sennit("eval @run/last.ckpt @val --json");
    expect(number(scored, "tokens") == 1000);
    expect_near(number(scored, "loss"), number(trained, "val_loss"), 1e-6);
    expect_text(sennit("eval @run @val --seq 7").err, "best.ckpt, from step ");

    assert_string_equal(
        field(sennit("generate @run --prompt spli --tokens 4 --greedy --json"), "text"),
        "\"ces \"");
    assert_string_equal(
        field(sennit("generate @run --ids 115,112,108,105 --tokens 2 --greedy --json"), "ids"),
        "[99,101]");
    expect(strlen(sennit("generate @run --prompt the --tokens 100 --slide --top-k 3").out) == 104);
    expect_text(sennit("generate @run --prompt the --tokens 100").err,
                "stopped after 30 tokens, at the model's length of 32");

    outcome inspected = sennit("inspect @run/last.ckpt --json");
    sn_module *model = sn_lm_open(cx, scratch("run/last.ckpt"), NULL);
    expect(number(inspected, "step") == 150 &&
           number(inspected, "parameters") == (double)sn_module_size(cx, model));
    expect_text(field(inspected, "weights_crc32"),
                sn_format(cx, "%08" PRIx32, sn_dict_crc32(cx, sn_module_params(cx, model))));
    expect_text(sennit("inspect @run").out, "blocks.1.attn.E.weight");
    assert_string_equal(field(sennit("causality @run --json"), "max_leak"), "0");

    outcome tuned =
        sennit("train @text --init @run --out @tuned --steps 1 --val-fraction 0 --json");
    expect(number(tuned, "train_loss") < 0.7 && strcmp(field(tuned, "val_loss"), "null") == 0);
}

TEST(each_failure_is_one_line_that_names_its_cause)
{
    write_corpus("text", 2000);
    write_corpus("short", 20);
    const struct {
        const char *line;
        int status;
        const char *cause;
    } cases[] = {
        {"trian", 2, "did you mean \"train\"?"},
        {"train @text --out @r --layer 2", 2, "there is no flag --layer; did you mean --layers?"},
        {"train @text --out @r --arch gtp2", 2, "did you mean \"gpt2\"?"},
        {"train @text --out @r --steps 1e3", 2, "--steps takes a whole number from 1, not \"1e3\""},
        {"train @text --out @r --dropout 1", 2, "--dropout takes a number from 0 and below 1"},
        {"train @text --out @r --max-time 5x", 2, "--max-time takes a duration"},
        {"train @text --out", 2, "--out needs a value"},
        {"train @text", 2, "--out RUN"},
        {"train --out @r", 2, "give a file to train on"},
        {"train @text --out @r --heads 5", 2, "5 heads do not divide the width, 128"},
        {"train @text --out @r --arch gpt2 --window 4", 2,
         "only the causal Linformer has a window"},
        {"train @text --out @r --arch gpt2 --activations rebuild", 2, "only a reversible model"},
        {"train @text --out @r --config a --layers 2", 2,
         "--config and --layers do not go together"},
        {"train @text --out @r --val-fraction 0 --val-every 5", 2,
         "--val-every needs data to validate on"},
        {"train @text --out @r --batch 2 --accumulate 3", 2, "--accumulate 3"},
        {"train @none --out @r", 1, "none: cannot open: No such file"},
        {"train @short --out @r", 1, "short is too short"},
        {"train @text --out @r --config examples/configs/encoder_classic.json", 1,
         "attention.causal: it must be true"},
        {"train @text --out @v --vocab 64 --quiet", 1, "is outside the vocabulary of 64"},
        {"eval @text @text", 1, "not a safetensors file"},
        {"eval @. @text", 1, "neither best.ckpt nor last.ckpt"},
        {"eval @text", 2, "an argument is missing"},
        {"generate @text --ids 1,x", 2, "--ids takes whole numbers"},
        {"generate @text --prompt a --greedy --top-k 2", 2, "do not go together"},
        {"causality", 2, "either a MODEL or --config"},
        {"report @.", 1, "metrics.jsonl: cannot open"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        outcome result = sennit("%s", cases[i].line);
        expect_text(result.err, cases[i].cause);
        expect(result.status == cases[i].status && count_of(result.err, "\n") == 1 && !*result.out);
    }
    expect(!sn_exists(scratch("r")));
}

TEST(a_pipe_is_trained_on_and_validated_on)
{
    write_corpus("text", 4000);
    expect(mkfifo(scratch("pipe"), 0600) == 0);
    int writer = start_program("/bin/cp", "@text @pipe");
    const char *piped = field(sennit("train @pipe --out @a " TINY " --steps 2 --json"), "val_loss");
    await_program(writer);
    assert_string_equal(
        piped, field(sennit("train @text --out @b " TINY " --steps 2 --json"), "val_loss"));
}

TEST(the_version_names_the_kernels_blas_and_mpi)
{
    const char *out = sennit("--version").out;
    expect_text(out,
                sn_format(cx, "sennit %d.%d.%d\nkernels: %s\nBLAS: OpenBLAS ", SN_VERSION_MAJOR,
                          SN_VERSION_MINOR, SN_VERSION_PATCH, sn_ctx_kernels(cx)));
    expect(strstr(out, "\nMPI: Open MPI") || strstr(out, "\nMPI: none"));
}

TEST(every_command_has_help_with_an_example)
{
    for (const char *const *name = SN_NAMES("train", "eval", "generate", "tokenize", "export",
                                            "causality", "inspect", "report");
         *name; name++) {
        outcome help = sennit("%s --help", *name);
        expect(help.status == 0 && strstr(help.out, "--threads") &&
               strstr(sennit("--help").out, *name));
        expect_text(help.out, sn_format(cx, "example:\n  sennit %s", *name));
    }
}

TEST(causality_tells_the_causal_linformer_from_the_classic_one)
{
    outcome causal = sennit("causality --config examples/configs/encoder_reversible.json --matrix");
    expect(causal.status == 0 && strstr(causal.out, "causal: no output") &&
           count_of(causal.out, "XX") == 1);
    outcome classic = sennit("causality --config examples/configs/encoder_classic.json --matrix");
    expect(classic.status == 3 && strstr(classic.out, "output 0 depends on input 1") &&
           count_of(classic.out, "XX") > 500);
    assert_string_equal(
        field(sennit("causality --config examples/configs/encoder_classic.json --seq 5 --json"),
              "causal"),
        "false");
}

TEST(the_report_is_one_page_with_its_names_escaped)
{
    write_corpus("text", 9000);
    expect(sennit("train @text --out @<b>&run --config examples/configs/text.json --seq 16 --batch "
                  "2 --steps 4 --log-every 1 "
                  "--track-norms --causality-every 4 --save-every 2")
               .status == 0);
    write_text("<b>&run/<script>.ckpt", "junk");
    expect(sennit("report @<b>&run").status == 0);
    const char *page = read_file(scratch("<b>&run/report.html"))->text;
    expect(count_of(page, "<svg") == 6 && !strstr(page, "<script") && !strstr(page, "<b>&run") &&
           !strstr(page, "http"));
    for (const char *const *part = SN_NAMES("&#60;b&#62;&#38;run", "blocks.3", "Causal.",
                                            "epoch=0-step=4.ckpt", "damaged", "Throughput");
         *part; part++)
        expect_text(page, *part);
}

TEST(a_profile_has_each_op_forwards_and_backwards_with_shares_that_add_up)
{
    write_corpus("text", 4000);
    const char *table =
        sennit("train @text --out @run " TINY " --steps 3 --optimizer muon --profile --quiet").err;
    for (const char *const *op =
             SN_NAMES("\nlinear  ", "\nlinear backward", "\ncausal_linformer backward",
                      "\noptimizer", "\nbetween kernels");
         *op; op++)
        expect_text(table, *op);
    double shares = 0;
    for (const char *sign = table; (sign = strchr(sign + 1, '%'));)
        shares += strtod(sign - 5, NULL);
    expect_near(shares, 200, 1.5); /* with the line of the total */
    expect(strtod(strchr(strstr(table, "\nlinear  "), '%') + 1, NULL) > 0 &&
           !strstr(table, "matmul"));
    sn_profile_end(cx, stderr);
    expect_error(SN_ERR_STATE, "never begun");
}
