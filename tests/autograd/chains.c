/* Random chains of views and ops, against plain arrays of doubles and their central differences. */
#include "base/dims.h"
#include "base/hash.h"
#include "tests/support/test.h"

#define CHAINS 400
#define LINKS 8
#define NDIM 3
#define MAX_SIZE 4 /* of an axis of a chain's input */
#define STEP 1e-6

/* A value on both sides. The tensor is NULL while only the doubles are wanted. */
typedef struct value {
    sn_dims shape;
    double *at;
    sn_tensor *tensor;
} value;

/* A chain's random choices. A copy makes the same ones again. */
typedef struct dice {
    uint64_t chain;
    uint64_t draws;
} dice;

static int64_t roll(dice *d, int64_t limit)
{
    uint64_t bits = sn_hash(d->chain, d->draws);
    d->draws++;
    return (int64_t)(bits % (uint64_t)limit);
}

/* Arrays of three axes */

typedef struct place {
    int64_t at[NDIM];
} place;

static int64_t size_of(const value *x)
{
    return sn_product(x->shape, 0, NDIM);
}

static value zeros(sn_dims shape)
{
    value y = {.shape = shape};
    y.at = sn_array(cx, size_of(&y), sizeof(double));
    return y;
}

static sn_dims resized(sn_dims shape, int64_t axis, int64_t size)
{
    shape.at[axis] = size;
    return shape;
}

/* Of element i. */
static place place_of(const value *x, int64_t i)
{
    int64_t rows = x->shape.at[1];
    int64_t columns = x->shape.at[2];
    return (place){.at = {i / columns / rows, i / columns % rows, i % columns}};
}

static double element_at(const value *x, place p)
{
    return x->at[(p.at[0] * x->shape.at[1] + p.at[1]) * x->shape.at[2] + p.at[2]];
}

/* Element j of the line that runs through p along the axis. */
static double along(const value *x, place p, int64_t axis, int64_t j)
{
    p.at[axis] = j;
    return element_at(x, p);
}

/* Links. Each computes the doubles, and then the tensor if there is one. */

typedef struct link_args {
    int64_t axis;
    int64_t start; /* a position on the axis */
    int64_t step;  /* 1 or 2 */
} link_args;

typedef value link_fn(const value *x, link_args args);

static value transpose_neighbours(const value *x, link_args args)
{
    int64_t axis = args.axis % (NDIM - 1);
    sn_dims shape = resized(x->shape, axis, x->shape.at[axis + 1]);
    value y = zeros(resized(shape, axis + 1, x->shape.at[axis]));
    for (int64_t i = 0; i < size_of(&y); i++) {
        place to = place_of(&y, i);
        place from = to;
        from.at[axis] = to.at[axis + 1];
        from.at[axis + 1] = to.at[axis];
        y.at[i] = element_at(x, from);
    }
    if (x->tensor)
        y.tensor = sn_transpose(cx, x->tensor, axis, axis + 1);
    return y;
}

static value slice_to_the_end(const value *x, link_args args)
{
    int64_t count = sn_ceil_div(x->shape.at[args.axis] - args.start, args.step);
    value y = zeros(resized(x->shape, args.axis, count));
    for (int64_t i = 0; i < size_of(&y); i++) {
        place p = place_of(&y, i);
        y.at[i] = along(x, p, args.axis, args.start + p.at[args.axis] * args.step);
    }
    if (x->tensor)
        y.tensor = sn_slice(cx, x->tensor, args.axis, args.start, SN_END, args.step);
    return y;
}

static value expand_one_position(const value *x, link_args args)
{
    value y = zeros(resized(x->shape, args.axis, 3));
    for (int64_t i = 0; i < size_of(&y); i++)
        y.at[i] = along(x, place_of(&y, i), args.axis, args.start);
    if (x->tensor) {
        sn_tensor *one = sn_slice(cx, x->tensor, args.axis, args.start, args.start + 1, 1);
        y.tensor = sn_expand(cx, one, y.shape);
    }
    return y;
}

static value append_own_tail(const value *x, link_args args)
{
    int64_t length = x->shape.at[args.axis];
    value y = zeros(resized(x->shape, args.axis, 2 * length - args.start));
    for (int64_t i = 0; i < size_of(&y); i++) {
        place p = place_of(&y, i);
        int64_t j = p.at[args.axis];
        y.at[i] = along(x, p, args.axis, j < length ? j : j - length + args.start);
    }
    if (x->tensor) {
        sn_tensor *tail = sn_slice(cx, x->tensor, args.axis, args.start, SN_END, 1);
        y.tensor = sn_concat(cx, SN_TENSORS(x->tensor, tail), args.axis);
    }
    return y;
}

static value reshape_to_rotated_sizes(const value *x, link_args args)
{
    (void)args;
    value y = {.shape = SN_DIMS(x->shape.at[1], x->shape.at[2], x->shape.at[0]), .at = x->at};
    if (x->tensor)
        y.tensor = sn_reshape(cx, x->tensor, y.shape);
    return y;
}

/* Most ops use x twice, so that gradients meet. */

static value plus_own_tanh(const value *x, link_args args)
{
    (void)args;
    value y = zeros(x->shape);
    for (int64_t i = 0; i < size_of(&y); i++)
        y.at[i] = tanh(x->at[i]) + x->at[i];
    if (x->tensor)
        y.tensor = sn_add(cx, sn_tanh(cx, x->tensor), x->tensor);
    return y;
}

