/* Reading JSON records and chats. A model of bytes makes the ids readable. */
#include "tests/support/test.h"

#define CHATML                                                                             \
    "{% for message in messages %}{% if loop.first and messages[0]['role'] != 'system' %}" \
    "{{ '<|im_start|>system\nBe kind<|im_end|>\n' }}{% endif %}"                           \
    "{{'<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>' + "    \
    "'\n'}}{% endfor %}"                                                                   \
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}\n"

#define BOM "\xef\xbb\xbf"
#define PAIR "{\"prompt\": \"2+2=\", \"completion\": \"four\"}"

/* Its end token is '$'. `template` may be NULL. */
static sn_module *model_with(const char *template)
{
    sn_lm_opts shape = {.layers = 1, .width = 8, .heads = 1, .seq = 300};
    sn_module *model = sn_lm_new(cx, &shape);
    sn_dict *config = sn_module_config(cx, model);
    sn_dict_set_tensor(cx, config, "extra.end_ids", IDS('$'));
    if (template) {
        sn_tensor *file = sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(template)), template);
        sn_dict_set_tensor(cx, config, "extra.file.chat_template.jinja", file);
    }
    return model;
}

static sn_records *records_of(const char *text, const sn_records_opts *opts)
{
    return sn_records_open(cx, model_with(CHATML), write_text("data.jsonl", text), opts);
}

/* The first sample's inputs or targets, with '_' for what is not scored. */
static const char *spelled(sn_records *records, const char *name)
{
    const int64_t first = 0;
    const sn_dict *batch = sn_data_fetch(cx, sn_records_data(cx, records, 0, 1), &first, 1);
    sn_tensor *ids = sn_dict_tensor(cx, batch, name);
    const double *values = values_of(ids);
    sn_buffer *text = sn_buffer_new(cx);
    for (int64_t i = 0; i < sn_tensor_count(ids); i++)
        sn_append(cx, text, "%c", values[i] == SN_IGNORE ? '_' : (char)values[i]);
    return text->text;
}

/* Texts and pairs */

