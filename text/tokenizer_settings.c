/* What the files beside a tokenizer.json change in its ids, as transformers reads them.
 *
 * Their tokens and settings are written into the text of the tokenizer.json when a folder is read.
 * So that text alone gives a checkpoint its ids, whatever other files it carries. */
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
    json_t *root;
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
        .root = root,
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

/* Gives an added token the options that its description has. */
static void take_options(sn_ctx *cx, amendment *doc, sn_fields described)
{
    json_t *token = json_object_get(doc->by_content, sn_field_text(described, "content", ""));
    if (!token)
        return;
    for (const char *const *key = SN_NAMES("lstrip", "rstrip", "single_word", "normalized"); *key;
         key++) {
        bool present = json_is_true(json_object_get(token, *key));
        if (sn_field_flag(described, *key, present) == present)
            continue;
        sn_json_set(cx, token, *key, json_boolean(!present));
        doc->changed = true;
    }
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
    const char *content = sn_field_text(token, "content", "");
    int64_t id = add_token(cx, doc, content, sn_field_flag(token, "special", false));
    take_options(cx, doc, token);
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

const char *sn_token_content(const json_t *value)
{
    return json_string_value(json_is_object(value) ? json_object_get(value, "content") : value);
}

/* `value` is its content, or an object that has it. */
static void add_special_token(sn_ctx *cx, amendment *doc, json_t *value, const char *path)
{
    if (json_is_string(value)) {
        add_token(cx, doc, json_string_value(value), true);
    } else if (!json_is_null(value)) {
        sn_fields token = sn_fields_of(cx, value, path);
        if (add_token(cx, doc, sn_field_text(token, "content", ""), true) != SN_NO_TOKEN)
            take_options(cx, doc, token);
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

/* Settings */

static const json_t *first_piece_of_template(const json_t *processor)
{
    const json_t *inner = json_object_get(processor, "processors");
    for (size_t i = 0; i < json_array_size(inner); i++) {
        const json_t *piece = first_piece_of_template(json_array_get(inner, i));
        if (piece)
            return piece;
    }
    return json_array_get(json_object_get(processor, "single"), 0);
}

static bool adds_start_token(const json_t *processor)
{
    return json_object_get(first_piece_of_template(processor), "SpecialToken") ||
           json_object_get(processor, "cls");
}

static json_t *processor_that_starts_with(const char *name, const json_t *token)
{
    json_t *start = json_pack("{s:{s:s, s:i}}", "SpecialToken", "id", name, "type_id", 0);
    json_t *first = json_pack("{s:{s:s, s:i}}", "Sequence", "id", "A", "type_id", 0);
    json_t *second = json_pack("{s:{s:s, s:i}}", "Sequence", "id", "B", "type_id", 1);
    json_t *described = json_pack("{s:s, s:[O], s:[s]}", "id", name, "ids",
                                  json_object_get(token, "id"), "tokens", name);
    return json_pack("{s:s, s:[O, O], s:[O, o, o, o], s:{s:o}}", "type", "TemplateProcessing",
                     "single", start, first, "pair", start, first, start, second, "special_tokens",
                     name, described);
}

static void apply_start_setting(sn_ctx *cx, amendment *doc, sn_fields config, json_t *map)
{
    bool present = adds_start_token(json_object_get(doc->root, "post_processor"));
    if (sn_field_flag(config, "add_bos_token", present) == present)
        return;
    doc->changed = true;
    if (present) {
        sn_json_set(cx, doc->root, "post_processor", json_null());
        return;
    }
    const char *name = sn_token_content(find_key(cx, config.object, map, "bos_token").value);
    const json_t *token = name ? json_object_get(doc->by_content, name) : NULL;
    if (json_object_get(token, "id"))
        sn_json_set(cx, doc->root, "post_processor", processor_that_starts_with(name, token));
    else
        sn_field_error(config, "add_bos_token", "it is true, but there is no bos_token");
}

static bool has_type(const json_t *step, const char *type)
{
    const char *own = json_string_value(json_object_get(step, "type"));
    return own && strcmp(own, type) == 0;
}

/* Does any step of this, or of a Sequence under `key`, put a space before a text? */
static bool prefixes_space(const json_t *step, const char *key)
{
    const json_t *inner = json_object_get(step, key);
    for (size_t i = 0; i < json_array_size(inner); i++)
        if (prefixes_space(json_array_get(inner, i), key))
            return true;
    const char *scheme = json_string_value(json_object_get(step, "prepend_scheme"));
    if (scheme)
        return strcmp(scheme, "never") != 0;
    return has_type(step, "Prepend") || json_is_true(json_object_get(step, "add_prefix_space"));
}

static void apply_prefix_setting(sn_ctx *cx, amendment *doc, sn_fields config)
{
    json_t *step = json_object_get(doc->root, "pre_tokenizer");
    bool is_prepended = prefixes_space(json_object_get(doc->root, "normalizer"), "normalizers");
    bool present = is_prepended || prefixes_space(step, "pretokenizers");
    bool wanted = sn_field_flag(config, "add_prefix_space", present);
    if (wanted == present)
        return;
    doc->changed = true;
    if (has_type(step, "ByteLevel") && !is_prepended) {
        sn_json_set(cx, step, "add_prefix_space", json_boolean(wanted));
    } else if (has_type(step, "Metaspace") && !is_prepended) {
        json_object_del(step, "add_prefix_space");
        sn_json_set(cx, step, "prepend_scheme", json_string(wanted ? "first" : "never"));
    } else {
        sn_field_error(config, "add_prefix_space",
                       "tokenizer.json says otherwise; make the two agree");
    }
}

/* BERT's tokenizer class puts its own settings in place of the normalizer's. */
static void apply_bert_settings(sn_ctx *cx, amendment *doc, sn_fields config)
{
    static const char *const keys[][2] = {{"do_lower_case", "lowercase"},
                                          {"strip_accents", "strip_accents"},
                                          {"tokenize_chinese_chars", "handle_chinese_chars"}};
    json_t *normalizer = json_object_get(doc->root, "normalizer");
    if (!has_type(normalizer, "BertNormalizer"))
        return;
    for (int i = 0; i < SN_LENGTH(keys); i++) {
        json_t *wanted = sn_field(config, keys[i][0]);
        if (!wanted || json_equal(wanted, json_object_get(normalizer, keys[i][1])))
            continue;
        sn_json_set(cx, normalizer, keys[i][1], json_incref(wanted));
        doc->changed = true;
    }
}

/* The whole */

/* Spares the parsing of a tokenizer.json that nothing can change. */
static bool mentions_tokens(json_t *config)
{
    const char *const *settings =
        SN_NAMES("add_prefix_space", "do_lower_case", "strip_accents", "tokenize_chinese_chars");
    for (void *at = json_object_iter(config); at; at = json_object_iter_next(config, at)) {
        const char *key = json_object_iter_key(at);
        if (strstr(key, "_token") || sn_name_index(settings, key) >= 0)
            return true;
    }
    return false;
}

sn_tensor *sn_apply_tokenizer_settings(sn_ctx *cx, const char *folder, sn_tensor *json)
{
    sn_fields config = sn_fields_of(cx, read_object(cx, folder, CONFIG_FILE), CONFIG_FILE);
    sn_refuse_fields(config, SN_NAMES("split_special_tokens"));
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
    apply_start_setting(cx, &doc, config, map);
    apply_prefix_setting(cx, &doc, config);
    apply_bert_settings(cx, &doc, config);
    if (!doc.changed)
        return sn_ok(cx) ? json : NULL;
    const char *text = sn_json_file_text(cx, root);
    return sn_tensor_new(cx, SN_U8, SN_DIMS((int64_t)strlen(text)), text);
}
