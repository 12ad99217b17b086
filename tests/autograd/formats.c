/* Weights in 16 bits and in quantised blocks: their bytes, and the ops that read them. */
#include "tests/support/op_check.h"

#include "tensor/tensor.h"

#define FIXTURE "tests/fixtures/blocks/blocks.safetensors"
#define FIXTURE_WEIGHTS 2304 /* for each dtype */
#define SUPERBLOCK 256
#define TOLERANCE 2e-6
#define SIXTEEN_BITS                                                            \
    0x1p-15 /* to which x86 rounds one row of activations for quantised weights \
             */

static const sn_dtype formats[] = {SN_F32,  SN_F16,  SN_BF16, SN_Q8_0, SN_Q4_0,
                                   SN_Q5_0, SN_Q4_K, SN_Q5_K, SN_Q6_K};

static sn_tensor *fixture(const char *name)
{
    return sn_dict_tensor(cx, sn_safetensors_read(cx, FIXTURE), name);
}

TEST(q8_0_and_q4_0_blocks_are_those_of_the_gguf_package)
{
    const sn_dtype encoded[] = {SN_Q8_0, SN_Q4_0};
    for (int i = 0; i < SN_LENGTH(encoded); i++) {
        set_case_name("%s", sn_dtype_name(encoded[i]));
        const sn_tensor *ours = sn_cast(cx, fixture("source"), encoded[i]);
        const sn_tensor *theirs = fixture(sn_dtype_name(encoded[i]));
        expect(sn_bytes_of(ours) == sn_bytes_of(theirs));
        expect(memcmp(ours->data, theirs->data, (size_t)sn_bytes_of(theirs)) == 0);
    }
}

typedef struct matrix {
    sn_tensor *held;
    sn_tensor *decoded; /* f32; by the gguf package, if it is quantised */
} matrix;

/* A quantised one is made of the fixture's blocks, in a scrambled order. */
static matrix random_matrix(sn_dtype dtype, int64_t rows, int64_t columns)
{
    if (!sn_is_quantised(dtype)) {
        sn_tensor *held = sn_cast(cx, NORMAL(rows, columns), dtype);
        sn_tensor *decoded = sn_empty(cx, SN_F32, held->shape);
        for (int64_t i = 0; i < rows * columns; i++)
            sn_floats(decoded)[i] = (float)sn_load(dtype, held->data, i);
        return (matrix){.held = held, .decoded = decoded};
    }
    const char *bytes = fixture(sn_format(cx, "%s.bytes", sn_dtype_name(dtype)))->data;
    const float *values = fixture(sn_format(cx, "%s.values", sn_dtype_name(dtype)))->data;
    matrix made = {.held = sn_empty(cx, dtype, SN_DIMS(rows, columns)),
                   .decoded = sn_empty(cx, SN_F32, SN_DIMS(rows, columns))};
    int64_t length = sn_block_length(dtype);
    int64_t size = sn_dtype_bytes(dtype, length);
    for (int64_t i = 0; i < rows * columns / length; i++) {
        int64_t chosen = (i + i / 7 + i / 23) % (FIXTURE_WEIGHTS / length);
        memcpy((char *)made.held->data + i * size, bytes + chosen * size, (size_t)size);
        memcpy(sn_floats(made.decoded) + i * length, values + chosen * length,
               (size_t)length * sizeof(float));
    }
    return made;
}

/* a b', summed in doubles. a: [m, k]. b: [n, k] */
static sn_tensor *product_in_doubles(sn_tensor *a, sn_tensor *b)
{
    int64_t m = a->shape.at[0];
    int64_t n = b->shape.at[0];
    int64_t k = a->shape.at[1];
    const double *left = values_of(a);
    const double *right = values_of(b);
    sn_tensor *c = sn_empty(cx, SN_F32, SN_DIMS(m, n));
    for (int64_t i = 0; i < m; i++) {
        for (int64_t j = 0; j < n; j++) {
            double sum = 0;
            for (int64_t at = 0; at < k; at++)
                sum += left[i * k + at] * right[j * k + at];
            sn_floats(c)[i * n + j] = (float)sum;
        }
    }
    expect(largest(c) > 0);
    return c;
}

/* Longer than one block of the product's depth. Only 16 bits can end within a vector. */
static int64_t columns_for(sn_dtype dtype)
{
    if (sn_block_length(dtype) == SUPERBLOCK)
        return (int64_t)4 * SUPERBLOCK;
    return sn_is_quantised(dtype) ? 864 : 813;
}

