#include "text/tokenizer.h"

#include "base/fields.h"
#include "base/gzip.h"

#include <string.h>

/* GPT-2's pattern. PCRE2's own \s has one character more than the reference's. Where digits are
 * split off first, a digit ends the text for the pieces before it. */
#define SPACE "\\p{White_Space}"
#define PATTERN(numbers, not_a_word)                                                   \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+|" numbers "| ?[^" SPACE "\\p{L}\\p{N}]+|" SPACE \
    "+(?![^" not_a_word "])|" SPACE "+"
static const char *const patterns[] = {
    PATTERN(" ?\\p{N}+", SPACE), PATTERN("\\p{N}+", SPACE "\\p{N}"), /* runs of digits */
    PATTERN("\\p{N}", SPACE "\\p{N}"),                               /* single digits */
};

#define LETTERS (256 + 68)

int sn_byte_letter(int byte)
{
    return byte <= ' '                  ? 256 + byte
           : byte >= 127 && byte <= 160 ? 256 + 33 + byte - 127
           : byte == 173                ? LETTERS - 1
                                        : byte;
}

static void destroy_tokenizer(void *object)
{
    sn_tokenizer *t = object;
    sn_release(t->tokens);
    sn_release(t->bytes);
    sn_release(t->merges);
    sn_release(t->added);
    pcre2_code_free(t->pattern);
}

static void set_token(sn_ctx *cx, sn_tokenizer *t, int64_t id, const char *bytes, int64_t length)
{
    if (!sn_reserve(cx, &t->tokens, &t->capacity, id + 1, sizeof(sn_token)))
        return;
    t->tokens[id] = (sn_token){.start = (int32_t)t->bytes->length, .length = (int32_t)length};
    t->size = sn_imax(t->size, id + 1);
    sn_append_bytes(cx, t->bytes, bytes, length);
}

/* Turns letters into their bytes, in place. A token with other characters is plain text. */
static bool spell(sn_buffer *token, const int16_t *byte_of)
{
    int64_t length = 0;
    for (int64_t i = 0; i < token->length; i++) {
        int first = (unsigned char)token->text[i];
        int letter = first < 0x80   ? first
                     : first < 0xe0 ? (first & 0x1f) << 6 | (token->text[++i] & 0x3f)
                                    : LETTERS;
        if (letter >= LETTERS || byte_of[letter] < 0)
            return false;
        token->text[length++] = (char)byte_of[letter];
    }
    token->length = length;
    return true;
}

static void read_vocab(sn_ctx *cx, sn_tokenizer *t, sn_fields vocab)
{
    int16_t byte_of[LETTERS];
    memset(byte_of, -1, sizeof byte_of);
    memset(t->byte_ids, -1, sizeof t->byte_ids);
    for (int byte = 0; byte < 256; byte++)
        byte_of[sn_byte_letter(byte)] = (int16_t)byte;
    sn_buffer *token = sn_buffer_new(cx);
    for (void *at = json_object_iter(vocab.object); at && sn_ok(cx);
         at = json_object_iter_next(vocab.object, at)) {
        const char *key = json_object_iter_key(at);
        int64_t id = sn_field_int(vocab, key, 0, SN_MAX_VOCAB - 1, 0),
                length = (int64_t)strlen(key);
        token->length = 0;
        sn_append_bytes(cx, token, key, length);
        bool spelt = spell(token, byte_of);
        if (id < t->size && t->tokens[id].length)
            sn_field_error(vocab, key, "another token has the id %" PRId64 " too", id);
        set_token(cx, t, id, spelt ? token->text : key, spelt ? token->length : length);
        if (spelt && token->length == 1)
            t->byte_ids[(unsigned char)token->text[0]] = (int32_t)id;
    }
}

static int32_t id_of(sn_fields model, const json_t *vocab, const char *token)
{
    const json_t *id = json_object_get(vocab, token);
    if (!id)
        sn_field_error(model, "merges", "\"%s\" is in a merge, but not in the vocabulary", token);
    return (int32_t)json_integer_value(id);
}

/* A merge is "a b" or ["a", "b"]. */
static void read_merge(sn_ctx *cx, sn_tokenizer *t, sn_fields model, const json_t *merge,
                       int32_t rank)
{
    const char *left = json_string_value(json_array_get(merge, 0)),
               *right = json_string_value(json_array_get(merge, 1));
    const char *both = json_string_value(merge), *space = both ? strchr(both, ' ') : NULL;
    if (space) {
        left = sn_format(cx, "%.*s", (int)(space - both), both);
        right = space + 1;
    } else if (!left || !right || json_array_size(merge) != 2) {
        sn_field_error(model, "merges", "merge %" PRId32 " is neither \"a b\" nor [\"a\", \"b\"]",
                       rank);
        return;
    }
    const json_t *vocab = sn_field(model, "vocab");
    int32_t a = id_of(model, vocab, left), b = id_of(model, vocab, right);
    *sn_find_merge(t, a, b) =
        (sn_merge){sn_pair(a, b), rank, id_of(model, vocab, sn_format(cx, "%s%s", left, right))};
}

