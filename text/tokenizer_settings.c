/* What the files beside a tokenizer.json change in its ids, as transformers reads them.
 *
 * Their tokens are written into the text of the tokenizer.json when a folder is read. So that text
 * alone gives a checkpoint its ids, whatever other files it carries. */
#include "base/fields.h"
#include "text/tokenizer.h"

#include <string.h>

#define CONFIG_FILE "tokenizer_config.json"
#define SPECIAL_FILE "special_tokens_map.json"
#define ADDED_FILE "added_tokens.json"

/* In the order in which transformers gives them ids. */
#define STANDARD_TOKENS                                                                    \
    SN_NAMES("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", \
             "mask_token")

/* A tokenizer.json that is taking in tokens. */
typedef struct amendment {
    const json_t *vocab;
    json_t *added_tokens;
    json_t *by_content; /* the same tokens, as an object */
    int64_t next_id;
    bool changed;
} amendment;

static json_t *read_object(sn_ctx *cx, const char *folder, const char *name)
{
    const char *path = sn_path(cx, folder, name);
    return sn_exists(path) ? sn_fields_of(cx, sn_json_read(cx, path), path).object : NULL;
}

static amendment start_amendment(sn_ctx *cx, json_t *root)
{
    amendment doc = {
        .vocab = json_object_get(json_object_get(root, "model"), "vocab"),
        .added_tokens = sn_field_list(sn_fields_of(cx, root, "tokenizer.json"), "added_tokens"),
        .by_content = sn_json_root(cx, json_object()),
    };
    if (!doc.added_tokens)
        doc.added_tokens = sn_json_set(cx, root, "added_tokens", json_array());
    doc.next_id = (int64_t)json_object_size(doc.vocab);
    for (size_t i = 0; i < json_array_size(doc.added_tokens); i++) {
        json_t *token = json_array_get(doc.added_tokens, i);
        const char *content = json_string_value(json_object_get(token, "content"));
        int64_t id = sn_imin(json_integer_value(json_object_get(token, "id")), SN_MAX_VOCAB);
        if (content)
            sn_json_set(cx, doc.by_content, content, json_incref(token));
        doc.next_id = sn_imax(doc.next_id, id + 1);
    }
    return doc;
}

/* Returns its id: that in the vocabulary, or else the next. SN_NO_TOKEN if it is added already. */
static int64_t add_token(sn_ctx *cx, amendment *doc, const char *content, bool special)
{
    if (*content == '\0' || json_object_get(doc->by_content, content))
        return SN_NO_TOKEN;
    const json_t *in_vocab = json_object_get(doc->vocab, content);
    int64_t id = in_vocab ? json_integer_value(in_vocab) : doc->next_id;
    if (!in_vocab)
        doc->next_id++;
    json_t *token = sn_append_added_token(cx, doc->added_tokens, content, id, special);
    sn_json_set(cx, doc->by_content, content, json_incref(token));
    doc->changed = true;
    return id;
}

static void refuse_matching_rules(sn_fields token)
{
    sn_refuse_fields(token, SN_NAMES("lstrip", "rstrip", "single_word"));
}

/* Tokens that come with ids */

/* added_tokens.json, in the form of "added_tokens_decoder". */
static sn_fields numbered_tokens_of(sn_ctx *cx, json_t *file)
{
    sn_fields ids = sn_fields_of(cx, file, ADDED_FILE);
    json_t *by_id = sn_json_root(cx, json_object());
    for (void *at = json_object_iter(file); at; at = json_object_iter_next(file, at)) {
        const char *content = json_object_iter_key(at);
        int64_t id = sn_field_int(ids, content, 0, SN_MAX_VOCAB - 1, 0);
        json_t *token = sn_json_set(cx, by_id, sn_format(cx, "%" PRId64, id), json_object());
        sn_json_set(cx, token, "content", json_string(content));
    }
    return sn_fields_of(cx, by_id, ADDED_FILE);
}

/* transformers would number the token itself, and not as the model may have been trained. */
static void add_numbered_token(sn_ctx *cx, amendment *doc, sn_fields by_id, const char *key)
{
    sn_fields token = sn_field_object(by_id, key);
    sn_need_fields(token, SN_NAMES("content"));
    refuse_matching_rules(token);
    const char *content = sn_field_text(token, "content", "");
    int64_t id = add_token(cx, doc, content, sn_field_flag(token, "special", false));
    if (id != SN_NO_TOKEN && strcmp(key, sn_format(cx, "%" PRId64, id)) != 0)
        sn_field_error(token, NULL,
                       "tokenizer.json would give \"%s\" the id %" PRId64
                       "; check that the files belong together",
                       content, id);
}

