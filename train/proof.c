/* Proving that a state of the run is fit to go on from. The step after it does that at no cost.
 * When no step follows, a validation or a forward pass has to. */
#include "train/trainer.h"

#include "base/hash.h"

#include <float.h>
#include <math.h>

/* A healthy loss is above the run's first by at most that one's magnitude, and this much more. */
#define HEALTHY_MARGIN 1

static sn_proof proof_by(const sn_trainer *t, double loss)
{
    if (isnan(loss))
        return SN_UNPROVED;
    if (isnan(t->first_loss))
        return SN_HEALTHY;
    double limit = t->first_loss + fabs(t->first_loss) + HEALTHY_MARGIN;
    return loss <= limit ? SN_HEALTHY : SN_RUNS;
}

void sn_prove_by_step(sn_ctx *cx, sn_trainer *t)
{
    if (isnan(t->first_loss))
        t->first_loss = t->step_loss;
    sn_record_proof(cx, t, t->step - 1, proof_by(t, t->step_loss));
}

/* Values */

/* The square of a larger weight is not finite. A norm then gives zeros, and the ruined model a loss
 * that looks like a fresh one's. */
#define MAX_WEIGHT 0x1p63f

/* values: [count]. The first that is NaN or beyond the limit in magnitude, or 0 if there is none.
 */
static float first_beyond(const float *values, int64_t count, float limit)
{
    for (int64_t i = 0; i < count; i++)
        if (isnan(values[i]) || fabsf(values[i]) > limit)
            return values[i];
    return 0;
}

static void check_tensor(sn_ctx *cx, const char *kind, const char *name, sn_tensor *tensor,
                         float limit)
{
    if (!tensor || tensor->dtype != SN_F32)
        return;
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *packed = sn_packed(cx, tensor);
    float value = packed ? first_beyond(sn_floats(packed), sn_tensor_count(packed), limit) : 0;
    if (!isfinite(value))
        sn_fail(cx, SN_ERR_NUMERIC, "%s %s is not finite", kind, name);
    else if (value != 0)
        sn_fail(cx, SN_ERR_NUMERIC, "%s %s has grown to %g", kind, name, (double)value);
    sn_scope_close(cx, scope);
}

void sn_check_state_is_finite(sn_ctx *cx, const sn_trainer *t)
{
    for (int64_t i = 0; i < sn_dict_count(t->params); i++) {
        sn_tensor *param = sn_dict_tensor_at(t->params, i);
        float limit = sn_is_tracked(param) ? MAX_WEIGHT : INFINITY; /* a frozen one may be a mask */
        check_tensor(cx, "the weight", sn_dict_name(t->params, i), param, limit);
    }
    const sn_dict *state = t->opts.optim->state;
    for (int64_t i = 0; i < sn_dict_count(state); i++)
        check_tensor(cx, "the optimizer's moment", sn_dict_name(state, i),
                     sn_dict_tensor_at(state, i), FLT_MAX);
    sn_agree(cx);
}

double sn_checked_loss(sn_ctx *cx, const sn_dict *scores, const char *metric)
{
    double loss = sn_dict_real(cx, scores, "loss");
    if (sn_dict_real(cx, scores, "weight") > 0 && !isfinite(loss))
        sn_fail(cx, SN_ERR_NUMERIC, "%s is not finite after the update", metric);
    return sn_ok(cx) ? loss : NAN;
}

/* The last state of a fit */

/* The mean loss of that many training samples, or NaN if that is interrupted. It leaves no trace in
 * the run. */
static double probe(sn_ctx *cx, sn_trainer *t, int64_t samples)
{
    sn_evaluate_opts how = sn_evaluation_of(t);
    how.samples = samples;
    sn_mode mode = cx->mode;
    cx->mode = (sn_mode){.random = sn_hash_text(cx->seed, "train")};
    sn_scope scope = sn_scope_open(cx);
    sn_watch watch;
    sn_begin_watch(cx, &watch, t, NULL);
    const sn_dict *scores = sn_evaluate(cx, t->opts.model, t->opts.data, &how);
    sn_end_watch(cx, &watch);
    double loss = sn_take_interrupt(cx, t) ? NAN : sn_checked_loss(cx, scores, "the loss");
    sn_scope_close(cx, scope);
    cx->mode = mode;
    return loss;
}

void sn_prove_final_state(sn_ctx *cx, sn_trainer *t)
{
    if (t->final.taken)
        return;
    double loss = t->val_loss;
    if (isnan(loss))
        loss = probe(cx, t, 1);

    /* Other data, or one sample, may just be harder. The first loss was that of a batch. */
    if (sn_any_rank(cx, proof_by(t, loss) != SN_HEALTHY))
        loss = probe(cx, t, t->opts.batch);
    t->final = (sn_final_proof){.taken = true, .proof = proof_by(t, loss), .loss = loss};
}
