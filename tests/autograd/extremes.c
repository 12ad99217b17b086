/* The edges of the ops for a model of one's own: infinities, NaN, huge values and bad arguments. */
#include "tests/support/op_check.h"

#define INF INFINITY
#define EACH (&(sn_loss_opts){.reduction = SN_REDUCE_NONE})

/* Equal as numbers, which infinities can be, and 0 and -0 are. */
#define expect_exactly(t, ...) expect(are_equal(t, VECTOR(__VA_ARGS__)))

static bool are_equal(sn_tensor *t, sn_tensor *expected)
{
    if (sn_tensor_count(t) != sn_tensor_count(expected))
        return false;
    sn_tensor *equal = sn_equal(cx, SHAPED(t, -1), expected);
    return sn_item(cx, TOTAL(equal)) == (double)sn_tensor_count(expected);
}

static sn_tensor *gradient(sn_tensor *y, sn_tensor *x)
{
    sn_backward(cx, TOTAL(y), NULL);
    return sn_tensor_grad(x);
}

/* Functions of one value */

TEST_WITH_ALL_KERNELS(softplus_and_its_gradient_take_infinities)
{
    sn_tensor *x = LEAF(VECTOR(-INF, -3e38f, 3e38f, INF));
    sn_tensor *y = sn_softplus(cx, x);
    expect_exactly(y, 0, 0, 3e38f, INF);
    expect_exactly(gradient(y, x), 0, 0, 1, 1);
}

TEST_WITH_ALL_KERNELS(log_sigmoid_and_its_gradient_take_infinities)
{
    sn_tensor *x = LEAF(VECTOR(-INF, -3e38f, 3e38f, INF));
    sn_tensor *y = sn_log_sigmoid(cx, x);
    expect_exactly(y, -INF, -3e38f, 0, 0);
    expect_exactly(gradient(y, x), 1, 1, 0, 0);
}

TEST_WITH_ALL_KERNELS(the_sine_and_cosine_of_infinity_are_nan)
{
    expect(isnan(largest(sn_sin(cx, VECTOR(INF)))));
    expect(isnan(largest(sn_cos(cx, VECTOR(-INF)))));
}

TEST_WITH_ALL_KERNELS(a_sine_has_the_same_bits_beside_a_huge_angle)
{
    sn_tensor *x = NORMAL(500);
    sn_tensor *pairs = sn_stack(cx, SN_TENSORS(x, sn_full(cx, SN_DIMS(500), 1e20)), 1);
    expect_same(sn_select(cx, sn_sin(cx, pairs), 1, 0), sn_sin(cx, x));
}

TEST_WITH_ALL_KERNELS(nan_comes_through)
{
    sn_tensor *nan = VECTOR(NAN);
    expect(isnan(largest(sn_sin(cx, nan))));
    expect(isnan(largest(sn_cos(cx, nan))));
    expect(isnan(largest(sn_softplus(cx, nan))));
    expect(isnan(largest(sn_log_sigmoid(cx, nan))));
    expect(isnan(largest(sn_min(cx, VECTOR(2, NAN, 1), SN_ALL_AXES, false))));
    expect(isnan(largest(sn_logsumexp(cx, VECTOR(INF, NAN, -INF), SN_ALL_AXES, false))));
    expect(isnan(largest(sn_mse_loss(cx, nan, VECTOR(0), NULL))));
    expect(isnan(largest(sn_huber_loss(cx, nan, VECTOR(0), 1, NULL))));
    expect(isnan(largest(sn_binary_cross_entropy(cx, nan, VECTOR(0), NULL))));
}

/* Reductions */

TEST(ties_of_a_minimum_share_its_gradient)
{
    sn_tensor *x = LEAF(VECTOR(1, -INF, -INF, 2));
    expect_exactly(gradient(sn_min(cx, x, SN_ALL_AXES, false), x), 0, 0.5f, 0.5f, 0);
}

TEST(argmin_gives_the_first_of_ties)
{
    expect_values(sn_argmin(cx, VECTOR(7, 1, 1, 2), SN_ALL_AXES, false), 1);
}

