/* What each release offered and stored still works. Nothing in its folder may ever change. */
#include "tests/support/rows.h"
#include "tests/support/runs.h"

#include "base/lines.h"

#include <dlfcn.h>

#define V1 "tests/compat/v1/"
#define V1_1 "tests/compat/v1.1/"

static const struct {
    const char *name, *folder;
} releases[] = {{"1.0", V1}, {"1.1", V1_1}};

TEST_ROWS(a_program_built_against_released_headers_runs_with_this_library, releases)
{
    expect_exit(await_program(start_program(sn_format(cx, "%sclient", row->folder), "@run")), 0);
}

static sn_lines lines_in(const char *path)
{
    const sn_buffer *text = read_file(path);
    return sn_lines_of(text->text, text->length);
}

static void *open_library(void)
{
    void *library = dlopen(BUILD_DIR "/libsennit.so", RTLD_NOW);
    expect(library != NULL);
    return library;
}

TEST_ROWS(every_recorded_symbol_is_exported, releases)
{
    void *library = open_library();
    sn_lines symbols = lines_in(sn_format(cx, "%ssymbols", row->folder));
    while (sn_next_line(&symbols)) {
        const char *symbol = sn_line_text(cx, &symbols);
        if (!dlsym(library, symbol))
            FAIL("%s is gone", symbol);
    }
    expect(symbols.number > 200);
    expect(dlclose(library) == 0);
}

TEST(a_private_symbol_is_not_exported)
{
    void *library = open_library();
    expect(dlsym(library, "sn_parallel") == NULL);
    expect(dlclose(library) == 0);
}

/* Each line of the file is a command and one of its flags, as in "train --out". */
TEST_ROWS(every_recorded_flag_is_still_there, releases)
{
    sn_dict *help_by_command = sn_dict_new(cx);
    sn_lines lines = lines_in(sn_format(cx, "%sflags", row->folder));
    while (sn_next_line(&lines)) {
        const char *line = sn_line_text(cx, &lines);
        set_case_name("%s", line);
        int command_length = (int)strcspn(line, " ");
        const char *command = sn_format(cx, "%.*s", command_length, line);
        const char *flag = line + command_length + 1;
        if (sn_dict_kind(help_by_command, command) == SN_KIND_ABSENT)
            sn_dict_set_text(cx, help_by_command, command, sennit("%s --help", command).out);

        /* Two spaces open the flag's own line, and one would also match a mention of it. */
        expect_text(sn_dict_text(cx, help_by_command, command), sn_format(cx, "  %s ", flag));
    }
    expect(lines.number > 100);
}

/* Interrupted runs. "quantised" has checkpoints of format 2, and the others of format 1. */
static const struct {
    const char *name, *folder;
    bool classifies;
    bool logs_base_model; /* as step 0 */
} runs[] = {
    {.name = "linformer", .folder = V1},
    {.name = "tuned", .folder = V1},
    {.name = "gated", .folder = V1_1},
    {.name = "quantised", .folder = V1_1, .logs_base_model = true},
    {.name = "classifier", .folder = V1_1, .classifies = true},
};

/* Copies a run to "run" in the test's folder, and resumes it there. */
static outcome resume_copy_of(const char *folder, const char *name)
{
    const char *original = sn_format(cx, "%s%s", folder, name);
    sn_make_folder(cx, scratch("run"));
    for (const char *const *file = sn_list_folder(cx, original); *file; file++) {
        const sn_buffer *content = read_file(sn_path(cx, original, *file));
        write_file(sn_path(cx, "run", *file), content->text, content->length);
    }
    outcome resumed = sennit("train --out @run --resume --json");
    expect_exit(resumed, 0);
    return resumed;
}

/* The result of the unbroken run lies beside it, as that release printed it. */
TEST_ROWS(a_released_run_resumes_to_the_same_loss, runs)
{
    outcome resumed = resume_copy_of(row->folder, row->name);
    const char *result = sn_format(cx, "%s%s.json", row->folder, row->name);
    outcome unbroken = {.out = read_file(result)->text, .err = ""};
    expect_near(numeric_field(resumed, "val_loss"), numeric_field(unbroken, "val_loss"), 1e-4);
}

static void expect_metrics(const char *line, const char *const *names)
{
    for (; *names; names++)
        expect_text(line, sn_format(cx, "\"%s\":", *names));
}

TEST_ROWS(its_log_goes_on_under_the_same_metric_names, runs)
{
    resume_copy_of(row->folder, row->name);
    const char *log = timeless_log(scratch("run"));
    expect(count_of(log, "\n") == (row->logs_base_model ? 7 : 6));
    const char *last_line = strstr(log, "{\"step\":6");
    expect_metrics(last_line, SN_NAMES("epoch", "step", "train/accuracy", "train/grad_norm",
                                       "train/loss", "train/lr", "val/accuracy", "val/loss"));
    if (row->classifies)
        expect_metrics(last_line, SN_NAMES("val/macro_f1", "val/checkpoint_score"));
    else
        expect_metrics(last_line, SN_NAMES("train/perplexity", "val/perplexity"));
}

TEST_ROWS(it_can_be_reported_on_and_used, runs)
{
    resume_copy_of(row->folder, row->name);
    expect_exit(sennit("report @run"), 0);
    if (row->classifies)
        expect_exit(sennit("classify @run --text rakes"), 0);
    else
        expect_exit(sennit("generate @run --ids 1 --tokens 2"), 0);
}

TEST(a_lora_run_of_the_first_release_exports_its_adapter)
{
    resume_copy_of(V1, "tuned");
    expect_exit(sennit("export @run @adapter --adapter"), 0);
}

TEST(a_token_file_of_the_first_release_keeps_its_ids_and_its_tokenizer)
{
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, sn_lm_open(cx, V1 "tuned", NULL));
    expect_same(sn_ids_open(cx, V1 "ids.npy", tokenizer), sn_ids_open(cx, V1 "text", tokenizer));
}
