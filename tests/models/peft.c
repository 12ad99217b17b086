/* A folder of PEFT's adapters as a model: finding its base, its function, and training on. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include "base/json.h"

#include <unistd.h>

#define CONFIG "adapter_config.json"
#define WEIGHTS "adapter_model.safetensors"
#define C_ATTN "base_model.model.transformer.h.1.attn.c_attn"

static sn_tensor *logits_of(sn_module *model)
{
    return sn_forward(cx, model, SHAPED(IDS(5, 9, 2, 77, 31), 1, 5), NULL);
}

static sn_module *opened(const char *name)
{
    return sn_lm_open(cx, scratch(name), NULL);
}

/* Exports random adapters to @<name>, and returns the model that has them. */
static sn_module *export_adapter(const char *family, const char *targets, const char *name)
{
    sn_module *model = sn_lm_open(cx, hub_fixture(family, ""), NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 2, .alpha = 3, .targets = targets});
    const sn_dict *params = sn_module_params(cx, model);
    for (int64_t i = 0; i < sn_dict_count(params); i++) {
        sn_tensor *param = sn_dict_tensor_at(params, i);
        if (sn_ends_with(sn_dict_name(params, i), "lora.b"))
            sn_assign(cx, param, sn_normal(cx, sn_tensor_shape(param), 0.3));
    }
    sn_lm_export(cx, model, scratch(name), &(sn_export_opts){.adapter = true});
    expect_ok();
    return model;
}

static void change_config(const char *changes)
{
    json_t *config = sn_json_read(cx, scratch("adapter/" CONFIG));
    json_object_update(config, sn_json_parse(cx, changes, (int64_t)strlen(changes)));
    sn_json_write(cx, scratch("adapter/" CONFIG), config);
}

TEST(an_exported_adapter_comes_back_bit_for_bit_in_every_family)
{
    for (int i = 0; i < SN_LENGTH(hub_families); i++) {
        for (const char *const *targets = SN_NAMES("*", "attn.[qv],blocks.0.mlp.up"); *targets;
             targets++) {
            set_case_name("%s, %s", hub_families[i], *targets);
            const char *name = sn_format(cx, "%s%c", hub_families[i], **targets);
            sn_module *model = export_adapter(hub_families[i], *targets, name);
            expect_same_dicts(params_of_saved(scratch(name)), sn_module_params(cx, model));
        }
    }
}

/* As PEFT writes them */

static const struct {
    const char *name, *changes;
    double scale;
} scalings[] = {
    {.name = "alpha over the rank", .changes = "{\"lora_alpha\":6}", .scale = 1.5},
    {.name = "rank-stabilised", .changes = "{\"lora_alpha\":6,\"use_rslora\":true}", .scale = 3},
    {.name = "an alpha of its own",
     .changes = "{\"alpha_pattern\":{\"attn\":9,\"c_attn\":2}}",
     .scale = 0.5},
};

TEST_ROWS(a_fused_module_adds_its_scaled_product_to_its_matrix, scalings)
{
    export_adapter("gpt2", "blocks.0.mlp.up", "adapter");
    sn_dict *factors = sn_safetensors_read(cx, scratch("adapter/" WEIGHTS));
    sn_tensor *a = NORMAL(4, 32);
    sn_tensor *b = NORMAL(96, 4);
    sn_dict_set_tensor(cx, factors, C_ATTN ".lora_A.weight", a);
    sn_dict_set_tensor(cx, factors, C_ATTN ".lora_B.weight", b);
    sn_safetensors_write(cx, scratch("adapter/" WEIGHTS), factors);
    change_config("{\"rank_pattern\":{\"c_attn\":4},\"target_modules\":[\"c_attn\",\"c_fc\"]}");
    change_config(row->changes);

    sn_lm_export(cx, opened("adapter"), scratch("merged"), NULL);
    const char *matrix = "transformer.h.1.attn.c_attn.weight";
    sn_tensor *merged =
        sn_dict_tensor(cx, sn_safetensors_read(cx, scratch("merged/model.safetensors")), matrix);
    sn_tensor *update = sn_sub(cx, merged, sn_dict_tensor(cx, hub_weights("gpt2"), matrix));
    expect_close(sn_transpose(cx, update, 0, 1), sn_scale(cx, sn_matmul(cx, b, a), row->scale),
                 1e-6, 0);
}

static const struct {
    const char *name, *changes;
} refusals[] = {
    {.name = "peft_type: \"IA3\" is not supported", .changes = "{\"peft_type\":\"IA3\"}"},
    {.name = "the rank 16, but its factors have", .changes = "{\"r\":16,\"rank_pattern\":{}}"},
    {.name = "target_modules: it lacks", .changes = "{\"target_modules\":[\"other\"]}"},
    {.name = "use_dora: true is not supported", .changes = "{\"use_dora\":true}"},
    {.name = "modules_to_save", .changes = "{\"modules_to_save\":[\"lm_head\"]}"},
    {.name = "init_lora_weights: \"pissa\"", .changes = "{\"init_lora_weights\":\"pissa\"}"},
    {.name = "task_type: \"SEQ_CLS\"", .changes = "{\"task_type\":\"SEQ_CLS\"}"},
    {.name = "a regular expression is not supported",
     .changes = "{\"alpha_pattern\":{\".*proj\":2}}"},
    {.name = "check that the adapter was made for this base",
     .changes = "{\"base_model_name_or_path\":\"tests/fixtures/hub/qwen3\"}"},
};

