/* A model's last hidden states at some places of a padded batch, with no more work than those need.
 */
#ifndef SN_MODELS_STATES_H
#define SN_MODELS_STATES_H

#include "models/lm.h"

typedef struct sn_padded_rows {
    sn_tensor *ids;         /* i32 [B, T] */
    sn_tensor *segments;    /* i32 [B, T], or NULL */
    const int64_t *lengths; /* [B]: past these, a row is padding */
    sn_tensor *wanted;      /* i32 [S], with S >= 1: places b T + t before that, in rising order */
} sn_padded_rows;

/* Returns [S, width], after any final norm. Where the layers allow, the rows are packed, a prefix
 * that they share is computed once, and the last layer computes only what is wanted. */
sn_tensor *sn_states_at(sn_ctx *cx, const sn_lm *lm, sn_padded_rows rows);

#endif
