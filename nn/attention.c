/* The multi-head attention layer, of every kind. In the shapes, H counts the heads, G the key heads
 * (fewer in grouped-query attention), d a head's channels, T the queries and S the keys. */
#include "nn/kv_cache.h"
#include "nn/layers.h"
#include "nn/packing.h"

#include <math.h>

#define WHAT "attention"
#define INITIAL_MIX 0.5

typedef struct attention_layer {
    sn_attention_spec spec;
    sn_branch branch; /* its last layer is "out" */
    sn_module *q, *k, *v;
    sn_module *q_norm, *k_norm; /* or NULL */
    sn_tensor *e, *f; /* [slots, seq]: the Linformer's projections of keys and values, or NULL */

    /* Of gated slots, or NULL */
    sn_module *gate; /* width to G * slots */
    sn_tensor *mix;  /* [G * d]: how much of the previous key a slot gets with each key */
} attention_layer;

/* [B, T, heads * size] through any `norm` of each head, to [B, heads, T, size]. */
static sn_tensor *split_heads(sn_ctx *cx, sn_tensor *y, sn_module *norm, int64_t size)
{
    int64_t heads = sn_tensor_dim(y, 2) / size;
    y = sn_reshape(cx, y, SN_DIMS(sn_tensor_dim(y, 0), sn_tensor_dim(y, 1), heads, size));
    if (norm)
        y = sn_forward(cx, norm, y, NULL);
    return sn_transpose(cx, y, 1, 2);
}

/* The same, of a linear layer's result for x [B, T, width]. */
static sn_tensor *project(sn_ctx *cx, sn_module *linear, sn_module *norm, sn_tensor *x,
                          int64_t size)
{
    return split_heads(cx, sn_forward(cx, linear, x, NULL), norm, size);
}

/* [B, H, T, d] to [B, T, H * d]. */
static sn_tensor *join_heads(sn_ctx *cx, sn_tensor *heads)
{
    sn_dims shape = sn_tensor_shape(heads);
    sn_dims joined = SN_DIMS(shape.at[0], shape.at[2], shape.at[1] * shape.at[3]);
    return sn_reshape(cx, sn_transpose(cx, heads, 1, 2), joined);
}

/* [B, G, S, d] to [B, G, slots, d], by the first S columns of a projection. */
static sn_tensor *compress(sn_ctx *cx, sn_tensor *projection, sn_tensor *x, sn_tensor *mask)
{
    sn_tensor *real = sn_zero_padding(cx, x, mask);
    sn_tensor *columns = sn_slice(cx, projection, 1, 0, sn_tensor_dim(x, 2), 1);
    return sn_matmul(cx, columns, real);
}

static sn_tensor *classic_linformer(sn_ctx *cx, const attention_layer *layer, sn_qkv x,
                                    sn_tensor *mask)
{
    sn_check_right_padded(cx, "linformer", mask);
    sn_tensor *keys = compress(cx, layer->e, x.k, mask);
    sn_tensor *values = compress(cx, layer->f, x.v, mask);
    return sn_attention(cx, x.q, keys, values,
                        &(sn_attention_opts){.dropout = layer->spec.dropout});
}

/* `memory` is what the keys and values were made from. */
static sn_tensor *causal_linformer(sn_ctx *cx, const sn_module *self, sn_qkv x, sn_tensor *memory,
                                   sn_tensor *mask, sn_cache *cache)
{
    const attention_layer *layer = self->state;
    const sn_attention_spec *spec = &layer->spec;
    sn_linformer_call call = {.q = x.q,
                              .k = x.k,
                              .v = x.v,
                              .e = layer->e,
                              .f = layer->f,
                              .mix = layer->mix,
                              .window = spec->window,
                              .rotary = spec->rotary,
                              .mask = mask,
                              .dropout = spec->dropout};
    if (layer->gate)
        call.gate = project(cx, layer->gate, NULL, memory, spec->slots);
    if (layer->e && layer->q->sharded) {
        /* Every rank has all of E and F, but only its own heads' part of their gradients. */
        call.e = sn_enter_split(cx, call.e);
        call.f = sn_enter_split(cx, call.f);
    }
    return cache ? sn_cached_linformer(cx, cache, self, &call)
                 : sn_linformer(cx, &call, NULL, NULL);
}

static bool has_window(const sn_attention_spec *spec)
{
    return spec->causal && spec->kind != SN_ATTENTION_SOFTMAX;
}

