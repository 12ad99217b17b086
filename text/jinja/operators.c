/* Arithmetic, comparisons, `in` and `~`. */
#include "text/jinja/value.h"

#include <math.h>
#include <string.h>

static bool is(const char *symbol, const char *other)
{
    return strcmp(symbol, other) == 0;
}

static jinja_value mismatch(jinja *j, const char *symbol, jinja_value left, jinja_value right)
{
    return sn_jinja_fail(j, "\"%s\" cannot take %s and %s", symbol, sn_jinja_describe(j, left),
                         sn_jinja_describe(j, right));
}

/* Arithmetic */

/* Python rounds a quotient down, so a remainder has the divisor's sign. */
static jinja_value divide_integers(const char *symbol, int64_t a, int64_t b)
{
    int64_t quotient = a / b;
    int64_t remainder = a % b;
    if (remainder != 0 && (remainder < 0) != (b < 0)) {
        quotient--;
        remainder += b;
    }
    return jinja_int(is(symbol, "%") ? remainder : quotient);
}

static jinja_value on_integers(jinja *j, const char *symbol, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflows;
    if (is(symbol, "+"))
        overflows = __builtin_add_overflow(a, b, &result);
    else if (is(symbol, "-"))
        overflows = __builtin_sub_overflow(a, b, &result);
    else if (is(symbol, "*"))
        overflows = __builtin_mul_overflow(a, b, &result);
    else if (a == INT64_MIN && b == -1)
        overflows = true;
    else
        return divide_integers(symbol, a, b);
    return overflows ? sn_jinja_fail(j, "an integer is beyond 64 bits") : jinja_int(result);
}

static jinja_value on_reals(const char *symbol, double a, double b)
{
    if (is(symbol, "+"))
        return jinja_real(a + b);
    if (is(symbol, "-"))
        return jinja_real(a - b);
    if (is(symbol, "*"))
        return jinja_real(a * b);
    if (is(symbol, "/"))
        return jinja_real(a / b);
    double remainder = fmod(a, b);
    if (remainder != 0 && (remainder < 0) != (b < 0))
        remainder += b;
    return jinja_real(is(symbol, "%") ? remainder : round((a - remainder) / b));
}

static jinja_value on_numbers(jinja *j, const char *symbol, jinja_value left, jinja_value right)
{
    bool divides = symbol[0] == '/' || symbol[0] == '%';
    if (divides && jinja_number(right) == 0)
        return sn_jinja_fail(j, "it divides by zero");
    if (jinja_is_whole(left) && jinja_is_whole(right) && !is(symbol, "/"))
        return on_integers(j, symbol, left.integer, right.integer);
    return on_reals(symbol, jinja_number(left), jinja_number(right));
}

static jinja_value join_texts(jinja *j, jinja_text left, jinja_text right)
{
    jinja_builder out = {0};
    sn_jinja_put(j, &out, left);
    sn_jinja_put(j, &out, right);
    return sn_jinja_built(out);
}

static jinja_value join_lists(jinja *j, jinja_value left, jinja_value right)
{
    jinja_list all = {0};
    for (int64_t i = 0; i < left.list.count; i++)
        sn_jinja_append(j, &all, left.list.at[i]);
    for (int64_t i = 0; i < right.list.count; i++)
        sn_jinja_append(j, &all, right.list.at[i]);
    return jinja_of_list(all, left.variety);
}

static jinja_value repeat(jinja *j, jinja_text text, int64_t times)
{
    jinja_builder out = {0};
    for (int64_t i = 0; i < times && sn_jinja_spend(j, 1); i++)
        sn_jinja_put(j, &out, text);
    return sn_jinja_built(out);
}

static jinja_value compute(jinja *j, const char *symbol, jinja_value left, jinja_value right)
{
    if (jinja_is_number(left) && jinja_is_number(right))
        return on_numbers(j, symbol, left, right);
    if (left.variety == JINJA_MARKUP || right.variety == JINJA_MARKUP)
        return sn_jinja_refuse(j, "operator on a safe string", symbol);
    if (is(symbol, "+") && left.kind == JINJA_TEXT && right.kind == JINJA_TEXT)
        return join_texts(j, left.text, right.text);
    if (is(symbol, "+") && left.kind == JINJA_LIST && right.kind == JINJA_LIST)
        return join_lists(j, left, right);
    if (is(symbol, "*") && left.kind == JINJA_TEXT && jinja_is_whole(right))
        return repeat(j, left.text, right.integer);
    if (is(symbol, "%") && left.kind == JINJA_TEXT)
        return sn_jinja_refuse(j, "formatting operator", symbol);
    return mismatch(j, symbol, left, right);
}

/* Comparisons */

static jinja_value compare(jinja *j, const char *symbol, jinja_value left, jinja_value right)
{
    double a = 0;
    double b = 0;
    if (jinja_is_number(left) && jinja_is_number(right)) {
        a = jinja_number(left);
        b = jinja_number(right);
    } else if (left.kind == JINJA_TEXT && right.kind == JINJA_TEXT) {
        a = sn_jinja_compare_texts(j, left.text, right.text);
    } else {
        return mismatch(j, symbol, left, right);
    }
    if (a == b)
        return jinja_bool(symbol[1] == '=');
    return jinja_bool(symbol[0] == '<' ? a < b : a > b);
}

static bool contains(jinja *j, jinja_value whole, jinja_value part)
{
    if (whole.kind == JINJA_TEXT && part.kind == JINJA_TEXT)
        return sn_jinja_find(j, whole.text, part.text, 0) >= 0;
    if (whole.kind == JINJA_TEXT)
        mismatch(j, "in", part, whole);
    jinja_list items = sn_jinja_items(j, whole);
    for (int64_t i = 0; i < items.count && sn_ok(j->cx); i++)
        if (sn_jinja_equal(j, items.at[i], part))
            return true;
    return false;
}

jinja_value sn_jinja_operate(jinja *j, const char *symbol, jinja_value left, jinja_value right)
{
    if (is(symbol, "=="))
        return jinja_bool(sn_jinja_equal(j, left, right));
    if (is(symbol, "!="))
        return jinja_bool(!sn_jinja_equal(j, left, right));
    if (is(symbol, "in"))
        return jinja_bool(contains(j, right, left));
    if (is(symbol, "not in"))
        return jinja_bool(!contains(j, right, left));
    if (is(symbol, "~"))
        return join_texts(j, sn_jinja_str(j, left), sn_jinja_str(j, right));
    if (symbol[0] == '<' || symbol[0] == '>')
        return compare(j, symbol, left, right);
    return compute(j, symbol, left, right);
}
