/* What the linear layer and the language models need of adapters. */
#ifndef SN_NN_TUNING_H
#define SN_NN_TUNING_H

#include <sennit/tuning.h>

#include "nn/layers.h"

#define SN_LORA_PREFIX "lora." /* of its options in a config, and of its parameters in a layer */

/* The options that a config notes, which borrow from it; the rank is 0 if it has none. */
sn_lora_opts sn_lora_of_config(sn_ctx *cx, const sn_dict *config);

/* What the layer's adapter makes of x, plus `addend`, which may be NULL. */
sn_tensor *sn_adapt(sn_ctx *cx, const sn_linear_layer *l, sn_tensor *x, sn_tensor *addend);

/* The parameter at a path, or if it is an adapted matrix, a copy with the adapter merged in. */
sn_tensor *sn_merged_param(sn_ctx *cx, sn_module *model, const char *path);

#endif
