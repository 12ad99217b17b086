/* Files of ids, with the choices that a run has beyond sn_ids_open(). */
#ifndef SN_DATA_IDS_H
#define SN_DATA_IDS_H

#include <sennit/data.h>

typedef struct sn_ids_opts {
    bool as_text;   /* whatever the file's name says */
    bool any_bytes; /* text may be named as something else; if it is not UTF-8, there is a notice */
} sn_ids_opts;

sn_tensor *sn_ids_read(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                       sn_ids_opts opts);

#endif
