/* The GFLOP/s of a bare loop of multiply-adds on every core, which nothing in float32 can beat. */
#include "base/os.h"
#include "base/quota.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <sennit/context.h>

#define CHAINS 12 /* independent sums, enough to hide the latency of a multiply-add */
#define TURNS 100000
#define SECONDS 0.5
#define MAX_CORES 1024

#define UNROLL _Pragma("GCC unroll 16")

/* Defines a function that returns the flops that it did. The volatiles keep the compiler from
 * working the loop out or dropping it. This file is compiled with contraction on. */
#define LOOP(name, lanes, attributes)                                            \
    attributes static double name(void)                                          \
    {                                                                            \
        typedef float vec __attribute__((vector_size(sizeof(float) * (lanes)))); \
        static volatile float opaque = 0.5f;                                     \
        vec factor = opaque + (vec){0};                                          \
        vec sums[CHAINS];                                                        \
        for (int i = 0; i < CHAINS; i++)                                         \
            sums[i] = factor + (float)i;                                         \
        for (int turn = 0; turn < TURNS; turn++) {                               \
            UNROLL                                                               \
            for (int i = 0; i < CHAINS; i++)                                     \
                sums[i] = sums[i] * factor + factor;                             \
        }                                                                        \
        for (int i = 1; i < CHAINS; i++)                                         \
            sums[0] += sums[i];                                                  \
        volatile vec kept = sums[0];                                             \
        (void)kept;                                                              \
        return 2.0 * CHAINS * TURNS * (lanes);                                   \
    }

LOOP(four_lanes, 4, )
#ifdef __x86_64__
LOOP(eight_lanes, 8, __attribute__((target("avx2,fma"))))
LOOP(sixteen_lanes, 16, __attribute__((target("avx512f"))))
#endif

typedef double loop_function(void);

static loop_function *widest_loop(void)
{
#ifdef __x86_64__
    const char *kernels = sn_kernels_available(0);
    if (strcmp(kernels, "avx512") == 0)
        return sixteen_lanes;
    if (strcmp(kernels, "avx2") == 0)
        return eight_lanes;
#endif
    return four_lanes;
}

typedef struct spinner {
    pthread_t thread;
    loop_function *loop;
    double flops_per_second;
} spinner;

static void *spin(void *argument)
{
    spinner *self = argument;
    double began = sn_seconds();
    double flops = 0;
    while (sn_seconds() - began < SECONDS)
        flops += self->loop();
    self->flops_per_second = flops / (sn_seconds() - began);
    return NULL;
}

int main(void)
{
    static spinner spinners[MAX_CORES];
    int64_t cores = sn_usable_cores();
    if (cores > MAX_CORES)
        return 1;
    for (int64_t i = 0; i < cores; i++) {
        spinners[i].loop = widest_loop();
        if (pthread_create(&spinners[i].thread, NULL, spin, &spinners[i]) != 0)
            return 1;
    }
    double total = 0;
    for (int64_t i = 0; i < cores; i++) {
        pthread_join(spinners[i].thread, NULL);
        total += spinners[i].flops_per_second;
    }
    printf("%.1f\n", 1e-9 * total);
    return 0;
}
