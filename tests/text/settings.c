/* The files beside a tokenizer.json. The expected ids are those of transformers 5.17. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"

#include "models/codec.h"
#include "text/tokenizer.h"

#define CONFIG "tokenizer_config.json"
#define SPECIAL "special_tokens_map.json"
#define ADDED "added_tokens.json"
#define HUGE_INTEGER "1000000000000000019884624838656"

static void put(const char *folder, const char *name, const char *text)
{
    if (text)
        write_text(sn_path(cx, sn_base_name(folder), name), text);
}

static const char *model_folder(void)
{
    const char *folder = hub_folder_with("gpt2", "{}", hub_weights("gpt2"));
    put(folder, "tokenizer.json", read_file(hub_fixture("gpt2", "tokenizer.json"))->text);
    return folder;
}

static sn_tensor *encode(const sn_tokenizer *tokenizer, const char *text)
{
    return sn_encode(cx, tokenizer, text, (int64_t)strlen(text), NULL);
}

static const char *ids_of(const sn_tokenizer *tokenizer, const char *text)
{
    sn_tensor *ids = encode(tokenizer, text);
    expect_ok();
    const double *values = values_of(ids);
    sn_buffer *out = sn_buffer_new(cx);
    for (int64_t i = 0; i < sn_tensor_count(ids); i++)
        sn_append(cx, out, "%s%g", i > 0 ? " " : "", values[i]);
    return out->text;
}

static sn_tokenizer *imported(const char *folder)
{
    return sn_tokenizer_of_config(cx, sn_module_config(cx, sn_lm_open(cx, folder, NULL)));
}

/* Tokens */

#define SAMPLE "the<a><b>"

static const struct {
    const char *name;
    const char *config;
    const char *special;
    const char *added;
    const char *ids; /* of SAMPLE */
} additions[] = {
    {.name = "described tokens, out of order",
     .config =
         "{\"added_tokens_decoder\":{\"301\":{\"content\":\"<b>\"},\"300\":{\"content\":\"<a>\"}}}",
     .ids = "263 300 301"},
    {.name = "an end token", .config = "{\"eos_token\":\"<a>\"}", .ids = "263 300 30 68 32"},
    {.name = "roles, in their own order",
     .config = "{\"pad_token\":\"<a>\",\"bos_token\":\"<b>\"}",
     .ids = "263 301 300"},
    {.name = "a token of the vocabulary",
     .config = "{\"eos_token\":\"h\"}",
     .ids = "86 74 71 30 67 32 30 68 32"},
    {.name = "a role of the model's own, before a list",
     .config = "{\"additional_special_tokens\":[\"<a>\"],\"image_token\":\"<b>\"}",
     .ids = "263 301 300"},
    {.name = "the map, over the config",
     .config = "{\"eos_token\":\"<a>\"}",
     .special = "{\"eos_token\":{\"content\":\"<b>\"}}",
     .ids = "263 30 67 32 300"},
    {.name = "a list in the map",
     .special = "{\"additional_special_tokens\":[\"<b>\",\"<a>\"]}",
     .ids = "263 301 300"},
    {.name = "listed tokens, before roles",
     .config = "{\"eos_token\":\"<a>\"}",
     .added = "{\"<b>\":300}",
     .ids = "263 301 300"},
    {.name = "described tokens, in place of the older files",
     .config = "{\"added_tokens_decoder\":{\"300\":{\"content\":\"<a>\"}}}",
     .special = "{\"eos_token\":\"<b>\"}",
     .added = "{\"<b>\":301}",
     .ids = "263 300 30 68 32"},
};

TEST_ROWS(tokens_that_only_the_other_files_have_get_the_reference_ids, additions)
{
    const char *folder = model_folder();
    put(folder, CONFIG, row->config);
    put(folder, SPECIAL, row->special);
    put(folder, ADDED, row->added);
    const char *file = sn_path(cx, folder, "tokenizer.json");
    expect_text_is(ids_of(sn_tokenizer_open(cx, folder), SAMPLE), row->ids);
    expect_text_is(ids_of(sn_tokenizer_open(cx, file), SAMPLE), row->ids);
    expect_text_is(ids_of(imported(folder), SAMPLE), row->ids);
}

TEST(a_tokenizer_that_lacks_nothing_is_carried_byte_for_byte)
{
    const char *folder = model_folder();
    put(folder, CONFIG, "{\"eos_token\":\"<|end|>\",\"pad_token\":null,\"add_bos_token\":false}");
    expect_same(sn_tokenizer_json(cx, folder),
                sn_small_file(cx, sn_path(cx, folder, "tokenizer.json")));
}

TEST(the_settings_that_a_checkpoint_carries_do_not_change_its_ids)
{
    const char *settings = write_text(CONFIG, "{\"eos_token\":\"<a>\",\"add_prefix_space\":true}");
    const char *file = hub_fixture("gpt2", "tokenizer.json");
    sn_dict *config = sn_dict_new(cx);
    sn_dict_set_tensor(cx, config, SN_FILES "tokenizer.json", sn_small_file(cx, file));
    sn_dict_set_tensor(cx, config, SN_FILES CONFIG, sn_small_file(cx, settings));
    expect_same(encode(sn_tokenizer_of_config(cx, config), "the<a>"),
                encode(sn_tokenizer_open(cx, file), "the<a>"));
}

