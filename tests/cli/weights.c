/* --weights: LoRA over frozen matrices in fewer bits, and the base that such a run stores once. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include "ckpt/base.h"

#include <stdio.h>

#define TUNE "train @text --init @model --lora 2 --lr 0.01 --steps 6 --batch 2 --quiet --json "

static void prepare(sn_dtype dtype)
{
    write_corpus("text", 3000);
    write_blocky_llama("model", dtype);
}

static const sn_dict *last_of(const char *run)
{
    return sn_checkpoint_read(cx, sn_path(cx, scratch(run), "last.ckpt"));
}

static const sn_dict *moments_of(const char *run)
{
    return sn_dict_under(cx, last_of(run), "optim.first.");
}

static const char *base_of(const char *run)
{
    const char *name = listing(scratch(run), ".safetensors");
    expect(sn_matches_any(SN_NAMES(SN_BASE_PATTERN), name));
    return sn_path(cx, scratch(run), name);
}

static const struct {
    const char *name;
    sn_dtype dtype;
} formats[] = {
    {.name = "bf16", .dtype = SN_BF16},
    {.name = "f16", .dtype = SN_F16},
    {.name = "q8_0", .dtype = SN_Q8_0},
    {.name = "q4_0", .dtype = SN_Q4_0},
};

TEST(lora_on_a_bf16_file_follows_lora_on_its_float32_copy)
{
    prepare(SN_BF16);
    expect_exit(sennit(TUNE "--out @held --weights bf16"), 0);
    expect_exit(sennit(TUNE "--out @copied"), 0);
    const sn_dict *held = moments_of("held");
    const sn_dict *copied = moments_of("copied");
    expect(sn_dict_count(copied) > 0);
    for (int64_t i = 0; i < sn_dict_count(copied); i++) {
        sn_tensor *moment = sn_dict_tensor_at(copied, i);
        expect(largest(moment) > 0);
        expect_close(sn_dict_tensor(cx, held, sn_dict_name(copied, i)), moment, 1e-4, 0);
    }
}

TEST_ROWS(a_run_has_the_same_bits_on_any_threads_and_after_a_resume, formats)
{
    prepare(SN_F32);
    expect_exit(sennit(TUNE "--weights %s --out @whole --threads 1", row->name), 0);
    expect_exit(sennit(TUNE "--weights %s --out @run --threads 3 --stop-after 2", row->name), 0);
    expect(remove_tree(scratch("model")) == 0);
    expect_exit(sennit("train --out @run --resume --threads 2"), 0);
    expect_same_dicts(moments_of("run"), moments_of("whole"));
    expect(sn_tensor_dtype(sn_dict_tensor(cx, last_of("run"), "model.tokens.weight")) ==
           row->dtype);
}

TEST_ROWS(converting_while_loading_gives_the_model_of_a_converted_file, formats)
{
    prepare(SN_F32);
    expect_exit(sennit("export @model @model.gguf --dtype %s", row->name), 0);
    outcome converted = sennit("eval @model @text --json --weights %s", row->name);
    expect_text_is(field(converted, "loss"),
                   field(sennit("eval @model.gguf @text --json"), "loss"));
    expect(numeric_field(converted, "loss") !=
           numeric_field(sennit("eval @model @text --json"), "loss"));
}

TEST(a_checkpoint_holds_only_what_trains)
{
    prepare(SN_F32);
    expect_exit(sennit(TUNE "--weights q4_0 --out @run"), 0);
    const sn_dict *own = sn_safetensors_read(cx, scratch("run/last.ckpt"));
    expect(sn_dict_kind(own, "model.blocks.0.mlp.up.lora.b"));
    expect(!sn_dict_kind(own, "model.blocks.0.mlp.up.weight"));
    expect(sn_dict_kind(sn_checkpoint_read(cx, base_of("run")), "model.blocks.0.mlp.up.weight"));
}

TEST(without_the_flag_a_checkpoint_stands_alone_in_format_1)
{
    prepare(SN_BF16);
    expect_exit(sennit(TUNE "--out @run"), 0);
    expect_text_is(listing(scratch("run"), ".safetensors"), "");
    expect_text(read_file(scratch("run/last.ckpt"))->text + sizeof(uint64_t),
                "\"sennit.version\":\"1\"");
}

TEST(the_folder_can_be_moved)
{
    prepare(SN_F32);
    expect_exit(sennit(TUNE "--weights q8_0 --out @run"), 0);
    const char *loss = field(sennit("eval @run @text --json"), "loss");
    expect(remove_tree(scratch("model")) == 0);
    expect(rename(scratch("run"), scratch("moved")) == 0);
    expect_text_is(field(sennit("eval @moved @text --json"), "loss"), loss);
}

TEST(a_missing_base_is_named)
{
    prepare(SN_F32);
    expect_exit(sennit(TUNE "--weights q8_0 --out @run"), 0);
    const char *base = base_of("run");
    sn_remove(cx, base);
    outcome refused = sennit("eval @run @text");
    expect(refused.status != 0);
    expect_text(refused.err, sn_base_name(base));
}

TEST(a_changed_base_is_named)
{
    prepare(SN_F32);
    expect_exit(sennit(TUNE "--weights q8_0 --out @run"), 0);
    expect_exit(sennit(TUNE "--weights q4_0 --out @other"), 0);
    const char *base = base_of("run");
    expect(rename(base_of("other"), base) == 0);
    outcome refused = sennit("eval @run @text");
    expect(refused.status != 0);
    expect_text(refused.err, sn_base_name(base));
}

TEST(a_run_cannot_resume_in_another_format)
{
    prepare(SN_F32);
    expect_exit(sennit(TUNE "--weights q8_0 --out @run --stop-after 2"), 0);
    outcome refused = sennit(TUNE "--weights q4_0 --out @run --resume");
    expect(refused.status != 0);
    expect_text(refused.err, "--weights");
}

TEST(weights_that_would_train_cannot_be_held)
{
    prepare(SN_F32);
    outcome refused = sennit("train @text --init @model --weights q4_0 --out @run");
    expect(refused.status != 0);
    expect_text(refused.err, "--lora");
}

TEST(the_forecast_counts_the_bytes_of_the_format)
{
    prepare(SN_F32);
    sn_forecast_opts pass = {.batch = 1, .seq = 8};
    sn_module *copied = sn_lm_open(cx, scratch("model"), NULL);
    sn_module *held =
        sn_lm_open(cx, scratch("model"), &(sn_lm_open_opts){.weights = SN_WEIGHTS_Q4_0});
    double whole = sn_dict_real(cx, sn_lm_forecast(cx, copied, &pass), "weight_bytes");
    double small = sn_dict_real(cx, sn_lm_forecast(cx, held, &pass), "weight_bytes");
    expect_near(small / whole, 18.0 / 128, 0.01); /* the norms stay float32 */
}
