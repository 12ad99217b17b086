/* What config.json says about positions: RoPE, its scaling, and which layers have a sliding window.
 */
#include "models/families/family.h"
#include "models/formats/hub.h"

#include <string.h>

#define SHARE_KEY "partial_rotary_factor"
#define ORIGINAL_SEQ_KEY "original_max_position_embeddings"
#define FULL_LAYER "full_attention"
#define SLIDING_LAYER "sliding_attention"

/* Scaling */

enum {
    UNSCALED,
    LINEAR,
    LLAMA3
};
static const char *const scaling_types[] = {"default", "linear", "llama3", NULL};

static double positive_real(sn_fields fields, const char *key, double fallback)
{
    double value = sn_field_real(fields, key, fallback);
    if (sn_field(fields, key) && value <= 0)
        sn_field_error(fields, key, "%g must be above 0", value);
    return value;
}

sn_rope_scaling sn_hub_rope_scaling(sn_fields rope)
{
    const char *type_key = sn_field(rope, "rope_type") ? "rope_type" : "type";
    int type = sn_field_choice(rope, type_key, scaling_types, UNSCALED);
    sn_only_fields(rope, SN_NAMES("rope_type", "type", "rope_theta", SHARE_KEY, "factor",
                                  ORIGINAL_SEQ_KEY, "low_freq_factor", "high_freq_factor"));
    if (type == UNSCALED)
        return (sn_rope_scaling){0};
    sn_need_fields(rope, SN_NAMES("factor"));
    sn_rope_scaling scaling = {.factor = positive_real(rope, "factor", 1)};
    if (type == LLAMA3) {
        sn_need_fields(rope, SN_NAMES(ORIGINAL_SEQ_KEY, "low_freq_factor", "high_freq_factor"));
        scaling.original_seq = sn_hub_size(rope, ORIGINAL_SEQ_KEY, 0);
        scaling.slow_turns = positive_real(rope, "low_freq_factor", 0);
        scaling.fast_turns = positive_real(rope, "high_freq_factor", 0);
    }
    return scaling;
}

static json_t *scaling_json(sn_rope_scaling scaling)
{
    if (scaling.factor == 0)
        return json_null();
    if (scaling.original_seq == 0)
        return json_pack("{s:s, s:f}", "rope_type", scaling_types[LINEAR], "factor",
                         scaling.factor);
    return json_pack("{s:s, s:f, s:I, s:f, s:f}", "rope_type", scaling_types[LLAMA3], "factor",
                     scaling.factor, ORIGINAL_SEQ_KEY, (json_int_t)scaling.original_seq,
                     "low_freq_factor", scaling.slow_turns, "high_freq_factor", scaling.fast_turns);
}

/* RoPE */

static void refuse_partial_rope(sn_fields fields)
{
    double share = sn_field_real(fields, SHARE_KEY, 1);
    if (share != 1)
        sn_field_error(fields, SHARE_KEY, "%g is not supported", share);
}

static int64_t read_rotary_channels(sn_fields config, sn_fields rope, sn_hub_rope_keys keys,
                                    int64_t head_size)
{
    double older_share = sn_field_real(config, keys.share_key, keys.share);
    double share = sn_field_real(rope, SHARE_KEY, older_share);
    double channels = share * (double)head_size;
    if (channels >= 2 && share <= 1)
        return (int64_t)channels;
    sn_field_error(config, keys.share_key, "%g is not supported for heads of %s", share,
                   sn_counted(config.cx, head_size, "channel"));
    return 0;
}

/* transformers 5 has all of RoPE under "rope_parameters". Earlier versions have the base beside the
 * sizes, and the rest under "rope_scaling", which wins if both are set. */
void sn_hub_read_rope(sn_fields config, sn_hub_rope_keys keys, sn_settings *settings)
{
    sn_fields rope = sn_field_object(config, "rope_parameters");
    if (sn_field_is_set(config, "rope_scaling"))
        rope = sn_field_object(config, "rope_scaling");
    settings->rotary_scaling = sn_hub_rope_scaling(rope);

    double older_base = positive_real(config, keys.base_key, keys.base);
    settings->rotary_base = positive_real(rope, "rope_theta", older_base);
    if (keys.share != 0) {
        settings->rotary = read_rotary_channels(config, rope, keys, sn_head_channels(settings));
    } else {
        refuse_partial_rope(config);
        refuse_partial_rope(rope);
    }
}

void sn_hub_write_rope(sn_fields config, sn_hub_rope_keys keys, const sn_settings *settings)
{
    json_object_del(config.object, "rope_parameters");
    json_object_del(config.object, SHARE_KEY);
    sn_hub_put_real(config, keys.base_key, settings->rotary_base);
    sn_json_set(config.cx, config.object, "rope_scaling", scaling_json(settings->rotary_scaling));
    if (keys.share != 0)
        sn_hub_put_real(config, keys.share_key,
                        (double)settings->rotary / (double)sn_head_channels(settings));
}

/* Sliding windows */

char *sn_hub_new_pattern(sn_ctx *cx, const sn_settings *settings)
{
    char *pattern = sn_alloc(cx, (size_t)settings->layers + 1, NULL);
    if (pattern)
        memset(pattern, '0', (size_t)settings->layers);
    return pattern;
}

static bool is_sliding_type(sn_fields config, const json_t *type)
{
    const char *name = json_string_value(type);
    if (!name || sn_name_index(SN_NAMES(FULL_LAYER, SLIDING_LAYER), name) < 0) {
        sn_field_error(config, "layer_types", "%.80s is not supported",
                       sn_json_canonical(config.cx, type));
        return false;
    }
    return strcmp(name, SLIDING_LAYER) == 0;
}

void sn_hub_read_layer_types(sn_fields config, int64_t window, const char *fallback,
                             sn_settings *settings)
{
    const json_t *types = sn_field_list(config, "layer_types");
    if (types && (int64_t)json_array_size(types) != settings->layers)
        sn_field_error(config, "layer_types", "it has %zu, but the model has %s",
                       json_array_size(types), sn_counted(config.cx, settings->layers, "layer"));
    char *pattern = sn_hub_new_pattern(config.cx, settings);
    if (!pattern)
        return;
    for (int64_t i = 0; i < settings->layers; i++) {
        bool slides = types ? is_sliding_type(config, json_array_get(types, (size_t)i))
                            : sn_pattern_has_layer(fallback, i);
        pattern[i] = slides ? '1' : '0';
    }
    if (!strchr(pattern, '1'))
        return;
    if (window == 0)
        sn_field_error(config, "sliding_window", "some layers slide, but no window is in use");
    settings->sliding_window = window;
    settings->sliding_layers = pattern;
}

void sn_hub_write_layer_types(sn_fields config, const sn_settings *settings)
{
    sn_hub_put_size_or_none(config, "sliding_window", settings->sliding_window);
    json_t *types = sn_json_set(config.cx, config.object, "layer_types", json_array());
    for (int64_t i = 0; i < settings->layers; i++) {
        const char *type = sn_layer_slides(settings, i) ? SLIDING_LAYER : FULL_LAYER;
        sn_json_append(config.cx, types, json_string(type));
    }
}
