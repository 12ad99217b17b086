/* Text for a model that has no tokenizer, or one that does not fit it. */
#include "nn/module.h"
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define TINY " --layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 4 --val-tokens 32 "

static void write_data(void)
{
    write_corpus("text", 1000);
    write_text("pair.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"four\"}");
    sn_ids_write(cx, scratch("ids.npy"), sn_randint(cx, SN_DIMS(400), 200), NULL);
}

static void import_without_tokenizer(void)
{
    write_data();
    expect(rename(hub_folder_with("gpt2", "{}", hub_weights("gpt2")), scratch("model")) == 0);
}

static void train_model(const char *data, int vocab)
{
    write_data();
    expect_exit(sennit("train @%s --out @model --vocab %d" TINY, data, vocab), 0);
}

static const struct {
    const char *name, *line;
} uses_of_text[] = {
    {.name = "eval", .line = "eval @model @text"},
    {.name = "records", .line = "eval @model @pair.jsonl"},
    {.name = "--init", .line = "train @text --init @model --out @run"},
    {.name = "--dry-run", .line = "train @text --init @model --out @run --dry-run"},
    {.name = "--val", .line = "train @ids.npy --val @text --init @model --out @run"},
    {.name = "--prompt", .line = "generate @model --prompt a"},
    {.name = "--chat", .line = "generate @model --prompt a --chat"},
    {.name = "tokenize", .line = "tokenize @model @text"},
};

static void expect_refusal(const char *line, const char *cause)
{
    outcome result = sennit("%s", line);
    expect_exit(result, 1);
    expect_text(result.err, cause);
    expect_text(result.err, "give it ids");
    expect_text(result.err, "tokenizer.json");
    expect_text_is(result.out, "");
}

TEST_ROWS(an_imported_model_without_a_tokenizer_refuses_text, uses_of_text)
{
    import_without_tokenizer();
    expect_refusal(row->line, "imported without one");
}

TEST_ROWS(a_model_that_was_trained_on_ids_refuses_text, uses_of_text)
{
    train_model("ids.npy", 300);
    expect_refusal(row->line, "trained on a file of ids");
}

TEST(a_checkpoint_without_an_origin_is_judged_by_the_name_of_its_data)
{
    train_model("ids.npy", 300);
    sn_dict *content = sn_checkpoint_read(cx, scratch("model/last.ckpt"));
    expect_text_is(sn_dict_text(cx, content, "config.origin.trained_on"), "ids");
    sn_dict_remove_under(content, "config.origin.");
    sn_checkpoint_write(cx, scratch("old.ckpt"), content);
    expect_refusal("eval @old.ckpt @text", "trained on a file of ids");
}

TEST(exported_weights_remember_that_they_were_trained_on_ids)
{
    train_model("ids.npy", 300);
    expect_exit(sennit("export @model @weights.ckpt"), 0);
    expect_refusal("eval @weights.ckpt @text", "trained on a file of ids");
}

TEST(asking_for_its_tokenizer_is_the_error_in_c)
{
    import_without_tokenizer();
    sn_module *model = sn_lm_open(cx, scratch("model"), NULL);
    expect_ok();
    expect(!sn_lm_tokenizer(cx, model));
    expect_error(SN_ERR_STATE, "the model has no tokenizer");
}

TEST(such_a_model_still_takes_ids)
{
    import_without_tokenizer();
    expect_exit(sennit("eval @model @ids.npy"), 0);
    expect_exit(sennit("train @ids.npy --init @model --out @run --steps 1"), 0);
}

TEST(such_a_model_shows_the_ids_that_it_generates)
{
    train_model("ids.npy", 300);
    outcome as_json = sennit("generate @model --ids 1,2 --tokens 3 --json");
    expect_text_is(field(as_json, "text"), "null");
    char *ids = (char *)sn_format(cx, "%s", field(as_json, "ids") + strlen("["));
    for (char *c = strchr(ids, ','); c; c = strchr(c, ','))
        *c = ' ';
    *strchr(ids, ']') = '\n';
    expect_text_is(sennit("generate @model --ids 1,2 --tokens 3").out, ids);
}

TEST(a_model_of_256_ids_that_was_trained_on_ids_takes_text_with_a_notice)
{
    train_model("ids.npy", 256);
    outcome result = sennit("generate @model --prompt a --tokens 2");
    expect_exit(result, 0);
    expect(count_of(result.err, "only if those ids were bytes") == 1);
}

TEST(a_model_that_was_trained_on_text_takes_text_with_any_vocabulary)
{
    train_model("text", 300);
    outcome result = sennit("eval @model/last.ckpt @text");
    expect_exit(result, 0);
    expect_text_is(result.err, "");
}

/* GPT-2's tokenizer, of 300 ids, beside weights for 280. */
static void make_model_with_too_few_rows(void)
{
    write_data();
    sn_module *model = sn_lm_new(
        cx,
        &(sn_lm_opts){
            .arch = SN_ARCH_GPT2, .layers = 1, .width = 8, .heads = 2, .seq = 16, .vocab = 280});
    sn_module_save(cx, model, scratch("small.ckpt"));
    expect_exit(sennit("export @small.ckpt @model"), 0);
    write_text("model/tokenizer.json", read_file(hub_fixture("gpt2", "tokenizer.json"))->text);
}

static const struct {
    const char *name, *line;
} starts[] = {
    {.name = "train", .line = "train @text --init @model --out @run"},
    {.name = "--dry-run", .line = "train @text --init @model --out @run --dry-run"},
    {.name = "records", .line = "train @pair.jsonl --init @model --out @run --val-fraction 0"},
    {.name = "eval", .line = "eval @model @text"},
};

TEST_ROWS(a_tokenizer_with_more_ids_than_the_model_has_rows_is_refused_at_the_start, starts)
{
    make_model_with_too_few_rows();
    outcome result = sennit("%s", row->line);
    expect_exit(result, 1);
    expect_text(result.err, "tokenizer has 300 ids, but its vocabulary only 280");
    expect(!sn_exists(scratch("run")));
}

TEST(a_prompt_with_an_id_that_has_no_row_is_blamed_on_the_tokenizer)
{
    make_model_with_too_few_rows();
    outcome result = sennit("generate @model --prompt <|endoftext|>");
    expect_exit(result, 1);
    expect_text(result.err, "outside the vocabulary of 280");
    expect_text(result.err, "the tokenizer.json that belongs to its weights");
}
