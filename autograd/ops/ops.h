/* What the families of ops share.
 *
 * In the formulas beside the ops, y is the result, dx is the gradient of x, and a' is a transposed.
 */
#ifndef SN_AUTOGRAD_OPS_OPS_H
#define SN_AUTOGRAD_OPS_OPS_H

#include <sennit/ops.h>

#include "autograd/graph.h"

/* Shapes and axes */

/* `shape`, which has fewer than SN_MAX_RANK axes, with one more at its end. */
static inline sn_dims sn_append_axis(sn_dims shape, int64_t size)
{
    shape.at[shape.rank] = size;
    shape.rank++;
    return shape;
}

static inline sn_axes sn_one_axis(int64_t axis)
{
    return 1u << axis;
}

/* Axes 0 to ndim - 1. */
static inline sn_axes sn_first_axes(int64_t ndim)
{
    return sn_one_axis(ndim) - 1;
}

/* Recording and backward rules */

/* What to save of a tensor that only the gradient of `input` needs: NULL if that has none. */
static inline sn_tensor *sn_save_for(sn_tensor *t, const sn_tensor *input)
{
    return sn_is_tracked(input) ? t : NULL;
}

/* The rule that hands the gradient to the one input, summed back if that was broadcast. */
void sn_pass_back(sn_ctx *cx, sn_node *node);

/* Gives fn of the operands as an input's gradient, and computes nothing if that is not wanted. */
void sn_give_map(sn_ctx *cx, sn_node *node, int64_t input, sn_map_fn *fn, sn_tensors operands);

/* Checks */

/* Checks that i32 `index` is within [0, limit) or equals `*ignore`, and returns it contiguous. */
sn_tensor *sn_checked_index(sn_ctx *cx, const char *op, const char *noun, sn_tensor *index,
                            int64_t limit, const int32_t *ignore);

/* Checks x [..., in], weight [out, in] and a bias [out], which may be NULL. */
bool sn_check_weight(sn_ctx *cx, const char *op, const sn_tensor *weight); /* its dtype */
bool sn_check_linear(sn_ctx *cx, const char *op, const sn_tensor *x, const sn_tensor *weight,
                     const sn_tensor *bias);

/* Activations */

sn_unary sn_activation_kernel(const sn_kernels *kernels,
                              sn_activation activation); /* or all NULL */

/* activation(z) up, for tensors of one shape and an activation that is not none. */
sn_tensor *sn_gated(sn_ctx *cx, sn_activation activation, sn_tensor *z, sn_tensor *up);

/* Dropout */

/* The mask of a dropout that is about to run. Its rate is 0 outside training mode. */
sn_drop sn_draw_drop(sn_ctx *cx, double rate);

/* sn_dropout() of some rows of a batch [B, length, width]. places: i32, contiguous, with b length +
 * t for each row of x. */
sn_tensor *sn_scattered_dropout(sn_ctx *cx, sn_tensor *x, double rate, sn_tensor *places,
                                int64_t length);

/* Attention heads */

/* The axes of [B, H, T, d]. */
enum {
    SN_BATCH_AXIS,
    SN_HEAD_AXIS,
    SN_TIME_AXIS,
    SN_WIDTH_AXIS,
    SN_HEADS_NDIM
};

/* Checks q [B, H, T, d], k and v [B, G, S, d], and a mask [B, S], which may be NULL. */
bool sn_check_heads(sn_ctx *cx, const char *op, const sn_tensor *q, const sn_tensor *k,
                    const sn_tensor *v, const sn_tensor *mask);

/* Checks and sets the scale, where 0 is the usual one, and the dropout of an attention. */
bool sn_set_softmax_terms(sn_ctx *cx, const char *op, sn_attention_args *args, double scale,
                          double dropout);

/* sn_attention() of only the first queries and keys of each sample. counts: i32 [B, 2], contiguous,
 * has their numbers; or is NULL. */
sn_tensor *sn_ragged_attention(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                               sn_tensor *counts, sn_attention_opts given);

/* The kernels' view of a [B, H, T, d] tensor, or of a copy if d is not contiguous. */
sn_heads sn_heads_of(sn_ctx *cx, sn_tensor *x);

/* A new [B, H, T, d] tensor that is laid out as [B, T, H, d], so joining its heads costs nothing.
 */
sn_tensor *sn_empty_heads(sn_ctx *cx, sn_dims shape);

/* x [B, H, S, d] with zeros where the mask [B, S], if there is one, marks padding. */
sn_tensor *sn_zero_padding(sn_ctx *cx, sn_tensor *x, sn_tensor *mask);

/* The Linformer's projections belong to absolute positions, which left padding would shift. */
bool sn_check_right_padded(sn_ctx *cx, const char *op, const sn_tensor *mask);

/* Sizes that forecasts of memory need too */

/* Of the targets of one sequence: those that count, and those of them that had the largest logit.
 */
typedef struct sn_row_counts {
    int64_t scored, correct;
} sn_row_counts;

/* What makes a head's logits. To those of a few classes, each row may add a value of its own. */
typedef struct sn_head_terms {
    sn_tensor *weight, *bias;
    sn_tensor *deltas;        /* [..., N] or NULL */
    sn_tensor *delta_classes; /* i32 [N], contiguous */
} sn_head_terms;

/* sn_head_loss() as a sum, for targets [B, T]. It adds to `rows` [B], unless that is NULL. */
sn_tensor *sn_summed_head_loss(sn_ctx *cx, sn_tensor *x, sn_head_terms terms, sn_tensor *targets,
                               sn_row_counts *rows);

/* How many rows the fused head takes at a time: 256, or more if their logits fit in 1 MiB. */
static inline int64_t sn_head_rows(int64_t classes)
{
    const int64_t min_rows = 256;
    const int64_t floats_in_a_mib = 1 << 18;
    return sn_imax(min_rows, floats_in_a_mib / sn_imax(classes, 1));
}

/* RoPE as a model has it: sn_rotary_opts, with a scaling. */
typedef struct sn_rope {
    int64_t channels; /* 0 if nothing turns */
    double base;
    sn_rope_scaling scaling;
    bool halves;
} sn_rope;

bool sn_same_rope(sn_rope a, sn_rope b);
sn_tensor *sn_rope_table(sn_ctx *cx, sn_rope rope, int64_t position); /* see sn_rotary_table() */

/* sn_rotary() for arguments that have been checked. It is x itself if nothing turns. */
sn_tensor *sn_apply_rope(sn_ctx *cx, sn_tensor *x, sn_rope rope, int64_t offset);

/* The Linformer's default chunk length and number of slots, for inputs up to this long. */
static inline int64_t sn_default_window(int64_t length)
{
    const int64_t min_chunks = 4;
    const int64_t max_window = 64;
    return sn_imax(1, sn_imin(length / min_chunks, max_window));
}

#endif
