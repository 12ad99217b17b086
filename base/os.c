/* Clocks, terminals and the default allocator. */
#include "base/os.h"

#include "base/hash.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define DEFAULT_TERMINAL_WIDTH 80

uint64_t sn_cores_identity(void)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    uint64_t identity = sn_hash_text(0, host);
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return identity;
    for (size_t core = 0; core < CPU_SETSIZE; core++) {
        if (CPU_ISSET(core, &allowed))
            identity = sn_hash(identity, core);
    }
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

/* An environment variable, or NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int sn_terminal_width(FILE *stream)
{
    const char *type = variable("TERM");
    bool dumb = type && strcmp(type, "dumb") == 0;
    if (!isatty(fileno(stream)) || dumb)
        return 0;
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) != 0 || size.ws_col == 0)
        return DEFAULT_TERMINAL_WIDTH;
    return size.ws_col;
}

bool sn_terminal_has_colour(FILE *stream)
{
    return sn_terminal_width(stream) > 0 && !variable("NO_COLOR");
}

bool sn_terminal_has_unicode(void)
{
    const char *locale = variable("LC_ALL");
    if (!locale)
        locale = variable("LC_CTYPE");
    if (!locale)
        locale = variable("LANG");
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
    (void)state;
    (void)bytes;
    free(memory);
}
