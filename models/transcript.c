/* Decoding new tokens, and holding back what may turn out to be a stop string. */
#include "models/transcript.h"

#include "text/tokenizer.h"

#include <string.h>

struct sn_transcript {
    const sn_generate_opts *opts;
    int64_t row, known_ids;
    sn_decoder *decoder;
    sn_buffer held; /* not told yet */
    bool has_ended;
};

static void destroy_transcript(void *object)
{
    sn_transcript *transcript = object;
    sn_release(transcript->decoder);
    sn_release(transcript->held.text);
}

sn_transcript *sn_transcript_new(sn_ctx *cx, sn_tokenizer *tokenizer, const sn_generate_opts *opts,
                                 int64_t row, int32_t last_prompt_id)
{
    sn_transcript *transcript = sn_alloc(cx, sizeof *transcript, destroy_transcript);
    if (!transcript)
        return NULL;
    *transcript = (sn_transcript){.opts = opts,
                                  .row = row,
                                  .known_ids = tokenizer->size,
                                  .decoder = sn_retain(sn_decoder_new(cx, tokenizer))};
    /* After a word, and unlike after markup, a space that the new text starts with belongs to it.
     */
    bool is_known = last_prompt_id >= 0 && last_prompt_id < tokenizer->size;
    if (is_known && !tokenizer->tokens[last_prompt_id].is_added) {
        sn_decoder_push(cx, transcript->decoder, last_prompt_id, NULL);
        sn_decoder_push(cx, transcript->decoder, SN_DECODER_FLUSH, NULL);
    }
    return transcript;
}

/* Where a stop string first starts, or the length of the text. With `in_part`, one that the text
 * ends in the middle of counts too. */
static int64_t find_stop(const sn_buffer *text, const char *const *stops, bool in_part)
{
    for (int64_t at = 0; stops && at < text->length; at++) {
        size_t rest = (size_t)(text->length - at);
        for (const char *const *stop = stops; *stop; stop++) {
            size_t length = strlen(*stop);
            if (in_part && length > rest)
                length = rest;
            if (length <= rest && memcmp(text->text + at, *stop, length) == 0)
                return at;
        }
    }
    return text->length;
}

static void tell(sn_ctx *cx, sn_transcript *transcript, int64_t count)
{
    sn_buffer *held = &transcript->held;
    const sn_generate_opts *opts = transcript->opts;
    if (count == 0 || !sn_ok(cx))
        return;
    char next = held->text[count];
    held->text[count] = '\0';
    if (opts->on_text && !opts->on_text(cx, opts->state, transcript->row, held->text, count))
        transcript->has_ended = true;
    held->text[count] = next;
    held->length -= count;
    memmove(held->text, held->text + count, (size_t)held->length + 1);
}

static void decode(sn_ctx *cx, sn_transcript *transcript, int32_t id)
{
    if (id >= transcript->known_ids) {
        sn_append(cx, &transcript->held, "<%" PRId32 ">", id);
        return;
    }
    int64_t count;
    const char *text = sn_decoder_push(cx, transcript->decoder, id, &count);
    sn_append_bytes(cx, &transcript->held, text, count);
}

bool sn_transcript_add(sn_ctx *cx, sn_transcript *transcript, int32_t id)
{
    decode(cx, transcript, id);
    const char *const *stops = transcript->opts->stop;
    int64_t end = find_stop(&transcript->held, stops, false);
    bool has_stop = end < transcript->held.length;
    tell(cx, transcript, has_stop ? end : find_stop(&transcript->held, stops, true));
    transcript->has_ended = transcript->has_ended || has_stop;
    return !transcript->has_ended;
}

void sn_transcript_end(sn_ctx *cx, sn_transcript *transcript)
{
    if (transcript->has_ended)
        return;
    decode(cx, transcript, SN_DECODER_FLUSH);
    tell(cx, transcript, transcript->held.length);
    transcript->has_ended = true;
}
