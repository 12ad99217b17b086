/* What a command reads is safe from what it writes, and may move between a run and its resume. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <unistd.h>

#define TINY " --layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 4 --val-tokens 32 "
#define TUNE " --seq 16 --batch 2 --steps 4 --val-tokens 32 "

static void make_base(const char *name, const char *family, const sn_dict *weights)
{
    expect(rename(hub_folder_with(family, "{}", weights), scratch(name)) == 0);
    const char *tokenizer = read_file(hub_fixture(family, "tokenizer.json"))->text;
    write_text(sn_path(cx, name, "tokenizer.json"), tokenizer);
    write_corpus("text", 2000);
}

static const struct {
    const char *name, *out;
} harmful_outs[] = {
    {.name = "the folder", .out = "base"},
    {.name = "the folder by another path", .out = "link/./"},
    {.name = "a checkpoint's name in it", .out = "base/last.ckpt/"},
};

TEST_ROWS(an_out_that_would_change_the_init_model_is_refused, harmful_outs)
{
    make_base("base", "gpt2", hub_weights("gpt2"));
    expect(symlink("base", scratch("link")) == 0);
    const char *before = listing(scratch("base"), "");
    outcome result = sennit("train @text --init @base --out @%s" TUNE, row->out);
    expect_exit(result, 2);
    expect_text(result.err, "would change which model --init");
    expect_text_is(listing(scratch("base"), ""), before);
}

TEST(a_run_may_lie_inside_the_folder_of_its_init_model)
{
    make_base("base", "gpt2", hub_weights("gpt2"));
    expect_exit(sennit("train @text --init @base --out @base/run" TUNE), 0);
}

static const struct {
    const char *name, *file, *flags;
} harmed_inputs[] = {
    {.name = "DATA", .file = "run/metrics.csv", .flags = "@run/metrics.csv"},
    {.name = "--val", .file = "run/metrics.jsonl", .flags = "@text --val @run/metrics.jsonl"},
    {.name = "DATA through a link", .file = "run/metrics.csv", .flags = "@link"},
};

TEST_ROWS(data_that_the_run_would_overwrite_is_refused, harmed_inputs)
{
    sn_make_folder(cx, scratch("run"));
    write_corpus("text", 2000);
    const char *content = "{\"text\": \"three strands of rope, laid and plaited\"}\n";
    write_text(row->file, content);
    expect(symlink(row->file, scratch("link")) == 0);
    outcome result = sennit("train %s --out @run" TINY, row->flags);
    expect_exit(result, 2);
    expect_text(result.err, "would overwrite");
    expect_text_is(read_file(scratch(row->file))->text, content);
}

TEST(data_of_any_other_name_may_lie_in_the_runs_folder)
{
    sn_make_folder(cx, scratch("run"));
    write_corpus("run/text", 2000);
    expect_exit(sennit("train @run/text --out @run" TINY), 0);
}

TEST(tokenize_does_not_write_over_its_input_even_by_force)
{
    write_text("text.npy", "rope");
    outcome result = sennit(
        "tokenize tests/fixtures/hub/gpt2 @text.npy --format text --out @./text.npy --force");
    expect_exit(result, 2);
    expect_text(result.err, "would overwrite the input");
    expect_text_is(read_file(scratch("text.npy"))->text, "rope");
}

static const struct {
    const char *name;
} families[] = {{.name = "gpt2"}, {.name = "gptj"}, {.name = "llama"}};

static void begin_tuning(const char *family)
{
    make_base("base", family, hub_weights(family));
    expect_exit(sennit("train @text --init @base --lora 2 --out @run --stop-after 2" TUNE), 0);
}

TEST_ROWS(a_resume_accepts_an_init_that_moved_and_records_its_path, families)
{
    begin_tuning(row->name);
    expect_exit(sennit("train @text --init @base --lora 2 --out @whole" TUNE), 0);
    expect(rename(scratch("base"), scratch("moved")) == 0);
    expect_exit(sennit("train @text --init @moved --out @run --resume"), 0);

    const sn_dict *header = sn_checkpoint_peek(cx, scratch("run/last.ckpt"));
    expect_text(sn_dict_text(cx, header, "notes.init"), "/moved");
    expect_same_dicts(params_of_saved(scratch("run/last.ckpt")),
                      params_of_saved(scratch("whole/last.ckpt")));
}

TEST(an_adapter_names_its_base_where_the_resume_found_it)
{
    begin_tuning("llama");
    expect(rename(scratch("base"), scratch("moved")) == 0);
    expect_exit(sennit("train --init @moved --out @run --resume"), 0);
    expect_exit(sennit("export @run/last.ckpt @adapter --adapter"), 0);
    expect_text(read_file(scratch("adapter/adapter_config.json"))->text, "/moved\"");
}

TEST(a_resume_refuses_an_init_of_another_shape)
{
    begin_tuning("gpt2");
    outcome result = sennit("train --init tests/fixtures/hub/llama --out @run --resume");
    expect_exit(result, 1);
    expect_text(result.err, "is another model");
}

TEST(a_resume_refuses_an_init_whose_frozen_weights_differ)
{
    begin_tuning("llama");
    sn_dict *weights = hub_weights("llama");
    sn_tensor *norm = sn_dict_tensor(cx, weights, "model.norm.weight");
    sn_dict_set_tensor(cx, weights, "model.norm.weight", sn_normal(cx, sn_tensor_shape(norm), 1));
    make_base("other", "llama", weights);
    outcome result = sennit("train --init @other --out @run --resume");
    expect_exit(result, 1);
    expect_text(result.err, "differs in the values of norm.weight");
}

TEST(a_resume_refuses_an_init_if_the_run_had_none)
{
    write_corpus("text", 2000);
    expect_exit(sennit("train @text --out @run --stop-after 2" TINY), 0);
    outcome result = sennit("train --init tests/fixtures/hub/gpt2 --out @run --resume");
    expect_exit(result, 1);
    expect_text(result.err, "--init was not set");
}
