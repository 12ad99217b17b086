/* A message names the user's own flag or file, the cause, and what to do. */
#include "nn/module.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define GPT2 "tests/fixtures/hub/gpt2"
#define TRAIN "train @text --out @run "
#define TUNE TRAIN "--init " GPT2 " "
#define SMALL "--layers 1 --width 8 --seq 8 "
#define LONG_PROMPT "1-2-3-4-5-6-7-8-9-1-2-3-4-5-6-7-8-9-1-2-3-4-5-6-7-8-9"

typedef struct mistake {
    const char *name, *line, *message;
} mistake;

static void expect_message(const mistake *row, int status)
{
    write_corpus("text", 2000);
    write_text("one.jsonl", "{\"text\": \"rope\"}");
    write_text("other.jsonl", "{\"question\": \"rope\"}");
    outcome result = sennit("%s", row->line);
    expect_exit(result, status);
    expect_text(result.err, row->message);
    expect_text_is(result.out, "");
    expect(!sn_exists(scratch("run")));
}

static const mistake wrong_flags[] = {
    {.name = "a head of one channel",
     .line = TRAIN "--width 4 --heads 4",
     .message =
         "--width 4 over --heads 4 leaves each head 1 channel, and --arch linformer needs 2"},
    {.name = "heads",
     .line = TRAIN "--heads 5",
     .message = "--heads 5 does not divide --width 128"},
    {.name = "key heads",
     .line = TRAIN "--key-heads 3",
     .message = "--key-heads 3 does not divide --heads 4"},
    {.name = "a window",
     .line = TRAIN "--arch gpt2 --window 4",
     .message = "--window needs --attention linformer, gated or chunked"},
    {.name = "a rank",
     .line = TRAIN "--attention chunked --rank 4",
     .message = "--rank needs --attention linformer"},
    {.name = "shared projections",
     .line = TRAIN "--arch llama --share-projections",
     .message = "--share-projections needs --attention linformer"},
    {.name = "reversible GPT-J",
     .line = TRAIN "--arch gptj --residual reversible",
     .message = "--residual reversible does not go with --arch gptj"},
    {.name = "rebuilding",
     .line = TUNE "--activations rebuild",
     .message = "--activations rebuild needs a reversible model"},
    {.name = "too many layers",
     .line = TRAIN "--layers 5000",
     .message = "--layers must be at most 4096"},
    {.name = "too large a vocabulary",
     .line = TRAIN "--vocab 100000000",
     .message = "--vocab must be at most"},
    {.name = "too high a LoRA rank",
     .line = TUNE "--lora 5000",
     .message = "--lora must be at most 4096"},
    {.name = "a target",
     .line = TUNE "--lora 2 --lora-targets x",
     .message = "--lora-targets: the pattern \"x\""},
    {.name = "a frozen pattern",
     .line = TRAIN "--freeze x",
     .message = "--freeze: the pattern \"x\""},
    {.name = "all frozen",
     .line = TRAIN "--freeze *",
     .message = "--freeze * leaves no parameter to train"},
    {.name = "no matrix for Muon",
     .line = TRAIN "--freeze blocks --optimizer muon",
     .message = "--freeze blocks leaves no matrix for --optimizer muon"},
    {.name = "a mean square of nothing",
     .line = TRAIN "--mean-square",
     .message = "--mean-square needs --track-norms"},
    {.name = "a bar that is not shown",
     .line = TRAIN "--quiet --show train/lr",
     .message = "--quiet and --show do not go together"},
    {.name = "a field of no record",
     .line = TRAIN "--text-field a",
     .message = "or give --format jsonl"},
    {.name = "records to tokenize",
     .line = "tokenize " GPT2 " @text --format jsonl",
     .message = "--format takes text"},
    {.name = "greedy by temperature",
     .line = "generate " GPT2 " --prompt a --temperature 0 --top-k 2",
     .message = "--temperature 0 is greedy"},
    {.name = "too long a probe",
     .line = "causality " GPT2 " --seq 99",
     .message = "--seq is 99, but the model takes at most 32 positions"},
    {.name = "too many threads",
     .line = TRAIN "--threads 100000",
     .message = "--threads must be at most 1024"},
    {.name = "unknown kernels",
     .line = TRAIN "--kernels foo",
     .message = "portable on this processor, not \"foo\""},
    {.name = "a file as the run's folder",
     .line = "train @text --out @one.jsonl",
     .message = "one.jsonl is a file, and a run needs a folder; choose another --out"},
    {.name = "a command that is far from all",
     .line = "plot",
     .message = "`sennit --help` lists the commands"},
    {.name = "a flag that is far from all",
     .line = TRAIN "--epochs 2",
     .message = "`sennit train --help` lists the flags"},
    {.name = "a choice that is far from all",
     .line = TRAIN "--optimizer lion",
     .message = "adamw, muon or sgd, not \"lion\"\n"},
};

TEST_ROWS(a_wrong_flag_is_named_with_the_cause, wrong_flags)
{
    expect_message(row, 2);
}

