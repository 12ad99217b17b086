/* The GRU and the LSTM: against the same recurrence written with elementary ops, and in the company
 * of the rest of the library. */
#include "tests/support/op_check.h"

#include "base/strings.h"

typedef struct cell_kind {
    const char *name;
    bool lstm;
} cell_kind;

static const cell_kind kinds[] = {{.name = "gru"}, {.name = "lstm", .lstm = true}};

#define KINDS_END (kinds + SN_LENGTH(kinds))

static sn_module *add_layer(const cell_kind *kind, sn_module *parent, const char *name,
                            sn_recurrent_opts opts)
{
    set_case_name("%s", kind->name);
    if (kind->lstm)
        return sn_lstm_new(cx, parent, name, &opts);
    return sn_gru_new(cx, parent, name, &opts);
}

static sn_module *layer_of(const cell_kind *kind, sn_recurrent_opts opts)
{
    return add_layer(kind, NULL, NULL, opts);
}

#define SMALL ((sn_recurrent_opts){.in = 3, .hidden = 5, .layers = 2})

static sn_tensor *steps_of(sn_tensor *x, int64_t first, int64_t end)
{
    return sn_slice(cx, x, 1, first, end, 1);
}

static sn_recurrent_state random_state(const cell_kind *kind, sn_recurrent_opts opts, int64_t batch)
{
    sn_recurrent_state state = {.h = LEAF(NORMAL(opts.layers, batch, opts.hidden))};
    if (kind->lstm)
        state.c = LEAF(NORMAL(opts.layers, batch, opts.hidden));
    return state;
}

/* The reference */

typedef struct problem {
    const cell_kind *kind;
    sn_recurrent_opts opts;
    sn_module *layer;
    sn_tensor *x, *lengths;
    sn_recurrent_state initial;
} problem;

static sn_tensor *gate_sums(const problem *p, const char *source, int64_t layer, sn_tensor *input)
{
    const char *suffix = sn_format(cx, "%s_l%" PRId64, source, layer);
    sn_tensor *weight = sn_module_param(cx, p->layer, sn_format(cx, "weight_%s", suffix));
    sn_tensor *bias = NULL;
    if (!p->opts.no_bias)
        bias = sn_module_param(cx, p->layer, sn_format(cx, "bias_%s", suffix));
    return sn_linear(cx, input, weight, bias, NULL);
}

static sn_tensor *gate(const problem *p, sn_tensor *sums, int64_t index)
{
    return sn_slice(cx, sums, 1, index * p->opts.hidden, (index + 1) * p->opts.hidden, 1);
}

/* x: [B, in].  state: [B, hidden] */
static sn_recurrent_state reference_cell(const problem *p, int64_t layer, sn_tensor *x,
                                         sn_recurrent_state state)
{
    sn_tensor *of_input = gate_sums(p, "ih", layer, x);
    sn_tensor *of_state = gate_sums(p, "hh", layer, state.h);
    sn_tensor *sums = sn_add(cx, of_input, of_state);
    sn_tensor *gates = sn_sigmoid(cx, sums);
    if (p->kind->lstm) {
        sn_tensor *written = sn_mul(cx, gate(p, gates, 0), sn_tanh(cx, gate(p, sums, 2)));
        sn_tensor *c = sn_add(cx, sn_mul(cx, gate(p, gates, 1), state.c), written);
        return (sn_recurrent_state){.h = sn_mul(cx, gate(p, gates, 3), sn_tanh(cx, c)), .c = c};
    }
    sn_tensor *reset = sn_mul(cx, gate(p, gates, 0), gate(p, of_state, 2));
    sn_tensor *n = sn_tanh(cx, sn_add(cx, gate(p, of_input, 2), reset));
    sn_tensor *z = gate(p, gates, 1);
    sn_tensor *fresh = sn_mul(cx, sn_sub(cx, sn_scalar(cx, 1), z), n);
    return (sn_recurrent_state){.h = sn_add(cx, fresh, sn_mul(cx, z, state.h))};
}

