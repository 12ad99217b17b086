/* One update of the weights: the samples, the forward and backward passes, and the optimizer. */
#include "train/trainer.h"

#include "base/os.h"
#include "base/shuffle.h"
#include "train/clip.h"

#include <math.h>

/* The random sequences that the trainer takes from the seed. */
enum {
    SHUFFLE_STREAM = 1,
    STEP_STREAM = 2,
};

static uint64_t random_key(const sn_ctx *cx, uint64_t stream, int64_t number)
{
    return sn_hash(sn_hash(cx->seed, stream), (uint64_t)number);
}

/* The whole batch, over all ranks, with the longest sample first. */
static sn_samples samples_of_step(sn_ctx *cx, const sn_trainer *t)
{
    int64_t length = sn_data_length(t->opts.data);
    int64_t step_in_epoch = (t->step - 1) % sn_trainer_progress(t, SN_PROGRESS_STEPS_PER_EPOCH);
    int64_t first = step_in_epoch * t->opts.batch;
    int64_t count = sn_imin(t->opts.batch, length - first);
    int64_t *indices = sn_array(cx, count, sizeof *indices);
    if (!indices)
        return (sn_samples){.data = t->opts.data};

    uint64_t key = random_key(cx, SHUFFLE_STREAM, sn_trainer_progress(t, SN_PROGRESS_EPOCH));
    for (int64_t i = 0; i < count; i++)
        indices[i] = t->opts.ordered ? first + i : sn_shuffled(key, first + i, length);
    sn_samples all = {.data = t->opts.data, .indices = indices, .count = count};
    sn_sort_samples(cx, all);
    return all;
}

/* The gradients of a step, while its passes add to them.
 *
 * The mean loss is the sum over the batch's whole weight, which is known only at the end. So a
 * rank's first pass gives it an estimate, which is exact unless the samples' weights differ. */
typedef struct accumulation {
    sn_scorer *scorer;
    uint64_t random;
    int64_t batch_size; /* over all ranks */
    double loss_scale;
    double estimated_weight; /* 0 until a pass has scored something */
} accumulation;

static void forward_and_backward(sn_ctx *cx, accumulation *sum, sn_samples pass)
{
    sn_scope scope = sn_scope_open(cx);
    cx->mode = (sn_mode){.random = sum->random, .first_sample = pass.first, .training = true};
    double weight;
    sn_tensor *loss = sn_score(cx, sum->scorer, pass, &weight);
    if (sum->estimated_weight == 0)
        sum->estimated_weight = weight * (double)sum->batch_size / (double)pass.count;
    if (loss && weight > 0) {
        sn_tensor *seed = sn_full(cx, loss->shape, sum->loss_scale / sum->estimated_weight);
        sn_backward(cx, loss, &(sn_backward_opts){.seed = seed});
    }
    sn_scope_close(cx, scope);
}

/* Leaves the gradients of the step's mean loss, on every rank. */
static void accumulate_grads(sn_ctx *cx, sn_trainer *t, sn_scorer *scorer)
{
    sn_samples all = samples_of_step(cx, t);
    sn_samples own = sn_shard_samples(all, sn_rank(cx, SN_GROUP_DATA), sn_ranks(cx, SN_GROUP_DATA));
    accumulation sum = {
        .scorer = scorer,
        .random = random_key(cx, STEP_STREAM, t->step),
        .batch_size = all.count,
        .loss_scale = sn_real_or(t->opts.loss_scale, 1),
    };
    int64_t micro_batches = sn_imin(t->opts.accumulate, own.count);
    for (int64_t i = 0; i < micro_batches; i++) {
        sn_samples rest = sn_shard_samples(own, i, micro_batches);
        while (rest.count > 0 && sn_ok(cx)) {
            sn_samples pass = sn_next_pass(&rest, sn_packs_rows(scorer));
            sn_place_pass(cx, pass.first - own.first, pass.count, own.count);
            forward_and_backward(cx, &sum, pass);
        }
    }

    sn_reduce_scores(cx, scorer);
    if (scorer->weight > 0) /* from the estimate to the true weight, and without the loss scale */
        sn_scale_grads(cx, t->params, sum.estimated_weight / scorer->weight / sum.loss_scale);
    sn_reduce_grads(cx, t->params);
}

