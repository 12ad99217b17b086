/* sn_gradcheck(): the backward pass against finite differences. Both find the gradient of one
 * number, the sum of the function's result weighted by a fixed random tensor. */
#include "autograd/graph.h"

#include <float.h>
#include <math.h>

#define DEFAULT_STEP 0.01
#define DEFAULT_TOLERANCE 0.002
#define ROUNDING_ERROR                                                        \
    (4 * FLT_EPSILON) /* allowed in the weighted sum, relative to `magnitude` \
                       */

typedef struct gradcheck {
    sn_function *function;
    void *state;
    sn_mode mode; /* of every call, so that all draw the same random numbers */
    double step;
    double tolerance;

    sn_tensor **inputs; /* the caller's, with a copy in place of each tracked one */
    sn_tensor *weights; /* shaped like the result */
    double magnitude;   /* the norm of the latest weighted result, which sets the rounding noise */
} gradcheck;

static double weighted_sum(sn_ctx *cx, gradcheck *check)
{
    sn_scope scope = sn_scope_open(cx);
    cx->mode = check->mode;
    sn_tensor *result = sn_packed(cx, check->function(cx, check->state, check->inputs));
    double total = 0;
    double squares = 0;
    if (SN_SHAPED(cx, "gradcheck", result, SN_F32, check->weights->shape)) {
        for (int64_t i = 0; i < sn_tensor_count(result); i++) {
            double term = (double)sn_floats(result)[i] * sn_floats(check->weights)[i];
            total += term;
            squares += term * term;
        }
    }
    check->magnitude = sqrt(squares);
    sn_scope_close(cx, scope);
    return total;
}

/* (f(x + step) - f(x - step)) / (2 step), for one element x of an input */
static double central_difference(sn_ctx *cx, gradcheck *check, float *x, double step)
{
    float centre = *x;
    float above = (float)(centre + step);
    float below = (float)(centre - step);
    *x = above;
    double sum_above = weighted_sum(cx, check);
    *x = below;
    double sum_below = weighted_sum(cx, check);
    *x = centre;
    return (sum_above - sum_below) / ((double)above - below);
}

/* Richardson extrapolation: two step sizes cancel the cubic term. */
static double numerical_grad(sn_ctx *cx, gradcheck *check, float *x)
{
    double fine = central_difference(cx, check, x, check->step);
    double coarse = central_difference(cx, check, x, 2 * check->step);
    return (4 * fine - coarse) / 3;
}

/* analytic: the input's gradient from the backward pass, or NULL if it got none */
static void check_input(sn_ctx *cx, gradcheck *check, int64_t input, const float *analytic)
{
    int64_t count = sn_tensor_count(check->inputs[input]);
    float *values = sn_floats(check->inputs[input]);
    double *numerical = sn_array(cx, count, sizeof *numerical);
    double largest = 0;
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        numerical[i] = numerical_grad(cx, check, &values[i]);
        largest = fmax(largest, fabs(numerical[i]));
    }

    double noise = ROUNDING_ERROR * check->magnitude / check->step;
    double allowed = check->tolerance * largest + noise;
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        double grad = analytic ? analytic[i] : 0;
        bool agrees = fabs(grad - numerical[i]) <= allowed; /* false for NaN */
        if (!agrees)
            sn_fail(cx, SN_ERR_NUMERIC,
                    "gradcheck: input %" PRId64 ", element %" PRId64
                    ": the backward pass gives %g, but finite differences give %g",
                    input, i, grad, numerical[i]);
    }
}

/* Fills in check->inputs, and returns the copies among them, which are new leaves. */
static sn_tensors copy_inputs(sn_ctx *cx, gradcheck *check, sn_tensors inputs)
{
    sn_tensor **leaves = sn_array(cx, inputs.count, sizeof(sn_tensor *));
    int64_t leaf_count = 0;
    for (int64_t i = 0; i < inputs.count && sn_ok(cx); i++) {
        check->inputs[i] = inputs.at[i];
        if (!sn_is_tracked(inputs.at[i]))
            continue;
        check->inputs[i] = sn_require_grad(cx, sn_copy_as(cx, inputs.at[i], SN_F32), true);
        leaves[leaf_count] = check->inputs[i];
        leaf_count++;
    }
    return (sn_tensors){.count = leaf_count, .at = leaves};
}

static void check_inputs(sn_ctx *cx, gradcheck *check, sn_tensors inputs)
{
    sn_tensors leaves = copy_inputs(cx, check, inputs);
    if (!SN_CHECK(cx, leaves.count > 0, SN_ERR_ARGUMENT, "gradcheck: no input is tracked"))
        return;

    sn_tensor *result = sn_replay(cx, check->mode, check->function, check->state, check->inputs);
    check->weights = sn_empty(cx, SN_F32, sn_tensor_shape(result));
    sn_fill_normal(cx, check->weights, 0, 1);
    sn_tensor **grads = sn_array(cx, leaves.count, sizeof(sn_tensor *));
    sn_grad(cx, SN_TENSORS(result), leaves, grads,
            &(sn_grad_opts){.seeds = &check->weights, .allow_unused = true});

    int64_t leaf = 0;
    for (int64_t i = 0; i < inputs.count && sn_ok(cx); i++) {
        if (!sn_is_tracked(inputs.at[i]))
            continue;
        check_input(cx, check, i, sn_floats(grads[leaf]));
        leaf++;
    }
}

sn_status sn_gradcheck_sized(sn_ctx *cx, sn_function *function, void *state, sn_tensors inputs,
                             const sn_gradcheck_opts *opts, size_t size)
{
    sn_gradcheck_opts o;
    if (!SN_READ_OPTS(cx, "gradcheck", o, opts, size) || !SN_GIVEN(cx, "gradcheck", function) ||
        !sn_check_magnitude(cx, "gradcheck", "step", o.step) ||
        !sn_check_magnitude(cx, "gradcheck", "tolerance", o.tolerance))
        return sn_error(cx);

    sn_scope scope = sn_scope_open(cx);
    bool was_recording = sn_set_recording(cx, false);
    gradcheck check = {
        .function = function,
        .state = state,
        .mode = cx->mode,
        .step = sn_real_or(o.step, DEFAULT_STEP),
        .tolerance = sn_real_or(o.tolerance, DEFAULT_TOLERANCE),
        .inputs = sn_array(cx, inputs.count, sizeof(sn_tensor *)),
    };
    check_inputs(cx, &check, inputs);
    cx->mode = check.mode;
    sn_set_recording(cx, was_recording);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
