/* Language models. lm.c has the module, families.c what each architecture makes of the options, and
 * lm_config.c the way from a config or a file back to a model. */
#ifndef SN_NN_MODELS_LM_H
#define SN_NN_MODELS_LM_H

#include <sennit/lm.h>

#include "nn/models/body.h"

/* A body, a final norm and a head. If `blank`, its weights are left to be loaded. */
sn_module *sn_lm_build(sn_ctx *cx, sn_plans stacks, bool blank);

/* Fills in the defaults of `opts`, and describes the stack. */
bool sn_family_stack(sn_ctx *cx, sn_lm_opts *opts, sn_plan *stack);

/* The logits [B, vocab] that follow the last of the ids [B, T]. */
sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids);

#endif
