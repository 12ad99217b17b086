#include "tests/support/test.h"

#include "base/hash.h"

static sn_tensor *counting(int64_t count)
{
    return sn_arange(cx, SN_F32, count);
}

TEST(views_share_their_storage)
{
    sn_tensor *x = SHAPED(counting(12), 3, 4);
    sn_tensor *view = sn_slice(cx, sn_select(cx, sn_transpose(cx, x, 0, 1), 0, 1), 0, 0, SN_END, 2);
    expect_values(view, 1, 9);
    sn_assign(cx, view, sn_scalar(cx, -1));
    expect_values(x, 0, -1, 2, 3, 4, 5, 6, 7, 8, -1, 10, 11);
}

TEST(a_reshape_copies_only_when_no_strides_can_express_it)
{
    sn_tensor *x = SHAPED(counting(24), 2, 3, 4), *turned = sn_permute(cx, x, SN_DIMS(2, 0, 1));
    sn_tensor *view = SHAPED(turned, 2, 2, 1, 6), *copy = SHAPED(turned, 8, 3);
    expect(sn_tensor_strides(view).at[0] == 2 && sn_tensor_strides(view).at[3] == 4);
    sn_assign(cx, x, sn_scalar(cx, 0));
    expect(largest(view) == 0 && largest(copy) == 23);
}

static sn_tensor *random_view(sn_tensor *x, uint64_t random)
{
    sn_dims shape = sn_tensor_shape(x);
    int64_t a = (int64_t)(random >> 8 & 255) % shape.rank,
            b = (int64_t)(random >> 16 & 255) % shape.rank;
    int64_t count = sn_tensor_count(x), factor = count % 6 == 0 && a == 0 ? 6
                                                 : count % 2 == 0         ? 2
                                                                          : 1;
    switch (random % 4) {
    case 0: return sn_transpose(cx, x, a, b);
    case 1: return sn_slice(cx, x, a, shape.at[a] > 3, SN_END, 1 + b % 2);
    case 2: return SHAPED(x, factor, 1, -1);
    default: return SHAPED(x, -1, factor, shape.at[b] % 5 == 0 ? 5 : 1);
    }
}

TEST(random_chains_of_views_equal_the_same_chains_of_copies)
{
    for (uint64_t chain = 0; chain < 300; chain++, sn_scope_close(cx, 0)) {
        sn_tensor *x = LEAF(NORMAL(4, 6, 5, 3)), *view = x, *copy = x, *grads[2];
        for (uint64_t step = 0; step < 5; step++) {
            view = random_view(view, sn_hash(chain, step));
            copy = sn_clone(cx, random_view(copy, sn_hash(chain, step)));
        }
        sn_tensor *seed = sn_normal(cx, sn_tensor_shape(view), 1);
        sn_grad(cx, SN_TENSORS(view), SN_TENSORS(x), &grads[0], &(sn_grad_opts){.seeds = &seed});
        sn_grad(cx, SN_TENSORS(copy), SN_TENSORS(x), &grads[1], &(sn_grad_opts){.seeds = &seed});
        expect_same(view, copy);
        expect_same(grads[0], grads[1]);
    }
}

TEST(slices_clamp_as_in_python)
{
    expect_values(sn_slice(cx, counting(5), 0, -2, 99, 1), 3, 4);
    expect_values(sn_slice(cx, counting(5), 0, -99, SN_END, INT64_MAX), 0);
    expect_shape(sn_slice(cx, counting(5), 0, 4, 2, 1), 0);
}

TEST(wrong_views_name_their_cause)
{
    sn_tensor *x = NORMAL(2, 3), *parts[2];
    SHAPED(x, 4, -1);
    expect_error(SN_ERR_SHAPE, "the 6 elements of [2,3] do not make [4,-1]");
    sn_permute(cx, x, SN_DIMS(0, 0));
    expect_error(SN_ERR_SHAPE, "[0,0] does not name each axis of [2,3] once");
    sn_select(cx, x, 1, 3);
    expect_error(SN_ERR_RANGE, "axis 1 of [2,3] has no index 3");
    sn_slice(cx, x, 2, 0, 1, 1);
    expect_error(SN_ERR_SHAPE, "[2,3] has no axis 2");
    sn_split(cx, x, 1, 2, NULL, parts);
    expect_error(SN_ERR_SHAPE, "2 equal parts do not make up axis 1");
    sn_add(cx, x, NORMAL(2));
    expect_error(SN_ERR_SHAPE, "add: [2,3] and [2] do not broadcast");
    sn_concat(cx, SN_TENSORS(x, NORMAL(3, 3)), 1);
    expect_error(SN_ERR_SHAPE, "part 1 is [3,3], but part 0 is [2,3]");
    sn_exp(cx, IDS(1));
    expect_error(SN_ERR_SHAPE, "is i32, but must be f32");
}

TEST(adding_a_transpose_in_place_reads_the_old_values)
{
    sn_tensor *x = SHAPED(counting(4), 2, 2);
    sn_accumulate(cx, x, sn_transpose(cx, x, 0, 1), 1);
    expect_values(x, 0, 3, 3, 6);
}

