/* Which checkpoints a run leaves when its loss grows, or stops being finite. */
#include "tests/support/faults.h"
#include "tests/train/helpers.h"

#include <sys/wait.h>
#include <unistd.h>

/* With a first loss of 2, a loss up to 5 is healthy. */
#define HIGH 50

typedef struct plan {
    const double *losses; /* [steps + 1]: of the state after each step, from 0 */
    int64_t steps;
    int64_t stop_after;
    int64_t keep;   /* default: none */
    int64_t every;  /* steps between saves; default 1 */
    bool validates; /* at every step, on which the files are then ranked */
    sn_trainer *trainer;
} plan;

static sn_tensor *planned_loss(sn_ctx *c, void *state, sn_module *model, sn_dict *batch,
                               double *weight, sn_dict *sums)
{
    (void)batch;
    (void)weight;
    (void)sums;
    const plan *run = state;
    bool training = sn_set_training(c, false);
    sn_set_training(c, training);
    int64_t updates = training ? step_of(run->trainer) - 1 : step_of(run->trainer);
    sn_tensor *w = sn_module_param(c, model, "w");
    sn_tensor *zero_with_grad = TOTAL(sn_sub(c, w, sn_detach(c, w)));
    return sn_add(c, zero_with_grad, sn_scalar(c, run->losses[updates]));
}

/* It resumes from the folder "run", if it can. */
static sn_trainer *trainer_of(plan given)
{
    plan *run = sn_alloc(cx, sizeof *run, NULL);
    *run = given;
    sn_module *model = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_param_new(cx, model, "w", SN_DIMS(2), NULL);
    sn_dict *rows = sn_dict_new(cx);
    sn_dict_set_tensor(cx, rows, "x", sn_zeros(cx, SN_DIMS(99)));
    sn_data *data = sn_data_rows(cx, rows);
    const sn_trainer_opts opts = {
        .model = model,
        .optim = sn_adamw_new(cx, model, &(sn_adamw_opts){.rate = 0.5}),
        .data = data,
        .val = run->validates ? data : NULL,
        .val_samples = 1,
        .batch = 1,
        .steps = run->steps,
        .stop_after = run->stop_after,
        .loss = planned_loss,
        .loss_state = run,
        .resume = scratch("run"),
    };
    run->trainer = sn_trainer_new(cx, &opts);
    const sn_model_checkpoint_opts saves = {
        .dir = scratch("run"),
        .name = "{step}",
        .monitor = run->validates ? "val/loss" : NULL,
        .every_steps = sn_int_or(run->every, 1),
        .keep = sn_int_or(run->keep, SN_KEEP_NONE),
    };
    sn_trainer_add(cx, run->trainer, sn_model_checkpoint_new(cx, &saves));
    return run->trainer;
}

static void fit(plan run)
{
    sn_trainer_fit(cx, trainer_of(run));
}

/* Returns the notices. */
static const char *fit_aloud(plan run)
{
    char *notices = NULL;
    size_t notices_size = 0;
    FILE *stream = open_memstream(&notices, &notices_size);
    restart((sn_ctx_opts){.notices = stream});
    fit(run);
    restart((sn_ctx_opts){0});
    fclose(stream);
    const char *text = sn_format(cx, "%s", notices);
    free(notices);
    return text;
}

/* A step that fails */

