/* What the table of ops does not reach: extreme values, randomness, and memory. */
#include "tests/support/test.h"

#define EACH_TABLE                                                                              \
    for (int table = 0; sn_kernels_available(table) &&                                          \
                        (restart((sn_ctx_opts){.kernels = sn_kernels_available(table)}), true); \
         table++)

TEST(gelu_and_silu_saturate_cleanly_in_lanes_and_tails)
{
    sn_tensor *(*functions[])(sn_ctx *, sn_tensor *) = {sn_gelu, sn_gelu_tanh, sn_silu};
    EACH_TABLE
    {
        for (int f = 0; f < 3; f++) {
            float low = f == 2 ? 30 : 11;
            sn_tensor *x = LEAF(SHAPED(
                sn_expand(cx, VECTOR(low, 40, 1e4f, 1e30f, -low, -40, -1e4f), SN_DIMS(5, 7)), -1));
            sn_tensor *y = functions[f](cx, x);
            sn_backward(cx, TOTAL(y), NULL);
            expect_close(y, sn_relu(cx, x), 0, 1e-9);
            expect_close(sn_tensor_grad(x), sn_greater(cx, x, sn_scalar(cx, 0)), 0, 1e-9);
        }
    }
}

static void compare_over(sn_tensor *(*ours)(sn_ctx *, sn_tensor *), double (*libm)(double),
                         sn_tensor *x)
{
    const double *in = values_of(x), *out = values_of(ours(cx, x));
    for (int64_t i = 0; i < sn_tensor_count(x); i++)
        expect_near(out[i], libm(in[i]), 5e-7 * fabs(libm(in[i])));
}

TEST(exp_log_and_tanh_are_accurate_over_their_whole_range)
{
    EACH_TABLE
    {
        sn_tensor *wide = sn_uniform(cx, SN_DIMS(5001), -87, 88.7), *sizes = sn_exp(cx, wide);
        compare_over(sn_exp, exp, wide);
        compare_over(sn_log, log, sizes);
        compare_over(sn_log, log, sn_uniform(cx, SN_DIMS(5001), 0.5, 2));
        compare_over(sn_tanh, tanh, sizes);
        compare_over(sn_tanh, tanh, NORMAL(5001));
        expect(
            same_bits(sn_exp(cx, VECTOR(-INFINITY, 89, INFINITY)), VECTOR(0, INFINITY, INFINITY)));
        expect(same_bits(sn_log(cx, VECTOR(0, INFINITY)), VECTOR(-INFINITY, INFINITY)));
        expect(isnan(largest(sn_log(cx, VECTOR(-1)))) && isnan(largest(sn_exp(cx, VECTOR(NAN)))));
        expect(isnan(largest(sn_relu(cx, VECTOR(NAN)))) &&
               isnan(largest(sn_max(cx, VECTOR(1, NAN, 2), SN_ALL_AXES, false))));
    }
}

TEST(the_norm_of_a_hundred_million_values_is_accurate_also_for_clipping)
{
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *x =
        sn_param_new(cx, model, "x", SN_DIMS(100000000), &(sn_param_opts){.constant = 0.001});
    expect_near(sn_item(cx, sn_l2_norm(cx, x, SN_ALL_AXES, false)), 10, 1e-4);
    sn_backward(cx, x, &(sn_backward_opts){.seed = x});
    expect_near(sn_clip_grad_norm(cx, model, INFINITY), 10, 1e-4);
    expect_values(sn_l2_norm(cx, VECTOR(3e30f, 4e30f), SN_ALL_AXES, false), 5e30f);
}

TEST(ties_of_a_maximum_share_its_gradient_and_the_first_is_its_place)
{
    sn_tensor *x = LEAF(VECTOR(1, 7, 7, 2));
    sn_backward(cx, sn_max(cx, x, SN_ALL_AXES, false), NULL);
    expect_values(sn_tensor_grad(x), 0, 0.5f, 0.5f, 0);
    expect_values(sn_argmax(cx, x, SN_ALL_AXES, false), 1);
    sn_max(cx, NORMAL(0, 2), SN_DIMS(0), false);
    expect_error(SN_ERR_SHAPE, "no elements");
}

TEST(softmax_takes_huge_and_infinitely_small_logits)
{
    expect_values(sn_softmax(cx, VECTOR(1e30f, 1e30f, -INFINITY), 0), 0.5f, 0.5f, 0);
    expect_near(sn_item(cx, sn_cross_entropy(cx, VECTOR(1e6f, 1e6f, -INFINITY),
                                             sn_select(cx, IDS(1), 0, 0), NULL)),
                log(2), 1e-6);
}

TEST(a_loss_with_every_target_ignored_is_zero_with_a_zero_gradient)
{
    sn_tensor *x = LEAF(NORMAL(2, 3)), *weight = LEAF(NORMAL(5, 3));
    int64_t scored = -1;
    sn_tensor *loss = sn_head_loss(cx, x, weight, NULL, IDS(SN_IGNORE, SN_IGNORE),
                                   &(sn_loss_opts){.scored = &scored});
    sn_backward(cx, loss, NULL);
    expect(sn_item(cx, loss) == 0 && scored == 0 && largest(sn_tensor_grad(x)) == 0 &&
           largest(sn_tensor_grad(weight)) == 0);
}

