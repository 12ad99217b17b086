/* The functions that a template can call by name, and matching arguments to parameters. */
#include "text/jinja/value.h"

#include <locale.h>
#include <string.h>

#define LONGEST_RANGE 100000 /* as in Jinja's sandbox */

bool sn_jinja_bind(jinja *j, const jinja_call *call, const char *const *parameters,
                   jinja_value *bound)
{
    int64_t count = 0;
    while (parameters[count])
        count++;
    for (int64_t i = 0; i < call->values.count && sn_ok(j->cx); i++) {
        const char *keyword = call->keywords[i];
        int64_t place = keyword ? sn_name_index(parameters, keyword) : i;
        if (place >= 0 && place < count)
            bound[place] = call->values.at[i];
        else if (keyword)
            sn_jinja_refuse(j, sn_format(j->cx, "%.80s argument", call->name), keyword);
        else
            sn_jinja_fail(j, "\"%.80s\" takes at most %s here", call->name,
                          sn_counted(j->cx, count, "argument"));
    }
    return sn_ok(j->cx);
}

static jinja_value raise_exception(jinja *j, const jinja_call *call)
{
    jinja_value message = jinja_undefined("message");
    sn_jinja_bind(j, call, SN_NAMES("message"), &message);
    return sn_jinja_fail(j, "it refuses this chat: %s", sn_jinja_utf8(j, sn_jinja_str(j, message)));
}

/* In English, whatever the host's locale. */
static jinja_value strftime_now(jinja *j, const jinja_call *call)
{
    jinja_value format = jinja_undefined("format");
    sn_jinja_bind(j, call, SN_NAMES("format"), &format);
    locale_t plain = newlocale(LC_TIME_MASK, "C", (locale_t)0);
    if (!plain)
        return sn_jinja_fail(j, "there is no memory for a locale");
    char written[512];
    size_t length = strftime_l(written, sizeof written, sn_jinja_utf8(j, sn_jinja_str(j, format)),
                               &j->now, plain);
    freelocale(plain);
    written[length] = '\0';
    return sn_jinja_string(j, written);
}

static jinja_value range(jinja *j, const jinja_call *call)
{
    jinja_value args[] = {jinja_none(), jinja_none(), jinja_int(1)};
    sn_jinja_bind(j, call, SN_NAMES("start", "stop", "step"), args);
    if (call->values.count == 1) {
        args[1] = args[0];
        args[0] = jinja_int(0);
    }
    for (int i = 0; i < SN_LENGTH(args); i++)
        if (!jinja_is_whole(args[i]) || args[i].integer < INT32_MIN || args[i].integer > INT32_MAX)
            return sn_jinja_fail(j, "a range takes integers of 32 bits");
    int64_t start = args[0].integer;
    int64_t distance = args[1].integer - start;
    int64_t step = args[2].integer;
    if (step == 0)
        return sn_jinja_fail(j, "a range's step is 0");
    int64_t count = step > 0 ? sn_ceil_div(distance, step) : sn_ceil_div(-distance, -step);
    if (count > LONGEST_RANGE)
        return sn_jinja_fail(j, "a range is longer than the limit of %d", LONGEST_RANGE);
    jinja_list numbers = {0};
    for (int64_t i = 0; i < count; i++)
        sn_jinja_append(j, &numbers, jinja_int(start + i * step));
    return jinja_of_list(numbers, JINJA_PLAIN);
}

static jinja_value of_keywords(jinja *j, const jinja_call *call, jinja_kind kind)
{
    jinja_value dict = sn_jinja_new_dict(j, kind);
    for (int64_t i = 0; i < call->values.count; i++) {
        if (!call->keywords[i])
            return sn_jinja_refuse(j, "positional argument of", call->name);
        sn_jinja_set(j, dict, sn_jinja_string(j, call->keywords[i]), call->values.at[i]);
    }
    return dict;
}

static jinja_value new_namespace(jinja *j, const jinja_call *call)
{
    return of_keywords(j, call, JINJA_NAMESPACE);
}

static jinja_value new_dict(jinja *j, const jinja_call *call)
{
    return of_keywords(j, call, JINJA_DICT);
}

typedef struct function {
    const char *name;
    jinja_value (*run)(jinja *j, const jinja_call *call);
} function;

static const function *find_function(const char *name)
{
    static const function functions[] = {
        {.name = "dict", .run = new_dict},
        {.name = "namespace", .run = new_namespace},
        {.name = "raise_exception", .run = raise_exception},
        {.name = "range", .run = range},
        {.name = "strftime_now", .run = strftime_now},
    };
    for (int i = 0; i < SN_LENGTH(functions); i++)
        if (strcmp(functions[i].name, name) == 0)
            return &functions[i];
    return NULL;
}

bool sn_jinja_is_function(const char *name)
{
    return find_function(name) != NULL;
}

jinja_value sn_jinja_call_function(jinja *j, const jinja_call *call)
{
    const function *found = find_function(call->name);
    return found ? found->run(j, call) : sn_jinja_refuse(j, "function", call->name);
}
