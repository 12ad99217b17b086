#include "tests/support/test.h"

/* A branch that hands its input on, and remembers the last that it saw. */
static sn_tensor *spy_forward(sn_ctx *c, void *seen, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)self, (void)opts;
    sn_assign(c, seen, x);
    return x;
}

static sn_module *deep_stack(int64_t layers, sn_tensor *seen, double dropout)
{
    sn_module *stack = sn_reversible_new(cx, NULL, NULL);
    for (int64_t i = 0; i < layers; i++) {
        sn_module *layer = sn_module_new(cx, stack, sn_format(cx, "%" PRId64, i), NULL, NULL),
                  *f = sn_sequential_new(cx, layer, "f");
        if (seen && i == 0)
            sn_module_new(cx, f, "spy", &(sn_module_class){.forward = spy_forward}, seen);
        sn_attention_layer_new(cx, f, "attn",
                               &(sn_attention_layer_opts){.width = 8,
                                                          .heads = 2,
                                                          .seq = 16,
                                                          .dropout = dropout,
                                                          .out_dropout = dropout,
                                                          .kind = SN_ATTENTION_LINFORMER,
                                                          .norm = SN_NORM_BEFORE,
                                                          .causal = true});
        sn_mlp_layer_new(cx, layer, "g",
                         &(sn_mlp_layer_opts){.width = 8,
                                              .dropout = dropout,
                                              .activation = SN_ACTIVATION_GELU,
                                              .norm = SN_NORM_AFTER});
    }
    return randomised(stack);
}

static sn_tensor *loss_in(sn_module *stack, sn_memory_mode mode, sn_tensor *x)
{
    sn_module_set_memory_mode(cx, stack, mode);
    sn_set_training(cx, true);
    sn_set_random_state(cx, 3);
    sn_tensor *y = sn_forward(cx, stack, x, NULL);
    return TOTAL(sn_mul(cx, y, sn_normal(cx, sn_tensor_shape(y), 1)));
}

TEST(the_stack_computes_two_coupled_streams_and_their_mean)
{
    sn_module *stack = deep_stack(3, NULL, 0);
    sn_tensor *x = LEAF(NORMAL(2, 15, 8)), *a = x, *b = x, *grads[2];
    for (int i = 0; i < 3; i++) {
        a = sn_add(cx, a,
                   sn_forward(cx, sn_module_child(cx, stack, sn_format(cx, "%d.f", i)), b, NULL));
        b = sn_add(cx, b,
                   sn_forward(cx, sn_module_child(cx, stack, sn_format(cx, "%d.g", i)), a, NULL));
    }
    sn_tensor *y[] = {sn_forward(cx, stack, x, NULL), sn_scale(cx, sn_add(cx, a, b), 0.5)};
    for (int i = 0; i < 2; i++)
        sn_grad(cx, SN_TENSORS(TOTAL(sn_tanh(cx, y[i]))), SN_TENSORS(x), &grads[i], NULL);
    expect_close(y[0], y[1], 1e-5, 0);
    expect_close(grads[0], grads[1], 1e-4, 0);
}

TEST(two_hundred_layers_rebuild_the_grid_rounded_input_and_the_stored_gradients)
{
    sn_tensor *seen = sn_zeros(cx, SN_DIMS(2, 15, 8)),
              *x = sn_mul(cx, NORMAL(2, 15, 8), sn_exp(cx, sn_uniform(cx, SN_DIMS(8), -18, 1)));
    double *rounded = values_of(x);
    for (int i = 0; i < 240; i++)
        rounded[i] = ldexp(nearbyint(ldexp(rounded[i], 32)), -32) + 0.0;
    sn_tensor *on_grid = sn_tensor_new(cx, SN_F64, SN_DIMS(2, 15, 8), rounded);
    expect(!same_bits(x, on_grid));

    sn_module *stack = deep_stack(200, seen, 0.2);
    for (int tracked = 0; tracked < 2; tracked++) { /* first as with frozen embeddings */
        sn_require_grad(cx, x, tracked);
        sn_backward(cx, loss_in(stack, SN_MEMORY_STORE, x), NULL);
        const sn_dict *stored = take_gradients(stack);
        sn_tensor *stored_x = tracked ? sn_clone(cx, sn_tensor_grad(x)) : NULL;

        sn_tensor *loss = loss_in(stack, SN_MEMORY_REBUILD, x);
        for (int pass = 0; pass < 2; pass++) {
            sn_assign(cx, seen, sn_scalar(cx, 0));
            sn_clear_grad(x);
            sn_backward(cx, loss, &(sn_backward_opts){.retain_graph = pass == 0});
            expect_same(seen, on_grid);
            expect_same_dicts(take_gradients(stack), stored);
            expect(!tracked || same_bits(sn_tensor_grad(x), stored_x));
        }
        sn_backward(cx, loss, NULL);
        expect_error(SN_ERR_STATE, "give that pass retain_graph");
    }
}

TEST(one_inner_block_of_a_frozen_stack_gets_the_same_gradient_in_every_mode)
{
    sn_module *stack = deep_stack(4, NULL, 0.5);
    const sn_dict *params = sn_module_params(cx, stack), *stored = NULL;
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        sn_require_grad(cx, sn_dict_tensor_at(params, i),
                        sn_starts_with(sn_dict_name(params, i), "2.g."));
    sn_tensor *x = NORMAL(2, 15, 8), *next = NULL;
    for (sn_memory_mode mode = SN_MEMORY_STORE; mode <= SN_MEMORY_REBUILD; mode++) {
        sn_backward(cx, loss_in(stack, mode, x), NULL);
        const sn_dict *grads = take_gradients(stack);
        sn_tensor *draw = NORMAL(3);
        expect(sn_dict_count(grads) == 6);
        expect_same_dicts(grads, stored = stored ? stored : grads);
        expect_same(draw, next = next ? next : draw);
    }
}

TEST(large_activations_give_the_stored_gradients_or_a_range_error)
{
    sn_module *stack = deep_stack(48, NULL, 0);
    sn_tensor *x = sn_normal(cx, SN_DIMS(1, 15, 8), 1e5);
    sn_backward(cx, loss_in(stack, SN_MEMORY_STORE, x), NULL);
    const sn_dict *stored = take_gradients(stack);
    sn_backward(cx, loss_in(stack, SN_MEMORY_REBUILD, x), NULL);
    expect_same_dicts(take_gradients(stack), stored);
    for (int i = 0; i < 2; i++) {
        loss_in(stack, SN_MEMORY_REBUILD, sn_scale(cx, x, i ? NAN : 20));
        expect_error(SN_ERR_NUMERIC, "reached 2^20 or is not finite");
    }
}

TEST(a_layer_needs_two_branches_that_keep_the_shape)
{
    sn_module *stack = sn_reversible_new(cx, NULL, NULL),
              *layer = sn_module_new(cx, stack, "0", NULL, NULL);
    sn_linear_layer_new(cx, layer, "f", &(sn_linear_layer_opts){.in = 4, .out = 5});
    sn_forward(cx, stack, NORMAL(2, 4), NULL);
    expect_error(SN_ERR_STATE, "must have two children, but \"0\" has 1");
    sn_sequential_new(cx, layer, "g");
    sn_forward(cx, stack, NORMAL(2, 4), NULL);
    expect_error(SN_ERR_SHAPE, "0.f: reversible: result is [2,5], but must be [2,4]");
}
