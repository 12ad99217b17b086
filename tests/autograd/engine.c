#include "tests/support/test.h"

TEST(backward_accumulates_until_the_gradient_is_cleared)
{
    sn_tensor *x = LEAF(VECTOR(1, 2));
    for (int i = 0; i < 2; i++)
        sn_backward(cx, TOTAL(sn_mul(cx, x, x)), NULL);
    expect_values(sn_tensor_grad(x), 4, 8);
    sn_clear_grad(x);
    expect(!sn_tensor_grad(x));
}

TEST(leaves_never_share_a_gradient_with_each_other_or_the_seed)
{
    sn_tensor *a = LEAF(VECTOR(1, 2)), *b = LEAF(VECTOR(3, 4)), *seed = VECTOR(5, 6);
    sn_backward(cx, sn_add(cx, a, b), &(sn_backward_opts){.seed = seed});
    sn_assign(cx, sn_tensor_grad(a), sn_scalar(cx, 9));
    expect_values(sn_tensor_grad(b), 5, 6);
    expect_values(seed, 5, 6);
}

TEST(grad_takes_several_outputs_and_any_inputs_and_leaves_gradients_alone)
{
    sn_tensor *w = LEAF(VECTOR(3)), *x = LEAF(VECTOR(2)), *grads[3];
    sn_tensor *h = sn_mul(cx, w, x), *y = sn_mul(cx, h, h);
    sn_backward(cx, h, &(sn_backward_opts){.retain_graph = true});
    sn_grad(cx, SN_TENSORS(y, h), SN_TENSORS(x, h, x), grads, NULL);
    expect_values(grads[0], 39);
    expect_values(grads[1], 13);
    expect_values(grads[2], 39);
    expect_values(sn_tensor_grad(w), 2);
    expect_values(sn_tensor_grad(x), 3);
}

TEST(an_unused_input_is_an_error_unless_it_is_allowed)
{
    sn_tensor *x = LEAF(VECTOR(2)), *unused = LEAF(VECTOR(1)), *grads[2];
    sn_grad(cx, SN_TENSORS(sn_exp(cx, x)), SN_TENSORS(x, unused), grads, NULL);
    expect_error(SN_ERR_STATE, "no output depends on input 1");
    sn_grad(cx, SN_TENSORS(sn_neg(cx, x)), SN_TENSORS(x, unused), grads,
            &(sn_grad_opts){.allow_unused = true});
    expect(!grads[1]);
    expect_values(grads[0], -1);
}

TEST(a_second_backward_needs_the_graph_retained)
{
    sn_tensor *x = LEAF(VECTOR(3)), *y = sn_mul(cx, x, x);
    sn_backward(cx, y, &(sn_backward_opts){.retain_graph = true});
    sn_backward(cx, y, NULL);
    expect_values(sn_tensor_grad(x), 12);
    sn_backward(cx, y, NULL);
    expect_error(SN_ERR_STATE, "backward of mul: an earlier pass freed what it saved");
}

TEST(nothing_is_tracked_without_recording_or_past_a_detach)
{
    sn_tensor *x = LEAF(VECTOR(3));
    sn_backward(cx, sn_mul(cx, x, sn_detach(cx, x)), NULL);
    expect_values(sn_tensor_grad(x), 3);
    expect(sn_set_recording(cx, false));
    sn_backward(cx, sn_exp(cx, x), NULL);
    expect_error(SN_ERR_STATE, "not tracked");
    sn_set_recording(cx, true);
    sn_backward(cx, sn_expand(cx, x, SN_DIMS(2)), NULL);
    expect_error(SN_ERR_SHAPE, "needs a seed");
}

TEST(changing_a_saved_value_in_place_is_an_error)
{
    sn_tensor *x = LEAF(VECTOR(3)), *factor = VECTOR(2, 5),
              *y = sn_mul(cx, x, sn_select(cx, factor, 0, 0));
    sn_assign(cx, factor, sn_scalar(cx, 0));
    sn_backward(cx, y, NULL);
    expect_error(SN_ERR_STATE, "changed in place");
    sn_assign(cx, y, x);
    expect_error(SN_ERR_STATE, "tracked result");
}

TEST(backward_frees_what_was_saved_as_it_goes)
{
    sn_tensor *x = LEAF(NORMAL(1 << 16)), *y = x;
    sn_scope scope = sn_scope_open(cx);
    for (int i = 0; i < 20; i++)
        y = sn_tanh(cx, y);
    y = sn_scope_keep(cx, scope, TOTAL(y));
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) > 20 << 18);
    sn_backward(cx, y, NULL);
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) < 3 << 18 && largest(sn_tensor_grad(x)) > 0);
}

