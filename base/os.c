#include "base/os.h"

#include "base/hash.h"
#include "base/strings.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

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
