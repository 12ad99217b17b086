/* The causality probe finds and places every planted leak, and accuses no sound twin. */
#include "tests/support/rows.h"
#include "tests/support/zoo.h"

#define LENGTH 12

static sn_tensor *reversed(sn_ctx *c, sn_tensor *x)
{
    sn_tensor *steps[LENGTH];
    for (int t = 0; t < LENGTH; t++)
        steps[t] = sn_select(c, x, 1, LENGTH - 1 - t);
    return sn_stack(c, (sn_tensors){.count = LENGTH, .at = steps}, 1);
}

/* Leaks that have a gradient */

static sn_tensor *shifted_convolution(sn_ctx *c, sn_tensor *x, bool leaks)
{
    sn_tensor *third_tap = delayed(c, x, leaks ? -1 : 2);
    return sn_add(c, sn_add(c, x, sn_scale(c, delayed(c, x, 1), 0.5)),
                  sn_scale(c, third_tap, 0.25));
}

static sn_tensor *mean_over_time(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return sn_sub(c, x,
                  sn_scale(c, leaks ? sn_mean(c, x, SN_DIMS(1), true) : running_mean(c, x), 0.5));
}

static sn_tensor *reversed_scan(sn_ctx *c, sn_tensor *x, bool leaks)
{
    if (leaks)
        return reversed(c, sn_cumsum(c, reversed(c, x), 1));
    return sn_cumsum(c, reversed(c, reversed(c, x)), 1);
}

/* Keys up to `ahead` after their query are seen, and the others' scores are lowered by `penalty`.
 */
static sn_tensor *masked_attention(sn_ctx *c, sn_tensor *x, double ahead, double penalty)
{
    sn_tensor *keys = sn_arange(c, SN_F32, LENGTH);
    sn_tensor *last_seen = sn_add(c, sn_reshape(c, keys, SN_DIMS(LENGTH, 1)), sn_scalar(c, ahead));
    sn_tensor *penalties = sn_scale(c, sn_greater(c, keys, last_seen), penalty);
    sn_tensor *scores = sn_sub(c, sn_matmul(c, x, sn_transpose(c, x, 1, 2)), penalties);
    return sn_matmul(c, sn_softmax(c, scores, -1), x);
}

static sn_tensor *mask_off_by_one(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return masked_attention(c, x, leaks ? 1 : 0, 1e9);
}

static sn_tensor *weak_mask(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return masked_attention(c, x, 0, leaks ? 40 : 1e9);
}

static sn_tensor *softmax_over_time(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return sn_softmax(c, x, leaks ? 1 : 2);
}

static sn_tensor *reshape_for_transpose(sn_ctx *c, sn_tensor *x, bool leaks)
{
    sn_tensor *by_channel = sn_cumsum(c, sn_transpose(c, x, 1, 2), 2);
    return leaks ? sn_reshape(c, by_channel, sn_tensor_shape(x))
                 : sn_transpose(c, by_channel, 1, 2);
}

/* Leaks that have none */

static sn_tensor *comparison(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return sn_add(c, x, sn_greater(c, delayed(c, x, leaks ? -1 : 1), x));
}

static sn_tensor *argmax(sn_ctx *c, sn_tensor *x, bool leaks)
{
    return sn_add(c, x, sn_cast(c, sn_argmax(c, x, SN_DIMS(leaks ? 1 : 2), true), SN_F32));
}

static sn_tensor *saturation(sn_ctx *c, sn_tensor *x, bool leaks)
{
    sn_tensor *rise = sn_sub(c, x, sn_scale(c, delayed(c, x, 1), 0.9));
    sn_tensor *sign = sn_clamp(c, sn_scale(c, rise, 1e30), -1, 1);
    return sn_add(c, x, leaks ? delayed(c, sign, -1) : sign);
}

static void identity_backward(sn_ctx *c, sn_node *node)
{
    sn_node_give(c, node, 0, sn_node_grad(node, 0));
}

static sn_tensor *wrong_backward_rule(sn_ctx *c, sn_tensor *x, bool leaks)
{
    static const sn_op op = {.name = "own", .backward = identity_backward};
    sn_tensor *values = sn_detach(c, x);
    sn_tensor *y = sn_add(c, values, delayed(c, values, leaks ? -2 : 2));
    return sn_record(c, &op, y, SN_TENSORS(x), SN_NO_TENSORS, NULL);
}

static sn_tensor *scale_by_largest(sn_ctx *c, sn_tensor *x, bool leaks)
{
    sn_dims axes = leaks ? SN_DIMS(1, 2) : SN_DIMS(2);
    return sn_div(c, x, sn_detach(c, sn_max(c, sn_abs(c, x), axes, true)));
}

/* Leaks in training, and between rows */