/* accumulate_grads(), noting the most memory that it holds beyond the gradients. */
static void find_grads(sn_ctx *cx, sn_trainer *t, sn_scorer *scorer)
{
    sn_module_clear_grads(t->opts.model);
    int64_t resting_bytes = cx->pool.live - cx->pool.gradients;
    cx->pool.peak_without_gradients = resting_bytes;
    sn_watch watch;
    sn_begin_watch(cx, &watch, t, "train");
    cx->multiplies_in_bf16 = t->precision == SN_PRECISION_BF16;
    accumulate_grads(cx, t, scorer);
    cx->multiplies_in_bf16 = false;
    sn_end_watch(cx, &watch);
    int64_t activation_bytes = cx->pool.peak_without_gradients - resting_bytes;
    t->peak_activation_bytes = sn_imax(t->peak_activation_bytes, activation_bytes);
}

/* If a gradient has been refused already, a loss that is not finite is named as its cause. */
static void check_loss_is_finite(sn_ctx *cx, double loss)
{
    if (isfinite(loss))
        return;
    if (sn_error(cx) == SN_ERR_NUMERIC)
        sn_error_within(cx, "the loss is not finite");
    else
        sn_fail(cx, SN_ERR_NUMERIC, "the loss is not finite");
}

/* The logging comes first, because nothing may fail between the update and its being counted. */
static void update_weights(sn_ctx *cx, sn_trainer *t, const sn_dict *results, double loss)
{
    const sn_trainer_opts *o = &t->opts;
    SN_HOLD(t->grad_norms, sn_grad_norms(cx, t->params));
    double norm = sn_joint_norm(cx, t->grad_norms);
    check_loss_is_finite(cx, loss);
    double rate_factor = sn_schedule_factor(o->schedule, t->step - 1, o->steps);
    sn_check_magnitude(cx, "schedule", "its factor", rate_factor);

    sn_log_results(cx, t, "train", results);
    sn_trainer_log(cx, t, "train/lr", o->optim->rate * rate_factor);
    sn_trainer_log(cx, t, "train/grad_norm", norm);
    sn_trainer_log(cx, t, "epoch", (double)sn_trainer_progress(t, SN_PROGRESS_EPOCH));

    double grad_scale = o->clip > 0 ? sn_clip_factor(norm, o->clip) : 1;
    sn_optim_update(cx, o->optim, rate_factor, grad_scale, SN_GROUP_WORLD);
    if (sn_ok(cx))
        t->stepping = false;
}

sn_dict *sn_take_step(sn_ctx *cx, sn_trainer *t)
{
    double began = sn_seconds();
    sn_scorer scorer = sn_scorer_new(cx, t->opts.model, t->opts.loss, t->opts.loss_state);
    find_grads(cx, t, &scorer);
    sn_dict *results = sn_scorer_means(cx, &scorer, 0);
    double loss = sn_dict_real(cx, results, "loss");
    t->step_loss = scorer.weight > 0 ? loss : NAN;
    double seconds = sn_seconds() - began;

    sn_emit(cx, t, SN_EVENT_GRADIENTS, NULL, NULL); /* the callbacks' time is not the step's */

    began = sn_seconds();
    update_weights(cx, t, results, loss);
    seconds += sn_seconds() - began;
    bool counts_tokens = sn_dict_kind(scorer.sums, SN_TOKEN_COUNT) != SN_KIND_ABSENT;
    double tokens = counts_tokens ? sn_dict_real(cx, scorer.sums, SN_TOKEN_COUNT) : scorer.weight;
    sn_trainer_log(cx, t, SN_TIMING_METRIC, tokens / seconds);
    return results;
}
