/* The table of whole-op kernels: all that the rest of the library knows about computing. A kernel
 * trusts its arguments, spreads its work over the context's threads, and under an error does
 * nothing, so its pointers may then be NULL. Arrays are contiguous unless they come with strides.
 */
#ifndef SN_TENSOR_KERNELS_H
#define SN_TENSOR_KERNELS_H

#include "tensor/dtype.h"
#include "tensor/sequence_kernels.h"
#include "tensor/tensor.h"

/* Element by element */

#define SN_MAP_INPUTS 3

typedef struct sn_constants {
    float at[2];
} sn_constants;
#define SN_CONSTANTS(...) ((sn_constants){{__VA_ARGS__}})

/* y[i] = f(x[0][i], x[1][i], x[2][i], constants). y may be one of the inputs. */
typedef void sn_map_fn(int64_t count, float *y, const float *const *x, sn_constants constants);

/* A function of one value, and the gradient of its input: grad(dy, x), or grad(dy,
 * y) where the result serves as well, which spares the input from being kept. */
typedef struct sn_unary {
    sn_map_fn *value, *grad;
    bool grad_takes_result;
} sn_unary;

/* A loss of one value against its target, and the gradients of the two: grad(dy, x, target). */
typedef struct sn_pair_loss {
    sn_map_fn *value, *grad, *target_grad;
} sn_pair_loss;

/* These walk tensors of any strides, and broadcast the inputs to y. */
void sn_map_into(sn_ctx *cx, sn_map_fn *fn, sn_tensor *y, sn_tensors x, sn_constants constants);
void sn_copy(sn_ctx *cx, sn_tensor *y, const sn_tensor *x); /* converts the dtype */
void sn_fill(sn_ctx *cx, sn_tensor *y, double value);

/* Products */

typedef struct sn_matrix {
    float *data;
    int64_t row, column; /* strides */
} sn_matrix;

/* A matrix with contiguous rows, of any dtype for which sn_is_weight_dtype() holds. */
typedef struct sn_weight_matrix {
    const char *data;
    sn_dtype dtype;
    int64_t row_bytes; /* from one row to the next */
    bool transposed;   /* the product takes its rows for columns */
} sn_weight_matrix;

/* c = a b + bias + base, for each index of `batch`. a is [m, k], b is [k, n] and c is [m, n]. */
typedef struct sn_gemm_args {
    int64_t m, n, k;
    sn_matrix a, b;
    sn_weight_matrix
        weights; /* b again, if it is one such matrix; in place of b unless it is f32 */
    float *c;
    const float *bias; /* [n] or NULL */
    const float *base; /* laid out like c, which it may be, or NULL */

    sn_map_fn *activation; /* if set, activated = activation(c); the two may be the same */
    float *activated;

    sn_dims batch;
    int64_t a_batch[SN_MAX_RANK], b_batch[SN_MAX_RANK]; /* strides */
} sn_gemm_args;

/* Along one axis: x is [outer, length, inner] */

typedef struct sn_axis {
    int64_t outer, length, inner;
} sn_axis;

typedef struct sn_sum_args {
    sn_axis axis;
    const float *x;
    float *y;     /* [outer, inner] */
    double scale; /* of the sum */
    bool norm;    /* the root of the sum of squares instead */
} sn_sum_args;

/* `picked` is [outer, count, inner], and `index` is [outer, count, inner] or, if `whole_rows`,
 * [outer, count]. */
typedef struct sn_index_args {
    sn_axis axis;
    float *x, *picked;
    const int32_t *index;
    int64_t count;
    bool whole_rows;
} sn_index_args;

/* Row by row: x, y and their gradients are [rows, width] */

typedef struct sn_softmax_args {
    int64_t rows, width;
    bool log;
    const float *x, *dy;
    float *y, *dx;
} sn_softmax_args;

typedef struct sn_norm_args {
    int64_t rows, width;
    float eps;
    const float *x, *gain, *bias, *dy;
    float *moments; /* [rows, 2]: the mean and 1 / deviation */
    float *y, *dx;
    bool add_dx, rms;
    float *parts; /* [2, blocks of SN_NORM_BLOCK rows, width]: the gradients of gain and bias */
} sn_norm_args;
#define SN_NORM_BLOCK 32

typedef struct sn_loss_args {
    int64_t rows, width;
    const float *logits;
    const int32_t *targets;
    int32_t ignore;
    float smoothing;
    float *losses, *hits; /* [rows]; `hits` may be NULL */
    float *dlogits;       /* if set, `scale` times each loss's gradient; may be `logits` */
    float scale;

    /* If set, the logits are those of the classes from `first` on. Each row then gets its summary
     * and no loss, and its dlogits are e^(logit - top). */
    struct sn_logit_summary *summaries;
    int64_t first;
} sn_loss_args;

