/* `sennit report`: a page about a run. */
#include "cli/cli.h"
#include "cli/report/page.h"

static int run(sn_ctx *cx, args *a)
{
    const char *folder = a->operands[0], *path = sn_path(cx, folder, "report.html");
    write_report(cx, folder, path);
    print_path(cx, a, "report", path);
    return 0;
}

const command report_command = {
    .name = "report",
    .operands = "RUN",
    .summary = "Write RUN/report.html, with the run's curves and checkpoints.",
    .example = "sennit report run",
    .least_operands = 1,
    .most_operands = 1,
    .flags = (const flag[]){{0}},
    .run = run,
};
