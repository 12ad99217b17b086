/* Random permutations that are computed one element at a time. */
#ifndef SN_BASE_SHUFFLE_H
#define SN_BASE_SHUFFLE_H

#include "base/hash.h"

#define SN_FEISTEL_ROUNDS 8

/* A permutation of the numbers of 2 * half_bits bits. */
static inline uint64_t sn_feistel(uint64_t key, uint64_t value, int half_bits)
{
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    for (uint64_t round = 0; round < SN_FEISTEL_ROUNDS; round++) {
        uint64_t high = value >> half_bits;
        uint64_t low = value & mask;
        uint64_t mixed = (high ^ sn_hash(sn_hash(key, round), low)) & mask;
        value = (low << half_bits) | mixed;
    }
    return value;
}

/* Element `index` of a random permutation of 0 to count - 1, in constant memory. A Feistel network
 * permutes a range of up to four times that size, and is applied until the result falls inside. */
static inline int64_t sn_shuffled(uint64_t key, int64_t index, int64_t count)
{
    uint64_t max = (uint64_t)(count - 1);
    int half_bits = 1;
    while ((max >> half_bits >> half_bits) != 0) /* in two shifts, as one of 64 is undefined */
        half_bits++;
    uint64_t value = (uint64_t)index;
    do {
        value = sn_feistel(key, value, half_bits);
    } while (value > max);
    return (int64_t)value;
}

#endif
