/* The angles of rotary positions. */
#include "tensor/cpu/cpu.h"

#include <math.h>

double sn_rotary_frequency(const sn_rotary_args *args, int64_t pair)
{
    int64_t pairs = args->channels / 2;
    double frequency = pow(args->base, -(double)pair / (double)pairs);
    sn_rope_scaling scaling = args->scaling;
    if (scaling.factor == 0)
        return frequency;
    double kept = 0;
    if (scaling.original_seq > 0) {
        double turns = frequency * (double)scaling.original_seq / (2 * M_PI);
        double share = (turns - scaling.slow_turns) / (scaling.fast_turns - scaling.slow_turns);
        kept = fmin(fmax(share, 0), 1);
    }
    return frequency * (kept + (1 - kept) / scaling.factor);
}

/* It turns on from the first position, which costs no more sines. */
void sn_rotary_table(const sn_rotary_args *args, int64_t start, int64_t count, float *table)
{
    int64_t pairs = args->channels / 2;
    for (int64_t pair = 0; pair < pairs; pair++) {
        double step = sn_rotary_frequency(args, pair) * (args->inverse ? -1 : 1);
        double cosine = cos(step * (double)start);
        double sine = sin(step * (double)start);
        double step_cosine = cos(step);
        double step_sine = sin(step);
        int64_t first = args->halves ? pair : 2 * pair;
        int64_t second = args->halves ? first + pairs : first + 1;
        for (int64_t t = 0; t < count; t++) {
            float *cosines = table + 2 * t * args->channels;
            float *sines = cosines + args->channels;
            cosines[first] = (float)cosine;
            cosines[second] = (float)cosine;
            sines[first] = (float)-sine;
            sines[second] = (float)sine;
            double next_cosine = cosine * step_cosine - sine * step_sine;
            sine = sine * step_cosine + cosine * step_sine;
            cosine = next_cosine;
        }
    }
}
