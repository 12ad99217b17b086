/* A language model's loss and metrics. */
#include "models/loss.h"

#include "autograd/stream.h"
#include "data/records.h"
#include "models/states.h"
#include "nn/kv_cache.h"
#include "nn/token_rows.h"

#include <math.h>

#define MIN_TRIMMED_POSITIONS 256
#define MIN_SAVING_DIVISOR \
    32 /* if fewer positions than one in so many lack a target, all are run */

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

/* The loss of final states [B, T, width]. The fused head never holds all their logits at once.
 * `rows`, unless it is NULL, counts each row's targets. */
static sn_tensor *head_loss(sn_ctx *cx, const sn_lm *lm, sn_tensor *states, sn_tensor *targets,
                            sn_row_counts *rows)
{
    sn_head_terms head = {.weight = lm->head, .bias = lm->bias};
    const sn_token_rows *trained = sn_token_rows_of(lm->head_table);
    if (trained) {
        head.deltas = sn_logit_deltas(cx, trained, lm->head, states);
        head.delta_classes = trained->ids;
    }
    return sn_summed_head_loss(cx, states, head, targets, rows);
}

static sn_tensor *loss_of(sn_ctx *cx, const sn_lm *lm, sn_tensor *inputs, sn_tensor *targets,
                          const sn_forward_opts *opts, sn_row_counts *rows)
{
    sn_tensor *hidden = sn_body_forward(cx, &lm->body, inputs, opts); /* [B, T, width] */
    return head_loss(cx, lm, sn_final_norm(cx, lm, hidden), targets, rows);
}

/* Records, of which only a part is scored */

static bool are_ids(const scoring *job)
{
    return job->inputs->dtype == SN_I32 && job->targets->dtype == SN_I32 &&
           job->inputs->shape.rank == 2 && sn_same_dims(job->inputs->shape, job->targets->shape);
}

/* The places b T + t that have a target, as i32 [S]. lengths: [B], zeros, get each row's positions
 * up to its last. targets: [B, T], contiguous */
static sn_tensor *scored_places(sn_ctx *cx, const sn_tensor *targets, int64_t *lengths)
{
    sn_tensor *places = sn_empty(cx, SN_I32, SN_DIMS(sn_tensor_count(targets)));
    if (!places)
        return NULL;
    int64_t length = targets->shape.at[1];
    int64_t count = 0;
    for (int32_t place = 0; place < sn_tensor_count(targets); place++) {
        if (((const int32_t *)targets->data)[place] == SN_IGNORE)
            continue;
        ((int32_t *)places->data)[count] = place;
        count++;
        lengths[place / length] = place % length + 1;
    }
    return sn_view_slice(cx, places, 0, 0, count, 1);
}

/* To the head, each scored token is a row of its own. */
static sn_tensor *loss_at(sn_ctx *cx, scoring *job, sn_padded_rows rows, const sn_tensor *targets)
{
    const sn_lm *lm = job->model->state;
    int64_t count = sn_tensor_count(rows.wanted);
    sn_tensor *own_targets = sn_empty(cx, SN_I32, SN_DIMS(count, 1));
    sn_row_counts *counts = sn_array(cx, count, sizeof *counts);
    if (!counts || !rows.wanted)
        return NULL;
    const int32_t *places = rows.wanted->data;
    for (int64_t i = 0; i < count; i++)
        ((int32_t *)own_targets->data)[i] = ((const int32_t *)targets->data)[places[i]];

    sn_tensor *states =
        sn_reshape(cx, sn_states_at(cx, lm, rows), SN_DIMS(count, 1, lm->body.width));
    sn_tensor *loss = head_loss(cx, lm, states, own_targets, counts);
    for (int64_t i = 0; i < count; i++) {
        sn_row_counts *row = &job->rows[places[i] / targets->shape.at[1]];
        row->scored += counts[i].scored;
        row->correct += counts[i].correct;
    }
    return loss;
}

static sn_tensor *batch_loss(sn_ctx *cx, scoring *job)
{
    const sn_lm *lm = job->model->state;
    int64_t size = sn_tensor_count(job->targets);
    if (!are_ids(job) || size > INT32_MAX)
        return loss_of(cx, lm, job->inputs, job->targets, NULL, job->rows);
    const sn_tensor *targets = sn_checked_index(cx, "head_loss", "the vocabulary", job->targets,
                                                lm->body.embedding.vocab, &(int32_t){SN_IGNORE});
    int64_t *lengths = sn_array(cx, job->targets->shape.at[0], sizeof *lengths);
    if (!sn_ok(cx))
        return NULL;
    sn_padded_rows rows = {
        .ids = job->inputs, .lengths = lengths, .wanted = scored_places(cx, targets, lengths)};
    int64_t scored = sn_tensor_count(rows.wanted);
    if (scored == 0 || size - scored <= size / MIN_SAVING_DIVISOR)
        return loss_of(cx, lm, job->inputs, job->targets, NULL, job->rows);
    return loss_at(cx, job, rows, targets);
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
    sn_row_counts *rows = segment->is_repeat ? NULL : job->rows;
    sn_tensor *loss = loss_of(cx, lm, inputs, targets, &opts, rows);
    if (sn_error(cx) == SN_ERR_RANGE) {
        char place[64];
        sn_print(place, sizeof place, "the segment from position %" PRId64, segment->first);
        sn_error_within(cx, place);
    }
    return loss;
}

