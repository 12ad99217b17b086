/* The context, and the three rules that it gives to every other call.
 *
 * Errors stick. The context keeps the first error, and until it is cleared calls do nothing and
 * return NULL, zero or that error. So calls nest, and one check at the end is enough. Any call that
 * takes a context may fail for want of memory, or for an argument that is NULL, misshapen or out of
 * range; an error in a tensor's values may come as late as the next call that reads values. Scopes,
 * setters of modes and seeds, sn_agree() and calls without a context act under an error too.
 *
 * Scopes own. A new object belongs to the innermost scope and arguments are borrowed. The outermost
 * scope is the context itself, so a short program needs only sn_ctx_free(). An object keeps the
 * objects and copies the strings that it is made from; any other pointer, such as a `state` or a
 * FILE, must outlive it.
 *
 * Options default. A NULL options pointer or a zero field means the default. A function that takes
 * options is an inline wrapper, which passes their size to its `_sized` twin in the library.
 *
 * Names: `_new` makes an object and `_open` makes one from a file; `_save` and `_load` act on one
 * that exists; and `_read` and `_write` move plain values. */
#ifndef SENNIT_CONTEXT_H
#define SENNIT_CONTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define SN_API __attribute__((visibility("default")))
#define SN_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* clang-format off */
#ifdef __cplusplus
#define SN_BEGIN_DECLS extern "C" {
#define SN_END_DECLS }
#else
#define SN_BEGIN_DECLS
#define SN_END_DECLS
#endif
/* clang-format on */

SN_BEGIN_DECLS

/* A program built against one version runs with any later one of the same major number. */
#define SN_VERSION_MAJOR 1
#define SN_VERSION_MINOR 1
#define SN_VERSION_PATCH 0

/* Of the library that is running, as "1.1.0"; and how its OpenBLAS describes itself. */
SN_API const char *sn_version(void);
SN_API const char *sn_blas_version(void);

/* Says "really zero" in a real-valued option whose default is something else. */
#define SN_ZERO 1e-300

/* The same for a whole number. */
#define SN_NONE (-2)

/* One thread uses a context at a time, and separate contexts run side by side. A context may read
 * another's model, without gradients, while nobody writes it and its owner keeps it. */
typedef struct sn_ctx sn_ctx;

typedef struct sn_ctx_opts {
    uint64_t seed;
    int64_t threads;      /* default: the cores that the affinity mask and the cgroup quota allow */
    const char *kernels;  /* one of sn_kernels_available(); default: the fastest */
    int64_t memory_limit; /* the most bytes to hold from the allocator; default: no limit */

    /* Where host memory comes from; set both functions or neither. `allocate` may return NULL. */
    void *(*allocate)(void *state, size_t bytes, size_t alignment);
    void (*deallocate)(void *state, void *memory, size_t bytes);
    void *allocator_state;

    bool unpooled;          /* pass every request on to the allocator, and cache nothing */
    bool keep_blas_threads; /* do not set OpenBLAS's process-wide thread count to 1 */

    /* Where to print, a line each, what a user should know but is no error: that records were cut,
     * or that a resumed run changed its rate. Default: nowhere. */
    FILE *notices;
} sn_ctx_opts;

/* Bad options give a context that holds an error. Lack of memory gives NULL, which every call
 * accepts as a context that holds SN_ERR_MEMORY. */
SN_API sn_ctx *sn_ctx_new_sized(const sn_ctx_opts *opts, size_t size);
static inline sn_ctx *sn_ctx_new(const sn_ctx_opts *opts)
{
    return sn_ctx_new_sized(opts, sizeof *opts);
}

/* Closes every scope and returns all memory. No object of the context may be used afterwards.
 * Release what you retained first, or its destructor never runs. */
SN_API void sn_ctx_free(sn_ctx *cx);

/* The name of the context's kernels: "avx512", "avx2", "neon" or "portable". */
SN_API const char *sn_ctx_kernels(const sn_ctx *cx);

/* The kernels that this processor can run, fastest first; NULL past the last. */
SN_API const char *sn_kernels_available(int index);

