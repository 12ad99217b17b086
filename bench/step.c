/* Times a training step of each workload that is named, or of all. */
#include "bench/measure.h"
#include "bench/program.h"

#include <stdlib.h>
#include <string.h>

typedef struct options {
    bool json, profile, bf16;
    int64_t threads;
    double seconds;
    char **workloads; /* ends with NULL */
} options;

/* `words` ends with NULL. */
static options parse_options(char **words)
{
    options opts = {.seconds = 3};
    while (words[0] && words[0][0] == '-') {
        const char *flag = words[0];
        const char *value = words[1];
        if (strcmp(flag, "--json") == 0) {
            opts.json = true;
            words += 1;
        } else if (strcmp(flag, "--profile") == 0) {
            opts.profile = true;
            words += 1;
        } else if (strcmp(flag, "--bf16") == 0) {
            opts.bf16 = true;
            words += 1;
        } else if (strcmp(flag, "--threads") == 0 && value) {
            opts.threads = strtol(value, NULL, 10);
            words += 2;
        } else if (strcmp(flag, "--seconds") == 0 && value) {
            opts.seconds = strtod(value, NULL);
            words += 2;
        } else {
            exit_with_usage(
                "step [--json] [--profile] [--bf16] [--threads N] [--seconds S] [WORKLOAD...]");
        }
    }
    opts.workloads = words;
    return opts;
}

static void time_workload(sn_ctx *cx, trial plan, const options *opts)
{
    plan.threads = opts->threads;
    plan.seconds = opts->seconds;
    plan.profiles = opts->profile;
    plan.precision = opts->bf16 ? SN_PRECISION_BF16 : SN_PRECISION_F32;
    figures result = measure(plan);
    double step_ms = 1e3 * result.step_seconds;
    double gflops = useful_flops(&plan) / result.step_seconds / 1e9;
    if (!opts->json) {
        printf("%-17s %10.2f ms %7.1f GFLOP/s %7.0f tokens/s %7.0f MiB\n", plan.name, step_ms,
               gflops, result.tokens_per_second, result.resident_mib);
        return;
    }
    json_t *line = sn_json_root(cx, json_object());
    sn_json_set(cx, line, "workload", sn_json_string(cx, plan.name));
    sn_json_set(cx, line, "step_ms", rounded_json(step_ms, 3));
    sn_json_set(cx, line, "gflops", rounded_json(gflops, 1));
    sn_json_set(cx, line, "peak_mib", rounded_json(result.resident_mib, 1));
    puts(sn_json_line(cx, line));
}

int main(int argc, char **argv)
{
    (void)argc;
    options opts = parse_options(argv + 1);
    sn_ctx *cx = sn_ctx_new(&(sn_ctx_opts){.threads = 1});
    if (opts.workloads[0]) {
        for (char **name = opts.workloads; *name; name++)
            time_workload(cx, workload(*name), &opts);
    } else {
        for (const trial *plan = workloads; plan->name; plan++)
            time_workload(cx, *plan, &opts);
    }
    return finish(cx);
}
