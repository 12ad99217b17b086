/* Reading GGUF. No count or length is believed until the file is known to have room for it. */
#include "ckpt/gguf.h"

#include "base/model_files.h"

#include <float.h>
#include <math.h>
#include <string.h>

#define MAX_KEYS 4096
#define MAX_TENSORS 65536
#define MAX_VALUES (1 << 23) /* in all the lists together */
#define MAX_AXES 4
#define MAX_ALIGNMENT (1 << 20)

typedef struct reader {
    sn_ctx *cx;
    sn_mapping *file;
    int64_t at;
    int64_t values; /* that have been read from lists */
} reader;

/* The next bytes, or NULL under an error. */
static const char *take(reader *in, uint64_t count)
{
    if (!SN_CHECK(in->cx, count <= (uint64_t)(in->file->size - in->at), SN_ERR_FORMAT,
                  "the file is cut short, within its header") ||
        !SN_CHECK(in->cx, in->at + (int64_t)count <= SN_MAX_TEXT_BYTES, SN_ERR_FORMAT,
                  "its header has more than %d bytes", SN_MAX_TEXT_BYTES))
        return NULL;
    const char *bytes = in->file->bytes + in->at;
    in->at += (int64_t)count;
    return bytes;
}

/* Of up to 8 bytes; 0 under an error. */
static uint64_t take_unsigned(reader *in, size_t size)
{
    uint64_t value = 0;
    const char *bytes = take(in, size);
    if (bytes)
        memcpy(&value, bytes, size);
    return value;
}

static const char *take_name(reader *in)
{
    uint64_t length = take_unsigned(in, sizeof length);
    const char *bytes = take(in, length);
    return bytes ? sn_format(in->cx, "%.*s", (int)length, bytes) : "";
}

/* Keys */

/* The decimal that an f32 was most likely made from, so that an eps of 1e-5 comes back as that. */
static double shortest_decimal(sn_ctx *cx, float value)
{
    for (int digits = 1; digits < FLT_DECIMAL_DIG; digits++) {
        double decimal;
        if (sn_parse_real(sn_format(cx, "%.*g", digits, (double)value), &decimal) &&
            fabs(decimal) <= FLT_MAX && (float)decimal == value)
            return decimal;
    }
    return value;
}

/* A new reference; or NULL, which under no error means that there was no memory. */
static json_t *take_scalar(reader *in, uint64_t type, bool is_in_list)
{
    static const sn_dtype dtypes[] = {
        [SN_GGUF_U8] = SN_U8,   [SN_GGUF_I8] = SN_I8,     [SN_GGUF_U16] = SN_U16,
        [SN_GGUF_I16] = SN_I16, [SN_GGUF_U32] = SN_U32,   [SN_GGUF_I32] = SN_I32,
        [SN_GGUF_F32] = SN_F32, [SN_GGUF_BOOL] = SN_BOOL, [SN_GGUF_U64] = SN_U64,
        [SN_GGUF_I64] = SN_I64, [SN_GGUF_F64] = SN_F64,
    };
    if (type == SN_GGUF_STRING) {
        uint64_t length = take_unsigned(in, sizeof length);
        const char *bytes = take(in, length);
        return bytes ? sn_json_bytes(in->cx, bytes, (int64_t)length) : NULL;
    }
    if (type == SN_GGUF_ARRAY || type > SN_GGUF_F64)
        return SN_REFUSE(in->cx, SN_ERR_FORMAT, "it has a value of the unknown type %" PRIu64,
                         type);
    sn_dtype dtype = dtypes[type];
    uint64_t bits = take_unsigned(in, sn_dtype_size(dtype));
    union {
        uint64_t bits;
        char bytes[sizeof bits];
    } element = {.bits = bits};
    double value = sn_load(dtype, &element, 0);
    if (dtype == SN_BOOL)
        return json_boolean(value != 0);
    if (dtype == SN_F32 && !is_in_list && isfinite(value))
        value = shortest_decimal(in->cx, (float)value);
    return sn_json_number(value);
}

