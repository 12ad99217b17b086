/* Text to ids: driving the stages of pipeline.h, a block at a time. */
#include "text/tokenizer.h"

#include <string.h>

#define BLOCK_BYTES (1 << 16)
#define FILE_BLOCK_BYTES (1 << 20)

static void destroy_encoder(void *object)
{
    sn_encoder *enc = object;
    pcre2_match_data_free(enc->match);
    pcre2_match_context_free(enc->limits);
    for (int i = 0; i < SN_MAX_STAGES; i++) {
        sn_release(enc->states[i].held.text);
        sn_release(enc->states[i].output.text);
    }
    sn_release(enc->ids.at);
    sn_release(enc->cache);
    sn_release(enc->merger);
}

sn_encoder *sn_encoder_new(sn_ctx *cx, const sn_tokenizer *tokenizer, int64_t expected_bytes)
{
    sn_encoder *enc = sn_alloc(cx, sizeof *enc, destroy_encoder);
    if (!enc)
        return NULL;
    enc->cx = cx;
    enc->tokenizer = tokenizer;
    enc->block_bytes = BLOCK_BYTES;
    enc->end_stage = -1;
    if (tokenizer->is_bytes)
        return enc;

    enc->cache = sn_retain(sn_word_cache_new(cx, expected_bytes));
    enc->merger = sn_retain(sn_merger_new(cx));
    enc->match = pcre2_match_data_create(1, NULL);
    enc->limits = pcre2_match_context_create(NULL);
    bool has_pcre2 = enc->match && enc->limits;
    return SN_CHECK(cx, has_pcre2, SN_ERR_MEMORY, "out of memory in PCRE2") ? enc : NULL;
}

/* What the stages call */

bool sn_make_room(sn_ctx *cx, sn_id_list *ids, int64_t more)
{
    int64_t needed = ids->count + more;
    return needed <= ids->capacity ||
           sn_reserve(cx, &ids->at, &ids->capacity, needed, sizeof *ids->at);
}

void sn_emit_id(sn_encoder *enc, int32_t id)
{
    if (!sn_make_room(enc->cx, &enc->ids, 1))
        return;
    enc->ids.at[enc->ids.count] = id;
    enc->ids.count++;
}

static int64_t run_stage(sn_encoder *enc, int index, sn_chunk text)
{
    sn_stage_state *state = &enc->states[index];
    int64_t taken = enc->tokenizer->stages[index].run(enc, index, text);
    state->offset += taken;
    state->in_segment = !text.ends && (state->in_segment || taken > 0);
    state->passed_over = text.count - taken;
    return taken;
}

/* A stage sees the same bytes again only when as many new ones have come, so that the work on a
 * long word stays linear. */
static void feed_after_held(sn_encoder *enc, int index, sn_chunk more)
{
    sn_stage_state *state = &enc->states[index];
    sn_buffer *held = &state->held;
    sn_append_bytes(enc->cx, held, more.bytes, more.count);
    if (!more.ends && held->length < 2 * state->passed_over)
        return;
    sn_chunk all = {.bytes = held->text, .count = held->length, .ends = more.ends};
    int64_t taken = run_stage(enc, index, all);
    held->length -= taken;
    memmove(held->text, held->text + taken, (size_t)held->length);
}

void sn_feed(sn_encoder *enc, int index, const char *bytes, int64_t count, bool ends)
{
    if (index == enc->end_stage) {
        sn_append_bytes(enc->cx, enc->reached, bytes, count);
        return;
    }
    sn_stage_state *state = &enc->states[index];
    sn_chunk text = {.bytes = bytes, .count = count, .ends = ends};
    if (state->held.length > 0) {
        feed_after_held(enc, index, text);
        return;
    }
    bool closes_segment = ends && state->in_segment;
    if (count == 0 && !closes_segment)
        return;
    int64_t taken = run_stage(enc, index, text);
    if (taken < count)
        sn_append_bytes(enc->cx, &state->held, bytes + taken, count - taken);
}

void sn_pass_output(sn_encoder *enc, int index, bool ends)
{
    sn_buffer *output = &enc->states[index].output;
    sn_feed(enc, index + 1, output->text ? output->text : "", output->length, ends);
    output->length = 0;
}

/* Whole texts */

static void encode_block(sn_encoder *enc, const char *bytes, int64_t count, bool ends)
{
    if (!enc->tokenizer->is_bytes) {
        sn_feed(enc, 0, bytes, count, ends);
        return;
    }
    if (!sn_make_room(enc->cx, &enc->ids, count))
        return;
    for (int64_t i = 0; i < count; i++)
        enc->ids.at[enc->ids.count + i] = (unsigned char)bytes[i];
    enc->ids.count += count;
}

