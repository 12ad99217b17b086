/* Reading flags by their tables, and printing the help from the same. */
#include "cli/cli.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const flag common_flags[] = {
    {"general", HEADING, ONCE, NULL, NULL, NULL},
    {"json", SWITCH, ONCE, NULL, NULL, "print the result as one line of JSON"},
    {"threads", POSITIVE, ONCE, "N", NULL, "default: all the cores that may be used"},
    {"kernels", TEXT, ONCE, "NAME", NULL, "avx512, avx2, neon or portable; default: the fastest"},
    {"tensor-parallel", POSITIVE, ONCE, "N", "1",
     "under mpirun: the ranks that share each copy of the model"},
    {"help", SWITCH, ONCE, NULL, NULL, "print this"},
    {0},
};

/* The command's own flags and then the common ones. Start from NULL, which also ends them. */
static const flag *next_flag(const command *c, const flag *f)
{
    f = f ? f + 1 : c->flags;
    return f->name ? f : f == &common_flags[SN_LENGTH(common_flags) - 1] ? NULL : common_flags;
}

int misuse(sn_ctx *cx, args *a, const char *format, ...)
{
    char message[1024];
    va_list rest;
    va_start(rest, format);
    sn_vprint(message, sizeof message, format, rest);
    va_end(rest);
    a->misused |= sn_ok(cx);
    sn_fail(cx, SN_ERR_ARGUMENT, "%s", message);
    return EXIT_USAGE;
}

/* Seconds: "90", "1.5h", "1h30m" or "1:30:00". */
static bool parse_duration(const char *text, double *seconds)
{
    static const char units[] = "smhd";
    static const double factors[] = {1, 60, 3600, 86400};
    bool clock = strchr(text, ':');
    *seconds = 0;
    for (char *end; *text; text = end + (*end != '\0')) {
        double number = strtod(text, &end);
        const char *unit = strchr(clock ? ":" : units, *end);
        if (end == text || number < 0 || !unit)
            return false;
        *seconds =
            clock ? *seconds * 60 + number : *seconds + number * (*end ? factors[unit - units] : 1);
    }
    return *seconds > 0 && isfinite(*seconds);
}

/* "800M", "1.5G" or "2GiB", in powers of 1024. */
static bool parse_bytes(const char *text, double *bytes)
{
    static const char units[] = "KMGT";
    char *end;
    *bytes = strtod(text, &end);
    const char *unit = *end ? strchr(units, toupper(*end)) : NULL;
    *bytes *= unit ? pow(1024, (double)(unit - units + 1)) : 0;
    return unit && sn_name_index(SN_NAMES("", "B", "iB"), end + 1) >= 0 && *bytes > 0 &&
           isfinite(*bytes);
}

static const char **choices_of(sn_ctx *cx, const flag *f)
{
    const char **choices = sn_array(cx, (int64_t)strlen(f->value) + 1, sizeof *choices),
               **next = choices;
    for (const char *at = f->value; choices && *at; at += *at == '|') {
        *next++ = sn_format(cx, "%.*s", (int)strcspn(at, "|"), at);
        at += strcspn(at, "|");
    }
    return choices;
}

static void set_choice(sn_ctx *cx, args *a, sn_dict *dict, const flag *f, const char *text)
{
    const char **choices = choices_of(cx, f);
    if (choices && sn_name_index(choices, text) < 0)
        misuse(cx, a, "--%s takes %s, not \"%s\"; did you mean \"%s\"?", f->name,
               sn_join_names(cx, choices), text, sn_nearest_name(choices, text));
    sn_dict_set_text(cx, dict, f->name, text);
}

static void set_value(sn_ctx *cx, args *a, sn_dict *dict, const flag *f, const char *text)
{
    static const char *const expected[] = {
        [POSITIVE] = "a whole number from 1",
        [NATURAL] = "a whole number from 0",
        [REAL] = "a number from 0",
        [FRACTION] = "a number from 0 and below 1",
        [DURATION] = "a duration such as 90s, 45m, 1h30m or 1:30:00",
        [BYTES] = "a size such as 800M or 1.5G",
    };
    int64_t integer;
    double real;
    if (f->type == CHOICE)
        set_choice(cx, a, dict, f, text);
    else if (f->type == TEXT)
        sn_dict_set_text(cx, dict, f->name, text);
    else if (f->type <= NATURAL && sn_parse_int(text, &integer) && integer >= (f->type == POSITIVE))
        sn_dict_set_int(cx, dict, f->name, integer);
    else if (f->type == DURATION ? parse_duration(text, &real)
             : f->type == BYTES  ? parse_bytes(text, &real)
                                 : f->type >= REAL && sn_parse_real(text, &real) && real >= 0 &&
                                      real < (f->type == REAL ? INFINITY : 1))
        sn_dict_set_real(cx, dict, f->name, real);
    else
        misuse(cx, a, "--%s takes %s, not \"%s\"", f->name, expected[f->type], text);
}

