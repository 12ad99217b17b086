/* Elementary functions on vectors, good to a few units in the last place unless noted. */
#ifndef SN_KERNELS_MATH_H
#define SN_KERNELS_MATH_H

#include "tensor/cpu/kernels/vec.h"

#include <float.h>
#include <math.h>

/* Horner's rule, with the highest power's coefficient first. */
#define POLYNOMIAL(x, ...) horner(x, (const float[]){__VA_ARGS__}, SN_COUNT_OF(float, __VA_ARGS__))

INLINE vec horner(vec x, const float *coefficients, int64_t count)
{
    vec sum = splat(coefficients[0]);
    UNROLL
    for (int64_t i = 1; i < count; i++)
        sum = vfma(sum, x, splat(coefficients[i]));
    return sum;
}

/* NaN stays NaN. */
INLINE vec vclamp(vec x, float low, float high)
{
    return vmin(splat(high), vmax(splat(low), x));
}

/* ln 2 in two parts, of which the first has exact products with small integers. */
#define LN2_HEAD (355.0f / 512)
#define LN2_TAIL ((float)(M_LN2 - 355.0 / 512))

/* e^x = 2^n e^r, with a minimax polynomial for |r| <= ln(2) / 2. e^-inf is exactly 0. */
INLINE vec vexp(vec x)
{
    const vec shifter = splat(0x1.8p23f); /* adding it rounds to a whole number */
    x = vclamp(x, -110, 89);              /* beyond, the result is 0 or infinite */
    vec n = vfma(x, splat((float)M_LOG2E), shifter) - shifter;
    vec r = vfma(n, splat(-LN2_TAIL), vfma(n, splat(-LN2_HEAD), x));
    return vldexp(POLYNOMIAL(r, 0.00138145598f, 0.0083687357f, 0.0416683899f, 0.166665205f,
                             0.499999934f, 1, 1),
                  n);
}

/* 2^x for x below 128, in half the operations of vexp(). Below 2^-126 the result is exactly 0. */
INLINE vec vexp2(vec x)
{
    const vec shifter = splat(0x1.8p23f + FLOAT_BIAS);
    x = vmax(splat(-FLOAT_BIAS), x);
    vec shifted = x + shifter; /* whose lowest bits are the biased exponent of the result */
    vec r = x - (shifted - shifter);
    vec power = (vec)((uvec)shifted << FLOAT_DIGITS);
    return power * POLYNOMIAL(r, 0.00132647272f, 0.00967151281f, 0.0555073374f, 0.240222421f,
                              0.693146978f, 1);
}

/* x = 2^n m, with m between sqrt(1/2) and sqrt(2), and ln m = 2 atanh((m - 1) / (m + 1)). */
INLINE vec vlog(vec x)
{
    ivec exponent = (ivec)((uvec)x - (uvec)splat((float)M_SQRT1_2)) >> FLOAT_DIGITS;
    vec m = (vec)((uvec)x - ((uvec)exponent << FLOAT_DIGITS));
    vec n = __builtin_convertvector(exponent, vec);
    vec s = (m - 1) / (m + 1);
    vec y = s * POLYNOMIAL(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2);
    y = vfma(n, splat(LN2_HEAD), vfma(n, splat(LN2_TAIL), y));
    y = vselect(x <= FLT_MAX, y, x); /* infinity and NaN stay */
    y = vselect(x == 0, splat(-INFINITY), y);
    return vselect(x < 0, splat(NAN), y);
}

INLINE vec vpow(vec base, vec exponent)
{
    for (int i = 0; i < LANES; i++)
        base[i] = powf(base[i], exponent[i]);
    return base;
}

INLINE vec vsigmoid(vec x)
{
    return 1 / (1 + vexp(-x));
}

/* ln(1 + e^-|x|), by which softplus lies above ReLU. ln(1 + u) = 2 atanh(u / (2 + u)), which never
 * rounds a small u away. */
INLINE vec vsoftplus_excess(vec x)
{
    vec u = vexp(-vabs(x));
    vec inverse = 1 / (2 + u);
    vec s = u * inverse;
    vec series = POLYNOMIAL(s * s, 2.0f / 13, 2.0f / 11, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2);
    return u * (inverse * series);
}

INLINE vec vsoftplus(vec x)
{
    return vmax(splat(0), x) + vsoftplus_excess(x);
}

/* pi / 2 in two parts. The first has 33 bits, so its products with integers below 2^20 are exact.
 */
#define HALF_PI_HEAD 0x1.921fb544p0
#define HALF_PI_TAIL 0x1.0b4611a626331p-34
#define LARGEST_REDUCED_ANGLE 0x1p20f

/* sin(x + quarters pi / 2), for |x| up to LARGEST_REDUCED_ANGLE. x = n pi / 2 + r is solved in
 * double, and Taylor's series give the sine and cosine of |r| <= pi / 4. */
INLINE vec vsin_turned(vec x, int quarters)
{
    const double shifter = 0x1.8p52; /* adding it rounds to a whole number */
    wide_vec angle = __builtin_convertvector(x, wide_vec);
    wide_vec n = (angle * M_2_PI + shifter) - shifter;
    vec r = __builtin_convertvector(angle - n * HALF_PI_HEAD - n * HALF_PI_TAIL, vec);
    ivec quadrant = __builtin_convertvector(n, ivec) + quarters;

    vec sine = r * POLYNOMIAL(r * r, 1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1);
    vec cosine = POLYNOMIAL(r * r, -1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1);
    vec y = vselect((quadrant & 1) == 0, sine, cosine);
    return vselect((quadrant & 2) == 0, y, -y);
}

/* Larger angles, infinities and NaN go to libm, each lane by its own value alone. */
INLINE vec vsin_or_cos(vec x, bool cosine)
{
    ivec reduced = vabs(x) <= LARGEST_REDUCED_ANGLE;
    vec y = vsin_turned(vkeep(reduced, x), cosine ? 1 : 0);
    if (vtotal(vkeep(~reduced, splat(1))) == 0)
        return y;
    for (int i = 0; i < LANES; i++)
        if (!reduced[i])
            y[i] = cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}

INLINE vec vsin(vec x)
{
    return vsin_or_cos(x, false);
}

INLINE vec vcos(vec x)
{
    return vsin_or_cos(x, true);
}

/* Near 0 the exponential form cancels, so the Taylor series takes over. */
INLINE vec vtanh(vec x)
{
    vec size = vabs(x);
    vec near = size * POLYNOMIAL(x * x, 62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3, 1);
    vec far = 1 - 2 / (vexp(size + size) + 1);
    return vsigned(vselect(size < 0.3f, near, far), x);
}

/* The standard normal distribution, to 3e-7 absolute, by Abramowitz and Stegun's formula 7.1.26.
 * `bell` receives e^(-x^2 / 2). */
INLINE vec vnormal_cdf(vec x, vec *bell)
{
    vec t = 1 / vfma(vabs(x), splat((float)(0.3275911 * M_SQRT1_2)), splat(1));
    *bell = vexp(-0.5f * x * x);
    vec tail =
        0.5f * t * *bell *
        POLYNOMIAL(t, 1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f);
    return vselect(x < 0, tail, 1 - tail);
}

#endif
