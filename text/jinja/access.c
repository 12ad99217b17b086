/* Attributes, items and slices. As in Jinja, one that a value lacks is undefined, but asking an
 * undefined value for any is an error. */
#include "text/jinja/value.h"

#include <string.h>

static jinja_value loop_attribute(jinja *j, jinja_value loop, const char *name)
{
    const jinja_list *items = loop.loop.items;
    int64_t index = loop.loop.index;
    int64_t left = items->count - 1 - index;
    const struct {
        const char *name;
        jinja_value value;
    } attributes[] = {
        {.name = "index0", .value = jinja_int(index)},
        {.name = "index", .value = jinja_int(index + 1)},
        {.name = "revindex0", .value = jinja_int(left)},
        {.name = "revindex", .value = jinja_int(left + 1)},
        {.name = "length", .value = jinja_int(items->count)},
        {.name = "first", .value = jinja_bool(index == 0)},
        {.name = "last", .value = jinja_bool(left == 0)},
        {.name = "previtem", .value = index > 0 ? items->at[index - 1] : jinja_undefined(name)},
        {.name = "nextitem", .value = left > 0 ? items->at[index + 1] : jinja_undefined(name)},
    };
    for (int i = 0; i < SN_LENGTH(attributes); i++)
        if (strcmp(attributes[i].name, name) == 0)
            return attributes[i].value;
    return sn_jinja_refuse(j, "attribute of a loop", name);
}

static jinja_value named_entry(jinja *j, const jinja_dict *dict, const char *name)
{
    sn_jinja_spend(j, dict->values.count);
    for (int64_t i = 0; i < dict->values.count; i++) {
        jinja_value key = dict->keys.at[i];
        if (key.kind == JINJA_TEXT && sn_jinja_text_is(key.text, name))
            return dict->values.at[i];
    }
    return jinja_undefined(name);
}

jinja_value sn_jinja_attribute(jinja *j, jinja_value value, const char *name)
{
    bool is_method = sn_name_index(SN_NAMES("items", "keys", "values", "get"), name) >= 0;
    if (value.kind == JINJA_DICT && is_method) /* it hides a key of that name */
        return (jinja_value){.kind = JINJA_FUNCTION, .name = name};
    if (value.kind == JINJA_DICT || value.kind == JINJA_NAMESPACE)
        return named_entry(j, value.dict, name);
    if (value.kind == JINJA_LOOP)
        return loop_attribute(j, value, name);
    if (value.kind == JINJA_UNDEFINED)
        return sn_jinja_fail(j, "%s has no \"%.80s\"", sn_jinja_describe(j, value), name);
    return jinja_undefined(name);
}

static bool is_sequence(jinja_value value)
{
    return value.kind == JINJA_TEXT ||
           (value.kind == JINJA_LIST && value.variety != JINJA_GENERATOR);
}

static int64_t length_of(jinja_value sequence)
{
    return sequence.kind == JINJA_TEXT ? sequence.text.count : sequence.list.count;
}

static jinja_value element_at(jinja_value sequence, int64_t index)
{
    if (index < 0)
        index += length_of(sequence);
    if (index < 0 || index >= length_of(sequence))
        return jinja_undefined("element");
    if (sequence.kind == JINJA_LIST)
        return sequence.list.at[index];
    return jinja_of_text(jinja_part(sequence.text, index, index + 1));
}

jinja_value sn_jinja_item(jinja *j, jinja_value value, jinja_value key)
{
    if (is_sequence(value) && jinja_is_whole(key))
        return element_at(value, key.integer);
    const jinja_value *entry = value.kind == JINJA_DICT ? sn_jinja_entry(j, value.dict, key) : NULL;
    if (entry)
        return *entry;
    return sn_jinja_attribute(j, value,
                              key.kind == JINJA_TEXT ? sn_jinja_utf8(j, key.text) : "element");
}

/* Slices */

/* Counts a negative bound from the end, and holds it between `low` and `high`. */
static int64_t bound_of(jinja_value bound, int64_t length, int64_t low, int64_t high,
                        int64_t fallback)
{
    if (bound.kind == JINJA_NONE)
        return fallback;
    int64_t index = bound.integer < 0 ? bound.integer + length : bound.integer;
    return sn_imax(low, sn_imin(index, high));
}

static bool is_bound(jinja_value value)
{
    return jinja_is_whole(value) || value.kind == JINJA_NONE;
}

static jinja_value take_elements(jinja *j, jinja_value sequence, int64_t first, int64_t count,
                                 int64_t step)
{
    jinja_list list = {0};
    jinja_builder text = {0};
    for (int64_t i = 0; i < count && sn_ok(j->cx); i++) {
        if (sequence.kind == JINJA_LIST)
            sn_jinja_append(j, &list, sequence.list.at[first + i * step]);
        else
            sn_jinja_put_char(j, &text, sequence.text.at[first + i * step]);
    }
    return sequence.kind == JINJA_LIST ? jinja_of_list(list, sequence.variety)
                                       : sn_jinja_built(text);
}

jinja_value sn_jinja_slice(jinja *j, jinja_value value, jinja_value start, jinja_value stop,
                           jinja_value step)
{
    if (!is_sequence(value))
        return sn_jinja_fail(j, "%s cannot be sliced", sn_jinja_describe(j, value));
    if (!is_bound(start) || !is_bound(stop) || !is_bound(step))
        return sn_jinja_fail(j, "a slice takes only integers");
    int64_t length = length_of(value);
    int64_t stride =
        step.kind == JINJA_NONE ? 1 : sn_imax(-length - 1, sn_imin(step.integer, length + 1));
    if (stride == 0)
        return sn_jinja_fail(j, "a slice's step is 0");
    if (stride < 0) {
        int64_t last = bound_of(start, length, -1, length - 1, length - 1);
        int64_t before = bound_of(stop, length, -1, length - 1, -1);
        return take_elements(j, value, last, sn_ceil_div(last - before, -stride), stride);
    }
    int64_t first = bound_of(start, length, 0, length, 0);
    int64_t end = bound_of(stop, length, 0, length, length);
    if (value.kind == JINJA_TEXT && stride == 1)
        return jinja_of_text(jinja_part(value.text, first, end));
    return take_elements(j, value, first, sn_ceil_div(end - first, stride), stride);
}
