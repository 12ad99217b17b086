#include "models/sample.h"

#include "base/common.h"
#include "base/hash.h"

#include <math.h>

bool sn_check_sampling(sn_ctx *cx, const sn_generate_opts *o)
{
    return sn_check_magnitude(cx, "generate", "temperature", o->temperature) &&
           sn_check_range(cx, "generate", "top_k", o->top_k, 0, INT64_MAX) &&
           SN_CHECK(cx, o->top_p >= 0 && o->top_p <= 1, SN_ERR_ARGUMENT,
                    "generate: top_p is %g, but must be between 0 and 1", o->top_p) &&
           SN_CHECK(cx, !o->greedy || (o->temperature == 0 && o->top_k == 0 && o->top_p == 0),
                    SN_ERR_ARGUMENT,
                    "generate: greedy leaves nothing for temperature, top_k and top_p to do");
}

typedef struct candidate {
    float weight;
    int32_t id;
} candidate;

static bool is_likelier(candidate a, candidate b)
{
    return a.weight > b.weight || (a.weight == b.weight && a.id < b.id);
}

static void sift_down(candidate *heap, int64_t count, int64_t i)
{
    candidate moved = heap[i];
    for (int64_t child; (child = 2 * i + 1) < count; i = child) {
        child += child + 1 < count && is_likelier(heap[child + 1], heap[child]);
        if (!is_likelier(heap[child], moved))
            break;
        heap[i] = heap[child];
    }
    heap[i] = moved;
}

/* Moves the likeliest to the end of the array, one by one, until there are `most` of them or they
 * weigh `enough`. Returns how many, and their weight in `total`. */
static int64_t take_likeliest(candidate *all, int64_t count, int64_t most, double enough,
                              double *total)
{
    for (int64_t i = count / 2 - 1; i >= 0; i--)
        sift_down(all, count, i);
    int64_t left = count;
    for (*total = 0; left > 0 && count - left < most && *total < enough; sift_down(all, left, 0)) {
        candidate top = all[0];
        all[0] = all[--left];
        all[left] = top;
        *total += top.weight;
    }
    return count - left;
}

int32_t sn_sample(sn_ctx *cx, const float *logits, int64_t count, const sn_generate_opts *o,
                  uint64_t random)
{
    int32_t best = 0;
    for (int32_t i = 0; i < count && sn_ok(cx); i++) {
        if (!(logits[i] < INFINITY))
            sn_fail(cx, SN_ERR_NUMERIC, "generate: the model gave a logit of %g", logits[i]);
        best = logits[i] > logits[best] ? i : best;
    }
    candidate *all = o->greedy ? NULL : sn_array(cx, count, sizeof *all);
    if (!all)
        return best;

    double total = 0, temperature = sn_real_or(o->temperature, 1);
    for (int32_t i = 0; i < count; i++) {
        all[i] = (candidate){expf((float)((logits[i] - logits[best]) / temperature)), i};
        total += all[i].weight;
    }
    const candidate *end = all + count;
    if (o->top_k > 0)
        all += count - take_likeliest(all, count, o->top_k, INFINITY, &total);
    if (o->top_p > 0)
        all += (end - all) - take_likeliest(all, end - all, INT64_MAX, o->top_p * total, &total);

    double left = total * sn_unit_interval(random);
    for (; all < end; all++)
        if ((left -= all->weight) < 0)
            return all->id;
    return best; /* rounding left a sliver */
}
