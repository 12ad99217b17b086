/* A resume reads and verifies its checkpoint once, and not at all if the caller has preloaded it.
 */
#include "tests/support/faults.h"
#include "tests/train/helpers.h"

#include "base/context.h"
#include "train/resume.h"

#define LAST "run/last.ckpt"

/* A run of 6 steps that keeps its checkpoints in "run". */
static sn_trainer *saving_run(const char *resume, int64_t stop_after)
{
    const sn_trainer_opts opts = {.steps = 6, .stop_after = stop_after, .resume = scratch(resume)};
    const sn_model_checkpoint_opts saving = {
        .dir = scratch("run"), .monitor = "val/loss", .name = "{step}", .every_steps = 2};
    sn_trainer *trainer = lm_trainer(opts, 20);
    sn_trainer_add(cx, trainer, sn_model_checkpoint_new(cx, &saving));
    return trainer;
}

static void advance_run_to(int64_t step)
{
    expect(sn_trainer_fit(cx, saving_run("run", step)) == SN_OK);
}

/* Does what a caller must: gives the model last.ckpt's weights, and the trainer its content. */
static sn_dict *preload(sn_trainer *trainer)
{
    sn_file_stamp stamp = sn_stamp_of(scratch(LAST));
    sn_dict *checkpoint = sn_trainer_read_checkpoint(cx, scratch(LAST));
    sn_module_load(cx, sn_trainer_model(trainer), scratch(LAST));
    sn_trainer_preload(trainer, checkpoint, stamp);
    expect_ok();
    return checkpoint;
}

static uint32_t unbroken_crc(void)
{
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 6}, 20);
    sn_trainer_fit(cx, trainer);
    return weights_crc(trainer);
}

/* How things stood when a fit began. */
typedef struct beginning {
    const sn_dict *checkpoint; /* to which the test has one reference */
    bool trainer_held_it;
    int64_t step;
} beginning;

static void note_beginning(sn_ctx *c, void *state, sn_trainer *trainer, const sn_event *event)
{
    (void)c;
    beginning *seen = state;
    if (event->type != SN_EVENT_FIT_BEGIN)
        return;
    seen->trainer_held_it = sn_is_shared(seen->checkpoint);
    seen->step = step_of(trainer);
}

TEST(a_preloaded_run_ends_with_the_bits_of_an_unbroken_one)
{
    advance_run_to(2);
    sn_trainer *trainer = saving_run("run", 0);
    preload(trainer);
    sn_trainer_fit(cx, trainer);
    expect(weights_crc(trainer) == unbroken_crc());
}

TEST(the_preloaded_content_is_let_go_when_the_fit_has_begun)
{
    advance_run_to(2);
    sn_trainer *trainer = saving_run("run", 3);
    beginning seen = {.checkpoint = preload(trainer)};
    on_events(trainer, note_beginning, &seen);
    expect(sn_is_shared(seen.checkpoint));
    sn_trainer_fit(cx, trainer);
    expect(seen.step == 2);
    expect(!seen.trainer_held_it);
}

TEST(a_file_that_was_replaced_after_the_preload_is_read_afresh)
{
    advance_run_to(2);
    sn_trainer *trainer = saving_run("run", 0);
    beginning seen = {.checkpoint = preload(trainer)};
    on_events(trainer, note_beginning, &seen);
    advance_run_to(4);
    sn_trainer_fit(cx, trainer);
    expect(seen.step == 4);
    expect(!seen.trainer_held_it);
    expect(weights_crc(trainer) == unbroken_crc());
}

static const struct {
    const char *name;
    const char *resume;
    bool preloaded;
    bool without_last;
    int64_t files_read;
} resumes[] = {
    {.name = "the folder", .resume = "run", .files_read = 1},
    {.name = "last.ckpt", .resume = LAST, .files_read = 1},
    {.name = "a hard link to last.ckpt", .resume = "run/step=2.ckpt", .files_read = 1},
    {.name = "best.ckpt alone", .resume = "run/best.ckpt", .without_last = true, .files_read = 1},
    {.name = "the folder, preloaded", .resume = "run", .preloaded = true, .files_read = 0},
    {.name = "last.ckpt, preloaded", .resume = LAST, .preloaded = true, .files_read = 0},
};

/* The fit resumes, claims the folder, and stops. Reading a checkpoint maps it. */
TEST_ROWS(claiming_the_folder_does_not_read_the_checkpoint_again, resumes)
{
    advance_run_to(2);
    if (row->without_last)
        sn_remove(cx, scratch(LAST));
    sn_trainer *trainer = saving_run(row->resume, 2);
    if (row->preloaded)
        preload(trainer);
    FAULTS();
    sn_trainer_fit(cx, trainer);
    NO_FAULTS();
    expect(step_of(trainer) == 2);
    assert_int_equal(count_of(calls_made(), "mmap"), row->files_read);
}

TEST(a_last_checkpoint_that_is_an_earlier_state_of_the_run_is_replaced)
{
    advance_run_to(2);
    const sn_buffer *earlier = read_file(scratch(LAST));
    advance_run_to(4);
    expect(rename(scratch(LAST), scratch("run/later.ckpt")) == 0);
    write_file(LAST, earlier->text, earlier->length);
    sn_trainer_fit(cx, saving_run("run/later.ckpt", 0));
    expect(step_in(LAST) == 6);
}
