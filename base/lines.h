/* The one reader of lines. It walks over bytes that are in memory or mapped, and copies nothing. */
#ifndef SN_BASE_LINES_H
#define SN_BASE_LINES_H

#include "base/strings.h"

typedef struct sn_lines {
    /* The current line, without its LF or CRLF, and with no NUL after it. */
    const char *text;
    int64_t length;
    int64_t number;  /* from 1 */
    bool terminated; /* false for a last line that lacks its newline, as a live writer's may */

    const char *next; /* the start of the line after it */
    const char *end;
} sn_lines;

/* Starts before the first line, and after a byte-order mark if there is one. */
sn_lines sn_lines_of(const char *bytes, int64_t count);

/* Moves to the next line. Is false if there is none. */
bool sn_next_line(sn_lines *lines);

/* The current line as a string, in the current scope. */
const char *sn_line_text(sn_ctx *cx, const sn_lines *lines);

/* Has the current line nothing but spaces and tabs? */
bool sn_line_is_blank(const sn_lines *lines);

/* The number of the line in which the byte at `offset` lies. */
int64_t sn_line_number(const char *bytes, int64_t offset);

#endif
