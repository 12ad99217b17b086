/* The dtypes, and their single elements. */
#ifndef SN_TENSOR_DTYPE_H
#define SN_TENSOR_DTYPE_H

#include <sennit/tensor.h>

#include "tensor/blocks.h"

/* Of a dtype that is not quantised. A double holds every value exactly, but for 64-bit integers. */
double sn_load(sn_dtype dtype, const void *array, int64_t index);

/* Reals round to nearest, ties to even. Integers truncate and saturate, and NaN gives 0. */
void sn_store(sn_dtype dtype, void *array, int64_t index, double value);

bool sn_is_real(sn_dtype dtype);
bool sn_dtype_named(const char *name, sn_dtype *dtype); /* is false if there is none */

int64_t sn_block_length(sn_dtype dtype); /* its elements; 1 unless the dtype is quantised */
int64_t sn_dtype_bytes(sn_dtype dtype, int64_t count); /* of whole blocks of so many elements */
sn_encoder_fn *sn_encoder_of(sn_dtype dtype);          /* from float32, or NULL */

static inline bool sn_is_quantised(sn_dtype dtype)
{
    return dtype >= SN_Q8_0;
}

/* Can the kernels multiply with it? */
static inline bool sn_is_weight_dtype(sn_dtype dtype)
{
    return dtype == SN_F32 || dtype == SN_F16 || dtype == SN_BF16 || sn_is_quantised(dtype);
}

#endif
