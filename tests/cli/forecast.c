/* --dry-run, and runs that cannot fit. */
#include "tests/support/runs.h"

static outcome dry_run(void)
{
    write_text("a.jsonl", "{\"prompt\": \"2+2=\", \"completion\": \"four\"}");
    outcome result = sennit("train @a.jsonl --init tests/fixtures/hub/llama --lora 2 "
                            "--val-fraction 0 --out @run --dry-run");
    expect_exit(result, 0);
    return result;
}

TEST(a_dry_run_marks_what_is_scored)
{
    expect_text(dry_run().out, "2+2=[[four");
}

TEST(a_dry_run_forecasts_memory_disk_and_time_and_writes_nothing)
{
    const char *out = dry_run().out;
    expect_text(out, "model   llama");
    expect_text(out, "data    1 ");
    expect_text(out, "memory  about");
    expect_text(out, "disk    at most");
    expect_text(out, "time    about");
    expect(!sn_exists(scratch("run")));
}

/* A run whose activations take much more than its weights. */
#define WIDE                                                                                   \
    "train @text --out @run --arch gpt2 --layers 8 --width 64 --seq 256 --batch 32 --steps 1 " \
    "--json "

/* That run, with these flags, must be refused before it writes anything. Returns the message. */
static const char *refusal_of(const char *flags)
{
    write_corpus("text", 20000);
    outcome result = sennit(WIDE "%s", flags);
    expect(result.status != 0);
    expect(!sn_exists(scratch("run")));
    return result.err;
}

TEST(a_run_that_cannot_fit_in_memory_is_refused_with_flags_that_make_it_fit)
{
    static const int spare_mib[] = {3, 33};
    write_corpus("text", 20000);
    outcome leanest = sennit(WIDE "--dry-run --accumulate 32 --activations recompute");
    double min_kib = numeric_field(leanest, "memory_bytes") / 1024;
    for (int i = 0; i < SN_LENGTH(spare_mib); i++) {
        set_case_name("%d MiB more than the leanest run needs", spare_mib[i]);
        const char *limit = sn_format(cx, "--max-memory %.0fK", min_kib + 1024 * spare_mib[i]);
        outcome refused = sennit(WIDE "%s", limit);
        expect_exit(refused, 1);
        expect(!sn_exists(scratch("run")));
        expect_text(refused.err, "; it would fit with --accumulate");

        const char *advice = strstr(refused.err, "--accumulate");
        int advice_length = (int)strcspn(advice, "\n");
        expect_exit(sennit(WIDE "%s --dry-run %.*s", limit, advice_length, advice), 0);
    }
}

TEST(a_run_that_no_flag_can_make_fit_needs_a_smaller_model)
{
    expect_text(refusal_of("--max-memory 1M"), "it needs a smaller model");
}

TEST(a_run_whose_checkpoints_would_fill_the_disk_is_told_to_keep_fewer)
{
    const char *flags =
        "--steps 100000000000 --log-every 100000000000 --save-every 1 --keep 100000000000";
    expect_text(refusal_of(flags), "; it would fit with --keep ");
}

TEST(a_model_whose_weights_cannot_fit_is_refused)
{
    expect_text(refusal_of("--layers 4096 --width 65536"), "the model's weights take");
}

TEST(a_dry_run_names_the_attention_and_the_reversible_blocks)
{
    outcome result = sennit("train LICENSE --seq 16 --attention gated --out @run --dry-run");
    expect_text(result.out, "blocks  --attention gated --residual reversible\n");
}

TEST(a_dry_run_shows_one_sample_if_the_records_are_of_one_kind)
{
    outcome result = sennit("train examples/shop/test.csv --layers 1 --out @run --dry-run");
    expect_text(result.out, "The first sample");
    expect_text_lacks(result.out, "And a ");
}
