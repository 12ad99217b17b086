/* What threads, activation modes and micro-batches change in a run: its memory, and not its bits.
 */
#include "tests/train/helpers.h"

/* Large enough that every kernel is cut into several tasks. */
#define MEDIUM .layers = 2, .width = 72, .heads = 2, .seq = 100, .dropout = 0.1

static uint32_t trained_crc(sn_ctx_opts context, sn_lm_opts model, sn_memory_mode mode)
{
    restart(context);
    sn_module *lm = randomised(sn_lm_new(cx, &model));
    sn_module_set_memory_mode(cx, lm, mode);
    const sn_trainer_opts opts = {.model = lm, .steps = 20, .batch = 6, .accumulate = 2, .clip = 1};
    sn_trainer *trainer = lm_trainer(opts, 50);
    uint32_t before = weights_crc(trainer);
    sn_trainer_fit(cx, trainer);
    expect(weights_crc(trainer) != before);
    return weights_crc(trainer);
}

static void expect_same_bits_on(const int64_t *threads, const char *kernels, sn_arch arch)
{
    const sn_lm_opts model = {MEDIUM, .arch = arch};
    sn_ctx_opts context = {.threads = 1, .kernels = kernels};
    uint32_t on_one = trained_crc(context, model, SN_MEMORY_DEFAULT);
    for (int i = 0; threads[i] != 0; i++) {
        set_case_name("%s on %" PRId64 " threads", kernels, threads[i]);
        context.threads = threads[i];
        expect(trained_crc(context, model, SN_MEMORY_DEFAULT) == on_one);
    }
}

/* One row for each instruction set that a processor may have, in the order of their speed. */
static const struct {
    sn_arch arch;
    int64_t threads[4]; /* ending with 0 */
} by_kernels[] = {
    {.arch = SN_ARCH_LINFORMER, .threads = {2, 3, 8}},
    {.arch = SN_ARCH_GPT2, .threads = {2, 3}},
    {.arch = SN_ARCH_LINFORMER, .threads = {2, 3}},
};

TEST(the_weights_have_the_same_bits_on_any_number_of_threads)
{
    for (int k = 0; sn_kernels_available(k); k++) {
        expect(k < SN_LENGTH(by_kernels));
        expect_same_bits_on(by_kernels[k].threads, sn_kernels_available(k), by_kernels[k].arch);
    }
}

TEST(a_reversible_model_has_the_same_bits_in_every_activation_mode)
{
    const sn_lm_opts model = {MEDIUM, .share_projections = true};
    uint32_t stored = trained_crc((sn_ctx_opts){0}, model, SN_MEMORY_STORE);
    expect(trained_crc((sn_ctx_opts){0}, model, SN_MEMORY_RECOMPUTE) == stored);
    expect(trained_crc((sn_ctx_opts){0}, model, SN_MEMORY_REBUILD) == stored);
}

TEST(a_plain_model_has_the_same_bits_when_it_recomputes)
{
    const sn_lm_opts model = {MEDIUM, .arch = SN_ARCH_GPT2};
    uint32_t stored = trained_crc((sn_ctx_opts){0}, model, SN_MEMORY_STORE);
    expect(trained_crc((sn_ctx_opts){0}, model, SN_MEMORY_RECOMPUTE) == stored);
}

/* Memory */

static void count_allocations(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    int64_t *after_step = state;
    if (event->type == SN_EVENT_STEP_END)
        after_step[step_of(trainer)] = sn_ctx_stat(c, SN_STAT_SYSTEM_ALLOCATIONS);
}

static const struct {
    const char *name;
    sn_memory_mode mode;
} modes[] = {
    {.name = "store", .mode = SN_MEMORY_STORE},
    {.name = "recompute", .mode = SN_MEMORY_RECOMPUTE},
    {.name = "rebuild", .mode = SN_MEMORY_REBUILD},
};

TEST_ROWS(a_warm_step_allocates_nothing, modes)
{
    sn_module *lm = sn_lm_new(cx, &(sn_lm_opts){MEDIUM});
    sn_module_set_memory_mode(cx, lm, row->mode);
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = lm, .steps = 20}, 80);
    int64_t after_step[21] = {0};
    on_events(trainer, count_allocations, after_step);
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    expect(after_step[2] > 0);
    expect(after_step[20] == after_step[2]);
}

