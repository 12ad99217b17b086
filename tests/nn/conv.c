/* The convolution's exactness, its layer and its errors. autograd/conv_table.c has its values. */
#include "tests/support/op_check.h"

static sn_module *conv_of(sn_conv_layer_opts opts)
{
    return sn_conv_layer_new(cx, NULL, NULL, &opts);
}

static sn_tensor *steps_of(sn_tensor *x, int64_t first, int64_t end)
{
    return sn_slice(cx, x, 1, first, end, 1);
}

static const struct {
    const char *name;
    sn_conv_layer_opts opts;
} causal_layers[] = {
    {"dense", {.in = 20, .out = 20, .kernel = 3, .dilation = 5, .causal = true}},
    {"grouped", {.in = 20, .out = 20, .kernel = 3, .groups = 2, .causal = true}},
    {"depthwise", {.in = 20, .out = 20, .kernel = 4, .groups = 20, .causal = true}},
};

#define LAYER_COUNT (sizeof causal_layers / sizeof *causal_layers)

TEST_WITH_ALL_KERNELS(a_causal_conv_gives_a_prefix_the_same_bits_whatever_follows)
{
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        set_case_name("%s", causal_layers[i].name);
        sn_module *conv = conv_of(causal_layers[i].opts);
        sn_tensor *x = NORMAL(2, 150, 20);
        sn_tensor *prefix = sn_forward(cx, conv, steps_of(x, 0, 37), NULL);
        sn_assign(cx, steps_of(x, 37, 150), sn_scalar(cx, NAN));
        expect_same(steps_of(sn_forward(cx, conv, x, NULL), 0, 37), prefix);
    }
}

static uint32_t crc_with_threads(sn_conv_layer_opts opts, int64_t threads)
{
    restart((sn_ctx_opts){.threads = threads});
    sn_module *conv = conv_of(opts);
    sn_tensor *x = LEAF(NORMAL(1, 333, 20));
    sn_tensor *y = sn_forward(cx, conv, x, NULL);
    sn_backward(cx, y, &(sn_backward_opts){.seed = NORMAL(1, 333, 20)});
    sn_dict *results = take_gradients(conv);
    sn_dict_set_tensor(cx, results, "y", y);
    sn_dict_set_tensor(cx, results, "dx", sn_tensor_grad(x));
    expect(largest(sn_dict_tensor(cx, results, "weight")) > 0);
    return sn_dict_crc32(cx, results);
}

TEST(a_conv_has_the_same_bits_at_any_thread_count)
{
    for (size_t i = 0; i < LAYER_COUNT; i++) {
        set_case_name("%s", causal_layers[i].name);
        sn_conv_layer_opts opts = causal_layers[i].opts;
        expect(crc_with_threads(opts, 1) == crc_with_threads(opts, 5));
    }
}

static sn_tensor *convolve_twice(sn_ctx *c, void *state, sn_tensor *const *inputs)
{
    (void)state;
    sn_conv_opts opts = {.causal = true};
    sn_tensor *once = sn_add(c, inputs[0], sn_conv1d(c, inputs[0], inputs[1], NULL, &opts));
    return sn_conv1d(c, once, inputs[1], NULL, &opts);
}

TEST(a_conv_adds_to_gradients_that_have_other_sources)
{
    sn_tensors inputs = SN_TENSORS(LEAF(NORMAL(2, 5, 3)), LEAF(NORMAL(3, 3, 2)));
    expect(sn_gradcheck(cx, convolve_twice, NULL, inputs, NULL) == SN_OK);
}

TEST(a_conv_layer_starts_uniform_within_the_root_of_its_fan_in)
{
    sn_module *conv = conv_of((sn_conv_layer_opts){.in = 8, .out = 400, .kernel = 4, .groups = 2});
    expect_shape(sn_module_param(cx, conv, "weight"), 400, 4, 4);
    expect_near(largest(sn_module_param(cx, conv, "weight")), 0.245, 0.005);
    expect_near(largest(sn_module_param(cx, conv, "bias")), 0.245, 0.005);
}

TEST(a_conv_layer_reads_zeros_at_padding)
{
    sn_module *conv = conv_of((sn_conv_layer_opts){.in = 3, .out = 2, .kernel = 3, .padding = 1});
    sn_tensor *x = NORMAL(1, 5, 3);
    sn_tensor *alone = sn_forward(cx, conv, steps_of(x, 0, 3), NULL);
    sn_assign(cx, steps_of(x, 3, 5), sn_scalar(cx, NAN));
    sn_forward_opts padded = {.mask = SHAPED(IDS(1, 1, 1, 0, 0), 1, 5)};
    expect_same(steps_of(sn_forward(cx, conv, x, &padded), 0, 3), alone);
}

TEST(a_conv_layer_refuses_a_kv_cache)
{
    sn_forward_opts cached = {.cache = sn_cache_new(cx, 1)};
    expect(!sn_forward(cx, conv_of(causal_layers[0].opts), NORMAL(1, 1, 20), &cached));
    expect_error(SN_ERR_UNSUPPORTED, "KV cache");
}

TEST(a_conv_names_the_shapes_that_do_not_fit)
{
    sn_tensor *x = NORMAL(2, 5, 4);
    sn_conv1d(cx, NORMAL(5, 4), NORMAL(3, 4, 2), NULL, NULL);
    expect_error(SN_ERR_SHAPE, "must be [B,T,in]");
    sn_conv1d(cx, x, NORMAL(3, 4, 0), NULL, NULL);
    expect_error(SN_ERR_SHAPE, "non-empty");
    sn_conv1d(cx, x, NORMAL(3, 5, 2), NULL, NULL);
    expect_error(SN_ERR_SHAPE, "channels come last");
    sn_conv1d(cx, x, NORMAL(3, 2, 2), NULL, &(sn_conv_opts){.groups = 2});
    expect_error(SN_ERR_SHAPE, "2 groups do not divide 3 outputs");
    sn_conv1d(cx, x, NORMAL(3, 4, 2), NORMAL(4), NULL);
    expect_error(SN_ERR_SHAPE, "bias is [4], but must be [3]");
    sn_conv1d(cx, x, NORMAL(3, 4, 2), NULL, &(sn_conv_opts){.dilation = 5});
    expect_error(SN_ERR_SHAPE, "spans 6 positions, but x has 5");
}

TEST(a_conv_layer_names_the_option_that_is_wrong)
{
    conv_of((sn_conv_layer_opts){.in = 4, .out = 4});
    expect_error(SN_ERR_ARGUMENT, "kernel");
    conv_of((sn_conv_layer_opts){.in = 4, .out = 4, .kernel = 2, .stride = -1});
    expect_error(SN_ERR_ARGUMENT, "stride");
    conv_of((sn_conv_layer_opts){.in = 4, .out = 6, .kernel = 2, .groups = 4});
    expect_error(SN_ERR_ARGUMENT, "groups is 4, but must divide");
    conv_of((sn_conv_layer_opts){.in = 4, .out = 4, .kernel = 2, .padding = 1, .causal = true});
    expect_error(SN_ERR_ARGUMENT, "only one of causal and padding");
}
