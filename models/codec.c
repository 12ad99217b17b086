/* Parsing the tokenizer and the chat template that a config carries. */
#include "models/codec.h"

#include "base/json.h"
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
static const char *template_in_settings(sn_ctx *cx, const sn_tensor *file)
{
    const json_t *settings = sn_json_parse(cx, file->data, sn_bytes_of(file));
    if (sn_error(cx) == SN_ERR_FORMAT) {
        char cause[sizeof cx->message];
        sn_print(cause, sizeof cause, "%s", sn_error_message(cx));
        sn_error_clear(cx);
        sn_notice(cx, "note: no chat template is taken from tokenizer_config.json: %s", cause);
    }
    return default_template(json_object_get(settings, "chat_template"));
}

/* The template's Jinja text, or NULL. */
static const char *template_source(sn_ctx *cx, const sn_dict *config)
{
    const sn_tensor *own_file = sn_carried_file(cx, config, "chat_template.jinja");
    if (own_file)
        return sn_format(cx, "%.*s", (int)sn_bytes_of(own_file), (const char *)own_file->data);
    const sn_tensor *settings = sn_carried_file(cx, config, "tokenizer_config.json");
    return settings ? template_in_settings(cx, settings) : NULL;
}

sn_chat_template *sn_chat_of_config(sn_ctx *cx, const sn_dict *config)
{
    sn_scope scope = sn_scope_open(cx);
    const char *source = template_source(cx, config);
    return sn_scope_keep(cx, scope, source ? sn_chat_template_parse(cx, source) : NULL);
}
