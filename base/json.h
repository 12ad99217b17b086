/* JSON, which jansson reads and writes. Its trees are given to scopes, and its failures become
 * errors of the context. */
#ifndef SN_BASE_JSON_H
#define SN_BASE_JSON_H

#include "base/strings.h"

#include <jansson.h>

/* Reading. The tree lives until the current scope closes. A byte-order mark is skipped, and a
 * repeated key is an error. Errors start with the line. An integer beyond 64 bits, or a real beyond
 * a double, becomes the nearest real. */

json_t *sn_json_parse(sn_ctx *cx, const char *bytes, int64_t count);
json_t *sn_json_read(sn_ctx *cx, const char *path);

/* For a file that is changed and written again. Such a number becomes a string that keeps its
 * digits, and that sn_json_file_text() turns back. */
json_t *sn_json_parse_to_rewrite(sn_ctx *cx, const char *bytes, int64_t count);

/* For a caller that words the error itself: a new reference, or NULL with `error` filled in. */
json_t *sn_json_load(sn_ctx *cx, const char *bytes, int64_t count, json_error_t *error);

const char *sn_json_kind(const json_t *value); /* "an object", "a string", ... */

/* Building. Only the root belongs to a scope. The other values are new references, or NULL if
 * jansson had no memory, to be handed at once to sn_json_set() or sn_json_append(). */

json_t *sn_json_root(sn_ctx *cx, json_t *value); /* gives it to the current scope */

/* Whole numbers are written without a point, and those that JSON cannot say as null. */
json_t *sn_json_number(double value);

/* Bytes that are not UTF-8 become U+FFFD, here and in keys. */
json_t *sn_json_bytes(sn_ctx *cx, const char *bytes, int64_t count);
json_t *sn_json_string(sn_ctx *cx, const char *text);

/* These take over the reference to `value`, and return it borrowed, or NULL under an error. */
json_t *sn_json_set(sn_ctx *cx, json_t *object, const char *key, json_t *value);
json_t *sn_json_append(sn_ctx *cx, json_t *list, json_t *value);

/* Writing. Every number reads back exactly. Text is in the current scope, and "" on failure. */

const char *sn_json_line(sn_ctx *cx, const json_t *value); /* compact, keys in the order set */

/* The same, with every control character escaped, so that it cannot steer a terminal. */
const char *sn_json_printable(sn_ctx *cx, const json_t *value);

/* Compact, with sorted keys: equal trees give equal text. Checkpoints store and compare it. */
const char *sn_json_canonical(sn_ctx *cx, const json_t *value);

const char *sn_json_file_text(sn_ctx *cx, const json_t *value); /* indented and sorted */
void sn_json_write(sn_ctx *cx, const char *path, const json_t *value);

#endif
