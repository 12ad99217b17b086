/* The stages of a tokenizer, against what the `tokenizers` library made of the same files. */
#include "tests/support/rows.h"

#include "text/tokenizer.h"

static json_t *fixture(void)
{
    return sn_json_read(cx, "tests/fixtures/text/tokenizers.json");
}

static json_t *case_named(const json_t *all, const char *name)
{
    const json_t *cases = json_object_get(all, "cases");
    for (size_t i = 0; i < json_array_size(cases); i++)
        if (strcmp(json_string_value(json_object_get(json_array_get(cases, i), "name")), name) == 0)
            return json_array_get(cases, i);
    FAIL("there is no case %s", name);
}

static json_t *file_of(const json_t *all, const json_t *one)
{
    const char *kind = json_string_value(json_object_get(one, "vocabulary"));
    json_t *file = sn_json_root(cx, json_deep_copy(json_object_get(one, "rest")));
    json_object_update_missing(json_object_get(file, "model"),
                               json_object_get(json_object_get(all, "vocabularies"), kind));
    return file;
}

static sn_tokenizer *parsed(const json_t *file)
{
    const char *text = sn_json_line(cx, file);
    return sn_tokenizer_parse(cx, text, (int64_t)strlen(text));
}

/* `changes` replaces keys of its file. */
static sn_tokenizer *tokenizer_named(const char *name, const char *changes)
{
    const json_t *all = fixture();
    json_t *file = file_of(all, case_named(all, name));
    json_object_update(file, sn_json_parse(cx, changes, (int64_t)strlen(changes)));
    return parsed(file);
}

static sn_tensor *encode(const sn_tokenizer *tokenizer, const char *text, sn_encode_opts opts)
{
    return sn_encode(cx, tokenizer, text, (int64_t)strlen(text), &opts);
}

static const char *as_json(sn_tensor *ids)
{
    expect_ok();
    json_t *list = sn_json_root(cx, json_array());
    for (int64_t i = 0; i < sn_tensor_count(ids); i++)
        sn_json_append(cx, list, json_integer(((const int32_t *)ids->data)[i]));
    return sn_json_line(cx, list);
}

static void expect_reference_ids(int64_t block_bytes)
{
    const json_t *all = fixture();
    const json_t *cases = json_object_get(all, "cases");
    const json_t *texts = json_object_get(all, "texts");
    expect(json_array_size(cases) > 30);
    for (size_t i = 0; i < json_array_size(cases); i++) {
        sn_scope scope = sn_scope_open(cx);
        const json_t *one = json_array_get(cases, i);
        const sn_tokenizer *tokenizer = parsed(file_of(all, one));
        for (size_t t = 0; t < json_array_size(texts); t++) {
            const char *text = json_string_value(json_array_get(texts, t));
            set_case_name("%s, \"%s\" in blocks of %" PRId64,
                          json_string_value(json_object_get(one, "name")), text, block_bytes);
            expect_ok();
            sn_encoder *enc = sn_encoder_new(cx, tokenizer, 0);
            enc->block_bytes = block_bytes;
            sn_tensor *ids = sn_encode_part(enc, text, (int64_t)strlen(text), NULL);
            expect_text_is(as_json(ids),
                           sn_json_line(cx, json_array_get(json_object_get(one, "ids"), t)));
        }
        sn_scope_close(cx, scope);
    }
}

TEST(every_kind_of_step_gives_the_reference_ids)
{
    expect_reference_ids(1000);
}

TEST(the_ids_do_not_depend_on_where_blocks_end)
{
    const int64_t sizes[] = {1, 2, 3, 5, 11};
    for (int i = 0; i < SN_LENGTH(sizes); i++)
        expect_reference_ids(sizes[i]);
}

TEST(sentencepiece_ids_decode_as_the_reference_does)
{
    const json_t *all = fixture();
    const json_t *texts = json_object_get(all, "texts");
    const json_t *decoded = json_object_get(case_named(all, "TinyLlama"), "decoded");
    const sn_tokenizer *tokenizer = tokenizer_named("TinyLlama", "{}");
    for (size_t t = 0; t < json_array_size(texts); t++) {
        sn_tensor *ids =
            encode(tokenizer, json_string_value(json_array_get(texts, t)), (sn_encode_opts){0});
        expect_text_is(sn_decode(cx, tokenizer, ids, NULL),
                       json_string_value(json_array_get(decoded, t)));
    }
}

