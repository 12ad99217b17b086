/* The causality probe: its options, the order of its parts, and its result. */
#include "nn/causality/probe.h"

#include "base/hash.h"
#include "base/options.h"

#include <math.h>

#define WHAT "causality"

/* The default length spans this many chunks and one position more, or without chunks this many
 * positions. */
#define DEFAULT_CHUNKS 4
#define DEFAULT_LENGTH 33
#define DEFAULT_TOLERANCE 1e-4

/* Options */

static int64_t setting(sn_ctx *cx, const sn_dict *config, const char *name)
{
    return sn_dict_kind(config, name) == SN_KIND_INT ? sn_dict_int(cx, config, name) : 0;
}

static bool check_options(sn_ctx *cx, const sn_causality_opts *opts)
{
    sn_check_range(cx, WHAT, "width", opts->width, 0, INT32_MAX);
    sn_check_range(cx, WHAT, "vocab", opts->vocab, 0, INT32_MAX);
    sn_check_range(cx, WHAT, "length", opts->length, 0, INT32_MAX);
    sn_check_fraction(cx, WHAT, "tolerance", sn_real_value(opts->tolerance));
    if (opts->every || opts->stop || opts->stopped)
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": every and stop are options of the monitor");
    if ((opts->width && opts->vocab) || (opts->input && (opts->width || opts->vocab)))
        sn_fail(cx, SN_ERR_ARGUMENT, WHAT ": set only one of width, vocab and input");
    return sn_ok(cx);
}

static void take_example(sn_ctx *cx, sn_probe *probe, sn_tensor *input, int64_t length)
{
    bool has_right_dtype = input->dtype == SN_F32 || input->dtype == SN_I32;
    if (!has_right_dtype || input->shape.rank < 2 || sn_tensor_count(input) == 0) {
        sn_fail(cx, SN_ERR_SHAPE, WHAT ": input is %s %s, but must be f32 or i32 [B,T,...]",
                sn_dtype_name(input->dtype), SN_SHOW(input->shape));
        return;
    }
    probe->length = sn_int_or(length, input->shape.at[1]);
    if (sn_check_range(cx, WHAT, "length", probe->length, 1, input->shape.at[1]))
        probe->example =
            sn_copy_as(cx, sn_view_slice(cx, input, 1, 0, probe->length, 1), input->dtype);
}

/* Sennit's models take vectors in place of their embedding. Another with such a config may not. */
static void choose_input_by_config(sn_ctx *cx, sn_probe *probe, const sn_dict *config)
{
    int64_t vocab = setting(cx, config, "vocab");
    probe->width = setting(cx, config, "width");
    if (probe->width > 0 && vocab > 0 && sn_ok(cx)) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *zeros = sn_zeros(cx, SN_DIMS(1, probe->length, probe->width));
        sn_run_probed(cx, probe, probe->module, zeros, NULL, probe->evaluation);
        sn_scope_close(cx, scope);
        if (sn_error(cx) != SN_ERR_SHAPE)
            return;
        sn_error_clear(cx);
        probe->width = 0;
    }
    if (probe->width == 0)
        probe->vocab = vocab;
    if (probe->width == 0 && vocab == 0)
        sn_fail(cx, SN_ERR_ARGUMENT,
                WHAT ": set width, vocab or input, for the module's config gives none");
}

int64_t sn_causality_default_length(sn_ctx *cx, sn_module *module)
{
    const sn_dict *config = sn_module_config(cx, module);
    int64_t window = setting(cx, config, "window");
    int64_t max_length = sn_int_or(setting(cx, config, "seq"), INT64_MAX);
    return sn_imin(window ? DEFAULT_CHUNKS * window + 1 : DEFAULT_LENGTH, max_length);
}

/* A probe whose sizes come from the options, or else from the module's config. */
static sn_probe new_probe(sn_ctx *cx, sn_module *module, const sn_causality_opts *opts)
{
    const sn_dict *config = sn_module_config(cx, module);
    sn_probe probe = {
        .module = module,
        .seed = opts->seed,
        .tolerance = sn_real_value(sn_real_or(opts->tolerance, DEFAULT_TOLERANCE)),
        .length = sn_int_or(opts->length, sn_causality_default_length(cx, module)),
        .window = setting(cx, config, "window"),
        .evaluation = {.random = sn_hash(opts->seed, 1)},
        .width = opts->width,
        .vocab = opts->vocab,
    };
    sn_copy_buffers(cx, &probe);
    if (opts->input)
        take_example(cx, &probe, opts->input, opts->length);
    else if (opts->width == 0 && opts->vocab == 0)
        choose_input_by_config(cx, &probe, config);
    return probe;
}

/* The result */

static const char *describe(sn_ctx *cx, const sn_leak *leak, int64_t length, const char *path)
{
    int64_t output_row = leak->output / length;
    int64_t input_row = leak->input / length;
    const char *pair = sn_format(cx, "output %" PRId64 " depends on input %" PRId64,
                                 leak->output % length, leak->input % length);
    if (input_row != output_row)
        pair = sn_format(cx, "%s of another row of the batch", pair);
    return sn_format(cx, "%s%s, in %s", pair, leak->mode.training ? " while training" : "",
                     *path ? path : "the model's own forward function");
}

