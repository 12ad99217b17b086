/* Single elements of any dtype. A double holds every value exactly, but for 64-bit integers. */
#ifndef SN_TENSOR_DTYPE_H
#define SN_TENSOR_DTYPE_H

#include <sennit/tensor.h>

double sn_load(sn_dtype dtype, const void *array, int64_t index);

/* Reals round to nearest, ties to even. Integers truncate and saturate, and NaN gives 0. */
void sn_store(sn_dtype dtype, void *array, int64_t index, double value);

bool sn_is_real(sn_dtype dtype);

#endif
