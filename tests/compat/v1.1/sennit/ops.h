/* The ops. Each takes tensors of any strides, returns a new tensor in the current scope, and has a
 * gradient unless it says otherwise. Values are f32, and ids and masks i32; any other dtype is
 * SN_ERR_SHAPE. Results have the same bits at any thread count. Arithmetic treats denormal numbers
 * as zero. */
#ifndef SENNIT_OPS_H
#define SENNIT_OPS_H

#include <sennit/tensor.h>

SN_BEGIN_DECLS

/* Views and copies, of any dtype. A view shares its source's storage. */

/* One size may be -1. Copies only when no strides can express the new shape. */
SN_API sn_tensor *sn_reshape(sn_ctx *cx, sn_tensor *x, sn_dims shape);

/* Axis i of the result is axis order.at[i] of x. */
SN_API sn_tensor *sn_permute(sn_ctx *cx, sn_tensor *x, sn_dims order);
SN_API sn_tensor *sn_transpose(sn_ctx *cx, sn_tensor *x, int64_t axis_a, int64_t axis_b);

/* Python's x[start:stop:step] along one axis, for step >= 1: negative bounds count from the end,
 * and bounds beyond the axis are clamped. */
#define SN_END INT64_MAX
SN_API sn_tensor *sn_slice(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t start, int64_t stop,
                           int64_t step);

/* x[index] along one axis, which is dropped. */
SN_API sn_tensor *sn_select(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t index);

/* Broadcasts to `shape`. The result is not writable where it repeats elements. */
SN_API sn_tensor *sn_expand(sn_ctx *cx, sn_tensor *x, sn_dims shape);

/* Cuts an axis into `count` views of the given sizes, or of equal size if `sizes` is NULL. */
SN_API sn_status sn_split(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t count,
                          const int64_t *sizes, sn_tensor **parts);

/* A contiguous copy. Reals become integers by truncation, saturating, and NaN becomes 0. Only f32
 * to f32 has a gradient. */
SN_API sn_tensor *sn_cast(sn_ctx *cx, sn_tensor *x, sn_dtype dtype);
SN_API sn_tensor *sn_clone(sn_ctx *cx, sn_tensor *x);

/* Join tensors of one dtype along an axis that they have, or along a new one. */
SN_API sn_tensor *sn_concat(sn_ctx *cx, sn_tensors parts, int64_t axis);
SN_API sn_tensor *sn_stack(sn_ctx *cx, sn_tensors parts, int64_t axis);

/* A copy with `before` and `after` elements of `value` added at the ends of one axis. A negative
 * count removes elements instead. The value is converted as by sn_cast(). */
SN_API sn_tensor *sn_pad(sn_ctx *cx, sn_tensor *x, int64_t axis, int64_t before, int64_t after,
                         double value);

/* A copy with one axis in reverse order. */
SN_API sn_tensor *sn_flip(sn_ctx *cx, sn_tensor *x, int64_t axis);

/* Element by element, with NumPy's broadcasting */

