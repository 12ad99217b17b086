/* The loss of a language model, over a batch at once or streamed a segment at a time. */
#ifndef SN_MODELS_LOSS_H
#define SN_MODELS_LOSS_H

#include "models/lm.h"

/* An sn_loss_fn, whose state is the sn_lm: the cross entropy, summed over the scored tokens. */
sn_tensor *sn_lm_batch_loss(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                            double *weight, sn_dict *sums);

/* Adds "perplexity" to the means of that loss, and for records finishes "exact_match". */
void sn_lm_derive(sn_ctx *cx, void *state, sn_dict *means);

#endif
