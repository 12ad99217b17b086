/* Rendering a chat, and finding the assistant's answers in the result. */
#include "text/chat.h"

#include <sennit/ops.h>

#include "text/tokenizer.h"

#include <string.h>

#define WHAT "the chat template"

struct sn_chat_template {
    sn_template *parsed; /* or NULL, for the reason below */
    sn_status status;
    char *problem;
    json_t *variables;
    char *source;
};

static void destroy_chat_template(void *object)
{
    sn_chat_template *template = object;
    sn_release(template->parsed);
    sn_release(template->problem);
    sn_release(template->source);
    json_decref(template->variables);
}

sn_chat_template *sn_chat_template_new(sn_ctx *cx, const char *source, json_t *variables)
{
    sn_chat_template *template = sn_alloc(cx, sizeof *template, destroy_chat_template);
    if (!template)
        return NULL;
    template->variables = json_incref(variables);
    template->source = sn_keep_text(cx, source);
    template->parsed = sn_retain(sn_template_parse(cx, source));
    template->status = sn_error(cx);
    if (template->status != SN_OK && template->status != SN_ERR_MEMORY) {
        char problem[512];
        sn_print(problem, sizeof problem, "%s", sn_error_message(cx));
        sn_error_clear(cx);
        template->problem = sn_keep_text(cx, problem);
    }
    return sn_ok(cx) ? template : NULL;
}

bool sn_check_chat_template(sn_ctx *cx, const sn_chat_template *template)
{
    if (!template)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "the model has no chat template; --chat-template FILE gives it one");
    else if (!template->parsed)
        sn_fail(cx, template->status, WHAT ": %s", template->problem);
    return sn_ok(cx);
}

const char *sn_template_source(const sn_chat_template *template)
{
    return template->source;
}

const char *sn_template_variable(const sn_chat_template *template, const char *name)
{
    return template ? json_string_value(json_object_get(template->variables, name)) : NULL;
}

bool sn_template_mentions(const sn_chat_template *template, const char *text)
{
    return template && strstr(template->source, text);
}

bool sn_check_role(sn_ctx *cx, sn_status status, const char *role)
{
    const char *const *roles = SN_NAMES("system", "user", "assistant", "tool");
    return SN_CHECK(cx, sn_name_index(roles, role) >= 0, status,
                    "the role \"%s\" is not system, user, assistant or tool", role);
}

bool sn_has_role(const json_t *message, const char *role)
{
    const char *own = json_string_value(json_object_get(message, "role"));
    return own && strcmp(own, role) == 0;
}

json_t *sn_add_message(sn_ctx *cx, json_t *messages, const char *role, const char *content)
{
    json_t *message = sn_json_append(cx, messages, json_object());
    sn_json_set(cx, message, "role", sn_json_string(cx, role));
    sn_json_set(cx, message, "content", sn_json_string(cx, content));
    return message;
}

/* Rendering */

static struct tm time_of(sn_ctx *cx, const sn_chat *chat)
{
    struct tm when = {0};
    if (!sn_template_mentions(chat->template, SN_DATE_FUNCTION))
        return when;
    time_t now = time(NULL);
    if (!chat->date)
        localtime_r(&now, &when);
    else if (!strptime(chat->date, "%Y-%m-%d", &when))
        sn_fail(cx, SN_ERR_FORMAT, "the model's date for chats, \"%s\", is no date", chat->date);
    return when;
}

sn_rendering sn_render_chat(sn_ctx *cx, sn_chat chat, bool asks)
{
    if (!sn_check_chat_template(cx, chat.template))
        return (sn_rendering){.text = ""};
    sn_template_input input = {.messages = chat.messages,
                               .tools = chat.tools,
                               .variables = chat.template->variables,
                               .add_generation_prompt = asks,
                               .now = time_of(cx, &chat)};
    if (!sn_ok(cx))
        return (sn_rendering){.text = ""};
    sn_rendering rendered = sn_template_render(cx, chat.template->parsed, &input);
    sn_error_within(cx, WHAT);
    return rendered;
}