TEST(adding_the_letter_of_a_byte_does_not_change_how_other_text_decodes)
{
    const char *folder = model_folder();
    put(folder, CONFIG, "{\"additional_special_tokens\":[\"é\"]}");
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, folder);
    sn_tensor *ids = encode(tokenizer, "食"); /* whose first byte is 0xe9 */
    expect_same(encode(tokenizer, "é"), sn_slice(cx, ids, 0, 0, 1, 1));
    expect_text_is(sn_decode(cx, tokenizer, ids, NULL), "食");
}

/* Settings */

static const struct {
    const char *name, *file, *settings;
    const char *text, *same_as; /* without the settings */
} honoured[] = {
    {.name = "a prefix space",
     .file = CONFIG,
     .settings = "{\"add_prefix_space\":true}",
     .text = "the",
     .same_as = " the"},
    {.name = "a start token",
     .file = CONFIG,
     .settings = "{\"add_bos_token\":true,\"bos_token\":\"<|end|>\"}",
     .text = "the",
     .same_as = "<|end|>the"},
    {.name = "an end token, which no prompt gets",
     .file = CONFIG,
     .settings = "{\"add_eos_token\":true}",
     .text = "the",
     .same_as = "the"},
    {.name = "a token that strips",
     .file = CONFIG,
     .settings = "{\"added_tokens_decoder\":{\"0\":{\"content\":\"<|end|>\",\"lstrip\":true}}}",
     .text = "a  <|end|> b",
     .same_as = "a<|end|> b"},
};

TEST_ROWS(a_setting_that_changes_the_ids_is_honoured, honoured)
{
    const char *folder = model_folder();
    put(folder, row->file, row->settings);
    sn_encode_opts as_prompt = {.start = true};
    expect_same(sn_encode(cx, imported(folder), row->text, (int64_t)strlen(row->text), &as_prompt),
                encode(sn_tokenizer_open(cx, hub_fixture("gpt2", "")), row->same_as));
}

/* Refusals */

static const struct {
    const char *name;
    const char *file;
    const char *text;
    const char *error;
} refusals[] = {
    {.name = "a start token that is not named",
     .file = CONFIG,
     .text = "{\"add_bos_token\":true}",
     .error = CONFIG ".add_bos_token: it is true, but there is no bos_token"},
    {.name = "split special tokens",
     .file = CONFIG,
     .text = "{\"split_special_tokens\":true}",
     .error = CONFIG ".split_special_tokens"},
    {.name = "an id out of turn",
     .file = ADDED,
     .text = "{\"<a>\":9000}",
     .error = ADDED ".9000: tokenizer.json would give \"<a>\" the id"},
    {.name = "broken settings", .file = CONFIG, .text = "{", .error = CONFIG ": line 1"},
    {.name = "a broken map", .file = SPECIAL, .text = "{", .error = SPECIAL ": line 1"},
    {.name = "a broken list", .file = ADDED, .text = "{", .error = ADDED ": line 1"},
    {.name = "a broken tokenizer",
     .file = "tokenizer.json",
     .text = "{",
     .error = "tokenizer.json: line 1"},
};

TEST_ROWS(what_cannot_be_honoured_is_refused_with_its_file, refusals)
{
    const char *folder = model_folder();
    put(folder, row->file, row->text);
    sn_tokenizer_open(cx, folder);
    expect_error(SN_ERR_FORMAT, row->error);
    sn_lm_open(cx, folder, NULL);
    expect_error(SN_ERR_FORMAT, row->error);
}

/* What transformers writes */

TEST(a_huge_integer_is_read_and_survives_an_export)
{
    const char *folder = model_folder();
    const char *settings = "{\"model_max_length\":" HUGE_INTEGER "}";
    const char *after_brace = read_file(sn_path(cx, folder, "config.json"))->text + 1;
    put(folder, CONFIG, settings);
    put(folder, "config.json", sn_format(cx, "{\"unread\":" HUGE_INTEGER ",%s", after_brace));
    sn_lm_export(cx, sn_lm_open(cx, folder, NULL), scratch("out"), NULL);
    expect_ok();
    expect_text_is(read_file(scratch("out/" CONFIG))->text, settings);
    expect_text(read_file(scratch("out/config.json"))->text, "\"unread\": " HUGE_INTEGER ",");
}

TEST(of_a_list_of_templates_the_default_is_taken)
{
    const char *chatml =
        "{% for message in messages %}{{'<|im_start|>' + message['role'] + '\\n' + "
        "message['content'] + '<|im_end|>' + '\\n'}}{% endfor %}"
        "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";
    const char *folder = model_folder();
    put(folder, CONFIG,
        sn_format(cx,
                  "{\"chat_template\":[{\"name\":\"tool_use\",\"template\":\"other\"},"
                  "{\"name\":\"default\",\"template\":\"%s\"}]}",
                  chatml));
    const char *prompt = sn_chat_prompt(cx, sn_lm_open(cx, folder, NULL), SN_NAMES("user", "Hi"));
    expect_ok();
    expect_text_is(prompt, "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
}
