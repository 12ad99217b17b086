/* Every op against a plain reference in double. A row is a name, a call, the formula for element i
 * of the result, the result's shape and the inputs; op_check.c does the rest. */
#include "tests/support/op_check.h"

#define OP(name, call, formula, ...)                                                            \
    static sn_tensor *run_##name(sn_tensor *const *x)                                           \
    {                                                                                           \
        return call;                                                                            \
    }                                                                                           \
    static double formula_##name(const array *x, const int64_t *i, int64_t rank)                \
    {                                                                                           \
        (void)i, (void)rank;                                                                    \
        return formula;                                                                         \
    }                                                                                           \
    static op_case case_##name = {.run = run_##name, .reference = formula_##name, __VA_ARGS__}; \
    __attribute__((constructor)) static void add_##name(void)                                   \
    {                                                                                           \
        register_test(#name "_matches_its_reference", check_op, &case_##name);                  \
    }

/* clang-format off */
#define DIMS(...) {SN_COUNT_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}}
#define GIVES(...) .result = DIMS(__VA_ARGS__)
#define FROM(...) .inputs = {__VA_ARGS__}
#define REAL(...) {ANY, DIMS(__VA_ARGS__), 0}
#define OF(domain, ...) {domain, DIMS(__VA_ARGS__), 0}
#define BELOW(domain, limit, ...) {domain, DIMS(__VA_ARGS__), limit}

/* In a formula: the inputs, broadcast to i; any element of input k; and loops. */
#define A element(&x[0], i, rank)
#define B element(&x[1], i, rank)
#define C element(&x[2], i, rank)
#define X(k, ...) element(&x[k], (const int64_t[]){__VA_ARGS__}, SN_COUNT_OF(int64_t, __VA_ARGS__))
#define SIZE(k, axis) x[k].shape.at[axis]
#define FOLD(j, count, start, next) \
    __extension__({ double so_far_##j = start; for (int64_t j = 0; j < (count); j++) so_far_##j = next; so_far_##j; }) /* NOLINT */
#define SUM(j, count, term) FOLD(j, count, 0, so_far_##j + (term))
#define MAX(j, count, term) FOLD(j, count, -INFINITY, fmax(so_far_##j, term))

static double sigmoid(double u) { return 1 / (1 + exp(-u)); }
static double gelu(double u) { return u * (1 + erf(u / sqrt(2))) / 2; }
static double gelu_tanh(double u) { return u * (1 + tanh(sqrt(2 / M_PI) * (u + 0.044715 * u * u * u))) / 2; }

/* Views and joins */

OP(reshape, sn_reshape(cx, x[0], SN_DIMS(sn_tensor_dim(x[0], 0), 6, 5)), X(0, i[0], (5 * i[1] + i[2]) / 3, (5 * i[1] + i[2]) % 3),
   GIVES(N, 6, 5), FROM(REAL(N, 10, 3)))
OP(permute, sn_permute(cx, x[0], SN_DIMS(2, 0, -2)), X(0, i[1], i[2], i[0]), GIVES(7, N, 5), FROM(REAL(N, 5, 7)))
OP(transpose, sn_transpose(cx, x[0], 0, -1), X(0, i[2], i[1], i[0]), GIVES(7, 5, N), FROM(REAL(N, 5, 7)))
OP(slice, sn_slice(cx, x[0], 1, 1, -2, 3), X(0, i[0], 1 + 3 * i[1]), GIVES(N, 3), FROM(REAL(N, 11)))
OP(select, sn_select(cx, x[0], 1, -2), X(0, i[0], 3, i[1]), GIVES(N, 7), FROM(REAL(N, 5, 7)))
OP(expand, sn_expand(cx, x[0], SN_DIMS(2, sn_tensor_dim(x[0], 0), 5, 7)), A, GIVES(2, N, 5, 7), FROM(REAL(N, 1, 7)))
OP(clone, sn_clone(cx, x[0]), A, GIVES(N, 19), FROM(REAL(N, 19)))
OP(cast, sn_cast(cx, x[0], SN_I32), trunc(A), GIVES(N, 19), FROM(REAL(N, 19)), .no_gradient = true)

static sn_tensor *product_of_ends(sn_tensor *x)
{
    sn_tensor *parts[3];
    sn_split(cx, x, 1, 3, (int64_t[]){4, 3, 4}, parts);
    return sn_mul(cx, parts[0], parts[2]);
}
OP(split, product_of_ends(x[0]), X(0, i[0], i[1]) * X(0, i[0], 7 + i[1]), GIVES(N, 4), FROM(REAL(N, 11)))
OP(concat, sn_concat(cx, SN_TENSORS(x[0], x[1], x[0]), 1), i[1] % 7 < 5 ? X(0, i[0], i[1] % 7, i[2]) : X(1, i[0], i[1] - 5, i[2]),
   GIVES(N, 12, 3), FROM(REAL(N, 5, 3), REAL(N, 2, 3)))
OP(stack, sn_stack(cx, SN_TENSORS(x[0], x[1]), -2), X(i[1], i[0], i[2]), GIVES(N, 2, 7), FROM(REAL(N, 7), REAL(N, 7)))

/* Element by element */

#define PAIR(first, second) GIVES(N, 5, 37), FROM(OF(first, N, 1, 37), OF(second, 5, 37))
OP(add, sn_add(cx, x[0], x[1]), A + B, PAIR(ANY, ANY))
OP(sub, sn_sub(cx, x[0], x[1]), A - B, PAIR(ANY, ANY))
OP(mul, sn_mul(cx, x[0], x[1]), (A) * B, PAIR(ANY, ANY))
OP(div, sn_div(cx, x[0], x[1]), A / B, PAIR(ANY, POSITIVE))
OP(pow, sn_pow(cx, x[0], x[1]), pow(A, B), PAIR(POSITIVE, ANY))
OP(greater, sn_greater(cx, x[0], x[1]), A > B, PAIR(ANY, ANY), .no_gradient = true)
OP(equal, sn_equal(cx, sn_relu(cx, x[0]), x[0]), A > 0, GIVES(N, 37), FROM(REAL(N, 37)), .no_gradient = true)
OP(mul_by_a_column, sn_mul(cx, x[0], x[1]), (A) * B, GIVES(N, 4, 1100), FROM(REAL(N, 4, 1100), REAL(N, 4, 1)))
OP(mul_by_a_scalar, sn_mul(cx, x[0], x[1]), (A) * B, GIVES(N, 7), FROM(REAL(N, 7), {ANY, {0}, 0}))
OP(square_of_a_scalar, sn_pow(cx, x[0], sn_scalar(cx, 2)), (A) * A, .result = {0}, FROM({ANY, {0}, 0}))
OP(where, sn_where(cx, x[0], x[1], x[2]), A != 0 ? B : C, GIVES(N, 5, 19), FROM(OF(HOLES, 5, 19), REAL(N, 1, 19), REAL(5, 1)))
OP(dropout, sn_dropout(cx, x[0], 0.25), (A) * B, GIVES(N, 5, 37), FROM(REAL(N, 5, 37), OF(SURVIVORS, N, 5, 37)))

#define SINGLE(domain) GIVES(N, 67), FROM(OF(domain, N, 67))
OP(scale, sn_scale(cx, x[0], 2.5), 2.5 * A, SINGLE(ANY))
OP(neg, sn_neg(cx, x[0]), -A, SINGLE(ANY))
OP(exp, sn_exp(cx, x[0]), exp(A), SINGLE(ANY))
OP(log, sn_log(cx, x[0]), log(A), SINGLE(POSITIVE))
OP(sqrt, sn_sqrt(cx, x[0]), sqrt(A), SINGLE(POSITIVE))
OP(abs, sn_abs(cx, x[0]), fabs(A), SINGLE(ANY))
OP(tanh, sn_tanh(cx, x[0]), tanh(A), SINGLE(ANY))
OP(sigmoid, sn_sigmoid(cx, x[0]), sigmoid(A), SINGLE(ANY))
OP(relu, sn_relu(cx, x[0]), fmax(A, 0), SINGLE(ANY))
OP(gelu, sn_gelu(cx, x[0]), gelu(A), SINGLE(ANY))
OP(gelu_tanh, sn_gelu_tanh(cx, x[0]), gelu_tanh(A), SINGLE(ANY))
OP(silu, sn_silu(cx, x[0]), sigmoid(A) * A, SINGLE(ANY))
OP(clamp, sn_clamp(cx, x[0], -0.5, 1), fmin(fmax(A, -0.5), 1), SINGLE(ANY))

/* Reductions */

OP(sum_of_all, TOTAL(x[0]), SUM(a, SIZE(0, 0), SUM(b, 6001, X(0, a, b))), .result = {0}, FROM(OF(POSITIVE, N, 6001)))
OP(sum_of_columns, sn_sum(cx, x[0], SN_DIMS(1), false), SUM(b, 131, X(0, i[0], b, i[1])), GIVES(N, 19), FROM(REAL(N, 131, 19)))
OP(sum_of_wide_rows, sn_sum(cx, x[0], SN_DIMS(0), true), SUM(a, SIZE(0, 0), X(0, a, i[1])), GIVES(1, 1043), FROM(REAL(N, 1043)))
OP(sum_of_axes_apart, sn_sum(cx, x[0], SN_DIMS(-1, 0), false), SUM(a, SIZE(0, 0), SUM(c, 7, X(0, a, i[0], c))), GIVES(5), FROM(REAL(N, 5, 7)))
OP(mean, sn_mean(cx, x[0], SN_DIMS(1, 2), true), SUM(b, 5, SUM(c, 7, X(0, i[0], b, c))) / 35, GIVES(N, 1, 1), FROM(REAL(N, 5, 7)))
OP(l2_norm, sn_l2_norm(cx, x[0], SN_DIMS(-1), false), sqrt(SUM(b, 37, pow(X(0, i[0], b), 2))), GIVES(N), FROM(REAL(N, 37)))
OP(l2_norm_of_columns, sn_l2_norm(cx, x[0], SN_DIMS(1), false), sqrt(SUM(b, 5, pow(X(0, i[0], b, i[1]), 2))), GIVES(N, 19), FROM(REAL(N, 5, 19)))
OP(max, sn_max(cx, x[0], SN_DIMS(1, 3), false), MAX(b, 5, MAX(d, 7, X(0, i[0], b, i[1], d))), GIVES(N, 2), FROM(REAL(N, 5, 2, 7)))
OP(argmax, sn_argmax(cx, x[0], SN_DIMS(1), false), FOLD(b, 9, 0, X(0, i[0], b, i[1]) > X(0, i[0], (int64_t)so_far_b, i[1]) ? (double)b : so_far_b),
   GIVES(N, 5), FROM(REAL(N, 9, 5)), .no_gradient = true)
OP(cumsum, sn_cumsum(cx, x[0], 1), SUM(b, i[1] + 1, X(0, i[0], b, i[2])), GIVES(N, 9, 5), FROM(REAL(N, 9, 5)))

/* Indexing */

OP(gather, sn_gather(cx, x[0], 1, x[1]), X(0, i[0], (int64_t)B, i[2]), GIVES(N, 9, 5), FROM(REAL(N, 4, 5), BELOW(INDEX, 4, N, 9, 5)))
OP(embedding, sn_embedding(cx, x[0], x[1]), X(0, (int64_t)X(1, i[0], i[1]), i[2]), GIVES(N, 9, 67), FROM(REAL(7, 67), BELOW(INDEX, 7, N, 9)))

/* Products. The sizes cross the borders of panels, strips and blocks. */

OP(matmul, sn_matmul(cx, x[0], x[1]), SUM(k, 5, X(0, i[0], 0, i[2], k) * X(1, i[1], k, i[3])), GIVES(N, 2, 7, 19), FROM(REAL(N, 1, 7, 5), REAL(2, 5, 19)))
OP(matmul_of_many_rows, sn_matmul(cx, x[0], x[1]), SUM(k, 3, X(0, i[0], i[1], k) * X(1, k, i[2])), GIVES(N, 263, 35), FROM(REAL(N, 263, 3), REAL(3, 35)))
OP(matmul_of_many_columns, sn_matmul(cx, x[0], x[1]), SUM(k, 17, X(0, i[0], k) * X(1, k, i[1])), GIVES(N, 311), FROM(REAL(N, 17), REAL(17, 311)))
OP(matmul_of_great_depth, sn_matmul(cx, x[0], x[1]), SUM(k, 401, X(0, i[0], k) * X(1, k, i[1])), GIVES(8, N), FROM(REAL(8, 401), REAL(401, N)))
OP(matmul_of_little_depth, sn_matmul(cx, x[0], x[1]), SUM(k, SIZE(1, 0), X(0, i[0], k) * X(1, k, i[1])), GIVES(5, 7), FROM(REAL(5, N), REAL(N, 7)))
OP(matmul_of_a_row, sn_matmul(cx, x[0], x[1]), SUM(k, 5, X(0, k) * X(1, i[0], k, i[1])), GIVES(N, 7), FROM(REAL(5), REAL(N, 5, 7)))
OP(matmul_by_a_column, sn_matmul(cx, x[0], x[1]), SUM(k, 19, X(0, i[0], k) * X(1, k)), GIVES(N), FROM(REAL(N, 19), REAL(19)))
OP(dot_product, sn_matmul(cx, x[0], x[1]), SUM(k, SIZE(0, 0), X(0, k) * X(1, k)), .result = {0}, FROM(REAL(N), REAL(N)))

#define AFFINE (SUM(k, 9, X(0, i[0], i[1], k) * X(1, i[2], k)) + C)
#define LAYER GIVES(N, 5, 71), FROM(REAL(N, 5, 9), REAL(71, 9), REAL(71))
#define ACTIVATED(f) sn_linear(cx, x[0], x[1], x[2], &(sn_linear_opts){.activation = SN_ACTIVATION_##f})
OP(linear, sn_linear(cx, x[0], x[1], x[2], NULL), AFFINE, LAYER)
OP(linear_with_relu, ACTIVATED(RELU), fmax(AFFINE, 0), LAYER)
OP(linear_with_gelu, ACTIVATED(GELU), gelu(AFFINE), LAYER)
OP(linear_with_gelu_tanh, ACTIVATED(GELU_TANH), gelu_tanh(AFFINE), LAYER)
OP(linear_with_silu_and_addend, sn_linear(cx, x[0], x[1], x[2], &(sn_linear_opts){x[3], SN_ACTIVATION_SILU}),
   __extension__({ double z = AFFINE + element(&x[3], i, rank); z * sigmoid(z); }),
   GIVES(N, 5, 71), FROM(REAL(N, 5, 9), REAL(71, 9), REAL(71), REAL(N, 5, 71)))
OP(linear_of_one_row, sn_linear(cx, x[0], x[1], NULL, NULL), SUM(k, 19, X(0, k) * X(1, i[0], k)), GIVES(N), FROM(REAL(19), REAL(N, 19)))

/* Normalisation */

OP(softmax, sn_softmax(cx, x[0], -1), exp(A) / SUM(b, 37, exp(X(0, i[0], b))), GIVES(N, 37), FROM(REAL(N, 37)))
OP(log_softmax, sn_log_softmax(cx, x[0], 1), A - log(SUM(b, 19, exp(X(0, i[0], b, i[2])))), GIVES(N, 19, 3), FROM(REAL(N, 19, 3)))

static double normalised(const array *x, const int64_t *i, double eps)
{
    double mean = SUM(c, 19, X(0, i[0], i[1], c)) / 19;
    return (element(x, i, 3) - mean) / sqrt(SUM(c, 19, pow(X(0, i[0], i[1], c) - mean, 2)) / 19 + eps);
}
OP(layer_norm, sn_layer_norm(cx, x[0], x[1], x[2], NULL), normalised(x, i, 1e-5) * B + C, GIVES(N, 13, 19), FROM(REAL(N, 13, 19), REAL(19), REAL(19)))
OP(layer_norm_without_bias, sn_layer_norm(cx, x[0], x[1], NULL, &(sn_norm_opts){.eps = 0.5}), normalised(x, i, 0.5) * B,
   GIVES(N, 2, 19), FROM(REAL(N, 2, 19), REAL(19)))

OP(rms_norm, sn_rms_norm(cx, x[0], x[1], NULL), (A) * B / sqrt(SUM(c, 19, pow(X(0, i[0], c), 2)) / 19 + 1e-5), GIVES(N, 19), FROM(REAL(N, 19), REAL(19)))

/* Attention */

static double turned(const array *x, const int64_t *i, sn_rotary_opts o)
{
    int64_t c = i[2], half = o.channels / 2, pair = o.halves ? c % half : c / 2;
    bool second = o.halves ? c >= half : c % 2;
    double angle = (double)(i[1] + o.offset) * pow(o.base, -(double)pair / (double)half);
    int64_t partner = c + (second ? -1 : 1) * (o.halves ? half : 1);
    return c >= o.channels ? X(0, i[0], i[1], c) : X(0, i[0], i[1], c) * cos(angle) + (second ? 1 : -1) * X(0, i[0], i[1], partner) * sin(angle);
}
#define HALVES (sn_rotary_opts){.channels = 18, .offset = 5000, .base = 500, .halves = true}
OP(rotary, sn_rotary(cx, x[0], NULL), turned(x, i, (sn_rotary_opts){.channels = 22, .base = 10000}), GIVES(N, 37, 22), FROM(REAL(N, 37, 22)))
OP(rotary_of_some_halves, sn_rotary(cx, x[0], &HALVES), turned(x, i, HALVES), GIVES(N, 37, 21), FROM(REAL(N, 37, 21)))

/* The inputs are q, k and v; then E and F if there is a window; then the mask, if `masked`. */
typedef struct pattern { double scale; int64_t window; bool causal, masked; } pattern;

static double attended(const array *x, const int64_t *i, pattern p)
{
    int64_t b = i[0], h = i[1], t = i[2], g = h / (SIZE(0, 1) / SIZE(1, 1)), width = SIZE(0, 3), mask = p.window ? 5 : 3;
    int64_t first = p.window ? sn_imax(t / p.window - 1, 0) * p.window : 0, end = p.causal ? t + 1 + SIZE(1, 2) - SIZE(0, 2) : SIZE(1, 2);
    double scale = sn_real_or(p.scale, 1 / sqrt((double)width)), total = 0, mixed = 0;
    for (int64_t s = first; s < end; s++) {
        double weight = p.masked && X(mask, b, s) == 0 ? 0 : exp(scale * SUM(c, width, X(0, b, h, t, c) * X(1, b, g, s, c)));
        total += weight;
        mixed += weight * X(2, b, g, s, i[3]);
    }
#define SLOT(projection, source, c) SUM(s, first, (p.masked ? X(mask, b, s) : 1) * X(projection, r, s) * X(source, b, g, s, c))
    for (int64_t r = 0; first > 0 && r < SIZE(3, 0); r++) {
        double weight = exp(scale * SUM(c, width, X(0, b, h, t, c) * SLOT(3, 1, c)));
        total += weight;
        mixed += weight * SLOT(4, 2, i[3]);
    }
    return total > 0 ? mixed / total : 0;
}

#define ATTEND(...) sn_attention(cx, x[0], x[1], x[2], &(sn_attention_opts){__VA_ARGS__})
#define QKV(heads, queries, key_heads, keys, width) REAL(N, heads, queries, width), REAL(N, key_heads, keys, width), REAL(N, key_heads, keys, width)
OP(causal_attention, ATTEND(.causal = true), attended(x, i, (pattern){.causal = true}), GIVES(N, 1, 141, 2), FROM(QKV(1, 141, 1, 141, 2)))
OP(attention_of_wide_heads, ATTEND(.scale = 0.1), attended(x, i, (pattern){.scale = 0.1}), GIVES(N, 2, 3, 69), FROM(QKV(2, 3, 2, 5, 69)))
OP(cross_attention_with_padding, ATTEND(.mask = x[3]), attended(x, i, (pattern){.masked = true}), GIVES(N, 2, 19, 3), FROM(QKV(2, 19, 2, 70, 3), OF(HOLES, N, 70)))
OP(attention_to_a_longer_past_in_groups, ATTEND(.causal = true), attended(x, i, (pattern){.causal = true}), GIVES(N, 4, 7, 3), FROM(QKV(4, 7, 2, 75, 3)))
OP(attention_in_which_some_see_no_key, ATTEND(.causal = true, .mask = x[3]), attended(x, i, (pattern){.causal = true, .masked = true}),
   GIVES(N, 1, 9, 3), FROM(QKV(1, 9, 1, 6, 3), OF(HOLES, N, 6)))

#define LINFORMER(...) sn_causal_linformer(cx, x[0], x[1], x[2], x[3], x[4], &(sn_linformer_opts){.scale = 0.2, __VA_ARGS__})
OP(causal_linformer, LINFORMER(.window = 5), attended(x, i, (pattern){0.2, 5, true, false}), GIVES(N, 2, 23, 3), FROM(QKV(2, 23, 2, 23, 3), REAL(3, 29), REAL(3, 29)))
OP(causal_linformer_with_padding_in_groups, LINFORMER(.window = 4, .mask = x[5]), attended(x, i, (pattern){0.2, 4, true, true}),
   GIVES(N, 2, 26, 3), FROM(QKV(2, 26, 1, 26, 3), REAL(2, 26), REAL(2, 26), OF(PADDING, N, 26)))
OP(causal_linformer_of_long_chunks, LINFORMER(.window = 67), attended(x, i, (pattern){0.2, 67, true, false}),
   GIVES(N, 1, 205, 1), FROM(QKV(1, 205, 1, 205, 1), REAL(1, 205), REAL(1, 205)))
OP(causal_linformer_of_many_slots, LINFORMER(.window = 1), attended(x, i, (pattern){0.2, 1, true, false}),
   GIVES(N, 1, 5, 2), FROM(QKV(1, 5, 1, 5, 2), REAL(70, 5), REAL(70, 5)))

/* Losses. With a weight and a bias among the inputs, the first is what the head gets. */

static double logit(const array *x, int64_t b, int64_t t, int64_t c)
{
    return x[2].values ? SUM(k, SIZE(0, 2), X(0, b, t, k) * X(2, c, k)) + X(3, c) : X(0, b, t, c);
}

static double loss_at(const array *x, int64_t b, int64_t t, double smoothing, int64_t ignore)
{
    int64_t target = (int64_t)X(1, b, t), classes = x[2].values ? SIZE(2, 0) : SIZE(0, 2);
    if (target == ignore)
        return 0;
    double spread = smoothing > 0 ? smoothing * SUM(c, classes, logit(x, b, t, c)) / (double)classes : 0;
    return log(SUM(c, classes, exp(logit(x, b, t, c)))) - (1 - smoothing) * logit(x, b, t, target) - spread;
}

#define SUMMED(smoothing, ignore) SUM(b, SIZE(1, 0), SUM(t, SIZE(1, 1), loss_at(x, b, t, smoothing, ignore)))
#define SCORED fmax(1, SUM(b, SIZE(1, 0), SUM(t, SIZE(1, 1), X(1, b, t) != SN_IGNORE)))
#define LOGITS(domain) FROM(REAL(N, 7, 19), BELOW(domain, 19, N, 7))
OP(cross_entropy, sn_cross_entropy(cx, x[0], x[1], NULL), SUMMED(0, SN_IGNORE) / SCORED, .result = {0}, LOGITS(TARGET))
OP(cross_entropy_of_each_with_smoothing, sn_cross_entropy(cx, x[0], x[1], &(sn_loss_opts){.smoothing = 0.1, .reduction = SN_REDUCE_NONE}),
   loss_at(x, i[0], i[1], 0.1, SN_IGNORE), GIVES(N, 7), LOGITS(TARGET))
OP(cross_entropy_ignoring_id_0, sn_cross_entropy(cx, x[0], x[1], &(sn_loss_opts){.ignore_index = &(int32_t){0}, .reduction = SN_REDUCE_SUM}),
   SUMMED(0, 0), .result = {0}, FROM(REAL(N, 7, 3), BELOW(INDEX, 3, N, 7)))
OP(head_loss, sn_head_loss(cx, x[0], x[2], x[3], x[1], &(sn_loss_opts){.smoothing = 0.1}), SUMMED(0.1, SN_IGNORE) / SCORED,
   .result = {0}, FROM(REAL(N, 7, 5), BELOW(TARGET, 19, N, 7), OF(VARIED, 19, 5), REAL(19)))
OP(head_loss_in_several_blocks, sn_head_loss(cx, x[0], x[2], x[3], x[1], &(sn_loss_opts){.reduction = SN_REDUCE_SUM}), SUMMED(0, SN_IGNORE),
   .result = {0}, FROM(REAL(N, 87, 1), BELOW(TARGET, 1031, N, 87), OF(VARIED, 1031, 1), REAL(1031)))
