/* The mixing function under the random numbers, the shuffles and the hash tables. */
#ifndef SN_BASE_HASH_H
#define SN_BASE_HASH_H

#include <stdint.h>

/* Element `index` of the random sequence `key`, by the SplitMix64 construction. Any element can be
 * the key of another sequence. */
static inline uint64_t sn_hash(uint64_t key, uint64_t index)
{
    uint64_t x = key + (index + 1) * 0x9e3779b97f4a7c15u;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
    return x ^ (x >> 31);
}

static inline uint64_t sn_hash_text(uint64_t key, const char *text)
{
    for (; *text; text++)
        key = sn_hash(key, (unsigned char)*text);
    return key;
}

/* A real in [0, 1), from the top 53 bits, which are as many as a double holds. */
static inline double sn_unit_interval(uint64_t bits)
{
    return (double)(bits >> 11) * 0x1p-53;
}

#endif
