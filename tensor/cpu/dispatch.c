/* Which tables of kernels this processor can run, and giving one to a new context. */
#include "tensor/cpu/cpu.h"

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

/* AMD's processors issue a dot product of pairs as often as a float32 multiply-add. Intel's issue
 * it half as often or less, so there the instruction would only add the cost of converting. */
bool sn_cpu_gains_from_bf16(void)
{
#ifdef __x86_64__
    return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
#else
    return false;
#endif
}

bool sn_bf16_is_faster(const sn_ctx *cx)
{
    return strcmp(cx->kernels->name, "avx512") == 0 && sn_cpu_gains_from_bf16();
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