static const mistake wrong_inputs[] = {
    {.name = "a small vocabulary",
     .line = TRAIN "--vocab 64",
     .message = "give a --vocab that is above the largest id"},
    {.name = "a short text",
     .line = TRAIN "--seq 4096",
     .message = "give more data, or a smaller --seq or --val-fraction"},
    {.name = "a tiny part to validate on",
     .line = TRAIN "--val-fraction 0.0001",
     .message = "give a larger --val-fraction"},
    {.name = "one record",
     .line = "train @one.jsonl --out @run",
     .message = "has 1 record, too few to hold a part out; give a file with --val"},
    {.name = "unknown fields",
     .line = "train @other.jsonl --out @run",
     .message = "--prompt-field"},
    {.name = "a folder of data",
     .line = "eval " GPT2 " tests/fixtures/hub/llama",
     .message = "has no file of text"},
    {.name = "an id too large",
     .line = "generate " GPT2 " --ids 1,999",
     .message = "--ids has the id 999"},
    {.name = "a long prompt",
     .line = "generate " GPT2 " --prompt " LONG_PROMPT,
     .message = "shorten it, or add --slide"},
    {.name = "no chat template",
     .line = "generate " GPT2 " --prompt a --chat",
     .message = "--chat on " GPT2 ": the model has no chat template"},
    {.name = "a text as the model",
     .line = "eval @text @text",
     .message = "give a .ckpt file, or the folder of a run or a model"},
    {.name = "a file on the way to the run's folder",
     .line = "train @text --out @one.jsonl/run " SMALL,
     .message = "one.jsonl: it is a file, not a folder; choose another path"},
    {.name = "a file as the export's folder",
     .line = "export " GPT2 " @one.jsonl",
     .message = "one.jsonl is a file, and the export needs a folder"},
    {.name = "no run to report",
     .line = "report @none",
     .message = "give the folder that a run had as its --out"},
};

TEST_ROWS(a_wrong_input_comes_with_the_flag_that_mends_it, wrong_inputs)
{
    expect_message(row, 1);
}

static const struct {
    const char *name, *nearest;
} typed_names[] = {
    {.name = "trian", .nearest = "train"},   {.name = "EVAL", .nearest = "eval"},
    {.name = "opt", .nearest = "optimizer"}, {.name = "optimisers", .nearest = "optimizer"},
    {.name = "chat", .nearest = "none"},     {.name = "tokenizer", .nearest = "none"},
    {.name = "", .nearest = "none"},
};

TEST_ROWS(a_name_is_suggested_only_if_it_is_close, typed_names)
{
    const char *nearest = sn_nearest_name(SN_NAMES("train", "eval", "optimizer"), row->name);
    expect_text_is(nearest ? nearest : "none", row->nearest);
}

TEST(a_config_key_that_is_far_from_all_gets_the_list_of_keys)
{
    write_text("config.json", "[{\"colour\": 1}]");
    outcome result = sennit("causality --config @config.json");
    expect_text(result.err, "colour: unknown or unsupported key; use ");
    expect_text(result.err, "block_type");
}

TEST(a_resume_with_too_few_steps_names_the_flag)
{
    write_corpus("text", 2000);
    expect_exit(sennit(TRAIN SMALL "--steps 3 --stop-after 2"), 0);
    outcome result = sennit(TRAIN "--resume --steps 1");
    expect_exit(result, 1);
    expect_text(result.err, "it is at step 2, so --steps 1 leaves no step to end on");
}

static const struct {
    const char *name, *flags, *file, *flag;
    int64_t edited_byte;
} changed_files[] = {
    {.name = "what trains", .flags = "", .file = "text", .flag = "DATA", .edited_byte = 0},
    {.name = "what is held out", .flags = "", .file = "text", .flag = "DATA", .edited_byte = 1900},
    {.name = "--val", .flags = "--val @val", .file = "val", .flag = "--val", .edited_byte = 0},
};

TEST_ROWS(a_resume_on_changed_data_names_the_file_and_a_way_on, changed_files)
{
    write_corpus("text", 2000);
    write_corpus("val", 200);
    expect_exit(sennit(TRAIN SMALL "--steps 3 --stop-after 2 %s", row->flags), 0);
    sn_buffer *content = read_file(scratch(row->file));
    content->text[row->edited_byte] = '#';
    write_text(row->file, content->text);

    outcome result = sennit(TRAIN "--resume");
    expect_exit(result, 1);
    expect_text(result.err, sn_format(cx, "%s %s differs", row->flag, scratch(row->file)));
    expect_text(result.err, "start a new run from these weights with --init");
}

TEST(a_first_step_that_overflows_by_the_loss_scale_names_that_flag)
{
    write_corpus("text", 2000);
    outcome result = sennit(TRAIN SMALL "--steps 3 --loss-scale 1e300");
    expect_exit(result, 1);
    expect_text(result.err, "--loss-scale 1e+300 may put the gradients beyond float32");
}

TEST(the_help_names_the_default_architecture)
{
    expect_text(sennit("train --help").out, "default: linformer\n");
}

TEST(one_token_is_not_plural)
{
    write_text("text", "a");
    expect_text(sennit(TRAIN "--val-fraction 0").err, "has 1 token,");
}

TEST(one_of_a_thing_is_not_plural)
{
    write_text("one.jsonl", "{\"text\": \"ab\"}");
    outcome plan =
        sennit("train @one.jsonl --out @run --layers 1 --width 8 --val-fraction 0 --dry-run");
    expect_text(plan.out, "1 layer,");
    expect_text(plan.out, "1 sequence to train on");
    expect_text(plan.out, "of 1 token\n");
}

TEST(eval_fails_if_the_loss_is_not_finite)
{
    write_corpus("text", 200);
    sn_module *model = sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 2, .seq = 16});
    sn_tensor *gain = sn_dict_tensor(cx, sn_module_params(cx, model), "norm.weight");
    sn_accumulate(cx, gain, sn_normal(cx, sn_tensor_shape(gain), 1), INFINITY);
    sn_dict *content = sn_module_state(cx, model);
    sn_checkpoint_write(cx, scratch("diverged.ckpt"), content);
    outcome result = sennit("eval @diverged.ckpt @text --json");
    expect_exit(result, 1);
    expect_text(result.err, "text is not finite");
    expect_text_is(result.out, "");
}
