#include "tests/support/test.h"

#include "base/hash.h"

#include <fenv.h>
#include <float.h>

TEST(the_first_error_sticks_until_it_is_cleared)
{
    sn_tensor *a = NORMAL(4, 64, 48), *b = NORMAL(32, 48);
    expect(!sn_exp(cx, sn_add(cx, sn_matmul(cx, a, b), NORMAL(5))) && !sn_zeros(cx, SN_DIMS(1)));
    expect_error(SN_ERR_SHAPE, "matmul: [4,64,48] x [32,48]: inner sizes 48 and 32 differ");
    expect_shape(sn_matmul(cx, a, sn_transpose(cx, b, 0, 1)), 4, 64, 32);
}

TEST(a_null_context_acts_as_one_that_is_out_of_memory)
{
    sn_module *model =
        sn_lm_new(NULL, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 1, .seq = 8});
    sn_trainer *trainer = sn_trainer_new(
        NULL, &(sn_trainer_opts){.model = model, .optim = sn_adamw_new(NULL, model, NULL)});
    sn_trainer_add(NULL, trainer, sn_progress_bar_new(NULL, NULL));
    expect(sn_trainer_fit(NULL, trainer) == SN_ERR_MEMORY && !sn_relu(NULL, sn_scalar(NULL, 1)));
    expect_text(sn_error_message(NULL), "out of memory");
    sn_ctx_free(NULL);
}

TEST(bad_options_give_a_context_that_says_so)
{
    restart((sn_ctx_opts){.kernels = "quantum"});
    expect_error(SN_ERR_UNSUPPORTED, "no \"quantum\" kernels");
    restart((sn_ctx_opts){.threads = -1});
    expect_error(SN_ERR_ARGUMENT, "threads is -1");
}

TEST(options_of_an_older_program_read_as_zero_and_unknown_ones_are_refused)
{
    sn_tensor *x = NORMAL(3, 8);
    sn_rotary_opts old = {.channels = 4, .offset = 77};
    expect_same(sn_rotary_sized(cx, x, &old, offsetof(sn_rotary_opts, offset)),
                sn_rotary(cx, x, &(sn_rotary_opts){.channels = 4}));
    sn_rotary_opts newer[2] = {{.channels = 4}, {.channels = 1}};
    sn_rotary_sized(cx, x, newer, sizeof newer);
    expect_error(SN_ERR_UNSUPPORTED, "newer library");
}

TEST(a_scope_frees_what_was_not_kept_or_retained)
{
    sn_scope outer = sn_scope_open(cx);
    NORMAL(100000);
    sn_tensor *held = sn_retain(VECTOR(1, 2));
    sn_tensor *kept = sn_scope_keep(cx, outer, VECTOR(3, 4));
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) < 4000 &&
           sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) > 400000);
    expect_values(sn_add(cx, held, kept), 4, 6);
    sn_release(held);
    sn_ctx_reset_peak(cx);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) < 40000);
}

TEST(blocks_of_random_sizes_never_overlap_and_free_space_is_joined)
{
    unsigned char *blocks[200] = {0};
    size_t sizes[200] = {0};
    for (uint64_t turn = 0; turn < 6000; turn++) {
        size_t i = sn_hash(1, turn) % 200;
        for (size_t j = 0; j < sizes[i]; j += 61)
            expect(blocks[i][j] == i);
        sn_release(blocks[i]);
        sizes[i] = sn_hash(2, turn) % ((size_t)64 << sn_hash(3, turn) % 13);
        blocks[i] = memset(sn_retain(sn_alloc(cx, sizes[i], NULL)), (int)i, sizes[i]);
        expect((uintptr_t)blocks[i] % 64 == 0);
        sn_scope_close(cx, 0);
    }
    expect(sn_ctx_stat(cx, SN_STAT_RESERVED_BYTES) <
           2 * sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) + (2 << 20));
    for (int i = 0; i < 200; i++)
        sn_release(blocks[i]);
    int64_t allocations = sn_ctx_stat(cx, SN_STAT_SYSTEM_ALLOCATIONS);
    expect(sn_alloc(cx, (2 << 20) - 1024, NULL) &&
           sn_ctx_stat(cx, SN_STAT_SYSTEM_ALLOCATIONS) == allocations);
}

TEST(the_memory_limit_is_an_error_and_the_context_goes_on)
{
    restart((sn_ctx_opts){.memory_limit = 1 << 20});
    sn_zeros(cx, SN_DIMS(1 << 18));
    expect_error(SN_ERR_MEMORY, "under the context's limit");
    expect(sn_zeros(cx, SN_DIMS(1 << 17)) && sn_ctx_stat(cx, SN_STAT_RESERVED_BYTES) <= 1 << 20);
    sn_zeros(cx, SN_DIMS(0, 1LL << 40, 1LL << 40));
    expect_error(SN_ERR_SHAPE, "more than 2^48 elements");
}

TEST(kernels_ignore_and_restore_the_hosts_floating_point_mode)
{
    sn_tensor *x = NORMAL(20000), *nearest = sn_exp(cx, x);
    fesetround(FE_UPWARD);
    sn_tensor *upward = sn_exp(cx, x);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    volatile float tiny = FLT_MIN;
    expect(mode == FE_UPWARD && tiny / 4 > 0);
    expect_same(nearest, upward);
}
