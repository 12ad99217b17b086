/* The inside of a language model, an encoder or a classifier: a body, and what lies above it. */
#ifndef SN_MODELS_LM_H
#define SN_MODELS_LM_H

#include "models/blueprint.h"
#include "models/body.h"

typedef struct sn_affine {
    sn_tensor *weight, *bias; /* the bias may be NULL */
} sn_affine;

typedef struct sn_lm {
    sn_spec *spec;
    sn_codec codec;
    sn_body body;
    sn_module *norm; /* or NULL */
    sn_affine pooler, classifier;
    sn_tensor *head; /* [vocab, width], or this rank's rows of it; NULL unless it predicts tokens */
    sn_module *head_table; /* whose weight that is */
    sn_tensor *bias;       /* [vocab], or NULL */
    int64_t segment;       /* the positions that it takes at a time, when it streams */
} sn_lm;

const sn_lm *sn_lm_state(const sn_module *model);          /* NULL for any other module */
const sn_lm *sn_as_lm(sn_ctx *cx, const sn_module *model); /* any other module is an error */

/* It is false of a classifier or an encoder, which the check refuses, and true of any other module.
 */
bool sn_predicts_tokens(const sn_module *model);
bool sn_check_predicts_tokens(sn_ctx *cx, const sn_module *model);

sn_tensor *sn_final_norm(sn_ctx *cx, const sn_lm *lm, sn_tensor *hidden); /* if it has one */

/* Can it run a segment at a time? Not if its user has added to its blocks: such a layer might look
 * back across a border. */
bool sn_is_streamable(const sn_lm *lm);

/* The logits [B, vocab] that follow each row's last new id, or this rank's shard of them. Unless
 * the options have a cache, that is the last id of the input. */
sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                             const sn_forward_opts *opts);

#endif
