/* A classifier is a body, a pooling, perhaps a pooler, and a matrix to the classes. As in
 * transformers, an encoder pools its first token and a causal model its last. */
#include "models/classifier.h"

#include <sennit/classify.h>

#include "models/states.h"

#include <stdlib.h>

#define DEVIATION 0.02
#define CONFUSED \
    SN_COUNT_PREFIX "confused." /* before a true class, a dot, and the one that was said */

/* Building. They are no linear layers, so that LoRA and --weights leave them whole. */

static sn_affine add_affine(sn_ctx *cx, sn_source source, sn_module *model, const char *name,
                            sn_dims shape, bool has_bias)
{
    sn_module *holder = sn_module_new(cx, model, name, NULL, NULL);
    if (!holder)
        return (sn_affine){0};
    holder->trains_beside_lora = true;
    sn_affine made = {.weight = sn_weight_from(cx, source, holder, shape, DEVIATION, SN_UNSHARDED)};
    if (has_bias)
        made.bias =
            sn_param_from(cx, source, holder, "bias", SN_DIMS(shape.at[0]), (sn_param_opts){0});
    return made;
}

void sn_build_classifier(sn_ctx *cx, sn_source source, sn_module *model)
{
    sn_lm *lm = model->state;
    const sn_head_spec *head = &lm->spec->head;
    int64_t width = lm->body.width;
    source.fills_gaps = true;
    if (head->pooler != SN_NO_POOLER && (head->classes > 0 || head->keeps_pooler))
        lm->pooler = add_affine(cx, source, model, "pooler", SN_DIMS(width, width), true);
    if (head->classes > 0)
        lm->classifier = add_affine(cx, source, model, "classifier", SN_DIMS(head->classes, width),
                                    head->class_bias);
}

/* Pooling */

static int64_t *lengths_of(sn_ctx *cx, const sn_tensor *ids, sn_tensor *mask)
{
    const char *what = "pooling";
    if (mask &&
        (!SN_SHAPED(cx, what, mask, SN_I32, ids->shape) || !sn_check_right_padded(cx, what, mask)))
        return NULL;
    mask = sn_packed(cx, mask);
    int64_t length = ids->shape.at[1];
    int64_t *lengths = sn_array(cx, ids->shape.at[0], sizeof *lengths);
    for (int64_t row = 0; lengths && row < ids->shape.at[0]; row++) {
        for (int64_t t = 0; t < length; t++)
            if (!mask || ((const int32_t *)mask->data)[row * length + t] != 0)
                lengths[row]++;
        if (lengths[row] == 0)
            return SN_REFUSE(cx, SN_ERR_SHAPE, "%s: row %" PRId64 " has no token", what, row);
    }
    return lengths;
}

static sn_tensor *pooled_places(sn_ctx *cx, sn_padded_rows rows, sn_pooling pooling)
{
    int64_t length = rows.ids->shape.at[1];
    sn_tensor *places = sn_empty(cx, SN_I32, SN_DIMS(sn_tensor_count(rows.ids)));
    int64_t count = 0;
    for (int64_t row = 0; places && row < rows.ids->shape.at[0]; row++) {
        int64_t first = pooling == SN_POOL_LAST ? rows.lengths[row] - 1 : 0;
        int64_t end = pooling == SN_POOL_FIRST ? 1 : rows.lengths[row];
        for (int64_t t = first; t < end; t++) {
            ((int32_t *)places->data)[count] = (int32_t)(row * length + t);
            count++;
        }
    }
    return sn_view_slice(cx, places, 0, 0, count, 1);
}

/* states: [the sum of the lengths, width] */
static sn_tensor *reduce_rows(sn_ctx *cx, sn_tensor *states, sn_padded_rows rows,
                              sn_pooling pooling)
{
    int64_t count = rows.ids->shape.at[0];
    sn_tensor **vectors = sn_array(cx, count, sizeof(sn_tensor *));
    int64_t first = 0;
    for (int64_t row = 0; vectors && row < count; row++) {
        sn_tensor *own = sn_slice(cx, states, 0, first, first + rows.lengths[row], 1);
        vectors[row] = pooling == SN_POOL_MAX ? sn_max(cx, own, SN_DIMS(0), false)
                                              : sn_mean(cx, own, SN_DIMS(0), false);
        first += rows.lengths[row];
    }
    return sn_stack(cx, (sn_tensors){.count = count, .at = vectors}, 0);
}

sn_tensor *sn_pooled_states(sn_ctx *cx, const sn_lm *lm, sn_tensor *ids,
                            const sn_forward_opts *opts, sn_pooling pooling)
{
    int64_t size = sn_tensor_count(ids);
    if (!SN_GIVEN(cx, "pooling", ids) ||
        !SN_CHECK(cx, ids->dtype == SN_I32 && ids->shape.rank == 2 && size > 0 && size <= INT32_MAX,
                  SN_ERR_SHAPE, "the input is %s %s, but must be i32 [B,T]",
                  sn_dtype_name(ids->dtype), SN_SHOW(ids->shape)) ||
        !SN_CHECK(cx, !opts->cache, SN_ERR_UNSUPPORTED, "a classifier has no KV cache"))
        return NULL;
    sn_padded_rows rows = {.ids = ids, .lengths = lengths_of(cx, ids, opts->mask)};
    if (sn_dict_kind(opts->extras, SN_TOKEN_TYPES)) {
        rows.segments = sn_dict_tensor(cx, opts->extras, SN_TOKEN_TYPES);
        (void)SN_SHAPED(cx, "pooling", rows.segments, SN_I32, ids->shape);
    }
    if (!rows.lengths || !sn_ok(cx))
        return NULL;
    rows.wanted = pooled_places(cx, rows, pooling);
    sn_tensor *states = sn_states_at(cx, lm, rows);
    bool takes_one_token = pooling == SN_POOL_FIRST || pooling == SN_POOL_LAST;
    return takes_one_token ? states : reduce_rows(cx, states, rows, pooling);
}

