/* The language model as a module: its logits and hidden states, and building it from a blueprint.
 */
#include "models/lm.h"

#include "models/classifier.h"
#include "models/loss.h"
#include "models/sizes.h"
#include "nn/kv_cache.h"
#include "nn/lora.h"
#include "nn/token_rows.h"

#define HEAD_DEVIATION 0.02
#define DEFAULT_SEGMENT 4096
#define SMALLEST_DTYPE SN_Q4_0

sn_tensor *sn_final_norm(sn_ctx *cx, const sn_lm *lm, sn_tensor *hidden)
{
    return lm->norm ? sn_forward(cx, lm->norm, hidden, NULL) : hidden;
}

/* hidden: [..., width] */
static sn_tensor *logits_of(sn_ctx *cx, const sn_lm *lm, sn_tensor *hidden, const sn_cache *cache)
{
    hidden = sn_final_norm(cx, lm, hidden);
    const sn_token_rows *trained = sn_token_rows_of(lm->head_table);
    sn_linear_opts opts = {0};
    if (trained)
        opts.addend = sn_spread_logit_deltas(cx, trained, lm->head, hidden);
    if (sn_is_shard(lm->head))
        hidden = sn_enter_split(cx, hidden);
    cx->decoding = cache && !cache->segment;
    sn_tensor *logits = sn_linear(cx, hidden, lm->head, lm->bias, &opts);
    cx->decoding = false;
    return logits;
}

static sn_tensor *lm_forward(sn_ctx *cx, void *state, sn_module *self, sn_tensor *x,
                             const sn_forward_opts *opts)
{
    (void)self;
    const sn_lm *lm = state;
    if (lm->spec->head.classes > 0)
        return sn_class_logits(cx, lm, x, opts);
    sn_tensor *hidden = sn_body_forward(cx, &lm->body, x, opts);
    return lm->head ? logits_of(cx, lm, hidden, opts->cache) : sn_final_norm(cx, lm, hidden);
}

const sn_lm *sn_lm_state(const sn_module *model)
{
    return model && model->type.forward == lm_forward ? model->state : NULL;
}

const sn_lm *sn_as_lm(sn_ctx *cx, const sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    if (!SN_CHECK(cx, lm, SN_ERR_ARGUMENT, "the module is not a language model"))
        return NULL;
    return lm;
}

static bool is_language_model(const sn_spec *spec)
{
    return spec->head.classes == 0 && sn_is_causal(&spec->body);
}

bool sn_predicts_tokens(const sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    return !lm || is_language_model(lm->spec);
}

bool sn_check_predicts_tokens(sn_ctx *cx, const sn_module *model)
{
    if (sn_predicts_tokens(model))
        return sn_ok(cx);
    bool has_classes = sn_lm_state(model)->spec->head.classes > 0;
    sn_fail(cx, SN_ERR_STATE, "the model predicts no tokens, for it is %s",
            has_classes ? "a classifier; use `sennit classify`"
                        : "an encoder; use `sennit embed`, or train it with --task classify");
    return false;
}

/* Where each row's last new position lies among all rows * length of them, as i32 [rows]. */
static sn_tensor *last_positions(sn_ctx *cx, const sn_cache *cache, int64_t length)
{
    sn_tensor *positions = sn_empty(cx, SN_I32, SN_DIMS(cache->rows));
    if (!positions)
        return NULL;
    int32_t *position = positions->data;
    for (int64_t row = 0; row < cache->rows; row++)
        position[row] = (int32_t)(row * length + sn_imax(cache->adding[row] - 1, 0));
    return positions;
}

sn_tensor *sn_lm_next_logits(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                             const sn_forward_opts *opts)
{
    const sn_lm *lm = sn_as_lm(cx, model);
    if (!lm)
        return NULL;
    sn_tensor *hidden = sn_body_forward(cx, &lm->body, ids, opts); /* [B, T, width] */
    sn_tensor *last;                                               /* [B, width] */
    if (opts->cache) {
        sn_tensor *positions = last_positions(cx, opts->cache, ids->shape.at[1]);
        last = sn_embedding(cx, sn_view_rows(cx, hidden), positions);
    } else {
        last = sn_select(cx, hidden, 1, -1);
    }
    sn_tensor *logits = logits_of(cx, lm, last, opts->cache);
    if (logits && sn_is_shard(lm->head)) {
        logits->shard = lm->head->shard;
        logits->shard.axis = 1;
    }
    return logits;
}

sn_tensor *sn_lm_hidden_states_sized(sn_ctx *cx, sn_module *model, sn_tensor *ids,
                                     const sn_forward_opts *opts, size_t size)
{
    const char *what = "hidden states";
    const sn_lm *lm = sn_as_lm(cx, model);
    sn_forward_opts given;
    if (!lm || !SN_READ_OPTS(cx, what, given, opts, size) || !SN_GIVEN(cx, what, ids))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    int64_t layers = lm->body.layer_count;
    sn_tensor **states = sn_array(cx, layers + 1, sizeof(sn_tensor *)); /* each [B, T, width] */
    if (!states)
        return NULL;
    sn_tensor *last = sn_body_states(cx, &lm->body, ids, &given, states);
    states[layers] = sn_final_norm(cx, lm, last);
    sn_tensor *all = sn_stack(cx, (sn_tensors){.count = layers + 1, .at = states}, 0);
    return sn_scope_keep(cx, scope, all);
}

