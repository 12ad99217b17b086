/* How the kind of a data file is known: by its extension, or from --format. */
#include "base/temp_file.h"
#include "nn/module.h"
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define TINY " --layers 1 --width 16 --heads 2 --seq 16 --batch 2 --steps 4 --val-tokens 32 "
#define GPT2 "tests/fixtures/hub/gpt2"
#define PAIR "{\"prompt\": \"2+2=\", \"completion\": \"four\"}\n"

static const struct {
    const char *name, *advice;
} foreign_files[] = {
    {.name = "corpus.txt.xz", .advice = "decompress it"},
    {.name = "corpus.jsonl.ZST", .advice = "decompress it"},
    {.name = "corpus.Zip", .advice = "unpack it"},
    {.name = "corpus.tar.gz", .advice = "unpack it"},
    {.name = "ids.npz", .advice = "in a .npy file"},
    {.name = "last.ckpt", .advice = "a file of tensors"},
    {.name = "rows.parquet", .advice = "to a .jsonl file"},
    {.name = "rows.arrow", .advice = "to a .jsonl file"},
    {.name = "meta.pkl", .advice = "a Python pickle"},
    {.name = "book.docx", .advice = "save it as plain text"},
    {.name = "book.PDF", .advice = "save it as plain text"},
    {.name = "page.png", .advice = "an image"},
};

TEST_ROWS(a_file_that_is_named_as_no_text_is_refused_with_what_to_do, foreign_files)
{
    write_corpus(row->name, 2000);
    outcome result = sennit("train @%s --out @run" TINY, row->name);
    expect_exit(result, 1);
    expect_text(result.err, row->name);
    expect_text(result.err, row->advice);
    expect_text(result.err, "--format text");
    expect(!sn_exists(scratch("run")));
}

static const struct {
    const char *name, *line;
} readers[] = {
    {.name = "train", .line = "train @text.xz --out @run" TINY},
    {.name = "--val", .line = "train @text --val @text.xz --out @run" TINY},
    {.name = "eval", .line = "eval " GPT2 " @text.xz"},
    {.name = "tokenize", .line = "tokenize " GPT2 " @text.xz"},
};

TEST_ROWS(such_a_file_is_read_only_with_format_text, readers)
{
    write_corpus("text", 500);
    write_corpus("text.xz", 500);
    expect_exit(sennit("%s", row->line), 1);
    expect_exit(sennit("%s --format text", row->line), 0);
}

TEST(such_a_file_is_an_error_in_c_too)
{
    sn_ids_open(cx, write_corpus("text.xz", 500), NULL);
    expect_error(SN_ERR_UNSUPPORTED, "a compressed file");
}

TEST(a_run_that_began_on_such_a_file_without_the_flag_still_resumes)
{
    write_corpus("text.xz", 2000);
    expect_exit(sennit("train @text.xz --out @run --format text --stop-after 2" TINY), 0);
    sn_dict *content = sn_checkpoint_read(cx, scratch("run/last.ckpt"));
    expect(sn_dict_kind(content, "notes.format") == SN_KIND_TEXT);
    sn_dict_remove_under(content, "notes.format");
    sn_checkpoint_write(cx, scratch("run/last.ckpt"), content);
    expect(numeric_field(sennit("train --out @run --resume --json"), "step") == 4);
}

TEST(gzip_is_known_in_any_letter_case)
{
    sn_write_whole(cx, scratch("text.gz"), "rope", 4);
    expect(rename(scratch("text.gz"), scratch("TEXT.GZ")) == 0);
    sn_tensor *ids = sn_cast(cx, sn_ids_open(cx, scratch("TEXT.GZ"), NULL), SN_I32);
    expect_same(ids, IDS('r', 'o', 'p', 'e'));
}

TEST(text_that_is_not_utf8_is_refused_with_the_flag_that_takes_it)
{
    write_text("latin", "caf\xe9 au lait");
    outcome refused = sennit("eval " GPT2 " @latin");
    expect_exit(refused, 1);
    expect_text(refused.err, "--format text");
    expect_exit(sennit("eval " GPT2 " @latin --format text"), 0);
}

static double loss_on(const char *file_and_flags)
{
    return numeric_field(sennit("eval " GPT2 " --json @%s", file_and_flags), "loss");
}

TEST(format_overrides_the_extension)
{
    write_text("pair.jsonl", PAIR);
    write_text("pair.txt", PAIR);
    write_text("pair.npy", PAIR);
    write_text("array.txt", "[" PAIR "]");
    double as_records = loss_on("pair.jsonl");
    double as_text = loss_on("pair.txt");
    expect(as_records != as_text);
    expect(loss_on("pair.txt --format jsonl") == as_records);
    expect(loss_on("array.txt --format json") == as_records);
    expect(loss_on("pair.jsonl --format text") == as_text);
    expect(loss_on("pair.npy --format text") == as_text);
}

TEST(format_names_the_kind_of_a_pipe)
{
    write_text("pair.jsonl", PAIR);
    expect(mkfifo(scratch("pipe"), 0600) == 0);
    int process = start_program("sennit", "eval " GPT2 " @pipe --format jsonl --json");
    int descriptor = open(scratch("pipe"), O_WRONLY);
    expect(write(descriptor, PAIR, strlen(PAIR)) == (ssize_t)strlen(PAIR));
    close(descriptor);
    double loss = numeric_field(await_program(process), "loss");
    expect(loss == loss_on("pair.jsonl"));
}

TEST(a_resume_inherits_the_format)
{
    write_text("pairs", PAIR PAIR PAIR PAIR);
    expect_exit(sennit("train @pairs --format jsonl --out @run --stop-after 2" TINY), 0);
    expect(numeric_field(sennit("train --out @run --resume --json"), "step") == 4);
}

TEST(a_val_that_is_named_as_another_kind_than_data_keeps_its_kind)
{
    write_corpus("text", 500);
    write_text("pair.jsonl", PAIR);
    outcome plan = sennit("train @text --format text --val @pair.jsonl --out @run --dry-run" TINY);
    expect_text(plan.out, " and 1 to validate on");
}

#define LFS_POINTER "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"

static const struct {
    const char *name, *content, *cause;
} hollow_files[] = {
    {.name = "pointer.txt", .content = LFS_POINTER, .cause = "Git LFS pointer"},
    {.name = "pointer.jsonl", .content = LFS_POINTER, .cause = "Git LFS pointer"},
    {.name = "pointer.bin", .content = LFS_POINTER, .cause = "Git LFS pointer"},
    {.name = "nothing.txt", .content = "", .cause = "is empty"},
    {.name = "nothing.jsonl", .content = "", .cause = "is empty"},
    {.name = "nothing.npy", .content = "", .cause = "is empty"},
};

TEST_ROWS(a_file_without_its_data_is_called_that, hollow_files)
{
    write_text(row->name, row->content);
    outcome result = sennit("train @%s --out @run" TINY, row->name);
    expect_exit(result, 1);
    expect_text(result.err, row->name);
    expect_text(result.err, row->cause);
}
