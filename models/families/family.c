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
