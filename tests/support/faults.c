#include "tests/support/faults.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

fault_plan faults;

static bool fails(char letter)
{
    if (!faults.active)
        return false;
    size_t length = strlen(faults.log);
    if (strchr("wsrlu", letter) && length + 1 < sizeof faults.log &&
        (length == 0 || faults.log[length - 1] != letter))
        faults.log[length] = letter;
    if (faults.calls + 1 < (int)sizeof faults.each)
        faults.each[faults.calls] = letter;
    faults.calls++;
    if (!faults.fail_at ||
        (faults.lasting ? faults.calls < faults.fail_at : faults.calls != faults.fail_at))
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

static size_t transfer(size_t count)
{
    return faults.active && faults.short_transfers ? (count + 1) / 2 : count;
}

WRAP(ssize_t, write, int descriptor, const void *bytes, size_t count)
{
    return fails('w') ? -1 : real_write(descriptor, bytes, transfer(count));
}

WRAP(ssize_t, read, int descriptor, void *bytes, size_t count)
{
    return fails('g') ? -1 : real_read(descriptor, bytes, transfer(count));
}

WRAP(int, fsync, int descriptor)
{
    return fails('s') ? -1 : faults.active ? 0 : real_fsync(descriptor);
}

WRAP(int, rename, const char *from, const char *to)
{
    return fails('r') ? -1 : real_rename(from, to);
}

WRAP(int, link, const char *from, const char *to)
{
    errno = EPERM;
    return (faults.active && faults.no_links) || fails('l') ? -1 : real_link(from, to);
}

/* Removing what is not there is no event. */
WRAP(int, unlink, const char *path)
{
    return access(path, F_OK) == 0 && fails('u') ? -1 : real_unlink(path);
}

WRAP(int, ftruncate, int descriptor, off_t size)
{
    return fails('t') ? -1 : real_ftruncate(descriptor, size);
}

WRAP(int, open, const char *path, int flags, mode_t mode)
{
    return fails('o') ? -1 : real_open(path, flags, mode);
}

/* As on Linux, the descriptor is gone even if the call fails. */
WRAP(int, close, int descriptor)
{
    int result = real_close(descriptor);
    return fails('c') ? -1 : result;
}

WRAP(void *, mmap, void *at, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    return fails('m') ? MAP_FAILED : real_mmap(at, size, protection, flags, descriptor, offset);
}

WRAP(int, mkdir, const char *path, mode_t mode)
{
    return fails('d') ? -1 : real_mkdir(path, mode);
}
