/* Scoring data without gradients or dropout. */
#include <sennit/autograd.h>
#include <sennit/parallel.h>

#include "base/context.h"
#include "data/records.h"
#include "train/score.h"

#include <math.h>

/* Yields i * length / samples for i = 0, 1, 2..., without the product that could overflow. */
typedef struct even_spacing {
    int64_t length;
    int64_t samples;
    int64_t next;
    int64_t remainder;
} even_spacing;

static int64_t next_index(even_spacing *spacing)
{
    int64_t index = spacing->next;
    int64_t distance = spacing->length + spacing->remainder;
    spacing->next += distance / spacing->samples;
    spacing->remainder = distance % spacing->samples;
    return index;
}

/* `all` counts the samples of the whole evaluation. */
static void score_batch(sn_ctx *cx, sn_scorer *scorer, sn_samples batch, int64_t all)
{
    sn_scope scope = sn_scope_open(cx);
    sn_sort_samples(cx, batch);
    while (batch.count > 0) {
        sn_samples pass = sn_next_pass(&batch, sn_packs_rows(scorer));
        sn_place_pass(cx, pass.first, pass.count, all);
        double weight;
        sn_score(cx, scorer, pass, &weight);
        sn_scope_close(cx, scope);
    }
}

/* Scores that many evenly spaced samples. The data ranks take the batches in turn. */
static void score_evenly(sn_ctx *cx, sn_scorer *scorer, sn_data *data, int64_t samples,
                         const sn_evaluate_opts *opts)
{
    int64_t batch_size = sn_imin(samples, sn_int_or(opts->batch, SN_DEFAULT_BATCH));
    even_spacing spacing = {.length = sn_data_length(data), .samples = samples};
    int64_t *indices = sn_array(cx, batch_size, sizeof *indices);
    for (int64_t done = 0; done < samples && sn_ok(cx); done += batch_size) {
        int64_t count = sn_imin(batch_size, samples - done);
        for (int64_t i = 0; i < count; i++)
            indices[i] = next_index(&spacing);
        int64_t its_rank = done / batch_size % sn_ranks(cx, SN_GROUP_DATA);
        sn_samples batch = {.data = data, .indices = indices, .count = count, .first = done};
        if (its_rank == sn_rank(cx, SN_GROUP_DATA))
            score_batch(cx, scorer, batch, samples);
        if (opts->on_progress && sn_ok(cx))
            opts->on_progress(cx, opts->progress_state, (double)(done + count) / (double)samples);
    }
}

sn_dict *sn_evaluate_sized(sn_ctx *cx, sn_module *model, sn_data *data,
                           const sn_evaluate_opts *opts, size_t size)
{
    const char *what = "evaluate";
    sn_evaluate_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !sn_check_loss(cx, what, model, o.loss) ||
        !SN_GIVEN(cx, what, data) || !sn_check_range(cx, what, "batch", o.batch, 0, INT64_MAX) ||
        !sn_check_range(cx, what, "samples", o.samples, 0, INT64_MAX)) {
        sn_agree(cx);
        return NULL;
    }
    int64_t samples = sn_imin(sn_data_length(data), sn_int_or(o.samples, INT64_MAX));

    sn_scope scope = sn_scope_open(cx);
    sn_scorer scorer = sn_scorer_new(cx, model, o.loss, o.loss_state);
    bool was_recording = sn_set_recording(cx, false);
    bool was_training = sn_set_training(cx, false);
    sn_pulse_listener outer = cx->pulse;
    if (o.on_progress)
        cx->pulse = (sn_pulse_listener){.hear = o.on_progress, .state = o.progress_state};
    score_evenly(cx, &scorer, data, samples, &o);
    cx->pulse = outer;
    sn_set_recording(cx, was_recording);
    sn_set_training(cx, was_training);

    sn_reduce_scores(cx, &scorer);
    sn_dict *results = sn_scorer_means(cx, &scorer, NAN);
    sn_dict_set_real(cx, results, "weight", scorer.weight);
    if (sn_dict_kind(scorer.sums, SN_SCORED_RECORDS)) /* a count, and no mean */
        sn_dict_set_real(cx, results, SN_SCORED_RECORDS,
                         sn_dict_real(cx, scorer.sums, SN_SCORED_RECORDS));
    sn_agree(cx);
    return sn_scope_keep(cx, scope, results);
}
