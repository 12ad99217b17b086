/* The reversible stack as a module: what it computes, and that its memory modes agree. */
#include "tests/support/test.h"

#define WIDTH 8
#define INPUT_SHAPE SN_DIMS(2, 15, WIDTH)

/* A module that hands its input on, and copies it to `seen`. */
static sn_tensor *spy_forward(sn_ctx *c, void *seen, sn_module *self, sn_tensor *x,
                              const sn_forward_opts *opts)
{
    (void)self;
    (void)opts;
    sn_assign(c, seen, x);
    return x;
}

/* Branch f is attention and g an MLP. `seen`, unless it is NULL, gets each input of f. */
static void add_layer(sn_module *stack, int64_t index, double dropout, sn_tensor *seen)
{
    sn_module *layer = sn_module_new(cx, stack, sn_format(cx, "%" PRId64, index), NULL, NULL);
    sn_module *f = sn_sequential_new(cx, layer, "f");
    if (seen)
        sn_module_new(cx, f, "spy", &(sn_module_class){.forward = spy_forward}, seen);
    sn_attention_layer_opts attention = {
        .width = WIDTH,
        .heads = 2,
        .seq = 16,
        .dropout = dropout,
        .out_dropout = dropout,
        .kind = SN_ATTENTION_LINFORMER,
        .norm = SN_NORM_BEFORE,
        .causal = true,
    };
    sn_attention_layer_new(cx, f, "attn", &attention);
    sn_mlp_layer_opts mlp = {
        .width = WIDTH,
        .dropout = dropout,
        .activation = SN_ACTIVATION_GELU,
        .norm = SN_NORM_AFTER,
    };
    sn_mlp_layer_new(cx, layer, "g", &mlp);
}

/* `seen`, unless it is NULL, gets each input of the first branch. */
static sn_module *new_stack(int64_t layers, double dropout, sn_tensor *seen)
{
    sn_module *stack = sn_reversible_new(cx, NULL, NULL);
    for (int64_t i = 0; i < layers; i++)
        add_layer(stack, i, dropout, i == 0 ? seen : NULL);
    return randomised(stack);
}

/* A randomly weighted sum of the stack's result. Every call draws the same random numbers. */
static sn_tensor *loss_in(sn_module *stack, sn_memory_mode mode, sn_tensor *x)
{
    sn_module_set_memory_mode(cx, stack, mode);
    sn_set_training(cx, true);
    sn_set_random_state(cx, 3);
    sn_tensor *y = sn_forward(cx, stack, x, NULL);
    return TOTAL(sn_mul(cx, y, sn_normal(cx, sn_tensor_shape(y), 1)));
}

static const sn_dict *gradients_in(sn_module *stack, sn_memory_mode mode, sn_tensor *x)
{
    sn_backward(cx, loss_in(stack, mode, x), NULL);
    return take_gradients(stack);
}

/* What it computes */

static sn_tensor *run_branch(sn_module *stack, int layer, const char *branch, sn_tensor *x)
{
    const char *path = sn_format(cx, "%d.%s", layer, branch);
    return sn_forward(cx, sn_module_child(cx, stack, path), x, NULL);
}

static sn_tensor *grad_of_total_tanh(sn_tensor *y, sn_tensor *x)
{
    sn_tensor *grad;
    sn_grad(cx, SN_TENSORS(TOTAL(sn_tanh(cx, y))), SN_TENSORS(x), &grad, NULL);
    return grad;
}

TEST(the_stack_computes_two_coupled_streams_and_their_mean)
{
    const int layers = 3;
    sn_module *stack = new_stack(layers, 0, NULL);
    sn_tensor *x = LEAF(sn_normal(cx, INPUT_SHAPE, 1));
    sn_tensor *a = x;
    sn_tensor *b = x;
    for (int i = 0; i < layers; i++) {
        a = sn_add(cx, a, run_branch(stack, i, "f", b));
        b = sn_add(cx, b, run_branch(stack, i, "g", a));
    }
    sn_tensor *expected = sn_scale(cx, sn_add(cx, a, b), 0.5);

    sn_tensor *y = sn_forward(cx, stack, x, NULL);
    expect_close(y, expected, 1e-5, 0);
    expect_close(grad_of_total_tanh(y, x), grad_of_total_tanh(expected, x), 1e-4, 0);
}

/* Rebuilding a deep stack */

#define GRID_BITS 32 /* a stream holds multiples of 2^-32 */

static sn_tensor *rounded_to_grid(sn_tensor *x)
{
    double *values = values_of(x);
    for (int64_t i = 0; i < sn_tensor_count(x); i++) {
        double steps = nearbyint(ldexp(values[i], GRID_BITS));
        values[i] = ldexp(steps, -GRID_BITS) + 0.0; /* the sum turns -0 into 0 */
    }
    return sn_tensor_new(cx, SN_F64, sn_tensor_shape(x), values);
}

typedef struct deep_run {
    sn_module *stack;
    sn_tensor *x;
    sn_tensor *seen; /* the first branch's latest input */
    const sn_dict *stored_grads;
    sn_tensor *stored_dx; /* NULL if x is not tracked */
    sn_tensor *loss;      /* of a forward pass in the rebuilding mode */
} deep_run;