TEST(a_loss_counts_its_hits_with_ties_going_to_the_first)
{
    int64_t correct = -1;
    sn_cross_entropy(cx, SHAPED(VECTOR(1, 2, 5, 5, 5, 5, 9, 0), 4, 2), IDS(1, 0, 1, SN_IGNORE),
                     &(sn_loss_opts){.correct = &correct});
    expect(correct == 2);
}

TEST(an_id_outside_the_vocabulary_is_named)
{
    sn_embedding(cx, NORMAL(16, 4), SHAPED(IDS(1, 2, 16, 3), 2, 2));
    expect_error(SN_ERR_RANGE,
                 "embedding: 16, at position 2 of [2,2], is outside the vocabulary of 16");
    sn_cross_entropy(cx, NORMAL(2, 4), IDS(0, -1), NULL);
    expect_error(SN_ERR_RANGE, "-1, at position 1");
}

static int64_t peak_of_backward(sn_tensor *(*compute)(sn_tensor *), sn_tensor *x)
{
    int64_t before = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    sn_ctx_reset_peak(cx);
    sn_backward(cx, TOTAL(compute(LEAF(x))), NULL);
    expect(largest(sn_select(cx, sn_tensor_grad(x), -2, 0)) > 0);
    return sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) - before;
}

static sn_tensor *self_attention(sn_tensor *x)
{
    return sn_attention(cx, x, x, x, NULL);
}

static sn_tensor *tied_head(sn_tensor *x)
{
    return sn_head_loss(cx, x, x, NULL, sn_randint(cx, SN_DIMS(4096), 4096), NULL);
}

TEST(attention_and_the_head_never_hold_a_square_matrix)
{
    restart((sn_ctx_opts){.threads = 2});
    int64_t square = (int64_t)4096 * 4096 * 4;
    expect(peak_of_backward(self_attention, NORMAL(1, 1, 4096, 4)) < square / 50);
    expect(peak_of_backward(tied_head, NORMAL(4096, 4)) < square / 10);
}

TEST(nan_in_left_padding_reaches_no_real_position)
{
    sn_tensor *x = LEAF(NORMAL(1, 2, 70, 4)), *grads[2];
    sn_tensor *padded = sn_concat(cx, SN_TENSORS(sn_full(cx, SN_DIMS(1, 2, 3, 4), NAN), x), 2);
    sn_tensor *mask = SHAPED(
        sn_cast(cx, sn_greater(cx, sn_arange(cx, SN_F32, 73), sn_scalar(cx, 2)), SN_I32), 1, 73);
    sn_tensor *plain = sn_attention(cx, x, x, x, &(sn_attention_opts){.causal = true});
    sn_tensor *real = sn_slice(cx,
                               sn_attention(cx, padded, padded, padded,
                                            &(sn_attention_opts){.mask = mask, .causal = true}),
                               2, 3, SN_END, 1);
    sn_grad(cx, SN_TENSORS(TOTAL(plain)), SN_TENSORS(x), &grads[0], NULL);
    sn_grad(cx, SN_TENSORS(TOTAL(real)), SN_TENSORS(x), &grads[1], NULL);
    expect_close(real, plain, 1e-6, 0);
    expect_close(grads[1], grads[0], 1e-5, 0);
    sn_causal_linformer(cx, padded, padded, padded, NORMAL(2, 73), NORMAL(2, 73),
                        &(sn_linformer_opts){.mask = mask});
    expect_error(SN_ERR_ARGUMENT, "pad on the right");
}

TEST(the_first_two_chunks_of_the_linformer_are_full_attention)
{
    sn_tensor *q = NORMAL(2, 2, 53, 8), *k = NORMAL(2, 2, 53, 8), *v = NORMAL(2, 2, 53, 8);
    sn_tensor *full = sn_attention(cx, q, k, v, &(sn_attention_opts){.causal = true});
    sn_tensor *cheap = sn_causal_linformer(cx, q, k, v, NORMAL(5, 64), NORMAL(5, 64), NULL);
    expect_close(sn_slice(cx, cheap, 2, 0, 32, 1), sn_slice(cx, full, 2, 0, 32, 1), 1e-6, 0);
    expect(largest(sn_select(cx, sn_sub(cx, cheap, full), 2, 32)) > 0.1);
}

TEST(dropout_keeps_the_right_share_independently_and_only_in_training)
{
    sn_tensor *ones = sn_full(cx, SN_DIMS(20, 100, 101), 1);
    expect_same(sn_dropout(cx, ones, 0.3), ones);
    sn_set_training(cx, true);
    sn_tensor *kept = sn_dropout(cx, ones, 0.3);
    expect_near(largest(kept), 1 / 0.7, 1e-6);
    expect_near(sn_item(cx, sn_mean(cx, kept, SN_ALL_AXES, false)), 1, 0.006);
    for (int axis = 0; axis < 3; axis++) {
        sn_tensor *neighbours =
            sn_mul(cx, sn_slice(cx, kept, axis, 1, SN_END, 1), sn_slice(cx, kept, axis, 0, -1, 1));
        expect_near(sn_item(cx, sn_mean(cx, neighbours, SN_ALL_AXES, false)), 1, 0.012);
    }
    expect_near(
        sn_item(cx, sn_mean(cx, sn_mul(cx, kept, sn_dropout(cx, ones, 0.3)), SN_ALL_AXES, false)),
        1, 0.012);
}

