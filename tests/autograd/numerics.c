/* What op_table.c does not reach: extreme values, ties, long sums and randomness. */
#include "tests/support/op_check.h"

typedef sn_tensor *unary_op(sn_ctx *cx, sn_tensor *x);

/* Functions of one value */

/* From `edge` outwards an activation is ReLU. The values are repeated to make 35, so that they fall
 * in whole vectors and in a tail. */
static void expect_relu_beyond(unary_op *activation, float edge)
{
    sn_tensor *values = VECTOR(edge, 40, 1e4f, 1e30f, -edge, -40, -1e4f);
    sn_tensor *x = LEAF(SHAPED(sn_expand(cx, values, SN_DIMS(5, 7)), -1));
    sn_tensor *y = activation(cx, x);
    sn_backward(cx, TOTAL(y), NULL);
    expect_close(y, sn_relu(cx, x), 0, 1e-9);
    expect_close(sn_tensor_grad(x), sn_greater(cx, x, sn_scalar(cx, 0)), 0, 1e-9);
}

TEST_WITH_ALL_KERNELS(gelu_saturates_cleanly)
{
    expect_relu_beyond(sn_gelu, 11);
}

TEST_WITH_ALL_KERNELS(gelu_tanh_saturates_cleanly)
{
    expect_relu_beyond(sn_gelu_tanh, 11);
}

TEST_WITH_ALL_KERNELS(silu_saturates_cleanly)
{
    expect_relu_beyond(sn_silu, 30);
}

TEST_WITH_ALL_KERNELS(softplus_saturates_cleanly)
{
    expect_relu_beyond(sn_softplus, 30);
}

#define SAMPLES 5001

static void expect_as_libm(unary_op *ours, double (*libm)(double), sn_tensor *x)
{
    const double *inputs = values_of(x);
    const double *results = values_of(ours(cx, x));
    for (int64_t i = 0; i < sn_tensor_count(x); i++) {
        double expected = libm(inputs[i]);
        expect_near(results[i], expected, 5e-7 * fabs(expected));
    }
}

/* Over the whole range in which e^x is a normal float. */
static sn_tensor *exponents(void)
{
    return sn_uniform(cx, SN_DIMS(SAMPLES), -87, 88.7);
}

TEST_WITH_ALL_KERNELS(exp_is_accurate_over_its_whole_range)
{
    expect_as_libm(sn_exp, exp, exponents());
}

TEST_WITH_ALL_KERNELS(log_is_accurate_at_every_magnitude_and_around_1)
{
    expect_as_libm(sn_log, log, sn_exp(cx, exponents()));
    expect_as_libm(sn_log, log, sn_uniform(cx, SN_DIMS(SAMPLES), 0.5, 2));
}

TEST_WITH_ALL_KERNELS(tanh_is_accurate_at_every_magnitude_and_around_0)
{
    expect_as_libm(sn_tanh, tanh, sn_exp(cx, exponents()));
    expect_as_libm(sn_tanh, tanh, NORMAL(SAMPLES));
}

/* Random ones of every magnitude, and the floats nearest to multiples of pi / 2, where the sine or
 * the cosine is all but zero. Large and small ones share vectors. */
static sn_tensor *angles(void)
{
    sn_tensor *quarter_turns = sn_scale(cx, sn_arange(cx, SN_F32, SAMPLES), M_PI_2);
    sn_tensor *parts[] = {
        sn_exp(cx, exponents()),
        sn_neg(cx, sn_exp(cx, exponents())),
        sn_uniform(cx, SN_DIMS(SAMPLES), -10, 10),
        sn_uniform(cx, SN_DIMS(SAMPLES), -2e6, 2e6),
        quarter_turns,
        sn_scale(cx, quarter_turns, 128),
        VECTOR(1e6f, 0x1p20f, 3.4e38f),
    };
    return sn_concat(cx, (sn_tensors){.count = SN_LENGTH(parts), .at = parts}, 0);
}

TEST_WITH_ALL_KERNELS(sin_and_cos_are_accurate_at_every_magnitude_and_near_their_zeros)
{
    expect_as_libm(sn_sin, sin, angles());
    expect_as_libm(sn_cos, cos, angles());
}

static double softplus(double x)
{
    return log1p(exp(x));
}

