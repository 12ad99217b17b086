/* Ops against plain references in double. op_table.h tells how to read a row, and attention and
 * the losses have tables of their own. */
#include "tests/autograd/op_table.h"

static double sigmoid(double z)
{
    return 1 / (1 + exp(-z));
}

static double silu(double z)
{
    return z * sigmoid(z);
}

static double gelu(double z)
{
    return z * (1 + erf(z / sqrt(2))) / 2;
}

static double gelu_tanh(double z)
{
    return z * (1 + tanh(sqrt(2 / M_PI) * (z + 0.044715 * z * z * z))) / 2;
}

/* clang-format off */

/* Views and joins */

OP(reshape, sn_reshape(cx, x[0], SN_DIMS(sn_tensor_dim(x[0], 0), 6, 5)),
   X(0, i[0], (5 * i[1] + i[2]) / 3, (5 * i[1] + i[2]) % 3),
   GIVES(N, 6, 5), FROM(REAL(N, 10, 3)))

OP(permute, sn_permute(cx, x[0], SN_DIMS(2, 0, -2)),
   X(0, i[1], i[2], i[0]),
   GIVES(7, N, 5), FROM(REAL(N, 5, 7)))

OP(transpose, sn_transpose(cx, x[0], 0, -1),
   X(0, i[2], i[1], i[0]),
   GIVES(7, 5, N), FROM(REAL(N, 5, 7)))

OP(slice, sn_slice(cx, x[0], 1, 1, -2, 3), X(0, i[0], 1 + 3 * i[1]), GIVES(N, 3), FROM(REAL(N, 11)))
OP(select, sn_select(cx, x[0], 1, -2), X(0, i[0], 3, i[1]), GIVES(N, 7), FROM(REAL(N, 5, 7)))

OP(expand, sn_expand(cx, x[0], SN_DIMS(2, sn_tensor_dim(x[0], 0), 5, 7)),
   A,
   GIVES(2, N, 5, 7), FROM(REAL(N, 1, 7)))

OP(clone, sn_clone(cx, x[0]), A, GIVES(N, 19), FROM(REAL(N, 19)))
OP(cast, sn_cast(cx, x[0], SN_I32), trunc(A), GIVES(N, 19), FROM(REAL(N, 19)), .no_gradient = true)

static sn_tensor *product_of_ends(sn_tensor *x)
{
    sn_tensor *parts[3];
    sn_split(cx, x, 1, 3, (int64_t[]){4, 3, 4}, parts);
    return sn_mul(cx, parts[0], parts[2]);
}

OP(split, product_of_ends(x[0]),
   X(0, i[0], i[1]) * X(0, i[0], 7 + i[1]),
   GIVES(N, 4), FROM(REAL(N, 11)))

OP(concat, sn_concat(cx, SN_TENSORS(x[0], x[1], x[0]), 1),
   i[1] % 7 < 5 ? X(0, i[0], i[1] % 7, i[2]) : X(1, i[0], i[1] - 5, i[2]),
   GIVES(N, 12, 3), FROM(REAL(N, 5, 3), REAL(N, 2, 3)))

OP(stack, sn_stack(cx, SN_TENSORS(x[0], x[1]), -2),
   X(i[1], i[0], i[2]),
   GIVES(N, 2, 7), FROM(REAL(N, 7), REAL(N, 7)))

OP(pad, sn_pad(cx, x[0], 1, 2, 3, 0.75),
   i[1] >= 2 && i[1] < 7 ? X(0, i[0], i[1] - 2, i[2]) : 0.75,
   GIVES(N, 10, 3), FROM(REAL(N, 5, 3)))

OP(pad_that_delays, sn_pad(cx, x[0], -1, 2, -3, -1),
   i[1] >= 2 ? X(0, i[0], i[1] - 2) : -1,
   GIVES(N, 10), FROM(REAL(N, 11)))

OP(pad_that_advances, sn_pad(cx, x[0], -1, -4, 9, 0),
   i[1] < 2 ? X(0, i[0], i[1] + 4) : 0,
   GIVES(N, 11), FROM(REAL(N, 6)))

OP(flip, sn_flip(cx, x[0], 1), X(0, i[0], 4 - i[1], i[2]), GIVES(N, 5, 7), FROM(REAL(N, 5, 7)))
OP(flip_of_rows, sn_flip(cx, x[0], -1), X(0, i[0], 36 - i[1]), GIVES(N, 37), FROM(REAL(N, 37)))

OP(flip_of_the_batch, sn_flip(cx, x[0], 0),
   X(0, SIZE(0, 0) - 1 - i[0], i[1]),
   GIVES(N, 7), FROM(REAL(N, 7)))

/* Element by element */

