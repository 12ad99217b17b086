/* The memory pool: segments from the allocator, and bins of the free blocks in them. */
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

#define SMALL_BLOCK 4096 /* the largest block of the small arena */
#define SMALL_SEGMENT_UNIT ((int64_t)64 << 10)
#define HUGE_BLOCKS_PER_SEGMENT 32
#define BIN_BITS 3 /* of a size, after its leading one, that choose its bin */
#define MAX_BLOCKS_TRIED 16
#define MAX_REQUEST ((size_t)1 << 46)
#define MAX_SPARE ((int64_t)4 << 30)

static sn_block *block_at(sn_block *block, int64_t offset)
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
    if (block->previous)
        block->previous->next = block->next;
    else
        *list = block->next;
    if (block->next)
        block->next->previous = block->previous;
}

static int bin_of(int64_t size)
{
    int power = 63 - __builtin_clzll((uint64_t)size);
    int fraction = (int)(size >> (power - BIN_BITS)) & ((1 << BIN_BITS) - 1);
    return (power << BIN_BITS) + fraction;
}

/* A bin's bit, in word bin / 64 of `occupied`. */
static uint64_t bit_of(int bin)
{
    return (uint64_t)1 << (bin % 64);
}

/* Gives a block its size, and tells the block after it. */
static void resize(sn_block *block, int64_t size)
{
    block->size = size;
    if (!block->last)
        block_at(block, size)->size_before = size;
}

static void add_to_bin(sn_arena *arena, sn_block *block)
{
    int bin = bin_of(block->size);
    block->free = true;
    push(&arena->bins[bin], block);
    arena->occupied[bin / 64] |= bit_of(bin);
}

static sn_block *take_from_bin(sn_arena *arena, sn_block *block)
{
    int bin = bin_of(block->size);
    block->free = false;
    unlink_from(&arena->bins[bin], block);
    if (!arena->bins[bin])
        arena->occupied[bin / 64] &= ~bit_of(bin);
    return block;
}

/* A block of the first bin from `bin` on that has any, or NULL. */
static sn_block *first_block_from(const sn_arena *arena, int bin)
{
    while (bin < SN_POOL_BINS) {
        int word = bin / 64;
        uint64_t occupied = arena->occupied[word] >> (bin % 64);
        if (occupied)
            return arena->bins[bin + __builtin_ctzll(occupied)];
        bin = (word + 1) * 64;
    }
    return NULL;
}

/* Takes a free block of at least `size` out of its bin. Is NULL if it finds none. */
static sn_block *best_fit(sn_arena *arena, int64_t size)
{
    /* Blocks in the request's own bin may be too small, so that search is bounded. */
    int bin = bin_of(size);
    sn_block *block = arena->bins[bin];
    for (int tried = 0; block && tried < MAX_BLOCKS_TRIED; tried++) {
        if (block->size >= size)
            return take_from_bin(arena, block);
        block = block->next;
    }
    block = first_block_from(arena, bin + 1);
    return block ? take_from_bin(arena, block) : NULL;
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
    sn_block *segment = pool->segments;
    while (segment) {
        sn_block *next = segment->next;
        sn_block *first = segment + 1;
        if (first->free && first->last) {
            take_from_bin(&pool->arenas[segment->arena], first);
            drop_segment(pool, segment);
        }
        segment = next;
    }
}

/* The bytes of a segment for a block of `size`. Segments grow with the arena and with the block, so
 * that little is lost at their ends; their spare pages cost nothing until they are touched. */
static int64_t segment_size(const sn_arena *arena, int64_t size)
{
    int64_t spare = arena->reserved / 2;
    if (size >= SN_HUGE_PAGE)
        spare = sn_imax(spare, HUGE_BLOCKS_PER_SEGMENT * size);
    spare = sn_imin(spare, MAX_SPARE);
    int64_t unit = size <= SMALL_BLOCK ? SMALL_SEGMENT_UNIT : SN_HUGE_PAGE;
    return sn_round_up(sn_imax(size + HEADER, spare), unit);
}

/* The one block of a new segment, of at least `size`; or NULL. */
static sn_block *add_segment(sn_pool *pool, uint8_t arena, int64_t size)
{
    int64_t needed = size + HEADER;
    int64_t bytes = needed;
    pool->max_wanted = sn_imax(pool->max_wanted, pool->live + size);
    if (!pool->unpooled) {
        /* Idle segments are kept while they may be part of a steady cycle, such as a step. */
        int64_t worth_keeping = 2 * pool->max_wanted + 4 * SN_HUGE_PAGE;
        if (pool->reserved > sn_imin(worth_keeping, pool->limit - needed))
            drop_unused_segments(pool);
        bytes = segment_size(&pool->arenas[arena], size);
    }
    int64_t room = pool->limit - pool->reserved;
    if (needed > room)
        return NULL;
    if (bytes > room / 2)
        bytes = needed;

    pool->allocations++;
    sn_block *segment = pool->allocate(pool->state, (size_t)bytes, SN_ALIGNMENT);
    if (!segment && bytes > needed) {
        bytes = needed;
        segment = pool->allocate(pool->state, (size_t)bytes, SN_ALIGNMENT);
    }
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

/* Cuts a block down to `size`, and frees the rest if that can hold an object. */
static void split(sn_arena *arena, sn_block *block, int64_t size)
{
    if (block->size - size < 2 * HEADER)
        return;
    sn_block *rest = block_at(block, size);
    ASAN_UNPOISON_MEMORY_REGION(rest, sizeof *rest);
    *rest = (sn_block){.arena = block->arena, .last = block->last};
    resize(rest, block->size - size);
    block->last = false;
    resize(block, size);
    add_to_bin(arena, rest);
}

static void join(sn_block *block, sn_block *after)
{
    block->last = after->last;
    resize(block, block->size + after->size);
    ASAN_POISON_MEMORY_REGION(after, sizeof *after);
}

sn_block *sn_pool_take(sn_pool *pool, size_t bytes)
{
    if (bytes > MAX_REQUEST)
        return NULL;
    int64_t size = HEADER + sn_round_up((int64_t)bytes + RED_ZONE, SN_ALIGNMENT);
    uint8_t arena = size <= SMALL_BLOCK ? SN_SMALL_ARENA : SN_LARGE_ARENA;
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
    if (block->gradient)
        pool->gradients -= block->size;
    if (pool->unpooled) {
        drop_segment(pool, block - 1);
        return;
    }
    ASAN_POISON_MEMORY_REGION(block + 1, (size_t)(block->size - HEADER));
    sn_arena *arena = &pool->arenas[block->arena];
    sn_block *after = block->last ? NULL : block_at(block, block->size);
    if (after && after->free) {
        take_from_bin(arena, after);
        join(block, after);
    }
    sn_block *before = block->size_before ? block_at(block, -block->size_before) : NULL;
    if (before && before->free) {
        take_from_bin(arena, before);
        join(before, block);
        block = before;
    }
    add_to_bin(arena, block);
}

void sn_pool_count_as_gradient(sn_pool *pool, sn_block *block)
{
    if (!block->gradient)
        pool->gradients += block->size;
    block->gradient = true;
}

void sn_pool_drain(sn_pool *pool)
{
    while (pool->segments)
        drop_segment(pool, pool->segments);
}
