/* The memory pool, and the context's limit on it. */
#include "tests/support/test.h"

#include "base/hash.h"

#define BLOCKS 200
#define MIB (1 << 20)

/* From nothing to 256 KiB, with each power of two about as likely. */
static size_t random_size(uint64_t turn)
{
    size_t limit = (size_t)64 << (sn_hash(3, turn) % 13);
    return sn_hash(2, turn) % limit;
}

TEST(blocks_of_random_sizes_never_overlap_and_free_space_is_joined)
{
    unsigned char *blocks[BLOCKS] = {0}; /* each is filled with its index */
    size_t sizes[BLOCKS] = {0};
    for (uint64_t turn = 0; turn < 6000; turn++) {
        size_t i = sn_hash(1, turn) % BLOCKS;
        for (size_t j = 0; j < sizes[i]; j += 61)
            expect(blocks[i][j] == i);
        sn_release(blocks[i]);

        sizes[i] = random_size(turn);
        blocks[i] = sn_retain(sn_alloc(cx, sizes[i], NULL));
        memset(blocks[i], (int)i, sizes[i]);
        expect((uintptr_t)blocks[i] % 64 == 0);
        sn_scope_close(cx, 0);
    }
    int64_t peak = sn_ctx_stat(cx, SN_STAT_PEAK_BYTES);
    expect(sn_ctx_stat(cx, SN_STAT_RESERVED_BYTES) < 2 * (peak + MIB));

    for (int i = 0; i < BLOCKS; i++)
        sn_release(blocks[i]);
    int64_t allocations = sn_ctx_stat(cx, SN_STAT_SYSTEM_ALLOCATIONS);
    expect(sn_alloc(cx, 2 * MIB - 1024, NULL) != NULL);
    expect(sn_ctx_stat(cx, SN_STAT_SYSTEM_ALLOCATIONS) == allocations);
}

TEST(the_memory_limit_is_an_error_and_the_context_goes_on)
{
    restart((sn_ctx_opts){.memory_limit = MIB});
    int64_t floats_in_limit = MIB / sizeof(float);
    sn_zeros(cx, SN_DIMS(floats_in_limit));
    expect_error(SN_ERR_MEMORY, "under the context's limit");
    expect(sn_zeros(cx, SN_DIMS(floats_in_limit / 2)) != NULL);
    expect(sn_ctx_stat(cx, SN_STAT_RESERVED_BYTES) <= MIB);
}
