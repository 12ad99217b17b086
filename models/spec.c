/* Making a spec, and comparing two. */
#include "models/spec.h"

sn_spec *sn_spec_new(sn_ctx *cx, int64_t body_layers, int64_t decoder_layers)
{
    int64_t count = body_layers + decoder_layers;
    if (!sn_check_range(cx, "model", "the number of layers", count, 1, SN_MAX_LAYERS))
        return NULL;
    sn_spec *spec = sn_alloc(cx, sizeof *spec + (size_t)count * sizeof(sn_layer_spec), NULL);
    if (!spec)
        return NULL;
    spec->layer_count = count;
    spec->body = (sn_body_spec){.layers = spec->layers, .layer_count = body_layers};
    spec->decoder =
        (sn_body_spec){.layers = spec->layers + body_layers, .layer_count = decoder_layers};
    return spec;
}

void sn_make_parallel(sn_ctx *cx, const char *what, sn_layer_spec *layer)
{
    sn_branch_spec *attention = &layer->attention.branch;
    sn_branch_spec *mlp = &layer->mlp.branch;
    if (attention->norm_place != SN_NORM_BEFORE || !attention->residual || layer->has_cross)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "%s: parallel blocks are pre-norm, not reversible, and have no cross attention",
                what);
    layer->parallel = true;
    attention->residual = false;
    mlp->residual = false;
}

void sn_share_norm(sn_layer_spec *layer)
{
    sn_branch_spec *attention = &layer->attention.branch;
    sn_branch_spec *mlp = &layer->mlp.branch;
    layer->shares_norm = true;
    layer->input_norm = attention->norm;
    *attention = (sn_branch_spec){.dropout = attention->dropout};
    *mlp = (sn_branch_spec){.dropout = mlp->dropout};
}

bool sn_has_positional_weights(const sn_body_spec *body)
{
    for (int64_t i = 0; i < body->layer_count; i++)
        if (body->layers[i].attention.kind == SN_ATTENTION_LINFORMER)
            return true;
    return body->embedding.positions == SN_POSITIONS_LEARNED;
}

static void raise_limit(int64_t *limit, int64_t seq)
{
    if (*limit != 0)
        *limit = sn_imax(*limit, seq);
}

void sn_lengthen_body(sn_body_spec *body, int64_t seq)
{
    raise_limit(&body->embedding.seq, seq);
    for (int64_t i = 0; i < body->layer_count; i++)
        raise_limit(&body->layers[i].attention.seq, seq);
}

bool sn_is_causal(const sn_body_spec *body)
{
    for (int64_t i = 0; i < body->layer_count; i++)
        if (!body->layers[i].attention.causal)
            return false;
    return true;
}

bool sn_has_dropout(const sn_body_spec *body)
{
    double rates = body->embedding.dropout;
    for (int64_t i = 0; i < body->layer_count; i++) {
        const sn_layer_spec *layer = &body->layers[i];
        rates += layer->attention.dropout + layer->attention.branch.dropout;
        rates += layer->mlp.dropout + layer->mlp.branch.dropout;
    }
    return rates > 0;
}

bool sn_can_pack(const sn_body_spec *body)
{
    for (int64_t i = 0; i < body->layer_count; i++)
        if (body->layers[i].attention.kind != SN_ATTENTION_SOFTMAX || body->layers[i].has_cross)
            return false;
    return true;
}

bool sn_has_bounded_state(const sn_body_spec *body)
{
    for (int64_t i = 0; i < body->layer_count; i++)
        if (body->layers[i].attention.window == 0 || body->layers[i].has_cross)
            return false;
    return true;
}

static bool same_norm(sn_norm_spec a, sn_norm_spec b)
{
    return a.eps == b.eps && a.rms == b.rms && a.adds_one == b.adds_one;
}

static bool same_branch(sn_branch_spec a, sn_branch_spec b)
{
    return a.norm_place == b.norm_place && same_norm(a.norm, b.norm) && a.residual == b.residual &&
           a.norms_output == b.norms_output;
}

static const char *attention_difference(const sn_attention_spec *a, const sn_attention_spec *b)
{
    if (a->kind != b->kind || a->window != b->window || a->slots != b->slots)
        return "its kind of attention";
    if (a->heads != b->heads || a->key_heads != b->key_heads || sn_head_size(a) != sn_head_size(b))
        return "its heads and key heads";
    if (a->sliding_window != b->sliding_window)
        return "its sliding window";
    if (a->norms_heads != b->norms_heads || !same_norm(a->head_norm, b->head_norm))
        return "its norms of queries and keys";
    if (a->bias != b->bias || a->out_bias != b->out_bias)
        return "its attention's biases";
    if (!sn_same_rope(a->rotary, b->rotary))
        return "its rotary positions";
    if (a->scale != b->scale)
        return "its attention's scale";
    if (a->seq != b->seq || a->causal != b->causal || !same_branch(a->branch, b->branch))
        return "its attention";
    return NULL;
}

static bool same_mlp(const sn_mlp_spec *a, const sn_mlp_spec *b)
{
    return a->hidden == b->hidden && a->activation == b->activation && a->bias == b->bias &&
           a->gated == b->gated && same_branch(a->branch, b->branch);
}

static const char *layer_difference(const sn_layer_spec *a, const sn_layer_spec *b)
{
    const char *in_attention = attention_difference(&a->attention, &b->attention);
    if (in_attention)
        return in_attention;
    if (!same_mlp(&a->mlp, &b->mlp))
        return "its MLP";
    if (a->parallel != b->parallel || a->shares_norm != b->shares_norm ||
        !same_norm(a->input_norm, b->input_norm) || a->shares_projections != b->shares_projections)
        return "its blocks";
    return NULL;
}

static bool same_embedding(sn_embedding_spec a, sn_embedding_spec b)
{
    return a.vocab == b.vocab && a.seq == b.seq && a.positions == b.positions &&
           a.scale == b.scale && a.segments == b.segments && a.has_norm == b.has_norm &&
           same_norm(a.norm, b.norm);
}

static bool same_head(sn_head_spec a, sn_head_spec b)
{
    return same_norm(a.norm, b.norm) && a.untied == b.untied && a.bias == b.bias &&
           a.no_norm == b.no_norm;
}

const char *sn_spec_difference(const sn_spec *a, const sn_spec *b)
{
    if (a->body.reversible != b->body.reversible)
        return "its reversible blocks";
    if (a->body.width != b->body.width || a->layer_count != b->layer_count)
        return "its size";
    if (!same_embedding(a->body.embedding, b->body.embedding))
        return "its embedding";
    for (int64_t i = 0; i < a->layer_count; i++) {
        const char *in_layer = layer_difference(&a->layers[i], &b->layers[i]);
        if (in_layer)
            return in_layer;
    }
    return same_head(a->head, b->head) ? NULL : "its head";
}
