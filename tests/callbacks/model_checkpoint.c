/* Which checkpoints the two checkpoint callbacks keep, and under what names. */
#include "tests/support/faults.h"
#include "tests/train/helpers.h"

#define BY_LOSS(...) ((sn_model_checkpoint_opts){.monitor = "val/loss", __VA_ARGS__})

/* By default the folder is "run", and a file is named by its step. */
static void add_checkpoints(sn_trainer *trainer, sn_model_checkpoint_opts opts)
{
    opts.dir = scratch(opts.dir ? opts.dir : "run");
    if (!opts.name)
        opts.name = "{step}";
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &opts));
}

/* Runs or resumes up to a step, with 3 steps to an epoch. scores: [step] */
static void run_to(int64_t step, const double *scores, sn_model_checkpoint_opts opts)
{
    const char *folder = scratch(opts.dir ? opts.dir : "run");
    const sn_trainer_opts run = {.steps = 99, .stop_after = step, .resume = folder};
    sn_trainer *trainer = scripted_trainer(run, scores);
    add_checkpoints(trainer, opts);
    sn_trainer_fit(cx, trainer);
}

/* Ranking */

TEST(the_oldest_of_the_worst_goes_first)
{
    run_to(4, SCORES(3, 3, 3, 1), BY_LOSS(.keep = 2));
    expect_text_is(checkpoints_in("run"), "best.ckpt last.ckpt step=2.ckpt step=4.ckpt");
}

TEST(the_oldest_of_the_best_stays)
{
    const double *scores = SCORES(3, 3, 3, 1, 1, 1);
    run_to(4, scores, BY_LOSS(.keep = 2));
    run_to(6, scores, BY_LOSS(.keep = 2));
    expect_text_is(checkpoints_in("run"), "best.ckpt last.ckpt step=4.ckpt step=5.ckpt");
    expect(step_in("run/best.ckpt") == 4);
    expect(step_in("run/last.ckpt") == 6);
}

TEST(nan_is_never_the_best)
{
    run_to(1, SCORES(NAN), BY_LOSS());
    expect_text_is(checkpoints_in("run"), "last.ckpt step=1.ckpt");
}

static const struct {
    const char *name;
    bool maximize;
    const char *files;
    int64_t best_step;
} orders[] = {
    {.name = "lowest first", .files = "best.ckpt last.ckpt step=4.ckpt", .best_step = 4},
    {.name = "highest first",
     .maximize = true,
     .files = "best.ckpt last.ckpt step=2.ckpt",
     .best_step = 2},
};

TEST_ROWS(nan_ranks_worst_even_after_a_resume, orders)
{
    const double *scores = SCORES(NAN, 2, NAN, 1);
    run_to(1, scores, BY_LOSS(.maximize = row->maximize));
    run_to(4, scores, BY_LOSS(.maximize = row->maximize));
    expect_text_is(checkpoints_in("run"), row->files);
    expect(step_in("run/best.ckpt") == row->best_step);
}

static const struct {
    const char *name;
    sn_model_checkpoint_opts opts;
    const char *files;
} policies[] = {
    {.name = "all, at each epoch",
     .opts = {.monitor = "val/loss", .keep = SN_KEEP_ALL, .every_epochs = 1},
     .files = "best.ckpt last.ckpt step=3.ckpt step=6.ckpt"},
    {.name = "only the best",
     .opts = {.monitor = "val/loss", .keep = SN_KEEP_NONE, .no_last = true},
     .files = "best.ckpt"},
    {.name = "the latest two, at every second step",
     .opts = {.keep = 2, .every_steps = 2},
     .files = "last.ckpt step=4.ckpt step=6.ckpt"},
    {.name = "the latest, by the clock",
     .opts = {.every_seconds = 1e-9},
     .files = "last.ckpt step=7.ckpt"},
};

TEST_ROWS(any_number_can_be_kept_on_any_trigger_without_hard_links, policies)
{
    FAULTS(.no_links = true);
    run_to(7, SCORES(1, 2, 3, 4, 5, 6, 7), row->opts);
    expect_text_is(checkpoints_in("run"), row->files);
}

TEST(the_best_is_of_a_trigger_and_the_last_is_of_the_stop)
{
    FAULTS(.no_links = true);
    run_to(7, SCORES(1, 2, 3, 4, 5, 6, 7), BY_LOSS(.keep = SN_KEEP_ALL, .every_epochs = 1));
    expect(step_in("run/best.ckpt") == 3);
    expect(step_in("run/last.ckpt") == 7);
}

