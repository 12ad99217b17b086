/* Running a module for the causality probe, and telling a change of its output from rounding. */
#include "nn/causality/probe.h"

#include "base/hash.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_COPIED_WEIGHT 16384 /* elements */

/* A module may keep running statistics in a frozen parameter. A large one that is called "weight"
 * is a frozen matrix, and too costly to copy. */
static bool may_be_buffer(const char *path, const sn_tensor *param)
{
    bool is_matrix = sn_ends_with(path, "weight") && sn_tensor_count(param) > MAX_COPIED_WEIGHT;
    return !sn_is_tracked(param) && !is_matrix;
}

void sn_copy_buffers(sn_ctx *cx, sn_probe *probe)
{
    const sn_dict *params = sn_module_params(cx, probe->module);
    probe->buffers = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        const char *path = sn_dict_name(params, i);
        if (may_be_buffer(path, param))
            sn_dict_set_tensor(cx, probe->buffers, path, sn_clone(cx, param));
    }
}

static void restore_buffers(sn_ctx *cx, const sn_probe *probe)
{
    for (int64_t i = 0; i < sn_dict_count(probe->buffers) && sn_ok(cx); i++) {
        sn_tensor *copy = sn_dict_tensor_at(probe->buffers, i);
        sn_tensor *param = sn_module_param(cx, probe->module, sn_dict_name(probe->buffers, i));
        if (param && memcmp(param->data, copy->data, (size_t)sn_bytes_of(copy)) != 0)
            sn_assign(cx, param, copy);
    }
}

static void check_output(sn_ctx *cx, const sn_tensor *x, const sn_tensor *y)
{
    if (!y)
        return;
    if (sn_tensor_dim(y, 1) != x->shape.at[1])
        sn_fail(cx, SN_ERR_SHAPE,
                "causality: %" PRId64 " positions went in, but axis 1 of the output has %" PRId64,
                x->shape.at[1], sn_tensor_dim(y, 1));
    else if (y->shape.at[0] != x->shape.at[0])
        sn_fail(cx, SN_ERR_SHAPE,
                "causality: %" PRId64 " rows went in, but axis 0 of the output has %" PRId64,
                x->shape.at[0], y->shape.at[0]);
}

static void advise_on_input(sn_ctx *cx, const sn_tensor *x)
{
    char advice[256];
    sn_print(advice, sizeof advice,
             "the causality probe gave the model %s %s, which its options width, vocab, input and "
             "length choose",
             sn_dtype_name(x->dtype), SN_SHOW(x->shape));
    sn_error_advise(cx, advice);
}

sn_tensor *sn_run_probed(sn_ctx *cx, const sn_probe *probe, sn_module *module, sn_tensor *x,
                         const sn_forward_opts *opts, sn_mode mode)
{
    if (!sn_ok(cx))
        return NULL;
    sn_mode callers_mode = cx->mode;
    cx->mode = mode;
    sn_tensor *y = sn_forward(cx, module, x, opts);
    cx->mode = callers_mode;
    if (sn_error(cx) == SN_ERR_SHAPE)
        advise_on_input(cx, x);
    restore_buffers(cx, probe);
    check_output(cx, x, y);
    return sn_ok(cx) ? y : NULL;
}

/* Comparing */

typedef struct outputs {
    const float *a, *b; /* [tokens, channels] */
    int64_t tokens, channels;
} outputs;

static int compare_floats(const void *left, const void *right)
{
    float a = *(const float *)left;
    float b = *(const float *)right;
    if (a == b)
        return 0;
    return a < b ? -1 : 1;
}

static float finite_magnitude(float value)
{
    return isfinite(value) ? fabsf(value) : 0;
}

/* What a change is measured against, [channels]: a channel's largest magnitude at any token, since
 * rounding may come from all of them. One that is nearly zero takes the median channel's. */
