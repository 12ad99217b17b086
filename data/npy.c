/* Reading NumPy's .npy files of numbers, and writing those of ids. */
#include "base/npy.h"
#include "data/id_files.h"
#include "data/table.h"
#include "tensor/dtype.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define LENGTH_OFFSET 8
#define HEADER_OFFSET_V1 10 /* version 1 has two bytes of length, and later ones four */
#define HEADER_OFFSET_V2 12
#define LONGEST_HEADER 65536

#define MADE_BY "# tokenizer "    /* a comment in the header, which NumPy skips */
#define WRITTEN_AT_ONCE (1 << 20) /* ids */

typedef struct npy_type {
    const char *code;
    sn_dtype dtype;
} npy_type;

static const npy_type npy_types[] = {
    {.code = "u1", .dtype = SN_U8},  {.code = "i1", .dtype = SN_I8},
    {.code = "u2", .dtype = SN_U16}, {.code = "i2", .dtype = SN_I16},
    {.code = "u4", .dtype = SN_U32}, {.code = "i4", .dtype = SN_I32},
    {.code = "u8", .dtype = SN_U64}, {.code = "i8", .dtype = SN_I64},
    {.code = "f2", .dtype = SN_F16}, {.code = "f4", .dtype = SN_F32},
    {.code = "f8", .dtype = SN_F64},
};

/* Reading */

/* The header as a string, or NULL if the file has no whole one. */
static const char *find_header(sn_ctx *cx, const sn_mapping *file, int64_t *data_offset)
{
    if (file->size <= HEADER_OFFSET_V2 ||
        memcmp(file->bytes, SN_NPY_MAGIC, SN_NPY_MAGIC_BYTES) != 0)
        return NULL;
    char major_version = file->bytes[SN_NPY_MAGIC_BYTES];
    int64_t offset = major_version == 1 ? HEADER_OFFSET_V1 : HEADER_OFFSET_V2;
    uint32_t length = 0;
    memcpy(&length, file->bytes + LENGTH_OFFSET, (size_t)(offset - LENGTH_OFFSET));
    *data_offset = offset + length;
    if (length > LONGEST_HEADER || *data_offset > file->size)
        return NULL;
    return sn_format(cx, "%.*s", (int)length, file->bytes + offset);
}

/* The rest of the header from a key's value on, past any quote or bracket; "" without that key. */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    if (!found)
        return "";
    const char *after = found + strlen(key);
    return after + strspn(after, "'\": (");
}

/* `descr` starts with a byte order and a code, as in "<u2". NULL unless we read those. */
static const npy_type *type_described(const char *descr)
{
    bool little_endian = descr[0] == '<' || descr[0] == '|' || descr[0] == '=';
    if (!little_endian)
        return NULL;
    for (int i = 0; i < SN_LENGTH(npy_types); i++)
        if (sn_starts_with(descr + 1, npy_types[i].code))
            return &npy_types[i];
    return NULL;
}

static sn_dims parse_shape(const char *sizes)
{
    sn_dims shape = {0};
    while (isdigit((unsigned char)*sizes) && shape.rank < SN_MAX_RANK) {
        char *end;
        shape.at[shape.rank] = strtoll(sizes, &end, 10);
        shape.rank++;
        sizes = end + strspn(end, "L, "); /* Python 2 writes 3L */
    }
    return shape;
}

static bool is_of_another_tokenizer(const char *header, const sn_tokenizer *tokenizer)
{
    const char *fingerprint = value_of(header, MADE_BY);
    if (!*fingerprint || !sn_has_vocabulary(tokenizer))
        return false;
    return strtoul(fingerprint, NULL, 16) != tokenizer->fingerprint;
}

static const char *read_header(sn_ctx *cx, const sn_mapping *file, int64_t *data_offset)
{
    if (file->size == 0)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "not a .npy file: it is empty");
    const char *header = find_header(cx, file, data_offset);
    if (!header)
        return SN_REFUSE(cx, SN_ERR_FORMAT, "not a .npy file, or one that is cut short");
    return header;
}

static bool is_in_fortran_order(const char *header)
{
    return sn_starts_with(value_of(header, "fortran_order"), "True");
}

sn_tensor *sn_read_npy(sn_ctx *cx, sn_mapping *file, const sn_tokenizer *tokenizer)
{
    int64_t data_offset = 0;
    const char *header = read_header(cx, file, &data_offset);
    if (!header)
        return NULL;

    const char *descr = value_of(header, "descr");
    const npy_type *type = type_described(descr);
    if (!type || sn_is_real(type->dtype))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "its dtype is '%.3s', but ids must be little-endian integers", descr);

    sn_dims shape = parse_shape(value_of(header, "shape"));
    if (shape.rank > 1 && is_in_fortran_order(header))
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "it is in Fortran order; save it flat, or in C order");
    if (is_of_another_tokenizer(header, tokenizer))
        return SN_REFUSE(
            cx, SN_ERR_STATE,
            "it was made with another tokenizer than the model's; tokenize the text again");
    if (!sn_check_shape(cx, "its shape", shape))
        return NULL;
    return sn_rest_as_ids(cx, file, data_offset, type->dtype, sn_product(shape, 0, shape.rank));
}

