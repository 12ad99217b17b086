/* The causal Linformer. A query takes one softmax over the keys of its own chunk and the one before
 * it, and over a few slots that stand for all older ones; see attention.c for the softmax, and
 * tensor/cpu/kernels/gated_slots.h for the gates. Slots by position have the keys e k and the
 * values f v.
 *
 * It saves its inputs, its result and one number for each query. The backward pass finds the slots
 * and the probabilities again. */
#include "autograd/ops/linformer.h"

#include "base/profile.h"

#include <math.h>

/* The node's tensors. All are saved, and the first INPUT_COUNT are its inputs. S counts the keys:
 * those that were held, and the T new ones. */
enum {
    Q,        /* [B, H, T, d], rotated */
    K,        /* [B, G, S, d], rotated */
    V,        /* [B, G, S, d] */
    E,        /* [slots, span] */
    F,        /* the same */
    PLAIN_Q,  /* for gated slots: Q before rotation */
    PLAIN_K,  /* and K */
    GATE,     /* [B, G, S, slots] */
    MIX,      /* [1, G, 1, d] */
    INITIAL,  /* [B, G, state rows, d]: the slots before these keys */
    Y,        /* [B, H, T, d] */
    LOG_SUMS, /* [B, H, T] */
    MASK,     /* [B, S] */
    SAVED_COUNT,
    INPUT_COUNT = INITIAL + 1
};

/* Its outputs. */
enum {
    RESULT,
    FINAL_SLOTS
};

static void point_at(sn_ctx *cx, sn_attention_args *args, sn_tensor *const *tensors)
{
    args->q = sn_heads_of(cx, tensors[Q]);
    args->k = sn_heads_of(cx, tensors[K]);
    args->v = sn_heads_of(cx, tensors[V]);
    args->y = sn_heads_of(cx, tensors[Y]);
    args->e = sn_floats(sn_packed(cx, tensors[E]));
    args->f = sn_floats(sn_packed(cx, tensors[F]));
    args->gated.q = sn_heads_of(cx, tensors[PLAIN_Q]);
    args->gated.k = sn_heads_of(cx, tensors[PLAIN_K]);
    args->gated.gate = sn_heads_of(cx, tensors[GATE]);
    args->gated.mix = sn_floats(sn_packed(cx, tensors[MIX]));
    args->initial = sn_floats(sn_packed(cx, tensors[INITIAL]));
    args->log_sums = sn_floats(tensors[LOG_SUMS]);
    args->mask = tensors[MASK] ? tensors[MASK]->data : NULL;
}

/* Two products, each of a multiplication and an addition, for what a query sees on average: a chunk
 * and a half, and the slots, to make and to read. The backward pass counts as twice that. */
static double forward_flops(const sn_attention_args *args)
{
    double all_earlier = (double)args->keys - (double)args->queries / 2;
    double keys_seen = fmin(all_earlier, 1.5 * (double)args->window + 2 * (double)args->slots);
    return 4 * (double)(args->batch * args->heads * args->queries * args->width) * keys_seen;
}

/* Room for the gradient of one of the tensors of heads, if there is such a tensor. */
static sn_tensor *empty_like(sn_ctx *cx, const sn_tensor *heads)
{
    return heads ? sn_empty_heads(cx, heads->shape) : NULL;
}

