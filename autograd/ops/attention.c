/* Softmax attention.
 *
 *     p = softmax(scale q k'),  y = p v
 *     dv = p' dy,  ds = scale p (dy v' - rowsum(dy y)),  dq = ds k,  dk = ds' q
 *
 * It saves only its inputs, its result and one number for each query, and finds p again in the
 * backward pass. */
#include "autograd/ops/ops.h"
#include "base/profile.h"

#include <math.h>

#define LONG_QUERIES 2048

/* The op's tensors. All are saved, and the first INPUT_COUNT are its inputs. */
enum {
    Q,        /* [B, H, T, d] */
    K,        /* [B, G, S, d] */
    V,        /* [B, G, S, d] */
    Y,        /* [B, H, T, d] */
    LOG_SUMS, /* [B, H, T] */
    MASK,     /* [B, S] or NULL */
    COUNTS,   /* [B, 2] or NULL */
    SAVED_COUNT,
    INPUT_COUNT = V + 1
};

/* Many tiles of queries then pass over the same keys, and it pays to lay each head out in one run,
 * which the processor fetches ahead and spreads over all of its cache. */
static bool is_long(const sn_attention_args *args)
{
    return args->queries >= LONG_QUERIES;
}

/* The kernels' view of the keys or the values. */
static sn_heads key_heads_of(sn_ctx *cx, const sn_attention_args *args, sn_tensor *x)
{
    return sn_heads_of(cx, is_long(args) ? sn_packed(cx, x) : x);
}

/* Room for the gradient of the keys or the values. */
static sn_tensor *empty_key_heads(sn_ctx *cx, const sn_attention_args *args, sn_dims shape)
{
    return is_long(args) ? sn_empty(cx, SN_F32, shape) : sn_empty_heads(cx, shape);
}

static void point_at(sn_ctx *cx, sn_attention_args *args, sn_tensor *const *tensors)
{
    args->q = sn_heads_of(cx, tensors[Q]);
    args->k = key_heads_of(cx, args, tensors[K]);
    args->v = key_heads_of(cx, args, tensors[V]);
    args->y = sn_heads_of(cx, tensors[Y]);
    args->log_sums = sn_floats(tensors[LOG_SUMS]);
    args->mask = tensors[MASK] ? tensors[MASK]->data : NULL;
    args->counts = tensors[COUNTS] ? tensors[COUNTS]->data : NULL;
}

/* Two products, each of a multiplication and an addition, for the keys that a query sees on
 * average. The backward pass counts as twice that. */
static double forward_flops(const sn_attention_args *args)
{
    double pairs = 0;
    for (int64_t b = 0; b < args->batch; b++) {
        int64_t queries = args->counts ? args->counts[2 * b] : args->queries;
        int64_t keys = args->counts ? args->counts[2 * b + 1] : args->keys;
        double keys_seen = (double)keys;
        if (args->causal)
            keys_seen -= (double)sn_imin(queries, keys) / 2;
        if (args->sliding_window > 0)
            keys_seen = fmin(keys_seen, (double)args->sliding_window);
        pairs += (double)queries * keys_seen;
    }
    return 4 * (double)(args->heads * args->width) * pairs;
}

static void attention_backward(sn_ctx *cx, sn_node *node)
{
    sn_attention_args args = *(const sn_attention_args *)sn_node_attrs(node);
    sn_tensor *tensors[SAVED_COUNT];
    for (int i = 0; i < SAVED_COUNT; i++)
        tensors[i] = sn_node_saved(node, i);
    sn_tensor *dq = sn_empty_heads(cx, tensors[Q]->shape);
    sn_tensor *dk = empty_key_heads(cx, &args, tensors[K]->shape);
    sn_tensor *dv = empty_key_heads(cx, &args, tensors[V]->shape);

    point_at(cx, &args, tensors);
    args.dy = sn_heads_of(cx, sn_node_grad(node, 0));
    args.dq = sn_heads_of(cx, dq);
    args.dk = sn_heads_of(cx, dk);
    args.dv = sn_heads_of(cx, dv);
    cx->kernels->attention_backward(cx, &args);
    sn_profile_flops(cx, 2 * forward_flops(&args));

    sn_node_give(cx, node, Q, dq);
    sn_node_give(cx, node, K, dk);
    sn_node_give(cx, node, V, dv);
}

