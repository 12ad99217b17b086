#include "tests/support/runs.h"

#include "base/hash.h"
#include "base/json.h"

#define FIXTURES "tests/fixtures/hub/"

static void expect_reference_ids(const sn_tokenizer *tokenizer, const char *family)
{
    const json_t *samples = json_object_get(sn_json_read(cx, FIXTURES "samples.json"), family);
    expect(json_array_size(samples) == 10);
    for (size_t i = 0; i < json_array_size(samples); i++) {
        const json_t *text = json_array_get(json_array_get(samples, i), 0),
                     *expected = json_array_get(json_array_get(samples, i), 1);
        sn_tensor *ids = sn_encode(cx, tokenizer, json_string_value(text),
                                   (int64_t)json_string_length(text), NULL);
        expect(sn_tensor_count(ids) == (int64_t)json_array_size(expected));
        for (size_t j = 0; j < json_array_size(expected); j++)
            expect(values_of(ids)[j] == json_number_value(json_array_get(expected, j)));
    }
}

TEST(white_space_contractions_digits_cjk_and_emoji_get_the_reference_ids)
{
    expect_reference_ids(sn_tokenizer_open(cx, FIXTURES "gpt2"), "gpt2");
    expect_reference_ids(sn_tokenizer_open(cx, FIXTURES "llama/tokenizer.json"), "llama");
}

TEST(merges_as_strings_and_the_two_older_files_give_the_same_ids)
{
    json_t *json = sn_json_read(cx, FIXTURES "gpt2/tokenizer.json"),
           *model = json_object_get(json, "model"), *merges = json_object_get(model, "merges");
    sn_buffer *lines = sn_buffer_new(cx);
    sn_append(cx, lines, "#version: 0.2\r\n");
    for (size_t i = 0; i < json_array_size(merges); i++) {
        const json_t *pair = json_array_get(merges, i);
        const char *line = sn_format(cx, "%s %s", json_string_value(json_array_get(pair, 0)),
                                     json_string_value(json_array_get(pair, 1)));
        sn_append(cx, lines, "%s\r\n", line);
        json_array_set_new(merges, i, json_string(line));
    }
    expect_text(lines->text, "\n# #");
    sn_json_write(cx, scratch("strings.json"), json);
    expect_reference_ids(sn_tokenizer_open(cx, scratch("strings.json")), "gpt2");

    write_text("merges.txt", lines->text);
    write_text("added_tokens.json", "{\"<|end|>\": 0}");
    sn_json_write(cx, scratch("vocab.json"), json_object_get(model, "vocab"));
    expect_reference_ids(sn_tokenizer_open(cx, scratch(".")), "gpt2");
}

TEST(what_a_tokenizer_cannot_do_is_refused_by_name)
{
    const char *cases[][3] = {
        {"\"merges\":[", "\"merges\":[7,", "merge 0 is neither"},
        {"\"merges\":[", "\"merges\":[\"q zz\",",
         "\"zz\" is in a merge, but not in the vocabulary"},
        {"\"byte_fallback\":false", "\"byte_fallback\":true", "SentencePiece"},
        {"\"normalizer\":null", "\"normalizer\":{\"type\":\"NFC\"}",
         "normalizer: {\"type\":\"NFC\"} is not supported"},
        {"\"add_prefix_space\":false", "\"add_prefix_space\":true",
         "pre_tokenizer.add_prefix_space: true is not supported"},
        {"\"type\":\"ByteLevel\"", "\"type\":\"Metaspace\"", "\"Metaspace\" is not supported"},
    };
    const char *text = read_file(FIXTURES "gpt2/tokenizer.json")->text;
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        const char *at = strstr(text, cases[i][0]);
        expect(at != NULL);
        sn_tokenizer_open(cx,
                          write_text("bad.json", sn_format(cx, "%.*s%s%s", (int)(at - text), text,
                                                           cases[i][1], at + strlen(cases[i][0]))));
        expect_error(SN_ERR_FORMAT, cases[i][2]);
    }
}

/* Bytes that often form words, characters, broken characters and special tokens. */
static sn_buffer *jumble(uint64_t key, int64_t size)
{
    static const char *const parts[] = {" ",   "  ",   "\n",       "the",     "aaaa", "12",
                                        "'ll", "東京", "\xe2\x82", "<|end|>", "<|"};
    sn_buffer *text = sn_buffer_new(cx);
    for (uint64_t i = 0; text->length < size; i++) {
        uint64_t random = sn_hash(key, i);
        const char *part = parts[(random >> 8) % SN_LENGTH(parts)];
        sn_append_bytes(cx, text, random >> 62 ? part : (const char *)&random,
                        random >> 62 ? (int64_t)strlen(part) : 1);
    }
    return text;
}

TEST(any_bytes_survive_a_round_trip)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "llama");
    for (uint64_t key = 0; key < 300; key++) {
        sn_buffer *text = jumble(key, (int64_t)key);
        int64_t count;
        const char *back = sn_decode(
            cx, tokenizer,
            sn_encode(cx, tokenizer, text->text, text->length, &(sn_encode_opts){.plain = key % 2}),
            &count);
        expect(count == text->length && memcmp(back, text->text, (size_t)count) == 0);
    }
    expect(sn_tensor_count(
               sn_encode(cx, tokenizer, "<|end|>", 7, &(sn_encode_opts){.plain = true})) > 1);
}

