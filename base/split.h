/* Cutting a text into a list of names. */
#ifndef SN_BASE_SPLIT_H
#define SN_BASE_SPLIT_H

#include "base/strings.h"

/* The pieces between separators, empty ones too, ending with NULL, in the current scope. Under an
 * error the list is empty. */
const char *const *sn_split_names(sn_ctx *cx, const char *text, char separator);

#endif
