/* The last stage, from words to ids. A word falls into runs at every place that no merge crosses,
 * which matters where a whole document is one word. Short runs are looked up in a cache, and the
 * others go to merge.c. */
#include "text/tokenizer.h"

#include <string.h>

#define CACHE_SLOTS (1 << 15)
#define CACHED_BYTES 15
#define CACHED_IDS 4
#define CACHE_PAYS_FROM CACHE_SLOTS /* bytes of text */

/* A short run that was seen before, and its ids. */
typedef struct sn_cached_word {
    char bytes[CACHED_BYTES];
    uint8_t length;
    int32_t ids[CACHED_IDS]; /* SN_NO_TOKEN past the last */
} cached_word;

cached_word *sn_word_cache_new(sn_ctx *cx, int64_t expected_bytes)
{
    return expected_bytes > CACHE_PAYS_FROM ? sn_array(cx, CACHE_SLOTS, sizeof(cached_word)) : NULL;
}

static void remember(cached_word *slot, const char *run, int64_t count, const int32_t *ids,
                     int64_t id_count)
{
    if (id_count > CACHED_IDS)
        return;
    slot->length = (uint8_t)count;
    memcpy(slot->bytes, run, (size_t)count);
    for (int i = 0; i < CACHED_IDS; i++)
        slot->ids[i] = i < id_count ? ids[i] : SN_NO_TOKEN;
}

static void encode_known(sn_encoder *enc, const char *run, int64_t count)
{
    if (!enc->cache || count > CACHED_BYTES) {
        sn_merge_run(enc, run, count);
        return;
    }
    cached_word *slot = &enc->cache[sn_hash_bytes(run, count) % CACHE_SLOTS];
    if (slot->length == count && memcmp(slot->bytes, run, (size_t)count) == 0) {
        for (int i = 0; i < CACHED_IDS && slot->ids[i] != SN_NO_TOKEN; i++)
            sn_emit_id(enc, slot->ids[i]);
        return;
    }
    int64_t first = enc->ids.count;
    sn_merge_run(enc, run, count);
    if (sn_ok(enc->cx))
        remember(slot, run, count, enc->ids.at + first, enc->ids.count - first);
}

static void refuse_unknown(const sn_encoder *enc, const char *leaf)
{
    uintptr_t offset = (uintptr_t)leaf - (uintptr_t)enc->part;
    bool is_in_place = offset < (uintptr_t)enc->part_bytes; /* and not in a stage's copy */
    sn_fail(enc->cx, SN_ERR_RANGE, "the tokenizer has no token for the byte 0x%02x%s",
            (unsigned char)*leaf,
            is_in_place ? sn_format(enc->cx, ", at offset %" PRIuPTR, offset) : "");
}

static void encode_unknown(sn_encoder *enc, const char *run, int64_t count)
{
    const sn_bpe *bpe = &enc->tokenizer->bpe;
    if (bpe->has_fallback) {
        for (int64_t i = 0; i < count; i++)
            sn_emit_id(enc, bpe->fallback_ids[(unsigned char)run[i]]);
    } else if (bpe->unknown_id != SN_NO_TOKEN) {
        sn_emit_id(enc, bpe->unknown_id);
    } else {
        refuse_unknown(enc, run);
    }
}

/* So the leaves of a run are all known, or all unknown. */
static bool stay_together(const sn_bpe *bpe, int32_t left, int32_t right)
{
    if (left == SN_NO_TOKEN || right == SN_NO_TOKEN)
        return left == right && bpe->fuses_unknown && !bpe->has_fallback;
    uint64_t bit = sn_junction(left, right);
    return (bpe->junctions[bit / 8] >> (bit % 8) & 1) != 0;
}

static void encode_run(sn_encoder *enc, const char *run, int64_t count, int32_t last_leaf)
{
    if (last_leaf == SN_NO_TOKEN)
        encode_unknown(enc, run, count);
    else
        encode_known(enc, run, count);
}

/* Returns where the run that may go on starts. */
static int64_t encode_runs(sn_encoder *enc, sn_chunk word)
{
    int64_t start = 0;
    int32_t previous = SN_NO_TOKEN;
    for (int64_t at = 0; at < word.count;) {
        sn_leaf leaf = sn_leaf_at(enc->tokenizer, word.bytes + at, word.count - at);
        if (at > start && !stay_together(&enc->tokenizer->bpe, previous, leaf.id)) {
            encode_run(enc, word.bytes + start, at - start, previous);
            start = at;
        }
        previous = leaf.id;
        at += leaf.length;
    }
    if (!word.ends)
        return start;
    if (start < word.count)
        encode_run(enc, word.bytes + start, word.count - start, previous);
    return word.count;
}

/* Is true if the word is a token as it stands. No text may become a special token in this way. */
static bool encode_whole(sn_encoder *enc, sn_chunk word)
{
    int32_t id = sn_find_spelling(enc->tokenizer, word.bytes, word.count);
    if (id == SN_NO_TOKEN || enc->tokenizer->tokens[id].special)
        return false;
    sn_emit_id(enc, id);
    return true;
}

int64_t sn_encode_words(sn_encoder *enc, int index, sn_chunk word)
{
    const sn_bpe *bpe = &enc->tokenizer->bpe;
    enc->has_emitted = true;
    enc->ended_in_text = true;
    enc->continues = false;
    bool may_be_token = bpe->ignores_merges && !enc->states[index].in_segment &&
                        word.count <= bpe->longest_spelling;
    if (may_be_token && !word.ends)
        return 0;
    if (may_be_token && encode_whole(enc, word))
        return word.count;
    return encode_runs(enc, word);
}
