/* The GFLOP/s of a bare loop of multiply-adds on every core, which nothing in float32 can beat. */
#include "base/os.h"
#include "base/quota.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <sennit/context.h>

#define CHAINS 12
#define TURNS 100000
#define SECONDS 0.5

/* Returns the flops that it did. This file is compiled with contraction on. */
#define LOOP(name, lanes, attributes)                                           \
    attributes static double name(void)                                         \
    {                                                                           \
        typedef float vec __attribute__((vector_size(4 * (lanes))));            \
        static volatile float opaque = 0.5f;                                    \
        vec sums[CHAINS], factor = opaque + (vec){0};                           \
        for (int i = 0; i < CHAINS; i++)                                        \
            sums[i] = factor + (float)i;                                        \
        for (int turn = 0; turn < TURNS; turn++) {                              \
            _Pragma("GCC unroll 16") for (int i = 0; i < CHAINS; i++) sums[i] = \
                sums[i] * factor + factor;                                      \
        }                                                                       \
        for (int i = 1; i < CHAINS; i++)                                        \
            sums[0] += sums[i];                                                 \
        volatile vec kept = sums[0];                                            \
        (void)kept;                                                             \
        return 2.0 * (lanes)*CHAINS * TURNS;                                    \
    }

LOOP(four_lanes, 4, )
#ifdef __x86_64__
LOOP(eight_lanes, 8, __attribute__((target("avx2,fma"))))
LOOP(sixteen_lanes, 16, __attribute__((target("avx512f"))))
#endif

static double (*loop)(void) = four_lanes;

static void *spin(void *rate)
{
    double began = sn_seconds(), flops = 0;
    while (sn_seconds() - began < SECONDS)
        flops += loop();
    *(double *)rate = flops / (sn_seconds() - began);
    return NULL;
}

int main(void)
{
#ifdef __x86_64__
    const char *kernels = sn_kernels_available(0);
    loop = strcmp(kernels, "avx512") == 0 ? sixteen_lanes
           : strcmp(kernels, "avx2") == 0 ? eight_lanes
                                          : loop;
#endif
    static pthread_t threads[1024];
    static double rates[1024];
    double total = 0;
    int64_t cores = sn_usable_cores();
    for (int64_t i = 0; i < cores; i++)
        if (i == 1024 || pthread_create(&threads[i], NULL, spin, &rates[i]) != 0)
            return 1;
    for (int64_t i = 0; i < cores; i++) {
        pthread_join(threads[i], NULL);
        total += rates[i];
    }
    printf("%.1f\n", 1e-9 * total);
    return 0;
}
