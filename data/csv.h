/* A reader of CSV records, as fields of text. It gives no meaning to any of them.
 *
 * Quotes are those of RFC 4180, and spaces around a quoted field are dropped. A record ends with
 * LF, CRLF or CR. The text is UTF-8, and may start with a byte-order mark. */
#ifndef SN_DATA_CSV_H
#define SN_DATA_CSV_H

#include "base/strings.h"

#define SN_CSV_MAX_FIELDS 65536
#define SN_CSV_MAX_RECORD_BYTES (16 << 20)
#define SN_CSV_SAMPLE 1000 /* the first records, by which a file's layout is judged */

typedef struct sn_csv_place {
    int64_t offset;
    int64_t line; /* from 1 */
} sn_csv_place;

typedef struct sn_csv {
    char separator;
    bool is_spaced;    /* a space after a separator belongs to it; a caller may set this */
    int64_t line;      /* on which the current record starts */
    int64_t count;     /* of its fields; an empty line has one */
    sn_csv_place next; /* of the record after it; a caller may note this, and set it back */

    const char *bytes; /* borrowed */
    int64_t size;
    char *text;      /* the current fields without their quotes, each with a NUL */
    int64_t *starts; /* [count], in `text` */
    int64_t text_length, text_capacity, starts_capacity;
} sn_csv;

/* Starts before the first record. The separator is the one of tab, semicolon and comma that cuts
 * the most records of the sample into the same number of fields, and the earlier of two that tie.
 * If none cuts any, it is the comma. */
sn_csv *sn_csv_new(sn_ctx *cx, const char *bytes, int64_t size);

/* Moves to the next record. Is false if there is none, and under an error. */
bool sn_csv_next(sn_ctx *cx, sn_csv *csv);

/* A field of the current record, which the caller may change in place. */
static inline char *sn_csv_field(const sn_csv *csv, int64_t index)
{
    return csv->text + csv->starts[index];
}

/* The number that is most often among these, and the larger of two that tie. `times` receives how
 * often. Both are 0 if there are no numbers. */
int64_t sn_commonest(const int64_t *numbers, int64_t count, int64_t *times);

#endif
