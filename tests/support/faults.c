#include "tests/support/faults.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

fault_plan faults;

static bool fails(char letter)
{
    size_t length = strlen(faults.log);
    if (length + 1 < sizeof faults.log && (length == 0 || faults.log[length - 1] != letter))
        faults.log[length] = letter;
    if (faults.calls + 1 < (int)sizeof faults.each)
        faults.each[faults.calls] = letter;
    if (++faults.calls != faults.fail_at)
        return false;
    if (faults.die)
        _exit(9);
    errno = faults.error;
    return true;
}

/* The linker's names for the two sides of a wrapped call. */
#define WRAP(type, name, ...)                               \
    type real_##name(__VA_ARGS__) __asm__("__real_" #name); \
    type wrap_##name(__VA_ARGS__) __asm__("__wrap_" #name); \
    type wrap_##name(__VA_ARGS__)

WRAP(ssize_t, write, int descriptor, const void *bytes, size_t count)
{
    return fails('w')
               ? -1
               : real_write(descriptor, bytes, faults.short_writes ? (count + 1) / 2 : count);
}

WRAP(int, fsync, int descriptor)
{
    return fails('s') ? -1 : real_fsync(descriptor);
}

WRAP(int, rename, const char *from, const char *to)
{
    return fails('r') ? -1 : real_rename(from, to);
}

WRAP(int, link, const char *from, const char *to)
{
    errno = EPERM;
    return faults.no_links || fails('l') ? -1 : real_link(from, to);
}
