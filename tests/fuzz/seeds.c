/* The fuzzer's targets on their seeds, and on repeatable damage to those. */
#include "base/hash.h"
#include "tests/fuzz/targets.h"
#include "tests/support/faults.h"
#include "tests/support/test.h"

#define FLIPS 45
#define CUTS 15

/* Makes the target's folder too. */
static sn_buffer *seed_of(const fuzz_target *target)
{
    sn_buffer *seed = sn_buffer_new(cx);
    sn_make_folder(cx, scratch(target->name));
    target->seed(cx, scratch(target->name), seed);
    expect_ok();
    return seed;
}

TEST(each_seed_is_valid)
{
    FAULTS(); /* none, but this skips the syncs */
    for (int i = 0; fuzz_target_at(i); i++) {
        const fuzz_target *target = fuzz_target_at(i);
        set_case_name("%s", target->name);
        const sn_buffer *seed = seed_of(target);
        target->run(cx, scratch(target->name), seed->text, seed->length);
        expect_ok();
    }
}

/* An error is a fine outcome, but nothing may be left alive. */
static void expect_no_harm(const fuzz_target *target, const char *bytes, int64_t count)
{
    int64_t live_before = sn_ctx_stat(cx, SN_STAT_LIVE_BYTES);
    sn_scope scope = sn_scope_open(cx);
    target->run(cx, scratch(target->name), bytes, count);
    sn_error_clear(cx);
    sn_scope_close(cx, scope);
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) == live_before);
}

static int64_t random_offset(const sn_buffer *seed, uint64_t key)
{
    return (int64_t)(sn_hash(key, 0) % (uint64_t)seed->length);
}

TEST(a_flipped_bit_in_a_seed_does_no_harm)
{
    FAULTS();
    for (int i = 0; fuzz_target_at(i); i++) {
        const fuzz_target *target = fuzz_target_at(i);
        sn_buffer *seed = seed_of(target);
        for (uint64_t key = 0; key < FLIPS; key++) {
            int64_t at = random_offset(seed, key);
            int bit = (int)(sn_hash(key, 1) % 8);
            set_case_name("%s, bit %d of byte %" PRId64, target->name, bit, at);
            char sound = seed->text[at];
            seed->text[at] = (char)(sound ^ (1 << bit));
            expect_no_harm(target, seed->text, seed->length);
            seed->text[at] = sound;
        }
    }
}

TEST(a_seed_that_is_cut_short_does_no_harm)
{
    FAULTS();
    for (int i = 0; fuzz_target_at(i); i++) {
        const fuzz_target *target = fuzz_target_at(i);
        const sn_buffer *seed = seed_of(target);
        for (uint64_t key = 0; key < CUTS; key++) {
            int64_t length = random_offset(seed, key);
            set_case_name("%s, %" PRId64 " bytes", target->name, length);
            expect_no_harm(target, seed->text, length);
        }
    }
}
