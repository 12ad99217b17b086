/* Finding or making the text of a tokenizer.json, the form in which every tokenizer is kept, saved
 * and exported. A checkpoint stores that text, so the order of its keys is part of the format. */
#include <sennit/dict.h>

#include "base/fields.h"
#include "base/lines.h"
#include "base/model_files.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>
#include <utf8proc.h>

#define GPT2_END_TOKEN "<|endoftext|>"

static void set_byte_level(sn_ctx *cx, json_t *root, const char *key)
{
    json_t *stage = sn_json_set(cx, root, key, json_object());
    sn_json_set(cx, stage, "type", json_string("ByteLevel"));
    sn_json_set(cx, stage, "add_prefix_space", json_false());
    sn_json_set(cx, stage, "trim_offsets", json_true());
    sn_json_set(cx, stage, "use_regex", json_true());
}

sn_tokenizer_document sn_empty_document(sn_ctx *cx)
{
    sn_tokenizer_document doc = {.root = sn_json_root(cx, json_object())};
    sn_json_set(cx, doc.root, "version", json_string("1.0"));
    doc.added_tokens = sn_json_set(cx, doc.root, "added_tokens", json_array());
    sn_json_set(cx, doc.root, "normalizer", json_null());
    set_byte_level(cx, doc.root, "pre_tokenizer");
    sn_json_set(cx, doc.root, "post_processor", json_null());
    set_byte_level(cx, doc.root, "decoder");

    json_t *model = sn_json_set(cx, doc.root, "model", json_object());
    sn_json_set(cx, model, "type", json_string("BPE"));
    doc.vocab = sn_json_set(cx, model, "vocab", json_object());
    doc.merges = sn_json_set(cx, model, "merges", json_array());
    return doc;
}

sn_tensor *sn_document_text(sn_ctx *cx, sn_tokenizer_document doc)
{
    const char *text = sn_format(cx, "%s\n", sn_json_line(cx, doc.root));
    return sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(text)), text);
}

sn_tokenizer_document sn_byte_document(sn_ctx *cx)
{
    sn_tokenizer_document doc = sn_empty_document(cx);
    for (int byte = 0; byte < SN_BYTE_VALUES; byte++) {
        utf8proc_uint8_t letter[5] = {0}; /* the longest character, and a NUL */
        utf8proc_encode_char(sn_byte_letter(byte), letter);
        sn_json_set(cx, doc.vocab, (const char *)letter, json_integer(byte));
    }
    return doc;
}

sn_tensor *sn_byte_tokenizer_json(sn_ctx *cx)
{
    sn_scope scope = sn_scope_open(cx);
    return sn_scope_keep(cx, scope, sn_document_text(cx, sn_byte_document(cx)));
}

/* The older form: vocab.json and merges.txt */

/* Copies the tokens, sorted by their bytes. */
static void read_vocab(sn_ctx *cx, const char *path, json_t *vocab)
{
    json_t *source = sn_json_read(cx, path);
    if (source && !json_is_object(source))
        sn_fail(cx, SN_ERR_FORMAT, "%s: it is %s, but must be an object", path,
                sn_json_kind(source));
    const char **tokens = sn_array(cx, (int64_t)json_object_size(source), sizeof *tokens);
    if (!tokens)
        return;
    int64_t count = 0;
    for (void *at = json_object_iter(source); at; at = json_object_iter_next(source, at))
        tokens[count++] = json_object_iter_key(at);
    sn_sort_names(tokens, count);
    for (int64_t i = 0; i < count; i++)
        sn_json_set(cx, vocab, tokens[i], json_incref(json_object_get(source, tokens[i])));
}

/* Real merges start with "#" too, so only this one line is a comment. */
static bool is_version_line(sn_ctx *cx, const sn_lines *lines)
{
    return lines->number == 1 && sn_starts_with(sn_line_text(cx, lines), "#version");
}

static void read_merges(sn_ctx *cx, const char *path, json_t *merges)
{
    const sn_mapping *file = sn_map_model_file(cx, path);
    if (!file || !sn_check_range(cx, path, "its size", file->size, 0, SN_MAX_TEXT_BYTES))
        return;
    if (!sn_check_utf8(cx, file->bytes, file->size)) {
        sn_error_within(cx, path);
        return;
    }
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    while (sn_ok(cx) && sn_next_line(&lines))
        if (lines.length > 0 && !is_version_line(cx, &lines))
            sn_json_append(cx, merges, sn_json_bytes(cx, lines.text, lines.length));
}

typedef struct added_tokens {
    json_t *list;
    sn_dict *seen; /* their contents; the first mention of each counts */
} added_tokens;

json_t *sn_append_added_token(sn_ctx *cx, json_t *list, const char *content, int64_t id,
                              bool special)
{
    json_t *token = sn_json_append(cx, list, json_object());
    sn_json_set(cx, token, "id", json_integer(id));
    sn_json_set(cx, token, "special", json_boolean(special));
    sn_json_set(cx, token, "single_word", json_false());
    sn_json_set(cx, token, "lstrip", json_false());
    sn_json_set(cx, token, "rstrip", json_false());
    sn_json_set(cx, token, "normalized", json_false());
    sn_json_set(cx, token, "content", sn_json_string(cx, content));
    return sn_ok(cx) ? token : NULL;
}

