/* BERT's last stage, from words to ids. A word gives the longest token that it starts with, and
 * then the longest that continues it, and so on. If that fails anywhere, the whole word is unknown.
 */
#include "text/tokenizer.h"

static int64_t count_characters(sn_chunk word)
{
    int64_t count = 0;
    for (int64_t i = 0; i < word.count; i++)
        if (!sn_continues_character(word.bytes[i]))
            count++;
    return count;
}

/* Emits the longest token at a place in the word, and returns its bytes there; or 0 if there is
 * none. No text becomes a special token. */
static int64_t emit_longest(sn_encoder *enc, sn_buffer *piece, sn_chunk word, int64_t at)
{
    const sn_tokenizer *tokenizer = enc->tokenizer;
    sn_span prefix = at > 0 ? tokenizer->word_piece.prefix : (sn_span){0};
    int64_t most = sn_imin(word.count - at, tokenizer->bpe.longest_spelling);
    piece->length = 0;
    sn_append_bytes(enc->cx, piece, sn_span_bytes(tokenizer, prefix), prefix.length);
    sn_append_bytes(enc->cx, piece, word.bytes + at, most);
    for (int64_t length = most; length > 0 && sn_ok(enc->cx); length--) {
        int32_t id = sn_find_spelling(tokenizer, piece->text, prefix.length + length);
        if (id != SN_NO_TOKEN && !tokenizer->tokens[id].special) {
            sn_emit_id(enc, id);
            return length;
        }
    }
    return 0;
}

static bool emit_pieces(sn_encoder *enc, sn_buffer *piece, sn_chunk word)
{
    for (int64_t at = 0; at < word.count;) {
        int64_t length = emit_longest(enc, piece, word, at);
        if (length == 0)
            return false;
        at += length;
    }
    return true;
}

int64_t sn_encode_word_pieces(sn_encoder *enc, int index, sn_chunk word)
{
    if (!word.ends)
        return 0;
    enc->has_emitted = true;
    int64_t before = enc->ids.count;
    bool is_short = count_characters(word) <= enc->tokenizer->word_piece.longest_word;
    if (!is_short || !emit_pieces(enc, &enc->states[index].output, word)) {
        enc->ids.count = before;
        sn_emit_id(enc, enc->tokenizer->bpe.unknown_id);
    }
    return word.count;
}
