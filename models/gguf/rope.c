/* Llama 3's scaling of RoPE, as the divisor of each pair's frequency.
 *
 * A pair that turns t times in the original length keeps the share k of its frequency, which rises
 * in a line from 0 at slow_turns to 1 at fast_turns:  1 / divisor = k + (1 - k) / factor. */
#include "models/gguf/gguf.h"

#include <math.h>

#define ORIGINAL_SEQ 8192 /* Llama 3's. Any other gives the same, with other numbers of turns. */
#define TOLERANCE 1e-5
#define ROUND_TURNS 1e-3

static double frequency_of(const sn_settings *settings, sn_rope_scaling scaling, int64_t pair)
{
    sn_rotary_args args = {
        .channels = settings->rotary, .base = settings->rotary_base, .scaling = scaling};
    return sn_rotary_frequency(&args, pair);
}

static double divisor_of(const sn_settings *settings, sn_rope_scaling scaling, int64_t pair)
{
    return frequency_of(settings, (sn_rope_scaling){0}, pair) /
           frequency_of(settings, scaling, pair);
}

sn_tensor *sn_rope_divisors(sn_ctx *cx, const sn_settings *settings)
{
    int64_t pairs = settings->rotary / 2;
    sn_tensor *divisors = sn_empty(cx, SN_F32, SN_DIMS(pairs));
    for (int64_t pair = 0; divisors && pair < pairs; pair++)
        sn_floats(divisors)[pair] = (float)divisor_of(settings, settings->rotary_scaling, pair);
    return divisors;
}

static bool gives(const sn_settings *settings, sn_rope_scaling scaling, const float *divisors)
{
    for (int64_t pair = 0; pair < settings->rotary / 2; pair++) {
        bool is_near = fabs(divisor_of(settings, scaling, pair) / divisors[pair] - 1) <= TOLERANCE;
        if (!is_near)
            return false;
    }
    return true;
}

static double turns_of(const sn_settings *settings, int64_t pair)
{
    return frequency_of(settings, (sn_rope_scaling){0}, pair) * ORIGINAL_SEQ / (2 * M_PI);
}

static double share_kept(double divisor, double factor)
{
    return (factor / divisor - 1) / (factor - 1);
}

/* The line is the steepest between two neighbours, since 0 and 1 cut the others short. */
static sn_rope_scaling fit(const sn_settings *settings, const float *divisors)
{
    int64_t pairs = settings->rotary / 2;
    double factor = divisors[pairs - 1];
    if (divisors[0] == factor)
        return (sn_rope_scaling){.factor = factor == 1 ? 0 : factor};
    sn_rope_scaling scaling = {.factor = factor, .original_seq = ORIGINAL_SEQ};
    double steepest = 0;
    for (int64_t pair = 1; pair < pairs; pair++) {
        double kept = share_kept(divisors[pair], factor);
        double rise = share_kept(divisors[pair - 1], factor) - kept;
        double slope = rise / (turns_of(settings, pair - 1) - turns_of(settings, pair));
        if (slope > steepest) {
            steepest = slope;
            scaling.slow_turns = turns_of(settings, pair) - kept / slope;
            scaling.fast_turns = scaling.slow_turns + 1 / slope;
        }
    }
    sn_rope_scaling rounded = scaling;
    rounded.slow_turns = round(scaling.slow_turns / ROUND_TURNS) * ROUND_TURNS;
    rounded.fast_turns = round(scaling.fast_turns / ROUND_TURNS) * ROUND_TURNS;
    return gives(settings, rounded, divisors) ? rounded : scaling;
}

sn_rope_scaling sn_rope_scaling_of(sn_ctx *cx, const sn_settings *settings, sn_tensor *divisors)
{
    int64_t pairs = settings->rotary / 2;
    if (!SN_CHECK(
            cx, pairs > 0 && sn_same_dims(sn_tensor_shape(divisors), SN_DIMS(pairs)), SN_ERR_FORMAT,
            SN_ROPE_DIVISORS " must have a value for each of RoPE's %" PRId64 " pairs", pairs))
        return (sn_rope_scaling){0};
    const float *values = sn_floats(sn_float_copy(cx, divisors));
    if (!sn_ok(cx))
        return (sn_rope_scaling){0};
    sn_rope_scaling scaling = fit(settings, values);
    if (!gives(settings, scaling, values))
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                SN_ROPE_DIVISORS " is not a scaling of RoPE like Llama 3's");
    return scaling;
}