sn_tensor *sn_encode_part(sn_encoder *enc, const char *text, int64_t count, const bool *is_plain)
{
    if (!enc || !sn_ok(enc->cx))
        return NULL;
    enc->part = text;
    enc->part_bytes = count;
    enc->part_offset = enc->states[0].offset;
    enc->is_plain = is_plain;
    enc->continues = enc->ended_in_text;
    enc->ids.count = 0;
    for (int64_t start = 0; start < count && sn_ok(enc->cx); start += enc->block_bytes) {
        int64_t length = sn_imin(enc->block_bytes, count - start);
        encode_block(enc, text + start, length, start + length == count);
    }
    return sn_tensor_new(enc->cx, SN_I32, SN_DIMS(enc->ids.count), enc->ids.at);
}

bool sn_has_id(const sn_tensor *ids, int32_t id)
{
    if (!ids || ids->dtype != SN_I32 || ids->shape.rank != 1)
        return false;
    for (int64_t i = 0; i < ids->shape.at[0]; i++)
        if (((const int32_t *)ids->data)[i * ids->stride[0]] == id)
            return true;
    return false;
}

sn_tensor *sn_with_start(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *ids)
{
    int64_t count = tokenizer->start_count;
    if (!ids || count == 0)
        return ids;
    if (sn_tensor_count(ids) >= count &&
        memcmp(ids->data, tokenizer->start_ids, (size_t)count * sizeof(int32_t)) == 0)
        return ids;
    sn_tensor *all = sn_empty(cx, SN_I32, SN_DIMS(count + sn_tensor_count(ids)));
    if (!all)
        return NULL;
    int32_t *values = all->data;
    memcpy(values, tokenizer->start_ids, (size_t)count * sizeof *values);
    memcpy(values + count, ids->data, (size_t)sn_bytes_of(ids));
    return all;
}

sn_tensor *sn_encode_sized(sn_ctx *cx, const sn_tokenizer *tokenizer, const char *text,
                           int64_t count, const sn_encode_opts *opts, size_t size)
{
    sn_encode_opts options;
    if (!SN_READ_OPTS(cx, "encode", options, opts, size) || !SN_GIVEN(cx, "encode", tokenizer) ||
        !SN_GIVEN(cx, "encode", text) ||
        !sn_check_range(cx, "encode", "count", count, 0, INT64_MAX))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    sn_encoder *enc = sn_encoder_new(cx, tokenizer, count);
    if (!enc)
        return sn_scope_keep(cx, scope, NULL);
    enc->all_plain = options.plain;
    sn_tensor *ids = sn_encode_part(enc, text, count, NULL);
    if (options.start)
        ids = sn_with_start(cx, tokenizer, ids);
    return sn_scope_keep(cx, scope, ids);
}

void sn_encode_to_file(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *text, sn_file *file,
                       sn_dtype dtype)
{
    int64_t count = sn_tensor_count(text);
    sn_encoder *enc = sn_ok(cx) ? sn_encoder_new(cx, tokenizer, count) : NULL;
    if (!enc)
        return;
    enc->part = text->data;
    enc->part_bytes = count;
    sn_scope scope = sn_scope_open(cx);
    for (int64_t start = 0; start < count && sn_ok(cx); start += FILE_BLOCK_BYTES) {
        int64_t length = sn_imin(FILE_BLOCK_BYTES, count - start);
        enc->ids.count = 0;
        encode_block(enc, enc->part + start, length, start + length == count);
        if (enc->ids.count > 0) {
            sn_tensor *ids = sn_tensor_wrap(cx, SN_I32, SN_DIMS(enc->ids.count), enc->ids.at, NULL);
            const sn_tensor *stored = sn_copy_as(cx, ids, dtype);
            sn_file_write(cx, file, sn_floats(stored), sn_bytes_of(stored));
        }
        sn_evict(sn_view_slice(cx, text, 0, start, length, 1));
        sn_scope_close(cx, scope);
    }
}

sn_buffer *sn_run_stages(sn_ctx *cx, const sn_tokenizer *tokenizer, int first, int end,
                         const char *text)
{
    sn_buffer *result = sn_buffer_new(cx);
    sn_scope scope = sn_scope_open(cx);
    sn_encoder *enc = sn_encoder_new(cx, tokenizer, 0);
    if (enc) {
        enc->end_stage = end;
        enc->reached = result;
        sn_feed(enc, first, text, (int64_t)strlen(text), true);
    }
    sn_scope_close(cx, scope);
    return sn_ok(cx) ? result : NULL;
}
