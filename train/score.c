/* Running a loss on samples, and keeping the sums of what it reports. */
#include "train/score.h"

#include "tensor/tensor.h"

bool sn_check_loss(sn_ctx *cx, const char *what, const sn_module *model, sn_loss_fn *loss)
{
    return SN_GIVEN(cx, what, model) &&
           SN_CHECK(cx, loss || model->type.loss, SN_ERR_ARGUMENT,
                    "%s: the model has no loss of its own, so one must be given", what);
}

sn_scorer sn_scorer_new(sn_ctx *cx, sn_module *model, sn_loss_fn *loss, void *loss_state)
{
    sn_dict *sums = sn_dict_new(cx);
    sn_dict_set_real(cx, sums, "loss", 0);
    return (sn_scorer){.model = model, .loss = loss, .loss_state = loss_state, .sums = sums};
}

void sn_add_sum(sn_ctx *cx, sn_dict *sums, const char *name, double value)
{
    double before = sn_dict_kind(sums, name) ? sn_dict_real(cx, sums, name) : 0;
    sn_dict_set_real(cx, sums, name, value + before);
}

static sn_tensor *run_loss(sn_ctx *cx, const sn_scorer *scorer, sn_dict *batch, double *weight,
                           sn_dict *sums)
{
    if (!sn_ok(cx))
        return NULL;
    sn_module *model = scorer->model;
    if (scorer->loss)
        return scorer->loss(cx, scorer->loss_state, model, batch, weight, sums);
    return model->type.loss(cx, model->state, model, batch, weight, sums);
}

static bool check_result(sn_ctx *cx, const sn_tensor *loss, double weight)
{
    return SN_FLOAT(cx, "loss", loss) && sn_check_magnitude(cx, "loss", "its weight", weight) &&
           SN_CHECK(cx, sn_tensor_count(loss) == 1, SN_ERR_SHAPE,
                    "loss: it is %s, but must be one sum over the batch", SN_SHOW(loss->shape));
}

static void add_sums(sn_ctx *cx, sn_scorer *scorer, const sn_dict *sums, double weight)
{
    for (int64_t i = 0; i < sn_dict_count(sums); i++) {
        const char *name = sn_dict_name(sums, i);
        sn_add_sum(cx, scorer->sums, name, sn_dict_real(cx, sums, name));
    }
    scorer->weight += weight;
}

sn_tensor *sn_score(sn_ctx *cx, sn_scorer *scorer, sn_samples samples, double *weight)
{
    sn_scope scope = sn_scope_open(cx);
    sn_dict *batch = sn_data_fetch(cx, samples.data, samples.indices, samples.count);
    sn_dict *sums = sn_dict_new(cx);
    *weight = (double)samples.count;
    sn_tensor *loss = run_loss(cx, scorer, batch, weight, sums);
    if (check_result(cx, loss, *weight)) {
        sn_dict_set_real(cx, sums, "loss", sn_item(cx, loss));
        if (*weight > 0)
            add_sums(cx, scorer, sums, *weight);
    }
    return sn_scope_keep(cx, scope, loss);
}

sn_dict *sn_scorer_means(sn_ctx *cx, const sn_scorer *scorer, double if_empty)
{
    sn_dict *means = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(scorer->sums); i++) {
        const char *name = sn_dict_name(scorer->sums, i);
        double sum = sn_dict_real(cx, scorer->sums, name);
        double mean = scorer->weight > 0 ? sum / scorer->weight : if_empty;
        sn_dict_set_real(cx, means, name, sn_starts_with(name, SN_COUNT_PREFIX) ? sum : mean);
    }
    const sn_module *model = scorer->model;
    if (sn_ok(cx) && !scorer->loss && model->type.derive)
        model->type.derive(cx, model->state, means);
    return means;
}