TEST_WITH_ALL_KERNELS(a_linear_layer_and_its_input_gradient_match_doubles)
{
    for (int i = 0; i < SN_LENGTH(formats); i++) {
        set_case_name("%s", sn_dtype_name(formats[i]));
        matrix w = random_matrix(formats[i], 403, columns_for(formats[i]));
        sn_tensor *x = LEAF(NORMAL(13, columns_for(formats[i])));
        sn_tensor *y = sn_linear(cx, x, w.held, NULL, NULL);
        expect_close(y, product_in_doubles(x, w.decoded), TOLERANCE, 0);

        sn_tensor *dy = NORMAL(13, 403);
        sn_backward(cx, TOTAL(sn_mul(cx, y, dy)), NULL);
        sn_tensor *dx = product_in_doubles(dy, sn_transpose(cx, w.decoded, 0, 1));
        expect_close(sn_tensor_grad(x), dx, TOLERANCE, 0);
    }
}

TEST_WITH_ALL_KERNELS(the_products_of_decoding_match_doubles)
{
    const int64_t row_counts[] = {1, 2, 12};
    for (int i = 0; i < SN_LENGTH(formats); i++) {
        for (int j = 0; j < 2 * SN_LENGTH(row_counts); j++) {
            int64_t rows = row_counts[j / 2];
            int64_t columns = j % 2 ? columns_for(formats[i]) : SUPERBLOCK;
            set_case_name("%s, %" PRId64 " x %" PRId64, sn_dtype_name(formats[i]), rows, columns);
            matrix w = random_matrix(formats[i], 37, columns);
            sn_tensor *x = NORMAL(rows, columns);
            sn_tensor *bias = NORMAL(37);
            cx->decoding = true;
            sn_tensor *y = sn_linear(cx, x, w.held, bias, NULL);
            cx->decoding = false;
            bool rounds_x = rows == 1 && sn_is_quantised(formats[i]);
            expect_close(y, sn_add(cx, product_in_doubles(x, w.decoded), bias),
                         rounds_x ? SIXTEEN_BITS : TOLERANCE, 0);
        }
    }
}

TEST_WITH_ALL_KERNELS(decoding_does_not_hide_an_activation_that_is_not_finite)
{
    const float strays[] = {NAN, INFINITY};
    for (int i = 0; i < SN_LENGTH(strays); i++) {
        sn_tensor *x = NORMAL(1, SUPERBLOCK);
        sn_floats(x)[40] = strays[i];
        cx->decoding = true;
        sn_tensor *y = sn_linear(cx, x, random_matrix(SN_Q8_0, 1, SUPERBLOCK).held, NULL, NULL);
        cx->decoding = false;
        expect(!isfinite(sn_item(cx, y)));
    }
}

TEST_WITH_ALL_KERNELS(the_embedding_gives_the_decoded_rows)
{
    for (int i = 0; i < SN_LENGTH(formats); i++) {
        set_case_name("%s", sn_dtype_name(formats[i]));
        matrix table = random_matrix(formats[i], 9, columns_for(formats[i]));
        sn_tensor *ids = IDS(8, 0, 3, 3);
        expect_close(sn_embedding(cx, table.held, ids), sn_embedding(cx, table.decoded, ids), 1e-7,
                     0);
    }
}

TEST_WITH_ALL_KERNELS(the_head_scores_as_the_decoded_matrix_does)
{
    for (int i = 0; i < SN_LENGTH(formats); i++) {
        set_case_name("%s", sn_dtype_name(formats[i]));
        matrix head = random_matrix(formats[i], 50, SUPERBLOCK);
        sn_tensor *x = LEAF(sn_scale(cx, NORMAL(4, SUPERBLOCK), 0.02));
        sn_tensor *copy = LEAF(sn_clone(cx, sn_detach(cx, x)));
        sn_tensor *targets = IDS(49, 0, SN_IGNORE, 7);
        sn_tensor *fused = sn_head_loss(cx, x, head.held, NULL, targets, NULL);
        sn_tensor *logits = sn_linear(cx, copy, head.decoded, NULL, NULL);
        sn_tensor *plain = sn_cross_entropy(cx, logits, targets, NULL);
        expect_close(fused, plain, 1e-5, 0);

        sn_backward(cx, sn_add(cx, fused, plain), NULL);
        expect(largest(sn_tensor_grad(x)) > 0);
        expect_close(sn_tensor_grad(x), sn_tensor_grad(copy), 1e-5, 0);
    }
}

TEST(a_row_that_is_no_whole_number_of_blocks_is_not_quantised)
{
    sn_cast(cx, NORMAL(2, 48), SN_Q8_0);
    expect_error(SN_ERR_SHAPE, "32");
}

TEST(a_quantised_tensor_has_no_views)
{
    sn_transpose(cx, sn_cast(cx, NORMAL(2, 64), SN_Q4_0), 0, 1);
    expect_error(SN_ERR_SHAPE, "cast it to f32 first");
}