sn_tensor *sn_class_logits(sn_ctx *cx, const sn_lm *lm, sn_tensor *ids, const sn_forward_opts *opts)
{
    const sn_head_spec *head = &lm->spec->head;
    sn_pooling pooling = sn_is_causal(&lm->spec->body) ? SN_POOL_LAST : SN_POOL_FIRST;
    sn_tensor *x = sn_pooled_states(cx, lm, ids, opts, pooling); /* [B, width] */
    if (head->pooler != SN_NO_POOLER) {
        x = sn_linear(cx, x, lm->pooler.weight, lm->pooler.bias, NULL);
        x = head->pooler == SN_TANH_POOLER ? sn_tanh(cx, x) : sn_relu(cx, x);
    }
    x = sn_dropout(cx, x, head->class_dropout);
    return sn_linear(cx, x, lm->classifier.weight, lm->classifier.bias, NULL);
}

/* The loss and the metrics */

sn_forward_opts sn_opts_of_batch(sn_ctx *cx, const sn_dict *batch)
{
    sn_forward_opts opts = {.extras = sn_dict_new(cx)};
    if (sn_dict_kind(batch, "mask"))
        opts.mask = sn_dict_tensor(cx, batch, "mask");
    if (sn_dict_kind(batch, SN_TOKEN_TYPES))
        sn_dict_set_tensor(cx, opts.extras, SN_TOKEN_TYPES,
                           sn_dict_tensor(cx, batch, SN_TOKEN_TYPES));
    return opts;
}

static void count_confusions(sn_ctx *cx, sn_tensor *logits, sn_tensor *targets, sn_dict *sums)
{
    const sn_tensor *said = sn_argmax(cx, logits, SN_DIMS(1), false);
    targets = sn_packed(cx, targets);
    for (int64_t i = 0; i < sn_tensor_count(targets) && sn_ok(cx); i++) {
        int32_t target = ((const int32_t *)targets->data)[i];
        if (target == SN_IGNORE)
            continue;
        const char *key = sn_format(cx, CONFUSED "%" PRId32 ".%" PRId32, target,
                                    ((const int32_t *)said->data)[i]);
        double before = sn_dict_kind(sums, key) ? sn_dict_real(cx, sums, key) : 0;
        sn_dict_set_real(cx, sums, key, before + 1);
    }
}

sn_tensor *sn_classifier_loss(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                              double *weight, sn_dict *sums)
{
    (void)state;
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *inputs = sn_dict_tensor(cx, batch, "inputs");
    sn_tensor *targets = sn_dict_tensor(cx, batch, "targets");
    sn_forward_opts opts = sn_opts_of_batch(cx, batch);
    sn_tensor *logits = sn_forward(cx, model, inputs, &opts);
    int64_t scored = 0;
    int64_t correct = 0;
    sn_loss_opts summed = {.reduction = SN_REDUCE_SUM, .scored = &scored, .correct = &correct};
    sn_tensor *loss = sn_cross_entropy(cx, logits, targets, &summed);

    *weight = (double)scored;
    sn_dict_set_real(cx, sums, "accuracy", (double)correct);
    double tokens = (double)sn_tensor_count(inputs);
    if (opts.mask)
        tokens = sn_item(cx, sn_sum(cx, sn_cast(cx, opts.mask, SN_F32), SN_ALL_AXES, false));
    sn_dict_set_real(cx, sums, SN_TOKEN_COUNT, tokens);
    if (!cx->mode.training)
        count_confusions(cx, logits, targets, sums);
    return sn_scope_keep(cx, scope, loss);
}

/* The mean F1 of the classes that occur or were said. counts: [true class, said class] */
static double macro_f1(const double *counts, int64_t classes)
{
    double total = 0;
    int64_t present = 0;
    for (int64_t own = 0; own < classes; own++) {
        double true_and_said = 0;
        for (int64_t other = 0; other < classes; other++)
            true_and_said += counts[own * classes + other] + counts[other * classes + own];
        if (true_and_said > 0) {
            total += 2 * counts[own * classes + own] / true_and_said;
            present++;
        }
    }
    return total / (double)present;
}

void sn_classifier_derive(sn_ctx *cx, void *state, sn_dict *means)
{
    const sn_lm *lm = state;
    int64_t classes = lm->spec->head.classes;
    const sn_dict *cells = sn_dict_under(cx, means, CONFUSED);
    sn_dict_remove_under(means, SN_COUNT_PREFIX);
    if (sn_dict_count(cells) == 0)
        return;
    sn_tensor *confusion = sn_tensor_new(cx, SN_F64, SN_DIMS(classes, classes), NULL);
    if (!confusion)
        return;
    double *counts = confusion->data;
    for (int64_t i = 0; i < sn_dict_count(cells); i++) {
        const char *name = sn_dict_name(cells, i);
        char *dot;
        int64_t target = strtoll(name, &dot, 10);
        counts[target * classes + strtoll(dot + 1, NULL, 10)] = sn_dict_real(cx, cells, name);
    }
    sn_dict_set_real(cx, means, "macro_f1", macro_f1(counts, classes));
    sn_dict_set_tensor(cx, means, SN_CONFUSION, confusion);
}
