/* The progress of a streamed step or validation, and giving one up. */
#include "tests/train/helpers.h"

#define SEGMENTS 4

static sn_trainer *streaming_trainer(const char *resume)
{
    sn_lm_opts gated = {.layers = 2,
                        .width = 16,
                        .heads = 2,
                        .seq = 32,
                        .vocab = 128,
                        .dropout = 0.1,
                        .attention = SN_ATTENTION_GATED,
                        .window = 3,
                        .rank = 4};
    sn_module *model = randomised(sn_lm_new(cx, &gated));
    sn_module_set_memory_mode(cx, model, SN_MEMORY_STREAM);
    sn_lm_set_segment(cx, model, 32 / SEGMENTS);
    sn_trainer_opts opts = {
        .model = model, .steps = 4, .batch = 2, .accumulate = 2, .resume = resume};
    return lm_trainer(opts, 8);
}

/* It validates, and saves in both ways, at every step. */
static sn_trainer *saving_trainer(const char *folder)
{
    const char *path = scratch(folder);
    sn_trainer *trainer = streaming_trainer(path);
    sn_model_checkpoint_opts every_step = {.dir = path, .every_steps = 1, .keep = 10};
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 1));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &every_step));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, path));
    return trainer;
}

typedef struct listener {
    const char *name; /* of the work that it listens to */
    int64_t step;
    sn_request request; /* that it makes when it first hears of it, or 0 */

    int64_t heard;
    double done;
} listener;

static void on_work(sn_ctx *context, void *state, sn_trainer *trainer, const sn_event *event)
{
    listener *self = state;
    if (event->type != SN_EVENT_WORKING || step_of(trainer) != self->step ||
        strcmp(event->name, self->name) != 0)
        return;
    double done = sn_dict_real(context, event->results, "done");
    expect(done > self->done);
    self->done = done;
    self->heard++;
    sn_normal(context, SN_DIMS(3), 1); /* which must change nothing */
    sn_trainer_request(trainer, self->request);
}

static uint32_t crc_of_whole_run(void)
{
    sn_trainer *trainer = saving_trainer("whole");
    sn_trainer_fit(cx, trainer);
    return weights_crc(trainer);
}

static sn_trainer *fit_with(sn_trainer *trainer, listener *watcher)
{
    on_events(trainer, on_work, watcher);
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    return trainer;
}

TEST(a_steps_progress_rises_to_1_over_both_sweeps_of_every_micro_batch)
{
    listener watcher = {.name = "train", .step = 2};
    sn_trainer *trainer = fit_with(saving_trainer("run"), &watcher);
    expect(watcher.heard == (int64_t)2 * 2 * SEGMENTS);
    expect_near(watcher.done, 1, 1e-12);
    expect(weights_crc(trainer) == crc_of_whole_run());
}

TEST(a_validations_progress_rises_to_1)
{
    listener watcher = {.name = "val", .step = 2};
    fit_with(saving_trainer("run"), &watcher);
    expect(watcher.heard >= SEGMENTS);
    expect_near(watcher.done, 1, 1e-12);
}

TEST(a_plain_stop_waits_for_the_step)
{
    listener watcher = {.name = "train", .step = 3, .request = SN_REQUEST_STOP};
    expect(step_of(fit_with(saving_trainer("run"), &watcher)) == 3);
}

TEST(an_interrupt_gives_the_step_up_after_one_segment)
{
    listener watcher = {.name = "train", .step = 3, .request = SN_REQUEST_INTERRUPT};
    expect(step_of(fit_with(saving_trainer("run"), &watcher)) == 2);
    expect(watcher.heard == 1);
}

TEST(sequences_that_fit_one_segment_are_given_up_between_micro_batches)
{
    listener watcher = {.name = "train", .step = 3, .request = SN_REQUEST_INTERRUPT};
    sn_trainer *trainer = streaming_trainer(NULL);
    sn_lm_set_segment(cx, sn_trainer_model(trainer), 32);
    expect(step_of(fit_with(trainer, &watcher)) == 2);
    expect(watcher.heard == 1);
}

TEST(an_interrupt_saves_the_step_before)
{
    listener watcher = {.name = "train", .step = 3, .request = SN_REQUEST_INTERRUPT};
    sn_trainer *trainer = streaming_trainer(NULL);
    sn_model_checkpoint_opts at_the_end = {.dir = scratch("run")};
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &at_the_end));
    fit_with(trainer, &watcher);
    expect(step_in("run/last.ckpt") == 2);
}

static const struct {
    const char *name;
    int64_t step;
} moments[] = {{.name = "in the first step", .step = 1}, {.name = "in a later one", .step = 3}};

TEST_ROWS(an_interrupted_run_resumes_to_the_same_bits_log_and_files, moments)
{
    listener watcher = {.name = "train", .step = row->step, .request = SN_REQUEST_INTERRUPT};
    fit_with(saving_trainer("run"), &watcher);
    sn_trainer *resumed = saving_trainer("run");
    sn_trainer_fit(cx, resumed);
    expect(weights_crc(resumed) == crc_of_whole_run());
    expect_text_is(timeless_log(scratch("run")), timeless_log(scratch("whole")));
    expect_text_is(checkpoints_in("run"), checkpoints_in("whole"));
}

TEST(an_interrupted_trainer_fits_again_to_the_same_bits)
{
    listener watcher = {.name = "train", .step = 3, .request = SN_REQUEST_INTERRUPT};
    sn_trainer *trainer = fit_with(saving_trainer("run"), &watcher);
    watcher.step = 0;
    sn_trainer_fit(cx, trainer);
    expect(weights_crc(trainer) == crc_of_whole_run());
}

TEST(an_interrupted_validation_keeps_its_step_and_logs_no_score)
{
    listener watcher = {.name = "val", .step = 2, .request = SN_REQUEST_INTERRUPT};
    sn_trainer *trainer = fit_with(saving_trainer("run"), &watcher);
    expect(watcher.heard == 1);
    expect(step_in("run/last.ckpt") == 2);
    expect(sn_dict_kind(sn_trainer_metrics(trainer), "val/loss") == SN_KIND_ABSENT);
}

TEST(a_time_limit_that_has_passed_gives_the_step_up)
{
    sn_trainer *trainer = streaming_trainer(NULL);
    sn_trainer_add(cx, trainer, sn_time_limit_new(cx, 1e-9));
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    expect(step_of(trainer) == 0);
}

static void refuse_past_half(sn_ctx *context, void *state, double done)
{
    *(double *)state = done;
    if (done >= 0.5)
        sn_fail(context, SN_ERR_INTERRUPTED, "enough");
}

TEST(scoring_ends_when_its_listener_raises_an_error)
{
    sn_module *model = sn_trainer_model(streaming_trainer(NULL));
    sn_data *one_window =
        sn_data_windows(cx, sn_randint(cx, SN_DIMS(33), 128), &(sn_data_opts){.seq = 32});
    double last_done = 0;
    sn_evaluate_opts opts = {.on_progress = refuse_past_half, .progress_state = &last_done};
    sn_evaluate(cx, model, one_window, &opts);
    expect_error(SN_ERR_INTERRUPTED, "enough");
    expect(last_done == 0.5);
}
