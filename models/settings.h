/* A language model's settings are an sn_lm_opts: a family, and the sizes that it leaves open. They
 * are what a checkpoint's config stores, and what config.json is read into. */
#ifndef SN_MODELS_SETTINGS_H
#define SN_MODELS_SETTINGS_H

#include <sennit/lm.h>

#include "models/spec.h"

/* The names of the values of these enums, as configs and flags spell them. */
extern const char *const sn_attention_names[];
extern const char *const sn_residual_names[];

/* Fills in the defaults of `settings`, and has their family describe the model. */
sn_spec *sn_spec_of_settings(sn_ctx *cx, sn_lm_opts *settings);

sn_dict *sn_config_of_settings(sn_ctx *cx, const sn_lm_opts *settings);

/* A key that is no setting is an error, unless it is an extra, an origin or an adapter's. */
sn_lm_opts sn_settings_of_config(sn_ctx *cx, const sn_dict *config);

void sn_apply_open_opts(sn_lm_opts *settings, sn_lm_open_opts opts);

/* The rate of a dropout that has a setting of its own, which overrides the general one. */
double sn_dropout_or(double own, double general);

#endif
