/* The inside of a tensor, and the calls on it that autograd does not see. Like the public ones,
 * they accept NULL tensors under an error. */
#ifndef SN_TENSOR_TENSOR_H
#define SN_TENSOR_TENSOR_H

#include <sennit/autograd.h>

#include "base/context.h"
#include "base/dims.h"
#include "tensor/dtype.h"

#define SN_MAX_ELEMENTS ((int64_t)1 << 48)

/* Where an MPI rank's shard lies in the whole tensor. */
typedef struct sn_shard {
    int64_t axis;
    int64_t first; /* index along the axis */
    int64_t whole; /* the axis's size in the whole tensor, or 0 if this is no shard */
} sn_shard;

/* Memory that tensors share. Unless it is foreign, the elements follow this header. */
typedef struct sn_storage {
    _Alignas(SN_ALIGNMENT) uint64_t version; /* counts the writes in place */
    bool foreign, read_only;
    bool mapped; /* from a file, so its pages can be dropped and read again */
    void (*release)(void *owner);
    void *owner;
} sn_storage;

#define SN_LEAF_PORT (-1)

struct sn_tensor {
    sn_storage *storage;
    void *data; /* the first element */
    sn_dtype dtype;
    sn_dims shape;
    int64_t stride[SN_MAX_RANK];
    sn_shard shard; /* of a parameter or a moment; its views have none */

    /* A tracked tensor is output `port` of `node`, or the leaf that `node` stands for. */
    sn_node *node;
    int64_t port;
};

/* Shapes */

typedef struct sn_dims_text {
    char text[SN_MAX_RANK * 21 + 3];
} sn_dims_text;
sn_dims_text sn_print_dims(sn_dims dims);
#define SN_SHOW(dims) (sn_print_dims(dims).text) /* "[4,64]", until the end of the expression */

bool sn_same_dims(sn_dims a, sn_dims b);
sn_dims sn_without_axis(sn_dims shape, int64_t axis);
sn_dims sn_with_axis(sn_dims shape, int64_t axis, int64_t size); /* replaces one; may be negative */
sn_dims sn_swapped_order(int64_t ndim, int64_t axis_a, int64_t axis_b);
bool sn_broadcasts_to(sn_dims from, sn_dims to);

/* The checks raise an error in the name of `op`, and are false under any error. */
bool sn_check_shape(sn_ctx *cx, const char *op, sn_dims shape);
bool sn_check_axis(sn_ctx *cx, const char *op, sn_dims shape, int64_t *axis); /* makes it >= 0 */
bool sn_broadcast_with(sn_ctx *cx, const char *op, sn_dims *shape, sn_dims other);

#define SN_TYPED(cx, op, t, type)                                                             \
    (SN_GIVEN(cx, op, t) &&                                                                   \
     SN_CHECK(cx, (t)->dtype == (type), SN_ERR_SHAPE, "%s: %s is %s, but must be %s", op, #t, \
              sn_dtype_name((t)->dtype), sn_dtype_name(type)))
#define SN_FLOAT(cx, op, t) SN_TYPED(cx, op, t, SN_F32)
#define SN_VIEWABLE(cx, op, t)                                \
    (SN_GIVEN(cx, op, t) &&                                   \
     SN_CHECK(cx, !sn_is_quantised((t)->dtype), SN_ERR_SHAPE, \
              "%s: %s is %s; cast it to f32 first", op, #t, sn_dtype_name((t)->dtype)))
#define SN_SHAPED(cx, op, t, type, dims)                                                        \
    (SN_TYPED(cx, op, t, type) &&                                                               \
     SN_CHECK(cx, sn_same_dims((t)->shape, dims), SN_ERR_SHAPE, "%s: %s is %s, but must be %s", \
              op, #t, SN_SHOW((t)->shape), SN_SHOW(dims)))

bool sn_check_layout(sn_ctx *cx, const char *op, sn_dtype dtype, sn_dims shape);

/* Making. Results belong to the current scope and are not tracked. */

sn_tensor *sn_empty(sn_ctx *cx, sn_dtype dtype, sn_dims shape);
sn_tensor *sn_alias(sn_ctx *cx, const sn_tensor *t);
sn_tensor *sn_copy_as(sn_ctx *cx, const sn_tensor *t, sn_dtype dtype);

/* t itself if it is contiguous or NULL, and otherwise a copy. */
sn_tensor *sn_packed(sn_ctx *cx, sn_tensor *t);

/* Fill a contiguous f32 tensor. An element depends on `key` and its index in the whole alone. */
void sn_fill_uniform(sn_ctx *cx, sn_tensor *t, uint64_t key, double low, double high);
void sn_fill_normal(sn_ctx *cx, sn_tensor *t, uint64_t key, double deviation);

/* Views, whose arguments the caller has checked. Those of a quantised tensor must leave its blocks
 * whole; but a product may read it transposed. */

sn_tensor *sn_view_reshape(sn_ctx *cx, const sn_tensor *t, sn_dims shape); /* copies if it must */
sn_tensor *sn_view_permute(sn_ctx *cx, const sn_tensor *t, sn_dims order);
sn_tensor *sn_view_transpose(sn_ctx *cx, const sn_tensor *t); /* the last two axes */
sn_tensor *sn_view_expand(sn_ctx *cx, const sn_tensor *t, sn_dims shape);
sn_tensor *sn_view_slice(sn_ctx *cx, const sn_tensor *t, int64_t axis, int64_t start, int64_t count,
                         int64_t step);
sn_tensor *sn_view_rows(sn_ctx *cx, const sn_tensor *t); /* [..., D] as [N, D] */

/* The stride of t along an axis of a broadcast of it that has `ndim` axes. */
int64_t sn_broadcast_stride(const sn_tensor *t, int64_t ndim, int64_t axis);

bool sn_is_contiguous(const sn_tensor *t);
int64_t sn_extent(const sn_tensor *t); /* the bytes from its first element to the end of its last */

/* Is t contiguous, and the only way to its memory? Then nobody sees a change to it. */
bool sn_is_exclusive(const sn_tensor *t);

/* Checks that t may be changed in place, and notes that it will be. */
bool sn_begin_write(sn_ctx *cx, const char *op, sn_tensor *t);

static inline int64_t sn_bytes_of(const sn_tensor *t)
{
    return sn_dtype_bytes(sn_tensor_dtype(t), sn_tensor_count(t));
}

static inline float *sn_floats(const sn_tensor *t)
{
    return t ? t->data : NULL;
}

#endif
