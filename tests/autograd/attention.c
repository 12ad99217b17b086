/* What the table of attention does not reach: NaN in padding, dropout, length and memory. */
#include "tests/support/op_check.h"

#define TIME_AXIS 2 /* of [B, H, T, d] */

typedef struct outcome {
    sn_tensor *y;
    sn_tensor *dx;
} outcome;

/* Left padding */

#define PADS 3
#define TOKENS 70

static sn_tensor *pad_left_with_nan(sn_tensor *x)
{
    sn_tensor *pads = sn_full(cx, SN_DIMS(1, 2, PADS, 4), NAN);
    return sn_concat(cx, SN_TENSORS(pads, x), TIME_AXIS);
}

static sn_tensor *left_padding_mask(void)
{
    int32_t mask[PADS + TOKENS] = {0};
    for (int t = PADS; t < PADS + TOKENS; t++)
        mask[t] = 1;
    return sn_tensor_new(cx, SN_I32, SN_DIMS(1, PADS + TOKENS), mask);
}

static sn_tensor *grad_of_total(sn_tensor *y, sn_tensor *x)
{
    sn_tensor *grad;
    sn_grad(cx, SN_TENSORS(TOTAL(y)), SN_TENSORS(x), &grad, NULL);
    return grad;
}

TEST(nan_in_left_padding_reaches_no_real_position)
{
    sn_tensor *x = LEAF(NORMAL(1, 2, TOKENS, 4));
    sn_tensor *plain = sn_attention(cx, x, x, x, &(sn_attention_opts){.causal = true});

    sn_tensor *padded = pad_left_with_nan(x);
    sn_attention_opts masked = {.mask = left_padding_mask(), .causal = true};
    sn_tensor *y = sn_attention(cx, padded, padded, padded, &masked);
    sn_tensor *real = sn_slice(cx, y, TIME_AXIS, PADS, SN_END, 1);
    expect_close(real, plain, 1e-6, 0);
    expect_close(grad_of_total(real, x), grad_of_total(plain, x), 1e-5, 0);
}

TEST(the_linformer_refuses_left_padding)
{
    sn_tensor *x = pad_left_with_nan(NORMAL(1, 2, TOKENS, 4));
    sn_tensor *e = NORMAL(2, PADS + TOKENS);
    sn_tensor *f = NORMAL(2, PADS + TOKENS);
    sn_causal_linformer(cx, x, x, x, e, f, &(sn_linformer_opts){.mask = left_padding_mask()});
    expect_error(SN_ERR_ARGUMENT, "pad on the right");
}

/* The Linformer */

TEST(the_linformer_is_full_attention_for_two_chunks_and_no_further)
{
    const int64_t span = 64;
    const int64_t two_chunks = span / 2; /* of the default window */
    sn_tensor *q = NORMAL(2, 2, 53, 8);
    sn_tensor *k = NORMAL(2, 2, 53, 8);
    sn_tensor *v = NORMAL(2, 2, 53, 8);
    sn_tensor *e = NORMAL(5, span);
    sn_tensor *f = NORMAL(5, span);
    sn_tensor *full = sn_attention(cx, q, k, v, &(sn_attention_opts){.causal = true});
    sn_tensor *linformer = sn_causal_linformer(cx, q, k, v, e, f, NULL);

    expect_close(sn_slice(cx, linformer, TIME_AXIS, 0, two_chunks, 1),
                 sn_slice(cx, full, TIME_AXIS, 0, two_chunks, 1), 1e-6, 0);
    sn_tensor *difference = sn_sub(cx, linformer, full);
    expect(largest(sn_select(cx, difference, TIME_AXIS, two_chunks)) > 0.1);
}

/* Dropout */

static sn_tensor *attention_with_dropout(sn_ctx *c, void *state, sn_tensor *const *x)
{
    (void)state;
    return sn_attention(c, x[0], x[1], x[2], &(sn_attention_opts){.dropout = 0.4, .causal = true});
}

static sn_tensor *linformer_with_dropout(sn_ctx *c, void *state, sn_tensor *const *x)
{
    (void)state;
    sn_linformer_opts opts = {.window = 3, .dropout = 0.4};
    return sn_causal_linformer(c, x[0], x[1], x[2], x[3], x[4], &opts);
}