TEST(only_a_completion_and_its_end_are_scored_however_the_file_was_saved)
{
    const struct {
        const char *name;
        const char *file;
    } cases[] = {
        {.name = "one line", .file = PAIR},
        {.name = "a byte-order mark, CRLF and blank lines", .file = BOM PAIR "\r\n\r\n \n"},
        {.name = "an array", .file = "\n[\n" PAIR "]"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        sn_records *records = records_of(cases[i].file, NULL);
        expect(sn_records_count(records, SN_RECORDS_ALL) == 1);
        expect_text_is(spelled(records, "inputs"), "2+2=four");
        expect_text_is(spelled(records, "targets"), "___four$");
    }
}

TEST(joined_files_may_have_a_byte_order_mark_on_any_line)
{
    sn_records *records = records_of(BOM PAIR "\n" BOM "\n" BOM PAIR "\n", NULL);
    expect(sn_records_count(records, SN_RECORDS_ALL) == 2);
}

TEST(a_lone_cr_may_end_a_line)
{
    expect(sn_records_count(records_of(PAIR "\r" PAIR, NULL), SN_RECORDS_ALL) == 2);
}

TEST(once_a_field_is_named_the_usual_ones_are_not_read)
{
    sn_records_opts renamed = {.text = "body"};
    sn_records *records = records_of("{\"body\":\"abc\",\"prompt\":1}", &renamed);
    expect_text_is(spelled(records, "targets"), "bc$");
}

TEST(a_long_record_is_cut)
{
    sn_records *records = records_of("{\"text\":\"abcdef\"}", &(sn_records_opts){.seq = 3});
    expect_text_is(spelled(records, "targets"), "bcd");
}

TEST(records_that_are_cut_or_left_with_nothing_to_score_are_counted)
{
    const char *file = PAIR "\n{\"text\":\"ab\"}\n{\"text\":\"abcdef\"}";
    sn_records *records = records_of(file, &(sn_records_opts){.seq = 3});
    expect(sn_records_count(records, SN_RECORDS_CUT) == 2);
    expect(sn_records_count(records, SN_RECORDS_UNSCORED) == 1);
}

TEST(a_bad_record_is_located_and_explained)
{
    const struct {
        const char *name;
        const char *file;
        sn_records_opts opts;
        const char *error;
    } cases[] = {
        {.name = "bad JSON after a blank line",
         .file = PAIR "\n\n{\"text\": }",
         .error = "data.jsonl: line 3: not valid JSON: "},
        {.name = "an escaped NUL",
         .file = "{\"text\":\"a\\u0000b\"}",
         .error = "has a NUL character"},
        {.name = "Latin-1",
         .file = PAIR "\n{\"text\":\"caf\xe9\"}",
         .error = "data.jsonl: line 2 is not UTF-8 text"},
        {.name = "half a pair in an array",
         .file = "[" PAIR ",{\"prompt\":\"a\"}]",
         .error = "record 2: \"completion\" must be a string, but is missing"},
        {.name = "no field of the given name",
         .file = PAIR,
         .opts.text = "body",
         .error = "line 1: its fields are prompt, completion, but a record needs body"},
        {.name = "only a blank line", .file = "\n", .error = "no record"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        records_of(cases[i].file, &cases[i].opts);
        expect_error(SN_ERR_FORMAT, cases[i].error);
    }
}

/* Chats */

#define CHAT                                      \
    "{\"messages\":["                             \
    "{\"role\":\"user\",\"content\":\"Hi\"},"     \
    "{\"role\":\"assistant\",\"content\":\"A\"}," \
    "{\"role\":\"user\",\"content\":\"So?\"},"    \
    "{\"role\":\"assistant\",\"content\":\"B\"}]}"

static const char *prompt_for(const char *const *messages)
{
    return sn_chat_prompt(cx, model_with(CHATML), messages);
}

TEST(a_chat_gets_the_default_system_message)
{
    const char *expected = "<|im_start|>system\nBe kind<|im_end|>\n"
                           "<|im_start|>user\nHi<|im_end|>\n"
                           "<|im_start|>assistant\n";
    expect_text_is(prompt_for(SN_NAMES("user", "Hi")), expected);
}

TEST(a_chats_own_system_message_replaces_the_default)
{
    const char *prompt = prompt_for(SN_NAMES("system", "Be brief"));
    expect(sn_starts_with(prompt, "<|im_start|>system\nBe brief"));
}

TEST(a_chat_is_trained_on_the_prompts_that_generation_will_use)
{
    const char *inputs = spelled(records_of(CHAT, NULL), "inputs");
    const char *first = prompt_for(SN_NAMES("user", "Hi"));
    const char *second = prompt_for(SN_NAMES("user", "Hi", "assistant", "A", "user", "So?"));
    expect_text(inputs, sn_format(cx, "%sA<|im_end|>\n<|im_start|>user\nSo?", first));
    expect(sn_starts_with(inputs, second));
}

TEST(only_the_answers_of_a_chat_are_scored)
{
    const char *targets = spelled(records_of(CHAT, NULL), "targets");
    expect(count_of(targets, "_A<|im_end|>_") == 1);
    expect(count_of(targets, "_B<|im_end|>") == 1);

    const char *answers = "A<|im_end|>B<|im_end|>";
    int64_t other_targets = (int64_t)(strlen(targets) - strlen(answers));
    expect(count_of(targets, "_") - count_of(answers, "_") == other_targets);
}

TEST(a_role_without_its_words_is_an_error)
{
    prompt_for(SN_NAMES("user"));
    expect_error(SN_ERR_ARGUMENT, "is NULL");
}

TEST(a_template_that_is_not_supported_is_an_error_only_when_a_chat_needs_it)
{
    sn_module *model = model_with("{% import 'x' as y %}");
    sn_records_open(cx, model, write_text("data.jsonl", PAIR), NULL);
    expect_ok();
    sn_chat_prompt(cx, model, SN_NAMES("user", "Hi"));
    expect_error(SN_ERR_UNSUPPORTED,
                 "the chat template: line 1: the tag \"import\" is not supported");
}

TEST(a_model_without_a_template_cannot_chat)
{
    sn_chat_prompt(cx, model_with(NULL), SN_NAMES("user", "Hi"));
    expect_error(SN_ERR_UNSUPPORTED, "no chat template");
}