static double peak_activation_bytes(int64_t layers, sn_memory_mode mode)
{
    restart((sn_ctx_opts){.threads = 1});
    const sn_lm_opts model = {.layers = layers, .width = 32, .heads = 2, .seq = 128};
    sn_module *lm = sn_lm_new(cx, &model);
    sn_module_set_memory_mode(cx, lm, mode);
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = lm, .steps = 1}, 8);
    sn_trainer_fit(cx, trainer);
    return (double)sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
}

TEST(rebuilt_activations_do_not_grow_with_depth)
{
    double shallow = peak_activation_bytes(2, SN_MEMORY_REBUILD);
    expect(shallow > 1e6);
    expect_near(peak_activation_bytes(8, SN_MEMORY_REBUILD) / shallow, 1, 0.1);
    expect_near(peak_activation_bytes(32, SN_MEMORY_REBUILD) / shallow, 1, 0.1);
}

TEST(rebuilding_needs_the_least_memory_and_storing_the_most)
{
    double rebuilt = peak_activation_bytes(2, SN_MEMORY_REBUILD); /* as at any depth */
    double recomputed = peak_activation_bytes(32, SN_MEMORY_RECOMPUTE);
    expect(peak_activation_bytes(2, SN_MEMORY_STORE) > rebuilt);
    expect(recomputed > 2 * rebuilt);
    expect(peak_activation_bytes(32, SN_MEMORY_STORE) > 4 * recomputed);
}

/* Micro-batches */

/* Rows `first` to `end` - 1 of three, which have 10, 100 and no scored tokens. */
static sn_data *uneven_data(int64_t first, int64_t end)
{
    sn_tensor *targets = sn_randint(cx, SN_DIMS(3, 100), 100);
    sn_tensor *inputs = sn_randint(cx, SN_DIMS(3, 100), 100);
    sn_tensor *ignore = sn_scalar(cx, SN_IGNORE);
    sn_assign(cx, sn_slice(cx, sn_select(cx, targets, 0, 0), 0, 10, SN_END, 1), ignore);
    sn_assign(cx, sn_select(cx, targets, 0, 2), ignore);

    sn_dict *rows = sn_dict_new(cx);
    sn_dict_set_tensor(cx, rows, "inputs", sn_slice(cx, inputs, 0, first, end, 1));
    sn_dict_set_tensor(cx, rows, "targets", sn_slice(cx, targets, 0, first, end, 1));
    return sn_data_rows(cx, rows);
}

static sn_module *medium_lm(void)
{
    return randomised(sn_lm_new(cx, &(sn_lm_opts){MEDIUM}));
}

static sn_trainer *after_one_step(sn_data *data, int64_t accumulate)
{
    sn_module *lm = medium_lm();
    const sn_trainer_opts opts = {
        .model = lm,
        .optim = sn_sgd_new(cx, lm, &(sn_sgd_opts){.rate = 1}),
        .data = data,
        .steps = 1,
        .batch = 3,
        .accumulate = accumulate,
    };
    sn_trainer *trainer = lm_trainer(opts, 0);
    sn_trainer_fit(cx, trainer);
    return trainer;
}

static double latest(const sn_trainer *trainer, const char *metric)
{
    return sn_dict_real(cx, sn_trainer_latest(trainer), metric);
}

TEST(micro_batches_are_weighted_by_their_scored_tokens_and_share_their_dropout)
{
    sn_data *data = uneven_data(0, 3);
    sn_trainer *whole = after_one_step(data, 1);
    sn_trainer *accumulated = after_one_step(data, 3);
    expect_near(latest(accumulated, "train/loss") / latest(whole, "train/loss"), 1, 1e-5);
    expect_near(latest(accumulated, "train/grad_norm") / latest(whole, "train/grad_norm"), 1, 1e-5);

    const sn_dict *expected = sn_trainer_params(whole);
    const sn_dict *found = sn_trainer_params(accumulated);
    for (int64_t i = 0; i < sn_dict_count(expected); i++)
        expect_close(sn_dict_tensor_at(found, i), sn_dict_tensor_at(expected, i), 1e-5, 0);
}

TEST(a_step_that_scores_nothing_leaves_the_weights_and_finite_logs)
{
    sn_trainer *trainer = after_one_step(uneven_data(2, 3), 1);
    expect(latest(trainer, "train/loss") == 0);
    expect_same_dicts(sn_trainer_params(trainer), sn_module_params(cx, medium_lm()));
}
