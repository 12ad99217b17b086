/* The adapter of a table with a row for each token: the embedding, or an untied head. A few tokens
 * each get a vector that trains, and that adds to their frozen row. */
#ifndef SN_NN_TOKEN_ROWS_H
#define SN_NN_TOKEN_ROWS_H

#include "nn/layers.h"

typedef struct sn_token_rows {
    sn_tensor *ids;    /* i32 [N], no two alike */
    sn_tensor *slots;  /* i32 [vocab]: each token's place in `ids`, or N for the others */
    sn_tensor *deltas; /* [N, width], whole on every rank: the parameter "lora.rows" */
} sn_token_rows;

bool sn_check_token_ids(sn_ctx *cx, sn_tensor *ids, int64_t vocab);

/* Gives checked ids an adapter, in a module whose "weight" is the table. */
void sn_token_rows_build(sn_ctx *cx, sn_source source, sn_module *table, sn_tensor *ids);

const sn_token_rows *sn_token_rows_of(const sn_module *table); /* or NULL */

/* What adds to the embedding of ids [...], which have been checked: [..., width]. */
sn_tensor *sn_embedding_deltas(sn_ctx *cx, const sn_token_rows *rows, sn_tensor *ids);

/* What adds to the logits of these tokens alone: [..., N]. `head` is the table, or this rank's
 * shard of it, and hidden is [..., width]. */
sn_tensor *sn_logit_deltas(sn_ctx *cx, const sn_token_rows *rows, const sn_tensor *head,
                           sn_tensor *hidden);

/* The same for all the classes of `head`, of which the others get zeros: [..., classes]. */
sn_tensor *sn_spread_logit_deltas(sn_ctx *cx, const sn_token_rows *rows, const sn_tensor *head,
                                  sn_tensor *hidden);

/* Adds the deltas into a float32 table, or into this rank's shard of it. */
void sn_merge_token_rows(sn_ctx *cx, const sn_token_rows *rows, sn_tensor *table);

#endif
