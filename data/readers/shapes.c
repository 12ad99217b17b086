/* The shapes that records come in, and how each becomes a text, a pair or a chat. */
#include "base/utf8.h"
#include "data/readers/record.h"

#include <string.h>

#define LISTED_KEYS 12

/* A shape is known by its keys. A row has the first shape that fits. */
typedef enum shape_kind {
    PREFERENCE,
    MESSAGES,
    PAIR,
    TEXT,
    INSTRUCTION
} shape_kind;

typedef struct shape {
    const char *name;
    shape_kind kind;
    const char *prompt; /* the key of what is asked, or NULL */
    const char *answer; /* the key of what is learnt */
} shape;

/* clang-format off */
static const shape shapes[] = {
    {.name = "preferences", .kind = PREFERENCE, .prompt = "rejected", .answer = "chosen"},
    {.name = "messages", .kind = MESSAGES, .answer = "messages"},
    {.name = "prompt and completion", .kind = PAIR, .prompt = "prompt", .answer = "completion"},
    {.name = "text", .kind = TEXT, .answer = "text"},
    {.name = "ShareGPT", .kind = MESSAGES, .answer = "conversations"},
    {.name = "messages", .kind = MESSAGES, .answer = "conversation"},
    {.name = "Alpaca", .kind = INSTRUCTION, .prompt = "instruction", .answer = "output"},
    {.name = "instruction and response", .kind = INSTRUCTION, .prompt = "instruction", .answer = "response"},
    {.name = "prompt and response", .kind = INSTRUCTION, .prompt = "prompt", .answer = "response"},
    {.name = "question and answer", .kind = INSTRUCTION, .prompt = "question", .answer = "answer"},
    {.name = "question and response", .kind = INSTRUCTION, .prompt = "question", .answer = "response"},
    {.name = "query and response", .kind = INSTRUCTION, .prompt = "query", .answer = "response"},
    {.name = "input and output", .kind = INSTRUCTION, .prompt = "input", .answer = "output"},
};
/* clang-format on */

typedef struct shape_list {
    shape at[SN_LENGTH(shapes)];
    int count;
} shape_list;

static bool names_fields(const sn_reading *opts)
{
    return opts->text || opts->prompt || opts->completion || opts->messages;
}

/* Once a field is named, only the shapes that were named are read. */
static shape_list shapes_to_try(const sn_reading *opts)
{
    shape_list list = {0};
    if (!names_fields(opts)) {
        memcpy(list.at, shapes, sizeof shapes);
        list.count = SN_LENGTH(shapes);
    }
    if (opts->messages)
        list.at[list.count++] =
            (shape){.name = "messages", .kind = MESSAGES, .answer = opts->messages};
    if (opts->prompt || opts->completion)
        list.at[list.count++] =
            (shape){.name = "prompt and completion",
                    .kind = PAIR,
                    .prompt = opts->prompt ? opts->prompt : "prompt",
                    .answer = opts->completion ? opts->completion : "completion"};
    if (opts->text)
        list.at[list.count++] = (shape){.name = "text", .kind = TEXT, .answer = opts->text};
    return list;
}

static bool has(const json_t *object, const char *key)
{
    const json_t *value = key ? json_object_get(object, key) : NULL;
    return value && !json_is_null(value);
}

/* Its name is NULL if none fits. With `in_part`, one key of a pair is enough. */
static shape find_shape(const json_t *object, const sn_reading *opts, bool in_part)
{
    shape_list list = shapes_to_try(opts);
    for (int i = 0; i < list.count; i++) {
        shape each = list.at[i];
        bool has_prompt = has(object, each.prompt);
        bool has_answer = has(object, each.answer);
        if (has_answer && (has_prompt || !each.prompt))
            return each;
        if (in_part && each.kind != PREFERENCE && (has_prompt || has_answer))
            return each;
    }
    return (shape){0};
}

int sn_count_shape_keys(const json_t *object, const sn_reading *opts)
{
    if (opts->labelled)
        return sn_count_labelled_keys(object, opts);
    shape found = find_shape(object, opts, false);
    if (found.name)
        return found.prompt ? 2 : 1;
    return opts->prompts_only && find_shape(object, opts, true).name ? 1 : 0;
}