static const float *channel_scales(sn_ctx *cx, outputs both)
{
    float *scales = sn_array(cx, both.channels, sizeof *scales);
    float *sorted = sn_array(cx, both.channels, sizeof *sorted);
    if (!sorted)
        return NULL;
    for (int64_t i = 0; i < both.tokens * both.channels; i++) {
        float *scale = &scales[i % both.channels];
        *scale = fmaxf(*scale, fmaxf(finite_magnitude(both.a[i]), finite_magnitude(both.b[i])));
    }
    memcpy(sorted, scales, (size_t)both.channels * sizeof *scales);
    qsort(sorted, (size_t)both.channels, sizeof *sorted, compare_floats);
    float median = sorted[(both.channels - 1) / 2];
    for (int64_t channel = 0; channel < both.channels; channel++)
        scales[channel] = fmaxf(scales[channel], median);
    return scales;
}

/* NaN tells nothing. An infinity that comes or goes counts as 1. */
static double change_of_token(outputs both, const float *scales, int64_t token)
{
    double largest = 0;
    for (int64_t channel = 0; channel < both.channels; channel++) {
        double a = both.a[token * both.channels + channel];
        double b = both.b[token * both.channels + channel];
        if (a == b || isnan(a) || isnan(b))
            continue;
        largest = fmax(largest, isinf(a - b) ? 1 : fabs(a - b) / scales[channel]);
    }
    return largest;
}

static sn_difference own_difference(sn_ctx *cx, outputs both, sn_tokens watched, double tolerance)
{
    const sn_difference none = {.token = SN_NO_TOKEN};
    int64_t first = watched.first * both.channels;
    size_t bytes = (size_t)((watched.end - watched.first) * both.channels) * sizeof(float);
    if (bytes == 0 || memcmp(both.a + first, both.b + first, bytes) == 0)
        return none;
    const float *scales = channel_scales(cx, both);
    for (int64_t token = watched.first; scales && token < watched.end; token++) {
        double change = change_of_token(both, scales, token);
        if (change > tolerance)
            return (sn_difference){.token = token, .size = change};
    }
    return none;
}

/* A tensor rank may hold only a shard of the channels. */
static sn_difference first_over_ranks(sn_ctx *cx, sn_difference own)
{
    const sn_difference *all = sn_all_gather(cx, SN_GROUP_TENSOR, &own, sizeof own);
    sn_difference first = {.token = SN_NO_TOKEN};
    for (int64_t rank = 0; all && rank < sn_ranks(cx, SN_GROUP_TENSOR); rank++) {
        bool is_earlier = first.token == SN_NO_TOKEN || all[rank].token < first.token;
        if (all[rank].token != SN_NO_TOKEN && is_earlier)
            first = all[rank];
    }
    return first;
}

static const float *floats_of(sn_ctx *cx, sn_tensor *t)
{
    if (!sn_ok(cx))
        return NULL;
    return sn_floats(t->dtype == SN_F32 ? sn_packed(cx, t) : sn_copy_as(cx, t, SN_F32));
}

sn_difference sn_compare_tokens(sn_ctx *cx, const sn_probe *probe, sn_tensor *a, sn_tensor *b,
                                sn_tokens watched, int64_t all_tokens)
{
    sn_scope scope = sn_scope_open(cx);
    if (sn_ok(cx) && !sn_same_dims(a->shape, b->shape))
        sn_fail(cx, SN_ERR_SHAPE, "causality: one input gave %s, and another of its shape %s",
                SN_SHOW(a->shape), SN_SHOW(b->shape));
    outputs both = {.a = floats_of(cx, a),
                    .b = floats_of(cx, b),
                    .tokens = all_tokens,
                    .channels = sn_tensor_count(a) / all_tokens};
    sn_difference difference = {.token = SN_NO_TOKEN};
    if (both.a && both.b)
        difference = own_difference(cx, both, watched, probe->tolerance);
    difference = first_over_ranks(cx, difference);
    sn_scope_close(cx, scope);
    return difference;
}
