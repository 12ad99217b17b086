/* Reading the process's limits from /proc, the cgroup hierarchy and the file system. */
#include "base/quota.h"

#include "base/lines.h"

#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define KIB 1024 /* the unit of sizes in /proc */

/* A text file, for the caller to free(); NULL if it is empty or cannot be read. The kernel's files
 * cannot be mapped, and are read before there is a context. */
static char *read_text(const char *folder, const char *name)
{
    char path[PATH_MAX + NAME_MAX];
    sn_print(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return NULL;
    char *text = NULL;
    size_t capacity = 0;
    ssize_t length = getdelim(&text, &capacity, '\0', file);
    fclose(file);
    if (length > 0)
        return text;
    free(text);
    return NULL;
}

/* The number in a column of the first line that starts with `label`; 0 if there is none. */
static int64_t number_in(const char *folder, const char *name, const char *label, int column)
{
    char *text = read_text(folder, name);
    if (!text)
        return 0;
    int64_t number = 0;
    sn_lines lines = sn_lines_of(text, (int64_t)strlen(text));
    while (sn_next_line(&lines)) {
        if (!sn_starts_with(lines.text, label))
            continue;
        char line[256];
        sn_print(line, sizeof line, "%.*s", (int)lines.length, lines.text);
        char *rest = line + strlen(label);
        for (int i = 0; i <= column; i++)
            number = strtoll(rest, &rest, 10);
        break;
    }
    free(text);
    return number;
}

/* One cgroup's own limit, or 0. Each pair of files is that of version 2, then of version 1. */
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
    char *below_root = folder + strlen(root);
    int64_t limit = INT64_MAX;
    while (true) {
        limit = sn_imin(limit, sn_int_or(limit_in(resource, folder), INT64_MAX));
        char *last_slash = strrchr(below_root, '/');
        if (!last_slash)
            return limit;
        *last_slash = '\0';
    }
}

/* Where the hierarchy of a line of /proc/self/cgroup is mounted, or NULL if it does not limit this
 * resource. A line is "0::/path" in version 2, and like "4:cpu,cpuacct:/path" in version 1. */
static const char *hierarchy_root(sn_resource resource, const char *line)
{
    if (sn_starts_with(line, "0::"))
        return "/sys/fs/cgroup";
    if (resource == SN_BYTES && strstr(line, ":memory:"))
        return "/sys/fs/cgroup/memory";
    if (resource == SN_CORES && (strstr(line, ":cpu,") || strstr(line, ":cpu:")))
        return "/sys/fs/cgroup/cpu";
    return NULL;
}

/* The tightest limit of the cgroups that this process is in, or INT64_MAX. */
static int64_t own_limit(sn_resource resource)
{
    char *text = read_text("/proc/self", "cgroup");
    if (!text)
        return INT64_MAX;
    int64_t limit = INT64_MAX;
    sn_lines lines = sn_lines_of(text, (int64_t)strlen(text));
    while (sn_next_line(&lines)) {
        char line[PATH_MAX / 2];
        sn_print(line, sizeof line, "%.*s", (int)lines.length, lines.text);
        const char *root = hierarchy_root(resource, line);
        const char *group = strchr(line, '/');
        if (root && group)
            limit = sn_imin(limit, sn_cgroup_limit(resource, root, group));
    }
    free(text);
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
    return KIB * number_in("/proc/self", "status", "RssAnon:", 0);
}

int64_t sn_peak_resident_bytes(void)
{
    return KIB * number_in("/proc/self", "status", "VmHWM:", 0);
}

int64_t sn_usable_memory(int64_t sharers)
{
    int64_t available = KIB * number_in("/proc", "meminfo", "MemAvailable:", 0);
    int64_t free_swap = KIB * number_in("/proc", "meminfo", "SwapFree:", 0);
    int64_t of_machine;
    if (available + free_swap > 0)
        of_machine = (available + free_swap) / sharers + sn_resident_bytes();
    else
        of_machine = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / sharers;
    return sn_imin(of_machine, own_limit(SN_BYTES) / sharers);
}

int64_t sn_free_disk(const char *path)
{
    char copy[PATH_MAX];
    char *folder = copy;
    sn_print(copy, sizeof copy, "%s", path);
    while (access(folder, F_OK) != 0 && strcmp(folder, ".") != 0 && strcmp(folder, "/") != 0)
        folder = dirname(folder);
    struct statvfs disk;
    if (statvfs(folder, &disk) != 0 || disk.f_blocks == 0)
        return INT64_MAX;
    return (int64_t)(disk.f_bavail * disk.f_frsize);
}
