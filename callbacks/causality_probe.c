/* Does any output depend on a later input? One backward pass answers that for one output. */
#include "base/hash.h"
#include "callbacks/shared.h"

#include <math.h>

#define PROBE_ALL_UP_TO 512
#define MOST_BORDERS 32
#define SAMPLED 64

typedef struct probe {
    int64_t length, width, window;
    sn_tensor *input, *output;

    /* A plain sum of the channels would hide every leak, since after a fresh norm it is constant.
     */
    sn_tensor *direction;

    double *gradient; /* [length, width] */
    double *leaks, *influence;
    int64_t probed, leak_output, leak_input;
    double max_leak;
} probe;

static int64_t setting(sn_ctx *cx, const sn_dict *config, const char *name)
{
    return sn_dict_kind(config, name) == SN_KIND_INT ? sn_dict_int(cx, config, name) : 0;
}

/* In a long input: the start, a seeded sample, and both sides of evenly spaced chunk borders. */
static bool is_chosen(const probe *p, uint64_t seed, int64_t i)
{
    if (p->length <= PROBE_ALL_UP_TO || i == 0 ||
        sn_hash(seed, (uint64_t)i) % (uint64_t)p->length < SAMPLED)
        return true;
    int64_t chunk = sn_int_or(p->window, 64),
            spacing = chunk * sn_ceil_div(p->length / chunk + 1, MOST_BORDERS);
    return (i + 1) % (i < 4 * chunk ? chunk : spacing) <= 1;
}

static void note_row(probe *p, int64_t i)
{
    for (int64_t j = 0; j < p->length; j++) {
        double size = 0;
        for (int64_t c = 0; c < p->width; c++)
            size += fabs(p->gradient[j * p->width + c]) / (double)p->width;
        if (p->influence)
            p->influence[i * p->length + j] = size;
        if (isnan(size))
            p->leaks[i] = NAN;
        if (j <= i || size == 0)
            continue;
        p->leaks[i] += size / (double)(p->length - 1 - i);
        if (p->leak_output < 0) {
            p->leak_output = i;
            p->leak_input = j;
        }
    }
    if (isnan(p->leaks[i]) || p->leaks[i] > p->max_leak)
        p->max_leak = p->leaks[i];
    p->probed++;
}

static void probe_output(sn_ctx *cx, probe *p, int64_t i)
{
    sn_scope scope = sn_scope_open(cx);
    sn_tensor *seed = sn_zeros(cx, sn_tensor_shape(p->output)), *gradient;
    sn_assign(cx, sn_select(cx, seed, 1, i), p->direction);
    sn_grad(cx, SN_TENSORS(p->output), SN_TENSORS(p->input), &gradient,
            &(sn_grad_opts){.seeds = &seed, .retain_graph = true, .allow_unused = true});
    if (sn_ok(cx) && !gradient)
        sn_fail(cx, SN_ERR_STATE,
                "causality: the output has no gradient for the input, so nothing can be proved");
    if (sn_tensor_read(cx, gradient, SN_F64, p->gradient, p->length * p->width) == SN_OK)
        note_row(p, i);
    sn_scope_close(cx, scope);
}

static void run(sn_ctx *cx, probe *p, sn_module *module, const sn_causality_opts *o)
{
    p->input = sn_require_grad(cx, sn_normal(cx, SN_DIMS(1, p->length, p->width), 1), true);
    p->output = sn_forward(cx, module, p->input, NULL);
    if (!SN_CHECK(cx, sn_tensor_dim(p->output, 1) == p->length, SN_ERR_SHAPE,
                  "causality: %" PRId64 " positions went in, but axis 1 of the output has %" PRId64,
                  p->length, sn_tensor_dim(p->output, 1)))
        return;
    p->direction = sn_normal(cx, sn_tensor_shape(sn_select(cx, p->output, 1, 0)), 1);
    p->gradient = sn_array(cx, p->length * p->width, sizeof(double));
    p->leaks = sn_array(cx, p->length, sizeof(double));
    p->influence = o->matrix ? sn_array(cx, p->length, (size_t)p->length * sizeof(double)) : NULL;
    for (int64_t i = 0; i < p->length && sn_ok(cx); i++)
        if (is_chosen(p, o->seed, i))
            probe_output(cx, p, i);
}

static sn_dict *report(sn_ctx *cx, const probe *p)
{
    sn_dict *result = sn_dict_new(cx);
    sn_dict_set_int(cx, result, "causal", p->max_leak == 0);
    sn_dict_set_real(cx, result, "max_leak", p->max_leak);
    sn_dict_set_int(cx, result, "length", p->length);
    sn_dict_set_int(cx, result, "probed", p->probed);
    sn_dict_set_tensor(cx, result, "leaks",
                       sn_tensor_new(cx, SN_F64, SN_DIMS(p->length), p->leaks));
    if (p->leak_output >= 0) {
        sn_dict_set_int(cx, result, "leak_output", p->leak_output);
        sn_dict_set_int(cx, result, "leak_input", p->leak_input);
    }
    if (p->influence)
        sn_dict_set_tensor(cx, result, "influence",
                           sn_tensor_new(cx, SN_F64, SN_DIMS(p->length, p->length), p->influence));
    return result;
}

sn_dict *sn_causality_probe_sized(sn_ctx *cx, sn_module *module, const sn_causality_opts *opts,
                                  size_t size)
{
    const char *what = "causality";
    sn_causality_opts o;
    if (!SN_READ_OPTS(cx, what, o, opts, size) || !SN_GIVEN(cx, what, module) ||
        !sn_check_range(cx, what, "width", o.width, 0, INT32_MAX) ||
        !sn_check_range(cx, what, "length", o.length, 0, INT32_MAX) ||
        !SN_CHECK(cx, !o.every && !o.stop, SN_ERR_ARGUMENT,
                  "%s: every and stop are options of the monitor", what))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_dict *config = sn_module_config(cx, module);
    probe p = {.width = sn_int_or(o.width, setting(cx, config, "width")),
               .window = setting(cx, config, "window"),
               .leak_output = -1};
    p.length = sn_int_or(o.length, sn_imin(p.window ? 4 * p.window + 1 : 33,
                                           sn_int_or(setting(cx, config, "seq"), INT64_MAX)));
    if (p.width == 0)
        sn_fail(cx, SN_ERR_ARGUMENT, "%s: set width, for the module's config gives none", what);

    uint64_t random = sn_random_state(cx);
    bool training = sn_set_training(cx, false), recording = sn_set_recording(cx, true);
    sn_set_random_state(cx, sn_hash(o.seed, 0));
    run(cx, &p, module, &o);
    sn_set_random_state(cx, random);
    sn_set_training(cx, training);
    sn_set_recording(cx, recording);
    return sn_scope_keep(cx, scope, report(cx, &p));
}
