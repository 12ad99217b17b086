/* Views, and the errors of shapes. */
#include "tests/support/test.h"

#include "base/hash.h"

static sn_tensor *counting(int64_t count)
{
    return sn_arange(cx, SN_F32, count);
}

TEST(views_share_their_storage)
{
    sn_tensor *x = SHAPED(counting(12), 3, 4);
    sn_tensor *column = sn_select(cx, sn_transpose(cx, x, 0, 1), 0, 1);
    sn_tensor *view = sn_slice(cx, column, 0, 0, SN_END, 2);
    expect_values(view, 1, 9);
    sn_assign(cx, view, sn_scalar(cx, -1));
    expect_values(x, 0, -1, 2, 3, 4, 5, 6, 7, 8, -1, 10, 11);
}

TEST(a_reshape_copies_only_when_no_strides_can_express_it)
{
    sn_tensor *x = SHAPED(counting(24), 2, 3, 4);
    sn_tensor *permuted = sn_permute(cx, x, SN_DIMS(2, 0, 1));
    sn_tensor *view = SHAPED(permuted, 2, 2, 1, 6);
    sn_tensor *copy = SHAPED(permuted, 8, 3);
    expect(sn_tensor_strides(view).at[0] == 2);
    expect(sn_tensor_strides(view).at[3] == 4);
    sn_assign(cx, x, sn_scalar(cx, 0));
    expect(largest(view) == 0);
    expect(largest(copy) == 23);
}

typedef enum view_kind {
    TRANSPOSE,
    SLICE,
    RESHAPE_FROM_FRONT,
    RESHAPE_FROM_BACK,
    VIEW_KINDS
} view_kind;

static sn_tensor *random_view(sn_tensor *x, uint64_t random)
{
    sn_dims shape = sn_tensor_shape(x);
    int64_t axis = (uint8_t)(random >> 8) % shape.rank;
    int64_t other_axis = (uint8_t)(random >> 16) % shape.rank;

    int64_t factor = sn_tensor_count(x) % 2 == 0 ? 2 : 1;
    if (sn_tensor_count(x) % 6 == 0 && axis == 0)
        factor = 6;
    int64_t last_size = shape.at[other_axis] % 5 == 0 ? 5 : 1;
    int64_t start = shape.at[axis] > 3 ? 1 : 0;
    int64_t step = 1 + other_axis % 2;

    switch ((view_kind)(random % VIEW_KINDS)) {
    case TRANSPOSE: return sn_transpose(cx, x, axis, other_axis);
    case SLICE: return sn_slice(cx, x, axis, start, SN_END, step);
    case RESHAPE_FROM_FRONT: return SHAPED(x, factor, 1, -1);
    default: return SHAPED(x, -1, factor, last_size);
    }
}

static sn_tensor *grad_of(sn_tensor *y, sn_tensor *x, sn_tensor *dy)
{
    sn_tensor *dx = NULL;
    sn_grad(cx, SN_TENSORS(y), SN_TENSORS(x), &dx, &(sn_grad_opts){.seeds = &dy});
    return dx;
}

TEST(random_chains_of_views_equal_the_same_chains_of_copies)
{
    for (uint64_t chain = 0; chain < 300; chain++) {
        sn_tensor *x = LEAF(NORMAL(4, 6, 5, 3));
        sn_tensor *view = x;
        sn_tensor *copy = x;
        for (uint64_t step = 0; step < 5; step++) {
            view = random_view(view, sn_hash(chain, step));
            copy = sn_clone(cx, random_view(copy, sn_hash(chain, step)));
        }
        sn_tensor *dy = sn_normal(cx, sn_tensor_shape(view), 1);
        sn_tensor *through_views = grad_of(view, x, dy);
        sn_tensor *through_copies = grad_of(copy, x, dy);
        expect_same(view, copy);
        expect_same(through_views, through_copies);
        sn_scope_close(cx, 0);
    }
}

TEST(slices_clamp_as_in_python)
{
    expect_values(sn_slice(cx, counting(5), 0, -2, 99, 1), 3, 4);
    expect_values(sn_slice(cx, counting(5), 0, -99, SN_END, INT64_MAX), 0);
    expect_shape(sn_slice(cx, counting(5), 0, 4, 2, 1), 0);
}

TEST(a_reshape_must_keep_the_number_of_elements)
{
    SHAPED(NORMAL(2, 3), 4, -1);
    expect_error(SN_ERR_SHAPE, "the 6 elements of [2,3] do not make [4,-1]");
}

TEST(a_permutation_must_name_each_axis_once)
{
    sn_permute(cx, NORMAL(2, 3), SN_DIMS(0, 0));
    expect_error(SN_ERR_SHAPE, "[0,0] does not name each axis of [2,3] once");
}

TEST(a_selected_index_must_exist)
{
    sn_select(cx, NORMAL(2, 3), 1, 3);
    expect_error(SN_ERR_RANGE, "axis 1 of [2,3] has no index 3");
}

TEST(a_sliced_axis_must_exist)
{
    sn_slice(cx, NORMAL(2, 3), 2, 0, 1, 1);
    expect_error(SN_ERR_SHAPE, "[2,3] has no axis 2");
}

TEST(equal_parts_must_make_up_their_axis)
{
    sn_tensor *parts[2];
    sn_split(cx, NORMAL(2, 3), 1, 2, NULL, parts);
    expect_error(SN_ERR_SHAPE, "2 equal parts do not make up axis 1");
}

TEST(operands_must_broadcast)
{
    sn_add(cx, NORMAL(2, 3), NORMAL(2));
    expect_error(SN_ERR_SHAPE, "add: [2,3] and [2] do not broadcast");
}

TEST(concatenated_parts_must_agree_on_the_other_axes)
{
    sn_concat(cx, SN_TENSORS(NORMAL(2, 3), NORMAL(3, 3)), 1);
    expect_error(SN_ERR_SHAPE, "part 1 is [3,3], but part 0 is [2,3]");
}

TEST(even_an_empty_tensor_cannot_have_huge_axes)
{
    sn_zeros(cx, SN_DIMS(0, 1LL << 40, 1LL << 40));
    expect_error(SN_ERR_SHAPE, "more than 2^48 elements");
}
