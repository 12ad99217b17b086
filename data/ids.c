/* Files of ids: text, NumPy's arrays, and the token files of nanoGPT and llm.c. */
#include "data/ids.h"

#include "base/temp_file.h"
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <stdlib.h>
#include <string.h>

#define NPY_MAGIC "\x93NUMPY"
#define MADE_BY "# tokenizer " /* a comment in the header, which NumPy skips */
#define LLMC_HEADER 1024
#define COPY_PIECE (1 << 20)

static const struct {
    const char *code;
    sn_dtype dtype;
} npy_types[] = {{"u1", SN_U8},  {"i1", SN_I8},  {"u2", SN_U16}, {"i2", SN_I16},
                 {"u4", SN_U32}, {"i4", SN_I32}, {"u8", SN_U64}, {"i8", SN_I64}};

static sn_tensor *rest_as_ids(sn_ctx *cx, sn_mapping *file, int64_t offset, sn_dtype dtype,
                              int64_t count)
{
    int64_t size = (int64_t)sn_dtype_size(dtype), bytes = file->size - offset;
    if (bytes % size != 0 || bytes / size != count)
        return SN_REFUSE(cx, SN_ERR_FORMAT,
                         "its %" PRId64 " bytes of data are not %" PRId64 " ids of %s", bytes,
                         count, sn_dtype_name(dtype));
    return sn_aligned(cx, sn_mapped(cx, file, offset, dtype, SN_DIMS(count)));
}

/* What follows a key of the header, which is a Python literal. */
static const char *npy_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    return at ? at + strlen(key) + strspn(at + strlen(key), "'\": (") : "";
}

static sn_tensor *read_npy(sn_ctx *cx, sn_mapping *file, const sn_tokenizer *tokenizer)
{
    uint32_t length = 0;
    int64_t start = file->size > 12 && memcmp(file->bytes, NPY_MAGIC, 6) == 0
                        ? (file->bytes[6] == 1 ? 10 : 12)
                        : 0;
    if (start)
        memcpy(&length, file->bytes + 8, (size_t)start - 8);
    if (!start || length > 65536 || start + length > file->size)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "not a .npy file, or one that is cut short");
    const char *header = sn_format(cx, "%.*s", (int)length, file->bytes + start),
               *descr = npy_value(header, "descr");
    int type = 0;
    while (type < SN_LENGTH(npy_types) &&
           !(*descr && strchr("<|=", *descr) && sn_starts_with(descr + 1, npy_types[type].code)))
        type++;
    if (type == SN_LENGTH(npy_types))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "its dtype is '%.3s', but ids must be little-endian integers", descr);

    sn_dims shape = {0};
    char *end;
    for (const char *at = npy_value(header, "shape");
         *at >= '0' && *at <= '9' && shape.rank < SN_MAX_RANK; at = end + strspn(end, "L, "))
        shape.at[shape.rank++] = strtoll(at, &end, 10);
    if (shape.rank > 1 && sn_starts_with(npy_value(header, "fortran_order"), "True"))
        sn_fail(cx, SN_ERR_UNSUPPORTED, "it is in Fortran order; save it flat, or in C order");
    const char *maker = npy_value(header, MADE_BY);
    if (*maker && tokenizer && !tokenizer->is_bytes &&
        strtoul(maker, NULL, 16) != tokenizer->fingerprint)
        sn_fail(cx, SN_ERR_STATE,
                "it was made with another tokenizer than the model's; tokenize the text again");
    if (!sn_check_shape(cx, "its shape", shape))
        return NULL;
    return rest_as_ids(cx, file, start + length, npy_types[type].dtype,
                       sn_product(shape, 0, shape.rank));
}

