#include "base/pool.h"

#include "base/common.h"
#include "base/os.h"

#ifndef __has_feature
#define __has_feature(feature) 0 /* NOLINT: the name is the compiler's */
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define RED_ZONE SN_ALIGNMENT
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) ((void)0)
#define RED_ZONE 0
#endif

/* A segment starts with a header of its own, which gives its whole size and links it to the other
 * segments. Blocks fill the rest. */
#define HEADER ((int64_t)sizeof(sn_block))
_Static_assert(sizeof(sn_block) == SN_ALIGNMENT, "a header keeps its object aligned");

#define SMALL_BLOCK 4096
#define LARGEST_REQUEST ((size_t)1 << 46)
#define LARGEST_SPARE ((int64_t)4 << 30)

static sn_block *at(sn_block *block, int64_t offset)
{
    return (sn_block *)(void *)((char *)block + offset);
}

static void push(sn_block **list, sn_block *block)
{
    block->previous = NULL;
    block->next = *list;
    if (*list)
        (*list)->previous = block;
    *list = block;
}

static void unlink_from(sn_block **list, sn_block *block)
{
    *(block->previous ? &block->previous->next : list) = block->next;
    if (block->next)
        block->next->previous = block->previous;
}

static int bin_of(int64_t size)
{
    int power = 63 - __builtin_clzll((uint64_t)size);
    return 8 * power + (int)(size >> (power - 3) & 7);
}

/* Gives a block its size, and tells the block after it. */
static void resize(sn_block *block, int64_t size)
{
    block->size = size;
    if (!block->last)
        at(block, size)->size_before = size;
}

static void shelve(sn_arena *arena, sn_block *block)
{
    int bin = bin_of(block->size);
    block->free = true;
    push(&arena->bins[bin], block);
    arena->occupied[bin / 64] |= (uint64_t)1 << bin % 64;
}

static sn_block *unshelve(sn_arena *arena, sn_block *block)
{
    int bin = bin_of(block->size);
    block->free = false;
    unlink_from(&arena->bins[bin], block);
    if (!arena->bins[bin])
        arena->occupied[bin / 64] &= ~((uint64_t)1 << bin % 64);
    return block;
}

static sn_block *best_fit(sn_arena *arena, int64_t size)
{
    /* Blocks in the request's own bin may be too small, so that search is bounded. */
    int bin = bin_of(size), tries = 16;
    for (sn_block *block = arena->bins[bin]; block && tries--; block = block->next)
        if (block->size >= size)
            return unshelve(arena, block);
    for (bin++; bin < SN_POOL_BINS; bin = (bin / 64 + 1) * 64) {
        uint64_t larger = arena->occupied[bin / 64] >> bin % 64;
        if (larger)
            return unshelve(arena, arena->bins[bin + __builtin_ctzll(larger)]);
    }
    return NULL;
}

static void drop_segment(sn_pool *pool, sn_block *segment)
{
    unlink_from(&pool->segments, segment);
    pool->reserved -= segment->size;
    pool->arenas[segment->arena].reserved -= segment->size;
    ASAN_UNPOISON_MEMORY_REGION(segment, (size_t)segment->size);
    pool->deallocate(pool->state, segment, (size_t)segment->size);
}

static void drop_unused_segments(sn_pool *pool)
{
    for (sn_block *segment = pool->segments, *next; segment; segment = next) {
        next = segment->next;
        if (segment[1].free && segment[1].last) {
            unshelve(&pool->arenas[segment->arena], &segment[1]);
            drop_segment(pool, segment);
        }
    }
}

/* The one block of a new segment. Segments grow with the arena and with the block, so that little
 * is lost at their ends; their spare pages cost nothing until they are touched. */
