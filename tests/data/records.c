/* JSON records and chats. A model of bytes makes the ids readable. */
#include "tests/support/runs.h"

#define CHATML                                                                             \
    "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}" \
    "{{ '<|im_start|>system\nBe kind<|im_end|>\n' }}{% endif %}{{'<|im_start|>' + "        \
    "message['role'] "                                                                     \
    "+ '\\n' + message['content'] + '<|im_end|>' + '\n'}}{% endfor %}"                     \
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}\n"

/* Its end token is '$'. */
static sn_module *model_with(const char *template)
{
    sn_module *model =
        sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 1, .seq = 300});
    sn_dict *config = sn_module_config(cx, model);
    sn_dict_set_tensor(cx, config, "extra.end_ids", IDS('$'));
    if (template)
        sn_dict_set_tensor(cx, config, "extra.file.chat_template.jinja",
                           sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(template)), template));
    return randomised(model);
}

static sn_records *records_of(const char *text, sn_records_opts opts)
{
    return sn_records_open(cx, model_with(CHATML), write_text("data.jsonl", text), &opts);
}

/* The first sample's inputs or targets, with '_' for what is not scored. */
static const char *spelled(sn_records *records, const char *name)
{
    sn_tensor *ids = sn_dict_tensor(
        cx, sn_data_fetch(cx, sn_records_data(cx, records, 0, 1), (int64_t[]){0}, 1), name);
    const char *text = "";
    const double *values = values_of(ids);
    for (int64_t i = 0; i < sn_tensor_count(ids); i++)
        text = sn_format(cx, "%s%c", text, values[i] == SN_IGNORE ? '_' : (char)values[i]);
    return text;
}

#define PAIR "{\"prompt\": \"2+2=\", \"completion\": \"four\"}"

TEST(only_a_completion_and_its_end_are_scored_however_the_file_was_saved)
{
    for (const char *const *file =
             SN_NAMES(PAIR, "\xef\xbb\xbf" PAIR "\r\n\r\n \n", "\n[\n" PAIR "]");
         *file; file++) {
        sn_records *records = records_of(*file, (sn_records_opts){0});
        expect(sn_records_count(records, SN_RECORDS_ALL) == 1);
        expect(!strcmp(spelled(records, "inputs"), "2+2=four"));
        expect(!strcmp(spelled(records, "targets"), "___four$"));
    }
    sn_records_opts renamed = {.text = "body"};
    expect(
        !strcmp(spelled(records_of("{\"body\":\"abc\",\"prompt\":1}", renamed), "targets"), "bc$"));
}

TEST(a_chat_gets_the_default_system_message_and_only_answers_are_scored)
{
    sn_records *chat = records_of(
        "{\"messages\":[{\"role\":\"user\",\"content\":\"Hi\"},{\"role\":\"assistant\",\"content\":"
        "\"A\"},"
        "{\"role\":\"user\",\"content\":\"So?\"},{\"role\":\"assistant\",\"content\":\"B\"}]}",
        (sn_records_opts){0});
    const char *prompt = sn_chat_prompt(cx, model_with(CHATML), SN_NAMES("user", "Hi")),
               *targets = spelled(chat, "targets");
    expect(!strcmp(prompt,
                   "<|im_start|>system\nBe "
                   "kind<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"));
    expect_text(spelled(chat, "inputs"),
                sn_format(cx, "%sA<|im_end|>\n<|im_start|>user\nSo?", prompt));
    expect(count_of(targets, "_A<|im_end|>_") == 1 && count_of(targets, "_B<|im_end|>") == 1 &&
           (int64_t)strlen(targets) - count_of(targets, "_") == 20);
    expect(sn_starts_with(spelled(chat, "inputs"),
                          sn_chat_prompt(cx, model_with(CHATML),
                                         SN_NAMES("user", "Hi", "assistant", "A", "user", "So?"))));
    expect(sn_starts_with(sn_chat_prompt(cx, model_with(CHATML), SN_NAMES("system", "Be brief")),
                          "<|im_start|>system\nBe brief"));
    sn_chat_prompt(cx, model_with(CHATML), SN_NAMES("user"));
    expect_error(SN_ERR_ARGUMENT, "is NULL");
    sn_chat_prompt(cx, model_with("[INST] {{ messages[0]['content'] }} [/INST]"),
                   SN_NAMES("user", "Hi"));
    expect_error(SN_ERR_UNSUPPORTED, "chat_template is not plain ChatML");
    sn_chat_prompt(cx, model_with(NULL), SN_NAMES("user", "Hi"));
    expect_error(SN_ERR_UNSUPPORTED, "no chat template");
}

