/* Tokenizers: the reference's ids, the forms of their files, and the way back to text. */
#include "tests/support/test.h"

#include "base/hash.h"
#include "base/json.h"
#include "data/ids.h"
#include "text/tokenizer.h"

#define FIXTURES "tests/fixtures/hub/"

static sn_tensor *encode(const sn_tokenizer *tokenizer, const char *text)
{
    return sn_encode(cx, tokenizer, text, (int64_t)strlen(text), NULL);
}

/* samples.json has pairs of a text and the ids that Hugging Face's library gives it. */
static void expect_reference_ids(const sn_tokenizer *tokenizer, const char *family)
{
    const json_t *samples = json_object_get(sn_json_read(cx, FIXTURES "samples.json"), family);
    expect(json_array_size(samples) == 10);
    for (size_t i = 0; i < json_array_size(samples); i++) {
        set_case_name("sample %zu of %s", i, family);
        const json_t *sample = json_array_get(samples, i);
        const json_t *text = json_array_get(sample, 0);
        const json_t *expected = json_array_get(sample, 1);
        int64_t length = (int64_t)json_string_length(text);
        sn_tensor *ids = sn_encode(cx, tokenizer, json_string_value(text), length, NULL);

        expect(sn_tensor_count(ids) == (int64_t)json_array_size(expected));
        const double *values = values_of(ids);
        for (size_t j = 0; j < json_array_size(expected); j++)
            expect(values[j] == json_number_value(json_array_get(expected, j)));
    }
}

TEST(white_space_contractions_digits_cjk_and_emoji_get_the_reference_ids)
{
    expect_reference_ids(sn_tokenizer_open(cx, FIXTURES "gpt2"), "gpt2");
    expect_reference_ids(sn_tokenizer_open(cx, FIXTURES "llama/tokenizer.json"), "llama");
}

/* Files */

/* ["a", "b"] as "a b". */
static const char *merge_as_string(const json_t *pair)
{
    const char *left = json_string_value(json_array_get(pair, 0));
    const char *right = json_string_value(json_array_get(pair, 1));
    return sn_format(cx, "%s %s", left, right);
}

TEST(merges_as_strings_give_the_same_ids)
{
    json_t *json = sn_json_read(cx, FIXTURES "gpt2/tokenizer.json");
    json_t *merges = json_object_get(json_object_get(json, "model"), "merges");
    for (size_t i = 0; i < json_array_size(merges); i++)
        json_array_set_new(merges, i, json_string(merge_as_string(json_array_get(merges, i))));
    sn_json_write(cx, scratch("strings.json"), json);
    expect_reference_ids(sn_tokenizer_open(cx, scratch("strings.json")), "gpt2");
}

TEST(the_two_older_files_give_the_same_ids)
{
    json_t *model = json_object_get(sn_json_read(cx, FIXTURES "gpt2/tokenizer.json"), "model");
    const json_t *merges = json_object_get(model, "merges");
    sn_buffer *lines = sn_buffer_new(cx);
    sn_append(cx, lines, "#version: 0.2\r\n");
    for (size_t i = 0; i < json_array_size(merges); i++)
        sn_append(cx, lines, "%s\r\n", merge_as_string(json_array_get(merges, i)));
    expect_text(lines->text, "\n# #"); /* a merge that looks like a comment */

    write_text("merges.txt", lines->text);
    write_text("added_tokens.json", "{\"<|end|>\": 0}");
    sn_json_write(cx, scratch("vocab.json"), json_object_get(model, "vocab"));
    expect_reference_ids(sn_tokenizer_open(cx, scratch(".")), "gpt2");
}

TEST(merges_that_are_not_utf8_are_refused_with_their_file_and_line)
{
    write_text("vocab.json", "{\"a\":0,\"b\":1,\"ab\":2}");
    write_text("merges.txt", "a b\n\xe9 a\n");
    sn_tokenizer_open(cx, scratch("."));
    expect_error(SN_ERR_FORMAT, "merges.txt: line 2 is not UTF-8 text; save the file as UTF-8");
}

static const char *with_first_replaced(const char *text, const char *from, const char *to)
{
    expect_text(text, from);
    const char *found = strstr(text, from);
    return sn_format(cx, "%.*s%s%s", (int)(found - text), text, to, found + strlen(from));
}

TEST(what_a_tokenizer_cannot_do_is_refused_by_name)
{
    const struct {
        const char *name;
        const char *from;
        const char *to;
        const char *error;
    } cases[] = {
        {.name = "a number as a merge",
         .from = "\"merges\":[",
         .to = "\"merges\":[7,",
         .error = "merge 0 is neither"},
        {.name = "a merge of an unknown token",
         .from = "\"merges\":[",
         .to = "\"merges\":[\"q zz\",",
         .error = "\"zz\" is in a merge, but not in the vocabulary"},
        {.name = "dropout",
         .from = "\"dropout\":null",
         .to = "\"dropout\":0.5",
         .error = "model.dropout: 0.5 is not supported"},
    };
    const char *sound = read_file(FIXTURES "gpt2/tokenizer.json")->text;
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        set_case_name("%s", cases[i].name);
        const char *changed = with_first_replaced(sound, cases[i].from, cases[i].to);
        sn_tokenizer_open(cx, write_text("bad.json", changed));
        expect_error(SN_ERR_FORMAT, cases[i].error);
    }
}

