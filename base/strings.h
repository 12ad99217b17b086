/* Strings. Numbers are written and read with a decimal point, whatever the host's locale. */
#ifndef SN_BASE_STRINGS_H
#define SN_BASE_STRINGS_H

#include "base/common.h"

#include <stdarg.h>

int sn_vprint(char *buffer, size_t size, const char *format, va_list args) SN_PRINTF(3, 0);
int sn_print(char *buffer, size_t size, const char *format, ...) SN_PRINTF(3, 4);

/* A new string in the current scope. On failure it is "", which is no object. */
const char *sn_format(sn_ctx *cx, const char *format, ...) SN_PRINTF(2, 3)
    __attribute__((returns_nonnull));

/* A copy whose one reference the caller holds; NULL for NULL and on failure. */
char *sn_keep_text(sn_ctx *cx, const char *text);

/* A string that grows. `text` is always terminated. */
typedef struct sn_buffer {
    char *text;
    int64_t length, capacity;
} sn_buffer;

sn_buffer *sn_buffer_new(sn_ctx *cx);
void sn_append(sn_ctx *cx, sn_buffer *buffer, const char *format, ...) SN_PRINTF(3, 4);
void sn_append_bytes(sn_ctx *cx, sn_buffer *buffer, const void *bytes, int64_t count);

/* A decimal that reads back as the same double, and is short if that is; or "nan", "inf", "-inf".
 */
typedef struct sn_digits {
    char text[32];
} sn_digits;
sn_digits sn_real_digits(double value);

/* For people: a whole number as it is, a magnitude under 0.001 as 9.90e-04, and the rest rounded to
 * three decimals, without trailing zeros. */
sn_digits sn_brief_digits(double value);

/* For people too, in the current scope. */
const char *sn_count_text(sn_ctx *cx, int64_t count); /* "1,115,394" */
const char *sn_size_text(sn_ctx *cx, double bytes);   /* "3.2 MiB" */

/* These accept only a whole string. */
bool sn_parse_int(const char *text, int64_t *value);
bool sn_parse_real(const char *text, double *value);

bool sn_starts_with(const char *text, const char *prefix);
bool sn_ends_with(const char *text, const char *suffix);

void sn_sort_names(const char **names, int64_t count);

/* Lists of names end with NULL. */
#define SN_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
int sn_name_index(const char *const *names, const char *name);      /* -1 if absent */
bool sn_matches_any(const char *const *patterns, const char *name); /* shell patterns */
const char *sn_join_names(sn_ctx *cx, const char *const *names);    /* "a, b or c" */

/* The one that `name` is a slip or a beginning of, or NULL if none is that close. */
const char *sn_nearest_name(const char *const *names, const char *name);

/* A count with a noun whose plural takes an s: "1 layer", "2,048 tokens". */
const char *sn_counted(sn_ctx *cx, int64_t count, const char *noun);

#endif
