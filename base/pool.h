/* The memory pool. It takes large segments from the allocator, cuts blocks from them by best fit
 * and joins free neighbours, so that memory freed at one size serves any other. */
#ifndef SN_BASE_POOL_H
#define SN_BASE_POOL_H

#include <sennit/context.h>

#include <stdatomic.h>

#define SN_ALIGNMENT 64

/* The header before every object. */
typedef struct sn_block {
    _Alignas(SN_ALIGNMENT) int64_t size; /* in bytes, with this header */
    int64_t size_before;                 /* of the block before it in the segment; 0 if none */
    struct sn_block *next, *previous;    /* in a list of free blocks, or of dying objects */
    uint8_t arena;
    bool free;
    bool last;     /* of its segment */
    bool gradient; /* it counts in the pool's `gradients` */

    /* The pool leaves these to object.c. */
    atomic_int references;
    sn_ctx *owner;
    void (*destroy)(void *object);
} sn_block;

/* Small blocks live apart, or they would pin the gaps between large ones. */
enum {
    SN_SMALL_ARENA,
    SN_LARGE_ARENA,
    SN_POOL_ARENAS,
};

#define SN_POOL_BINS 384

typedef struct sn_arena {
    sn_block *bins[SN_POOL_BINS];         /* free blocks, in eight lists for each power of two */
    uint64_t occupied[SN_POOL_BINS / 64]; /* a bit for each bin that is not empty */
    int64_t reserved;
} sn_arena;

typedef struct sn_pool {
    void *(*allocate)(void *state, size_t bytes, size_t alignment);
    void (*deallocate)(void *state, void *memory, size_t bytes);
    void *state;
    int64_t limit;
    bool unpooled;

    sn_arena arenas[SN_POOL_ARENAS];
    sn_block *segments;
    int64_t live, peak, reserved; /* bytes */
    int64_t allocations;          /* of segments */
    int64_t max_wanted;           /* the most that has been live when a segment was needed */

    /* Live bytes that are gradients of leaves, and the peak of the rest: the measure of what
     * activations cost. While `for_gradient` is set, new blocks count as gradients. */
    int64_t gradients, peak_without_gradients;
    bool for_gradient;
} sn_pool;

/* A block with `bytes` after its header, or NULL. */
sn_block *sn_pool_take(sn_pool *pool, size_t bytes);
void sn_pool_give(sn_pool *pool, sn_block *block);
void sn_pool_count_as_gradient(sn_pool *pool, sn_block *block);

/* Returns every segment to the allocator, with whatever is still live in it. */
void sn_pool_drain(sn_pool *pool);

#endif
