/* Element-by-element kernels. In an expression A, B and C are the inputs and P and Q the constants.
 * A kernel that ends in _grad gives the gradient of an input, and its A is that of the output. */
#ifndef SN_KERNELS_MAP_H
#define SN_KERNELS_MAP_H

#include "tensor/cpu/kernels/math.h"

#define MAP(name, expression)                                                                \
    static void name(int64_t count, float *y, const float *const *x, sn_constants constants) \
    {                                                                                        \
        (void)constants;                                                                     \
        for (int64_t i = 0; i < count; i += LANES)                                           \
            vstore_n(y + i, expression, count - i);                                          \
    }

#define A vload_n(x[0] + i, count - i)
#define B vload_n(x[1] + i, count - i)
#define C vload_n(x[2] + i, count - i)
#define P constants.at[0]
#define Q constants.at[1]

INLINE vec gelu_of(vec x)
{
    vec bell;
    return x * vnormal_cdf(x, &bell);
}

INLINE vec gelu_derivative(vec x)
{
    vec bell;
    vec cdf = vnormal_cdf(x, &bell);
    return vfma(x * bell, splat((float)(M_2_SQRTPI * M_SQRT1_2 / 2)), cdf);
}

/* The tanh form is x sigmoid(x (GELU_1 + GELU_3 x^2)), which cannot overflow. */
#define GELU_1 ((float)(2 * M_2_SQRTPI * M_SQRT1_2))
#define GELU_3 (0.044715f * GELU_1)

INLINE vec gelu_tanh_of(vec x)
{
    return x / (1 + vexp(x * POLYNOMIAL(x * x, -GELU_3, -GELU_1)));
}

INLINE vec gelu_tanh_derivative(vec x)
{
    x = vclamp(x, -20, 20); /* beyond, the derivative is exactly 0 or 1 */
    vec gate = vsigmoid(x * POLYNOMIAL(x * x, GELU_3, GELU_1));
    return vfma(x * POLYNOMIAL(x * x, 3 * GELU_3, GELU_1), gate * (1 - gate), gate);
}

INLINE vec silu_derivative(vec x)
{
    vec gate = vsigmoid(x);
    return vfma(x, gate * (1 - gate), gate);
}

/* e^(x - max), also where both are infinite and their difference would be NaN. */
INLINE vec exp_below_max(vec x, vec max)
{
    vec term = vselect(x == INFINITY, splat(1), vexp(x - max));
    return vkeep(x != -INFINITY, term);
}

INLINE vec square_of(vec x)
{
    return x * x;
}

INLINE vec huber_of(vec error, float delta)
{
    vec size = vabs(error);
    return vselect(size <= delta, 0.5f * size * size, delta * (size - 0.5f * delta));
}

/* The binary cross-entropy is ln(1 + e^-|logit|), plus |logit| times the share of the target that
 * the logit's sign gets wrong. Nothing cancels, and an infinite logit that is right costs 0. */
INLINE vec bce_of(vec logit, vec target)
{
    vec wrong = vselect(logit > 0, 1 - target, target);
    return vsoftplus_excess(logit) + vkeep(wrong != 0, wrong * vabs(logit));
}

/* sigmoid(logit) - target, from the smaller of the two probabilities, which keeps its digits. */
INLINE vec bce_derivative(vec logit, vec target)
{
    vec smaller = vsigmoid(-vabs(logit));
    return vselect(logit > 0, (1 - target) - smaller, smaller - target);
}

MAP(map_add, A + B)
MAP(map_sub, A - B)
MAP(map_mul, (A)*B)
MAP(map_div, A / B)
MAP(map_pow, vpow(A, B))
MAP(map_scale, (A)*P)
MAP(map_add_scaled, A + B * P)
MAP(map_greater, vkeep(A > B, splat(1)))
MAP(map_equal, vkeep(A == B, splat(1)))
MAP(map_where, vselect(A != 0, B, C))

/* B and C are the op's operands, or for the norm its operand and its result. */
MAP(map_divisor_grad, -(A / C) * (B / C))
MAP(map_base_grad, vkeep(C != 0, A *C *vpow(B, C - 1)))
MAP(map_exponent_grad, vkeep((B != 0) | (C < 0), A *vpow(B, C) * vlog(B)))
MAP(map_norm_grad, vkeep(C != 0, B / C * A))

MAP(map_exp, vexp(A))
MAP(map_log, vlog(A))
MAP(map_sqrt, vsqrt(A))
MAP(map_sqrt_grad, A / (B + B))
MAP(map_abs, vabs(A))
MAP(map_abs_grad, vkeep(B > 0, A) - vkeep(B < 0, A))
MAP(map_tanh, vtanh(A))
MAP(map_tanh_grad, (1 - B * B) * A)
MAP(map_sigmoid, vsigmoid(A))
MAP(map_sigmoid_grad, (1 - B) * B * A)
MAP(map_relu, vmax(splat(0), A))
MAP(map_relu_grad, vkeep(B > 0, A))
MAP(map_gelu, gelu_of(A))
MAP(map_gelu_grad, gelu_derivative(B) * A)
MAP(map_gelu_tanh, gelu_tanh_of(A))
MAP(map_gelu_tanh_grad, gelu_tanh_derivative(B) * A)
MAP(map_silu, vsigmoid(A) * A)
MAP(map_silu_grad, silu_derivative(B) * A)
MAP(map_clamp, vclamp(A, P, Q))
MAP(map_clamp_grad, vkeep((B >= P) & (B <= Q), A))
MAP(map_sin, vsin(A))
MAP(map_sin_grad, vcos(B) * A)
MAP(map_cos, vcos(A))
MAP(map_cos_grad, -vsin(B) * A)
MAP(map_softplus, vsoftplus(A))
MAP(map_softplus_grad, vsigmoid(B) * A)
MAP(map_log_sigmoid, -vsoftplus(-A))
MAP(map_log_sigmoid_grad, vsigmoid(-B) * A)
MAP(map_exp_below_max, exp_below_max(A, B))

/* A loss takes a value and its target, which are B and C to its gradients. */
MAP(map_mse, square_of(A - B))
MAP(map_mse_grad, 2 * (B - C) * A)
MAP(map_mse_target_grad, 2 * (C - B) * A)
MAP(map_huber, huber_of(A - B, P))
MAP(map_huber_grad, vclamp(B - C, -P, P) * A)
MAP(map_huber_target_grad, vclamp(C - B, -P, P) * A)
MAP(map_bce, bce_of(A, B))
MAP(map_bce_grad, bce_derivative(B, C) * A)
MAP(map_bce_target_grad, -B *A)

#undef A
#undef B
#undef C
#undef P
#undef Q
#endif
