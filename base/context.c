/* Making and freeing a context, its statistics, and its modes. */
#include "base/context.h"

#include "base/hash.h"
#include "base/os.h"
#include "base/quota.h"
#include "base/workers.h"

#include <string.h>

static void apply_options(sn_ctx *cx, const sn_ctx_opts *opts)
{
    if (sn_check_range(cx, "context", "threads", opts->threads, 0, SN_MAX_THREADS))
        cx->threads = opts->threads ? opts->threads : sn_imin(sn_usable_cores(), SN_MAX_THREADS);
    if (sn_check_range(cx, "context", "memory_limit", opts->memory_limit, 0, INT64_MAX))
        cx->pool.limit = sn_int_or(opts->memory_limit, INT64_MAX);
    if ((opts->allocate == NULL) != (opts->deallocate == NULL))
        sn_fail(cx, SN_ERR_ARGUMENT, "context: allocate and deallocate must be set together");
    cx->notices = opts->notices;
    cx->threads_given = opts->threads != 0;
    cx->pool.unpooled = opts->unpooled;
    cx->keep_blas_threads = opts->keep_blas_threads;
    sn_set_seed(cx, opts->seed);
}

/* The context is filled on the stack first, since its options say where its own memory is from. */
sn_ctx *sn_runtime_new(const sn_ctx_opts *opts, size_t size)
{
    sn_ctx initial = {.threads = 1, .recording = true, .mapping_limited = sn_has_mapping_limit()};
    sn_ctx_opts given;
    SN_READ_OPTS(&initial, "context", given, opts, size);
    apply_options(&initial, &given);

    bool custom = given.allocate && given.deallocate;
    initial.pool.allocate = custom ? given.allocate : sn_system_allocate;
    initial.pool.deallocate = custom ? given.deallocate : sn_system_deallocate;
    initial.pool.state = given.allocator_state;
    sn_ctx *cx = initial.pool.allocate(initial.pool.state, sizeof *cx, SN_ALIGNMENT);
    if (cx)
        *cx = initial;
    return cx;
}

void sn_ctx_free(sn_ctx *cx)
{
    if (!cx)
        return;
    sn_scope_close(cx, 0);
    for (int i = 0; i < SN_LENGTH(cx->groups); i++)
        sn_release(cx->groups[i]);
    sn_release(cx->workers);
    sn_release(cx->profile);
    sn_pool_drain(&cx->pool);
    cx->pool.deallocate(cx->pool.state, cx, sizeof *cx);
}

#define DOTTED(major, minor, patch) #major "." #minor "." #patch
#define VERSION(...) DOTTED(__VA_ARGS__)

const char *sn_version(void)
{
    return VERSION(SN_VERSION_MAJOR, SN_VERSION_MINOR, SN_VERSION_PATCH);
}

static int64_t bytes_of(const void *object)
{
    return object ? sn_block_of(object)->size : 0;
}

int64_t sn_ctx_stat(const sn_ctx *cx, sn_stat stat)
{
    if (!cx)
        return 0;
    switch (stat) {
    case SN_STAT_THREADS: return cx->threads;
    case SN_STAT_LIVE_BYTES: return cx->pool.live - bytes_of(cx->scoped) - bytes_of(cx->workers);
    case SN_STAT_PEAK_BYTES: return cx->pool.peak;
    case SN_STAT_RESERVED_BYTES: return cx->pool.reserved;
    case SN_STAT_SYSTEM_ALLOCATIONS: return cx->pool.allocations;
    }
    return 0;
}

void sn_ctx_reset_peak(sn_ctx *cx)
{
    if (cx)
        cx->pool.peak = cx->pool.live;
}

bool sn_set_training(sn_ctx *cx, bool on)
{
    if (!cx)
        return false;
    bool was = cx->mode.training;
    cx->mode.training = on;
    return was;
}

void sn_set_seed(sn_ctx *cx, uint64_t seed)
{
    if (!cx)
        return;
    cx->seed = seed;
    cx->mode.random = sn_hash(seed, 0);
}

uint64_t sn_random_state(const sn_ctx *cx)
{
    return cx ? cx->mode.random : 0;
}

void sn_set_random_state(sn_ctx *cx, uint64_t state)
{
    if (cx)
        cx->mode.random = state;
}

uint64_t sn_draw_key(sn_ctx *cx)
{
    if (!cx)
        return 0;
    uint64_t key = sn_hash(0, cx->mode.random);
    cx->mode.random++;
    return key;
}