static void add_token(sn_ctx *cx, added_tokens added, const char *content, int64_t id, bool special)
{
    if (!content || sn_dict_kind(added.seen, content))
        return;
    sn_dict_set_int(cx, added.seen, content, id);
    sn_append_added_token(cx, added.list, content, id, special);
}

/* tokenizer_config.json describes tokens under their ids. A bad id is refused by the parser. */
static void add_described_tokens(sn_ctx *cx, added_tokens added, json_t *file)
{
    sn_fields config = sn_fields_of(cx, file, "tokenizer_config.json");
    json_t *by_id = sn_field(config, "added_tokens_decoder");
    for (void *at = json_object_iter(by_id); at; at = json_object_iter_next(by_id, at)) {
        const char *key = json_object_iter_key(at);
        int64_t id;
        if (!sn_parse_int(key, &id))
            id = SN_NO_TOKEN;
        sn_fields token = sn_field_object(sn_field_object(config, "added_tokens_decoder"), key);
        const char *content = sn_field_text(token, "content", NULL);
        add_token(cx, added, content, id, sn_field_flag(token, "special", false));
    }
}

/* added_tokens.json maps contents to ids. */
static void add_listed_tokens(sn_ctx *cx, added_tokens added, json_t *file)
{
    for (void *at = json_object_iter(file); at; at = json_object_iter_next(file, at)) {
        const json_t *value = json_object_iter_value(at);
        int64_t id = json_is_integer(value) ? json_integer_value(value) : SN_NO_TOKEN;
        add_token(cx, added, json_object_iter_key(at), id, false);
    }
}

static json_t *read_if_there(sn_ctx *cx, const char *folder, const char *name)
{
    const char *path = sn_path(cx, folder, name);
    return sn_exists(path) ? sn_json_read(cx, path) : NULL;
}

/* The older form spreads its added tokens over two more files, and takes GPT-2's for granted. */
static sn_tensor *convert_older_form(sn_ctx *cx, const char *folder)
{
    sn_tokenizer_document doc = sn_empty_document(cx);
    read_vocab(cx, sn_path(cx, folder, "vocab.json"), doc.vocab);
    read_merges(cx, sn_path(cx, folder, "merges.txt"), doc.merges);

    added_tokens added = {.list = doc.added_tokens, .seen = sn_dict_new(cx)};
    add_described_tokens(cx, added, read_if_there(cx, folder, "tokenizer_config.json"));
    add_listed_tokens(cx, added, read_if_there(cx, folder, "added_tokens.json"));
    const json_t *end_id = json_object_get(doc.vocab, GPT2_END_TOKEN);
    if (end_id)
        add_token(cx, added, GPT2_END_TOKEN, json_integer_value(end_id), true);
    sn_tensor *json = sn_document_text(cx, doc);
    if (!json)
        return NULL;

    /* Later, a fault would be laid to a tokenizer.json that the folder does not have. */
    sn_tokenizer_parse(cx, json->data, sn_tensor_count(json));
    sn_error_within(cx, "vocab.json with merges.txt");
    return sn_ok(cx) ? json : NULL;
}

/* Opening */

static bool has_file(sn_ctx *cx, const char *folder, const char *name)
{
    return sn_exists(sn_path(cx, folder, name));
}

sn_tensor *sn_tokenizer_json(sn_ctx *cx, const char *folder)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *json = NULL;
    if (has_file(cx, folder, "tokenizer.json"))
        json = sn_small_file(cx, sn_path(cx, folder, "tokenizer.json"));
    else if (has_file(cx, folder, "vocab.json") || has_file(cx, folder, "merges.txt"))
        json = convert_older_form(cx, folder);
    else if (has_file(cx, folder, "vocab.txt"))
        json = sn_convert_bert_vocab(cx, folder);
    else if (has_file(cx, folder, "tokenizer.model"))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "tokenizer.model is SentencePiece's own format, which is not read; download the "
                "model's tokenizer.json, or load the tokenizer in transformers and call "
                "save_pretrained()");
    if (json)
        json = sn_apply_tokenizer_settings(cx, folder, json);
    return sn_scope_keep(cx, scope, json);
}

/* A file that is called tokenizer.json stands for its folder, and any other for itself alone. */
static sn_tensor *json_at(sn_ctx *cx, const char *path)
{
    if (sn_is_folder(path))
        return sn_tokenizer_json(cx, path);
    sn_tensor *json = sn_small_file(cx, path);
    if (json && strcmp(sn_base_name(path), "tokenizer.json") == 0)
        return sn_apply_tokenizer_settings(cx, sn_folder_of(cx, path), json);
    return json;
}

sn_tokenizer *sn_tokenizer_open(sn_ctx *cx, const char *path)
{
    if (!path)
        return sn_byte_tokenizer_new(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *json = json_at(cx, path);
    if (!json)
        return SN_REFUSE(cx, SN_ERR_FILE,
                         "%s: it has neither tokenizer.json nor vocab.json with merges.txt", path);
    const char *file = sn_is_folder(path) ? sn_path(cx, path, "tokenizer.json") : path;
    if (!sn_ok(cx))
        return sn_scope_keep(cx, scope, NULL);
    sn_tokenizer *tokenizer = sn_tokenizer_parse(cx, json->data, sn_tensor_count(json));
    sn_error_within(cx, file);
    return sn_scope_keep(cx, scope, tokenizer);
}