TEST(a_word_of_a_million_letters_is_merged_from_the_left)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "gpt2");
    sn_tensor *ids =
        sn_encode(cx, tokenizer, memset(sn_alloc(cx, 1000001, NULL), 'a', 1000001), 1000001, NULL);
    expect(sn_tensor_count(ids) <= 500001 &&
           strlen(sn_decode(cx, tokenizer, sn_select(cx, ids, 0, 0), NULL)) % 2 == 0);
}

TEST(streaming_never_splits_a_character)
{
    sn_decoder *decoder = sn_decoder_new(cx, sn_tokenizer_open(cx, NULL));
    const struct {
        int32_t id;
        const char *text;
    } steps[] = {
        {0xf0, ""}, {0x9f, ""},       {0x98, ""},       {0x80, "😀"}, {0xe2, ""},
        {0x82, ""}, {'a', "\uFFFDa"}, {0xff, "\uFFFD"}, {0xc3, ""},  {SN_DECODER_FLUSH, "\uFFFD"}};
    for (int i = 0; i < SN_LENGTH(steps); i++)
        assert_string_equal(sn_decoder_push(cx, decoder, steps[i].id, NULL), steps[i].text);
}

TEST(a_file_of_several_blocks_gets_the_ids_of_the_whole_text)
{
    const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, FIXTURES "gpt2");
    sn_buffer *text = jumble(1, 2200000);
    write_file("text", text->text, text->length);
    expect(sennit("tokenize " FIXTURES "gpt2 @text --out @ids.npy").status == 0);
    expect(sennit("tokenize " FIXTURES "gpt2 @text --out @ids.npy").status == 1);
    expect_same(sn_ids_open(cx, scratch("ids.npy"), tokenizer),
                sn_encode(cx, tokenizer, text->text, text->length, NULL));
    expect_text(sennit("eval " FIXTURES "llama @ids.npy").err, "made with another tokenizer");
}

static const char *write_npy(const char *fields, const void *data, int64_t bytes)
{
    sn_buffer *file = sn_buffer_new(cx);
    sn_append(cx, file, "\x93NUMPY%c%c%c%c%-69s\n", 1, 0, 70, 0, fields);
    sn_append_bytes(cx, file, data, bytes);
    return write_file("ids.npy", file->text, file->length);
}

TEST(token_files_of_numpy_nanogpt_and_llmc_are_read_and_checked)
{
    expect_values(
        sn_ids_open(cx,
                    write_npy("{'descr': '<i8', 'fortran_order': False, 'shape': (2, 1), }",
                              (int64_t[]){70000, 3}, 16),
                    NULL),
        70000, 3);
    sn_ids_open(cx,
                write_npy("{'descr': '<u2', 'fortran_order': False, 'shape': (9,), }", "abcd", 4),
                NULL);
    expect_error(SN_ERR_FORMAT, "ids.npy: its 4 bytes of data are not 9 ids of u16");
    sn_ids_open(cx,
                write_npy("{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }", "abcd", 4),
                NULL);
    expect_error(SN_ERR_UNSUPPORTED, "its dtype is '<f4'");

    const char *bare = write_file("train.bin", (uint16_t[]){1, 2, 50000, 4}, 8);
    expect_values(sn_ids_open(cx, bare, NULL), 1, 2, 50000, 4);
    expect_text(sennit("eval " FIXTURES "gpt2 @train.bin").err,
                "id 50000, at offset 2, is outside the vocabulary of 340");
    write_text("meta.pkl", "");
    expect_text(sennit("eval " FIXTURES "gpt2 @train.bin").err, "ids of characters");

    int32_t llmc[258] = {20240801, 7, 2, [256] = 128000, 9};
    expect_values(sn_ids_open(cx, write_file("wide.bin", llmc, sizeof llmc), NULL), 128000, 9);
    memcpy(llmc, (int32_t[]){20240520, 1, 4}, 12);
    expect_values(sn_ids_open(cx, write_file("narrow.bin", llmc, sizeof llmc), NULL), 62464, 1, 9,
                  0);
    sn_ids_open(cx, write_file("cut.bin", llmc, sizeof llmc - 2), NULL);
    expect_error(SN_ERR_FORMAT, "are not 4 ids");
}

TEST(an_answer_and_its_end_token_score_three_however_it_is_padded)
{
    int64_t scored;
    sn_cross_entropy(cx, NORMAL(6, 4), IDS(1, 2, 0, SN_IGNORE, SN_IGNORE, SN_IGNORE),
                     &(sn_loss_opts){.scored = &scored});
    sn_data *data =
        sn_data_windows(cx, IDS(3, 1, 2, 0), &(sn_data_opts){.seq = 6, .allow_short = true});
    sn_module *model =
        sn_lm_open(cx, FIXTURES "gpt2", NULL); /* its end token is 0, as the padding is */
    expect(scored == 3 && sn_dict_real(cx, sn_evaluate(cx, model, data, NULL), "weight") == 3);
}
