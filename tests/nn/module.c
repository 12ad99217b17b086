/* The module tree: paths, ties, initial values, saving, and modules of one's own. */
#include "tests/support/test.h"

#define GATED_SIZE 24 /* a gate [4], a weight [4, 4] and a bias [4] */

static sn_module *linear(sn_module *parent, const char *name, int64_t in, int64_t out)
{
    return sn_linear_layer_new(cx, parent, name, &(sn_linear_layer_opts){.in = in, .out = out});
}

static sn_tensor *gated_forward(sn_ctx *context, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *inner = sn_forward(context, sn_module_child(context, self, "inner"), x, opts);
    return sn_mul(context, inner, sn_module_param(context, self, "gate"));
}

/* A module of one's own: a linear layer "inner", times a parameter "gate" that starts at 2. */
static sn_module *gated(sn_module *parent, const char *name)
{
    sn_module_class type = {.forward = gated_forward};
    sn_module *module = sn_module_new(cx, parent, name, &type, NULL);
    sn_param_new(cx, module, "gate", SN_DIMS(4), &(sn_param_opts){.constant = 2});
    linear(module, "inner", 4, 4);
    return module;
}

TEST(a_module_of_ones_own_runs_within_the_tree)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(net, "first");
    sn_tensor *x = NORMAL(3, 4);
    sn_tensor *inner = sn_forward(cx, sn_module_child(cx, net, "first.inner"), x, NULL);
    expect_same(sn_forward(cx, net, x, NULL), sn_scale(cx, inner, 2));
}

TEST(the_parameters_of_a_module_of_ones_own_are_listed_by_path)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(net, "first");
    expect_text_is(sn_dict_name(sn_module_params(cx, net), 1), "first.inner.weight");
    expect(sn_module_size(cx, net) == GATED_SIZE);
}

TEST(an_error_names_the_innermost_module)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(sn_sequential_new(cx, net, "blocks"), "2");
    sn_forward(cx, net, NORMAL(3, 5), NULL);
    expect_text_is(sn_error_message(cx),
                   "blocks.2.inner: linear: [3,5] x [4,4]': inner sizes 5 and 4 differ");
    sn_error_clear(cx);
}

/* One module under two names, "a" and "b". */
static sn_module *tied_pair(void)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    sn_module_add_child(cx, net, "b", gated(net, "a"));
    return net;
}

TEST(a_tied_weight_is_counted_once_and_found_by_both_paths)
{
    sn_module *net = tied_pair();
    expect(sn_module_size(cx, net) == GATED_SIZE);
    expect(sn_module_param(cx, net, "b.gate") == sn_module_param(cx, net, "a.gate"));
}

TEST(a_tied_weight_gets_the_gradients_of_both_uses)
{
    sn_module *net = tied_pair();
    sn_tensor *x = NORMAL(3, 4);
    sn_backward(cx, TOTAL(sn_forward(cx, net, x, NULL)), NULL);
    const sn_dict *tied = sn_dict_under(cx, take_gradients(net), "a.");

    sn_module *layer = sn_module_child(cx, net, "a");
    sn_tensor *once = sn_forward(cx, layer, x, NULL);
    sn_tensor *twice = sn_forward(cx, layer, once, NULL);
    sn_backward(cx, TOTAL(twice), NULL);
    expect_same_dicts(tied, take_gradients(layer));
}

/* The matrix [20, 30] of a new layer in a new tree. */
static sn_tensor *initial_weight(const char *name)
{
    sn_module *root = sn_module_new(cx, NULL, NULL, NULL, NULL);
    return sn_module_param(cx, linear(root, name, 30, 20), "weight");
}

TEST(initial_values_do_not_depend_on_what_was_drawn_or_made_before)
{
    sn_tensor *first = initial_weight("a");
    NORMAL(9);
    sn_module *root = sn_module_new(cx, NULL, NULL, NULL, NULL);
    linear(root, "b", 30, 20);
    sn_tensor *later = sn_module_param(cx, linear(root, "a", 30, 20), "weight");
    expect_same(first, later);
}

TEST(initial_values_depend_on_the_path)
{
    expect(!same_bits(initial_weight("a"), initial_weight("b")));
}

TEST(initial_values_depend_on_the_seed)
{
    sn_tensor *first = initial_weight("a");
    sn_set_seed(cx, 2);
    expect(!same_bits(first, initial_weight("a")));
}

TEST(a_linear_layer_starts_within_the_xavier_bound_and_nearly_reaches_it)
{
    double bound = sqrt(6.0 / (30 + 20));
    double max = largest(initial_weight("a"));
    expect(max <= bound);
    expect(max > 0.95 * bound);
}

TEST(a_name_that_is_taken_is_refused)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(net, "a");
    expect_ok();
    gated(net, "a");
    expect_error(SN_ERR_ARGUMENT, "\"a\" is taken");
}

TEST(a_name_with_a_dot_is_refused)
{
    gated(sn_sequential_new(cx, NULL, NULL), "b.c");
    expect_error(SN_ERR_ARGUMENT, "has a dot");
}

TEST(a_cycle_is_refused)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    sn_module_add_child(cx, gated(net, "a"), "loop", net);
    expect_error(SN_ERR_ARGUMENT, "would contain itself");
}

TEST(a_path_that_leads_to_no_parameter_is_an_error)
{
    sn_module *net = sn_sequential_new(cx, NULL, NULL);
    gated(net, "a");
    sn_module_param(cx, net, "a.inner.wait");
    expect_error(SN_ERR_ARGUMENT, "no parameter \"a.inner.wait\"");
}

TEST(saved_weights_load_with_the_same_bits)
{
    sn_module *saved = randomised(gated(NULL, NULL));
    sn_module_save(cx, saved, scratch("m.ckpt"));
    sn_module *fresh = gated(NULL, NULL);
    sn_module_load(cx, fresh, scratch("m.ckpt"));
    expect_same_dicts(sn_module_params(cx, saved), sn_module_params(cx, fresh));
}

TEST(a_load_that_lacks_one_weight_changes_none)
{
    sn_module_save(cx, randomised(gated(NULL, NULL)), scratch("m.ckpt"));
    sn_module *larger = gated(NULL, NULL);
    linear(larger, "extra", 1, 1);
    sn_module_load(cx, larger, scratch("m.ckpt"));
    expect_error(SN_ERR_STATE, "extra.weight is missing in what was saved, but [1,1] here");
    expect_values(sn_module_param(cx, larger, "gate"), 2, 2, 2, 2);
}

static sn_tensor *times_extra(sn_ctx *context, void *state, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)state;
    (void)self;
    return sn_scale(context, x, sn_dict_real(context, opts->extras, "factor"));
}

TEST(extras_reach_a_module_also_when_it_is_recomputed)
{
    sn_module *stack = sn_sequential_new(cx, NULL, NULL);
    sn_module_new(cx, stack, "own", &(sn_module_class){.forward = times_extra}, NULL);
    sn_module_set_memory_mode(cx, stack, SN_MEMORY_RECOMPUTE);
    sn_tensor *x = LEAF(VECTOR(1));

    /* The scope of the extras closes before the backward pass needs them. */
    sn_scope scope = sn_scope_open(cx);
    sn_dict *extras = sn_dict_new(cx);
    sn_dict_set_real(cx, extras, "factor", 3);
    sn_tensor *y = sn_forward(cx, stack, x, &(sn_forward_opts){.extras = extras});
    y = sn_scope_keep(cx, scope, y);

    sn_backward(cx, y, NULL);
    expect_values(sn_tensor_grad(x), 3);
}