TEST(the_minimum_of_no_elements_is_an_error)
{
    sn_min(cx, NORMAL(0, 2), SN_DIMS(0), false);
    expect_error(SN_ERR_SHAPE, "min: these axes of [0,2] have no elements");
}

TEST_WITH_ALL_KERNELS(logsumexp_of_huge_values_has_the_gradient_of_their_softmax)
{
    sn_tensor *x = LEAF(SHAPED(VECTOR(1e30f, 1e30f, -INF, -3e38f, -INF, -3e38f), 2, 3));
    sn_tensor *y = sn_logsumexp(cx, x, SN_DIMS(1), false);
    expect_exactly(y, 1e30f, -3e38f);
    expect_exactly(gradient(y, x), 0.5f, 0.5f, 0, 0.5f, 0, 0.5f);
}

TEST_WITH_ALL_KERNELS(logsumexp_of_an_infinite_row_is_infinite_and_its_gradient_finite)
{
    sn_tensor *x = LEAF(SHAPED(VECTOR(-INF, -INF, 100, INF), 2, 2));
    sn_tensor *y = sn_logsumexp(cx, x, SN_DIMS(1), false);
    expect_exactly(y, -INF, INF);
    expect_exactly(gradient(y, x), 0, 0, 0, 1);
}

TEST(logsumexp_of_no_elements_is_minus_infinity)
{
    sn_tensor *x = LEAF(NORMAL(2, 0));
    sn_tensor *y = sn_logsumexp(cx, x, SN_DIMS(1), false);
    expect_exactly(y, -INF, -INF);
    expect_shape(gradient(y, x), 2, 0);
}

/* Padding and flipping */

TEST(ids_are_padded_and_flipped_as_ids)
{
    sn_tensor *ids = sn_flip(cx, sn_pad(cx, IDS(1, 2, 3), 0, 1, 0, SN_IGNORE), 0);
    expect_same(ids, IDS(3, 2, 1, SN_IGNORE));
}

TEST(a_flip_that_threads_share_is_whole)
{
    enum {
        COUNT = 200001
    };
    restart((sn_ctx_opts){.threads = 3});
    sn_tensor *x = sn_arange(cx, SN_F32, COUNT);
    expect_same(sn_flip(cx, x, 0), sn_sub(cx, sn_scalar(cx, COUNT - 1), x));
}

TEST(an_empty_axis_is_padded)
{
    expect_exactly(sn_pad(cx, NORMAL(0), 0, 1, 1, -INF), -INF, -INF);
}

TEST(padding_cannot_remove_more_than_there_is)
{
    sn_pad(cx, NORMAL(2, 3), 1, -2, -2, 0);
    expect_error(SN_ERR_SHAPE, "pad: cannot remove 4 elements from axis 1 of [2,3]");
}

TEST(padding_that_would_overflow_is_an_error)
{
    sn_pad(cx, NORMAL(2, 3), 1, INT64_MAX, INT64_MAX, 0);
    expect_error(SN_ERR_ARGUMENT, "before");
}

/* The causal mask */

TEST(the_causal_mask_replaces_whatever_later_keys_hold)
{
    sn_tensor *scores = SHAPED(VECTOR(1, NAN, INF, 2, 3, -INF, 4, 5, 6), 3, 3);
    expect_exactly(sn_causal_mask(cx, scores), 1, -INF, -INF, 2, 3, -INF, 4, 5, 6);
}

TEST(later_keys_get_no_gradient_whatever_comes_back)
{
    sn_tensor *scores = LEAF(SHAPED(VECTOR(1, NAN, INF, 2, 3, 0, 4, 5, 6), 3, 3));
    sn_tensor *seed = SHAPED(VECTOR(7, NAN, 1, 8, 9, INF, 1, 2, 3), 3, 3);
    sn_backward(cx, sn_causal_mask(cx, scores), &(sn_backward_opts){.seed = seed});
    expect_exactly(sn_tensor_grad(scores), 7, 0, 0, 8, 9, 0, 1, 2, 3);
}