static const struct {
    const char *name;
    double losses[6];
    int64_t every;
    const char *files;
    const char *checkpoint;
} failures[] = {
    {.name = "after healthy states",
     .losses = {2, 2, 5, 4, NAN},
     .files = "diverged.ckpt last.ckpt",
     .checkpoint = "last.ckpt, of step 3; resume from it with a smaller rate, such as 0.05"},
    {.name = "after a slow rise",
     .losses = {2, 3, 5.1, HIGH, INFINITY},
     .files = "diverged.ckpt last.ckpt",
     .checkpoint = "last.ckpt, of step 1;"},
    {.name = "after a spike that passed",
     .losses = {2, HIGH, 2, HIGH, NAN},
     .files = "diverged.ckpt last.ckpt",
     .checkpoint = "last.ckpt, of step 2;"},
    {.name = "with no healthy checkpoint",
     .losses = {2, HIGH, HIGH, HIGH, NAN},
     .files = "diverged.ckpt last.ckpt",
     .checkpoint = "last.ckpt, of step 1, though its loss was high already;"},
    {.name = "between saves",
     .losses = {2, 2, 2, 2, NAN},
     .every = 3,
     .files = "last.ckpt",
     .checkpoint = "last.ckpt, of step 3;"},
    {.name = "before any save",
     .losses = {2, 2, 2, 2, NAN},
     .every = 9,
     .files = "",
     .checkpoint = "there is no sound checkpoint; start afresh"},
    {.name = "just after the only save",
     .losses = {2, 2, 2, 2, NAN},
     .every = 4,
     .files = "diverged.ckpt",
     .checkpoint = "there is no sound checkpoint; start afresh"},
};

TEST_ROWS(a_failed_step_leaves_the_checkpoint_that_its_message_names, failures)
{
    fit((plan){.losses = row->losses, .steps = 5, .every = row->every});
    expect_text(sn_error_message(cx), "training diverged at step 5: the loss is not finite; ");
    expect_error(SN_ERR_NUMERIC, row->checkpoint);
    expect_text_is(checkpoints_in("run"), row->files);
}

TEST(a_failure_of_the_first_step_is_not_blamed_on_the_rate)
{
    fit((plan){.losses = SCORES(NAN), .steps = 5});
    expect_error(SN_ERR_NUMERIC, "step 1: the loss is not finite; no update has been made");
}

TEST(every_name_of_the_only_checkpoint_goes_and_the_next_run_starts_afresh)
{
    fit((plan){.losses = SCORES(2, NAN), .steps = 3, .keep = 2});
    expect_error(SN_ERR_NUMERIC, "start afresh");
    expect_text_is(checkpoints_in("run"), "diverged.ckpt");
    fit((plan){.losses = SCORES(2, 2, 2, 2), .steps = 3});
    expect(step_in("run/last.ckpt") == 3);
}

TEST(a_stopped_run_that_cannot_go_on_falls_back_to_a_kept_file)
{
    fit((plan){.losses = SCORES(2, 2, 2, 2), .steps = 5, .stop_after = 3, .keep = 2});
    fit((plan){.losses = SCORES(2, 2, 2, NAN), .steps = 5, .keep = 2});
    expect_error(SN_ERR_NUMERIC, "last.ckpt, of step 2;");
    expect(step_in("run/diverged.ckpt") == 3);
}

TEST(a_resume_removes_the_kept_files_of_the_abandoned_steps)
{
    fit((plan){.losses = SCORES(2, 2, HIGH, HIGH, NAN), .steps = 5, .keep = 2});
    expect_error(SN_ERR_NUMERIC, "of step 1");
    fit((plan){.losses = SCORES(2, 2, 2, 2, 2, 2), .steps = 5, .keep = 2});
    expect_text_is(checkpoints_in("run"), "diverged.ckpt last.ckpt step=4.ckpt step=5.ckpt");
}

TEST(the_first_loss_survives_a_resume)
{
    const double *losses = SCORES(2, 2, HIGH, HIGH, NAN);
    fit((plan){.losses = losses, .steps = 5, .stop_after = 2});
    fit((plan){.losses = losses, .steps = 5});
    expect_error(SN_ERR_NUMERIC, "of step 1;");
}

