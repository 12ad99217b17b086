/* The causality probe, on causal models and on planted leaks, and its monitor. */
#include "tests/train/helpers.h"

static sn_module *linformer(void)
{
    const sn_lm_opts opts = {
        .layers = 2, .width = 16, .heads = 2, .seq = 64, .window = 8, .dropout = 0.1};
    return sn_lm_new(cx, &opts);
}

static sn_module *from_config(void)
{
    return sn_transformer_open(cx, NULL, NULL, "examples/configs/encoder_reversible_decoder.json");
}

static sn_module *gpt2(void)
{
    const sn_lm_opts opts = {.layers = 2, .width = 16, .heads = 2, .seq = 64, .arch = SN_ARCH_GPT2};
    return sn_lm_new(cx, &opts);
}

static void expect_causal(sn_module *model, int64_t length)
{
    const sn_dict *result = sn_causality_probe(cx, model, &(sn_causality_opts){.matrix = true});
    expect(sn_dict_int(cx, result, "causal") == 1);
    expect(sn_dict_real(cx, result, "max_leak") == 0);
    expect(sn_dict_int(cx, result, "probed") == length);

    const double *influence = values_of(sn_dict_tensor(cx, result, "influence"));
    double of_first_on_last = influence[(length - 1) * length];
    expect(of_first_on_last > 0);
}

static const struct {
    const char *name;
    sn_module *(*make)(void);
    sn_memory_mode mode;
    int64_t length; /* the probe's default */
} causal_models[] = {
    {.name = "Linformer, store", .make = linformer, .mode = SN_MEMORY_STORE, .length = 33},
    {.name = "Linformer, recompute", .make = linformer, .mode = SN_MEMORY_RECOMPUTE, .length = 33},
    {.name = "Linformer, rebuild", .make = linformer, .mode = SN_MEMORY_REBUILD, .length = 33},
    {.name = "a config, store", .make = from_config, .mode = SN_MEMORY_STORE, .length = 64},
    {.name = "a config, recompute", .make = from_config, .mode = SN_MEMORY_RECOMPUTE, .length = 64},
    {.name = "a config, rebuild", .make = from_config, .mode = SN_MEMORY_REBUILD, .length = 64},
    {.name = "GPT-2, store", .make = gpt2, .mode = SN_MEMORY_STORE, .length = 33},
    {.name = "GPT-2, recompute", .make = gpt2, .mode = SN_MEMORY_RECOMPUTE, .length = 33},
};

TEST_ROWS(a_causal_model_gives_exactly_zero, causal_models)
{
    sn_module *model = randomised(row->make());
    sn_module_set_memory_mode(cx, model, row->mode);
    expect_causal(model, row->length);
}

TEST(the_probe_changes_no_gradient_mode_or_random_state)
{
    sn_module *model = randomised(linformer());
    uint64_t random = sn_random_state(cx);
    sn_set_training(cx, true);
    sn_set_recording(cx, false);
    expect_causal(model, 33);

    bool training = sn_set_training(cx, false);
    bool recording = sn_set_recording(cx, true);
    expect(training);
    expect(!recording);
    expect(sn_random_state(cx) == random);
    expect(sn_dict_count(take_gradients(model)) == 0);
}

/* Leaks */

typedef struct leak {
    int64_t output;
    int64_t input;
    double size;
} leak;

/* A running sum, which is causal, and a part of one later input in one output. */
static sn_tensor *leaky_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                const sn_forward_opts *opts)
{
    (void)self;
    (void)opts;
    const leak *planted = state;
    int64_t length = sn_tensor_dim(x, 1);
    sn_tensor *positions = sn_reshape(c, sn_arange(c, SN_F32, length), SN_DIMS(length, 1));
    sn_tensor *at_output = sn_equal(c, positions, sn_scalar(c, (double)planted->output));
    int64_t input = sn_imin(planted->input, length - 1);
    sn_tensor *source = sn_slice(c, x, 1, input, input + 1, 1); /* [batch, 1, width] */
    sn_tensor *leaked = sn_scale(c, sn_mul(c, at_output, source), planted->size);
    return sn_add(c, sn_cumsum(c, x, 1), leaked);
}

static sn_module *leaky(leak *planted)
{
    return sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = leaky_forward}, planted);
}

static void expect_leak(const sn_dict *result, leak first)
{
    expect(sn_dict_int(cx, result, "causal") == 0);
    expect(sn_dict_real(cx, result, "max_leak") > 0);
    expect(sn_dict_int(cx, result, "leak_output") == first.output);
    expect(sn_dict_int(cx, result, "leak_input") == first.input);
}

