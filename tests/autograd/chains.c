/* Random chains of views and ops, against plain arrays of doubles and their central differences. */
#include "base/hash.h"
#include "tests/support/test.h"

#define CHAINS 400
#define LINKS 8

/* A value on both sides. The tensor is NULL while only the doubles are wanted. */
typedef struct value {
    sn_dims shape;
    double *at;
    sn_tensor *tensor;
} value;

static uint64_t chain, draws;

static int64_t below(int64_t limit)
{
    return (int64_t)(sn_hash(chain, draws++) % (uint64_t)limit);
}

static int64_t size_from(sn_dims shape, int64_t axis)
{
    return axis < shape.rank ? shape.at[axis] * size_from(shape, axis + 1) : 1;
}

static value blank(sn_dims shape)
{
    return (value){shape, sn_array(cx, size_from(shape, 0), sizeof(double)), NULL};
}

/* An axis as seen from element i of y: the place along it, and x's element j of the same line. */
#define PLACE(i) ((i) / inner % y.shape.at[axis])
#define LINE(i, j) x.at[((i) / inner / y.shape.at[axis] * length + (j)) * inner + (i) % inner]
#define EACH for (int64_t i = 0, count = size_from(y.shape, 0); i < count; i++)
#define RESULT(expression) (y.tensor = x.tensor ? (expression) : NULL, y)

static value swap_with_next(value x, int64_t axis)
{
    int64_t length = x.shape.at[axis], next = x.shape.at[axis + 1],
            inner = size_from(x.shape, axis + 2);
    value y = blank(x.shape);
    y.shape.at[axis] = next;
    y.shape.at[axis + 1] = length;
    EACH y.at[i] = x.at[((i / inner / length / next * length + i / inner % length) * next +
                         i / inner / length % next) *
                            inner +
                        i % inner];
    return RESULT(sn_transpose(cx, x.tensor, axis, axis + 1));
}

static sn_dims resized(sn_dims shape, int64_t axis, int64_t size)
{
    shape.at[axis] = size;
    return shape;
}

static value view(value x)
{
    int64_t axis = below(3), length = x.shape.at[axis], inner = size_from(x.shape, axis + 1);
    int64_t start = below(length), step = 1 + below(2);
    value y = x;
    switch (below(5)) {
    case 0: return swap_with_next(x, axis % 2);
    case 1:
        y = blank(resized(x.shape, axis, sn_ceil_div(length - start, step)));
        EACH y.at[i] = LINE(i, start + PLACE(i) * step);
        return RESULT(sn_slice(cx, x.tensor, axis, start, SN_END, step));
    case 2:
        y = blank(resized(x.shape, axis, 3));
        EACH y.at[i] = LINE(i, start);
        return RESULT(sn_expand(cx, sn_slice(cx, x.tensor, axis, start, start + 1, 1), y.shape));
    case 3:
        y = blank(resized(x.shape, axis, 2 * length - start));
        EACH y.at[i] = LINE(i, PLACE(i) < length ? PLACE(i) : PLACE(i) - length + start);
        return RESULT(sn_concat(
            cx, SN_TENSORS(x.tensor, sn_slice(cx, x.tensor, axis, start, SN_END, 1)), axis));
    default:
        y.shape = SN_DIMS(x.shape.at[1], x.shape.at[2], x.shape.at[0]);
        return RESULT(sn_reshape(cx, x.tensor, y.shape));
    }
}

static value times_own_transpose(value x)
{
    int64_t rows = x.shape.at[1], depth = x.shape.at[2];
    value y = blank(resized(x.shape, 2, rows));
    EACH for (int64_t k = 0; k < depth; k++) y.at[i] +=
        x.at[i / rows * depth + k] * x.at[(i / rows / rows * rows + i % rows) * depth + k] /
        (double)depth;
    return RESULT(
        sn_scale(cx, sn_matmul(cx, x.tensor, sn_transpose(cx, x.tensor, 1, 2)), 1 / (double)depth));
}

/* Several of these use x twice, so that gradients meet. */
static value op(value x)
{
    int64_t axis = below(3), length = x.shape.at[axis], inner = size_from(x.shape, axis + 1);
    value y = blank(x.shape);
    switch (below(5)) {
    case 0:
        EACH y.at[i] = tanh(x.at[i]) + x.at[i];
        return RESULT(sn_add(cx, sn_tanh(cx, x.tensor), x.tensor));
    case 1:
        EACH for (int64_t j = 0; j < length; j++) y.at[i] +=
            x.at[i] / (1 + exp(-LINE(i, j))) / (double)length;
        return RESULT(
            sn_mul(cx, x.tensor, sn_mean(cx, sn_sigmoid(cx, x.tensor), SN_DIMS(axis), true)));
    case 2:
        EACH for (int64_t j = 0; j <= PLACE(i); j++) y.at[i] += LINE(i, j) / 2;
        return RESULT(sn_scale(cx, sn_cumsum(cx, x.tensor, axis), 0.5));
    case 3:
        EACH for (int64_t j = 0; j < length; j++) y.at[i] += exp(LINE(i, j) - x.at[i]);
        EACH y.at[i] = 1 / y.at[i] - x.at[i];
        return RESULT(sn_sub(cx, sn_softmax(cx, x.tensor, axis), x.tensor));
    default: return times_own_transpose(x);
    }
}

static value follow(value x)
{
    draws = 10;
    for (int link = 0; link < LINKS; link++)
        x = below(2) ? view(x) : op(x);
    return x;
}

static double weighted(value y, const double *weights)
{
    double total = 0;
    EACH total += y.at[i] * weights[i];
    return total;
}

TEST(values_and_gradients_of_random_chains_match_the_reference)
{
    sn_scope scope = sn_scope_open(cx);
    for (chain = 0; chain < CHAINS; chain++, sn_scope_close(cx, scope)) {
        draws = 0;
        sn_dims shape = {3, {0}};
        for (int axis = 0; axis < 3; axis++)
            shape.at[axis] = 1 + below(4);
        sn_tensor *leaf = LEAF(sn_uniform(cx, shape, -1, 1));
        value x = {shape, values_of(leaf), leaf}, y = follow(x), slopes = blank(shape);
        expect_close(y.tensor, sn_tensor_new(cx, SN_F64, y.shape, y.at), 1e-5, 1e-6);

        sn_tensor *seed = sn_normal(cx, y.shape, 1);
        const double *weights = values_of(seed);
        sn_backward(cx, y.tensor, &(sn_backward_opts){.seed = seed});
        x.tensor = NULL;
        for (int64_t i = 0; i < size_from(shape, 0); i++)
            for (int sign = -1; sign <= 1; sign += 2) {
                double kept = x.at[i];
                x.at[i] += sign * 1e-6;
                slopes.at[i] += sign * weighted(follow(x), weights) / 2e-6;
                x.at[i] = kept;
            }
        expect_close(sn_tensor_grad(leaf), sn_tensor_new(cx, SN_F64, shape, slopes.at), 2e-5, 1e-5);
    }
}
