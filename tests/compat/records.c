/* Release 1.0 read some records otherwise, and a run that it began goes on with the same data. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#define TEMPLATE                                                                   \
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}<|im_end|>{% endfor %}" \
    "{% if add_generation_prompt %}a:{% endif %}"
#define CHAT(keys)                                          \
    "{\"messages\":[{\"role\":\"user\",\"content\":\"Q\"}," \
    "{\"role\":\"assistant\",\"content\":\"A\"" keys "}]"
#define PAIR "{\"prompt\":\"R\",\"completion\":\"B\"}\n"

static void begin_run(const char *data_and_flags)
{
    write_text("chat.jinja", TEMPLATE);
    expect_exit(sennit("train %s --init tests/fixtures/hub/llama --chat-template @chat.jinja "
                       "--out @run --val-fraction 0 --batch 1 --steps 4 --stop-after 2",
                       data_and_flags),
                0);
}

/* Takes from the run's checkpoint what that release did not write. */
static void make_run_old(void)
{
    sn_dict *content = sn_checkpoint_read(cx, scratch("run/last.ckpt"));
    sn_dict_remove_under(content, "config.origin.");
    sn_dict_remove_under(content, "notes.format");
    sn_checkpoint_write(cx, scratch("run/last.ckpt"), content);
    expect_ok();
}

/* 1.0 made of `file` the ids that `read_as` gives today. */
static const struct {
    const char *name, *file, *read_as;
} readings[] = {
    {.name = "a weight is ignored",
     .file = CHAT(",\"weight\":0") "}\n" PAIR,
     .read_as = CHAT("") "}\n" PAIR},
    {.name = "a label is ignored",
     .file = CHAT("") ",\"label\":false}\n" PAIR,
     .read_as = CHAT("") "}\n" PAIR},
    {.name = "a top-level system message is ignored",
     .file = CHAT("") ",\"system\":\"S\"}",
     .read_as = CHAT("") "}"},
    {.name = "an end token follows one of its own",
     .file = "{\"prompt\":\"Q\",\"completion\":\"A<|end|>\"}",
     .read_as = "{\"prompt\":\"Q\",\"completion\":\"A<|end|><|end|>\"}"},
};

TEST_ROWS(a_run_of_the_first_release_reads_its_records_as_it_did, readings)
{
    write_text("data.jsonl", row->read_as);
    begin_run("@data.jsonl");
    write_text("data.jsonl", row->file);
    expect_exit(sennit("train --out @run --resume"), 1); /* today, that is other data */
    make_run_old();
    expect_exit(sennit("train --out @run --resume --stop-after 1"), 0);
    expect(numeric_field(sennit("train --out @run --resume --json"), "step") == 4);
}

TEST(a_run_of_the_first_release_on_a_sheet_goes_on_reading_it_as_text)
{
    write_text("data.csv", "prompt,completion\nsky,blue\ngrass,green\n");
    begin_run("@data.csv --format text --seq 4");
    make_run_old();
    expect_exit(sennit("train --out @run --resume --stop-after 1"), 0);
    expect(numeric_field(sennit("train --out @run --resume --json"), "step") == 4);
}