static sn_tensor *teacher_forcing(sn_ctx *c, sn_tensor *x, bool leaks)
{
    if (!is_training(c))
        return x;
    return sn_add(c, x, sn_dropout(c, delayed(c, x, leaks ? -1 : 1), 0.5));
}

static sn_tensor *norm_over_batch(sn_ctx *c, sn_tensor *x, bool leaks)
{
    if (!is_training(c))
        return x;
    return sn_sub(c, x, sn_mean(c, x, SN_DIMS(leaks ? 0 : 2), true));
}

static sn_tensor *scan_over_joined_rows(sn_ctx *c, sn_tensor *x, bool leaks)
{
    sn_tensor *rows = leaks ? sn_reshape(c, x, SN_DIMS(1, -1, ZOO_WIDTH)) : x;
    return sn_reshape(c, sn_cumsum(c, rows, 1), sn_tensor_shape(x));
}

static const struct {
    const char *name;
    zoo_layer *layer;
    bool has_gradient, in_training, between_rows;
    int64_t distance; /* from the output to the input that it sees, if only one is possible */
} zoo[] = {
    {.name = "a shifted convolution",
     .layer = shifted_convolution,
     .has_gradient = true,
     .distance = 1},
    {.name = "a mean over time", .layer = mean_over_time, .has_gradient = true},
    {.name = "a reversed scan", .layer = reversed_scan, .has_gradient = true},
    {.name = "a mask that is off by one",
     .layer = mask_off_by_one,
     .has_gradient = true,
     .distance = 1},
    {.name = "a mask that is too weak", .layer = weak_mask, .has_gradient = true},
    {.name = "a softmax over time", .layer = softmax_over_time, .has_gradient = true},
    {.name = "a reshape for a transpose", .layer = reshape_for_transpose, .has_gradient = true},
    {.name = "detach", .layer = detached_peek, .distance = 1},
    {.name = "a comparison", .layer = comparison, .distance = 1},
    {.name = "an argmax over time", .layer = argmax},
    {.name = "saturation", .layer = saturation, .distance = 1},
    {.name = "a wrong backward rule", .layer = wrong_backward_rule, .distance = 2},
    {.name = "a scale by the largest value", .layer = scale_by_largest},
    {.name = "teacher forcing", .layer = teacher_forcing, .in_training = true, .distance = 1},
    {.name = "a norm over the batch",
     .layer = norm_over_batch,
     .in_training = true,
     .between_rows = true},
    {.name = "a scan over joined rows", .layer = scan_over_joined_rows, .between_rows = true},
};

static const struct {
    const char *name;
    bool takes_ids;
    sn_memory_mode mode;
} hosts[] = {
    {.name = "vectors"},
    {.name = "ids", .takes_ids = true},
    {.name = "ids, recomputed", .takes_ids = true, .mode = SN_MEMORY_RECOMPUTE},
};

static const sn_dict *probe_in_host(specimen *own, int host, uint64_t seed)
{
    set_case_name("%s, seed %d", hosts[host].name, (int)seed);
    sn_set_seed(cx, seed);
    sn_module *model = zoo_model(own, hosts[host].takes_ids);
    sn_module_set_memory_mode(cx, model, hosts[host].mode);
    sn_causality_opts opts = {.length = LENGTH, .seed = seed};
    if (hosts[host].takes_ids)
        opts.vocab = ZOO_VOCAB;
    else
        opts.width = ZOO_WIDTH;
    return sn_causality_probe(cx, model, &opts);
}

#define SEEDS 5

TEST_ROWS(a_planted_leak_is_found_and_placed, zoo)
{
    specimen own = {.layer = row->layer, .leaks = true};
    for (int host = 0; host < SN_LENGTH(hosts); host++) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            const sn_dict *result = probe_in_host(&own, host, seed);
            expect(sn_dict_int(cx, result, "causal") == 0);
            expect_text_is(sn_dict_text(cx, result, "module"), "block.own");
            expect((sn_dict_real(cx, result, "max_leak") > 0) == row->has_gradient);
            expect(sn_dict_int(cx, result, "leak_in_training") == row->in_training);
            expect(sn_dict_int(cx, result, "leak_between_rows") == row->between_rows);
            int64_t distance =
                sn_dict_int(cx, result, "leak_input") - sn_dict_int(cx, result, "leak_output");
            expect(distance > 0 || row->between_rows);
            expect(distance == row->distance || row->distance == 0);
        }
    }
}

static void expect_causal_in_every_host(zoo_layer *layer)
{
    specimen own = {.layer = layer};
    for (int host = 0; host < SN_LENGTH(hosts); host++) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            const sn_dict *result = probe_in_host(&own, host, seed);
            expect(sn_dict_int(cx, result, "causal") == 1);
            expect(sn_dict_kind(result, "caveat") == SN_KIND_ABSENT);
        }
    }
}