/* In Fortran order, which pandas often gives, the first axis is the fastest. */
static sn_tensor *map_array(sn_ctx *cx, sn_mapping *file, int64_t offset, sn_dtype dtype,
                            sn_dims shape, bool fortran_order)
{
    if (!fortran_order)
        return sn_mapped(cx, file, offset, dtype, shape);
    sn_dims stored = shape;
    sn_dims reversed = shape;
    for (int64_t axis = 0; axis < shape.rank; axis++) {
        reversed.at[axis] = shape.rank - 1 - axis;
        stored.at[axis] = shape.at[reversed.at[axis]];
    }
    return sn_view_permute(cx, sn_mapped(cx, file, offset, dtype, stored), reversed);
}

sn_tensor *sn_read_npy_array(sn_ctx *cx, sn_mapping *file)
{
    int64_t data_offset = 0;
    const char *header = read_header(cx, file, &data_offset);
    if (!header)
        return NULL;

    const char *descr = value_of(header, "descr");
    const npy_type *type = type_described(descr);
    if (!type) {
        int length = (int)strcspn(descr, "',");
        const char *shown =
            *descr == '[' ? "a list of fields" : sn_format(cx, "'%.*s'", length, descr);
        return SN_REFUSE(cx, SN_ERR_UNSUPPORTED,
                         "its dtype is %.20s, but must be little-endian reals or integers; save it "
                         "as float32",
                         shown);
    }
    sn_dims shape = parse_shape(value_of(header, "shape"));
    if (!sn_check_shape(cx, "its shape", shape))
        return NULL;
    int64_t bytes = file->size - data_offset;
    if (bytes != sn_product(shape, 0, shape.rank) * (int64_t)sn_dtype_size(type->dtype))
        return SN_REFUSE(cx, SN_ERR_FORMAT, "its %" PRId64 " bytes of data are not %s of %s", bytes,
                         SN_SHOW(shape), sn_dtype_name(type->dtype));
    return map_array(cx, file, data_offset, type->dtype, shape, is_in_fortran_order(header));
}

/* Writing */

static const npy_type *type_of(sn_dtype dtype)
{
    for (int i = 0; i < SN_LENGTH(npy_types); i++)
        if (npy_types[i].dtype == dtype)
            return &npy_types[i];
    return NULL;
}

/* All that comes before the elements, in version 1.0. */
static void write_header(sn_ctx *cx, sn_temp_file *file, const npy_type *type, int64_t count,
                         const sn_tokenizer *tokenizer)
{
    char byte_order = sn_dtype_size(type->dtype) == 1 ? '|' : '<';
    const char *made_by =
        tokenizer ? sn_format(cx, MADE_BY "%08" PRIx32, tokenizer->fingerprint) : "";
    sn_write_npy_header(cx, file, sn_format(cx, "%c%s", byte_order, type->code),
                        sn_format(cx, "%" PRId64 ",", count), made_by);
}

/* Piece by piece, so that ids which are mapped from a file need not fit in memory. */
static void write_elements(sn_ctx *cx, sn_temp_file *file, sn_tensor *ids)
{
    int64_t count = ids->shape.at[0];
    sn_scope scope = sn_scope_open(cx);
    for (int64_t first = 0; first < count && sn_ok(cx); first += WRITTEN_AT_ONCE) {
        int64_t length = sn_imin(WRITTEN_AT_ONCE, count - first);
        const sn_tensor *piece = sn_packed(cx, sn_view_slice(cx, ids, 0, first, length, 1));
        sn_temp_file_write(cx, file, sn_floats(piece), sn_bytes_of(piece));
        sn_evict(piece);
        sn_scope_close(cx, scope);
    }
}

sn_status sn_ids_write(sn_ctx *cx, const char *path, sn_tensor *ids, const sn_tokenizer *tokenizer)
{
    if (!SN_GIVEN(cx, "ids", path) || !SN_GIVEN(cx, "ids", ids))
        return sn_error(cx);
    const npy_type *type = type_of(ids->dtype);
    if (!type || sn_is_real(type->dtype) || ids->shape.rank != 1)
        return sn_fail(cx, SN_ERR_SHAPE, "ids: they must be integers [N]");

    sn_scope scope = sn_scope_open(cx);
    sn_temp_file *file = sn_temp_file_new(cx, path);
    write_header(cx, file, type, ids->shape.at[0], tokenizer);
    write_elements(cx, file, ids);
    sn_temp_file_commit(cx, file);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}
