/* Gated slots, streaming, a longer --seq and exact_match, through the command. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <signal.h>
#include <unistd.h>

#define SMALL "--layers 2 --width 16 --heads 2 --seq 48 --batch 2 --steps 4 --json "
#define GATED SMALL "--attention gated --window 4 --rank 3 "
#define STREAMED GATED "--dropout 0.1 --activations stream --segment 13 "
#define EXIT_USAGE 2
#define EXIT_UNFINISHED 75

static outcome train(const char *flags)
{
    write_corpus("text", 4000);
    outcome result = sennit("train @text %s", flags);
    expect_exit(result, 0);
    return result;
}

static const char *crc_of(const char *run)
{
    return field(sennit("inspect @%s/last.ckpt --json", run), "weights_crc32");
}

TEST(a_streamed_run_resumes_to_the_same_bits_on_other_threads)
{
    train(STREAMED "--out @whole --threads 1");
    train(STREAMED "--out @run --stop-after 2 --threads 2");
    train("--out @run --resume --threads 3");
    expect_text_is(crc_of("run"), crc_of("whole"));
}

TEST(a_streamed_run_ends_near_a_stored_one)
{
    outcome streamed = train(STREAMED "--out @streamed");
    outcome stored = train(GATED "--dropout 0.1 --activations store --out @stored");
    expect_near(numeric_field(streamed, "val_loss"), numeric_field(stored, "val_loss"), 1e-5);
}

TEST(the_probe_finds_a_gated_model_causal)
{
    train(GATED "--out @run");
    expect_text(sennit("causality @run").out, "causal: no output");
}

TEST(a_gated_model_has_the_same_size_at_any_length)
{
    double parameters = numeric_field(train(GATED "--out @short"), "parameters");
    outcome longer = train("--layers 2 --width 16 --heads 2 --attention gated --window 4 --rank 3 "
                           "--seq 300 --steps 1 --json --out @long");
    expect(numeric_field(longer, "parameters") == parameters);
}

static const struct {
    const char *name;
    const char *flags;
} without_learned_positions[] = {
    {.name = "gated", .flags = GATED},
    {.name = "chunked", .flags = SMALL "--attention chunked "},
    {.name = "Llama", .flags = SMALL "--arch llama "},
};

TEST_ROWS(eval_takes_a_longer_seq_with_a_notice, without_learned_positions)
{
    train(sn_format(cx, "%s--out @run", row->flags));
    outcome longer = sennit("eval @run @text --seq 500 --segment 64 --json");
    expect_text(longer.err, "made for 48 positions, and is given up to 500");
    expect(numeric_field(longer, "tokens") == 3999);
    expect(numeric_field(longer, "loss") !=
           numeric_field(sennit("eval @run @text --json"), "loss"));
}

TEST_ROWS(generate_takes_a_longer_seq, without_learned_positions)
{
    train(sn_format(cx, "%s--out @run", row->flags));
    outcome longer = sennit("generate @run --ids 1 --tokens 100 --seq 200 --json");
    expect(count_of(field(longer, "ids"), ",") == 99);
}

TEST_ROWS(tuning_at_a_longer_seq_makes_a_longer_model_and_resumes, without_learned_positions)
{
    train(sn_format(cx, "%s--out @base", row->flags));
    outcome begun = train("--init @base --seq 200 --batch 2 --steps 2 --stop-after 1 --out @run");
    expect_text(begun.err, "is given up to 200");
    train("--out @run --resume");
    sn_module *tuned = sn_lm_open(cx, scratch("run"), NULL);
    expect(sn_dict_int(cx, sn_module_config(cx, tuned), "seq") == 200);
}

TEST(a_gated_model_of_an_xformers_config_keeps_its_longer_length)
{
    write_text("config.json",
               "[{\"block_type\":\"encoder\",\"dim_model\":16,\"residual_norm_style\":\"pre\","
               "\"position_encoding_config\":{\"name\":\"sine\",\"seq_len\":32,\"vocab_size\":256},"
               "\"multi_head_config\":{\"num_heads\":2,\"attention\":{\"name\":\"gated\","
               "\"causal\":true}},"
               "\"feedforward_config\":{\"name\":\"MLP\",\"activation\":\"relu\",\"hidden_layer_"
               "multiplier\":1}}]");
    train("--config @config.json --steps 1 --out @base");
    train(
        "--init @base --seq 200 --batch 2 --steps 1 --activations stream --segment 70 --out @run");
    sn_module *tuned = sn_lm_open(cx, scratch("run"), NULL);
    expect(sn_dict_int(cx, sn_module_config(cx, tuned), "seq") == 200);
}

TEST(a_gated_model_generates_past_its_length_without_a_flag)
{
    train(GATED "--out @run");
    outcome result = sennit("generate @run --ids 1 --tokens 100 --json");
    expect(count_of(field(result, "ids"), ",") == 99);
    expect_text_lacks(result.err, "--slide");
}

static const struct {
    const char *name;
    const char *line;
    const char *message;
} refusals[] = {
    {.name = "eval past E and F",
     .line = "eval @run @text --seq 49",
     .message = "--seq 49: the model takes at most 48 positions"},
    {.name = "generate past them",
     .line = "generate @run --ids 1 --seq 49",
     .message = "--seq 49: the model takes at most 48 positions"},
    {.name = "tuning past them",
     .line = "train @text --init @run --seq 49 --out @other",
     .message = "--seq 49: the model takes at most 48 positions"},
    {.name = "a shorter length to generate",
     .line = "generate @run --ids 1 --seq 9",
     .message = "--seq can only raise"},
    {.name = "streaming softmax attention",
     .line = "train @text --arch llama --activations stream --out @other",
     .message = "--activations stream needs --attention gated, chunked or linformer"},
    {.name = "projections for gated slots",
     .line = "train @text --attention gated --share-projections --out @other",
     .message = "--share-projections needs --attention linformer"},
};

TEST_ROWS(what_cannot_be_honoured_is_refused, refusals)
{
    train(SMALL "--out @run");
    outcome result = sennit("%s", row->line);
    expect_exit(result, EXIT_USAGE);
    expect_text(result.err, row->message);
}

TEST(a_long_run_that_cannot_fit_is_advised_to_stream)
{
    write_corpus("text", 300000);
    outcome result =
        sennit("train @text --attention gated --seq 200000 --batch 1 --max-memory 200M --out @run");
    expect_text(result.err, "it would fit with --activations stream\n");
}

static const struct {
    const char *name;
    const char *flags;
    const char *advice;
} advice[] = {
    {.name = "a long segment",
     .flags = "--attention gated --segment 100000",
     .advice = "it would fit without --segment"},
    {.name = "a short segment",
     .flags = "--attention gated --segment 7",
     .advice = "it would fit without --segment"},
    {.name = "slots by position", .flags = "", .advice = "--attention gated has none"},
};

TEST_ROWS(a_streamed_run_that_cannot_fit_is_told_the_cause, advice)
{
    write_corpus("text", 300000);
    outcome result = sennit("train @text --activations stream --seq 200000 --batch 1 "
                            "--max-memory 200M --out @run %s",
                            row->flags);
    expect_text(result.err, row->advice);
}

TEST(slots_that_no_sample_reaches_are_announced)
{
    const char *notice = "the gated slots will learn nothing";
    expect_text(train(SMALL "--attention gated --window 24 --out @idle").err, notice);
    expect_text_lacks(train(SMALL "--attention gated --window 23 --out @used").err, notice);
}

TEST(sliding_a_model_that_needs_none_is_announced)
{
    train(GATED "--out @run");
    expect_text(sennit("generate @run --ids 1 --slide").err, "only its last 48 tokens");
}

TEST(a_length_far_past_the_file_gives_the_loss_of_the_whole_file)
{
    train(GATED "--out @run");
    write_corpus("short", 500);
    double whole = numeric_field(sennit("eval @run @short --seq 600 --json"), "loss");
    expect_near(numeric_field(sennit("eval @run @short --seq 100000 --json"), "loss"), whole, 1e-6);
}

TEST(the_time_limit_ends_the_streamed_score_of_a_base_model)
{
    train(GATED "--out @base");
    outcome result = sennit("train @text --init @base --activations stream --segment 13 "
                            "--max-time 0.000001s --out @run");
    expect_exit(result, EXIT_UNFINISHED);
    expect_text_lacks(result.err, "the base model's validation loss");
}

/* Its one step takes many seconds, so the signal comes within it. */
TEST(a_signal_ends_a_long_step_whose_progress_is_shown)
{
    write_corpus("text", 4200000);
    int process = start_program(
        "sennit", "train @text --attention gated --activations stream --segment 256 "
                  "--seq 4000000 --val-fraction 0 --batch 1 --steps 1 --json --out @run");
    for (int tries = 0; tries < 60000 && !sn_exists(scratch("run/metrics.jsonl")); tries++)
        usleep(1000);
    usleep(200000);
    kill(process, SIGTERM);
    outcome stopped = await_program(process);
    expect_exit(stopped, EXIT_UNFINISHED);
    expect(numeric_field(stopped, "step") == 0);
    expect_text(stopped.err, "step 1/1  train  0%");
}

