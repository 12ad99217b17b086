/* Reading the process's limits from /proc, the cgroup hierarchy and the file system. */
#include "base/quota.h"

#include "base/lines.h"

#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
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

/* One cgroup's own limits, or INT64_MAX. Files of version 2 come before those of version 1. */

static int64_t cores_in(const char *folder)
{
    int64_t quota = sn_int_or(number_in(folder, "cpu.max", "", 0),
                              number_in(folder, "cpu.cfs_quota_us", "", 0));
    int64_t period = sn_int_or(number_in(folder, "cpu.max", "", 1),
                               number_in(folder, "cpu.cfs_period_us", "", 0));
    return quota > 0 && period > 0 ? sn_imax(1, quota / period) : INT64_MAX;
}

/* Above memory.high a process is not killed, but slowed until it hardly runs. */
static int64_t bytes_in(const char *folder)
{
    const char *const *files = SN_NAMES("memory.max", "memory.high", "memory.limit_in_bytes");
    int64_t limit = INT64_MAX;
    for (const char *const *file = files; *file; file++)
        limit = sn_imin(limit, sn_int_or(number_in(folder, *file, "", 0), INT64_MAX));
    return limit;
}

/* The pages of files on disk count as free, since the kernel drops them when it needs room. */
static int64_t free_bytes_in(const char *folder)
{
    int64_t limit = bytes_in(folder);
    if (limit == INT64_MAX)
        return limit;
    int64_t anonymous = sn_int_or(number_in(folder, "memory.stat", "anon ", 0),
                                  number_in(folder, "memory.stat", "total_rss ", 0));
    int64_t shared = sn_imax(number_in(folder, "memory.stat", "shmem ", 0),
                             number_in(folder, "memory.stat", "total_shmem ", 0));
    return sn_imax(0, limit - anonymous - shared);
}

static int64_t limit_in(sn_resource resource, const char *folder)
{
    switch (resource) {
    case SN_CORES: return cores_in(folder);
    case SN_BYTES: return bytes_in(folder);
    case SN_FREE_BYTES: return free_bytes_in(folder);
    }
    return INT64_MAX;
}

int64_t sn_cgroup_limit(sn_resource resource, const char *root, const char *group)
{
    char folder[PATH_MAX];
    sn_print(folder, sizeof folder, "%s%s", root, group);
    char *below_root = folder + strlen(root);
    int64_t limit = INT64_MAX;
    while (true) {
        limit = sn_imin(limit, limit_in(resource, folder));
        char *last_slash = strrchr(below_root, '/');
        if (!last_slash)
            return limit;
        *last_slash = '\0';
    }
}

static bool lists_controller(const char *controllers, const char *controller)
{
    char list[NAME_MAX];
    char item[NAME_MAX];
    sn_print(list, sizeof list, ",%s,", controllers);
    sn_print(item, sizeof item, ",%s,", controller);
    return strstr(list, item) != NULL;
}

static int64_t limit_under(sn_resource resource, const char *mounts, const char *mount,
                           const char *group)
{
    char root[PATH_MAX / 2];
    sn_print(root, sizeof root, "%s/%s", mounts, mount);
    return sn_cgroup_limit(resource, root, group);
}

/* A line is "0::/path" in version 2, and like "4:cpu,cpuacct:/path" in version 1, where the mount
 * is named for all its controllers or for each. This cuts the line up. */
static int64_t limit_of_line(sn_resource resource, const char *mounts, char *line)
{
    char *group = line;
    strsep(&group, ":");
    const char *controllers = strsep(&group, ":");
    if (!group)
        return INT64_MAX;
    if (*controllers == '\0')
        return sn_cgroup_limit(resource, mounts, group);
    const char *controller = resource == SN_CORES ? "cpu" : "memory";
    if (!lists_controller(controllers, controller))
        return INT64_MAX;
    return sn_imin(limit_under(resource, mounts, controllers, group),
                   limit_under(resource, mounts, controller, group));
}

int64_t sn_membership_limit(sn_resource resource, const char *mounts, const char *membership)
{
    int64_t limit = INT64_MAX;
    sn_lines lines = sn_lines_of(membership, (int64_t)strlen(membership));
    while (sn_next_line(&lines)) {
        char line[PATH_MAX / 2];
        sn_print(line, sizeof line, "%.*s", (int)lines.length, lines.text);
        limit = sn_imin(limit, limit_of_line(resource, mounts, line));
    }
    return limit;
}

static int64_t own_limit(sn_resource resource)
{
    char *membership = read_text("/proc/self", "cgroup");
    if (!membership)
        return INT64_MAX;
    int64_t limit = sn_membership_limit(resource, "/sys/fs/cgroup", membership);
    free(membership);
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
    int64_t free_bytes = available + free_swap;
    if (free_bytes == 0)
        free_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) - sn_resident_bytes();
    free_bytes = sn_imin(free_bytes, own_limit(SN_FREE_BYTES));
    return sn_imin(free_bytes / sharers + sn_resident_bytes(), own_limit(SN_BYTES) / sharers);
}

static bool is_limited(unsigned resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

bool sn_has_mapping_limit(void)
{
    return is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA);
}

bool sn_can_map(int64_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *trial = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (trial == MAP_FAILED)
        return false;
    munmap(trial, (size_t)bytes);
    return true;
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
