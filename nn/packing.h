/* Rows of different lengths, packed end to end as one row [1, N, width] with no padding. Every
 * layer but attention treats each token alone, so attention alone lays them out in rows again.
 *
 * In a causal model, a prefix that all rows share is packed once. The rest of a row is its tail:
 *
 *     rows   a b c d e      tokens   a b | c d e | f | g h
 *            a b f . .               prefix, and three tails, of 3 slots each
 *            a b g h .
 */
#ifndef SN_NN_PACKING_H
#define SN_NN_PACKING_H

#include "nn/module.h"

/* Between some packed tokens and the slots [B, tail] of the tails. */
typedef struct sn_slot_map {
    sn_tensor *tokens; /* i32 [B, tail]: the token in each slot, and 0 in an empty one */
    sn_tensor *slots; /* i32 [1, tokens past the prefix]: the slot of each, counted over all rows */
    sn_tensor
        *counts; /* i32 [B, 2]: each row's slots up to the last of these tokens, and its keys */
} sn_slot_map;

typedef struct sn_packing {
    int64_t prefix;
    sn_slot_map all;
    sn_tensor *key_tokens; /* i32 [B, prefix + tail]: each row whole */
    sn_tensor *places;     /* i32 [1, N]: where each token lay in the padded [B, T], as b T + t */

    /* The tokens whose results are read, which lie in the tails. The last layer of a plain stack
     * gives only those. */
    sn_tensor *wanted; /* i32 [1, S] */
    sn_slot_map of_wanted;
} sn_packing;

/* lengths: [B], each from `prefix` to `length`. wanted: i32 [S], places in the padded [B, length]
 * in rising order. */
sn_packing sn_pack_rows(sn_ctx *cx, int64_t rows, int64_t length, const int64_t *lengths,
                        int64_t prefix, const sn_tensor *wanted);

/* It travels down the tree in the options' extras. Without one there, `places` is NULL. */
sn_dict *sn_packing_as_extras(sn_ctx *cx, const sn_packing *packing);
sn_packing sn_packing_of(sn_ctx *cx, const sn_forward_opts *opts);

/* Tokens of x [1, N, width] by an index [B, T], as [B, T, width]. */
sn_tensor *sn_take_tokens(sn_ctx *cx, sn_tensor *x, sn_tensor *index);

/* sn_dropout(), which drops of packed tokens what it would drop of the padded rows. No prefix can
 * be shared then. */
sn_tensor *sn_drop_tokens(sn_ctx *cx, sn_tensor *x, double rate, const sn_forward_opts *opts);

#endif
