/* Has any output a gradient for a later input? One backward pass answers that for one output. */
#include "nn/causality/probe.h"

#include <math.h>

/* A gradient that is this small beside the largest may be what rounding has left of terms that
 * cancel. A true one grows with its seed, to this precision. Such a residue does so only by chance,
 * which each further scale makes some 300 times rarer. */
#define SUSPECT_SHARE 1e-4
#define SCALING_PRECISION 1e-3
static const double seed_scales[] = {1.37, 0.59, 1.83, 0.77};

/* One recorded run. */
typedef struct graph {
    int64_t length;
    sn_tensor *input; /* [1, length, ...] */
    sn_dict *leaves;  /* each [1, length, ...]: the input, or for ids what is added to embeddings */
    sn_tensor *output; /* [1, length, ...] */

    /* The weights with which the channels of one output are summed. A plain sum would hide every
     * leak, since after a fresh norm it is constant. */
    sn_tensor *direction;

    /* The largest on the last output. All of an earlier output's gradients may be rounding. */
    double usual_influence;
} graph;

/* Ids have no gradient, so zeros that have one are added to their embeddings. A replay gets the
 * same zeros. Ids that were moved or changed first are left to the other probe. */
static sn_tensor *tap_embedding(sn_ctx *cx, void *state, const sn_tensor *ids, sn_tensor *y)
{
    graph *run = state;
    bool is_input = ids->data == run->input->data && sn_is_contiguous(ids) &&
                    sn_tensor_count(ids) == run->length;
    if (!is_input || sn_tensor_count(run->input) != run->length)
        return y;
    int64_t width = sn_tensor_dim(y, -1);
    const char *name = sn_format(cx, "%" PRId64, width);
    if (!sn_dict_kind(run->leaves, name)) {
        sn_tensor *zeros = sn_zeros(cx, SN_DIMS(1, run->length, width));
        sn_dict_set_tensor(cx, run->leaves, name, sn_require_grad(cx, zeros, true));
    }
    return sn_add(cx, y, sn_reshape(cx, sn_dict_tensor(cx, run->leaves, name), y->shape));
}

/* Adds the mean magnitude of each position's gradient. grad: [1, length, ...] */
static void add_influences(sn_ctx *cx, const graph *run, sn_tensor *grad, double *influences)
{
    const float *values = sn_floats(sn_packed(cx, grad));
    int64_t channels = sn_tensor_count(grad) / run->length;
    for (int64_t i = 0; values && i < sn_tensor_count(grad); i++)
        influences[i / channels] += fabs((double)values[i]) / (double)channels;
}

/* The influence of each input on one output, [length]; NULL if there is no gradient at all. */
static double *influences_on(sn_ctx *cx, const graph *run, int64_t output, double seed_scale)
{
    int64_t count = sn_dict_count(run->leaves);
    if (count == 0 || !sn_is_tracked(run->output))
        return NULL;
    sn_tensor **leaves = sn_array(cx, count, sizeof(sn_tensor *));
    sn_tensor **grads = sn_array(cx, count, sizeof(sn_tensor *));
    double *influences = sn_array(cx, run->length, sizeof *influences);
    if (!influences)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        leaves[i] = sn_dict_tensor_at(run->leaves, i);

    sn_tensor *seed = sn_zeros(cx, run->output->shape);
    sn_assign(cx, sn_select(cx, seed, 1, output), sn_scale(cx, run->direction, seed_scale));
    const sn_grad_opts how = {.seeds = &seed, .retain_graph = true, .allow_unused = true};
    sn_grad(cx, SN_TENSORS(run->output), (sn_tensors){.count = count, .at = leaves}, grads, &how);
    bool any = false;
    for (int64_t i = 0; i < count; i++) {
        if (grads[i]) {
            add_influences(cx, run, grads[i], influences);
            any = true;
        }
    }
    return any && sn_ok(cx) ? influences : NULL;
}

static double largest_of(const double *influences, int64_t length)
{
    double largest = 0;
    for (int64_t input = 0; input < length; input++)
        largest = fmax(largest, influences[input]);
    return largest;
}