#define PAIR(first, second) GIVES(N, 5, 37), FROM(OF(first, N, 1, 37), OF(second, 5, 37))
OP(add, sn_add(cx, x[0], x[1]), A + B, PAIR(ANY, ANY))
OP(sub, sn_sub(cx, x[0], x[1]), A - B, PAIR(ANY, ANY))
OP(mul, sn_mul(cx, x[0], x[1]), (A) * B, PAIR(ANY, ANY))
OP(div, sn_div(cx, x[0], x[1]), A / B, PAIR(ANY, POSITIVE))
OP(pow, sn_pow(cx, x[0], x[1]), pow(A, B), PAIR(POSITIVE, ANY))
OP(greater, sn_greater(cx, x[0], x[1]), A > B ? 1 : 0, PAIR(ANY, ANY), .no_gradient = true)

OP(equal, sn_equal(cx, sn_relu(cx, x[0]), x[0]),
   A > 0 ? 1 : 0,
   GIVES(N, 37), FROM(REAL(N, 37)), .no_gradient = true)

OP(mul_by_a_column, sn_mul(cx, x[0], x[1]),
   (A) * B,
   GIVES(N, 4, 1100), FROM(REAL(N, 4, 1100), REAL(N, 4, 1)))

OP(mul_by_a_scalar, sn_mul(cx, x[0], x[1]), (A) * B, GIVES(N, 7), FROM(REAL(N, 7), REAL_SCALAR))

OP(square_of_a_scalar, sn_pow(cx, x[0], sn_scalar(cx, 2)),
   (A) * A,
   GIVES_A_SCALAR, FROM(REAL_SCALAR))

OP(where, sn_where(cx, x[0], x[1], x[2]),
   A != 0 ? B : C,
   GIVES(N, 5, 19), FROM(OF(HOLES, 5, 19), REAL(N, 1, 19), REAL(5, 1)))

OP(dropout, sn_dropout(cx, x[0], SURVIVOR_RATE),
   (A) * B,
   GIVES(N, 5, 37), FROM(REAL(N, 5, 37), OF(SURVIVORS, N, 5, 37)))

#define SINGLE(domain) GIVES(N, 67), FROM(OF(domain, N, 67))
OP(scale, sn_scale(cx, x[0], 2.5), 2.5 * A, SINGLE(ANY))
OP(neg, sn_neg(cx, x[0]), -A, SINGLE(ANY))
OP(exp, sn_exp(cx, x[0]), exp(A), SINGLE(ANY))
OP(log, sn_log(cx, x[0]), log(A), SINGLE(POSITIVE))
OP(sqrt, sn_sqrt(cx, x[0]), sqrt(A), SINGLE(POSITIVE))
OP(abs, sn_abs(cx, x[0]), fabs(A), SINGLE(ANY))
OP(sin, sn_sin(cx, sn_scale(cx, x[0], 4)), sin(4 * A), SINGLE(ANY))
OP(cos, sn_cos(cx, sn_scale(cx, x[0], 4)), cos(4 * A), SINGLE(ANY))
OP(tanh, sn_tanh(cx, x[0]), tanh(A), SINGLE(ANY))
OP(sigmoid, sn_sigmoid(cx, x[0]), sigmoid(A), SINGLE(ANY))
OP(log_sigmoid, sn_log_sigmoid(cx, x[0]), log(sigmoid(A)), SINGLE(ANY))
OP(softplus, sn_softplus(cx, x[0]), log(1 + exp(A)), SINGLE(ANY))
OP(relu, sn_relu(cx, x[0]), fmax(A, 0), SINGLE(ANY))
OP(gelu, sn_gelu(cx, x[0]), gelu(A), SINGLE(ANY))
OP(gelu_tanh, sn_gelu_tanh(cx, x[0]), gelu_tanh(A), SINGLE(ANY))
OP(silu, sn_silu(cx, x[0]), silu(A), SINGLE(ANY))
OP(clamp, sn_clamp(cx, x[0], -0.5, 1), fmin(fmax(A, -0.5), 1), SINGLE(ANY))

/* Reductions */

OP(sum_of_all, TOTAL(x[0]),
   SUM(a, SIZE(0, 0), SUM(b, 6001, X(0, a, b))),
   GIVES_A_SCALAR, FROM(OF(POSITIVE, N, 6001)))

OP(sum_of_columns, sn_sum(cx, x[0], SN_DIMS(1), false),
   SUM(b, 131, X(0, i[0], b, i[1])),
   GIVES(N, 19), FROM(REAL(N, 131, 19)))

OP(sum_of_wide_rows, sn_sum(cx, x[0], SN_DIMS(0), true),
   SUM(a, SIZE(0, 0), X(0, a, i[1])),
   GIVES(1, 1043), FROM(REAL(N, 1043)))

OP(sum_of_axes_apart, sn_sum(cx, x[0], SN_DIMS(-1, 0), false),
   SUM(a, SIZE(0, 0), SUM(c, 7, X(0, a, i[0], c))),
   GIVES(5), FROM(REAL(N, 5, 7)))