static void report_leak(sn_ctx *cx, const sn_probe *probe, const sn_leak *leak, const char *path,
                        sn_dict *result)
{
    int64_t length = probe->length;
    sn_dict_set_int(cx, result, "leak_output", leak->output % length);
    sn_dict_set_int(cx, result, "leak_input", leak->input % length);
    sn_dict_set_int(cx, result, "leak_between_rows", leak->output / length != leak->input / length);
    sn_dict_set_int(cx, result, "leak_in_training", leak->mode.training);
    sn_dict_set_text(cx, result, "module", path);
    sn_dict_set_text(cx, result, "message", describe(cx, leak, length, path));
}

static void report_gradients(sn_ctx *cx, const sn_gradient_result *gradients, int64_t length,
                             sn_dict *result)
{
    sn_dict_set_real(cx, result, "max_leak", gradients->max_leak);
    sn_dict_set_int(cx, result, "length", length);
    sn_dict_set_int(cx, result, "probed", gradients->probed);
    sn_tensor *leaks = sn_tensor_new(cx, SN_F64, SN_DIMS(length), gradients->leaks);
    sn_dict_set_tensor(cx, result, "leaks", leaks);
    if (!gradients->influence)
        return;
    sn_tensor *influence = sn_tensor_new(cx, SN_F64, SN_DIMS(length, length), gradients->influence);
    sn_dict_set_tensor(cx, result, "influence", influence);
}

/* What the probe could not look at; NULL if there is nothing. */
static const char *caveat_of(const sn_gradient_result *gradients, const sn_change_result *changes)
{
    if (changes->unrepeatable)
        return "two runs on one input differed, so changed inputs could not be compared in every "
               "mode; draw random numbers from the context";
    if (changes->has_nan)
        return "some outputs were NaN, and could not be compared; give an input that suits the "
               "model";
    if (isnan(gradients->max_leak))
        return "some gradients were NaN, so a faint leak could not have shown";
    if (!changes->responds)
        return "no change of the input moved any output, so a leak could not have shown";
    if (!changes->probed_rows)
        return "the module refused a batch of 3 rows, so leaks between rows were not looked for";
    return NULL;
}

/* A gradient gives the first pair, and a change shows best where a leak begins. */
static void report_findings(sn_ctx *cx, const sn_probe *probe, const sn_leak *by_gradient,
                            const sn_leak *by_change, sn_dict *result)
{
    const sn_leak *first = by_gradient->output != SN_NO_TOKEN ? by_gradient : by_change;
    if (first->output == SN_NO_TOKEN || !sn_ok(cx))
        return;
    bool is_same_leak = !by_change->mode.training && by_change->output == first->output &&
                        by_change->input == first->input;
    const char *path = sn_locate_leak(cx, probe, is_same_leak ? by_change : first);
    report_leak(cx, probe, first, path, result);
}

static sn_dict *run_probe(sn_ctx *cx, const sn_probe *probe, bool matrix)
{
    if (!sn_ok(cx))
        return NULL;
    sn_gradient_result gradients =
        sn_probe_gradients(cx, probe, sn_draw_input(cx, probe, 1), matrix);
    sn_change_result changes = sn_probe_changes(cx, probe);
    bool leaks = gradients.leak.output != SN_NO_TOKEN || changes.leak.output != SN_NO_TOKEN;
    const char *caveat = leaks ? NULL : caveat_of(&gradients, &changes);
    if (caveat && !gradients.has_gradient) {
        bool compared_outputs = changes.responds && !changes.unrepeatable;
        if (changes.has_nan)
            gradients.max_leak = NAN;
        else if (!compared_outputs)
            return SN_REFUSE(cx, SN_ERR_STATE,
                             WHAT ": the output has no gradient for the input, and %s", caveat);
    }

    sn_dict *result = sn_dict_new(cx);
    sn_dict_set_int(cx, result, "causal", !leaks && !isnan(gradients.max_leak));
    report_gradients(cx, &gradients, probe->length, result);
    sn_dict_set_real(cx, result, "change", changes.leak.change);
    report_findings(cx, probe, &gradients.leak, &changes.leak, result);
    if (caveat)
        sn_dict_set_text(cx, result, "caveat", caveat);
    return result;
}

sn_dict *sn_causality_probe_sized(sn_ctx *cx, sn_module *module, const sn_causality_opts *opts,
                                  size_t size)
{
    sn_causality_opts given;
    if (!SN_READ_OPTS(cx, WHAT, given, opts, size) || !SN_GIVEN(cx, WHAT, module) ||
        !check_options(cx, &given))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_mode callers_mode = cx->mode;
    bool was_recording = sn_set_recording(cx, true);
    cx->mode = (sn_mode){.random = sn_hash(given.seed, 0)};
    sn_probe probe = new_probe(cx, module, &given);
    sn_dict *result = run_probe(cx, &probe, given.matrix);
    cx->mode = callers_mode;
    sn_set_recording(cx, was_recording);
    return sn_scope_keep(cx, scope, result);
}
