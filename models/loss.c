/* A language model's loss and metrics. */
#include "models/loss.h"

#include "autograd/stream.h"
#include "data/records.h"
#include "nn/kv_cache.h"

#include <math.h>

/* One batch, and the counts of what has been scored of it. An object. */
typedef struct scoring {
    sn_module *model;
    sn_tensor *inputs;    /* i32 [B, T] */
    sn_tensor *targets;   /* i32 [B, T], or SN_IGNORE */
    sn_row_counts rows[]; /* [B] */
} scoring;

static void destroy_scoring(void *object)
{
    scoring *job = object;
    sn_release(job->model);
    sn_release(job->inputs);
    sn_release(job->targets);
}

static scoring *new_scoring(sn_ctx *cx, sn_module *model, const sn_dict *batch)
{
    sn_tensor *inputs = sn_dict_tensor(cx, batch, "inputs");
    sn_tensor *targets = sn_dict_tensor(cx, batch, "targets");
    if (!sn_ok(cx)) {
        sn_error_within(cx, "the batch of a language model");
        return NULL;
    }
    size_t row_bytes = (size_t)sn_tensor_dim(targets, 0) * sizeof(sn_row_counts);
    scoring *job = sn_alloc(cx, sizeof *job + row_bytes, destroy_scoring);
    if (!job)
        return NULL;
    job->model = sn_retain(model);
    job->inputs = sn_retain(inputs);
    job->targets = sn_retain(targets);
    return job;
}

/* The loss of some positions. The fused head never holds all their logits at once. `rows`, unless
 * it is NULL, counts each row's targets. */
static sn_tensor *loss_of(sn_ctx *cx, const sn_lm *lm, sn_tensor *inputs, sn_tensor *targets,
                          const sn_forward_opts *opts, sn_row_counts *rows)
{
    sn_tensor *hidden = sn_body_forward(cx, &lm->body, inputs, opts); /* [B, T, width] */
    hidden = sn_forward(cx, lm->norm, hidden, NULL);
    return sn_summed_head_loss(cx, hidden, lm->head, lm->bias, targets, rows);
}

/* Streaming */

static sn_tensor *segment_of(sn_ctx *cx, sn_tensor *ids, const sn_segment *segment)
{
    return sn_slice(cx, ids, 1, segment->first, segment->first + segment->length, 1);
}

static sn_tensor *segment_loss(sn_ctx *cx, void *object, const sn_segment *segment)
{
    scoring *job = object;
    const sn_lm *lm = job->model->state;
    sn_tensor *inputs = segment_of(cx, job->inputs, segment);
    sn_tensor *targets = segment_of(cx, job->targets, segment);
    sn_forward_opts opts = {.cache = sn_segment_cache(cx, segment, lm->body.blocks)};
    if (!sn_ok(cx))
        return NULL;
    return loss_of(cx, lm, inputs, targets, &opts, segment->is_repeat ? NULL : job->rows);
}

static sn_tensor *streamed_loss(sn_ctx *cx, scoring *job)
{
    const sn_lm *lm = job->model->state;
    const sn_dict *params = sn_module_params(cx, job->model);
    sn_tensor **list = sn_array(cx, sn_dict_count(params), sizeof(sn_tensor *));
    if (!list || !sn_check_layers_can_stream(cx, job->model) ||
        !sn_check_body_input(cx, &lm->body, job->inputs) ||
        !SN_SHAPED(cx, "loss", job->targets, SN_I32, job->inputs->shape))
        return NULL;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        list[i] = sn_dict_tensor_at(params, i);
    sn_stream stream = {
        .length = sn_tensor_dim(job->inputs, 1),
        .segment_length = lm->segment,
        .layers = lm->spec->layer_count,
        .params = {.count = sn_dict_count(params), .at = list},
        .loss = segment_loss,
        .object = job,
    };
    return sn_streamed_loss(cx, &stream);
}

/* Training streams when it is told to. Scoring also does where the model has no limit on its
 * length, since nothing is gained by holding more than a segment. */
static bool should_stream(const sn_ctx *cx, const scoring *job)
{
    const sn_lm *lm = job->model->state;
    const sn_tensor *inputs = job->inputs;
    if (inputs->dtype != SN_I32 || sn_tensor_dim(inputs, 1) <= lm->segment)
        return false;
    if (job->model->activations == SN_MEMORY_STREAM)
        return true;
    return !cx->recording && lm->body.max_length == 0 && sn_is_streamable(lm);
}

/* Metrics */

/* A record in which nothing is scored is neither right nor wrong. */
static void add_record_sums(sn_ctx *cx, const scoring *job, sn_dict *sums)
{
    int64_t records = 0;
    int64_t exact = 0;
    for (int64_t row = 0; row < sn_tensor_dim(job->targets, 0); row++) {
        sn_row_counts counts = job->rows[row];
        if (counts.scored == 0)
            continue;
        records++;
        if (counts.correct == counts.scored)
            exact++;
    }
    sn_dict_set_real(cx, sums, SN_SCORED_RECORDS, (double)records);
    sn_dict_set_real(cx, sums, "exact_match", (double)exact);
}

sn_tensor *sn_lm_batch_loss(sn_ctx *cx, void *state, sn_module *model, sn_dict *batch,
                            double *weight, sn_dict *sums)
{
    sn_scope scope = sn_scope_open(cx);
    scoring *job = new_scoring(cx, model, batch);
    if (!job)
        return NULL;
    sn_tensor *loss = should_stream(cx, job)
                          ? streamed_loss(cx, job)
                          : loss_of(cx, state, job->inputs, job->targets, NULL, job->rows);

    sn_row_counts total = {0};
    for (int64_t row = 0; row < sn_tensor_dim(job->targets, 0); row++) {
        total.scored += job->rows[row].scored;
        total.correct += job->rows[row].correct;
    }
    *weight = (double)total.scored;
    sn_dict_set_real(cx, sums, "accuracy", (double)total.correct);
    if (sn_dict_kind(batch, SN_WHOLE_RECORDS) && !cx->mode.training)
        add_record_sums(cx, job, sums);
    return sn_scope_keep(cx, scope, loss);
}

sn_tensor *sn_lm_loss(sn_ctx *cx, sn_module *model, sn_tensor *inputs, sn_tensor *targets)
{
    const char *what = "loss";
    if (!sn_as_lm(cx, model) || !SN_GIVEN(cx, what, inputs) || !SN_GIVEN(cx, what, targets))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_dict *batch = sn_dict_new(cx);
    sn_dict_set_tensor(cx, batch, "inputs", inputs);
    sn_dict_set_tensor(cx, batch, "targets", targets);
    double scored = 0;
    sn_tensor *sum = sn_lm_batch_loss(cx, model->state, model, batch, &scored, sn_dict_new(cx));
    return sn_scope_keep(cx, scope, sn_scale(cx, sum, 1 / fmax(scored, 1)));
}

void sn_lm_derive(sn_ctx *cx, void *state, sn_dict *means)
{
    (void)state;
    sn_dict_set_real(cx, means, "perplexity", exp(sn_dict_real(cx, means, "loss")));
    if (!sn_dict_kind(means, SN_SCORED_RECORDS))
        return;

    /* Both were divided by the number of tokens, like every sum. */
    double records = sn_dict_real(cx, means, SN_SCORED_RECORDS);
    sn_dict_set_real(cx, means, "exact_match", sn_dict_real(cx, means, "exact_match") / records);
}
