/* Cross-entropy and the fused head against a plain reference in double. op_table.h tells how to
 * read a row. */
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
