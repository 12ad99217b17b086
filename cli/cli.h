/* The sennit command. Each subcommand is a table of flags and a function. */
#ifndef SENNIT_CLI_H
#define SENNIT_CLI_H

#include <sennit/sennit.h>

#include "base/file.h"
#include "base/json.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_LEAK = 3,
    EXIT_INTERRUPTED = 75, /* EX_TEMPFAIL: saved, and can be resumed */
};

typedef enum flag_type {
    HEADING, /* no flag: it starts a group in the help */
    SWITCH,
    POSITIVE, /* an integer from 1 */
    NATURAL,  /* an integer from 0 */
    REAL,     /* finite, from 0 */
    FRACTION, /* from 0 and below 1 */
    DURATION,
    BYTES,
    CHOICE, /* one of the words of `value`, which "|" separates */
    TEXT,
} flag_type;

/* What becomes of a flag of `train` when a run is resumed. */
typedef enum flag_role {
    ONCE,     /* it concerns this invocation alone */
    MODEL,    /* it must agree with the model's config, under the same name */
    FIXED,    /* inherited, and may not change */
    FLEXIBLE, /* inherited, and may change */
} flag_role;

typedef struct flag {
    const char *name;
    flag_type type;
    flag_role role;
    const char *value;    /* how the help calls it */
    const char *fallback; /* the default, as it would be typed, or NULL */
    const char *help;
} flag;

typedef struct args args;

typedef struct command {
    const char *name, *operands, *summary, *example;
    int least_operands, most_operands;
    bool ranked;       /* all ranks of a launch take part; otherwise rank 0 runs it alone */
    const flag *flags; /* they end with one that has no name */
    int (*run)(sn_ctx *cx, args *a);
} command;

extern const command train_command, eval_command, generate_command, tokenize_command,
    export_command, causality_command, inspect_command, report_command;

struct args {
    const command *command;
    const char *operands[2];
    sn_dict *given;  /* the flags that were typed, by name without the dashes */
    sn_dict *values; /* those, over what was inherited, over the defaults */
    bool resuming;   /* values that were left out come from a checkpoint */
    bool misused;    /* the error that is held is one of usage */
};

/* args.c */

bool parse_args(sn_ctx *cx, args *a, int count, char **words);
void print_help(const command *c);

/* Raises an error of usage, and returns EXIT_USAGE. */
int misuse(sn_ctx *cx, args *a, const char *format, ...) SN_PRINTF(3, 4);

/* Refuses two flags together. */
void exclude(sn_ctx *cx, args *a, const char *one, const char *const *others);

bool is_given(const args *a, const char *name);
bool has_value(const args *a, const char *name);

/* A flag without a value reads as 0 or NULL. */
int64_t int_of(sn_ctx *cx, const args *a, const char *name);
double real_of(sn_ctx *cx, const args *a, const char *name);
const char *text_of(sn_ctx *cx, const args *a, const char *name);
bool text_is(sn_ctx *cx, const args *a, const char *name, const char *text);

/* output.c */

/* One line on stderr, made safe for a terminal. Silent under an error. */
void tell(sn_ctx *cx, const char *format, ...) SN_PRINTF(2, 3);

const char *value_text(sn_ctx *cx, const sn_dict *dict, const char *name);

/* Builds one line of JSON, and prints it unless there is an error. */
sn_buffer *begin_json(sn_ctx *cx);
void put_real(sn_ctx *cx, sn_buffer *out, const char *key, double value);
void put_raw(sn_ctx *cx, sn_buffer *out, const char *key, const char *json);
void put_text(sn_ctx *cx, sn_buffer *out, const char *key, const char *text);
void put_values(sn_ctx *cx, sn_buffer *out, const sn_dict *dict); /* all but its tensors */
void print_json(sn_ctx *cx, sn_buffer *out);

/* The result of a command that writes one thing. */
void print_path(sn_ctx *cx, const args *a, const char *key, const char *path);

/* Refuses a destination, if one is given, that is not empty, unless --force is given too. */
void check_destination(sn_ctx *cx, const args *a, const char *path);

/* model.c */

/* What MODEL holds, as a checkpoint has it. Of a run's folder, it tells which file and step that
 * is. */
sn_dict *open_checkpoint(sn_ctx *cx, const char *path);
sn_module *open_model(sn_ctx *cx, const char *path, const sn_lm_open_opts *opts);

int64_t setting_of(sn_ctx *cx, sn_module *model, const char *name);
void tell_notice(sn_ctx *cx, sn_module *model);

/* --seq, or the model's length, which it may not exceed. */
int64_t window_length(sn_ctx *cx, args *a, sn_module *model);

/* clang-format off */
#define PROFILE_FLAG {"profile", SWITCH, ONCE, NULL, NULL, "tell where the time went, op by op"}
#define RECORD_FLAGS(role) \
    {"records, in a .jsonl or .json file", HEADING, ONCE, NULL, NULL, NULL}, \
    {"text-field", TEXT, role, "NAME", NULL, "in place of \"text\""}, \
    {"prompt-field", TEXT, role, "NAME", NULL, "in place of \"prompt\""}, \
    {"completion-field", TEXT, role, "NAME", NULL, "in place of \"completion\""}, \
    {"messages-field", TEXT, role, "NAME", NULL, "in place of \"messages\""}
/* clang-format on */

/* Says so if a text has marks of an editor that a model would learn. */
void tell_oddities(sn_ctx *cx, const char *path);

bool holds_records(const char *path); /* by its name */

/* NULL, with no error, if the file is of another kind. */
sn_records *open_records(sn_ctx *cx, args *a, sn_module *model, const char *path, int64_t seq);

#endif
