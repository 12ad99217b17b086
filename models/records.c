#include "base/json.h"
#include "data/jsonl.h"
#include "models/lm.h"

#include <string.h>

static const char *carried_file(sn_ctx *cx, const sn_dict *config, const char *name)
{
    const sn_tensor *file =
        sn_dict_kind(config, name) ? sn_packed(cx, sn_dict_tensor(cx, config, name)) : NULL;
    return file ? sn_format(cx, "%.*s", (int)sn_bytes_of(file), (const char *)file->data) : NULL;
}

static sn_chat_template *chat_of(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    const char *template = carried_file(cx, config, SN_FILES "chat_template.jinja"),
               *settings = carried_file(cx, config, SN_FILES "tokenizer_config.json");
    if (!template && settings)
        template = json_string_value(json_object_get(
            sn_json_parse(cx, settings, (int64_t)strlen(settings)), "chat_template"));
    return template ? sn_chat_template_parse(cx, template) : NULL;
}

const char *sn_chat_prompt(sn_ctx *cx, sn_module *model, const char *const *messages)
{
    return sn_chat_render_prompt(cx, chat_of(cx, model), messages);
}

sn_records *sn_records_open_sized(sn_ctx *cx, sn_module *model, const char *path,
                                  const sn_records_opts *opts, size_t size)
{
    const char *what = "records";
    sn_records_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !SN_GIVEN(cx, what, model) ||
        !SN_GIVEN(cx, what, path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *config = sn_module_config(cx, model);
    int64_t most = sn_dict_int(cx, config, "seq");
    sn_check_range(cx, what, "seq", o.seq, 0, most);
    o.seq = sn_int_or(o.seq, most);
    sn_records_codec codec = {.tokenizer = sn_lm_tokenizer(cx, model), .chat = chat_of(cx, model)};
    if (sn_dict_kind(config, SN_END_IDS))
        codec.end_id = sn_slice(cx, sn_dict_tensor(cx, config, SN_END_IDS), 0, 0, 1, 1);
    return sn_scope_keep(cx, scope, sn_jsonl_read(cx, path, codec, o));
}
