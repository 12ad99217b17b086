/* Arithmetic on shapes, for code on either side of the public API. */
#ifndef SN_BASE_DIMS_H
#define SN_BASE_DIMS_H

#include <sennit/tensor.h>

/* The product of axes first to end - 1. */
static inline int64_t sn_product(sn_dims shape, int64_t first, int64_t end)
{
    int64_t product = 1;
    for (int64_t i = first; i < end; i++)
        product *= shape.at[i];
    return product;
}

#endif