static sn_tensors params_and_ids(sn_ctx *cx, const scoring *job)
{
    const sn_dict *params = sn_module_params(cx, job->model);
    int64_t count = sn_dict_count(params);
    sn_tensor **list = sn_array(cx, count + 2, sizeof(sn_tensor *));
    if (!list)
        return (sn_tensors){0};
    for (int64_t i = 0; i < count; i++)
        list[i] = sn_dict_tensor_at(params, i);
    list[count] = job->inputs;
    list[count + 1] = job->targets;
    return (sn_tensors){.count = count + 2, .at = list};
}

static sn_tensor *streamed_loss(sn_ctx *cx, scoring *job)
{
    const sn_lm *lm = job->model->state;
    const sn_tensor *targets = job->targets;
    if (!sn_check_layers_can_stream(cx, job->model) ||
        !sn_check_body_input(cx, &lm->body, job->inputs) ||
        !SN_SHAPED(cx, "loss", targets, SN_I32, job->inputs->shape))
        return NULL;
    sn_stream stream = {
        .length = sn_tensor_dim(job->inputs, 1),
        .segment_length = lm->segment,
        .layers = lm->spec->layer_count,
        .inputs = params_and_ids(cx, job),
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

/* A model that is told to stream reports its progress even where one segment holds the batch. */
static sn_tensor *whole_loss(sn_ctx *cx, scoring *job)
{
    sn_tensor *loss = batch_loss(cx, job);
    if (job->model->activations == SN_MEMORY_STREAM)
        sn_pulse(cx, cx->recording ? 0.5 : 1);
    return loss;
}

/* Padding */

/* The positions up to the last that has a target in any row, and at least 1. targets: [B, T] */
static int64_t scored_length(sn_ctx *cx, sn_tensor *targets)
{
    const sn_tensor *packed = sn_packed(cx, targets);
    if (!packed)
        return 1;
    const int32_t *ids = packed->data;
    int64_t length = packed->shape.at[1];
    int64_t scored = 1;
    for (int64_t row = 0; row < packed->shape.at[0]; row++)
        for (int64_t t = scored; t < length; t++)
            if (ids[row * length + t] != SN_IGNORE)
                scored = t + 1;
    return scored;
}

/* A file's last window may be nearly all padding, which a causal model need not score. */
static void trim_padding(sn_ctx *cx, scoring *job)
{
    const sn_lm *lm = job->model->state;
    if (!are_ids(job) || cx->recording || sn_module_has_added_layer(lm->body.blocks))
        return;
    int64_t length = scored_length(cx, job->targets);
    if (job->targets->shape.at[1] - length < MIN_TRIMMED_POSITIONS)
        return;
    sn_tensor *inputs = sn_slice(cx, job->inputs, 1, 0, length, 1);
    sn_tensor *targets = sn_slice(cx, job->targets, 1, 0, length, 1);
    if (!targets)
        return;
    SN_HOLD(job->inputs, inputs);
    SN_HOLD(job->targets, targets);
}

/* Metrics */

/* A record that lost some of its answer, or has none, is neither right nor wrong. is_whole: [B] */
static void add_record_sums(sn_ctx *cx, const scoring *job, const sn_tensor *is_whole,
                            sn_dict *sums)
{
    if (!sn_ok(cx))
        return;
    int64_t records = 0;
    int64_t exact = 0;
    for (int64_t row = 0; row < sn_tensor_dim(job->targets, 0); row++) {
        sn_row_counts counts = job->rows[row];
        if (counts.scored == 0 || sn_load(is_whole->dtype, is_whole->data, row) == 0)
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
    (void)state;
    sn_scope scope = sn_scope_open(cx);
    scoring *job = new_scoring(cx, model, batch);
    if (!job)
        return NULL;
    trim_padding(cx, job);
    sn_tensor *loss = should_stream(cx, job) ? streamed_loss(cx, job) : whole_loss(cx, job);

    sn_row_counts total = {0};
    for (int64_t row = 0; row < sn_tensor_dim(job->targets, 0); row++) {
        total.scored += job->rows[row].scored;
        total.correct += job->rows[row].correct;
    }
    *weight = (double)total.scored;
    sn_dict_set_real(cx, sums, "accuracy", (double)total.correct);
    if (sn_dict_kind(batch, SN_WHOLE_RECORDS) && !cx->mode.training)
        add_record_sums(cx, job, sn_dict_tensor(cx, batch, SN_WHOLE_RECORDS), sums);
    return sn_scope_keep(cx, scope, loss);
}

sn_tensor *sn_lm_loss(sn_ctx *cx, sn_module *model, sn_tensor *inputs, sn_tensor *targets)
{
    const char *what = "loss";
    if (!sn_as_lm(cx, model) || !sn_check_predicts_tokens(cx, model) ||
        !SN_GIVEN(cx, what, inputs) || !SN_GIVEN(cx, what, targets))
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