TEST(each_kept_checkpoint_scores_what_it_was_ranked_by)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 12}, 30);
    add_checkpoints(
        trainer, BY_LOSS(.name = "{val/loss}", .bare_values = true, .keep = 3, .every_steps = 2));
    sn_trainer_fit(cx, trainer);

    sn_data *val = sn_data_open(cx, scratch("val.txt"), &(sn_data_opts){.seq = 16});
    const char *const *names = sn_list_folder(cx, scratch("run"));
    int checked = 0;
    for (int i = 0; names[i]; i++) {
        double loss_in_name = strtod(names[i], NULL);
        if (loss_in_name == 0)
            continue;
        sn_module *kept = sn_lm_open(cx, sn_path(cx, scratch("run"), names[i]), NULL);
        expect_near(sn_dict_real(cx, sn_evaluate(cx, kept, val, NULL), "loss"), loss_in_name, 0);
        checked++;
    }
    expect(checked == 3);
}

TEST(a_misspelt_monitor_lists_the_metrics_after_the_run_is_saved)
{
    run_to(2, SCORES(1, 2), (sn_model_checkpoint_opts){.monitor = "val_loss"});
    expect_text(sn_error_message(cx), "or val/loss");
    expect_error(SN_ERR_ARGUMENT, "there is no metric \"val_loss\"; use train/loss");
    expect(step_in("run/last.ckpt") == 2);
}

static void expect_fresh_last(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)c;
    (void)state;
    if (event->type == SN_EVENT_STEP_BEGIN && step_of(trainer) > 1)
        expect(step_in("run/last.ckpt") == step_of(trainer) - 1);
}

TEST(last_is_refreshed_when_it_gets_old_whatever_the_trigger)
{
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 3}, SCORES(1, 1, 1));
    add_checkpoints(trainer,
                    (sn_model_checkpoint_opts){.every_steps = 99, .refresh_seconds = 1e-9});
    on_events(trainer, expect_fresh_last, NULL);
    sn_trainer_fit(cx, trainer);
    expect_text_is(checkpoints_in("run"), "last.ckpt");
}

/* Resuming */

static const double best_at_step_3[] = {3, 2, 1, 4, 5};

TEST(the_ranking_survives_a_move_and_spares_other_files)
{
    run_to(2, best_at_step_3, BY_LOSS(.keep = 2));
    write_text("run/mine.ckpt", "not the run's");
    expect(rename(scratch("run"), scratch("moved")) == 0);
    run_to(4, best_at_step_3, BY_LOSS(.keep = 2, .dir = "moved"));
    expect_text_is(checkpoints_in("moved"),
                   "best.ckpt last.ckpt mine.ckpt step=2.ckpt step=3.ckpt");
}

TEST(a_resume_with_a_smaller_k_removes_the_surplus_and_spares_other_files)
{
    run_to(4, best_at_step_3, BY_LOSS(.keep = 2));
    write_text("run/mine.ckpt", "not the run's");
    run_to(5, best_at_step_3, BY_LOSS(.keep = 1));
    expect_text_is(checkpoints_in("run"), "best.ckpt last.ckpt mine.ckpt step=3.ckpt");
}

TEST(a_resume_cannot_rank_by_another_criterion)
{
    run_to(1, best_at_step_3, BY_LOSS());
    run_to(2, best_at_step_3, BY_LOSS(.maximize = true));
    expect_error(SN_ERR_STATE, "ranked by the lowest val/loss, not the highest val/loss");
}

/* Runs on from step=1.ckpt, and gives its files the default names. */
static void go_back_to_step_1(int64_t steps)
{
    const sn_trainer_opts opts = {.steps = steps, .resume = scratch("run/step=1.ckpt")};
    sn_trainer *trainer = scripted_trainer(opts, best_at_step_3);
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &BY_LOSS(.dir = scratch("run"))));
    sn_trainer_fit(cx, trainer);
}

TEST(the_file_that_a_run_resumed_from_is_never_deleted)
{
    run_to(1, best_at_step_3, BY_LOSS());
    go_back_to_step_1(3);
    expect_text_is(checkpoints_in("run"), "best.ckpt epoch=0-step=3.ckpt last.ckpt step=1.ckpt");
}

TEST(going_back_is_refused_if_a_later_last_would_be_lost)
{
    run_to(3, best_at_step_3, BY_LOSS(.keep = SN_KEEP_ALL));
    go_back_to_step_1(2);
    expect_error(SN_ERR_STATE, "last.ckpt is a later state or another run's");
}

