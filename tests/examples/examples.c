#include "tests/support/runs.h"

#include <unistd.h>

static outcome example(const char *name, const char *arguments)
{
    outcome result = await_program(start_program(sn_path(cx, "examples", name), arguments));
    if (result.status != 0)
        FAIL("%s ended with %d: %s%s", name, result.status, result.out, result.err);
    return result;
}

TEST(the_c_program_trains_to_the_same_bits_as_the_command)
{
    write_corpus("text", 9000);
    example("train_text", "@text @program 3");
    sennit("train @text --out @command --steps 3");
    assert_string_equal(field(sennit("inspect @program/last.ckpt --json"), "weights_crc32"),
                        field(sennit("inspect @command/last.ckpt --json"), "weights_crc32"));
}

TEST(an_encoder_decoder_reverses_held_out_sequences)
{
    const char *out = example("reverse", "").out;
    print_message("%s", out);
    expect(strtod(strstr(out, "reversed ") + strlen("reversed "), NULL) >= 95);
}

TEST(a_callback_of_ones_own_keeps_its_state_through_a_resume)
{
    const char *unbroken = example("own_callback", "@unbroken").out;
    expect(strcmp(example("own_callback", "@broken 70").out, unbroken) != 0);
    assert_string_equal(example("own_callback", "@broken").out, unbroken);
}

TEST(a_completion_streams_from_a_model_folder)
{
    expect(strlen(example("generate", "tests/fixtures/hub/gptj Hello").out) > 10);
}

TEST(a_short_program_tunes_a_model_on_records_and_exports_it)
{
    write_text("pairs.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"four\"}");
    example("fine_tune", "tests/fixtures/hub/llama @pairs.jsonl @tuned");
    outcome before = sennit("eval tests/fixtures/hub/llama @pairs.jsonl --json"),
            after = sennit("eval @tuned @pairs.jsonl --json");
    expect(after.status == 0 &&
           strtod(field(after, "loss"), NULL) < strtod(field(before, "loss"), NULL));
}

static double number_after(const char *text, const char *label)
{
    expect_text(text, label);
    return strtod(strstr(text, label) + strlen(label), NULL);
}

TEST(the_gradient_of_a_least_squares_error_is_printed)
{
    expect_text(example("gradients", "").out, "[56, 73, 90]"); /* 2 x' (2, 6.5) */
}

TEST(a_loop_of_ones_own_learns_a_sine)
{
    expect(number_after(example("own_loop", "").out, "step 1000: loss ") < 1e-3);
}

TEST(an_op_of_ones_own_passes_its_gradient_check)
{
    expect_text(example("own_op", "").out, "agrees");
}

TEST(a_model_of_ones_own_predicts_a_series_and_is_causal)
{
    const char *out = example("forecaster", "").out;
    expect(number_after(out, "squared error ") < 0.05); /* repeating the last reading gives 0.24 */
    expect_text(out, "largest leak 0\n");
}

static double shown_step(void)
{
    const char *line = strrchr(read_file(scratch("stderr"))->text, '\r');
    return line && strchr(line, ';') ? number_after(line, "step ") : 0;
}

TEST(tuning_on_another_thread_is_cancelled_and_goes_on_from_there)
{
    write_text("pairs.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"four\"}");
    double reached = 0;
    for (int run = 0; run < 2; run++) {
        int keys[2], kept = dup(0);
        expect(pipe(keys) == 0 && dup2(keys[0], 0) == 0);
        int process =
            start_program("examples/background", "tests/fixtures/hub/llama @pairs.jsonl @run");
        expect(dup2(kept, 0) == 0 && close(kept) == 0);
        for (int tries = 6000; tries > 0 && shown_step() <= reached; tries--)
            usleep(10000);
        expect(write(keys[1], "\n", 1) == 1 && close(keys[0]) == 0 && close(keys[1]) == 0);
        double step = number_after(await_program(process).out, "stopped after step ");
        expect(step > reached && step < 100000 &&
               step == sn_dict_real(cx, sn_checkpoint_peek(cx, scratch("run/last.ckpt")),
                                    "trainer.step"));
        reached = step;
    }
}
