/* The head, the forward pass and the loss of a model that gives one vector for each text. */
#ifndef SN_MODELS_CLASSIFIER_H
#define SN_MODELS_CLASSIFIER_H

#include "models/lm.h"

/* Adds "pooler" and "classifier", as far as the spec has them. */
void sn_build_classifier(sn_ctx *cx, sn_source source, sn_module *model);

/* One vector for each row of ids [B, T], as [B, width]. `opts` has any mask and SN_TOKEN_TYPES. */
sn_tensor *sn_pooled_states(sn_ctx *cx, const sn_lm *lm, sn_tensor *ids,
                            const sn_forward_opts *opts, sn_pooling pooling);

sn_tensor *sn_class_logits(sn_ctx *cx, const sn_lm *lm, sn_tensor *ids,
                           const sn_forward_opts *opts);

/* The options of a forward pass on a batch of data/labelled.h. */
sn_forward_opts sn_opts_of_batch(sn_ctx *cx, const sn_dict *batch);

sn_loss_fn sn_classifier_loss;
void sn_classifier_derive(sn_ctx *cx, void *state, sn_dict *means);

#endif
