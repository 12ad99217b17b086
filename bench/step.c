/* step [--json] [--threads N] [--seconds S] [WORKLOAD...]: times a training step of each workload.
 */
#include "bench/measure.h"

#include <stdlib.h>
#include <string.h>

static void report(trial t, bool json)
{
    figures f = measure(t);
    double gflops = useful_flops(&t) / f.step_seconds / 1e9;
    if (json)
        printf("{\"workload\":\"%s\",\"step_ms\":%.3f,\"gflops\":%.1f,\"peak_mib\":%.1f}\n", t.name,
               1e3 * f.step_seconds, gflops, f.resident_mib);
    else
        printf("%-15s %10.2f ms %7.1f GFLOP/s %7.0f tokens/s %7.0f MiB\n", t.name,
               1e3 * f.step_seconds, gflops, (double)(t.batch * t.model.seq) / f.step_seconds,
               f.resident_mib);
}

int main(int argc, char **argv)
{
    bool json = false;
    int64_t threads = 0;
    double seconds = 3;
    int next = 1;
    for (; next < argc && argv[next][0] == '-'; next++)
        if (strcmp(argv[next], "--json") == 0)
            json = true;
        else if (strcmp(argv[next], "--threads") == 0 && next + 1 < argc)
            threads = strtol(argv[++next], NULL, 10);
        else if (strcmp(argv[next], "--seconds") == 0 && next + 1 < argc)
            seconds = strtod(argv[++next], NULL);
        else
            return fputs("usage: step [--json] [--threads N] [--seconds S] [WORKLOAD...]\n",
                         stderr),
                   2;

    for (int i = 0; next < argc ? next + i < argc : workloads[i].name != NULL; i++) {
        trial t = next < argc ? workload(argv[next + i]) : workloads[i];
        t.threads = threads;
        t.seconds = seconds;
        report(t, json);
    }
    return 0;
}