TEST(long_records_are_counted_and_bad_ones_are_located)
{
    sn_records *records =
        records_of(PAIR "\n{\"text\":\"ab\"}\n{\"text\":\"abcdef\"}", (sn_records_opts){.seq = 3});
    expect(sn_records_count(records, SN_RECORDS_CUT) == 2 &&
           sn_records_count(records, SN_RECORDS_UNSCORED) == 1);
    assert_string_equal(
        spelled(records_of("{\"text\":\"abcdef\"}", (sn_records_opts){.seq = 3}), "targets"),
        "bcd");
    records_of(PAIR "\n\n{\"text\": }", (sn_records_opts){0});
    expect_error(SN_ERR_FORMAT, "data.jsonl: line 3: not valid JSON: ");
    records_of(PAIR "\r" PAIR, (sn_records_opts){0});
    expect_error(SN_ERR_FORMAT, "a lone CR");
    records_of("{\"text\":\"a\\u0000b\"}", (sn_records_opts){0});
    expect_error(SN_ERR_FORMAT, "has a NUL character");
    records_of("[" PAIR ",{\"prompt\":\"a\"}]", (sn_records_opts){0});
    expect_error(SN_ERR_FORMAT, "record 2: \"completion\" must be a string, but is missing");
    records_of(PAIR, (sn_records_opts){.text = "body"});
    expect_error(SN_ERR_FORMAT, "line 1: a record must be an object with the field body");
    records_of("\n", (sn_records_opts){0});
    expect_error(SN_ERR_FORMAT, "no record");
}

static const char *sums_file(void)
{
    const char *text = "";
    for (int i = 0; i < 40; i++)
        text = sn_format(cx, "%s{\"prompt\":\"%d squared is\",\"completion\":\" %d\"}\n", text, i,
                         i * i);
    return text;
}

static double total_loss(sn_module *model, sn_data *data, int64_t batch)
{
    const sn_dict *results = sn_evaluate(cx, model, data, &(sn_evaluate_opts){.batch = batch});
    return sn_dict_real(cx, results, "loss") * sn_dict_real(cx, results, "weight");
}

TEST(the_parts_hold_each_record_once_and_padding_changes_no_loss)
{
    sn_records *records = records_of(sums_file(), (sn_records_opts){0});
    sn_module *model = model_with(NULL);
    sn_data *held = sn_records_data(cx, records, 0.9, 1);
    double alone = total_loss(model, sn_records_data(cx, records, 0, 1), 1);
    expect(sn_data_length(held) == 4 && alone > 0);
    expect_near(total_loss(model, sn_records_data(cx, records, 0, 0.9), 7) +
                    total_loss(model, held, 7),
                alone, 1e-5 * alone);
    sn_set_seed(cx, 2);
    expect(sn_data_fingerprint(cx, sn_records_data(cx, records, 0.9, 1)) !=
           sn_data_fingerprint(cx, held));
}

typedef struct usage {
    int64_t real, padded;
} usage;

static sn_tensor *count_padding(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                                double *weight, sn_dict *sums)
{
    (void)sums;
    usage *u = state;
    sn_tensor *targets = sn_dict_tensor(c, batch, "targets");
    int64_t scored = 0;
    sn_tensor *loss =
        sn_cross_entropy(c, sn_forward(c, model, sn_dict_tensor(c, batch, "inputs"), NULL), targets,
                         &(sn_loss_opts){.scored = &scored, .reduction = SN_REDUCE_SUM});
    u->real += scored;
    u->padded += sn_tensor_count(targets);
    *weight = (double)scored;
    return loss;
}

