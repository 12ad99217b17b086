/* The score of the model that a run tunes, as step 0 of its logs. */
#include "tests/support/runs.h"

#define BASE "tests/fixtures/hub/llama"
#define TUNE                                                                              \
    "train @text --val @held --init " BASE " --seq 16 --batch 2 --steps 4 --val-every 2 " \
    "--log-every 1 --json "

static void write_data(void)
{
    write_corpus("text", 3000);
    write_corpus("held", 400);
}

static const char *text_of(const char *name)
{
    return read_file(scratch(name))->text;
}

static double first_logged(const char *log, const char *metric)
{
    const char *key = sn_format(cx, "\"%s\":", metric);
    expect_text(log, key);
    return strtod(strstr(log, key) + strlen(key), NULL);
}

/* How often the event files of a run hold the tag "val/loss". */
static int64_t count_validation_events(const char *run)
{
    const char tag[] = "val/loss";
    int64_t count = 0;
    for (const char *const *name = sn_list_folder(cx, scratch(run)); *name; name++) {
        if (!sn_starts_with(*name, "events."))
            continue;
        const sn_buffer *file = read_file(sn_path(cx, scratch(run), *name));
        for (int64_t at = 0; at + (int64_t)strlen(tag) <= file->length; at++)
            if (memcmp(file->text + at, tag, strlen(tag)) == 0)
                count++;
    }
    return count;
}

TEST(step_0_is_what_eval_gives_for_the_base_model)
{
    write_data();
    expect_exit(sennit(TUNE "--out @run"), 0);
    const char *log = text_of("run/metrics.jsonl");
    outcome base = sennit("eval " BASE " @held --seq 16 --json");
    expect(sn_starts_with(log, "{\"step\":0,"));
    expect_near(first_logged(log, "val/loss"), numeric_field(base, "loss"), 1e-6);
    expect_near(first_logged(log, "val/accuracy"), numeric_field(base, "accuracy"), 1e-6);
}

TEST(each_log_has_step_0_once_through_two_resumes)
{
    write_data();
    expect_exit(sennit(TUNE "--out @whole"), 0);
    expect_exit(sennit(TUNE "--out @cut --stop-after 1"), 0);
    expect_exit(sennit(TUNE "--out @cut --resume --stop-after 3"), 0);
    expect_exit(sennit(TUNE "--out @cut --resume"), 0);
    expect_text_is(timeless_log(scratch("cut")), timeless_log(scratch("whole")));
    expect(count_of(text_of("cut/metrics.jsonl"), "{\"step\":0,") == 1);
    expect(count_of(text_of("cut/metrics.csv"), "\n") == 6); /* the header, and steps 0 to 4 */
    expect(count_validation_events("cut") == 3);             /* steps 0, 2 and 4 */
}

TEST(a_base_that_nothing_beats_is_no_checkpoint_and_uses_up_no_patience)
{
    write_data();
    outcome run = sennit(TUNE "--out @run --lr 1e-30 --patience 1");
    expect_text(run.err, "nothing beat the base model");
    expect_text_is(field(run, "step"), "4");
    const sn_dict *best = sn_checkpoint_peek(cx, scratch("run/best.ckpt"));
    expect(sn_dict_int(cx, best, "trainer.step") == 2);
}

TEST(the_base_score_is_not_given_as_that_of_a_later_step)
{
    write_data();
    expect_exit(sennit(TUNE "--out @run --stop-after 1"), 0);
    const sn_dict *last = sn_checkpoint_peek(cx, scratch("run/last.ckpt"));
    expect(sn_dict_kind(last, "metric.train/loss"));
    expect(!sn_dict_kind(last, "metric.val/loss"));
}

TEST(a_run_with_no_time_left_still_makes_a_step_and_saves_it)
{
    write_data();
    sennit(TUNE "--out @run --max-time 0.000001");
    expect(sn_exists(scratch("run/last.ckpt")));
}
