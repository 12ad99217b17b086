/* From the keys of a GGUF file to the files that a model carries: a tokenizer.json, its settings,
 * and a chat template. */
#include "models/gguf/gguf.h"

#include "base/utf8.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

typedef struct vocabulary {
    sn_fields keys;
    const json_t *tokens, *types;
    int64_t size; /* without the unused tokens at its end */
    sn_tokenizer_document doc;
} vocabulary;

static const char *name_of(const vocabulary *v, int64_t id)
{
    const char *name = json_string_value(json_array_get(v->tokens, (size_t)id));
    return name ? name : "";
}

static int64_t type_of(const vocabulary *v, int64_t id)
{
    return v->types ? json_integer_value(json_array_get(v->types, (size_t)id)) : SN_TOKEN_NORMAL;
}

/* SN_NO_TOKEN if the file names none. */
static int64_t id_at(const vocabulary *v, const char *key)
{
    int64_t id = sn_field_int(v->keys, key, INT64_MIN, INT64_MAX, SN_NO_TOKEN);
    return id >= 0 && id < v->size ? id : SN_NO_TOKEN;
}

static bool strips_after(const vocabulary *v, int64_t id)
{
    return sn_name_index(SN_NAMES("<unk>", "<s>", "<|endoftext|>"), name_of(v, id)) < 0;
}

/* Added tokens are in the vocabulary too, which keeps their ids in other programs. */
static void read_tokens(sn_ctx *cx, vocabulary *v, bool strips)
{
    for (int64_t id = 0; id < v->size && sn_ok(cx); id++) {
        const char *name = name_of(v, id);
        if (*name == '\0' || json_object_get(v->doc.vocab, name))
            continue;
        sn_json_set(cx, v->doc.vocab, name, json_integer(id));
        int64_t type = type_of(v, id);
        if (type != SN_TOKEN_CONTROL && type != SN_TOKEN_USER && type != SN_TOKEN_UNKNOWN)
            continue;
        json_t *added =
            sn_append_added_token(cx, v->doc.added_tokens, name, id, type != SN_TOKEN_USER);
        if (strips && strips_after(v, id))
            sn_json_set(cx, added, "rstrip", json_true());
    }
}

/* SentencePiece has no merges. It joins any two neighbours that make a token, the one with the
 * highest score first. */

#define MAX_PIECE_BYTES 256 /* of a token that merges make */

typedef struct piece {
    double score;
    int64_t id;
} piece;

static int compare_pieces(const void *first, const void *second)
{
    const piece *a = first;
    const piece *b = second;
    if (a->score != b->score)
        return a->score > b->score ? -1 : 1;
    return a->id < b->id ? -1 : 1;
}

static void add_merges_of(sn_ctx *cx, const vocabulary *v, const char *name)
{
    size_t length = strlen(name);
    for (size_t cut = 1; cut < length && length <= MAX_PIECE_BYTES; cut++) {
        if (sn_continues_character(name[cut]) || !json_object_get(v->doc.vocab, name + cut) ||
            !json_object_getn(v->doc.vocab, name, cut))
            continue;
        sn_json_append(cx, v->doc.merges, json_pack("[s%, s]", name, cut, name + cut));
    }
}

static void derive_merges(sn_ctx *cx, const vocabulary *v)
{
    const json_t *scores = sn_field_list(v->keys, "scores");
    piece *pieces = sn_array(cx, v->size, sizeof *pieces);
    if (!pieces)
        return;
    for (int64_t id = 0; id < v->size; id++)
        pieces[id] =
            (piece){.score = json_number_value(json_array_get(scores, (size_t)id)), .id = id};
    qsort(pieces, (size_t)v->size, sizeof *pieces, compare_pieces);
    for (int64_t i = 0; i < v->size && sn_ok(cx); i++)
        if (type_of(v, pieces[i].id) == SN_TOKEN_NORMAL)
            add_merges_of(cx, v, name_of(v, pieces[i].id));
}

static json_t *replacement(const char *from, const char *to)
{
    return json_pack("{s:s, s:{s:s}, s:s}", "type", "Replace", "pattern", "String", from, "content",
                     to);
}

/* Sets a step of the tokenizer to a sequence, and returns its empty list. */
static json_t *new_sequence(sn_ctx *cx, json_t *root, const char *key)
{
    json_t *sequence = sn_json_set(cx, root, key, json_pack("{s:s}", "type", "Sequence"));
    return sn_json_set(cx, sequence, sn_format(cx, "%ss", key), json_array());
}

static void make_sentencepiece(sn_ctx *cx, const vocabulary *v)
{
    json_t *root = v->doc.root;
    bool has_prefix = sn_field_flag(v->keys, "add_space_prefix", true);
    sn_refuse_fields(v->keys, SN_NAMES("remove_extra_whitespaces", "precompiled_charsmap"));
    json_t *normalizers = new_sequence(cx, root, "normalizer");
    if (has_prefix)
        sn_json_append(cx, normalizers,
                       json_pack("{s:s, s:s}", "type", "Prepend", "prepend", SN_SPACE_MARK));
    sn_json_append(cx, normalizers, replacement(" ", SN_SPACE_MARK));
    sn_json_set(cx, root, "pre_tokenizer", json_null());

    json_t *decoders = new_sequence(cx, root, "decoder");
    sn_json_append(cx, decoders, replacement(SN_SPACE_MARK, " "));
    sn_json_append(cx, decoders, json_pack("{s:s}", "type", "ByteFallback"));
    sn_json_append(cx, decoders, json_pack("{s:s}", "type", "Fuse"));
    if (has_prefix)
        sn_json_append(cx, decoders,
                       json_pack("{s:s, s:s, s:i, s:i}", "type", "Strip", "content", " ", "start",
                                 1, "stop", 0));
    sn_json_set(cx, json_object_get(root, "model"), "byte_fallback", json_true());
    derive_merges(cx, v);
}