const char *sn_list_keys(sn_ctx *cx, json_t *object)
{
    sn_buffer *text = sn_buffer_new(cx);
    int count = 0;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        if (count == LISTED_KEYS) {
            sn_append(cx, text, ", ...");
            break;
        }
        const char *key = sn_format(cx, "%.60s", json_object_iter_key(at));
        sn_append(cx, text, "%s%s", count > 0 ? ", " : "", sn_printable(cx, key));
        count++;
    }
    return text && count > 0 ? text->text : "none";
}

void sn_refuse_shape(sn_ctx *cx, json_t *object, const sn_reading *opts, const char *noun)
{
    if (opts->labelled) {
        sn_refuse_labelled(cx, object, opts, noun);
        return;
    }
    const char *wanted = "text, messages, conversations, prompt and completion, instruction and "
                         "output, question and answer, or chosen and rejected";
    if (names_fields(opts)) {
        shape_list list = shapes_to_try(opts);
        const char *names[SN_LENGTH(shapes) + 1] = {NULL};
        for (int i = 0; i < list.count; i++) {
            shape each = list.at[i];
            names[i] =
                each.prompt ? sn_format(cx, "%s and %s", each.prompt, each.answer) : each.answer;
        }
        wanted = sn_join_names(cx, names);
    }
    sn_fail(cx, SN_ERR_FORMAT,
            "its %ss are %s, but a record needs %s; --text-field, --prompt-field, "
            "--completion-field and --messages-field name others",
            noun, sn_list_keys(cx, object), wanted);
}

/* Reading fields */

typedef struct shaper {
    sn_ctx *cx;
    sn_row *row;
    const sn_shaping *how;
    sn_parsed_record record;
} shaper;

static json_t *take(shaper *s, const char *key)
{
    return sn_take_field(s->cx, s->row, key);
}

/* The words of the first of these fields that there is, or "". */
static const char *take_any(shaper *s, const char *const *keys)
{
    for (; *keys; keys++)
        if (has(s->row->fields, *keys))
            return sn_words_of(s->cx, take(s, *keys), *keys);
    return "";
}

static bool is_message(const json_t *value)
{
    return has(value, "role") || has(value, "from");
}

static bool holds_messages(const json_t *value)
{
    return is_message(json_is_array(value) ? json_array_get(value, 0) : value);
}

/* KTO's data labels each answer as good or bad. */
static bool is_labelled_bad(shaper *s)
{
    const json_t *label = json_object_get(s->row->fields, "label");
    const char *word = s->row->is_of_sheet ? json_string_value(label) : NULL;
    bool is_false = json_is_false(label) ||
                    (word && sn_name_index(SN_NAMES("false", "False", "FALSE"), word) >= 0);
    bool is_true =
        json_is_true(label) || (word && sn_name_index(SN_NAMES("true", "True", "TRUE"), word) >= 0);
    if (is_false || is_true)
        take(s, "label");
    return is_false;
}

/* Chats */

static json_t *begin_chat(shaper *s)
{
    s->record.kind = SN_RECORD_CHAT;
    s->record.messages = sn_json_root(s->cx, json_array());
    s->record.tools = sn_tools_of(s->cx, take(s, "tools"));
    return s->record.messages;
}

/* A chat's own system message comes before that of its row, and that before the one for all. */
static void add_system_message(shaper *s)
{
    json_t *messages = s->record.messages;
    if (sn_has_role(json_array_get(messages, 0), "system"))
        return;
    const char *system = take_any(s, SN_NAMES("system", "system_prompt"));
    if (*system == '\0')
        system = s->how->opts.system;
    if (!system)
        return;
    json_t *earlier = sn_json_root(s->cx, json_copy(messages));
    json_array_clear(messages);
    sn_add_message(s->cx, messages, "system", system);
    for (size_t i = 0; i < json_array_size(earlier); i++)
        sn_json_append(s->cx, messages, json_incref(json_array_get(earlier, i)));
}