bool sn_set_softmax_terms(sn_ctx *cx, const char *op, sn_attention_args *args, double scale,
                          double dropout)
{
    if (!sn_check_magnitude(cx, op, "scale", scale) ||
        !sn_check_fraction(cx, op, "dropout", dropout))
        return false;
    args->scale = (float)sn_real_or(scale, 1 / sqrt((double)sn_imax(args->width, 1)));
    args->drop = sn_draw_drop(cx, dropout);
    return SN_CHECK(cx, args->scale != 0, SN_ERR_ARGUMENT, "%s: a scale of %g is too small", op,
                    scale);
}

static bool keys_fit_queries(sn_dims q, sn_dims k)
{
    if (q.rank != SN_HEADS_NDIM || k.rank != SN_HEADS_NDIM)
        return false;
    if (q.at[SN_BATCH_AXIS] != k.at[SN_BATCH_AXIS] || q.at[SN_WIDTH_AXIS] != k.at[SN_WIDTH_AXIS])
        return false;
    int64_t heads = q.at[SN_HEAD_AXIS];
    int64_t key_heads = k.at[SN_HEAD_AXIS];
    return key_heads > 0 && heads >= key_heads && heads % key_heads == 0;
}

bool sn_check_heads(sn_ctx *cx, const char *op, const sn_tensor *q, const sn_tensor *k,
                    const sn_tensor *v, const sn_tensor *mask)
{
    if (!SN_FLOAT(cx, op, q) || !SN_FLOAT(cx, op, k))
        return false;
    if (!SN_CHECK(cx, keys_fit_queries(q->shape, k->shape), SN_ERR_SHAPE,
                  "%s: q is %s and k is %s, but they must be [B,H,T,d] and [B,G,S,d], where G "
                  "divides H",
                  op, SN_SHOW(q->shape), SN_SHOW(k->shape)))
        return false;
    if (!SN_SHAPED(cx, op, v, SN_F32, k->shape))
        return false;
    sn_dims mask_shape = SN_DIMS(k->shape.at[SN_BATCH_AXIS], k->shape.at[SN_TIME_AXIS]);
    return !mask || SN_SHAPED(cx, op, mask, SN_I32, mask_shape);
}

sn_tensor *sn_ragged_attention(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                               sn_tensor *counts, sn_attention_opts given)
{
    static const sn_op op = {.name = "attention",
                             .backward = attention_backward,
                             .attrs_size = sizeof(sn_attention_args)};
    if (!sn_check_heads(cx, op.name, q, k, v, given.mask) ||
        !sn_check_range(cx, op.name, "sliding_window", given.sliding_window, 0, SN_MAX_ELEMENTS))
        return NULL;
    if (given.sliding_window > 0 && !given.causal)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "attention: a sliding window must be causal");
    sn_attention_args args = {
        .batch = q->shape.at[SN_BATCH_AXIS],
        .heads = q->shape.at[SN_HEAD_AXIS],
        .key_heads = k->shape.at[SN_HEAD_AXIS],
        .queries = q->shape.at[SN_TIME_AXIS],
        .keys = k->shape.at[SN_TIME_AXIS],
        .width = q->shape.at[SN_WIDTH_AXIS],
        .causal = given.causal,
        .sliding_window = given.sliding_window,
    };
    if (!sn_set_softmax_terms(cx, op.name, &args, given.scale, given.dropout))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *tensors[SAVED_COUNT] = {
        [Q] = q, [MASK] = sn_packed(cx, given.mask), [COUNTS] = counts};
    tensors[K] = sn_zero_padding(cx, k, tensors[MASK]);
    tensors[V] = sn_zero_padding(cx, v, tensors[MASK]);
    tensors[Y] = sn_empty_heads(cx, q->shape);
    tensors[LOG_SUMS] = sn_empty(cx, SN_F32, sn_without_axis(q->shape, SN_WIDTH_AXIS));
    point_at(cx, &args, tensors);
    cx->kernels->attention(cx, &args);
    sn_profile_flops(cx, forward_flops(&args));

    sn_tensors inputs = {.count = INPUT_COUNT, .at = tensors};
    sn_tensors saved = {.count = SAVED_COUNT, .at = tensors};
    return sn_scope_keep(cx, scope, sn_record(cx, &op, tensors[Y], inputs, saved, &args));
}

sn_tensor *sn_attention_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                              const sn_attention_opts *opts, size_t size)
{
    sn_attention_opts given;
    if (!SN_READ_OPTS(cx, "attention", given, opts, size))
        return NULL;
    return sn_ragged_attention(cx, q, k, v, NULL, given);
}
