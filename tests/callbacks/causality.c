#include "tests/support/runs.h"

static const sn_lm_opts small = {
    .layers = 2, .width = 16, .heads = 2, .seq = 64, .window = 8, .dropout = 0.1};

static void expect_causal(sn_module *model, int64_t length)
{
    const sn_dict *result = sn_causality_probe(cx, model, &(sn_causality_opts){.matrix = true});
    expect(sn_dict_int(cx, result, "causal") && sn_dict_real(cx, result, "max_leak") == 0 &&
           sn_dict_int(cx, result, "probed") == length);
    expect(values_of(sn_dict_tensor(cx, result, "influence"))[(length - 1) * length] >
           0); /* the first reaches the last */
}

TEST(every_causal_model_gives_exactly_zero_in_every_activation_mode)
{
    sn_module *models[] = {
        sn_lm_new(cx, &small),
        sn_transformer_open(cx, NULL, NULL, "examples/configs/encoder_reversible_decoder.json"),
        sn_lm_new(
            cx,
            &(sn_lm_opts){.layers = 2, .width = 16, .heads = 2, .seq = 64, .arch = SN_ARCH_GPT2}),
    };
    for (int i = 0; i < 3; i++)
        for (sn_memory_mode mode = SN_MEMORY_STORE;
             mode <= (i < 2 ? SN_MEMORY_REBUILD : SN_MEMORY_RECOMPUTE); mode++) {
            sn_module_set_memory_mode(cx, randomised(models[i]), mode);
            expect_causal(models[i], i == 1 ? 64 : 33);
        }
}

static void expect_leak(sn_module *model, sn_causality_opts opts, int64_t output, int64_t input)
{
    const sn_dict *result = sn_causality_probe(cx, model, &opts);
    expect(!sn_dict_int(cx, result, "causal") && sn_dict_real(cx, result, "max_leak") > 0);
    expect(sn_dict_int(cx, result, "leak_output") == output &&
           sn_dict_int(cx, result, "leak_input") == input);
}

TEST(the_classic_linformer_leaks_through_its_fresh_final_norm)
{
    expect_leak(sn_transformer_open(cx, NULL, NULL, "examples/configs/encoder_classic.json"),
                (sn_causality_opts){0}, 0, 1);
}

typedef struct plant {
    int64_t output, input;
    double size;
} plant;

static sn_tensor *leaky_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)self, (void)opts;
    const plant *p = state;
    sn_tensor *where =
        sn_equal(c, sn_reshape(c, sn_arange(c, SN_F32, sn_tensor_dim(x, 1)), SN_DIMS(-1, 1)),
                 sn_scalar(c, (double)p->output));
    sn_tensor *leak =
        sn_slice(c, x, 1, sn_imin(p->input, sn_tensor_dim(x, 1) - 1), SN_END, INT64_MAX);
    return sn_add(c, sn_cumsum(c, x, 1), sn_scale(c, sn_mul(c, where, leak), p->size));
}

static sn_module *leaky(plant *p)
{
    return sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = leaky_forward}, p);
}

TEST(a_faint_leak_from_input_4_to_output_2_is_named)
{
    expect_leak(leaky(&(plant){2, 4, 1e-30}), (sn_causality_opts){.width = 3}, 2, 4);
}

TEST(a_leak_that_exists_only_across_chunks_is_within_the_default_length)
{
    sn_module *model = leaky(&(plant){47, 48, 0.1});
    sn_dict_set_int(cx, sn_module_config(cx, model), "window", 16);
    expect_leak(model, (sn_causality_opts){.width = 3}, 47, 48);
}

TEST(a_long_input_is_probed_at_chunk_borders_and_a_sample)
{
    sn_module *model = leaky(&(plant){1279, 1280, 0.1});
    sn_causality_opts opts = {.width = 1, .length = 4000};
    expect_leak(model, opts, 1279, 1280);
    expect(sn_dict_int(cx, sn_causality_probe(cx, model, &opts), "probed") < 200);
}

TEST(a_nan_gradient_is_never_causal)
{
    const sn_dict *result =
        sn_causality_probe(cx, leaky(&(plant){4, 0, NAN}), &(sn_causality_opts){.width = 3});
    expect(!sn_dict_int(cx, result, "causal") && isnan(sn_dict_real(cx, result, "max_leak")));
}

TEST(the_probe_changes_no_gradient_mode_or_random_state)
{
    sn_module *model = randomised(sn_lm_new(cx, &small));
    uint64_t random = sn_random_state(cx);
    sn_set_training(cx, true);
    sn_set_recording(cx, false);
    expect_causal(model, 33);
    expect(sn_random_state(cx) == random && sn_set_training(cx, false) &&
           !sn_set_recording(cx, true));
    expect(sn_dict_count(take_gradients(model)) == 0);
}

TEST(the_monitor_logs_up_to_64_positions_at_the_end_of_each_epoch)
{
    sn_module *model =
        randomised(sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 1, .seq = 80}));
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.model = model, .steps = 5, .batch = 2, .log_every = 100}, 4);
    sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, NULL));
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);
    expect(recorded(records, "stats/causality_max", 2) == 0 &&
           isnan(recorded(records, "stats/causality_max", 3)));
    expect(recorded(records, "stats/causality_63", 4) == 0 &&
           isnan(recorded(records, "stats/causality_64", 4)));
}

static sn_tensor *square_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                              double *weight, sn_dict *sums)
{
    (void)state, (void)weight, (void)sums;
    sn_tensor *error = sn_sub(c, sn_forward(c, model, sn_dict_tensor(c, batch, "inputs"), NULL),
                              sn_dict_tensor(c, batch, "targets"));
    return TOTAL(sn_mul(c, error, error));
}

TEST(the_monitor_can_stop_a_run_of_any_module_at_a_leak)
{
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    sn_linear_layer_new(cx, model, "mix", &(sn_linear_layer_opts){.in = 3, .out = 3});
    sn_module_add_child(cx, model, "leak", leaky(&(plant){2, 4, 0.1}));
    sn_trainer *trainer = sn_trainer_new(
        cx,
        &(sn_trainer_opts){.model = model,
                           .optim = sn_sgd_new(cx, model, NULL),
                           .data = sn_data_windows(cx, NORMAL(99, 3), &(sn_data_opts){.seq = 6}),
                           .steps = 9,
                           .loss = square_loss});
    sn_trainer_add(
        cx, trainer,
        sn_causality_monitor_new(cx, &(sn_causality_opts){.width = 3, .every = 3, .stop = true}));
    const sn_dict *records = record_metrics(trainer);
    expect(sn_trainer_fit(cx, trainer) == SN_OK &&
           sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 3);
    expect(recorded(records, "stats/causality_2", 3) > 0 &&
           recorded(records, "stats/causality_1", 3) == 0);
    expect(recorded(records, "stats/causality_leak_input", 3) == 4);
}
