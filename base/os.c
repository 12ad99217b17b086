#include "base/os.h"

#include "base/hash.h"
#include "base/text.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* The number in the given column of a one-line file; 0 if there is none. */
static int64_t number_in(const char *folder, const char *name, int column)
{
    char path[PATH_MAX + 32], line[64] = "", *next = line;
    sn_print(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    int64_t number = 0;
    if (fgets(line, sizeof line, file))
        for (int i = 0; i <= column; i++)
            number = strtoll(next, &next, 10);
    fclose(file);
    return number;
}

int64_t sn_quota_cores(const char *root, const char *group)
{
    char folder[PATH_MAX];
    sn_print(folder, sizeof folder, "%s%s", root, group);
    int64_t cores = INT64_MAX;
    for (char *cut = folder + strlen(folder); cut; cut = strrchr(folder + strlen(root), '/')) {
        *cut = '\0';
        int64_t quota = number_in(folder, "cpu.max", 0), period = number_in(folder, "cpu.max", 1);
        if (period == 0) {
            quota = number_in(folder, "cpu.cfs_quota_us", 0);
            period = number_in(folder, "cpu.cfs_period_us", 0);
        }
        if (quota > 0 && period > 0)
            cores = sn_least(cores, sn_most(1, quota / period));
    }
    return cores;
}

static int64_t own_quota_cores(void)
{
    FILE *groups = fopen("/proc/self/cgroup", "re");
    if (!groups)
        return INT64_MAX;
    int64_t cores = INT64_MAX;
    char line[PATH_MAX / 2]; /* "0::/path" in version 2, "4:cpu,cpuacct:/path" in version 1 */
    while (fgets(line, sizeof line, groups)) {
        line[strcspn(line, "\n")] = '\0';
        const char *group = strchr(line, '/');
        if (group && sn_starts_with(line, "0::"))
            cores = sn_least(cores, sn_quota_cores("/sys/fs/cgroup", group));
        else if (group && (strstr(line, ":cpu,") || strstr(line, ":cpu:")))
            cores = sn_least(cores, sn_quota_cores("/sys/fs/cgroup/cpu", group));
    }
    fclose(groups);
    return cores;
}

int64_t sn_usable_cores(void)
{
    int64_t cores = sysconf(_SC_NPROCESSORS_ONLN);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
#endif
    return sn_most(1, sn_least(cores, own_quota_cores()));
}

uint64_t sn_cores_identity(void)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    uint64_t identity = sn_hash_text(0, host);
#ifdef __linux__
    cpu_set_t allowed;
    bool known = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    for (size_t core = 0; known && core < CPU_SETSIZE; core++)
        identity = CPU_ISSET(core, &allowed) ? sn_hash(identity, core) : identity;
#endif
    return identity;
}

static double read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double sn_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double sn_wall_seconds(void)
{
    return read_clock(CLOCK_REALTIME);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int sn_terminal_width(FILE *stream)
{
    const char *type = variable("TERM");
    struct winsize size;
    if (!isatty(fileno(stream)) || (type && strcmp(type, "dumb") == 0))
        return 0;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

bool sn_terminal_has_colour(FILE *stream)
{
    return sn_terminal_width(stream) > 0 && !variable("NO_COLOR");
}

bool sn_terminal_has_unicode(void)
{
    const char *locale = NULL;
    for (const char *const *name = SN_NAMES("LC_ALL", "LC_CTYPE", "LANG"); *name && !locale; name++)
        locale = variable(*name);
    return locale && (strcasestr(locale, "utf-8") || strcasestr(locale, "utf8"));
}

void *sn_system_allocate(void *state, size_t bytes, size_t alignment)
{
    (void)state;
    bool huge = bytes >= (size_t)SN_HUGE_PAGE;
    void *memory;
    if (posix_memalign(&memory, huge ? (size_t)SN_HUGE_PAGE : alignment, bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (huge)
        madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

void sn_system_deallocate(void *state, void *memory, size_t bytes)
{
    (void)state, (void)bytes;
    free(memory);
}
