/* What each release offered and stored still works. Nothing in its folder may ever change. */
#include "tests/support/runs.h"

#include "base/lines.h"

#include <dlfcn.h>

#define V1 "tests/compat/v1/"

TEST(a_program_built_against_the_first_headers_runs_with_this_library)
{
    expect_exit(await_program(start_program(V1 "client", "@run")), 0);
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

TEST(every_recorded_symbol_is_exported)
{
    void *library = open_library();
    sn_lines symbols = lines_in(V1 "symbols");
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
TEST(every_recorded_flag_is_still_there)
{
    sn_dict *help_by_command = sn_dict_new(cx);
    sn_lines lines = lines_in(V1 "flags");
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

/* Copies one of the interrupted runs to the test's folder, and resumes it there. */
static outcome resume_copy_of(const char *run)
{
    set_case_name("%s", run);
    const char *original = sn_format(cx, V1 "%s", run);
    sn_make_folder(cx, scratch(run));
    for (const char *const *file = sn_list_folder(cx, original); *file; file++) {
        const sn_buffer *content = read_file(sn_path(cx, original, *file));
        write_file(sn_path(cx, run, *file), content->text, content->length);
    }
    outcome resumed = sennit("train --out @%s --resume --json", run);
    expect_exit(resumed, 0);
    return resumed;
}

static const char *const runs[] = {"linformer", "tuned"};

/* The result of the unbroken run lies beside it, as that release printed it. */
TEST(runs_of_the_first_release_resume_to_the_same_loss)
{
    for (int i = 0; i < SN_LENGTH(runs); i++) {
        outcome resumed = resume_copy_of(runs[i]);
        outcome unbroken = {.out = read_file(sn_format(cx, V1 "%s.json", runs[i]))->text,
                            .err = ""};
        expect_near(numeric_field(resumed, "val_loss"), numeric_field(unbroken, "val_loss"), 1e-4);
    }
}

TEST(their_logs_go_on_under_the_same_metric_names)
{
    static const char *const metrics[] = {
        "epoch",      "step",           "train/accuracy",   "train/grad_norm",
        "train/loss", "train/lr",       "train/perplexity", "val/accuracy",
        "val/loss",   "val/perplexity",
    };
    for (int i = 0; i < SN_LENGTH(runs); i++) {
        resume_copy_of(runs[i]);
        const char *log = timeless_log(scratch(runs[i]));
        expect(count_of(log, "\n") == 6);
        const char *last_line = strstr(log, "{\"step\":6");
        for (int j = 0; j < SN_LENGTH(metrics); j++)
            expect_text(last_line, sn_format(cx, "\"%s\":", metrics[j]));
    }
}

TEST(they_can_be_reported_on_and_generated_from)
{
    for (int i = 0; i < SN_LENGTH(runs); i++) {
        resume_copy_of(runs[i]);
        expect_exit(sennit("report @%s", runs[i]), 0);
        expect_exit(sennit("generate @%s --ids 1 --tokens 2", runs[i]), 0);
    }
}

TEST(a_lora_run_of_the_first_release_exports_its_adapter)
{
    resume_copy_of("tuned");
    expect_exit(sennit("export @tuned @adapter --adapter"), 0);
}

TEST(a_token_file_of_the_first_release_keeps_its_ids_and_its_tokenizer)
{
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, sn_lm_open(cx, V1 "tuned", NULL));
    expect_same(sn_ids_open(cx, V1 "ids.npy", tokenizer), sn_ids_open(cx, V1 "text", tokenizer));
}
