/* Random tensors. Each element is a hash of a key and its index, so threads change nothing. */
#include "base/hash.h"
#include "base/workers.h"
#include "tensor/tensor.h"

#include <math.h>

#define DRAWS_PER_TASK 4096

typedef struct draw_job {
    void *values;
    uint64_t key;
    double offset, scale;

    /* A shard holds `run` elements of each `period` of the whole tensor, from `first` on. */
    int64_t first;
    int64_t run; /* 0 if the tensor is no shard */
    int64_t period;
} draw_job;

/* Where an element lies in the whole tensor. */
static uint64_t whole_index(const draw_job *draw, int64_t index)
{
    if (draw->run == 0)
        return (uint64_t)index;
    int64_t run_start = index / draw->run * draw->period + draw->first;
    return (uint64_t)(run_start + index % draw->run);
}

static double uniform_at(const draw_job *draw, int64_t index)
{
    return draw->offset +
           draw->scale * sn_unit_interval(sn_hash(draw->key, whole_index(draw, index)));
}

static void draw_uniform(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const draw_job *draw = job;
    for (int64_t i = begin; i < end; i++)
        ((float *)draw->values)[i] = (float)uniform_at(draw, i);
}

static void draw_integers(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const draw_job *draw = job;
    for (int64_t i = begin; i < end; i++)
        ((int32_t *)draw->values)[i] = (int32_t)uniform_at(draw, i);
}

/* Box and Muller's transform gives elements 2n and 2n + 1 from hash n. */
static void draw_normal(const void *job, int64_t begin, int64_t end, float *scratch)
{
    (void)scratch;
    const draw_job *draw = job;
    float pair[2] = {0};
    uint64_t drawn = UINT64_MAX;
    for (int64_t i = begin; i < end; i++) {
        uint64_t index = whole_index(draw, i);
        if (index / 2 != drawn) {
            drawn = index / 2;
            uint64_t bits = sn_hash(draw->key, drawn);
            float above_zero = ((float)(bits >> 32) + 0.5f) * 0x1p-32f;
            float radius = (float)draw->scale * sqrtf(-2 * logf(above_zero));
            float angle = (float)(uint32_t)bits * (float)(2 * M_PI * 0x1p-32);
            pair[0] = radius * cosf(angle);
            pair[1] = radius * sinf(angle);
        }
        ((float *)draw->values)[i] = pair[index % 2];
    }
}

static sn_tensor *fill(sn_ctx *cx, sn_tensor *t, sn_task *task, uint64_t key, double offset,
                       double scale)
{
    draw_job draw = {.values = sn_floats(t), .key = key, .offset = offset, .scale = scale};
    if (t && t->shard.whole) {
        int64_t inner = sn_product(t->shape, t->shard.axis + 1, t->shape.rank);
        draw.first = t->shard.first * inner;
        draw.run = t->shape.at[t->shard.axis] * inner;
        draw.period = t->shard.whole * inner;
    }
    sn_parallel(cx, task, &draw, sn_tensor_count(t), DRAWS_PER_TASK, 0);
    return sn_ok(cx) ? t : NULL;
}

void sn_fill_uniform(sn_ctx *cx, sn_tensor *t, uint64_t key, double low, double high)
{
    fill(cx, t, draw_uniform, key, low, high - low);
}

void sn_fill_normal(sn_ctx *cx, sn_tensor *t, uint64_t key, double deviation)
{
    fill(cx, t, draw_normal, key, 0, deviation);
}

/* The micro-batches of a step draw the same keys, for dropout's sake, but must not get one noise.
 */
static uint64_t next_key(sn_ctx *cx)
{
    return sn_hash(sn_draw_key(cx), (uint64_t)cx->mode.first_sample);
}

sn_tensor *sn_uniform(sn_ctx *cx, sn_dims shape, double low, double high)
{
    if (!sn_check_magnitude(cx, "uniform", "high - low", high - low))
        return NULL;
    return fill(cx, sn_empty(cx, SN_F32, shape), draw_uniform, next_key(cx), low, high - low);
}

sn_tensor *sn_normal(sn_ctx *cx, sn_dims shape, double deviation)
{
    if (!sn_check_magnitude(cx, "normal", "deviation", deviation))
        return NULL;
    return fill(cx, sn_empty(cx, SN_F32, shape), draw_normal, next_key(cx), 0, deviation);
}

sn_tensor *sn_randint(sn_ctx *cx, sn_dims shape, int64_t limit)
{
    if (!sn_check_range(cx, "randint", "limit", limit, 1, INT32_MAX))
        return NULL;
    return fill(cx, sn_empty(cx, SN_I32, shape), draw_integers, next_key(cx), 0, (double)limit);
}
