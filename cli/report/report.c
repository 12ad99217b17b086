/* `sennit report`: a page about one run or several, and where it may be written. */
#include "base/temp_file.h"
#include "cli/cli.h"
#include "cli/report/comparison.h"
#include "cli/report/html.h"
#include "cli/report/page.h"

#include <string.h>

#define DEFAULT_NAME "report.html"

typedef struct report_options {
    const char *out;
    bool force;
} report_options;

#define OPTIONS report_options
static const flag flags[] = {
    GROUP("output"),
    FLAG("out", out, PATH, "FILE", "default: RUN/report.html, or for several runs ./report.html"),
    FLAG("force", force, SWITCH, NULL, "replace a file that is no earlier report"),
    {0},
};

/* The destination */

/* In a run's folder, any other name is the run's or may become so. */
static bool is_page_name(const char *name)
{
    return sn_has_extension(name, ".html") || sn_has_extension(name, ".htm");
}

static void refuse_input(sn_ctx *cx, args *call, const char *path, const char *input)
{
    if (sn_same_file(path, input))
        misuse(cx, call, "the report at %s would overwrite the input %s; choose another --out",
               path, input);
}

static void protect_run(sn_ctx *cx, args *call, const char *path, const saved_run *run)
{
    for (const char *const *name = sn_list_folder(cx, run->folder); *name; name++)
        if (!is_page_name(*name))
            refuse_input(cx, call, path, sn_path(cx, run->folder, *name));
    for (const char *const *key = SN_NAMES("notes.data", "notes.val", "notes.init"); *key; key++)
        if (sn_ok(cx) && sn_dict_kind(run->header, *key) == SN_KIND_TEXT)
            refuse_input(cx, call, path, sn_dict_text(cx, run->header, *key));
    if (sn_same_file(sn_folder_of(cx, path), run->folder) && !is_page_name(path))
        misuse(cx, call, "--out %s is in the folder of a run, so it must end in .html", path);
}

/* runs: [count] */
static void check_out(sn_ctx *cx, args *call, const char *path, const saved_run *runs,
                      int64_t count)
{
    const report_options *options = call->options;
    if (sn_exists(path) && !sn_is_regular_file(path))
        misuse(cx, call, "%s is no regular file; give --out the name of a page", path);
    for (int64_t i = 0; i < count; i++)
        protect_run(cx, call, path, &runs[i]);
    if (sn_ok(cx) && !options->force && holds_other_content(cx, path, PAGE_START))
        sn_fail(cx, SN_ERR_STATE, "%s exists and is no report; add --force to replace it", path);
}

/* The runs */

static const saved_run *find_run(const saved_run *runs, int64_t count, const char *folder)
{
    for (int64_t i = 0; i < count; i++)
        if (sn_same_file(runs[i].folder, folder))
            return &runs[i];
    return NULL;
}

/* Returns how many runs there are. A shell pattern may match one twice, as through a link to the
 * latest. runs: [operand_count] */
static int64_t read_runs(sn_ctx *cx, const args *call, saved_run *runs)
{
    int64_t count = 0;
    for (int i = 0; i < call->operand_count && sn_ok(cx); i++) {
        const char *folder = call->operands[i];
        const saved_run *same = find_run(runs, count, folder);
        if (same)
            sn_notice(cx, "note: %s is the same run as %s, and is drawn once", folder,
                      same->folder);
        else
            runs[count++] = read_run(cx, folder);
    }
    return count;
}

static int run(sn_ctx *cx, args *call)
{
    const report_options *options = call->options;
    bool is_in_run = !options->out && call->operand_count == 1;
    const char *path = options->out ? options->out : DEFAULT_NAME;
    if (is_in_run)
        path = sn_path(cx, call->operands[0], DEFAULT_NAME);
    if (is_in_run && options->force)
        return misuse(cx, call, "--force needs --out, or several runs");

    saved_run *runs = sn_array(cx, call->operand_count, sizeof *runs);
    int64_t count = read_runs(cx, call, runs);
    name_runs(cx, runs, count);
    if (sn_ok(cx) && !is_in_run)
        check_out(cx, call, path, runs, count);
    sn_buffer *page = sn_buffer_new(cx);
    if (!sn_ok(cx))
        return EXIT_FAILED;

    if (count == 1)
        append_run_page(cx, page, &runs[0]);
    else
        append_comparison(cx, page, runs, count);
    sn_write_whole(cx, path, page->text, page->length);
    print_path(cx, call, "report", path);
    return 0;
}

const command report_command = {
    .name = "report",
    .operands = "RUN...",
    .summary = "Write a page with a run's curves and checkpoints, or one that compares runs.",
    .example = "sennit report runs/* --out sweep.html",
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .flags = flags,
    .options_size = sizeof(report_options),
    .run = run,
};
