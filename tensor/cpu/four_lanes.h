/* The primitives of vec.h, but for vfma(), on four lanes in plain GNU C. */
#ifndef SN_TENSOR_CPU_FOUR_LANES_H
#define SN_TENSOR_CPU_FOUR_LANES_H

#include "tensor/cpu/kernels/vec.h"

#include <math.h>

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
    float second = count > 1 ? from[1] : 0;
    float third = count > 2 ? from[2] : 0;
    return (vec){from[0], second, third, 0};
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

#endif