static sn_tensor *reference_layer(const problem *p, int64_t layer, sn_tensor *x,
                                  sn_recurrent_state *state)
{
    int64_t steps = sn_tensor_dim(x, 1);
    sn_tensor *lengths = SHAPED(sn_cast(cx, p->lengths, SN_F32), -1, 1);
    sn_tensor **outputs = sn_array(cx, steps, sizeof(sn_tensor *));
    for (int64_t t = 0; t < steps; t++) {
        sn_recurrent_state next = reference_cell(p, layer, sn_select(cx, x, 1, t), *state);
        sn_tensor *is_real = sn_greater(cx, lengths, sn_scalar(cx, (double)t));
        outputs[t] = sn_mul(cx, is_real, next.h);
        state->h = sn_where(cx, is_real, next.h, state->h);
        if (p->kind->lstm)
            state->c = sn_where(cx, is_real, next.c, state->c);
    }
    return sn_stack(cx, (sn_tensors){steps, outputs}, 1);
}

typedef sn_tensor *solver(const problem *p, sn_recurrent_state *state);

static sn_tensor *by_elementary_ops(const problem *p, sn_recurrent_state *state)
{
    sn_tensor **h = sn_array(cx, p->opts.layers, sizeof(sn_tensor *));
    sn_tensor **c = sn_array(cx, p->opts.layers, sizeof(sn_tensor *));
    sn_tensor *x = p->x;
    for (int64_t layer = 0; layer < p->opts.layers; layer++) {
        sn_recurrent_state own = {.h = sn_select(cx, state->h, 0, layer)};
        if (p->kind->lstm)
            own.c = sn_select(cx, state->c, 0, layer);
        x = reference_layer(p, layer, x, &own);
        h[layer] = own.h;
        c[layer] = own.c;
    }
    state->h = sn_stack(cx, (sn_tensors){p->opts.layers, h}, 0);
    if (p->kind->lstm)
        state->c = sn_stack(cx, (sn_tensors){p->opts.layers, c}, 0);
    return x;
}

static sn_tensor *by_the_layer(const problem *p, sn_recurrent_state *state)
{
    return sn_recurrent_forward(cx, p->layer, p->x, p->lengths, state);
}

/* A sum of t's elements, each with a weight of its own. */
static sn_tensor *weighed(sn_tensor *t)
{
    return TOTAL(sn_mul(cx, t, sn_normal(cx, sn_tensor_shape(t), 1)));
}

static void move_gradient(sn_dict *results, const char *name, sn_tensor *leaf)
{
    sn_dict_set_tensor(cx, results, name, sn_tensor_grad(leaf));
    sn_clear_grad(leaf);
}

/* All outputs and all gradients. */
static sn_dict *solve(const problem *p, solver *run)
{
    sn_recurrent_state state = p->initial;
    sn_tensor *y = run(p, &state);
    sn_set_random_state(cx, 1);
    sn_tensor *loss = weighed(y);
    loss = sn_add(cx, loss, weighed(state.h));
    if (state.c)
        loss = sn_add(cx, loss, weighed(state.c));
    sn_backward(cx, loss, NULL);

    sn_dict *results = take_gradients(p->layer);
    sn_dict_set_tensor(cx, results, "y", y);
    sn_dict_set_tensor(cx, results, "h", state.h);
    move_gradient(results, "dx", p->x);
    move_gradient(results, "dh", p->initial.h);
    if (state.c) {
        sn_dict_set_tensor(cx, results, "c", state.c);
        move_gradient(results, "dc", p->initial.c);
    }
    return results;
}

static problem problem_of(const cell_kind *kind, sn_recurrent_opts opts, int64_t steps,
                          sn_tensor *lengths)
{
    int64_t batch = sn_tensor_count(lengths);
    problem p = {.kind = kind, .opts = opts, .layer = layer_of(kind, opts), .lengths = lengths};
    p.x = LEAF(NORMAL(batch, steps, opts.in));
    p.initial = random_state(kind, opts, batch);
    return p;
}

