/* Which tables of kernels this processor can run, and giving one to a new context. */
#include "tensor/cpu/cpu.h"

#include <pthread.h>
#include <string.h>

const sn_kernels *sn_kernels_at(int index)
{
    const sn_kernels *usable[3];
    int count = 0;
#ifdef __x86_64__
    bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq"))
        usable[count++] = &sn_kernels_avx512;
    if (avx2)
        usable[count++] = &sn_kernels_avx2;
#elif defined(__aarch64__)
    usable[count++] = &sn_kernels_neon;
#endif
    usable[count++] = &sn_kernels_portable;
    return index >= 0 && index < count ? usable[index] : NULL;
}

static sn_bf16_unit bf16_unit = SN_BF16_AS_FLOAT32;

/* AMD's processors issue a vector's dot product of pairs as often as a float32 multiply-add.
 * Intel's issue it half as often or less, so there it would only add the cost of converting. */
static void find_bf16_unit(void)
{
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx512bf16"))
        return;
    if (__builtin_cpu_is("amd"))
        bf16_unit = SN_BF16_ON_VECTORS;
    else if (sn_amx_request())
        bf16_unit = SN_BF16_ON_TILES;
#endif
}

sn_bf16_unit sn_cpu_bf16_unit(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_bf16_unit);
    return bf16_unit;
}

bool sn_bf16_is_faster(const sn_ctx *cx)
{
    return strcmp(cx->kernels->name, "avx512") == 0 && sn_cpu_bf16_unit() != SN_BF16_AS_FLOAT32;
}

const char *sn_kernels_available(int index)
{
    const sn_kernels *kernels = sn_kernels_at(index);
    return kernels ? kernels->name : NULL;
}

static void choose_kernels(sn_ctx *cx, const char *name)
{
    for (int i = 0; sn_kernels_at(i); i++) {
        if (strcmp(sn_kernels_at(i)->name, name) == 0) {
            cx->kernels = sn_kernels_at(i);
            return;
        }
    }
    sn_fail(cx, SN_ERR_UNSUPPORTED,
            "context: this processor has no \"%s\" kernels; its best are %s", name,
            cx->kernels->name);
}

sn_ctx *sn_ctx_new_sized(const sn_ctx_opts *opts, size_t size)
{
    sn_ctx *cx = sn_runtime_new(opts, size);
    if (!cx)
        return NULL;
    cx->kernels = sn_kernels_at(0);
    sn_ctx_opts given;
    if (SN_READ_OPTS(cx, "context", given, opts, size) && given.kernels)
        choose_kernels(cx, given.kernels);
    return cx;
}

const char *sn_ctx_kernels(const sn_ctx *cx)
{
    return cx ? cx->kernels->name : "";
}
