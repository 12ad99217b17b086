/* A template is a Jinja program. It is not run, but compared with ChatML's. */
#include "text/chat.h"

#include "base/strings.h"

#include <string.h>

#define LOOP "{% for message in messages %}"
#define DEFAULT_TURN                                                      \
    "{%% if loop.first and messages[0]['role'] != 'system' %%}{{ '%s' }}" \
    "{%% endif %%}"
#define REST                                                                                   \
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n' }}" \
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"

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

struct sn_chat_template {
    bool supported;
    char default_turn[];
};

sn_chat_template *sn_chat_template_parse(sn_ctx *cx, const char *template)
{
    template = plainly(cx, template, false);
    const char *start = strstr(template, SN_TURN_START "system\n"),
               *end = start ? strstr(start, SN_TURN_END) : NULL;
    const char *turn = end ? sn_format(cx, "%.*s" SN_TURN_END "\n", (int)(end - start), start) : "";
    const char *chatml =
        sn_format(cx, "%s%s%s", LOOP, end ? sn_format(cx, DEFAULT_TURN, turn) : "", REST);
    sn_chat_template *chat = sn_alloc(cx, sizeof *chat + strlen(turn) + 1, NULL);
    if (!chat)
        return NULL;
    chat->supported =
        strcmp(plainly(cx, template, true), plainly(cx, chatml, true)) == 0 && !strchr(turn, '\\');
    memcpy(chat->default_turn, turn, strlen(turn) + 1);
    return sn_ok(cx) ? chat : NULL;
}

const char *sn_default_turn(sn_ctx *cx, const sn_chat_template *chat)
{
    if (!chat)
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED, "the model has no chat template");
    if (!chat->supported)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "the model's chat_template is not plain ChatML, the only one supported; write its "
                "markup into prompts and completions");
    return sn_ok(cx) ? chat->default_turn : NULL;
}

bool sn_check_role(sn_ctx *cx, sn_status status, const char *role)
{
    return SN_CHECK(cx, sn_name_index(SN_NAMES("system", "user", "assistant", "tool"), role) >= 0,
                    status, "the role \"%s\" is not system, user, assistant or tool", role);
}

const char *sn_chat_render_prompt(sn_ctx *cx, const sn_chat_template *chat,
                                  const char *const *messages)
{
    const char *opening = SN_GIVEN(cx, "chat", messages) ? sn_default_turn(cx, chat) : NULL;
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
