#include "tests/support/faults.h"
#include "tests/support/runs.h"

#define SCORES(...) ((const double[]){__VA_ARGS__})

/* Runs or resumes "run" up to a step, and lists its files. */
static const char *keep(sn_model_checkpoint_opts opts, const double *scores, int64_t steps)
{
    opts.dir = opts.dir ? opts.dir : scratch("run");
    opts.name = opts.name ? opts.name : "{step}";
    sn_trainer *trainer = scripted_trainer(
        (sn_trainer_opts){.steps = 99, .stop_after = steps, .resume = opts.dir}, scores);
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &opts));
    return sn_trainer_fit(cx, trainer) == SN_OK ? listing(opts.dir, ".ckpt") : "";
}

static int64_t step_in(const char *name)
{
    return sn_dict_int(cx, sn_checkpoint_read(cx, scratch(name)), "trainer.step");
}

#define BY_LOSS(...)                       \
    (sn_model_checkpoint_opts)             \
    {                                      \
        .monitor = "val/loss", __VA_ARGS__ \
    }

TEST(the_oldest_of_the_worst_goes_and_the_oldest_of_the_best_stays)
{
    assert_string_equal(keep(BY_LOSS(.keep = 2), SCORES(3, 3, 3, 1), 4),
                        "best.ckpt last.ckpt step=2.ckpt step=4.ckpt");
    assert_string_equal(keep(BY_LOSS(.keep = 2), SCORES(3, 3, 3, 1, 1, 1), 6),
                        "best.ckpt last.ckpt step=4.ckpt step=5.ckpt");
    expect(step_in("run/best.ckpt") == 4 && step_in("run/last.ckpt") == 6);
}

TEST(the_ranking_survives_a_resume_a_move_and_a_smaller_k)
{
    const double *scores = SCORES(3, 2, 1, 4, 5);
    keep(BY_LOSS(.keep = 2), scores, 2);
    write_text("run/mine.ckpt", "not the run's");
    expect(rename(scratch("run"), scratch("moved")) == 0);
    assert_string_equal(keep(BY_LOSS(.keep = 2, .dir = scratch("moved")), scores, 4),
                        "best.ckpt last.ckpt mine.ckpt step=2.ckpt step=3.ckpt");
    assert_string_equal(keep(BY_LOSS(.keep = 1, .dir = scratch("moved")), scores, 5),
                        "best.ckpt last.ckpt mine.ckpt step=3.ckpt");
    keep(BY_LOSS(.maximize = true, .dir = scratch("moved")), scores, 5);
    expect_error(SN_ERR_STATE, "ranked by the lowest val/loss, not the highest val/loss");
}

TEST(nan_ranks_worst_and_is_never_the_best)
{
    const double *scores = SCORES(NAN, 2, NAN, 1);
    assert_string_equal(keep(BY_LOSS(), scores, 1), "last.ckpt step=1.ckpt");
    assert_string_equal(keep(BY_LOSS(), scores, 4), "best.ckpt last.ckpt step=4.ckpt");
    assert_string_equal(keep(BY_LOSS(.maximize = true, .dir = scratch("max")), scores, 4),
                        "best.ckpt last.ckpt step=2.ckpt");
    expect(step_in("run/best.ckpt") == 4 && step_in("max/best.ckpt") == 2);
}

TEST(all_none_or_the_latest_can_be_kept_on_any_trigger)
{
    const double *scores = SCORES(1, 2, 3, 4, 5, 6, 7);
    FAULTS(.no_links = true);
    assert_string_equal(
        keep(BY_LOSS(.keep = SN_KEEP_ALL, .every_epochs = 1, .dir = scratch("a")), scores, 7),
        "best.ckpt last.ckpt step=3.ckpt step=6.ckpt");
    assert_string_equal(
        keep(BY_LOSS(.keep = SN_KEEP_NONE, .no_last = true, .dir = scratch("b")), scores, 7),
        "best.ckpt");
    assert_string_equal(keep((sn_model_checkpoint_opts){.keep = 2, .every_steps = 2}, scores, 7),
                        "last.ckpt step=4.ckpt step=6.ckpt");
    assert_string_equal(
        keep((sn_model_checkpoint_opts){.every_seconds = 1e-9, .dir = scratch("c")}, scores, 7),
        "last.ckpt step=7.ckpt");
    expect(step_in("a/best.ckpt") == 3 && step_in("a/last.ckpt") == 7);
}

TEST(templates_are_filled_in_and_stay_in_the_folder)
{
    const char *cases[][2] = {
        {"{epoch:02d}-{val/loss:.2f}", "epoch=00-val_loss=0.50.ckpt"},
        {"../%s%n{val/loss}", ".._%s%nval_loss=0.5.ckpt"},
        {"last", "last-v1.ckpt"},
        {"{yet/to/come}", "yet_to_come=nan.ckpt"},
        {"{val/loss:08.1e}.ckpt", "val_loss=05.0e-01.ckpt"},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++)
        expect_text(keep(BY_LOSS(.name = cases[i][0], .dir = scratch(sn_format(cx, "%d", i))),
                         SCORES(0.5), 1),
                    cases[i][1]);
    assert_string_equal(
        keep(BY_LOSS(.name = "{val/loss:.1f}", .bare_values = true, .keep = 3), SCORES(2, 2, 2), 3),
        "2.0-v1.ckpt 2.0-v2.ckpt 2.0.ckpt best.ckpt last.ckpt");
    for (const char *const *bad =
             SN_NAMES("{step", "{}", "a}", "{step:s}", "{step:999d}", "{a{b}}");
         *bad; bad++) {
        sn_model_checkpoint_new(cx, &BY_LOSS(.dir = "x", .name = *bad));
        expect_error(SN_ERR_ARGUMENT, "has a bad field");
    }
}