static sn_attention_opts softmax_opts(const sn_attention_spec *spec)
{
    return (sn_attention_opts){.scale = spec->scale,
                               .dropout = spec->dropout,
                               .causal = spec->causal,
                               .sliding_window = spec->sliding_window};
}

/* Returns [B, H, T, d]. */
static sn_tensor *attend(sn_ctx *cx, const sn_module *self, sn_qkv x, sn_tensor *memory,
                         sn_tensor *mask, sn_cache *cache)
{
    const attention_layer *layer = self->state;
    const sn_attention_spec *spec = &layer->spec;
    if (cache && (!spec->causal || spec->cross || !cache->busy))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         WHAT ": a cache is for whole models with causal self-attention alone");
    if (has_window(spec))
        return causal_linformer(cx, self, x, memory, mask, cache);
    sn_attention_opts opts = softmax_opts(spec);
    if (cache)
        return sn_cached_softmax(cx, cache, x, spec->rotary, &opts);

    x.q = sn_apply_rope(cx, x.q, spec->rotary, 0);
    x.k = sn_apply_rope(cx, x.k, spec->rotary, 0);
    if (spec->kind == SN_ATTENTION_LINFORMER)
        return classic_linformer(cx, layer, x, mask);
    opts.mask = mask;
    return sn_attention(cx, x.q, x.k, x.v, &opts);
}

/* Packed tokens */

/* Softmax attention in rows, whose queries are at the positions from `offset` on. The arguments are
 * the linear layers' results, [B, T or offset + T, heads * d]. Returns [B, T, H * d]. */
static sn_tensor *attend_in_rows(sn_ctx *cx, const attention_layer *layer, sn_qkv x, int64_t offset,
                                 sn_tensor *counts)
{
    const sn_attention_spec *spec = &layer->spec;
    int64_t size = sn_head_size(spec);
    sn_tensor *q = split_heads(cx, x.q, layer->q_norm, size);
    sn_tensor *k = split_heads(cx, x.k, layer->k_norm, size);
    sn_tensor *v = split_heads(cx, x.v, NULL, size);
    q = sn_apply_rope(cx, q, spec->rotary, offset);
    k = sn_apply_rope(cx, k, spec->rotary, 0);
    cx->mode.shard_offset = sn_first_output(layer->q) / size;
    sn_tensor *heads = sn_ragged_attention(cx, q, k, v, counts, softmax_opts(spec));
    cx->mode.shard_offset = 0;
    return join_heads(cx, heads);
}

/* input: [1, N, width]. Returns [1, N, H * d], or if it `narrows` that of the wanted tokens. */
static sn_tensor *attend_packed(sn_ctx *cx, const attention_layer *layer, sn_tensor *input,
                                const sn_packing *packing, bool narrows)
{
    sn_tensor *asking = narrows ? sn_take_tokens(cx, input, packing->wanted) : input;
    sn_slot_map queries = narrows ? packing->of_wanted : packing->all;
    sn_qkv packed;
    packed.q = sn_forward(cx, layer->q, asking, NULL);
    packed.k = sn_forward(cx, layer->k, input, NULL);
    packed.v = sn_forward(cx, layer->v, input, NULL);

    sn_qkv rows;
    rows.q = sn_take_tokens(cx, packed.q, queries.tokens);
    rows.k = sn_take_tokens(cx, packed.k, packing->key_tokens);
    rows.v = sn_take_tokens(cx, packed.v, packing->key_tokens);
    sn_tensor *in_slots = attend_in_rows(cx, layer, rows, packing->prefix, queries.counts);
    sn_tensor *tails = sn_take_tokens(cx, in_slots, queries.slots);
    if (narrows || packing->prefix == 0)
        return tails;

    sn_qkv prefix;
    prefix.q = sn_slice(cx, packed.q, 1, 0, packing->prefix, 1);
    prefix.k = sn_slice(cx, packed.k, 1, 0, packing->prefix, 1);
    prefix.v = sn_slice(cx, packed.v, 1, 0, packing->prefix, 1);
    return sn_concat(cx, SN_TENSORS(attend_in_rows(cx, layer, prefix, 0, NULL), tails), 1);
}

