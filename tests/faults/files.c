/* Every file call fails in turn: once, from then on, by an interruption, or with the process. */
#include "base/temp_file.h"
#include "tests/support/faults.h"
#include "tests/support/runs.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

static const fault_plan kinds[] = {
    {.error = EIO},
    {.error = ENOSPC, .lasting = true, .no_links = true},
    {.error = EINTR, .short_transfers = true},
    {.die = true},
};

/* The tensors of one draft are much alike, so of a long run of writes it takes a few. */
static bool is_worth_failing(const fault_plan *clean, int call)
{
    return strncmp(clean->each + call - 1, "wwwww", 5) != 0 || call % 64 == 0;
}

static void run_under(fault_plan plan, int call, void (*work)(void))
{
    plan.active = true;
    plan.fail_at = call;
    pid_t child = plan.die && call ? fork() : 0;
    if (child == 0) {
        faults = plan;
        work();
        faults.fail_at = 0;
    }
    int status;
    if (plan.die && call && child == 0)
        _exit(0);
    expect(child == 0 || (waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 9));
    if (!sn_ok(cx))
        expect_error(SN_ERR_FILE, strerror(plan.error));
}

static void fail_each_call(void (*prepare)(void), void (*work)(void), void (*check)(void))
{
    sn_scope scope = sn_scope_open(cx);
    for (int kind = 0; kind < SN_LENGTH(kinds); kind++) {
        FAULTS();
        prepare();
        run_under(kinds[kind], 0, work);
        const fault_plan clean = faults;
        expect(clean.calls > 10 && clean.calls < (int)sizeof clean.each);
        for (int call = 1; call <= clean.calls; call++, sn_scope_close(cx, scope)) {
            if (!is_worth_failing(&clean, call))
                continue;
            prepare();
            run_under(kinds[kind], call, work);
            check();
            expect(!strstr(listing(scratch("."), ""), "draft") &&
                   !strstr(listing(scratch("out"), ""), "draft"));
        }
    }
}

/* A run */

static const double scores[] = {3, 2, 4};
static const char *unbroken_log, *unbroken_files;

static void run_until(int64_t stop)
{
    sn_scope scope = sn_scope_open(cx);
    const char *dir = scratch("out");
    sn_trainer *t =
        scripted_trainer((sn_trainer_opts){.steps = 3, .stop_after = stop, .resume = dir}, scores);
    sn_trainer_add(cx, t, sn_jsonl_logger_new(cx, dir));
    sn_trainer_add(cx, t, sn_csv_logger_new(cx, dir));
    sn_trainer_add(cx, t, sn_tensorboard_logger_new(cx, dir));
    sn_trainer_add(cx, t,
                   sn_model_checkpoint_new(
                       cx, &(sn_model_checkpoint_opts){.dir = dir, .monitor = "val/loss"}));
    sn_trainer_fit(cx, t);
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
    expect(sn_checkpoint_read(cx, scratch("out/last.ckpt")) &&
           sn_checkpoint_read(cx, scratch("out/best.ckpt")));
    finish_run();
    assert_string_equal(timeless_log(scratch("out")), unbroken_log);
    assert_string_equal(listing(scratch("out"), ".ckpt"), unbroken_files);
    expect(count_of(read_file(scratch("out/metrics.csv"))->text, "\r\n") == 4);
    expect(sn_dict_int(cx, sn_checkpoint_read(cx, scratch("out/best.ckpt")), "trainer.step") == 2);
}

TEST(a_run_always_has_a_checkpoint_and_resumes_to_the_same_logs_and_files)
{
    restart((sn_ctx_opts){.threads = 1});
    finish_run();
    unbroken_log = timeless_log(scratch("out"));
    unbroken_files = listing(scratch("out"), ".ckpt");
    fail_each_call(start_run, finish_run, check_run);
}

TEST(logs_are_synced_before_a_checkpoint_and_old_files_go_only_after_it)
{
    start_run();
    FAULTS();
    run_until(2);
    /* The logs; last.ckpt; its two links; and then the file that was beaten. */
    expect(sn_ends_with(faults.log, "ws"
                                    "wsrs"
                                    "lrs"
                                    "lrs"
                                    "u"));
    expect_text(faults.each, "sss");
}

TEST(a_new_folder_is_synced_into_its_parent)
{
    FAULTS();
    sn_make_folder(cx, scratch("a/b"));
    assert_string_equal(faults.each, "dosc"
                                     "dosc");
}

