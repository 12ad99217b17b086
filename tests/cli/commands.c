/* One model is trained, and the other commands must agree with what `train` said of it. */
#include "tests/support/runs.h"

#include <limits.h>
#include <unistd.h>

/* Trains in the test's folder, and moves the run and what was printed to the shared one. */
static void train_shared_run(void)
{
    outcome result = sennit("train @text --out @run --layers 2 --width 32 --heads 2 --seq 32 "
                            "--batch 8 --steps=150 --lr 0.01 --val @val --json");
    expect_exit(result, 0);
    expect(rename(write_text("printed", result.out), shared_scratch("printed")) == 0);
    expect(rename(scratch("run"), shared_scratch("run")) == 0);
}

/* Gives the test the files "text" and "val" and the folder "run", which it must not change.
 * Returns what `train` printed. */
static outcome trained_run(void)
{
    write_corpus("text", 40000);
    write_corpus("val", 1001);
    if (!sn_exists(shared_scratch("run")))
        train_shared_run();
    char target[PATH_MAX];
    expect(realpath(shared_scratch("run"), target) != NULL);
    expect(symlink(target, scratch("run")) == 0);
    return (outcome){.out = read_file(shared_scratch("printed"))->text, .err = ""};
}

TEST(train_learns_the_text)
{
    expect(numeric_field(trained_run(), "val_loss") < 0.6);
}

TEST(train_reports_how_far_it_came_and_what_memory_it_took)
{
    outcome trained = trained_run();
    expect(numeric_field(trained, "step") == 150);
    expect_text_is(field(trained, "finished"), "true");
    expect(numeric_field(trained, "peak_activation_bytes") > 0);
}

TEST(eval_scores_every_token_and_gives_the_validation_loss)
{
    outcome trained = trained_run();
    outcome scored = sennit("eval @run/last.ckpt @val --json");
    expect(numeric_field(scored, "tokens") == 1000);
    expect_near(numeric_field(scored, "loss"), numeric_field(trained, "val_loss"), 1e-6);
}

TEST(eval_says_which_checkpoint_of_a_run_it_took)
{
    trained_run();
    expect_text(sennit("eval @run @val --seq 7").err, "best.ckpt, from step ");
}

TEST(generate_completes_a_word_of_the_text)
{
    trained_run();
    outcome result = sennit("generate @run --prompt spli --tokens 4 --greedy --json");
    expect_text_is(field(result, "text"), "\"ces \"");
}

TEST(generate_takes_and_gives_ids)
{
    trained_run();
    outcome result = sennit("generate @run --ids 115,112,108,105 --tokens 2 --greedy --json");
    expect_text_is(field(result, "ids"), "[99,101]"); /* "spli", and then "ce" */
}

TEST(generate_goes_beyond_the_models_length_with_slide)
{
    trained_run();
    outcome result = sennit("generate @run --prompt the --tokens 100 --slide --top-k 3");
    expect(strlen(result.out) == strlen("the") + 100 + strlen("\n"));
}

TEST(generate_says_that_it_stopped_at_the_models_length_without_slide)
{
    trained_run();
    outcome result = sennit("generate @run --prompt the --tokens 100");
    expect_text(result.err, "stopped after 30 tokens, at the model's length of 32");
}

TEST(inspect_gives_the_step_size_and_checksum_that_the_library_does)
{
    trained_run();
    sn_module *model = sn_lm_open(cx, scratch("run/last.ckpt"), NULL);
    uint32_t crc = sn_dict_crc32(cx, sn_module_params(cx, model));
    outcome inspected = sennit("inspect @run/last.ckpt --json");
    expect(numeric_field(inspected, "step") == 150);
    expect(numeric_field(inspected, "parameters") == (double)sn_module_size(cx, model));
    expect_text(field(inspected, "weights_crc32"), sn_format(cx, "%08" PRIx32, crc));
}

TEST(inspect_lists_the_parameters)
{
    trained_run();
    expect_text(sennit("inspect @run").out, "blocks.1.attn.E.weight");
}

TEST(causality_finds_no_leak_in_the_trained_model)
{
    trained_run();
    expect_text_is(field(sennit("causality @run --json"), "max_leak"), "0");
}

#define ONE_MORE_STEP "train @text --init @run --out @tuned --steps 1 --val-fraction 0 --json"

TEST(init_starts_from_the_trained_weights)
{
    trained_run();
    expect(numeric_field(sennit(ONE_MORE_STEP), "train_loss") < 0.7);
}

TEST(the_validation_loss_is_null_if_nothing_is_held_out)
{
    trained_run();
    expect_text_is(field(sennit(ONE_MORE_STEP), "val_loss"), "null");
}
