/* The kernels for NEON, which every aarch64 processor has. */
#include <arm_neon.h>

#define LANES 4
#define PANEL_VECTORS 4
#define PREFERS_BLAS true /* ours has not been timed against its kernels for these processors */

#include "tensor/cpu/kernels/vec.h"

INLINE vec vfma(vec a, vec b, vec c)
{
    return vfmaq_f32(c, a, b);
}

/* NEON's own maximum and minimum treat NaN otherwise. */
INLINE vec vmax(vec a, vec b)
{
    return vbslq_f32(vcgtq_f32(a, b), a, b);
}

INLINE vec vmin(vec a, vec b)
{
    return vbslq_f32(vcltq_f32(a, b), a, b);
}

INLINE vec vsqrt(vec a)
{
    return vsqrtq_f32(a);
}

INLINE vec vldexp(vec a, vec n)
{
    return vldexp_by_halves(a, n);
}

INLINE vec vload_some(const float *from, int64_t count)
{
    return (vec){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

INLINE void vstore_some(float *to, vec a, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        to[i] = a[i];
}

INLINE void vzip(vec a, vec b, vec *low, vec *high)
{
    *low = vzip1q_f32(a, b);
    *high = vzip2q_f32(a, b);
}

#include "tensor/cpu/kernels/table.h"

const sn_kernels sn_kernels_neon = KERNEL_TABLE("neon");