static deep_run run_200_layers(bool track_input)
{
    /* Some channels are so small that they have bits below the grid. */
    sn_tensor *magnitudes = sn_exp(cx, sn_uniform(cx, SN_DIMS(WIDTH), -18, 1));
    sn_tensor *x = sn_mul(cx, sn_normal(cx, INPUT_SHAPE, 1), magnitudes);
    expect(!same_bits(x, rounded_to_grid(x)));
    sn_require_grad(cx, x, track_input);

    deep_run run = {.x = x, .seen = sn_zeros(cx, INPUT_SHAPE)};
    run.stack = new_stack(200, 0.2, run.seen);
    run.stored_grads = gradients_in(run.stack, SN_MEMORY_STORE, x);
    if (track_input)
        run.stored_dx = sn_clone(cx, sn_tensor_grad(x));
    run.loss = loss_in(run.stack, SN_MEMORY_REBUILD, x);
    return run;
}

/* The backward pass must rebuild the input as the grid holds it, and give the stored gradients. */
static void expect_exact_pass(const deep_run *run, sn_backward_opts opts)
{
    sn_assign(cx, run->seen, sn_scalar(cx, 0));
    sn_clear_grad(run->x);
    sn_backward(cx, run->loss, &opts);
    expect_same(run->seen, rounded_to_grid(run->x));
    expect_same_dicts(take_gradients(run->stack), run->stored_grads);
    if (run->stored_dx)
        expect_same(sn_tensor_grad(run->x), run->stored_dx);
}

static void expect_exact_passes_while_retained(deep_run run)
{
    expect_exact_pass(&run, (sn_backward_opts){.retain_graph = true});
    expect_exact_pass(&run, (sn_backward_opts){.retain_graph = false});
    sn_backward(cx, run.loss, NULL);
    expect_error(SN_ERR_STATE, "give that pass retain_graph");
}

TEST(two_hundred_layers_are_rebuilt_exactly_for_as_long_as_the_graph_is_retained)
{
    expect_exact_passes_while_retained(run_200_layers(true));
}

TEST(two_hundred_layers_are_rebuilt_exactly_from_an_untracked_input_too)
{
    expect_exact_passes_while_retained(run_200_layers(false));
}

/* Frozen layers */

static void expect_as_stored_with_one_branch_trained(sn_memory_mode mode)
{
    sn_module *stack = new_stack(4, 0.5, NULL);
    const sn_dict *params = sn_module_params(cx, stack);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        bool trained = sn_starts_with(sn_dict_name(params, i), "2.g.");
        sn_require_grad(cx, sn_dict_tensor_at(params, i), trained);
    }
    sn_tensor *x = sn_normal(cx, INPUT_SHAPE, 1);
    const sn_dict *stored = gradients_in(stack, SN_MEMORY_STORE, x);
    sn_tensor *draw_after_storing = NORMAL(3);
    expect(sn_dict_count(stored) == 6); /* of a norm and two linear layers, each with a bias */

    const sn_dict *grads = gradients_in(stack, mode, x);
    sn_tensor *next_draw = NORMAL(3);
    expect_same_dicts(grads, stored);
    expect_same(next_draw, draw_after_storing);
}

TEST(recomputing_gives_one_branch_of_a_frozen_stack_the_stored_gradients)
{
    expect_as_stored_with_one_branch_trained(SN_MEMORY_RECOMPUTE);
}

TEST(rebuilding_gives_one_branch_of_a_frozen_stack_the_stored_gradients)
{
    expect_as_stored_with_one_branch_trained(SN_MEMORY_REBUILD);
}

/* The range of a stream */

/* The largest of these values is within a factor of 20 of the limit, 2^20. */
static sn_tensor *large_input(void)
{
    return sn_normal(cx, SN_DIMS(1, 15, WIDTH), 1e5);
}

TEST(large_activations_are_rebuilt_exactly)
{
    sn_module *stack = new_stack(48, 0, NULL);
    sn_tensor *x = large_input();
    const sn_dict *stored = gradients_in(stack, SN_MEMORY_STORE, x);
    expect_same_dicts(gradients_in(stack, SN_MEMORY_REBUILD, x), stored);
}

TEST(a_stream_beyond_its_range_is_an_error)
{
    sn_module *stack = new_stack(1, 0, NULL);
    loss_in(stack, SN_MEMORY_REBUILD, sn_scale(cx, large_input(), 20));
    expect_error(SN_ERR_NUMERIC, "reached 2^20 or is not finite");
}

TEST(nan_in_a_stream_is_an_error)
{
    sn_module *stack = new_stack(1, 0, NULL);
    loss_in(stack, SN_MEMORY_REBUILD, sn_full(cx, INPUT_SHAPE, NAN));
    expect_error(SN_ERR_NUMERIC, "reached 2^20 or is not finite");
}

/* Badly made layers */

/* Adds layer "0", with only a branch f that widens 4 channels to 5. */
static sn_module *add_widening_layer(sn_module *stack)
{
    sn_module *layer = sn_module_new(cx, stack, "0", NULL, NULL);
    sn_linear_layer_new(cx, layer, "f", &(sn_linear_layer_opts){.in = 4, .out = 5});
    return layer;
}

TEST(a_layer_needs_two_branches)
{
    sn_module *stack = sn_reversible_new(cx, NULL, NULL);
    add_widening_layer(stack);
    sn_forward(cx, stack, NORMAL(2, 4), NULL);
    expect_error(SN_ERR_STATE, "must have two children, but \"0\" has 1");
}

TEST(a_branch_that_changes_the_shape_is_named)
{
    sn_module *stack = sn_reversible_new(cx, NULL, NULL);
    sn_module *layer = add_widening_layer(stack);
    sn_sequential_new(cx, layer, "g");
    sn_forward(cx, stack, NORMAL(2, 4), NULL);
    expect_error(SN_ERR_SHAPE, "0.f: reversible: result is [2,5], but must be [2,4]");
}
