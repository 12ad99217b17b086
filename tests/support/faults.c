/* The wrappers of the file calls, which record each call and fail the ones that the plan names. */
#include "tests/support/faults.h"

#include "base/strings.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

fault_plan faults;

static const char *recorded_names[MAX_RECORDED_CALLS];

const char *call_name(int number)
{
    bool recorded = number >= 1 && number <= faults.calls && number <= MAX_RECORDED_CALLS;
    return recorded ? recorded_names[number - 1] : "";
}

static const char *list_calls(bool only_changes)
{
    static char list[MAX_RECORDED_CALLS * sizeof "ftruncate"];
    const char *const *changes = SN_NAMES("write", "fsync", "rename", "link", "unlink");
    const char *previous = "";
    char *end = list;
    *end = '\0';
    for (int number = 1; *call_name(number); number++) {
        const char *name = call_name(number);
        bool is_new_change = sn_name_index(changes, name) >= 0 && strcmp(name, previous) != 0;
        if (only_changes && !is_new_change)
            continue;
        if (end > list)
            end = stpcpy(end, " ");
        end = stpcpy(end, name);
        previous = name;
    }
    return list;
}

const char *calls_made(void)
{
    return list_calls(false);
}

const char *changes_made(void)
{
    return list_calls(true);
}

static bool is_due(int call)
{
    if (faults.fail_at == 0)
        return false;
    return faults.lasting ? call >= faults.fail_at : call == faults.fail_at;
}

/* Records a call. If the plan fails it, this sets errno and is true, or ends the process. */
static bool fails(const char *name)
{
    if (!faults.active)
        return false;
    if (faults.calls < MAX_RECORDED_CALLS)
        recorded_names[faults.calls] = name;
    faults.calls++;
    if (!is_due(faults.calls))
        return false;
    if (faults.die)
        _exit(FAULT_EXIT_STATUS);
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
    return fails("write") ? -1 : real_write(descriptor, bytes, transfer(count));
}

WRAP(ssize_t, read, int descriptor, void *bytes, size_t count)
{
    return fails("read") ? -1 : real_read(descriptor, bytes, transfer(count));
}

WRAP(int, fsync, int descriptor)
{
    if (!faults.active)
        return real_fsync(descriptor);
    return fails("fsync") ? -1 : 0;
}

WRAP(int, rename, const char *from, const char *to)
{
    return fails("rename") ? -1 : real_rename(from, to);
}

WRAP(int, link, const char *from, const char *to)
{
    if (faults.active && faults.no_links) {
        errno = EPERM;
        return -1;
    }
    return fails("link") ? -1 : real_link(from, to);
}

/* Removing what is not there is no event. */
WRAP(int, unlink, const char *path)
{
    bool exists = access(path, F_OK) == 0;
    return exists && fails("unlink") ? -1 : real_unlink(path);
}

WRAP(int, ftruncate, int descriptor, off_t size)
{
    return fails("ftruncate") ? -1 : real_ftruncate(descriptor, size);
}

WRAP(int, open, const char *path, int flags, mode_t mode)
{
    return fails("open") ? -1 : real_open(path, flags, mode);
}

/* As on Linux, the descriptor is gone even if the call fails. */
WRAP(int, close, int descriptor)
{
    int result = real_close(descriptor);
    return fails("close") ? -1 : result;
}

WRAP(void *, mmap, void *at, size_t size, int protection, int flags, int descriptor, off_t offset)
{
    return fails("mmap") ? MAP_FAILED : real_mmap(at, size, protection, flags, descriptor, offset);
}

WRAP(int, mkdir, const char *path, mode_t mode)
{
    return fails("mkdir") ? -1 : real_mkdir(path, mode);
}