static void take_list(reader *in, json_t *list)
{
    uint64_t type = take_unsigned(in, sizeof(uint32_t));
    uint64_t count = take_unsigned(in, sizeof count);
    if (!SN_CHECK(in->cx, count <= (uint64_t)(MAX_VALUES - in->values), SN_ERR_FORMAT,
                  "the file's lists have more than %d values", MAX_VALUES))
        return;
    in->values += (int64_t)count;
    for (uint64_t i = 0; i < count && sn_ok(in->cx); i++)
        sn_json_append(in->cx, list, take_scalar(in, type, true));
}

static void take_key(reader *in, json_t *keys)
{
    sn_ctx *cx = in->cx;
    const char *name = take_name(in);
    uint64_t type = take_unsigned(in, sizeof(uint32_t));
    if (!sn_ok(cx))
        return;
    if (json_object_get(keys, name))
        sn_fail(cx, SN_ERR_FORMAT, "it is there twice");
    if (type == SN_GGUF_ARRAY)
        take_list(in, sn_json_set(cx, keys, name, json_array()));
    else
        sn_json_set(cx, keys, name, take_scalar(in, type, false));
    sn_error_within(cx, name);
}

/* Tensors */

typedef struct tensor_record {
    const char *name;
    sn_dtype dtype;
    sn_dims shape;
    uint64_t offset; /* from the start of the data */
} tensor_record;

int32_t sn_gguf_type_of(sn_dtype dtype)
{
    switch (dtype) {
    case SN_F32: return 0;
    case SN_F16: return 1;
    case SN_Q4_0: return 2;
    case SN_Q5_0: return 6;
    case SN_Q8_0: return 8;
    case SN_Q4_K: return 12;
    case SN_Q5_K: return 13;
    case SN_Q6_K: return 14;
    case SN_BF16: return 30;
    default: return -1;
    }
}

static sn_dtype dtype_of_type(sn_ctx *cx, uint64_t type)
{
    static const char *const others[] = {
        [3] = "Q4_1",    [7] = "Q5_1",     [10] = "Q2_K",  [11] = "Q3_K",   [16] = "IQ2_XXS",
        [17] = "IQ2_XS", [18] = "IQ3_XXS", [19] = "IQ1_S", [20] = "IQ4_NL", [21] = "IQ3_S",
        [22] = "IQ2_S",  [23] = "IQ4_XS",  [29] = "IQ1_M", [39] = "MXFP4",
    };
    for (sn_dtype dtype = 0; sn_dtype_name(dtype); dtype++)
        if (sn_gguf_type_of(dtype) == (int64_t)type)
            return dtype;
    bool has_name = type < SN_LENGTH(others) && others[type];
    sn_fail(
        cx, SN_ERR_UNSUPPORTED,
        "its type, %s, is not supported; use the model's file in Q4_K_M, Q4_0, Q6_K, Q8_0 or F16",
        has_name ? others[type] : sn_format(cx, "%" PRIu64, type));
    return SN_F32;
}

/* The file has the sizes innermost first. */
static tensor_record take_record(reader *in)
{
    sn_ctx *cx = in->cx;
    tensor_record record = {.name = take_name(in)};
    uint64_t axes = take_unsigned(in, sizeof(uint32_t));
    if (!sn_ok(cx))
        return record;
    if (SN_CHECK(cx, axes <= MAX_AXES, SN_ERR_FORMAT, "it has more than %d axes", MAX_AXES))
        record.shape.rank = (int64_t)axes;
    for (int64_t axis = record.shape.rank - 1; axis >= 0; axis--)
        record.shape.at[axis] = (int64_t)take_unsigned(in, sizeof(uint64_t));
    record.dtype = dtype_of_type(cx, take_unsigned(in, sizeof(uint32_t)));
    record.offset = take_unsigned(in, sizeof(uint64_t));
    sn_check_layout(cx, "its shape", record.dtype, record.shape);
    sn_error_reclassify(cx, SN_ERR_SHAPE, SN_ERR_FORMAT);
    sn_error_within(cx, record.name);
    return record;
}

