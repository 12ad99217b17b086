/* `sennit report`: a page about a run. */
#include "cli/cli.h"
#include "cli/report/page.h"

static int run(sn_ctx *cx, args *call)
{
    const char *folder = call->operands[0];
    const char *path = sn_path(cx, folder, "report.html");
    write_report(cx, folder, path);
    print_path(cx, call, "report", path);
    return 0;
}

const command report_command = {
    .name = "report",
    .operands = "RUN",
    .summary = "Write RUN/report.html, with the run's curves and checkpoints.",
    .example = "sennit report run",
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
