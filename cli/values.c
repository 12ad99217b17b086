/* The values of flags: from what was typed to a typed field, and back. */
#include "base/split.h"
#include "cli/cli.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* "1:30:00" or "90:00": each number counts sixty of the next. */
static bool parse_clock(const char *text, double *seconds)
{
    while (*text) {
        char *end;
        double number = strtod(text, &end);
        if (end == text || number < 0 || (*end != ':' && *end != '\0'))
            return false;
        *seconds = *seconds * 60 + number;
        text = *end == ':' ? end + 1 : end;
    }
    return true;
}

/* 0 for a letter that is no unit. */
static double seconds_per(char unit)
{
    switch (unit) {
    case '\0':
    case 's': return 1;
    case 'm': return 60;
    case 'h': return 3600;
    case 'd': return 86400;
    default: return 0;
    }
}

/* "90", "1.5h" or "1h30m". */
static bool parse_time_units(const char *text, double *seconds)
{
    while (*text) {
        char *unit;
        double number = strtod(text, &unit);
        if (unit == text || number < 0 || seconds_per(*unit) == 0)
            return false;
        *seconds += number * seconds_per(*unit);
        text = *unit ? unit + 1 : unit;
    }
    return true;
}

static bool parse_duration(const char *text, double *seconds)
{
    *seconds = 0;
    bool parsed = strchr(text, ':') ? parse_clock(text, seconds) : parse_time_units(text, seconds);
    return parsed && *seconds > 0 && isfinite(*seconds);
}

/* "800M", "1.5G" or "2GiB", in powers of 1024. */
static bool parse_bytes(const char *text, double *bytes)
{
    static const char units[] = "KMGT";
    char *end;
    double number = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (!unit || sn_name_index(SN_NAMES("", "B", "iB"), end + 1) < 0)
        return false;
    *bytes = number * pow(1024, (double)(unit - units + 1));
    return *bytes > 0 && isfinite(*bytes);
}

static bool parse_whole(const char *text, int64_t lowest, int64_t *field)
{
    int64_t value;
    if (!sn_parse_int(text, &value) || value < lowest)
        return false;
    *field = sn_int_option(value);
    return true;
}

static bool parse_real_below(const char *text, double limit, double *field)
{
    double value;
    if (!sn_parse_real(text, &value) || isnan(value) || value < 0 || value >= limit)
        return false;
    *field = sn_real_option(value);
    return true;
}

/* Returns NULL, or if the text is no such number, what it should have been. */
static const char *parse_number(flag_type type, const char *text, void *field)
{
    switch (type) {
    case POSITIVE: return parse_whole(text, 1, field) ? NULL : "a whole number from 1";
    case NATURAL: return parse_whole(text, 0, field) ? NULL : "a whole number from 0";
    case REAL: return parse_real_below(text, INFINITY, field) ? NULL : "a number from 0";
    case FRACTION: return parse_real_below(text, 1, field) ? NULL : "a number from 0 and below 1";
    case BYTES: return parse_bytes(text, field) ? NULL : "a size such as 800M or 1.5G";
    default:
        return parse_duration(text, field) ? NULL : "a duration such as 90s, 45m, 1h30m or 1:30:00";
    }
}

const char *value_name(sn_ctx *cx, const flag *which)
{
    if (which->type != ARCH)
        return which->value ? which->value : "";
    const char *names = sn_arch_name(0);
    for (sn_arch arch = 1; sn_arch_name(arch); arch++)
        names = sn_format(cx, "%s|%s", names, sn_arch_name(arch));
    return names;
}

/* The place of the text among the flag's choices, from 1. */
static int parse_choice(sn_ctx *cx, args *call, const flag *which, const char *text)
{
    const char *const *choices = sn_split_names(cx, value_name(cx, which), '|');
    int index = sn_name_index(choices, text);
    if (index >= 0)
        return index + 1;
    const char *nearest = sn_nearest_name(choices, text);
    const char *hint = nearest ? sn_format(cx, "; did you mean \"%s\"?", nearest) : "";
    misuse(cx, call, "--%s takes %s, not \"%s\"%s", which->name, sn_join_names(cx, choices), text,
           hint);
    return 0;
}

static void add_text(sn_ctx *cx, const char ***list, const char *text)
{
    int64_t count = 0;
    while (*list && (*list)[count])
        count++;
    const char **longer = sn_array(cx, count + 2, sizeof *longer);
    if (!longer)
        return;
    for (int64_t i = 0; i < count; i++)
        longer[i] = (*list)[i];
    longer[count] = text;
    *list = longer;
}

void parse_value(sn_ctx *cx, args *call, const flag *which, const char *text, void *field)
{
    if (which->type == CHOICE) {
        *(int *)field = parse_choice(cx, call, which, text);
        return;
    }
    if (which->type == TEXTS) {
        add_text(cx, field, text);
        return;
    }
    if (which->type == ARCH)
        parse_choice(cx, call, which, text);
    if (which->type == ARCH || which->type == TEXT || which->type == PATH) {
        *(const char **)field = text;
        return;
    }
    const char *expected = parse_number(which->type, text, field);
    if (expected)
        misuse(cx, call, "--%s takes %s, not \"%s\"", which->name, expected, text);
}

static const char *number_text(sn_ctx *cx, double value)
{
    return value != 0 ? sn_format(cx, "%s", sn_real_digits(value).text) : NULL;
}

static const char *whole_text(sn_ctx *cx, int64_t value)
{
    return value != 0 ? sn_format(cx, "%" PRId64, value) : NULL;
}

const char *field_text(sn_ctx *cx, const flag *which, const void *field)
{
    switch (which->type) {
    case HEADING: return NULL;
    case SWITCH: return *(const bool *)field ? "on" : NULL;
    case POSITIVE:
    case NATURAL: return whole_text(cx, *(const int64_t *)field);
    case CHOICE: return whole_text(cx, *(const int *)field);
    case TEXTS:
        return *(const char **const *)field ? sn_join_names(cx, *(const char **const *)field)
                                            : NULL;
    case ARCH:
    case TEXT:
    case PATH: return *(const char *const *)field;
    default: return number_text(cx, *(const double *)field);
    }
}