static void linformer_backward(sn_ctx *cx, sn_node *node)
{
    sn_attention_args args = *(const sn_attention_args *)sn_node_attrs(node);
    sn_tensor *tensors[SAVED_COUNT];
    for (int i = 0; i < SAVED_COUNT; i++)
        tensors[i] = sn_node_saved(node, i);
    sn_tensor *grads[INPUT_COUNT] = {
        [Q] = empty_like(cx, tensors[Q]),
        [K] = empty_like(cx, tensors[K]),
        [V] = empty_like(cx, tensors[V]),
        [PLAIN_Q] = empty_like(cx, tensors[PLAIN_Q]),
        [PLAIN_K] = empty_like(cx, tensors[PLAIN_K]),
        [GATE] = empty_like(cx, tensors[GATE]),
    };
    if (tensors[MIX]) /* a part from each sample, which sn_node_give() sums */
        grads[MIX] = sn_empty(cx, SN_F32, SN_DIMS(args.batch, args.key_heads, 1, args.width));
    if (sn_node_wants(node, INITIAL))
        grads[INITIAL] = sn_empty(cx, SN_F32, tensors[INITIAL]->shape);
    sn_tensor *dy = sn_node_grad(node, RESULT);
    if (!dy) /* only the state was used */
        dy = sn_zeros(cx, tensors[Y]->shape);

    point_at(cx, &args, tensors);
    args.dy = sn_heads_of(cx, dy);
    args.dq = sn_heads_of(cx, grads[Q]);
    args.dk = sn_heads_of(cx, grads[K]);
    args.dv = sn_heads_of(cx, grads[V]);
    args.de = sn_floats(sn_node_sum(cx, node, E));
    args.df = sn_floats(sn_node_sum(cx, node, F));
    args.gated.dq = sn_heads_of(cx, grads[PLAIN_Q]);
    args.gated.dk = sn_heads_of(cx, grads[PLAIN_K]);
    args.gated.dgate = sn_heads_of(cx, grads[GATE]);
    args.gated.dmix = sn_floats(grads[MIX]);
    args.dinitial = sn_floats(grads[INITIAL]);
    if (node->port_count > FINAL_SLOTS)
        args.dfinal = sn_floats(sn_packed(cx, sn_node_grad(node, FINAL_SLOTS)));
    cx->kernels->linformer_backward(cx, &args);
    sn_profile_flops(cx, 2 * forward_flops(&args));

    for (int i = 0; i < INPUT_COUNT; i++)
        if (grads[i])
            sn_node_give(cx, node, i, grads[i]);
}

/* Runs the kernel, and records the node. Returns the result, and sets `final_slots` unless it is
 * NULL. */
static sn_tensor *attend(sn_ctx *cx, const char *name, sn_tensor **tensors, sn_attention_args args,
                         sn_tensor **final_slots)
{
    int64_t state_rows = sn_state_rows(args.slots, tensors[GATE] != NULL);
    sn_dims state_shape = SN_DIMS(args.batch, args.key_heads, state_rows, args.width);
    sn_dims shape = sn_tensor_shape(tensors[Q]);
    tensors[Y] = sn_empty_heads(cx, shape);
    tensors[LOG_SUMS] = sn_empty(cx, SN_F32, SN_DIMS(args.batch, args.heads, args.queries));
    sn_tensor *outputs[] = {[RESULT] = tensors[Y],
                            [FINAL_SLOTS] = final_slots ? sn_empty(cx, SN_F32, state_shape) : NULL};

    sn_attention_args with_data = args;
    point_at(cx, &with_data, tensors);
    with_data.final = sn_floats(outputs[FINAL_SLOTS]);
    cx->kernels->linformer(cx, &with_data);
    sn_profile_flops(cx, forward_flops(&args));

    sn_op op = {.name = name, .backward = linformer_backward, .attrs_size = sizeof args};
    sn_tensors inputs = {.count = INPUT_COUNT, .at = tensors};
    sn_tensors saved = {.count = SAVED_COUNT, .at = tensors};
    if (sn_record_many(cx, &op, outputs, final_slots ? 2 : 1, inputs, saved, &args) != SN_OK)
        return NULL;
    if (final_slots)
        *final_slots = outputs[FINAL_SLOTS];
    return outputs[RESULT];
}

/* The state */

void sn_hold_state(sn_linformer_state *holder, const sn_linformer_state *state)
{
    for (int part = 0; part < SN_STATE_PARTS; part++)
        SN_HOLD(holder->parts[part], state ? state->parts[part] : NULL);
    holder->length = state ? state->length : 0;
}

/* The positions that were held, and then the new ones. */
static sn_tensor *after_held(sn_ctx *cx, sn_tensor *held, sn_tensor *new_ones)
{
    return held ? sn_concat(cx, SN_TENSORS(held, new_ones), SN_TIME_AXIS) : new_ones;
}

/* A copy of the positions from `first` on, or NULL for NULL. */
static sn_tensor *copy_from(sn_ctx *cx, sn_tensor *x, int64_t first)
{
    return x ? sn_clone(cx, sn_slice(cx, x, SN_TIME_AXIS, first, SN_END, 1)) : NULL;
}

/* The chunks to fold: those that the last query sees as slots, or if a state is handed on, those
 * that the query after it will. */
static int64_t chunks_to_fold(int64_t keys, int64_t window, bool hands_on)
{
    int64_t last_query = hands_on ? keys : keys - 1;
    return sn_imax(last_query / window - 1, 0);
}

