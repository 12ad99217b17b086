/* Files of ids, with the choices that a run has beyond sn_ids_open(). */
#ifndef SN_DATA_IDS_H
#define SN_DATA_IDS_H

#include <sennit/data.h>

/* The files of one text that have a byte-order mark or CRLF line ends. */
typedef struct sn_marked_files {
    int64_t count;
    const char *first; /* its path, borrowed */
} sn_marked_files;

typedef struct sn_ids_opts {
    bool as_text;   /* whatever the file's name says */
    bool any_bytes; /* text may be named as something else; if it is not UTF-8, there is a notice */

    sn_marked_files *marked; /* or NULL; it counts such a file, in place of a notice */
} sn_ids_opts;

sn_tensor *sn_ids_read(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                       sn_ids_opts opts);

#endif