/* The tokenizer of bytes */

TEST(the_tokenizer_of_bytes_gives_each_byte_as_its_id)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, NULL);
    expect(sn_tokenizer_size(tokenizer) == 256);
    expect_values(sn_encode(cx, tokenizer, "a \0é\xff", 6, NULL), 97, 32, 0, 0xc3, 0xa9, 0xff);
}

TEST(the_json_of_the_tokenizer_of_bytes_describes_the_same_tokenizer)
{
    const sn_tensor *json = sn_byte_tokenizer_json(cx);
    const sn_tokenizer *parsed = sn_tokenizer_parse(cx, json->data, sn_tensor_count(json));
    expect_ok();
    expect(parsed->is_bytes);
    expect(parsed->fingerprint == sn_tokenizer_open(cx, NULL)->fingerprint);
}

/* Encoding and decoding */

/* At least `size` bytes that often form words, characters, broken characters and special tokens. */
static sn_buffer *jumble(uint64_t seed, int64_t size)
{
    static const char *const parts[] = {" ",   "  ",   "\n",       "the",     "aaaa", "12",
                                        "'ll", "東京", "\xe2\x82", "<|end|>", "<|"};
    sn_buffer *text = sn_buffer_new(cx);
    for (uint64_t i = 0; text->length < size; i++) {
        uint64_t key = sn_hash(seed, i);
        bool is_lone_byte = sn_hash(key, 0) % 4 == 0;
        char byte = (char)sn_hash(key, 1);
        const char *part = parts[sn_hash(key, 2) % SN_LENGTH(parts)];
        if (is_lone_byte)
            sn_append_bytes(cx, text, &byte, 1);
        else
            sn_append_bytes(cx, text, part, (int64_t)strlen(part));
    }
    return text;
}

static void expect_round_trip(const sn_tokenizer *tokenizer, const sn_buffer *text, bool plain)
{
    sn_encode_opts opts = {.plain = plain};
    sn_tensor *ids = sn_encode(cx, tokenizer, text->text, text->length, &opts);
    int64_t count;
    const char *decoded = sn_decode(cx, tokenizer, ids, &count);
    expect(count == text->length);
    expect(memcmp(decoded, text->text, (size_t)count) == 0);
}

TEST(any_bytes_survive_a_round_trip)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "llama");
    for (int64_t size = 0; size < 300; size++) {
        set_case_name("%" PRId64 " bytes", size);
        const sn_buffer *text = jumble((uint64_t)size, size);
        expect_round_trip(tokenizer, text, false);
        expect_round_trip(tokenizer, text, true);
    }
}

TEST(in_plain_text_the_name_of_a_special_token_is_spelled_out)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "llama");
    const char *name = "<|end|>";
    sn_encode_opts plain = {.plain = true};
    expect(sn_tensor_count(encode(tokenizer, name)) == 1);
    expect(sn_tensor_count(sn_encode(cx, tokenizer, name, (int64_t)strlen(name), &plain)) > 1);
}

TEST(a_word_of_a_million_letters_is_merged_from_the_left)
{
    const size_t letters = 1000001;
    char *word = sn_alloc(cx, letters + 1, NULL);
    memset(word, 'a', letters);
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "gpt2");
    sn_tensor *ids = encode(tokenizer, word);
    expect(sn_tensor_count(ids) <= 500001);

    const char *first_token = sn_decode(cx, tokenizer, sn_select(cx, ids, 0, 0), NULL);
    expect(strlen(first_token) % 2 == 0); /* the odd letter is left for the end */
}

TEST(a_file_of_several_blocks_gets_the_ids_of_the_whole_text)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "gpt2");
    const sn_buffer *text = jumble(1, 2200000);
    const char *path = write_file("text", text->text, text->length);
    sn_tensor *by_blocks = sn_ids_read(cx, path, tokenizer, (sn_ids_opts){.any_bytes = true});
    sn_tensor *at_once = sn_encode(cx, tokenizer, text->text, text->length, NULL);
    expect_same(by_blocks, at_once);
}

TEST(streaming_never_splits_a_character)
{
    const struct {
        const char *name;
        int32_t id;
        const char *text;
    } steps[] = {
        {.name = "the first byte of four", .id = 0xf0, .text = ""},
        {.name = "the second", .id = 0x9f, .text = ""},
        {.name = "the third", .id = 0x98, .text = ""},
        {.name = "the fourth", .id = 0x80, .text = "😀"},
        {.name = "the first byte of three", .id = 0xe2, .text = ""},
        {.name = "the second of three", .id = 0x82, .text = ""},
        {.name = "a letter in place of the third", .id = 'a', .text = "\uFFFDa"},
        {.name = "a byte of no character", .id = 0xff, .text = "\uFFFD"},
        {.name = "the first byte of two", .id = 0xc3, .text = ""},
        {.name = "a flush", .id = SN_DECODER_FLUSH, .text = "\uFFFD"},
    };
    sn_decoder *decoder = sn_decoder_new(cx, sn_tokenizer_open(cx, NULL));
    for (int i = 0; i < SN_LENGTH(steps); i++) {
        set_case_name("%s", steps[i].name);
        expect_text_is(sn_decoder_push(cx, decoder, steps[i].id, NULL), steps[i].text);
    }
}
