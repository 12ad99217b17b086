#include "tests/support/test.h"

static sn_module *linear(sn_module *parent, const char *name, int64_t in, int64_t out)
{
    return sn_linear_layer_new(cx, parent, name, &(sn_linear_layer_opts){.in = in, .out = out});
}

static sn_tensor *gated_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)state;
    return sn_mul(c, sn_forward(c, sn_module_child(c, self, "inner"), x, opts),
                  sn_module_param(c, self, "gate"));
}

static sn_module *gated(sn_module *parent, const char *name)
{
    sn_module *module =
        sn_module_new(cx, parent, name, &(sn_module_class){.forward = gated_forward}, NULL);
    sn_param_new(cx, module, "gate", SN_DIMS(4), &(sn_param_opts){.constant = 2});
    linear(module, "inner", 4, 4);
    return module;
}

TEST(a_module_of_ones_own_joins_the_tree)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(net, "first");
    sn_tensor *x = NORMAL(3, 4);
    expect_same(sn_forward(cx, net, x, NULL),
                sn_scale(cx, sn_forward(cx, sn_module_child(cx, net, "first.inner"), x, NULL), 2));
    assert_string_equal(sn_dict_name(sn_module_params(cx, net), 1), "first.inner.weight");
    expect(sn_module_size(cx, net) == 24);
}

TEST(an_error_names_the_innermost_module)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(sn_sequential_new(cx, net, "blocks"), "2");
    sn_forward(cx, net, NORMAL(3, 5), NULL);
    assert_string_equal(sn_error_message(cx),
                        "blocks.2.inner: linear: [3,5] x [4,4]': inner sizes 5 and 4 differ");
    sn_error_clear(cx);
}

TEST(a_tied_weight_is_visited_once_and_gets_both_gradients)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL), *layer = gated(net, "a");
    sn_module_add_child(cx, net, "b", layer);
    expect(sn_module_size(cx, net) == 24 &&
           sn_module_param(cx, net, "b.gate") == sn_module_param(cx, net, "a.gate"));
    sn_tensor *x = NORMAL(3, 4);
    sn_backward(cx, TOTAL(sn_forward(cx, net, x, NULL)), NULL);
    const sn_dict *tied = sn_dict_under(cx, take_gradients(net), "a.");
    sn_backward(cx, TOTAL(sn_forward(cx, layer, sn_forward(cx, layer, x, NULL), NULL)), NULL);
    expect_same_dicts(tied, take_gradients(layer));
}

TEST(initial_values_depend_on_the_seed_and_the_path_alone)
{
    sn_module *one = sn_module_new(cx, NULL, NULL, NULL, NULL),
              *other = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *a = sn_module_param(cx, linear(one, "a", 30, 20), "weight");
    NORMAL(9);
    expect(!same_bits(a, sn_module_param(cx, linear(other, "b", 30, 20), "weight")));
    expect_same(a, sn_module_param(cx, linear(other, "a", 30, 20), "weight"));
    expect(largest(a) <= sqrt(6.0 / 50) && largest(a) > 0.95 * sqrt(6.0 / 50));
    sn_set_seed(cx, 2);
    expect(!same_bits(
        a, sn_module_param(cx, linear(sn_module_new(cx, NULL, NULL, NULL, NULL), "a", 30, 20),
                           "weight")));
}

TEST(wrong_names_and_cycles_are_refused)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL), *inner = gated(net, "a");
    gated(net, "a");
    expect_error(SN_ERR_ARGUMENT, "\"a\" is taken");
    gated(net, "b.c");
    expect_error(SN_ERR_ARGUMENT, "has a dot");
    sn_module_add_child(cx, inner, "loop", net);
    expect_error(SN_ERR_ARGUMENT, "would contain itself");
    sn_module_param(cx, net, "a.inner.wait");
    expect_error(SN_ERR_ARGUMENT, "no parameter \"a.inner.wait\"");
}

TEST(weights_are_loaded_whole_or_not_at_all)
{
    sn_module *saved = randomised(gated(NULL, NULL)), *fresh = gated(NULL, NULL),
              *larger = gated(NULL, NULL);
    linear(larger, "extra", 1, 1);
    sn_module_save(cx, saved, scratch("m.ckpt"));
    sn_module_load(cx, larger, scratch("m.ckpt"));
    expect_error(SN_ERR_STATE, "extra.weight is missing in what was saved, but [1,1] here");
    expect_values(sn_module_param(cx, larger, "gate"), 2, 2, 2, 2);
    sn_module_load(cx, fresh, scratch("m.ckpt"));
    expect_same_dicts(sn_module_params(cx, saved), sn_module_params(cx, fresh));
}

static sn_tensor *times_extra(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)state, (void)self;
    return sn_scale(c, x, sn_dict_real(c, opts->extras, "factor"));
}

TEST(extras_reach_a_module_also_when_it_is_recomputed)
{
    sn_module *stack = sn_sequential_new(cx, NULL, NULL);
    sn_module_new(cx, stack, "own", &(sn_module_class){.forward = times_extra}, NULL);
    sn_module_set_memory_mode(cx, stack, SN_MEMORY_RECOMPUTE);
    sn_tensor *x = LEAF(VECTOR(1));
    sn_scope scope = sn_scope_open(cx);
    sn_dict *extras = sn_dict_new(cx);
    sn_dict_set_real(cx, extras, "factor", 3);
    sn_backward(
        cx,
        sn_scope_keep(cx, scope, sn_forward(cx, stack, x, &(sn_forward_opts){.extras = extras})),
        NULL);
    expect_values(sn_tensor_grad(x), 3);
}
