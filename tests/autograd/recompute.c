/* sn_recompute(), against the same function with its activations stored. */
#include "tests/support/test.h"

/* The weight is the state, and so is tracked without being an input. */
static sn_tensor *noisy_layer(sn_ctx *c, void *weight, sn_tensor *const *inputs)
{
    sn_tensor *x = inputs[0];
    sn_tensor *h = sn_tanh(c, sn_linear(c, x, weight, NULL, NULL));
    return sn_add(c, x, sn_dropout(c, h, 0.5));
}

/* The second of them is recomputed. */
static sn_tensor *two_layers(sn_ctx *c, void *weight, sn_tensor *const *inputs)
{
    sn_tensor *h = noisy_layer(c, weight, inputs);
    return sn_recompute(c, noisy_layer, weight, SN_TENSORS(h));
}

static sn_tensor *four_stored_layers(sn_tensor *weight, sn_tensor *x)
{
    for (int i = 0; i < 4; i++)
        x = noisy_layer(cx, weight, &x);
    return x;
}

static sn_tensor *four_recomputed_layers(sn_tensor *weight, sn_tensor *x)
{
    sn_tensor *h = sn_recompute(cx, two_layers, weight, SN_TENSORS(x));
    return sn_recompute(cx, two_layers, weight, SN_TENSORS(h));
}

typedef struct outcome {
    sn_tensor *weight_grad;
    sn_tensor *next_draw; /* after the backward pass */
} outcome;

static outcome train_once(sn_tensor *(*model)(sn_tensor *weight, sn_tensor *x))
{
    sn_set_random_state(cx, 5);
    sn_set_training(cx, true);
    sn_tensor *weight = LEAF(NORMAL(16, 16));
    sn_tensor *y = model(weight, NORMAL(5, 16));
    outcome result;
    sn_grad(cx, SN_TENSORS(TOTAL(sn_mul(cx, y, y))), SN_TENSORS(weight), &result.weight_grad, NULL);
    result.next_draw = NORMAL(4);
    return result;
}

TEST(nested_recomputation_gives_the_bits_of_the_stored_gradient)
{
    outcome stored = train_once(four_stored_layers);
    outcome recomputed = train_once(four_recomputed_layers);
    expect_same(recomputed.weight_grad, stored.weight_grad);
}

TEST(recomputation_does_not_change_the_next_random_draw)
{
    outcome stored = train_once(four_stored_layers);
    outcome recomputed = train_once(four_recomputed_layers);
    expect_same(recomputed.next_draw, stored.next_draw);
}

TEST(recomputation_notices_a_weight_that_changed_meanwhile)
{
    sn_tensor *weight = LEAF(NORMAL(4, 4));
    sn_tensor *y = sn_recompute(cx, noisy_layer, weight, SN_TENSORS(NORMAL(2, 4)));
    sn_assign(cx, weight, NORMAL(4, 4));
    sn_backward(cx, TOTAL(y), NULL);
    expect_error(SN_ERR_STATE,
                 "backward of recompute: a [4,4] tensor that it saved has since been changed");
}
