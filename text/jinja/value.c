/* Lists and dicts, values from JSON, and what Python asks of any value: its truth, its equality
 * and its items. */
#include "text/jinja/value.h"

#include <string.h>

const char *sn_jinja_describe(jinja *j, jinja_value value)
{
    static const char *const kinds[] = {
        [JINJA_NONE] = "none",      [JINJA_BOOL] = "a boolean",
        [JINJA_INT] = "an integer", [JINJA_REAL] = "a float",
        [JINJA_TEXT] = "a string",  [JINJA_LIST] = "a list",
        [JINJA_DICT] = "a dict",    [JINJA_NAMESPACE] = "a namespace",
        [JINJA_LOOP] = "a loop",    [JINJA_FUNCTION] = "a function",
        [JINJA_MACRO] = "a macro",
    };
    if (value.kind == JINJA_UNDEFINED)
        return sn_format(j->cx, "the undefined \"%.80s\"", value.name);
    return value.variety == JINJA_GENERATOR ? "a generator" : kinds[value.kind];
}

/* Lists and dicts */

void sn_jinja_append(jinja *j, jinja_list *list, jinja_value item)
{
    if (!sn_jinja_spend(j, 1))
        return;
    if (list->count == list->capacity) {
        int64_t capacity = sn_imax(2 * list->count, 2);
        jinja_value *larger = sn_jinja_alloc(j, capacity, sizeof *larger);
        if (!larger)
            return;
        if (list->count > 0)
            memcpy(larger, list->at, (size_t)list->count * sizeof *larger);
        list->at = larger;
        list->capacity = capacity;
    }
    list->at[list->count] = item;
    list->count++;
}

jinja_value sn_jinja_new_dict(jinja *j, jinja_kind kind)
{
    jinja_dict *dict = sn_jinja_alloc(j, 1, sizeof *dict);
    return dict ? (jinja_value){.kind = kind, .dict = dict} : jinja_undefined("");
}

jinja_value *sn_jinja_entry(jinja *j, const jinja_dict *dict, jinja_value key)
{
    for (int64_t i = 0; i < dict->values.count && sn_ok(j->cx); i++)
        if (sn_jinja_equal(j, dict->keys.at[i], key))
            return &dict->values.at[i];
    return NULL;
}

/* If it fails halfway, the dict has no more values than keys. */
static void add_entry(jinja *j, jinja_value dict, jinja_value key, jinja_value value)
{
    if (!sn_ok(j->cx))
        return;
    sn_jinja_append(j, &dict.dict->keys, key);
    sn_jinja_append(j, &dict.dict->values, value);
}

void sn_jinja_set(jinja *j, jinja_value dict, jinja_value key, jinja_value value)
{
    jinja_value *entry = sn_ok(j->cx) ? sn_jinja_entry(j, dict.dict, key) : NULL;
    if (entry)
        *entry = value;
    else
        add_entry(j, dict, key, value);
}

jinja_list sn_jinja_pairs(jinja *j, const jinja_dict *dict)
{
    jinja_list pairs = {0};
    for (int64_t i = 0; i < dict->values.count; i++) {
        jinja_list pair = {0};
        sn_jinja_append(j, &pair, dict->keys.at[i]);
        sn_jinja_append(j, &pair, dict->values.at[i]);
        sn_jinja_append(j, &pairs, jinja_of_list(pair, JINJA_TUPLE));
    }
    return pairs;
}

/* From JSON */

static jinja_value text_of(jinja *j, const char *bytes, size_t count, int32_t origin)
{
    jinja_builder out = {0};
    sn_jinja_put_bytes(j, &out, bytes, (int64_t)count, origin);
    return sn_jinja_built(out);
}