static sn_attention_args sizes_of(const sn_linformer_call *call, const sn_linformer_state *before,
                                  bool hands_on)
{
    int64_t held = sn_tensor_dim(before->parts[SN_STATE_KEYS], SN_TIME_AXIS);
    sn_dims shape = call->q->shape;
    sn_attention_args args = {
        .batch = shape.at[SN_BATCH_AXIS],
        .heads = shape.at[SN_HEAD_AXIS],
        .key_heads = call->k->shape.at[SN_HEAD_AXIS],
        .queries = shape.at[SN_TIME_AXIS],
        .keys = held + shape.at[SN_TIME_AXIS],
        .width = shape.at[SN_WIDTH_AXIS],
        .causal = true,
        .first_key = before->length - held,
        .first_query = before->length,
        .window = call->window,
        .slots = call->gate ? sn_tensor_dim(call->gate, -1) : sn_tensor_dim(call->e, 0),
        .span = sn_tensor_dim(call->e, 1),
    };
    args.folded = chunks_to_fold(args.keys, args.window, hands_on);
    return args;
}

sn_tensor *sn_linformer(sn_ctx *cx, const sn_linformer_call *call, const sn_linformer_state *before,
                        sn_linformer_state *after)
{
    static const sn_linformer_state start = {0};
    const char *name = call->gate ? "gated_linformer" : "causal_linformer";
    if (!sn_ok(cx) || !sn_check_right_padded(cx, name, call->mask))
        return NULL;
    if (!before)
        before = &start;
    sn_attention_args args = sizes_of(call, before, after != NULL);
    int64_t length = before->length + args.queries;
    if (call->e && length > args.span)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "%s: the input has %" PRId64
                         " positions, but the projections cover %" PRId64,
                         name, length, args.span);
    if (!sn_set_softmax_terms(cx, name, &args, call->scale, call->dropout))
        return NULL;

    sn_tensor *mask = sn_packed(cx, call->mask);
    sn_tensor *keys = after_held(cx, before->parts[SN_STATE_KEYS], call->k);
    sn_tensor *values = after_held(cx, before->parts[SN_STATE_VALUES], call->v);
    sn_tensor *gates = after_held(cx, before->parts[SN_STATE_GATES], call->gate);
    sn_tensor *tensors[SAVED_COUNT] = {
        [E] = call->e, [F] = call->f, [INITIAL] = before->parts[SN_STATE_SLOTS], [MASK] = mask};
    tensors[Q] = sn_apply_rope(cx, call->q, call->rotary, args.first_query);
    tensors[K] = sn_zero_padding(cx, sn_apply_rope(cx, keys, call->rotary, args.first_key), mask);
    tensors[V] = sn_zero_padding(cx, values, mask);
    if (gates) {
        tensors[PLAIN_Q] = call->q;
        tensors[PLAIN_K] = sn_zero_padding(cx, keys, mask);
        tensors[GATE] = sn_zero_padding(cx, gates, mask);
        tensors[MIX] = sn_reshape(cx, call->mix, SN_DIMS(1, args.key_heads, 1, args.width));
    }
    if (!after)
        return attend(cx, name, tensors, args, NULL);

    sn_linformer_state next = {.length = length};
    sn_tensor *y = attend(cx, name, tensors, args, &next.parts[SN_STATE_SLOTS]);
    int64_t first_held = args.folded * args.window;
    next.parts[SN_STATE_KEYS] = copy_from(cx, keys, first_held);
    next.parts[SN_STATE_VALUES] = copy_from(cx, values, first_held);
    next.parts[SN_STATE_GATES] = copy_from(cx, gates, first_held);
    *after = next;
    return sn_ok(cx) ? y : NULL;
}

/* The public op: slots by position, over a whole sequence */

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
    sn_linformer_opts given;
    if (!SN_READ_OPTS(cx, op, given, opts, size) || !sn_check_heads(cx, op, q, k, v, given.mask) ||
        !check_projections(cx, op, e, f) ||
        !sn_check_range(cx, op, "window", given.window, 0, SN_MAX_ELEMENTS))
        return NULL;
    int64_t queries = q->shape.at[SN_TIME_AXIS];
    int64_t keys = k->shape.at[SN_TIME_AXIS];
    if (keys != queries)
        return SN_REFUSE(cx, SN_ERR_SHAPE,
                         "%s: %" PRId64 " queries need as many keys, not %" PRId64, op, queries,
                         keys);

    sn_linformer_call call = {.q = q,
                              .k = k,
                              .v = v,
                              .e = e,
                              .f = f,
                              .window = sn_int_or(given.window, sn_default_window(e->shape.at[1])),
                              .mask = given.mask,
                              .scale = given.scale,
                              .dropout = given.dropout};
    sn_scope scope = sn_scope_open(cx);
    return sn_scope_keep(cx, scope, sn_linformer(cx, &call, NULL, NULL));
}
