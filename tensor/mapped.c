/* Tensors over mapped files, read a piece at a time so that few of their pages stay in memory. */
#include "tensor/mapped.h"

#include "base/gzip.h"
#include "base/model_files.h"
#include "tensor/kernels.h"
#include "tensor/ranks.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECE_BYTES ((int64_t)4 << 20)

sn_tensor *sn_mapped(sn_ctx *cx, sn_mapping *file, int64_t offset, sn_dtype dtype, sn_dims shape)
{
    if (!sn_ok(cx))
        return NULL;
    sn_wrap_opts opts = {.release = sn_release, .owner = sn_retain(file), .read_only = true};
    sn_tensor *t = sn_tensor_wrap(cx, dtype, shape, (void *)file->bytes, &opts);
    if (t) {
        t->data = (char *)t->data + offset;
        t->storage->mapped = file->size > 0;
    }
    return t;
}

bool sn_is_aligned(const sn_tensor *t)
{
    return sn_is_quantised(t->dtype) || (uintptr_t)t->data % sn_dtype_size(t->dtype) == 0;
}

sn_tensor *sn_aligned(sn_ctx *cx, sn_tensor *t)
{
    if (!t || sn_is_aligned(t))
        return t;
    sn_tensor *copy = sn_tensor_new(cx, SN_U8, SN_DIMS(sn_extent(t)), t->data);
    if (copy) {
        copy->dtype = t->dtype;
        copy->shape = t->shape;
        memcpy(copy->stride, t->stride, sizeof t->stride);
    }
    sn_evict(t);
    return copy;
}

sn_tensor *sn_small_file(sn_ctx *cx, const char *path)
{
    sn_scope scope = sn_scope_open(cx);
    const sn_mapping *file = sn_map_model_file(cx, path);
    sn_tensor *copy = NULL;
    if (file && file->size > SN_MAX_TEXT_BYTES)
        sn_fail(cx, SN_ERR_FORMAT, "%s: it has %" PRId64 " bytes, and the limit is %d", path,
                file->size, SN_MAX_TEXT_BYTES);
    else if (file)
        copy = sn_tensor_new(cx, SN_U8, SN_DIMS(file->size), file->bytes);
    return sn_scope_keep(cx, scope, copy);
}

bool sn_check_mapped(sn_ctx *cx, const sn_tensor *t)
{
    return t && t->storage->mapped ? sn_check_mapping(cx, t->storage->owner) : sn_ok(cx);
}

static void evict_bytes(const sn_tensor *t, int64_t offset, int64_t count)
{
    char *start = (char *)t->data + offset;
    size_t into_page = (uintptr_t)start % (size_t)sysconf(_SC_PAGESIZE);
    if (t->storage->mapped && count > 0)
        madvise(start - into_page, into_page + (size_t)count, MADV_DONTNEED);
}

uint32_t sn_checksum(sn_ctx *cx, uint32_t so_far, sn_tensor *t)
{
    sn_scope scope = sn_scope_open(cx);
    t = sn_check_mapped(cx, t) ? sn_packed(cx, t) : NULL;
    int64_t bytes = sn_bytes_of(t);
    for (int64_t done = 0; t && done < bytes; done += PIECE_BYTES) {
        int64_t count = sn_imin(PIECE_BYTES, bytes - done);
        so_far = sn_crc32(so_far, (const char *)t->data + done, count);
        evict_bytes(t, done, count);
    }
    sn_scope_close(cx, scope);
    return so_far;
}

void sn_evict(const sn_tensor *t)
{
    if (t)
        evict_bytes(t, 0, sn_extent(t));
}

/* The pieces are cut along the axis that is outermost in the file. */
void sn_copy_mapped(sn_ctx *cx, sn_tensor *to, sn_tensor *from)
{
    if (sn_tensor_count(from) <= 1 || !sn_ok(cx)) {
        sn_copy(cx, to, sn_aligned(cx, from));
        return;
    }
    bool transposed = from->shape.rank > 1 && from->stride[1] > from->stride[0];
    int64_t axis = transposed ? 1 : 0;
    int64_t rows = from->shape.at[axis];
    int64_t row_bytes = sn_imax(sn_extent(from) / rows, 1);
    int64_t piece_rows = sn_ceil_div(PIECE_BYTES, row_bytes);
    if (axis == to->shape.rank - 1)
        piece_rows = sn_round_up(piece_rows, SN_SUPERBLOCK);
    sn_scope scope = sn_scope_open(cx);
    for (int64_t first = 0; first < rows; first += piece_rows) {
        int64_t count = sn_imin(piece_rows, rows - first);
        sn_tensor *piece = sn_view_slice(cx, from, axis, first, count, 1);
        sn_copy(cx, sn_view_slice(cx, to, axis, first, count, 1), sn_aligned(cx, piece));
        sn_evict(piece);
        sn_scope_close(cx, scope);
    }
}

sn_tensor *sn_float_copy(sn_ctx *cx, sn_tensor *t)
{
    sn_tensor *copy = sn_empty(cx, SN_F32, sn_tensor_shape(t));
    sn_copy_mapped(cx, copy, t);
    return copy;
}

/* Compares some rows. `shard` is the tensor that `ours` are rows of. */
static bool same_piece(sn_ctx *cx, sn_tensor *ours, sn_tensor *theirs, const sn_tensor *shard,
                       sn_dtype rounding)
{
    sn_scope scope = sn_scope_open(cx);
    theirs = sn_float_copy(cx, theirs);
    if (rounding != SN_F32)
        theirs = sn_copy_as(cx, sn_copy_as(cx, theirs, rounding), SN_F32);
    if (shard->shard.axis > 0)
        theirs = sn_packed(cx, sn_matching_shard(cx, theirs, shard));
    ours = sn_float_copy(cx, ours);
    bool same = sn_ok(cx) && memcmp(ours->data, theirs->data, (size_t)sn_bytes_of(ours)) == 0;
    sn_scope_close(cx, scope);
    return same;
}

static bool same_rows(sn_ctx *cx, sn_tensor *t, sn_tensor *whole, sn_dtype rounding)
{
    int64_t rows = t->shape.at[0];
    int64_t offset = t->shard.axis == 0 ? t->shard.first : 0;
    int64_t row_bytes = sn_product(t->shape, 1, t->shape.rank) * (int64_t)sizeof(float);
    int64_t piece_rows = sn_ceil_div(PIECE_BYTES, sn_imax(row_bytes, 1));
    for (int64_t first = 0; first < rows; first += piece_rows) {
        int64_t count = sn_imin(piece_rows, rows - first);
        sn_tensor *ours = sn_view_slice(cx, t, 0, first, count, 1);
        if (!same_piece(cx, ours, sn_view_slice(cx, whole, 0, offset + first, count, 1), t,
                        rounding))
            return false;
    }
    return true;
}

bool sn_same_values(sn_ctx *cx, sn_tensor *t, sn_tensor *whole, sn_dtype rounding)
{
    if (!sn_ok(cx) || sn_tensor_count(whole) != sn_whole_count(t))
        return false;
    sn_scope scope = sn_scope_open(cx);
    sn_dims shape = sn_tensor_whole_shape(t);
    if (!sn_same_dims(whole->shape, shape))
        whole = sn_view_reshape(cx, sn_float_copy(cx, whole), shape);
    bool same =
        shape.rank == 0 ? same_piece(cx, t, whole, t, rounding) : same_rows(cx, t, whole, rounding);
    sn_scope_close(cx, scope);
    return same;
}
