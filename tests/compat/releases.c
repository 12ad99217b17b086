/* What each release offered and stored still works. Nothing in its folder may ever change. */
#include "base/lines.h"
#include "tests/support/runs.h"

#include <dlfcn.h>

#define V1 "tests/compat/v1/"

TEST(a_program_built_against_the_first_headers_runs_with_this_library)
{
    outcome result = await_program(start_program(V1 "client", "@run"));
    if (result.status != 0)
        FAIL("status %d: %s", result.status, result.err);
}

static sn_lines lines_in(const char *path)
{
    const sn_buffer *text = read_file(path);
    return sn_lines_of(text->text, text->length);
}

static const char *line_of(sn_lines lines)
{
    return sn_format(cx, "%.*s", (int)lines.length, lines.text);
}

TEST(every_recorded_symbol_is_exported_and_private_ones_are_not)
{
    void *library = dlopen(BUILD_DIR "/libsennit.so", RTLD_NOW);
    expect(library != NULL);
    sn_lines symbols = lines_in(V1 "symbols");
    while (sn_next_line(&symbols))
        if (!dlsym(library, line_of(symbols)))
            FAIL("%s is gone", line_of(symbols));
    expect(symbols.number > 200 && !dlsym(library, "sn_parallel") && dlclose(library) == 0);
}

TEST(every_recorded_flag_is_still_there)
{
    const char *command = "", *help = "";
    sn_lines flags = lines_in(V1 "flags");
    while (sn_next_line(&flags)) {
        const char *line = line_of(flags), *flag = strchr(line, ' ');
        if (!*command || !sn_starts_with(line, command)) {
            command = sn_format(cx, "%.*s", (int)(flag - line + 1), line);
            help = sennit("%s--help", command).out;
        }
        expect_text(help, sn_format(cx, " %s ", flag));
    }
    expect(flags.number > 100);
}

/* The result of the unbroken run lies beside it, as that release printed it. */
static void expect_to_resume(const char *name)
{
    const char *run = sn_format(cx, V1 "%s", name);
    sn_make_folder(cx, scratch(name));
    for (const char *const *file = sn_list_folder(cx, run); *file; file++) {
        const sn_buffer *content = read_file(sn_path(cx, run, *file));
        write_file(sn_path(cx, name, *file), content->text, content->length);
    }
    outcome unbroken = {.out = read_file(sn_format(cx, "%s.json", run))->text},
            resumed = sennit("train --out @%s --resume --json", name);
    expect_near(strtod(field(resumed, "val_loss"), NULL), strtod(field(unbroken, "val_loss"), NULL),
                1e-4);
    expect(count_of(timeless_log(scratch(name)), "\n") == 6);
    for (const char *const *metric =
             SN_NAMES("epoch", "step", "train/accuracy", "train/grad_norm", "train/loss",
                      "train/lr", "train/perplexity", "val/accuracy", "val/loss", "val/perplexity");
         *metric; metric++)
        expect_text(strstr(timeless_log(scratch(name)), "{\"step\":6"),
                    sn_format(cx, "\"%s\":", *metric));
    expect(sennit("report @%s", name).status == 0 &&
           sennit("generate @%s --ids 1 --tokens 2", name).status == 0);
}

TEST(runs_of_the_first_release_resume_to_the_same_loss)
{
    expect_to_resume("linformer");
    expect_to_resume("tuned");
    expect(sennit("export @tuned @adapter --adapter").status == 0);
}

TEST(a_token_file_of_the_first_release_keeps_its_ids_and_its_tokenizer)
{
    sn_tokenizer *tokenizer = sn_lm_tokenizer(cx, sn_lm_open(cx, V1 "tuned", NULL));
    expect_same(sn_ids_open(cx, V1 "ids.npy", tokenizer), sn_ids_open(cx, V1 "text", tokenizer));
}
