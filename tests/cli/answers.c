/* A tuned model: it stops, answers a file, and shows its mistakes. Also the flags for sampling, and
 * a learnt vocabulary. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <sys/stat.h>

#define BASE "tests/fixtures/hub/llama"
#define TEMPLATE                                                                   \
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|im_end|>{% endfor %}" \
    "{% if add_generation_prompt %}a:{% endif %}"

/* Makes @run. The base's own end token is not the one that ends a turn. */
static void tune_on_pairs(const char *flags)
{
    write_text("chat.jinja", TEMPLATE);
    write_text("pairs.csv", "prompt,completion\nsky,blue\ngrass,green\n");
    expect_exit(sennit("train @pairs.csv --init " BASE " --chat-template @chat.jinja --out @run "
                       "--val-fraction 0 --batch 2 --quiet %s",
                       flags),
                0);
}

static void tune(const char *flags)
{
    tune_on_pairs(sn_format(cx, "--chat %s", flags));
}

#define WELL "--steps 120 --lr 0.01"

static const struct {
    const char *name, *config;
} end_tokens[] = {
    {.name = "its end token is another", .config = "{}"},
    {.name = "it has no end token", .config = "{\"eos_token_id\":null}"},
};

TEST_ROWS(a_base_model_that_is_tuned_on_chats_stops_at_the_end_of_its_turn, end_tokens)
{
    const char *base = sn_base_name(hub_folder_with("llama", row->config, hub_weights("llama")));
    const sn_buffer *tokenizer = read_file(BASE "/tokenizer.json");
    write_text(sn_path(cx, base, "tokenizer.json"), tokenizer->text);
    tune(sn_format(cx, WELL " --init @%s", base));
    expect_text_is(sennit("generate @run --chat --prompt sky --greedy").out, "blue\n");
    expect_exit(sennit("export @run @tuned"), 0);
    expect_text_is(sennit("generate @tuned --chat --prompt sky --greedy").out, "blue\n");
}

#define ON_CHATS "tuned on chats, and is now given plain text"
#define ON_PLAIN "tuned on plain text, and is now given a chat"

static const struct {
    const char *name, *tuned, *asked, *notice;
} styles[] = {
    {.name = "pairs, then a chat",
     .tuned = "",
     .asked = "generate @run --prompt a --chat",
     .notice = ON_PLAIN},
    {.name = "pairs, then a file of chats",
     .tuned = "",
     .asked = "generate @run --prompts @pairs.csv --chat",
     .notice = ON_PLAIN},
    {.name = "pairs, then a conversation", .tuned = "", .asked = "chat @run", .notice = ON_PLAIN},
    {.name = "pairs, then pairs", .tuned = "", .asked = "eval @run @pairs.csv"},
    {.name = "chats, then a text",
     .tuned = "--chat",
     .asked = "generate @run --prompt a",
     .notice = ON_CHATS},
    {.name = "chats, then pairs",
     .tuned = "--chat",
     .asked = "eval @run @pairs.csv",
     .notice = ON_CHATS},
    {.name = "chats, then a chat", .tuned = "--chat", .asked = "generate @run --prompt a --chat"},
};

TEST_ROWS(a_model_says_when_it_is_asked_otherwise_than_it_was_tuned, styles)
{
    tune_on_pairs(sn_format(cx, "--steps 1 %s", row->tuned));
    outcome result = run_with_input("sennit", row->asked, "");
    expect_exit(result, 0);
    if (row->notice)
        expect_text(result.err, row->notice);
    else
        expect_text_lacks(result.err, "was tuned on");
}

TEST(an_exported_adapter_keeps_the_template_of_its_run)
{
    tune("--lora 2 --steps 3 --lr 0.01");
    expect_exit(sennit("export @run @adapter --adapter"), 0);
    double loss = numeric_field(sennit("eval @run @pairs.csv --chat --json"), "loss");
    expect(numeric_field(sennit("eval @adapter @pairs.csv --chat --json"), "loss") == loss);
}

TEST(a_file_of_prompts_gets_a_line_for_each)
{
    tune(WELL);
    write_text("prompts.txt", "grass\r\n\r\nsky\r\n");
    expect_text_is(sennit("generate @run --chat --prompts @prompts.txt --greedy").out,
                   "green\nblue\n");
    expect_text_is(sennit("generate @run --chat --prompts @pairs.csv --greedy --batch 1").out,
                   "blue\ngreen\n");
    expect_text_is(
        sennit("generate @run --chat --prompts @pairs.csv --greedy --stop ee --stop ex").out,
        "blue\ngr\n");
}

TEST(mistakes_are_written_with_what_the_model_said)
{
    tune(WELL);
    write_text("test.csv", "prompt,completion\nsky,blue\ngrass,red\n");
    outcome result = sennit("eval @run @test.csv --chat --mistakes @wrong.jsonl");
    expect(sn_starts_with(result.out, "exact match 50.0%: 1 of 2 records"));
    expect_text_is(
        read_file(scratch("wrong.jsonl"))->text,
        "{\"record\":2,\"prompt\":\"u:grass<|im_end|>a:\",\"expected\":\"red<|im_end|>\","
        "\"predicted\":\"green<|im_end|>\"}\n");
}

static const struct {
    const char *name, *file;
} precious_files[] = {
    {.name = "the checkpoint", .file = "run/last.ckpt"},
    {.name = "the run's log", .file = "run/metrics.jsonl"},
    {.name = "the template", .file = "chat.jinja"},
    {.name = "the data", .file = "pairs.csv"},
};

