/* The methods of Python's strings and dicts. */
#include "text/jinja/value.h"

#include <string.h>
#include <utf8proc.h>

static bool need_text(jinja *j, const jinja_call *call, jinja_value argument)
{
    if (argument.kind != JINJA_TEXT)
        sn_jinja_fail(j, "\"%s\" takes a string, and not %s", call->name,
                      sn_jinja_describe(j, argument));
    return sn_ok(j->cx);
}

/* How many times at most to split or replace. */
static int64_t limit_of(jinja_value argument)
{
    return jinja_is_whole(argument) && argument.integer >= 0 ? argument.integer : INT64_MAX;
}

/* Strings */

static bool is_stripped(jinja *j, jinja_value characters, const jinja_char *character)
{
    if (characters.kind == JINJA_NONE)
        return sn_jinja_is_space(*character);
    return sn_jinja_find(j, characters.text, (jinja_text){.at = character, .count = 1}, 0) >= 0;
}

static jinja_value strip(jinja *j, jinja_text text, const jinja_call *call)
{
    jinja_value characters = jinja_none();
    sn_jinja_bind(j, call, SN_NAMES("chars"), &characters);
    if (characters.kind != JINJA_NONE && !need_text(j, call, characters))
        return characters;
    bool on_left = strcmp(call->name, "rstrip") != 0;
    bool on_right = strcmp(call->name, "lstrip") != 0;
    int64_t start = 0;
    int64_t end = text.count;
    while (on_left && start < end && is_stripped(j, characters, &text.at[start]))
        start++;
    while (on_right && start < end && is_stripped(j, characters, &text.at[end - 1]))
        end--;
    sn_jinja_spend(j, text.count - (end - start));
    return jinja_of_text(jinja_part(text, start, end));
}

static jinja_list split_at_space(jinja *j, jinja_text text, int64_t most_cuts)
{
    jinja_list words = {0};
    int64_t start = 0;
    while (sn_ok(j->cx)) {
        while (start < text.count && sn_jinja_is_space(text.at[start]))
            start++;
        if (start == text.count)
            break;
        int64_t end = words.count == most_cuts ? text.count : start;
        while (end < text.count && !sn_jinja_is_space(text.at[end]))
            end++;
        sn_jinja_append(j, &words, jinja_of_text(jinja_part(text, start, end)));
        start = end;
    }
    sn_jinja_spend_on_text(j, text.count);
    return words;
}

static jinja_list split_at(jinja *j, jinja_text text, jinja_text separator, int64_t most_cuts)
{
    jinja_list parts = {0};
    if (separator.count == 0)
        sn_jinja_fail(j, "an empty string cannot be searched for here");
    int64_t start = 0;
    while (parts.count < most_cuts && sn_ok(j->cx)) {
        int64_t found = sn_jinja_find(j, text, separator, start);
        if (found < 0)
            break;
        sn_jinja_append(j, &parts, jinja_of_text(jinja_part(text, start, found)));
        start = found + separator.count;
    }
    sn_jinja_append(j, &parts, jinja_of_text(jinja_part(text, start, text.count)));
    return parts;
}

static jinja_value split(jinja *j, jinja_text text, const jinja_call *call)
{
    jinja_value args[] = {jinja_none(), jinja_none()};
    sn_jinja_bind(j, call, SN_NAMES("sep", "maxsplit"), args);
    if (args[0].kind == JINJA_NONE)
        return jinja_of_list(split_at_space(j, text, limit_of(args[1])), JINJA_PLAIN);
    if (!need_text(j, call, args[0]))
        return args[0];
    return jinja_of_list(split_at(j, text, args[0].text, limit_of(args[1])), JINJA_PLAIN);
}

jinja_value sn_jinja_join(jinja *j, jinja_list items, jinja_text between)
{
    jinja_builder out = {0};
    for (int64_t i = 0; i < items.count && sn_jinja_spend(j, 1); i++) {
        if (i > 0)
            sn_jinja_put(j, &out, between);
        sn_jinja_put(j, &out, sn_jinja_str(j, items.at[i]));
    }
    return sn_jinja_built(out);
}

static jinja_value join(jinja *j, jinja_text text, const jinja_call *call)
{
    jinja_value items = jinja_none();
    sn_jinja_bind(j, call, SN_NAMES("iterable"), &items);
    return sn_jinja_join(j, sn_jinja_items(j, items), text);
}

static jinja_value replace(jinja *j, jinja_text text, const jinja_call *call)
{
    jinja_value args[] = {jinja_none(), jinja_none(), jinja_none()};
    sn_jinja_bind(j, call, SN_NAMES("old", "new", "count"), args);
    if (!need_text(j, call, args[0]) || !need_text(j, call, args[1]))
        return args[0];
    return sn_jinja_join(j, split_at(j, text, args[0].text, limit_of(args[2])), args[1].text);
}

