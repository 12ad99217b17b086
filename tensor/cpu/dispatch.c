#include "tensor/cpu/cpu.h"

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
