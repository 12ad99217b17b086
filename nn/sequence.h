/* What the convolutional and the recurrent layers share, and what optimizers ask of them. */
#ifndef SN_NN_SEQUENCE_H
#define SN_NN_SEQUENCE_H

#include "autograd/ops/sequence.h"
#include "nn/module.h"

/* conv.c */

/* Checks x [B, T, in] and its mask, and that x is a whole sequence: no KV cache, and no earlier
 * segment, holds the start of it. */
bool sn_check_whole_sequence(sn_ctx *cx, const char *what, const sn_tensor *x, int64_t in,
                             const sn_forward_opts *opts);

/* recurrent.c */

/* The matrices of every GRU and LSTM in a tree, by their paths. */
sn_dict *sn_recurrent_matrices(sn_ctx *cx, sn_module *module);

#endif
