/* The convolution and the recurrence, as their layers and each other see them. */
#ifndef SN_AUTOGRAD_OPS_SEQUENCE_H
#define SN_AUTOGRAD_OPS_SEQUENCE_H

#include <sennit/sequence.h>

#include "autograd/ops/ops.h"

/* conv.c */

/* Fills in the defaults, and checks the options for a kernel of this length. */
bool sn_settle_conv_opts(sn_ctx *cx, const char *what, sn_conv_opts *opts, int64_t kernel);

/* The gradient of a convolution's weight, as a new tensor [groups * out, in, taps]. */
sn_tensor *sn_conv_weight_grad(sn_ctx *cx, sn_conv_args args);

/* recurrent.c */

/* One layer's parameters. `gates` is 3 * hidden in a GRU, and 4 * hidden in an LSTM. */
typedef struct sn_recurrent_weights {
    sn_tensor *weight_ih, *weight_hh; /* [gates, in] and [gates, hidden] */
    sn_tensor *bias_ih, *bias_hh;     /* [gates] or NULL */
} sn_recurrent_weights;

/* One layer of a GRU or an LSTM, whose arguments the caller has checked. `lengths` is contiguous or
 * NULL. `state` holds tensors [B, hidden] or NULL, which it replaces. The results, and what it
 * needed to make them, belong to the current scope. */
sn_tensor *sn_recurrence(sn_ctx *cx, bool lstm, const sn_recurrent_weights *weights, sn_tensor *x,
                         sn_tensor *lengths, sn_recurrent_state *state);

#endif
