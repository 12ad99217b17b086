/* What nearly every source file needs: checks, options and a little arithmetic. */
#ifndef SN_BASE_COMMON_H
#define SN_BASE_COMMON_H

#include <sennit/context.h>

#include <inttypes.h>

#define SN_MAX_TEXT_BYTES 100000000 /* of a header, a config or a tokenizer's file */

#define SN_LENGTH(array) ((int64_t)(sizeof(array) / sizeof *(array)))

/* Raises an error and is NULL, for functions that return a pointer. */
#define SN_REFUSE(cx, ...) ((void)sn_fail(cx, __VA_ARGS__), NULL)

/* Is true if no error is held and the condition, then evaluated, holds. If not, raises an error. */
#define SN_CHECK(cx, condition, ...) \
    (sn_ok(cx) && ((condition) || ((void)sn_fail(cx, __VA_ARGS__), false)))

/* Checks that an argument is not NULL. */
#define SN_GIVEN(cx, what, argument) \
    SN_CHECK(cx, (argument) != NULL, SN_ERR_ARGUMENT, "%s: %s is NULL", what, #argument)

static inline bool sn_ok(const sn_ctx *cx)
{
    return cx && sn_error(cx) == SN_OK;
}

static inline int64_t sn_imin(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t sn_imax(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t sn_ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

static inline int64_t sn_round_up(int64_t a, int64_t multiple)
{
    return sn_ceil_div(a, multiple) * multiple;
}

/* An option's value, or its default if it is zero. */
static inline int64_t sn_int_or(int64_t value, int64_t fallback)
{
    return value != 0 ? value : fallback;
}

static inline double sn_real_or(double value, double fallback)
{
    return value != 0 ? value : fallback;
}

/* Copies a caller's options or vtable into ours. What the caller lacks reads as zero. Is false
 * under an error, and if the caller set a field that this version lacks. */
#define SN_READ_OPTS(cx, what, ours, theirs, size) \
    sn_read_opts(cx, what, &(ours), sizeof(ours), theirs, size)
bool sn_read_opts(sn_ctx *cx, const char *what, void *ours, size_t our_size, const void *theirs,
                  size_t their_size);

/* Check an option, and name it in the error. */
bool sn_check_range(sn_ctx *cx, const char *what, const char *name, int64_t value, int64_t low,
                    int64_t high);
bool sn_check_fraction(sn_ctx *cx, const char *what, const char *name, double value); /* [0, 1) */
bool sn_check_magnitude(sn_ctx *cx, const char *what, const char *name,
                        double value); /* finite, >= 0 */

/* Puts "where: " before the message of the error that is held, if any. */
void sn_error_within(sn_ctx *cx, const char *where);

/* Puts "; advice" after it, for a caller that knows what its own user can do. */
void sn_error_advise(sn_ctx *cx, const char *advice);

/* Makes the error that is held a `to`, if it is a `from`. Its message stays. */
void sn_error_reclassify(sn_ctx *cx, sn_status from, sn_status to);

/* Tells the user something that is no error, in one line, if the context was given a stream for
 * notices. Silent under an error. */
void sn_notice(sn_ctx *cx, const char *format, ...) SN_PRINTF(2, 3);

/* Points a holder at another object, which may be NULL. */
#define SN_HOLD(holder, object)             \
    do {                                    \
        void *retained = sn_retain(object); \
        sn_release(holder);                 \
        (holder) = retained;                \
    } while (0)

/* sn_alloc() of count * each bytes, with no destructor. */
void *sn_array(sn_ctx *cx, int64_t count, size_t each);

/* Makes room for `count` elements in a growing array, whose one reference the caller holds.
 * `array` is the address of the pointer to it, which starts as NULL. New room is zeroed. */
bool sn_reserve(sn_ctx *cx, void *array, int64_t *capacity, int64_t count, size_t each);

#endif
