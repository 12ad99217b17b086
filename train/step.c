/* One update of the weights. */
#include "base/os.h"
#include "base/shuffle.h"
#include "train/trainer.h"

#include <math.h>

/* The random sequences that the trainer takes from the seed. */
enum {
    SHUFFLES = 1,
    STEPS
};

static sn_samples samples_of_step(sn_ctx *cx, const sn_trainer *t)
{
    int64_t length = sn_data_length(t->opts.data),
            epoch = sn_trainer_progress(t, SN_PROGRESS_EPOCH);
    int64_t first =
        (t->step - 1) % sn_trainer_progress(t, SN_PROGRESS_STEPS_PER_EPOCH) * t->opts.batch;
    int64_t count = sn_imin(t->opts.batch, length - first),
            *indices = sn_array(cx, count, sizeof *indices);
    uint64_t key = sn_hash(sn_hash(cx->seed, SHUFFLES), (uint64_t)epoch);
    sn_samples all = {t->opts.data, indices, indices ? count : 0, 0};
    for (int64_t i = 0; i < all.count; i++)
        indices[i] = t->opts.ordered ? first + i : sn_shuffled(key, first + i, length);
    sn_sort_samples(cx, all);
    return all;
}

/* Leaves the gradient of the step's mean loss. The whole weight is known only at the end, so a
 * rank's first pass gives it an estimate, which is exact unless the samples' weights differ. */
static void accumulate(sn_ctx *cx, sn_trainer *t, sn_tally *tally)
{
    sn_samples all = samples_of_step(cx, t),
               own = sn_share_of(all, sn_rank(cx, SN_GROUP_DATA), sn_ranks(cx, SN_GROUP_DATA));
    double estimate = 0, scale = sn_real_or(t->opts.loss_scale, 1);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t part = 0, parts = sn_imin(t->opts.accumulate, own.count); part < parts; part++)
        for (sn_samples rest = sn_share_of(own, part, parts); rest.count > 0 && sn_ok(cx);) {
            sn_samples pass = sn_next_pass(&rest);
            cx->mode = (sn_mode){.random = sn_hash(sn_hash(cx->seed, STEPS), (uint64_t)t->step),
                                 .first_sample = pass.first,
                                 .training = true};
            double weight;
            sn_tensor *loss = sn_tally_add(cx, tally, pass, &weight);
            if (estimate == 0)
                estimate = weight * (double)all.count / (double)pass.count;
            if (loss && weight > 0)
                sn_backward(
                    cx, loss,
                    &(sn_backward_opts){.seed = sn_full(cx, loss->shape, scale / estimate)});
            sn_scope_close(cx, scope);
        }
    sn_tally_reduce(cx, tally);
    if (tally->weight > 0)
        sn_scale_grads(cx, t->params, estimate / tally->weight / scale);
    sn_reduce_grads(cx, t->params);
}

sn_dict *sn_take_step(sn_ctx *cx, sn_trainer *t)
{
    const sn_trainer_opts *o = &t->opts;
    double began = sn_seconds();
    sn_module_clear_grads(o->model);
    int64_t resting = cx->pool.peak_without_gradients = cx->pool.live - cx->pool.gradients;
    sn_tally tally = sn_tally_new(cx, o->model, o->loss, o->loss_state);
    accumulate(cx, t, &tally);
    t->peak_activation_bytes =
        sn_imax(t->peak_activation_bytes, cx->pool.peak_without_gradients - resting);
    sn_dict *results = sn_tally_means(cx, &tally, 0);
    double loss = sn_dict_real(cx, results, "loss"), seconds = sn_seconds() - began;
    sn_emit(cx, t, SN_EVENT_GRADIENTS, NULL, NULL);

    began = sn_seconds();
    SN_HOLD(t->grad_norms, sn_grad_norms(cx, t->params));
    double norm = sn_joint_norm(cx, t->grad_norms),
           factor = sn_schedule_factor(o->schedule, t->step - 1, o->steps);
    if (!isfinite(loss) && sn_error(cx) == SN_ERR_NUMERIC)
        sn_error_within(cx, "the loss is not finite");
    if (!isfinite(loss))
        sn_fail(cx, SN_ERR_NUMERIC, "the loss is not finite");
    sn_check_magnitude(cx, "schedule", "its factor", factor);
    sn_log_results(cx, t, "train", results);
    sn_trainer_log(cx, t, "train/lr", o->optim->rate * factor);
    sn_trainer_log(cx, t, "train/grad_norm", norm);
    sn_trainer_log(cx, t, "epoch", (double)sn_trainer_progress(t, SN_PROGRESS_EPOCH));
    sn_optim_update(cx, o->optim, factor, o->clip > 0 ? sn_clip_factor(norm, o->clip) : 1,
                    SN_GROUP_WORLD);
    t->stepping = !sn_ok(cx);
    sn_trainer_log(cx, t, SN_TIMING_METRIC, tally.weight / (seconds + sn_seconds() - began));
    return results;
}
