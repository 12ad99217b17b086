/* New tokens, and their rows beside LoRA. */
#include "tests/support/hub.h"
#include "tests/support/runs.h"

#define TUNE "train @chats.jsonl --init %s --chat-template @chat.jinja --lora 2 --quiet "
#define MARKERS "--train-tokens <|turn|>,<|done|> "

/* The first has a tied head, and the second one of its own, with a bias. */
static const char *const families[] = {"gpt2", "gptj"};

static sn_module *adapted(const char *family)
{
    sn_module *model = sn_lm_open(cx, hub_fixture(family, ""), NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .token_ids = IDS(9, 3, 20)});
    return randomised(model);
}

static sn_tensor *inputs(void)
{
    return SHAPED(IDS(3, 4, 9, 9, 20, 7, 1, 3), 2, 4);
}

static sn_tensor *targets(void)
{
    return SHAPED(IDS(4, 9, SN_IGNORE, 20, 7, 1, 3, 5), 2, 4);
}

TEST(merging_trained_rows_keeps_the_logits)
{
    for (size_t i = 0; i < SN_LENGTH(families); i++) {
        set_case_name("%s", families[i]);
        sn_module *model = adapted(families[i]);
        sn_tensor *before = sn_detach(cx, sn_forward(cx, model, inputs(), NULL));
        sn_lora_merge(cx, model);
        expect_close(sn_forward(cx, model, inputs(), NULL), before, 1e-5, 0);
        expect(!sn_dict_kind(sn_module_params(cx, model), "tokens.lora.rows"));
    }
}

TEST(trained_rows_get_the_gradients_of_those_rows_of_the_whole_table)
{
    const char *const cases[][2] = {{"gpt2", "tokens"}, {"gptj", "tokens"}, {"gptj", "head"}};
    for (size_t i = 0; i < SN_LENGTH(cases); i++) {
        const char *table = cases[i][1];
        set_case_name("%s of %s", table, cases[i][0]);
        sn_module *model = adapted(cases[i][0]);
        sn_backward(cx, sn_lm_loss(cx, model, inputs(), targets()), NULL);
        sn_tensor *own =
            sn_dict_tensor(cx, take_gradients(model), sn_format(cx, "%s.lora.rows", table));

        sn_lora_merge(cx, model);
        sn_backward(cx, sn_lm_loss(cx, model, inputs(), targets()), NULL);
        sn_tensor *whole =
            sn_dict_tensor(cx, take_gradients(model), sn_format(cx, "%s.weight", table));
        expect(largest(own) > 0);
        expect_close(own, sn_embedding(cx, whole, IDS(9, 3, 20)), 1e-4, 0);
    }
}

TEST(bad_ids_are_refused_and_change_nothing)
{
    sn_module *model = sn_lm_open(cx, hub_fixture("gpt2", ""), NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .token_ids = IDS(1, 1)});
    expect_error(SN_ERR_ARGUMENT, "1 twice");
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .token_ids = IDS(100000)});
    expect_error(SN_ERR_RANGE, "outside the vocabulary");
    expect(sn_is_tracked(sn_module_param(cx, model, "tokens.weight")));
}

static void write_chats(void)
{
    write_text("chat.jinja", "{% for m in messages %}<|turn|>{{ m.content }}<|done|>{% endfor %}"
                             "{% if add_generation_prompt %}<|turn|>{% endif %}");
    sn_buffer *lines = sn_buffer_new(cx);
    for (int i = 0; i < 20; i++)
        sn_append(cx, lines,
                  "{\"messages\": [{\"role\": \"user\", \"content\": \"%d\"}, "
                  "{\"role\": \"assistant\", \"content\": \"a\"}]}\n",
                  i);
    write_text("chats.jsonl", lines->text);
}

static sn_tensor *logits_of(const char *name, sn_tensor *ids)
{
    return sn_forward(cx, sn_lm_open(cx, scratch(name), NULL), ids, NULL);
}

static int64_t vocab_of(const char *path)
{
    return sn_dict_int(cx, sn_module_config(cx, sn_lm_open(cx, path, NULL)), "vocab");
}

/* A folder whose embedding has no spare rows, as those of the fixtures have. */
static const char *base_without_spare_rows(void)
{
    write_corpus("text", 2000);
    expect_exit(sennit("train @text --arch gpt_neox --layers 1 --width 16 --seq 32 --steps 2 "
                       "--tokenizer tests/fixtures/hub/llama --out @first"),
                0);
    expect_exit(sennit("export @first @base"), 0);
    return scratch("base");
}

TEST(a_model_learns_to_end_its_turn_with_a_new_token)
{
    write_chats();
    const char *base = hub_fixture("llama", "");
    expect_exit(sennit(TUNE MARKERS "--steps 60 --lr 0.03 --out @run", base), 0);
    outcome answer = sennit("generate @run --chat --prompt 7 --greedy --tokens 8 --json");
    expect_text_is(field(answer, "text"), "\"a\"");
    expect(vocab_of(scratch("run")) == vocab_of(base));
}

TEST(a_run_with_new_tokens_resumes_exactly)
{
    write_chats();
    const char *base = hub_fixture("llama", "");
    expect_exit(sennit(TUNE MARKERS "--steps 4 --out @whole", base), 0);
    expect_exit(sennit(TUNE MARKERS "--steps 4 --out @run --stop-after 2", base), 0);
    expect_exit(sennit("train --out @run --resume"), 0);
    expect_same_dicts(params_of_saved(scratch("run/last.ckpt")),
                      params_of_saved(scratch("whole/last.ckpt")));
}

TEST(both_exports_of_new_tokens_open_as_the_same_model)
{
    write_chats();
    const char *base = base_without_spare_rows();
    expect_exit(sennit(TUNE MARKERS "--steps 8 --lr 0.03 --out @run", "@base"), 0);
    expect_exit(sennit("export @run @merged"), 0);
    expect_exit(sennit("export @run @adapter --adapter"), 0);
    int32_t first_new = (int32_t)vocab_of(base);
    sn_tensor *ids = SHAPED(IDS(first_new, 5, first_new + 1), 1, 3);
    expect_close(logits_of("merged", ids), logits_of("run", ids), 1e-5, 0);
    expect_close(logits_of("adapter", ids), logits_of("run", ids), 1e-5, 0);
}

TEST(chat_stands_for_the_tokens_that_the_template_writes)
{
    write_chats();
    expect_exit(sennit(TUNE MARKERS "--steps 1 --out @first", hub_fixture("llama", "")), 0);
    expect_exit(sennit(TUNE "--train-tokens chat --steps 1 --out @second", "@first"), 0);
    const sn_dict *first = sn_module_config(cx, sn_lm_open(cx, scratch("first"), NULL));
    const sn_dict *second = sn_module_config(cx, sn_lm_open(cx, scratch("second"), NULL));
    expect_same(sn_dict_tensor(cx, second, "lora.tokens"),
                sn_dict_tensor(cx, first, "lora.tokens"));
}

TEST(chat_is_refused_for_a_template_of_plain_text)
{
    write_chats();
    outcome run = sennit(TUNE "--train-tokens chat --out @run", hub_fixture("llama", ""));
    expect_exit(run, 2);
    expect_text(run.err, "--train-tokens: the chat template writes no token of its own");
}
