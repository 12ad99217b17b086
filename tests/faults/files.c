/* Every file call fails in turn: once, from then on, by an interruption, or with the process. */
#include "base/temp_file.h"
#include "tests/support/faults.h"
#include "tests/support/runs.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct fault_kind {
    const char *name;
    fault_plan plan;
} fault_kind;

static const fault_kind kinds[] = {
    {.name = "one I/O error", .plan = {.error = EIO}},
    {.name = "a full disk", .plan = {.error = ENOSPC, .lasting = true, .no_links = true}},
    {.name = "an interruption", .plan = {.error = EINTR, .short_transfers = true}},
    {.name = "death", .plan = {.die = true}},
};

typedef struct scenario {
    void (*prepare)(void);
    void (*work)(void);  /* which meets the fault */
    void (*check)(void); /* what that left, and that the next writer recovers */
} scenario;

/* The tensors of one file are much alike, so of a long run of writes it takes a few. */
static bool is_worth_failing(int call)
{
    const int long_run = 5;
    const int sample_every = 64;
    for (int later = call; later < call + long_run; later++)
        if (strcmp(call_name(later), "write") != 0)
            return true;
    return call % sample_every == 0;
}

static void work_under(fault_plan plan, int call, void (*work)(void))
{
    faults = plan;
    faults.active = true;
    faults.fail_at = call;
    work();
    faults.fail_at = 0;
}

static void fail_call(fault_plan plan, int call, void (*work)(void))
{
    if (!plan.die) {
        work_under(plan, call, work);
        if (!sn_ok(cx))
            expect_error(SN_ERR_FILE, strerror(plan.error));
        return;
    }
    pid_t child = fork();
    if (child == 0) {
        work_under(plan, call, work);
        _exit(0);
    }
    int status;
    expect(waitpid(child, &status, 0) == child);
    expect(WEXITSTATUS(status) == FAULT_EXIT_STATUS);
}

static void fail_each_call_by(fault_kind kind, scenario steps)
{
    set_case_name("%s, before any fault", kind.name);
    FAULTS();
    steps.prepare();
    work_under(kind.plan, 0, steps.work);
    expect_ok();
    int call_count = faults.calls;
    expect(call_count > 10);
    expect(call_count < MAX_RECORDED_CALLS);
    bool worth_failing[MAX_RECORDED_CALLS];
    for (int call = 1; call <= call_count; call++)
        worth_failing[call] = is_worth_failing(call);

    sn_scope scope = sn_scope_open(cx);
    for (int call = 1; call <= call_count; call++) {
        if (!worth_failing[call])
            continue;
        set_case_name("%s at call %d", kind.name, call);
        steps.prepare();
        fail_call(kind.plan, call, steps.work);
        steps.check();
        expect_text_lacks(listing(scratch("."), ""), "draft");
        expect_text_lacks(listing(scratch("out"), ""), "draft");
        sn_scope_close(cx, scope);
    }
}

static void fail_each_call(scenario steps)
{
    for (int i = 0; i < SN_LENGTH(kinds); i++)
        fail_each_call_by(kinds[i], steps);
}

/* A run of three steps, of which the second is the best */

static const char *unbroken_log;
static const char *unbroken_files;

static void run_until(int64_t stop)
{
    static const double scores[] = {3, 2, 4};
    sn_scope scope = sn_scope_open(cx);
    const char *dir = scratch("out");
    sn_trainer_opts opts = {.steps = 3, .stop_after = stop, .resume = dir};
    sn_model_checkpoint_opts keep_best = {.dir = dir, .monitor = "val/loss"};
    sn_trainer *trainer = scripted_trainer(opts, scores);
    sn_trainer_add(cx, trainer, sn_jsonl_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_csv_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_tensorboard_logger_new(cx, dir));
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &keep_best));
    sn_trainer_fit(cx, trainer);
    sn_scope_close(cx, scope);
}

static void start_run(void)
{
    remove_tree(scratch("out"));
    run_until(1);
}