static void record_run(sn_ctx *cx, const sn_probe *probe, graph *run, const sn_bound *part,
                       sn_tensor *x)
{
    run->length = probe->length;
    run->leaves = sn_dict_new(cx);
    run->input = sn_packed(cx, sn_detach(cx, x));
    if (run->input && run->input->dtype == SN_F32) {
        run->input = sn_require_grad(cx, run->input, true);
        sn_dict_set_tensor(cx, run->leaves, "input", run->input);
    }
    run->output =
        sn_run_probed(cx, probe, part->module, run->input, &part->opts, probe->evaluation);
    run->direction = sn_normal(cx, sn_tensor_shape(sn_select(cx, run->output, 1, 0)), 1);
    const double *on_last = sn_ok(cx) ? influences_on(cx, run, run->length - 1, 1) : NULL;
    run->usual_influence = on_last ? largest_of(on_last, run->length) : 0;
}

static bool has_suspects(const double *influences, int64_t first, int64_t length, double limit)
{
    for (int64_t input = first; input < length; input++)
        if (influences[input] > 0 && influences[input] < limit)
            return true;
    return false;
}

/* The same, with zeros for the later inputs whose gradient is only rounding. */
static double *true_influences_on(sn_ctx *cx, const graph *run, int64_t output)
{
    double *influences = influences_on(cx, run, output, 1);
    if (!influences)
        return NULL;
    double limit = SUSPECT_SHARE * fmax(largest_of(influences, run->length), run->usual_influence);
    for (int i = 0; i < SN_LENGTH(seed_scales); i++) {
        if (!has_suspects(influences, output + 1, run->length, limit))
            break;
        const double *scaled = influences_on(cx, run, output, seed_scales[i]);
        for (int64_t input = output + 1; scaled && input < run->length; input++) {
            double expected = seed_scales[i] * influences[input];
            bool scales = fabs(scaled[input] - expected) <= SCALING_PRECISION * expected;
            if (influences[input] < limit && !scales)
                influences[input] = 0;
        }
    }
    return influences;
}

/* Takes in the influences on one output. A NaN anywhere among them makes its leak NaN, but
 * accuses no input: 0 times infinity gives one where there is no path at all. */
static void note_output(sn_gradient_result *result, const double *influences, int64_t output,
                        int64_t length)
{
    int64_t later_inputs = length - 1 - output;
    double leak = 0;
    for (int64_t input = 0; input < length; input++) {
        double influence = influences[input];
        if (result->influence)
            result->influence[output * length + input] = influence;
        if (isnan(influence))
            leak = NAN;
        if (input <= output || influence == 0 || isnan(influence))
            continue;
        leak += influence / (double)later_inputs;
        if (result->leak.output == SN_NO_TOKEN) {
            result->leak.output = output;
            result->leak.input = input;
        }
    }
    result->leaks[output] = leak;
    if (isnan(leak) || leak > result->max_leak)
        result->max_leak = leak;
    result->has_gradient = true;
}

sn_gradient_result sn_probe_gradients(sn_ctx *cx, const sn_probe *probe, sn_tensor *x, bool matrix)
{
    int64_t length = probe->length;
    sn_gradient_result result = {
        .leaks = sn_array(cx, length, sizeof(double)),
        .influence = matrix ? sn_array(cx, length, (size_t)length * sizeof(double)) : NULL,
        .leak = {.output = SN_NO_TOKEN, .input = SN_NO_TOKEN, .base = x, .mode = probe->evaluation},
    };
    sn_scope scope = sn_scope_open(cx);
    graph run;
    cx->hooks = &(sn_hooks){.after_embedding = tap_embedding, .state = &run};
    record_run(cx, probe, &run, &(sn_bound){.module = probe->module}, x);
    for (int64_t output = 0; output < length && sn_ok(cx); output++) {
        if (!sn_is_probed(probe, output))
            continue;
        sn_scope inner = sn_scope_open(cx);
        const double *influences = true_influences_on(cx, &run, output);
        if (influences)
            note_output(&result, influences, output, length);
        result.probed++;
        sn_scope_close(cx, inner);
    }
    cx->hooks = NULL;
    sn_scope_close(cx, scope);
    return result;
}

bool sn_part_has_gradient(sn_ctx *cx, const sn_probe *probe, const sn_bound *part, sn_tensor *x,
                          const sn_leak *leak)
{
    sn_scope scope = sn_scope_open(cx);
    graph run;
    cx->hooks = &(sn_hooks){.after_embedding = tap_embedding, .state = &run};
    record_run(cx, probe, &run, part, x);
    const double *influences = sn_ok(cx) ? true_influences_on(cx, &run, leak->output) : NULL;
    bool has_gradient = influences && influences[leak->input] > 0;
    cx->hooks = NULL;
    sn_scope_close(cx, scope);
    return has_gradient;
}
