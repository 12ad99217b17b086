/* The checkpoint format: safetensors whose metadata holds typed values and checksums. */
#include "base/gzip.h"
#include "base/model_files.h"
#include "ckpt/base.h"
#include "ckpt/safetensors.h"
#include "ckpt/values.h"

#include <string.h>

/* A file is of format 2 only if it has a base or a quantised tensor. */
#define FORMAT_VERSION 2

#define HEADER_CRC_KEY "sennit.header_crc32"
#define TENSOR_CRCS_KEY "sennit.tensor_crc32"
#define VERSION_KEY "sennit.version"
#define DTYPE_PREFIX "sennit.dtype." /* before the name of a quantised tensor, in format 2 */
#define FRAMEWORK_KEY "format"       /* which Hugging Face's readers look for */

/* The header's checksum is its first value, so its digits have a fixed place. */
#define HEADER_START "{\"" SN_METADATA_KEY "\":{\"" HEADER_CRC_KEY "\":\""
#define CRC_OFFSET (SN_LENGTH_BYTES + (int64_t)sizeof HEADER_START - 1)
#define CRC_DIGITS 8
#define CRC_END (CRC_OFFSET + CRC_DIGITS)
#define BLANK_CRC "00000000"

static bool is_reserved(const char *name)
{
    const char *const *keys = SN_NAMES(HEADER_CRC_KEY, TENSOR_CRCS_KEY, VERSION_KEY, FRAMEWORK_KEY);
    return sn_name_index(keys, name) >= 0;
}

/* Checksums */

/* The digits of the checksum of a file's first `size` bytes, taken with their own place blank. */
static const char *header_crc(sn_ctx *cx, const char *header, int64_t size)
{
    uint32_t crc = sn_crc32(0, header, CRC_OFFSET);
    crc = sn_crc32(crc, BLANK_CRC, CRC_DIGITS);
    crc = sn_crc32(crc, header + CRC_END, size - CRC_END);
    return sn_format(cx, "%08" PRIx32, crc);
}

/* Continues a CRC-32 over a tensor, or over the whole of which it is a shard. */
static uint32_t whole_crc(sn_ctx *cx, uint32_t so_far, sn_tensor *tensor)
{
    sn_scope scope = sn_scope_open(cx);
    uint32_t crc = sn_checksum(cx, so_far, sn_unshard(cx, tensor));
    sn_scope_close(cx, scope);
    return crc;
}

uint32_t sn_dict_crc32(sn_ctx *cx, const sn_dict *dict)
{
    sn_scope scope = sn_scope_open(cx);
    uint32_t crc = 0;
    for (const char **name = sn_tensor_names(cx, dict); *name; name++)
        crc = whole_crc(cx, crc, sn_dict_tensor(cx, dict, *name));
    sn_scope_close(cx, scope);
    return crc;
}

/* Eight digits and a space for each tensor, in the order of their names. */
static const char *tensor_crcs(sn_ctx *cx, const sn_dict *tensors)
{
    sn_buffer *list = sn_buffer_new(cx);
    for (const char **name = sn_tensor_names(cx, tensors); *name; name++) {
        uint32_t crc = whole_crc(cx, 0, sn_dict_tensor(cx, tensors, *name));
        sn_append(cx, list, "%08" PRIx32 " ", crc);
    }
    return list ? list->text : "";
}

/* Writing */

static sn_dict *metadata_of(sn_ctx *cx, const sn_dict *content)
{
    sn_dict *metadata = sn_dict_new(cx);
    sn_dict_set_text(cx, metadata, HEADER_CRC_KEY, BLANK_CRC);
    sn_dict_set_text(cx, metadata, VERSION_KEY, "1");
    sn_dict_set_text(cx, metadata, FRAMEWORK_KEY, "pt");
    sn_dict_set_text(cx, metadata, TENSOR_CRCS_KEY, tensor_crcs(cx, content));
    for (int64_t i = 0; i < sn_dict_count(content); i++) {
        const char *name = sn_dict_name(content, i);
        sn_dtype dtype = sn_tensor_dtype(sn_dict_tensor_at(content, i));
        if (sn_is_quantised(dtype))
            sn_dict_set_text(cx, metadata, sn_format(cx, DTYPE_PREFIX "%s", name),
                             sn_dtype_name(dtype));
        if (sn_is_quantised(dtype) || strcmp(name, SN_BASE_KEY) == 0)
            sn_dict_set_text(cx, metadata, VERSION_KEY, "2");
        if (is_reserved(name))
            sn_fail(cx, SN_ERR_ARGUMENT, "the name \"%s\" is reserved", name);
        if (sn_dict_kind(content, name) != SN_KIND_TENSOR)
            sn_dict_set_text(cx, metadata, name, sn_value_to_metadata(cx, content, name));
    }
    return metadata;
}