TEST(going_back_replaces_a_damaged_last_and_keeps_a_later_best)
{
    run_to(3, best_at_step_3, BY_LOSS(.keep = SN_KEEP_ALL));
    write_text("run/last.ckpt", "damaged");
    go_back_to_step_1(2);
    expect(step_in("run/last.ckpt") == 2);
    expect(step_in("run/best.ckpt") == 3);
}

TEST(going_back_replaces_a_later_last_whose_tensors_alone_are_damaged)
{
    run_to(3, best_at_step_3, BY_LOSS(.keep = SN_KEEP_ALL));
    sn_buffer *last = read_file(scratch("run/last.ckpt"));
    last->text[last->length - 1] ^= 1;
    write_file("run/last.ckpt", last->text, last->length);
    expect(sn_checkpoint_peek(cx, scratch("run/last.ckpt")) != NULL);
    go_back_to_step_1(2);
    expect(step_in("run/last.ckpt") == 2);
}

/* Names */

static const struct {
    const char *name;
    const char *template;
    const char *file; /* at a loss of 0.5 */
} templates[] = {
    {.name = "widths and precisions",
     .template = "{epoch:02d}-{val/loss:.2f}",
     .file = "epoch=00-val_loss=0.50.ckpt"},
    {.name = "a way out, and printf's formats",
     .template = "../%s%n{val/loss}",
     .file = ".._%s%nval_loss=0.5.ckpt"},
    {.name = "a reserved name", .template = "last", .file = "last-v1.ckpt"},
    {.name = "an unknown metric", .template = "{yet/to/come}", .file = "yet_to_come=nan.ckpt"},
    {.name = "an exponent, and the extension",
     .template = "{val/loss:08.1e}.ckpt",
     .file = "val_loss=05.0e-01.ckpt"},
};

TEST_ROWS(a_template_is_filled_in_and_stays_in_the_folder, templates)
{
    run_to(1, SCORES(0.5), BY_LOSS(.name = row->template));
    expect_text(checkpoints_in("run"), row->file);
}

static const struct {
    const char *name;
    const char *template;
} bad_templates[] = {
    {.name = "no closing brace", .template = "{step"},
    {.name = "no name", .template = "{}"},
    {.name = "no opening brace", .template = "a}"},
    {.name = "an unknown type", .template = "{step:s}"},
    {.name = "a huge width", .template = "{step:999d}"},
    {.name = "a field in a field", .template = "{a{b}}"},
};

TEST_ROWS(a_bad_template_is_refused_at_once, bad_templates)
{
    sn_model_checkpoint_new(cx, &BY_LOSS(.dir = "x", .name = row->template));
    expect_error(SN_ERR_ARGUMENT, "has a bad field");
}

TEST(a_name_that_is_taken_gets_a_version)
{
    run_to(3, SCORES(2, 2, 2), BY_LOSS(.name = "{val/loss:.1f}", .bare_values = true, .keep = 3));
    expect_text_is(checkpoints_in("run"), "2.0-v1.ckpt 2.0-v2.ckpt 2.0.ckpt best.ckpt last.ckpt");
}

TEST(a_name_that_ends_in_gz_is_compressed)
{
    const char gzip_magic[] = "\x1f\x8b";
    run_to(1, SCORES(1), BY_LOSS(.name = "small.ckpt.gz"));
    expect(step_in("run/small.ckpt.gz") == 1);
    expect(rename(scratch("run/small.ckpt.gz"), scratch("raw")) == 0);
    assert_memory_equal(read_file(scratch("raw"))->text, gzip_magic, 2);
}

/* The step checkpoint */

static void add_every_second_step(sn_trainer *trainer, const char *folder, const char *template)
{
    const sn_step_checkpoint_opts opts = {.dir = scratch(folder), .every = 2, .name = template};
    sn_trainer_add(cx, trainer, sn_step_checkpoint_new(cx, &opts));
}

TEST(the_step_checkpoint_deletes_nothing_and_shares_no_file)
{
    sn_trainer *trainer = scripted_trainer((sn_trainer_opts){.steps = 4}, SCORES(4, 3, 2, 1));
    add_every_second_step(trainer, "alone", NULL);
    add_every_second_step(trainer, "shared", "{step}");
    add_checkpoints(trainer, BY_LOSS(.dir = "shared"));
    sn_trainer_fit(cx, trainer);
    expect_text_is(checkpoints_in("alone"),
                   "N-Step-Checkpoint_epoch=0_step=2.ckpt N-Step-Checkpoint_epoch=1_step=4.ckpt");
    expect_text_is(checkpoints_in("shared"),
                   "best.ckpt last.ckpt step=2.ckpt step=4-v1.ckpt step=4.ckpt");
}
