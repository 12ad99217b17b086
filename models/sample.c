/* Sampling: the repetition penalty, then temperature, top-k, top-p and min-p. */
#include "models/sample.h"

#include "base/common.h"
#include "base/hash.h"
#include "base/heap.h"

#include <math.h>
#include <string.h>

bool sn_shapes_sampling(const sn_generate_opts *opts)
{
    return opts->temperature != 0 || opts->top_k != 0 || opts->top_p != 0 || opts->min_p != 0;
}

static void check_probability(sn_ctx *cx, const char *name, double value)
{
    bool is_probability = value >= 0 && value <= 1;
    if (!is_probability)
        sn_fail(cx, SN_ERR_ARGUMENT, "generate: %s is %g, but must be between 0 and 1", name,
                value);
}

bool sn_check_sampling(sn_ctx *cx, const sn_generate_opts *opts)
{
    sn_check_magnitude(cx, "generate", "temperature", opts->temperature);
    sn_check_range(cx, "generate", "top_k", opts->top_k, 0, INT64_MAX);
    check_probability(cx, "top_p", opts->top_p);
    check_probability(cx, "min_p", opts->min_p);
    sn_check_magnitude(cx, "generate", "repetition_penalty", opts->repetition_penalty);
    for (const char *const *stop = opts->stop; stop && *stop; stop++)
        if (**stop == '\0')
            sn_fail(cx, SN_ERR_ARGUMENT, "generate: a stop string is empty");
    if (opts->greedy && sn_shapes_sampling(opts))
        sn_fail(cx, SN_ERR_ARGUMENT,
                "generate: greedy leaves nothing for temperature, top_k, top_p and min_p to do");
    return sn_ok(cx);
}

const float *sn_penalised(sn_ctx *cx, const float *logits, int64_t count, const int32_t *ids,
                          int64_t id_count, double penalty)
{
    float *copy = sn_array(cx, count, sizeof *copy);
    if (!copy)
        return logits;
    memcpy(copy, logits, (size_t)count * sizeof *copy);
    for (int64_t i = 0; i < id_count; i++) {
        if (ids[i] < 0 || ids[i] >= count)
            continue;
        float logit = logits[ids[i]];
        copy[ids[i]] = logit > 0 ? logit / (float)penalty : logit * (float)penalty;
    }
    return copy;
}

typedef struct candidate {
    float weight; /* its probability, not normalised */
    int32_t id;
} candidate;

typedef struct candidates {
    candidate *at;
    int64_t count;
    double weight; /* of them all */
} candidates;

static bool is_likelier(const void *first, const void *second)
{
    const candidate *a = first;
    const candidate *b = second;
    if (a->weight != b->weight)
        return a->weight > b->weight;
    return a->id < b->id;
}

static const sn_heap_type by_likelihood = {.size = sizeof(candidate), .precedes = is_likelier};

/* The likeliest, until there are `max_count` of them or they weigh `enough`. Each goes from the
 * heap into the place that this frees, so they end up at the end of the array. */
static candidates keep_likeliest(candidates all, int64_t max_count, double enough)
{
    sn_heap_make(by_likelihood, all.at, all.count);
    int64_t in_heap = all.count;
    candidates kept = {.at = all.at + all.count};
    while (in_heap > 0 && kept.count < max_count && kept.weight < enough) {
        candidate likeliest;
        sn_heap_pop(by_likelihood, all.at, &in_heap, &likeliest);
        kept.at--;
        kept.at[0] = likeliest;
        kept.count++;
        kept.weight += likeliest.weight;
    }
    return kept;
}

/* The likeliest has the weight 1. */
static candidates keep_from_weight(candidates all, double least)
{
    candidates kept = {.at = all.at};
    for (int64_t i = 0; i < all.count; i++) {
        if (all.at[i].weight < least)
            continue;
        kept.at[kept.count] = all.at[i];
        kept.count++;
        kept.weight += all.at[i].weight;
    }
    return kept;
}

/* The first of the largest. */
static int32_t argmax(sn_ctx *cx, const float *logits, int64_t count)
{
    int32_t best = 0;
    for (int32_t id = 0; id < count; id++) {
        if (isnan(logits[id]) || logits[id] == INFINITY) {
            sn_fail(cx, SN_ERR_NUMERIC, "generate: the model gave a logit of %g", logits[id]);
            return 0;
        }
        if (logits[id] > logits[best])
            best = id;
    }
    return best;
}

int32_t sn_sample(sn_ctx *cx, const float *logits, int64_t count, const sn_generate_opts *opts,
                  uint64_t random)
{
    if (!sn_ok(cx))
        return 0;
    int32_t best = argmax(cx, logits, count);
    if (opts->greedy)
        return best;
    candidates pool = {.at = sn_array(cx, count, sizeof(candidate)), .count = count};
    if (!pool.at)
        return 0;

    double temperature = sn_real_or(opts->temperature, 1);
    for (int32_t id = 0; id < count; id++) {
        float weight = expf((float)((logits[id] - logits[best]) / temperature));
        pool.at[id] = (candidate){.weight = weight, .id = id};
        pool.weight += weight;
    }
    if (opts->top_k > 0)
        pool = keep_likeliest(pool, opts->top_k, INFINITY);
    if (opts->top_p > 0)
        pool = keep_likeliest(pool, INT64_MAX, opts->top_p * pool.weight);
    if (opts->min_p > 0)
        pool = keep_from_weight(pool, opts->min_p);

    double left = pool.weight * sn_unit_interval(random);
    for (int64_t i = 0; i < pool.count; i++) {
        left -= pool.at[i].weight;
        if (left < 0)
            return pool.at[i].id;
    }
    return best; /* rounding left a sliver */
}
