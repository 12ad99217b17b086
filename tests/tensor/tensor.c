/* A tensor's values: writing them in place, wrapping, converting, printing and drawing them. */
#include "tests/support/test.h"

#define SHORT_PATTERNS 65536
#define DRAWS 200001 /* odd, since normal numbers come in pairs */

TEST(adding_a_transpose_in_place_reads_the_old_values)
{
    sn_tensor *x = SHAPED(VECTOR(0, 1, 2, 3), 2, 2);
    sn_accumulate(cx, x, sn_transpose(cx, x, 0, 1), 1);
    expect_values(x, 0, 3, 3, 6);
}

TEST(an_expanded_view_cannot_be_written)
{
    sn_assign(cx, sn_expand(cx, VECTOR(1, 2), SN_DIMS(3, 2)), NORMAL(3, 2));
    expect_error(SN_ERR_STATE, "share memory");
}

TEST(reading_needs_the_exact_number_of_elements)
{
    float values[6];
    sn_tensor_read(cx, VECTOR(1, 2), SN_F32, values, 6);
    expect_error(SN_ERR_SHAPE, "has 2 elements, not 6");
}

TEST(arithmetic_refuses_integers)
{
    sn_exp(cx, IDS(1));
    expect_error(SN_ERR_SHAPE, "is i32, but must be f32");
}

TEST(wrapped_memory_is_read_and_written_in_place)
{
    float memory[6] = {1, 2, 3, 4, 5, 6};
    sn_wrap_opts by_columns = {.strides = (int64_t[]){1, 2}};
    sn_tensor *t = sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, 3), memory, &by_columns);
    expect_values(t, 1, 3, 5, 2, 4, 6);
    sn_tensor_write(cx, sn_select(cx, t, 0, 1), SN_I32, (int32_t[]){7, 8, 9}, 3);
    expect(memory[3] == 8);
}

static void count_release(void *owner)
{
    int *releases = owner;
    *releases += 1;
}

TEST(wrapped_memory_is_let_go_once_when_its_last_view_goes)
{
    float memory[6] = {0};
    int releases = 0;
    sn_wrap_opts opts = {.release = count_release, .owner = &releases};
    sn_tensor *t = sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, 3), memory, &opts);
    sn_tensor *row = sn_scope_keep(cx, 0, sn_select(cx, t, 0, 1));
    sn_tensor_write(cx, row, SN_F32, (float[]){7, 8, 9}, 3);
    expect(releases == 0);
    sn_scope_close(cx, 0);
    expect(releases == 1);
}

TEST(memory_that_cannot_be_wrapped_is_let_go_at_once)
{
    float memory[6] = {0};
    int releases = 0;
    sn_wrap_opts opts = {.release = count_release, .owner = &releases};
    sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, -3), memory, &opts);
    expect_error(SN_ERR_SHAPE, "negative");
    expect(releases == 1);
}

TEST(every_short_real_survives_a_round_trip_through_f32)
{
    uint16_t *bits = sn_array(cx, SHORT_PATTERNS, sizeof *bits);
    uint16_t *back = sn_array(cx, SHORT_PATTERNS, sizeof *back);
    sn_tensor_read(cx, sn_arange(cx, SN_U16, SHORT_PATTERNS), SN_U16, bits, SHORT_PATTERNS);
    const sn_dtype dtypes[] = {SN_F16, SN_BF16};
    for (int row = 0; row < SN_LENGTH(dtypes); row++) {
        sn_tensor *narrow = sn_tensor_new(cx, dtypes[row], SN_DIMS(SHORT_PATTERNS), bits);
        sn_tensor *wide = sn_cast(cx, narrow, SN_F32);
        const double *values = values_of(wide);
        sn_tensor_read(cx, wide, dtypes[row], back, SHORT_PATTERNS);
        for (int i = 0; i < SHORT_PATTERNS; i++) {
            if (!isnan(values[i]) && back[i] != bits[i])
                FAIL("%s: %#x came back as %#x", sn_dtype_name(dtypes[row]), bits[i], back[i]);
        }
    }
}

