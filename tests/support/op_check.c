/* Runs one op on every instruction set and in every layout. Its values must match the reference's,
 * and its gradients the reference's central differences, which are taken in double. */
#include "tests/support/op_check.h"

#include "base/dims.h"
#include "base/hash.h"
#include "base/strings.h"

/* An input of up to this many elements is moved along each in turn, and a larger one in a few
 * random directions. */
#define MAX_DIRECTIONS 40
#define RANDOM_DIRECTIONS 4
#define STEP 1e-6

/* Keys of the random numbers. An input's key is its place among the inputs. */
#define SEED_KEY 10
#define FIRST_DIRECTION_KEY 99

#define USUAL_N 3

typedef enum layout {
    CONTIGUOUS,
    TRANSPOSED,
    STRIDED,
    BROADCAST
} layout;

typedef struct arrangement {
    const char *name;
    layout layout;
    int64_t threads;
} arrangement;

/* For any values, and for values that repeat along the first axis. */
static const arrangement general_arrangements[] = {
    {.name = "contiguous", .layout = CONTIGUOUS, .threads = 1},
    {.name = "transposed", .layout = TRANSPOSED, .threads = 2},
    {.name = "strided", .layout = STRIDED, .threads = 1},
};
static const arrangement broadcast = {.name = "broadcast", .layout = BROADCAST, .threads = 2};

/* One set of inputs for an op, and all that the reference makes of it. */
typedef struct trial {
    const op_case *op;
    int64_t n;     /* the size that N stands for */
    bool repeated; /* arrays are constant along their first axis, so a stride of 0 can serve */

    int64_t input_count;
    array inputs[MAX_OP_INPUTS];
    array seed; /* the gradient of the result */
    array expected;
    double derivatives[MAX_OP_INPUTS][MAX_DIRECTIONS]; /* of sum(expected seed), by direction */
    const char *where;                                 /* for a failure's message */
} trial;

static int64_t size_of(sn_dims shape)
{
    return sn_product(shape, 0, shape.rank);
}

static bool is_differentiable(domain kind)
{
    return kind == ANY || kind == VARIED || kind == POSITIVE;
}

static bool has_gradient(const trial *t, int64_t input)
{
    return !t->op->no_gradient && is_differentiable(t->op->inputs[input].domain);
}

/* Inputs */

static array zero_array(const trial *t, sn_dims shape)
{
    for (int64_t axis = 0; axis < shape.rank; axis++)
        if (shape.at[axis] == N)
            shape.at[axis] = t->n;
    return (array){.shape = shape, .values = sn_array(cx, size_of(shape), sizeof(double))};
}

/* In [-2.05, -0.05) or [0.05, 2.05), from u in [0, 1). */
static double away_from_zero(double u)
{
    return (float)(u < 0.5 ? 4 * u - 2.05 : 4 * u - 1.95);
}

/* The first row ends in 3 zeros, and each later one in 9 more. */
static double padding_mask_at(sn_dims shape, int64_t i)
{
    int64_t width = shape.at[shape.rank - 1];
    int64_t padding = 3 + 9 * (i / width);
    return i % width < width - padding ? 1 : 0;
}

static double draw_element(operand input, sn_dims shape, uint64_t key, int64_t i)
{
    double u = sn_unit_interval(sn_hash(key, (uint64_t)i));
    double id = floor(u * (double)input.limit);
    switch (input.domain) {
    case POSITIVE: return (float)(0.2 + 2 * u);
    case INDEX: return id;
    case TARGET: return i % 5 == 4 ? SN_IGNORE : id;
    case PADDING: return padding_mask_at(shape, i);
    case HOLES: return u > 0.3 ? 1 : 0;
    default: return away_from_zero(u);
    }
}

/* The reference and the op both start from here, and so draw the same masks. */
static void reset_dropout(void)
{
    sn_set_random_state(cx, 0);
    sn_set_training(cx, true);
}

static array draw_array(const trial *t, operand input, uint64_t key)
{
    array a = zero_array(t, input.shape);
    if (input.domain == SURVIVORS) {
        reset_dropout();
        a.values = values_of(sn_dropout(cx, sn_full(cx, a.shape, 1), SURVIVOR_RATE));
        return a;
    }
    int64_t size = size_of(a.shape);
    int64_t period = size;
    if (t->repeated && input.domain != VARIED)
        period = sn_product(a.shape, 1, a.shape.rank);
    for (int64_t i = 0; i < size; i++)
        a.values[i] = draw_element(input, a.shape, key, i % period);
    return a;
}

/* The reference */

