/* `sennit train` at rates that diverge, and whether its advice leads on. */
#include "base/hash.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define TINY \
    "train @text --layers 1 --width 16 --heads 2 --seq 16 --batch 2 --threads 1 --quiet --json "
#define TEXT_BYTES 2000

static void expect_finite_tensors(const char *path)
{
    const sn_dict *checkpoint = sn_checkpoint_read(cx, path);
    expect_ok();
    for (int64_t i = 0; i < sn_dict_count(checkpoint); i++) {
        sn_tensor *tensor = sn_dict_tensor_at(checkpoint, i);
        if (tensor)
            expect(isfinite(largest(tensor)));
    }
}

static void expect_finite_checkpoints(void)
{
    sn_scope scope = sn_scope_open(cx);
    for (const char *const *name = sn_list_folder(cx, scratch("run")); *name; name++)
        if (sn_ends_with(*name, ".ckpt"))
            expect_finite_tensors(sn_path(cx, scratch("run"), *name));
    sn_scope_close(cx, scope);
}

static const struct {
    const char *name;
    const char *flags;
} too_fast[] = {
    {.name = "AdamW", .flags = ""},
    {.name = "SGD", .flags = "--optimizer sgd"},
    {.name = "keeping none", .flags = "--keep 0"},
};

TEST_ROWS(a_run_that_diverged_goes_on_at_a_smaller_rate, too_fast)
{
    write_corpus("text", TEXT_BYTES);
    const char *run = sn_format(cx, TINY "--out @run --steps 60 --save-every 1 %s", row->flags);
    outcome diverged = sennit("%s --lr 30", run);
    expect_exit(diverged, 1);
    expect_text(diverged.err, "training diverged at step");
    expect_text(diverged.err, "the last sound checkpoint is");
    expect_text(diverged.err, "go on with --resume --lr 3,");

    outcome resumed = sennit("%s --resume --lr 0.001", run);
    expect_exit(resumed, 0);
    expect(numeric_field(resumed, "step") == 60);
}

static const struct {
    const char *name;
    const char *flags;
} last_steps[] = {
    {.name = "gpt2", .flags = "--arch gpt2"},
    {.name = "gpt2 without validation", .flags = "--arch gpt2 --val-fraction 0"},
    {.name = "gptj with SGD", .flags = "--arch gptj --optimizer sgd"},
    {.name = "llama", .flags = "--arch llama"},
    {.name = "linformer with Muon", .flags = "--optimizer muon"},
};

TEST_ROWS(a_last_step_that_ruins_the_weights_is_a_failure_and_is_not_saved, last_steps)
{
    write_corpus("text", TEXT_BYTES);
    expect_exit(sennit(TINY "--out @run --steps 5 %s", row->flags), 0);
    sn_file_stamp before = sn_stamp_of(scratch("run/last.ckpt"));
    outcome ruined = sennit(TINY "--out @run --resume --steps 6 --lr 1e38");
    expect_exit(ruined, 1);
    expect_text(ruined.err, "training diverged at step 6");
    expect_text(ruined.err, "run/last.ckpt, of step 5");
    expect(sn_same_stamp(sn_stamp_of(scratch("run/last.ckpt")), before));
}

TEST(a_run_that_ends_high_names_a_checkpoint_and_flags_that_lead_on)
{
    write_corpus("text", TEXT_BYTES);
    const char *run = TINY "--arch gpt2 --steps 9 --save-every 1";
    expect_exit(sennit("%s --out @run --stop-after 2", run), 0);
    outcome high = sennit("%s --out @run --resume --lr 30", run);
    expect_exit(high, 0);
    expect_text(high.err, "training diverged: the loss began at");
    expect_text(high.err, sn_format(cx, "another --out with --resume-from %s --lr 3",
                                    scratch("run/sound.ckpt")));
    expect_text(high.err, "or start afresh there with --lr 3");

    outcome mended = sennit("%s --out @other --resume-from @run/sound.ckpt --lr 0.001", run);
    expect_exit(mended, 0);
    expect_text_lacks(mended.err, "diverged");
}

/* A sweep */

#define SWEEP_RUNS 24
#define MAX_RESUMES 2 /* then it takes the other advice, and starts afresh */
#define MAX_ATTEMPTS 30

static const char *pick(uint64_t *random, const char *const *choices)
{
    uint64_t count = 1;
    while (choices[count])
        count++;
    *random = sn_hash(*random, count);
    return choices[*random % count];
}

static const char *random_flags(uint64_t *random)
{
    const char *const *const groups[] = {
        SN_NAMES("--arch linformer", "--arch gpt2", "--arch gptj", "--arch llama",
                 "--residual plain", "--arch llama --residual reversible"),
        SN_NAMES("--optimizer adamw", "--optimizer muon", "--optimizer sgd"),
        SN_NAMES("", "--clip 0"),
        SN_NAMES("", "--accumulate 2", "--dropout 0.1"),
        SN_NAMES("", "--schedule constant --warmup 0", "--schedule cosine"),
        SN_NAMES("", "--save-every 1", "--save-every 3"),
        SN_NAMES("", "--keep 0", "--keep 2"),
        SN_NAMES("", "--val-every 2", "--val-fraction 0"),
        SN_NAMES("--steps 1", "--steps 4", "--steps 12"),
    };
    sn_buffer *flags = sn_buffer_new(cx);
    for (int i = 0; i < SN_LENGTH(groups); i++)
        sn_append(cx, flags, "%s ", pick(random, groups[i]));
    return flags->text;
}

/* The flags that follow these words in a message, or NULL if it lacks them. */
static const char *flags_after(const char *message, const char *words)
{
    const char *found = strstr(message, words);
    if (!found)
        return NULL;
    const char *flags = found + strlen(words);
    return sn_format(cx, "%.*s", (int)strcspn(flags, ",\n"), flags);
}

/* Returns how often the run failed before it ended well. */
static int follow_advice(const char *flags, const char *rate)
{
    int resumes = 0;
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        set_case_name("%s%s, attempt %d", flags, rate, attempt);
        outcome result = sennit(TINY "--out @run %s %s", flags, rate);
        expect_finite_checkpoints();
        if (result.status == 0) {
            expect(isfinite(numeric_field(result, "train_loss")));
            return attempt;
        }
        expect_exit(result, 1);
        expect_text(result.err, "training diverged at step");

        const char *resume = flags_after(result.err, "go on with ");
        if (!resume) {
            rate = flags_after(result.err, "start afresh with ");
        } else if (resumes < MAX_RESUMES) {
            rate = resume;
            resumes++;
        } else {
            rate = flags_after(result.err, "start afresh in another --out with ");
            remove_tree(scratch("run"));
        }
        expect(rate != NULL);
    }
    FAIL("the advice never led to an end");
}

TEST(every_run_at_a_wild_rate_ends_finite_or_with_advice_that_leads_on)
{
    write_corpus("text", TEXT_BYTES);
    uint64_t random = 1;
    int failed_runs = 0;
    for (int run = 0; run < SWEEP_RUNS; run++) {
        remove_tree(scratch("run"));
        const char *flags = random_flags(&random);
        const char *rate = pick(&random, SN_NAMES("--lr 3", "--lr 100", "--lr 1e4", "--lr 1e12"));
        if (follow_advice(flags, rate) > 0)
            failed_runs++;
    }
    expect(failed_runs >= SWEEP_RUNS / 4);
}
