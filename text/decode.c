/* Ids to text, at once or as a stream. */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

/* The space that a tokenizer puts before a text is no part of it. */
static void append_token(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_buffer *out, int32_t id,
                         bool is_first)
{
    bool known = id >= 0 && id < tokenizer->size && tokenizer->tokens[id].name.length > 0;
    if (!SN_CHECK(cx, known, SN_ERR_RANGE, "decode: the tokenizer has no id %" PRId32, id))
        return;
    sn_span text = tokenizer->tokens[id].text;
    const char *bytes = sn_span_bytes(tokenizer, text);
    bool strips = is_first && tokenizer->strips_first_space && text.length > 0 && bytes[0] == ' ';
    int64_t stripped = strips ? 1 : 0;
    sn_append_bytes(cx, out, bytes + stripped, text.length - stripped);
}

const char *sn_decode(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *ids, int64_t *count)
{
    if (count)
        *count = 0;
    if (!SN_GIVEN(cx, "decode", tokenizer) || !SN_TYPED(cx, "decode", ids, SN_I32))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    const sn_tensor *packed = sn_packed(cx, ids);
    sn_buffer *text = sn_buffer_new(cx);
    if (!text)
        return sn_scope_keep(cx, scope, NULL);

    const int32_t *values = packed->data;
    int64_t id_count = sn_tensor_count(packed);
    for (int64_t i = 0; i < id_count && sn_ok(cx); i++)
        append_token(cx, tokenizer, text, values[i], i == 0);
    if (count && sn_ok(cx))
        *count = text->length;
    return sn_scope_keep(cx, scope, text->text);
}

struct sn_decoder {
    sn_tokenizer *tokenizer;
    sn_buffer *waiting; /* the start of a character whose end has not come yet */
    sn_buffer *text;    /* what the last push returned */
    bool has_begun;
};

static void destroy_decoder(void *object)
{
    sn_decoder *decoder = object;
    sn_release(decoder->tokenizer);
    sn_release(decoder->waiting);
    sn_release(decoder->text);
}

sn_decoder *sn_decoder_new(sn_ctx *cx, sn_tokenizer *tokenizer)
{
    if (!SN_GIVEN(cx, "decoder", tokenizer))
        return NULL;
    sn_decoder *decoder = sn_alloc(cx, sizeof *decoder, destroy_decoder);
    if (!decoder)
        return NULL;
    decoder->tokenizer = sn_retain(tokenizer);
    decoder->waiting = sn_retain(sn_buffer_new(cx));
    decoder->text = sn_retain(sn_buffer_new(cx));
    return sn_ok(cx) ? decoder : NULL;
}

const char *sn_decoder_push(sn_ctx *cx, sn_decoder *decoder, int32_t id, int64_t *count)
{
    if (count)
        *count = 0;
    if (!SN_GIVEN(cx, "decoder", decoder))
        return "";
    sn_buffer *waiting = decoder->waiting;
    bool more_to_come = id != SN_DECODER_FLUSH;
    if (more_to_come) {
        append_token(cx, decoder->tokenizer, waiting, id, !decoder->has_begun);
        decoder->has_begun = true;
    }

    sn_buffer *text = decoder->text;
    text->length = 0;
    text->text[0] = '\0';
    int64_t taken = sn_append_as_utf8(cx, text, waiting->text, waiting->length, more_to_come);
    waiting->length -= taken;
    memmove(waiting->text, waiting->text + taken, (size_t)waiting->length);
    if (!sn_ok(cx))
        return "";
    if (count)
        *count = text->length;
    return text->text;
}
