/* Does any output depend on a later input? One backward pass answers that for one output. */
#include "base/hash.h"
#include "callbacks/shared.h"

#include <math.h>

/* The default length spans this many chunks and one position more, or without chunks this many
 * positions. */
#define DEFAULT_CHUNKS 4
#define DEFAULT_LENGTH 33

/* A longer input is probed at a sample of its outputs. */
#define PROBE_ALL_UP_TO 512
#define SAMPLED_OUTPUTS 64
#define MAX_BORDERS 32
#define ASSUMED_CHUNK 64 /* for a model without a window */

#define NO_LEAK (-1)

typedef struct causality_probe {
    int64_t length;
    int64_t width;
    int64_t window;    /* the size of the model's chunks, or 0 */
    sn_tensor *input;  /* [1, length, width] */
    sn_tensor *output; /* [1, length, ...] */

    /* The weights with which the channels of one output are summed. A plain sum would hide every
     * leak, since after a fresh norm it is constant. */
    sn_tensor *direction;

    double *grad;      /* [length, width], of the output that is being probed */
    double *leaks;     /* [length] */
    double *influence; /* [length, length], or NULL */
    double max_leak;
    int64_t probed;
    int64_t leak_output; /* of the first pair that leaks, or NO_LEAK */
    int64_t leak_input;
} causality_probe;

static int64_t setting(sn_ctx *cx, const sn_dict *config, const char *name)
{
    return sn_dict_kind(config, name) == SN_KIND_INT ? sn_dict_int(cx, config, name) : 0;
}

/* Both sides of the first few chunk borders, and of evenly spaced ones after them. */
static bool is_at_border(const causality_probe *probe, int64_t position)
{
    int64_t chunk = sn_int_or(probe->window, ASSUMED_CHUNK);
    int64_t spacing = chunk;
    if (position >= DEFAULT_CHUNKS * chunk)
        spacing *= sn_ceil_div(probe->length / chunk + 1, MAX_BORDERS);
    return position % spacing == 0 || (position + 1) % spacing == 0;
}

static bool is_chosen(const causality_probe *probe, uint64_t seed, int64_t position)
{
    if (probe->length <= PROBE_ALL_UP_TO || is_at_border(probe, position))
        return true;
    return sn_hash(seed, (uint64_t)position) % (uint64_t)probe->length < SAMPLED_OUTPUTS;
}

/* values: [count] */
static double mean_magnitude(const double *values, int64_t count)
{
    double mean = 0;
    for (int64_t i = 0; i < count; i++)
        mean += fabs(values[i]) / (double)count;
    return mean;
}

/* Takes in the gradient of one output. A NaN anywhere in it makes its leak NaN. */
static void note_grad(causality_probe *probe, int64_t output)
{
    int64_t later_inputs = probe->length - 1 - output;
    double leak = 0;
    for (int64_t input = 0; input < probe->length; input++) {
        double influence = mean_magnitude(probe->grad + input * probe->width, probe->width);
        if (probe->influence)
            probe->influence[output * probe->length + input] = influence;
        if (isnan(influence))
            leak = NAN;
        if (input <= output || influence == 0)
            continue;
        leak += influence / (double)later_inputs;
        if (probe->leak_output == NO_LEAK) {
            probe->leak_output = output;
            probe->leak_input = input;
        }
    }
    probe->leaks[output] = leak;
    if (isnan(leak) || leak > probe->max_leak)
        probe->max_leak = leak;
    probe->probed++;
}

static void probe_output(sn_ctx *cx, causality_probe *probe, int64_t output)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *seed = sn_zeros(cx, sn_tensor_shape(probe->output));
    sn_assign(cx, sn_select(cx, seed, 1, output), probe->direction);
    sn_tensor *grad = NULL;
    const sn_grad_opts how = {.seeds = &seed, .retain_graph = true, .allow_unused = true};
    sn_grad(cx, SN_TENSORS(probe->output), SN_TENSORS(probe->input), &grad, &how);
    if (!grad)
        sn_fail(cx, SN_ERR_STATE,
                "causality: the output has no gradient for the input, so nothing can be proved");
    if (sn_tensor_read(cx, grad, SN_F64, probe->grad, probe->length * probe->width) == SN_OK)
        note_grad(probe, output);
    sn_scope_close(cx, scope);
}

