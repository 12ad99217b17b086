/* A run that is stopped, or dies, and resumes; and the resumes that are refused. */
#include "tests/support/faults.h"
#include "tests/train/helpers.h"

#include <sys/wait.h>
#include <unistd.h>

#define SAMPLES 39 /* 10 steps to an epoch, of which the last is short */

/* With dropout, accumulation, clipping, and 5 steps of warm-up. */
static sn_trainer_opts run_opts(int64_t steps)
{
    const sn_schedule_opts cosine = {.warmup_steps = 5, .decay = SN_DECAY_COSINE};
    return (sn_trainer_opts){
        .steps = steps,
        .batch = 4,
        .accumulate = 2,
        .schedule = sn_schedule_new(cx, &cosine),
        .clip = 1,
    };
}

/* A run in the folder `name`, from which it resumes, with every callback that has state. */
static sn_trainer *watched_run(const char *name, sn_trainer_opts opts)
{
    const char *dir = scratch(name);
    const sn_model_checkpoint_opts best_two = {.dir = dir, .monitor = "val/loss", .keep = 2};
    const sn_step_checkpoint_opts every_sixth = {.dir = dir, .every = 6};
    opts.resume = dir;
    sn_trainer *trainer = lm_trainer(opts, SAMPLES);
    sn_trainer_add(cx, trainer, sn_validate_every_new(cx, 3));
    sn_trainer_add(cx, trainer, sn_causality_monitor_new(cx, &(sn_causality_opts){.every = 7}));
    sn_trainer_add(cx, trainer, sn_fdiff_new(cx, &(sn_fdiff_opts){.train = true}));
    sn_trainer_add(cx, trainer, sn_norm_tracker_new(cx, NULL));
    sn_trainer_add(cx, trainer,
                   sn_early_stopping_new(cx, &(sn_early_stopping_opts){.patience = 50}));
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &best_two));
    sn_trainer_add(cx, trainer, sn_step_checkpoint_new(cx, &every_sixth));
    return trainer;
}

static uint32_t checkpoint_crc(const char *run, const char *name)
{
    uint32_t crc = sn_dict_crc32(cx, sn_checkpoint_read(cx, sn_path(cx, scratch(run), name)));
    expect_ok();
    return crc;
}

static int64_t csv_rows(const char *run)
{
    return count_of(read_file(sn_path(cx, scratch(run), "metrics.csv"))->text, "\r\n");
}

static int64_t jsonl_lines(const char *run)
{
    return count_of(timeless_log(scratch(run)), "\n");
}

static void expect_same_as_unbroken(const char *run)
{
    expect_text_is(timeless_log(scratch(run)), timeless_log(scratch("unbroken")));
    expect_text_is(checkpoints_in(run), checkpoints_in("unbroken"));
    expect_text_lacks(listing(scratch(run), ""), "draft"); /* no temporary file is left */
    expect(checkpoint_crc(run, "last.ckpt") == checkpoint_crc("unbroken", "last.ckpt"));
    expect(checkpoint_crc(run, "best.ckpt") == checkpoint_crc("unbroken", "best.ckpt"));
    expect(csv_rows(run) == csv_rows("unbroken"));
}

static const struct {
    const char *name;
    bool muon;
} optimizers[] = {
    {.name = "AdamW", .muon = false},
    {.name = "Muon", .muon = true},
};

/* Runs 25 steps, or up to `stop_after` of them. Returns the step that it reached. */
static int64_t fit_until(const char *name, bool muon, int64_t stop_after)
{
    sn_trainer_opts opts = run_opts(25);
    opts.stop_after = stop_after;
    if (muon) {
        opts.model = tiny_lm();
        opts.optim = sn_muon_new(cx, opts.model, NULL);
    }
    sn_trainer *trainer = watched_run(name, opts);
    sn_trainer_fit(cx, trainer);
    expect_ok();
    return step_of(trainer);
}

TEST_ROWS(a_run_stopped_anywhere_resumes_to_the_same_bits_logs_and_files, optimizers)
{
    /* In and around the warm-up, and at a validation, an epoch's end and a probe. */
    const int64_t stops[] = {1, 4, 5, 6, 10, 14, 24};
    fit_until("unbroken", row->muon, 0);
    for (int i = 0; i < SN_LENGTH(stops); i++)
        assert_int_equal(fit_until("broken", row->muon, stops[i]), stops[i]);
    fit_until("broken", row->muon, 0);
    expect(jsonl_lines("broken") == 25);
    expect_same_as_unbroken("broken");
}

/* Fits in a child process, which dies at that file call. */
static void die_at_call(sn_trainer *trainer, int call)
{
    pid_t child = fork();
    if (child == 0) {
        FAULTS(.fail_at = call, .die = true);
        sn_trainer_fit(cx, trainer);
        _exit(0);
    }
    int status = 0;
    expect(waitpid(child, &status, 0) == child);
    expect(WEXITSTATUS(status) == FAULT_EXIT_STATUS);
}

/* The writes of one file's tensors are much alike, so a few of them are enough. */
static bool is_worth_trying(int call)
{
    for (int ahead = 0; ahead < 5; ahead++)
        if (strcmp(call_name(call + ahead), "write") != 0)
            return true;
    return call % 16 == 0;
}

TEST(a_run_that_dies_at_any_file_call_resumes_to_the_same_bits_logs_and_files)
{
    restart((sn_ctx_opts){.threads = 1});
    sn_trainer *whole = watched_run("unbroken", run_opts(9));
    FAULTS();
    sn_trainer_fit(cx, whole);
    const int calls = faults.calls;

    for (int call = 1; call <= calls; call++) {
        if (!is_worth_trying(call))
            continue;
        set_case_name("call %d, %s", call, call_name(call));
        sn_scope scope = sn_scope_open(cx);
        const char *name = sn_format(cx, "died at %d", call);
        sn_trainer *trainer = watched_run(name, run_opts(9));
        die_at_call(trainer, call);
        sn_trainer_fit(cx, trainer);
        expect_same_as_unbroken(name);
        sn_scope_close(cx, scope);
    }
}

