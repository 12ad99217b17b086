/* What several families do alike. */
#include "models/families/family.h"

#include <math.h>

int64_t sn_head_channels(const sn_settings *settings)
{
    return sn_int_or(settings->head_size, settings->width / settings->heads);
}

int64_t sn_rotary_channels(const sn_settings *settings, int64_t divisor)
{
    int64_t pairs = sn_head_channels(settings) / divisor / 2;
    return 2 * sn_imax(pairs, 1);
}

void sn_use_rms_norms(sn_spec *spec)
{
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.branch.norm.rms = true;
        layer->mlp.branch.norm.rms = true;
    }
    spec->head.norm.rms = true;
}

void sn_rotate_in_halves(sn_spec *spec)
{
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_rope *rope = &spec->layers[i].attention.rotary;
        rope->halves = rope->channels > 0;
    }
}

void sn_norm_queries_and_keys(sn_spec *spec)
{
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_attention_spec *attention = &spec->layers[i].attention;
        attention->norms_heads = true;
        attention->head_norm = attention->branch.norm;
    }
}

void sn_fill_encoder_defaults(sn_settings *settings)
{
    if (settings->activation == SN_ACTIVATION_NONE)
        settings->activation = SN_ACTIVATION_GELU;
    settings->eps = sn_real_or(settings->eps, 1e-12);
}

void sn_make_encoder(sn_ctx *cx, const sn_settings *settings, sn_spec *spec)
{
    if (settings->rotary != 0 || settings->sliding_window != 0 ||
        settings->attention != SN_ATTENTION_SOFTMAX || settings->residual != SN_RESIDUAL_PLAIN)
        sn_fail(cx, SN_ERR_ARGUMENT,
                "model: %s has learned positions, plain blocks, and softmax attention over all "
                "tokens",
                sn_arch_name(settings->arch));
    sn_embedding_spec *embedding = &spec->body.embedding;
    embedding->positions = SN_POSITIONS_LEARNED;
    embedding->has_norm = true;
    embedding->norm = spec->head.norm;
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.causal = false;
        layer->attention.branch.norm_place = SN_NORM_AFTER;
        layer->mlp.branch.norm_place = SN_NORM_AFTER;
    }
    spec->head = (sn_head_spec){
        .no_norm = true,
        .class_bias = true,
        .class_dropout = sn_dropout_or(settings->class_dropout, settings->dropout),
    };
}

void sn_start_outputs_at_zero(sn_spec *spec)
{
    double deviation = 1 / sqrt((double)spec->body.width);
    for (int64_t i = 0; i < spec->layer_count; i++) {
        sn_layer_spec *layer = &spec->layers[i];
        layer->attention.deviation = deviation;
        layer->attention.out_deviation = SN_ZERO;
        layer->mlp.deviation = deviation;
        layer->mlp.out_deviation = SN_ZERO;
    }
}