TEST_ROWS(its_sound_twin_is_causal, zoo)
{
    expect_causal_in_every_host(row->layer);
}

/* Causal layers through which later inputs pass, and cancel but for rounding */

static sn_tensor *total_less_the_rest(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    sn_tensor *later = delayed(c, reversed(c, sn_cumsum(c, reversed(c, x), 1)), -1);
    return sn_sub(c, sn_sum(c, x, SN_DIMS(1), true), later);
}

static sn_tensor *softmax_less_largest_of_all(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    sn_tensor *weights = sn_exp(c, sn_sub(c, x, sn_max(c, x, SN_ALL_AXES, true)));
    return sn_div(c, sn_cumsum(c, sn_mul(c, weights, x), 1), sn_cumsum(c, weights, 1));
}

/* The first output is nothing but rounding, as in an FFT convolution whose first tap is zero. */
static sn_tensor *rounding_alone(sn_ctx *c, sn_tensor *x, bool leaks)
{
    (void)leaks;
    sn_tensor *total = sn_sum(c, x, SN_DIMS(1), true);
    sn_tensor *parts = sn_add(c, sn_scale(c, total, 0.3), sn_scale(c, total, 0.7));
    return sn_add(c, delayed(c, x, 1), sn_sub(c, parts, total));
}

static const struct {
    const char *name;
    zoo_layer *layer;
} rounding_layers[] = {
    {.name = "an output that is only rounding", .layer = rounding_alone},
    {.name = "the total less the rest", .layer = total_less_the_rest},
    {.name = "a softmax less the largest score of all", .layer = softmax_less_largest_of_all},
};

TEST_ROWS(rounding_is_no_leak, rounding_layers)
{
    expect_causal_in_every_host(row->layer);
}

TEST_ROWS(rounding_is_one_with_a_tolerance_of_zero, rounding_layers)
{
    specimen own = {.layer = row->layer};
    sn_causality_opts exact = {.width = ZOO_WIDTH, .length = LENGTH, .tolerance = SN_ZERO};
    const sn_dict *result = sn_causality_probe(cx, zoo_model(&own, false), &exact);
    expect(sn_dict_int(cx, result, "causal") == 0);
    expect(sn_dict_real(cx, result, "change") < 1e-5);
}

/* Placing a leak */

static const char *module_that_leaks(specimen *layers, int count)
{
    sn_module *model = sn_sequential_new(cx, NULL, NULL);
    for (int i = 0; i < count; i++)
        specimen_new(model, sn_format(cx, "%d", i), &layers[i]);
    sn_causality_opts opts = {.width = ZOO_WIDTH, .length = LENGTH};
    return sn_dict_text(cx, sn_causality_probe(cx, model, &opts), "module");
}

TEST(of_two_layers_that_leak_the_first_is_named)
{
    specimen layers[] = {{.layer = detached_peek},
                         {.layer = mean_over_time, .leaks = true},
                         {.layer = mean_over_time, .leaks = true}};
    expect_text_is(module_that_leaks(layers, SN_LENGTH(layers)), "1");
}

static sn_tensor *beside_forward(sn_ctx *c, void *state, sn_module *self, sn_tensor *x,
                                 const sn_forward_opts *opts)
{
    (void)state;
    sn_tensor *centred = sn_forward(c, sn_module_child(c, self, "centred"), x, opts);
    sn_tensor *peeked = sn_forward(c, sn_module_child(c, self, "peek"), x, opts);
    return sn_add(c, delayed(c, centred, 1), peeked);
}

TEST(a_layer_that_looks_ahead_but_is_delayed_is_not_blamed)
{
    specimen centred = {.layer = shifted_convolution, .leaks = true};
    specimen peek = {.layer = detached_peek, .leaks = true};
    sn_module *model =
        sn_module_new(cx, NULL, NULL, &(sn_module_class){.forward = beside_forward}, NULL);
    specimen_new(model, "centred", &centred);
    specimen_new(model, "peek", &peek);
    sn_causality_opts opts = {.width = ZOO_WIDTH, .length = LENGTH};
    expect_text_is(sn_dict_text(cx, sn_causality_probe(cx, model, &opts), "module"), "peek");
}

TEST(a_leak_in_the_probed_module_itself_has_an_empty_path)
{
    specimen own = {.layer = detached_peek, .leaks = true};
    sn_module *model = specimen_new(NULL, NULL, &own);
    const sn_dict *result = sn_causality_probe(cx, model, &(sn_causality_opts){.width = ZOO_WIDTH});
    expect_text_is(sn_dict_text(cx, result, "module"), "");
    expect_text_is(sn_dict_text(cx, result, "message"),
                   "output 0 depends on input 1, in the model's own forward function");
}