TEST(observers_leave_the_weights_their_bits)
{
    sn_trainer *watched = watched_run("run", run_opts(25));
    sn_trainer *bare = lm_trainer(run_opts(25), SAMPLES);
    sn_trainer_fit(cx, watched);
    sn_trainer_fit(cx, bare);
    expect_same_dicts(sn_trainer_params(watched), sn_trainer_params(bare));
}

/* Refusals */

/* Each row differs in one thing from the saved run: 5 steps of AdamW on 20 samples, with seed 1. */
static const struct {
    const char *name;
    sn_trainer_opts opts;
    int64_t samples;
    int64_t layers;
    uint64_t seed;
    bool sgd;
    const char *reason;
} refusals[] = {
    {.name = "another batch",
     .opts = {.batch = 4},
     .reason = "run.ckpt: batch is 8 in what was saved, but 4 here"},
    {.name = "too few steps",
     .opts = {.steps = 4},
     .reason = "it is at step 5, beyond the 4 steps"},
    {.name = "one step", .opts = {.steps = 1}, .reason = "beyond the 1 step of this run"},
    {.name = "other data", .samples = 21, .reason = "train_data is \"20 samples"},
    {.name = "another optimizer", .sgd = true, .reason = "the optimizer: name is \"adamw\""},
    {.name = "another model", .layers = 3, .reason = "layers is 2 in what was saved, but 3 here"},
    {.name = "another seed", .seed = 2, .reason = "seed is \"1\""},
};

TEST_ROWS(a_refused_resume_says_what_differs_and_changes_nothing, refusals)
{
    sn_trainer *first = lm_trainer((sn_trainer_opts){.steps = 5}, 20);
    sn_trainer_fit(cx, first);
    sn_trainer_save(cx, first, scratch("run.ckpt"));

    sn_trainer_opts opts = row->opts;
    opts.resume = scratch("run.ckpt");
    opts.steps = sn_int_or(opts.steps, 9);
    if (row->seed)
        sn_set_seed(cx, row->seed);
    if (row->layers)
        opts.model =
            sn_lm_new(cx, &(sn_lm_opts){.layers = row->layers, .width = 16, .heads = 2, .seq = 16});
    if (row->sgd) {
        opts.model = sn_lm_from_config(cx, sn_module_config(cx, sn_trainer_model(first)));
        opts.optim = sn_sgd_new(cx, opts.model, NULL);
    }
    sn_trainer *second = lm_trainer(opts, sn_int_or(row->samples, 20));
    uint32_t before = weights_crc(second);
    sn_trainer_fit(cx, second);
    expect_error(SN_ERR_STATE, row->reason);
    expect(weights_crc(second) == before);
}

TEST(a_resume_does_not_compare_where_the_model_came_from)
{
    sn_trainer *first = lm_trainer((sn_trainer_opts){.steps = 5}, 20);
    sn_dict *saved_config = sn_module_config(cx, sn_trainer_model(first));
    sn_dict_set_text(cx, saved_config, "origin.in_both", "here");
    sn_dict_set_text(cx, saved_config, "origin.only_saved", "here");
    sn_trainer_fit(cx, first);
    sn_trainer_save(cx, first, scratch("run.ckpt"));

    sn_trainer *second =
        lm_trainer((sn_trainer_opts){.steps = 9, .resume = scratch("run.ckpt")}, 20);
    sn_dict *config = sn_module_config(cx, sn_trainer_model(second));
    sn_dict_set_text(cx, config, "origin.in_both", "there");
    sn_dict_set_text(cx, config, "origin.only_live", "there");
    expect(sn_trainer_fit(cx, second) == SN_OK);
    expect_text_is(sn_trainer_resumed_from(second), scratch("run.ckpt"));
}

TEST(a_missing_checkpoint_is_an_error_and_no_fresh_start)
{
    sn_trainer *trainer =
        lm_trainer((sn_trainer_opts){.steps = 9, .resume = scratch("typo.ckpt")}, 20);
    sn_trainer_fit(cx, trainer);
    expect_error(SN_ERR_FILE, "typo.ckpt: cannot open");
}

/* Folders */

static void start_a_rival(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)trainer;
    int *refused = state;
    if (event->type != SN_EVENT_STEP_END)
        return;
    sn_trainer_fit(c, watched_run("run", run_opts(9)));
    expect_error(SN_ERR_STATE, "another run is using this folder");
    (*refused)++;
}

TEST(a_folder_is_locked_for_as_long_as_its_run_lasts)
{
    int refused = 0;
    sn_trainer *trainer = watched_run("run", run_opts(4));
    on_events(trainer, start_a_rival, &refused);
    expect(sn_trainer_fit(cx, trainer) == SN_OK);
    expect(refused == 4);
}

TEST(a_new_run_cannot_write_in_the_folder_of_a_finished_one)
{
    sn_trainer_fit(cx, watched_run("run", run_opts(4)));
    sn_trainer *newcomer = lm_trainer((sn_trainer_opts){.steps = 2}, 20);
    sn_trainer_add(cx, newcomer, sn_jsonl_logger_new(cx, scratch("run")));
    sn_trainer_fit(cx, newcomer);
    expect_error(SN_ERR_STATE, "it holds the checkpoints of another run");
    expect(jsonl_lines("run") == 4);
}
