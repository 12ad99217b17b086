/* Counting words, as the tokenizer that is being learnt will split them. */
#include "text/learn/learn.h"

#include <string.h>

#define FIRST_SLOT_COUNT 1024

static int32_t *slot_of(const sn_word_counts *counts, const char *bytes, int64_t length)
{
    uint64_t mask = (uint64_t)counts->slot_count - 1;
    for (uint64_t at = sn_hash_bytes(bytes, length);; at++) {
        int32_t *slot = &counts->slots[at & mask];
        if (*slot == 0)
            return slot;
        const sn_word *word = &counts->words[*slot - 1];
        if (word->length == length &&
            memcmp(counts->bytes.text + word->start, bytes, (size_t)length) == 0)
            return slot;
    }
}

static bool resize_table(sn_ctx *cx, sn_word_counts *counts, int64_t slot_count)
{
    if (!SN_CHECK(cx, slot_count < INT32_MAX, SN_ERR_RANGE,
                  "the text has too many different words"))
        return false;
    sn_scope scope = sn_scope_open(cx);
    int32_t *slots = sn_array(cx, slot_count, sizeof *slots);
    if (slots) {
        SN_HOLD(counts->slots, slots);
        counts->slot_count = slot_count;
    }
    sn_scope_close(cx, scope);
    for (int64_t i = 0; slots && i < counts->count; i++) {
        sn_word word = counts->words[i];
        *slot_of(counts, counts->bytes.text + word.start, word.length) = (int32_t)i + 1;
    }
    return sn_ok(cx);
}

static void count_word(sn_ctx *cx, sn_word_counts *counts, const char *bytes, int64_t length)
{
    int32_t *slot = slot_of(counts, bytes, length);
    if (*slot != 0) {
        counts->words[*slot - 1].count++;
        return;
    }
    sn_word word = {.start = counts->bytes.length, .count = 1, .length = (int32_t)length};
    sn_append_bytes(cx, &counts->bytes, bytes, length);
    if (!sn_ok(cx) ||
        !sn_reserve(cx, &counts->words, &counts->capacity, counts->count + 1, sizeof word))
        return;
    counts->words[counts->count] = word;
    counts->count++;
    *slot = (int32_t)counts->count;
    if (2 * counts->count > counts->slot_count)
        resize_table(cx, counts, 2 * counts->slot_count);
}

static int64_t counting_stage(sn_encoder *enc, int index, sn_chunk text)
{
    (void)index;
    int64_t taken = text.ends ? text.count : text.count - text.count % SN_LONGEST_LEARNT_WORD;
    for (int64_t at = 0; at < taken; at += SN_LONGEST_LEARNT_WORD)
        count_word(enc->cx, enc->word_counts, text.bytes + at,
                   sn_imin(taken - at, SN_LONGEST_LEARNT_WORD));
    return taken;
}

static void destroy_word_counts(void *object)
{
    sn_word_counts *counts = object;
    sn_release(counts->splitter);
    sn_release(counts->bytes.text);
    sn_release(counts->words);
    sn_release(counts->slots);
}

sn_word_counts *sn_word_counts_new(sn_ctx *cx)
{
    sn_word_counts *counts = sn_alloc(cx, sizeof *counts, destroy_word_counts);
    sn_tokenizer_document bytes = sn_byte_document(cx);
    sn_append_added_token(cx, bytes.added_tokens, SN_LEARNT_END_TOKEN, SN_BYTE_VALUES, true);
    const char *json = sn_json_line(cx, bytes.root);
    sn_tokenizer *splitter = sn_tokenizer_parse(cx, json, (int64_t)strlen(json));
    if (!counts || !splitter)
        return NULL;
    splitter->stages[splitter->stage_count - 1].run = counting_stage;
    counts->splitter = sn_retain(splitter);
    return resize_table(cx, counts, FIRST_SLOT_COUNT) ? counts : NULL;
}

void sn_count_words(sn_ctx *cx, sn_word_counts *counts, const char *text, int64_t size)
{
    if (!sn_ok(cx))
        return;
    sn_scope scope = sn_scope_open(cx);
    sn_encoder *enc = sn_encoder_new(cx, counts->splitter, 0);
    if (enc)
        enc->word_counts = counts;
    sn_encode_part(enc, text, size, NULL);
    sn_scope_close(cx, scope);
}
