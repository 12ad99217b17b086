/* The columns of a table, and finding them by the names that a caller gives. */
#ifndef SN_DATA_COLUMNS_H
#define SN_DATA_COLUMNS_H

#include "base/strings.h"

typedef struct sn_columns {
    int64_t count;
    int64_t *places; /* [count], in the file and from 0 */
} sn_columns;

/* Are they the same but for the case of ASCII letters? */
bool sn_same_name(const char *a, const char *b);

/* The columns of `header` that `wanted` names; both lists end with NULL. A name that is spelt
 * exactly goes before one in another case. It is an error if one fits no column, or several. */
sn_columns sn_find_columns(sn_ctx *cx, const char *const *header, const char *const *wanted);

/* Their names, as a list that is one object in the current scope. */
const char **sn_column_names(sn_ctx *cx, const char *const *header, sn_columns columns);

/* A file's text for a message: in quotes, printable, and cut if it is long. */
const char *sn_quoted_cell(sn_ctx *cx, const char *text);

#endif
