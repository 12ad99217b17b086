/* Runs one op on every instruction set and in every layout. Its values must match the reference's,
 * and its gradients the reference's central differences, which are taken in double. */
#include "tests/support/op_check.h"

#include "base/hash.h"

#define ALL_ELEMENTS_UP_TO 40 /* a larger input is moved in random directions instead */
#define DIRECTIONS 4
#define STEP 1e-6

typedef enum layout {
    CONTIGUOUS,
    TRANSPOSED,
    STRIDED,
    BROADCAST
} layout;
static const char *const layout_names[] = {"contiguous", "transposed", "strided", "broadcast"};

typedef struct trial {
    const op_case *op;
    int64_t count;
    array inputs[MOST_INPUTS], expected, seed;
    double slopes[MOST_INPUTS][ALL_ELEMENTS_UP_TO];
    const char *where;
} trial;

static int64_t size_of(sn_dims shape)
{
    int64_t size = 1;
    for (int64_t k = 0; k < shape.rank; k++)
        size *= shape.at[k];
    return size;
}

/* If `repeated`, it is constant along its first axis, so that a stride of 0 can stand for it. */
static array make_array(operand in, int64_t n, bool repeated, uint64_t key)
{
    for (int64_t k = 0; k < in.shape.rank; k++)
        in.shape.at[k] = in.shape.at[k] == N ? n : in.shape.at[k];
    int64_t size = size_of(in.shape),
            period = repeated && in.domain != VARIED && in.shape.rank && size
                         ? size / in.shape.at[0]
                         : size;
    array a = {in.shape, sn_array(cx, size, sizeof(double))};
    for (int64_t i = 0; i < size; i++) {
        int64_t j = i % sn_imax(period, 1),
                width = in.shape.rank ? sn_imax(in.shape.at[in.shape.rank - 1], 1) : 1;
        double u = sn_unit_interval(sn_hash(key, (uint64_t)j)),
               real = (float)(u < 0.5 ? 4 * u - 2.05 : 4 * u - 1.95);
        a.values[i] = in.domain <= VARIED                 ? real
                      : in.domain == POSITIVE             ? (float)(0.2 + 2 * u)
                      : in.domain == PADDING              ? j % width < width - 3 - 9 * (j / width)
                      : in.domain == HOLES                ? u > 0.3
                      : in.domain == TARGET && j % 5 == 4 ? SN_IGNORE
                                                          : floor(u * (double)in.limit);
    }
    if (in.domain == SURVIVORS) {
        sn_set_random_state(cx, 0);
        sn_set_training(cx, true);
        a.values = values_of(sn_dropout(cx, sn_full(cx, in.shape, 1), 0.25));
    }
    return a;
}

/* Fills in the expected values, and returns their sum weighted by the seed. */
static double evaluate(trial *t)
{
    sn_dims shape = t->expected.shape;
    int64_t index[SN_MAX_RANK] = {0};
    double total = 0;
    for (int64_t i = 0, size = size_of(shape); i < size; i++) {
        t->expected.values[i] = t->op->reference(t->inputs, index, shape.rank);
        total += t->expected.values[i] * t->seed.values[i];
        for (int64_t k = shape.rank - 1; k >= 0 && ++index[k] == shape.at[k]; k--)
            index[k] = 0;
    }
    return total;
}

static bool has_gradient(const trial *t, int64_t input)
{
    return !t->op->no_gradient && t->op->inputs[input].domain <= POSITIVE;
}

static int64_t direction_count(int64_t size)
{
    return size <= ALL_ELEMENTS_UP_TO ? size : DIRECTIONS;
}

static double direction(int64_t size, int64_t d, int64_t i)
{
    return size <= ALL_ELEMENTS_UP_TO
               ? i == d
               : 2 * sn_unit_interval(sn_hash((uint64_t)d + 99, (uint64_t)i)) - 1;
}

static void differentiate(trial *t, int64_t input)
{
    array *a = &t->inputs[input];
    int64_t size = size_of(a->shape);
    double *centre = a->values;
    a->values = sn_array(cx, size, sizeof(double));
    for (int64_t d = 0; d < direction_count(size); d++)
        for (int sign = -1; sign <= 1; sign += 2) {
            for (int64_t i = 0; i < size; i++)
                a->values[i] = centre[i] + sign * STEP * direction(size, d, i);
            t->slopes[input][d] += sign * evaluate(t) / (2 * STEP);
        }
    a->values = centre;
}

