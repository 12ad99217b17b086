/* The multi-head attention layer, of every kind. */
#include "nn/cache.h"
#include "nn/layers.h"

typedef struct attention {
    sn_attention_layer_opts opts; /* with the defaults filled in */
    sn_branch branch;
    sn_module *q, *k, *v;
    sn_tensor *e, *f;
} attention;

/* [B, T, width] through a linear layer to [B, heads, T, d]. */
static sn_tensor *project(sn_ctx *cx, const attention *a, sn_module *linear, sn_tensor *x)
{
    sn_tensor *y = sn_forward(cx, linear, x, NULL);
    int64_t width = a->opts.width / a->opts.heads;
    sn_dims shape =
        SN_DIMS(sn_tensor_dim(x, 0), sn_tensor_dim(x, 1), sn_tensor_dim(y, 2) / width, width);
    return sn_transpose(cx, sn_reshape(cx, y, shape), 1, 2);
}

/* The classic Linformer's [B, H, S, d] to [B, H, rank, d], by the first S columns. */
static sn_tensor *compress(sn_ctx *cx, sn_tensor *projection, sn_tensor *x, sn_tensor *mask)
{
    return sn_matmul(cx, sn_slice(cx, projection, 1, 0, sn_tensor_dim(x, 2), 1),
                     sn_zero_padding(cx, x, mask));
}

/* Every rank has all of E and F, and its heads' part of their gradients. */
static sn_tensor *shared(sn_ctx *cx, const attention *a, sn_tensor *projection)
{
    return a->q->split ? sn_enter_split(cx, projection) : projection;
}

static sn_tensor *mix(sn_ctx *cx, const attention *a, sn_tensor *q, sn_tensor *k, sn_tensor *v,
                      sn_tensor *mask, sn_cache *cache)
{
    const sn_attention_layer_opts *o = &a->opts;
    sn_rotary_opts turn = {
        .channels = o->rotary, .base = o->rotary_base, .halves = o->rotary_halves};
    if (cache && (!o->causal || o->cross || !cache->busy))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "attention: a cache is for whole models with causal self-attention alone");
    if (cache)
        return sn_cached_attention(
            cx, cache, &(sn_cached_layer){o->window, {a->e, a->f}, o->rotary ? &turn : NULL}, q, k,
            v);
    if (o->rotary) {
        q = sn_rotary(cx, q, &turn);
        k = sn_rotary(cx, k, &turn);
    }
    if (o->kind == SN_ATTENTION_SOFTMAX)
        return sn_attention(
            cx, q, k, v,
            &(sn_attention_opts){.mask = mask, .dropout = o->dropout, .causal = o->causal});
    if (!o->causal) {
        sn_check_right_padded(cx, "linformer", mask);
        k = compress(cx, a->e, k, mask);
        v = compress(cx, a->f, v, mask);
        return sn_attention(cx, q, k, v, &(sn_attention_opts){.dropout = o->dropout});
    }
    sn_tensor *no_slots = a->e ? NULL : sn_empty(cx, SN_F32, SN_DIMS(0, sn_tensor_dim(k, 2)));
    return sn_causal_linformer(
        cx, q, k, v, a->e ? shared(cx, a, a->e) : no_slots, a->f ? shared(cx, a, a->f) : no_slots,
        &(sn_linformer_opts){.window = o->window, .mask = mask, .dropout = o->dropout});
}

static bool check_inputs(sn_ctx *cx, const sn_attention_layer_opts *o, const sn_tensor *x,
                         const sn_tensor *memory, const sn_tensor *mask)
{
    int64_t batch = sn_tensor_dim(x, 0), queries = sn_tensor_dim(x, 1),
            keys = sn_tensor_dim(memory, 1);
    return SN_CHECK(cx, x->shape.rank == 3 && x->shape.at[2] == o->width, SN_ERR_SHAPE,
                    "attention: x is %s, but must be [B,T,%" PRId64 "]", SN_SHOW(x->shape),
                    o->width) &&
           SN_SHAPED(cx, "attention", memory, SN_F32, SN_DIMS(batch, keys, o->width)) &&
           (!mask || SN_SHAPED(cx, "attention", mask, SN_I32, SN_DIMS(batch, keys))) &&
           SN_CHECK(cx, !o->seq || keys <= o->seq, SN_ERR_SHAPE,
                    "attention: the input has %" PRId64
                    " positions, but the layer takes at most %" PRId64,
                    keys, o->seq) &&
           SN_CHECK(cx, !o->causal || keys == queries, SN_ERR_SHAPE,
                    "attention: causal cross attention needs equal lengths, not %" PRId64
                    " and %" PRId64,
                    queries, keys);
}

static sn_tensor *attention_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                    const sn_forward_opts *opts)
{
    (void)self;
    const attention *a = state;
    sn_tensor *mask = a->opts.cross ? opts->memory_mask : opts->mask;
    if (!check_inputs(cx, &a->opts, x, a->opts.cross ? opts->memory : x, mask))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *h = sn_branch_enter(cx, &a->branch, x), *source = a->opts.cross ? opts->memory : h;
    sn_tensor *q = project(cx, a, a->q, h);
    sn_tensor *k = project(cx, a, a->k, source);
    sn_tensor *v = project(cx, a, a->v, source);
    cx->mode.shard_offset = sn_first_output(a->q) / (a->opts.width / a->opts.heads);
    sn_tensor *heads = sn_transpose(cx, mix(cx, a, q, k, v, mask, opts->cache), 1, 2);
    cx->mode.shard_offset = 0;
    sn_tensor *joined = sn_reshape(
        cx, heads, sn_with_axis(x->shape, 2, sn_tensor_dim(heads, 2) * sn_tensor_dim(heads, 3)));
    return sn_branch_leave(cx, &a->branch, x, sn_scope_keep(cx, scope, joined));
}