static void next_index(sn_dims shape, int64_t *index)
{
    for (int64_t axis = shape.rank - 1; axis >= 0; axis--) {
        index[axis]++;
        if (index[axis] < shape.at[axis])
            return;
        index[axis] = 0;
    }
}

/* Fills in the expected values, and returns their sum weighted by the seed. */
static double evaluate(trial *t)
{
    sn_dims shape = t->expected.shape;
    int64_t size = size_of(shape);
    int64_t index[SN_MAX_RANK] = {0};
    double total = 0;
    for (int64_t i = 0; i < size; i++) {
        t->expected.values[i] = t->op->reference(t->inputs, index, shape.rank);
        total += t->expected.values[i] * t->seed.values[i];
        next_index(shape, index);
    }
    return total;
}

static int64_t direction_count(int64_t size)
{
    return size <= MAX_DIRECTIONS ? size : RANDOM_DIRECTIONS;
}

/* Element i of a direction in which an input of this size is moved. */
static double direction_at(int64_t size, int64_t direction, int64_t i)
{
    if (size <= MAX_DIRECTIONS)
        return i == direction ? 1 : 0;
    uint64_t key = FIRST_DIRECTION_KEY + (uint64_t)direction;
    return 2 * sn_unit_interval(sn_hash(key, (uint64_t)i)) - 1;
}

/* evaluate(), with one input at `centre` plus a step in a direction. */
static double evaluate_moved(trial *t, array *input, const double *centre, int64_t direction,
                             double step)
{
    int64_t size = size_of(input->shape);
    for (int64_t i = 0; i < size; i++)
        input->values[i] = centre[i] + step * direction_at(size, direction, i);
    return evaluate(t);
}

static void differentiate(trial *t, int64_t input)
{
    array *moved = &t->inputs[input];
    int64_t size = size_of(moved->shape);
    double *centre = moved->values;
    moved->values = sn_array(cx, size, sizeof(double));
    for (int64_t direction = 0; direction < direction_count(size); direction++) {
        double below = evaluate_moved(t, moved, centre, direction, -STEP);
        double above = evaluate_moved(t, moved, centre, direction, STEP);
        t->derivatives[input][direction] = (above - below) / (2 * STEP);
    }
    moved->values = centre;
}

static trial prepare_trial(const op_case *op, int64_t n, bool repeated)
{
    trial t = {.op = op, .n = n, .repeated = repeated};
    for (int64_t i = 0; i < MAX_OP_INPUTS && op->inputs[i].domain != UNUSED; i++) {
        t.inputs[i] = draw_array(&t, op->inputs[i], (uint64_t)i);
        t.input_count++;
    }
    t.seed = draw_array(&t, (operand){.domain = ANY, .shape = op->result}, SEED_KEY);
    t.expected = zero_array(&t, op->result);
    for (int64_t i = 0; i < t.input_count; i++)
        if (has_gradient(&t, i))
            differentiate(&t, i);
    evaluate(&t);
    return t;
}

/* The op */

/* The same values, with the first axis the fastest in memory. */
static sn_tensor *column_major(sn_tensor *t)
{
    sn_dims reversed = sn_tensor_shape(t);
    for (int64_t axis = 0; axis < reversed.rank; axis++)
        reversed.at[axis] = reversed.rank - 1 - axis;
    sn_tensor *copy = sn_clone(cx, sn_permute(cx, t, reversed));
    return sn_permute(cx, copy, reversed);
}

static sn_tensor *lay_out(const array *a, sn_dtype dtype, layout how)
{
    sn_tensor *t = sn_cast(cx, sn_tensor_new(cx, SN_F64, a->shape, a->values), dtype);
    if (how == TRANSPOSED)
        return column_major(t);
    if (how == STRIDED)
        return sn_select(cx, sn_stack(cx, SN_TENSORS(t, t), -1), -1, 1);
    if (how == BROADCAST && a->shape.rank > 0)
        return sn_expand(cx, sn_slice(cx, t, 0, 0, 1, 1), a->shape);
    return t;
}

static sn_tensor *make_input(const trial *t, int64_t input, layout how)
{
    domain kind = t->op->inputs[input].domain;
    bool is_real = is_differentiable(kind) || kind == SURVIVORS;
    if (kind == VARIED && how == BROADCAST)
        how = CONTIGUOUS;
    sn_tensor *x = lay_out(&t->inputs[input], is_real ? SN_F32 : SN_I32, how);
    return has_gradient(t, input) ? LEAF(x) : x;
}

static double sum_of_squares(const double *values, int64_t size)
{
    double squares = 0;
    for (int64_t i = 0; i < size; i++)
        squares += values[i] * values[i];
    return squares;
}

