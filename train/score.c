#include "train/score.h"

#include <math.h>

bool sn_check_loss(sn_ctx *cx, const char *what, const sn_module *model, sn_loss_fn *loss)
{
    return SN_GIVEN(cx, what, model) &&
           SN_CHECK(cx, loss || model->type.loss, SN_ERR_ARGUMENT,
                    "%s: the model has no loss of its own, so one must be given", what);
}

sn_tally sn_tally_new(sn_ctx *cx, sn_module *model, sn_loss_fn *loss, void *loss_state)
{
    sn_tally tally = {model, loss, loss_state, sn_dict_new(cx), 0};
    sn_dict_set_real(cx, tally.sums, "loss", 0);
    return tally;
}

void sn_add_sum(sn_ctx *cx, sn_dict *sums, const char *name, double value)
{
    sn_dict_set_real(cx, sums, name,
                     value + (sn_dict_kind(sums, name) ? sn_dict_real(cx, sums, name) : 0));
}

sn_tensor *sn_tally_add(sn_ctx *cx, sn_tally *tally, sn_samples samples, double *weight)
{
    sn_scope scope = sn_scope_open(cx);
    sn_dict *batch = sn_data_fetch(cx, samples.data, samples.indices, samples.count),
            *sums = sn_dict_new(cx);
    sn_module *model = tally->model;
    sn_tensor *loss = NULL;
    *weight = (double)samples.count;
    if (sn_ok(cx))
        loss = tally->loss ? tally->loss(cx, tally->loss_state, model, batch, weight, sums)
                           : model->type.loss(cx, model->state, model, batch, weight, sums);
    if (SN_FLOAT(cx, "loss", loss) && sn_check_magnitude(cx, "loss", "its weight", *weight) &&
        SN_CHECK(cx, sn_tensor_count(loss) == 1, SN_ERR_SHAPE,
                 "loss: it is %s, but must be one sum over the batch", SN_SHOW(loss->shape))) {
        sn_dict_set_real(cx, sums, "loss", sn_item(cx, loss));
        for (int64_t i = 0; i < sn_dict_count(sums) && *weight > 0; i++)
            sn_add_sum(cx, tally->sums, sn_dict_name(sums, i),
                       sn_dict_real(cx, sums, sn_dict_name(sums, i)));
        tally->weight += *weight;
    }
    return sn_scope_keep(cx, scope, loss);
}

sn_dict *sn_tally_means(sn_ctx *cx, const sn_tally *tally, double if_empty)
{
    sn_dict *means = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(tally->sums); i++) {
        const char *name = sn_dict_name(tally->sums, i);
        sn_dict_set_real(cx, means, name,
                         tally->weight > 0 ? sn_dict_real(cx, tally->sums, name) / tally->weight
                                           : if_empty);
    }
    if (sn_ok(cx) && !tally->loss && tally->model->type.derive)
        tally->model->type.derive(cx, tally->model->state, means);
    return means;
}

static void score_evenly(sn_ctx *cx, sn_tally *tally, sn_data *data, int64_t samples, int64_t batch)
{
    int64_t length = sn_data_length(data), *indices = sn_array(cx, batch, sizeof *indices);
    int64_t next = 0, carry = 0; /* sample i is i * length / samples, without the overflow */
    sn_scope scope = sn_scope_open(cx);
    for (int64_t done = 0; done < samples && sn_ok(cx); done += batch) {
        int64_t count = sn_imin(batch, samples - done);
        for (int64_t i = 0; i < count; i++) {
            indices[i] = next;
            next += (length + carry) / samples;
            carry = (length + carry) % samples;
        }
        if (done / batch % sn_ranks(cx, SN_GROUP_DATA) != sn_rank(cx, SN_GROUP_DATA))
            continue;
        sn_samples rest = {data, indices, count, 0};
        sn_sort_samples(cx, rest);
        for (double weight; rest.count > 0; sn_scope_close(cx, scope))
            sn_tally_add(cx, tally, sn_next_pass(&rest), &weight);
    }
}

sn_dict *sn_evaluate_sized(sn_ctx *cx, sn_module *model, sn_data *data,
                           const sn_evaluate_opts *opts, size_t size)
{
    const char *what = "evaluate";
    sn_evaluate_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !sn_check_loss(cx, what, model, o.loss) ||
        !SN_GIVEN(cx, what, data) || !sn_check_range(cx, what, "batch", o.batch, 0, INT64_MAX) ||
        !sn_check_range(cx, what, "samples", o.samples, 0, INT64_MAX))
        return sn_agree(cx), NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_tally tally = sn_tally_new(cx, model, o.loss, o.loss_state);
    int64_t samples = sn_imin(sn_data_length(data), sn_int_or(o.samples, INT64_MAX));
    bool recording = sn_set_recording(cx, false), training = sn_set_training(cx, false);
    score_evenly(cx, &tally, data, samples, sn_imin(samples, sn_int_or(o.batch, 8)));
    sn_set_recording(cx, recording);
    sn_set_training(cx, training);

    sn_tally_reduce(cx, &tally);
    sn_dict *results = sn_tally_means(cx, &tally, NAN);
    sn_dict_set_real(cx, results, "weight", tally.weight);
    sn_agree(cx);
    return sn_scope_keep(cx, scope, results);
}
