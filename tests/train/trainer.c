#include "tests/support/runs.h"

static uint32_t trained_crc(sn_ctx_opts context, sn_lm_opts model, sn_memory_mode mode)
{
    restart(context);
    sn_module *lm = randomised(sn_lm_new(cx, &model));
    sn_module_set_memory_mode(cx, lm, mode);
    sn_trainer *trainer = lm_trainer(
        (sn_trainer_opts){.model = lm, .steps = 20, .batch = 6, .accumulate = 2, .clip = 1}, 50);
    uint32_t before = weights_crc(trainer);
    sn_trainer_fit(cx, trainer);
    expect(weights_crc(trainer) != before);
    return weights_crc(trainer);
}

/* Large enough that every kernel is cut into several tasks. */
#define MEDIUM .layers = 2, .width = 72, .heads = 2, .seq = 100, .dropout = 0.1

TEST(the_weights_have_the_same_bits_on_any_number_of_threads)
{
    for (int k = 0; sn_kernels_available(k); k++) {
        sn_lm_opts model = {MEDIUM, .arch = k == 1 ? SN_ARCH_GPT2 : SN_ARCH_LINFORMER};
        uint32_t one = trained_crc((sn_ctx_opts){.threads = 1, .kernels = sn_kernels_available(k)},
                                   model, SN_MEMORY_DEFAULT);
        for (const int64_t *threads = (int64_t[]){2, 3, k ? 0 : 8, 0}; *threads; threads++)
            expect(
                trained_crc((sn_ctx_opts){.threads = *threads, .kernels = sn_kernels_available(k)},
                            model, SN_MEMORY_DEFAULT) == one);
    }
}

TEST(the_weights_have_the_same_bits_in_every_activation_mode)
{
    sn_lm_opts reversible = {MEDIUM, .share_projections = true},
               plain = {MEDIUM, .arch = SN_ARCH_GPT2};
    uint32_t stored = trained_crc((sn_ctx_opts){0}, reversible, SN_MEMORY_STORE);
    expect(trained_crc((sn_ctx_opts){0}, reversible, SN_MEMORY_RECOMPUTE) == stored);
    expect(trained_crc((sn_ctx_opts){0}, reversible, SN_MEMORY_REBUILD) == stored);
    expect(trained_crc((sn_ctx_opts){0}, plain, SN_MEMORY_STORE) ==
           trained_crc((sn_ctx_opts){0}, plain, SN_MEMORY_RECOMPUTE));
}

static void count_allocations(sn_ctx *c, void *counts, sn_trainer *trainer, const sn_event *event)
{
    if (event->type == SN_EVENT_STEP_END)
        ((int64_t *)counts)[sn_trainer_progress(trainer, SN_PROGRESS_STEP)] =
            sn_ctx_stat(c, SN_STAT_SYSTEM_ALLOCATIONS);
}

TEST(a_warm_step_allocates_nothing)
{
    for (sn_memory_mode mode = SN_MEMORY_STORE; mode <= SN_MEMORY_REBUILD; mode++) {
        restart((sn_ctx_opts){0});
        sn_module *lm = sn_lm_new(cx, &(sn_lm_opts){MEDIUM});
        sn_module_set_memory_mode(cx, lm, mode);
        sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = lm, .steps = 20}, 80);
        int64_t counts[21];
        sn_trainer_add(
            cx, trainer,
            sn_callback_new(cx, &(sn_callback_class){.name = "count", .event = count_allocations},
                            counts));
        expect(sn_trainer_fit(cx, trainer) == SN_OK && counts[2] > 0 && counts[20] == counts[2]);
    }
}

static double peak_at(int64_t layers, sn_memory_mode mode)
{
    restart((sn_ctx_opts){.threads = 1});
    sn_module *lm =
        sn_lm_new(cx, &(sn_lm_opts){.layers = layers, .width = 32, .heads = 2, .seq = 128});
    sn_module_set_memory_mode(cx, lm, mode);
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = lm, .steps = 1}, 8);
    sn_trainer_fit(cx, trainer);
    return (double)sn_trainer_progress(trainer, SN_PROGRESS_PEAK_ACTIVATION_BYTES);
}

TEST(rebuilt_activations_do_not_grow_with_depth)
{
    double shallow = peak_at(2, SN_MEMORY_REBUILD), recomputed = peak_at(32, SN_MEMORY_RECOMPUTE);
    expect(shallow > 1e6 && shallow < peak_at(2, SN_MEMORY_STORE));
    expect_near(peak_at(8, SN_MEMORY_REBUILD) / shallow, 1, 0.1);
    expect_near(peak_at(32, SN_MEMORY_REBUILD) / shallow, 1, 0.1);
    expect(recomputed > 2 * shallow && peak_at(32, SN_MEMORY_STORE) > 4 * recomputed);
}