/* startswith() and endswith(), which also take a tuple of strings. */
static jinja_value has_affix(jinja *j, jinja_text text, const jinja_call *call)
{
    jinja_value given = jinja_none();
    sn_jinja_bind(j, call, SN_NAMES("affix"), &given);
    jinja_list affixes =
        given.variety == JINJA_TUPLE ? given.list : (jinja_list){.at = &given, .count = 1};
    for (int64_t i = 0; i < affixes.count && need_text(j, call, affixes.at[i]); i++) {
        jinja_text affix = affixes.at[i].text;
        if (!sn_jinja_spend(j, 1) || affix.count > text.count)
            continue;
        int64_t start = strcmp(call->name, "endswith") == 0 ? text.count - affix.count : 0;
        if (sn_jinja_compare_texts(j, jinja_part(text, start, start + affix.count), affix) == 0)
            return jinja_bool(true);
    }
    return jinja_bool(false);
}

/* find() and count() */
static jinja_value search(jinja *j, jinja_text text, const jinja_call *call)
{
    jinja_value part = jinja_none();
    sn_jinja_bind(j, call, SN_NAMES("sub"), &part);
    if (!need_text(j, call, part))
        return part;
    if (strcmp(call->name, "find") == 0)
        return jinja_int(sn_jinja_find(j, text, part.text, 0));
    return jinja_int(split_at(j, text, part.text, INT64_MAX).count - 1);
}

static bool is_letter(int32_t code)
{
    return utf8proc_tolower(code) != utf8proc_toupper(code);
}

/* lower(), upper(), capitalize() and title(). A letter always stays one letter. */
static jinja_value change_case(jinja *j, jinja_text text, const jinja_call *call)
{
    sn_jinja_bind(j, call, SN_NAMES(NULL), NULL);
    bool raises_all = strcmp(call->name, "upper") == 0;
    bool raises_words = strcmp(call->name, "title") == 0;
    bool raises_next = strcmp(call->name, "lower") != 0;
    jinja_builder out = {0};
    for (int64_t i = 0; i < text.count && sn_jinja_spend(j, 1); i++) {
        int32_t code = jinja_code(text.at[i]);
        int32_t changed = raises_next ? utf8proc_toupper(code) : utf8proc_tolower(code);
        sn_jinja_put_char(j, &out, changed | (text.at[i] & JINJA_WORDS));
        raises_next = raises_all || (raises_words && !is_letter(code));
    }
    return sn_jinja_built(out);
}

static jinja_value call_on_text(jinja *j, jinja_text text, const jinja_call *call)
{
    static const struct {
        const char *name;
        jinja_value (*run)(jinja *j, jinja_text text, const jinja_call *call);
    } methods[] = {
        {.name = "capitalize", .run = change_case},
        {.name = "count", .run = search},
        {.name = "endswith", .run = has_affix},
        {.name = "find", .run = search},
        {.name = "join", .run = join},
        {.name = "lower", .run = change_case},
        {.name = "lstrip", .run = strip},
        {.name = "replace", .run = replace},
        {.name = "rstrip", .run = strip},
        {.name = "split", .run = split},
        {.name = "startswith", .run = has_affix},
        {.name = "strip", .run = strip},
        {.name = "title", .run = change_case},
        {.name = "upper", .run = change_case},
    };
    for (int i = 0; i < SN_LENGTH(methods); i++)
        if (strcmp(methods[i].name, call->name) == 0)
            return methods[i].run(j, text, call);
    return sn_jinja_refuse(j, "method", call->name);
}

/* Dicts */

static jinja_value get(jinja *j, const jinja_dict *dict, const jinja_call *call)
{
    jinja_value args[] = {jinja_none(), jinja_none()};
    sn_jinja_bind(j, call, SN_NAMES("key", "default"), args);
    const jinja_value *entry = sn_jinja_entry(j, dict, args[0]);
    return entry ? *entry : args[1];
}

static jinja_value call_on_dict(jinja *j, const jinja_dict *dict, const jinja_call *call)
{
    if (strcmp(call->name, "get") == 0)
        return get(j, dict, call);
    if (strcmp(call->name, "items") == 0)
        return jinja_of_list(sn_jinja_pairs(j, dict), JINJA_PLAIN);
    if (strcmp(call->name, "keys") == 0)
        return jinja_of_list(dict->keys, JINJA_PLAIN);
    if (strcmp(call->name, "values") == 0)
        return jinja_of_list(dict->values, JINJA_PLAIN);
    return sn_jinja_refuse(j, "method", call->name);
}

jinja_value sn_jinja_call_method(jinja *j, jinja_value self, const jinja_call *call)
{
    if (self.kind == JINJA_TEXT)
        return call_on_text(j, self.text, call);
    if (self.kind == JINJA_DICT)
        return call_on_dict(j, self.dict, call);
    if (self.kind == JINJA_LIST || self.kind == JINJA_LOOP)
        return sn_jinja_refuse(j, "method", call->name);
    return sn_jinja_fail(j, "%s has no method \"%.80s\"", sn_jinja_describe(j, self), call->name);
}