int64_t sn_lm_max_length(sn_ctx *cx, sn_module *model)
{
    const sn_lm *lm = sn_lm_state(model);
    if (lm && lm->body.max_length == 0)
        return INT64_MAX;
    return sn_dict_int(cx, sn_module_config(cx, model), "seq");
}

/* Streaming */

bool sn_is_streamable(const sn_lm *lm)
{
    return sn_has_bounded_state(&lm->spec->body) && !sn_module_has_added_layer(lm->body.blocks);
}

sn_status sn_lm_set_segment(sn_ctx *cx, sn_module *model, int64_t positions)
{
    if (sn_as_lm(cx, model) &&
        sn_check_range(cx, "model", "segment", positions, 0, SN_MAX_ELEMENTS)) {
        sn_lm *lm = model->state;
        lm->segment = sn_int_or(positions, DEFAULT_SEGMENT);
    }
    return sn_error(cx);
}

/* Building */

static void destroy_lm(void *object)
{
    sn_lm *lm = object;
    sn_release(lm->spec);
    sn_release(lm->codec.tokenizer);
    sn_release(lm->codec.chat);
}

/* A root with no children yet. */
static sn_module *new_root(sn_ctx *cx, const sn_blueprint *blueprint)
{
    sn_module_class type = {.forward = lm_forward, .destroy = sn_release};
    if (is_language_model(blueprint->spec)) {
        type.loss = sn_lm_batch_loss;
        type.derive = sn_lm_derive;
    } else if (blueprint->spec->head.classes > 0) {
        type.loss = sn_classifier_loss;
        type.derive = sn_classifier_derive;
    }
    sn_lm *lm = sn_alloc(cx, sizeof *lm, destroy_lm);
    if (!lm)
        return NULL;
    lm->spec = sn_retain(blueprint->spec);
    lm->segment = DEFAULT_SEGMENT;
    lm->codec.tokenizer = sn_retain(blueprint->codec.tokenizer);
    lm->codec.chat = sn_retain(blueprint->codec.chat);
    sn_module *model = sn_module_new(cx, NULL, NULL, &type, sn_retain(lm));
    if (!model)
        return NULL;
    model->sharded = sn_ranks(cx, SN_GROUP_TENSOR) > 1;
    model->packs = sn_can_pack(&blueprint->spec->body);
    model->can_stream =
        sn_has_bounded_state(&blueprint->spec->body) && is_language_model(blueprint->spec);
    return model;
}

static void build_head(sn_ctx *cx, sn_source source, sn_module *model)
{
    sn_lm *lm = model->state;
    const sn_head_spec *head = &lm->spec->head;
    int64_t vocab = lm->body.embedding.vocab;
    int64_t width = lm->body.width;
    if (!head->no_norm)
        lm->norm = sn_norm_build(cx, source, model, "norm", width, head->norm);
    if (!is_language_model(lm->spec)) {
        sn_build_classifier(cx, source, model);
        return;
    }

    sn_module *holder = NULL;
    if (head->untied || head->bias)
        holder = sn_module_new(cx, model, "head", NULL, NULL);
    lm->head_table = head->untied ? holder : lm->body.tokens;
    if (head->untied)
        lm->head =
            sn_weight_from(cx, source, holder, SN_DIMS(vocab, width), HEAD_DEVIATION, SN_BY_ROWS);
    else
        lm->head = sn_module_param(cx, lm->body.tokens, "weight");
    if (head->bias)
        lm->bias = sn_param_from(cx, source, holder, "bias", SN_DIMS(vocab),
                                 (sn_param_opts){.split = true});
}

static sn_module *build(sn_ctx *cx, sn_source source, const sn_blueprint *blueprint)
{
    source.held = blueprint->held;
    sn_scope scope = sn_scope_open(cx);
    sn_module *model = new_root(cx, blueprint);
    if (!model)
        return sn_scope_keep(cx, scope, NULL);
    sn_lm *lm = model->state;
    lm->body = sn_body_build(cx, source, model, &blueprint->spec->body);
    build_head(cx, source, model);

    sn_dict *config = sn_module_config(cx, model);
    sn_dict_merge(cx, config, "", blueprint->config);
    sn_dict_remove_under(config, SN_LORA_PREFIX); /* the adapters note these as they are added */
    sn_lora_opts lora = sn_lora_of_config(cx, blueprint->config);
    if (lora.rank != 0)
        sn_lora_build(cx, source, model, lora);
    return sn_scope_keep(cx, scope, model);
}

sn_module *sn_lm_outline(sn_ctx *cx, const sn_blueprint *blueprint)
{
    if (!blueprint || !sn_check_room(cx, blueprint->spec, SMALLEST_DTYPE))
        return NULL;
    return build(cx, sn_outline_source(), blueprint);
}

sn_module *sn_lm_build(sn_ctx *cx, const sn_blueprint *blueprint)
{
    if (!blueprint ||
        !sn_check_room(cx, blueprint->spec, blueprint->held ? SMALLEST_DTYPE : SN_F32))
        return NULL;
    sn_source source =
        blueprint->weights ? sn_stored_source(blueprint->weights) : sn_fresh_source();
    return build(cx, source, blueprint);
}