TEST(the_classic_linformer_leaks_through_its_fresh_final_norm)
{
    sn_module *model = sn_transformer_open(cx, NULL, NULL, "examples/configs/encoder_classic.json");
    expect_leak(sn_causality_probe(cx, model, NULL), (leak){.output = 0, .input = 1});
}

TEST(a_faint_leak_is_found_and_named)
{
    leak faint = {.output = 2, .input = 4, .size = 1e-30};
    expect_leak(sn_causality_probe(cx, leaky(&faint), &(sn_causality_opts){.width = 3}), faint);
}

TEST(a_leak_that_exists_only_across_chunks_is_within_the_default_length)
{
    leak across = {.output = 47, .input = 48, .size = 0.1};
    sn_module *model = leaky(&across);
    sn_dict_set_int(cx, sn_module_config(cx, model), "window", 16);
    expect_leak(sn_causality_probe(cx, model, &(sn_causality_opts){.width = 3}), across);
}

TEST(a_long_input_is_probed_at_chunk_borders_and_a_sample)
{
    leak at_border = {.output = 1279, .input = 1280, .size = 0.1};
    const sn_causality_opts opts = {.width = 1, .length = 4000};
    const sn_dict *result = sn_causality_probe(cx, leaky(&at_border), &opts);
    expect_leak(result, at_border);
    expect(sn_dict_int(cx, result, "probed") < 200);
}

TEST(a_nan_gradient_is_never_causal)
{
    leak backwards = {.output = 4, .input = 0, .size = NAN};
    const sn_causality_opts opts = {.width = 3};
    const sn_dict *result = sn_causality_probe(cx, leaky(&backwards), &opts);
    expect(sn_dict_int(cx, result, "causal") == 0);
    expect(isnan(sn_dict_real(cx, result, "max_leak")));
}

/* The monitor */

/* 5 steps, with two to an epoch, in which the probe takes 80 positions. */
static const sn_dict *monitored_records(void)
{
    const sn_lm_opts model = {.layers = 1, .width = 8, .heads = 1, .seq = 80};
    const sn_trainer_opts opts = {
        .model = randomised(sn_lm_new(cx, &model)), .steps = 5, .batch = 2, .log_every = 100};
    sn_trainer *trainer = lm_trainer(opts, 4);
    sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, NULL));
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);
    return records;
}

TEST(the_monitor_logs_up_to_64_positions_at_the_end_of_each_epoch)
{
    const sn_dict *records = monitored_records();
    expect(recorded(records, "stats/causality_max", 2) == 0);
    expect(isnan(recorded(records, "stats/causality_max", 3)));
    expect(recorded(records, "stats/causality_63", 4) == 0);
    expect(isnan(recorded(records, "stats/causality_64", 4)));
}

static sn_tensor *square_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                              double *weight, sn_dict *sums)
{
    (void)state;
    (void)weight;
    (void)sums;
    sn_tensor *predicted = sn_forward(c, model, sn_dict_tensor(c, batch, "inputs"), NULL);
    sn_tensor *error = sn_sub(c, predicted, sn_dict_tensor(c, batch, "targets"));
    return TOTAL(sn_mul(c, error, error));
}

TEST(the_monitor_can_stop_a_run_of_any_module_at_a_leak)
{
    leak planted = {.output = 2, .input = 4, .size = 0.1};
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    sn_linear_layer_new(cx, model, "mix", &(sn_linear_layer_opts){.in = 3, .out = 3});
    sn_module_add_child(cx, model, "leak", leaky(&planted));
    const sn_trainer_opts opts = {
        .model = model,
        .optim = sn_sgd_new(cx, model, NULL),
        .data = sn_data_windows(cx, NORMAL(99, 3), &(sn_data_opts){.seq = 6}),
        .steps = 9,
        .loss = square_loss,
    };
    const sn_causality_opts stopping = {.width = 3, .every = 3, .stop = true};
    sn_trainer *trainer = sn_trainer_new(cx, &opts);
    sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, &stopping));
    const sn_dict *records = record_metrics(trainer);

    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    expect(step_of(trainer) == 3);
    expect(recorded(records, "stats/causality_2", 3) > 0);
    expect(recorded(records, "stats/causality_1", 3) == 0);
    expect(recorded(records, "stats/causality_leak_input", 3) == 4);
}