static void make_byte_level(sn_ctx *cx, const vocabulary *v)
{
    sn_need_fields(v->keys, SN_NAMES("pre", "merges"));
    sn_refuse_fields(v->keys, SN_NAMES("add_space_prefix"));
    sn_gguf_apply_splitting(cx, sn_field_text(v->keys, "pre", ""), v->doc.root);
    json_t *merges = sn_field_list(v->keys, "merges");
    sn_json_set(cx, json_object_get(v->doc.root, "model"), "merges", json_incref(merges));
}

static void begin_texts_with(sn_ctx *cx, const vocabulary *v, int64_t id)
{
    const char *name = name_of(v, id);
    json_t *start =
        sn_json_root(cx, json_pack("{s:{s:s, s:i}}", "SpecialToken", "id", name, "type_id", 0));
    json_t *first =
        sn_json_root(cx, json_pack("{s:{s:s, s:i}}", "Sequence", "id", "A", "type_id", 0));
    json_t *second =
        sn_json_root(cx, json_pack("{s:{s:s, s:i}}", "Sequence", "id", "B", "type_id", 1));
    sn_json_set(cx, v->doc.root, "post_processor",
                json_pack("{s:s, s:[O, O], s:[O, O, O], s:{s:{s:s, s:[I], s:[s]}}}", "type",
                          "TemplateProcessing", "single", start, first, "pair", start, first,
                          second, "special_tokens", name, "id", name, "ids", (json_int_t)id,
                          "tokens", name));
}

static void carry_text(sn_ctx *cx, sn_dict *extras, const char *file, const char *text)
{
    sn_tensor *bytes = sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(text)), text);
    sn_dict_set_tensor(cx, extras, sn_format(cx, SN_FILES "%s", file), bytes);
}

static void carry_named_tokens(sn_ctx *cx, const vocabulary *v, sn_dict *extras)
{
    json_t *settings =
        sn_json_root(cx, json_pack("{s:s}", "tokenizer_class", "PreTrainedTokenizerFast"));
    for (const char *const *name = SN_NAMES("bos_token", "eos_token"); *name; name++) {
        int64_t id = id_at(v, sn_format(cx, "%s_id", *name));
        if (id != SN_NO_TOKEN && type_of(v, id) != SN_TOKEN_NORMAL)
            sn_json_set(cx, settings, *name, json_string(name_of(v, id)));
    }
    carry_text(cx, extras, "tokenizer_config.json", sn_json_file_text(cx, settings));

    int32_t ends[3];
    int64_t count = 0;
    for (const char *const *key = SN_GGUF_END_KEYS; *key; key++)
        if (id_at(v, *key) != SN_NO_TOKEN)
            ends[count++] = (int32_t)id_at(v, *key);
    if (count > 0)
        sn_dict_set_tensor(cx, extras, SN_END_IDS, sn_tensor_new(cx, SN_I32, SN_DIMS(count), ends));
}

static bool is_named_for_stripping(sn_ctx *cx, json_t *keys)
{
    const char *name = sn_field_text(sn_fields_of(cx, keys, ""), "general.name", "");
    return strcasestr(name, SN_GGUF_STRIPPING_NAME) || strcasestr(name, "phi3");
}

enum {
    NO_VOCAB,
    NONE,
    BYTE_LEVEL,
    SENTENCEPIECE,
};

sn_dict *sn_gguf_read_tokenizer(sn_ctx *cx, json_t *keys)
{
    sn_dict *extras = sn_dict_new(cx);
    vocabulary v = {.keys = sn_gguf_keys_under(cx, keys, SN_GGUF_TOKENIZER)};
    int kind =
        sn_field_choice(v.keys, "model", SN_NAMES("no_vocab", "none", "gpt2", "llama"), NONE);
    if (kind == NO_VOCAB || kind == NONE)
        return extras;
    sn_scope scope = sn_scope_open(cx);
    sn_need_fields(v.keys, SN_NAMES("tokens"));
    v.tokens = sn_field_list(v.keys, "tokens");
    v.types = sn_field_list(v.keys, "token_type");
    v.size = (int64_t)json_array_size(v.tokens);
    while (v.size > 0 && type_of(&v, v.size - 1) == SN_TOKEN_UNUSED)
        v.size--;
    v.doc = sn_empty_document(cx);
    read_tokens(cx, &v, is_named_for_stripping(cx, keys));
    if (kind == SENTENCEPIECE)
        make_sentencepiece(cx, &v);
    else
        make_byte_level(cx, &v);

    const json_t *model = json_object_get(v.doc.root, "model");
    bool usually_starts =
        kind == SENTENCEPIECE || json_is_true(json_object_get(model, "ignore_merges"));
    if (sn_field_flag(v.keys, "add_bos_token", usually_starts) &&
        id_at(&v, "bos_token_id") != SN_NO_TOKEN)
        begin_texts_with(cx, &v, id_at(&v, "bos_token_id"));
    sn_dict_set_tensor(cx, extras, SN_FILES "tokenizer.json", sn_document_text(cx, v.doc));
    carry_named_tokens(cx, &v, extras);
    const char *template = sn_field_text(sn_fields_of(cx, keys, ""), SN_GGUF_CHAT_TEMPLATE, NULL);
    if (template)
        carry_text(cx, extras, SN_CHAT_TEMPLATE_FILE, template);
    sn_scope_close(cx, scope);
    return extras;
}
