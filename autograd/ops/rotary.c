/* Rotary positions (RoPE). At position t, pair i of the channels turns by the angle
 *
 *     (t + offset) base^(-2 i / channels)
 *
 * and dx is dy turned back by the same angle. */
#include "autograd/ops/ops.h"

#define DEFAULT_BASE 10000

/* x: [..., T, d], which the kernel sees as [B, H, T, d] */
static sn_tensor *rotate(sn_ctx *cx, sn_tensor *x, sn_rotary_args args)
{
    sn_scope scope = sn_scope_open(cx);
    sn_dims heads = SN_DIMS(args.batch, args.heads, args.length, args.width);
    sn_tensor *y = sn_empty_heads(cx, heads);
    args.x = sn_heads_of(cx, sn_view_reshape(cx, x, heads));
    args.y = sn_heads_of(cx, y);
    cx->kernels->rotary(cx, &args);
    return sn_scope_keep(cx, scope, sn_view_reshape(cx, y, x->shape));
}

static void rotary_backward(sn_ctx *cx, sn_node *node)
{
    sn_rotary_args args = *(const sn_rotary_args *)sn_node_attrs(node);
    args.inverse = true;
    sn_node_give(cx, node, 0, rotate(cx, sn_node_grad(node, 0), args));
}

static sn_rotary_args args_of(sn_rope rope)
{
    return (sn_rotary_args){.channels = rope.channels,
                            .base = sn_real_or(rope.base, DEFAULT_BASE),
                            .scaling = rope.scaling,
                            .halves = rope.halves};
}

bool sn_same_rope(sn_rope a, sn_rope b)
{
    return a.channels == b.channels && a.base == b.base && a.halves == b.halves &&
           a.scaling.factor == b.scaling.factor &&
           a.scaling.original_seq == b.scaling.original_seq &&
           a.scaling.slow_turns == b.scaling.slow_turns &&
           a.scaling.fast_turns == b.scaling.fast_turns;
}

sn_tensor *sn_rope_table(sn_ctx *cx, sn_rope rope, int64_t position)
{
    sn_rotary_args args = args_of(rope);
    sn_tensor *table = sn_empty(cx, SN_F32, SN_DIMS(2, rope.channels));
    if (table)
        sn_rotary_table(&args, position, 1, table->data);
    return table;
}

sn_tensor *sn_apply_rope(sn_ctx *cx, sn_tensor *x, sn_rope rope, int64_t offset)
{
    static const sn_op op = {
        .name = "rotary", .backward = rotary_backward, .attrs_size = sizeof(sn_rotary_args)};
    if (rope.channels == 0)
        return x;
    if (!sn_ok(cx))
        return NULL;
    int64_t time_axis = x->shape.rank - 2;
    int64_t head_axis = time_axis - 1;
    sn_rotary_args args = args_of(rope);
    args.batch = sn_product(x->shape, 0, head_axis);
    args.heads = head_axis >= 0 ? x->shape.at[head_axis] : 1;
    args.length = x->shape.at[time_axis];
    args.width = sn_tensor_dim(x, -1);
    args.offset = offset;
    sn_tensor *y = rotate(cx, x, args);
    return sn_record(cx, &op, y, SN_TENSORS(x), SN_NO_TENSORS, &args);
}

sn_tensor *sn_rotary_sized(sn_ctx *cx, sn_tensor *x, const sn_rotary_opts *opts, size_t size)
{
    const char *what = "rotary";
    sn_rotary_opts given;
    int64_t time_axis = -2;
    int64_t width = sn_tensor_dim(x, -1);
    if (!SN_READ_OPTS(cx, what, given, opts, size) || !SN_FLOAT(cx, what, x) ||
        !sn_check_axis(cx, what, x->shape, &time_axis) ||
        !sn_check_range(cx, what, "channels", given.channels, 0, width) ||
        !sn_check_range(cx, what, "offset", given.offset, 0, SN_MAX_ELEMENTS) ||
        !sn_check_magnitude(cx, what, "base", given.base))
        return NULL;
    sn_rope rope = {
        .channels = sn_int_or(given.channels, width), .base = given.base, .halves = given.halves};
    if (rope.channels % 2 != 0)
        return SN_REFUSE(cx, SN_ERR_SHAPE, "rotary: channels turn in pairs, but there are %" PRId64,
                         rope.channels);
    if (width == 0)
        return sn_clone(cx, x);
    return sn_apply_rope(cx, x, rope, given.offset);
}