static void expect_the_reference(sn_recurrent_opts opts, int64_t steps, sn_tensor *lengths)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        problem p = problem_of(kind, opts, steps, lengths);
        const sn_dict *expected = solve(&p, by_elementary_ops);
        const sn_dict *found = solve(&p, by_the_layer);
        for (int64_t i = 0; i < sn_dict_count(expected); i++) {
            const char *name = sn_dict_name(expected, i);
            set_case_name("%s, %s", kind->name, name);
            expect(largest(sn_dict_tensor_at(expected, i)) > 0);
            expect_close(sn_dict_tensor(cx, found, name), sn_dict_tensor_at(expected, i), 1e-5, 0);
        }
    }
}

#define RAGGED IDS(9, 0, 4, 1, 9, 7, 2, 9, 3, 5, 8, 6, 9, 4)

TEST_WITH_ALL_KERNELS(a_ragged_batch_matches_elementary_ops)
{
    expect_the_reference((sn_recurrent_opts){.in = 7, .hidden = 19, .layers = 2}, 10, RAGGED);
}

TEST_WITH_ALL_KERNELS(a_few_long_rows_without_biases_match_elementary_ops)
{
    sn_recurrent_opts opts = {.in = 2, .hidden = 3, .layers = 1, .no_bias = true};
    expect_the_reference(opts, 100, IDS(97, 100, 49));
}

TEST(a_layer_wider_than_a_sweep_and_a_tile_matches_elementary_ops)
{
    expect_the_reference((sn_recurrent_opts){.in = 70, .hidden = 270, .layers = 1}, 3, IDS(3, 2));
}

static sn_tensor *only_the_final_state(sn_ctx *c, void *layer, sn_tensor *const *inputs)
{
    sn_recurrent_state state = {.h = inputs[1]};
    sn_recurrent_forward(c, layer, inputs[0], NULL, &state);
    return state.h;
}

TEST(the_gradient_of_the_final_state_alone_matches_finite_differences)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_tensors inputs = SN_TENSORS(LEAF(NORMAL(2, 4, 3)), LEAF(NORMAL(2, 2, 5)));
        sn_gradcheck(cx, only_the_final_state, layer_of(kind, SMALL), inputs, NULL);
        expect_ok();
    }
}

/* Exactness */

static uint32_t crc_with_threads(const cell_kind *kind, int64_t threads)
{
    restart((sn_ctx_opts){.threads = threads});
    problem p = problem_of(kind, SMALL, 60, RAGGED);
    return sn_dict_crc32(cx, solve(&p, by_the_layer));
}

TEST(results_have_the_same_bits_at_any_thread_count)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++)
        expect(crc_with_threads(kind, 1) == crc_with_threads(kind, 5));
}

TEST(a_row_has_the_same_bits_alone_as_in_a_batch)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_module *layer = layer_of(kind, SMALL);
        sn_tensor *x = NORMAL(101, 6, 3);
        sn_tensor *alone = sn_forward(cx, layer, sn_slice(cx, x, 0, 99, 100, 1), NULL);
        expect_same(sn_slice(cx, sn_forward(cx, layer, x, NULL), 0, 99, 100, 1), alone);
    }
}

TEST(a_carried_state_gives_the_bits_of_the_whole_sequence)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_module *layer = layer_of(kind, SMALL);
        sn_tensor *x = LEAF(NORMAL(2, 7, 3));
        sn_tensor *whole = sn_forward(cx, layer, x, NULL);
        sn_recurrent_state state = {0};
        sn_tensor *start = sn_recurrent_forward(cx, layer, steps_of(x, 0, 6), NULL, &state);
        sn_tensor *none = sn_recurrent_forward(cx, layer, steps_of(x, 6, 6), NULL, &state);
        sn_tensor *end = sn_recurrent_forward(cx, layer, steps_of(x, 6, 7), NULL, &state);
        sn_tensor *joined = sn_concat(cx, SN_TENSORS(start, none, end), 1);
        expect_same(joined, whole);

        sn_tensor *grads[2];
        sn_grad(cx, SN_TENSORS(TOTAL(whole)), SN_TENSORS(x), &grads[0], NULL);
        sn_grad(cx, SN_TENSORS(TOTAL(joined)), SN_TENSORS(x), &grads[1], NULL);
        expect_close(grads[1], grads[0], 1e-6, 0);
    }
}

