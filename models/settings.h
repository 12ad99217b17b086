/* A language model's settings are a family, and the sizes that it leaves open. They are what a
 * checkpoint's config stores, and what config.json is read into. */
#ifndef SN_MODELS_SETTINGS_H
#define SN_MODELS_SETTINGS_H

#include <sennit/lm.h>

#include "models/spec.h"

/* Zero is the family's default. */
typedef struct sn_settings {
    /* As in sn_lm_opts */
    sn_arch arch;
    int64_t layers, width, heads, key_heads, head_size, seq, vocab, hidden;
    sn_attention_kind attention;
    int64_t window, rank, sliding_window;
    bool share_projections;
    sn_residual residual;
    sn_activation activation;
    sn_head head;
    int64_t rotary;
    double rotary_base, eps;
    double dropout, embedding_dropout, attention_dropout;

    /* Patterns of "0" and "1", with a digit for each layer, which repeat if they are shorter. They
     * are borrowed. NULL is "1". */
    const char *sliding_layers; /* those that have the sliding window */
    const char *rotary_layers;  /* those that have RoPE */

    sn_rope_scaling rotary_scaling;
    double local_rotary_base;      /* of the sliding layers, which then have no scaling */
    double score_divisor;          /* scores are divided by its root; default: the head size */
    bool attention_bias, mlp_bias; /* in a family that can do without them */
    int64_t segments;              /* of BERT; default 2 */
    double class_dropout;          /* before a classifier, in place of `dropout`; see SN_ZERO */
    bool pooler;                   /* BERT has its pooler, even without classes */
    bool sequential;               /* in a family whose blocks are otherwise parallel */
} sn_settings;

sn_settings sn_settings_of_opts(const sn_lm_opts *opts);

bool sn_pattern_has_layer(const char *pattern, int64_t layer);
bool sn_layer_slides(const sn_settings *settings, int64_t layer);

/* The names of the values of these enums, as configs and flags spell them. */
extern const char *const sn_attention_names[];
extern const char *const sn_residual_names[];

/* Fills in the defaults of `settings`, and has their family describe the model. */
sn_spec *sn_spec_of_settings(sn_ctx *cx, sn_settings *settings);

sn_dict *sn_config_of_settings(sn_ctx *cx, const sn_settings *settings);

/* A key that is no setting is an error, unless it is an extra, an origin or an adapter's. */
sn_settings sn_settings_of_config(sn_ctx *cx, const sn_dict *config);

void sn_apply_open_opts(sn_settings *settings, sn_lm_open_opts opts);

/* The rate of a dropout that has a setting of its own, which overrides the general one. */
double sn_dropout_or(double own, double general);

#endif