static void run(sn_ctx *cx, causality_probe *probe, sn_module *module,
                const sn_causality_opts *opts)
{
    int64_t length = probe->length;
    sn_tensor *noise = sn_normal(cx, SN_DIMS(1, length, probe->width), 1);
    probe->input = sn_require_grad(cx, noise, true);
    probe->output = sn_forward(cx, module, probe->input, NULL);
    if (!SN_CHECK(cx, sn_tensor_dim(probe->output, 1) == length, SN_ERR_SHAPE,
                  "causality: %" PRId64 " positions went in, but axis 1 of the output has %" PRId64,
                  length, sn_tensor_dim(probe->output, 1)))
        return;

    sn_dims one_output = sn_tensor_shape(sn_select(cx, probe->output, 1, 0));
    probe->direction = sn_normal(cx, one_output, 1);
    probe->grad = sn_array(cx, length * probe->width, sizeof(double));
    probe->leaks = sn_array(cx, length, sizeof(double));
    if (opts->matrix)
        probe->influence = sn_array(cx, length, (size_t)length * sizeof(double));
    for (int64_t output = 0; output < length && sn_ok(cx); output++)
        if (is_chosen(probe, opts->seed, output))
            probe_output(cx, probe, output);
}

static sn_dict *report(sn_ctx *cx, const causality_probe *probe)
{
    int64_t length = probe->length;
    sn_dict *result = sn_dict_new(cx);
    sn_dict_set_int(cx, result, "causal", probe->max_leak == 0);
    sn_dict_set_real(cx, result, "max_leak", probe->max_leak);
    sn_dict_set_int(cx, result, "length", length);
    sn_dict_set_int(cx, result, "probed", probe->probed);
    sn_tensor *leaks = sn_tensor_new(cx, SN_F64, SN_DIMS(length), probe->leaks);
    sn_dict_set_tensor(cx, result, "leaks", leaks);
    if (probe->leak_output != NO_LEAK) {
        sn_dict_set_int(cx, result, "leak_output", probe->leak_output);
        sn_dict_set_int(cx, result, "leak_input", probe->leak_input);
    }
    if (probe->influence) {
        sn_tensor *influence = sn_tensor_new(cx, SN_F64, SN_DIMS(length, length), probe->influence);
        sn_dict_set_tensor(cx, result, "influence", influence);
    }
    return result;
}

/* A probe whose sizes come from the options, or else from the module's config. */
static causality_probe sized_probe(sn_ctx *cx, sn_module *module, const sn_causality_opts *opts)
{
    const sn_dict *config = sn_module_config(cx, module);
    int64_t window = setting(cx, config, "window");
    int64_t max_length = sn_int_or(setting(cx, config, "seq"), INT64_MAX);
    int64_t default_length = window ? DEFAULT_CHUNKS * window + 1 : DEFAULT_LENGTH;
    return (causality_probe){
        .length = sn_int_or(opts->length, sn_imin(default_length, max_length)),
        .width = sn_int_or(opts->width, setting(cx, config, "width")),
        .window = window,
        .leak_output = NO_LEAK,
    };
}

sn_dict *sn_causality_probe_sized(sn_ctx *cx, sn_module *module, const sn_causality_opts *opts,
                                  size_t size)
{
    const char *what = "causality";
    sn_causality_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !SN_GIVEN(cx, what, module) ||
        !sn_check_range(cx, what, "width", o.width, 0, INT32_MAX) ||
        !sn_check_range(cx, what, "length", o.length, 0, INT32_MAX))
        return NULL;
    if (o.every || o.stop)
        return SN_REFUSE(cx, SN_ERR_ARGUMENT, "%s: every and stop are options of the monitor",
                         what);
    sn_scope scope = sn_scope_open(cx);
    causality_probe probe = sized_probe(cx, module, &o);
    if (probe.width == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: set width, for the module's config gives none", what);

    uint64_t callers_random = sn_random_state(cx);
    bool was_training = sn_set_training(cx, false);
    bool was_recording = sn_set_recording(cx, true);
    sn_set_random_state(cx, sn_hash(o.seed, 0));
    run(cx, &probe, module, &o);
    sn_set_random_state(cx, callers_random);
    sn_set_training(cx, was_training);
    sn_set_recording(cx, was_recording);
    return sn_scope_keep(cx, scope, report(cx, &probe));
}