/* Samples with 10, 100 and no scored tokens. */
static sn_trainer *uneven_trainer(int64_t accumulate, int64_t first, int64_t end)
{
    sn_set_seed(cx, 1);
    sn_dict *rows = sn_dict_new(cx);
    sn_tensor *targets = sn_randint(cx, SN_DIMS(3, 100), 100);
    sn_assign(cx, sn_slice(cx, sn_select(cx, targets, 0, 0), 0, 10, SN_END, 1),
              sn_scalar(cx, SN_IGNORE));
    sn_assign(cx, sn_select(cx, targets, 0, 2), sn_scalar(cx, SN_IGNORE));
    sn_dict_set_tensor(cx, rows, "inputs",
                       sn_slice(cx, sn_randint(cx, SN_DIMS(3, 100), 100), 0, first, end, 1));
    sn_dict_set_tensor(cx, rows, "targets", sn_slice(cx, targets, 0, first, end, 1));
    sn_module *lm = randomised(sn_lm_new(cx, &(sn_lm_opts){MEDIUM}));
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.model = lm,
                                     .optim = sn_sgd_new(cx, lm, &(sn_sgd_opts){.rate = 1}),
                                     .data = sn_data_rows(cx, rows),
                                     .steps = 1,
                                     .batch = 3,
                                     .accumulate = accumulate},
                   0);
    sn_trainer_fit(cx, trainer);
    return trainer;
}

TEST(micro_batches_are_weighted_by_their_scored_tokens_and_share_their_dropout)
{
    sn_trainer *whole = uneven_trainer(1, 0, 3), *cut = uneven_trainer(3, 0, 3);
    for (const char *const *name = SN_NAMES("train/loss", "train/grad_norm"); *name; name++)
        expect_near(sn_dict_real(cx, sn_trainer_latest(cut), *name) /
                        sn_dict_real(cx, sn_trainer_latest(whole), *name),
                    1, 1e-5);
    for (int64_t i = 0; i < sn_dict_count(sn_trainer_params(whole)); i++)
        expect_close(sn_dict_tensor_at(sn_trainer_params(cut), i),
                     sn_dict_tensor_at(sn_trainer_params(whole), i), 1e-5, 0);
}

TEST(a_step_that_scores_nothing_leaves_the_weights_and_finite_logs)
{
    sn_trainer *trainer = uneven_trainer(1, 2, 3);
    expect(sn_dict_real(cx, sn_trainer_latest(trainer), "train/loss") == 0);
    expect_same_dicts(sn_trainer_params(trainer),
                      sn_module_params(cx, randomised(sn_lm_new(cx, &(sn_lm_opts){MEDIUM}))));
}

static void spoil(sn_ctx *c, void *crc, sn_trainer *trainer, const sn_event *event)
{
    if (event->type != SN_EVENT_GRADIENTS || sn_trainer_progress(trainer, SN_PROGRESS_STEP) != 3)
        return;
    *(uint32_t *)crc = weights_crc(trainer);
    sn_assign(c,
              sn_tensor_grad(sn_module_param(c, sn_trainer_model(trainer), "blocks.1.mlp.up.bias")),
              sn_scalar(c, NAN));
}

TEST(a_gradient_that_is_not_finite_stops_the_run_before_the_weights_change)
{
    uint32_t before = 0;
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 9}, 20);
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "spoil", .event = spoil}, &before));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){.dir = scratch("run"),
                                                                           .every_steps = 1,
                                                                           .keep = SN_KEEP_NONE}));
    sn_trainer_fit(cx, trainer);
    expect_error(SN_ERR_NUMERIC, "step 3: the gradient of blocks.1.mlp.up.bias is not finite");
    expect(weights_crc(trainer) == before && sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 2);
    expect(sn_dict_int(cx, sn_checkpoint_read(cx, scratch("run/last.ckpt")), "trainer.step") == 2);
}

static void note_event(sn_ctx *c, void *log, sn_trainer *trainer, const sn_event *event)
{
    sn_append(c, log, "%c", "[(sge)vlcw]"[event->type]);
    if (event->type == SN_EVENT_STEP_END && sn_trainer_progress(trainer, SN_PROGRESS_STEP) == 3) {
        sn_trainer_request(trainer, SN_REQUEST_STOP);
        sn_trainer_request_save(c, trainer, scratch("asked.ckpt"));
    }
}

TEST(events_come_in_order_and_a_stopped_run_can_go_on)
{
    sn_buffer *log = sn_buffer_new(cx);
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.steps = 4, .batch = 4, .accumulate = 2, .log_every = 2}, 7);
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "note", .event = note_event}, log));
    sn_trainer_fit(cx, trainer);
    sn_trainer_fit(cx, trainer);
    assert_string_equal(log->text, "[(sgecsge)lc(sgecw][sge)vlc]");
}