/* llm.c's files have a header; nanoGPT's are bare u16. */
static sn_tensor *read_bin(sn_ctx *cx, sn_mapping *file, const char *path,
                           const sn_tokenizer *tokenizer)
{
    int32_t head[3] = {0}; /* magic, version, count */
    memcpy(head, file->bytes, file->size >= LLMC_HEADER ? sizeof head : 0);
    bool narrow = head[0] == 20240520, wide = head[0] == 20240801;
    if ((narrow && head[1] != 1) || (wide && head[1] != 7))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "it is an llm.c file of the unknown version %" PRId32, head[1]);
    if (narrow || wide)
        return rest_as_ids(cx, file, LLMC_HEADER, wide ? SN_U32 : SN_U16, head[2]);
    if (tokenizer && !tokenizer->is_bytes &&
        sn_exists(sn_path(cx, sn_folder_of(cx, path), "meta.pkl")))
        return SN_REFUSE(cx, SN_ERR_STATE,
                         "the meta.pkl beside it marks nanoGPT's ids of characters, which are not "
                         "those of the model's tokenizer");
    return rest_as_ids(cx, file, 0, SN_U16, file->size / 2);
}

static sn_tensor *read_text(sn_ctx *cx, sn_mapping *file, const sn_tokenizer *tokenizer,
                            bool any_bytes)
{
    sn_tensor *bytes = sn_mapped(cx, file, 0, SN_U8, SN_DIMS(file->size));
    if (!tokenizer || tokenizer->is_bytes)
        return bytes;
    if (!any_bytes && !sn_check_utf8(cx, file->bytes, file->size))
        return NULL;
    sn_dtype dtype = tokenizer->size <= 65536 ? SN_U16 : SN_U32;
    sn_file *temporary = sn_file_anonymous(cx);
    sn_encode_to_file(cx, tokenizer, bytes, temporary, dtype);
    sn_mapping *ids = sn_map_file(cx, temporary);
    return ids ? rest_as_ids(cx, ids, 0, dtype, ids->size / (int64_t)sn_dtype_size(dtype)) : NULL;
}

sn_tensor *sn_ids_open(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer)
{
    return sn_ids_read(cx, path, tokenizer, (sn_ids_opts){0});
}

sn_tensor *sn_ids_read(sn_ctx *cx, const char *path, const sn_tokenizer *tokenizer,
                       sn_ids_opts opts)
{
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = SN_GIVEN(cx, "ids", path) ? sn_map_path(cx, path) : NULL;
    if (!file)
        return NULL;
    sn_tensor *ids = sn_has_extension(path, ".npy") ? read_npy(cx, file, tokenizer)
                     : sn_has_extension(path, ".bin")
                         ? read_bin(cx, file, path, tokenizer)
                         : read_text(cx, file, tokenizer, opts.any_bytes);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, ids);
}

sn_status sn_ids_write(sn_ctx *cx, const char *path, sn_tensor *ids, const sn_tokenizer *tokenizer)
{
    int type = 0;
    while (type < SN_LENGTH(npy_types) && npy_types[type].dtype != sn_tensor_dtype(ids))
        type++;
    if (!SN_GIVEN(cx, "ids", path) || !SN_GIVEN(cx, "ids", ids) ||
        !SN_CHECK(cx, type < SN_LENGTH(npy_types) && ids->shape.rank == 1, SN_ERR_SHAPE,
                  "ids: they must be integers [N]"))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    int64_t count = ids->shape.at[0];
    const char *fields =
        sn_format(cx, "{'descr': '%c%s', 'fortran_order': False, 'shape': (%" PRId64 ",), } %s",
                  sn_dtype_size(ids->dtype) == 1 ? '|' : '<', npy_types[type].code, count,
                  tokenizer ? sn_format(cx, MADE_BY "%08" PRIx32, tokenizer->fingerprint) : "");
    char header[128 + 1];
    sn_print(header, sizeof header, NPY_MAGIC "%c%c%c%c%-117s\n", 1, 0, 118, 0,
             fields); /* version 1.0, and a length */
    sn_temp_file *draft = sn_temp_file_new(cx, path);
    sn_temp_file_write(cx, draft, header, 128);
    for (int64_t first = 0; first < count && sn_ok(cx); first += COPY_PIECE) {
        sn_scope inner = sn_scope_open(cx);
        const sn_tensor *piece =
            sn_packed(cx, sn_view_slice(cx, ids, 0, first, sn_imin(COPY_PIECE, count - first), 1));
        sn_temp_file_write(cx, draft, sn_floats(piece), sn_bytes_of(piece));
        sn_evict(piece);
        sn_scope_close(cx, inner);
    }
    sn_temp_file_commit(cx, draft);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
