/* The sennit command. Each subcommand is a struct of options, a table of the flags that fill it,
 * and a function. */
#ifndef SENNIT_CLI_H
#define SENNIT_CLI_H

#include <sennit/sennit.h>

#include "base/file.h"
#include "base/json.h"
#include "base/options.h"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_LEAK = 3,
    EXIT_INTERRUPTED = 75, /* EX_TEMPFAIL: saved, and can be resumed */
};

/* What a flag takes, and the C type of its field. A field stays zero if its flag is left out, and a
 * 0 that is typed becomes SN_NONE or SN_ZERO. */
typedef enum flag_type {
    HEADING,  /* no flag: it starts a group in the help */
    SWITCH,   /* bool */
    POSITIVE, /* int64_t, from 1 */
    NATURAL,  /* int64_t, from 0 */
    REAL,     /* double, finite and from 0 */
    FRACTION, /* double, from 0 and below 1 */
    DURATION, /* double, in seconds */
    BYTES,    /* double */
    CHOICE,   /* an enum: 1 for the first of the words that "|" separates in `value`, and so on */
    ARCH,     /* const char *: the name of an architecture */
    TEXT,     /* const char * */
    TEXTS,    /* const char **, ending with NULL: the flag may be given again */
    PATH,     /* const char *; ranks on different hosts need not agree on it */
} flag_type;

typedef struct flag {
    const char *name; /* without the dashes */
    flag_type type;
    size_t offset;     /* of its field in the command's options */
    const char *value; /* what the help calls its value */
    const char *help;
} flag;

/* Rows of a table of flags. Its file defines OPTIONS as the type that they fill. */
/* clang-format off */
#define GROUP(title) {.name = (title), .type = HEADING}
#define FLAG(flag_name, field, flag_type, value_name, text) \
    {.name = (flag_name), .type = (flag_type), .offset = offsetof(OPTIONS, field), .value = (value_name), .help = (text)}
#define SEGMENT_FLAG FLAG("segment", segment, POSITIVE, "N", "take a long input N tokens at a time, to save memory; default 4096")
#define BASE_FLAG(field) FLAG("base", field, PATH, "MODEL", "the model under a PEFT adapter; default: the one that it names")
#define WEIGHTS_FLAG(field, text) FLAG("weights", field, CHOICE, "f32|bf16|f16|q8_0|q4_0|stored", text)
#define READ_WEIGHTS_FLAG WEIGHTS_FLAG(weights, "the format of its matrices in memory; default: as they are stored")
#define TEMPLATE_FLAG(field) FLAG("chat-template", field, PATH, "FILE", "a Jinja chat template, in place of the model's")
#define PROFILE_FLAG FLAG("profile", profile, SWITCH, NULL, "tell where the time went, op by op")
/* NOLINTBEGIN(bugprone-macro-parentheses): `within` names a member, for offsetof() */
#define DATA_FLAGS(within) \
    GROUP("input, and the fields of records"), \
    FLAG("format", within.format, CHOICE, "text|jsonl|json|csv|tsv", "what a file or a pipe holds; default: by its extension"), \
    FLAG("chat", within.chat, SWITCH, NULL, "a prompt is a user's message, and goes through the chat template"), \
    FLAG("system", within.system, TEXT, "TEXT", "the system message of chats that have none; default: the template's"), \
    FLAG("text-field", within.text_field, TEXT, "NAME", "in place of \"text\""), \
    FLAG("prompt-field", within.prompt_field, TEXT, "NAME", "in place of \"prompt\""), \
    FLAG("completion-field", within.completion_field, TEXT, "NAME", "in place of \"completion\""), \
    FLAG("messages-field", within.messages_field, TEXT, "NAME", "in place of \"messages\"")
#define PAIR_FIELD_FLAG(within) FLAG("pair-field", within.pair_field, TEXT, "NAME", "the second text of a pair, in place of \"text_pair\"")
#define LABEL_FLAGS(within) \
    FLAG("label-field", within.label_field, TEXT, "NAME", "a classifier's, in place of \"label\""), \
    PAIR_FIELD_FLAG(within)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

