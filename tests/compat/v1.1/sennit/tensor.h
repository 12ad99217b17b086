/* Tensors: strided views of shared storage. This header makes, reads and writes them; ops.h
 * computes with them. */
#ifndef SENNIT_TENSOR_H
#define SENNIT_TENSOR_H

#include <sennit/context.h>

#include <stdio.h>

SN_BEGIN_DECLS

typedef struct sn_tensor sn_tensor;

/* Ops compute in f32 and index with i32. The other types can be viewed, cast and stored. A frozen
 * weight of sn_linear(), sn_embedding() or sn_head_loss() may also be f16, bf16 or quantised. */
typedef enum sn_dtype {
    SN_F32,
    SN_I32,
    SN_F64,
    SN_F16,
    SN_BF16,
    SN_I64,
    SN_I16,
    SN_I8,
    SN_U64,
    SN_U32,
    SN_U16,
    SN_U8,
    SN_BOOL,

    /* Quantised as in GGUF files, in blocks along the last axis. They have no views, and only the
     * first two can be cast to. */
    SN_Q8_0, /* 32 elements in 34 bytes */
    SN_Q4_0, /* 32 in 18 */
    SN_Q5_0, /* 32 in 22 */
    SN_Q4_K, /* 256 in 144 */
    SN_Q5_K, /* 256 in 176 */
    SN_Q6_K, /* 256 in 210 */
} sn_dtype;

SN_API const char *sn_dtype_name(sn_dtype dtype); /* "f32"; NULL if there is no such type */
SN_API size_t sn_dtype_size(sn_dtype dtype);      /* of an element, or of a block */

#define SN_MAX_RANK 8

/* A shape, strides or a list of axes, passed by value: SN_DIMS(2, 3). */
typedef struct sn_dims {
    int64_t rank;
    int64_t at[SN_MAX_RANK];
} sn_dims;

/* A borrowed list of tensors, passed by value: SN_TENSORS(a, b). In C++ that list lasts only to the
 * end of its expression. */
typedef struct sn_tensors {
    int64_t count;
    sn_tensor *const *at;
} sn_tensors;

#ifdef __cplusplus
extern "C++" {
template <typename... Sizes> inline sn_dims sn_dims_of(Sizes... sizes)
{
    return {sizeof...(sizes), {static_cast<int64_t>(sizes)...}};
}

template <size_t Count> inline sn_tensors sn_tensors_of(sn_tensor *const (&list)[Count])
{
    return {Count, list};
}
}
#define SN_LITERAL(type) type
#define SN_DIMS(...) sn_dims_of(__VA_ARGS__)
#define SN_TENSORS(...) sn_tensors_of({__VA_ARGS__})
#else
#define SN_LITERAL(type) (type)
#define SN_COUNT_OF(type, ...) ((int64_t)(sizeof((type[]){__VA_ARGS__}) / sizeof(type)))
#define SN_DIMS(...) ((sn_dims){SN_COUNT_OF(int64_t, __VA_ARGS__), {__VA_ARGS__}})
#define SN_TENSORS(...) \
    ((sn_tensors){SN_COUNT_OF(void *, __VA_ARGS__), (sn_tensor *[]){__VA_ARGS__}})
#endif

#define SN_SCALAR (SN_LITERAL(sn_dims){0, {0}})
#define SN_NO_TENSORS (SN_LITERAL(sn_tensors){0, NULL})

/* Making. Each result is contiguous, and f32 unless a dtype is given. */

/* Copies row-major `data` of that dtype. NULL gives zeros. */
SN_API sn_tensor *sn_tensor_new(sn_ctx *cx, sn_dtype dtype, sn_dims shape, const void *data);
SN_API sn_tensor *sn_zeros(sn_ctx *cx, sn_dims shape);
SN_API sn_tensor *sn_full(sn_ctx *cx, sn_dims shape, double value);
SN_API sn_tensor *sn_scalar(sn_ctx *cx, double value);
SN_API sn_tensor *sn_arange(sn_ctx *cx, sn_dtype dtype, int64_t count); /* 0, 1, ..., count - 1 */

SN_API sn_tensor *sn_uniform(sn_ctx *cx, sn_dims shape, double low, double high);
SN_API sn_tensor *sn_normal(sn_ctx *cx, sn_dims shape, double deviation);
SN_API sn_tensor *sn_randint(sn_ctx *cx, sn_dims shape, int64_t limit); /* i32, below `limit` */

typedef struct sn_wrap_opts {
    const int64_t *strides;       /* one for each axis, in elements, >= 0; default: row-major */
    void (*release)(void *owner); /* called once when the memory is let go, also on failure */
    void *owner;
    bool read_only;
} sn_wrap_opts;

/* Views the caller's host memory, which must be aligned for the dtype and outlive every view of it.
 * Autograd cannot notice changes that the caller makes to it directly. */
SN_API sn_tensor *sn_tensor_wrap_sized(sn_ctx *cx, sn_dtype dtype, sn_dims shape, void *data,
                                       const sn_wrap_opts *opts, size_t size);
static inline sn_tensor *sn_tensor_wrap(sn_ctx *cx, sn_dtype dtype, sn_dims shape, void *data,
                                        const sn_wrap_opts *opts)
{
    return sn_tensor_wrap_sized(cx, dtype, shape, data, opts, sizeof *opts);
}

/* Looking. These cannot fail: NULL looks like an f32 tensor with no axes and no elements. */

SN_API sn_dtype sn_tensor_dtype(const sn_tensor *t);
SN_API sn_dims sn_tensor_shape(const sn_tensor *t);
SN_API sn_dims sn_tensor_strides(const sn_tensor *t);
SN_API int64_t sn_tensor_count(const sn_tensor *t);

/* The length of one axis, or 0 if there is none. Everywhere, axis -1 is the last. */
SN_API int64_t sn_tensor_dim(const sn_tensor *t, int64_t axis);

/* Reading */

/* Copies all `count` elements out in row-major order, converted to `dtype` as by sn_cast(). */
SN_API sn_status sn_tensor_read(sn_ctx *cx, sn_tensor *t, sn_dtype dtype, void *data,
                                int64_t count);

/* The value of a tensor of one element; NaN on failure. */
SN_API double sn_item(sn_ctx *cx, sn_tensor *t);

/* Prints the dtype, the shape and the values, with the middle of long axes left out. */
SN_API sn_status sn_tensor_print(sn_ctx *cx, sn_tensor *t, FILE *stream);

/* Writing in place. Autograd does not follow these: they take leaves and untracked tensors, and a
 * backward pass that needs the old value fails. The source may overlap the destination. */

SN_API sn_status sn_tensor_write(sn_ctx *cx, sn_tensor *t, sn_dtype dtype, const void *data,
                                 int64_t count);

/* t = source, broadcast and converted. */
SN_API sn_status sn_assign(sn_ctx *cx, sn_tensor *t, sn_tensor *source);

/* t += factor * source, broadcast. Both are f32. */
SN_API sn_status sn_accumulate(sn_ctx *cx, sn_tensor *t, sn_tensor *source, double factor);

SN_END_DECLS
#endif