static void finish_run(void)
{
    run_until(3);
}

static void check_run(void)
{
    expect(sn_checkpoint_read(cx, scratch("out/last.ckpt")) != NULL);
    expect(sn_checkpoint_read(cx, scratch("out/best.ckpt")) != NULL);
    finish_run();
    expect_text_is(timeless_log(scratch("out")), unbroken_log);
    expect_text_is(listing(scratch("out"), ".ckpt"), unbroken_files);
    expect(count_of(read_file(scratch("out/metrics.csv"))->text, "\r\n") == 4);
    const sn_dict *best = sn_checkpoint_read(cx, scratch("out/best.ckpt"));
    expect(sn_dict_int(cx, best, "trainer.step") == 2);
}

TEST(a_run_always_has_a_checkpoint_and_resumes_to_the_same_logs_and_files)
{
    restart((sn_ctx_opts){.threads = 1});
    finish_run();
    unbroken_log = timeless_log(scratch("out"));
    unbroken_files = listing(scratch("out"), ".ckpt");
    fail_each_call((scenario){.prepare = start_run, .work = finish_run, .check = check_run});
}

TEST(logs_are_synced_before_a_checkpoint_and_old_files_go_only_after_it)
{
    start_run();
    FAULTS();
    run_until(2);
    const char *last_changes = "write fsync "              /* the logs */
                               "write fsync rename fsync " /* last.ckpt */
                               "link rename fsync "        /* its first hard link */
                               "link rename fsync "        /* and its second */
                               "unlink";                   /* the file that was beaten */
    expect_text(changes_made(), last_changes);
    expect(sn_ends_with(changes_made(), last_changes));
    expect_text(calls_made(), "fsync fsync fsync"); /* one for each log */
}

/* Single files and folders */

TEST(a_new_folder_is_synced_into_its_parent)
{
    FAULTS();
    sn_make_folder(cx, scratch("a/b"));
    expect_text_is(calls_made(), "mkdir open fsync close mkdir open fsync close");
}

TEST(a_file_that_fails_to_close_never_replaces_the_old_one)
{
    const char *path = write_text("file", "old");
    sn_temp_file *replacement = sn_temp_file_new(cx, path);
    FAULTS(.fail_at = 2, .error = EDQUOT); /* after the sync */
    sn_temp_file_commit(cx, replacement);
    expect_error(SN_ERR_FILE, "cannot close");
    expect_text_is(read_file(path)->text, "old");
}

TEST(a_sweep_leaves_the_temporary_file_of_a_live_writer)
{
    sn_temp_file *mine = sn_temp_file_new(cx, scratch("file"));
    sn_write_whole(cx, scratch("file"), "other", 5);
    sn_sweep_temp_files(cx, scratch("."));
    sn_temp_file_write(cx, mine, "mine", 4);
    sn_temp_file_commit(cx, mine);
    expect_text_is(read_file(scratch("file"))->text, "mine");
}

/* Exports. The old model and the new differ in their shape. */

static sn_module *old_model;
static sn_module *new_model;

static void make_models(void)
{
    restart((sn_ctx_opts){.threads = 1});
    sn_lm_opts opts = {.layers = 1, .heads = 1, .seq = 4, .vocab = 4, .arch = SN_ARCH_LLAMA};
    opts.width = 2;
    old_model = sn_lm_new(cx, &opts);
    opts.width = 4;
    new_model = sn_lm_new(cx, &opts);
}

static void remove_export(void)
{
    remove_tree(scratch("out"));
}

static void export_old(void)
{
    remove_export();
    sn_lm_export(cx, old_model, scratch("out"), NULL);
}

static void export_new(void)
{
    sn_lm_export(cx, new_model, scratch("out"), &(sn_export_opts){.force = true});
}

static uint32_t crc_of(sn_module *model)
{
    return sn_dict_crc32(cx, sn_module_params(cx, model));
}

static bool export_is(sn_module *model)
{
    return crc_of(sn_lm_open(cx, scratch("out"), NULL)) == crc_of(model);
}