TEST_ROWS(an_adapter_that_would_give_another_function_is_refused, refusals)
{
    export_adapter("llama", "*", "adapter");
    change_config(row->changes);
    opened("adapter");
    expect_error(SN_ERR_FORMAT, row->name);
}

TEST(a_tensor_that_has_no_layer_is_refused_by_name)
{
    export_adapter("llama", "*", "adapter");
    sn_lm_open(cx, scratch("adapter"), &(sn_lm_open_opts){.base = hub_fixture("gpt2", "")});
    expect_error(SN_ERR_UNSUPPORTED, "the tensor base_model.model.model.layers.0.");
}

/* The base */

TEST(a_base_that_is_not_there_is_named_and_can_be_given)
{
    sn_module *model = export_adapter("qwen3", "*", "adapter");
    change_config("{\"base_model_name_or_path\":\"maker/absent\"}");
    opened("adapter");
    expect_error(SN_ERR_FILE,
                 "its base, maker/absent, is neither on disk nor in the Hugging Face cache");
    sn_lm_open_opts opts = {.base = hub_fixture("qwen3", "")};
    expect_same(logits_of(sn_lm_open(cx, scratch("adapter"), &opts)), logits_of(model));
}

/* Puts a family's fixture into a cache in @hub, as maker/tiny. */
static void cache_model(const char *family)
{
    sn_make_folder(cx, scratch("hub/models--maker--tiny/refs"));
    sn_make_folder(cx, scratch("hub/models--maker--tiny/snapshots"));
    write_text("hub/models--maker--tiny/refs/main", "abc1");
    expect(symlink(sn_real_path(cx, hub_fixture(family, "")),
                   scratch("hub/models--maker--tiny/snapshots/abc1")) == 0);
}

TEST(a_base_is_found_by_its_name_in_the_cache)
{
    sn_module *model = export_adapter("phi3", "*", "adapter");
    change_config("{\"base_model_name_or_path\":\"maker/tiny\"}");
    cache_model("phi3");
    setenv("HF_HUB_CACHE", scratch("hub"), 1);
    sn_module *found = opened("adapter");
    unsetenv("HF_HUB_CACHE");
    expect_same(logits_of(found), logits_of(model));
}

TEST(a_folder_of_the_cache_is_a_model)
{
    cache_model("phi3");
    expect_same_dicts(params_of_saved(scratch("hub/models--maker--tiny")),
                      params_of_saved(hub_fixture("phi3", "")));
}

TEST(an_adapter_beside_a_model_applies_to_that)
{
    sn_module *model = export_adapter("gpt2", "*", "adapter");
    change_config("{\"base_model_name_or_path\":null}");
    write_text("adapter/config.json", read_file(hub_fixture("gpt2", "config.json"))->text);
    sn_safetensors_write(cx, scratch("adapter/model.safetensors"), hub_weights("gpt2"));
    expect_same(logits_of(opened("adapter")), logits_of(model));
}

TEST(a_base_for_a_model_that_is_no_adapter_is_refused)
{
    sn_lm_open(cx, hub_fixture("gpt2", ""), &(sn_lm_open_opts){.base = hub_fixture("gpt2", "")});
    expect_error(SN_ERR_ARGUMENT, "--base is for a PEFT adapter's folder");
}

TEST(a_template_that_was_saved_with_an_adapter_is_used)
{
    export_adapter("llama", "*", "adapter");
    write_text("adapter/chat_template.jinja", "Q: {{ messages[0].content }}");
    expect_text_is(sn_chat_prompt(cx, opened("adapter"), SN_NAMES("user", "Hi")), "Q: Hi");
}

/* The command */

#define TUNE "train @text --init @adapter --seq 16 --batch 2 --steps 4 --json "

TEST(an_adapter_goes_on_training_and_resumes_and_stays_one_of_its_base)
{
    write_corpus("text", 2000);
    sn_module *before = export_adapter("gemma3", "attn.[qv]", "adapter");
    expect_exit(sennit(TUNE "--out @whole"), 0);
    expect_exit(sennit(TUNE "--out @run --stop-after 2"), 0);
    expect_exit(sennit(TUNE "--out @run --resume"), 0);
    expect_exit(sennit("export @run/last.ckpt @again --adapter"), 0);

    const sn_dict *after = params_of_saved(scratch("again"));
    expect_same_dicts(after, params_of_saved(scratch("whole/last.ckpt")));
    const char *factor = "blocks.0.attn.q.lora.b";
    double moved =
        largest(sn_sub(cx, sn_dict_tensor(cx, after, factor), sn_module_param(cx, before, factor)));
    expect(moved > 0);
    expect(moved < 0.01);
}

TEST(another_rank_merges_the_adapter_first_and_says_so)
{
    write_corpus("text", 2000);
    export_adapter("llama", "*", "adapter");
    expect_text(sennit(TUNE "--out @run --lora 3").err, "of rank 2, is merged into its base");
}

TEST(a_merged_export_does_not_replace_the_base_that_it_reads)
{
    export_adapter("llama", "*", "adapter");
    sn_lm_export(cx, sn_lm_open(cx, hub_fixture("llama", ""), NULL), scratch("base"), NULL);
    expect_text(sennit("export @adapter @base --base @base --force").err, "which is its own input");
    expect_exit(sennit("export @adapter @merged --base @base"), 0);
}