static int64_t alignment_of(sn_ctx *cx, json_t *keys)
{
    const json_t *given = json_object_get(keys, "general.alignment");
    int64_t alignment = given ? json_integer_value(given) : SN_GGUF_ALIGNMENT;
    if (alignment >= 1 && alignment <= MAX_ALIGNMENT)
        return alignment;
    sn_fail(cx, SN_ERR_FORMAT, "general.alignment must be from 1 to %d", MAX_ALIGNMENT);
    return 1;
}

/* Each tensor follows the one before, at the next multiple of the alignment. */
static void map_tensors(reader *in, const tensor_record *records, int64_t count, sn_gguf content)
{
    sn_ctx *cx = in->cx;
    int64_t alignment = alignment_of(cx, content.keys);
    int64_t start = sn_round_up(in->at, alignment);
    int64_t offset = 0;
    for (const tensor_record *record = records; record < records + count && sn_ok(cx); record++) {
        int64_t bytes =
            sn_dtype_bytes(record->dtype, sn_product(record->shape, 0, record->shape.rank));
        if (record->offset != (uint64_t)offset)
            sn_fail(cx, SN_ERR_FORMAT, "%s: its data does not follow the last tensor's",
                    record->name);
        if (start + offset + bytes > in->file->size)
            sn_fail(cx, SN_ERR_FORMAT, "the file is cut short, within %s; download it again",
                    record->name);
        if (sn_dict_kind(content.tensors, record->name))
            sn_fail(cx, SN_ERR_FORMAT, "the tensor %s is there twice", record->name);
        sn_dict_set_tensor(cx, content.tensors, record->name,
                           sn_mapped(cx, in->file, start + offset, record->dtype, record->shape));
        offset += sn_round_up(bytes, alignment);
    }
}

static void check_start(reader *in)
{
    size_t length = strlen(SN_GGUF_MAGIC);
    if (in->file->size < (int64_t)length || memcmp(in->file->bytes, SN_GGUF_MAGIC, length) != 0)
        sn_fail(in->cx, SN_ERR_FORMAT, "not a GGUF file: it does not start with \"GGUF\"");
    take(in, length);
    uint64_t version = take_unsigned(in, sizeof(uint32_t));
    if (version != 2 && version != SN_GGUF_VERSION) /* which differ only if they are big-endian */
        sn_fail(in->cx, SN_ERR_UNSUPPORTED,
                "its GGUF version is %" PRIu64 "; only 2 and 3, in little-endian files, are read",
                version);
}

sn_gguf sn_gguf_read(sn_ctx *cx, const char *path)
{
    reader in = {.cx = cx, .file = sn_map_model_file(cx, path)};
    if (!in.file)
        return (sn_gguf){0};
    sn_gguf content = {.keys = sn_json_root(cx, json_object()), .tensors = sn_dict_new(cx)};
    sn_scope scope = sn_scope_open(cx);
    check_start(&in);
    uint64_t tensors = take_unsigned(&in, sizeof tensors);
    uint64_t keys = take_unsigned(&in, sizeof keys);
    if (tensors > MAX_TENSORS || keys > MAX_KEYS)
        sn_fail(cx, SN_ERR_FORMAT, "it has more than %d tensors or %d keys", MAX_TENSORS, MAX_KEYS);
    for (uint64_t i = 0; i < keys && sn_ok(cx); i++)
        take_key(&in, content.keys);

    tensor_record *records = sn_ok(cx) ? sn_array(cx, (int64_t)tensors, sizeof *records) : NULL;
    for (uint64_t i = 0; records && i < tensors && sn_ok(cx); i++)
        records[i] = take_record(&in);
    if (records && sn_ok(cx))
        map_tensors(&in, records, (int64_t)tensors, content);
    sn_scope_close(cx, scope);
    sn_error_within(cx, path);
    return sn_ok(cx) ? content : (sn_gguf){0};
}
