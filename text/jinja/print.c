/* Values as text: as Python's str() and repr() write them, and as its json.dumps() does. */
#include "text/jinja/value.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

#define MOST_DIGITS 17
#define FIRST_ASTRAL 0x10000
#define HIGH_SURROGATES 0xd800
#define LOW_SURROGATES 0xdc00
#define SURROGATE_BITS 10

typedef struct printer {
    jinja *j;
    const jinja_json_style *json; /* or NULL, for repr() */
    jinja_builder out;
    int64_t level;
} printer;

static void put(printer *p, const char *ascii)
{
    sn_jinja_put_string(p->j, &p->out, ascii);
}

/* Numbers */

/* The fewest digits that read back the same, with an exponent if it is large or small. */
static void put_real(printer *p, double value)
{
    if (!isfinite(value)) {
        sn_jinja_fail(p->j, "a number is not finite");
        return;
    }
    char digits[48];
    int decimals = 0;
    for (double read_back; decimals < MOST_DIGITS; decimals++) {
        sn_print(digits, sizeof digits, "%.*e", decimals, value);
        if (sn_parse_real(digits, &read_back) && read_back == value)
            break;
    }
    long exponent = strtol(strchr(digits, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        sn_print(digits, sizeof digits, "%.*f", (int)sn_imax(decimals - exponent, 1), value);
    put(p, digits);
}

static void put_integer(printer *p, int64_t value)
{
    char digits[24];
    sn_print(digits, sizeof digits, "%" PRId64, value);
    put(p, digits);
}

/* Strings */

static bool is_printable(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(code);
    bool is_separator_or_other =
        category >= UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_CN;
    return code == ' ' || !is_separator_or_other;
}

static bool needs_number(const printer *p, int32_t code)
{
    if (!p->json)
        return !is_printable(code);
    return code < ' ' || (p->json->only_ascii && code > '~');
}

static void put_number_escape(printer *p, int32_t code, int32_t origin)
{
    char escape[16];
    int32_t astral = code - FIRST_ASTRAL;
    if (astral >= 0 && p->json)
        sn_print(escape, sizeof escape, "\\u%04x\\u%04x",
                 HIGH_SURROGATES + (astral >> SURROGATE_BITS),
                 LOW_SURROGATES + astral % (1 << SURROGATE_BITS));
    else if (astral >= 0)
        sn_print(escape, sizeof escape, "\\U%08x", code);
    else if (p->json || code > UINT8_MAX)
        sn_print(escape, sizeof escape, "\\u%04x", code);
    else
        sn_print(escape, sizeof escape, "\\x%02x", code);
    sn_jinja_put_bytes(p->j, &p->out, escape, (int64_t)strlen(escape), origin);
}

/* The letter after the backslash that stands for a character, or 0. */
static int32_t escape_letter(const printer *p, int32_t code, int32_t quote)
{
    switch (code) {
    case '\n': return 'n';
    case '\r': return 'r';
    case '\t': return 't';
    case '\b': return p->json ? 'b' : 0;
    case '\f': return p->json ? 'f' : 0;
    default: return code == quote || code == '\\' ? code : 0;
    }
}

static bool has_character(jinja_text text, int32_t code)
{
    for (int64_t i = 0; i < text.count; i++)
        if (jinja_code(text.at[i]) == code)
            return true;
    return false;
}

static void put_quoted(printer *p, jinja_text text)
{
    bool has_double_quotes = p->json || (has_character(text, '\'') && !has_character(text, '"'));
    int32_t quote = has_double_quotes ? '"' : '\'';
    sn_jinja_put_char(p->j, &p->out, quote);
    for (int64_t i = 0; i < text.count && sn_ok(p->j->cx); i++) {
        int32_t code = jinja_code(text.at[i]);
        int32_t origin = text.at[i] & JINJA_WORDS;
        int32_t letter = escape_letter(p, code, quote);
        if (letter != 0) {
            sn_jinja_put_char(p->j, &p->out, '\\' | origin);
            sn_jinja_put_char(p->j, &p->out, letter | origin);
        } else if (needs_number(p, code)) {
            put_number_escape(p, code, origin);
        } else {
            sn_jinja_put_char(p->j, &p->out, text.at[i]);
        }
    }
    sn_jinja_put_char(p->j, &p->out, quote);
}

/* Lists and dicts */

static void put_value(printer *p, jinja_value value);

static void start_line(printer *p)
{
    if (!p->json || p->json->indent.kind == JINJA_NONE)
        return;
    put(p, "\n");
    for (int64_t i = 0; i < p->level; i++)
        sn_jinja_put(p->j, &p->out, p->json->indent.text);
}

static void start_element(printer *p, int64_t index)
{
    if (index > 0 && p->json)
        sn_jinja_put(p->j, &p->out, p->json->comma);
    else if (index > 0)
        put(p, ", ");
    start_line(p);
}

static void put_list(printer *p, jinja_value value)
{
    bool is_tuple = value.variety == JINJA_TUPLE && !p->json;
    put(p, is_tuple ? "(" : "[");
    p->level++;
    for (int64_t i = 0; i < value.list.count && sn_ok(p->j->cx); i++) {
        start_element(p, i);
        put_value(p, value.list.at[i]);
    }
    p->level--;
    if (is_tuple && value.list.count == 1)
        put(p, ",");
    if (value.list.count > 0)
        start_line(p);
    put(p, is_tuple ? ")" : "]");
}

static void put_key(printer *p, jinja_value key)
{
    if (!p->json) {
        put_value(p, key);
        put(p, ": ");
        return;
    }
    if (key.kind != JINJA_TEXT && key.kind != JINJA_INT)
        sn_jinja_fail(p->j, "%s cannot be a key in JSON", sn_jinja_describe(p->j, key));
    put_quoted(p, sn_jinja_str(p->j, key));
    sn_jinja_put(p->j, &p->out, p->json->colon);
}

/* By insertion, each step of which is counted. */
static void sort_by_key(jinja *j, jinja_list pairs)
{
    for (int64_t i = 1; i < pairs.count; i++) {
        jinja_value pair = pairs.at[i];
        int64_t place = i;
        while (place > 0 && sn_jinja_spend(j, 1) &&
               sn_jinja_truth(
                   sn_jinja_operate(j, "<", pair.list.at[0], pairs.at[place - 1].list.at[0]))) {
            pairs.at[place] = pairs.at[place - 1];
            place--;
        }
        pairs.at[place] = pair;
    }
}

static void put_dict(printer *p, const jinja_dict *dict)
{
    jinja_list pairs = sn_jinja_pairs(p->j, dict);
    if (p->json && p->json->sorts_keys)
        sort_by_key(p->j, pairs);
    put(p, "{");
    p->level++;
    for (int64_t i = 0; i < pairs.count && sn_ok(p->j->cx); i++) {
        start_element(p, i);
        put_key(p, pairs.at[i].list.at[0]);
        put_value(p, pairs.at[i].list.at[1]);
    }
    p->level--;
    if (pairs.count > 0)
        start_line(p);
    put(p, "}");
}

static const char *constant_name(const printer *p, jinja_value value)
{
    if (value.kind == JINJA_NONE)
        return p->json ? "null" : "None";
    if (value.integer != 0)
        return p->json ? "true" : "True";
    return p->json ? "false" : "False";
}

static void put_value(printer *p, jinja_value value)
{
    if (!sn_jinja_descend(p->j))
        return;
    if (value.kind == JINJA_NONE || value.kind == JINJA_BOOL)
        put(p, constant_name(p, value));
    else if (value.kind == JINJA_INT)
        put_integer(p, value.integer);
    else if (value.kind == JINJA_REAL)
        put_real(p, value.real);
    else if (value.kind == JINJA_TEXT)
        put_quoted(p, value.text);
    else if (value.kind == JINJA_LIST && value.variety != JINJA_GENERATOR)
        put_list(p, value);
    else if (value.kind == JINJA_DICT)
        put_dict(p, value.dict);
    else
        sn_jinja_fail(p->j, "%s cannot be written", sn_jinja_describe(p->j, value));
    p->j->depth--;
}

jinja_text sn_jinja_str(jinja *j, jinja_value value)
{
    if (value.kind == JINJA_TEXT)
        return value.text;
    printer p = {.j = j};
    if (value.kind != JINJA_UNDEFINED)
        put_value(&p, value);
    return sn_jinja_built(p.out).text;
}

jinja_value sn_jinja_to_json(jinja *j, jinja_value value, const jinja_json_style *style)
{
    printer p = {.j = j, .json = style};
    put_value(&p, value);
    return sn_jinja_built(p.out);
}
