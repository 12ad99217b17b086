/* A text that lies in several files. DATA names them with a newline between, and any of those names
 * may be a folder. */
#ifndef SN_DATA_TEXT_FILES_H
#define SN_DATA_TEXT_FILES_H

#include "data/ids.h"

bool sn_is_several_files(const char *data);
const char *sn_name_of_files(sn_ctx *cx, const char *data); /* for a message */

/* Their paths in the order of their names, ending with NULL. A folder gives all the text at any
 * depth within it, but nothing hidden; with `as_text`, every file is text. */
const char *const *sn_text_files(sn_ctx *cx, const char *data, bool as_text);

/* Their ids, with the first of `end_ids`, unless that is NULL, after each file. */
sn_tensor *sn_encode_files(sn_ctx *cx, const char *data, const sn_tokenizer *tokenizer,
                           sn_tensor *end_ids, sn_ids_opts opts);

/* Paths as one `data`, in the current scope. `others` ends with NULL. */
const char *sn_join_paths(sn_ctx *cx, const char *first, const char *const *others);

#endif
