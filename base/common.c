/* Reading and checking options, and arrays that grow. */
#include "base/common.h"

#include <math.h>
#include <string.h>

#define MIN_CAPACITY 4

bool sn_read_opts(sn_ctx *cx, const char *what, void *ours, size_t our_size, const void *theirs,
                  size_t their_size)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return sn_ok(cx);
    memcpy(ours, theirs, our_size < their_size ? our_size : their_size);
    const char *their_bytes = theirs;
    for (size_t i = our_size; i < their_size; i++) {
        if (their_bytes[i] != 0)
            sn_fail(cx, SN_ERR_UNSUPPORTED, "%s: an option is set that needs a newer library",
                    what);
    }
    return sn_ok(cx);
}

bool sn_check_range(sn_ctx *cx, const char *what, const char *name, int64_t value, int64_t low,
                    int64_t high)
{
    return SN_CHECK(cx, value >= low, SN_ERR_ARGUMENT,
                    "%s: %s is %" PRId64 ", but must be at least %" PRId64, what, name, value,
                    low) &&
           SN_CHECK(cx, value <= high, SN_ERR_ARGUMENT,
                    "%s: %s is %" PRId64 ", but must be at most %" PRId64, what, name, value, high);
}

bool sn_check_fraction(sn_ctx *cx, const char *what, const char *name, double value)
{
    return SN_CHECK(cx, value >= 0 && value < 1, SN_ERR_ARGUMENT,
                    "%s: %s is %g, but must be at least 0 and below 1", what, name, value);
}

bool sn_check_magnitude(sn_ctx *cx, const char *what, const char *name, double value)
{
    return SN_CHECK(cx, value >= 0 && isfinite(value), SN_ERR_ARGUMENT,
                    "%s: %s is %g, but must be finite and not negative", what, name, value);
}

void *sn_array(sn_ctx *cx, int64_t count, size_t each)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, each, &bytes))
        bytes = SIZE_MAX; /* which fails as any other size that is too large */
    return sn_alloc(cx, bytes, NULL);
}

bool sn_reserve(sn_ctx *cx, void *array, int64_t *capacity, int64_t count, size_t each)
{
    if (count <= *capacity)
        return true;
    int64_t doubled = sn_imax(MIN_CAPACITY, 2 * *capacity);
    int64_t room = sn_imax(count, doubled);
    sn_scope scope = sn_scope_open(cx);
    void *larger = sn_retain(sn_array(cx, room, each));
    sn_scope_close(cx, scope);
    if (!larger)
        return false;

    void *old;
    memcpy(&old, array, sizeof old);
    if (old)
        memcpy(larger, old, (size_t)*capacity * each);
    sn_release(old);
    memcpy(array, &larger, sizeof larger);
    *capacity = room;
    return true;
}
