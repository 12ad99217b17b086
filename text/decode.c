/* Ids to text. */
#include "base/utf8.h"
#include "text/tokenizer.h"

#include <string.h>

static void append_token(sn_ctx *cx, const sn_tokenizer *t, sn_buffer *out, int32_t id)
{
    if (SN_CHECK(cx, id >= 0 && id < t->size && t->tokens[id].length > 0, SN_ERR_RANGE,
                 "decode: the tokenizer has no id %" PRId32, id))
        sn_append_bytes(cx, out, t->bytes->text + t->tokens[id].start, t->tokens[id].length);
}

const char *sn_decode(sn_ctx *cx, const sn_tokenizer *tokenizer, sn_tensor *ids, int64_t *count)
{
    if (count)
        *count = 0;
    if (!SN_GIVEN(cx, "decode", tokenizer) || !SN_TYPED(cx, "decode", ids, SN_I32))
        return NULL;
    sn_scope scope = sn_scope_open(cx);
    ids = sn_packed(cx, ids);
    sn_buffer *text = sn_buffer_new(cx);
    for (int64_t i = 0, total = sn_tensor_count(ids); i < total && sn_ok(cx); i++)
        append_token(cx, tokenizer, text, ((const int32_t *)ids->data)[i]);
    if (count && sn_ok(cx))
        *count = text->length;
    return sn_scope_keep(cx, scope, text ? text->text : NULL);
}

struct sn_decoder {
    sn_tokenizer *tokenizer;
    sn_buffer *waiting, *text;
};

static void destroy_decoder(void *object)
{
    sn_decoder *d = object;
    sn_release(d->tokenizer);
    sn_release(d->waiting);
    sn_release(d->text);
}

sn_decoder *sn_decoder_new(sn_ctx *cx, sn_tokenizer *tokenizer)
{
    sn_decoder *d =
        SN_GIVEN(cx, "decoder", tokenizer) ? sn_alloc(cx, sizeof *d, destroy_decoder) : NULL;
    if (d)
        *d = (sn_decoder){sn_retain(tokenizer), sn_retain(sn_buffer_new(cx)),
                          sn_retain(sn_buffer_new(cx))};
    return sn_ok(cx) ? d : NULL;
}

const char *sn_decoder_push(sn_ctx *cx, sn_decoder *decoder, int32_t id, int64_t *count)
{
    if (count)
        *count = 0;
    if (!SN_GIVEN(cx, "decoder", decoder))
        return "";
    sn_buffer *waiting = decoder->waiting, *text = decoder->text;
    if (id != SN_DECODER_FLUSH)
        append_token(cx, decoder->tokenizer, waiting, id);
    text->text[text->length = 0] = '\0';

    bool more_to_come = id != SN_DECODER_FLUSH;
    int64_t taken = sn_append_as_utf8(cx, text, waiting->text, waiting->length, more_to_come);
    waiting->length -= taken;
    memmove(waiting->text, waiting->text + taken, (size_t)waiting->length);
    if (count && sn_ok(cx))
        *count = text->length;
    return sn_ok(cx) ? text->text : "";
}
