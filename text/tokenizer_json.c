/* Reading Hugging Face's tokenizer.json: its vocabulary, its merges and its added tokens. Whatever
 * would give other ids than its own library does is refused by name. */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

#define NO_BYTE (-1)
#define LONGEST_WORD 1000 /* of WordPiece, whose work on a word grows with its square */

/* The vocabulary */

/* Turns a token's letters into the bytes that they stand for. Is false if it has another character,
 * which makes it plain text. byte_of: [SN_LETTER_LIMIT] */
static bool spell(sn_ctx *cx, const char *letters, const int *byte_of, sn_buffer *bytes)
{
    bytes->length = 0;
    int64_t count = (int64_t)strlen(letters);
    for (int64_t at = 0; at < count;) {
        sn_character letter = sn_character_at(letters + at, count - at);
        if (letter.code < 0 || letter.code >= SN_LETTER_LIMIT || byte_of[letter.code] == NO_BYTE)
            return false;
        char byte = (char)byte_of[letter.code];
        sn_append_bytes(cx, bytes, &byte, 1);
        at += letter.length;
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

    bool on_characters = tokenizer->bpe.on_characters;
    sn_buffer *bytes = sn_buffer_new(cx);
    json_t *object = vocab.object;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        int64_t id = sn_field_int(vocab, key, 0, SN_MAX_VOCAB - 1, 0);
        sn_token *token = sn_make_token(cx, tokenizer, id);
        if (!token)
            return;
        if (token->name.length > 0)
            sn_field_error(vocab, key, "another token has the id %" PRId64 " too", id);

        bool is_in_letters = !on_characters && spell(cx, key, byte_of, bytes);
        token->name = is_in_letters ? sn_keep_span(cx, tokenizer, bytes->text, bytes->length)
                                    : sn_keep_span(cx, tokenizer, key, (int64_t)strlen(key));
        token->text = token->name;
        if (on_characters || is_in_letters)
            token->spelling = token->name;
    }
    sn_index_spellings(cx, tokenizer);
}

static int32_t id_named(sn_fields model, const char *key, const char *token, const char *role)
{
    const json_t *id = json_object_get(sn_field(model, "vocab"), token);
    if (!json_is_integer(id))
        sn_field_error(model, key, "\"%s\" is %s, but not in the vocabulary", token, role);
    return (int32_t)json_integer_value(id);
}

