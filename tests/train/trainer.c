/* The training loop: its events, its samples, its updates and its evaluation. */
#include "tests/train/helpers.h"

#include "base/shuffle.h"

/* Events */

static void note_event(sn_ctx *c, void *log, sn_trainer *trainer, const sn_event *event)
{
    static const char *const names[] = {
        [SN_EVENT_FIT_BEGIN] = "fit_begin",   [SN_EVENT_EPOCH_BEGIN] = "epoch_begin",
        [SN_EVENT_STEP_BEGIN] = "step_begin", [SN_EVENT_GRADIENTS] = "gradients",
        [SN_EVENT_STEP_END] = "step_end",     [SN_EVENT_EPOCH_END] = "epoch_end",
        [SN_EVENT_EVALUATION] = "evaluation", [SN_EVENT_LOG] = "log",
        [SN_EVENT_CHECKPOINT] = "checkpoint", [SN_EVENT_SAVED] = "saved",
        [SN_EVENT_FIT_END] = "fit_end",
    };
    (void)trainer;
    sn_append(c, log, "%s ", names[event->type]);
}

static void save_and_stop_at_step_3(sn_ctx *c, void *state, sn_trainer *trainer,
                                    const sn_event *event)
{
    (void)state;
    if (event->type != SN_EVENT_STEP_END || step_of(trainer) != 3)
        return;
    sn_trainer_request(trainer, SN_REQUEST_STOP);
    sn_trainer_request_save(c, trainer, scratch("asked.ckpt"));
}

/* Fits 3 of 4 steps, with two to an epoch and every second one logged. */
static sn_trainer *stopped_run(sn_buffer *log)
{
    const sn_trainer_opts opts = {.steps = 4, .batch = 4, .accumulate = 2, .log_every = 2};
    sn_trainer *trainer = lm_trainer(opts, 7);
    on_events(trainer, note_event, log);
    on_events(trainer, save_and_stop_at_step_3, NULL);
    sn_trainer_fit(cx, trainer);
    return trainer;
}

TEST(events_come_in_order)
{
    sn_buffer *log = sn_buffer_new(cx);
    stopped_run(log);
    expect_text_is(log->text, "fit_begin "
                              "epoch_begin step_begin gradients step_end checkpoint "
                              "step_begin gradients step_end epoch_end log checkpoint "
                              "epoch_begin step_begin gradients step_end checkpoint saved "
                              "fit_end ");
}

TEST(a_stopped_run_can_go_on_and_ends_with_a_validation)
{
    sn_buffer *log = sn_buffer_new(cx);
    sn_trainer *trainer = stopped_run(log);
    int64_t first_fit = log->length;
    sn_trainer_fit(cx, trainer);
    expect_text_is(log->text + first_fit,
                   "fit_begin "
                   "step_begin gradients step_end epoch_end evaluation log checkpoint "
                   "fit_end ");
}

/* Samples */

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
    sn_tensor *ids = sn_tensor_new(c, SN_I32, SN_DIMS(count, 2), NULL);
    sn_dict_set_tensor(c, batch, "inputs", ids);
    sn_dict_set_tensor(c, batch, "targets", ids);
}

/* The samples 0 to 9 as a run fetched them, a digit each. */
typedef struct fetches {
    const char *first_epoch;
    const char *second_epoch;
    const char *validation; /* of four samples */
} fetches;

static fetches fetches_of_two_epochs(void)
{
    sn_buffer *log = sn_buffer_new(cx);
    sn_data *data = sn_data_new(cx, &(sn_data_class){.length = ten, .fetch = note_indices}, log);
    const sn_trainer_opts opts = {
        .data = data, .val = data, .val_samples = 4, .steps = 6, .batch = 4};
    sn_trainer_fit(cx, lm_trainer(opts, 0));
    expect(log->length >= 20);
    return (fetches){
        .first_epoch = sn_format(cx, "%.10s", log->text),
        .second_epoch = sn_format(cx, "%.10s", log->text + 10),
        .validation = log->text + 20,
    };
}

TEST(each_epoch_has_every_sample_once_in_a_new_order)
{
    fetches seen = fetches_of_two_epochs();
    for (int digit = '0'; digit <= '9'; digit++) {
        expect(strchr(seen.first_epoch, digit) != NULL);
        expect(strchr(seen.second_epoch, digit) != NULL);
    }
    assert_string_not_equal(seen.first_epoch, seen.second_epoch);
}

TEST(a_subset_for_validation_is_evenly_spaced)
{
    expect_text_is(fetches_of_two_epochs().validation, "0257");
}

#define MAX_SHUFFLED 300

