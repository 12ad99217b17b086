/* From a model's tokenizer, chat template and end tokens to the keys of a GGUF file. */
#include "models/gguf/gguf.h"

#include "models/lm.h"
#include "text/tokenizer.h"

#include <string.h>

#define UNMERGED_SCORE (-1e9) /* of a token that no merge makes */

typedef struct vocabulary {
    const sn_tokenizer *tokenizer;
    json_t *json;       /* its tokenizer.json */
    const json_t *ids;  /* the vocabulary in that, by name */
    int64_t size;       /* the rows of the embedding */
    const char **names; /* [size]; NULL for a row that has no token */
    json_t *keys;       /* without their prefix */
} vocabulary;

/* An added token that BPE makes too is left to BPE. */
static sn_token_type type_of(const vocabulary *v, int64_t id)
{
    if (!v->names[id])
        return SN_TOKEN_UNUSED;
    const sn_token *token = &v->tokenizer->tokens[id];
    const sn_bpe *bpe = &v->tokenizer->bpe;
    if (bpe->on_characters && id == bpe->unknown_id)
        return SN_TOKEN_UNKNOWN;
    if (bpe->has_fallback && sn_matches_any(SN_NAMES("<0x[0-9A-F][0-9A-F]>"), v->names[id]))
        return SN_TOKEN_BYTE;
    if (token->special)
        return SN_TOKEN_CONTROL;
    return token->is_added && !token->made_by_bpe ? SN_TOKEN_USER : SN_TOKEN_NORMAL;
}

static void collect_names(sn_ctx *cx, vocabulary *v)
{
    json_t *ids = (json_t *)v->ids;
    for (void *at = json_object_iter(ids); at; at = json_object_iter_next(ids, at)) {
        int64_t id = json_integer_value(json_object_iter_value(at));
        if (id < v->size)
            v->names[id] = json_object_iter_key(at);
    }
    for (int64_t id = 0; id < sn_imin(v->size, v->tokenizer->size); id++) {
        const sn_token *token = &v->tokenizer->tokens[id];
        if (token->is_added && !token->made_by_bpe)
            v->names[id] =
                sn_format(cx, "%.*s", token->name.length, sn_span_bytes(v->tokenizer, token->name));
    }
}

static void put_tokens(sn_ctx *cx, const vocabulary *v)
{
    json_t *tokens = sn_json_set(cx, v->keys, "tokens", json_array());
    json_t *types = sn_json_set(cx, v->keys, "token_type", json_array());
    for (int64_t id = 0; id < v->size; id++) {
        const char *name = v->names[id] ? v->names[id] : sn_format(cx, "[PAD%" PRId64 "]", id);
        sn_json_append(cx, tokens, sn_json_string(cx, name));
        sn_json_append(cx, types, json_integer(type_of(v, id)));
    }
}

/* A merge of a tokenizer.json is "a b" or ["a", "b"]. */
static const char *merge_text(sn_ctx *cx, const json_t *merge, const char *between)
{
    if (json_is_array(merge))
        return sn_format(cx, "%s%s%s", json_string_value(json_array_get(merge, 0)), between,
                         json_string_value(json_array_get(merge, 1)));
    const char *both = json_string_value(merge);
    const char *space = strchr(both, ' ');
    return sn_format(cx, "%.*s%s%s", (int)(space - both), both, between, space + 1);
}

static const json_t *merges_of(const vocabulary *v)
{
    return json_object_get(json_object_get(v->json, "model"), "merges");
}

static void put_byte_level(sn_ctx *cx, const vocabulary *v)
{
    const char *splitting = sn_gguf_splitting_of(cx, v->json);
    if (!SN_CHECK(cx, splitting, SN_ERR_UNSUPPORTED,
                  "llama.cpp has no name for the way in which this tokenizer normalises and splits "
                  "text, and would give other ids; export to a folder"))
        return;
    sn_json_set(cx, v->keys, "model", json_string("gpt2"));
    sn_json_set(cx, v->keys, "pre", json_string(splitting));
    json_t *merges = sn_json_set(cx, v->keys, "merges", json_array());
    sn_scope scope = sn_scope_open(cx);
    for (size_t i = 0; i < json_array_size(merges_of(v)) && sn_ok(cx); i++) {
        sn_json_append(cx, merges,
                       json_string(merge_text(cx, json_array_get(merges_of(v), i), " ")));
        sn_scope_close(cx, scope);
    }
}

