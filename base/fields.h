/* Reading the fields of a JSON object, with errors that give a field's whole path. */
#ifndef SN_BASE_FIELDS_H
#define SN_BASE_FIELDS_H

#include "base/json.h"

typedef struct sn_fields {
    sn_ctx *cx;
    json_t *object; /* NULL reads as an object with no fields */
    const char *path;
    json_t *unread; /* or NULL; see sn_track_fields() */
} sn_fields;

/* Raises "path.key: message". `key` may be NULL. */
void sn_field_error(sn_fields fields, const char *key, const char *format, ...) SN_PRINTF(3, 4);

/* Checks that `value` is an object. */
sn_fields sn_fields_of(sn_ctx *cx, json_t *value, const char *path);

/* The same fields, whose `unread` is an object of those that have not been asked for since. */
sn_fields sn_track_fields(sn_fields fields);

/* Refuses any other key, and suggests the nearest. */
void sn_only_fields(sn_fields fields, const char *const *keys);
void sn_need_fields(sn_fields fields, const char *const *keys);

/* Is it anything but absent, null, false, zero or empty? */
bool sn_field_is_set(sn_fields fields, const char *key);

/* Refuses those of these keys that are set. */
void sn_refuse_fields(sn_fields fields, const char *const *keys);

/* A field that is absent or null gives the fallback. */
json_t *sn_field(sn_fields fields, const char *key);
sn_fields sn_field_object(sn_fields fields, const char *key);
json_t *sn_field_list(sn_fields fields, const char *key);
int64_t sn_field_int(sn_fields fields, const char *key, int64_t low, int64_t high,
                     int64_t fallback);
double sn_field_real(sn_fields fields, const char *key, double fallback);
double sn_field_fraction(sn_fields fields, const char *key); /* in [0, 1); falls back to 0 */
bool sn_field_flag(sn_fields fields, const char *key, bool fallback);
const char *sn_field_text(sn_fields fields, const char *key, const char *fallback);
int sn_field_choice(sn_fields fields, const char *key, const char *const *names, int fallback);

#endif
