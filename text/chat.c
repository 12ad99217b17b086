/* Chat templates. A template is a Jinja program. It is not run, but compared with ChatML's. */
#include "text/chat.h"

#include "base/strings.h"

#include <string.h>

/* ChatML's template, in three parts. The second is optional, and is a format for the turn. */
#define CHATML_LOOP "{% for message in messages %}"
#define CHATML_DEFAULT_TURN                                               \
    "{%% if loop.first and messages[0]['role'] != 'system' %%}{{ '%s' }}" \
    "{%% endif %%}"
#define CHATML_REST                                                                            \
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>' + '\n' }}" \
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"

#define ESCAPED_NEWLINE "\\n"

struct sn_chat_template {
    bool supported;
    char default_turn[];
};

/* A copy whose escaped newlines are real ones, without the newline that ends a file. */
static const char *unescaped(sn_ctx *cx, const char *source)
{
    char *copy = sn_alloc(cx, strlen(source) + 1, NULL);
    if (!copy)
        return "";
    const char *at = source;
    for (size_t length = 0; *at && strcmp(at, "\n") != 0; length++) {
        if (sn_starts_with(at, ESCAPED_NEWLINE)) {
            copy[length] = '\n';
            at += strlen(ESCAPED_NEWLINE);
        } else {
            copy[length] = *at;
            at++;
        }
    }
    return copy;
}

/* The form in which templates are compared: unescaped, and without spaces. */
static const char *normal_form(sn_ctx *cx, const char *source)
{
    char *copy = sn_alloc(cx, strlen(source) + 1, NULL);
    if (!copy)
        return "";
    size_t length = 0;
    for (const char *at = unescaped(cx, source); *at; at++)
        if (*at != ' ')
            copy[length++] = *at;
    return copy;
}

/* The system turn that a template spells out, or "". */
static const char *find_default_turn(sn_ctx *cx, const char *template)
{
    const char *start = strstr(template, SN_TURN_START "system\n");
    const char *end = start ? strstr(start, SN_TURN_END) : NULL;
    if (!end)
        return "";
    return sn_format(cx, "%.*s" SN_TURN_END "\n", (int)(end - start), start);
}

static bool is_chatml(sn_ctx *cx, const char *template, const char *default_turn)
{
    bool has_unknown_escape = strchr(default_turn, '\\') != NULL;
    if (has_unknown_escape)
        return false;
    const char *middle = *default_turn ? sn_format(cx, CHATML_DEFAULT_TURN, default_turn) : "";
    const char *chatml = sn_format(cx, "%s%s%s", CHATML_LOOP, middle, CHATML_REST);
    return strcmp(normal_form(cx, template), normal_form(cx, chatml)) == 0;
}

sn_chat_template *sn_chat_template_parse(sn_ctx *cx, const char *source)
{
    const char *template = unescaped(cx, source);
    const char *turn = find_default_turn(cx, template);
    bool supported = is_chatml(cx, template, turn);

    size_t turn_size = strlen(turn) + 1;
    sn_chat_template *chat = sn_alloc(cx, sizeof *chat + turn_size, NULL);
    if (!chat)
        return NULL;
    chat->supported = supported;
    memcpy(chat->default_turn, turn, turn_size);
    return chat;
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
    const char *const *roles = SN_NAMES("system", "user", "assistant", "tool");
    return SN_CHECK(cx, sn_name_index(roles, role) >= 0, status,
                    "the role \"%s\" is not system, user, assistant or tool", role);
}

const char *sn_chat_render_prompt(sn_ctx *cx, const sn_chat_template *chat,
                                  const char *const *messages)
{
    if (!SN_GIVEN(cx, "chat", messages))
        return "";
    const char *default_turn = sn_default_turn(cx, chat);
    if (!default_turn)
        return "";

    sn_buffer *prompt = sn_buffer_new(cx);
    bool has_system_turn = messages[0] && strcmp(messages[0], "system") == 0;
    if (!has_system_turn)
        sn_append(cx, prompt, "%s", default_turn);
    for (; messages[0]; messages += 2) {
        if (!sn_check_role(cx, SN_ERR_ARGUMENT, messages[0]) || !SN_GIVEN(cx, "chat", messages[1]))
            return "";
        sn_append(cx, prompt, SN_TURN, messages[0], messages[1]);
    }
    sn_append(cx, prompt, SN_TURN_START "assistant\n");
    return sn_ok(cx) ? prompt->text : "";
}
