/* What a template leaves out of a chat. A thing is left out if the text is the same without it. */
#include "data/readers/record.h"

#include <string.h>

#define NONE (-1)

typedef struct trial {
    sn_ctx *cx;
    sn_chat chat;
    const char *text; /* of the whole chat, once it has been needed */
} trial;

/* A template that refuses the changed chat has noticed the change. */
static bool renders_alike(trial *t, sn_chat changed)
{
    if (!t->text)
        t->text = sn_render_chat(t->cx, t->chat, false).text;
    if (!sn_ok(t->cx))
        return false;
    const char *text = sn_render_chat(t->cx, changed, false).text;
    bool is_alike = sn_ok(t->cx) && strcmp(text, t->text) == 0;
    if (sn_error(t->cx) != SN_ERR_MEMORY)
        sn_error_clear(t->cx);
    return is_alike;
}

static bool drops(trial *t, int64_t index, const char *key)
{
    if (index == NONE || !sn_ok(t->cx))
        return false;
    json_t *messages = sn_json_root(t->cx, json_copy((json_t *)t->chat.messages));
    json_t *message = sn_json_root(t->cx, json_copy(json_array_get(messages, (size_t)index)));
    if (strcmp(key, "content") == 0)
        sn_json_set(t->cx, message, key, json_string("other words"));
    else
        json_object_del(message, key);
    json_array_set(messages, (size_t)index, message);
    sn_chat changed = t->chat;
    changed.messages = messages;
    return renders_alike(t, changed);
}

typedef struct places {
    int64_t first, last; /* or NONE */
} places;

/* The messages of this role that have this key. Of the assistant's, only scored ones count. */
static places find(sn_chat chat, const char *role, const char *key)
{
    places found = {.first = NONE, .last = NONE};
    for (size_t i = 0; i < json_array_size(chat.messages); i++) {
        const json_t *message = json_array_get(chat.messages, i);
        bool is_given = chat.is_given && chat.is_given[i];
        if (is_given || !sn_has_role(message, role) || !json_object_get(message, key))
            continue;
        found.last = (int64_t)i;
        if (found.first == NONE)
            found.first = found.last;
    }
    return found;
}

static void refuse(sn_ctx *cx, const char *what, int64_t index)
{
    sn_fail(cx, SN_ERR_UNSUPPORTED,
            "the chat template drops the %s of message %" PRId64
            ", so the model would not learn that; give one that writes it, with --chat-template",
            what, index + 1);
}

void sn_check_nothing_dropped(sn_ctx *cx, sn_chat chat, json_t *dropped)
{
    trial t = {.cx = cx, .chat = chat};
    places calls = find(chat, "assistant", "tool_calls");
    if (drops(&t, calls.last, "tool_calls"))
        refuse(cx, "tool calls", calls.last);

    /* Templates for reasoning keep it only in the latest answers, as the model will see it. */
    places thoughts = find(chat, "assistant", "reasoning_content");
    int64_t last_message = (int64_t)json_array_size(chat.messages) - 1;
    if (thoughts.last == last_message && drops(&t, thoughts.last, "reasoning_content"))
        refuse(cx, "reasoning", thoughts.last);
    if (thoughts.first != last_message && drops(&t, thoughts.first, "reasoning_content"))
        sn_json_set(cx, dropped, "the reasoning of earlier answers", json_true());

    if (drops(&t, find(chat, "system", "content").last, "content"))
        sn_json_set(cx, dropped, "system messages", json_true());
    if (drops(&t, find(chat, "tool", "content").last, "content"))
        sn_json_set(cx, dropped, "what tools returned", json_true());
    sn_chat without_tools = chat;
    without_tools.tools = NULL;
    if (chat.tools && renders_alike(&t, without_tools))
        sn_json_set(cx, dropped, "the lists of tools", json_true());
}
