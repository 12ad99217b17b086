#include "base/quota.h"

#include "base/strings.h"

#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The number in a column of the first line that starts with `label`; 0 if there is none. */
static int64_t number_in(const char *folder, const char *name, const char *label, int column)
{
    char path[PATH_MAX + 32], line[256];
    sn_print(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *next = NULL;
    while (!next && fgets(line, sizeof line, file))
        next = sn_starts_with(line, label) ? line + strlen(label) : NULL;
    int64_t number = 0;
    for (int i = 0; next && i <= column; i++)
        number = strtoll(next, &next, 10);
    fclose(file);
    return number;
}

/* One cgroup's own limit, or 0. */
static int64_t limit_in(sn_resource resource, const char *folder)
{
    if (resource == SN_BYTES)
        return sn_int_or(number_in(folder, "memory.max", "", 0),
                         number_in(folder, "memory.limit_in_bytes", "", 0));
    int64_t quota = sn_int_or(number_in(folder, "cpu.max", "", 0),
                              number_in(folder, "cpu.cfs_quota_us", "", 0));
    int64_t period = sn_int_or(number_in(folder, "cpu.max", "", 1),
                               number_in(folder, "cpu.cfs_period_us", "", 0));
    return quota > 0 && period > 0 ? sn_imax(1, quota / period) : 0;
}

int64_t sn_cgroup_limit(sn_resource resource, const char *root, const char *group)
{
    char folder[PATH_MAX];
    sn_print(folder, sizeof folder, "%s%s", root, group);
    int64_t limit = INT64_MAX;
    for (char *cut = folder + strlen(folder); cut; cut = strrchr(folder + strlen(root), '/')) {
        *cut = '\0';
        limit = sn_imin(limit, sn_int_or(limit_in(resource, folder), INT64_MAX));
    }
    return limit;
}

static int64_t own_limit(sn_resource resource)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    char line[PATH_MAX / 2]; /* "0::/path" in version 2, "4:cpu,cpuacct:/path" in version 1 */
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/'), *root = NULL;
        if (sn_starts_with(line, "0::"))
            root = "/sys/fs/cgroup";
        else if (resource == SN_BYTES && strstr(line, ":memory:"))
            root = "/sys/fs/cgroup/memory";
        else if (resource == SN_CORES && (strstr(line, ":cpu,") || strstr(line, ":cpu:")))
            root = "/sys/fs/cgroup/cpu";
        if (root && group)
            limit = sn_imin(limit, sn_cgroup_limit(resource, root, group));
    }
    fclose(groups);
    return limit;
}

int64_t sn_usable_cores(void)
{
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
#endif
    return sn_imax(1, sn_imin(cores, own_limit(SN_CORES)));
}

int64_t sn_resident_bytes(void)
{
    return 1024 * number_in("/proc/self", "status", "RssAnon:", 0);
}

int64_t sn_peak_resident_bytes(void)
{
    return 1024 * number_in("/proc/self", "status", "VmHWM:", 0);
}

int64_t sn_usable_memory(int64_t sharers)
{
    int64_t spare = 1024 * (number_in("/proc", "meminfo", "MemAvailable:", 0) +
                            number_in("/proc", "meminfo", "SwapFree:", 0));
    int64_t machine = spare ? spare / sharers + sn_resident_bytes()
                            : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / sharers;
    return sn_imin(machine, own_limit(SN_BYTES) / sharers);
}

int64_t sn_free_disk(const char *path)
{
    char copy[PATH_MAX], *folder = copy;
    sn_print(copy, sizeof copy, "%s", path);
    while (access(folder, F_OK) != 0 && strcmp(folder, ".") != 0 && strcmp(folder, "/") != 0)
        folder = dirname(folder);
    struct statvfs disk;
    return statvfs(folder, &disk) == 0 && disk.f_blocks > 0
               ? (int64_t)(disk.f_bavail * disk.f_frsize)
               : INT64_MAX;
}
