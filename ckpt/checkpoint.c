/* The checkpoint format: safetensors whose metadata holds typed values and checksums. */
#include "base/gzip.h"
#include "ckpt/safetensors.h"

#include <stdlib.h>
#include <string.h>

#define NEWEST 1 /* version of the format */

#define HEADER_CRC "sennit.header_crc32"
#define TENSOR_CRCS "sennit.tensor_crc32"
#define VERSION "sennit.version"
static const char *const reserved[] = {HEADER_CRC, TENSOR_CRCS, VERSION, "format", NULL};

/* The header's checksum is its first value, so its digits have a fixed place. */
#define CRC_OFFSET \
    (SN_LENGTH_BYTES + (int64_t)sizeof "{\"__metadata__\":{\"" HEADER_CRC "\":\"" - 1)
#define CRC_DIGITS 8
#define NO_CRC "00000000"

static const char *header_crc(sn_ctx *cx, const char *header, int64_t size)
{
    uint32_t crc = sn_crc32(sn_crc32(0, header, CRC_OFFSET), NO_CRC, CRC_DIGITS);
    crc = sn_crc32(crc, header + CRC_OFFSET + CRC_DIGITS, size - CRC_OFFSET - CRC_DIGITS);
    return sn_format(cx, "%08" PRIx32, crc);
}

static uint32_t whole_checksum(sn_ctx *cx, uint32_t so_far, sn_tensor *t)
{
    sn_scope scope = sn_scope_open(cx);
    so_far = sn_checksum(cx, so_far, sn_unshard(cx, t));
    sn_scope_close(cx, scope);
    return so_far;
}

uint32_t sn_dict_crc32(sn_ctx *cx, const sn_dict *dict)
{
    sn_scope scope = sn_scope_open(cx);
    uint32_t crc = 0;
    for (const char **name = sn_tensor_names(cx, dict); *name; name++)
        crc = whole_checksum(cx, crc, sn_dict_tensor(cx, dict, *name));
    sn_scope_close(cx, scope);
    return crc;
}

/* Metadata must be UTF-8 and text need not be, so "%" and bytes beyond ASCII are written as %XX. */
static const char *encode_text(sn_ctx *cx, const char *text)
{
    sn_buffer *out = sn_buffer_new(cx);
    sn_append(cx, out, "'");
    for (; text && *text; text++)
        if (*text == '%' || (unsigned char)*text >= 0x80)
            sn_append(cx, out, "%%%02X", (unsigned char)*text);
        else
            sn_append_bytes(cx, out, text, 1);
    sn_append(cx, out, "'");
    return out ? out->text : "";
}

