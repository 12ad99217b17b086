/* Freezing and LoRA. */
#include "tests/support/runs.h"

#define LLAMA "tests/fixtures/hub/llama"

static sn_module *model_of(sn_arch arch)
{
    return randomised(sn_lm_new(
        cx, &(sn_lm_opts){.layers = 2, .width = 16, .heads = 2, .seq = 30, .arch = arch}));
}

static sn_tensor *logits_of(sn_module *model)
{
    return sn_forward(cx, model, SHAPED(sn_arange(cx, SN_I32, 60), 2, 30), NULL);
}

static const char *names_with_gradients(sn_module *model)
{
    sn_backward(cx, TOTAL(sn_tanh(cx, logits_of(model))), NULL);
    const sn_dict *params = sn_module_params(cx, model);
    const char *names = "";
    for (int64_t i = 0; i < sn_dict_count(params); i++)
        if (sn_tensor_grad(sn_dict_tensor_at(params, i)))
            names = sn_format(cx, "%s%s ", names, sn_dict_name(params, i));
    return names;
}

TEST(patterns_freeze_whole_names_and_one_without_a_match_changes_nothing)
{
    sn_module *model = model_of(SN_ARCH_LLAMA);
    sn_module_freeze(cx, model, "blocks.1,att");
    expect_error(SN_ERR_ARGUMENT, "\"att\" matches no parameter");
    sn_module_freeze(cx, model, "tokens,blocks.0,norm,mlp,attn.[qk]");
    expect(
        !strcmp(names_with_gradients(model), "blocks.1.attn.v.weight blocks.1.attn.out.weight "));
}

TEST(a_fresh_adapter_changes_nothing_and_a_merged_one_gives_the_same_logits)
{
    for (sn_arch arch = SN_ARCH_LINFORMER; arch <= SN_ARCH_LLAMA; arch++) {
        sn_module *model = model_of(arch);
        sn_tensor *before = logits_of(model);
        int64_t size = sn_module_size(cx, model);
        sn_lora_add(cx, model, &(sn_lora_opts){.rank = 3});
        expect_same(logits_of(model), before);

        sn_tensor *adapted = logits_of(randomised(model));
        sn_module_save(cx, model, scratch("adapted.ckpt"));
        expect_same(logits_of(sn_lm_open(cx, scratch("adapted.ckpt"), NULL)), adapted);
        if (arch != SN_ARCH_LINFORMER) {
            sn_lm_export(cx, model, scratch("merged"), &(sn_export_opts){.force = true});
            expect_close(logits_of(sn_lm_open(cx, scratch("merged"), NULL)), adapted, 1e-4, 0);
        }
        sn_lora_merge(cx, model);
        expect_close(logits_of(model), adapted, 1e-4, 0);
        expect(sn_module_size(cx, model) == size);
        expect(sn_lora_add(cx, model, &(sn_lora_opts){.rank = 1}) == SN_OK);
    }
}

TEST(an_adapter_adds_its_product_times_alpha_over_rank_and_alone_gets_gradients)
{
    sn_module *model = model_of(SN_ARCH_GPT2);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .alpha = 6, .targets = "1.attn.v"});
    sn_module *layer = sn_module_child(cx, randomised(model), "blocks.1.attn.v");
    sn_tensor *x = NORMAL(5, 16), *product = sn_matmul(cx, sn_module_param(cx, layer, "lora.b"),
                                                       sn_module_param(cx, layer, "lora.a"));
    sn_tensor *matrix = sn_add(cx, sn_module_param(cx, layer, "weight"), sn_scale(cx, product, 3));
    expect_close(sn_forward(cx, layer, x, NULL),
                 sn_linear(cx, x, matrix, sn_module_param(cx, layer, "bias"), NULL), 1e-5, 0);
    expect(!strcmp(names_with_gradients(model), "blocks.1.attn.v.lora.a blocks.1.attn.v.lora.b "));
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2});
    expect_error(SN_ERR_STATE, "has adapters already");
}

#define TUNE "train @text --init " LLAMA " --lora 2 --freeze blocks.0 --steps 6 --batch 2 --quiet"

TEST(a_lora_run_leaves_the_base_alone_resumes_exactly_and_exports_both_ways)
{
    write_corpus("text", 1400);
    expect(sennit(TUNE " --out @whole").status == 0);
    expect(sennit(TUNE " --out @cut --stop-after 2").status == 0);
    expect(sennit("train --out @cut --resume").status == 0);
    const sn_dict *saved = sn_checkpoint_read(cx, scratch("cut/last.ckpt")),
                  *base = sn_module_params(cx, sn_lm_open(cx, LLAMA, NULL)),
                  *weights = sn_dict_under(cx, saved, "model."),
                  *moments = sn_dict_under(cx, saved, "optim.first.");
    expect_same_dicts(moments, sn_dict_under(cx, sn_checkpoint_read(cx, scratch("whole/last.ckpt")),
                                             "optim.first."));
    for (int64_t i = 0; i < sn_dict_count(base); i++)
        expect_same(sn_dict_tensor(cx, weights, sn_dict_name(base, i)), sn_dict_tensor_at(base, i));
    expect(sn_dict_count(moments) == 14); /* two factors for each of a block's 7 layers */
    expect(largest(sn_dict_tensor(cx, weights, "blocks.1.mlp.down.lora.b")) > 0);

    expect(sennit("export @cut @adapter --adapter").status == 0);
    expect_same(
        sn_dict_tensor(cx, sn_safetensors_read(cx, scratch("adapter/adapter_model.safetensors")),
                       "base_model.model.model.layers.1.mlp.down_proj.lora_B.weight"),
        sn_dict_tensor(cx, weights, "blocks.1.mlp.down.lora.b"));
    expect(sennit("export @cut @merged").status == 0);
    expect_text(sennit("export @merged @none --adapter").err, "has no adapter");
    expect(sennit("train @text --init @cut --lora 3 --steps 1 --out @again").status == 0);
    expect_text(sennit("train @text --lora 2 --out @no").err, "from --init");
    expect_text(sennit("train @text --init @cut --lora-alpha 2 --out @no").err, "needs --lora");
}

TEST(tuning_on_text_takes_shorter_windows_than_a_long_model_allows)
{
    write_corpus("text", 1400);
    sn_module_save(cx,
                   sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 1, .seq = 600}),
                   scratch("long.ckpt"));
    expect_text(sennit("train @text --init @long.ckpt --steps 1 --out @short").err,
                " 5 training sequences");
    expect_text(sennit("train @text --init @long.ckpt --steps 1 --out @full --seq 600").err,
                " 3 training sequences");
}

TEST(three_adapters_that_become_one_for_peft_keep_their_scale)
{
    sn_module *model = sn_lm_open(cx, "tests/fixtures/hub/gpt2", NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .alpha = 5, .targets = "attn.[qkv]"});
    sn_lm_export(cx, model, scratch("out"), &(sn_export_opts){.adapter = true});
    const char *config = read_file(scratch("out/adapter_config.json"))->text;
    expect_text(config, "h.0.attn.c_attn\": 15.0");
    expect_text(config, "h.0.attn.c_attn\": 6");
}
