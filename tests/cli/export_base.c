/* An exported adapter is right on the base that it names, or it is refused. */
#include "tests/support/hub.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include "base/json.h"

#include <unistd.h>

#define SNAPSHOT "hub/models--maker--tiny-gpt2/snapshots/0a1b"

static void export_fixture(const char *name)
{
    sn_lm_export(cx, sn_lm_open(cx, hub_fixture("gpt2", ""), NULL), scratch(name), NULL);
    expect_ok();
}

/* Replaces the model in a folder by one of the same shape. */
static void replace_weights(const char *name)
{
    sn_module *other = randomised(sn_lm_open(cx, scratch(name), NULL));
    sn_lm_export(cx, other, scratch(name), &(sn_export_opts){.force = true});
    expect_ok();
}

static void tune(const char *init, const char *out, const char *flags)
{
    write_corpus("text", 2000);
    expect_exit(sennit("train @text --init @%s --out @%s --steps 1 --batch 1 --val-fraction 0 %s",
                       init, out, flags),
                0);
}

/* Makes "base", and the run "run" of adapters on it. */
static void tune_base(void)
{
    export_fixture("base");
    tune("base", "run", "--lora 2");
}

/* A text in the config of the adapter in "out", or "absent". */
static const char *setting(const char *key)
{
    const json_t *config = sn_json_read(cx, scratch("out/adapter_config.json"));
    expect_ok();
    const char *text = json_string_value(json_object_get(config, key));
    return text ? text : "absent";
}

static void expect_base_is(const char *name)
{
    expect_text_is(setting("base_model_name_or_path"), sn_real_path(cx, scratch(name)));
}

static void expect_refusal(outcome result, const char *cause)
{
    expect_exit(result, 1);
    expect_text(result.err, cause);
    expect_text(result.err, "--base");
    expect(!sn_exists(scratch("out")));
}

TEST(an_adapter_names_the_real_path_of_its_base_also_after_a_resume)
{
    export_fixture("base");
    expect(symlink("base", scratch("link")) == 0);
    tune("link", "run", "--lora 2");
    expect_exit(sennit("train @text --out @run --resume --steps 2"), 0);
    outcome result = sennit("export @run/last.ckpt @out --adapter");
    expect_text_is(result.err, "");
    expect_base_is("base");
}

TEST(a_base_in_the_hugging_face_cache_is_named_as_on_the_hub)
{
    export_fixture(SNAPSHOT);
    tune(SNAPSHOT, "run", "--lora 2");
    expect_exit(sennit("export @run @out --adapter"), 0);
    expect_text_is(setting("base_model_name_or_path"), "maker/tiny-gpt2");
    expect_text_is(setting("revision"), "0a1b");
}

TEST(a_base_that_differs_on_disk_is_refused)
{
    tune_base();
    replace_weights("base");
    expect_refusal(sennit("export @run @out --adapter"), "which differs in tokens.weight");
}

TEST(a_base_that_is_gone_is_named_with_a_notice)
{
    tune_base();
    remove_tree(scratch("base"));
    expect_text(sennit("export @run @out --adapter").err, "which is no longer there");
    expect(sn_ends_with(setting("base_model_name_or_path"), "/base"));
}

TEST(an_adapter_on_a_model_that_was_trained_from_scratch_names_no_base)
{
    write_corpus("text", 2000);
    expect_exit(
        sennit("train @text --out @first --arch gpt2 --layers 1 --width 16 --seq 8 --steps 1"), 0);
    tune("first", "run", "--lora 2");
    expect_text(sennit("export @run @out --adapter").err, "the adapter names no base");
    expect_text_is(setting("base_model_name_or_path"), "absent");
}

static const struct {
    const char *name, *first_flags, *cause;
} changes[] = {
    {.name = "a LoRA run", .first_flags = "--lora 2", .cause = "the merge of an earlier adapter"},
    {.name = "a full run", .first_flags = "", .cause = "since training changed"},
};

TEST_ROWS(an_adapter_on_top_of_a_run_is_refused_even_if_the_origin_is_gone, changes)
{
    export_fixture("base");
    tune("base", "first", row->first_flags);
    tune("first", "run", "--lora 2");
    remove_tree(scratch("base"));
    expect_refusal(sennit("export @run @out --adapter"), row->cause);
}

TEST_ROWS(an_adapter_on_top_of_a_run_takes_the_export_of_that_run_as_its_base, changes)
{
    export_fixture("base");
    tune("base", "first", row->first_flags);
    tune("first", "run", "--lora 2");
    expect_refusal(sennit("export @run @out --adapter --base @base"), "which differs in");
    expect_exit(sennit("export @first @merged"), 0);
    expect_exit(sennit("export @run @out --adapter --base @merged"), 0);
    expect_base_is("merged");
}

TEST(a_base_of_the_same_weights_and_another_function_is_refused)
{
    tune_base();
    const char *other = hub_folder_with("gpt2", "{\"n_head\":4}", hub_weights("gpt2"));
    sn_export_opts opts = {.adapter = true, .base = other};
    sn_lm_export(cx, sn_lm_open(cx, scratch("run"), NULL), scratch("out"), &opts);
    expect_error(SN_ERR_STATE, "which differs in its heads");
}

TEST(a_given_base_that_is_not_on_disk_is_named_with_a_notice)
{
    tune_base();
    expect_text(sennit("export @run @out --adapter --base maker/model").err,
                "without being checked");
    expect_text_is(setting("base_model_name_or_path"), "maker/model");
}

TEST(a_run_is_no_base_for_peft)
{
    tune_base();
    expect_refusal(sennit("export @run @out --adapter --base @run"), "no Hugging Face folder");
}

TEST(base_needs_adapter)
{
    expect_exit(sennit("export @run @out --base @base"), 2);
}

/* Checkpoints of release 1.0 */

/* Writes the checkpoint of a run as "old.ckpt", without its origin. */
static void forget_origin(const char *run)
{
    sn_dict *content = sn_checkpoint_read(cx, sn_path(cx, scratch(run), "last.ckpt"));
    sn_dict_remove_under(content, "config.origin.");
    sn_checkpoint_write(cx, scratch("old.ckpt"), content);
    expect_ok();
}

TEST(without_an_origin_the_init_of_the_run_is_named_if_it_checks)
{
    tune_base();
    forget_origin("run");
    expect_exit(sennit("export @old.ckpt @out --adapter"), 0);
    expect_base_is("base");
}

TEST(without_an_origin_an_init_that_differs_is_refused)
{
    tune_base();
    tune("run", "second", "--lora 2");
    forget_origin("second");
    expect_refusal(sennit("export @old.ckpt @out --adapter"), "which differs in");
}

TEST(without_an_origin_or_an_init_on_disk_no_base_is_named)
{
    tune_base();
    forget_origin("run");
    remove_tree(scratch("base"));
    expect_text(sennit("export @old.ckpt @out --adapter").err, "the adapter names no base");
    expect_text_is(setting("base_model_name_or_path"), "absent");
}
