/* Telling numbers from other text, and their decimal marks from separators of thousands. */
#include "data/numeral.h"

#include "base/strings.h"

#include <string.h>

#define GROUP_DIGITS 3

static size_t digits_at(const char *text)
{
    size_t count = 0;
    while (text[count] >= '0' && text[count] <= '9')
        count++;
    return count;
}

static const char *after_sign(const char *text)
{
    return *text == '+' || *text == '-' ? text + 1 : text;
}

static bool is_mark(char c)
{
    return c == '.' || c == ',';
}

static bool is_exponent_or_nothing(const char *text)
{
    if (*text != 'e' && *text != 'E')
        return *text == '\0';
    const char *digits = after_sign(text + 1);
    size_t count = digits_at(digits);
    return count > 0 && digits[count] == '\0';
}

/* The length of a separator of thousands and its three digits, or 0 if the text starts with none.
 * The last two are no-break spaces. */
static size_t group_at(const char *text)
{
    static const char *const separators[] = {",", ".", "'", " ", "\u00a0", "\u202f"};
    for (int i = 0; i < SN_LENGTH(separators) && *text; i++) {
        size_t length = strlen(separators[i]);
        if (sn_starts_with(text, separators[i]) && digits_at(text + length) == GROUP_DIGITS)
            return length + GROUP_DIGITS;
    }
    return 0;
}

/* Could these unsigned digits be written in groups of thousands, with any decimals after them? */
static bool may_be_grouped(const char *text)
{
    size_t leading = digits_at(text);
    if (leading == 0 || leading > GROUP_DIGITS || *text == '0' || group_at(text + leading) == 0)
        return false;
    text += leading;
    while (group_at(text) > 0)
        text += group_at(text);
    if (is_mark(*text))
        text += 1 + digits_at(text + 1);
    return *text == '\0';
}

sn_numeral sn_numeral_of(const char *text)
{
    text = after_sign(text);
    size_t digits = digits_at(text);
    const char *rest = text + digits;
    char mark = 0;
    if (is_mark(*rest)) {
        mark = *rest;
        size_t decimals = digits_at(rest + 1);
        digits += decimals;
        rest += 1 + decimals;
    }
    bool is_number = digits > 0 && is_exponent_or_nothing(rest);
    bool grouped = may_be_grouped(text);
    if (is_number)
        return (sn_numeral){.kind = grouped ? SN_AMBIGUOUS : SN_PLAIN, .mark = mark};
    return (sn_numeral){.kind = grouped ? SN_GROUPED : SN_NO_NUMERAL};
}