/* llama.cpp merges by the score of the result, which here falls with the place of its first merge.
 */
static void put_scores(sn_ctx *cx, const vocabulary *v)
{
    double *scores = sn_array(cx, v->size, sizeof *scores);
    for (int64_t id = 0; scores && id < v->size; id++)
        scores[id] = UNMERGED_SCORE;
    sn_scope scope = sn_scope_open(cx);
    for (size_t i = json_array_size(merges_of(v)); scores && i > 0 && sn_ok(cx); i--) {
        const char *merged = merge_text(cx, json_array_get(merges_of(v), i - 1), "");
        int64_t id = json_integer_value(json_object_get(v->ids, merged));
        if (id < v->size)
            scores[id] = -(double)i;
        sn_scope_close(cx, scope);
    }
    json_t *list = sn_json_set(cx, v->keys, "scores", json_array());
    for (int64_t id = 0; scores && id < v->size; id++)
        sn_json_append(cx, list, json_real(scores[id]));
}

/* The tokens of a text, end to end. */
static const char *spelling_of(sn_ctx *cx, const vocabulary *v, const char *text)
{
    const sn_tensor *ids =
        sn_encode(cx, (sn_tokenizer *)v->tokenizer, text, (int64_t)strlen(text), NULL);
    sn_buffer *spelling = sn_buffer_new(cx);
    for (int64_t i = 0; i < sn_tensor_count(ids); i++) {
        sn_span name = v->tokenizer->tokens[((const int32_t *)ids->data)[i]].name;
        sn_append_bytes(cx, spelling, sn_span_bytes(v->tokenizer, name), name.length);
    }
    return spelling ? spelling->text : "";
}

static void put_sentencepiece(sn_ctx *cx, const vocabulary *v)
{
    const char *plain = "A" SN_SPACE_MARK SN_SPACE_MARK "b";
    const char *probe = spelling_of(cx, v, "A  b");
    bool has_prefix = sn_starts_with(probe, SN_SPACE_MARK);
    if (!v->tokenizer->bpe.has_fallback ||
        strcmp(probe + (has_prefix ? strlen(SN_SPACE_MARK) : 0), plain) != 0)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "llama.cpp has no tokenizer like this one, which is neither byte-level nor "
                "SentencePiece's with byte fallback; export to a folder");
    sn_json_set(cx, v->keys, "model", json_string("llama"));
    sn_json_set(cx, v->keys, "pre", json_string("default"));
    sn_json_set(cx, v->keys, "add_space_prefix", json_boolean(has_prefix));
    if (v->tokenizer->bpe.unknown_id != SN_NO_TOKEN)
        sn_json_set(cx, v->keys, "unknown_token_id", json_integer(v->tokenizer->bpe.unknown_id));
    put_scores(cx, v);
}

/* Special tokens */

/* The token that a chat template knows by this name, such as "eos_token"; or SN_NO_TOKEN. */
static int32_t named_id(const vocabulary *v, const sn_chat_template *template, const char *variable)
{
    const char *name = sn_template_variable(template, variable);
    for (int32_t id = 0; name && id < v->size; id++)
        if (v->names[id] && strcmp(v->names[id], name) == 0)
            return id;
    return SN_NO_TOKEN;
}

/* llama.cpp gives the first to the template as eos_token, and stops at any of the three. */
static int32_t put_end_ids(sn_ctx *cx, const vocabulary *v, sn_module *model)
{
    sn_codec codec = sn_lm_state(model)->codec;
    const sn_tensor *own = sn_packed(cx, sn_end_ids(cx, model->config));
    int32_t *ids = sn_array(cx, 2 + sn_tensor_count(own), sizeof *ids);
    if (!ids)
        return 0;
    ids[0] = named_id(v, codec.chat, "eos_token");
    ids[1] = sn_turn_end_id(cx, codec.tokenizer, codec.chat);
    if (own)
        memcpy(ids + 2, own->data, (size_t)sn_bytes_of(own));

    const char *const *keys = SN_GGUF_END_KEYS;
    int64_t count = 0;
    for (int64_t i = 0; i < 2 + sn_tensor_count(own) && keys[count]; i++) {
        bool is_new = ids[i] >= 0 && ids[i] < v->size;
        for (int64_t earlier = 0; earlier < count; earlier++)
            is_new = is_new && ids[earlier] != ids[i];
        if (is_new) {
            ids[count] = ids[i];
            sn_json_set(cx, v->keys, keys[count], json_integer(ids[i]));
            count++;
        }
    }
    if (count > 0)
        return ids[0];
    sn_json_set(cx, v->keys, keys[0], json_integer(0)); /* or llama.cpp would stop at id 11 */
    return 0;
}