TEST(f16_rounds_to_nearest_and_ties_to_even)
{
    const struct {
        const char *name;
        float value;
        uint16_t bits;
    } cases[] = {
        {"one", 1, 0x3c00},
        {"the largest", 65504, 0x7bff},
        {"a tie with infinity", 65520, 0x7c00},
        {"the smallest denormal", 0x1p-24f, 0x0001},
        {"a tie with zero", 0x1p-25f, 0x0000},
        {"a tie that goes down", 1 + 0x1p-11f, 0x3c00},
        {"a tie that goes up", 1 + 0x3p-11f, 0x3c02},
    };
    for (int i = 0; i < SN_LENGTH(cases); i++) {
        uint16_t bits = 0xffff;
        sn_tensor_read(cx, VECTOR(cases[i].value), SN_F16, &bits, 1);
        if (bits != cases[i].bits)
            FAIL("%s: got %#x", cases[i].name, bits);
    }
}

TEST(integers_truncate_and_saturate_and_nan_gives_zero)
{
    expect_values(sn_cast(cx, VECTOR(-3.9f, 300, NAN, -300), SN_I8), -3, 127, 0, -128);
    expect_values(sn_cast(cx, VECTOR(3.9f, 300, NAN, -300), SN_U8), 3, 255, 0, 0);
}

static const char *printed(sn_tensor *t)
{
    FILE *file = fopen(scratch("printed"), "w");
    expect(file != NULL);
    sn_tensor_print(cx, t, file);
    fclose(file);
    return read_file(scratch("printed"))->text;
}

TEST(printing_leaves_out_the_middle_of_long_axes)
{
    sn_tensor *halves = sn_scale(cx, sn_arange(cx, SN_F32, 24), 0.5);
    assert_string_equal(printed(SHAPED(halves, 2, 12)), "f32 [2,12]\n"
                                                        "[[0, 0.5, 1, ..., 4.5, 5, 5.5],\n"
                                                        " [6, 6.5, 7, ..., 10.5, 11, 11.5]]\n");
}

TEST(a_scalar_is_printed_without_brackets)
{
    assert_string_equal(printed(sn_scalar(cx, 3)), "f32 []\n3\n");
}

TEST(an_empty_tensor_is_printed_as_brackets)
{
    assert_string_equal(printed(sn_arange(cx, SN_I32, 0)), "i32 [0]\n[]\n");
}

static double mean_of(sn_tensor *x)
{
    return sn_item(cx, sn_mean(cx, x, SN_ALL_AXES, false));
}

TEST(normal_tensors_have_their_moments_and_are_uncorrelated)
{
    sn_tensor *x = sn_normal(cx, SN_DIMS(DRAWS), 2);
    sn_tensor *y = sn_normal(cx, SN_DIMS(DRAWS), 2);
    expect_near(mean_of(x), 0, 0.02);
    expect_near(mean_of(sn_mul(cx, x, x)), 4, 0.05);
    expect_near(mean_of(sn_pow(cx, x, sn_scalar(cx, 4))), 48, 1.5);
    expect_near(mean_of(sn_mul(cx, x, y)), 0, 0.04);
}

TEST(a_uniform_tensor_is_centred_between_its_bounds)
{
    expect_near(mean_of(sn_uniform(cx, SN_DIMS(100000), 1, 3)), 2, 0.01);
}

TEST(random_integers_reach_up_to_just_below_their_limit)
{
    expect(largest(sn_randint(cx, SN_DIMS(1000), 7)) == 6);
}

TEST(a_restored_random_state_replays_its_draws)
{
    uint64_t state = sn_random_state(cx);
    sn_tensor *first = sn_normal(cx, SN_DIMS(DRAWS), 2);
    sn_set_random_state(cx, state);
    sn_tensor *again = sn_normal(cx, SN_DIMS(DRAWS), 2);
    expect_same(again, first);
}
