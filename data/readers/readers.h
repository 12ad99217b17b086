/* From a file of records, in whatever container and shape, to a model's ids. */
#ifndef SN_DATA_READERS_READERS_H
#define SN_DATA_READERS_READERS_H

#include <sennit/records.h>

#include "text/chat.h"

/* What a model knows about text. */
typedef struct sn_records_codec {
    const sn_tokenizer *tokenizer;
    const sn_chat_template *chat; /* NULL if the model has none */
    const char *date;             /* see sn_chat */
    sn_tensor *end_ids;           /* i32 [N], of which the first ends a completion; or NULL */
    int64_t vocab;                /* the ids from this one on are an error; 0 if none are */
    bool as_in_1_0;               /* for a run of that release, whose data must stay what it was */
} sn_records_codec;

/* The options of sn_records_open(), and what only the library asks for. */
typedef struct sn_reading {
    int64_t seq;
    const char *text, *prompt, *completion, *messages;
    const char *system;
    sn_data_format format;
    bool chat;
    bool prompts_only; /* a record needs no answer, or no label */

    /* The records are texts with labels; see labelled_rows.c. */
    bool labelled;
    const char *pair, *label;
} sn_reading;

/* See sn_records_open(). opts.seq must be set. */
sn_records *sn_encode_records(sn_ctx *cx, const char *path, sn_records_codec codec,
                              sn_reading opts);

typedef struct sn_prompts {
    sn_tensors ids;
    int64_t chats; /* how many of them went through the template */
} sn_prompts;

/* See sn_lm_prompts_read(). With SN_FORMAT_TEXT, each line is a prompt. */
sn_prompts sn_encode_prompts(sn_ctx *cx, const char *path, sn_records_codec codec, sn_reading opts);

/* Has this CSV or TSV file the columns of some shape of record? */
bool sn_sheet_has_records(sn_ctx *cx, const char *path, sn_reading opts);

#endif