TEST(a_name_that_ends_in_gz_is_compressed)
{
    keep(BY_LOSS(.name = "small.ckpt.gz"), SCORES(1), 1);
    expect(step_in("run/small.ckpt.gz") == 1 &&
           rename(scratch("run/small.ckpt.gz"), scratch("raw")) == 0);
    assert_memory_equal(read_file(scratch("raw"))->text, "\x1f\x8b", 2);
}

TEST(a_misspelt_monitor_lists_the_metrics_after_the_run_is_saved)
{
    keep((sn_model_checkpoint_opts){.monitor = "val_loss"}, SCORES(1, 2), 2);
    expect_text(sn_error_message(cx), "or val/loss");
    expect_error(SN_ERR_ARGUMENT, "there is no metric \"val_loss\"; use train/loss");
    expect(step_in("run/last.ckpt") == 2);
}

TEST(the_file_that_a_run_resumed_from_is_never_deleted)
{
    const double *scores = SCORES(3, 2, 1);
    keep(BY_LOSS(), scores, 1);
    sn_trainer *trainer = scripted_trainer(
        (sn_trainer_opts){.steps = 3, .resume = scratch("run/step=1.ckpt")}, scores);
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &BY_LOSS(.dir = scratch("run"))));
    sn_trainer_fit(cx, trainer);
    assert_string_equal(listing(scratch("run"), ".ckpt"),
                        "best.ckpt epoch=0-step=3.ckpt last.ckpt step=1.ckpt");
}

static void go_back_to_step_1(const double *scores)
{
    sn_trainer *trainer = scripted_trainer(
        (sn_trainer_opts){.steps = 2, .resume = scratch("run/step=1.ckpt")}, scores);
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &BY_LOSS(.dir = scratch("run"))));
    sn_trainer_fit(cx, trainer);
}

TEST(going_back_to_an_older_file_loses_neither_the_last_nor_the_best)
{
    const double *scores = SCORES(3, 2, 1);
    keep(BY_LOSS(.keep = SN_KEEP_ALL), scores, 3);
    go_back_to_step_1(scores);
    expect_error(SN_ERR_STATE, "last.ckpt is a later state or another run's");
    write_text("run/last.ckpt", "damaged");
    go_back_to_step_1(scores);
    expect(step_in("run/last.ckpt") == 2 && step_in("run/best.ckpt") == 3);
}

TEST(each_kept_checkpoint_scores_what_it_was_ranked_by)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 12}, 30);
    sn_trainer_add(
        cx, trainer,
        sn_model_checkpoint_new(cx, &BY_LOSS(.dir = scratch("run"), .name = "{val/loss}",
                                             .bare_values = true, .keep = 3, .every_steps = 2)));
    sn_trainer_fit(cx, trainer);
    sn_data *val = sn_data_open(cx, scratch("val.txt"), &(sn_data_opts){.seq = 16});
    int checked = 0;
    for (const char *const *name = sn_list_folder(cx, scratch("run")); *name; name++)
        if (strtod(*name, NULL) > 0) {
            sn_module *kept = sn_lm_open(cx, sn_path(cx, scratch("run"), *name), NULL);
            expect_near(sn_dict_real(cx, sn_evaluate(cx, kept, val, NULL), "loss"),
                        strtod(*name, NULL), 0);
            checked++;
        }
    expect(checked == 3);
}

TEST(the_step_checkpoint_deletes_nothing_and_shares_no_file)
{
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 4}, SCORES(4, 3, 2, 1));
    sn_trainer_add(
        cx, trainer,
        sn_step_checkpoint_new(cx, &(sn_step_checkpoint_opts){.dir = scratch("a"), .every = 2}));
    sn_trainer_add(
        cx, trainer,
        sn_step_checkpoint_new(
            cx, &(sn_step_checkpoint_opts){.dir = scratch("b"), .every = 2, .name = "{step}"}));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(cx, &BY_LOSS(.dir = scratch("b"), .name = "{step}")));
    sn_trainer_fit(cx, trainer);
    assert_string_equal(
        listing(scratch("a"), ".ckpt"),
        "N-Step-Checkpoint_epoch=0_step=2.ckpt N-Step-Checkpoint_epoch=1_step=4.ckpt");
    assert_string_equal(listing(scratch("b"), ".ckpt"),
                        "best.ckpt last.ckpt step=2.ckpt step=4-v1.ckpt step=4.ckpt");
}

static void expect_fresh(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)c, (void)state;
    int64_t step = sn_trainer_progress(trainer, SN_PROGRESS_STEP);
    if (event->type == SN_EVENT_STEP_BEGIN && step > 1)
        expect(step_in("run/last.ckpt") == step - 1);
}

TEST(last_is_refreshed_when_it_gets_old_whatever_the_trigger)
{
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 3}, SCORES(1, 1, 1));
    sn_trainer_add(cx, trainer,
                   sn_model_checkpoint_new(
                       cx, &(sn_model_checkpoint_opts){
                               .dir = scratch("run"), .every_steps = 99, .refresh_seconds = 1e-9}));
    sn_trainer_add(
        cx, trainer,
        sn_callback_new(cx, &(sn_callback_class){.name = "check", .event = expect_fresh}, NULL));
    sn_trainer_fit(cx, trainer);
    assert_string_equal(listing(scratch("run"), ".ckpt"), "last.ckpt");
}
