#include "base/context.h"

#include "base/hash.h"
#include "base/os.h"
#include "base/quota.h"
#include "base/workers.h"

#include <string.h>

static void apply_options(sn_ctx *cx, const sn_ctx_opts *o)
{
    if (sn_check_range(cx, "context", "threads", o->threads, 0, SN_MAX_THREADS))
        cx->threads = o->threads ? o->threads : sn_imin(sn_usable_cores(), SN_MAX_THREADS);
    if (sn_check_range(cx, "context", "memory_limit", o->memory_limit, 0, INT64_MAX))
        cx->pool.limit = sn_int_or(o->memory_limit, INT64_MAX);
    if (!o->allocate != !o->deallocate)
        sn_fail(cx, SN_ERR_ARGUMENT, "context: allocate and deallocate must be set together");
    cx->notices = o->notices;
    cx->threads_given = o->threads != 0;
    cx->pool.unpooled = o->unpooled;
    cx->keep_blas_threads = o->keep_blas_threads;
    sn_set_seed(cx, o->seed);
}

sn_ctx *sn_runtime_new(const sn_ctx_opts *opts, size_t size)
{
    sn_ctx draft = {.threads = 1, .recording = true};
    sn_ctx_opts o;
    SN_READ_OPTS(&draft, "context", o, opts, size);
    apply_options(&draft, &o);

    bool custom = o.allocate && o.deallocate;
    draft.pool.allocate = custom ? o.allocate : sn_system_allocate;
    draft.pool.deallocate = custom ? o.deallocate : sn_system_deallocate;
    draft.pool.state = o.allocator_state;
    sn_ctx *cx = draft.pool.allocate(draft.pool.state, sizeof *cx, SN_ALIGNMENT);
    if (cx)
        *cx = draft;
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
    bool was = cx && cx->mode.training;
    if (cx)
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
    return cx ? sn_hash(0, cx->mode.random++) : 0;
}
