/* What a file of data holds, as far as its name tells. */
#ifndef SN_DATA_KINDS_H
#define SN_DATA_KINDS_H

#include <sennit/records.h>

#include "base/mapping.h"

typedef enum sn_data_kind {
    SN_DATA_TEXT,
    SN_DATA_RECORDS,
    SN_DATA_IDS,
} sn_data_kind;

/* By the extension, in any letter case and before any ".gz". One that tells nothing gives text. */
sn_data_kind sn_kind_by_name(const char *path);

/* SN_FORMAT_CSV or SN_FORMAT_TSV if it is so named, and else SN_FORMAT_DEFAULT. Only its header
 * tells whether such a file holds records. */
sn_data_format sn_sheet_format(const char *path);

/* What its name says that it is, such as "an archive", if that is nothing we read; or NULL. */
const char *sn_foreign_kind(const char *path);

/* These raise an error that says what to do, and are then false. */

/* Refuses the names of archives, tensors, documents and the like, whose bytes are no text. */
bool sn_check_text_name(sn_ctx *cx, const char *path);

/* Refuses the stub that a clone without Git LFS has in place of a large file. */
bool sn_check_data_present(sn_ctx *cx, const sn_mapping *file);

#endif
