/* The kernels on four-lane vectors in plain GNU C, for any processor. */
#include <math.h>
#include <stdint.h>

#define LANES 4
#define PANEL_VECTORS 2
#define PREFERS_BLAS true /* which may use instructions that these kernels do not */

#include "tensor/cpu/kernels/vec.h"

INLINE vec vfma(vec a, vec b, vec c)
{
    return a * b + c;
}

INLINE vec vmax(vec a, vec b)
{
    return vselect(a > b, a, b);
}

INLINE vec vmin(vec a, vec b)
{
    return vselect(a < b, a, b);
}

INLINE vec vsqrt(vec a)
{
    return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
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
    *low = (vec){a[0], b[0], a[1], b[1]};
    *high = (vec){a[2], b[2], a[3], b[3]};
}

#include "tensor/cpu/kernels/table.h"

const sn_kernels sn_kernels_portable = KERNEL_TABLE("portable");