/* Those that continue the vocabulary come first, in the order of their ids. */
static void add_numbered_tokens(sn_ctx *cx, amendment *doc, sn_fields by_id)
{
    for (int64_t id = doc->next_id; id == doc->next_id && sn_ok(cx); id++) {
        const char *key = sn_format(cx, "%" PRId64, id);
        if (sn_field(by_id, key))
            add_numbered_token(cx, doc, by_id, key);
    }
    json_t *all = by_id.object;
    for (void *at = json_object_iter(all); at && sn_ok(cx); at = json_object_iter_next(all, at))
        add_numbered_token(cx, doc, by_id, json_object_iter_key(at));
}

/* Special tokens, which come with roles */

/* `value` is its content, or an object that has it. */
static void add_special_token(sn_ctx *cx, amendment *doc, json_t *value, const char *path)
{
    if (json_is_string(value)) {
        add_token(cx, doc, json_string_value(value), true);
    } else if (!json_is_null(value)) {
        sn_fields token = sn_fields_of(cx, value, path);
        if (add_token(cx, doc, sn_field_text(token, "content", ""), true) != SN_NO_TOKEN)
            refuse_matching_rules(token);
    }
}

/* A key of the two files, of which special_tokens_map.json prevails. It holds a token, or a list or
 * an object of them. */
typedef struct special_key {
    json_t *value;
    const char *path;
} special_key;

static special_key find_key(sn_ctx *cx, json_t *config, json_t *map, const char *key)
{
    bool in_map = json_object_get(map, key) != NULL;
    return (special_key){
        .value = json_object_get(in_map ? map : config, key),
        .path = sn_format(cx, "%s.%s", in_map ? SPECIAL_FILE : CONFIG_FILE, key),
    };
}

static void add_all_of(sn_ctx *cx, amendment *doc, special_key key)
{
    json_t *all = key.value;
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at))
        add_special_token(cx, doc, json_object_iter_value(at), key.path);
    for (size_t i = 0; i < json_array_size(all); i++)
        add_special_token(cx, doc, json_array_get(all, i), key.path);
}

/* Such as "image_token", and unlike "add_bos_token". */
static bool names_a_token(const char *key, const json_t *value)
{
    return sn_ends_with(key, "_token") && (json_is_string(value) || json_is_object(value));
}

static void add_named_tokens(sn_ctx *cx, amendment *doc, json_t *file, json_t *config, json_t *map)
{
    for (void *at = json_object_iter(file); at; at = json_object_iter_next(file, at)) {
        const char *name = json_object_iter_key(at);
        special_key key = find_key(cx, config, map, name);
        if (names_a_token(name, key.value))
            add_special_token(cx, doc, key.value, key.path);
    }
}

static void add_special_tokens(sn_ctx *cx, amendment *doc, json_t *config, json_t *map)
{
    for (const char *const *name = STANDARD_TOKENS; *name; name++) {
        special_key key = find_key(cx, config, map, *name);
        add_special_token(cx, doc, key.value, key.path);
    }
    add_named_tokens(cx, doc, config, config, map);
    add_named_tokens(cx, doc, map, config, map);
    add_all_of(cx, doc, find_key(cx, config, map, "extra_special_tokens"));
    add_all_of(cx, doc, find_key(cx, config, map, "additional_special_tokens"));
}

/* The whole */

/* Spares the parsing of a tokenizer.json that nothing can change. */
static bool mentions_tokens(json_t *config)
{
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        const char *key = json_object_iter_key(at);
        if (strstr(key, "_token"))
            return true;
    }
    return false;
}

sn_tensor *sn_apply_tokenizer_settings(sn_ctx *cx, const char *folder, sn_tensor *json)
{
    sn_fields config = sn_fields_of(cx, read_object(cx, folder, CONFIG_FILE), CONFIG_FILE);
    sn_refuse_fields(config, SN_NAMES("add_prefix_space", "add_bos_token", "add_eos_token",
                                      "split_special_tokens"));
    sn_fields by_id = sn_field_object(config, "added_tokens_decoder");
    json_t *map = NULL;
    if (!by_id.object) { /* which takes the place of the two older files */
        map = read_object(cx, folder, SPECIAL_FILE);
        by_id = numbered_tokens_of(cx, read_object(cx, folder, ADDED_FILE));
    }
    if (!sn_ok(cx))
        return NULL;
    if (!mentions_tokens(config.object) && !map && json_object_size(by_id.object) == 0)
        return json;

    json_t *root = sn_json_parse_to_rewrite(cx, json->data, sn_tensor_count(json));
    sn_error_within(cx, "tokenizer.json");
    amendment doc = start_amendment(cx, root);
    add_numbered_tokens(cx, &doc, by_id);
    add_special_tokens(cx, &doc, config.object, map);
    if (!doc.changed)
        return sn_ok(cx) ? json : NULL;
    const char *text = sn_json_file_text(cx, root);
    return sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(text)), text);
}