typedef struct sn_logit_summary {
    float top, total, sum; /* the largest, the sum of e^(logit - top), and the plain sum */
    float target;          /* its logit, or 0 if it is not among these */
    float hit;             /* 1 if the target is the first largest of these */
} sn_logit_summary;

/* Which elements a dropout keeps. A sample's mask is a function of the key and its place in the
 * whole batch. */
typedef struct sn_drop {
    uint64_t key;
    int64_t first_sample, first_position, shard_offset; /* see sn_mode */
    float rate;

    /* Or NULL. Row i then stands for row places[i] of samples that each have `length` rows. */
    const int32_t *places;
    int64_t length;
} sn_drop;

/* Attention */

typedef struct sn_heads {
    float *data;              /* [B, H, T, d], with d contiguous */
    int64_t batch, head, row; /* strides */
} sn_heads;

/* Slows RoPE down by `factor`, unless that is 0. With an `original_seq` it does so as Llama 3 does:
 * in full for the pairs that turn fewer than `slow_turns` times in that many positions, not at all
 * for those that turn more than `fast_turns` times, and in proportion between. */
typedef struct sn_rope_scaling {
    double factor;
    int64_t original_seq;
    double slow_turns, fast_turns;
} sn_rope_scaling;

typedef struct sn_rotary_args {
    int64_t batch, heads, length, width;
    int64_t channels, offset;
    double base;
    sn_rope_scaling scaling;
    bool halves, inverse;
    sn_heads x, y;
} sn_rotary_args;

/* The angle by which a pair of channels turns from one position to the next. */
double sn_rotary_frequency(const sn_rotary_args *args, int64_t pair);

/* Fills [count, 2, channels] with the cosines and the signed sines by which each channel turns, for
 * the positions from `start` on. Only the arguments' description of RoPE is read. */
void sn_rotary_table(const sn_rotary_args *args, int64_t start, int64_t count, float *table);

/* One new position of one row. The kernel turns its key, appends that and its value to a cache, and
 * attends to all `count` positions there. */
typedef struct sn_single_query_args {
    int64_t heads, key_heads, width;
    int64_t count; /* with the new one */
    float scale;
    const float *q, *k, *v; /* [heads or key heads, width] */
    float *y;               /* [heads, width] */
    float *keys, *values;   /* [key heads, count, width] */
    int64_t cache_head;     /* their stride from one head to the next */
    const float *turns;     /* sn_rotary_table() of the position, unless `channels` is 0 */
    int64_t channels;
    bool halves;
} sn_single_query_args;

/* What gated slots need beside the window's q, k and v. */
typedef struct sn_gated_args {
    sn_heads q, k; /* before rotation */
    sn_heads gate; /* [B, G, keys, slots] */
    float *mix;    /* [G, d]; NULL if the slots are not gated */
    sn_heads dq, dk, dgate;
    float *dmix; /* [B, G, d] */
} sn_gated_args;

/* The rows, each as wide as a head, of the causal Linformer's state for one key head: the slots'
 * keys, their values, and if they are gated one more key. */
static inline int64_t sn_state_rows(int64_t slots, bool gated)
{
    return gated ? 2 * slots + 1 : 2 * slots;
}

typedef struct sn_attention_args {
    int64_t batch, heads, key_heads, queries, keys, width;
    float scale;
    bool causal;
    int64_t sliding_window; /* the most keys that a causal query sees, or 0 for all */
    sn_drop drop;
    const int32_t *mask; /* [B, keys] or NULL; padded keys and values are finite */

    /* [B, 2] or NULL: how many of each sample's queries and keys there are. The others take no
     * work, and their results and gradients are zero. */
    const int32_t *counts;

    sn_heads q, k, v, y, dq, dk, dv, dy;
    float *log_sums; /* [B, H, queries]: the binary logarithm of each softmax's denominator */

    /* The causal Linformer */
    int64_t first_key, first_query; /* their positions in the whole sequence */
    int64_t window, slots;
    int64_t folded; /* how many chunks of the keys go into the slots */

    /* The state before those chunks, where NULL is zeros, and after them; and their gradients. Each
     * is [B, G, sn_state_rows(), d] or NULL. */
    float *initial, *final, *dinitial, *dfinal;

    /* Slots by position. e, f and their gradients, which are added to, are [slots, span]. */
    int64_t span;
    float *e, *f, *de, *df;

    sn_gated_args gated;
} sn_attention_args;