static value times_mean_sigmoid(const value *x, link_args args)
{
    int64_t length = x->shape.at[args.axis];
    value y = zeros(x->shape);
    for (int64_t i = 0; i < size_of(&y); i++) {
        place p = place_of(&y, i);
        double total = 0;
        for (int64_t j = 0; j < length; j++)
            total += 1 / (1 + exp(-along(x, p, args.axis, j)));
        y.at[i] = x->at[i] * total / (double)length;
    }
    if (x->tensor) {
        sn_tensor *mean = sn_mean(cx, sn_sigmoid(cx, x->tensor), SN_DIMS(args.axis), true);
        y.tensor = sn_mul(cx, x->tensor, mean);
    }
    return y;
}

static value half_of_cumsum(const value *x, link_args args)
{
    value y = zeros(x->shape);
    for (int64_t i = 0; i < size_of(&y); i++) {
        place p = place_of(&y, i);
        for (int64_t j = 0; j <= p.at[args.axis]; j++)
            y.at[i] += along(x, p, args.axis, j) / 2;
    }
    if (x->tensor)
        y.tensor = sn_scale(cx, sn_cumsum(cx, x->tensor, args.axis), 0.5);
    return y;
}

static value softmax_minus_input(const value *x, link_args args)
{
    value y = zeros(x->shape);
    for (int64_t i = 0; i < size_of(&y); i++) {
        place p = place_of(&y, i);
        double total = 0;
        for (int64_t j = 0; j < x->shape.at[args.axis]; j++)
            total += exp(along(x, p, args.axis, j) - x->at[i]);
        y.at[i] = 1 / total - x->at[i];
    }
    if (x->tensor)
        y.tensor = sn_sub(cx, sn_softmax(cx, x->tensor, args.axis), x->tensor);
    return y;
}

static value times_own_transpose(const value *x, link_args args)
{
    (void)args;
    int64_t rows = x->shape.at[1];
    int64_t depth = x->shape.at[2];
    value y = zeros(resized(x->shape, 2, rows));
    for (int64_t i = 0; i < size_of(&y); i++) {
        place left = place_of(&y, i);
        place right = {.at = {left.at[0], left.at[2], 0}};
        for (int64_t k = 0; k < depth; k++)
            y.at[i] += along(x, left, 2, k) * along(x, right, 2, k) / (double)depth;
    }
    if (x->tensor) {
        sn_tensor *product = sn_matmul(cx, x->tensor, sn_transpose(cx, x->tensor, 1, 2));
        y.tensor = sn_scale(cx, product, 1 / (double)depth);
    }
    return y;
}

static link_fn *const links[] = {
    transpose_neighbours,     slice_to_the_end,    expand_one_position, append_own_tail,
    reshape_to_rotated_sizes, plus_own_tanh,       times_mean_sigmoid,  half_of_cumsum,
    softmax_minus_input,      times_own_transpose,
};

/* Chains */

static value follow_chain(dice d, value x)
{
    for (int i = 0; i < LINKS; i++) {
        link_fn *next = links[roll(&d, SN_LENGTH(links))];
        link_args args;
        args.axis = roll(&d, NDIM);
        args.start = roll(&d, x.shape.at[args.axis]);
        args.step = 1 + roll(&d, 2);
        x = next(&x, args);
    }
    return x;
}

static double weighted_result(dice d, value x, const double *weights)
{
    value y = follow_chain(d, x);
    double total = 0;
    for (int64_t i = 0; i < size_of(&y); i++)
        total += y.at[i] * weights[i];
    return total;
}

static value central_differences(dice d, value x, const double *weights)
{
    value grad = zeros(x.shape);
    x.tensor = NULL;
    for (int64_t i = 0; i < size_of(&x); i++) {
        double centre = x.at[i];
        x.at[i] = centre + STEP;
        double above = weighted_result(d, x, weights);
        x.at[i] = centre - STEP;
        double below = weighted_result(d, x, weights);
        x.at[i] = centre;
        grad.at[i] = (above - below) / (2 * STEP);
    }
    return grad;
}

/* expect_close(), but a failure names the chain. */
static void expect_matches(dice d, const char *what, sn_tensor *actual, value expected,
                           double relative, double absolute)
{
    if (!has_shape(actual, expected.shape))
        FAIL("chain %" PRIu64 ": the %s has the wrong shape. %s", d.chain, what,
             sn_error_message(cx));
    double scale = largest(sn_tensor_new(cx, SN_F64, expected.shape, expected.at));
    expect(isfinite(scale));
    const double *values = values_of(actual);
    for (int64_t i = 0; i < size_of(&expected); i++)
        if (!is_near(values[i], expected.at[i], absolute + relative * scale))
            FAIL("chain %" PRIu64 ": element %" PRId64 " of the %s is %.9g, not %.9g", d.chain, i,
                 what, values[i], expected.at[i]);
}

static void check_chain(uint64_t chain)
{
    dice d = {.chain = chain};
    sn_dims shape = {.rank = NDIM};
    for (int axis = 0; axis < NDIM; axis++)
        shape.at[axis] = 1 + roll(&d, MAX_SIZE);
    sn_tensor *leaf = LEAF(sn_uniform(cx, shape, -1, 1));
    value x = {.shape = shape, .at = values_of(leaf), .tensor = leaf};
    value y = follow_chain(d, x);
    expect_matches(d, "result", y.tensor, y, 1e-5, 1e-6);

    sn_tensor *seed = sn_normal(cx, y.shape, 1);
    sn_backward(cx, y.tensor, &(sn_backward_opts){.seed = seed});
    value grad = central_differences(d, x, values_of(seed));
    expect_matches(d, "gradient", sn_tensor_grad(leaf), grad, 2e-5, 1e-5);
}

TEST(values_and_gradients_of_random_chains_match_the_reference)
{
    for (uint64_t chain = 0; chain < CHAINS; chain++) {
        sn_scope scope = sn_scope_open(cx);
        check_chain(chain);
        sn_scope_close(cx, scope);
    }
}
