/* Messages as people store them, made into those that chat templates expect: a "role" of four,
 * a string as "content", and maybe "reasoning_content" and "tool_calls". Other keys pass through.
 */
#include "base/fields.h"
#include "base/utf8.h"
#include "data/readers/record.h"

#include <math.h>
#include <string.h>

#define EXACT_INTEGERS 0x1p63 /* from here on, a parsed number has lost digits */

/* Values */

/* Spaced as Python's json.dumps() does it, which is how models have seen it. */
static void append_json(sn_ctx *cx, sn_buffer *out, const json_t *value)
{
    if (json_is_array(value)) {
        sn_append(cx, out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            sn_append(cx, out, "%s", i > 0 ? ", " : "");
            append_json(cx, out, json_array_get(value, i));
        }
        sn_append(cx, out, "]");
    } else if (json_is_object(value)) {
        json_t *object = (json_t *)value;
        const char *comma = "";
        sn_append(cx, out, "{");
        for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
            json_t *key = sn_json_root(cx, json_string(json_object_iter_key(at)));
            sn_append(cx, out, "%s%s: ", comma, sn_json_line(cx, key));
            append_json(cx, out, json_object_iter_value(at));
            comma = ", ";
        }
        sn_append(cx, out, "}");
    } else if (json_is_real(value) && fabs(json_real_value(value)) >= EXACT_INTEGERS) {
        sn_fail(cx, SN_ERR_FORMAT, "a number is too large to keep its digits; put it in quotes");
    } else {
        sn_append(cx, out, "%s", sn_json_line(cx, value));
    }
}

const char *sn_words_of(sn_ctx *cx, const json_t *value, const char *name)
{
    if (!value || json_is_null(value)) {
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" must be a string, but is %s", name, sn_json_kind(value));
        return "";
    }
    if (!json_is_string(value)) {
        sn_buffer *text = sn_buffer_new(cx);
        append_json(cx, text, value);
        return sn_ok(cx) ? text->text : "";
    }
    const char *text = json_string_value(value);
    if (strlen(text) != json_string_length(value))
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" has a NUL character", name);
    return text;
}

/* The JSON that a string holds, or NULL. */
static json_t *parsed(sn_ctx *cx, const json_t *string, json_error_t *error)
{
    int64_t length = (int64_t)json_string_length(string);
    json_t *value = sn_json_load(cx, json_string_value(string), length, error);
    return value ? sn_json_root(cx, value) : NULL;
}

json_t *sn_unquoted(sn_ctx *cx, json_t *value, const char *name)
{
    if (!json_is_string(value))
        return value;
    if (json_string_length(value) == 0)
        return NULL;
    json_error_t error;
    json_t *inner = parsed(cx, value, &error);
    if (!inner)
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" is a string, and not of JSON: %s", name, error.text);
    return json_is_null(inner) ? NULL : inner;
}

/* Tools */

/* Templates expect a tool or a call within {"type": "function", "function": ...}. */
static json_t *as_function(sn_ctx *cx, json_t *given)
{
    if (!json_object_get(given, "name") || json_object_get(given, "function"))
        return given;
    return sn_json_root(cx, json_pack("{s:s, s:O}", "type", "function", "function", given));
}

json_t *sn_tools_of(sn_ctx *cx, json_t *value)
{
    json_t *given = sn_unquoted(cx, value, "tools");
    if (given && !json_is_array(given))
        sn_fail(cx, SN_ERR_FORMAT, "\"tools\" must be a list, but is %s", sn_json_kind(given));
    if (json_array_size(given) == 0)
        return NULL;
    json_t *tools = sn_json_root(cx, json_array());
    for (size_t i = 0; i < json_array_size(given); i++)
        sn_json_append(cx, tools, json_incref(as_function(cx, json_array_get(given, i))));
    return tools;
}

/* OpenAI stores the arguments as a string of JSON, which a template would quote once more. */
static void add_call(sn_ctx *cx, json_t *message, json_t *given)
{
    json_t *call = as_function(cx, given);
    json_t *function = json_object_get(call, "function");
    if (!json_is_string(json_object_get(function, "name")))
        sn_fail(cx, SN_ERR_FORMAT, "a tool call must be an object with a \"name\"");
    const json_t *arguments = json_object_get(function, "arguments");
    json_error_t error;
    json_t *inner = json_is_string(arguments) ? parsed(cx, arguments, &error) : NULL;
    if (json_is_object(inner))
        sn_json_set(cx, function, "arguments", json_incref(inner));

    json_t *calls = json_object_get(message, "tool_calls");
    if (!calls)
        calls = sn_json_set(cx, message, "tool_calls", json_array());
    sn_json_append(cx, calls, json_incref(call));
}

/* One call or a list of them, either of which may be in a string. */
static void add_calls(sn_ctx *cx, json_t *message, json_t *value, const char *name)
{
    json_t *calls = sn_unquoted(cx, value, name);
    if (calls && !json_is_array(calls))
        add_call(cx, message, calls);
    for (size_t i = 0; i < json_array_size(calls); i++)
        add_call(cx, message, json_array_get(calls, i));
}

/* Messages */

static const struct {
    const char *given, *role;
} other_roles[] = {
    {.given = "developer", .role = "system"},        {.given = "human", .role = "user"},
    {.given = "gpt", .role = "assistant"},           {.given = "chatgpt", .role = "assistant"},
    {.given = "model", .role = "assistant"},         {.given = "bot", .role = "assistant"},
    {.given = "function_call", .role = "assistant"}, {.given = "observation", .role = "tool"},
    {.given = "function", .role = "tool"},           {.given = "ipython", .role = "tool"},
    {.given = "function_response", .role = "tool"},
};

