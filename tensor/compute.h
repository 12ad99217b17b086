/* Whole tensors through the kernels, unseen by autograd. Ops and backward rules build on these. */
#ifndef SN_TENSOR_COMPUTE_H
#define SN_TENSOR_COMPUTE_H

#include "tensor/kernels.h"

/* The context's table. It is readable even when there is no context, as arguments must be. */
static inline const sn_kernels *sn_kernels_of(const sn_ctx *cx)
{
    return cx ? cx->kernels : sn_kernels_at(0);
}

/* Checks and broadcasts the operands in the name of `op`, and returns fn of them. */
sn_tensor *sn_map(sn_ctx *cx, const char *op, sn_map_fn *fn, sn_tensors x, sn_constants constants);

/* A set of axes: bit i stands for axis i. */
typedef unsigned sn_axes;

/* `shape` with the axes cut down to size 1. */
sn_dims sn_reduced_shape(sn_dims shape, sn_axes axes);

/* x as a contiguous [outer, length, inner] array, in which the axes make up `length`. */
sn_tensor *sn_arrange(sn_ctx *cx, sn_tensor *x, sn_axes axes, sn_axis *layout);

/* These keep the axes, with size 1. */
sn_tensor *sn_sum_over(sn_ctx *cx, sn_tensor *x, sn_axes axes, double scale);
sn_tensor *sn_norm_over(sn_ctx *cx, sn_tensor *x, sn_axes axes);

/* Undoes a broadcast from `shape` by summing. */
sn_tensor *sn_sum_to(sn_ctx *cx, sn_tensor *x, sn_dims shape);

/* The product a b over the last two axes, whose sizes fit; the caller says where it goes. A b
 * that is not f32 is a contiguous matrix, or the transpose of one. */
sn_gemm_args sn_gemm_of(const sn_tensor *a, const sn_tensor *b);

/* c = a b or c += a b, for matrices. c has contiguous room for the result, or is NULL. */
void sn_multiply_into(sn_ctx *cx, sn_tensor *c, bool add, const sn_tensor *a, const sn_tensor *b);

#endif
