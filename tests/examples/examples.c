#include "tests/support/runs.h"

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
