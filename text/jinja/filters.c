/* Jinja's filters, as in `x | trim`. */
#include "text/jinja/value.h"

#include <string.h>

/* Strings */

/* Several are a method of the value as a string. */
static jinja_value as_method(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_call method = *call;
    if (strcmp(call->name, "trim") == 0)
        method.name = "strip";
    return sn_jinja_call_method(j, jinja_of_text(sn_jinja_str(j, value)), &method);
}

static jinja_value string(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_value text = jinja_of_text(sn_jinja_str(j, value));
    if (strcmp(call->name, "safe") == 0 || value.variety == JINJA_MARKUP)
        text.variety = JINJA_MARKUP;
    return text;
}

static jinja_value to_json(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_value args[] = {jinja_none(), jinja_none(), jinja_none(), jinja_none()};
    sn_jinja_bind(j, call, SN_NAMES("ensure_ascii", "indent", "separators", "sort_keys"), args);
    jinja_json_style style = {.only_ascii = sn_jinja_truth(args[0]),
                              .indent = args[1],
                              .sorts_keys = sn_jinja_truth(args[3])};
    if (style.indent.kind != JINJA_NONE && style.indent.kind != JINJA_TEXT)
        style.indent = sn_jinja_operate(j, "*", sn_jinja_string(j, " "), style.indent);

    jinja_value separators = args[2];
    if (separators.kind == JINJA_NONE) {
        style.comma = sn_jinja_string(j, style.indent.kind == JINJA_NONE ? ", " : ",").text;
        style.colon = sn_jinja_string(j, ": ").text;
    } else {
        style.comma = sn_jinja_str(j, sn_jinja_item(j, separators, jinja_int(0)));
        style.colon = sn_jinja_str(j, sn_jinja_item(j, separators, jinja_int(1)));
    }
    return sn_jinja_to_json(j, value, &style);
}

/* Any value */

static jinja_value or_default(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_value args[] = {jinja_of_text((jinja_text){0}), jinja_bool(false)};
    sn_jinja_bind(j, call, SN_NAMES("default_value", "boolean"), args);
    bool is_lacking =
        value.kind == JINJA_UNDEFINED || (sn_jinja_truth(args[1]) && !sn_jinja_truth(value));
    return is_lacking ? args[0] : value;
}

static jinja_value integer(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_value fallback = jinja_int(0);
    sn_jinja_bind(j, call, SN_NAMES("default"), &fallback);
    if (jinja_is_whole(value))
        return jinja_int(value.integer);
    double real;
    jinja_value digits = as_method(j, value, &(jinja_call){.name = "strip"});
    bool is_number = sn_ok(j->cx) && sn_parse_real(sn_jinja_utf8(j, digits.text), &real);
    return is_number && real > -0x1p53 && real < 0x1p53 ? jinja_int((int64_t)real) : fallback;
}

/* Sequences */

static jinja_value length(jinja *j, jinja_value value, const jinja_call *call)
{
    (void)call;
    if (value.kind == JINJA_TEXT)
        return jinja_int(value.text.count);
    bool has_items =
        value.kind == JINJA_LIST || value.kind == JINJA_DICT || value.kind == JINJA_UNDEFINED;
    if (!has_items || value.variety == JINJA_GENERATOR)
        return sn_jinja_fail(j, "%s has no length", sn_jinja_describe(j, value));
    return jinja_int(sn_jinja_items(j, value).count);
}

static jinja_value list(jinja *j, jinja_value value, const jinja_call *call)
{
    (void)call;
    return jinja_of_list(sn_jinja_items(j, value), JINJA_PLAIN);
}

static jinja_value first_or_last(jinja *j, jinja_value value, const jinja_call *call)
{
    return sn_jinja_item(j, list(j, value, call),
                         jinja_int(strcmp(call->name, "first") == 0 ? 0 : -1));
}

static jinja_value reverse(jinja *j, jinja_value value, const jinja_call *call)
{
    bool is_text = value.kind == JINJA_TEXT;
    jinja_value reversed = sn_jinja_slice(j, is_text ? value : list(j, value, call), jinja_none(),
                                          jinja_none(), jinja_int(-1));
    if (reversed.kind == JINJA_LIST)
        reversed.variety = JINJA_GENERATOR;
    return reversed;
}

static jinja_value pairs(jinja *j, jinja_value value, const jinja_call *call)
{
    (void)call;
    if (value.kind == JINJA_UNDEFINED)
        return jinja_of_list((jinja_list){0}, JINJA_GENERATOR);
    if (value.kind != JINJA_DICT)
        return sn_jinja_fail(j, "\"items\" takes a dict, and not %s", sn_jinja_describe(j, value));
    return jinja_of_list(sn_jinja_pairs(j, value.dict), JINJA_GENERATOR);
}

/* `path` is a key, or several with dots between. */
static jinja_value follow(jinja *j, jinja_value value, jinja_value path)
{
    if (path.kind != JINJA_TEXT)
        return sn_jinja_item(j, value, path);
    int64_t start = 0;
    for (int64_t end = 0; end <= path.text.count && sn_jinja_spend(j, 1); end++) {
        if (end < path.text.count && jinja_code(path.text.at[end]) != '.')
            continue;
        jinja_value key = jinja_of_text(jinja_part(path.text, start, end));
        int64_t index;
        if (value.kind == JINJA_LIST && sn_parse_int(sn_jinja_utf8(j, key.text), &index))
            key = jinja_int(index);
        value = sn_jinja_item(j, value, key);
        start = end + 1;
    }
    return value;
}

