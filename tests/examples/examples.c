/* Each example does what it says. */
#include "tests/support/runs.h"

#include <unistd.h>

static outcome example(const char *name, const char *arguments)
{
    outcome result = await_program(start_program(sn_path(cx, "examples", name), arguments));
    if (result.status != 0)
        FAIL("%s ended with %d: %s%s", name, result.status, result.out, result.err);
    return result;
}

static const char *weights_crc_of(const char *run)
{
    return field(sennit("inspect @%s/last.ckpt --json", run), "weights_crc32");
}

TEST(train_text_ends_on_the_weights_of_the_command)
{
    write_corpus("text", 9000);
    example("train_text", "@text @program 3");
    expect_exit(sennit("train @text --out @command --steps 3"), 0);
    expect_text_is(weights_crc_of("program"), weights_crc_of("command"));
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

TEST(an_lstm_that_carries_its_state_continues_waves)
{
    const char *last_line = "step 300: loss ";
    const char *out = example("recurrent", "").out;
    expect_text(out, last_line);
    expect(strtod(strstr(out, last_line) + strlen(last_line), NULL) < 0.002);
}

TEST(a_model_of_causal_convolutions_learns_a_text_without_a_leak)
{
    write_corpus("text", 100000);
    const char *out = example("own_model", "@text").out;
    expect_text(out, "no leak");
    expect(strtod(out + strlen("validation loss "), NULL) < 3);
}

TEST(a_completion_streams_from_a_model_folder)
{
    expect(strlen(example("generate", "tests/fixtures/hub/gptj Hello").out) > 10);
}

#define LLAMA "tests/fixtures/hub/llama"

static void write_sums(void)
{
    sn_buffer *text = sn_buffer_new(cx);
    for (int i = 0; i < 60; i++)
        sn_append(cx, text, "{\"prompt\": \"%d+2=\", \"completion\": \"%d\"}\n", i, i + 2);
    write_text("pairs.jsonl", text->text);
}

TEST(fine_tune_ends_on_the_weights_of_the_command)
{
    write_sums();
    example("fine_tune", LLAMA " @pairs.jsonl @tuned");
    expect_exit(sennit("train @pairs.jsonl --init " LLAMA " --lora 8 --out @command"), 0);
    expect_text_is(weights_crc_of("tuned-run"), weights_crc_of("command"));
}

TEST(fine_tune_exports_a_model_that_scores_better_than_its_base)
{
    write_sums();
    example("fine_tune", LLAMA " @pairs.jsonl @tuned");
    double before = numeric_field(sennit("eval " LLAMA " @pairs.jsonl --json"), "loss");
    double after = numeric_field(sennit("eval @tuned @pairs.jsonl --json"), "loss");
    expect(after < before);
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

TEST(a_stock_model_with_a_layer_of_ones_own_learns_a_sentence)
{
    expect_text(example("own_layer", "").out, "A sennit is a braid of plaited\n");
}

TEST(a_model_of_ones_own_predicts_a_series_and_is_causal)
{
    const char *out = example("forecaster", "").out;
    expect(number_after(out, "squared error ") < 0.05); /* repeating the last reading gives 0.24 */
    expect_text(out, "no leak\n");
}

/* Two waves, far from 0 and from unit size, beside a label and a constant. */
static void write_series(void)
{
    sn_buffer *text = sn_buffer_new(cx);
    sn_append(cx, text, "day,load,flat\n");
    for (int t = 0; t < 200; t++)
        sn_append(cx, text, "d%d,%.1f,1\n", t, 5000 + 300 * sin(0.9 * t) + 100 * sin(0.23 * t));
    write_text("series.csv", text->text);
}

TEST(the_forecaster_beats_the_last_value_on_a_column_of_a_file)
{
    write_series();
    const char *out = example("forecaster", "@series.csv Load").out;
    expect_text(out, "load: 200 values");
    double repeating = number_after(out, "last value: ");
    expect_near(repeating, 0.7, 0.1); /* 0.9 (2 - 2 cos 0.9) + 0.1 (2 - 2 cos 0.23) */
    expect(number_after(out, "squared error ") < repeating / 4);
}

TEST(the_forecaster_refuses_a_constant_column)
{
    write_series();
    outcome result = await_program(start_program("examples/forecaster", "@series.csv"));
    expect_exit(result, 1);
    expect_text(result.err, "does not vary");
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
        int keys[2];
        expect(pipe(keys) == 0);
        int process = start_program_on(keys[0], "examples/background", LLAMA " @pairs.jsonl @run");

        for (int tries = 6000; tries > 0 && shown_step() <= reached; tries--)
            usleep(10000);
        expect(write(keys[1], "\n", 1) == 1);
        close(keys[0]);
        close(keys[1]);

        double step = number_after(await_program(process).out, "stopped after step ");
        const sn_dict *saved = sn_checkpoint_peek(cx, scratch("run/last.ckpt"));
        expect(step > reached);
        expect(step < 100000);
        expect(step == sn_dict_real(cx, saved, "trainer.step"));
        reached = step;
    }
}