/* exact_match */

/* A model that has learnt to answer "a" with "xy", and "b" with "zw". */
static outcome learn_two_answers(void)
{
    write_text("pairs.jsonl", "{\"prompt\": \"a\", \"completion\": \"xy\"}\n"
                              "{\"prompt\": \"b\", \"completion\": \"zw\"}\n");
    outcome result = sennit("train @pairs.jsonl --val @pairs.jsonl --layers 1 --width 32 --heads 2 "
                            "--seq 8 --steps 100 --lr 0.01 --out @run");
    expect_exit(result, 0);
    return result;
}

TEST(exact_match_is_the_share_of_records_with_every_scored_token_right)
{
    learn_two_answers();
    write_text("test.jsonl", "{\"prompt\": \"a\", \"completion\": \"xy\"}\n"
                             "{\"prompt\": \"b\", \"completion\": \"zw\"}\n"
                             "{\"prompt\": \"b\", \"completion\": \"z\"}\n"
                             "{\"prompt\": \"a\", \"completion\": \"xq\"}\n"
                             "{\"prompt\": \"a prompt that is cut\", \"completion\": \"xy\"}\n");
    for (int batch = 1; batch <= 5; batch += 4) {
        outcome result = sennit("eval @run @test.jsonl --batch %d --json", batch);
        expect(numeric_field(result, "records") == 4);
        expect_near(numeric_field(result, "exact_match"), 0.75, 1e-9);
    }
    expect_text(sennit("eval @run @test.jsonl").out, "exact match 75.0%: 3 of 4 records");
}

TEST(a_record_whose_answer_is_cut_is_not_counted_as_exact)
{
    learn_two_answers();
    write_text("test.jsonl", "{\"prompt\": \"a\", \"completion\": \"xyQQ\"}\n");
    expect_text(sennit("eval @run @test.jsonl --seq 2").out, "every record was cut");
    expect(numeric_field(sennit("eval @run @test.jsonl --seq 2 --json"), "records") == 0);
}

TEST(validation_on_records_logs_exact_match)
{
    learn_two_answers();
    const char *log = timeless_log(scratch("run"));
    expect_text(log, "\"val/exact_match\":1");
    expect_text_lacks(log, "scored_records");
}

TEST(text_has_no_exact_match)
{
    train(SMALL "--out @run");
    expect_text_lacks(sennit("eval @run @text --json").out, "exact_match");
}
