/* BERT's older form of a tokenizer: vocab.txt, with a token on each line. */
#include "base/lines.h"
#include "base/model_files.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

#define VOCAB_FILE "vocab.txt"

/* As in transformers, the last of two equal lines has the token. */
static void read_vocab(sn_ctx *cx, const char *path, json_t *vocab)
{
    const sn_mapping *file = sn_map_model_file(cx, path);
    if (!file || !sn_check_range(cx, path, "its size", file->size, 0, SN_MAX_TEXT_BYTES))
        return;
    if (!sn_check_utf8(cx, file->bytes, file->size)) {
        sn_error_within(cx, path);
        return;
    }
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    sn_scope scope = sn_scope_open(cx);
    while (sn_ok(cx) && sn_next_line(&lines)) {
        sn_json_set(cx, vocab, sn_line_text(cx, &lines), json_integer(lines.number - 1));
        sn_scope_close(cx, scope);
    }
}

/* Adds the special token that has this role, and returns its name and its id, as a list. */
static json_t *add_special(sn_ctx *cx, sn_tokenizer_document doc, const json_t *settings,
                           const char *role, const char *usual)
{
    const char *named = sn_token_content(json_object_get(settings, role));
    const char *name = named ? named : usual;
    json_t *id = json_object_get(doc.vocab, name);
    if (id)
        sn_append_added_token(cx, doc.added_tokens, name, json_integer_value(id), true);
    return sn_json_root(cx, json_pack("[s, O?]", name, id));
}

sn_tensor *sn_convert_bert_vocab(sn_ctx *cx, const char *folder)
{
    const char *path = sn_path(cx, folder, "tokenizer_config.json");
    json_t *settings = sn_exists(path) ? sn_json_read(cx, path) : NULL;
    sn_tokenizer_document doc = sn_empty_document(cx);
    read_vocab(cx, sn_path(cx, folder, VOCAB_FILE), doc.vocab);
    add_special(cx, doc, settings, "pad_token", "[PAD]");
    json_t *unknown = add_special(cx, doc, settings, "unk_token", "[UNK]");
    json_t *cls = add_special(cx, doc, settings, "cls_token", "[CLS]");
    json_t *sep = add_special(cx, doc, settings, "sep_token", "[SEP]");
    add_special(cx, doc, settings, "mask_token", "[MASK]");

    sn_json_set(cx, doc.root, "normalizer",
                json_pack("{s:s, s:b, s:b, s:n, s:b}", "type", "BertNormalizer", "clean_text", true,
                          "handle_chinese_chars", true, "strip_accents", "lowercase", true));
    sn_json_set(cx, doc.root, "pre_tokenizer", json_pack("{s:s}", "type", "BertPreTokenizer"));
    sn_json_set(cx, doc.root, "post_processor",
                json_pack("{s:s, s:O, s:O}", "type", "BertProcessing", "sep", sep, "cls", cls));
    sn_json_set(cx, doc.root, "decoder",
                json_pack("{s:s, s:s, s:b}", "type", "WordPiece", "prefix", "##", "cleanup", true));
    sn_json_set(cx, doc.root, "model",
                json_pack("{s:s, s:O, s:s, s:i, s:O}", "type", "WordPiece", "unk_token",
                          json_array_get(unknown, 0), "continuing_subword_prefix", "##",
                          "max_input_chars_per_word", 100, "vocab", doc.vocab));
    sn_tensor *json = sn_document_text(cx, doc);
    if (!json)
        return NULL;
    sn_tokenizer_parse(cx, json->data, sn_tensor_count(json));
    sn_error_within(cx, VOCAB_FILE);
    return sn_ok(cx) ? json : NULL;
}
