/* Building from a spec and a source of weights, and placing weights in another program's file. */
#include "models/formats/hub.h"
#include "models/lm.h"
#include "tests/support/hub.h"
#include "tests/support/rows.h"

static const sn_lm_opts small = {
    .arch = SN_ARCH_LLAMA, .layers = 2, .width = 16, .heads = 4, .key_heads = 2, .seq = 8};

static const sn_linear_layer_opts probe = {.in = 4, .out = 3};

static sn_dict *params_of_added_layer(sn_module *model)
{
    return sn_module_params(cx, sn_linear_layer_new(cx, model, "added", &probe));
}

TEST(a_layer_added_to_an_imported_model_starts_as_on_a_fresh_one)
{
    sn_module *opened = sn_lm_open(cx, hub_fixture("gpt2", ""), NULL);
    expect_same_dicts(params_of_added_layer(opened), params_of_added_layer(sn_lm_new(cx, &small)));
}

TEST(a_parameter_added_deep_in_a_saved_model_gets_its_initial_value)
{
    sn_module_save(cx, sn_lm_new(cx, &small), scratch("model.ckpt"));
    sn_module *opened = sn_lm_open(cx, scratch("model.ckpt"), NULL);
    sn_module *block = sn_module_child(cx, opened, "blocks.1");
    sn_tensor *added = sn_param_new(cx, block, "gain", SN_DIMS(3), &(sn_param_opts){.constant = 2});
    expect_values(added, 2, 2, 2);
}

TEST(a_model_parses_its_tokenizer_once)
{
    sn_module *model = sn_lm_open(cx, hub_fixture("gpt2", ""), NULL);
    const sn_tokenizer *first = sn_lm_tokenizer(cx, model);
    expect(first != NULL);
    expect(sn_lm_tokenizer(cx, model) == first);
}

TEST(the_tokenizer_that_another_context_gets_outlives_the_models_context)
{
    sn_ctx *owner = sn_ctx_new(NULL);
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, sn_lm_open(owner, hub_fixture("gpt2", ""), NULL));
    sn_ctx_free(owner);
    expect_text_is(sn_decode(cx, tokenizer, sn_encode(cx, tokenizer, "a word", 6, NULL), NULL),
                   "a word");
}

TEST(a_file_that_does_not_fit_its_config_is_refused_before_any_weight_is_made)
{
    const char *folder = hub_folder_with("gpt2", "{\"n_embd\":1024}", hub_weights("gpt2"));
    sn_ctx_reset_peak(cx);
    sn_lm_open(cx, folder, NULL);
    expect_error(SN_ERR_FORMAT, "config.json makes it [340,1024]");
    expect(sn_ctx_stat(cx, SN_STAT_PEAK_BYTES) < 1 << 20);
}

/* Layers that differ */

static sn_blueprint *with_wide_second_mlp(void)
{
    sn_blueprint *blueprint = sn_blueprint_of_settings(cx, sn_settings_of_opts(&small), NULL);
    expect(blueprint != NULL);
    blueprint->spec->layers[1].mlp.hidden = 200;
    return blueprint;
}

TEST(each_layer_is_built_from_its_own_spec)
{
    sn_module *model = sn_lm_build(cx, with_wide_second_mlp());
    expect_shape(sn_module_param(cx, model, "blocks.0.mlp.up.weight"), 48, 16);
    expect_shape(sn_module_param(cx, model, "blocks.1.mlp.up.weight"), 200, 16);
}

static double forecast_of(sn_module *model, const char *what)
{
    sn_forecast_opts pass = {.batch = 1, .seq = 8};
    return sn_dict_real(cx, sn_lm_forecast(cx, model, &pass), what);
}

TEST(the_forecast_counts_each_layer_by_its_own_spec)
{
    double even = forecast_of(sn_lm_new(cx, &small), "flops");
    double uneven = forecast_of(sn_lm_outline(cx, with_wide_second_mlp()), "flops");
    double more_weights = 3 * 16 * (200 - 48);
    double passes = 3;
    expect_near(uneven - even, 2 * 8 * passes * more_weights, 1e-6);
}

TEST(an_outline_is_forecast_as_its_model_is)
{
    const sn_blueprint *blueprint = with_wide_second_mlp();
    double real = forecast_of(sn_lm_build(cx, blueprint), "peak_bytes");
    expect(real > 0);
    expect(forecast_of(sn_lm_outline(cx, blueprint), "peak_bytes") == real);
}

/* Export */