TEST(a_shuffle_is_a_permutation_of_any_length)
{
    for (int64_t count = 1; count < MAX_SHUFFLED; count++) {
        bool seen[MAX_SHUFFLED] = {0};
        int64_t unmoved = 0;
        for (int64_t i = 0; i < count; i++) {
            int64_t place = sn_shuffled(7, i, count);
            expect(place >= 0);
            expect(place < count);
            expect(!seen[place]);
            seen[place] = true;
            if (place == i)
                unmoved++;
        }
        expect(unmoved < 8);
    }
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

/* Updates */

static double step_plus_one(void *state, int64_t step, int64_t steps)
{
    (void)state;
    (void)steps;
    return (double)step + 1;
}

/* The gradient (3, 4) is clipped to (1.5, 2), and the rates are 0.001 and 0.002. */
TEST(an_update_is_clipped_and_takes_the_factor_of_its_own_step)
{
    sn_schedule *rising = sn_schedule_new(cx, &(sn_schedule_opts){.custom = step_plus_one});
    const sn_trainer_opts opts = {.steps = 2, .schedule = rising, .clip = 2.5};
    sn_trainer *trainer = scripted_trainer(opts, SCORES(1, 1));
    sn_trainer_fit(cx, trainer);
    expect_values(sn_module_param(cx, sn_trainer_model(trainer), "w"), -0.003f * 1.5f, -0.003f * 2);
}

#define TIGHT_CLIP 0.01

static void clip_in_place(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)state;
    if (event->type == SN_EVENT_GRADIENTS)
        sn_clip_grad_norm(c, sn_trainer_model(trainer), TIGHT_CLIP);
}

static sn_trainer *muon_trainer(double clip)
{
    sn_module *model = tiny_lm();
    sn_optim *muon = sn_muon_new(cx, model, NULL);
    return lm_trainer((sn_trainer_opts){.model = model, .optim = muon, .steps = 3, .clip = clip},
                      24);
}

static sn_tensor *trained_matrix(sn_trainer *trainer)
{
    sn_trainer_fit(cx, trainer);
    return sn_module_param(cx, sn_trainer_model(trainer), "blocks.0.mlp.up.weight");
}

TEST(muon_takes_the_clipped_gradients_into_its_momentum)
{
    sn_trainer *clipped_by_option = muon_trainer(TIGHT_CLIP);
    sn_trainer *clipped_beforehand = muon_trainer(0);
    on_events(clipped_beforehand, clip_in_place, NULL);
    expect_close(trained_matrix(clipped_by_option), trained_matrix(clipped_beforehand), 1e-4, 0);
}

static void spoil_step_3(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    uint32_t *crc_before = state;
    if (event->type != SN_EVENT_GRADIENTS || step_of(trainer) != 3)
        return;
    *crc_before = weights_crc(trainer);
    sn_tensor *bias = sn_module_param(c, sn_trainer_model(trainer), "blocks.1.mlp.up.bias");
    sn_assign(c, sn_tensor_grad(bias), sn_scalar(c, NAN));
}

TEST(a_gradient_that_is_not_finite_stops_the_run_before_the_weights_change)
{
    const sn_model_checkpoint_opts every_step = {
        .dir = scratch("run"), .every_steps = 1, .keep = SN_KEEP_NONE};
    uint32_t crc_before = 0;
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 9}, 20);
    on_events(trainer, spoil_step_3, &crc_before);
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &every_step));
    sn_trainer_fit(cx, trainer);
    expect_error(SN_ERR_NUMERIC, "step 3: the gradient of blocks.1.mlp.up.bias is not finite");
    expect(weights_crc(trainer) == crc_before);
    expect(step_of(trainer) == 2);
    expect(step_in("run/diverged.ckpt") == 2);
    expect(step_in("run/last.ckpt") == 1);
}

/* Evaluation */

TEST(evaluation_equals_the_mean_loss_of_plain_logits)
{
    sn_module *lm = tiny_lm();
    sn_data *data = sn_data_open(cx, write_corpus("text", 70), &(sn_data_opts){.seq = 16});
    const sn_dict *all = sn_data_fetch(cx, data, (int64_t[]){0, 1, 2, 3, 4}, 5);
    sn_tensor *logits = sn_forward(cx, lm, sn_dict_tensor(cx, all, "inputs"), NULL);
    sn_tensor *targets = sn_dict_tensor(cx, all, "targets");
    double loss = sn_item(cx, sn_cross_entropy(cx, logits, targets, NULL));

    const sn_dict *results = sn_evaluate(cx, lm, data, &(sn_evaluate_opts){.batch = 2});
    expect(sn_dict_real(cx, results, "weight") == 69);
    expect_near(sn_dict_real(cx, results, "loss"), loss, 1e-5);
    expect_near(log(sn_dict_real(cx, results, "perplexity")), loss, 1e-5);
}

TEST(a_profile_counts_a_save_with_the_callbacks_and_not_as_part_of_a_step)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 1}, 9);
    sn_profile_begin(cx);
    sn_trainer_save(cx, trainer, scratch("run.ckpt"));

    char table[4096] = "";
    FILE *stream = fmemopen(table, sizeof table, "w");
    sn_profile_end(cx, stream);
    fclose(stream);
    expect_text(table, "\ncallbacks  ");
}