TEST(records_of_very_different_lengths_are_batched_with_little_padding_and_the_same_step)
{
    const char *text = "";
    int64_t tokens = 0;
    for (int i = 0; i < 48; tokens += 5 + i * i / 8, i++)
        text = sn_format(cx, "%s{\"text\":\"%0*d\"}\n", text, 5 + i * i / 8, i);
    sn_data *data = sn_records_data(cx, records_of(text, (sn_records_opts){0}), 0, 1);
    sn_tensor *weights[2];
    for (int alone = 0; alone <= 1; alone++) {
        usage u = {0};
        sn_module *model = model_with(NULL);
        sn_trainer_fit(
            cx, sn_trainer_new(cx, &(sn_trainer_opts){
                                       .model = model,
                                       .optim = sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = 1}),
                                       .data = data,
                                       .steps = 3,
                                       .batch = 16,
                                       .accumulate = alone ? 16 : 1,
                                       .loss = count_padding,
                                       .loss_state = &u}));
        expect(u.real == tokens && u.padded < tokens * 6 / 5);
        weights[alone] = sn_module_param(cx, model, "tokens.weight");
    }
    expect_close(weights[0], weights[1], 1e-5, 0);
}

TEST(two_records_of_nearly_one_length_make_two_micro_batches)
{
    usage u = {0};
    sn_module *model = model_with(NULL);
    sn_data *data = sn_records_data(
        cx, records_of("{\"text\":\"abcdef\"}\n{\"text\":\"abcde\"}", (sn_records_opts){0}), 0, 1);
    sn_trainer_fit(cx, sn_trainer_new(cx, &(sn_trainer_opts){.model = model,
                                                             .optim = sn_sgd_new(cx, model, NULL),
                                                             .data = data,
                                                             .steps = 1,
                                                             .accumulate = 2,
                                                             .loss = count_padding,
                                                             .loss_state = &u}));
    expect(u.real == 11 && u.padded == 11);
}

#define TUNE "train @data.jsonl --init tests/fixtures/hub/llama --lora 2 --json "

TEST(a_run_on_records_takes_two_epochs_and_is_compared_with_its_base)
{
    write_text("data.jsonl", sums_file());
    outcome whole = sennit(TUNE "--out @whole");
    expect_text(whole.err, "the base model's validation loss is");
    expect(!strcmp(field(whole, "step"), "6") && !strstr(whole.err, "nothing beat"));
    expect(sennit(TUNE "--out @cut --stop-after 2").status == 0);
    expect(!strcmp(field(sennit("train --out @cut --resume --json"), "val_loss"),
                   field(whole, "val_loss")));
    expect_text(sennit(TUNE "--out @wild --lr 1e-30").err, "nothing beat the base model");
    expect(sennit("eval @whole @data.jsonl").status == 0);
}

TEST(too_few_records_or_too_large_a_batch_is_an_error)
{
    write_text("data.jsonl", PAIR);
    expect_text(sennit(TUNE "--out @run").err, "1 are too few");
    expect_text(sennit(TUNE "--out @run --batch 9223372036854775807").err,
                "--batch must be at most");
}

TEST(a_batch_with_nothing_to_score_leaves_the_weights_and_logs_finite)
{
    write_text("data.jsonl", "{\"text\":\"\"}\n" PAIR);
    outcome result = sennit(TUNE "--out @run --batch 1 --val-fraction 0 --log-every 1");
    expect_text(result.err, "1 of 2 records have nothing to score");
    expect(result.status == 0 && count_of(timeless_log(scratch("run")), "null") == 0);
    expect(isfinite(strtod(field(sennit("eval @run @data.jsonl --json"), "loss"), NULL)));
}
