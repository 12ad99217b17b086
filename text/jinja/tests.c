/* Jinja's tests, as in `x is defined`. */
#include "text/jinja/value.h"

#include <string.h>

#define KIND(name) (1u << JINJA_##name)

/* An undefined value passes for an empty sequence. */
static const struct {
    const char *name;
    unsigned kinds;
} tests_of_kind[] = {
    {.name = "boolean", .kinds = KIND(BOOL)},
    {.name = "defined", .kinds = ~KIND(UNDEFINED)},
    {.name = "float", .kinds = KIND(REAL)},
    {.name = "integer", .kinds = KIND(INT)},
    {.name = "iterable", .kinds = KIND(TEXT) | KIND(LIST) | KIND(DICT) | KIND(UNDEFINED)},
    {.name = "mapping", .kinds = KIND(DICT)},
    {.name = "none", .kinds = KIND(NONE)},
    {.name = "number", .kinds = KIND(BOOL) | KIND(INT) | KIND(REAL)},
    {.name = "sequence", .kinds = KIND(TEXT) | KIND(LIST) | KIND(DICT) | KIND(UNDEFINED)},
    {.name = "string", .kinds = KIND(TEXT)},
    {.name = "undefined", .kinds = KIND(UNDEFINED)},
};

/* Those that are an operator, which may also be given by its symbol. */
static const struct {
    const char *name, *symbol;
} comparisons[] = {
    {.name = "eq", .symbol = "=="}, {.name = "equalto", .symbol = "=="},
    {.name = "ne", .symbol = "!="}, {.name = "in", .symbol = "in"},
    {.name = "lt", .symbol = "<"},  {.name = "le", .symbol = "<="},
    {.name = "gt", .symbol = ">"},  {.name = "ge", .symbol = ">="},
};

static bool compare(jinja *j, const char *symbol, jinja_value value, const jinja_call *call)
{
    jinja_value other = jinja_undefined("other");
    sn_jinja_bind(j, call, SN_NAMES("other"), &other);
    return sn_jinja_truth(sn_jinja_operate(j, symbol, value, other));
}

bool sn_jinja_test(jinja *j, jinja_value value, const jinja_call *call)
{
    const char *name = call->name;
    for (int i = 0; i < SN_LENGTH(comparisons); i++)
        if (strcmp(comparisons[i].name, name) == 0 || strcmp(comparisons[i].symbol, name) == 0)
            return compare(j, comparisons[i].symbol, value, call);
    for (int i = 0; i < SN_LENGTH(tests_of_kind); i++)
        if (strcmp(tests_of_kind[i].name, name) == 0)
            return sn_jinja_bind(j, call, SN_NAMES(NULL), NULL) &&
                   (tests_of_kind[i].kinds >> value.kind & 1) != 0;
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
        return value.kind == JINJA_BOOL && sn_jinja_truth(value) == (strcmp(name, "true") == 0);
    if (strcmp(name, "odd") == 0 || strcmp(name, "even") == 0) {
        jinja_value remainder = sn_jinja_operate(j, "%", value, jinja_int(2));
        return sn_jinja_equal(j, remainder, jinja_int(strcmp(name, "odd") == 0 ? 1 : 0));
    }
    sn_jinja_refuse(j, "test", name);
    return false;
}
