/* Reference counts, and the scopes that hold references for the user. */
#include "base/context.h"

#include <string.h>

#define MIN_SCOPED_CAPACITY 256

void *sn_object_new(sn_ctx *cx, size_t bytes, void (*destroy)(void *object))
{
    if (!sn_ok(cx))
        return NULL;
    sn_block *block = sn_pool_take(&cx->pool, bytes);
    if (!block) {
        const char *limit = cx->pool.limit < INT64_MAX ? ", under the context's limit" : "";
        return SN_REFUSE(cx, SN_ERR_MEMORY,
                         "out of memory: no room for %zu more bytes beside %" PRId64 "%s", bytes,
                         cx->pool.live, limit);
    }
    atomic_init(&block->references, 1);
    block->owner = cx;
    block->destroy = destroy;
    return block + 1;
}

void *sn_alloc(sn_ctx *cx, size_t bytes, void (*destroy)(void *object))
{
    void *object = sn_scope_adopt(cx, sn_object_new(cx, bytes, NULL));
    if (!object)
        return NULL;
    sn_block_of(object)->destroy = destroy;
    return memset(object, 0, bytes);
}

void *sn_retain(void *object)
{
    if (object)
        atomic_fetch_add_explicit(&sn_block_of(object)->references, 1, memory_order_relaxed);
    return object;
}

void sn_release(void *object)
{
    if (!object || atomic_fetch_sub(&sn_block_of(object)->references, 1) > 1)
        return;

    /* Destructors release other objects. A queue keeps a long graph from overflowing the stack. */
    sn_block *block = sn_block_of(object);
    sn_ctx *cx = block->owner;
    block->next = cx->dying;
    cx->dying = block;
    if (cx->destroying)
        return;
    cx->destroying = true;
    while (cx->dying) {
        block = cx->dying;
        cx->dying = block->next;
        if (block->destroy)
            block->destroy(block + 1);
        sn_pool_give(&cx->pool, block);
    }
    cx->destroying = false;
}

static bool grow_scopes(sn_ctx *cx)
{
    if (!sn_ok(cx))
        return false;
    int64_t capacity = sn_imax(MIN_SCOPED_CAPACITY, 2 * cx->scoped_capacity);
    void **larger = sn_object_new(cx, (size_t)capacity * sizeof *larger, NULL);
    if (!larger)
        return false;
    if (cx->scoped)
        memcpy(larger, cx->scoped, (size_t)cx->scoped_count * sizeof *larger);
    sn_release(cx->scoped);
    cx->scoped = larger;
    cx->scoped_capacity = capacity;
    return true;
}

void *sn_scope_adopt(sn_ctx *cx, void *object)
{
    if (!object)
        return NULL;
    bool has_room = sn_ok(cx) && cx->scoped_count < cx->scoped_capacity;
    if (!has_room && !grow_scopes(cx)) {
        sn_release(object);
        return NULL;
    }
    cx->scoped[cx->scoped_count++] = object;
    return object;
}

sn_scope sn_scope_open(sn_ctx *cx)
{
    return cx ? cx->scoped_count : 0;
}

void sn_scope_close(sn_ctx *cx, sn_scope scope)
{
    if (!cx)
        return;
    while (cx->scoped_count > sn_imax(scope, 0)) {
        cx->scoped_count--;
        sn_release(cx->scoped[cx->scoped_count]);
    }
}

void *sn_scope_keep(sn_ctx *cx, sn_scope scope, void *object)
{
    object = sn_ok(cx) ? sn_retain(object) : NULL;
    sn_scope_close(cx, scope);
    return sn_scope_adopt(cx, object);
}