static sn_tensor *encode_range(sn_encoder *enc, const sn_rendering *rendered, int64_t start,
                               int64_t end)
{
    return sn_encode_part(enc, rendered->text + start, end - start, rendered->is_words + start);
}

sn_tensor *sn_encode_chat_prompt(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_chat chat)
{
    sn_scope scope = sn_scope_open(cx);
    sn_rendering prompt = sn_render_chat(cx, chat, true);
    if (!sn_ok(cx))
        return sn_scope_keep(cx, scope, NULL);
    sn_encoder *enc = sn_encoder_new(cx, tokenizer, prompt.length);
    sn_tensor *ids = encode_range(enc, &prompt, 0, prompt.length);
    return sn_scope_keep(cx, scope, sn_with_start(cx, tokenizer, ids));
}

/* Answers */

static bool is_answer(const json_t *message)
{
    return sn_has_role(message, "assistant");
}

static int64_t common_length(const char *a, const char *b, int64_t most)
{
    int64_t length = 0;
    while (length < most && a[length] != '\0' && a[length] == b[length])
        length++;
    return length;
}

/* What the template adds to the messages before the first answer, when it asks for one. It may
 * write something else there when it does not ask, as Phi-3's does. */
static const char *generation_prompt(sn_ctx *cx, sn_chat chat)
{
    json_t *opening = sn_json_root(cx, json_array());
    for (size_t i = 0;
         i < json_array_size(chat.messages) && !is_answer(json_array_get(chat.messages, i)); i++)
        sn_json_append(cx, opening, json_incref(json_array_get(chat.messages, i)));
    if (json_array_size(opening) == 0)
        sn_add_message(cx, opening, "user", "");
    chat.messages = opening;
    sn_rendering asking = sn_render_chat(cx, chat, true);
    sn_rendering silent = sn_render_chat(cx, chat, false);
    if (!silent.turns)
        return "";
    int64_t last_turn_end = silent.turns[json_array_size(opening) - 1].end;
    return asking.text +
           common_length(asking.text, silent.text, sn_int_or(last_turn_end, silent.length));
}

/* Where a turn's answer starts. The prompt may come after a start token. A turn may also have only
 * a part of it, such as "<assistant>" of "<assistant><think>". Such a part ends with a line, or
 * with the ">" of a token, so that an answer which happens to begin as the rest does stays whole.
 */
static int64_t after_prompt(const sn_rendering *rendered, sn_range turn, const char *prompt)
{
    for (int64_t at = turn.start; at < turn.end && !rendered->is_words[at]; at++) {
        int64_t length = common_length(prompt, rendered->text + at, turn.end - at);
        if (prompt[length] == '\0')
            return at + length;
    }
    const char *text = rendered->text + turn.start;
    int64_t length = common_length(prompt, text, turn.end - turn.start);
    while (length > 0 && text[length - 1] != '\n' && text[length - 1] != '>')
        length--;
    return turn.start + length;
}

static bool is_markup_space(const sn_rendering *rendered, int64_t at)
{
    return !rendered->is_words[at] && (rendered->text[at] == '\n' || rendered->text[at] == ' ');
}

/* White space after the markup that ends a turn is never generated. */
static int64_t through_end_token(const sn_rendering *rendered, sn_range answer)
{
    int64_t end = answer.end;
    while (end > answer.start && is_markup_space(rendered, end - 1))
        end--;
    bool follows_markup = end > answer.start && !rendered->is_words[end - 1];
    return follows_markup ? end : answer.end;
}

typedef struct answers {
    const sn_range *at;
    int64_t count;
} answers;

