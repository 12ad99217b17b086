/* A file of text as ids: its bytes, or what a tokenizer makes of them. A corpus may be larger than
 * memory, so each scan goes piece by piece and lets the pages behind it go. */
#include "base/context.h"
#include "base/lines.h"
#include "base/utf8.h"
#include "data/id_files.h"

#include <string.h>

#define PIECE_BYTES ((int64_t)2 << 20)
#define LONGEST_CHARACTER 4

/* Scans. text: u8 [N], mapped */

static void evict_piece(sn_ctx *cx, sn_tensor *text, int64_t start)
{
    int64_t length = sn_imin(PIECE_BYTES, sn_tensor_count(text) - start);
    sn_scope scope = sn_scope_open(cx);
    sn_evict(sn_view_slice(cx, text, 0, start, length, 1));
    sn_scope_close(cx, scope);
}

/* How many of the first bytes are UTF-8 text. */
static int64_t utf8_span(sn_ctx *cx, sn_tensor *text)
{
    const char *bytes = text->data;
    int64_t size = sn_tensor_count(text);
    int64_t span = 0;
    for (int64_t start = 0; start < size; start += PIECE_BYTES) {
        int64_t end = start + PIECE_BYTES;
        int64_t reach = sn_imin(end + LONGEST_CHARACTER - 1, size); /* a character may straddle */
        span += sn_utf8_span(bytes + span, reach - span);
        evict_piece(cx, text, start);
        if (span < end)
            break;
    }
    return span;
}

/* The number of the line in which the byte at `offset` lies. */
static int64_t line_number(sn_ctx *cx, sn_tensor *text, int64_t offset)
{
    const char *bytes = text->data;
    int64_t number = 1;
    for (int64_t start = 0; start < offset; start += PIECE_BYTES) {
        int64_t newlines = sn_line_number(bytes + start, sn_imin(PIECE_BYTES, offset - start)) - 1;
        number += newlines;
        evict_piece(cx, text, start);
    }
    return number;
}

static bool first_line_ends_in_crlf(sn_ctx *cx, sn_tensor *text)
{
    const char *bytes = text->data;
    int64_t size = sn_tensor_count(text);
    for (int64_t start = 0; start < size; start += PIECE_BYTES) {
        size_t length = (size_t)sn_imin(PIECE_BYTES, size - start);
        const char *newline = memchr(bytes + start, '\n', length);
        if (newline)
            return newline > bytes && newline[-1] == '\r';
        evict_piece(cx, text, start);
    }
    return false;
}

/* What the user is told */

static void require_utf8(sn_ctx *cx, sn_tensor *text)
{
    int64_t span = utf8_span(cx, text);
    if (!sn_ok(cx) || span == sn_tensor_count(text))
        return;
    sn_refuse_encoding(cx, line_number(cx, text, span));
    if (sn_error(cx) == SN_ERR_FORMAT)
        sn_error_advise(cx, "or --format text takes its bytes as they are");
}

static void notice_other_encoding(sn_ctx *cx, const char *path, sn_tensor *text)
{
    int64_t span = utf8_span(cx, text);
    if (span < sn_tensor_count(text))
        sn_notice(cx, "note: %s: line %" PRId64 " is not UTF-8, and text is taken byte for byte",
                  path, line_number(cx, text, span));
}

/* These are invisible in an editor, but a model learns them like any other bytes. */
static void notice_editor_marks(sn_ctx *cx, const char *path, sn_tensor *text)
{
    if (sn_bom_length(text->data, sn_tensor_count(text)) > 0)
        sn_notice(cx, "note: %s starts with a byte-order mark, and text is taken byte for byte",
                  path);
    else if (first_line_ends_in_crlf(cx, text))
        sn_notice(cx, "note: %s has CRLF line ends, and text is taken byte for byte", path);
}

static void count_editor_marks(sn_ctx *cx, const char *path, sn_tensor *text,
                               sn_marked_files *marked)
{
    if (sn_bom_length(text->data, sn_tensor_count(text)) == 0 && !first_line_ends_in_crlf(cx, text))
        return;
    if (marked->count == 0)
        marked->first = path;
    marked->count++;
}

/* The ids go to a temporary file, in the narrowest dtype that holds them. */
static sn_tensor *tokenize(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *text)
{
    sn_dtype dtype = tokenizer->size - 1 <= UINT16_MAX ? SN_U16 : SN_U32;
    sn_file *temporary = sn_file_anonymous(cx);
    sn_encode_to_file(cx, tokenizer, text, temporary, dtype);
    sn_mapping *ids = sn_map_file(cx, temporary);
    if (!ids)
        return NULL;
    return sn_rest_as_ids(cx, ids, 0, dtype, ids->size / (int64_t)sn_dtype_size(dtype));
}

sn_tensor *sn_read_corpus(sn_ctx *cx, sn_mapping *file, const char *path,
                          const sn_tokenizer *tokenizer, sn_ids_opts opts)
{
    sn_tensor *text = sn_mapped(cx, file, 0, SN_U8, SN_DIMS(file->size));
    if (!text)
        return NULL;

    bool must_be_utf8 = sn_has_vocabulary(tokenizer) && !opts.any_bytes;
    if (must_be_utf8)
        require_utf8(cx, text);
    else if (cx->notices)
        notice_other_encoding(cx, path, text);
    if (opts.marked && sn_ok(cx))
        count_editor_marks(cx, path, text, opts.marked);
    else if (cx->notices && sn_ok(cx))
        notice_editor_marks(cx, path, text);

    return sn_has_vocabulary(tokenizer) ? tokenize(cx, tokenizer, text) : text;
}
