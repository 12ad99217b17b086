#include "tests/support/faults.h"
#include "tests/support/runs.h"

#include <sys/wait.h>
#include <unistd.h>

static bool with_muon;

/* 10 steps to an epoch, 5 of warm-up, dropout, accumulation, and every observer. */
static sn_trainer *watched_run(const char *name, int64_t steps, int64_t stop_after)
{
    const char *dir = scratch(name);
    sn_schedule *schedule =
        sn_schedule_new(cx, &(sn_schedule_opts){.warmup_steps = 5, .decay = SN_DECAY_COSINE});
    sn_module *model = with_muon ? tiny_lm() : NULL;
    sn_trainer *t =
        lm_trainer((sn_trainer_opts){.model = model,
                                     .optim = model ? sn_muon_new(cx, model, NULL) : NULL,
                                     .steps = steps,
                                     .batch = 4,
                                     .accumulate = 2,
                                     .schedule = schedule,
                                     .clip = 1,
                                     .stop_after = stop_after,
                                     .resume = dir},
                   39);
    sn_trainer_add(cx, t, sn_validate_every_new(cx, 3));
    sn_trainer_add(cx, t, sn_causality_monitor_new(cx, &(sn_causality_opts){.every = 7}));
    sn_trainer_add(cx, t, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    sn_trainer_add(cx, t, sn_norm_tracker_new(cx, NULL));
    sn_trainer_add(cx, t, sn_early_stopping_new(cx, &(sn_early_stopping_opts){.patience = 50}));
    sn_trainer_add(cx, t, sn_jsonl_logger_new(cx, dir));
    sn_trainer_add(cx, t, sn_csv_logger_new(cx, dir));
    sn_trainer_add(cx, t, sn_tensorboard_logger_new(cx, dir));
    sn_trainer_add(cx, t,
                   sn_model_checkpoint_new(cx, &(sn_model_checkpoint_opts){
                                                   .dir = dir, .monitor = "val/loss", .keep = 2}));
    sn_trainer_add(cx, t,
                   sn_step_checkpoint_new(cx, &(sn_step_checkpoint_opts){.dir = dir, .every = 6}));
    return t;
}

static void expect_same_runs(const char *a, const char *b)
{
    assert_string_equal(timeless_log(scratch(a)), timeless_log(scratch(b)));
    assert_string_equal(listing(scratch(a), ".ckpt"), listing(scratch(b), ".ckpt"));
    expect(!strstr(listing(scratch(b), ""), "draft"));
    for (const char *const *name = SN_NAMES("last.ckpt", "best.ckpt"); *name; name++)
        expect(sn_dict_crc32(cx, sn_checkpoint_read(cx, sn_path(cx, scratch(a), *name))) ==
               sn_dict_crc32(cx, sn_checkpoint_read(cx, sn_path(cx, scratch(b), *name))));
    expect(count_of(read_file(sn_path(cx, scratch(a), "metrics.csv"))->text, "\r\n") ==
           count_of(read_file(sn_path(cx, scratch(b), "metrics.csv"))->text, "\r\n"));
}

static void stop_anywhere(void)
{
    sn_trainer_fit(cx, watched_run("unbroken", 25, 0));
    for (const int64_t *stop = (int64_t[]){1, 4, 5, 6, 10, 14, 24, 0}; *stop; stop++) {
        sn_trainer *trainer = watched_run("broken", 25, *stop);
        expect(sn_trainer_fit(cx, trainer) == SN_OK &&
               sn_trainer_progress(trainer, SN_PROGRESS_STEP) == *stop);
    }
    sn_trainer_fit(cx, watched_run("broken", 25, 0));
    expect(count_of(timeless_log(scratch("broken")), "\n") == 25);
    expect_same_runs("unbroken", "broken");
}

TEST(a_run_stopped_anywhere_resumes_to_the_same_bits_logs_and_files)
{
    stop_anywhere();
}

TEST(so_does_a_run_with_muon)
{
    with_muon = true;
    stop_anywhere();
    with_muon = false;
}

TEST(a_run_that_dies_at_any_file_call_resumes_to_the_same_bits_logs_and_files)
{
    restart((sn_ctx_opts){.threads = 1});
    sn_trainer *whole = watched_run("unbroken", 9, 0);
    FAULTS();
    sn_trainer_fit(cx, whole);
    const fault_plan unbroken = faults;
    int status;
    sn_scope scope = sn_scope_open(cx);
    for (int call = 1; call <= unbroken.calls; call++, sn_scope_close(cx, scope)) {
        if (strncmp(unbroken.each + call - 1, "wwwww", 5) == 0 && call % 16 != 0)
            continue; /* the tensors of one draft are much alike */
        const char *name = sn_format(cx, "died at %d", call);
        sn_trainer *trainer = watched_run(name, 9, 0);
        pid_t child = fork();
        if (child == 0) {
            FAULTS(.fail_at = call, .die = true);
            _exit(sn_trainer_fit(cx, trainer) != SN_OK);
        }
        expect(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 9);
        sn_trainer_fit(cx, trainer);
        expect_same_runs("unbroken", name);
    }
}

TEST(observers_leave_the_weights_their_bits)
{
    sn_trainer *watched = watched_run("run", 25, 0);
    sn_schedule *schedule =
        sn_schedule_new(cx, &(sn_schedule_opts){.warmup_steps = 5, .decay = SN_DECAY_COSINE});
    sn_trainer *bare = lm_trainer(
        (sn_trainer_opts){
            .steps = 25, .batch = 4, .accumulate = 2, .schedule = schedule, .clip = 1},
        39);
    sn_trainer_fit(cx, watched);
    sn_trainer_fit(cx, bare);
    expect_same_dicts(sn_trainer_params(watched), sn_trainer_params(bare));
}

static void expect_refusal(sn_trainer_opts opts, int64_t samples, const char *reason)
{
    opts.resume = scratch("run.ckpt");
    opts.steps = sn_int_or(opts.steps, 9);
    sn_trainer *trainer = lm_trainer(opts, samples);
    uint32_t before = weights_crc(trainer);
    sn_trainer_fit(cx, trainer);
    expect_error(SN_ERR_STATE, reason);
    expect(weights_crc(trainer) == before);
}

TEST(a_refused_resume_says_what_differs_and_changes_nothing)
{
    sn_trainer *first = lm_trainer((sn_trainer_opts){.steps = 5}, 20);
    sn_trainer_fit(cx, first);
    sn_trainer_save(cx, first, scratch("run.ckpt"));
    sn_module *same = sn_lm_from_config(cx, sn_module_config(cx, sn_trainer_model(first)));
    expect_refusal((sn_trainer_opts){.batch = 4}, 20,
                   "run.ckpt: batch is 8 in what was saved, but 4 here");
    expect_refusal((sn_trainer_opts){.steps = 4}, 20, "it is at step 5, beyond the 4 steps");
    expect_refusal((sn_trainer_opts){0}, 21, "train_data is \"20 samples");
    expect_refusal((sn_trainer_opts){.model = same, .optim = sn_sgd_new(cx, same, NULL)}, 20,
                   "the optimizer: name is \"adamw\"");
    expect_refusal(
        (sn_trainer_opts){
            .model = sn_lm_new(cx, &(sn_lm_opts){.layers = 3, .width = 16, .heads = 2, .seq = 16})},
        20, "layers is 2 in what was saved, but 3 here");
    sn_set_seed(cx, 2);
    expect_refusal((sn_trainer_opts){0}, 20, "seed is \"1\"");
    sn_trainer_fit(cx,
                   lm_trainer((sn_trainer_opts){.steps = 9, .resume = scratch("typo.ckpt")}, 20));
    expect_error(SN_ERR_FILE, "typo.ckpt: cannot open");
}

static void start_a_rival(sn_ctx *c, void *refused, sn_trainer *trainer, const sn_event *event)
{
    (void)trainer;
    if (event->type != SN_EVENT_STEP_END)
        return;
    sn_trainer_fit(c, watched_run("run", 9, 0));
    expect_error(SN_ERR_STATE, "another run is using this folder");
    ++*(int *)refused;
}

TEST(a_folder_belongs_to_one_run)
{
    int refused = 0;
    sn_trainer *trainer = watched_run("run", 4, 0);
    sn_trainer_add(cx, trainer,
                   sn_callback_new(cx,
                                   &(sn_callback_class){.name = "rival", .event = start_a_rival},
                                   &refused));
    expect(sn_trainer_fit(cx, trainer) == SN_OK && refused == 4);

    sn_trainer *newcomer = lm_trainer((sn_trainer_opts){.steps = 2}, 20);
    sn_trainer_add(cx, newcomer, sn_jsonl_logger_new(cx, scratch("run")));
    sn_trainer_fit(cx, newcomer);
    expect_error(SN_ERR_STATE, "it holds the checkpoints of another run");
    expect(count_of(timeless_log(scratch("run")), "\n") == 4);
}