/* Where the leaves are bytes, there is nothing to fall back on. */
static void read_unknowns(sn_ctx *cx, sn_bpe *bpe, sn_fields model)
{
    bpe->fuses_unknown = sn_field_flag(model, "fuse_unk", false);
    const char *unknown = sn_field_text(model, "unk_token", "");
    const json_t *unknown_id = json_object_get(sn_field(model, "vocab"), unknown);
    if (json_is_integer(unknown_id))
        bpe->unknown_id = (int32_t)json_integer_value(unknown_id);

    bpe->has_fallback = sn_field_flag(model, "byte_fallback", false) && bpe->on_characters;
    for (int byte = 0; bpe->has_fallback && byte < SN_BYTE_VALUES; byte++) {
        bool is_leaf = bpe->byte_ids[byte] != SN_NO_TOKEN; /* Gemma has no token for such a byte */
        const char *name = sn_format(cx, "<0x%02X>", byte);
        bpe->fallback_ids[byte] =
            is_leaf ? bpe->byte_ids[byte] : id_named(model, "byte_fallback", name, "needed");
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

static int32_t last_leaf(const sn_tokenizer *tokenizer, sn_span spelling)
{
    const char *bytes = sn_span_bytes(tokenizer, spelling);
    int64_t start = spelling.length - 1;
    while (start > 0 && tokenizer->bpe.on_characters && sn_continues_character(bytes[start]))
        start--;
    return sn_leaf_at(tokenizer, bytes + start, spelling.length - start).id;
}

static void note_junction(sn_tokenizer *tokenizer, sn_span left, sn_span right)
{
    int32_t first_of_right =
        sn_leaf_at(tokenizer, sn_span_bytes(tokenizer, right), right.length).id;
    uint64_t bit = sn_junction(last_leaf(tokenizer, left), first_of_right);
    tokenizer->bpe.junctions[bit / 8] |= (uint8_t)(1 << bit % 8);
}

/* Where its name stands in a text, such a token is found before BPE. So a merge that made it could
 * only turn plain text into a control token. */
static bool is_spelled_special(const sn_tokenizer *tokenizer, const sn_token *token)
{
    return token->special && token->name.length == token->spelling.length &&
           memcmp(sn_span_bytes(tokenizer, token->name), sn_span_bytes(tokenizer, token->spelling),
                  (size_t)token->name.length) == 0;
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
    int32_t left_id = id_named(model, "merges", left, "in a merge");
    int32_t right_id = id_named(model, "merges", right, "in a merge");
    int32_t merged_id = id_named(model, "merges", sn_format(cx, "%s%s", left, right), "in a merge");
    if (!sn_ok(cx))
        return;
    sn_span left_spelling = tokenizer->tokens[left_id].spelling;
    sn_span right_spelling = tokenizer->tokens[right_id].spelling;
    sn_token *merged = &tokenizer->tokens[merged_id];
    if (left_spelling.length == 0 || right_spelling.length == 0 ||
        is_spelled_special(tokenizer, merged))
        return;
    merged->made_by_bpe = true;
    note_junction(tokenizer, left_spelling, right_spelling);
    *sn_find_merge(&tokenizer->bpe, left_id, right_id) = (sn_merge){
        .pair = sn_pair(left_id, right_id),
        .priority = priority,
        .id = merged_id,
    };
}

static void read_merges(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields model)
{
    sn_bpe *bpe = &tokenizer->bpe;
    const json_t *merges = sn_field_list(model, "merges");
    size_t count = json_array_size(merges);

    size_t slots = 2; /* a power of two, of which more than half stay empty */
    while (slots <= 2 * count)
        slots *= 2;
    bpe->merge_mask = slots - 1;
    bpe->merges = sn_retain(sn_array(cx, (int64_t)slots, sizeof(sn_merge)));
    bpe->junctions = sn_retain(sn_array(cx, SN_JUNCTION_BITS / 8, 1));

    sn_scope scope = sn_scope_open(cx);
    for (size_t i = 0; i < count && sn_ok(cx); i++) {
        read_merge(cx, tokenizer, model, json_array_get(merges, i), (int32_t)i);
        sn_scope_close(cx, scope);
    }
}

/* Added tokens */

/* The tokens that are found in raw text, those that are found after the normalizers, and the first
 * kind together with the special ones of the second. */
typedef struct added_sets {
    sn_added_set *raw, *normalized, *raw_or_special;
    int first_normalizer;
} added_sets;

static void add_with_pattern(sn_ctx *cx, sn_added_set *set, sn_added_token token,
                             const char *pattern)
{
    token.pattern = sn_format(cx, "%s", pattern);
    token.length = (int64_t)strlen(token.pattern);
    if (token.length > 0)
        sn_add_to_set(set, token);
}

static void read_added_token(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields entry, added_sets sets)
{
    sn_need_fields(entry, SN_NAMES("id", "content"));
    const char *content = sn_field_text(entry, "content", "");
    sn_added_token added = {.id = (int32_t)sn_field_int(entry, "id", 0, SN_MAX_VOCAB - 1, 0),
                            .special = sn_field_flag(entry, "special", false),
                            .single_word = sn_field_flag(entry, "single_word", false),
                            .lstrip = sn_field_flag(entry, "lstrip", false),
                            .rstrip = sn_field_flag(entry, "rstrip", false)};
    bool is_normalized = sn_field_flag(entry, "normalized", !added.special);
    sn_token *token = sn_make_token(cx, tokenizer, added.id);
    if (!token)
        return;
    token->name = sn_keep_span(cx, tokenizer, content, (int64_t)strlen(content));
    token->is_added = true;
    token->special = added.special;

    if (!is_normalized || added.special)
        add_with_pattern(cx, sets.raw_or_special, added, content);
    if (!is_normalized) {
        add_with_pattern(cx, sets.raw, added, content);
        return;
    }
    const sn_buffer *normalized =
        sn_run_stages(cx, tokenizer, sets.first_normalizer, tokenizer->stage_count, content);
    if (normalized)
        add_with_pattern(cx, sets.normalized, added, normalized->text);
}

/* The first stage is waiting for its tokens, and the normalizers follow it. */
static void read_added_tokens(sn_ctx *cx, sn_tokenizer *tokenizer, const json_t *list,
                              int first_normalizer)
{
    int64_t count = (int64_t)json_array_size(list);
    added_sets sets = {.raw = sn_added_set_new(cx, count),
                       .normalized = sn_added_set_new(cx, count),
                       .raw_or_special = sn_added_set_new(cx, count),
                       .first_normalizer = first_normalizer};
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        const char *path = sn_format(cx, "added_tokens[%" PRId64 "]", i);
        read_added_token(cx, tokenizer, sn_fields_of(cx, json_array_get(list, (size_t)i), path),
                         sets);
    }
    if (!sn_ok(cx))
        return;
    sn_sort_added_set(sets.raw);
    sn_sort_added_set(sets.normalized);
    sn_sort_added_set(sets.raw_or_special);
    tokenizer->stages[0].added = sn_retain(sets.raw);
    tokenizer->stages[0].added_with_special = sn_retain(sets.raw_or_special);
    sn_stage *second =
        sets.normalized->count > 0 ? sn_add_stage(cx, tokenizer, sn_find_added_tokens) : NULL;
    if (second)
        second->added = sn_retain(sets.normalized);
}

/* The whole */

/* An added token decodes as its name, unless BPE can make the same id of other text. */
static void settle_texts(sn_tokenizer *tokenizer)
{
    for (int64_t id = 0; id < tokenizer->size; id++) {
        sn_token *token = &tokenizer->tokens[id];
        if (!token->made_by_bpe)
            token->text = token->name;
    }
}

/* Old files name no type. */
static bool is_word_piece(sn_fields model)
{
    int usual = sn_field(model, "max_input_chars_per_word") ? 1 : 0;
    return sn_field_choice(model, "type", SN_NAMES("BPE", "WordPiece"), usual) == 1;
}

static void read_word_piece(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields model)
{
    const char *prefix = sn_field_text(model, "continuing_subword_prefix", "##");
    tokenizer->word_piece = (sn_word_piece){
        .prefix = sn_keep_span(cx, tokenizer, prefix, (int64_t)strlen(prefix)),
        .longest_word = sn_field_int(model, "max_input_chars_per_word", 0, LONGEST_WORD, 100)};
    const char *unknown = sn_field_text(model, "unk_token", "[UNK]");
    tokenizer->bpe.unknown_id = id_named(model, "unk_token", unknown, "the unknown token");
    if (!tokenizer->bpe.on_characters)
        sn_field_error(model, "type", "WordPiece after ByteLevel is not supported");
    for (int64_t id = 0; id < tokenizer->size; id++)
        tokenizer->tokens[id].made_by_bpe = tokenizer->tokens[id].spelling.length > 0;
}

static void read_tokenizer(sn_ctx *cx, sn_tokenizer *tokenizer, sn_fields root)
{
    sn_need_fields(root, SN_NAMES("model"));
    sn_fields model = sn_field_object(root, "model");
    bool has_merges = !is_word_piece(model);
    sn_need_fields(model, SN_NAMES("vocab", has_merges ? "merges" : NULL));
    if (has_merges)
        sn_refuse_fields(model,
                         SN_NAMES("dropout", "continuing_subword_prefix", "end_of_word_suffix"));
    sn_fields pre_tokenizer = sn_field_object(root, "pre_tokenizer");
    tokenizer->bpe.on_characters = !sn_has_byte_level(pre_tokenizer);
    tokenizer->bpe.ignores_merges = sn_field_flag(model, "ignore_merges", false);
    read_vocab(cx, tokenizer, sn_field_object(model, "vocab"));
    read_unknowns(cx, &tokenizer->bpe, model);

    sn_add_stage(cx, tokenizer, sn_find_added_tokens);
    sn_add_stage(cx, tokenizer, sn_split_off_stray_bytes);
    int first_normalizer = tokenizer->stage_count;
    sn_read_normalizer(tokenizer, sn_field_object(root, "normalizer"));
    read_added_tokens(cx, tokenizer, sn_field_list(root, "added_tokens"), first_normalizer);
    sn_read_pre_tokenizer(tokenizer, pre_tokenizer);
    sn_add_stage(cx, tokenizer, has_merges ? sn_encode_words : sn_encode_word_pieces);

    if (has_merges)
        read_merges(cx, tokenizer, model);
    else
        read_word_piece(cx, tokenizer, model);
    sn_read_post_processor(tokenizer, sn_field_object(root, "post_processor"));
    settle_texts(tokenizer);
    if (tokenizer->bpe.on_characters)
        sn_read_decoder(tokenizer, sn_field_object(root, "decoder"));
}

sn_tokenizer *sn_tokenizer_parse(sn_ctx *cx, const char *json, int64_t count)
{
    sn_tokenizer *tokenizer = sn_tokenizer_new(cx);
    if (!tokenizer)
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    read_tokenizer(cx, tokenizer, sn_fields_of(cx, sn_json_parse(cx, json, count), ""));
    sn_tokenizer_finish(cx, tokenizer);
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? tokenizer : NULL;
}