static double log_sigmoid(double x)
{
    return -softplus(-x);
}

TEST_WITH_ALL_KERNELS(softplus_and_log_sigmoid_are_accurate_in_both_tails_and_around_0)
{
    sn_tensor *wide = sn_uniform(cx, SN_DIMS(SAMPLES), -87, 87);
    sn_tensor *x = sn_concat(cx, SN_TENSORS(wide, NORMAL(SAMPLES)), 0);
    expect_as_libm(sn_softplus, softplus, x);
    expect_as_libm(sn_log_sigmoid, log_sigmoid, x);
}

TEST_WITH_ALL_KERNELS(exp_beyond_its_range_is_zero_or_infinite)
{
    sn_tensor *y = sn_exp(cx, VECTOR(-INFINITY, 89, INFINITY));
    expect(same_bits(y, VECTOR(0, INFINITY, INFINITY)));
}

TEST_WITH_ALL_KERNELS(log_at_the_ends_of_its_range_is_infinite)
{
    sn_tensor *y = sn_log(cx, VECTOR(0, INFINITY));
    expect(same_bits(y, VECTOR(-INFINITY, INFINITY)));
}

TEST_WITH_ALL_KERNELS(log_of_a_negative_number_is_nan)
{
    expect(isnan(largest(sn_log(cx, VECTOR(-1)))));
}

TEST_WITH_ALL_KERNELS(nan_comes_through_exp_relu_and_max)
{
    expect(isnan(largest(sn_exp(cx, VECTOR(NAN)))));
    expect(isnan(largest(sn_relu(cx, VECTOR(NAN)))));
    expect(isnan(largest(sn_max(cx, VECTOR(1, NAN, 2), SN_ALL_AXES, false))));
}

TEST(softmax_takes_huge_and_infinitely_small_logits)
{
    expect_values(sn_softmax(cx, VECTOR(1e30f, 1e30f, -INFINITY), 0), 0.5f, 0.5f, 0);
}

/* Reductions */

TEST(the_norm_of_a_hundred_million_values_is_accurate_also_for_clipping)
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *x =
        sn_param_new(cx, model, "x", SN_DIMS(100000000), &(sn_param_opts){.constant = 0.001});
    expect_near(sn_item(cx, sn_l2_norm(cx, x, SN_ALL_AXES, false)), 10, 1e-4);
    sn_backward(cx, x, &(sn_backward_opts){.seed = x});
    expect_near(sn_clip_grad_norm(cx, model, INFINITY), 10, 1e-4);
}

TEST(a_norm_takes_values_whose_squares_overflow_a_float)
{
    expect_values(sn_l2_norm(cx, VECTOR(3e30f, 4e30f), SN_ALL_AXES, false), 5e30f);
}

TEST(ties_of_a_maximum_share_its_gradient)
{
    sn_tensor *x = LEAF(VECTOR(1, 7, 7, 2));
    sn_backward(cx, sn_max(cx, x, SN_ALL_AXES, false), NULL);
    expect_values(sn_tensor_grad(x), 0, 0.5f, 0.5f, 0);
}

TEST(argmax_gives_the_first_of_ties)
{
    expect_values(sn_argmax(cx, VECTOR(1, 7, 7, 2), SN_ALL_AXES, false), 1);
}

TEST(the_maximum_of_no_elements_is_an_error)
{
    sn_max(cx, NORMAL(0, 2), SN_DIMS(0), false);
    expect_error(SN_ERR_SHAPE, "no elements");
}

TEST(an_empty_list_of_axes_reduces_nothing)
{
    sn_tensor *x = NORMAL(2, 3);
    sn_dims no_axes = {.rank = 0};
    expect_same(sn_sum(cx, x, no_axes, false), x);
    expect_same(sn_max(cx, x, no_axes, false), x);
}

/* Indexing */

TEST(an_id_outside_the_vocabulary_is_named)
{
    sn_embedding(cx, NORMAL(16, 4), SHAPED(IDS(1, 2, 16, 3), 2, 2));
    expect_error(SN_ERR_RANGE,
                 "embedding: 16, at position 2 of [2,2], is outside the vocabulary of 16");
}

/* Dropout */

#define RATE 0.3

