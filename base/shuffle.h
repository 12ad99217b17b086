#ifndef SN_BASE_SHUFFLE_H
#define SN_BASE_SHUFFLE_H

#include "base/hash.h"

/* Element `index` of a random permutation of 0 to count - 1, in constant memory. A Feistel network
 * permutes a range of up to four times that size, and is applied until the result falls inside. */
static inline int64_t sn_shuffled(uint64_t key, int64_t index, int64_t count)
{
    int half = 1;
    while ((uint64_t)(count - 1) >> half >> half)
        half++;
    uint64_t mask = ((uint64_t)1 << half) - 1, x = (uint64_t)index;
    do
        for (uint64_t round = 0; round < 8; round++)
            x = (x & mask) << half | ((x >> half ^ sn_hash(sn_hash(key, round), x & mask)) & mask);
    while (x >= (uint64_t)count);
    return (int64_t)x;
}

#endif
