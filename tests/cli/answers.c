/* A model that was tuned on chats: it stops, answers a file, shows its mistakes, and talks. */
#include "tests/support/runs.h"

#include "base/file.h"

#define BASE "tests/fixtures/hub/llama"
#define TEMPLATE                                                                   \
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|im_end|>{% endfor %}" \
    "{% if add_generation_prompt %}a:{% endif %}"

/* Makes @run. The base's own end token is not the one that ends a turn. */
static void tune(const char *flags)
{
    write_text("chat.jinja", TEMPLATE);
    write_text("pairs.csv", "prompt,completion\nsky,blue\ngrass,green\n");
    expect_exit(sennit("train @pairs.csv --chat --init " BASE
                       " --chat-template @chat.jinja --out @run "
                       "--val-fraction 0 --batch 2 --quiet %s",
                       flags),
                0);
}

#define WELL "--steps 120 --lr 0.01"

TEST(a_base_model_that_is_tuned_on_chats_stops_at_the_end_of_its_turn)
{
    tune(WELL);
    expect_text_is(sennit("generate @run --chat --prompt sky --greedy").out, "blue\n");
    expect_exit(sennit("export @run @tuned"), 0);
    expect_text_is(sennit("generate @tuned --chat --prompt sky --greedy").out, "blue\n");
    expect_text(sennit("generate @run --prompt sky").err, "tuned on chats");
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
        "\"said\":\"green<|im_end|>\"}\n");
}

TEST(a_conversation_answers_as_its_whole_history_does_without_a_cache)
{
    tune(WELL);
    sn_module *model = sn_lm_open(cx, scratch("run"), NULL);
    sn_generate_opts opts = {.tokens = 8, .greedy = true};
    sn_conversation *talk = sn_conversation_new(cx, model, NULL);
    expect_text_is(sn_conversation_say(cx, talk, "sky", &opts), "blue");
    const char *second = sn_conversation_say(cx, talk, "grass", &opts);

    const char *const *history = SN_NAMES("user", "sky", "assistant", "blue", "user", "grass");
    sn_tensor *ids;
    sn_generate(cx, model, SN_TENSORS(sn_chat_prompt_ids(cx, model, history)), &ids, &opts);
    expect(*second != '\0');
    expect(sn_starts_with(sn_decode(cx, sn_lm_tokenizer(cx, model), ids, NULL), second));
}

TEST(min_p_of_one_is_greedy_and_a_penalty_changes_that)
{
    const char *line = "generate " BASE " --prompt a --tokens 30 --ignore-end --json";
    const char *greedy = field(sennit("%s --greedy", line), "ids");
    expect_text_is(field(sennit("%s --min-p 1", line), "ids"), greedy);
    expect(strcmp(field(sennit("%s --greedy --repetition-penalty 0.1", line), "ids"), greedy) != 0);
}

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
