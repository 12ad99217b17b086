/* Training on records: their parts, their padding, and whole runs of the command. */
#include "tests/support/runs.h"

/* A model of bytes, whose end token is '$'. */
static sn_module *byte_model(void)
{
    sn_lm_opts shape = {.layers = 1, .width = 8, .heads = 1, .seq = 300};
    sn_module *model = sn_lm_new(cx, &shape);
    sn_dict_set_tensor(cx, sn_module_config(cx, model), "extra.end_ids", IDS('$'));
    return randomised(model);
}

static sn_records *records_of(const char *text)
{
    return sn_records_open(cx, byte_model(), write_text("data.jsonl", text), NULL);
}

static const char *forty_squares(void)
{
    sn_buffer *text = sn_buffer_new(cx);
    for (int i = 0; i < 40; i++)
        sn_append(cx, text, "{\"prompt\":\"%d squared is\",\"completion\":\" %d\"}\n", i, i * i);
    return text->text;
}

/* Parts */

static double total_loss(sn_module *model, sn_data *data, int64_t batch)
{
    const sn_dict *results = sn_evaluate(cx, model, data, &(sn_evaluate_opts){.batch = batch});
    return sn_dict_real(cx, results, "loss") * sn_dict_real(cx, results, "weight");
}

TEST(the_parts_hold_each_record_once_and_padding_changes_no_loss)
{
    sn_records *records = records_of(forty_squares());
    sn_data *training = sn_records_data(cx, records, 0, 0.9);
    sn_data *held_out = sn_records_data(cx, records, 0.9, 1);
    expect(sn_data_length(held_out) == 4);

    sn_module *model = byte_model();
    double unpadded = total_loss(model, sn_records_data(cx, records, 0, 1), 1);
    double padded = total_loss(model, training, 7) + total_loss(model, held_out, 7);
    expect(unpadded > 0);
    expect_near(padded, unpadded, 1e-5 * unpadded);
}

TEST(another_seed_holds_out_other_records)
{
    sn_records *records = records_of(forty_squares());
    sn_data *first = sn_records_data(cx, records, 0.9, 1);
    sn_set_seed(cx, 2);
    sn_data *second = sn_records_data(cx, records, 0.9, 1);
    expect(sn_data_fingerprint(cx, first) != sn_data_fingerprint(cx, second));
}

/* Padding */

typedef struct target_counts {
    int64_t scored;
    int64_t with_padding;
} target_counts;

/* The usual loss, which also adds to the target_counts in `state`. */
static sn_tensor *counting_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                double *weight, sn_dict *sums)
{
    (void)sums;
    sn_tensor *logits = sn_forward(c, model, sn_dict_tensor(c, batch, "inputs"), NULL);
    sn_tensor *targets = sn_dict_tensor(c, batch, "targets");
    int64_t scored = 0;
    sn_loss_opts opts = {.scored = &scored, .reduction = SN_REDUCE_SUM};
    sn_tensor *loss = sn_cross_entropy(c, logits, targets, &opts);
    *weight = (double)scored;

    target_counts *counts = state;
    counts->scored += scored;
    counts->with_padding += sn_tensor_count(targets);
    return loss;
}

/* Trains opts.model by SGD. */
static target_counts fit_and_count(sn_trainer_opts opts)
{
    target_counts counts = {0};
    opts.optim = sn_sgd_new(cx, opts.model, &(sn_sgd_opts){.rate = 1});
    opts.loss = counting_loss;
    opts.loss_state = &counts;
    sn_trainer_fit(cx, sn_trainer_new(cx, &opts));
    return counts;
}

