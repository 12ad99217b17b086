/* The inside of a language model: a body, a final norm and a head. */
#ifndef SN_MODELS_LM_H
#define SN_MODELS_LM_H

#include "models/blueprint.h"
#include "models/body.h"

typedef struct sn_lm {
    sn_spec *spec;
    sn_codec codec;
    sn_body body;
    sn_module *norm;
    sn_tensor *head;       /* [vocab, width], or this rank's rows of it */
    sn_module *head_table; /* whose weight that is */
    sn_tensor *bias;       /* [vocab], or NULL */
    int64_t segment;       /* the positions that it takes at a time, when it streams */
} sn_lm;

const sn_lm *sn_lm_state(const sn_module *model);          /* NULL for any other module */
const sn_lm *sn_as_lm(sn_ctx *cx, const sn_module *model); /* any other module is an error */

sn_tensor *sn_final_norm(sn_ctx *cx, const sn_lm *lm, sn_tensor *hidden); /* if it has one */

/* Can it run a segment at a time? Not if its user has added to its blocks: such a layer might look
 * back across a border. */
bool sn_is_streamable(const sn_lm *lm);

/* The logits [B, vocab] that follow each row's last new id, or this rank's shard of them. Unless
 * the options have a cache, that is the last id of the input. */
sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                             const sn_forward_opts *opts);

#endif