static sn_tensor *dropping_attention(sn_ctx *c, void *linformer, sn_tensor *const *x)
{
    return linformer ? sn_causal_linformer(c, x[0], x[1], x[2], x[3], x[4],
                                           &(sn_linformer_opts){.window = 3, .dropout = 0.4})
                     : sn_attention(c, x[0], x[1], x[2],
                                    &(sn_attention_opts){.dropout = 0.4, .causal = true});
}

TEST(attention_dropout_is_unbiased_and_replays_in_the_backward_pass)
{
    EACH_TABLE
    {
        sn_set_training(cx, true);
        sn_tensor *x[5];
        for (int i = 0; i < 5; i++)
            x[i] = LEAF(i < 3 ? NORMAL(1, 2, 19, 2) : sn_normal(cx, SN_DIMS(2, 19), 0.3));
        expect(sn_gradcheck(cx, dropping_attention, NULL, (sn_tensors){3, x}, NULL) == SN_OK);
        expect(sn_gradcheck(cx, dropping_attention, x, (sn_tensors){5, x}, NULL) == SN_OK);
        sn_tensor *ones = sn_full(cx, SN_DIMS(40, 4, 80, 1), 1),
                  *y = dropping_attention(cx, NULL, (sn_tensor *[]){ones, ones, ones});
        expect_near(sn_item(cx, sn_mean(cx, y, SN_ALL_AXES, false)), 1, 0.01);
        expect(largest(y) > 1.6);
    }
}

TEST(a_weight_gradient_over_many_rows_is_right_and_the_same_on_any_threads)
{
    enum {
        ROWS = 2048,
        IN = 19,
        OUT = 70
    };
    uint32_t first = 0;
    for (int threads = 1; threads <= 3; threads++) {
        restart((sn_ctx_opts){.threads = threads});
        sn_tensor *x = NORMAL(ROWS, IN), *weight = LEAF(NORMAL(OUT, IN)), *seed = NORMAL(ROWS, OUT);
        for (int twice = 0; twice < 2; twice++)
            sn_backward(cx, sn_linear(cx, x, weight, NULL, NULL),
                        &(sn_backward_opts){.seed = seed});
        double expected[OUT][IN] = {0}, *xs = values_of(x), *seeds = values_of(seed);
        for (int row = 0; row < ROWS; row++)
            for (int i = 0; i < OUT * IN; i++)
                expected[i / IN][i % IN] += 2 * seeds[row * OUT + i / IN] * xs[row * IN + i % IN];
        expect_close(sn_tensor_grad(weight), sn_tensor_new(cx, SN_F64, SN_DIMS(OUT, IN), expected),
                     1e-5, 0);
        sn_dict *result = sn_dict_new(cx);
        sn_dict_set_tensor(cx, result, "gradient", sn_tensor_grad(weight));
        first = first ? first : sn_dict_crc32(cx, result);
        expect(sn_dict_crc32(cx, result) == first);
    }
}

TEST(long_attention_gives_each_prefix_what_a_short_one_does)
{
    sn_tensor *x = LEAF(NORMAL(1, 2050, 3, 2, 4)), *seed = NORMAL(1, 2, 2050, 4), *grads[2],
              *results[2];
    sn_assign(cx, sn_slice(cx, seed, 2, 2000, SN_END, 1), sn_scalar(cx, 0));
    for (int i = 0; i < 2; i++) {
        sn_tensor *all =
            sn_permute(cx, sn_slice(cx, x, 1, 0, i ? SN_END : 2000, 1), SN_DIMS(2, 0, 3, 1, 4));
        sn_tensor *y = sn_attention(cx, sn_select(cx, all, 0, 0), sn_select(cx, all, 0, 1),
                                    sn_select(cx, all, 0, 2), &(sn_attention_opts){.causal = true});
        sn_tensor *own = sn_slice(cx, seed, 2, 0, sn_tensor_dim(y, 2), 1);
        results[i] = sn_slice(cx, y, 2, 0, 2000, 1);
        sn_grad(cx, SN_TENSORS(y), SN_TENSORS(x), &grads[i], &(sn_grad_opts){.seeds = &own});
    }
    expect_close(results[1], results[0], 1e-6, 0);
    expect_close(grads[1], grads[0], 1e-6, 0);
    expect(largest(grads[0]) > 0);
}

TEST(an_empty_list_of_axes_reduces_nothing)
{
    sn_tensor *x = NORMAL(2, 3);
    expect_same(sn_sum(cx, x, (sn_dims){0}, false), x);
    expect_same(sn_max(cx, x, (sn_dims){0}, false), x);
}