typedef struct args args;

#define ANY_NUMBER INT32_MAX

typedef struct command {
    const char *name, *operands, *summary, *example;
    int min_operands, max_operands; /* the latter may be ANY_NUMBER */
    bool ranked;         /* all ranks of a launch take part; otherwise rank 0 runs it alone */
    const flag *flags;   /* they end with {0}; NULL if it has none of its own */
    size_t options_size; /* of the struct that they fill */
    int (*run)(sn_ctx *cx, args *call); /* returns the exit status, which an error overrides */
} command;

extern const command train_command, eval_command, generate_command, chat_command, vocab_command,
    classify_command, embed_command, tokenize_command, export_command, causality_command,
    inspect_command, report_command;

/* One invocation. Its strings are those of argv. */
struct args {
    const command *command;
    const char **operands; /* [operand_count], and then NULL */
    int operand_count;
    void *options; /* the command's own struct */

    /* The flags that every command has */
    bool json, help;
    int64_t threads, tensor_parallel;
    const char *kernels;

    bool misused; /* the error that is held is one of usage */
};

/* args.c */

/* Fills `call`, whose command is set. The options and operands live in the current scope. */
void parse_args(sn_ctx *cx, args *call, int count, char **words);
void print_help(sn_ctx *cx, const command *which);

/* The flags that the ranks of a launch must agree on, as text. */
const char *flags_text(sn_ctx *cx, const args *call);

/* Raises an error of usage, and returns EXIT_USAGE. */
int misuse(sn_ctx *cx, args *call, const char *format, ...) SN_PRINTF(3, 4);

/* Refuses the flag `one` together with any of the others. */
void exclude(sn_ctx *cx, args *call, const char *one, const char *const *others);

/* After a call whose SN_ERR_ARGUMENT means that the flags were wrong. */
void blame_flags(sn_ctx *cx, args *call);

/* values.c */

/* Parses the value of a flag that takes one, into its field. */
void parse_value(sn_ctx *cx, args *call, const flag *which, const char *text, void *field);

/* A field as text, or NULL if its flag was left out. */
const char *field_text(sn_ctx *cx, const flag *which, const void *field);

/* What the help calls a flag's value. */
const char *value_name(sn_ctx *cx, const flag *which);

/* model.c */

/* The model that the first operand names, with the flags --seq and --segment, or 0 for either. */
sn_module *open_model(sn_ctx *cx, args *call, sn_lm_open_opts opts, int64_t segment);

/* sn_lm_tokenizer(). Unless it is `for_text`, a model whose ids have no text gives NULL, and no
 * error. */
sn_tokenizer *model_tokenizer(sn_ctx *cx, sn_module *model, bool for_text);

/* output.c */

/* An entry of a dictionary, safe for a terminal; "not set" if it is absent. */
const char *value_text(sn_ctx *cx, const sn_dict *dict, const char *name);

/* An entry that is a number, or NaN if it is absent. */
double number_or_nan(sn_ctx *cx, const sn_dict *dict, const char *name);

/* A result for --json: a new object, its fields, and its one line, unless there is an error. */
json_t *new_result(sn_ctx *cx);
void put_number(sn_ctx *cx, json_t *object, const char *key, double value);
void put_text(sn_ctx *cx, json_t *object, const char *key, const char *text);
void print_json(sn_ctx *cx, const json_t *result);

/* The result of a command that writes one thing. */
void print_path(sn_ctx *cx, const args *call, const char *key, const char *path);

/* Refuses a destination that is not empty, unless `force`. */
void check_destination(sn_ctx *cx, const char *path, bool force);

/* Is there a file that is not empty, and does not begin as an earlier output does, with `start`? */
bool holds_other_content(sn_ctx *cx, const char *path, const char *start);

#endif
