/* Tensors whose elements lie in a file. */
#ifndef SN_TENSOR_MAPPED_H
#define SN_TENSOR_MAPPED_H

#include "base/mapping.h"
#include "tensor/tensor.h"

/* A read-only tensor over bytes of a mapped file, which it keeps mapped.
 * They may not be aligned for the dtype; then only the calls of this header may read them. */
sn_tensor *sn_mapped(sn_ctx *cx, sn_mapping *file, int64_t offset, sn_dtype dtype, sn_dims shape);

bool sn_is_aligned(const sn_tensor *t);

/* t, or if it is not aligned a copy with the same strides. */
sn_tensor *sn_aligned(sn_ctx *cx, sn_tensor *t);

sn_tensor *sn_small_file(sn_ctx *cx, const char *path); /* a copy of it, as u8 [N] */

bool sn_check_mapped(sn_ctx *cx, const sn_tensor *t); /* sn_check_mapping(), if t has one */

/* sn_copy() of the same shapes, which holds only a few of the source's pages at a time. */
void sn_copy_mapped(sn_ctx *cx, sn_tensor *to, sn_tensor *from);

sn_tensor *sn_float_copy(sn_ctx *cx, sn_tensor *t); /* by sn_copy_mapped() */

/* Have they the same elements in row-major order, as float32 and to the bit? Either may be mapped.
 * `whole` is first rounded to a dtype. If `t` is a shard, it is compared with its own part of that.
 */
bool sn_same_values(sn_ctx *cx, sn_tensor *t, sn_tensor *whole, sn_dtype rounding);

/* Continues a CRC-32 over t's elements, in row-major order. */
uint32_t sn_checksum(sn_ctx *cx, uint32_t so_far, sn_tensor *t);

/* Lets the system drop the pages of a tensor that is mapped from a file. */
void sn_evict(const sn_tensor *t);

#endif
