/* Softmax attention and the causal Linformer. Both save only their inputs, their result and one
 * number for each query, and find the probabilities again in the backward pass. */
#include "autograd/ops/ops.h"
#include "base/profile.h"

#include <math.h>

/* The inputs, which are saved in the same places and followed by the rest. */
enum {
    Q,
    K,
    V,
    E,
    F,
    Y,
    LOG_SUMS,
    MASK,
    SAVED
};

sn_heads sn_heads_of(sn_ctx *cx, sn_tensor *x)
{
    if (x && x->stride[3] != 1 && x->shape.at[3] > 1)
        x = sn_packed(cx, x);
    return x ? (sn_heads){x->data, x->stride[0], x->stride[1], x->stride[2]} : (sn_heads){0};
}

sn_tensor *sn_empty_heads(sn_ctx *cx, sn_dims shape)
{
    sn_tensor *joined =
        sn_empty(cx, SN_F32, SN_DIMS(shape.at[0], shape.at[2], shape.at[1], shape.at[3]));
    return sn_view_permute(cx, joined, SN_DIMS(0, 2, 1, 3));
}

/* Many tiles of queries then pass over the same keys, and it pays to lay each head out in one run,
 * which the processor fetches ahead and spreads over all of its cache. */
static bool is_long(const sn_attention_args *a)
{
    return !a->window && a->queries >= 2048;
}

static void point_at(sn_ctx *cx, sn_attention_args *args, sn_tensor *const *t)
{
    args->q = sn_heads_of(cx, t[Q]);
    args->k = sn_heads_of(cx, is_long(args) ? sn_packed(cx, t[K]) : t[K]);
    args->v = sn_heads_of(cx, is_long(args) ? sn_packed(cx, t[V]) : t[V]);
    args->y = sn_heads_of(cx, t[Y]);
    args->e = sn_floats(sn_packed(cx, t[E]));
    args->f = sn_floats(sn_packed(cx, t[F]));
    args->log_sums = sn_floats(t[LOG_SUMS]);
    args->mask = t[MASK] ? t[MASK]->data : NULL;
}

/* Of the forward pass, without what the mask hides. The backward pass counts as twice that. */
static double flops_of(const sn_attention_args *a)
{
    double seen = (double)a->keys - (a->causal ? (double)sn_imin(a->queries, a->keys) / 2 : 0);
    if (a->window)
        seen = fmin(seen, 1.5 * (double)a->window + 2 * (double)a->rank);
    return 4 * (double)(a->batch * a->heads * a->queries * a->width) * seen;
}

static void attention_backward(sn_ctx *cx, sn_node *node)
{
    sn_attention_args args = *(const sn_attention_args *)sn_node_attrs(node);
    sn_tensor *t[SAVED], *grads[V + 1];
    for (int i = 0; i < SAVED; i++)
        t[i] = sn_node_saved(node, i);
    for (int i = Q; i <= V; i++)
        grads[i] = i != Q && is_long(&args) ? sn_empty(cx, SN_F32, t[i]->shape)
                                            : sn_empty_heads(cx, t[i]->shape);
    point_at(cx, &args, t);
    args.dy = sn_heads_of(cx, sn_node_grad(node, 0));
    args.dq = sn_heads_of(cx, grads[Q]);
    args.dk = sn_heads_of(cx, grads[K]);
    args.dv = sn_heads_of(cx, grads[V]);
    args.de = sn_floats(sn_node_sum(cx, node, E));
    args.df = sn_floats(sn_node_sum(cx, node, F));
    (args.window ? cx->kernels->linformer_backward : cx->kernels->attention_backward)(cx, &args);
    sn_profile_flops(cx, 2 * flops_of(&args));
    for (int i = Q; i <= V; i++)
        sn_node_give(cx, node, i, grads[i]);
}

static bool check_heads(sn_ctx *cx, const char *op, const sn_tensor *q, const sn_tensor *k,
                        const sn_tensor *v, const sn_tensor *mask)
{
    if (!SN_FLOAT(cx, op, q) || !SN_FLOAT(cx, op, k))
        return false;
    const int64_t *query = q->shape.at, *key = k->shape.at;
    return SN_CHECK(cx,
                    q->shape.rank == 4 && k->shape.rank == 4 && query[0] == key[0] &&
                        query[3] == key[3] && key[1] > 0 && query[1] >= key[1] &&
                        query[1] % key[1] == 0,
                    SN_ERR_SHAPE,
                    "%s: q is %s and k is %s, but they must be [B,H,T,d] and [B,G,S,d], where G "
                    "divides H",
                    op, SN_SHOW(q->shape), SN_SHOW(k->shape)) &&
           SN_SHAPED(cx, op, v, SN_F32, k->shape) &&
           (!mask || SN_SHAPED(cx, op, mask, SN_I32, SN_DIMS(key[0], key[2])));
}