static const struct {
    const char *name;
    sn_lm_opts change;
    const char *cause;
} inexpressible[] = {
    {"grouped heads in gpt2", {.arch = SN_ARCH_GPT2, .key_heads = 2}, "its heads and key heads"},
    {"another base in gptj", {.arch = SN_ARCH_GPTJ, .rotary_base = 500}, "its rotary positions"},
    {"partial rotation in llama", {.arch = SN_ARCH_LLAMA, .rotary = 2}, "its rotary positions"},
    {"chunks in llama",
     {.arch = SN_ARCH_LLAMA, .attention = SN_ATTENTION_CHUNKED},
     "its kind of attention"},
};

TEST_ROWS(export_is_refused_if_the_config_would_read_back_as_another_model, inexpressible)
{
    sn_lm_opts opts = row->change;
    opts.layers = 1;
    opts.width = 16;
    opts.heads = 4;
    opts.seq = 8;
    sn_lm_export(cx, sn_lm_new(cx, &opts), scratch("out"), NULL);
    expect_error(SN_ERR_UNSUPPORTED, row->cause);
    expect(!sn_exists(scratch("out")));
}

TEST(a_dropout_that_the_config_cannot_say_does_not_stop_an_export)
{
    sn_lm_opts opts = small;
    opts.dropout = 0.1;
    sn_lm_export(cx, sn_lm_new(cx, &opts), scratch("out"), NULL);
    expect(sn_exists(scratch("out/config.json")));
}

/* Fused tensors. The model has 2 key heads of 4 channels, and 2 heads to each. */

static const struct {
    const char *name;
    bool by_head;
    int64_t first_rows_of_k[2]; /* where each of its heads starts, among the 32 rows */
} fusions[] = {
    {"one after the other", false, {16, 20}},
    {"a key head at a time", true, {8, 24}},
};

TEST_ROWS(fused_modules_lie_in_their_tensor_as_the_table_says_and_come_back, fusions)
{
    const sn_hub_module modules[] = {
        {.ours = "attn.q", .theirs = "qkv", .by_head = row->by_head},
        {.ours = "attn.k", .theirs = "qkv", .by_head = row->by_head},
        {.ours = "attn.v", .theirs = "qkv", .by_head = row->by_head},
        {0},
    };
    sn_hub_family family = {.blocks = "h", .block_modules = modules};
    sn_module *model = randomised(sn_lm_new(cx, &small));
    sn_hub_layout layout = {
        .family = &family, .spec = sn_lm_state(model)->spec, .params = sn_module_params(cx, model)};
    const char *path = "blocks.1.attn.k.weight";
    sn_tensor *k = sn_detach(cx, sn_module_param(cx, model, path));
    sn_placement placement = sn_hub_place(cx, &layout, path);
    expect_text_is(placement.name, "h.1.qkv.weight");

    sn_tensor *theirs = sn_zeros(cx, sn_placement_shape(&placement));
    sn_placement_fill(cx, &placement, theirs, k);
    expect_shape(theirs, 32, 16);
    for (int64_t head = 0; head < 2; head++) {
        int64_t first = row->first_rows_of_k[head];
        expect_same(sn_slice(cx, theirs, 0, first, first + 4, 1),
                    sn_slice(cx, k, 0, 4 * head, 4 * head + 4, 1));
    }

    sn_dict *stored = sn_dict_new(cx);
    sn_dict_set_tensor(cx, stored, "k", sn_placement_view(cx, &placement, theirs));
    sn_module *holder = sn_module_new(cx, NULL, NULL, NULL, NULL);
    sn_tensor *back = sn_param_from(cx, sn_stored_source(stored), holder, "k", SN_DIMS(8, 16),
                                    (sn_param_opts){0});
    expect_same(back, k);
}

static const struct {
    const char *name;
    bool transposed, by_head;
} odd_rows[] = {
    {.name = "transposed", .transposed = true},
    {.name = "by_head", .by_head = true},
};

TEST_ROWS(fused_modules_that_disagree_on_their_tensor_are_an_error, odd_rows)
{
    const sn_hub_module modules[] = {
        {.ours = "attn.q", .theirs = "qk"},
        {.ours = "attn.k", .theirs = "qk", .transposed = row->transposed, .by_head = row->by_head},
        {0},
    };
    sn_hub_family family = {.blocks = "h", .block_modules = modules};
    sn_module *model = sn_lm_new(cx, &small);
    sn_hub_layout layout = {
        .family = &family, .spec = sn_lm_state(model)->spec, .params = sn_module_params(cx, model)};
    sn_hub_place(cx, &layout, "blocks.0.attn.q.weight");
    expect_error(SN_ERR_STATE, "fuses attn.q and attn.k in qk, but they differ");
}
