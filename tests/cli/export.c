/* `sennit export`, of runs that were tuned or trained from scratch. */
#include "tests/support/hub.h"
#include "tests/support/runs.h"

#define TUNE "train @text --init tests/fixtures/hub/gpt2 --out @run"

/* Tunes the GPT-2 fixture in the folder "run", with a resume, and exports it to "tuned". */
static void export_tuned_gpt2(void)
{
    write_corpus("text", 4000);
    expect_exit(sennit(TUNE " --steps 2 --stop-after 1"), 0);
    expect_exit(sennit(TUNE " --resume"), 0);
    expect_exit(sennit("export @run @tuned"), 0);
}

TEST(a_tuned_model_has_new_weights_but_keeps_its_tied_head_and_its_vocabulary)
{
    export_tuned_gpt2();
    const sn_dict *tuned = sn_safetensors_read(cx, scratch("tuned/model.safetensors"));
    expect(sn_dict_crc32(cx, tuned) != sn_dict_crc32(cx, hub_weights("gpt2")));
    expect(sn_dict_kind(tuned, "lm_head.weight") == SN_KIND_ABSENT);
    expect_shape(sn_dict_tensor(cx, tuned, "transformer.wte.weight"), 340, 32);
    expect_text(read_file(scratch("tuned/config.json"))->text, "\"vocab_size\": 340");
}

TEST(a_tuned_model_carries_its_tokenizer_to_the_export)
{
    export_tuned_gpt2();
    const char *original = read_file(hub_fixture("gpt2", "tokenizer.json"))->text;
    expect_text_is(read_file(scratch("tuned/tokenizer.json"))->text, original);
}

TEST(an_export_scores_what_its_run_does)
{
    export_tuned_gpt2();
    double exported = numeric_field(sennit("eval @tuned @text --json"), "loss");
    double in_run = numeric_field(sennit("eval @run @text --json"), "loss");
    expect(exported == in_run);
}

TEST(an_export_is_not_replaced_without_force)
{
    export_tuned_gpt2();
    expect_exit(sennit("export @run @tuned"), 1);
}

static void train_linformer(void)
{
    write_corpus("text", 4000);
    expect_exit(sennit("train @text --out @run --steps 1 --layers 1 --width 16"), 0);
}

TEST(a_model_without_an_equivalent_is_refused_and_no_folder_is_made)
{
    train_linformer();
    outcome result = sennit("export @run @out");
    expect_text(result.err, "no Hugging Face equivalent: its blocks are reversible");
    expect(!sn_exists(scratch("out")));
}

TEST(an_export_to_a_checkpoint_has_the_weights_without_the_training_state)
{
    train_linformer();
    expect_exit(sennit("export @run @small.ckpt"), 0);
    int64_t exported_bytes = read_file(scratch("small.ckpt"))->length;
    int64_t run_bytes = read_file(scratch("run/last.ckpt"))->length;
    expect(2 * exported_bytes < run_bytes);
    expect_same_dicts(params_of_saved(scratch("small.ckpt")), params_of_saved(scratch("run")));
}

TEST(each_family_trained_from_scratch_exports_with_a_tokenizer_of_bytes)
{
    write_corpus("text", 4000);
    for (sn_arch arch = SN_ARCH_GPT2; arch < SN_ARCH_BERT; arch++) {
        const char *family = sn_arch_name(arch);
        set_case_name("%s", family);
        outcome run =
            sennit("train @text --out @%s --arch %s --steps 1 --layers 1 --width 32 --seq 16",
                   family, family);
        expect_exit(run, 0);
        expect_exit(sennit("export @%s @out --force", family), 0);
        const sn_tokenizer *tokenizer = sn_tokenizer_open(cx, scratch("out"));
        expect_values(sn_encode(cx, tokenizer, "a \n\xff", 4, NULL), 'a', ' ', '\n', 0xff);
    }
}