TEST(a_run_that_dies_at_any_file_call_still_goes_back_to_its_healthy_checkpoint)
{
    const plan run = {.losses = SCORES(2, 2, HIGH, NAN), .steps = 5};
    restart((sn_ctx_opts){.threads = 1});
    FAULTS();
    fit(run);
    expect_error(SN_ERR_NUMERIC, "of step 1");
    int call_count = faults.calls;
    for (int call = 1; call <= call_count; call++) {
        set_case_name("call %d", call);
        remove_tree(scratch("run"));
        pid_t child = fork();
        if (child == 0) {
            FAULTS(.die = true, .fail_at = call);
            fit(run);
            _exit(0);
        }
        int status;
        expect(waitpid(child, &status, 0) == child);
        expect(WEXITSTATUS(status) == FAULT_EXIT_STATUS);
        fit(run);
        expect_error(SN_ERR_NUMERIC, "last.ckpt, of step 1;");
        expect_text_is(checkpoints_in("run"), "diverged.ckpt last.ckpt");
    }
    NO_FAULTS();
}

/* The end of a fit */

static const struct {
    const char *name;
    bool validates;
    const char *cause;
} proofs[] = {
    {.name = "by validation", .validates = true, .cause = "at step 2: val/loss is not finite"},
    {.name = "by a forward pass", .cause = "at step 2: the loss is not finite"},
};

TEST_ROWS(a_last_state_whose_loss_is_not_finite_is_never_written, proofs)
{
    fit((plan){.losses = SCORES(2, 2, NAN), .steps = 2, .validates = row->validates});
    expect_error(SN_ERR_NUMERIC, row->cause);
    expect(step_in("run/last.ckpt") == 1);
    expect(!sn_exists(scratch("run/diverged.ckpt")));
}

TEST_ROWS(a_run_that_ends_high_keeps_a_sound_checkpoint_and_says_so, proofs)
{
    const plan run = {.losses = SCORES(2, 2, HIGH, HIGH), .steps = 3, .validates = row->validates};
    const char *said = fit_aloud(run);
    expect_text(said, "training diverged: the loss began at 2, and is 50 at step 3");
    expect_text(said, "sound.ckpt, of step 1;");
    expect(step_in("run/last.ckpt") == 3);
}

TEST_ROWS(a_run_that_ends_healthy_says_nothing_and_leaves_no_sound_checkpoint, proofs)
{
    const plan run = {.losses = SCORES(2, 2, HIGH, 3), .steps = 3, .validates = row->validates};
    expect_text_is(fit_aloud(run), "");
    expect(!sn_exists(scratch("run/sound.ckpt")));
}

TEST(harder_validation_data_is_no_divergence)
{
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 2}, SCORES(HIGH, HIGH));
    const sn_model_checkpoint_opts saves = {.dir = scratch("run"), .keep = SN_KEEP_NONE};
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &saves));
    sn_trainer_fit(cx, trainer);
    expect_text_is(checkpoints_in("run"), "last.ckpt");
}

/* Values */

static const struct {
    const char *name;
    const char *key;
    const char *message;
} spoilt[] = {
    {.name = "a weight", .message = "the weight tokens.weight is not finite"},
    {.name = "a moment",
     .key = "second.tokens.weight",
     .message = "moment second.tokens.weight is not finite"},
};

TEST_ROWS(a_state_that_is_not_finite_is_not_saved, spoilt)
{
    sn_module *model = tiny_lm();
    sn_optim *optim = sn_adamw_new(cx, model, NULL);
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.model = model, .optim = optim, .steps = 1}, 9);
    sn_tensor *tensor = sn_module_param(cx, model, "tokens.weight");
    if (row->key)
        tensor = sn_dict_tensor(cx, sn_optim_state(cx, optim), row->key);
    sn_assign(cx, tensor, sn_scalar(cx, INFINITY));
    sn_trainer_save(cx, trainer, scratch("state.ckpt"));
    expect_error(SN_ERR_NUMERIC, row->message);
    expect(!sn_exists(scratch("state.ckpt")));
}

TEST(a_frozen_mask_of_infinities_is_saved)
{
    sn_module *model = tiny_lm();
    sn_assign(cx, sn_param_new(cx, model, "mask", SN_DIMS(2), NULL), sn_scalar(cx, -INFINITY));
    sn_module_freeze(cx, model, "mask");
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.model = model, .steps = 1}, 9);
    sn_trainer_save(cx, trainer, scratch("state.ckpt"));
    expect(step_in("state.ckpt") == 0);
}
