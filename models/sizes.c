/* Counting a model's weights before any exists. */
#include "models/sizes.h"

#include "base/quota.h"

#include <math.h>

#define MIB 0x1p20

sn_widths sn_widths_of(const sn_ctx *cx, const sn_layer_spec *layer)
{
    const sn_attention_spec *attention = &layer->attention;
    double ranks = (double)sn_ranks(cx, SN_GROUP_TENSOR);
    double width = (double)attention->width;
    double head_size = (double)sn_head_size(attention);
    double gates = 0;
    if (attention->kind == SN_ATTENTION_GATED)
        gates = (double)attention->key_heads * (double)attention->slots;
    return (sn_widths){.stream = width,
                       .queries = (double)attention->heads * head_size / ranks,
                       .keys = (double)attention->key_heads * head_size / ranks,
                       .gates = gates / ranks,
                       .hidden = (double)layer->mlp.hidden / ranks};
}

double sn_matrix_weights(const sn_layer_spec *layer, sn_widths widths)
{
    double attention = 2 * (widths.queries + widths.keys); /* q and out, k and v */
    double attentions = layer->has_cross ? 2 : 1;
    double mlp_matrices = layer->mlp.gated ? 3 : 2;
    return widths.stream * (attentions * attention + widths.gates + mlp_matrices * widths.hidden);
}

/* The Linformer's E and F. */
static double projection_weights(const sn_attention_spec *attention)
{
    if (attention->kind != SN_ATTENTION_LINFORMER)
        return 0;
    return 2 * (double)attention->slots * (double)attention->seq;
}

static double token_weights(const sn_ctx *cx, const sn_body_spec *body)
{
    double ranks = (double)sn_ranks(cx, SN_GROUP_TENSOR);
    return (double)body->embedding.vocab * (double)body->width / ranks;
}

static double body_weights(const sn_ctx *cx, const sn_body_spec *body)
{
    double weights = token_weights(cx, body);
    if (body->embedding.positions == SN_POSITIONS_LEARNED)
        weights += (double)body->embedding.seq * (double)body->width;
    for (int64_t i = 0; i < body->layer_count; i++) {
        const sn_layer_spec *layer = &body->layers[i];
        weights += sn_matrix_weights(layer, sn_widths_of(cx, layer));
        weights += projection_weights(&layer->cross);
        if (!layer->shares_projections)
            weights += projection_weights(&layer->attention);
    }
    return weights;
}

bool sn_check_room(sn_ctx *cx, const sn_spec *spec, sn_dtype dtype)
{
    if (!sn_ok(cx))
        return false;
    double weights = body_weights(cx, &spec->body) + body_weights(cx, &spec->decoder);
    if (spec->head.untied && spec->head.classes == 0)
        weights += token_weights(cx, &spec->body);
    double bytes = weights * (double)sn_dtype_size(dtype) / (double)sn_block_length(dtype);
    double room = (double)sn_imin(cx->pool.limit, sn_usable_memory(1));
    return SN_CHECK(cx, bytes <= room, SN_ERR_MEMORY,
                    "the model's weights take %.0f MiB, but there is memory for %.0f MiB; make it "
                    "smaller, or split it over tensor ranks on several hosts",
                    bytes / MIB, room / MIB);
}