static void fill_in_header_crc(sn_ctx *cx, sn_buffer *header)
{
    const char *digits = header_crc(cx, header->text, header->length);
    if (sn_ok(cx))
        memcpy(header->text + CRC_OFFSET, digits, CRC_DIGITS);
}

sn_status sn_checkpoint_write(sn_ctx *cx, const char *path, const sn_dict *content)
{
    if (!SN_GIVEN(cx, "checkpoint", path) || !SN_GIVEN(cx, "checkpoint", content))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_buffer *header = sn_safetensors_header(cx, content, metadata_of(cx, content));
    if (header)
        fill_in_header_crc(cx, header);
    sn_error_within(cx, path);
    sn_safetensors_commit(cx, sn_own_path(cx, path, content), header, content, NULL, NULL);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

/* Reading */

/* The version of the file's format, or 0 if it states none. */
static int64_t version_of(sn_ctx *cx, const sn_dict *metadata)
{
    if (!sn_ok(cx) || !sn_dict_kind(metadata, VERSION_KEY))
        return 0;
    int64_t version;
    return sn_parse_int(sn_dict_text(cx, metadata, VERSION_KEY), &version) ? version : 0;
}

static void check_version(sn_ctx *cx, int64_t version)
{
    if (version < 1)
        sn_fail(cx, SN_ERR_FORMAT,
                "not a Sennit checkpoint, or a damaged one: it has no format version");
    else if (version > FORMAT_VERSION)
        sn_fail(cx, SN_ERR_UNSUPPORTED,
                "its format is version %" PRId64
                ", which is newer than this Sennit's %d; upgrade to read it",
                version, FORMAT_VERSION);
}

static bool is_header_sound(sn_ctx *cx, const sn_mapping *file, int64_t size,
                            const sn_dict *metadata)
{
    if (size < CRC_END || !sn_dict_kind(metadata, TENSOR_CRCS_KEY))
        return false;
    const char *found = header_crc(cx, file->bytes, size);
    return strncmp(found, file->bytes + CRC_OFFSET, CRC_DIGITS) == 0;
}

static void check_tensor_crcs(sn_ctx *cx, const sn_dict *tensors, const sn_dict *metadata)
{
    const size_t each = CRC_DIGITS + 1;
    const char *stored = sn_dict_text(cx, metadata, TENSOR_CRCS_KEY);
    const char *found = tensor_crcs(cx, tensors);
    for (const char **name = sn_tensor_names(cx, tensors); *name; name++) {
        if (strncmp(stored, found, each) != 0) {
            sn_fail(cx, SN_ERR_FORMAT, "it is damaged: %s does not match its checksum", *name);
            return;
        }
        stored += each;
        found += each;
    }
}

/* The text and numbers that the metadata stands for. */
static sn_dict *values_of(sn_ctx *cx, const sn_dict *metadata)
{
    sn_dict *values = sn_dict_new(cx);
    for (int64_t i = 0; i < sn_dict_count(metadata) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(metadata, i);
        if (!is_reserved(name))
            sn_value_from_metadata(cx, values, name, sn_dict_text(cx, metadata, name));
    }
    return values;
}

/* Format 2 */

/* Gives the tensors that were stored as bytes their quantised dtypes, and drops the notes of those.
 */
static void restore_dtypes(sn_ctx *cx, sn_mapping *file, sn_dict *tensors, sn_dict *metadata)
{
    const sn_dict *dtypes = sn_dict_under(cx, metadata, DTYPE_PREFIX);
    for (int64_t i = 0; i < sn_dict_count(dtypes) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(dtypes, i);
        const sn_tensor *bytes =
            sn_dict_kind(tensors, name) ? sn_dict_tensor(cx, tensors, name) : NULL;
        sn_dtype dtype = SN_F32;
        sn_dtype_named(sn_dict_text(cx, dtypes, name), &dtype);
        int64_t row_bytes = sn_tensor_dim(bytes, -1);
        int64_t block_bytes = (int64_t)sn_dtype_size(dtype);
        if (!bytes || bytes->dtype != SN_U8 || !sn_is_quantised(dtype) || row_bytes == 0 ||
            row_bytes % block_bytes != 0) {
            sn_fail(cx, SN_ERR_FORMAT, "%s is not of the dtype that is noted for it", name);
            return;
        }
        sn_dims shape =
            sn_with_axis(bytes->shape, -1, row_bytes / block_bytes * sn_block_length(dtype));
        int64_t offset = (const char *)bytes->data - file->bytes;
        sn_dict_set_tensor(cx, tensors, name, sn_mapped(cx, file, offset, dtype, shape));
    }
    sn_dict_remove_under(metadata, DTYPE_PREFIX);
}

static const char *name_of_base(sn_ctx *cx, const char *crcs)
{
    return sn_format(cx, "base-%08" PRIx32 ".safetensors",
                     sn_crc32(0, crcs, (int64_t)strlen(crcs)));
}

const char *sn_base_file_name(sn_ctx *cx, const sn_dict *tensors)
{
    return name_of_base(cx, tensor_crcs(cx, tensors));
}

typedef enum reading {
    HEADER_ONLY,
    WITH_TENSORS,
    AS_BASE,
} reading;

static sn_dict *read_checkpoint(sn_ctx *cx, const char *path, reading how);

bool sn_is_sound_base(sn_ctx *cx, const char *path)
{
    if (!sn_ok(cx))
        return false;
    sn_scope scope = sn_scope_open(cx);
    bool is_sound = read_checkpoint(cx, path, AS_BASE) != NULL;
    sn_scope_close(cx, scope);
    if (sn_error(cx) != SN_ERR_MEMORY)
        sn_error_clear(cx);
    return is_sound;
}

/* A fault of the base is no SN_ERR_FORMAT, for which a run would give up the checkpoint itself. */
static void join_base(sn_ctx *cx, const char *path, const char *name, sn_dict *content)
{
    if (!SN_CHECK(cx, name && sn_matches_any(SN_NAMES(SN_BASE_PATTERN), name) && !strchr(name, '/'),
                  SN_ERR_FORMAT, "it names no base that Sennit writes"))
        return;
    const char *base = sn_path(cx, sn_folder_of(cx, sn_real_path(cx, path)), name);
    if (!SN_CHECK(cx, sn_exists(base), SN_ERR_FILE,
                  "its frozen weights are in %s, which is missing; keep that file beside the "
                  "checkpoint, or make one file of the two with `sennit export`",
                  base))
        return;
    const sn_dict *frozen = read_checkpoint(cx, base, AS_BASE);
    sn_error_within(cx, "its base");
    sn_error_reclassify(cx, SN_ERR_FORMAT, SN_ERR_FILE);
    sn_dict_merge(cx, content, "", frozen);
}

static sn_dict *read_checkpoint(sn_ctx *cx, const char *path, reading how)
{
    if (!SN_GIVEN(cx, "checkpoint", path))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = sn_map_model_file(cx, path);
    if (!file)
        return NULL;
    sn_dict *tensors = sn_dict_new(cx);
    sn_dict *metadata = sn_dict_new(cx);
    int64_t header_size = sn_safetensors_parse(cx, file, tensors, metadata);
    bool named_as_one = how == AS_BASE || strstr(sn_base_name(path), ".ckpt") != NULL;
    if (sn_error(cx) == SN_ERR_FORMAT && !named_as_one)
        sn_error_advise(cx, "give a .ckpt file, or the folder of a run or a model");

    int64_t version = version_of(cx, metadata);
    check_version(cx, version);
    if (sn_ok(cx) && !is_header_sound(cx, file, header_size, metadata))
        sn_fail(cx, SN_ERR_FORMAT, "it is damaged: the header does not match its checksum");
    if (how != HEADER_ONLY)
        check_tensor_crcs(cx, tensors, metadata);
    if (how == AS_BASE && sn_ok(cx) &&
        strcmp(sn_base_name(path), name_of_base(cx, sn_dict_text(cx, metadata, TENSOR_CRCS_KEY))) !=
            0)
        sn_fail(cx, SN_ERR_FORMAT,
                "it has changed: it holds other weights than its name stands for");
    if (version >= 2)
        restore_dtypes(cx, file, tensors, metadata);

    sn_dict *content = values_of(cx, metadata);
    if (how != HEADER_ONLY)
        sn_merge_aligned(cx, content, tensors);
    if (version >= 2 && sn_dict_kind(content, SN_BASE_KEY)) {
        if (how == WITH_TENSORS)
            join_base(cx, path, sn_dict_text(cx, content, SN_BASE_KEY), content);
        sn_dict_remove_under(content, SN_BASE_KEY);
    }
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, content);
}

sn_dict *sn_checkpoint_read(sn_ctx *cx, const char *path)
{
    return read_checkpoint(cx, path, WITH_TENSORS);
}

sn_dict *sn_checkpoint_peek(sn_ctx *cx, const char *path)
{
    return read_checkpoint(cx, path, HEADER_ONLY);
}