static sn_tensor *lay_out(sn_ctx *c, const array *a, sn_dtype dtype, layout how)
{
    sn_tensor *t = sn_cast(c, sn_tensor_new(c, SN_F64, a->shape, a->values), dtype);
    sn_dims reversed = a->shape;
    for (int64_t k = 0; k < reversed.rank; k++)
        reversed.at[k] = reversed.rank - 1 - k;
    if (how == TRANSPOSED)
        return sn_permute(c, sn_clone(c, sn_permute(c, t, reversed)), reversed);
    if (how == STRIDED)
        return sn_select(c, sn_stack(c, SN_TENSORS(t, t), -1), -1, 1);
    if (how == BROADCAST && a->shape.rank > 0)
        return sn_expand(c, sn_slice(c, t, 0, 0, 1, 1), a->shape);
    return t;
}

static void compare_values(const trial *t, sn_tensor *result)
{
    if (!has_shape(result, t->expected.shape))
        FAIL("%s: the result has the wrong shape. %s", t->where, sn_error_message(cx));
    const double *values = values_of(result);
    int64_t size = size_of(t->expected.shape);
    double squares = 0;
    for (int64_t i = 0; i < size; i++)
        squares += t->expected.values[i] * t->expected.values[i];
    for (int64_t i = 0; i < size; i++) {
        double expected = t->expected.values[i];
        if (!is_near(values[i], expected, 1e-5 * (fabs(expected) + sqrt(squares / (double)size))))
            FAIL("%s: element %" PRId64 " is %.9g, not %.9g", t->where, i, values[i], expected);
    }
}

static void compare_gradient(const trial *t, int64_t input, sn_tensor *grad)
{
    int64_t size = size_of(t->inputs[input].shape);
    expect(has_shape(grad, t->inputs[input].shape));
    const double *values = values_of(grad);
    double squares = 0;
    for (int64_t i = 0; i < size; i++)
        squares += values[i] * values[i];
    for (int64_t d = 0; d < direction_count(size); d++) {
        double slope = 0;
        for (int64_t i = 0; i < size; i++)
            slope += values[i] * direction(size, d, i);
        if (!is_near(slope, t->slopes[input][d], 2e-5 * sqrt(squares) + 1e-5))
            FAIL("%s: input %" PRId64 " has slope %.9g in direction %" PRId64 ", not %.9g",
                 t->where, input, slope, d, t->slopes[input][d]);
    }
}

static void run(trial *t, const char *kernels, layout how)
{
    t->where = sn_format(cx, "%s, %s", kernels, layout_names[how]);
    sn_ctx *outer = cx;
    cx = sn_ctx_new(&(sn_ctx_opts){.kernels = kernels, .threads = 1 + how % 2});
    sn_tensor *x[MOST_INPUTS] = {0};
    for (int64_t i = 0; i < t->count; i++) {
        domain d = t->op->inputs[i].domain;
        x[i] = lay_out(cx, &t->inputs[i], d <= POSITIVE || d == SURVIVORS ? SN_F32 : SN_I32,
                       d == VARIED && how == BROADCAST ? CONTIGUOUS : how);
        x[i] = has_gradient(t, i) ? LEAF(x[i]) : x[i];
    }
    sn_set_random_state(cx, 0);
    sn_set_training(cx, true);
    sn_tensor *result = t->op->run(x);
    compare_values(t, result);
    expect(sn_is_tracked(result) == !t->op->no_gradient);
    if (!t->op->no_gradient)
        sn_backward(cx, result, &(sn_backward_opts){.seed = lay_out(cx, &t->seed, SN_F32, how)});
    for (int64_t i = 0; i < t->count; i++)
        if (has_gradient(t, i))
            compare_gradient(t, i, sn_tensor_grad(x[i]));
    sn_scope_close(cx, 0);
    expect(sn_ctx_stat(cx, SN_STAT_LIVE_BYTES) == 0);
    sn_ctx_free(cx);
    cx = outer;
}

static void check_variant(const op_case *op, int64_t n, bool repeated)
{
    trial t = {.op = op};
    for (; t.count < MOST_INPUTS && op->inputs[t.count].domain; t.count++)
        t.inputs[t.count] = make_array(op->inputs[t.count], n, repeated, (uint64_t)t.count);
    t.seed = make_array((operand){ANY, op->result, 0}, n, repeated, 10);
    t.expected = make_array((operand){ANY, op->result, 0}, n, repeated, 11);
    for (int64_t i = 0; i < t.count; i++)
        if (has_gradient(&t, i))
            differentiate(&t, i);
    evaluate(&t);
    for (int k = 0; sn_kernels_available(k); k++)
        for (layout how = repeated ? BROADCAST : CONTIGUOUS;
             how <= (repeated ? BROADCAST : STRIDED); how++)
            run(&t, sn_kernels_available(k), how);
}

void check_op(void **op)
{
    const op_case *c = *op;
    check_variant(c, 3, false);
    check_variant(c, 0, false);
    check_variant(c, 3, true);
}