static const flag *find_flag(sn_ctx *cx, args *a, const char *word)
{
    const char *names[128] = {0}, *name = word + strspn(word, "-");
    name = strcmp(word, "-h") == 0 ? "help" : sn_format(cx, "%.*s", (int)strcspn(name, "="), name);
    int count = 0;
    for (const flag *f = NULL; (f = next_flag(a->command, f));) {
        if (f->type == HEADING)
            continue;
        if (strcmp(f->name, name) == 0 && (word[1] == '-' || word[2] == '\0'))
            return f;
        names[count++] = f->name;
    }
    misuse(cx, a, "there is no flag %.*s; did you mean --%s?", (int)strcspn(word, "="), word,
           sn_nearest_name(names, name));
    return NULL;
}

/* Returns how many words it took. */
static int parse_flag(sn_ctx *cx, args *a, const char *word, const char *next)
{
    const flag *f = find_flag(cx, a, word);
    const char *joined = strchr(word, '=');
    if (!f)
        return 1;
    if (f->type == SWITCH && joined)
        misuse(cx, a, "--%s takes no value", f->name);
    else if (f->type == SWITCH)
        sn_dict_set_int(cx, a->given, f->name, 1);
    else if (!joined && (!next || sn_starts_with(next, "--")))
        misuse(cx, a, "--%s needs a value: --%s %s", f->name, f->name, f->value);
    else
        set_value(cx, a, a->given, f, joined ? joined + 1 : next);
    return f->type == SWITCH || joined ? 1 : 2;
}

bool parse_args(sn_ctx *cx, args *a, int count, char **words)
{
    const command *c = a->command;
    a->given = sn_dict_new(cx);
    a->values = sn_dict_new(cx);
    int operands = 0;
    bool flags_ended = false;
    for (int i = 0; i < count && sn_ok(cx);) {
        if (!flags_ended && strcmp(words[i], "--") == 0)
            flags_ended = ++i;
        else if (!flags_ended && words[i][0] == '-' && words[i][1])
            i += parse_flag(cx, a, words[i], words[i + 1]);
        else if (operands < c->most_operands)
            a->operands[operands++] = words[i++];
        else
            misuse(cx, a, "\"%s\" is one argument too many; usage: sennit %s %s", words[i], c->name,
                   c->operands);
    }
    if (operands < c->least_operands && !is_given(a, "help"))
        misuse(cx, a, "an argument is missing; usage: sennit %s %s", c->name, c->operands);
    for (const flag *f = NULL; (f = next_flag(c, f));)
        if (f->fallback)
            set_value(cx, a, a->values, f, f->fallback);
    return sn_dict_merge(cx, a->values, "", a->given) == SN_OK;
}

void print_help(const command *c)
{
    printf("usage: sennit %s %s [FLAG...]\n\n%s\n", c->name, c->operands, c->summary);
    for (const flag *f = NULL; (f = next_flag(c, f));) {
        if (f->type == HEADING) {
            printf("\n%s:\n", f->name);
            continue;
        }
        int width = printf("  --%s %s", f->name, f->value ? f->value : "");
        printf(width < 26 ? "%*s%s" : "\n%*s%s", width < 26 ? 26 - width : 26, "", f->help);
        if (f->fallback)
            printf("%sdefault %s", *f->help ? "; " : "", f->fallback);
        putchar('\n');
    }
    printf("\nexample:\n  %s\n", c->example);
}

void exclude(sn_ctx *cx, args *a, const char *one, const char *const *others)
{
    for (; *others && is_given(a, one); others++)
        if (is_given(a, *others))
            misuse(cx, a, "--%s and --%s do not go together", one, *others);
}

bool is_given(const args *a, const char *name)
{
    return sn_dict_kind(a->given, name) != SN_KIND_ABSENT;
}

bool has_value(const args *a, const char *name)
{
    return sn_dict_kind(a->values, name) != SN_KIND_ABSENT;
}

int64_t int_of(sn_ctx *cx, const args *a, const char *name)
{
    return has_value(a, name) ? sn_dict_int(cx, a->values, name) : 0;
}

double real_of(sn_ctx *cx, const args *a, const char *name)
{
    return has_value(a, name) ? sn_dict_real(cx, a->values, name) : 0;
}

const char *text_of(sn_ctx *cx, const args *a, const char *name)
{
    return has_value(a, name) ? sn_dict_text(cx, a->values, name) : NULL;
}

bool text_is(sn_ctx *cx, const args *a, const char *name, const char *text)
{
    const char *value = text_of(cx, a, name);
    return value && strcmp(value, text) == 0;
}