TEST(a_decoder_drops_only_the_space_before_its_first_token)
{
    sn_tokenizer *tokenizer = tokenizer_named("Metaspace, first", "{}");
    int32_t space = sn_find_spelling(tokenizer, "▁", (int64_t)strlen("▁"));
    sn_decoder *decoder = sn_decoder_new(cx, tokenizer);
    expect_text_is(sn_decoder_push(cx, decoder, space, NULL), "");
    expect_text_is(sn_decoder_push(cx, decoder, space, NULL), " ");
}

TEST(a_part_that_continues_a_text_gets_no_prefix)
{
    const sn_tokenizer *tokenizer = tokenizer_named("TinyLlama", "{}");
    sn_encoder *enc = sn_encoder_new(cx, tokenizer, 0);
    sn_tensor *prompt = sn_encode_part(enc, "one:", 4, NULL);
    sn_tensor *completion = sn_encode_part(enc, "two", 3, NULL);
    expect_same(sn_concat(cx, SN_TENSORS(prompt, completion), 0),
                encode(tokenizer, "one:two", (sn_encode_opts){0}));
}

/* The start token */

#define STARTS_WITH_S                                                                      \
    "{\"post_processor\":{\"type\":\"Sequence\",\"processors\":[{\"type\":\"ByteLevel\"}," \
    "{\"type\":\"TemplateProcessing\",\"single\":[{\"SpecialToken\":{\"id\":\"<s>\"}},"    \
    "{\"Sequence\":{\"id\":\"A\"}}],\"special_tokens\":{\"<s>\":{\"ids\":[330]}}}]}}"

TEST(the_start_token_comes_only_when_it_is_asked_for_and_then_once)
{
    const sn_tokenizer *tokenizer = tokenizer_named("TinyLlama", STARTS_WITH_S);
    const sn_encode_opts start = {.start = true};
    sn_tensor *spelled_out = encode(tokenizer, "<s>the", (sn_encode_opts){0});
    expect_same(encode(tokenizer, "the", start), spelled_out);
    expect_same(encode(tokenizer, "<s>the", start), spelled_out);
    expect_same(encode(tokenizer, "the", (sn_encode_opts){0}),
                sn_slice(cx, spelled_out, 0, 1, SN_END, 1));
}

/* Long words */

/* BPE as it is defined: the first merge of the list, at its leftmost place, again and again. */
static sn_tensor *merged_plainly(const sn_tokenizer *tokenizer, const char *word, int64_t count)
{
    int32_t *ids = sn_array(cx, count, sizeof *ids);
    for (int64_t i = 0; i < count; i++)
        ids[i] = tokenizer->bpe.byte_ids[(unsigned char)word[i]];
    while (true) {
        const sn_merge *best = NULL;
        int64_t place = 0;
        for (int64_t i = 0; i + 1 < count; i++) {
            const sn_merge *merge = sn_find_merge(&tokenizer->bpe, ids[i], ids[i + 1]);
            if (merge->pair && (!best || merge->priority < best->priority)) {
                best = merge;
                place = i;
            }
        }
        if (!best)
            return sn_tensor_new(cx, SN_I32, SN_DIMS(count), ids);
        ids[place] = best->id;
        count--;
        memmove(ids + place + 1, ids + place + 2, (size_t)(count - place - 1) * sizeof *ids);
    }
}

/* Each letter merges with the next, and the later pair first. So the last letter of a word decides
 * how all before it pair up. */
static sn_tokenizer *tokenizer_of_a_chain(const char *letters)
{
    json_t *vocab = json_object();
    json_t *merges = json_array();
    for (size_t i = strlen(letters); i > 0; i--) {
        json_object_setn_new(vocab, letters + i - 1, 1,
                             json_integer((json_int_t)json_object_size(vocab)));
        if (letters[i] == '\0')
            continue;
        json_object_setn_new(vocab, letters + i - 1, 2,
                             json_integer((json_int_t)json_object_size(vocab)));
        json_array_append_new(merges, json_sprintf("%c %c", letters[i - 1], letters[i]));
    }
    json_object_set_new(vocab, "AA", json_integer((json_int_t)json_object_size(vocab)));
    json_array_append_new(merges, json_string("A A"));
    return parsed(
        sn_json_root(cx, json_pack("{s:{s:o, s:o}}", "model", "vocab", vocab, "merges", merges)));
}