TEST(a_chain_of_a_million_nodes_needs_no_deep_stack)
{
    sn_tensor *x = LEAF(sn_scalar(cx, 1)), *y = x, *grad;
    sn_scope scope = sn_scope_open(cx);
    for (int i = 0; i < 1000000; i++)
        y = sn_scope_keep(cx, scope, sn_neg(cx, y));
    sn_grad(cx, SN_TENSORS(y), SN_TENSORS(x), &grad, NULL);
    expect_values(grad, 1);
}

/* An op of one's own with two outputs, whose rule runs a backward pass of its own. */
static void split_square_backward(sn_ctx *c, sn_node *node)
{
    sn_set_recording(c, true);
    sn_tensor *x = sn_require_grad(c, sn_detach(c, sn_node_saved(node, 0)), true),
              *seed = sn_node_grad(node, 0), *slope;
    sn_grad(c, SN_TENSORS(sn_mul(c, x, x)), SN_TENSORS(x), &slope, &(sn_grad_opts){.seeds = &seed});
    sn_node_give(c, node, 0, sn_scale(c, slope, *(const double *)sn_node_attrs(node)));
    expect(!sn_node_grad(node, 1));
}

static sn_tensor *claimed_square(sn_ctx *c, void *factor, sn_tensor *const *x)
{
    static const sn_op op = {"split_square", split_square_backward, sizeof(double)};
    sn_tensor *plain = sn_detach(c, x[0]), *outputs[] = {sn_mul(c, plain, plain), plain};
    sn_record_many(c, &op, outputs, 2, SN_TENSORS(x[0]), SN_TENSORS(x[0]), factor);
    return outputs[0];
}

TEST(gradcheck_passes_a_right_op_and_catches_a_wrong_sign_or_size)
{
    sn_tensors x = SN_TENSORS(LEAF(NORMAL(3, 4)));
    expect(sn_gradcheck(cx, claimed_square, &(double){1}, x, NULL) == SN_OK);
    for (int i = 0; i < 3; i++) {
        sn_gradcheck(cx, claimed_square, &(double[]){-1, 1.01, NAN}[i], x, NULL);
        expect_error(SN_ERR_NUMERIC, "gradcheck: input 0, element");
    }
    expect(!sn_tensor_grad(x.at[0]));
}

static void misshapen_backward(sn_ctx *c, sn_node *node)
{
    sn_node_give(c, node, 0, sn_zeros(c, SN_DIMS(3)));
}

TEST(a_rule_that_gives_a_wrong_shape_is_named)
{
    sn_tensor *x = LEAF(VECTOR(1, 2));
    sn_backward(cx,
                sn_record(cx, &(sn_op){"mine", misshapen_backward, 0}, sn_scalar(cx, 0),
                          SN_TENSORS(x), SN_NO_TENSORS, NULL),
                NULL);
    expect_error(SN_ERR_SHAPE, "backward of mine: give: input 0 is [2], but its gradient is [3]");
}

static sn_tensor *noisy_layer(sn_ctx *c, void *weight, sn_tensor *const *x)
{
    return sn_add(c, x[0], sn_dropout(c, sn_tanh(c, sn_linear(c, x[0], weight, NULL, NULL)), 0.5));
}

static sn_tensor *two_layers(sn_ctx *c, void *weight, sn_tensor *const *x)
{
    return sn_recompute(c, noisy_layer, weight, SN_TENSORS(noisy_layer(c, weight, x)));
}

TEST(a_recomputed_function_gives_the_stored_bits_and_the_same_next_draw)
{
    sn_tensor *weight = LEAF(NORMAL(16, 16)), *x = NORMAL(5, 16), *grads[2], *next[2];
    sn_set_training(cx, true);
    for (int again = 0; again < 2; again++) {
        sn_set_random_state(cx, 5);
        sn_tensor *y = x; /* only the weight, which is no input, is tracked */
        for (int i = 0; i < 4; i++)
            y = again ? (i % 2 ? y : sn_recompute(cx, two_layers, weight, SN_TENSORS(y)))
                      : noisy_layer(cx, weight, &y);
        sn_grad(cx, SN_TENSORS(TOTAL(sn_mul(cx, y, y))), SN_TENSORS(weight), &grads[again], NULL);
        next[again] = NORMAL(4);
    }
    expect_same(grads[0], grads[1]);
    expect_same(next[0], next[1]);
}

TEST(recomputation_notices_a_weight_that_changed_meanwhile)
{
    sn_tensor *weight = LEAF(NORMAL(4, 4)),
              *y = sn_recompute(cx, noisy_layer, weight, SN_TENSORS(NORMAL(2, 4)));
    sn_assign(cx, weight, NORMAL(4, 4));
    sn_backward(cx, TOTAL(y), NULL);
    expect_error(SN_ERR_STATE,
                 "backward of recompute: a [4,4] tensor that it saved has since been changed");
}
