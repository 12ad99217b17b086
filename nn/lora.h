/* What the linear layer, the models and a run need of LoRA adapters. */
#ifndef SN_NN_LORA_H
#define SN_NN_LORA_H

#include <sennit/tuning.h>

#include "nn/layers.h"

#define SN_LORA_PREFIX "lora." /* of its options in a config, and of its parameters in a layer */
#define SN_ADAPTER "lora"      /* the child of a layer that holds its adapter */
#define SN_MAX_LORA_RANK 4096

/* The children of a language model that have a row for each token. */
#define SN_TOKEN_TABLES SN_NAMES("tokens", "head")

/* The keys of a config that say where its base weights came from. */
#define SN_ORIGIN_PATH SN_ORIGIN_PREFIX "path" /* the real path of the imported folder */
#define SN_ORIGIN_INIT SN_ORIGIN_PREFIX "init" /* a run's --init, as it was typed */
#define SN_ORIGIN_CHANGED                                                   \
    SN_ORIGIN_PREFIX "changed_by" /* what first made them differ from those \
                                   */

/* The options that a config notes, which borrow from it; the rank is 0 if it has none. */
sn_lora_opts sn_lora_of_config(sn_ctx *cx, const sn_dict *config);
void sn_note_lora(sn_ctx *cx, sn_dict *config, sn_lora_opts opts);

/* sn_lora_add(), with the adapters from a source. */
sn_status sn_lora_build(sn_ctx *cx, sn_source source, sn_module *model, sn_lora_opts opts);

/* Drops the adapters without merging them, and thaws the model. */
sn_status sn_lora_remove(sn_ctx *cx, sn_module *model);

/* What the layer's adapter makes of x, plus `addend`. It is `addend`, which may be NULL, if the
 * layer has no adapter. */
sn_tensor *sn_lora_apply(sn_ctx *cx, const sn_linear_layer *linear, sn_tensor *x,
                         sn_tensor *addend);

/* sn_module_params() without those of adapters. */
sn_dict *sn_base_params(sn_ctx *cx, sn_module *model);

/* For a model that is about to train: notes in its origin if any of those can change. */
void sn_note_training(sn_ctx *cx, sn_module *model);

/* The parameter at a path, or if it is an adapted matrix, a copy with the adapter merged in. */
sn_tensor *sn_merged_param(sn_ctx *cx, sn_module *model, const char *path);

#endif