static int64_t ten(void *state)
{
    (void)state;
    return 10;
}

static void note_indices(sn_ctx *c, void *log, const int64_t *indices, int64_t count,
                         sn_dict *batch)
{
    for (int64_t i = 0; i < count; i++)
        sn_append(c, log, "%" PRId64, indices[i]);
    sn_dict_set_tensor(c, batch, "inputs", sn_tensor_new(c, SN_I32, SN_DIMS(count, 2), NULL));
    sn_dict_set_tensor(c, batch, "targets", sn_dict_tensor(c, batch, "inputs"));
}

TEST(each_epoch_has_every_sample_once_in_a_new_order_and_a_subset_is_evenly_spaced)
{
    sn_buffer *log = sn_buffer_new(cx);
    sn_data *data = sn_data_new(cx, &(sn_data_class){.length = ten, .fetch = note_indices}, log);
    sn_trainer_fit(cx, lm_trainer(
                           (sn_trainer_opts){
                               .data = data, .val = data, .val_samples = 4, .steps = 6, .batch = 4},
                           0));
    for (int digit = '0'; digit <= '9'; digit++)
        expect(memchr(log->text, digit, 10) && memchr(log->text + 10, digit, 10));
    expect(strncmp(log->text, log->text + 10, 10) != 0);
    assert_string_equal(log->text + 20, "0257");
}

TEST(evaluation_equals_the_mean_loss_of_plain_logits)
{
    sn_module *lm = sn_trainer_model(lm_trainer((sn_trainer_opts){.steps = 1}, 1));
    sn_data *data = sn_data_open(cx, write_corpus("text", 70), &(sn_data_opts){.seq = 16});
    const sn_dict *all = sn_data_fetch(cx, data, (int64_t[]){0, 1, 2, 3, 4}, 5);
    sn_tensor *loss =
        sn_cross_entropy(cx, sn_forward(cx, lm, sn_dict_tensor(cx, all, "inputs"), NULL),
                         sn_dict_tensor(cx, all, "targets"), NULL);
    const sn_dict *results = sn_evaluate(cx, lm, data, &(sn_evaluate_opts){.batch = 2});
    expect(sn_dict_real(cx, results, "weight") == 69);
    expect_near(sn_dict_real(cx, results, "loss"), sn_item(cx, loss), 1e-5);
    expect_near(log(sn_dict_real(cx, results, "perplexity")), sn_item(cx, loss), 1e-5);
}

static double step_plus_one(void *state, int64_t step, int64_t steps)
{
    (void)state, (void)steps;
    return (double)step + 1;
}

/* The gradient is (3, 4), and the rate 0.001. */
TEST(an_update_is_clipped_and_takes_the_factor_of_its_own_step)
{
    sn_schedule *rising = sn_schedule_new(cx, &(sn_schedule_opts){.custom = step_plus_one});
    sn_trainer *trainer = scripted_trainer(
        (sn_trainer_opts){.steps = 2, .schedule = rising, .clip = 2.5}, (double[]){1, 1});
    sn_trainer_fit(cx, trainer);
    expect_values(sn_module_param(cx, sn_trainer_model(trainer), "w"), -0.003f * 1.5f, -0.003f * 2);
}

static void clip_early(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)state;
    if (event->type == SN_EVENT_GRADIENTS)
        sn_clip_grad_norm(c, sn_trainer_model(trainer), 0.01);
}

TEST(muon_takes_the_clipped_gradients_into_its_momentum)
{
    sn_tensor *weights[2];
    for (int early = 0; early <= 1; early++) {
        sn_module *model = tiny_lm();
        sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = model,
                                                           .optim = sn_muon_new(cx, model, NULL),
                                                           .steps = 3,
                                                           .clip = early ? 0 : 0.01},
                                         24);
        if (early)
            sn_trainer_add(
                cx, trainer,
                sn_callback_new(cx, &(sn_callback_class){.name = "clip", .event = clip_early},
                                NULL));
        sn_trainer_fit(cx, trainer);
        weights[early] = sn_module_param(cx, model, "blocks.0.mlp.up.weight");
    }
    expect_close(weights[0], weights[1], 1e-4, 0);
}

TEST(each_step_draws_its_own_dropout)
{
    sn_module *model = tiny_lm();
    sn_optim *still = sn_sgd_new(cx, model, &(sn_sgd_opts){.rate = SN_ZERO});
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.model = model, .optim = still, .steps = 2}, 1);
    const sn_dict *records = record_metrics(trainer);
    sn_trainer_fit(cx, trainer);
    expect(fabs(recorded(records, "train/loss", 1) - recorded(records, "train/loss", 2)) > 1e-4);
}
