/* The losses and the fused head against plain references in double. op_table.h tells how to read a
 * row. */
#include "tests/autograd/op_table.h"

enum {
    INPUT,   /* [B, T, classes]: the logits; or with a weight, [B, T, width]: the head's input */
    TARGETS, /* [B, T] */
    WEIGHT,  /* [classes, width] */
    BIAS     /* [classes] */
};

static bool has_head(const array *x)
{
    return x[WEIGHT].values != NULL;
}

static double logit(const array *x, int64_t b, int64_t t, int64_t c)
{
    if (!has_head(x))
        return X(INPUT, b, t, c);
    return SUM(k, SIZE(INPUT, 2), X(INPUT, b, t, k) * X(WEIGHT, c, k)) + X(BIAS, c);
}

static double loss_at(const array *x, int64_t b, int64_t t, double smoothing, int64_t ignore)
{
    int64_t target = (int64_t)X(TARGETS, b, t);
    if (target == ignore)
        return 0;
    int64_t classes = has_head(x) ? SIZE(WEIGHT, 0) : SIZE(INPUT, 2);
    double log_sum = log(SUM(c, classes, exp(logit(x, b, t, c))));
    double loss = log_sum - (1 - smoothing) * logit(x, b, t, target);
    if (smoothing > 0)
        loss -= smoothing * SUM(c, classes, logit(x, b, t, c)) / (double)classes;
    return loss;
}

static double summed_loss(const array *x, double smoothing, int64_t ignore)
{
    return SUM(b, SIZE(TARGETS, 0), SUM(t, SIZE(TARGETS, 1), loss_at(x, b, t, smoothing, ignore)));
}

static double mean_loss(const array *x, double smoothing)
{
    int64_t scored = 0;
    for (int64_t b = 0; b < SIZE(TARGETS, 0); b++)
        for (int64_t t = 0; t < SIZE(TARGETS, 1); t++)
            if (X(TARGETS, b, t) != SN_IGNORE)
                scored++;
    return summed_loss(x, smoothing, SN_IGNORE) / (double)sn_imax(scored, 1);
}

static double squared_error(double x, double target)
{
    return (x - target) * (x - target);
}

#define DELTA 0.7

static double huber(double x, double target)
{
    double size = fabs(x - target);
    return size <= DELTA ? size * size / 2 : DELTA * (size - DELTA / 2);
}

/* The target is the sigmoid of an input, which keeps it between 0 and 1. */
static double binary_entropy(double logit, double target_logit)
{
    double p = 1 / (1 + exp(-logit));
    double target = 1 / (1 + exp(-target_logit));
    return -target * log(p) - (1 - target) * log(1 - p);
}

/* Of inputs [B, T]. */
static double sum_of_pairs(const array *x, double (*loss)(double, double))
{
    return SUM(b, SIZE(0, 0), SUM(t, SIZE(0, 1), loss(X(0, b, t), X(1, b, t))));
}

static double mean_of_pairs(const array *x, double (*loss)(double, double))
{
    return sum_of_pairs(x, loss) / (double)sn_imax(SIZE(0, 0) * SIZE(0, 1), 1);
}

/* clang-format off */

#define CROSS_ENTROPY(...) sn_cross_entropy(cx, x[INPUT], x[TARGETS], &(sn_loss_opts){__VA_ARGS__})
#define HEAD_LOSS(...) \
    sn_head_loss(cx, x[INPUT], x[WEIGHT], x[BIAS], x[TARGETS], &(sn_loss_opts){__VA_ARGS__})

OP(cross_entropy, sn_cross_entropy(cx, x[INPUT], x[TARGETS], NULL),
   mean_loss(x, 0),
   GIVES_A_SCALAR, FROM(REAL(N, 7, 19), BELOW(TARGET, 19, N, 7)))

OP(cross_entropy_of_each_with_smoothing,
   CROSS_ENTROPY(.smoothing = 0.1, .reduction = SN_REDUCE_NONE),
   loss_at(x, i[0], i[1], 0.1, SN_IGNORE),
   GIVES(N, 7), FROM(REAL(N, 7, 19), BELOW(TARGET, 19, N, 7)))

OP(cross_entropy_with_nothing_but_smoothing, CROSS_ENTROPY(.smoothing = 1),
   mean_loss(x, 1),
   GIVES_A_SCALAR, FROM(REAL(N, 7, 19), BELOW(TARGET, 19, N, 7)))

OP(cross_entropy_ignoring_id_0,
   CROSS_ENTROPY(.ignore_index = &(int32_t){0}, .reduction = SN_REDUCE_SUM),
   summed_loss(x, 0, 0),
   GIVES_A_SCALAR, FROM(REAL(N, 7, 3), BELOW(INDEX, 3, N, 7)))

OP(head_loss, HEAD_LOSS(.smoothing = 0.1),
   mean_loss(x, 0.1),
   GIVES_A_SCALAR, FROM(REAL(N, 7, 5), BELOW(TARGET, 19, N, 7), OF(VARIED, 19, 5), REAL(19)))

OP(head_loss_in_several_blocks, HEAD_LOSS(.reduction = SN_REDUCE_SUM),
   summed_loss(x, 0, SN_IGNORE),
   GIVES_A_SCALAR,
   FROM(REAL(N, 87, 1), BELOW(TARGET, 1031, N, 87), OF(VARIED, 1031, 1), REAL(1031)))

/* Losses of each element against its target */

#define PAIRS FROM(REAL(N, 37), REAL(N, 37))
#define REDUCED(how) (&(sn_loss_opts){.reduction = SN_REDUCE_##how})
#define MSE(opts) sn_mse_loss(cx, x[0], x[1], opts)
#define HUBER(opts) sn_huber_loss(cx, x[0], x[1], DELTA, opts)
#define BCE(opts) sn_binary_cross_entropy(cx, x[0], sn_sigmoid(cx, x[1]), opts)

OP(mse_loss, MSE(NULL), mean_of_pairs(x, squared_error), GIVES_A_SCALAR, PAIRS)
OP(mse_loss_summed, MSE(REDUCED(SUM)), sum_of_pairs(x, squared_error), GIVES_A_SCALAR, PAIRS)
OP(mse_loss_of_each, MSE(REDUCED(NONE)), squared_error(A, B), GIVES(N, 37), PAIRS)

OP(huber_loss, HUBER(NULL), mean_of_pairs(x, huber), GIVES_A_SCALAR, PAIRS)
OP(huber_loss_summed, HUBER(REDUCED(SUM)), sum_of_pairs(x, huber), GIVES_A_SCALAR, PAIRS)
OP(huber_loss_of_each, HUBER(REDUCED(NONE)), huber(A, B), GIVES(N, 37), PAIRS)

OP(binary_cross_entropy, BCE(NULL), mean_of_pairs(x, binary_entropy), GIVES_A_SCALAR, PAIRS)
OP(binary_cross_entropy_of_each, BCE(REDUCED(NONE)), binary_entropy(A, B), GIVES(N, 37), PAIRS)

OP(binary_cross_entropy_summed, BCE(REDUCED(SUM)),
   sum_of_pairs(x, binary_entropy),
   GIVES_A_SCALAR, PAIRS)