static void put_special_ids(sn_ctx *cx, const vocabulary *v, sn_module *model)
{
    int32_t end = put_end_ids(cx, v, model);
    int32_t start = named_id(v, sn_lm_state(model)->codec.chat, "bos_token");
    if (v->tokenizer->start_count > 0)
        start = v->tokenizer->start_ids[0];
    if (v->tokenizer->start_count > 1)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "llama.cpp begins a text with one token, and this tokenizer with %d",
                v->tokenizer->start_count);
    sn_json_set(cx, v->keys, "bos_token_id", json_integer(start == SN_NO_TOKEN ? end : start));
    sn_json_set(cx, v->keys, "add_bos_token", json_boolean(v->tokenizer->start_count > 0));
    sn_json_set(cx, v->keys, "add_eos_token", json_false());
}

/* llama.cpp looks these tokens up in a model that is named for stripping. */
static bool strips_like_phi3(const vocabulary *v)
{
    const json_t *added = json_object_get(v->json, "added_tokens");
    int strips = 0;
    int named = 0;
    for (size_t i = 0; i < json_array_size(added); i++) {
        const json_t *token = json_array_get(added, i);
        const char *content = json_string_value(json_object_get(token, "content"));
        if (json_is_true(json_object_get(token, "rstrip")))
            strips++;
        if (sn_name_index(SN_NAMES("<unk>", "<s>", "</s>", "<|endoftext|>"), content) >= 0)
            named++;
    }
    return strips > 0 && named == 4;
}

void sn_gguf_write_tokenizer(sn_ctx *cx, json_t *keys, sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    sn_scope scope = sn_scope_open(cx);
    vocabulary v = {.tokenizer = lm->codec.tokenizer,
                    .size = lm->body.embedding.vocab,
                    .keys = sn_json_root(cx, json_object())};
    const sn_tensor *file = sn_carried_file(cx, model->config, "tokenizer.json");
    if (!file && v.size == SN_BYTE_VALUES) {
        file = sn_byte_tokenizer_json(cx);
        v.tokenizer = file ? sn_tokenizer_parse(cx, file->data, sn_bytes_of(file)) : NULL;
    }
    if (!file) {
        sn_json_set(cx, keys, SN_GGUF_TOKENIZER "model", json_string("no_vocab"));
        sn_notice(cx, "note: the model has no tokenizer, so llama.cpp can give it only ids");
        sn_scope_close(cx, scope);
        return;
    }
    v.json = sn_json_parse(cx, file->data, sn_bytes_of(file));
    v.ids = json_object_get(json_object_get(v.json, "model"), "vocab");
    v.names = sn_array(cx, v.size, sizeof *v.names);
    if (!sn_ok(cx))
        return;
    collect_names(cx, &v);
    if (v.tokenizer->bpe.on_characters)
        put_sentencepiece(cx, &v);
    else
        put_byte_level(cx, &v);
    put_tokens(cx, &v);
    put_special_ids(cx, &v, model);
    sn_gguf_put_keys_under(cx, keys, SN_GGUF_TOKENIZER, v.keys);
    if (strips_like_phi3(&v))
        sn_json_set(cx, keys, "general.name", json_string(SN_GGUF_STRIPPING_NAME));
    if (lm->codec.chat)
        sn_json_set(cx, keys, SN_GGUF_CHAT_TEMPLATE,
                    sn_json_string(cx, sn_template_source(lm->codec.chat)));
    sn_scope_close(cx, scope);
}
