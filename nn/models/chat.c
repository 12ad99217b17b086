/* A template is a Jinja program. It is not run, but compared with ChatML's. */
#include "nn/models/chat.h"

#include "base/json.h"
#include "nn/models/lm.h"

#include <string.h>

#define LOOP "{% for message in messages %}"
#define DEFAULT_TURN                                                      \
    "{%% if loop.first and messages[0]['role'] != 'system' %%}{{ '%s' }}" \
    "{%% endif %%}"
#define REST                                                                                   \
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n' }}" \
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"

static const char *carried_file(sn_ctx *cx, const sn_dict *config, const char *name)
{
    const sn_tensor *file =
        sn_dict_kind(config, name) ? sn_packed(cx, sn_dict_tensor(cx, config, name)) : NULL;
    return file ? sn_format(cx, "%.*s", (int)sn_bytes_of(file), (const char *)file->data) : NULL;
}

/* Without spaces if `squeeze`, and with its escaped newlines as real ones. */
static const char *plainly(sn_ctx *cx, const char *text, bool squeeze)
{
    char *plain = sn_alloc(cx, strlen(text) + 1, NULL), *to = plain;
    for (; plain && *text; text++)
        if (sn_starts_with(text, "\\n"))
            *to++ = '\n', text++;
        else if ((*text != ' ' || !squeeze) && (*text != '\n' || text[1]))
            *to++ = *text;
    return plain ? plain : "";
}

const char *sn_default_turn(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    const char *template = carried_file(cx, config, SN_FILES "chat_template.jinja"),
               *settings = carried_file(cx, config, SN_FILES "tokenizer_config.json");
    if (!template && settings)
        template = json_string_value(json_object_get(
            sn_json_parse(cx, settings, (int64_t)strlen(settings)), "chat_template"));
    if (!template)
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED, "the model has no chat template");

    template = plainly(cx, template, false);
    const char *start = strstr(template, SN_TURN_START "system\n"),
               *end = start ? strstr(start, SN_TURN_END) : NULL;
    const char *turn = end ? sn_format(cx, "%.*s" SN_TURN_END "\n", (int)(end - start), start) : "";
    const char *chatml =
        sn_format(cx, "%s%s%s", LOOP, end ? sn_format(cx, DEFAULT_TURN, turn) : "", REST);
    if (strcmp(plainly(cx, template, true), plainly(cx, chatml, true)) != 0 || strchr(turn, '\\'))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "the model's chat_template is not plain ChatML, the only one supported; write its "
                "markup into prompts and completions");
    return sn_ok(cx) ? turn : NULL;
}

bool sn_check_role(sn_ctx *cx, sn_status status, const char *role)
{
    return SN_CHECK(cx, sn_name_index(SN_NAMES("system", "user", "assistant", "tool"), role) >= 0,
                    status, "the role \"%s\" is not system, user, assistant or tool", role);
}

const char *sn_chat_prompt(sn_ctx *cx, sn_module *model, const char *const *messages)
{
    const char *opening = SN_GIVEN(cx, "chat", messages) ? sn_default_turn(cx, model) : NULL;
    if (!opening)
        return "";
    sn_buffer *text = sn_buffer_new(cx);
    sn_append(cx, text, "%s", *messages && strcmp(*messages, "system") == 0 ? "" : opening);
    for (; *messages && sn_check_role(cx, SN_ERR_ARGUMENT, *messages) &&
           SN_GIVEN(cx, "chat", messages[1]);
         messages += 2)
        sn_append(cx, text, SN_TURN, messages[0], messages[1]);
    sn_append(cx, text, SN_TURN_START "assistant\n");
    return sn_ok(cx) ? text->text : "";
}