TEST(nan_in_the_padding_changes_nothing)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        problem p = problem_of(kind, SMALL, 6, IDS(4, 2, 0));
        const sn_dict *clean = solve(&p, by_the_layer);
        sn_assign(cx, steps_of(sn_detach(cx, p.x), 4, 6), sn_scalar(cx, NAN));
        sn_assign(cx, sn_select(cx, sn_detach(cx, p.x), 0, 2), sn_scalar(cx, NAN));
        expect_same_dicts(solve(&p, by_the_layer), clean);
    }
}

TEST(a_mask_gives_the_lengths)
{
    sn_module *layer = layer_of(kinds, SMALL);
    sn_tensor *x = NORMAL(3, 3, 3);
    sn_forward_opts padded = {.mask = SHAPED(IDS(1, 1, 1, 7, 0, 0, 0, 0, 0), 3, 3)};
    expect_same(sn_forward(cx, layer, x, &padded),
                sn_recurrent_forward(cx, layer, x, IDS(3, 1, 0), NULL));
}

TEST(an_empty_batch_has_gradients_of_zero)
{
    sn_module *layer = layer_of(kinds, SMALL);
    sn_backward(cx, TOTAL(sn_forward(cx, layer, NORMAL(0, 4, 3), NULL)), NULL);
    expect(largest(sn_dict_tensor(cx, take_gradients(layer), "weight_hh_l0")) == 0);
}

TEST(a_retained_graph_gives_the_same_gradients_again)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_module *layer = layer_of(kind, SMALL);
        sn_tensor *loss = weighed(sn_forward(cx, layer, NORMAL(2, 4, 3), NULL));
        sn_backward(cx, loss, &(sn_backward_opts){.retain_graph = true});
        const sn_dict *first = take_gradients(layer);
        sn_backward(cx, loss, NULL);
        expect_same_dicts(take_gradients(layer), first);
    }
}

/* With the rest of the library */

TEST(dropout_comes_between_layers_and_only_in_training)
{
    sn_recurrent_opts opts = SMALL;
    opts.dropout = 0.5;
    sn_module *layer = layer_of(kinds, opts);
    sn_tensor *x = NORMAL(2, 4, 3);
    sn_recurrent_state plain = {0};
    sn_recurrent_state dropped = {0};
    sn_tensor *evaluated = sn_recurrent_forward(cx, layer, x, NULL, &plain);
    expect_same(evaluated, sn_forward(cx, layer_of(kinds, SMALL), x, NULL));
    sn_set_training(cx, true);
    sn_tensor *y = sn_recurrent_forward(cx, layer, x, NULL, &dropped);
    expect_same(sn_select(cx, dropped.h, 0, 0), sn_select(cx, plain.h, 0, 0));
    expect(!same_bits(sn_select(cx, dropped.h, 0, 1), sn_select(cx, plain.h, 0, 1)));
    expect_same(sn_select(cx, y, 1, 3), sn_select(cx, dropped.h, 0, 1));
}

static sn_dict *gradients_in_mode(sn_module *stack, sn_memory_mode mode)
{
    sn_module_set_memory_mode(cx, stack, mode);
    sn_set_random_state(cx, 1);
    sn_forward_opts padded = {.mask = SHAPED(IDS(1, 1, 1, 1, 1, 1, 0, 0), 2, 4)};
    sn_backward(cx, weighed(sn_forward(cx, stack, NORMAL(2, 4, 6), &padded)), NULL);
    return take_gradients(stack);
}

