/* Reading a command line by the tables of flags, and printing the help from the same. */
#include "cli/cli.h"

#include <string.h>

#define MAX_FLAGS 128
#define HELP_COLUMN 26

#define OPTIONS args
static const flag common_flags[] = {
    GROUP("general"),
    FLAG("json", json, SWITCH, NULL, "print the result as one line of JSON"),
    FLAG("threads", threads, POSITIVE, "N", "default: all the cores that may be used"),
    FLAG("kernels", kernels, TEXT, "NAME", "avx512, avx2, neon or portable; default: the fastest"),
    FLAG("tensor-parallel", tensor_parallel, POSITIVE, "N",
         "under mpirun: the ranks that share each copy of the model; default 1"),
    FLAG("help", help, SWITCH, NULL, "print this"),
    {0},
};

/* A flag, with its field in one invocation. */
typedef struct bound_flag {
    const flag *flag;
    void *field;
} bound_flag;

/* The command's own flags and then the common ones, without the headings. */
typedef struct flag_list {
    bound_flag at[MAX_FLAGS];
    const char *names[MAX_FLAGS + 1];
    int count;
} flag_list;

static void add_flags(flag_list *list, const flag *table, const void *options)
{
    for (const flag *row = table; row && row->name && list->count < MAX_FLAGS; row++) {
        if (row->type == HEADING)
            continue;
        list->at[list->count] = (bound_flag){.flag = row, .field = (char *)options + row->offset};
        list->names[list->count] = row->name;
        list->count++;
    }
}

static flag_list flags_of(const args *call)
{
    flag_list list = {0};
    if (call->options)
        add_flags(&list, call->command->flags, call->options);
    add_flags(&list, common_flags, call);
    return list;
}

int misuse(sn_ctx *cx, args *call, const char *format, ...)
{
    char message[1024];
    va_list rest;
    va_start(rest, format);
    sn_vprint(message, sizeof message, format, rest);
    va_end(rest);
    if (sn_ok(cx))
        call->misused = true;
    sn_fail(cx, SN_ERR_ARGUMENT, "%s", message);
    return EXIT_USAGE;
}

void blame_flags(sn_ctx *cx, args *call)
{
    if (sn_error(cx) == SN_ERR_ARGUMENT)
        call->misused = true;
}

/* Parsing */

/* `word` is "--name", "--name=value" or "-h". */
static bound_flag find_flag(sn_ctx *cx, args *call, const char *word)
{
    flag_list flags = flags_of(call);
    const char *typed = sn_format(cx, "%.*s", (int)strcspn(word, "="), word);
    if (strcmp(word, "-h") == 0)
        typed = "--help";
    const char *name = typed + strspn(typed, "-");
    int index = sn_name_index(flags.names, name);
    if (index >= 0 && sn_starts_with(typed, "--"))
        return flags.at[index];
    const char *nearest = sn_nearest_name(flags.names, name);
    if (nearest)
        misuse(cx, call, "there is no flag %s; did you mean --%s?", typed, nearest);
    else
        misuse(cx, call, "there is no flag %s; `sennit %s --help` lists the flags", typed,
               call->command->name);
    return (bound_flag){0};
}

/* `next` is the word after it, or NULL. Returns how many words the flag took. */
static int parse_flag(sn_ctx *cx, args *call, const char *word, const char *next)
{
    bound_flag found = find_flag(cx, call, word);
    const flag *which = found.flag;
    const char *equals = strchr(word, '=');
    if (!which)
        return 1;
    if (which->type == SWITCH) {
        if (equals)
            misuse(cx, call, "--%s takes no value", which->name);
        *(bool *)found.field = true;
        return 1;
    }
    if (equals) {
        parse_value(cx, call, which, equals + 1, found.field);
        return 1;
    }
    if (!next || sn_starts_with(next, "--"))
        misuse(cx, call, "--%s needs a value: --%s %s", which->name, which->name,
               value_name(cx, which));
    else
        parse_value(cx, call, which, next, found.field);
    return 2;
}

void parse_args(sn_ctx *cx, args *call, int count, char **words)
{
    const command *which = call->command;
    call->options = sn_alloc(cx, which->options_size, NULL);
    call->operands = sn_array(cx, count + 1, sizeof *call->operands);
    bool flags_ended = false;
    int next = 0;
    while (next < count && sn_ok(cx)) {
        const char *word = words[next];
        bool is_flag = !flags_ended && word[0] == '-' && word[1] != '\0';
        int taken = 1;
        if (is_flag && strcmp(word, "--") == 0)
            flags_ended = true;
        else if (is_flag)
            taken = parse_flag(cx, call, word, next + 1 < count ? words[next + 1] : NULL);
        else if (call->operand_count < which->max_operands)
            call->operands[call->operand_count++] = word;
        else
            misuse(cx, call, "\"%s\" is one argument too many; usage: sennit %s %s", word,
                   which->name, which->operands);
        next += taken;
    }
    if (call->operand_count < which->min_operands && !call->help)
        misuse(cx, call, "an argument is missing; usage: sennit %s %s", which->name,
               which->operands);
}

/* Looking at what was given */

static bool is_given(sn_ctx *cx, const flag_list *flags, const char *name)
{
    int index = sn_name_index(flags->names, name);
    return index >= 0 && field_text(cx, flags->at[index].flag, flags->at[index].field) != NULL;
}

void exclude(sn_ctx *cx, args *call, const char *one, const char *const *others)
{
    flag_list flags = flags_of(call);
    if (!is_given(cx, &flags, one))
        return;
    for (const char *const *other = others; *other; other++)
        if (is_given(cx, &flags, *other))
            misuse(cx, call, "--%s and --%s do not go together", one, *other);
}

const char *flags_text(sn_ctx *cx, const args *call)
{
    flag_list flags = flags_of(call);
    sn_buffer *text = sn_buffer_new(cx);
    for (int i = 0; i < flags.count; i++) {
        bound_flag each = flags.at[i];
        bool may_differ = each.flag->type == PATH || each.field == &call->threads;
        const char *value = field_text(cx, each.flag, each.field);
        if (value && !may_differ)
            sn_append(cx, text, "--%s %s ", each.flag->name, value);
    }
    return text ? text->text : "";
}

/* The help */

static const char *help_of(sn_ctx *cx, const flag *row)
{
    return row->type == ARCH ? sn_format(cx, "default: %s", sn_arch_name(0)) : row->help;
}

static void print_flags(sn_ctx *cx, const flag *table)
{
    for (const flag *row = table; row && row->name; row++) {
        if (row->type == HEADING) {
            printf("\n%s:\n", row->name);
            continue;
        }
        int column = printf("  --%s %s", row->name, value_name(cx, row));
        if (column >= HELP_COLUMN) {
            putchar('\n');
            column = 0;
        }
        printf("%*s%s\n", HELP_COLUMN - column, "", help_of(cx, row));
    }
}

void print_help(sn_ctx *cx, const command *which)
{
    printf("usage: sennit %s %s [FLAG...]\n\n%s\n", which->name, which->operands, which->summary);
    print_flags(cx, which->flags);
    print_flags(cx, common_flags);
    printf("\nexample:\n  %s\n", which->example);
}