static sn_tensor *packed_forward(sn_ctx *cx, const attention_layer *layer, sn_tensor *x,
                                 const sn_packing *packing, const sn_forward_opts *opts)
{
    bool narrows = layer->spec.narrows && sn_tensor_count(packing->wanted) < sn_tensor_dim(x, 1);
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *input = sn_branch_enter(cx, &layer->branch, x);
    sn_tensor *joined = sn_scope_keep(cx, scope, attend_packed(cx, layer, input, packing, narrows));
    if (narrows)
        x = sn_take_tokens(cx, x, packing->wanted);
    return sn_branch_leave(cx, &layer->branch, x, joined, opts);
}

/* Rows */

/* x: [B, T, width]. memory: [B, S, width], which is x in self-attention. mask: [B, S] or NULL. */
static bool check_inputs(sn_ctx *cx, const sn_attention_spec *spec, const sn_tensor *x,
                         const sn_tensor *memory, const sn_tensor *mask)
{
    int64_t batch = sn_tensor_dim(x, 0);
    int64_t queries = sn_tensor_dim(x, 1);
    int64_t keys = sn_tensor_dim(memory, 1);
    if (x->shape.rank != 3 || x->shape.at[2] != spec->width)
        sn_fail(cx, SN_ERR_SHAPE, WHAT ": x is %s, but must be [B,T,%" PRId64 "]",
                SN_SHOW(x->shape), spec->width);
    if (!SN_SHAPED(cx, WHAT, memory, SN_F32, SN_DIMS(batch, keys, spec->width)))
        return false;
    if (mask && !SN_SHAPED(cx, WHAT, mask, SN_I32, SN_DIMS(batch, keys)))
        return false;
    if (spec->seq > 0 && keys > spec->seq && !sn_takes_any_length(spec))
        sn_fail(cx, SN_ERR_SHAPE,
                WHAT ": the input has %" PRId64 " positions, but the layer takes at most %" PRId64,
                keys, spec->seq);
    if (spec->causal && keys != queries)
        sn_fail(cx, SN_ERR_SHAPE,
                WHAT ": causal cross attention needs equal lengths, not %" PRId64 " and %" PRId64,
                queries, keys);
    return sn_ok(cx);
}

static sn_tensor *attention_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                                    const sn_forward_opts *opts)
{
    const attention_layer *layer = state;
    sn_packing packing = sn_packing_of(cx, opts);
    if (packing.places)
        return packed_forward(cx, layer, x, &packing, opts);
    bool cross = layer->spec.cross;
    sn_tensor *mask = cross ? opts->memory_mask : opts->mask;
    if (!check_inputs(cx, &layer->spec, x, cross ? opts->memory : x, mask))
        return NULL;

    sn_scope scope = sn_scope_open(cx);
    sn_tensor *input = sn_branch_enter(cx, &layer->branch, x);
    sn_tensor *memory = cross ? opts->memory : input;
    int64_t size = sn_head_size(&layer->spec);
    sn_qkv qkv;
    qkv.q = project(cx, layer->q, layer->q_norm, input, size);
    qkv.k = project(cx, layer->k, layer->k_norm, memory, size);
    qkv.v = project(cx, layer->v, NULL, memory, size);

    /* Dropout must know this rank's first head, to drop what a single process would. */
    cx->mode.shard_offset = sn_first_output(layer->q) / size;
    sn_tensor *heads = attend(cx, self, qkv, memory, mask, opts->cache);
    cx->mode.shard_offset = 0;

    sn_tensor *joined = sn_scope_keep(cx, scope, join_heads(cx, heads));
    return sn_branch_leave(cx, &layer->branch, x, joined, opts);
}

/* Making one */

sn_attention_spec sn_attention_spec_of(const sn_attention_layer_opts *opts)
{
    sn_attention_spec spec = {
        .branch = {.norm_place = opts->norm,
                   .norm = {.eps = opts->eps, .rms = opts->rms},
                   .dropout = opts->out_dropout,
                   .residual = opts->residual},
        .kind = opts->kind == SN_ATTENTION_DEFAULT ? SN_ATTENTION_SOFTMAX : opts->kind,
        .width = opts->width,
        .heads = opts->heads,
        .key_heads = sn_int_or(opts->key_heads, opts->heads),
        .seq = opts->seq,
        .window = opts->window,
        .slots = opts->rank,
        .rotary = {.channels = opts->rotary,
                   .base = opts->rotary_base,
                   .halves = opts->rotary_halves},
        .dropout = opts->dropout,
        .deviation = opts->deviation,
        .out_deviation = opts->out_deviation,
        .bias = !opts->no_bias,
        .out_bias = !opts->no_bias,
        .causal = opts->causal,
        .cross = opts->cross,
    };
    if (spec.kind == SN_ATTENTION_GATED) {
        spec.window = sn_int_or(spec.window, SN_GATED_DEFAULT);
        spec.slots = sn_int_or(spec.slots, SN_GATED_DEFAULT);
    }
    if (has_window(&spec))
        spec.window = sn_int_or(spec.window, sn_default_window(spec.seq));
    if (spec.kind == SN_ATTENTION_LINFORMER)
        spec.slots = sn_int_or(spec.slots, sn_imax(spec.seq / 4, 1));
    return spec;
}

