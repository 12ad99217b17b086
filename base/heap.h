/* A binary heap over an array that the caller owns. The functions are always inlined, so that a
 * constant sn_heap_type costs no call and no memcpy. */
#ifndef SN_BASE_HEAP_H
#define SN_BASE_HEAP_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define SN_HEAP_ITEM_BYTES 32 /* the largest item */
#define SN_HEAP_INLINE static inline __attribute__((always_inline))

typedef struct sn_heap_type {
    size_t size;                                    /* of one item */
    bool (*precedes)(const void *a, const void *b); /* must a come out before b? */
} sn_heap_type;

SN_HEAP_INLINE void *sn_heap_item(sn_heap_type type, void *items, int64_t index)
{
    return (char *)items + (size_t)index * type.size;
}

/* Puts `item` into the hole at `index`, or as far below it as the order needs. */
SN_HEAP_INLINE void sn_heap_sift_down(sn_heap_type type, void *items, int64_t count, int64_t index,
                                      const void *item)
{
    while (2 * index + 1 < count) {
        int64_t child = 2 * index + 1;
        bool has_sibling = child + 1 < count;
        if (has_sibling &&
            type.precedes(sn_heap_item(type, items, child + 1), sn_heap_item(type, items, child)))
            child++;
        if (!type.precedes(sn_heap_item(type, items, child), item))
            break;
        memcpy(sn_heap_item(type, items, index), sn_heap_item(type, items, child), type.size);
        index = child;
    }
    memcpy(sn_heap_item(type, items, index), item, type.size);
}

/* Orders any `count` items as a heap, in linear time. */
SN_HEAP_INLINE void sn_heap_make(sn_heap_type type, void *items, int64_t count)
{
    for (int64_t index = count / 2 - 1; index >= 0; index--) {
        _Alignas(16) char item[SN_HEAP_ITEM_BYTES];
        memcpy(item, sn_heap_item(type, items, index), type.size);
        sn_heap_sift_down(type, items, count, index, item);
    }
}

/* Adds a copy of `item`, for which the array must have room. */
SN_HEAP_INLINE void sn_heap_push(sn_heap_type type, void *items, int64_t *count, const void *item)
{
    int64_t index = *count;
    *count += 1;
    while (index > 0) {
        int64_t parent = (index - 1) / 2;
        if (!type.precedes(item, sn_heap_item(type, items, parent)))
            break;
        memcpy(sn_heap_item(type, items, index), sn_heap_item(type, items, parent), type.size);
        index = parent;
    }
    memcpy(sn_heap_item(type, items, index), item, type.size);
}

/* Moves the first item out to `first`. The heap must not be empty. */
SN_HEAP_INLINE void sn_heap_pop(sn_heap_type type, void *items, int64_t *count, void *first)
{
    _Alignas(16) char last[SN_HEAP_ITEM_BYTES];
    *count -= 1;
    memcpy(first, items, type.size);
    memcpy(last, sn_heap_item(type, items, *count), type.size);
    sn_heap_sift_down(type, items, *count, 0, last);
}

#endif