OP(mean, sn_mean(cx, x[0], SN_DIMS(1, 2), true),
   SUM(b, 5, SUM(c, 7, X(0, i[0], b, c))) / 35,
   GIVES(N, 1, 1), FROM(REAL(N, 5, 7)))

OP(l2_norm, sn_l2_norm(cx, x[0], SN_DIMS(-1), false),
   sqrt(SUM(b, 37, pow(X(0, i[0], b), 2))),
   GIVES(N), FROM(REAL(N, 37)))

OP(l2_norm_of_columns, sn_l2_norm(cx, x[0], SN_DIMS(1), false),
   sqrt(SUM(b, 5, pow(X(0, i[0], b, i[1]), 2))),
   GIVES(N, 19), FROM(REAL(N, 5, 19)))

OP(max, sn_max(cx, x[0], SN_DIMS(1, 3), false),
   MAXIMUM(b, 5, MAXIMUM(d, 7, X(0, i[0], b, i[1], d))),
   GIVES(N, 2), FROM(REAL(N, 5, 2, 7)))

OP(min, sn_min(cx, x[0], SN_DIMS(1, 3), true),
   -MAXIMUM(b, 5, MAXIMUM(d, 7, -X(0, i[0], b, i[2], d))),
   GIVES(N, 1, 2, 1), FROM(REAL(N, 5, 2, 7)))

/* Of sign x, along axis 1 of three. */
static double place_of_max(const array *x, const int64_t *i, double sign)
{
    int64_t best = 0;
    for (int64_t j = 1; j < SIZE(0, 1); j++)
        if (sign * X(0, i[0], j, i[1]) > sign * X(0, i[0], best, i[1]))
            best = j;
    return (double)best;
}

OP(argmax, sn_argmax(cx, x[0], SN_DIMS(1), false),
   place_of_max(x, i, 1),
   GIVES(N, 5), FROM(REAL(N, 9, 5)), .no_gradient = true)

OP(argmin, sn_argmin(cx, x[0], SN_DIMS(1), false),
   place_of_max(x, i, -1),
   GIVES(N, 5), FROM(REAL(N, 9, 5)), .no_gradient = true)

OP(logsumexp, sn_logsumexp(cx, x[0], SN_DIMS(-1), false),
   log(SUM(b, 37, exp(X(0, i[0], b)))),
   GIVES(N), FROM(REAL(N, 37)))

OP(logsumexp_of_axes_apart, sn_logsumexp(cx, x[0], SN_DIMS(1, 3), true),
   log(SUM(b, 5, SUM(d, 7, exp(X(0, i[0], b, i[2], d))))),
   GIVES(N, 1, 2, 1), FROM(REAL(N, 5, 2, 7)))

OP(cumsum, sn_cumsum(cx, x[0], 1),
   SUM(b, i[1] + 1, X(0, i[0], b, i[2])),
   GIVES(N, 9, 5), FROM(REAL(N, 9, 5)))

/* Indexing */

OP(gather, sn_gather(cx, x[0], 1, x[1]),
   X(0, i[0], (int64_t)B, i[2]),
   GIVES(N, 9, 5), FROM(REAL(N, 4, 5), BELOW(INDEX, 4, N, 9, 5)))

OP(embedding, sn_embedding(cx, x[0], x[1]),
   X(0, (int64_t)X(1, i[0], i[1]), i[2]),
   GIVES(N, 9, 67), FROM(REAL(7, 67), BELOW(INDEX, 7, N, 9)))

/* Products. The sizes cross the borders of panels, strips and blocks. */

OP(matmul, sn_matmul(cx, x[0], x[1]),
   SUM(k, 5, X(0, i[0], 0, i[2], k) * X(1, i[1], k, i[3])),
   GIVES(N, 2, 7, 19), FROM(REAL(N, 1, 7, 5), REAL(2, 5, 19)))

OP(matmul_of_many_rows, sn_matmul(cx, x[0], x[1]),
   SUM(k, 3, X(0, i[0], i[1], k) * X(1, k, i[2])),
   GIVES(N, 263, 35), FROM(REAL(N, 263, 3), REAL(3, 35)))

OP(matmul_of_many_columns, sn_matmul(cx, x[0], x[1]),
   SUM(k, 17, X(0, i[0], k) * X(1, k, i[1])),
   GIVES(N, 311), FROM(REAL(N, 17), REAL(17, 311)))

OP(matmul_of_great_depth, sn_matmul(cx, x[0], x[1]),
   SUM(k, 401, X(0, i[0], k) * X(1, k, i[1])),
   GIVES(8, N), FROM(REAL(8, 401), REAL(401, N)))

