/* What the causality probe gives a module, and at which positions it looks. */
#include "nn/causality/probe.h"

#include "base/hash.h"

#include <string.h>

/* A longer input is probed at a sample of its positions. */
#define PROBE_ALL_UP_TO 512
#define SAMPLED_POSITIONS 64
#define FIRST_BORDERS 4
#define MAX_BORDERS 32
#define ASSUMED_CHUNK 64 /* for a model without a window */

/* Both sides of the first few chunk borders, and of evenly spaced ones after them. */
static bool is_at_border(const sn_probe *probe, int64_t position)
{
    int64_t chunk = sn_int_or(probe->window, ASSUMED_CHUNK);
    int64_t spacing = chunk;
    if (position >= FIRST_BORDERS * chunk)
        spacing *= sn_ceil_div(probe->length / chunk + 1, MAX_BORDERS);
    return position % spacing == 0 || (position + 1) % spacing == 0;
}

bool sn_is_probed(const sn_probe *probe, int64_t position)
{
    if (probe->length <= PROBE_ALL_UP_TO || is_at_border(probe, position))
        return true;
    return sn_hash(probe->seed, (uint64_t)position) % (uint64_t)probe->length < SAMPLED_POSITIONS;
}

static int64_t draw_below(sn_ctx *cx, int64_t limit)
{
    return (int64_t)(sn_draw_key(cx) % (uint64_t)limit);
}

static char *token_at(const sn_tensor *x, int64_t token, int64_t token_bytes)
{
    return (char *)x->data + token * token_bytes;
}

/* The example's rows, again and again until there are enough. */
static sn_tensor *rows_of_example(sn_ctx *cx, const sn_tensor *example, int64_t rows)
{
    sn_tensor *x = sn_empty(cx, example->dtype, sn_with_axis(example->shape, 0, rows));
    int64_t own_rows = example->shape.at[0];
    int64_t row_bytes = sn_bytes_of(example) / own_rows;
    for (int64_t row = 0; x && row < rows; row++)
        memcpy(token_at(x, row, row_bytes), token_at(example, row % own_rows, row_bytes),
               (size_t)row_bytes);
    return x;
}

sn_tensor *sn_draw_input(sn_ctx *cx, const sn_probe *probe, int64_t rows)
{
    if (probe->example)
        return rows_of_example(cx, probe->example, rows);
    if (probe->vocab > 0)
        return sn_randint(cx, SN_DIMS(rows, probe->length), probe->vocab);
    return sn_normal(cx, SN_DIMS(rows, probe->length, probe->width), 1);
}

/* Each token becomes another of the example's, so that the module gets only values that it takes.
 */
static sn_tensor *other_tokens_of_example(sn_ctx *cx, const sn_probe *probe, const sn_tensor *base)
{
    const int most_tries = 16;
    const sn_tensor *example = probe->example;
    int64_t choices = example->shape.at[0] * probe->length;
    int64_t token_bytes = sn_bytes_of(example) / choices;
    sn_tensor *other = sn_empty(cx, base->dtype, base->shape);
    for (int64_t token = 0; other && token < base->shape.at[0] * probe->length; token++) {
        char *target = token_at(other, token, token_bytes);
        for (int tries = 0; tries < most_tries; tries++) {
            int64_t chosen = draw_below(cx, choices);
            memcpy(target, token_at(example, chosen, token_bytes), (size_t)token_bytes);
            if (memcmp(target, token_at(base, token, token_bytes), (size_t)token_bytes) != 0)
                break;
        }
    }
    return other;
}

static sn_tensor *other_ids(sn_ctx *cx, int64_t vocab, sn_tensor *base)
{
    sn_tensor *other = sn_randint(cx, base->shape, sn_imax(vocab - 1, 1));
    if (!other)
        return NULL;
    const int32_t *old_ids = base->data;
    int32_t *ids = other->data;
    for (int64_t i = 0; i < sn_tensor_count(other); i++)
        ids[i] = (int32_t)(((int64_t)old_ids[i] + 1 + ids[i]) % vocab);
    return other;
}

/* Every value gets the other sign, so that whatever is saturated or compared with zero flips. */
static sn_tensor *other_noise(sn_ctx *cx, sn_tensor *base)
{
    sn_tensor *other = sn_normal(cx, base->shape, 1);
    for (int64_t i = 0; other && i < sn_tensor_count(other); i++) {
        float *value = sn_floats(other) + i;
        if (*value * sn_floats(base)[i] > 0)
            *value = -*value;
    }
    return other;
}

sn_tensor *sn_draw_other_input(sn_ctx *cx, const sn_probe *probe, sn_tensor *base)
{
    if (!sn_ok(cx))
        return NULL;
    if (probe->example)
        return other_tokens_of_example(cx, probe, base);
    return probe->vocab > 0 ? other_ids(cx, probe->vocab, base) : other_noise(cx, base);
}

sn_tensor *sn_splice(sn_ctx *cx, sn_tensor *base, sn_tensor *other, sn_tokens taken,
                     int64_t all_tokens)
{
    if (!sn_ok(cx))
        return NULL;
    const sn_tensor *source = sn_packed(cx, other);
    sn_tensor *spliced = sn_copy_as(cx, base, base->dtype);
    if (!spliced)
        return NULL;
    int64_t token_bytes = sn_bytes_of(spliced) / all_tokens;
    memcpy(token_at(spliced, taken.first, token_bytes), token_at(source, taken.first, token_bytes),
           (size_t)((taken.end - taken.first) * token_bytes));
    return spliced;
}