TEST(stored_recomputed_and_rebuilt_activations_give_the_same_bits)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_recurrent_opts opts = {.in = 6, .hidden = 6, .layers = 2, .dropout = 0.25};
        sn_conv_layer_opts conv = {.in = 6, .out = 6, .kernel = 2, .causal = true};
        sn_module *stack = sn_reversible_new(cx, NULL, NULL);
        for (int i = 0; i < 2; i++) {
            sn_module *block = sn_module_new(cx, stack, sn_format(cx, "%d", i), NULL, NULL);
            add_layer(kind, block, "f", opts);
            sn_conv_layer_new(cx, block, "g", &conv);
        }
        sn_set_training(cx, true);
        const sn_dict *stored = gradients_in_mode(stack, SN_MEMORY_STORE);
        expect_same_dicts(gradients_in_mode(stack, SN_MEMORY_RECOMPUTE), stored);
        expect_same_dicts(gradients_in_mode(stack, SN_MEMORY_REBUILD), stored);
    }
}

TEST(a_parameter_has_the_same_gradient_when_all_others_are_frozen)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_module *layer = layer_of(kind, SMALL);
        sn_tensor *x = NORMAL(2, 4, 3);
        sn_backward(cx, TOTAL(sn_forward(cx, layer, x, NULL)), NULL);
        const sn_dict *all = take_gradients(layer);
        const sn_dict *params = sn_module_params(cx, layer);
        for (int64_t trained = 0; trained < sn_dict_count(params); trained++) {
            const char *name = sn_dict_name(params, trained);
            set_case_name("%s, %s", kind->name, name);
            for (int64_t i = 0; i < sn_dict_count(params); i++)
                sn_require_grad(cx, sn_dict_tensor_at(params, i), i == trained);
            sn_backward(cx, TOTAL(sn_forward(cx, layer, x, NULL)), NULL);
            expect_same(sn_tensor_grad(sn_dict_tensor_at(params, trained)),
                        sn_dict_tensor(cx, all, name));
        }
    }
}

static bool has_key_with(const sn_dict *dict, const char *part, const char *other_part)
{
    for (int64_t i = 0; i < sn_dict_count(dict); i++)
        if (strstr(sn_dict_name(dict, i), part) && strstr(sn_dict_name(dict, i), other_part))
            return true;
    return false;
}

TEST(muon_orthogonalises_the_matrices_and_learns_a_delay)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_module *model = sn_sequential_new(cx, NULL, NULL);
        add_layer(kind, model, "rnn", (sn_recurrent_opts){.in = 4, .hidden = 4});
        sn_optim *muon = sn_muon_new(cx, model, &(sn_muon_opts){.rate = 0.05});
        expect(has_key_with(sn_optim_state(cx, muon), "velocity", "rnn.weight_hh_l0"));
        expect(!has_key_with(sn_optim_state(cx, muon), "velocity", "bias"));

        sn_tensor *x = sn_uniform(cx, SN_DIMS(8, 6, 4), -0.5, 0.5);
        double losses[150];
        for (int step = 0; step < 150; step++) {
            sn_tensor *later = steps_of(sn_forward(cx, model, x, NULL), 1, 6);
            sn_tensor *loss = sn_mse_loss(cx, later, steps_of(x, 0, 5), NULL);
            losses[step] = sn_item(cx, loss);
            sn_backward(cx, loss, NULL);
            sn_optim_step(cx, muon, 1);
        }
        expect(losses[149] < losses[0] / 2);
    }
}

TEST(a_checkpoint_restores_a_layer)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_module *trained = randomised(layer_of(kind, SMALL));
        sn_module *fresh = layer_of(kind, SMALL);
        sn_module_save(cx, trained, scratch("layer.ckpt"));
        sn_module_load(cx, fresh, scratch("layer.ckpt"));
        sn_tensor *x = NORMAL(2, 4, 3);
        expect_same(sn_forward(cx, fresh, x, NULL), sn_forward(cx, trained, x, NULL));
    }
}

