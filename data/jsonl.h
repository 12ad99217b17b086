/* Reading a file of JSON records, given what a model knows about text. */
#ifndef SN_DATA_JSONL_H
#define SN_DATA_JSONL_H

#include <sennit/records.h>

#include "text/chat.h"

typedef struct sn_records_codec {
    const sn_tokenizer *tokenizer;
    const sn_chat_template *chat; /* NULL if the model has none */
    const char *date;             /* see sn_chat */
    sn_tensor *end_id;            /* i32 [1], which follows a text or a completion; or NULL */
} sn_records_codec;

/* See sn_records_open(). opts.seq must be set. */
sn_records *sn_jsonl_read(sn_ctx *cx, const char *path, sn_records_codec codec,
                          sn_records_opts opts);

#endif