/* Of one range for each of the assistant's messages, those that are scored. */
static answers without_given(sn_ctx *cx, sn_chat chat, answers all)
{
    if (!chat.is_given)
        return all;
    sn_range *scored = sn_array(cx, all.count, sizeof *scored);
    int64_t count = 0;
    int64_t seen = 0;
    for (size_t i = 0; scored && i < json_array_size(chat.messages); i++) {
        if (!is_answer(json_array_get(chat.messages, i)))
            continue;
        if (seen < all.count && !chat.is_given[i])
            scored[count++] = all.at[seen];
        seen++;
    }
    if (seen != all.count)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                WHAT " does not mark one {%% generation %%} for each answer, so it cannot leave "
                     "some of them unscored");
    return (answers){.at = scored, .count = count};
}

static answers answers_of_turns(sn_ctx *cx, sn_chat chat, const sn_rendering *rendered)
{
    size_t messages = json_array_size(chat.messages);
    const char *prompt = generation_prompt(cx, chat);
    sn_range *found = sn_array(cx, (int64_t)messages, sizeof *found);
    int64_t count = 0;
    int64_t last_end = 0;
    for (size_t i = 0; i < messages && sn_ok(cx); i++) {
        if (!is_answer(json_array_get(chat.messages, i)))
            continue;
        sn_range turn = rendered->turns[i];
        if (turn.end == 0 || turn.start < last_end)
            sn_fail(cx, SN_ERR_UNSUPPORTED,
                    WHAT " does not write message %zu in its place in a loop over the messages, "
                         "so what to score is unknown; mark the answers with {%% generation %%} "
                         "and {%% endgeneration %%}",
                    i + 1);
        found[count] = (sn_range){.start = after_prompt(rendered, turn, prompt), .end = turn.end};
        count++;
        last_end = turn.end;
    }
    return (answers){.at = found, .count = count};
}

void sn_encode_chat(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_chat chat,
                    sn_chat_part_function *take, void *state)
{
    sn_scope scope = sn_scope_open(cx);
    sn_rendering rendered = sn_render_chat(cx, chat, false);
    if (!rendered.turns || !rendered.is_words) {
        sn_scope_close(cx, scope);
        return;
    }
    answers all = {.at = rendered.generated, .count = rendered.generated_count};
    if (all.count == 0)
        all = answers_of_turns(cx, chat, &rendered);
    all = without_given(cx, chat, all);

    sn_encoder *enc = sn_encoder_new(cx, tokenizer, rendered.length);
    int64_t done = 0;
    for (int64_t i = 0; i < all.count && sn_ok(cx); i++) {
        sn_tensor *before = encode_range(enc, &rendered, done, all.at[i].start);
        take(cx, state, i == 0 ? sn_with_start(cx, tokenizer, before) : before, false);
        done = through_end_token(&rendered, all.at[i]);
        take(cx, state, encode_range(enc, &rendered, all.at[i].start, done), true);
    }
    sn_scope_close(cx, scope);
}

static void note_last_id(sn_ctx *cx, void *last_id, sn_tensor *ids, bool is_answer)
{
    if (is_answer && sn_tensor_count(ids) > 0)
        *(int32_t *)last_id = (int32_t)sn_item(cx, sn_select(cx, ids, 0, -1));
}

int32_t sn_turn_end_id(sn_ctx *cx, const sn_tokenizer *tokenizer, const sn_chat_template *template)
{
    if (!tokenizer || !template || !sn_ok(cx))
        return SN_NO_TOKEN;
    sn_scope scope = sn_scope_open(cx);
    json_t *messages = sn_json_root(cx, json_array());
    sn_add_message(cx, messages, "user", "Hello");
    sn_add_message(cx, messages, "assistant", "Hello");
    sn_chat probe = {.template = template, .messages = messages};
    int32_t id = SN_NO_TOKEN;
    sn_encode_chat(cx, tokenizer, probe, note_last_id, &id);
    if (sn_error(cx) != SN_ERR_MEMORY)
        sn_error_clear(cx);
    sn_scope_close(cx, scope);
    return id != SN_NO_TOKEN && tokenizer->tokens[id].is_added ? id : SN_NO_TOKEN;
}
