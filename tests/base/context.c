/* The rules of a context: errors stick, options default, and scopes own. */
#include "tests/support/test.h"

#include <fenv.h>
#include <float.h>

TEST(the_first_error_sticks_until_it_is_cleared)
{
    sn_tensor *a = NORMAL(4, 64, 48);
    sn_tensor *b = NORMAL(32, 48);
    expect(sn_exp(cx, sn_add(cx, sn_matmul(cx, a, b), NORMAL(5))) == NULL);
    expect(sn_zeros(cx, SN_DIMS(1)) == NULL);
    expect_error(SN_ERR_SHAPE, "matmul: [4,64,48] x [32,48]: inner sizes 48 and 32 differ");
    expect_shape(sn_matmul(cx, a, sn_transpose(cx, b, 0, 1)), 4, 64, 32);
}

TEST(a_null_context_acts_as_one_that_is_out_of_memory)
{
    sn_module *model =
        sn_lm_new(NULL, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 1, .seq = 8});
    sn_optim *optim = sn_adamw_new(NULL, model, NULL);
    sn_trainer *trainer = sn_trainer_new(NULL, &(sn_trainer_opts){.model = model, .optim = optim});
    sn_trainer_add(NULL, trainer, sn_progress_bar_new(NULL, NULL));
    expect(sn_trainer_fit(NULL, trainer) == SN_ERR_MEMORY);
    expect(sn_relu(NULL, sn_scalar(NULL, 1)) == NULL);
    expect_text(sn_error_message(NULL), "out of memory");
    sn_ctx_free(NULL);
}

TEST(unknown_kernels_give_a_context_that_says_so)
{
    restart((sn_ctx_opts){.kernels = "quantum"});
    expect_error(SN_ERR_UNSUPPORTED, "no \"quantum\" kernels");
}

TEST(a_negative_number_of_threads_gives_a_context_that_says_so)
{
    restart((sn_ctx_opts){.threads = -1});
    expect_error(SN_ERR_ARGUMENT, "threads is -1");
}

TEST(options_that_an_older_program_lacks_read_as_zero)
{
    sn_tensor *x = NORMAL(3, 8);
    sn_rotary_opts older = {.channels = 4, .offset = 77};
    sn_tensor *without_offset = sn_rotary_sized(cx, x, &older, offsetof(sn_rotary_opts, offset));
    expect_same(without_offset, sn_rotary(cx, x, &(sn_rotary_opts){.channels = 4}));
}

TEST(an_option_of_a_newer_program_is_refused)
{
    sn_rotary_opts newer[2] = {{.channels = 4}, {.channels = 1}};
    sn_rotary_sized(cx, NORMAL(3, 8), newer, sizeof newer);
    expect_error(SN_ERR_UNSUPPORTED, "newer library");
}

TEST(a_scope_frees_what_was_not_kept_or_retained)
{
    sn_scope scope = sn_scope_open(cx);
    NORMAL(100000);
    sn_tensor *retained = sn_retain(VECTOR(1, 2));
    sn_tensor *kept = sn_scope_keep(cx, scope, VECTOR(3, 4));
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) < 4000);
    expect_values(sn_add(cx, retained, kept), 4, 6);
    sn_release(retained);
}

TEST(the_peak_outlasts_its_memory_until_it_is_reset)
{
    sn_scope scope = sn_scope_open(cx);
    NORMAL(100000);
    sn_scope_close(cx, scope);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) > 400000);
    sn_ctx_reset_peak(cx);
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) < 40000);
}

TEST(kernels_ignore_and_restore_the_hosts_floating_point_mode)
{
    sn_tensor *x = NORMAL(20000);
    sn_tensor *nearest = sn_exp(cx, x);
    fesetround(FE_UPWARD);
    sn_tensor *upward = sn_exp(cx, x);
    int mode = fegetround();
    fesetround(FE_TONEAREST);
    expect(mode == FE_UPWARD);
    volatile float tiny = FLT_MIN;
    expect(tiny / 4 > 0); /* the host has its denormals back */
    expect_same(nearest, upward);
}