static bool check_heads(sn_ctx *cx, const sn_attention_spec *spec, int64_t tensor_ranks)
{
    if (!sn_check_range(cx, WHAT, "width", spec->width, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, WHAT, "heads", spec->heads, 1, SN_MAX_WIDTH) ||
        !sn_check_range(cx, WHAT, "head_size", spec->head_size, 0, SN_MAX_WIDTH))
        return false;
    if (spec->head_size == 0 && spec->width % spec->heads != 0)
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": %" PRId64 " heads do not divide the width, %" PRId64,
                spec->heads, spec->width);
    else if (spec->key_heads <= 0 || spec->heads % spec->key_heads != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                WHAT ": %" PRId64 " key heads do not divide the %" PRId64 " heads", spec->key_heads,
                spec->heads);
    else if (spec->key_heads % tensor_ranks != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                WHAT ": %" PRId64 " tensor ranks do not divide the %" PRId64 " %s", tensor_ranks,
                spec->key_heads, spec->key_heads < spec->heads ? "key heads" : "heads");
    return sn_ok(cx);
}

static void check_rotary(sn_ctx *cx, const sn_attention_spec *spec)
{
    const sn_rope *rotary = &spec->rotary;
    sn_check_magnitude(cx, WHAT, "rotary_base", rotary->base);
    if (rotary->channels == 0 && (rotary->base != 0 || rotary->halves))
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": rotary_base and rotary_halves need rotary channels");
    sn_check_range(cx, WHAT, "rotary", rotary->channels, 0, sn_head_size(spec));
    if (rotary->channels % 2 != 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                WHAT ": rotary positions turn channels in pairs, but there are %" PRId64,
                rotary->channels);
}

static void check_kind(sn_ctx *cx, const sn_attention_spec *spec, bool shares_projections)
{
    bool gated = spec->kind == SN_ATTENTION_GATED;
    int64_t shortest = spec->kind == SN_ATTENTION_SOFTMAX || gated ? 0 : 1;
    sn_check_range(cx, WHAT, "kind", spec->kind, 0, SN_ATTENTION_GATED);
    sn_check_range(cx, WHAT, "seq", spec->seq, shortest, SN_MAX_WIDTH);
    sn_check_range(cx, WHAT, "window", spec->window, 0, SN_MAX_WIDTH);
    sn_check_range(cx, WHAT, "rank", spec->slots, 0, SN_MAX_WIDTH);
    sn_check_fraction(cx, WHAT, "dropout", spec->dropout);
    if (sn_takes_any_length(spec) && !spec->causal)
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": %s attention must be causal",
                gated ? "gated" : "chunked");
    sn_check_range(cx, WHAT, "sliding_window", spec->sliding_window, 0, SN_MAX_WIDTH);
    if (spec->kind != SN_ATTENTION_SOFTMAX && (spec->sliding_window != 0 || spec->scale != 0))
        sn_fail(cx, SN_ERR_ARGUMENT,
                WHAT ": only softmax attention has a sliding window, or a scale of its own");
    if (gated && shares_projections)
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": gated slots have no projections to share");
    if (spec->window != 0 && !has_window(spec))
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": only the causal Linformer has a window");
    if (spec->kind != SN_ATTENTION_LINFORMER && !gated && (spec->slots != 0 || shares_projections))
        sn_fail(cx, SN_ERR_ARGUMENT,
                WHAT ": only the Linformer has a rank, and projections to share");
}

