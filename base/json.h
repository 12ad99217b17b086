/* JSON. jansson reads it; writing is a matter of strings and numbers, and needs no tree. */
#ifndef SN_BASE_JSON_H
#define SN_BASE_JSON_H

#include "base/text.h"

#include <jansson.h>

/* The tree lives until the current scope closes. A byte-order mark is skipped, and a repeated key
 * is an error. Errors start with the line and column. */
json_t *sn_json_parse(sn_ctx *cx, const char *bytes, int64_t count);
json_t *sn_json_read(sn_ctx *cx, const char *path);

/* Compact text with sorted keys, in the current scope: equal trees give equal text. */
const char *sn_json_canonical(sn_ctx *cx, const json_t *value);

/* Takes over the reference to `value`, which is NULL if jansson had no memory for it. */
void sn_json_set(sn_ctx *cx, json_t *object, const char *key, json_t *value);
void sn_json_write(sn_ctx *cx, const char *path, const json_t *value); /* indented */

const char *sn_json_kind(const json_t *value); /* "an object", "a string", ... */

/* Appends a quoted string. Bytes that are not UTF-8 become U+FFFD. */
void sn_append_json_bytes(sn_ctx *cx, sn_buffer *out, const char *bytes, int64_t count);
void sn_append_json_text(sn_ctx *cx, sn_buffer *out, const char *text);

/* Appends a number, or null for what JSON cannot say. */
void sn_append_json_real(sn_ctx *cx, sn_buffer *out, double value);

/* Appends a key and its colon, after a comma unless the object has only just been opened. */
void sn_append_json_key(sn_ctx *cx, sn_buffer *out, const char *key);

#endif