TEST(parameters_start_uniform_within_the_root_of_the_hidden_width)
{
    sn_module *lstm = sn_lstm_new(cx, NULL, NULL, &(sn_recurrent_opts){.in = 3, .hidden = 100});
    const sn_dict *params = sn_module_params(cx, lstm);
    expect(sn_dict_count(params) == 4);
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        expect_near(largest(sn_dict_tensor_at(params, i)), 0.0985, 0.0016);
}

/* Errors */

TEST(a_kv_cache_is_refused)
{
    for (const cell_kind *kind = kinds; kind < KINDS_END; kind++) {
        sn_forward_opts cached = {.cache = sn_cache_new(cx, 1)};
        expect(!sn_forward(cx, layer_of(kind, SMALL), NORMAL(1, 1, 3), &cached));
        expect_error(SN_ERR_UNSUPPORTED, "KV cache");
    }
}

TEST(a_mask_must_fit_and_be_padded_on_the_right)
{
    sn_module *gru = layer_of(kinds, SMALL);
    sn_forward(cx, gru, NORMAL(1, 3, 3), &(sn_forward_opts){.mask = SHAPED(IDS(0, 1, 1), 1, 3)});
    expect_error(SN_ERR_ARGUMENT, "pad on the right");
    sn_forward(cx, gru, NORMAL(1, 3, 3), &(sn_forward_opts){.mask = SHAPED(IDS(1, 1), 1, 2)});
    expect_error(SN_ERR_SHAPE, "mask is [1,2], but must be [1,3]");
}

TEST(an_argument_that_does_not_fit_is_named)
{
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    sn_module *gru = add_layer(kinds, model, "rnn", SMALL);
    sn_tensor *x = NORMAL(2, 4, 3);
    sn_recurrent_forward(cx, model, x, NULL, NULL);
    expect_error(SN_ERR_ARGUMENT, "no GRU or LSTM");
    sn_recurrent_forward(cx, gru, NULL, NULL, NULL);
    expect_error(SN_ERR_ARGUMENT, "x is NULL");
    sn_recurrent_forward(cx, gru, NORMAL(2, 3, 4), NULL, NULL);
    expect_error(SN_ERR_SHAPE, "rnn: gru: x is [2,3,4], but must be [B,T,3]");
    sn_recurrent_forward(cx, gru, x, VECTOR(1, 2), NULL);
    expect_error(SN_ERR_SHAPE, "lengths is f32");
    sn_recurrent_forward(cx, gru, x, IDS(1, 5), NULL);
    expect_error(SN_ERR_RANGE, "row 1 has length 5, but x has 4 steps");
    sn_recurrent_forward(cx, gru, x, IDS(-1, 4), NULL);
    expect_error(SN_ERR_RANGE, "row 0 has length -1");
    sn_recurrent_forward(cx, gru, x, NULL, &(sn_recurrent_state){.h = NORMAL(2, 5)});
    expect_error(SN_ERR_SHAPE, "h is [2,5], but must be [2,2,5]");
    sn_recurrent_forward(cx, gru, x, NULL, &(sn_recurrent_state){.c = NORMAL(2, 2, 5)});
    expect_error(SN_ERR_ARGUMENT, "no cell state");
}

TEST(an_option_that_is_wrong_is_named)
{
    sn_lstm_new(cx, NULL, NULL, &(sn_recurrent_opts){.in = 3});
    expect_error(SN_ERR_ARGUMENT, "hidden");
    sn_lstm_new(cx, NULL, NULL, &(sn_recurrent_opts){.in = 3, .hidden = 3, .layers = -1});
    expect_error(SN_ERR_ARGUMENT, "layers");
    sn_lstm_new(cx, NULL, NULL, &(sn_recurrent_opts){.in = 3, .hidden = 3, .dropout = 0.1});
    expect_error(SN_ERR_ARGUMENT, "needs two or more");
}