/* Adds "<name>.weight" [slots, seq], of its own or tied to that of the layer `shared`. */
static sn_tensor *add_projection(sn_ctx *cx, sn_source source, sn_module *module, const char *name,
                                 sn_dims shape, sn_module *shared)
{
    sn_module *holder = sn_module_new(cx, module, name, NULL, NULL);
    if (!shared)
        return sn_weight_from(cx, source, holder, shape, 0, SN_UNSHARDED);
    sn_tensor *weight = sn_module_param(cx, sn_module_child(cx, shared, name), "weight");
    if (SN_SHAPED(cx, "projections", weight, SN_F32, shape))
        sn_set_param(cx, holder, "weight", weight);
    return weight;
}

static void add_head_norms(sn_ctx *cx, sn_source source, sn_module *module)
{
    attention_layer *layer = module->state;
    int64_t size = sn_head_size(&layer->spec);
    layer->q_norm = sn_head_norm_build(cx, source, module, "q_norm", size, layer->spec.head_norm);
    layer->k_norm = sn_head_norm_build(cx, source, module, "k_norm", size, layer->spec.head_norm);
}

static void add_gate(sn_ctx *cx, sn_source source, sn_module *module)
{
    attention_layer *layer = module->state;
    const sn_attention_spec *spec = &layer->spec;
    sn_linear_layer_opts gate = {.in = spec->width,
                                 .out = spec->key_heads * spec->slots,
                                 .deviation = 1 / sqrt(3 * (double)spec->width)};
    layer->gate = sn_linear_build(cx, source, module, "gate", gate, SN_BY_ROWS);
    sn_param_opts mix = {.constant = INITIAL_MIX, .split = module->sharded};
    sn_dims shape = SN_DIMS(spec->key_heads * sn_head_size(spec));
    layer->mix = sn_param_from(cx, source, module, "mix", shape, mix);
}

sn_module *sn_attention_build(sn_ctx *cx, sn_source source, sn_module *parent, const char *name,
                              const sn_attention_spec *spec, sn_module *projections)
{
    static const sn_module_class type = {.forward = attention_forward};
    int64_t tensor_ranks = parent && parent->sharded ? sn_ranks(cx, SN_GROUP_TENSOR) : 1;
    if (!check_heads(cx, spec, tensor_ranks))
        return NULL;
    check_rotary(cx, spec);
    check_kind(cx, spec, projections != NULL);
    attention_layer initial = {.spec = *spec};
    sn_module *module = sn_layer_new(cx, parent, name, &type, &initial, sizeof initial);
    if (!module)
        return NULL;

    sn_linear_layer_opts query = {.in = spec->width,
                                  .out = spec->heads * sn_head_size(spec),
                                  .deviation = spec->deviation,
                                  .no_bias = !spec->bias};
    sn_linear_layer_opts key = query;
    key.out = spec->key_heads * sn_head_size(spec);
    sn_linear_layer_opts out = {.in = query.out,
                                .out = spec->width,
                                .deviation = spec->out_deviation,
                                .no_bias = !spec->out_bias};

    attention_layer *layer = module->state;
    layer->branch = sn_branch_build(cx, source, WHAT, module, spec->width, spec->branch);
    layer->q = sn_linear_build(cx, source, module, "q", query, SN_BY_ROWS);
    layer->k = sn_linear_build(cx, source, module, "k", key, SN_BY_ROWS);
    layer->v = sn_linear_build(cx, source, module, "v", key, SN_BY_ROWS);
    layer->branch.last = sn_linear_build(cx, source, module, "out", out, SN_BY_COLUMNS);
    if (spec->norms_heads)
        add_head_norms(cx, source, module);
    if (spec->kind == SN_ATTENTION_GATED)
        add_gate(cx, source, module);
    if (spec->kind == SN_ATTENTION_LINFORMER) {
        sn_dims shape = SN_DIMS(spec->slots, spec->seq);
        layer->e = add_projection(cx, source, module, "E", shape, projections);
        layer->f = add_projection(cx, source, module, "F", shape, projections);
    }
    return sn_ok(cx) ? module : NULL;
}

sn_module *sn_attention_layer_new_sized(sn_ctx *cx, sn_module *parent, const char *name,
                                        const sn_attention_layer_opts *opts, size_t size)
{
    sn_attention_layer_opts given;
    if (!SN_READ_OPTS(cx, WHAT, given, opts, size))
        return NULL;
    sn_attention_spec spec = sn_attention_spec_of(&given);
    return sn_attention_build(cx, sn_fresh_source(), parent, name, &spec, given.projections);
}