static jinja_value of_container(jinja *j, const json_t *json, int32_t origin)
{
    if (json_is_array(json)) {
        jinja_list list = {0};
        for (size_t i = 0; i < json_array_size(json); i++)
            sn_jinja_append(j, &list, sn_jinja_of_json(j, json_array_get(json, i), origin));
        return jinja_of_list(list, JINJA_PLAIN);
    }
    jinja_value dict = sn_jinja_new_dict(j, JINJA_DICT);
    json_t *object = (json_t *)json;
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *key = json_object_iter_key(at);
        jinja_value value = sn_jinja_of_json(j, json_object_iter_value(at), origin);
        add_entry(j, dict, text_of(j, key, strlen(key), origin), value);
    }
    return dict;
}

jinja_value sn_jinja_of_json(jinja *j, const json_t *json, int32_t origin)
{
    if (!json || json_is_null(json))
        return jinja_none();
    if (json_is_boolean(json))
        return jinja_bool(json_is_true(json));
    if (json_is_integer(json))
        return jinja_int(json_integer_value(json));
    if (json_is_real(json))
        return jinja_real(json_real_value(json));
    if (json_is_string(json))
        return text_of(j, json_string_value(json), json_string_length(json), origin);
    if (!sn_jinja_descend(j))
        return jinja_none();
    jinja_value container = of_container(j, json, origin);
    j->depth--;
    return container;
}

/* Any value */

bool sn_jinja_truth(jinja_value value)
{
    switch (value.kind) {
    case JINJA_UNDEFINED:
    case JINJA_NONE: return false;
    case JINJA_BOOL:
    case JINJA_INT:
    case JINJA_REAL: return jinja_number(value) != 0;
    case JINJA_TEXT: return value.text.count > 0;
    case JINJA_LIST: return value.list.count > 0 || value.variety == JINJA_GENERATOR;
    case JINJA_DICT: return value.dict->values.count > 0;
    default: return true;
    }
}

static bool same_lists(jinja *j, jinja_list a, jinja_list b)
{
    if (a.count != b.count)
        return false;
    for (int64_t i = 0; i < a.count; i++)
        if (!sn_jinja_equal(j, a.at[i], b.at[i]))
            return false;
    return true;
}

static bool same_dicts(jinja *j, const jinja_dict *a, const jinja_dict *b)
{
    if (a->values.count != b->values.count)
        return false;
    for (int64_t i = 0; i < a->values.count; i++) {
        const jinja_value *other = sn_jinja_entry(j, b, a->keys.at[i]);
        if (!other || !sn_jinja_equal(j, a->values.at[i], *other))
            return false;
    }
    return true;
}

static bool same_values(jinja *j, jinja_value a, jinja_value b)
{
    if (jinja_is_whole(a) && jinja_is_whole(b))
        return a.integer == b.integer;
    if (jinja_is_number(a) && jinja_is_number(b))
        return jinja_number(a) == jinja_number(b);
    if (a.kind != b.kind)
        return false;
    switch (a.kind) {
    case JINJA_UNDEFINED:
    case JINJA_NONE: return true;
    case JINJA_TEXT:
        return a.text.count == b.text.count && sn_jinja_compare_texts(j, a.text, b.text) == 0;
    case JINJA_LIST: return a.variety == b.variety && same_lists(j, a.list, b.list);
    case JINJA_DICT: return same_dicts(j, a.dict, b.dict);
    case JINJA_NAMESPACE: return a.dict == b.dict;
    default: return false;
    }
}

bool sn_jinja_equal(jinja *j, jinja_value a, jinja_value b)
{
    if (!sn_jinja_descend(j))
        return false;
    bool same = same_values(j, a, b);
    j->depth--;
    return same;
}

jinja_list sn_jinja_items(jinja *j, jinja_value value)
{
    jinja_list items = {0};
    switch (value.kind) {
    case JINJA_UNDEFINED: break;
    case JINJA_LIST: return value.list;
    case JINJA_DICT: return value.dict->keys;
    case JINJA_TEXT:
        for (int64_t i = 0; i < value.text.count && sn_ok(j->cx); i++)
            sn_jinja_append(j, &items, jinja_of_text(jinja_part(value.text, i, i + 1)));
        break;
    default: sn_jinja_fail(j, "%s has no items to go through", sn_jinja_describe(j, value));
    }
    return items;
}