TEST(a_word_of_several_windows_is_merged_as_a_whole_even_if_its_end_decides)
{
    const char *letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const sn_tokenizer *tokenizer = tokenizer_of_a_chain(letters);
    for (int64_t lead = 972; lead < 1030; lead += 3) {
        set_case_name("after %" PRId64 " letters", lead);
        sn_buffer *word = sn_buffer_new(cx);
        for (int64_t i = 0; i < lead; i++)
            sn_append(cx, word, "A");
        sn_append(cx, word, "%s", letters);
        expect_same(encode(tokenizer, word->text, (sn_encode_opts){0}),
                    merged_plainly(tokenizer, word->text, word->length));
    }
}

TEST(a_long_word_takes_memory_of_a_few_times_its_size)
{
    const int64_t letters = 1 << 20;
    char *word = sn_alloc(cx, (size_t)letters + 1, NULL);
    memset(word, 'a', (size_t)letters);
    const sn_tokenizer *tokenizer = tokenizer_named("Llama 3", "{}");
    int64_t before = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    sn_ctx_reset_peak(cx);
    sn_tensor *ids = encode(tokenizer, word, (sn_encode_opts){0});
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) - before < 8 * letters);
    expect_text_is(sn_decode(cx, tokenizer, ids, NULL), word);
}

TEST(a_pile_of_combining_marks_is_refused)
{
    sn_buffer *text = sn_buffer_new(cx);
    for (int i = 0; i < 600; i++)
        sn_append(cx, text, "\u0301\u0323");
    encode(tokenizer_named("Qwen", "{}"), text->text, (sn_encode_opts){0});
    expect_error(SN_ERR_RANGE, "more than 1024 combining marks in a row");
}

TEST(plain_text_is_never_merged_into_a_special_token)
{
    const sn_tokenizer *ordinary = tokenizer_named("Llama 3", "{}");
    int32_t id = sn_find_spelling(ordinary, "aa", 2);
    expect_values(encode(ordinary, "aa", (sn_encode_opts){0}), (float)id);
    const char *changes =
        sn_format(cx, "{\"added_tokens\":[{\"id\":%d,\"content\":\"aa\",\"special\":true}]}", id);
    expect_shape(encode(tokenizer_named("Llama 3", changes), "aa", (sn_encode_opts){.plain = true}),
                 2);
}

/* Refusals */

#define SPLIT_AT(regex) \
    "{\"pre_tokenizer\":{\"type\":\"Split\",\"pattern\":{\"Regex\":\"" regex "\"}}}"

static const struct {
    const char *name, *changes;
} refusals[] = {
    {.name = "normalizer.type: \"Precompiled\" is not supported",
     .changes = "{\"normalizer\":{\"type\":\"Precompiled\"}}"},
    {.name = "pre_tokenizer.type: \"UnicodeScripts\" is not supported",
     .changes = "{\"pre_tokenizer\":{\"type\":\"UnicodeScripts\"}}"},
    {.name = "a step after ByteLevel is not supported",
     .changes = "{\"pre_tokenizer\":{\"type\":\"Sequence\",\"pretokenizers\":[{\"type\":"
                "\"ByteLevel\"},{\"type\":\"Digits\"}]}}"},
    {.name = "decoder.type: \"CTC\" is not supported",
     .changes = "{\"decoder\":{\"type\":\"CTC\"}}"},
    {.name = "model.type: \"Unigram\" is not supported",
     .changes = "{\"model\":{\"type\":\"Unigram\"}}"},
    {.name = "\"\\w\" in a pattern is not supported", .changes = SPLIT_AT("\\\\w+")},
    {.name = "\"&&\" in a pattern is not supported", .changes = SPLIT_AT("[a&&b]")},
    {.name = "a pattern that can match nothing", .changes = SPLIT_AT("a*")},
    {.name = "missing closing parenthesis", .changes = SPLIT_AT("(a")},
    {.name = "one of its tokens has no id of the vocabulary",
     .changes = "{\"post_processor\":{\"type\":\"BertProcessing\",\"cls\":[\"x\",9000]}}"},
};

TEST_ROWS(a_step_that_would_give_other_ids_is_refused_by_name, refusals)
{
    tokenizer_named("TinyLlama", row->changes);
    expect_error(SN_ERR_FORMAT, row->name);
}
