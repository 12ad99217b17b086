/* Checks the gradient of one number: the function's result, weighted by a fixed random tensor. */
#include "autograd/graph.h"

#include <float.h>
#include <math.h>

typedef struct trial {
    sn_function *function;
    void *state;
    sn_tensor **inputs;
    sn_mode mode;
    sn_tensor *weights;
    double magnitude; /* the norm of the weighted result, which sets the rounding noise */
    double step, tolerance;
} trial;

static double weighted_result(sn_ctx *cx, trial *t)
{
    sn_scope scope = sn_scope_open(cx);
    cx->mode = t->mode;
    sn_tensor *result = sn_packed(cx, t->function(cx, t->state, t->inputs));
    double total = 0, squares = 0;
    if (SN_SHAPED(cx, "gradcheck", result, SN_F32, t->weights->shape))
        for (int64_t i = 0; i < sn_tensor_count(result); i++) {
            double term = (double)sn_floats(result)[i] * sn_floats(t->weights)[i];
            total += term;
            squares += term * term;
        }
    t->magnitude = sqrt(squares);
    sn_scope_close(cx, scope);
    return total;
}

static double central_difference(sn_ctx *cx, trial *t, float *x, double step)
{
    float kept = *x, above = (float)(kept + step), below = (float)(kept - step);
    *x = above;
    double rise = weighted_result(cx, t);
    *x = below;
    rise -= weighted_result(cx, t);
    *x = kept;
    return rise / ((double)above - below);
}

static void check_input(sn_ctx *cx, trial *t, int64_t input, const float *claimed)
{
    int64_t count = sn_tensor_count(t->inputs[input]);
    double *slopes = sn_array(cx, count, sizeof *slopes), largest = 0;
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        float *x = sn_floats(t->inputs[input]) + i; /* two step sizes cancel the cubic term */
        slopes[i] = (4 * central_difference(cx, t, x, t->step) -
                     central_difference(cx, t, x, 2 * t->step)) /
                    3;
        largest = fmax(largest, fabs(slopes[i]));
    }
    double allowed = t->tolerance * largest + 4 * FLT_EPSILON * t->magnitude / t->step;
    for (int64_t i = 0; i < count && sn_ok(cx); i++) {
        double gradient = claimed ? claimed[i] : 0;
        if (!(fabs(gradient - slopes[i]) <= allowed))
            sn_fail(cx, SN_ERR_NUMERIC,
                    "gradcheck: input %" PRId64 ", element %" PRId64
                    ": the backward pass gives %g, but finite differences give %g",
                    input, i, gradient, slopes[i]);
    }
}

static void check_inputs(sn_ctx *cx, trial *t, sn_tensors inputs)
{
    sn_tensor **leaves = sn_array(cx, 2 * inputs.count, sizeof(sn_tensor *));
    int64_t count = 0;
    for (int64_t i = 0; i < inputs.count && sn_ok(cx); i++) {
        t->inputs[i] = inputs.at[i];
        if (sn_is_tracked(inputs.at[i]))
            leaves[count++] = t->inputs[i] =
                sn_require_grad(cx, sn_copy_as(cx, inputs.at[i], SN_F32), true);
    }
    if (!SN_CHECK(cx, count > 0, SN_ERR_ARGUMENT, "gradcheck: no input is tracked"))
        return;

    sn_tensor *result = sn_replay(cx, t->mode, t->function, t->state, t->inputs),
              **grads = leaves + count;
    t->weights = sn_empty(cx, SN_F32, sn_tensor_shape(result));
    sn_fill_normal(cx, t->weights, 0, 1);
    sn_grad(cx, SN_TENSORS(result), (sn_tensors){count, leaves}, grads,
            &(sn_grad_opts){.seeds = &t->weights, .allow_unused = true});
    for (int64_t i = 0; i < inputs.count && sn_ok(cx); i++)
        if (sn_is_tracked(inputs.at[i]))
            check_input(cx, t, i, sn_floats(*grads++));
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
    bool recording = sn_set_recording(cx, false);
    trial t = {
        .function = function,
        .state = state,
        .mode = cx->mode,
        .inputs = sn_array(cx, inputs.count, sizeof(sn_tensor *)),
        .step = sn_real_or(o.step, 0.01),
        .tolerance = sn_real_or(o.tolerance, 0.002),
    };
    check_inputs(cx, &t, inputs);
    cx->mode = t.mode;
    sn_set_recording(cx, recording);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
