/* The floating-point mode that kernels run in: round to nearest, no traps, and denormals flushed,
 * because on many processors they are a hundred times slower. */
#ifndef SN_BASE_FPU_H
#define SN_BASE_FPU_H

#include <stdint.h>

typedef uint64_t sn_fpu_mode;

#if defined(__x86_64__)
#include <xmmintrin.h>
#define SN_EXACT_FPU_MODE 0x1f80  /* MXCSR: all traps masked */
#define SN_KERNEL_FPU_MODE 0x9fc0 /* and flush to zero, and denormals are zero */
#define sn_fpu_get() _mm_getcsr()
#define sn_fpu_set(mode) _mm_setcsr((unsigned)(mode))
#define sn_cpu_pause() _mm_pause()
#elif defined(__aarch64__)
#define SN_EXACT_FPU_MODE ((uint64_t)0)
#define SN_KERNEL_FPU_MODE ((uint64_t)1 << 24) /* FPCR: flush to zero */
static inline sn_fpu_mode sn_fpu_get(void)
{
    sn_fpu_mode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
#define sn_fpu_set(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode))
#define sn_cpu_pause() __asm__ volatile("yield")
#else
#define SN_EXACT_FPU_MODE 0
#define SN_KERNEL_FPU_MODE 0
#define sn_fpu_get() 0
#define sn_fpu_set(mode) ((void)(mode))
#define sn_cpu_pause() ((void)0)
#endif

/* Returns the mode to restore. */
static inline sn_fpu_mode sn_fpu_enter(void)
{
    sn_fpu_mode before = sn_fpu_get();
    sn_fpu_set(SN_KERNEL_FPU_MODE);
    return before;
}

static inline void sn_fpu_leave(sn_fpu_mode before)
{
    sn_fpu_set(before);
}

#endif