TEST(a_file_that_fails_to_close_never_replaces_the_old_one)
{
    const char *path = write_text("file", "old");
    sn_temp_file *draft = sn_temp_file_new(cx, path);
    FAULTS(.fail_at = 2, .error = EDQUOT); /* after the sync */
    sn_temp_file_commit(cx, draft);
    expect_error(SN_ERR_FILE, "cannot close");
    assert_string_equal(read_file(path)->text, "old");
}

/* Exports. The old model and the new differ in their shape. */

static sn_module *models[2];

static void export(int which)
{
    sn_lm_export(cx, models[which], scratch("out"), &(sn_export_opts){.force = true});
}

static void remove_export(void)
{
    remove_tree(scratch("out"));
}

static void export_old(void)
{
    remove_export();
    export(0);
}

static void export_new(void)
{
    export(1);
}

static bool holds(int which)
{
    return sn_dict_crc32(cx, sn_module_params(cx, sn_lm_open(cx, scratch("out"), NULL))) ==
           sn_dict_crc32(cx, sn_module_params(cx, models[which]));
}

static void check_replacement(void)
{
    expect(!sn_exists(scratch("out/config.json")) || holds(0) || holds(1));
    expect_ok();
    export_new();
    expect(holds(1));
}

static void check_new_export(void)
{
    expect(!sn_exists(scratch("out")) || holds(1));
    check_replacement();
}

TEST(an_export_is_never_a_mixture_and_the_next_one_cleans_up)
{
    restart((sn_ctx_opts){.threads = 1});
    for (int i = 0; i < 2; i++)
        models[i] = sn_lm_new(cx, &(sn_lm_opts){.layers = 1,
                                                .width = 2 + 2 * i,
                                                .heads = 1,
                                                .seq = 4,
                                                .vocab = 4,
                                                .arch = SN_ARCH_LLAMA});
    fail_each_call(remove_export, export_new, check_new_export);
    fail_each_call(export_old, export_new, check_replacement);
}

static void save_compressed(void)
{
    sn_make_folder(cx, scratch("out"));
    sn_module_save(cx, models[0], scratch("out/m.ckpt.gz"));
}

static void load_and_save(void)
{
    sn_module_save(cx, sn_lm_open(cx, scratch("out/m.ckpt.gz"), NULL), scratch("out/m.ckpt.gz"));
}

static void check_compressed(void)
{
    expect_same_dicts(sn_module_params(cx, sn_lm_open(cx, scratch("out/m.ckpt.gz"), NULL)),
                      sn_module_params(cx, models[0]));
    save_compressed();
}

TEST(a_compressed_file_survives_being_read_and_written_again)
{
    restart((sn_ctx_opts){.threads = 1});
    models[0] = sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 4, .heads = 1, .seq = 4});
    setenv("TMPDIR", scratch("."), 1);
    fail_each_call(save_compressed, load_and_save, check_compressed);
    unsetenv("TMPDIR");
}

TEST(a_sweep_leaves_the_draft_of_a_live_writer)
{
    sn_temp_file *draft = sn_temp_file_new(cx, scratch("file"));
    sn_write_whole(cx, scratch("file"), "other", 5);
    sn_sweep_temp_files(cx, scratch("."));
    sn_temp_file_write(cx, draft, "mine", 4);
    sn_temp_file_commit(cx, draft);
    assert_string_equal(read_file(scratch("file"))->text, "mine");
}

static void damage(const char *name)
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
    const char *loss = field(sennit(RUN), "train_loss");
    damage("run/last.ckpt");
    damage("run/epoch=0-step=8.ckpt");
    outcome refused = sennit(RUN "--resume");
    expect(refused.status == 1);
    expect_text(refused.err, "last.ckpt: it is damaged");
    expect_text(refused.err, "run/epoch=0-step=6.ckpt, of step 6");
    assert_string_equal(field(sennit(RUN "--resume-from @run/epoch=0-step=6.ckpt"), "train_loss"),
                        loss);

    sn_make_folder(cx, scratch("empty"));
    sn_trainer_read_checkpoint(cx, write_text("empty/last.ckpt", ""));
    expect_error(SN_ERR_FORMAT, "no sound checkpoint");
}

TEST(a_corpus_that_is_shortened_during_a_run_is_an_error_and_no_crash)
{
    sn_data *data = sn_data_open(cx, write_corpus("text", 100000), &(sn_data_opts){.seq = 100});
    expect(truncate(scratch("text"), 10) == 0);
    sn_data_fetch(cx, data, (int64_t[]){900}, 1);
    expect_error(SN_ERR_FILE, "text: it was shortened while in use");
    sn_data_fingerprint(cx, data);
    expect_error(SN_ERR_FILE, "shortened");
}