static const sn_module_class attention_class = {.forward = attention_forward};

static bool settle_options(sn_ctx *cx, const char *what, sn_attention_layer_opts *o)
{
    o->key_heads = sn_int_or(o->key_heads, o->heads);
    o->kind = o->kind ? o->kind : SN_ATTENTION_SOFTMAX;
    bool slots = o->kind == SN_ATTENTION_LINFORMER,
         chunks = o->kind != SN_ATTENTION_SOFTMAX && o->causal;
    if (!sn_check_range(cx, what, "kind", o->kind, 0, SN_ATTENTION_CHUNKED) ||
        !sn_check_range(cx, what, "width", o->width, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "heads", o->heads, 1, SN_MAX_WIDTH) ||
        !SN_CHECK(cx, o->width % o->heads == 0, SN_ERR_ARGUMENT,
                  "%s: %" PRId64 " heads do not divide the width, %" PRId64, what, o->heads,
                  o->width) ||
        !SN_CHECK(cx, o->key_heads > 0 && o->heads % o->key_heads == 0, SN_ERR_ARGUMENT,
                  "%s: %" PRId64 " key heads do not divide the %" PRId64 " heads", what,
                  o->key_heads, o->heads) ||
        !sn_check_magnitude(cx, what, "rotary_base", o->rotary_base) ||
        !SN_CHECK(cx, o->rotary || (o->rotary_base == 0 && !o->rotary_halves), SN_ERR_ARGUMENT,
                  "%s: rotary_base and rotary_halves need rotary channels", what) ||
        !sn_check_range(cx, what, "rotary", o->rotary, 0, o->width / o->heads) ||
        !SN_CHECK(cx, o->rotary % 2 == 0, SN_ERR_ARGUMENT,
                  "%s: rotary positions turn channels in pairs, but there are %" PRId64, what,
                  o->rotary) ||
        !sn_check_range(cx, what, "seq", o->seq, o->kind != SN_ATTENTION_SOFTMAX, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "window", o->window, 0, SN_MAX_WIDTH) ||
        !sn_check_range(cx, what, "rank", o->rank, 0, SN_MAX_WIDTH) ||
        !sn_check_fraction(cx, what, "dropout", o->dropout) ||
        !SN_CHECK(cx, o->kind != SN_ATTENTION_CHUNKED || o->causal, SN_ERR_ARGUMENT,
                  "%s: chunked attention must be causal", what) ||
        !SN_CHECK(cx, chunks || !o->window, SN_ERR_ARGUMENT,
                  "%s: only the causal Linformer has a window", what) ||
        !SN_CHECK(cx, slots || !(o->rank || o->projections), SN_ERR_ARGUMENT,
                  "%s: only the Linformer has a rank, and projections to share", what))
        return false;
    o->window = chunks ? sn_int_or(o->window, sn_default_window(o->seq)) : 0;
    o->rank = slots ? sn_int_or(o->rank, sn_imax(o->seq / 4, 1)) : 0;
    return true;
}

static sn_tensor *add_projection(sn_ctx *cx, sn_module *layer, const sn_attention_layer_opts *o,
                                 const char *name)
{
    sn_module *holder = sn_module_new(cx, layer, name, NULL, NULL);
    if (!o->projections)
        return sn_weight_new(cx, holder, o->rank, o->seq, 0, SN_UNCUT);
    sn_tensor *weight = sn_module_param(cx, sn_module_child(cx, o->projections, name), "weight");
    if (SN_SHAPED(cx, "projections", weight, SN_F32, SN_DIMS(o->rank, o->seq)))
        sn_module_add_param(cx, holder, "weight", weight);
    return weight;
}

sn_module *sn_attention_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                        const sn_attention_layer_opts *opts, size_t size)
{
    const char *what = "attention";
    sn_attention_layer_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !settle_options(cx, what, &o))
        return NULL;
    attention draft = {
        .opts = o, .branch = {.place = o.norm, .residual = o.residual, .dropout = o.out_dropout}};
    sn_module *layer = sn_layer_new(cx, parent, name, &attention_class, &draft, sizeof draft);
    if (!layer)
        return NULL;

    int64_t ranks = layer->split ? sn_ranks(cx, SN_GROUP_TENSOR) : 1;
    if (o.key_heads % ranks != 0)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT,
                         "%s: %" PRId64 " tensor ranks do not divide the %" PRId64 " %sheads", what,
                         ranks, o.key_heads, o.key_heads < o.heads ? "key " : "");
    attention *a = layer->state;
    sn_linear_layer_opts square = {
        .in = o.width, .out = o.width, .deviation = o.deviation, .no_bias = o.no_bias};
    sn_branch_build(cx, what, &a->branch, layer, (sn_norm_layer_opts){o.width, o.eps, o.rms});
    a->q = sn_cut_linear_new(cx, layer, "q", square, SN_BY_ROWS);
    sn_linear_layer_opts narrow = square;
    narrow.out = o.width / o.heads * o.key_heads;
    a->k = sn_cut_linear_new(cx, layer, "k", narrow, SN_BY_ROWS);
    a->v = sn_cut_linear_new(cx, layer, "v", narrow, SN_BY_ROWS);
    square.deviation = o.out_deviation;
    a->branch.last = sn_cut_linear_new(cx, layer, "out", square, SN_BY_COLUMNS);
    if (o.rank) {
        a->e = add_projection(cx, layer, &o, "E");
        a->f = add_projection(cx, layer, &o, "F");
    }
    return sn_ok(cx) ? layer : NULL;
}