static void read_model(sn_ctx *cx, sn_tokenizer *t, sn_fields model)
{
    if (sn_field_flag(model, "byte_fallback", false))
        sn_field_error(model, "byte_fallback",
                       "this is a SentencePiece tokenizer, and only byte-level BPE is supported");
    sn_field_choice(model, "type", SN_NAMES("BPE"), 0);
    sn_need_fields(model, SN_NAMES("vocab", "merges"));
    sn_refuse_fields(model, SN_NAMES("dropout", "ignore_merges", "continuing_subword_prefix",
                                     "end_of_word_suffix"));
    read_vocab(cx, t, sn_field_object(model, "vocab"));

    const json_t *merges = sn_field_list(model, "merges");
    for (t->merge_mask = 1; t->merge_mask < 2 * json_array_size(merges);)
        t->merge_mask = 2 * t->merge_mask + 1;
    t->merges = sn_retain(sn_array(cx, (int64_t)t->merge_mask + 1, sizeof(sn_merge)));
    sn_scope scope = sn_scope_open(cx);
    for (size_t i = 0; i < json_array_size(merges) && sn_ok(cx); i++, sn_scope_close(cx, scope))
        read_merge(cx, t, model, json_array_get(merges, i), (int32_t)i);
}

static void read_added(sn_ctx *cx, sn_tokenizer *t, const json_t *list)
{
    t->added = sn_retain(sn_array(cx, (int64_t)json_array_size(list), sizeof *t->added));
    for (size_t i = 0; i < json_array_size(list) && sn_ok(cx); i++) {
        sn_fields f =
            sn_fields_of(cx, json_array_get(list, i), sn_format(cx, "added_tokens[%zu]", i));
        sn_need_fields(f, SN_NAMES("id", "content"));
        sn_refuse_fields(f, SN_NAMES("lstrip", "rstrip", "single_word"));
        int64_t id = sn_field_int(f, "id", 0, SN_MAX_VOCAB - 1, 0);
        const char *content = sn_field_text(f, "content", "");
        set_token(cx, t, id, content, (int64_t)strlen(content));
        if (!sn_ok(cx) || !*content)
            continue;
        t->tokens[id].special = sn_field_flag(f, "special", false);
        t->added[t->added_count++] = (int32_t)id;
        t->starts_added[(unsigned char)*content] = true;
        t->added_spans_words |= strpbrk(content + strspn(content, " \n"), " \n") != NULL;
    }
}

/* Returns which of the patterns does what the pre-tokenizer does. */
static int read_splitting(sn_ctx *cx, sn_fields f)
{
    int pattern = 0;
    if (sn_field_choice(f, "type", SN_NAMES("ByteLevel", "Sequence"), 0) == 1) {
        const json_t *steps = sn_field_list(f, "pretokenizers");
        size_t count = json_array_size(steps);
        sn_fields first =
            sn_fields_of(cx, json_array_get(steps, 0), "pre_tokenizer.pretokenizers[0]");
        if (count > 1 && sn_field_choice(first, "type", SN_NAMES("Digits"), -1) == 0)
            pattern = sn_field_flag(first, "individual_digits", false) ? 2 : 1;
        if (count != (pattern ? 2 : 1))
            sn_field_error(f, "pretokenizers",
                           "only ByteLevel is supported, alone or after Digits");
        f = sn_fields_of(cx, json_array_get(steps, count - 1),
                         sn_format(cx, "pre_tokenizer.pretokenizers[%zu]", count - 1));
        sn_field_choice(f, "type", SN_NAMES("ByteLevel"), 0);
    }
    sn_need_fields(f, SN_NAMES("type"));
    sn_refuse_fields(f, SN_NAMES("add_prefix_space"));
    if (!sn_field_flag(f, "use_regex", true))
        sn_field_error(f, "use_regex", "false is not supported");
    return pattern;
}

static void check_post_processor(sn_fields f)
{
    if (sn_field_choice(f, "type", SN_NAMES("ByteLevel", "TemplateProcessing"), 0) == 1 &&
        json_array_size(sn_field_list(f, "single")) != 1)
        sn_field_error(f, "single", "a template that adds tokens to each text is not supported");
}

static void finish(sn_ctx *cx, sn_tokenizer *t, int pattern)
{
    int error;
    size_t offset;
    t->pattern = pcre2_compile((PCRE2_SPTR)patterns[pattern], PCRE2_ZERO_TERMINATED,
                               PCRE2_UTF | PCRE2_UCP | PCRE2_ANCHORED, &error, &offset, NULL);
    if (!t->pattern)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "PCRE2 gave error %d for the pattern; it must be 10.40 or later, with Unicode",
                error);
    else
        pcre2_jit_compile(t->pattern, PCRE2_JIT_COMPLETE); /* where it cannot, matching is slower */

    t->is_bytes = t->size == 256 && t->added_count == 0;
    for (int byte = 0; byte < 256; byte++)
        t->is_bytes &= t->byte_ids[byte] == byte;
    for (int64_t id = 0; id < t->size; id++)
        t->fingerprint = sn_crc32(
            sn_crc32(t->fingerprint, t->bytes->text + t->tokens[id].start, t->tokens[id].length),
            "", 1);
}

sn_tokenizer *sn_tokenizer_parse(sn_ctx *cx, const char *json, int64_t count)
{
    sn_tokenizer *t = sn_alloc(cx, sizeof *t, destroy_tokenizer);
    if (!t)
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    t->bytes = sn_retain(sn_buffer_new(cx));
    sn_fields root = sn_fields_of(cx, sn_json_parse(cx, json, count), "");
    sn_need_fields(root, SN_NAMES("model"));
    read_model(cx, t, sn_field_object(root, "model"));
    sn_refuse_fields(root, SN_NAMES("normalizer"));
    int pattern = read_splitting(cx, sn_field_object(root, "pre_tokenizer"));
    check_post_processor(sn_field_object(root, "post_processor"));
    read_added(cx, t, sn_field_list(root, "added_tokens"));
    if (sn_ok(cx))
        finish(cx, t, pattern);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? t : NULL;
}

int64_t sn_tokenizer_size(const sn_tokenizer *tokenizer)
{
    return tokenizer ? tokenizer->size : 0;
}
