/* Reading Hugging Face's tokenizer.json. Whatever would give other ids than its own library does is
 * refused by name. */
#include "base/fields.h"
#include "text/tokenizer.h"

#include <string.h>
#include <utf8proc.h>

#define NO_BYTE (-1)

/* The vocabulary */

/* Turns a token's letters into the bytes that they stand for. Is false if it has another character,
 * which makes it plain text. byte_of: [SN_LETTER_LIMIT] */
static bool spell(sn_ctx *cx, const char *letters, const int *byte_of, sn_buffer *bytes)
{
    bytes->length = 0;
    const utf8proc_uint8_t *at = (const utf8proc_uint8_t *)letters;
    while (*at) {
        int32_t letter;
        utf8proc_ssize_t length = utf8proc_iterate(at, -1, &letter);
        if (length <= 0 || letter >= SN_LETTER_LIMIT || byte_of[letter] == NO_BYTE)
            return false;
        char byte = (char)byte_of[letter];
        sn_append_bytes(cx, bytes, &byte, 1);
        at += length;
    }
    return true;
}

static void read_vocab(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields vocab)
{
    int byte_of[SN_LETTER_LIMIT];
    for (int letter = 0; letter < SN_LETTER_LIMIT; letter++)
        byte_of[letter] = NO_BYTE;
    for (int byte = 0; byte < SN_BYTE_VALUES; byte++)
        byte_of[sn_byte_letter(byte)] = byte;

    sn_buffer *bytes = sn_buffer_new(cx);
    json_t *object = vocab.object;
    for (void *at = json_object_iter(object); at && sn_ok(cx);
         at = json_object_iter_next(object, at)) {
        const char *token = json_object_iter_key(at);
        int64_t id = sn_field_int(vocab, token, 0, SN_MAX_VOCAB - 1, 0);
        if (id < tokenizer->size && tokenizer->tokens[id].length > 0)
            sn_field_error(vocab, token, "another token has the id %" PRId64 " too", id);

        if (!spell(cx, token, byte_of, bytes)) {
            sn_set_token(cx, tokenizer, id, token, (int64_t)strlen(token));
            continue;
        }
        sn_set_token(cx, tokenizer, id, bytes->text, bytes->length);
        if (bytes->length == 1 && sn_ok(cx)) {
            tokenizer->byte_ids[(unsigned char)bytes->text[0]] = (int32_t)id;
            tokenizer->tokens[id].made_by_bpe = true;
        }
    }
}

/* The merges */

/* Takes apart "a b" or ["a", "b"]. Is false for anything else. */
static bool split_merge(sn_ctx *cx, const json_t *merge, const char **left, const char **right)
{
    if (json_is_array(merge)) {
        *left = json_string_value(json_array_get(merge, 0));
        *right = json_string_value(json_array_get(merge, 1));
        return json_array_size(merge) == 2 && *left && *right;
    }
    const char *both = json_string_value(merge);
    const char *space = both ? strchr(both, ' ') : NULL;
    if (!space)
        return false;
    *left = sn_format(cx, "%.*s", (int)(space - both), both);
    *right = space + 1;
    return true;
}

static int32_t id_in_merge(sn_fields model, const json_t *vocab, const char *token)
{
    const json_t *id = json_object_get(vocab, token);
    if (!id)
        sn_field_error(model, "merges", "\"%s\" is in a merge, but not in the vocabulary", token);
    return (int32_t)json_integer_value(id);
}

static void read_merge(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields model, const json_t *merge,
                       int32_t priority)
{
    const char *left;
    const char *right;
    if (!split_merge(cx, merge, &left, &right)) {
        sn_field_error(model, "merges", "merge %" PRId32 " is neither \"a b\" nor [\"a\", \"b\"]",
                       priority);
        return;
    }
    const json_t *vocab = sn_field(model, "vocab");
    int32_t left_id = id_in_merge(model, vocab, left);
    int32_t right_id = id_in_merge(model, vocab, right);
    int32_t merged_id = id_in_merge(model, vocab, sn_format(cx, "%s%s", left, right));
    if (!sn_ok(cx))
        return;
    tokenizer->tokens[merged_id].made_by_bpe = true;
    *sn_find_merge(tokenizer, left_id, right_id) = (sn_merge){
        .pair = sn_pair(left_id, right_id),
        .priority = priority,
        .id = merged_id,
    };
}

static void read_merges(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields model)
{
    const json_t *merges = sn_field_list(model, "merges");
    size_t count = json_array_size(merges);

    size_t slots = 2; /* a power of two, of which more than half stay empty */
    while (slots <= 2 * count)
        slots *= 2;
    tokenizer->merge_mask = slots - 1;
    tokenizer->merges = sn_retain(sn_array(cx, (int64_t)slots, sizeof(sn_merge)));

    sn_scope scope = sn_scope_open(cx);
    for (size_t i = 0; i < count && sn_ok(cx); i++) {
        read_merge(cx, tokenizer, model, json_array_get(merges, i), (int32_t)i);
        sn_scope_close(cx, scope);
    }
}

