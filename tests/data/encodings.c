/* Configs, records and text, saved in the ways that editors save them. */
#include "tests/support/runs.h"

typedef struct file_form {
    const char *name;
    const char *mark; /* before the text, or NULL */
    bool crlf;
    bool unended; /* the last newline is missing */
    bool utf16;
    const char *note; /* a part of what the command says about such text, or NULL */
} file_form;

static const file_form forms[] = {
    {.name = "clean"},
    {.name = "a byte-order mark", .mark = "\xef\xbb\xbf", .note = "byte-order mark"},
    {.name = "CRLF", .crlf = true, .note = "CRLF"},
    {.name = "no last newline", .unended = true},
    {.name = "UTF-16", .mark = "\xff\xfe", .utf16 = true, .note = "line 1 is not UTF-8"},
    {.name = "UTF-16 without its mark", .utf16 = true, .note = "line 1 is not UTF-8"},
};
static const file_form *const clean = &forms[0];

/* `text` is ASCII that ends with a newline. */
static const char *saved_as(const file_form *form, const char *name, const char *text)
{
    sn_buffer *out = sn_buffer_new(cx);
    if (form->mark)
        sn_append(cx, out, "%s", form->mark);
    size_t length = form->unended ? strlen(text) - 1 : strlen(text);
    for (size_t i = 0; i < length; i++) {
        if (form->crlf && text[i] == '\n')
            sn_append(cx, out, "\r");
        sn_append_bytes(cx, out, &text[i], 1);
        if (form->utf16)
            sn_append_bytes(cx, out, "\0", 1);
    }
    return write_file(name, out->text, out->length);
}

/* `read` saves a file in some form, reads it, and returns a hash of the result. */
static void expect_clean_result_or_refusal(uint64_t (*read)(const file_form *form))
{
    for (int i = 0; i < SN_LENGTH(forms); i++) {
        set_case_name("%s", forms[i].name);
        uint64_t expected = read(clean);
        expect(expected != 0);
        uint64_t found = read(&forms[i]);
        if (forms[i].utf16)
            expect_error(SN_ERR_FORMAT, ": line 1 is not UTF-8 text; save the file as UTF-8");
        else
            expect(found == expected);
    }
}

static uint64_t read_config(const file_form *form)
{
    const char *text = read_file("examples/configs/text.json")->text;
    sn_module *model = sn_lm_open_xformers(cx, saved_as(form, "a config.json", text));
    return sn_dict_crc32(cx, sn_module_params(cx, model));
}

TEST(a_config_reads_as_a_clean_one_does_unless_it_is_not_utf8)
{
    expect_clean_result_or_refusal(read_config);
}

static uint64_t read_records(const file_form *form)
{
    const char *path = saved_as(form, "données.jsonl", "{\"text\":\"ab\"}\n{\"text\":\"cde\"}\n");
    sn_records *records = sn_records_open(cx, tiny_lm(), path, NULL);
    return sn_data_fingerprint(cx, sn_records_data(cx, records, 0, 1));
}

TEST(records_read_as_clean_ones_do_unless_they_are_not_utf8)
{
    expect_clean_result_or_refusal(read_records);
}

TEST(the_command_takes_text_byte_for_byte_and_names_an_editors_marks)
{
    sn_lm_opts shape = {.layers = 1, .width = 4, .heads = 1, .seq = 8};
    sn_module_save(cx, sn_lm_new(cx, &shape), scratch("m.ckpt"));
    for (int i = 0; i < SN_LENGTH(forms); i++) {
        set_case_name("%s", forms[i].name);
        int64_t bytes = read_file(saved_as(&forms[i], "text", "one\ntwo\n"))->length;
        outcome result = sennit("eval @m.ckpt @text --json");
        expect(numeric_field(result, "tokens") == (double)(bytes - 1));
        if (forms[i].note)
            expect_text(result.err, forms[i].note);
        else
            expect_text_is(result.err, "");
    }
}