SN_API sn_tensor *sn_add(sn_ctx *cx, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_sub(sn_ctx *cx, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_mul(sn_ctx *cx, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_div(sn_ctx *cx, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_pow(sn_ctx *cx, sn_tensor *base, sn_tensor *exponent);
SN_API sn_tensor *sn_scale(sn_ctx *cx, sn_tensor *x, double factor);
SN_API sn_tensor *sn_neg(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_exp(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_log(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_sqrt(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_abs(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_sin(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_cos(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_tanh(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_sigmoid(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_log_sigmoid(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_softplus(sn_ctx *cx, sn_tensor *x); /* log(1 + e^x) */
SN_API sn_tensor *sn_relu(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_gelu(sn_ctx *cx, sn_tensor *x);      /* the erf form */
SN_API sn_tensor *sn_gelu_tanh(sn_ctx *cx, sn_tensor *x); /* GPT-2's form */
SN_API sn_tensor *sn_silu(sn_ctx *cx, sn_tensor *x);
SN_API sn_tensor *sn_clamp(sn_ctx *cx, sn_tensor *x, double low, double high);

/* 1 where the comparison holds and 0 elsewhere, as f32, without a gradient. */
SN_API sn_tensor *sn_greater(sn_ctx *cx, sn_tensor *a, sn_tensor *b);
SN_API sn_tensor *sn_equal(sn_ctx *cx, sn_tensor *a, sn_tensor *b);

/* a where `condition`, of any dtype, is not zero, and b elsewhere. */
SN_API sn_tensor *sn_where(sn_ctx *cx, sn_tensor *condition, sn_tensor *a, sn_tensor *b);

/* In training mode, zeroes each element with probability `rate` and divides the rest by 1 - rate.
 * Otherwise returns x. */
SN_API sn_tensor *sn_dropout(sn_ctx *cx, sn_tensor *x, double rate);

/* Reductions over some axes, which `keep` leaves in place with size 1. An empty list reduces
 * none. Sums run in double. */

#define SN_ALL_AXES (SN_LITERAL(sn_dims){-1, {0}})
SN_API sn_tensor *sn_sum(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);
SN_API sn_tensor *sn_mean(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);
SN_API sn_tensor *sn_l2_norm(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);

/* NaN is the largest value. Ties share the gradient evenly. An empty axis is an error. */
SN_API sn_tensor *sn_max(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);

/* The i32 row-major position, within the reduced axes, of the first maximum. */
SN_API sn_tensor *sn_argmax(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);

/* The same for the minimum, to which NaN is the smallest value. */
SN_API sn_tensor *sn_min(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);
SN_API sn_tensor *sn_argmin(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);

/* log(sum(e^x)), without overflow. Of no elements, or of nothing but minus infinity, it is minus
 * infinity, with a gradient of zero. */
SN_API sn_tensor *sn_logsumexp(sn_ctx *cx, sn_tensor *x, sn_dims axes, bool keep);

SN_API sn_tensor *sn_cumsum(sn_ctx *cx, sn_tensor *x, int64_t axis);

/* Indexing. An index out of range is an error. */

/* y[i][j][k] = x[i][index[i][j][k]][k], for axis 1. On the other axes `index` has x's sizes. */
SN_API sn_tensor *sn_gather(sn_ctx *cx, sn_tensor *x, int64_t axis, sn_tensor *index);

/* Rows of a [V, D] table: ids [...] give [..., D]. */
SN_API sn_tensor *sn_embedding(sn_ctx *cx, sn_tensor *table, sn_tensor *ids);

/* Products */

/* NumPy's matmul: [..., M, K] x [..., K, N], with the leading axes broadcast. A vector is a row on
 * the left and a column on the right, and its added axis is dropped. */
SN_API sn_tensor *sn_matmul(sn_ctx *cx, sn_tensor *a, sn_tensor *b);

typedef enum sn_activation {
    SN_ACTIVATION_NONE,
    SN_ACTIVATION_RELU,
    SN_ACTIVATION_GELU,
    SN_ACTIVATION_GELU_TANH,
    SN_ACTIVATION_SILU,
} sn_activation;

typedef struct sn_linear_opts {
    sn_tensor *addend; /* shaped like the result, such as a residual stream */
    sn_activation activation;
} sn_linear_opts;

/* y = activation(x weight' + bias + addend), in one pass. x is [..., in], weight [out, in] and bias
 * [out] or NULL. Returns [..., out]. */
SN_API sn_tensor *sn_linear_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                                  const sn_linear_opts *opts, size_t size);
static inline sn_tensor *sn_linear(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                                   const sn_linear_opts *opts)
{
    return sn_linear_sized(cx, x, weight, bias, opts, sizeof *opts);
}

/* Normalisation */

SN_API sn_tensor *sn_softmax(sn_ctx *cx, sn_tensor *x, int64_t axis);
SN_API sn_tensor *sn_log_softmax(sn_ctx *cx, sn_tensor *x, int64_t axis);

typedef struct sn_norm_opts {
    double eps; /* default 1e-5 */
} sn_norm_opts;

/* Normalises the last axis: y = gain * (x - mean) / sqrt(var + eps) + bias, with biased variance.
 * x is [..., D]; gain and bias are [D], and bias may be NULL. */
SN_API sn_tensor *sn_layer_norm_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, sn_tensor *bias,
                                      const sn_norm_opts *opts, size_t size);
static inline sn_tensor *sn_layer_norm(sn_ctx *cx, sn_tensor *x, sn_tensor *gain, sn_tensor *bias,
                                       const sn_norm_opts *opts)
{
    return sn_layer_norm_sized(cx, x, gain, bias, opts, sizeof *opts);
}

/* y = gain * x / sqrt(mean(x^2) + eps), with the same shapes. */
SN_API sn_tensor *sn_rms_norm_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *gain,
                                    const sn_norm_opts *opts, size_t size);
static inline sn_tensor *sn_rms_norm(sn_ctx *cx, sn_tensor *x, sn_tensor *gain,
                                     const sn_norm_opts *opts)
{
    return sn_rms_norm_sized(cx, x, gain, opts, sizeof *opts);
}

/* Attention */

/* For an attention of one's own: scores [..., T, S], with minus infinity where key s is later than
 * query t. Whatever those held, their gradient is exactly zero. The queries are the last T of the
 * S positions, so query t keeps the keys up to t + S - T. T above S is an error. */
SN_API sn_tensor *sn_causal_mask(sn_ctx *cx, sn_tensor *scores);

typedef struct sn_rotary_opts {
    int64_t channels; /* how many of the first channels turn; even; default: all */
    int64_t offset;   /* the position of the first row */
    double base;      /* default 10000 */
    bool halves;      /* pair channel i with i + channels / 2, not 2i with 2i + 1 */
} sn_rotary_opts;

/* Turns pair i of the row at position t by t * base^(-2i / channels). x is [..., T, d]. */
SN_API sn_tensor *sn_rotary_sized(sn_ctx *cx, sn_tensor *x, const sn_rotary_opts *opts,
                                  size_t size);
static inline sn_tensor *sn_rotary(sn_ctx *cx, sn_tensor *x, const sn_rotary_opts *opts)
{
    return sn_rotary_sized(cx, x, opts, sizeof *opts);
}

typedef struct sn_attention_opts {
    sn_tensor *mask; /* i32 [B, S]; keys where it is 0 are padding, and may hold anything */
    double scale;    /* of the scores; default 1 / sqrt(d) */
    double dropout;  /* on the probabilities, in training mode */
    bool causal;     /* query t sees the keys up to t + S - T */

    /* With `causal`: and only the last this many of those, its own included. The others cost
     * nothing. Default: all. */
    int64_t sliding_window;
} sn_attention_opts;

/* softmax(scale q k') v in tiles, with no [T, S] matrix. q is [B, H, T, d]. k and v are
 * [B, G, S, d], where G divides H and consecutive query heads share a key head. Returns
 * [B, H, T, d]; a query that sees no key gives zeros. */
SN_API sn_tensor *sn_attention_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                     const sn_attention_opts *opts, size_t size);
static inline sn_tensor *sn_attention(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                      const sn_attention_opts *opts)
{
    return sn_attention_sized(cx, q, k, v, opts, sizeof *opts);
}

typedef struct sn_linformer_opts {
    int64_t window;  /* the chunk length c; default: L / 4, held between 1 and 64 */
    sn_tensor *mask; /* as in sn_attention_opts, but padding must be on the right */
    double scale;
    double dropout;
} sn_linformer_opts;

/* Causal Linformer attention, linear in T. Under one softmax, a query sees the keys of its own
 * chunk up to itself, those of the chunk before, and r slots that sum all older keys and values
 * through e and f. Those are [r, L], with T <= L; the rest is as in sn_attention(), with S = T. */
SN_API sn_tensor *sn_causal_linformer_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                            sn_tensor *e, sn_tensor *f,
                                            const sn_linformer_opts *opts, size_t size);
static inline sn_tensor *sn_causal_linformer(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                             sn_tensor *e, sn_tensor *f,
                                             const sn_linformer_opts *opts)
{
    return sn_causal_linformer_sized(cx, q, k, v, e, f, opts, sizeof *opts);
}

/* Losses */

#define SN_IGNORE (-100) /* the target that scores nothing */

typedef enum sn_reduction {
    SN_REDUCE_MEAN, /* over the scored targets; 0 if there are none */
    SN_REDUCE_SUM,
    SN_REDUCE_NONE, /* one loss for each target */
} sn_reduction;

typedef struct sn_loss_opts {
    const int32_t *ignore_index; /* default SN_IGNORE */
    double smoothing;            /* the share of the target that is spread over all classes */
    int64_t *scored;             /* receives the number of targets that were not ignored */
    int64_t *correct;            /* receives how many of those were the first largest logit */
    sn_reduction reduction;
} sn_loss_opts;

/* The loss in nats of logits [..., V] against i32 targets [...]. */
SN_API sn_tensor *sn_cross_entropy_sized(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                         const sn_loss_opts *opts, size_t size);
static inline sn_tensor *sn_cross_entropy(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                          const sn_loss_opts *opts)
{
    return sn_cross_entropy_sized(cx, logits, targets, opts, sizeof *opts);
}

/* sn_cross_entropy() of sn_linear(), holding the logits of one block of rows at a time. It finds
 * the gradients in the same pass, so SN_REDUCE_NONE is refused when an input needs one. If the
 * weight and the bias are split by rows over tensor ranks, the logits stay split too. */
SN_API sn_tensor *sn_head_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                                     sn_tensor *targets, const sn_loss_opts *opts, size_t size);
static inline sn_tensor *sn_head_loss(sn_ctx *cx, sn_tensor *x, sn_tensor *weight, sn_tensor *bias,
                                      sn_tensor *targets, const sn_loss_opts *opts)
{
    return sn_head_loss_sized(cx, x, weight, bias, targets, opts, sizeof *opts);
}

/* Losses of each element against an f32 target. The two tensors have the same shape, for nothing is
 * broadcast, and both get a gradient. Of the options, only `reduction` and `scored` may be set. */

/* (x - target)^2 */
SN_API sn_tensor *sn_mse_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *targets,
                                    const sn_loss_opts *opts, size_t size);
static inline sn_tensor *sn_mse_loss(sn_ctx *cx, sn_tensor *x, sn_tensor *targets,
                                     const sn_loss_opts *opts)
{
    return sn_mse_loss_sized(cx, x, targets, opts, sizeof *opts);
}

/* With d = |x - target|: d^2 / 2 up to `delta`, which is above 0, and delta (d - delta / 2)
 * beyond. */
SN_API sn_tensor *sn_huber_loss_sized(sn_ctx *cx, sn_tensor *x, sn_tensor *targets, double delta,
                                      const sn_loss_opts *opts, size_t size);
static inline sn_tensor *sn_huber_loss(sn_ctx *cx, sn_tensor *x, sn_tensor *targets, double delta,
                                       const sn_loss_opts *opts)
{
    return sn_huber_loss_sized(cx, x, targets, delta, opts, sizeof *opts);
}

/* -target log(p) - (1 - target) log(1 - p) in nats, where p = sigmoid(logit). A target that is not
 * from 0 to 1 is an error. */
SN_API sn_tensor *sn_binary_cross_entropy_sized(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                                const sn_loss_opts *opts, size_t size);
static inline sn_tensor *sn_binary_cross_entropy(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets,
                                                 const sn_loss_opts *opts)
{
    return sn_binary_cross_entropy_sized(cx, logits, targets, opts, sizeof *opts);
}

SN_END_DECLS
#endif
