#include "models/lm.h"

#include "nn/cache.h"
#include "nn/layers.h"
#include "text/tokenizer.h"

#include <math.h>

static sn_tensor *logits_of(sn_ctx *cx, const sn_lm *m, sn_tensor *hidden)
{
    hidden = sn_forward(cx, m->norm, hidden, NULL);
    return sn_linear(cx, sn_is_shard(m->head) ? sn_enter_split(cx, hidden) : hidden, m->head,
                     m->bias, NULL);
}

static sn_tensor *lm_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                             const sn_forward_opts *opts)
{
    (void)self;
    const sn_lm *m = state;
    return logits_of(cx, m, sn_body_forward(cx, &m->body, x, opts));
}

const sn_lm *sn_as_lm(sn_ctx *cx, const sn_module *model)
{
    return SN_CHECK(cx, model && model->type.forward == lm_forward, SN_ERR_ARGUMENT,
                    "the module is not a language model")
               ? model->state
               : NULL;
}

sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                             const sn_forward_opts *opts)
{
    const sn_lm *m = sn_as_lm(cx, model);
    if (!m)
        return NULL;
    sn_tensor *hidden = sn_view_rows(cx, sn_body_forward(cx, &m->body, ids, opts));
    sn_tensor *lasts = sn_empty(cx, SN_I32, SN_DIMS(ids->shape.at[0]));
    for (int64_t row = 0; row < sn_tensor_count(lasts); row++)
        ((int32_t *)lasts->data)[row] =
            (int32_t)(row * ids->shape.at[1] + sn_imax(opts->cache->taking[row] - 1, 0));
    sn_tensor *logits = logits_of(cx, m, sn_embedding(cx, hidden, lasts));
    if (logits && sn_is_shard(m->head))
        logits->shard = (sn_shard){1, m->head->shard.first, m->head->shard.whole};
    return logits;
}

static sn_tensor *lm_loss(sn_ctx *cx, void *state, sn_module *self, sn_dict *batch, double *weight,
                          sn_dict *sums)
{
    (void)self;
    const sn_lm *m = state;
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
        cx, hidden, m->head, m->bias, targets,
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

sn_module *sn_lm_build(sn_ctx *cx, sn_plans stacks, sn_head_plan head, bool blank)
{
    static const sn_module_class type = {
        .forward = lm_forward, .loss = lm_loss, .derive = lm_derive};
    sn_module *model = sn_check_stacks(cx, stacks) && sn_check_room(cx, stacks)
                           ? sn_layer_new(cx, NULL, NULL, &type, &(sn_lm){0}, sizeof(sn_lm))
                           : NULL;
    if (!model)
        return NULL;
    sn_lm *m = model->state;
    m->plan = *stacks.at;
    model->blank = blank;
    model->split = sn_ranks(cx, SN_GROUP_TENSOR) > 1;
    sn_body_build(cx, &m->body, model, stacks.at, stacks.count);
    head.norm.width = m->body.width;
    m->norm = sn_norm_layer_new(cx, model, "norm", &head.norm);
    int64_t vocab = stacks.at->opts.vocab;
    sn_module *own = head.untied || head.bias ? sn_module_new(cx, model, "head", NULL, NULL) : NULL;
    m->head = head.untied ? sn_weight_new(cx, own, vocab, m->body.width, 0.02, SN_BY_ROWS)
                          : sn_module_param(cx, m->body.tokens, "weight");
    m->bias = head.bias
                  ? sn_param_new(cx, own, "bias", SN_DIMS(vocab), &(sn_param_opts){.split = true})
                  : NULL;
    return sn_ok(cx) ? model : NULL;
}

sn_tokenizer *sn_lm_tokenizer(sn_ctx *cx, sn_module *model)
{
    const sn_dict *config = sn_module_config(cx, model);
    if (!sn_dict_kind(config, SN_FILES "tokenizer.json"))
        return sn_tokenizer_open(cx, NULL);
    const sn_tensor *json = sn_packed(cx, sn_dict_tensor(cx, config, SN_FILES "tokenizer.json"));
    return json ? sn_tokenizer_parse(cx, json->data, sn_bytes_of(json)) : NULL;
}