/* Alpaca's "history" is a list of [question, answer]. */
static void add_history(shaper *s, json_t *messages)
{
    const json_t *history = sn_unquoted(s->cx, take(s, "history"), "history");
    if (history && !json_is_array(history))
        sn_fail(s->cx, SN_ERR_FORMAT, "\"history\" must be a list, but is %s",
                sn_json_kind(history));
    for (size_t i = 0; i < json_array_size(history); i++) {
        const json_t *turn = json_array_get(history, i);
        if (json_array_size(turn) != 2)
            sn_fail(s->cx, SN_ERR_FORMAT, "\"history\" must be a list of [question, answer]");
        sn_add_message(s->cx, messages, "user",
                       sn_words_of(s->cx, json_array_get(turn, 0), "history"));
        sn_add_message(s->cx, messages, "assistant",
                       sn_words_of(s->cx, json_array_get(turn, 1), "history"));
    }
}

/* One side of a pair: words of this role, or messages of its own. */
static void add_side(shaper *s, json_t *side, const char *role, const char *name)
{
    if (holds_messages(side))
        sn_add_messages(s->cx, s->record.messages, side, name);
    else if (side)
        sn_add_message(s->cx, s->record.messages, role, sn_words_of(s->cx, side, name));
}

/* The shapes */

/* An instruction's "input" or "context" follows it on a new line. */
static json_t *with_input(shaper *s, json_t *prompt, const char *name)
{
    if (holds_messages(prompt))
        return prompt;
    const char *input = take_any(s, SN_NAMES("input", "context"));
    if (*input == '\0')
        return prompt;
    const char *words = prompt ? sn_words_of(s->cx, prompt, name) : "";
    const char *joined = sn_format(s->cx, "%s%s%s", words, *words ? "\n" : "", input);
    return sn_json_root(s->cx, sn_json_string(s->cx, joined));
}

static bool has_content(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    return json_string_length(value) > 0 || json_array_size(value) > 0;
}

/* Without a template, a system message or a history would be lost, so it is a chat, and refused. */
static bool is_chat(const shaper *s, shape found, const json_t *prompt, const json_t *answer)
{
    if (s->how->opts.chat || holds_messages(prompt) ||
        (json_is_array(answer) && holds_messages(answer)))
        return true;
    if (found.kind == PAIR)
        return false;
    const json_t *fields = s->row->fields;
    return s->how->has_template || has_content(fields, "system") || has_content(fields, "history");
}

static void make_pair(shaper *s, shape found, json_t *prompt, json_t *answer)
{
    if (!is_chat(s, found, prompt, answer)) {
        s->record.kind = SN_RECORD_PAIR;
        s->record.prompt = sn_words_of(s->cx, prompt, found.prompt);
        s->record.completion = answer ? sn_words_of(s->cx, answer, found.answer) : "";
        return;
    }
    json_t *messages = begin_chat(s);
    add_history(s, messages);
    add_side(s, prompt, "user", found.prompt);
    if (holds_messages(prompt))
        sn_mark_as_given(s->cx, messages, json_array_size(messages));
    add_side(s, answer, "assistant", found.answer);
}

static void read_pair(shaper *s, shape found)
{
    json_t *prompt = take(s, found.prompt);
    json_t *answer = take(s, found.answer);
    if (found.kind == INSTRUCTION)
        prompt = with_input(s, prompt, found.prompt);
    const char *missing = prompt ? NULL : found.prompt;
    if (!answer && !s->how->opts.prompts_only)
        missing = found.answer;
    if (!missing)
        make_pair(s, found, prompt, answer);
    else if (s->row->is_of_sheet)
        s->record.kind = SN_RECORD_INCOMPLETE;
    else
        sn_fail(s->cx, SN_ERR_FORMAT,
                "\"%s\" must be a string, but is missing (other fields: %s); --prompt-field and "
                "--completion-field name others",
                missing, sn_list_keys(s->cx, s->row->fields));
}

static bool ends_in_two_answers(const json_t *messages)
{
    size_t count = json_array_size(messages);
    return count >= 2 && sn_has_role(json_array_get(messages, count - 2), "assistant");
}

