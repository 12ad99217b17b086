/* UTF-8, the one encoding that Sennit reads: checking it, mending it, and showing it safely. */
#ifndef SN_BASE_UTF8_H
#define SN_BASE_UTF8_H

#include "base/strings.h"

/* The length of the character that starts these bytes, or 0 if they start with none. */
int sn_utf8_length(const char *bytes, int64_t count);

/* The character that starts these bytes. If they start with none, its code is -1 and its length 1.
 */
typedef struct sn_character {
    int32_t code;
    int length;
} sn_character;

sn_character sn_character_at(const char *bytes, int64_t count);
int sn_write_character(char *bytes, int32_t code); /* into up to 4 bytes; returns how many */
void sn_append_character(sn_ctx *cx, sn_buffer *out, int32_t code);

bool sn_is_white_space(int32_t code);    /* Unicode's White_Space */
bool sn_is_word_character(int32_t code); /* a letter, a mark, a digit, or a connector such as _ */

/* How many of the first bytes are text: whole characters, of which none is NUL. UTF-16 has NULs. */
int64_t sn_utf8_span(const char *bytes, int64_t count);
bool sn_is_utf8(const char *text);

/* The one error for a file in any other encoding. It gives the first line that is not text. */
bool sn_check_utf8(sn_ctx *cx, const char *bytes, int64_t count);
void sn_refuse_encoding(sn_ctx *cx, int64_t line); /* for a caller that has found that line */

/* The length of the byte-order mark that some editors put first, or 0. */
int64_t sn_bom_length(const char *bytes, int64_t count);

/* Appends any bytes as valid UTF-8, with U+FFFD for what is no character, and returns how many it
 * took. If `more_to_come`, it leaves the start of a character whose end is missing. */
int64_t sn_append_as_utf8(sn_ctx *cx, sn_buffer *out, const char *bytes, int64_t count,
                          bool more_to_come);

/* Text that cannot steer a terminal: each byte of a control character, or of no character, becomes
 * "?". The copies are in the current scope. Prose keeps its newlines and tabs. */
void sn_make_printable(char *text);
const char *sn_printable(sn_ctx *cx, const char *text);
const char *sn_printable_prose(sn_ctx *cx, const char *bytes, int64_t count);

#endif
