/* Convolutions and recurrences along time. Tensors are [B, T, channels], and parameters have
 * PyTorch's names, layouts and initial distributions. module.h explains `parent` and `name`.
 *
 * These layers keep nothing in a KV cache, so they refuse a forward pass that has one. */
#ifndef SENNIT_SEQUENCE_H
#define SENNIT_SEQUENCE_H

#include <sennit/module.h>

SN_BEGIN_DECLS

typedef struct sn_conv_opts {
    int64_t stride, dilation; /* default 1 */
    int64_t groups;           /* default 1; with as many as channels it is depthwise */
    int64_t padding;          /* zeros on each side */

    /* In place of `padding`: (kernel - 1) dilation zeros on the left alone, so that output t
     * depends on no input after t * stride. */
    bool causal;
} sn_conv_opts;

/* x [B, T, in] to [B, S, out], by weight [out, in / groups, kernel] and a bias [out], which may be
 * NULL. S is (T + all padding - (kernel - 1) dilation) / stride, rounded up, and must be above 0.
 */
SN_API sn_tensor *sn_conv1d_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                                  const sn_conv_opts *opts, size_t size);
static inline sn_tensor *sn_conv1d(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                                   const sn_conv_opts *opts)
{
    return sn_conv1d_sized(cx, x, weight, bias, opts, sizeof *opts);
}

typedef struct sn_conv_layer_opts {
    int64_t in, out, kernel;                   /* required */
    int64_t stride, dilation, groups, padding; /* as in sn_conv_opts */
    bool causal, no_bias;
} sn_conv_layer_opts;

/* sn_conv1d() with "weight" and "bias". It reads zeros where the mask marks padding. */
SN_API sn_module *sn_conv_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                          const sn_conv_layer_opts *opts, size_t size);
static inline sn_module *sn_conv_layer_new(sn_ctx *cx, sn_module *parent, const char *name,
                                           const sn_conv_layer_opts *opts)
{
    return sn_conv_layer_new_sized(cx, parent, name, opts, sizeof *opts);
}

typedef struct sn_recurrent_opts {
    int64_t in, hidden; /* required */
    int64_t layers;     /* default 1 */
    double dropout;     /* between layers, so it needs two or more */
    bool no_bias;
} sn_recurrent_opts;

/* [B, T, in] to [B, T, hidden], with "weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0",
 * and so on for each layer. sn_forward() starts from a state of zeros, and takes the rows' lengths
 * from the mask, whose padding must be on the right. */
SN_API sn_module *sn_gru_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                   const sn_recurrent_opts *opts, size_t size);
static inline sn_module *sn_gru_new(sn_ctx *cx, sn_module *parent, const char *name,
                                    const sn_recurrent_opts *opts)
{
    return sn_gru_new_sized(cx, parent, name, opts, sizeof *opts);
}

SN_API sn_module *sn_lstm_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                    const sn_recurrent_opts *opts, size_t size);
static inline sn_module *sn_lstm_new(sn_ctx *cx, sn_module *parent, const char *name,
                                     const sn_recurrent_opts *opts)
{
    return sn_lstm_new_sized(cx, parent, name, opts, sizeof *opts);
}

/* Each is [layers, B, hidden], or NULL for zeros. Unlike options, this will never grow. */
typedef struct sn_recurrent_state {
    sn_tensor *h;
    sn_tensor *c; /* NULL for a GRU */
} sn_recurrent_state;

/* Runs a GRU or an LSTM. `lengths` is i32 [B], each from 0 to T, or NULL if all are T. Past a row's
 * length its input is ignored and its output is zero.
 *
 * `state` may be NULL. It holds the state to start from, and on success receives each row's state
 * at its length, in new tensors of the current scope. Gradients flow through both. */
SN_API sn_tensor *sn_recurrent_forward(sn_ctx *cx, sn_module *layer, sn_tensor *x,
                                       sn_tensor *lengths, sn_recurrent_state *state);

SN_END_DECLS
#endif