static jinja_list attributes_of(jinja *j, jinja_list items, jinja_value path, jinja_value fallback)
{
    jinja_list attributes = {0};
    for (int64_t i = 0; i < items.count && sn_ok(j->cx); i++) {
        jinja_value attribute = follow(j, items.at[i], path);
        bool falls_back = attribute.kind == JINJA_UNDEFINED && fallback.kind != JINJA_NONE;
        sn_jinja_append(j, &attributes, falls_back ? fallback : attribute);
    }
    return attributes;
}

static jinja_value join(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_value args[] = {jinja_undefined("d"), jinja_none()};
    sn_jinja_bind(j, call, SN_NAMES("d", "attribute"), args);
    jinja_list items = sn_jinja_items(j, value);
    if (args[1].kind != JINJA_NONE)
        items = attributes_of(j, items, args[1], jinja_none());
    return sn_jinja_join(j, items, sn_jinja_str(j, args[0]));
}

/* Filters that call another filter or a test for each item. They take none for no items. */

static jinja_list items_if_any(jinja *j, jinja_value value)
{
    return sn_jinja_truth(value) ? sn_jinja_items(j, value) : (jinja_list){0};
}

/* The call that is named by the argument at `place`, with those after it. */
static jinja_call inner_call(jinja *j, const jinja_call *call, int64_t place)
{
    int64_t rest = call->values.count - place - 1;
    return (jinja_call){.name = sn_jinja_utf8(j, sn_jinja_str(j, call->values.at[place])),
                        .values = {.at = call->values.at + place + 1, .count = rest},
                        .keywords = call->keywords + place + 1};
}

static jinja_value map(jinja *j, jinja_value value, const jinja_call *call)
{
    jinja_list items = items_if_any(j, value);
    if (call->values.count == 0 || call->keywords[0]) {
        jinja_value args[] = {jinja_none(), jinja_none()};
        sn_jinja_bind(j, call, SN_NAMES("attribute", "default"), args);
        return jinja_of_list(attributes_of(j, items, args[0], args[1]), JINJA_GENERATOR);
    }
    jinja_call filter = inner_call(j, call, 0);
    jinja_list results = {0};
    for (int64_t i = 0; i < items.count && sn_jinja_descend(j); i++) {
        sn_jinja_append(j, &results, sn_jinja_filter(j, items.at[i], &filter));
        j->depth--;
    }
    return jinja_of_list(results, JINJA_GENERATOR);
}

/* select, reject, selectattr and rejectattr */
static jinja_value choose(jinja *j, jinja_value value, const jinja_call *call)
{
    bool by_attribute = sn_ends_with(call->name, "attr");
    int64_t test_place = by_attribute ? 1 : 0;
    if (call->values.count < test_place)
        return sn_jinja_fail(j, "\"%s\" needs the name of an attribute", call->name);
    bool has_test = call->values.count > test_place;
    jinja_call test = has_test ? inner_call(j, call, test_place) : (jinja_call){0};

    jinja_list items = items_if_any(j, value);
    jinja_list chosen = {0};
    for (int64_t i = 0; i < items.count && sn_jinja_spend(j, 1); i++) {
        jinja_value tested =
            by_attribute ? follow(j, items.at[i], call->values.at[0]) : items.at[i];
        bool passes = has_test ? sn_jinja_test(j, tested, &test) : sn_jinja_truth(tested);
        if (passes == sn_starts_with(call->name, "select"))
            sn_jinja_append(j, &chosen, items.at[i]);
    }
    return jinja_of_list(chosen, JINJA_GENERATOR);
}

jinja_value sn_jinja_filter(jinja *j, jinja_value value, const jinja_call *call)
{
    static const struct {
        const char *name;
        jinja_value (*run)(jinja *j, jinja_value value, const jinja_call *call);
    } filters[] = {
        {.name = "capitalize", .run = as_method},
        {.name = "count", .run = length},
        {.name = "d", .run = or_default},
        {.name = "default", .run = or_default},
        {.name = "first", .run = first_or_last},
        {.name = "int", .run = integer},
        {.name = "items", .run = pairs},
        {.name = "join", .run = join},
        {.name = "last", .run = first_or_last},
        {.name = "length", .run = length},
        {.name = "list", .run = list},
        {.name = "lower", .run = as_method},
        {.name = "map", .run = map},
        {.name = "reject", .run = choose},
        {.name = "rejectattr", .run = choose},
        {.name = "replace", .run = as_method},
        {.name = "reverse", .run = reverse},
        {.name = "safe", .run = string},
        {.name = "select", .run = choose},
        {.name = "selectattr", .run = choose},
        {.name = "string", .run = string},
        {.name = "tojson", .run = to_json},
        {.name = "trim", .run = as_method},
        {.name = "upper", .run = as_method},
    };
    for (int i = 0; i < SN_LENGTH(filters); i++)
        if (strcmp(filters[i].name, call->name) == 0)
            return filters[i].run(j, value, call);
    return sn_jinja_refuse(j, "filter", call->name);
}
