/* Every tokenizer is kept, saved and exported as the text of a tokenizer.json. */
#include <sennit/dict.h>

#include "base/fields.h"
#include "base/lines.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

#define BYTE_LEVEL \
    "{\"type\":\"ByteLevel\",\"add_prefix_space\":false,\"trim_offsets\":true,\"use_regex\":true}"

static sn_tensor *assemble(sn_ctx *cx, const char *added, const char *vocab, const char *merges)
{
    const char *json =
        sn_format(cx,
                  "{\"version\":\"1.0\",\"added_tokens\":[%s],\"normalizer\":null,\"pre_"
                  "tokenizer\":" BYTE_LEVEL ",\"post_processor\":null,\"decoder\":" BYTE_LEVEL
                  ",\"model\":{\"type\":\"BPE\",\"vocab\":%s,\"merges\":[%s]}}\n",
                  added, vocab, merges);
    return sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(json)), json);
}

sn_tensor *sn_byte_tokenizer_json(sn_ctx *cx)
{
    sn_buffer *vocab = sn_buffer_new(cx);
    for (int byte = 0; byte < 256; byte++)
        sn_append(cx, vocab, "%c\"\\u%04x\":%d%s", byte ? ',' : '{', sn_byte_letter(byte), byte,
                  byte == 255 ? "}" : "");
    return vocab ? assemble(cx, "", vocab->text, "") : NULL;
}

/* Real merges start with "#" too, so only the line of the version is skipped. */
static const char *merges_of(sn_ctx *cx, const char *path)
{
    const sn_mapping *file = sn_map_path(cx, path);
    sn_buffer *list = sn_buffer_new(cx);
    if (!list || !sn_check_utf8(cx, file->bytes, file->size) ||
        !sn_check_range(cx, path, "its size", file->size, 0, SN_MAX_TEXT_BYTES))
        return "";
    sn_lines lines = sn_lines_of(file->bytes, file->size);
    while (sn_next_line(&lines))
        if (lines.length > 0 &&
            !(lines.number == 1 && lines.length >= 8 && memcmp(lines.text, "#version", 8) == 0)) {
            sn_append_bytes(cx, list, ",", list->length > 0);
            sn_append_json_bytes(cx, list, lines.text, lines.length);
        }
    return list->text;
}

static json_t *read_if_there(sn_ctx *cx, const char *folder, const char *name)
{
    const char *path = sn_path(cx, folder, name);
    return sn_exists(path) ? sn_json_read(cx, path) : NULL;
}

static void add_token(sn_ctx *cx, sn_buffer *list, sn_dict *seen, const char *content, int64_t id,
                      bool special)
{
    if (!content || !list || sn_dict_kind(seen, content))
        return;
    sn_dict_set_int(cx, seen, content, id);
    sn_append(cx, list,
              "%s{\"id\":%" PRId64 ",\"special\":%s,\"single_word\":false,\"lstrip\":false,"
              "\"rstrip\":false,\"normalized\":false,\"content\":",
              list->length ? "," : "", id, special ? "true" : "false");
    sn_append_json_text(cx, list, content);
    sn_append(cx, list, "}");
}

/* The older form spreads its added tokens over two more files, and takes GPT-2's one for granted.
 */
static const char *added_tokens_of(sn_ctx *cx, const char *folder, const json_t *vocab)
{
    sn_buffer *list = sn_buffer_new(cx);
    sn_dict *seen = sn_dict_new(cx);
    sn_fields config = sn_fields_of(cx, read_if_there(cx, folder, "tokenizer_config.json"),
                                    "tokenizer_config.json");
    sn_refuse_fields(config, SN_NAMES("add_prefix_space", "add_bos_token"));
    json_t *described = sn_field(config, "added_tokens_decoder"),
           *listed = read_if_there(cx, folder, "added_tokens.json");
    for (void *at = json_object_iter(described); at; at = json_object_iter_next(described, at)) {
        sn_fields token = sn_field_object(sn_field_object(config, "added_tokens_decoder"),
                                          json_object_iter_key(at));
        int64_t id;
        sn_refuse_fields(token, SN_NAMES("lstrip", "rstrip", "single_word"));
        add_token(cx, list, seen, sn_field_text(token, "content", NULL),
                  sn_parse_int(json_object_iter_key(at), &id) ? id : -1,
                  sn_field_flag(token, "special", false));
    }
    for (void *at = json_object_iter(listed); at; at = json_object_iter_next(listed, at))
        add_token(cx, list, seen, json_object_iter_key(at),
                  json_is_integer(json_object_iter_value(at))
                      ? json_integer_value(json_object_iter_value(at))
                      : -1,
                  false);
    if (json_object_get(vocab, "<|endoftext|>"))
        add_token(cx, list, seen, "<|endoftext|>",
                  json_integer_value(json_object_get(vocab, "<|endoftext|>")), true);
    return list ? list->text : "";
}

sn_tensor *sn_tokenizer_json(sn_ctx *cx, const char *folder)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *json = NULL;
    if (sn_exists(sn_path(cx, folder, "tokenizer.json"))) {
        json = sn_small_file(cx, sn_path(cx, folder, "tokenizer.json"));
    } else if (sn_exists(sn_path(cx, folder, "vocab.json")) ||
               sn_exists(sn_path(cx, folder, "merges.txt"))) {
        const json_t *vocab = sn_json_read(cx, sn_path(cx, folder, "vocab.json"));
        const char *merges = merges_of(cx, sn_path(cx, folder, "merges.txt")),
                   *added = added_tokens_of(cx, folder, vocab);
        json = assemble(cx, added, sn_json_canonical(cx, vocab), merges);
    } else if (sn_exists(sn_path(cx, folder, "tokenizer.model"))) {
        sn_fail(
            cx, SN_ERR_UNSUPPORTED,
            "tokenizer.model is a SentencePiece tokenizer, and only byte-level BPE is supported");
    }
    return sn_scope_keep(cx, scope, json);
}

sn_tokenizer *sn_tokenizer_open(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *json = !path                ? sn_byte_tokenizer_json(cx)
                      : sn_is_folder(path) ? sn_tokenizer_json(cx, path)
                                           : sn_small_file(cx, path);
    if (!json)
        return SN_REFUSE(cx, SN_ERR_FILE,
                         "%s: it has neither tokenizer.json nor vocab.json with merges.txt",
                         path ? path : "");
    sn_tokenizer *tokenizer = sn_tokenizer_parse(cx, json->data, sn_tensor_count(json));
    sn_error_within(cx, path ? path : "tokenizer");
    return sn_scope_keep(cx, scope, tokenizer);
}
