/* Parsing the tokenizer and the chat template that a config carries. */
#include "models/codec.h"

#include <sennit/ops.h>

#include "base/model_files.h"
#include "tensor/dtype.h"
#include "text/tokenizer.h"

#include <string.h>

sn_tensor *sn_carried_file(sn_ctx *cx, const sn_dict *config, const char *name)
{
    const char *key = sn_format(cx, SN_FILES "%s", name);
    if (!sn_dict_kind(config, key))
        return NULL;
    return sn_packed(cx, sn_dict_tensor(cx, config, key));
}

sn_tensor *sn_end_ids(sn_ctx *cx, const sn_dict *config)
{
    return sn_dict_kind(config, SN_END_IDS) ? sn_dict_tensor(cx, config, SN_END_IDS) : NULL;
}

/* "eos_token_id" is one id or a list of them. */
sn_tensor *sn_end_ids_in(sn_ctx *cx, const json_t *file)
{
    const json_t *value = json_object_get(file, "eos_token_id");
    bool single = json_is_integer(value);
    int64_t count = single ? 1 : (int64_t)json_array_size(value);
    if (count == 0)
        return NULL;
    sn_tensor *ids = sn_empty(cx, SN_I32, SN_DIMS(count));
    for (int64_t i = 0; ids && i < count; i++) {
        const json_t *id = single ? value : json_array_get(value, (size_t)i);
        sn_store(SN_I32, ids->data, i, json_number_value(id));
    }
    return ids;
}

void sn_stop_at_turn_end(sn_ctx *cx, sn_dict *config, sn_codec codec)
{
    int32_t id = sn_turn_end_id(cx, codec.tokenizer, codec.chat);
    sn_tensor *known = sn_end_ids(cx, config);
    if (id == SN_NO_TOKEN || id >= sn_dict_int(cx, config, "vocab") || sn_has_id(known, id))
        return;
    sn_tensor *added = sn_tensor_new(cx, SN_I32, SN_DIMS(1), &id);
    sn_dict_set_tensor(cx, config, SN_END_IDS,
                       known ? sn_concat(cx, SN_TENSORS(known, added), 0) : added);
}

sn_tokenizer *sn_tokenizer_of_config(sn_ctx *cx, const sn_dict *config)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *file = sn_carried_file(cx, config, "tokenizer.json");
    sn_tokenizer *tokenizer = NULL;
    if (file) {
        tokenizer = sn_tokenizer_parse(cx, file->data, sn_bytes_of(file));
        sn_error_within(cx, "tokenizer.json");
    }
    return sn_scope_keep(cx, scope, tokenizer);
}

/* "chat_template" is one template, or a list of them with names, of which chats use "default". */
static const char *default_template(const json_t *templates)
{
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i);
        const char *name = json_string_value(json_object_get(entry, "name"));
        if (name && strcmp(name, "default") == 0)
            return json_string_value(json_object_get(entry, "template"));
    }
    return json_string_value(templates);
}

/* A model is of use without a template, so a file that cannot be read is only announced. */
static json_t *carried_settings(sn_ctx *cx, const sn_dict *config, const char *name)
{
    const sn_tensor *file = sn_carried_file(cx, config, name);
    if (!file)
        return NULL;
    json_t *settings = sn_json_parse(cx, file->data, sn_bytes_of(file));
    if (sn_error(cx) == SN_ERR_FORMAT) {
        char cause[sizeof cx->message];
        sn_print(cause, sizeof cause, "%s", sn_error_message(cx));
        sn_error_clear(cx);
        sn_notice(cx, "note: no chat template is taken from %s: %s", name, cause);
    }
    return settings;
}

/* The template's Jinja text, or NULL. */
static const char *template_source(sn_ctx *cx, const sn_dict *config, const json_t *settings)
{
    const sn_tensor *own_file = sn_carried_file(cx, config, SN_CHAT_TEMPLATE_FILE);
    if (own_file)
        return sn_format(cx, "%.*s", (int)sn_bytes_of(own_file), (const char *)own_file->data);
    return default_template(json_object_get(settings, "chat_template"));
}

/* A template gets "bos_token" and its like as variables. */
static void add_named_tokens(sn_ctx *cx, json_t *variables, json_t *settings)
{
    for (void *at = json_object_iter(settings); at; at = json_object_iter_next(settings, at)) {
        const char *key = json_object_iter_key(at);
        const char *content = sn_token_content(json_object_iter_value(at));
        if (content && sn_ends_with(key, "_token"))
            sn_json_set(cx, variables, key, json_string(content));
    }
}

static void add_token_by_id(sn_ctx *cx, json_t *variables, const char *key,
                            const sn_tokenizer *tokenizer, int32_t id)
{
    if (id < 0 || id >= tokenizer->size)
        return;
    sn_span name = tokenizer->tokens[id].name;
    sn_json_set(cx, variables, key, sn_json_bytes(cx, sn_span_bytes(tokenizer, name), name.length));
}

/* GPT-2's files leave the names of these to its tokenizer's class. */
static void add_unnamed_tokens(sn_ctx *cx, json_t *variables, const sn_dict *config,
                               const sn_tokenizer *tokenizer)
{
    sn_tensor *end_ids = sn_end_ids(cx, config);
    if (sn_tensor_count(end_ids) > 0)
        add_token_by_id(cx, variables, "eos_token", tokenizer,
                        (int32_t)sn_item(cx, sn_select(cx, end_ids, 0, 0)));
    if (tokenizer->start_count == 1)
        add_token_by_id(cx, variables, "bos_token", tokenizer, tokenizer->start_ids[0]);
}

sn_chat_template *sn_chat_of_config(sn_ctx *cx, const sn_dict *config,
                                    const sn_tokenizer *tokenizer)
{
    sn_scope scope = sn_scope_open(cx);
    json_t *settings = carried_settings(cx, config, "tokenizer_config.json");
    const char *source = template_source(cx, config, settings);
    if (!source)
        return sn_scope_keep(cx, scope, NULL);
    json_t *variables = sn_json_root(cx, json_pack("{s:s, s:s}", "bos_token", "", "eos_token", ""));
    if (tokenizer)
        add_unnamed_tokens(cx, variables, config, tokenizer);
    add_named_tokens(cx, variables, settings);
    if (!json_object_get(settings, "added_tokens_decoder")) /* which takes this file's place */
        add_named_tokens(cx, variables, carried_settings(cx, config, "special_tokens_map.json"));
    return sn_scope_keep(cx, scope, sn_chat_template_new(cx, source, variables));
}
