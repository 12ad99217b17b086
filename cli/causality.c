/* `sennit causality`: does any output depend on a later input? */
#include "base/os.h"
#include "cli/cli.h"
#include "cli/influence.h"

#include <math.h>

#define LONGEST_DRAWN_UNASKED 2048

typedef struct causality_options {
    const char *config, *base;
    int64_t seq, seed;
    bool matrix;
} causality_options;

#define OPTIONS causality_options
static const flag flags[] = {
    GROUP("probing"),
    FLAG("config", config, PATH, "FILE", "probe this xFormers-style config, with random weights"),
    BASE_FLAG(base),
    FLAG("seq", seq, POSITIVE, "N", "positions; default: past four chunks, or 33"),
    FLAG("seed", seed, NATURAL, "N", "default 0"),
    FLAG("matrix", matrix, SWITCH, NULL, "draw the influence matrix even into a pipe"),
    {0},
};

/* Fresh weights may be zeros, which would hide a leak. */
static sn_module *randomised(sn_ctx *cx, sn_module *model)
{
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_scope scope = sn_scope_open(cx);
        sn_tensor *param = sn_dict_tensor_at(params, i);
        sn_dims shape = sn_tensor_shape(param);
        double deviation = shape.rank > 1 ? 1 / sqrt((double)sn_tensor_dim(param, -1)) : 0.2;
        sn_accumulate(cx, param, sn_normal(cx, shape, deviation), 1);
        sn_scope_close(cx, scope);
    }
    return model;
}

static void print_verdict(sn_ctx *cx, const sn_dict *probe)
{
    int64_t length = sn_dict_int(cx, probe, "length");
    int64_t probed = sn_dict_int(cx, probe, "probed");
    const char *extent = sn_counted(cx, length, "position");
    if (probed < length)
        extent = sn_format(cx, "%" PRId64 " of %s", probed, extent);
    else if (length > 1)
        extent = sn_format(cx, "all %s", extent);
    double leak = sn_dict_real(cx, probe, "max_leak");
    bool leaks = sn_dict_kind(probe, "message") != SN_KIND_ABSENT;
    if (!leaks && isnan(leak))
        printf("not proved causal: an output or a gradient is NaN\n");
    else if (!leaks)
        printf("causal: no output depends on a later input, or on another row (%s probed)\n",
               extent);
    else if (leak == 0)
        printf("leak: %s; it has no gradient (%s probed)\n", sn_dict_text(cx, probe, "message"),
               extent);
    else
        printf("leak: %s; the largest leak is %.3g (%s probed)\n",
               sn_dict_text(cx, probe, "message"), leak, extent);
}

static void print_as_json(sn_ctx *cx, const sn_dict *probe, bool causal)
{
    const char *const *numbers =
        SN_NAMES("max_leak", "change", "leak_output", "leak_input", "length", "probed");
    const char *const *texts = SN_NAMES("module", "caveat");
    json_t *result = new_result(cx);
    sn_json_set(cx, result, "causal", json_boolean(causal));
    for (const char *const *key = numbers; *key; key++)
        put_number(cx, result, *key, number_or_nan(cx, probe, *key));
    for (const char *const *key = texts; *key; key++) {
        bool is_there = sn_dict_kind(probe, *key) != SN_KIND_ABSENT;
        json_t *text = is_there ? sn_json_string(cx, sn_dict_text(cx, probe, *key)) : json_null();
        sn_json_set(cx, result, *key, text);
    }
    print_json(cx, result);
}

static void check_length(sn_ctx *cx, args *call, sn_module *model)
{
    const causality_options *options = call->options;
    const sn_dict *config = sn_module_config(cx, model);
    int64_t longest = sn_dict_kind(config, "seq") ? sn_lm_max_length(cx, model) : 0;
    if (longest > 0 && options->seq > longest)
        misuse(cx, call, "--seq is %" PRId64 ", but the model takes at most %s", options->seq,
               sn_counted(cx, longest, "position"));
}

static int run(sn_ctx *cx, args *call)
{
    const causality_options *options = call->options;
    const char *path = call->operands[0];
    exclude(cx, call, "config", SN_NAMES("base"));
    exclude(cx, call, "json", SN_NAMES("matrix"));
    if ((path && options->config) || (!path && !options->config))
        return misuse(cx, call, "give either a MODEL or --config FILE");

    uint64_t seed = (uint64_t)sn_int_value(options->seed);
    sn_set_seed(cx, seed);
    sn_module *model = path ? sn_lm_open(cx, path, &(sn_lm_open_opts){.base = options->base})
                            : randomised(cx, sn_transformer_open(cx, NULL, NULL, options->config));
    if (sn_lm_labels(cx, model))
        sn_fail(cx, SN_ERR_STATE, "%s is a classifier, which has no output for each position",
                path);
    check_length(cx, call, model);
    bool for_a_person = !call->json && sn_terminal_width(stdout) > 0;
    bool draws = options->matrix || (for_a_person && options->seq <= LONGEST_DRAWN_UNASKED);
    sn_causality_opts opts = {.length = options->seq, .seed = seed, .matrix = draws};
    const sn_dict *probe = sn_causality_probe(cx, model, &opts);
    if (!probe)
        return EXIT_FAILED;

    bool causal = sn_dict_int(cx, probe, "causal") != 0;
    if (sn_dict_kind(probe, "caveat"))
        sn_notice(cx, "note: %s", sn_dict_text(cx, probe, "caveat"));
    if (draws)
        draw_influence(cx, sn_dict_tensor(cx, probe, "influence"));
    if (call->json)
        print_as_json(cx, probe, causal);
    else
        print_verdict(cx, probe);
    return causal ? 0 : EXIT_LEAK;
}

const command causality_command = {
    .name = "causality",
    .operands = "(MODEL | --config FILE)",
    .summary = "Check that no output depends on a later input.",
    .example = "sennit causality --config examples/configs/encoder.json",
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(causality_options),
    .ranked = true,
    .run = run,
};
