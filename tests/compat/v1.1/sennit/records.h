/* Records to tune a language model on, from JSON, CSV or TSV, and chat prompts.
 *
 * A record is a text, which is scored whole; a pair, of which the completion is scored; or a chat,
 * of which the assistant's messages are. docs/records.md has the shapes that become each. The
 * model's first end token, if it has one, follows a text or a completion and is scored too. Each
 * record begins with the tokenizer's start token, if that adds one. */
#ifndef SENNIT_RECORDS_H
#define SENNIT_RECORDS_H

#include <sennit/data.h>
#include <sennit/module.h>

SN_BEGIN_DECLS

typedef struct sn_records sn_records;

typedef struct sn_records_opts {
    int64_t seq; /* a longer record is cut to this many inputs; default: as in sn_lm_data_opts */
    const char *text, *prompt, *completion, *messages; /* other names; then only these are read */
    const char *system;    /* the system message of chats that have none */
    sn_data_format format; /* default: CSV or TSV by its extension, or else JSON */
    bool chat;             /* a pair is a user's and an assistant's turn */
} sn_records_opts;

/* Tokenizes the whole file into memory. A notice says what it found, and an error gives the line.
 */
SN_API sn_records *sn_records_open_sized(sn_ctx *cx, sn_module *model, const char *path,
                                         const sn_records_opts *opts, size_t size);
static inline sn_records *sn_records_open(sn_ctx *cx, sn_module *model, const char *path,
                                          const sn_records_opts *opts)
{
    return sn_records_open_sized(cx, model, path, opts, sizeof *opts);
}

typedef enum sn_records_tally {
    SN_RECORDS_ALL,
    SN_RECORDS_CUT,      /* those that were too long */
    SN_RECORDS_UNSCORED, /* those in which nothing is to be scored, which are left out */
    SN_RECORDS_TOKENS,
} sn_records_tally;

SN_API int64_t sn_records_count(const sn_records *records, sn_records_tally what);

/* A part of the records, between fractions of an order that the context's seed shuffles. Each has a
 * row of "inputs" and "targets" to itself, padded on the right to the longest in the batch.
 * "record", i32 [B], has its number in the file, from 1. */
SN_API sn_data *sn_records_data(sn_ctx *cx, sn_records *records, double from, double to);

/* The text that asks the model for its next answer, in the current scope; "" under an error. The
 * messages so far are roles and their words in turn, ending with NULL: {"user", "Hello", NULL}.
 * The model's chat template writes it. */
SN_API const char *sn_chat_prompt(sn_ctx *cx, sn_module *model, const char *const *messages);

/* Its ids, as i32 [N]. Prefer this to encoding the text: it knows which parts were the messages'
 * words, and never takes those for a special token. The start token is there exactly once. */
SN_API sn_tensor *sn_chat_prompt_ids(sn_ctx *cx, sn_module *model, const char *const *messages);

SN_END_DECLS
#endif