OP(matmul_of_little_depth, sn_matmul(cx, x[0], x[1]),
   SUM(k, SIZE(1, 0), X(0, i[0], k) * X(1, k, i[1])),
   GIVES(5, 7), FROM(REAL(5, N), REAL(N, 7)))

OP(matmul_of_a_row, sn_matmul(cx, x[0], x[1]),
   SUM(k, 5, X(0, k) * X(1, i[0], k, i[1])),
   GIVES(N, 7), FROM(REAL(5), REAL(N, 5, 7)))

OP(matmul_by_a_column, sn_matmul(cx, x[0], x[1]),
   SUM(k, 19, X(0, i[0], k) * X(1, k)),
   GIVES(N), FROM(REAL(N, 19), REAL(19)))

OP(dot_product, sn_matmul(cx, x[0], x[1]),
   SUM(k, SIZE(0, 0), X(0, k) * X(1, k)),
   GIVES_A_SCALAR, FROM(REAL(N), REAL(N)))

#define AFFINE (SUM(k, 9, X(0, i[0], i[1], k) * X(1, i[2], k)) + C)
#define LAYER GIVES(N, 5, 71), FROM(REAL(N, 5, 9), REAL(71, 9), REAL(71))
#define ACTIVATED(f) \
    sn_linear(cx, x[0], x[1], x[2], &(sn_linear_opts){.activation = SN_ACTIVATION_##f})
OP(linear, sn_linear(cx, x[0], x[1], x[2], NULL), AFFINE, LAYER)
OP(linear_with_relu, ACTIVATED(RELU), fmax(AFFINE, 0), LAYER)
OP(linear_with_gelu, ACTIVATED(GELU), gelu(AFFINE), LAYER)
OP(linear_with_gelu_tanh, ACTIVATED(GELU_TANH), gelu_tanh(AFFINE), LAYER)

OP(linear_with_silu_and_addend,
   sn_linear(cx, x[0], x[1], x[2],
             &(sn_linear_opts){.addend = x[3], .activation = SN_ACTIVATION_SILU}),
   silu(AFFINE + D),
   GIVES(N, 5, 71), FROM(REAL(N, 5, 9), REAL(71, 9), REAL(71), REAL(N, 5, 71)))

OP(linear_of_one_row, sn_linear(cx, x[0], x[1], NULL, NULL),
   SUM(k, 19, X(0, k) * X(1, i[0], k)),
   GIVES(N), FROM(REAL(19), REAL(N, 19)))

/* Normalisation */

OP(softmax, sn_softmax(cx, x[0], -1),
   exp(A) / SUM(b, 37, exp(X(0, i[0], b))),
   GIVES(N, 37), FROM(REAL(N, 37)))

OP(log_softmax, sn_log_softmax(cx, x[0], 1),
   A - log(SUM(b, 19, exp(X(0, i[0], b, i[2])))),
   GIVES(N, 19, 3), FROM(REAL(N, 19, 3)))

/* Minus infinity is near to nothing, so the mask is seen through what follows it. */
OP(causal_mask, sn_exp(cx, sn_causal_mask(cx, x[0])),
   i[2] <= i[1] ? exp(A) : 0,
   GIVES(N, 19, 19), FROM(REAL(N, 19, 19)))

OP(causal_mask_of_the_last_queries, sn_softmax(cx, sn_causal_mask(cx, x[0]), -1),
   i[3] <= i[2] + 4 ? exp(A) / SUM(s, i[2] + 5, exp(X(0, i[0], i[1], i[2], s))) : 0,
   GIVES(N, 2, 3, 7), FROM(REAL(N, 2, 3, 7)))

static double normalised(const array *x, const int64_t *i, double eps)
{
    int64_t width = SIZE(0, 2);
    double mean = SUM(c, width, X(0, i[0], i[1], c)) / (double)width;
    double variance = SUM(c, width, pow(X(0, i[0], i[1], c) - mean, 2)) / (double)width;
    return (X(0, i[0], i[1], i[2]) - mean) / sqrt(variance + eps);
}

OP(layer_norm, sn_layer_norm(cx, x[0], x[1], x[2], NULL),
   normalised(x, i, 1e-5) * B + C,
   GIVES(N, 13, 19), FROM(REAL(N, 13, 19), REAL(19), REAL(19)))

OP(layer_norm_without_bias, sn_layer_norm(cx, x[0], x[1], NULL, &(sn_norm_opts){.eps = 0.5}),
   normalised(x, i, 0.5) * B,
   GIVES(N, 2, 19), FROM(REAL(N, 2, 19), REAL(19)))

OP(rms_norm, sn_rms_norm(cx, x[0], x[1], NULL),
   (A) * B / sqrt(SUM(c, 19, pow(X(0, i[0], c), 2)) / 19 + 1e-5),
   GIVES(N, 19), FROM(REAL(N, 19), REAL(19)))
