/* Softmax attention and the causal Linformer.
 *
 *     p = softmax(scale q k'),  y = p v
 *     dv = p' dy,  ds = scale p (dy v' - rowsum(dy y)),  dq = ds k,  dk = ds' q
 *
 * A query of the Linformer sees the keys of its own chunk and the one before it, and for all older
 * ones a few slots, whose keys are e k and whose values are f v.
 *
 * Both save only their inputs, their result and one number for each query, and find p again in the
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
    E,        /* [slots, span], or NULL for softmax attention */
    F,        /* the same */
    Y,        /* [B, H, T, d] */
    LOG_SUMS, /* [B, H, T] */
    MASK,     /* [B, S] or NULL */
    SAVED_COUNT,
    INPUT_COUNT = F + 1
};

static bool is_linformer(const sn_attention_args *args)
{
    return args->window > 0;
}

/* Many tiles of queries then pass over the same keys, and it pays to lay each head out in one run,
 * which the processor fetches ahead and spreads over all of its cache. */
static bool is_long(const sn_attention_args *args)
{
    return !is_linformer(args) && args->queries >= LONG_QUERIES;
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
    args->e = sn_floats(sn_packed(cx, tensors[E]));
    args->f = sn_floats(sn_packed(cx, tensors[F]));
    args->log_sums = sn_floats(tensors[LOG_SUMS]);
    args->mask = tensors[MASK] ? tensors[MASK]->data : NULL;
}

/* Two products, each of a multiplication and an addition, for the keys that a query sees on
 * average. The backward pass counts as twice that. */
static double forward_flops(const sn_attention_args *args)
{
    double keys_seen = (double)args->keys;
    if (args->causal)
        keys_seen -= (double)sn_imin(args->queries, args->keys) / 2;
    if (is_linformer(args)) /* a chunk and a half; and the slots, to make and to read */
        keys_seen = fmin(keys_seen, 1.5 * (double)args->window + 2 * (double)args->slots);
    return 4 * (double)(args->batch * args->heads * args->queries * args->width) * keys_seen;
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
    args.de = sn_floats(sn_node_sum(cx, node, E));
    args.df = sn_floats(sn_node_sum(cx, node, F));
    if (is_linformer(&args))
        cx->kernels->linformer_backward(cx, &args);
    else
        cx->kernels->attention_backward(cx, &args);
    sn_profile_flops(cx, 2 * forward_flops(&args));

    sn_node_give(cx, node, Q, dq);
    sn_node_give(cx, node, K, dk);
    sn_node_give(cx, node, V, dv);
}

/* `tensors` has the inputs and the mask, and `args` what is particular to the op. */
static sn_tensor *attention_forward(sn_ctx *cx, const char *name, sn_tensor **tensors,
                                    sn_attention_args args, double scale, double dropout)
{
    if (!sn_check_magnitude(cx, name, "scale", scale) ||
        !sn_check_fraction(cx, name, "dropout", dropout))
        return NULL;
    sn_dims shape = tensors[Q]->shape;
    args.batch = shape.at[SN_BATCH_AXIS];
    args.heads = shape.at[SN_HEAD_AXIS];
    args.queries = shape.at[SN_TIME_AXIS];
    args.width = shape.at[SN_WIDTH_AXIS];
    args.key_heads = tensors[K]->shape.at[SN_HEAD_AXIS];
    args.keys = tensors[K]->shape.at[SN_TIME_AXIS];
    args.scale = (float)sn_real_or(scale, 1 / sqrt((double)sn_imax(args.width, 1)));
    args.drop = sn_draw_drop(cx, dropout);
    if (args.scale == 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "%s: a scale of %g is too small", name, scale);

    sn_scope scope = sn_scope_open(cx);
    tensors[MASK] = sn_packed(cx, tensors[MASK]);
    tensors[K] = sn_zero_padding(cx, tensors[K], tensors[MASK]);
    tensors[V] = sn_zero_padding(cx, tensors[V], tensors[MASK]);
    tensors[Y] = sn_empty_heads(cx, shape);
    tensors[LOG_SUMS] = sn_empty(cx, SN_F32, sn_without_axis(shape, SN_WIDTH_AXIS));
    point_at(cx, &args, tensors);
    if (is_linformer(&args))
        cx->kernels->linformer(cx, &args);
    else
        cx->kernels->attention(cx, &args);
    sn_profile_flops(cx, forward_flops(&args));

    sn_op op = {.name = name, .backward = attention_backward, .attrs_size = sizeof args};
    sn_tensors inputs = {.count = INPUT_COUNT, .at = tensors};
    sn_tensors saved = {.count = SAVED_COUNT, .at = tensors};
    sn_tensor *y = sn_record(cx, &op, tensors[Y], inputs, saved, &args);
    return sn_scope_keep(cx, scope, y);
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

static bool check_heads(sn_ctx *cx, const char *op, const sn_tensor *q, const sn_tensor *k,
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

sn_tensor *sn_attention_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                              const sn_attention_opts *opts, size_t size)
{
    const char *op = "attention";
    sn_attention_opts o;
    if (!SN_READ_OPTS(cx, op, o, opts, size) || !check_heads(cx, op, q, k, v, o.mask))
        return NULL;
    sn_tensor *tensors[SAVED_COUNT] = {[Q] = q, [K] = k, [V] = v, [MASK] = o.mask};
    sn_attention_args args = {.causal = o.causal};
    return attention_forward(cx, op, tensors, args, o.scale, o.dropout);
}

static bool check_projections(sn_ctx *cx, const char *op, const sn_tensor *e, const sn_tensor *f)
{
    if (!SN_FLOAT(cx, op, e))
        return false;
    if (!SN_CHECK(cx, e->shape.rank == 2, SN_ERR_SHAPE, "%s: e is %s, but must be [r,L]", op,
                  SN_SHOW(e->shape)))
        return false;
    return SN_SHAPED(cx, op, f, SN_F32, e->shape);
}

sn_tensor *sn_causal_linformer_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                     sn_tensor *e, sn_tensor *f, const sn_linformer_opts *opts,
                                     size_t size)
{
    const char *op = "causal_linformer";
    sn_linformer_opts o;
    if (!SN_READ_OPTS(cx, op, o, opts, size) || !check_heads(cx, op, q, k, v, o.mask) ||
        !check_projections(cx, op, e, f) ||
        !sn_check_range(cx, op, "window", o.window, 0, SN_MAX_ELEMENTS) ||
        !sn_check_right_padded(cx, op, o.mask))
        return NULL;
    int64_t queries = q->shape.at[SN_TIME_AXIS];
    int64_t keys = k->shape.at[SN_TIME_AXIS];
    int64_t slots = e->shape.at[0];
    int64_t span = e->shape.at[1];
    if (keys != queries)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "%s: %" PRId64 " queries need as many keys, not %" PRId64, op, queries,
                         keys);
    if (queries > span)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "%s: the input has %" PRId64
                         " positions, but the projections cover %" PRId64,
                         op, queries, span);

    sn_tensor *tensors[SAVED_COUNT] = {
        [Q] = q, [K] = k, [V] = v, [E] = e, [F] = f, [MASK] = o.mask};
    sn_attention_args args = {
        .causal = true,
        .window = sn_int_or(o.window, sn_default_window(span)),
        .slots = slots,
        .span = span,
    };
    return attention_forward(cx, op, tensors, args, o.scale, o.dropout);
}
