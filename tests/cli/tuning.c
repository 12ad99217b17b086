/* `sennit train --init`, with and without LoRA. */
#include "tests/support/hub.h"
#include "tests/support/runs.h"

#define LLAMA "tests/fixtures/hub/llama"
#define TUNE "train @text --init " LLAMA " --lora 2 --freeze blocks.0 --steps 6 --batch 2 --quiet"

/* Makes the folder "run", in which adapters on the second of two blocks were trained. The run is
 * stopped and resumed on the way. */
static void lora_run(void)
{
    write_corpus("text", 1400);
    expect_exit(sennit(TUNE " --out @run --stop-after 2"), 0);
    expect_exit(sennit("train --out @run --resume"), 0);
}

static const sn_dict *saved_under(const char *run, const char *prefix)
{
    const sn_dict *saved = sn_checkpoint_read(cx, sn_path(cx, scratch(run), "last.ckpt"));
    return sn_dict_under(cx, saved, prefix);
}

TEST(a_lora_run_resumes_exactly)
{
    lora_run();
    expect_exit(sennit(TUNE " --out @whole"), 0);
    expect_same_dicts(saved_under("run", "optim.first."), saved_under("whole", "optim.first."));
}

TEST(a_lora_run_leaves_the_base_alone)
{
    lora_run();
    const sn_dict *base = params_of_saved(LLAMA);
    const sn_dict *weights = saved_under("run", "model.");
    expect(sn_dict_count(base) > 0);
    for (int64_t i = 0; i < sn_dict_count(base); i++) {
        const char *path = sn_dict_name(base, i);
        set_case_name("%s", path);
        expect_same(sn_dict_tensor(cx, weights, path), sn_dict_tensor_at(base, i));
    }
}

TEST(a_lora_run_trains_the_adapters_that_are_not_frozen)
{
    const int64_t layers_in_a_block = 7;
    lora_run();
    const sn_dict *moments = saved_under("run", "optim.first.");
    expect(sn_dict_count(moments) == 2 * layers_in_a_block);
    const sn_dict *weights = saved_under("run", "model.");
    expect(largest(sn_dict_tensor(cx, weights, "blocks.1.mlp.down.lora.b")) > 0);
}

TEST(a_lora_run_exports_its_adapters_under_the_names_of_peft)
{
    lora_run();
    expect_exit(sennit("export @run @adapter --adapter"), 0);
    const sn_dict *theirs = sn_safetensors_read(cx, scratch("adapter/adapter_model.safetensors"));
    const char *their_name = "base_model.model.model.layers.1.mlp.down_proj.lora_B.weight";
    sn_tensor *ours = sn_dict_tensor(cx, saved_under("run", "model."), "blocks.1.mlp.down.lora.b");
    expect_same(sn_dict_tensor(cx, theirs, their_name), ours);
}

TEST(a_merged_export_has_no_adapter_left)
{
    lora_run();
    expect_exit(sennit("export @run @merged"), 0);
    expect_text(sennit("export @merged @none --adapter").err, "has no adapter");
}

TEST(a_lora_run_can_be_tuned_again_at_another_rank)
{
    lora_run();
    expect_exit(sennit("train @text --init @run --lora 3 --steps 1 --out @again"), 0);
}

TEST(lora_needs_a_model_to_start_from)
{
    write_corpus("text", 1400);
    expect_text(sennit("train @text --lora 2 --out @no").err, "from --init");
}

TEST(lora_alpha_needs_lora_even_if_the_model_has_adapters)
{
    lora_run();
    expect_text(sennit("train @text --init @run --lora-alpha 2 --out @no").err, "needs --lora");
}

TEST(tuning_on_text_takes_shorter_windows_than_a_long_model_allows_unless_asked)
{
    write_corpus("text", 1400);
    sn_module *model =
        sn_lm_new(cx, &(sn_lm_opts){.layers = 1, .width = 8, .heads = 1, .seq = 600});
    sn_module_save(cx, model, scratch("long.ckpt"));
    outcome by_default = sennit("train @text --init @long.ckpt --steps 1 --out @short");
    expect_text(by_default.err, " 5 training sequences");
    outcome asked = sennit("train @text --init @long.ckpt --steps 1 --out @full --seq 600");
    expect_text(asked.err, " 3 training sequences");
}