TEST_WITH_ALL_KERNELS(the_backward_pass_of_attention_replays_its_dropout)
{
    sn_set_training(cx, true);
    sn_tensor *q = LEAF(NORMAL(1, 2, 19, 2));
    sn_tensor *k = LEAF(NORMAL(1, 2, 19, 2));
    sn_tensor *v = LEAF(NORMAL(1, 2, 19, 2));
    expect(sn_gradcheck(cx, attention_with_dropout, NULL, SN_TENSORS(q, k, v), NULL) == SN_OK);
}

TEST_WITH_ALL_KERNELS(the_backward_pass_of_the_linformer_replays_its_dropout)
{
    sn_set_training(cx, true);
    sn_tensor *q = LEAF(NORMAL(1, 2, 19, 2));
    sn_tensor *k = LEAF(NORMAL(1, 2, 19, 2));
    sn_tensor *v = LEAF(NORMAL(1, 2, 19, 2));
    sn_tensor *e = LEAF(sn_normal(cx, SN_DIMS(2, 19), 0.3));
    sn_tensor *f = LEAF(sn_normal(cx, SN_DIMS(2, 19), 0.3));
    sn_tensors inputs = SN_TENSORS(q, k, v, e, f);
    expect(sn_gradcheck(cx, linformer_with_dropout, NULL, inputs, NULL) == SN_OK);
}

TEST_WITH_ALL_KERNELS(attention_dropout_scales_up_what_it_keeps_and_is_unbiased)
{
    sn_set_training(cx, true);
    sn_tensor *ones = sn_full(cx, SN_DIMS(40, 4, 80, 1), 1);
    sn_tensor *y = attention_with_dropout(cx, NULL, SN_TENSORS(ones, ones, ones).at);
    expect(largest(y) > 1.6);
    expect_near(sn_item(cx, sn_mean(cx, y, SN_ALL_AXES, false)), 1, 0.01);
}

/* Length */

/* On either side of the length from which keys and values are copied to lie head by head. */
#define SHORT 2000
#define LONG 2050

/* Attends over the first `length` positions, and returns the first SHORT of the result.
 * x: [B, LONG, 3, H, d], with q, k and v side by side; dy: [B, H, LONG, d] */
static outcome attend_to_prefix(sn_tensor *x, sn_tensor *dy, int64_t length)
{
    sn_tensor *prefix = sn_slice(cx, x, 1, 0, length, 1);
    sn_tensor *qkv = sn_permute(cx, prefix, SN_DIMS(2, 0, 3, 1, 4)); /* [3, B, H, length, d] */
    sn_tensor *q = sn_select(cx, qkv, 0, 0);
    sn_tensor *k = sn_select(cx, qkv, 0, 1);
    sn_tensor *v = sn_select(cx, qkv, 0, 2);
    sn_tensor *y = sn_attention(cx, q, k, v, &(sn_attention_opts){.causal = true});

    sn_tensor *seed = sn_slice(cx, dy, TIME_AXIS, 0, length, 1);
    outcome result = {.y = sn_slice(cx, y, TIME_AXIS, 0, SHORT, 1)};
    sn_grad(cx, SN_TENSORS(y), SN_TENSORS(x), &result.dx, &(sn_grad_opts){.seeds = &seed});
    return result;
}

TEST(long_attention_gives_a_prefix_what_a_short_one_does)
{
    sn_tensor *x = LEAF(NORMAL(1, LONG, 3, 2, 4));
    sn_tensor *dy = NORMAL(1, 2, LONG, 4);
    sn_assign(cx, sn_slice(cx, dy, TIME_AXIS, SHORT, SN_END, 1), sn_scalar(cx, 0));
    outcome short_run = attend_to_prefix(x, dy, SHORT);
    outcome long_run = attend_to_prefix(x, dy, LONG);
    expect_close(long_run.y, short_run.y, 1e-6, 0);
    expect_close(long_run.dx, short_run.dx, 1e-6, 0);
    expect(largest(short_run.dx) > 0);
}

TEST(attention_never_holds_the_square_of_its_scores)
{
    restart((sn_ctx_opts){.threads = 2});
    const int64_t length = 4096;
    const int64_t square_bytes = length * length * (int64_t)sizeof(float);
    sn_tensor *x = NORMAL(1, 1, length, 4);
    int64_t before = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    sn_ctx_reset_peak(cx);
    sn_require_grad(cx, x, true);
    sn_backward(cx, TOTAL(sn_attention(cx, x, x, x, NULL)), NULL);
    expect(largest(sn_select(cx, sn_tensor_grad(x), TIME_AXIS, 0)) > 0);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) - before < square_bytes / 50);
}
