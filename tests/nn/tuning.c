/* Freezing and LoRA. */
#include "tests/support/test.h"

static const struct {
    const char *name;
    sn_arch arch;
} families[] = {
    {.name = "linformer", .arch = SN_ARCH_LINFORMER},
    {.name = "gpt2", .arch = SN_ARCH_GPT2},
    {.name = "gptj", .arch = SN_ARCH_GPTJ},
    {.name = "llama", .arch = SN_ARCH_LLAMA},
};

static sn_module *model_of(sn_arch arch)
{
    sn_lm_opts opts = {.layers = 2, .width = 16, .heads = 2, .seq = 30, .arch = arch};
    return randomised(sn_lm_new(cx, &opts));
}

/* Gives the model adapters that are not zero, and returns it. */
static sn_module *adapted(sn_module *model, sn_lora_opts lora)
{
    sn_lora_add(cx, model, &lora);
    return randomised(model);
}

static sn_tensor *logits_of(sn_module *model)
{
    sn_tensor *ids = SHAPED(sn_arange(cx, SN_I32, 60), 2, 30);
    return sn_forward(cx, model, ids, NULL);
}

/* With spaces between them. */
static const char *names_with_gradients(sn_module *model)
{
    sn_backward(cx, TOTAL(sn_tanh(cx, logits_of(model))), NULL);
    const sn_dict *grads = take_gradients(model);
    sn_buffer *names = sn_buffer_new(cx);
    for (int64_t i = 0; i < sn_dict_count(grads); i++)
        sn_append(cx, names, "%s%s", i > 0 ? " " : "", sn_dict_name(grads, i));
    return names->text;
}

TEST(what_the_patterns_match_gets_no_gradient)
{
    sn_module *model = model_of(SN_ARCH_LLAMA);
    sn_module_freeze(cx, model, "tokens,blocks.0,norm,mlp,attn.[qk]");
    expect_text_is(names_with_gradients(model), "blocks.1.attn.v.weight blocks.1.attn.out.weight");
}

TEST(a_pattern_that_matches_no_whole_name_is_an_error_and_nothing_is_frozen)
{
    sn_module *model = model_of(SN_ARCH_LLAMA);
    const char *before = names_with_gradients(model);
    expect_text(before, "blocks.1.attn.v.weight");
    sn_module_freeze(cx, model, "blocks.1,att");
    expect_error(SN_ERR_ARGUMENT, "\"att\" matches no parameter");
    expect_text_is(names_with_gradients(model), before);
}

TEST(a_fresh_adapter_changes_no_logit)
{
    for (int i = 0; i < SN_LENGTH(families); i++) {
        set_case_name("%s", families[i].name);
        sn_module *model = model_of(families[i].arch);
        sn_tensor *before = logits_of(model);
        sn_lora_add(cx, model, &(sn_lora_opts){.rank = 3});
        expect_same(logits_of(model), before);
    }
}

TEST(a_saved_model_brings_its_adapters_back)
{
    for (int i = 0; i < SN_LENGTH(families); i++) {
        set_case_name("%s", families[i].name);
        sn_module *model = adapted(model_of(families[i].arch), (sn_lora_opts){.rank = 3});
        sn_module_save(cx, model, scratch("adapted.ckpt"));
        sn_module *opened = sn_lm_open(cx, scratch("adapted.ckpt"), NULL);
        expect_same(logits_of(opened), logits_of(model));
    }
}

TEST(merging_keeps_the_logits)
{
    for (int i = 0; i < SN_LENGTH(families); i++) {
        set_case_name("%s", families[i].name);
        sn_module *model = adapted(model_of(families[i].arch), (sn_lora_opts){.rank = 3});
        sn_tensor *before = logits_of(model);
        sn_lora_merge(cx, model);
        expect_close(logits_of(model), before, 1e-4, 0);
    }
}

TEST(merging_removes_the_adapters_so_that_others_can_be_added)
{
    for (int i = 0; i < SN_LENGTH(families); i++) {
        set_case_name("%s", families[i].name);
        sn_module *model = model_of(families[i].arch);
        int64_t base_size = sn_module_size(cx, model);
        sn_lora_add(cx, model, &(sn_lora_opts){.rank = 3});
        sn_lora_merge(cx, model);
        expect(sn_module_size(cx, model) == base_size);
        expect(sn_lora_add(cx, model, &(sn_lora_opts){.rank = 1}) == SN_OK);
    }
}

static const sn_lora_opts one_layer = {.rank = 2, .alpha = 6, .targets = "1.attn.v"};

TEST(an_adapter_adds_its_product_times_alpha_over_rank)
{
    sn_module *model = adapted(model_of(SN_ARCH_GPT2), one_layer);
    sn_module *layer = sn_module_child(cx, model, "blocks.1.attn.v");
    sn_tensor *a = sn_module_param(cx, layer, "lora.a"); /* [rank, in] */
    sn_tensor *b = sn_module_param(cx, layer, "lora.b"); /* [out, rank] */
    sn_tensor *update = sn_scale(cx, sn_matmul(cx, b, a), 6.0 / 2);
    sn_tensor *matrix = sn_add(cx, sn_module_param(cx, layer, "weight"), update);

    sn_tensor *x = NORMAL(5, 16);
    sn_tensor *expected = sn_linear(cx, x, matrix, sn_module_param(cx, layer, "bias"), NULL);
    expect_close(sn_forward(cx, layer, x, NULL), expected, 1e-5, 0);
}

TEST(only_the_adapters_get_gradients)
{
    sn_module *model = adapted(model_of(SN_ARCH_GPT2), one_layer);
    expect_text_is(names_with_gradients(model), "blocks.1.attn.v.lora.a blocks.1.attn.v.lora.b");
}

TEST(a_second_set_of_adapters_is_refused)
{
    sn_module *model = adapted(model_of(SN_ARCH_GPT2), one_layer);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2});
    expect_error(SN_ERR_STATE, "has adapters already");
}