/* "chosen" is an answer to some other field, or else a whole chat or a whole text. */
static void read_preference(shaper *s, shape found)
{
    json_object_del(s->row->fields, "rejected");
    s->record.had_rejected = true;
    json_t *chosen = take(s, "chosen");
    size_t turns = json_array_size(chosen);
    if (turns > 1 && holds_messages(chosen) &&
        !sn_has_role(json_array_get(chosen, 0), "assistant")) {
        sn_add_messages(s->cx, begin_chat(s), chosen, "chosen");
        sn_mark_as_given(s->cx, s->record.messages, turns - 1);
        return;
    }
    const char *const *keys =
        SN_NAMES("messages", "conversations", "prompt", "instruction", "question", "input");
    while (*keys && !has(s->row->fields, *keys))
        keys++;
    if (*keys) {
        found.prompt = *keys;
        make_pair(s, found, with_input(s, take(s, *keys), *keys), chosen);
        if (turns == 0 && ends_in_two_answers(s->record.messages))
            sn_fail(s->cx, SN_ERR_FORMAT,
                    "\"%s\" ends in an answer already, so \"chosen\" has nothing to answer", *keys);
        return;
    }
    s->record.kind = SN_RECORD_TEXT;
    s->record.completion = sn_words_of(s->cx, chosen, "chosen");
}

static void read_text(shaper *s, shape found)
{
    const char *text = sn_words_of(s->cx, take(s, found.answer), found.answer);
    if (s->how->opts.chat && s->how->opts.prompts_only) {
        sn_add_message(s->cx, begin_chat(s), "user", text);
        return;
    }
    if (s->how->opts.chat)
        sn_fail(s->cx, SN_ERR_FORMAT, "--chat needs a prompt and a completion, but it is one text");
    s->record.kind = SN_RECORD_TEXT;
    s->record.completion = text;
}

static void read_shape(shaper *s, shape found)
{
    switch (found.kind) {
    case PREFERENCE: read_preference(s, found); break;
    case TEXT: read_text(s, found); break;
    case PAIR:
    case INSTRUCTION: read_pair(s, found); break;
    case MESSAGES:
        sn_add_messages(s->cx, begin_chat(s),
                        sn_unquoted(s->cx, take(s, found.answer), found.answer), found.answer);
        break;
    }
}

sn_parsed_record sn_record_of_row(sn_ctx *cx, sn_row *row, const sn_shaping *how)
{
    if (how->opts.labelled)
        return sn_labelled_record_of(cx, row, &how->opts);
    shape found = find_shape(row->fields, &how->opts, false);
    if (!found.name)
        found = find_shape(row->fields, &how->opts, true);
    if (!found.name) {
        if (!row->is_of_sheet)
            sn_refuse_shape(cx, row->fields, &how->opts, "field");
        return (sn_parsed_record){.kind = SN_RECORD_INCOMPLETE};
    }
    shaper s = {.cx = cx, .row = row, .how = how, .record = {.shape = found.name, .prompt = ""}};
    read_shape(&s, found);
    if (s.record.kind == SN_RECORD_CHAT)
        add_system_message(&s);
    else if (how->opts.system && s.record.kind != SN_RECORD_INCOMPLETE)
        sn_fail(cx, SN_ERR_FORMAT,
                "--system needs chats, but it is none; --chat makes pairs chats");
    if (found.kind != TEXT && !how->opts.prompts_only && is_labelled_bad(&s))
        s.record.kind = SN_RECORD_REJECTED;
    return s.record;
}

static json_t *only_keys(sn_ctx *cx, const json_t *object, const char *const *keys)
{
    json_t *kept = sn_json_root(cx, json_object());
    for (; *keys; keys++)
        if (has(object, *keys))
            sn_json_set(cx, kept, *keys, json_incref(json_object_get(object, *keys)));
    return kept;
}

void sn_narrow_to_1_0(sn_ctx *cx, sn_row *row, const sn_reading *opts)
{
    json_object_del(row->fields, "rejected");
    shape found = find_shape(row->fields, opts, false);
    row->fields = only_keys(cx, row->fields, SN_NAMES(found.answer, found.prompt));
    json_t *messages = found.kind == MESSAGES ? json_object_get(row->fields, found.answer) : NULL;
    for (size_t i = 0; i < json_array_size(messages); i++)
        json_array_set(messages, i,
                       only_keys(cx, json_array_get(messages, i), SN_NAMES("role", "content")));
}