static sn_block *add_segment(sn_pool *pool, uint8_t arena, int64_t size)
{
    int64_t needed = size + HEADER, bytes = needed;
    pool->most_wanted = sn_imax(pool->most_wanted, pool->live + size);
    if (!pool->unpooled) {
        /* Idle segments are kept while they may be part of a steady cycle, such as a step. */
        if (pool->reserved >
            sn_imin(2 * pool->most_wanted + 4 * SN_HUGE_PAGE, pool->limit - needed))
            drop_unused_segments(pool);
        int64_t unit = size <= SMALL_BLOCK ? 64 << 10 : SN_HUGE_PAGE;
        int64_t spare =
            sn_imin(sn_imax(pool->arenas[arena].reserved / 2, size < SN_HUGE_PAGE ? 0 : 32 * size),
                    LARGEST_SPARE);
        bytes = sn_round_up(sn_imax(needed, spare), unit);
    }
    int64_t room = pool->limit - pool->reserved;
    if (needed > room)
        return NULL;
    if (bytes > room / 2)
        bytes = needed;

    pool->allocations++;
    sn_block *segment = pool->allocate(pool->state, (size_t)bytes, SN_ALIGNMENT);
    if (!segment && bytes > needed)
        segment = pool->allocate(pool->state, (size_t)(bytes = needed), SN_ALIGNMENT);
    if (!segment)
        return NULL;
    pool->reserved += bytes;
    pool->arenas[arena].reserved += bytes;
    segment[0] = (sn_block){.size = bytes, .arena = arena};
    segment[1] = (sn_block){.size = bytes - HEADER, .arena = arena, .last = true};
    push(&pool->segments, segment);
    ASAN_POISON_MEMORY_REGION(segment + 2, (size_t)(bytes - 2 * HEADER));
    return segment + 1;
}

static void split(sn_arena *arena, sn_block *block, int64_t size)
{
    if (block->size - size < 2 * HEADER)
        return;
    sn_block *rest = at(block, size);
    ASAN_UNPOISON_MEMORY_REGION(rest, sizeof *rest);
    *rest = (sn_block){.arena = block->arena, .last = block->last};
    resize(rest, block->size - size);
    block->last = false;
    resize(block, size);
    shelve(arena, rest);
}

static void join(sn_block *block, sn_block *after)
{
    block->last = after->last;
    resize(block, block->size + after->size);
    ASAN_POISON_MEMORY_REGION(after, sizeof *after);
}

sn_block *sn_pool_take(sn_pool *pool, size_t bytes)
{
    if (bytes > LARGEST_REQUEST)
        return NULL;
    int64_t size = HEADER + sn_round_up((int64_t)bytes + RED_ZONE, SN_ALIGNMENT);
    uint8_t arena = size > SMALL_BLOCK;
    sn_block *block = best_fit(&pool->arenas[arena], size);
    if (!block)
        block = add_segment(pool, arena, size);
    if (!block)
        return NULL;
    split(&pool->arenas[arena], block, size);
    ASAN_UNPOISON_MEMORY_REGION(block + 1, bytes);

    pool->live += block->size;
    block->gradient = false;
    if (pool->for_gradient)
        sn_pool_count_as_gradient(pool, block);
    pool->peak = sn_imax(pool->peak, pool->live);
    pool->peak_without_gradients =
        sn_imax(pool->peak_without_gradients, pool->live - pool->gradients);
    return block;
}

void sn_pool_give(sn_pool *pool, sn_block *block)
{
    pool->live -= block->size;
    pool->gradients -= block->gradient ? block->size : 0;
    if (pool->unpooled) {
        drop_segment(pool, block - 1);
        return;
    }
    ASAN_POISON_MEMORY_REGION(block + 1, (size_t)(block->size - HEADER));
    sn_arena *arena = &pool->arenas[block->arena];
    if (!block->last && at(block, block->size)->free)
        join(block, unshelve(arena, at(block, block->size)));
    if (block->size_before && at(block, -block->size_before)->free) {
        sn_block *before = unshelve(arena, at(block, -block->size_before));
        join(before, block);
        block = before;
    }
    shelve(arena, block);
}

void sn_pool_count_as_gradient(sn_pool *pool, sn_block *block)
{
    pool->gradients += block->gradient ? 0 : block->size;
    block->gradient = true;
}

void sn_pool_drain(sn_pool *pool)
{
    while (pool->segments)
        drop_segment(pool, pool->segments);
}
