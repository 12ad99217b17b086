/* Language models. lm.c has the module, families.c what each architecture makes of the options, and
 * lm_config.c the way from a config or a file back to a model. */
#ifndef SN_NN_MODELS_LM_H
#define SN_NN_MODELS_LM_H

#include <sennit/lm.h>

#include "models/body.h"

/* What a config may hold beside a model's shape: the files that came with it, as u8 tensors; the
 * ids that end a text; and the size of its tokenizer. */
#define SN_FILES "extra.file."
#define SN_END_IDS "extra.end_ids"
#define SN_KNOWN_IDS "extra.known_ids"
#define SN_EXTRAS "extra."

typedef struct sn_head_plan {
    sn_norm_layer_opts norm;
    bool untied, bias;
} sn_head_plan;

typedef struct sn_lm {
    sn_plan plan;
    sn_body body;
    sn_module *norm;
    sn_tensor *head, *bias;
} sn_lm;

const sn_lm *sn_as_lm(sn_ctx *cx, const sn_module *model); /* any other module is an error */

/* A body, a final norm and a head. If `blank`, its weights are left to be loaded. */
sn_module *sn_lm_build(sn_ctx *cx, sn_plans stacks, sn_head_plan head, bool blank);

extern const char *const sn_family_names[]; /* by sn_arch */

/* Fills in the defaults of `opts`, and plans the model. */
bool sn_plan_family(sn_ctx *cx, sn_lm_opts *opts, sn_plan *stack, sn_head_plan *head);

double sn_dropout_or(double own, double general);
void sn_apply_open_opts(sn_lm_opts *opts, const sn_lm_open_opts *load);

/* Between options, the model and the config that describes it. */
sn_module *sn_lm_of_options(sn_ctx *cx, sn_lm_opts opts, bool blank);
sn_lm_opts sn_options_of_config(sn_ctx *cx, const sn_dict *config);

/* The logits [B, vocab] that follow each row's last new id, or this rank's slice of them. The
 * options have a cache. */
sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                             const sn_forward_opts *opts);

#endif
