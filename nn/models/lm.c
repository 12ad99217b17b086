#include "nn/models/lm.h"

#include <math.h>

typedef struct lm {
    sn_body body;
    sn_module *norm;
    sn_tensor *head;
} lm;

static sn_tensor *logits_of(sn_ctx *cx, const lm *m, sn_tensor *hidden)
{
    return sn_linear(cx, sn_forward(cx, m->norm, hidden, NULL), m->head, NULL, NULL);
}

static sn_tensor *lm_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                             const sn_forward_opts *opts)
{
    (void)self;
    const lm *m = state;
    return logits_of(cx, m, sn_body_forward(cx, &m->body, x, opts));
}

sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids)
{
    if (!SN_CHECK(cx, model->type.forward == lm_forward, SN_ERR_ARGUMENT,
                  "the module is not a language model"))
        return NULL;
    const lm *m = model->state;
    return logits_of(cx, m, sn_select(cx, sn_body_forward(cx, &m->body, ids, NULL), 1, -1));
}

static sn_tensor *lm_loss(sn_ctx *cx, void *state, sn_module *self, sn_dict *batch, double *weight,
                          sn_dict *sums)
{
    (void)self;
    const lm *m = state;
    sn_tensor *inputs = sn_dict_tensor(cx, batch, "inputs"),
              *targets = sn_dict_tensor(cx, batch, "targets");
    if (!sn_ok(cx)) {
        sn_error_within(cx, "the batch of a language model");
        return NULL;
    }
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *hidden = sn_forward(cx, m->norm, sn_body_forward(cx, &m->body, inputs, NULL), NULL);
    int64_t scored = 0, correct = 0;
    sn_tensor *loss = sn_head_loss(
        cx, hidden, m->head, NULL, targets,
        &(sn_loss_opts){.scored = &scored, .correct = &correct, .reduction = SN_REDUCE_SUM});
    *weight = (double)scored;
    sn_dict_set_real(cx, sums, "accuracy", (double)correct);
    return sn_scope_keep(cx, scope, loss);
}

static void lm_derive(sn_ctx *cx, void *state, sn_dict *means)
{
    (void)state;
    sn_dict_set_real(cx, means, "perplexity", exp(sn_dict_real(cx, means, "loss")));
}

sn_module *sn_lm_build(sn_ctx *cx, sn_plans stacks, bool blank)
{
    static const sn_module_class type = {
        .forward = lm_forward, .loss = lm_loss, .derive = lm_derive};
    sn_module *model = sn_check_stacks(cx, stacks)
                           ? sn_layer_new(cx, NULL, NULL, &type, &(lm){0}, sizeof(lm))
                           : NULL;
    if (!model)
        return NULL;
    lm *m = model->state;
    model->blank = blank;
    sn_body_build(cx, &m->body, model, stacks.at, stacks.count);
    m->norm = sn_norm_layer_new(cx, model, "norm", &(sn_norm_layer_opts){.width = m->body.width});
    m->head = sn_module_param(cx, m->body.tokens, "weight");
    return sn_ok(cx) ? model : NULL;
}