sn_tensor *sn_zero_padding(sn_ctx *cx, sn_tensor *x, sn_tensor *mask)
{
    if (!mask)
        return x;
    sn_dims column = SN_DIMS(mask->shape.at[0], 1, mask->shape.at[1], 1);
    return sn_where(cx, sn_view_reshape(cx, mask, column), x, sn_scalar(cx, 0));
}

/* `t` has the inputs and the mask, and `args` what is particular to the op. */
static sn_tensor *attend(sn_ctx *cx, const char *op, sn_tensor **t, sn_attention_args args,
                         double scale, double dropout)
{
    if (!sn_check_magnitude(cx, op, "scale", scale) ||
        !sn_check_fraction(cx, op, "dropout", dropout))
        return NULL;
    sn_dims shape = t[Q]->shape;
    args.batch = shape.at[0];
    args.heads = shape.at[1];
    args.queries = shape.at[2];
    args.width = shape.at[3];
    args.key_heads = t[K]->shape.at[1];
    args.keys = t[K]->shape.at[2];
    args.scale = (float)sn_real_or(scale, 1 / sqrt((double)sn_imax(args.width, 1)));
    args.drop = sn_draw_drop(cx, dropout);
    if (args.scale == 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "%s: a scale of %g is too small", op, scale);

    sn_scope scope = sn_scope_open(cx);
    t[MASK] = sn_packed(cx, t[MASK]);
    t[K] = sn_zero_padding(cx, t[K], t[MASK]);
    t[V] = sn_zero_padding(cx, t[V], t[MASK]);
    t[Y] = sn_empty_heads(cx, shape);
    t[LOG_SUMS] = sn_empty(cx, SN_F32, sn_without_axis(shape, 3));
    point_at(cx, &args, t);
    (args.window ? cx->kernels->linformer : cx->kernels->attention)(cx, &args);
    sn_profile_flops(cx, flops_of(&args));
    sn_tensor *y = sn_record(cx, &(sn_op){op, attention_backward, sizeof args}, t[Y],
                             (sn_tensors){F + 1, t}, (sn_tensors){SAVED, t}, &args);
    return sn_scope_keep(cx, scope, y);
}

sn_tensor *sn_attention_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                              const sn_attention_opts *opts, size_t size)
{
    sn_attention_opts o;
    if (!SN_READ_OPTS(cx, "attention", o, opts, size) ||
        !check_heads(cx, "attention", q, k, v, o.mask))
        return NULL;
    sn_tensor *t[SAVED] = {[Q] = q, [K] = k, [V] = v, [MASK] = o.mask};
    return attend(cx, "attention", t, (sn_attention_args){.causal = o.causal}, o.scale, o.dropout);
}

bool sn_check_right_padded(sn_ctx *cx, const char *op, const sn_tensor *mask)
{
    for (int64_t b = 0; mask && b < mask->shape.at[0]; b++) {
        const int32_t *row = (const int32_t *)mask->data + b * mask->stride[0];
        for (int64_t i = 1; i < mask->shape.at[1]; i++)
            if (row[i * mask->stride[1]] && !row[(i - 1) * mask->stride[1]])
                sn_fail(cx, SN_ERR_ARGUMENT,
                        "%s: row %" PRId64 " of the mask has padding before position %" PRId64
                        "; pad on the right",
                        op, b, i);
    }
    return sn_ok(cx);
}

sn_tensor *sn_causal_linformer_sized(sn_ctx *cx, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                                     sn_tensor *e, sn_tensor *f, const sn_linformer_opts *opts,
                                     size_t size)
{
    const char *op = "causal_linformer";
    sn_linformer_opts o;
    if (!SN_READ_OPTS(cx, op, o, opts, size) || !check_heads(cx, op, q, k, v, o.mask) ||
        !SN_FLOAT(cx, op, e) ||
        !SN_CHECK(cx, e->shape.rank == 2, SN_ERR_SHAPE, "%s: e is %s, but must be [r,L]", op,
                  SN_SHOW(e->shape)) ||
        !SN_SHAPED(cx, op, f, SN_F32, e->shape) ||
        !sn_check_range(cx, op, "window", o.window, 0, SN_MAX_ELEMENTS) ||
        !sn_check_right_padded(cx, op, o.mask))
        return NULL;
    int64_t length = q->shape.at[2], span = e->shape.at[1];
    if (k->shape.at[2] != length)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "%s: %" PRId64 " queries need as many keys, not %" PRId64, op, length,
                         k->shape.at[2]);
    if (length > span)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "%s: the input has %" PRId64
                         " positions, but the projections cover %" PRId64,
                         op, length, span);

    sn_tensor *t[SAVED] = {[Q] = q, [K] = k, [V] = v, [E] = e, [F] = f, [MASK] = o.mask};
    sn_attention_args args = {.causal = true,
                              .window = sn_int_or(o.window, sn_default_window(span)),
                              .rank = e->shape.at[0],
                              .span = span};
    return attend(cx, op, t, args, o.scale, o.dropout);
}