typedef enum sn_stat {
    SN_STAT_THREADS,
    SN_STAT_LIVE_BYTES,         /* in objects that are alive */
    SN_STAT_PEAK_BYTES,         /* the most that was live since sn_ctx_reset_peak() */
    SN_STAT_RESERVED_BYTES,     /* held from the allocator, live or not */
    SN_STAT_SYSTEM_ALLOCATIONS, /* calls to the allocator so far */
} sn_stat;

SN_API int64_t sn_ctx_stat(const sn_ctx *cx, sn_stat stat);
SN_API void sn_ctx_reset_peak(sn_ctx *cx);

/* Dropout acts only in training mode, which starts off. Returns the previous setting. */
SN_API bool sn_set_training(sn_ctx *cx, bool on);

/* Starts over as if the context had been made with this seed. */
SN_API void sn_set_seed(sn_ctx *cx, uint64_t seed);

/* Every random draw is a function of this one number, and advances it. */
SN_API uint64_t sn_random_state(const sn_ctx *cx);
SN_API void sn_set_random_state(sn_ctx *cx, uint64_t state);

/* Errors */

#define SN_STATUS_LIST(X)                                          \
    X(SN_OK)                                                       \
    X(SN_ERR_ARGUMENT)    /* a missing or invalid argument */      \
    X(SN_ERR_SHAPE)       /* shapes or dtypes that do not fit */   \
    X(SN_ERR_RANGE)       /* an index or id out of range */        \
    X(SN_ERR_STATE)       /* a call that is wrong at this point */ \
    X(SN_ERR_NUMERIC)     /* a value that is wrong or infinite */  \
    X(SN_ERR_MEMORY)      /* no memory, or over the limit */       \
    X(SN_ERR_FILE)        /* the system refused a file call */     \
    X(SN_ERR_FORMAT)      /* a file's content is wrong */          \
    X(SN_ERR_UNSUPPORTED) /* valid, but not offered */             \
    X(SN_ERR_COMM)        /* the communicator failed */            \
    X(SN_ERR_INTERRUPTED) /* the caller asked to stop */

#define SN_STATUS_ENUMERATOR(name) name,
typedef enum sn_status {
    SN_STATUS_LIST(SN_STATUS_ENUMERATOR)
} sn_status;

SN_API sn_status sn_error(const sn_ctx *cx);
SN_API const char *sn_error_message(const sn_ctx *cx); /* "" when there is no error */
SN_API void sn_error_clear(sn_ctx *cx);
SN_API const char *sn_status_name(sn_status status); /* "SN_ERR_SHAPE" */

/* Raises an error unless one is held already, and returns the one that is held. */
SN_API sn_status sn_fail(sn_ctx *cx, sn_status status, const char *format, ...) SN_PRINTF(3, 4);

/* Profiling */

/* Times the kernels of each op between these calls, and prints each one's time and share, with
 * GFLOP/s for those that multiply matrices. Beginning again starts over. */
SN_API sn_status sn_profile_begin(sn_ctx *cx);
SN_API sn_status sn_profile_end(sn_ctx *cx, FILE *stream);

/* Scopes and objects */

typedef int64_t sn_scope;

SN_API sn_scope sn_scope_open(sn_ctx *cx);

/* Releases the objects made since `scope` was opened, those of inner scopes included. The same
 * scope may be closed again, as at the end of each turn of a loop. */
SN_API void sn_scope_close(sn_ctx *cx, sn_scope scope);

/* Closes the scope but hands `object` to the one around it. Returns it, or NULL under an error. */
SN_API void *sn_scope_keep(sn_ctx *cx, sn_scope scope, void *object);

/* Keep any object of the library beyond its scope, and let it go again. Both accept NULL. */
SN_API void *sn_retain(void *object);
SN_API void sn_release(void *object);

/* Zeroed memory, aligned to 64 bytes, that is an object like any other. `destroy` may be NULL; it
 * is called with the memory when the last reference goes. */
SN_API void *sn_alloc(sn_ctx *cx, size_t bytes, void (*destroy)(void *object));

SN_END_DECLS
#endif