TEST_ROWS(mistakes_replace_no_other_file, precious_files)
{
    tune("--steps 1");
    const sn_buffer *before = read_file(scratch(row->file));
    expect_exit(sennit("eval @run @pairs.csv --chat --mistakes @%s", row->file), 2);
    expect_text_is(read_file(scratch(row->file))->text, before->text);
}

TEST(mistakes_do_not_replace_a_pipe)
{
    tune("--steps 1");
    expect(mkfifo(scratch("pipe"), 0600) == 0);
    expect_text(sennit("eval @run @pairs.csv --chat --mistakes @pipe").err, "no regular file");
}

TEST(mistakes_replace_those_of_an_earlier_evaluation)
{
    tune("--steps 1");
    expect_exit(sennit("eval @run @pairs.csv --chat --mistakes @wrong.jsonl"), 0);
    write_text("test.csv", "prompt,completion\nsea,blue\n");
    expect_exit(sennit("eval @run @test.csv --chat --mistakes @wrong.jsonl"), 0);
    expect(count_of(read_file(scratch("wrong.jsonl"))->text, "\n") == 1);
}

/* Sampling */

#define CONTINUE "--ids 1,2,3 --tokens 20 --ignore-end --json"

static const struct {
    const char *name, *settings, *flags, *same_as;
} model_settings[] = {
    {.name = "no sampling is greedy", .settings = "{}", .flags = "", .same_as = "--greedy"},
    {.name = "its temperature, and the top 50",
     .settings = "{\"do_sample\":true,\"temperature\":3}",
     .flags = "",
     .same_as = "--temperature 3 --top-k 50"},
    {.name = "its top-p",
     .settings = "{\"do_sample\":true,\"top_k\":0,\"top_p\":0.3}",
     .flags = "",
     .same_as = "--top-p 0.3"},
    {.name = "its min-p",
     .settings = "{\"do_sample\":true,\"top_k\":0,\"min_p\":0.4}",
     .flags = "",
     .same_as = "--min-p 0.4"},
    {.name = "its penalty",
     .settings = "{\"repetition_penalty\":0.1}",
     .flags = "",
     .same_as = "--greedy --repetition-penalty 0.1"},
    {.name = "a flag wins",
     .settings = "{\"do_sample\":true,\"temperature\":3,\"top_k\":2}",
     .flags = "--top-k 9",
     .same_as = "--temperature 3 --top-k 9"},
};

static const char *folder_with_settings(const char *settings)
{
    const char *folder = sn_base_name(hub_folder_with("llama", "{}", hub_weights("llama")));
    write_text(sn_path(cx, folder, "generation_config.json"), settings);
    return folder;
}

TEST_ROWS(model_settings_stand_for_flags_only_when_asked, model_settings)
{
    const char *line = sn_format(cx, "generate @%s " CONTINUE, folder_with_settings(row->settings));
    const char *ids = field(sennit("%s --model-settings %s", line, row->flags), "ids");
    expect_text_is(ids, field(sennit("%s %s", line, row->same_as), "ids"));
    expect(strcmp(ids, field(sennit("%s %s", line, row->flags), "ids")) != 0);
}

TEST(a_model_setting_that_is_not_followed_is_announced)
{
    const char *folder = folder_with_settings("{\"num_beams\":4}");
    expect_text(sennit("generate @%s --model-settings " CONTINUE, folder).err, "sets num_beams");
}

TEST(min_p_of_one_is_greedy_and_a_penalty_changes_that)
{
    const char *line = "generate " BASE " --prompt a --tokens 30 --ignore-end --json";
    const char *greedy = field(sennit("%s --greedy", line), "ids");
    expect_text_is(field(sennit("%s --min-p 1", line), "ids"), greedy);
    expect(strcmp(field(sennit("%s --greedy --repetition-penalty 0.1", line), "ids"), greedy) != 0);
}

/* Several files of text */

TEST(a_vocabulary_is_learnt_from_a_folder_and_travels_with_its_model)
{
    sn_make_folder(cx, scratch("texts"));
    write_text("texts/a.txt", "abab abab abab cd abab abab cd abab");
    write_text("texts/b.txt", "abab cd abab abab cd abab abab abab");
    expect(numeric_field(sennit("vocab @texts --size 259 --out @vocab --json"), "size") == 259);
    expect_text(read_file(scratch("vocab/tokenizer.json"))->text, "\"merges\":[\"a b\",\"ab ab\"]");
    outcome run = sennit("train @texts --tokenizer @vocab --out @run --layers 1 --width 8 --seq 4 "
                         "--steps 1 --batch 1 --val-fraction 0");
    expect_text(run.err, "2 files");
    write_text("word.txt", "abab");
    expect_text_is(sennit("tokenize @run @word.txt").out, "257\n");
}

TEST(the_line_ends_of_a_folder_get_one_notice)
{
    sn_make_folder(cx, scratch("texts"));
    write_text("texts/a.txt", "a clean line\n");
    write_text("texts/b.txt", "a line from Windows\r\n");
    write_text("texts/c.txt", "and another one\r\n");
    outcome run = sennit("train @texts --out @run --layers 1 --width 8 --seq 4 --dry-run");
    expect(count_of(run.err, "CRLF") == 1);
    expect_text(run.err, sn_format(cx, "in 2 files, such as %s,", scratch("texts/b.txt")));
}