static const char *decode_text(sn_ctx *cx, const char *quoted, int64_t length)
{
    char *text = sn_array(cx, length, 1), *end = text;
    for (int64_t i = 1; text && i < length - 1; i++) {
        *end++ = quoted[i];
        if (quoted[i] == '%' && i + 2 < length - 1) {
            end[-1] = (char)strtol((char[]){quoted[i + 1], quoted[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
    }
    return text;
}

static const char *encode(sn_ctx *cx, const sn_dict *content, const char *name)
{
    if (sn_dict_kind(content, name) == SN_KIND_TEXT)
        return encode_text(cx, sn_dict_text(cx, content, name));
    if (sn_dict_kind(content, name) == SN_KIND_INT)
        return sn_format(cx, "%" PRId64, sn_dict_int(cx, content, name));
    sn_digits digits = sn_real_digits(sn_dict_real(cx, content, name));
    return sn_format(cx, "%s%s", digits.text, strpbrk(digits.text, ".en") ? "" : ".0");
}

static void decode(sn_ctx *cx, sn_dict *content, const char *name, const char *value)
{
    int64_t length = (int64_t)strlen(value), integer;
    double real;
    if (length >= 2 && value[0] == '\'' && value[length - 1] == '\'')
        sn_dict_set_text(cx, content, name, decode_text(cx, value, length));
    else if (sn_parse_int(value, &integer))
        sn_dict_set_int(cx, content, name, integer);
    else if (sn_parse_real(value, &real))
        sn_dict_set_real(cx, content, name, real);
    else
        sn_fail(cx, SN_ERR_FORMAT, "the value of \"%s\" is neither quoted text nor a number", name);
}

/* Eight digits and a space for each tensor, in the order of their names. */
static const char *tensor_crcs(sn_ctx *cx, const sn_dict *tensors)
{
    sn_buffer *list = sn_buffer_new(cx);
    for (const char **name = sn_tensor_names(cx, tensors); *name; name++)
        sn_append(cx, list, "%08" PRIx32 " ",
                  whole_checksum(cx, 0, sn_dict_tensor(cx, tensors, *name)));
    return list ? list->text : "";
}

sn_status sn_checkpoint_write(sn_ctx *cx, const char *path, const sn_dict *content)
{
    if (!SN_GIVEN(cx, "checkpoint", path) || !SN_GIVEN(cx, "checkpoint", content))
        return sn_error(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_dict *metadata = sn_dict_new(cx);
    sn_dict_set_text(cx, metadata, HEADER_CRC, NO_CRC);
    sn_dict_set_text(cx, metadata, VERSION, sn_format(cx, "%d", NEWEST));
    sn_dict_set_text(cx, metadata, "format", "pt"); /* which Hugging Face's readers look for */
    sn_dict_set_text(cx, metadata, TENSOR_CRCS, tensor_crcs(cx, content));
    for (int64_t i = 0; i < sn_dict_count(content); i++) {
        const char *name = sn_dict_name(content, i);
        if (sn_name_index(reserved, name) >= 0)
            sn_fail(cx, SN_ERR_ARGUMENT, "the name \"%s\" is reserved", name);
        if (sn_dict_kind(content, name) != SN_KIND_TENSOR)
            sn_dict_set_text(cx, metadata, name, encode(cx, content, name));
    }
    sn_buffer *header = sn_safetensors_header(cx, content, metadata);
    const char *crc = header ? header_crc(cx, header->text, header->length) : NULL;
    if (crc && sn_ok(cx))
        memcpy(header->text + CRC_OFFSET, crc, CRC_DIGITS);
    sn_error_within(cx, path);
    sn_safetensors_commit(cx, sn_own_path(cx, path, content), header, content, NULL, NULL);
    sn_scope_close(cx, scope);
    return sn_error(cx);
}

/* Without `tensors`, the header alone. */
static void verify(sn_ctx *cx, const sn_mapping *file, int64_t header_size, const sn_dict *tensors,
                   const sn_dict *metadata)
{
    int64_t version = 0;
    if (!SN_CHECK(cx,
                  sn_dict_kind(metadata, VERSION) &&
                      sn_parse_int(sn_dict_text(cx, metadata, VERSION), &version) && version > 0,
                  SN_ERR_FORMAT,
                  "not a Sennit checkpoint, or a damaged one: it has no format version") ||
        !SN_CHECK(cx, version <= NEWEST, SN_ERR_UNSUPPORTED,
                  "its format is version %" PRId64
                  ", which is newer than this Sennit's %d; upgrade to read it",
                  version, NEWEST) ||
        !SN_CHECK(cx,
                  header_size >= CRC_OFFSET + CRC_DIGITS && sn_dict_kind(metadata, TENSOR_CRCS) &&
                      strncmp(header_crc(cx, file->bytes, header_size), file->bytes + CRC_OFFSET,
                              CRC_DIGITS) == 0,
                  SN_ERR_FORMAT, "it is damaged: the header does not match its checksum"))
        return;

    const char *stored = sn_dict_text(cx, metadata, TENSOR_CRCS), *found = tensor_crcs(cx, tensors);
    for (const char **name = sn_tensor_names(cx, tensors); *name && sn_ok(cx); name++) {
        if (strncmp(stored, found, CRC_DIGITS + 1) != 0)
            sn_fail(cx, SN_ERR_FORMAT, "it is damaged: %s does not match its checksum", *name);
        else
            stored += CRC_DIGITS + 1, found += CRC_DIGITS + 1;
    }
}

static sn_dict *read_file(sn_ctx *cx, const char *path, bool whole)
{
    sn_scope scope = sn_scope_open(cx);
    sn_mapping *file = SN_GIVEN(cx, "checkpoint", path) ? sn_map_path(cx, path) : NULL;
    if (!file)
        return NULL;
    sn_dict *tensors = sn_dict_new(cx), *metadata = sn_dict_new(cx), *content = sn_dict_new(cx);
    verify(cx, file, sn_safetensors_parse(cx, file, tensors, metadata), whole ? tensors : NULL,
           metadata);
    for (int64_t i = 0; i < sn_dict_count(metadata) && sn_ok(cx); i++) {
        const char *name = sn_dict_name(metadata, i);
        if (sn_name_index(reserved, name) < 0)
            decode(cx, content, name, sn_dict_text(cx, metadata, name));
    }
    if (whole)
        sn_merge_aligned(cx, content, tensors);
    sn_error_within(cx, path);
    return sn_scope_keep(cx, scope, content);
}

sn_dict *sn_checkpoint_read(sn_ctx *cx, const char *path)
{
    return read_file(cx, path, true);
}

sn_dict *sn_checkpoint_peek(sn_ctx *cx, const char *path)
{
    return read_file(cx, path, false);
}
