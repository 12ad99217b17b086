/* How a cell of a sheet spells a number. */
#ifndef SN_DATA_NUMERAL_H
#define SN_DATA_NUMERAL_H

#include <stdbool.h>

typedef enum sn_numeral_kind {
    SN_NO_NUMERAL, /* text, a date, "nan", or nothing */
    SN_PLAIN,      /* as "12", "-1.5", "1,5" or "2e-3" */
    SN_AMBIGUOUS,  /* as "1.234" or "1,234", whose mark may stand before decimals or thousands */
    SN_GROUPED,    /* as "1,234.5", "1.234.567" or "1 234" */
} sn_numeral_kind;

typedef struct sn_numeral {
    sn_numeral_kind kind;
    char mark; /* '.' or ',' if a plain or an ambiguous one has a mark, and otherwise 0 */
} sn_numeral;

/* `text` has no spaces around it. */
sn_numeral sn_numeral_of(const char *text);

#endif