/* Training */

/* One parameter's update. Adam has a first and a second moment, and SGD only its momentum. */
typedef struct sn_update_args {
    int64_t count;
    float *weight, *moment1, *moment2;
    const float *grad;
    float grad_scale, rate, decay;
    float beta1, beta2, eps;
    float one_minus_beta1, one_minus_beta2;   /* 1 - beta, rounded only once */
    float bias_correction1, bias_correction2; /* 1 / (1 - beta^step) */
    bool nesterov;
} sn_update_args;

/* A reversible stream holds multiples of 2^-32 below 2^20, whose sums a double holds exactly. */
#define SN_GRID_RANGE 0x1p20f

typedef struct sn_kernels {
    const char *name;

    sn_map_fn *add, *sub, *mul, *div, *pow, *scale, *add_scaled, *greater, *equal, *where;
    sn_map_fn *divisor_grad, *base_grad, *exponent_grad, *norm_grad;
    sn_unary exp, log, sqrt, abs, tanh, sigmoid, relu, gelu, gelu_tanh, silu, clamp;
    sn_unary sin, cos, softplus, log_sigmoid;
    sn_map_fn *exp_below_max;
    sn_pair_loss mse, huber, binary_cross_entropy;

    void (*gemm)(sn_ctx *cx, const sn_gemm_args *args);

    /* Elements of a row of weights as float32, on the calling thread. `first` is a multiple of
     * SN_UNIT, and so is `count` if the dtype is quantised. */
    void (*decode)(sn_dtype dtype, const void *row, int64_t first, int64_t count, float *to);

    void (*sum)(sn_ctx *cx, const sn_sum_args *args);
    void (*max)(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where);
    void (*min)(sn_ctx *cx, sn_axis axis, const float *x, float *y, int32_t *where);
    void (*cumsum)(sn_ctx *cx, sn_axis axis, const float *x, float *y, bool backwards);
    void (*gather)(sn_ctx *cx, const sn_index_args *args);
    void (*scatter_add)(sn_ctx *cx, const sn_index_args *args);

    void (*softmax)(sn_ctx *cx, const sn_softmax_args *args);
    void (*softmax_backward)(sn_ctx *cx, const sn_softmax_args *args);
    void (*norm)(sn_ctx *cx, const sn_norm_args *args);
    void (*norm_backward)(sn_ctx *cx, const sn_norm_args *args);
    void (*cross_entropy)(sn_ctx *cx, const sn_loss_args *args);

    /* x and y are [samples, rows of a sample, width]. */
    void (*dropout)(sn_ctx *cx, sn_axis axis, sn_drop drop, const float *x, float *y);

    /* x and y are [outer, queries, keys]. y has `fill` where the key is later than the query. */
    void (*causal_mask)(sn_ctx *cx, sn_axis axis, float fill, const float *x, float *y);

    void (*rotary)(sn_ctx *cx, const sn_rotary_args *args);
    void (*attention)(sn_ctx *cx, const sn_attention_args *args);
    void (*attention_backward)(sn_ctx *cx, const sn_attention_args *args);
    void (*single_query)(sn_ctx *cx, const sn_single_query_args *args);
    void (*linformer)(sn_ctx *cx, const sn_attention_args *args);
    void (*linformer_backward)(sn_ctx *cx, const sn_attention_args *args);

    void (*conv)(sn_ctx *cx, const sn_conv_args *args);
    void (*conv_input_grad)(sn_ctx *cx, const sn_conv_args *args);
    void (*conv_weight_grad)(sn_ctx *cx, const sn_conv_args *args);
    void (*recurrent)(sn_ctx *cx, const sn_recurrent_args *args);
    void (*recurrent_backward)(sn_ctx *cx, const sn_recurrent_args *args);

    void (*adamw)(sn_ctx *cx, const sn_update_args *args);
    void (*sgd)(sn_ctx *cx, const sn_update_args *args);

    /* stream = old + sign * (delta, rounded to the grid), and y = stream as floats. `old` may be
     * the stream, or NULL for zeros. Is false if a value left the range. */
    bool (*grid_add)(sn_ctx *cx, int64_t count, const double *old, const float *delta, float sign,
                     double *stream, float *y);
} sn_kernels;

/* The tables that this processor can run, fastest first; NULL past the last. */
const sn_kernels *sn_kernels_at(int index);

/* Do the context's products, on this processor, run faster in bf16 than in float32? */
bool sn_bf16_is_faster(const sn_ctx *cx);

#endif
