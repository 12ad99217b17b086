/* The steps of reading records. A container (json_rows.c, sheet_rows.c) gives rows of named fields.
 * A row's shape (shapes.c, messages.c) makes it one kind of record. encode.c and prompts.c turn
 * that into ids. */
#ifndef SN_DATA_READERS_RECORD_H
#define SN_DATA_READERS_RECORD_H

#include "base/mapping.h"
#include "data/readers/readers.h"

#define SN_LONGEST_RECORD_MIB 16

/* Rows */

typedef struct sn_row {
    json_t *fields;   /* an object, from which each field is removed as it is read */
    json_t *problems; /* or NULL: for each field that has no value, the error of reading it */
    json_t *columns;  /* of a sheet: an object, whose keys are their names */
    bool is_of_sheet; /* then an empty cell is an absent field */
} sn_row;

/* Each row has a scope of its own. An error gets the row's place in the file. */
typedef void sn_row_function(sn_ctx *cx, void *state, sn_row *row);

void sn_read_json_rows(sn_ctx *cx, const sn_mapping *file, const sn_reading *opts,
                       sn_row_function *take, void *state);
void sn_read_sheet_rows(sn_ctx *cx, const sn_mapping *file, const sn_reading *opts,
                        sn_row_function *take, void *state);

/* Puts "line 3: " or the like before an error, if one is held. */
void sn_error_at(sn_ctx *cx, const char *unit, int64_t number);

/* Removes a field, and gives it to the current scope. It is NULL if it is absent or null. */
json_t *sn_take_field(sn_ctx *cx, sn_row *row, const char *key);

/* Records */

typedef enum sn_record_kind {
    SN_RECORD_TEXT, /* `completion` alone */
    SN_RECORD_PAIR,
    SN_RECORD_CHAT,
    SN_RECORD_LABELLED,   /* `prompt`, perhaps `pair`, and as `completion` its label */
    SN_RECORD_REJECTED,   /* it is labelled as a bad answer */
    SN_RECORD_INCOMPLETE, /* a row of a sheet with an empty cell that it needs */
} sn_record_kind;

/* Its parts are in the scope of its row. */
typedef struct sn_parsed_record {
    sn_record_kind kind;
    const char *shape; /* such as "Alpaca" */
    const char *prompt, *completion, *pair;
    json_t *messages;  /* as a template takes them; one that is only context has SN_IS_GIVEN */
    json_t *tools;     /* a list, or NULL */
    bool had_rejected; /* a rejected answer came with it */
} sn_parsed_record;

#define SN_IS_GIVEN "is given"

/* How rows are to be understood. */
typedef struct sn_shaping {
    sn_reading opts;
    bool has_template;
} sn_shaping;

/* shapes.c */

sn_parsed_record sn_record_of_row(sn_ctx *cx, sn_row *row, const sn_shaping *how);

/* How many of an object's keys some shape needs, or 0 if they fit none. */
int sn_count_shape_keys(const json_t *object, const sn_reading *opts);

/* The error for an object whose keys fit none. `noun` is "field" or "column". */
void sn_refuse_shape(sn_ctx *cx, json_t *object, const sn_reading *opts, const char *noun);

const char *sn_list_keys(sn_ctx *cx, json_t *object); /* the first few, safe to print */

/* Takes from a row all that release 1.0 did not read. */
void sn_narrow_to_1_0(sn_ctx *cx, sn_row *row, const sn_reading *opts);

/* labelled_rows.c: the same three, for opts->labelled */

sn_parsed_record sn_labelled_record_of(sn_ctx *cx, sn_row *row, const sn_reading *opts);
int sn_count_labelled_keys(const json_t *object, const sn_reading *opts);
void sn_refuse_labelled(sn_ctx *cx, json_t *object, const sn_reading *opts, const char *noun);

/* messages.c */

/* A string as it is, and a number, a list or an object as its JSON. `name` is for the error. */
const char *sn_words_of(sn_ctx *cx, const json_t *value, const char *name);

/* A value that may be stored as a string of JSON, as it must be in a sheet. */
json_t *sn_unquoted(sn_ctx *cx, json_t *value, const char *name);

/* Appends a list of OpenAI's or ShareGPT's messages, or a single one. */
void sn_add_messages(sn_ctx *cx, json_t *messages, json_t *given, const char *name);

void sn_mark_as_given(sn_ctx *cx, json_t *messages, size_t count); /* the first `count` */

json_t *sn_tools_of(sn_ctx *cx, json_t *value); /* NULL if there are none */

/* file.c */

/* What was found in a file. */
typedef struct sn_findings {
    json_t *shapes; /* an object, whose keys are their names */
    json_t *unread; /* likewise, the fields that no shape took */
    int64_t rows, rejected, incomplete, preferences;
} sn_findings;

typedef void sn_record_function(sn_ctx *cx, void *state, const sn_parsed_record *record);

/* Gives every record of a file to `take`. */
sn_findings sn_read_records(sn_ctx *cx, const char *path, sn_records_codec codec, sn_reading opts,
                            sn_record_function *take, void *state);

const char *sn_unread_remark(sn_ctx *cx, const sn_findings *found); /* to end a line, or "" */

/* The chat of a record, without the marks on its messages. */
sn_chat sn_chat_of_record(sn_ctx *cx, const sn_parsed_record *record, sn_records_codec codec);

/* dropped.c */

/* Refuses a chat if its template leaves out something that is to be learnt. The names of other
 * things that it leaves out become keys of `dropped`. */
void sn_check_nothing_dropped(sn_ctx *cx, sn_chat chat, json_t *dropped);

#endif