TEST(an_expanded_view_cannot_be_written)
{
    sn_assign(cx, sn_expand(cx, VECTOR(1, 2), SN_DIMS(3, 2)), NORMAL(3, 2));
    expect_error(SN_ERR_STATE, "share memory");
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

TEST(wrapped_memory_is_used_in_place_and_let_go_once)
{
    float memory[6] = {1, 2, 3, 4, 5, 6};
    int calls = 0;
    sn_wrap_opts columns = {.strides = (int64_t[]){1, 2}, .release = count_call, .owner = &calls};
    sn_tensor *t = sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, 3), memory, &columns);
    expect_values(t, 1, 3, 5, 2, 4, 6);
    sn_tensor_write(cx, sn_select(cx, t, 0, 1), SN_I32, (int32_t[]){7, 8, 9}, 3);
    expect(memory[3] == 8 && calls == 0);
    sn_scope_close(cx, 0);
    sn_tensor_wrap(cx, SN_F32, SN_DIMS(2, -3), memory, &columns);
    expect_error(SN_ERR_SHAPE, "negative");
    expect(calls == 2);
    sn_tensor_read(cx, VECTOR(1, 2), SN_F32, memory, 6);
    expect_error(SN_ERR_SHAPE, "has 2 elements, not 6");
}

TEST(short_reals_survive_a_round_trip_and_round_to_even)
{
    sn_tensor *patterns = sn_arange(cx, SN_U16, 65536);
    uint16_t *bits = sn_array(cx, 65536, sizeof *bits), *back = sn_array(cx, 65536, sizeof *back);
    sn_tensor_read(cx, patterns, SN_U16, bits, 65536);
    for (sn_dtype dtype = SN_F16; dtype <= SN_BF16; dtype++) {
        sn_tensor *wide = sn_cast(cx, sn_tensor_new(cx, dtype, SN_DIMS(65536), bits), SN_F32);
        const double *values = values_of(wide);
        sn_tensor_read(cx, wide, dtype, back, 65536);
        for (int i = 0; i < 65536; i++)
            expect(isnan(values[i]) || back[i] == bits[i]);
    }
    sn_tensor_read(cx, VECTOR(1, 65504, 65520, 0x1p-24f, 0x1p-25f, 1 + 0x1p-11f, 1 + 0x3p-11f),
                   SN_F16, back, 7);
    assert_memory_equal(back, ((uint16_t[]){0x3c00, 0x7bff, 0x7c00, 1, 0, 0x3c00, 0x3c02}), 14);
    expect_values(sn_cast(cx, VECTOR(-3.9f, 300, NAN), SN_I8), -3, 127, 0);
}

TEST(printing_leaves_out_the_middle_of_long_axes)
{
    FILE *file = fopen(scratch("printed"), "w");
    sn_tensor_print(cx, SHAPED(sn_scale(cx, counting(24), 0.5), 2, 12), file);
    sn_tensor_print(cx, sn_scalar(cx, 3), file);
    sn_tensor_print(cx, sn_arange(cx, SN_I32, 0), file);
    fclose(file);
    assert_string_equal(read_file(scratch("printed"))->text,
                        "f32 [2,12]\n[[0, 0.5, 1, ..., 4.5, 5, 5.5],\n [6, 6.5, 7, ..., 10.5, 11, "
                        "11.5]]\nf32 []\n3\ni32 [0]\n[]\n");
}

static double mean_of(sn_tensor *x)
{
    return sn_item(cx, sn_mean(cx, x, SN_ALL_AXES, false));
}

TEST(random_tensors_have_their_distributions_and_replay)
{
    uint64_t state = sn_random_state(cx);
    sn_tensor *x = sn_normal(cx, SN_DIMS(200001), 2), *y = sn_normal(cx, SN_DIMS(200001), 2);
    expect_near(mean_of(x), 0, 0.02);
    expect_near(mean_of(sn_mul(cx, x, x)), 4, 0.05);
    expect_near(mean_of(sn_pow(cx, x, sn_scalar(cx, 4))), 48, 1.5);
    expect_near(mean_of(sn_mul(cx, x, y)), 0, 0.04);
    expect_near(mean_of(sn_uniform(cx, SN_DIMS(100000), 1, 3)), 2, 0.01);
    expect(largest(sn_randint(cx, SN_DIMS(1000), 7)) == 6);
    sn_set_random_state(cx, state);
    expect_same(sn_normal(cx, SN_DIMS(200001), 2), x);
}

TEST(a_dictionary_keeps_its_order_and_checks_kinds)
{
    sn_dict *d = sn_dict_new(cx);
    for (int i = 0; i < 1000; i++)
        sn_dict_set_int(cx, d, sn_format(cx, "k.%d", i), i);
    sn_dict_set_text(cx, d, "k.5", "five");
    expect(sn_dict_count(d) == 1000 && sn_dict_real(cx, d, "k.999") == 999);
    assert_string_equal(sn_dict_name(sn_dict_under(cx, d, "k.9"), 1), "0");
    sn_dict_int(cx, d, "k.5");
    expect_error(SN_ERR_ARGUMENT, "\"k.5\" is text, but must be an integer");
    sn_dict_tensor(cx, d, "other");
    expect_error(SN_ERR_ARGUMENT, "\"other\" is missing");
}