static void check_replacement(void)
{
    if (sn_exists(scratch("out/config.json")))
        expect(export_is(old_model) || export_is(new_model));
    expect_ok();
    export_new();
    expect(export_is(new_model));
}

static void check_new_export(void)
{
    if (sn_exists(scratch("out")))
        expect(export_is(new_model));
    check_replacement();
}

TEST(a_new_export_is_whole_or_absent_and_the_next_one_cleans_up)
{
    make_models();
    fail_each_call(
        (scenario){.prepare = remove_export, .work = export_new, .check = check_new_export});
}

TEST(an_export_over_another_is_never_a_mixture_and_the_next_one_cleans_up)
{
    make_models();
    fail_each_call(
        (scenario){.prepare = export_old, .work = export_new, .check = check_replacement});
}

/* A compressed checkpoint */

#define COMPRESSED "out/m.ckpt.gz"

static sn_module *saved_model;

static void save_compressed(void)
{
    sn_make_folder(cx, scratch("out"));
    sn_module_save(cx, saved_model, scratch(COMPRESSED));
}

static void load_and_save(void)
{
    sn_module *loaded = sn_lm_open(cx, scratch(COMPRESSED), NULL);
    sn_module_save(cx, loaded, scratch(COMPRESSED));
}

static void check_compressed(void)
{
    sn_module *loaded = sn_lm_open(cx, scratch(COMPRESSED), NULL);
    expect_same_dicts(sn_module_params(cx, loaded), sn_module_params(cx, saved_model));
    save_compressed();
}

TEST(a_compressed_file_survives_being_read_and_written_again)
{
    restart((sn_ctx_opts){.threads = 1});
    saved_model = sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 4, .heads = 1, .seq = 4});
    setenv("TMPDIR", scratch("."), 1);
    fail_each_call(
        (scenario){.prepare = save_compressed, .work = load_and_save, .check = check_compressed});
    unsetenv("TMPDIR");
}

/* Files that change behind a run's back */

static void flip_last_bit(const char *name)
{
    sn_buffer *content = read_file(scratch(name));
    content->text[content->length - 1] ^= 1;
    write_file(name, content->text, content->length);
}

#define RUN                                                                                   \
    "train @text --out @run --layers 1 --width 8 --heads 1 --seq 8 --steps 9 --save-every 2 " \
    "--keep 9 --val-fraction 0 --json "

TEST(a_damaged_last_checkpoint_is_named_with_the_newest_sound_one)
{
    write_corpus("text", 2000);
    outcome unbroken = sennit(RUN);
    flip_last_bit("run/last.ckpt");
    flip_last_bit("run/epoch=0-step=8.ckpt");

    outcome refused = sennit(RUN "--resume");
    expect_exit(refused, 1);
    expect_text(refused.err, "last.ckpt: it is damaged");
    expect_text(refused.err, "run/epoch=0-step=6.ckpt, of step 6");

    outcome resumed = sennit(RUN "--resume-from @run/epoch=0-step=6.ckpt");
    expect_text_is(field(resumed, "train_loss"), field(unbroken, "train_loss"));
}

TEST(a_damaged_checkpoint_with_no_sound_one_beside_it_says_so)
{
    sn_trainer_read_checkpoint(cx, write_text("last.ckpt", ""));
    expect_error(SN_ERR_FORMAT, "no sound checkpoint");
}

TEST(a_corpus_that_is_shortened_during_a_run_is_an_error_and_no_crash)
{
    sn_data *data = sn_data_open(cx, write_corpus("text", 100000), &(sn_data_opts){.seq = 100});
    expect(truncate(scratch("text"), 10) == 0);
    const int64_t late_window = 900;
    sn_data_fetch(cx, data, &late_window, 1);
    expect_error(SN_ERR_FILE, "text: it was shortened while in use");
    sn_data_fingerprint(cx, data);
    expect_error(SN_ERR_FILE, "shortened");
}