static void compare_values(const trial *t, sn_tensor *result)
{
    if (!has_shape(result, t->expected.shape))
        FAIL("%s: the result has the wrong shape. %s", t->where, sn_error_message(cx));
    const double *values = values_of(result);
    int64_t size = size_of(t->expected.shape);
    double rms = sqrt(sum_of_squares(t->expected.values, size) / (double)size);
    for (int64_t i = 0; i < size; i++) {
        double expected = t->expected.values[i];
        if (!is_near(values[i], expected, 1e-5 * (fabs(expected) + rms)))
            FAIL("%s: element %" PRId64 " is %.9g, not %.9g", t->where, i, values[i], expected);
    }
}

static void compare_gradient(const trial *t, int64_t input, sn_tensor *grad)
{
    if (!has_shape(grad, t->inputs[input].shape))
        FAIL("%s: the gradient of input %" PRId64 " has the wrong shape. %s", t->where, input,
             sn_error_message(cx));
    const double *values = values_of(grad);
    int64_t size = size_of(t->inputs[input].shape);
    double tolerance = 2e-5 * sqrt(sum_of_squares(values, size)) + 1e-5;
    for (int64_t direction = 0; direction < direction_count(size); direction++) {
        double derivative = 0;
        for (int64_t i = 0; i < size; i++)
            derivative += values[i] * direction_at(size, direction, i);
        double expected = t->derivatives[input][direction];
        if (!is_near(derivative, expected, tolerance))
            FAIL("%s: input %" PRId64 " has derivative %.9g in direction %" PRId64 ", not %.9g",
                 t->where, input, derivative, direction, expected);
    }
}

static void run_and_compare(const trial *t, layout how)
{
    sn_tensor *x[MAX_OP_INPUTS] = {0};
    for (int64_t i = 0; i < t->input_count; i++)
        x[i] = make_input(t, i, how);
    reset_dropout();
    sn_tensor *result = t->op->run(x);
    compare_values(t, result);
    expect(sn_is_tracked(result) == !t->op->no_gradient);
    if (t->op->no_gradient)
        return;

    sn_backward(cx, result, &(sn_backward_opts){.seed = lay_out(&t->seed, SN_F32, how)});
    for (int64_t i = 0; i < t->input_count; i++)
        if (has_gradient(t, i))
            compare_gradient(t, i, sn_tensor_grad(x[i]));
}

/* Each run has a context of its own, since the test's context holds the trial's arrays. */
static void run_with_all_kernels(trial *t, const arrangement *how)
{
    sn_ctx *test_context = cx;
    for (int table = 0; sn_kernels_available(table); table++) {
        const char *kernels = sn_kernels_available(table);
        t->where = sn_format(cx, "%s, %s, N = %" PRId64, kernels, how->name, t->n);
        cx = sn_ctx_new(&(sn_ctx_opts){.kernels = kernels, .threads = how->threads});
        run_and_compare(t, how->layout);
        sn_scope_close(cx, 0);
        expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) == 0);
        sn_ctx_free(cx);
        cx = test_context;
    }
}

void check_op(void **state)
{
    const op_case *op = *state;
    trial usual = prepare_trial(op, USUAL_N, false);
    trial empty = prepare_trial(op, 0, false);
    trial repeated = prepare_trial(op, USUAL_N, true);
    for (int64_t i = 0; i < SN_LENGTH(general_arrangements); i++) {
        run_with_all_kernels(&usual, &general_arrangements[i]);
        run_with_all_kernels(&empty, &general_arrangements[i]);
    }
    run_with_all_kernels(&repeated, &broadcast);
}

/* Any test, on every table of kernels */

#define MAX_KERNELS_TESTS 64 /* in one program */

typedef struct kernels_test {
    char name[128];
    const char *kernels;
    void (*body)(void);
} kernels_test;

static void run_kernels_test(void **state)
{
    const kernels_test *test = *state;
    restart((sn_ctx_opts){.kernels = test->kernels});
    test->body();
}

void register_with_all_kernels(const char *sentence, void (*body)(void))
{
    static kernels_test tests[MAX_KERNELS_TESTS];
    static int count;
    for (int table = 0; sn_kernels_available(table); table++) {
        if (count == MAX_KERNELS_TESTS)
            abort();
        kernels_test *test = &tests[count];
        count++;
        test->kernels = sn_kernels_available(table);
        test->body = body;
        sn_print(test->name, sizeof test->name, "%s_on_%s", sentence, test->kernels);
        register_test(test->name, run_kernels_test, test);
    }
}