/* Runs one epoch over 48 records that have `tokens` targets, and returns the embedding after it. */
static sn_tensor *epoch_with_little_padding(sn_data *data, int64_t tokens, int64_t micro_batches)
{
    set_case_name("%" PRId64 " micro-batches", micro_batches);
    sn_module *model = byte_model();
    target_counts counts = fit_and_count((sn_trainer_opts){
        .model = model, .data = data, .steps = 3, .batch = 16, .accumulate = micro_batches});
    expect(counts.scored == tokens);
    expect(counts.with_padding < tokens * 6 / 5);
    return sn_module_param(cx, model, "tokens.weight");
}

TEST(records_of_very_different_lengths_are_batched_with_little_padding_and_the_same_step)
{
    sn_buffer *text = sn_buffer_new(cx);
    int64_t tokens = 0;
    for (int i = 0; i < 48; i++) {
        int length = 5 + i * i / 8; /* from 5 to 281 */
        sn_append(cx, text, "{\"text\":\"%0*d\"}\n", length, i);
        tokens += length;
    }
    sn_data *data = sn_records_data(cx, records_of(text->text), 0, 1);
    sn_tensor *batched = epoch_with_little_padding(data, tokens, 1);
    sn_tensor *one_by_one = epoch_with_little_padding(data, tokens, 16);
    expect_close(batched, one_by_one, 1e-5, 0);
}

TEST(two_records_of_nearly_one_length_make_two_micro_batches)
{
    sn_records *records = records_of("{\"text\":\"abcdef\"}\n{\"text\":\"abcde\"}");
    sn_data *data = sn_records_data(cx, records, 0, 1);
    target_counts counts = fit_and_count(
        (sn_trainer_opts){.model = byte_model(), .data = data, .steps = 1, .accumulate = 2});
    expect(counts.scored == 11);
    expect(counts.with_padding == 11);
}

/* The command */

#define TUNE "train @data.jsonl --init tests/fixtures/hub/llama --lora 2 --json "
#define PAIR "{\"prompt\": \"2+2=\", \"completion\": \"four\"}"

TEST(a_run_on_records_takes_two_epochs_and_is_compared_with_its_base)
{
    write_text("data.jsonl", forty_squares());
    outcome run = sennit(TUNE "--out @run");
    expect_text_is(field(run, "step"), "6");
    expect_text(run.err, "the base model's validation loss is");
    expect_text_lacks(run.err, "nothing beat");
    expect_exit(sennit("eval @run @data.jsonl"), 0);
}

TEST(a_run_on_records_resumes_to_the_same_loss)
{
    write_text("data.jsonl", forty_squares());
    outcome whole = sennit(TUNE "--out @whole");
    expect_exit(sennit(TUNE "--out @cut --stop-after 2"), 0);
    outcome resumed = sennit("train --out @cut --resume --json");
    expect_text_is(field(resumed, "val_loss"), field(whole, "val_loss"));
}

TEST(a_run_that_learns_nothing_says_that_its_base_is_better)
{
    write_text("data.jsonl", forty_squares());
    expect_text(sennit(TUNE "--out @run --lr 1e-30").err, "nothing beat the base model");
}

TEST(too_few_records_to_hold_some_out_are_an_error)
{
    write_text("data.jsonl", PAIR);
    expect_text(sennit(TUNE "--out @run").err, "has 1 record, too few");
}

TEST(too_large_a_batch_is_an_error)
{
    write_text("data.jsonl", PAIR);
    outcome run = sennit(TUNE "--out @run --batch 9223372036854775807");
    expect_text(run.err, "--batch must be at most");
}

TEST(a_record_with_nothing_to_score_is_left_out_and_the_logs_stay_finite)
{
    write_text("data.jsonl", "{\"text\":\"\"}\n" PAIR);
    outcome run = sennit(TUNE "--out @run --batch 1 --val-fraction 0 --log-every 1");
    expect_exit(run, 0);
    expect_text(run.err, "1 left out (1 with nothing to score)");
    expect_text_lacks(timeless_log(scratch("run")), "null");
    expect(isfinite(numeric_field(sennit("eval @run @data.jsonl --json"), "loss")));
}