TEST(an_attention_written_with_the_mask_is_the_fused_one)
{
    sn_tensor *q = NORMAL(2, 3, 5, 4);
    sn_tensor *k = NORMAL(2, 3, 9, 4);
    sn_tensor *v = NORMAL(2, 3, 9, 4);
    sn_tensor *scores = sn_causal_mask(cx, sn_matmul(cx, q, sn_transpose(cx, k, -1, -2)));
    sn_tensor *fused = sn_attention(cx, q, k, v, &(sn_attention_opts){.scale = 1, .causal = true});
    expect(largest(fused) > 0);
    expect_close(sn_matmul(cx, sn_softmax(cx, scores, -1), v), fused, 1e-5, 0);
}

TEST(the_causal_mask_refuses_a_vector_and_queries_that_would_see_no_key)
{
    sn_causal_mask(cx, NORMAL(3));
    expect_error(SN_ERR_SHAPE, "scores is [3], but must be [...,T,S]");
    sn_causal_mask(cx, NORMAL(3, 2));
    expect_error(SN_ERR_SHAPE, "no more queries T than keys S");
}

/* Losses */

TEST_WITH_ALL_KERNELS(a_certain_logit_costs_nothing_if_right_and_its_size_if_wrong)
{
    sn_tensor *logits = LEAF(VECTOR(INF, -INF, 1e30f, -1e30f, INF, 1e30f));
    sn_tensor *losses = sn_binary_cross_entropy(cx, logits, VECTOR(1, 0, 1, 1, 0, 0.75f), EACH);
    expect_exactly(losses, 0, 0, 0, 1e30f, INF, 0.25f * 1e30f);
    expect_exactly(gradient(losses, logits), 0, 0, 0, -1, 1, 0.25f);
}

TEST_WITH_ALL_KERNELS(a_confident_logit_keeps_its_tiny_loss_and_gradient)
{
    const float tiny = (float)exp(-30);
    sn_tensor *logits = LEAF(VECTOR(30, -30));
    sn_tensor *losses = sn_binary_cross_entropy(cx, logits, VECTOR(1, 0), EACH);
    expect_values(losses, tiny, tiny);
    expect_values(gradient(losses, logits), -tiny, tiny);
}

TEST_WITH_ALL_KERNELS(the_huber_loss_of_an_outlier_is_linear_and_its_gradient_delta)
{
    sn_tensor *x = LEAF(VECTOR(1e30f, -1e30f, INF));
    sn_tensor *losses = sn_huber_loss(cx, x, VECTOR(0, 0, 0), 2, EACH);
    expect_exactly(losses, 2 * 1e30f, 2 * 1e30f, INF);
    expect_exactly(gradient(losses, x), 2, -2, 2);
}

TEST(a_mean_square_is_finite_where_the_sum_of_squares_is_not)
{
    sn_tensor *x = sn_full(cx, SN_DIMS(100), 1e19);
    expect_values(sn_mse_loss(cx, x, sn_zeros(cx, SN_DIMS(100)), NULL), 1e38f);
}

TEST(every_element_is_scored)
{
    int64_t scored = 0;
    sn_mse_loss(cx, NORMAL(2, 3), NORMAL(2, 3), &(sn_loss_opts){.scored = &scored});
    expect(scored == 6);
}

TEST(targets_are_not_broadcast)
{
    sn_mse_loss(cx, NORMAL(4, 1), NORMAL(4), NULL);
    expect_error(SN_ERR_SHAPE, "mse_loss: targets is [4], but must be [4,1]");
}

TEST(an_option_for_classes_is_refused)
{
    sn_mse_loss(cx, NORMAL(4), NORMAL(4), &(sn_loss_opts){.smoothing = 0.1});
    expect_error(SN_ERR_ARGUMENT, "are for targets that are classes");
}

TEST(delta_must_be_positive)
{
    sn_huber_loss(cx, NORMAL(4), NORMAL(4), 0, NULL);
    expect_error(SN_ERR_ARGUMENT, "huber_loss: delta is 0, but must be above 0");
}

TEST(a_binary_target_outside_0_to_1_is_named)
{
    sn_binary_cross_entropy(cx, NORMAL(3), VECTOR(1, -1, 1), NULL);
    expect_error(SN_ERR_RANGE, "the target -1, at position 1 of [3], is not from 0 to 1");
    sn_binary_cross_entropy(cx, NORMAL(1), VECTOR(NAN), NULL);
    expect_error(SN_ERR_RANGE, "the target nan");
}
