/* The fuzzer's targets on their seeds, on seeded damage to those, and on what it has found. */
#include "base/hash.h"
#include "tests/fuzz/targets.h"
#include "tests/support/faults.h"
#include "tests/support/test.h"

TEST(each_seed_is_valid_and_damage_to_it_does_no_harm)
{
    FAULTS();
    for (int i = 0; fuzz_target_at(i); i++) {
        const fuzz_target *target = fuzz_target_at(i);
        const char *folder = scratch(target->name);
        sn_buffer *seed = sn_buffer_new(cx);
        sn_make_folder(cx, folder);
        target->seed(cx, folder, seed);
        target->run(cx, folder, seed->text, seed->length);
        expect_ok();

        sn_scope scope = sn_scope_open(cx);
        for (uint64_t turn = 0; turn < 60; turn++, sn_scope_close(cx, scope)) {
            int64_t at = (int64_t)(sn_hash(turn, 0) % (uint64_t)seed->length);
            char kept = seed->text[at];
            seed->text[at] = (char)(kept ^ 1 << turn % 8);
            target->run(cx, folder, seed->text, turn % 4 ? seed->length : at);
            seed->text[at] = kept;
            sn_error_clear(cx);
        }
    }
}
