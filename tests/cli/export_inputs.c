/* An export never harms its input or a run, even with --force. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <unistd.h>

static void link_to(const char *target, const char *name)
{
    sn_make_folder(cx, sn_folder_of(cx, scratch(name)));
    expect(symlink(target, scratch(name)) == 0);
}

/* Makes the model "m", the run "run", and other ways to them. */
static void make_sources(void)
{
    sn_lm_opts opts = {.layers = 1, .width = 8, .heads = 1, .seq = 8, .arch = SN_ARCH_GPT2};
    sn_module *model = randomised(sn_lm_new(cx, &opts));
    sn_lm_export(cx, model, scratch("m"), NULL);
    sn_module_save(cx, model, scratch("m.ckpt"));
    link_to("m", "link");
    link_to("m.ckpt", "link.ckpt");
    link_to("../m/config.json", "snapshot/config.json");
    link_to("../m/model.safetensors", "snapshot/model.safetensors");

    sn_make_folder(cx, scratch("run"));
    sn_trainer *trainer = lm_trainer((sn_trainer_opts){.steps = 1}, 8);
    sn_trainer_save(cx, trainer, scratch("run/last.ckpt"));
    expect_ok();
}

/* Tells whether any of the sources' files was replaced. */
static const char *inodes(void)
{
    sn_buffer *text = sn_buffer_new(cx);
    const char *const *names =
        SN_NAMES("m/config.json", "m/model.safetensors", "m.ckpt", "run/last.ckpt");
    for (; *names; names++)
        sn_append(cx, text, "%s %" PRIu64 "\n", *names, sn_stamp_of(scratch(*names)).inode);
    return text->text;
}

#define OWN_INPUT "which is its own input"

static const struct {
    const char *name, *operands, *message;
} harmful[] = {
    {.name = "itself", .operands = "@m @m --dtype bf16", .message = OWN_INPUT},
    {.name = "itself with a slash", .operands = "@m @m/", .message = OWN_INPUT},
    {.name = "itself with a dot", .operands = "@m/. @m", .message = OWN_INPUT},
    {.name = "a link to itself", .operands = "@m @link", .message = OWN_INPUT},
    {.name = "itself through a missing folder",
     .operands = "@m @new/../m",
     .message = "name it directly"},
    {.name = "where its links lead", .operands = "@snapshot @m", .message = OWN_INPUT},
    {.name = "links to its files", .operands = "@m @snapshot", .message = OWN_INPUT},
    {.name = "its own run", .operands = "@run @run", .message = OWN_INPUT},
    {.name = "its own checkpoint", .operands = "@link.ckpt @m.ckpt", .message = OWN_INPUT},
    {.name = "the checkpoint of its run", .operands = "@run @run/last.ckpt", .message = OWN_INPUT},
    {.name = "the checkpoint of another run",
     .operands = "@m @run/last.ckpt",
     .message = "holds a run's training state"},
};

TEST_ROWS(a_harmful_destination_is_refused, harmful)
{
    make_sources();
    const char *before = inodes();
    outcome result = sennit("export %s --force", row->operands);
    expect_exit(result, 1);
    expect_text(result.err, row->message);
    expect_text_is(inodes(), before);
}

static const struct {
    const char *name, *operands;
} harmless[] = {
    {.name = "a folder within the source", .operands = "@m @m/half --dtype bf16"},
    {.name = "a checkpoint within the source", .operands = "@m @m/weights.ckpt"},
    {.name = "the folder that holds the source", .operands = "@m.ckpt @."},
    {.name = "a checkpoint beside a run's", .operands = "@run @run/weights.ckpt"},
};

TEST_ROWS(a_harmless_destination_is_written_and_written_again, harmless)
{
    make_sources();
    const char *before = inodes();
    expect_exit(sennit("export %s --force", row->operands), 0);
    expect_exit(sennit("export %s --force", row->operands), 0);
    expect_text_is(inodes(), before);
}

TEST(the_folder_of_a_live_run_is_refused)
{
    make_sources();
    expect(sn_lock_folder(cx, scratch("run")) != NULL);
    outcome result = sennit("export @m @run --force");
    expect_exit(result, 1);
    expect_text(result.err, "another run is using this folder");
    expect(!sn_exists(scratch("run/config.json")));
}

TEST(an_adapter_is_not_put_beside_a_model)
{
    make_sources();
    sn_module *model = sn_lm_open(cx, scratch("m"), NULL);
    sn_lora_add(cx, model, &(sn_lora_opts){.rank = 1});
    sn_lm_export(cx, model, scratch("m"), &(sn_export_opts){.adapter = true, .force = true});
    expect_error(SN_ERR_STATE, "give the adapter a folder of its own");
}