static void read_model(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields model)
{
    if (sn_field_flag(model, "byte_fallback", false))
        sn_field_error(model, "byte_fallback",
                       "this is a SentencePiece tokenizer, and only byte-level BPE is supported");
    sn_field_choice(model, "type", SN_NAMES("BPE"), 0);
    sn_need_fields(model, SN_NAMES("vocab", "merges"));
    sn_refuse_fields(model, SN_NAMES("dropout", "ignore_merges", "continuing_subword_prefix",
                                     "end_of_word_suffix"));
    read_vocab(cx, tokenizer, sn_field_object(model, "vocab"));
    read_merges(cx, tokenizer, model);
}

/* Added tokens */

static bool spans_words(const char *content)
{
    const char *first_word = content + strspn(content, " \n");
    return strpbrk(first_word, " \n") != NULL;
}

static void read_added_token(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields token)
{
    sn_need_fields(token, SN_NAMES("id", "content"));
    sn_refuse_fields(token, SN_NAMES("lstrip", "rstrip", "single_word"));
    int64_t id = sn_field_int(token, "id", 0, SN_MAX_VOCAB - 1, 0);
    const char *content = sn_field_text(token, "content", "");
    sn_set_token(cx, tokenizer, id, content, (int64_t)strlen(content));
    if (!sn_ok(cx) || !*content)
        return;

    tokenizer->tokens[id].special = sn_field_flag(token, "special", false);
    tokenizer->added[tokenizer->added_count++] = (int32_t)id;
    tokenizer->starts_added[(unsigned char)content[0]] = true;
    if (spans_words(content))
        tokenizer->added_spans_words = true;
}

static void read_added_tokens(sn_ctx *cx, sn_tokenizer *tokenizer, const json_t *list)
{
    size_t count = json_array_size(list);
    tokenizer->added = sn_retain(sn_array(cx, (int64_t)count, sizeof *tokenizer->added));
    for (size_t i = 0; i < count && sn_ok(cx); i++) {
        const char *path = sn_format(cx, "added_tokens[%zu]", i);
        read_added_token(cx, tokenizer, sn_fields_of(cx, json_array_get(list, i), path));
    }
}

/* The stages before and after BPE */

/* Checks that a stage has one of the `supported` types, and tells whether it has this one. */
static bool has_type(sn_fields stage, const char *type, const char *const *supported)
{
    return sn_field_choice(stage, "type", supported, -1) == sn_name_index(supported, type);
}

static void check_byte_level(sn_fields stage)
{
    sn_field_choice(stage, "type", SN_NAMES("ByteLevel"), 0);
    sn_need_fields(stage, SN_NAMES("type"));
    sn_refuse_fields(stage, SN_NAMES("add_prefix_space"));
    if (!sn_field_flag(stage, "use_regex", true))
        sn_field_error(stage, "use_regex", "false is not supported");
}

static sn_fields step_at(sn_ctx *cx, const json_t *steps, size_t index)
{
    const char *path = sn_format(cx, "pre_tokenizer.pretokenizers[%zu]", index);
    return sn_fields_of(cx, json_array_get(steps, index), path);
}

static sn_digit_rule read_pre_tokenizer(sn_ctx *cx, sn_fields stage)
{
    if (!has_type(stage, "Sequence", SN_NAMES("ByteLevel", "Sequence"))) {
        check_byte_level(stage);
        return SN_DIGITS_AS_WORDS;
    }

    const json_t *steps = sn_field_list(stage, "pretokenizers");
    size_t count = json_array_size(steps);
    sn_fields first = step_at(cx, steps, 0);
    if (count == 1) {
        check_byte_level(first);
        return SN_DIGITS_AS_WORDS;
    }

    if (!has_type(first, "Digits", SN_NAMES("Digits")) || count != 2)
        sn_field_error(stage, "pretokenizers",
                       "only ByteLevel is supported, alone or after Digits");
    bool singly = sn_field_flag(first, "individual_digits", false);
    check_byte_level(step_at(cx, steps, 1));
    return singly ? SN_DIGITS_SINGLY : SN_DIGITS_IN_RUNS;
}

static void check_post_processor(sn_fields stage)
{
    if (!has_type(stage, "TemplateProcessing", SN_NAMES("ByteLevel", "TemplateProcessing")))
        return;
    if (json_array_size(sn_field_list(stage, "single")) != 1)
        sn_field_error(stage, "single",
                       "a template that adds tokens to each text is not supported");
}

sn_tokenizer *sn_tokenizer_parse(sn_ctx *cx, const char *json, int64_t count)
{
    sn_tokenizer *tokenizer = sn_tokenizer_new(cx);
    if (!tokenizer)
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_fields root = sn_fields_of(cx, sn_json_parse(cx, json, count), "");
    sn_need_fields(root, SN_NAMES("model"));
    read_model(cx, tokenizer, sn_field_object(root, "model"));
    sn_refuse_fields(root, SN_NAMES("normalizer"));
    sn_digit_rule digits = read_pre_tokenizer(cx, sn_field_object(root, "pre_tokenizer"));
    check_post_processor(sn_field_object(root, "post_processor"));
    read_added_tokens(cx, tokenizer, sn_field_list(root, "added_tokens"));
    sn_tokenizer_finish(cx, tokenizer, digits);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? tokenizer : NULL;
}
