/* The arguments of the kernels for convolutions and recurrences; kernels.h has the rules. */
#ifndef SN_TENSOR_SEQUENCE_KERNELS_H
#define SN_TENSOR_SEQUENCE_KERNELS_H

#include "base/common.h"

/* y[t] = bias + the sum over taps of x[t stride + tap dilation - left] weight[tap]
 *
 * Each of the three kernels writes one of y, x and weight, from the other two. In the kernels for
 * gradients, y and the one that is written stand for their gradients. */
typedef struct sn_conv_args {
    int64_t batch, length, out_length;
    int64_t groups;
    int64_t in, out; /* channels of one group */
    int64_t taps, stride, dilation;
    int64_t left; /* padding */

    float *x;             /* [batch, length, groups * in] */
    float *y;             /* [batch, out_length, groups * out] */
    int64_t x_row, y_row; /* strides from position to position */
    float *weight;        /* [groups * out, in, taps] */
    const float *bias;    /* [groups * out] */

    bool add; /* to the gradient of x */
} sn_conv_args;

/* In the backward kernel x, y, h and c stand for their gradients. That of x is added to, and may be
 * NULL. */
typedef struct sn_recurrent_args {
    bool lstm; /* or a GRU */
    int64_t batch, steps, in, hidden;
    const int32_t *lengths; /* [batch] or NULL */

    float *weight_ih, *weight_hh;   /* [gates, in] and [gates, hidden] */
    const float *bias_ih, *bias_hh; /* [gates] or NULL */

    float *x;     /* [batch, steps, in] */
    float *y;     /* [batch, steps, hidden] */
    float *h, *c; /* [batch, hidden]: the state where the pass starts, and then where it ends */

    /* [steps, batch, a record]. The forward kernel fills it, and the backward kernel replaces its
     * gates with the gradients of their sums. */
    float *tape;
} sn_recurrent_args;

/* A record is what one row leaves behind at one step. It starts with x, a 1, and h before the step,
 * so that one product of those with the gates' gradients gives the weights' and the biases'. */
typedef struct sn_record_layout {
    int64_t one, h;      /* offsets */
    int64_t gates;       /* the offset of the input's sums, which become the gates */
    int64_t state_gates; /* that of the state's sums: in an LSTM the same, in a GRU after those */
    int64_t gate_count;  /* the floats in either */
    int64_t size;
} sn_record_layout;

static inline sn_record_layout sn_record_layout_of(const sn_recurrent_args *args)
{
    const int64_t cache_line = 16; /* floats */
    sn_record_layout record = {.one = args->in, .h = args->in + 1};
    record.gate_count = (args->lstm ? 4 : 3) * args->hidden;
    record.gates = sn_round_up(record.h + args->hidden, cache_line);
    int64_t after_gates = record.gates + record.gate_count;
    record.state_gates = args->lstm ? record.gates : after_gates;
    int64_t rest = args->lstm ? args->hidden : record.gate_count; /* c, or the state's sums */
    record.size = sn_round_up(after_gates + rest, cache_line);
    return record;
}

#endif