static const char *role_named(sn_ctx *cx, const char *given)
{
    for (int i = 0; i < SN_LENGTH(other_roles); i++)
        if (strcmp(other_roles[i].given, given) == 0)
            return other_roles[i].role;
    sn_check_role(cx, SN_ERR_FORMAT, sn_printable(cx, given));
    return given;
}

/* The first of these fields that is there. All of them count as read. */
static json_t *any_field(sn_fields fields, const char *const *keys)
{
    json_t *first = NULL;
    for (; *keys; keys++) {
        json_t *value = sn_field(fields, *keys);
        if (!first)
            first = value;
    }
    return first;
}

static bool has_parts(const json_t *content)
{
    return json_is_array(content) &&
           (json_array_size(content) == 0 || json_object_get(json_array_get(content, 0), "type"));
}

/* Sorts the parts of a message's content into its words, its reasoning and its calls. */
static void add_parts(sn_ctx *cx, json_t *message, const json_t *parts)
{
    sn_buffer *words = sn_buffer_new(cx);
    sn_buffer *reasoning = sn_buffer_new(cx);
    for (size_t i = 0; i < json_array_size(parts) && sn_ok(cx); i++) {
        sn_fields part = sn_fields_of(cx, json_array_get(parts, i), "a part of \"content\"");
        const char *type = sn_field_text(part, "type", "");
        json_t *value = any_field(part, SN_NAMES("text", "value", "thinking"));
        if (sn_name_index(SN_NAMES("text", "input_text", "output_text"), type) >= 0)
            sn_append(cx, words, "%s", sn_words_of(cx, value, "text"));
        else if (sn_name_index(SN_NAMES("reasoning", "thinking"), type) >= 0)
            sn_append(cx, reasoning, "%s", sn_words_of(cx, value, "text"));
        else if (strcmp(type, "tool_call") == 0 && value)
            add_calls(cx, message, value, "tool_call");
        else
            sn_fail(cx, SN_ERR_FORMAT, "a message has a part of the type \"%s\"; only text is read",
                    sn_printable(cx, type));
    }
    if (!sn_ok(cx))
        return;
    sn_json_set(cx, message, "content", sn_json_string(cx, words->text));
    if (reasoning->length > 0)
        sn_json_set(cx, message, "reasoning_content", sn_json_string(cx, reasoning->text));
}

static void read_weight(sn_fields given, json_t *message)
{
    const json_t *weight = any_field(given, SN_NAMES("weight", "loss_weight", "loss"));
    if (!weight || !sn_has_role(message, "assistant"))
        return;
    bool is_zero =
        json_is_false(weight) || (json_is_number(weight) && json_number_value(weight) == 0);
    if (is_zero)
        sn_json_set(given.cx, message, SN_IS_GIVEN, json_true());
    else if (!json_is_true(weight) && json_number_value(weight) != 1)
        sn_fail(given.cx, SN_ERR_FORMAT, "a message's weight must be 0 or 1, but is %.40s",
                sn_json_printable(given.cx, weight));
}

static void add_one(sn_ctx *cx, json_t *messages, json_t *value)
{
    sn_fields given = sn_track_fields(sn_fields_of(cx, value, ""));
    const char *speaker = sn_words_of(cx, any_field(given, SN_NAMES("role", "from")), "role");
    json_t *message = sn_add_message(cx, messages, role_named(cx, speaker), "");
    add_calls(cx, message, any_field(given, SN_NAMES("tool_calls", "function_call")), "tool_calls");
    const json_t *reasoning =
        any_field(given, SN_NAMES("reasoning_content", "reasoning", "thinking"));
    if (json_string_length(reasoning) > 0)
        sn_json_set(cx, message, "reasoning_content", json_incref((json_t *)reasoning));

    json_t *content = any_field(given, SN_NAMES("content", "value"));
    if (content && strcmp(speaker, "function_call") == 0)
        add_calls(cx, message, content, "function_call");
    else if (has_parts(content))
        add_parts(cx, message, content);
    else if (content || !json_object_get(message, "tool_calls"))
        sn_json_set(cx, message, "content",
                    sn_json_string(cx, sn_words_of(cx, content, "content")));
    read_weight(given, message);

    for (void *at = json_object_iter(given.unread); at;
         at = json_object_iter_next(given.unread, at))
        if (!json_is_null(json_object_iter_value(at)))
            sn_json_set(cx, message, json_object_iter_key(at),
                        json_incref(json_object_iter_value(at)));
}

void sn_add_messages(sn_ctx *cx, json_t *messages, json_t *given, const char *name)
{
    if (json_is_object(given)) {
        add_one(cx, messages, given);
        return;
    }
    if (json_array_size(given) == 0)
        sn_fail(cx, SN_ERR_FORMAT, "\"%s\" must be a list of messages", name);
    for (size_t i = 0; i < json_array_size(given) && sn_ok(cx); i++) {
        add_one(cx, messages, json_array_get(given, i));
        sn_error_at(cx, "message", (int64_t)i + 1);
    }
}

void sn_mark_as_given(sn_ctx *cx, json_t *messages, size_t count)
{
    for (size_t i = 0; i < count && sn_ok(cx); i++)
        sn_json_set(cx, json_array_get(messages, i), SN_IS_GIVEN, json_true());
}
