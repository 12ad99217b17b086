/* What an export's dtype does to the weights is refused or announced. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define MATRIX "blocks.0.mlp.up.weight"
#define FACTOR "blocks.0.mlp.up.lora.b"

/* Its base is exact in bf16, as a published model is. Only one layer has an adapter. */
static sn_module *adapted_model(void)
{
    sn_lm_opts opts = {.layers = 1, .width = 16, .heads = 2, .seq = 8, .arch = SN_ARCH_GPT2};
    sn_module *model = randomised(sn_lm_new(cx, &opts));
    sn_tensor *matrix = sn_module_param(cx, model, MATRIX);
    sn_assign(cx, matrix, sn_cast(cx, sn_cast(cx, sn_detach(cx, matrix), SN_BF16), SN_F32));
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 1, .targets = "mlp.up"});
    return model;
}

/* Saves that model as "m.ckpt", with every element of one parameter set to `value`. */
static void save_with(const char *path, double value)
{
    sn_module *model = adapted_model();
    sn_tensor *param = sn_module_param(cx, model, path);
    sn_assign(cx, param, sn_full(cx, sn_tensor_shape(param), value));
    sn_module_save(cx, model, scratch("m.ckpt"));
    expect_ok();
}

static const struct {
    const char *name, *param;
    double value;
    const char *destination, *message;
} unfit[] = {
    {.name = "1e5 in f16",
     .param = MATRIX,
     .value = 1e5,
     .destination = "@out --dtype f16",
     .message = MATRIX " reaches 100000, which overflows f16; use --dtype bf16 or f32"},
    {.name = "what rounds up beyond bf16",
     .param = MATRIX,
     .value = -3.4e38,
     .destination = "@out --dtype bf16",
     .message = "overflows bf16"},
    {.name = "an overflow by the merge",
     .param = FACTOR,
     .value = 1e7,
     .destination = "@out --dtype f16",
     .message = MATRIX " reaches"},
    {.name = "NaN in f32",
     .param = "norm.bias",
     .value = NAN,
     .destination = "@out",
     .message = "norm.bias is not finite"},
    {.name = "infinity in a checkpoint",
     .param = MATRIX,
     .value = INFINITY,
     .destination = "@out.ckpt",
     .message = MATRIX " is not finite"},
    {.name = "NaN in an adapter",
     .param = FACTOR,
     .value = NAN,
     .destination = "@out --adapter",
     .message = FACTOR " is not finite"},
    {.name = "1e5 in an adapter in f16",
     .param = FACTOR,
     .value = 1e5,
     .destination = "@out --adapter --dtype f16",
     .message = FACTOR " reaches 100000"},
};

TEST_ROWS(a_weight_that_would_not_be_finite_is_named_and_nothing_is_written, unfit)
{
    save_with(row->param, row->value);
    outcome result = sennit("export @m.ckpt %s", row->destination);
    expect_exit(result, 1);
    expect_text(result.err, row->message);
    expect_text_lacks(listing(scratch("."), ""), "draft");
    expect(!sn_exists(scratch("out")));
    expect(!sn_exists(scratch("out.ckpt")));
}

TEST(the_largest_f16_is_exported)
{
    save_with(MATRIX, 65504);
    expect_exit(sennit("export @m.ckpt @out --dtype f16"), 0);
}

TEST(an_update_that_rounding_loses_is_announced_with_its_share)
{
    save_with(FACTOR, 1e-6);
    outcome result = sennit("export @m.ckpt @out --dtype bf16");
    expect_exit(result, 0);
    expect_text(result.err, "rounding to bf16 loses 100% of the adapter's update");
    expect_text(result.err, "use --dtype f16 or f32");
}

static const struct {
    const char *name;
    double factor;
    const char *dtype;
} surviving[] = {
    {.name = "a large one in bf16", .factor = 0.1, .dtype = "bf16"},
    {.name = "a small one in f32", .factor = 1e-6, .dtype = "f32"},
    {.name = "none at all", .factor = 0, .dtype = "bf16"},
};

TEST_ROWS(an_update_that_survives_gives_no_notice, surviving)
{
    save_with(FACTOR, row->factor);
    outcome result = sennit("export @m.ckpt @out --dtype %s", row->dtype);
    expect_exit(result, 0);
    expect_text_is(result.err, "");
}
