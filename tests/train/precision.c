/* Multiplying in bf16. */
#include "base/context.h"

#include "tests/support/op_check.h"
#include "tests/support/runs.h"

static sn_tensor *rounded(sn_tensor *x)
{
    return sn_cast(cx, sn_cast(cx, sn_detach(cx, x), SN_BF16), SN_F32);
}

static sn_tensor *stored_by_columns(sn_tensor *x)
{
    return sn_transpose(cx, sn_clone(cx, sn_transpose(cx, x, 0, 1)), 0, 1);
}

static double distance(sn_tensor *a, sn_tensor *b)
{
    return sn_item(cx, sn_l2_norm(cx, sn_sub(cx, a, b), SN_ALL_AXES, false));
}

TEST_WITH_ALL_KERNELS(a_product_in_bf16_is_the_float32_product_of_its_rounded_operands)
{
    const int64_t row_counts[] = {1, 53, 1024};
    for (int i = 0; i < SN_LENGTH(row_counts); i++) {
        set_case_name("%" PRId64 " rows", row_counts[i]);
        sn_tensor *x = sn_require_grad(cx, sn_normal(cx, SN_DIMS(row_counts[i], 401), 1), true);
        sn_tensor *weight = sn_require_grad(cx, sn_normal(cx, SN_DIMS(19, 401), 1), true);
        sn_tensor *bias = sn_normal(cx, SN_DIMS(19), 1);
        sn_tensor *dy = sn_normal(cx, SN_DIMS(row_counts[i], 19), 1);
        cx->multiplies_in_bf16 = true;
        sn_tensor *y = sn_linear(cx, x, weight, bias, NULL);
        sn_backward(cx, y, &(sn_backward_opts){.seed = dy});
        cx->multiplies_in_bf16 = false;

        expect_close(y, sn_linear(cx, rounded(x), rounded(weight), bias, NULL), 1e-5, 0);
        expect_close(sn_tensor_grad(x), sn_matmul(cx, rounded(dy), rounded(weight)), 1e-5, 0);
        expect_close(sn_tensor_grad(weight),
                     sn_matmul(cx, sn_transpose(cx, rounded(dy), 0, 1), rounded(x)), 1e-5, 0);
        expect(distance(y, sn_linear(cx, x, weight, bias, NULL)) > 0.05);
    }
}

/* Pairs along k leave one over if k is odd, and a transposed operand is packed another way. */
TEST_WITH_ALL_KERNELS(a_product_in_bf16_holds_for_every_short_edge_and_layout)
{
    const struct {
        int64_t m, n, k;
    } sizes[] = {{1, 1, 1},    {2, 3, 2},     {5, 17, 3},   {7, 64, 17},  {8, 65, 32},
                 {11, 33, 33}, {49, 130, 47}, {17, 20, 31}, {97, 81, 64}, {99, 270, 771}};
    for (int i = 0; i < SN_LENGTH(sizes); i++) {
        set_case_name("k = %" PRId64, sizes[i].k);
        sn_tensor *a = sn_normal(cx, SN_DIMS(sizes[i].m, sizes[i].k), 1);
        sn_tensor *b = sn_normal(cx, SN_DIMS(sizes[i].k, sizes[i].n), 1);
        sn_tensor *expected = sn_matmul(cx, rounded(a), rounded(b));
        cx->multiplies_in_bf16 = true;
        sn_tensor *by_rows = sn_matmul(cx, a, b);
        sn_tensor *by_columns = sn_matmul(cx, stored_by_columns(a), stored_by_columns(b));
        cx->multiplies_in_bf16 = false;

        expect_close(by_rows, expected, 1e-5, 0);
        expect(distance(by_columns, by_rows) == 0);
        expect(distance(by_rows, sn_matmul(cx, a, b)) > 0);
    }
}

/* Edges are padded in scratch memory, which still holds the product before. */
TEST_WITH_ALL_KERNELS(a_nan_in_bf16_stays_a_nan_and_reaches_no_later_product)
{
    sn_tensor *a = sn_normal(cx, SN_DIMS(21, 45), 1);
    sn_tensor *b = sn_normal(cx, SN_DIMS(45, 19), 1);
    sn_tensor *expected = sn_matmul(cx, rounded(a), rounded(b));
    sn_tensor *nans = sn_full(cx, SN_DIMS(64, 64), NAN);
    cx->multiplies_in_bf16 = true;
    sn_tensor *spoiled = sn_matmul(cx, nans, nans);
    sn_tensor *by_rows = sn_matmul(cx, a, b);
    sn_matmul(cx, nans, nans);
    sn_tensor *by_columns = sn_matmul(cx, stored_by_columns(a), stored_by_columns(b));
    cx->multiplies_in_bf16 = false;

    expect(isnan(sn_item(cx, sn_sum(cx, spoiled, SN_ALL_AXES, false))));
    expect_close(by_rows, expected, 1e-5, 0);
    expect_close(by_columns, expected, 1e-5, 0);
}

#define TRAIN "train README.md --layers 2 --width 32 --seq 32 --batch 4 --steps 30 --quiet --json "

TEST(a_run_in_bf16_ends_near_the_one_in_float32_and_is_validated_in_float32)
{
    double plain = numeric_field(sennit(TRAIN "--val LICENSE --out @plain"), "val_loss");
    outcome result = sennit(TRAIN "--val LICENSE --out @run --precision bf16");
    expect(numeric_field(result, "val_loss") != plain);
    expect_near(numeric_field(result, "val_loss"), plain, 0.01);
    expect_near(numeric_field(result, "val_loss"),
                numeric_field(sennit("eval @run LICENSE --json"), "loss"), 1e-6);
}

TEST(a_run_in_bf16_has_the_same_bits_after_a_resume_on_other_threads_and_with_stored_activations)
{
    expect_exit(sennit(TRAIN "--out @whole --precision bf16 --threads 3"), 0);
    expect_exit(sennit(TRAIN "--out @run --precision bf16 --stop-after 11"), 0);
    expect_exit(sennit("train --out @run --resume --threads 1 --activations store"), 0);
    expect_text_is(field(sennit("inspect @run/last.ckpt --json"), "weights_crc32"),
                   field(sennit("inspect @whole/last.ckpt --json"), "weights_crc32"));
}

TEST(a_run_says_when_bf16_will_not_help)
{
    outcome result = sennit(TRAIN "--out @run --precision bf16 --kernels portable --dry-run");
    expect_text(result.err, "slower than f32");
}
