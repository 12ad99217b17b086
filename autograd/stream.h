/* Streaming: the exact gradient of a loss over a long sequence, in memory that follows the length
 * of a segment (as in SLiM, arXiv 2012.11346).
 *
 * The forward pass runs segment after segment, records nothing, and keeps only the state that each
 * layer hands over each border. The backward pass walks the segments from the last. It runs one
 * again from its border, and takes its gradient, seeded also with that of the state that it handed
 * on. The gradient of its own starting state goes to the segment before. Nothing is truncated, but
 * sums associate differently, so the result agrees with a stored graph's to rounding. */
#ifndef SN_AUTOGRAD_STREAM_H
#define SN_AUTOGRAD_STREAM_H

#include "autograd/ops/linformer.h"

/* One run of one segment. Each array has an entry for each layer. */
typedef struct sn_segment {
    int64_t first, length; /* its positions */
    bool is_repeat;        /* the backward pass is running it again */
    bool is_last;
    const sn_linformer_state *before;
    sn_linformer_state *after;        /* receives the states, in the forward pass */
    const sn_linformer_state *dafter; /* their gradients, in the backward pass */
} sn_segment;

/* The attention of one of the segment's layers. It may be called again, by a replay. */
sn_tensor *sn_segment_attention(sn_ctx *cx, const sn_segment *segment, int64_t layer,
                                const sn_linformer_call *call);

typedef struct sn_stream {
    int64_t length, segment_length;
    int64_t layers;

    /* All that the loss reads, parameters and ids alike. The backward pass reads them again. */
    sn_tensors inputs;

    /* The summed loss of one segment. Positions may meet only in sn_segment_attention(). */
    sn_tensor *(*loss)(sn_ctx *cx, void *object, const sn_segment *segment);
    void *object; /* which the graph keeps alive */
} sn_stream;

/* The sum of the segments' losses. Between segments it reports its progress with sn_pulse(). */
sn_tensor *sn_streamed_loss(sn_ctx *cx, const sn_stream *stream);

#endif