static sn_tensor *many_ones(void)
{
    return sn_full(cx, SN_DIMS(20, 100, 101), 1);
}

static sn_tensor *dropped_ones(void)
{
    sn_set_training(cx, true);
    return sn_dropout(cx, many_ones(), RATE);
}

static double mean_of(sn_tensor *x)
{
    return sn_item(cx, sn_mean(cx, x, SN_ALL_AXES, false));
}

/* It is 1 if each element is independent of the next along the axis. */
static double mean_product_of_neighbours(sn_tensor *x, int64_t axis)
{
    sn_tensor *earlier = sn_slice(cx, x, axis, 0, -1, 1);
    sn_tensor *later = sn_slice(cx, x, axis, 1, SN_END, 1);
    return mean_of(sn_mul(cx, earlier, later));
}

TEST(dropout_does_nothing_outside_training)
{
    sn_tensor *ones = many_ones();
    expect_same(sn_dropout(cx, ones, RATE), ones);
}

TEST(dropout_scales_up_what_it_keeps_and_is_unbiased)
{
    sn_tensor *kept = dropped_ones();
    expect_near(largest(kept), 1 / (1 - RATE), 1e-6);
    expect_near(mean_of(kept), 1, 0.006);
}

TEST(dropout_treats_neighbours_independently_along_every_axis)
{
    sn_tensor *kept = dropped_ones();
    expect_near(mean_product_of_neighbours(kept, 0), 1, 0.012);
    expect_near(mean_product_of_neighbours(kept, 1), 1, 0.012);
    expect_near(mean_product_of_neighbours(kept, 2), 1, 0.012);
}

TEST(two_dropouts_are_independent)
{
    sn_tensor *first = dropped_ones();
    sn_tensor *second = dropped_ones();
    expect_near(mean_of(sn_mul(cx, first, second)), 1, 0.012);
}

/* The gradient of a small weight, which is summed in pieces of the rows */

enum {
    ROWS = 2048,
    IN = 19,
    OUT = 70,
    PASSES = 2 /* the first fills the gradient, and the second adds to it */
};

typedef struct linear_run {
    sn_tensor *x;       /* [ROWS, IN] */
    sn_tensor *dy;      /* [ROWS, OUT] */
    sn_tensor *dweight; /* [OUT, IN] */
} linear_run;

/* Starts a new context. */
static linear_run run_linear_on(int64_t threads)
{
    restart((sn_ctx_opts){.threads = threads});
    sn_tensor *x = NORMAL(ROWS, IN);
    sn_tensor *weight = LEAF(NORMAL(OUT, IN));
    sn_tensor *dy = NORMAL(ROWS, OUT);
    for (int pass = 0; pass < PASSES; pass++)
        sn_backward(cx, sn_linear(cx, x, weight, NULL, NULL), &(sn_backward_opts){.seed = dy});
    return (linear_run){.x = x, .dy = dy, .dweight = sn_tensor_grad(weight)};
}

TEST(a_weight_gradient_over_many_rows_is_right)
{
    linear_run run = run_linear_on(1);
    const double *x = values_of(run.x);
    const double *dy = values_of(run.dy);
    double expected[OUT][IN] = {0};
    for (int row = 0; row < ROWS; row++)
        for (int out = 0; out < OUT; out++)
            for (int in = 0; in < IN; in++)
                expected[out][in] += PASSES * dy[row * OUT + out] * x[row * IN + in];
    expect_close(run.dweight, sn_tensor_new(cx, SN_F64, SN_DIMS(OUT, IN), expected), 1e-5, 0);
}

static void expect_dweight_on(int64_t threads, const float *expected)
{
    linear_run run = run_linear_on(threads);
    if (!same_bits(run.dweight, sn_tensor_new(cx, SN_F32, SN_DIMS(OUT, IN), expected)))
        FAIL("the gradient differs on %" PRId64 " threads", threads);
}

TEST(a_weight_gradient_over_many_rows_has_the_same_bits_on_any_threads)
{
    float on_one_thread[OUT * IN];
    linear_run run = run_linear_on(1);
    sn_tensor_read(cx, run.dweight, SN_F32, on_one_thread, SN_LENGTH(on_one_thread));
    expect_dweight_on(2, on_one_thread);
    expect_dweight_on(3, on_one_thread);
}
